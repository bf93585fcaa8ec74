"""Keeps a short spec from growing without bound as functions and loops are written out."""

from mdpc.base import limits
from mdpc.base.diagnostics import OverLimit
from mdpc.lang.ir.expressions import Apply, Const, Expr, Fold, Let, Local, Select, Within


class Expansion:
    """A spec may hold one expression per character, and a fixed number more."""

    def __init__(self, characters: int) -> None:
        self.count, self._most = 0, characters + limits.EXPRESSION_COUNT
        # Each entry holds its expression, so that no other can take its id.
        self._sizes: dict[int, tuple[int, Expr]] = {}

    def allow(self, characters: int) -> None:
        self._most += characters

    def add_one(self) -> None:
        self.count += 1
        if self.count > self._most:
            raise _too_large()

    def has_room(self, more: int = 0) -> bool:
        """Whether to write out a loop, which is only ever done for speed."""
        return self.count + more < self._most - limits.EXPRESSION_COUNT // 2

    def check(self, expression: Expr) -> None:
        """A part that is used twice is made once, but is compiled and run twice."""
        if self._size(expression) > self._most:
            raise _too_large()

    def _size(self, expression: Expr) -> int:
        if type(expression) in (Const, Local):
            return 1
        if id(expression) not in self._sizes:
            size = 1 + sum(map(self._size, _parts(expression)))
            self._sizes[id(expression)] = size, expression
        return self._sizes[id(expression)][0]


def _parts(expression: Expr) -> tuple[Expr, ...]:
    match expression:
        case Apply(_, operands):
            return operands
        case Select(selector, options):
            return selector, *options
        case Let(_, value, body):
            return value, body
        case Fold(_, _, items, keep, body):
            return items, keep, body
        case Within(value):
            return (value,)
    return ()


def _too_large() -> OverLimit:
    return OverLimit(
        f"written out, this adds over {limits.EXPRESSION_COUNT:,} terms to the spec",
        limit="EXPRESSION_COUNT",
    )
