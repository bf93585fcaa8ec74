"""Numbers to and from text, floats and `Fraction`. Inside mdpc a rational is an int or an fmpq."""

import math
from decimal import ROUND_HALF_EVEN, Context, Decimal
from fractions import Fraction
from typing import TypeGuard

from flint import fmpq, fmpz

from mdpc.base import limits
from mdpc.base.diagnostics import OverLimit
from mdpc.base.numbers.derived import Derived, Number
from mdpc.base.numbers.parametric import current_value
from mdpc.base.numbers.reals import Infinite

# One rounding moves a float by at most half of this, relatively, unless it underflows.
EPSILON = 2.0**-52
SMALLEST_FLOAT = 5e-324
# An absolute allowance for underflow, ample for any number of operations.
UNDERFLOW = 1e-300

_LONGEST_DECIMAL = 16
_LONGEST_FRACTION = 21
_LONGEST_READ = 10**100


def parse_decimal(text: str) -> Number:
    """The exact value of a literal such as `0.1` or `1e-30`."""
    mantissa, _, exponent = text.replace("_", "").lower().partition("e")
    whole, _, decimals = mantissa.partition(".")
    shift = int(fmpz(exponent.lstrip("+") or "0")) - len(decimals)
    if (len(mantissa) + abs(shift)) * 10 > limits.NUMBER_BITS * 3:
        raise OverLimit(
            f"this number has more than {limits.NUMBER_BITS:,} bits", limit="NUMBER_BITS"
        )
    return simplify(fmpz(whole + decimals) * fmpq(10) ** shift)


def simplify(number: Number) -> Number:
    """A whole fmpq as an int, and any other number as it is."""
    return int(number) if isinstance(number, fmpq) and number.q == 1 else number


def from_python(number: object) -> Number:
    """A Python or NumPy number, exactly; a float counts as the decimal that it prints as."""
    fraction = number if isinstance(number, int | Fraction) else Fraction(str(number))
    return simplify(fmpq(fraction.numerator, fraction.denominator))


def to_python(number: Number) -> Fraction | float:
    if isinstance(number, Derived):
        return to_float(number)
    return Fraction(int(number.numerator), int(number.denominator))


def to_float(number: Number) -> float:
    """A float within EPSILON of the number, relatively, and never 0 unless the number is."""
    number = current_value(number)
    try:
        nearest = float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf
    if nearest or number == 0:
        return nearest
    return SMALLEST_FLOAT if number > 0 else -SMALLEST_FLOAT


def enclose(number: Number) -> tuple[float, float]:
    """The floats on either side of a rational or infinite number."""
    nearest = to_float(number)
    if isinstance(number, Infinite) or (
        math.isfinite(nearest) and fmpq(*nearest.as_integer_ratio()) == number
    ):
        return nearest, nearest
    return math.nextafter(nearest, -math.inf), math.nextafter(nearest, math.inf)


def exact_text(number: Number) -> str:
    """`9/2`, `3` or `-inf`. flint prints integers of any length, which Python refuses to."""
    return str(float(number)) if isinstance(number, Infinite) else str(fmpq(number))


def brief(value: Fraction | float | int, style: str = "") -> str:
    """As `format`, but rounded if long: Python refuses to print an integer of 4,300 digits."""
    return show(from_python(value)) if is_long(value) else format(value, style)


def is_long(value: object) -> TypeGuard[int | Fraction]:
    """Whether it is a rational with more digits than anyone would read."""
    if not isinstance(value, int | Fraction):
        return False
    return max(abs(value.numerator), value.denominator) > _LONGEST_READ


def json_float(number: float) -> float | str:
    """JSON has no infinity or NaN, so they become "inf", "-inf" and "nan"."""
    return float(number) if math.isfinite(number) else str(float(number))


def show(number: Number) -> str:
    """A number for people: `4.5`, `14/17 ≈ 0.823529`, or `≈ 75.9083` if the fraction is long."""
    number = current_value(number)
    if isinstance(number, Infinite):
        return exact_text(number)
    if isinstance(number, Derived):
        return f"≈ {to_float(number):.9g}"
    rational = fmpq(number)
    top, bottom = Decimal(str(rational.p)), Decimal(str(rational.q))
    digits = Context(prec=_LONGEST_DECIMAL, Emax=10**9, Emin=-(10**9), rounding=ROUND_HALF_EVEN)
    quotient = digits.divide(top, bottom)
    if not any(digits.flags.values()):
        return f"{quotient:f}" if quotient.adjusted() > -9 else f"{quotient:g}"
    digits.prec = min(max(6, quotient.adjusted() + 3), _LONGEST_DECIMAL)
    rounded = f"≈ {digits.divide(top, bottom):g}"
    fraction = str(rational)
    if len(fraction) > _LONGEST_FRACTION:
        return rounded
    return fraction if rational.q == 1 else f"{fraction} {rounded}"


def show_exactly(number: Number) -> str:
    """Like `show`, for a message whose point is in the last digit."""
    number, shown = current_value(number), show(number)
    if isinstance(number, Derived) or not shown.startswith("≈") or len(str(fmpq(number))) > 200:
        return shown
    return f"{exact_text(number)} {shown}"
