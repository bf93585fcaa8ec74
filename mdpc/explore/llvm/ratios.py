"""Clears denominators, so that native code computes rational expressions in integers.

A memo would give the same answers, but it calls Python once for each new value of its inputs, and a
probability such as `infected * healthy / N^2` has a new value in every state.
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from flint import fmpq

from mdpc.lang.ir.expressions import Apply, Const, Expr, Select
from mdpc.lang.ir.folding import apply, total

_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_MOST_PARTS, _MOST_OUTCOMES = 200, 32
_LARGEST_CONSTANT = 2**62


class Cleared(NamedTuple):
    """Integer numerators over a common denominator. They are valid only if `bottom` is positive."""

    tops: list[Expr]
    bottom: Expr


class _Ratio(NamedTuple):
    """`top / (scale * product of factors)`, where `scale` is positive."""

    top: Expr
    scale: int = 1
    factors: tuple[Expr, ...] = ()


class _Unsuitable(Exception):
    pass


def fits(expression: Expr) -> bool:
    """Whether it is an integer that a word may hold."""
    return expression.whole and not (
        isinstance(expression, Const) and abs(expression.value) >= 2**63
    )


def as_quotient(number: Expr) -> Expr:
    """A rational formula as an integer over a constant, if it is one, and otherwise as it is."""
    cleared = _cleared([number]) if isinstance(number, Apply) and not number.whole else None
    if cleared is None or not isinstance(cleared.bottom, Const):
        return number
    return Apply("divide", (cleared.tops[0], cleared.bottom), False)


def cleared_test(expression: Apply) -> Cleared | None:
    """A comparison, floor or ceiling of rationals in integers; `tops[0]` is its value."""
    operation = expression.operation
    if operation not in (*_COMPARISONS, "floor", "ceil"):
        return None
    if (cleared := _cleared(expression.operands)) is None:
        return None
    tops, bottom = cleared
    if operation in _COMPARISONS:
        return Cleared([_whole(operation, *tops)], bottom)
    if operation == "floor":
        return Cleared([_whole("floor_divide", tops[0], bottom)], bottom)
    return Cleared(
        [_whole("negate", _whole("floor_divide", _whole("negate", tops[0]), bottom))], bottom
    )


def cleared_distribution(distribution: Expr) -> Cleared | None:
    """The probabilities of the outcomes 0, 1, 2 and so on, not yet checked."""
    match distribution:
        case Apply("branching", chances) | Apply("ask", (_, Const("branching"), *chances)):
            return _cleared(chances)
        case Apply("branching_with_rest" | "bernoulli" as kind, chances) if part := _cleared(
            chances
        ):
            rest = _whole("subtract", part.bottom, total(part.tops))
            return part._replace(
                tops=[rest, *part.tops] if kind == "bernoulli" else [*part.tops, rest]
            )
    return None


def _cleared(numbers: Sequence[Expr]) -> Cleared | None:
    if len(numbers) > _MOST_OUTCOMES:
        return None
    try:
        ratios = _in_common([_RatioReader().ratio(number) for number in numbers])
        return Cleared([x.top for x in ratios], _times(Const(1), *ratios[0][1:]))
    except _Unsuitable:
        return None


class _RatioReader:
    def __init__(self) -> None:
        self._parts = 0

    def ratio(self, expression: Expr) -> _Ratio:
        self._parts += 1
        if self._parts > _MOST_PARTS:
            raise _Unsuitable
        match expression:
            case Const(int() | fmpq() as number):
                return _Ratio(_times(Const(1), int(number.numerator)), int(number.denominator))
            case _ if expression.whole:
                return _Ratio(expression)
            case Select(selector, options):
                ratios = _in_common([self.ratio(option) for option in options])
                return ratios[0]._replace(top=Select(selector, tuple(x.top for x in ratios), True))
            case Apply(
                "add" | "subtract" | "negate" | "min" | "max" | "abs" as operation, operands
            ):
                ratios = _in_common([self.ratio(operand) for operand in operands])
                if operation in ("add", "subtract", "negate") or not ratios[0].factors:
                    return ratios[0]._replace(top=_whole(operation, *[x.top for x in ratios]))
            case Apply("multiply", (left, right)):
                x, y = self.ratio(left), self.ratio(right)
                return _Ratio(
                    _whole("multiply", x.top, y.top), x.scale * y.scale, x.factors + y.factors
                )
            case Apply("divide", (left, right)):
                x, y = self.ratio(left), self.ratio(right)
                if isinstance(y.top, Const) and y.top.value > 0 and not y.factors:
                    return _Ratio(_times(x.top, y.scale), x.scale * y.top.value, x.factors)
                # A factor that moved to the top could be 0 unnoticed.
                if not y.factors:
                    return _Ratio(_times(x.top, y.scale), x.scale, (*x.factors, y.top))
        raise _Unsuitable


def _in_common(ratios: Sequence[_Ratio]) -> list[_Ratio]:
    """The ratios over their least common denominator."""
    by_shape = {_shape(factor): factor for ratio in ratios for factor in ratio.factors}
    counts = [Counter(map(_shape, ratio.factors)) for ratio in ratios]
    common: Counter[object] = Counter()
    for own in counts:
        common |= own
    scale = math.lcm(*[ratio.scale for ratio in ratios])

    def listed(shapes: Counter[object]) -> tuple[Expr, ...]:
        return tuple(by_shape[shape] for shape in shapes.elements())

    return [
        _Ratio(_times(x.top, scale // x.scale, listed(common - own)), scale, listed(common))
        for x, own in zip(ratios, counts, strict=True)
    ]


def _shape(expression: Expr) -> object:
    """A key that is equal for identical arithmetic, wherever it stands in the source."""
    if isinstance(expression, Apply):
        return expression.operation, *map(_shape, expression.operands)
    is_leaf = expression.whole and all(isinstance(part, int) for part in expression)
    return expression if is_leaf else id(expression)


def _times(top: Expr, scale: int, factors: Sequence[Expr] = ()) -> Expr:
    if abs(scale) > _LARGEST_CONSTANT:
        raise _Unsuitable
    for factor in factors if scale == 1 else (Const(scale), *factors):
        top = _whole("multiply", top, factor)
    return top


def _whole(operation: str, *operands: Expr) -> Expr:
    return apply(operation, *operands, whole=True)
