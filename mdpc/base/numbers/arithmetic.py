"""The functions of the language, and long sums, exact on every kind of number.

A result stays rational whenever it is one by these rules, so `sqrt(25) == 5` needs no bounds.
"""

import math
from collections.abc import Callable, Iterable
from functools import wraps
from itertools import islice

from flint import fmpq, fmpz

from mdpc.base import limits
from mdpc.base.diagnostics import Fault, OverLimit, Undecided
from mdpc.base.numbers.derived import FIELD_OPERATIONS, Derived, Number, Operation, derive
from mdpc.base.numbers.numerals import show
from mdpc.base.numbers.reals import Real

_LARGEST_EXPONENT = 10**15
_BATCH = 128
_LONG_BITS = 2000


def _on_any_number(
    check: Callable[..., None] = lambda *_: None,
) -> Callable[[Operation], Operation]:
    """Extend a function of rationals, which may answer None for "irrational", to all numbers."""

    def extend(on_rationals: Operation) -> Operation:
        @wraps(on_rationals)
        def operation(*operands: Number) -> Number:
            check(*operands)
            for operand in operands:
                if isinstance(operand, Derived):
                    return derive(operation, *operands)
            result = on_rationals(*operands)
            return Real.apply(operation, *operands) if result is None else result

        return operation

    return extend


def _check_divisor(_: Number, divisor: Number) -> None:
    if divisor == 0:
        raise Fault("division by 0")


def _check_power(base: Number, exponent: Number) -> None:
    is_whole = not isinstance(exponent, Derived) and exponent.denominator == 1
    is_costly = not is_whole or isinstance(base, Derived)
    if is_costly and not -limits.NUMBER_BITS <= exponent <= limits.NUMBER_BITS:
        raise OverLimit(f"this exponent is beyond ±{limits.NUMBER_BITS:,}", limit="NUMBER_BITS")
    if exponent < 0:
        _check_divisor(1, base)
    if not is_whole and base < 0 and exponent != floor(exponent):
        raise Fault(f"{show(base)} to the power {show(exponent)} is not a real number")


def _check_exp(number: Number) -> None:
    if not -_LARGEST_EXPONENT < number < limits.NUMBER_BITS:
        raise OverLimit(f"exp({show(number)}) is too far from 1 to compute")


def _check_log(number: Number) -> None:
    if number <= 0:
        raise Fault(f"log needs a positive number, but got {show(number)}")


def _check_sqrt(number: Number) -> None:
    if number < 0:
        raise Fault(f"sqrt needs a number that is not negative, but got {show(number)}")


@_on_any_number(_check_divisor)
def divide(dividend: Number, divisor: Number) -> Number:
    quotient = fmpq(dividend) / divisor
    if quotient.height_bits() > limits.NUMBER_BITS:
        raise OverLimit(
            f"this quotient has more than {limits.NUMBER_BITS:,} bits", limit="NUMBER_BITS"
        )
    return quotient


@_on_any_number(_check_power)
def power(base: Number, exponent: Number) -> Number:
    top, bottom = int(exponent.numerator), int(exponent.denominator)
    root = base if bottom == 1 else _root(base, bottom)
    if root is None:
        return None
    if (fmpq(root).height_bits() - 1) * abs(top) > limits.NUMBER_BITS:
        raise OverLimit(
            f"this power has more than {limits.NUMBER_BITS:,} bits", limit="NUMBER_BITS"
        )
    if root in (-1, 0, 1) and top:
        return root if top % 2 else root * root
    return root**top if top >= 0 else fmpq(root) ** top


@_on_any_number(_check_sqrt)
def sqrt(number: Number) -> Number:
    return _root(number, 2)


@_on_any_number(_check_exp)
def exp(number: Number) -> Number:
    return 1 if number == 0 else None


@_on_any_number(_check_log)
def log(number: Number) -> Number:
    return 0 if number == 1 else None


@_on_any_number()
def sin(number: Number) -> Number:
    return 0 if number == 0 else None


@_on_any_number()
def cos(number: Number) -> Number:
    return 1 if number == 0 else None


@_on_any_number(lambda number: _check_divisor(1, cos(number)))
def tan(number: Number) -> Number:
    return 0 if number == 0 else None


@_on_any_number()
def atan(number: Number) -> Number:
    return 0 if number == 0 else None


