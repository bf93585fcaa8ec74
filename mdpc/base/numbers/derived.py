"""`Number`, and the base class of those that are not plain rationals.

A `Derived` number is a node in an expression graph: it keeps its operation and operands, so it can
be evaluated again at a higher precision, as a rational function, or for sympy.
"""

import operator
from collections.abc import Callable
from typing import Any, ClassVar, TypeAlias, TypeVar

# An int, a flint rational or a Derived number. They all mix freely under the operators.
Number: TypeAlias = Any
Operation: TypeAlias = Callable[..., Number]

_T = TypeVar("_T")

# The operations that are Python operators in every number system, by their names in `replay`.
FIELD_OPERATIONS: dict[str, Operation] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
    "divide": operator.truediv,
}


class Derived:
    """Subclasses say how to apply an operation and how to find a sign; the operators follow."""

    __slots__ = ("operands", "operation")
    # An operation on mixed kinds is applied by the kind of highest rank.
    rank: ClassVar[int]
    operation: Operation | None
    operands: tuple[Number, ...]

    @classmethod
    def apply(cls, operation: Operation, *operands: Number) -> Number:
        raise NotImplementedError

    def sign(self) -> int:
        raise NotImplementedError

    def replay(self, leaf: Callable[[Number], _T], combine: Callable[[str, list[_T]], _T]) -> _T:
        """Evaluate the expression graph in another number system, without recursion."""
        results: dict[int, _T] = {}
        stack: list[Number] = [self]
        while stack:
            number = stack.pop()
            if id(number) in results:
                continue
            if type(number) is not type(self) or number.operation is None:
                results[id(number)] = leaf(number)
            elif waiting := [x for x in number.operands if id(x) not in results]:
                stack += [number, *waiting]
            else:
                operands = [results[id(x)] for x in number.operands]
                results[id(number)] = combine(number.operation.__name__, operands)
        return results[id(self)]

    def compare(self, other: Number) -> int:
        if self is other:
            return 0
        if isinstance(other, Derived) and other.rank > self.rank:
            return -other.compare(self)
        return sign(self if type(other) is int and other == 0 else self - other)

    def __add__(self, other: Number) -> Number:
        return derive(operator.add, self, other)

    def __sub__(self, other: Number) -> Number:
        return derive(operator.sub, self, other)

    def __rsub__(self, other: Number) -> Number:
        return derive(operator.sub, other, self)

    def __mul__(self, other: Number) -> Number:
        return derive(operator.mul, self, other)

    def __neg__(self) -> Number:
        return derive(operator.neg, self)

    __radd__ = __add__
    __rmul__ = __mul__

    def __eq__(self, other: Number) -> bool:
        return self.compare(other) == 0

    def __lt__(self, other: Number) -> bool:
        return self.compare(other) < 0

    def __le__(self, other: Number) -> bool:
        return self.compare(other) <= 0

    def __gt__(self, other: Number) -> bool:
        return self.compare(other) > 0

    def __ge__(self, other: Number) -> bool:
        return self.compare(other) >= 0

    # Equal numbers may hash apart. That only keeps paths from merging, which is harmless.
    __hash__ = object.__hash__


def derive(operation: Operation, *operands: Number) -> Number:
    """Apply an operation to operands of which at least one is Derived."""
    highest = operands[0]
    for operand in operands[1:]:
        if getattr(operand, "rank", 0) > getattr(highest, "rank", 0):
            highest = operand
    return highest.apply(operation, *operands)


def sign(number: Number) -> int:
    if isinstance(number, Derived):
        return number.sign()
    return 0 if not number else 1 if number > 0 else -1
