"""Several parameters: sign conditions around one point, and case splits of a box by signs.

A box is a product of intervals, one for each parameter.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal, NamedTuple, TypeVar

from flint import fmpq, fmpz_mpoly

from mdpc.base import deadline
from mdpc.base.numbers.derived import Number, sign
from mdpc.base.numbers.intervals import Interval
from mdpc.base.numbers.rational_functions import Formula
from mdpc.base.numbers.reals import Infinite
from mdpc.symbolic.sign_oracle import SignOracle, over_rationals, value_at

_T = TypeVar("_T")


def sign_inside(polynomial: fmpz_mpoly, box: Sequence[Interval]) -> int | None:
    """The sign that a polynomial provably has in the whole interior of a box, or None.

    A Möbius transformation maps each variable's interval onto the positive reals, where
    coefficients that all have one sign prove it. The test is sufficient, but not necessary.
    """
    mapped = over_rationals(polynomial)
    ring = mapped.context()
    for at, ((low, high, *_), degree) in enumerate(zip(box, polynomial.degrees(), strict=True)):
        if degree <= 0:
            continue
        deadline.check(len(mapped) * int(degree) ** 2)
        variables, x = list(ring.gens()), ring.gen(at)
        if isinstance(low, Infinite) and isinstance(high, Infinite):
            return None
        if isinstance(low, Infinite) or isinstance(high, Infinite):
            variables[at] = high - x if isinstance(low, Infinite) else low + x
            mapped = mapped.compose(*variables)
            continue
        variables[at] = low + (high - low) * x
        reflected = {
            (*powers[:at], degree - powers[at], *powers[at + 1 :]): coefficient
            for powers, coefficient in mapped.compose(*variables).terms()
        }
        variables[at] = x + 1
        mapped = ring.from_dict(reflected).compose(*variables)
    signs = set(map(sign, mapped.coeffs()))
    return signs.pop() if len(signs) == 1 else None


class PerturbationOracle(SignOracle):
    """Signs at an infinitesimal step from a point, each variable in its direction: 1, -1 or 0.

    The steps are ordered lexicographically: each is infinitely smaller than the next variable's.
    """

    def __init__(self, point: Sequence[Number], directions: Sequence[int]) -> None:
        super().__init__()
        self._point, self._directions = tuple(map(fmpq, point)), directions

    @property
    def sample(self) -> tuple[fmpq, ...]:
        return self._point

    def variables(self) -> list[Number]:
        return list(map(self.number, Formula.variables(len(self._point))))

    def sign_of(self, polynomial: fmpz_mpoly) -> int:
        rational = over_rationals(polynomial)
        if value := rational(*self._point):
            return sign(value)
        steps = zip(self._point, self._directions, rational.context().gens(), strict=True)
        near = rational.compose(*(at + direction * x for at, direction, x in steps))
        return 0 if near.is_zero() else sign(near.coeffs()[-1])


class Condition(NamedTuple):
    """The sign condition `formula relation 0`, on a polynomial."""

    formula: Formula
    relation: Literal[">", ">=", "=="]


def conditions_of(
    recorded: Iterable[Formula], oracle: SignOracle, box: Sequence[Interval], *, strict: bool
) -> list[Condition]:
    """Conditions under which each recorded function keeps its sign at the sample point or, unless
    `strict`, is 0. Conditions that the box implies are left out."""
    found: list[Condition] = []
    for formula in dict.fromkeys(recorded):
        if oracle.peek_sign(formula) == 0:
            found.append(Condition(Formula.whole(formula.numerator), "=="))
            continue
        rest = Formula.whole(formula.numerator**0)
        for part in (formula.numerator, formula.denominator):
            for factor, power in part.factor()[1]:
                positive = Formula.whole(factor * oracle.sign_of(factor))
                if sign_inside(factor, box) is None and power % 2:
                    rest *= positive
                elif strict and _may_vanish(positive, box):
                    found.append(Condition(positive, ">"))
        if rest != 1:
            found.append(Condition(rest, ">" if strict else ">="))
    return list(dict.fromkeys(found))


def _may_vanish(positive: Formula, box: Sequence[Interval]) -> bool:
    """Whether a polynomial may be 0 inside the box, or on one of its closed faces."""
    polynomial = positive.numerator
    used = [at for at, degree in enumerate(polynomial.degrees()) if degree]
    if sign_inside(polynomial, box) is None:
        return True
    ends = [end.low for end in box[used[0]].ends_apart() if end.is_point]
    if len(used) > 1:
        return any(box[at].has_low or box[at].has_high for at in used)
    return any(value_at(positive, [end] * len(box)) == 0 for end in ends)


class SignCase(NamedTuple):
    """A parameter region given by sign conditions.

    `values` gives each parameter as a function of the variables that are still free, which lie in
    `box`. `assumed` pairs irreducible polynomials with their signs, and `required` pairs functions
    with signs that are yet to be checked.
    """

    values: tuple[Number, ...]
    box: tuple[Interval, ...]
    assumed: tuple[tuple[Formula, int], ...] = ()
    required: tuple[tuple[Number, int], ...] = ()

    def within(self, variable: int, part: Interval) -> "SignCase":
        case = self._replace(box=(*self.box[:variable], part, *self.box[variable + 1 :]))
        return case.replacing(variable, fmpq(part.low)) if part.is_point else case

    def replacing(self, variable: int, value: Number) -> "SignCase":
        values = tuple(_substituted(function, variable, value) for function in self.values)
        signs = (*self.assumed, *self.required)
        required = tuple((_substituted(function, variable, value), x) for function, x in signs)
        return SignCase(values, self.box, (), required)

    def point_from(self, free: Sequence[Number]) -> list[Number] | None:
        """The parameters for these values of the free variables, if the case holds them."""
        try:
            if all(
                sign(value_at(function, free)) == x
                for function, x in (*self.assumed, *self.required)
            ):
                return [value_at(function, free) for function in self.values]
        except ZeroDivisionError:
            pass
        return None


class _Split(Exception):
    def __init__(self, *cases: SignCase) -> None:
        self.cases = cases


class _CaseOracle(SignOracle):
    """Gives the signs that a case implies, and raises `_Split` for one that it leaves open."""

    def __init__(self, case: SignCase) -> None:
        super().__init__()
        self._case, self._signs = case, dict(case.assumed)

    def variables(self) -> list[Number]:
        return list(map(self.number, self._case.values))

    def sign_of(self, polynomial: fmpz_mpoly) -> int:
        constant, factors = polynomial.factor()
        signs = (self._sign_of_factor(factor) ** int(power) for factor, power in factors)
        return sign(constant) * math.prod(signs)

    def _sign_of_factor(self, factor: fmpz_mpoly) -> int:
        case, whole = self._case, Formula.whole(factor)
        if whole not in self._signs:
            used = [at for at, degree in enumerate(factor.degrees()) if degree]
            for at in used:
                if case.box[at].has_low or case.box[at].has_high:
                    raise _Split(*(case.within(at, part) for part in case.box[at].ends_apart()))
            if (known := sign_inside(factor, case.box)) is None:
                raise _Split(*_by_sign(case, factor, used))
            self._signs[whole] = known
        return self._signs[whole]


def split_by_signs(
    box: Sequence[Interval], work: Callable[[SignOracle], _T]
) -> Iterator[tuple[SignCase, _T]]:
    """Splits the box into cases, on each of which `work` has one result, and gives those results.

    Every point of the box lies in some case. A case may be empty, since its sign conditions are not
    checked for consistency. So success in all cases is a proof, but failure in one is only a hint.
    """
    waiting = [SignCase(tuple(Formula.variables(len(box))), tuple(box))]
    while waiting:
        deadline.check()
        case = waiting.pop()
        oracle = _CaseOracle(case)
        try:
            if all(oracle.peek_sign(function) == wanted for function, wanted in case.required):
                yield case, work(oracle)
        except _Split as split:
            waiting += split.cases


def _by_sign(case: SignCase, factor: fmpz_mpoly, used: list[int]) -> list[SignCase]:
    """The cases where a factor is zero, negative and positive. Where it is linear in a variable,
    the zero case eliminates that variable."""
    whole = Formula.whole(factor)
    zero, *others = (case._replace(assumed=(*case.assumed, (whole, x))) for x in (0, -1, 1))
    for at in used:
        slope = factor.derivative(at)
        if factor.degrees()[at] > 1 or sign_inside(slope, case.box) is None:
            continue
        root = (-_substituted(whole, at, fmpq(0)) / Formula.whole(slope)).simplest()
        low, high = case.box[at][:2]
        if not isinstance(root, Formula):
            parts = Interval.point(root), Interval(low, root), Interval(root, high)
            return [case.within(at, part) for part in parts]
        ends = tuple(
            (root - end, x) for end, x in ((low, 1), (high, -1)) if not isinstance(end, Infinite)
        )
        zero = case.replacing(at, root)
        return [zero._replace(required=zero.required + ends), *others]
    return [zero, *others]


def _substituted(function: Number, variable: int, value: Number) -> Number:
    """Substitutes for one variable. A division by 0 means that the case is empty, and gives 0."""
    if not isinstance(function, Formula):
        return function
    values = Formula.variables(function.numerator.context().nvars())
    zero = values[0] * 0
    values[variable] = zero + value
    parts: list[Number] = [
        sum((math.prod(map(pow, values, map(int, e))) * fmpq(c) for e, c in part.terms()), zero)
        for part in (function.numerator, function.denominator)
    ]
    return (parts[0] / parts[1]).simplest() if parts[1] else 0