@_on_any_number()
def tanh(number: Number) -> Number:
    return 0 if number == 0 else None


PI = 4 * atan(1)


@_on_any_number()
def poisson_tail(rate: Number, least: int) -> Number:
    """The chance of `least` events or more."""
    return 1 if least == 0 else 0 if rate == 0 else None


@_on_any_number()
def normal_cdf(number: Number) -> Number:
    """Φ, of the standard normal distribution."""
    return fmpq(1, 2) if number == 0 else None


def comb(count: int, chosen: int) -> int:
    """The binomial coefficient, which is 0 unless `chosen` lies in `0..count`."""
    _check_count("comb", count, min(chosen, count - chosen))
    return math.comb(count, chosen) if chosen >= 0 else 0


def factorial(count: int) -> int:
    _check_count("factorial", count, count)
    return math.factorial(count)


def _check_count(name: str, count: int, factors: int) -> None:
    if count < 0:
        raise Fault(f"{name} needs a count that is not negative, but got {show(count)}")
    if factors * count.bit_length() > limits.NUMBER_BITS:
        message = f"this {name} needs a product of more than {limits.NUMBER_BITS:,} bits"
        raise OverLimit(message, limit="NUMBER_BITS")


@_on_any_number()
def absolute(number: Number) -> Number:
    return abs(number)


@_on_any_number()
def minimum(first: Number, second: Number) -> Number:
    return min(first, second)


@_on_any_number()
def maximum(first: Number, second: Number) -> Number:
    return max(first, second)


def floor(number: Number) -> Number:
    if not isinstance(number, Derived):
        return int(math.floor(number))  # noqa: RUF046 (flint gives its own integer type)
    if not isinstance(number, Real):
        return derive(floor, number)
    nearest = number.near_integer()
    whole = nearest if number >= nearest else nearest - 1
    if not whole <= number < whole + 1:
        raise Undecided("this number is not known closely enough to round it")
    return whole


# Every operation that a Derived number may remember, by the name that `replay` gives it.
BY_NAME: dict[str, Operation] = FIELD_OPERATIONS | {
    operation.__name__: operation
    for operation in (
        divide,
        power,
        sqrt,
        exp,
        log,
        sin,
        cos,
        tan,
        atan,
        tanh,
        poisson_tail,
        normal_cdf,
        absolute,
        minimum,
        maximum,
        floor,
    )
}


def _root(number: Number, degree: int) -> Number:
    """The rational root of a rational that is not negative, if it has one."""
    if number in (0, 1):
        return number
    if degree > fmpq(number).height_bits():
        return None
    root = fmpq(fmpz(number.numerator).root(degree), fmpz(number.denominator).root(degree))
    return root if root**degree == number else None


def add_up(terms: Iterable[Number]) -> Number:
    """Pairwise summation of batches, so that most additions are of short fractions."""
    rest, count = iter(terms), 0
    sums: list[Number] = []
    while batch := list(islice(rest, _BATCH)):
        total, count = add_few(batch), count + 1
        while len(sums) >= count.bit_count():
            total = sums.pop() + total
        if type(total) is fmpq and total.height_bits() > limits.NUMBER_BITS:
            message = f"this sum has more than {limits.NUMBER_BITS:,} bits"
            raise OverLimit(message, limit="NUMBER_BITS")
        sums.append(total)
    return add_few(sums[::-1]) if sums else 0


def add_few(terms: list[Number]) -> Number:
    """Long fractions go over a common denominator, since reducing each partial sum is slow."""
    if len(terms) == 1:
        return terms[0]
    is_long = type(terms[-1]) is fmpq and terms[-1].height_bits() > _LONG_BITS
    if not (is_long and all(type(term) in (int, fmpq) for term in terms)):
        return sum(terms[1:], terms[0])
    top, bottom = fmpz(0), fmpz(1)
    for term in terms:
        common = bottom.lcm(term.denominator)
        top = top * (common // bottom) + term.numerator * (common // term.denominator)
        bottom = common
    return fmpq(top, bottom)


def include(terms: list[Number], term: Number) -> None:
    """Append a term to a pending sum, which is added up whenever it fills a batch."""
    terms.append(term)
    if len(terms) == _BATCH:
        terms[:] = [add_few(terms)]
