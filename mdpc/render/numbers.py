"""Numbers as text: rounded for people, short for pictures, and in full for JSON and CSV."""

import math

import numpy as np

from mdpc.base.numbers.derived import Derived, Number
from mdpc.base.numbers.numerals import exact_text, show, to_float
from mdpc.native.kernels import Array

MOST_DIGITS, PICTURE_DIGITS = 15, 4
_LONGEST_FRACTION = 4


def rounded(value: float, digits: int, known: int = 0) -> str:
    """To so many significant digits, but with up to `known` digits before the point."""
    if 1 <= abs(value) < 10**MOST_DIGITS:
        whole = math.floor(math.log10(abs(value))) + 1
        digits = max(digits, min(whole, known))
        if digits < whole <= 6:
            return f"{round(value, digits - whole):.0f}"
    return f"{value + 0.0:.{digits}g}"


def percentage(fraction: float) -> str:
    """Never 0% or 100% by rounding."""
    text = f"{100 * fraction:.3g}%"
    return ">99.9%" if text == "100%" and fraction < 1 else text


def typeset(value: float, digits: int = PICTURE_DIGITS) -> str:
    """Rounded for a picture, with a true minus sign and ∞."""
    return rounded(value, digits, known=6).replace("inf", "∞").replace("-", "−")


def brief(number: Number, digits: int = PICTURE_DIGITS) -> str:
    """`4.5` or `1/3` where that is exact and short, and otherwise `≈ 17.24`."""
    value = number if isinstance(number, float) else to_float(number)
    if math.isinf(value) and isinstance(number, float | Derived):
        return typeset(value)
    if not isinstance(number, float | Derived):
        for text, most in (show(number), digits + 2), (exact_text(number), _LONGEST_FRACTION):
            if len(text.lstrip("-")) <= most and "≈" not in text:
                return text.replace("-", "−")
    return f"≈ {typeset(value, digits)}"


def equation(left: str, right: str) -> str:
    """`V = 4.5`, or `V ≈ 17.24`."""
    return f"{left} {right}" if right.startswith("≈") else f"{left} = {right}"


def float_texts(floats: Array, quote: str = "") -> list[str]:
    """The shortest texts that read back as these floats. Infinities are put in `quote`."""
    import orjson

    if not len(floats):
        return []
    texts = orjson.dumps(floats + 0.0, option=orjson.OPT_SERIALIZE_NUMPY).decode()[1:-1].split(",")
    for at in np.flatnonzero(~np.isfinite(floats)).tolist():
        texts[at] = f"{quote}{floats[at]}{quote}"
    return texts
