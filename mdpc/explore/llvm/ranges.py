"""The ranges of integer expressions that cannot fail, so that native code need not check them."""

from mdpc.lang.ir.expressions import Apply, Const, Expr, Local, Select, Within
from mdpc.lang.ir.operations import OPERATIONS, Range
from mdpc.model.variables import Layout

_ANY_WORD = -(2**63), 2**63 - 1


class Ranges:
    def __init__(self, layout: Layout) -> None:
        self._slots = [(slot.variable.low, slot.variable.high) for slot in layout.slots]
        # The expression is kept beside its range, so that no other takes over its id.
        self._known: dict[int, tuple[Range | None, int, Expr]] = {}

    def of(self, expression: Expr) -> Range | None:
        """None for one that may fail, or that native code cannot compute by itself."""
        return self._measure(expression)[0]

    def is_cheap(self, expression: Expr, most_operations: int) -> bool:
        """Whether it is quicker to compute than to branch around."""
        bounds, size, _ = self._measure(expression)
        return bounds is not None and size <= most_operations

    def _measure(self, expression: Expr) -> tuple[Range | None, int, Expr]:
        if (known := self._known.get(id(expression))) is None:
            bounds, size = self._work_out(expression) if expression.whole else (None, 0)
            fits = bounds is not None and _ANY_WORD[0] <= bounds[0] and bounds[1] <= _ANY_WORD[1]
            known = self._known[id(expression)] = bounds if fits else None, size, expression
        return known

    def _work_out(self, expression: Expr) -> tuple[Range | None, int]:
        match expression:
            case Const(value):
                return (int(value), int(value)) if abs(value) < 2**63 else None, 0
            case Local(number):
                return self._slots[number] if number >= 0 else _ANY_WORD, 0
            case Within(value, low, high):
                bounds, size, _ = self._measure(value)
                return bounds if bounds and low <= bounds[0] and bounds[1] <= high else None, size
            case Apply(operation, parts) if rule := OPERATIONS[operation].bounds:
                ranges, size = self._each(parts)
                return rule(*ranges) if ranges else None, size
            case Select(selector, options):
                ranges, size = self._each((selector, *options))
                lows, highs = zip(*ranges[1:], strict=True) if ranges else ((), ())
                return (min(lows), max(highs)) if ranges else None, size
        return None, 0

    def _each(self, parts: tuple[Expr, ...]) -> tuple[list[Range], int]:
        measured = [self._measure(part) for part in parts]
        ranges = [bounds for bounds, _, _ in measured if bounds is not None]
        return ranges if len(ranges) == len(parts) else [], 1 + sum(x[1] for x in measured)
