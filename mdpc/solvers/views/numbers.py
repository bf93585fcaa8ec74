"""Vectors of exact or bounded values as text: for people, for JSON and for CSV."""

import math

import numpy as np

from mdpc.base.numbers.numerals import show
from mdpc.render.numbers import MOST_DIGITS, PICTURE_DIGITS, brief, float_texts, rounded, typeset
from mdpc.solvers.vectors import Exact, Vector


def digits_for(tolerance: float) -> int:
    """The significant digits to show of values that were computed to this tolerance."""
    return min(max(math.ceil(-math.log10(tolerance)), 6), MOST_DIGITS)


def for_people(vector: Vector, digits: int) -> list[str]:
    """Numeric values get at most so many significant digits, and none that their bounds leave
    open."""
    if isinstance(vector, Exact):
        return list(map(show, vector.numbers))
    parts = vector.floats.tolist(), vector.lower.tolist(), vector.upper.tolist()
    return [_within(*bounds, digits) for bounds in zip(*parts, strict=True)]


def briefly(vector: Vector, digits: int) -> list[str]:
    """Likewise, but exact values are rounded too."""
    if isinstance(vector, Exact):
        return [rounded(value, digits, MOST_DIGITS) for value in vector.floats.tolist()]
    return for_people(vector, digits)


def _within(value: float, lower: float, upper: float, digits: int) -> str:
    if lower == upper:
        return rounded(value, digits, MOST_DIGITS)
    if lower <= 0 <= upper:
        return "≈ 0"
    # Around the largest float, one bound may have overflowed.
    width = upper - lower if math.isfinite(upper - lower) else 2 * min(upper - value, value - lower)
    known = math.floor(math.log10(abs(value))) - math.floor(math.log10(width))
    if known < 1:
        return f"≈ {rounded(value, 1)}"
    return rounded(value, min(known, digits), known)


def fields(vector: Vector, quote: str = "") -> dict[str, list[str]]:
    """The parts of each number: its value, and its exact form or its bounds."""
    values = float_texts(vector.floats, quote)
    if isinstance(vector, Exact):
        exact = [f"{quote}{text}{quote}" for text in vector.texts()]
        return {"value": [text.removesuffix(".0") for text in values], "exact": exact}
    lower, upper = float_texts(vector.lower, quote), float_texts(vector.upper, quote)
    return {"value": values, "lower": lower, "upper": upper}


def for_json(vector: Vector) -> list[str]:
    parts = zip(*fields(vector, '"').values(), strict=True)
    if isinstance(vector, Exact):
        return [f'{{"value": {value}, "exact": {exact}}}' for value, exact in parts]
    return [f'{{"value": {x}, "lower": {lower}, "upper": {upper}}}' for x, lower, upper in parts]


def for_pictures(vector: Vector, at: int) -> str:
    """One entry in a few characters, with `≈` before it unless it is exact."""
    if isinstance(vector, Exact):
        return brief(vector.numbers[at])
    if math.isinf(vector.floats[at]) or vector.lower[at] == vector.upper[at] == 0:
        return typeset(float(vector.floats[at]))
    text = for_people(vector.take(np.array([at])), PICTURE_DIGITS)[0]
    return "≈ " + text.removeprefix("≈ ").replace("-", "−")
