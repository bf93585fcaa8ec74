"""Rewards in LLVM. They need not be exact, so sums and products of them need no memo."""

import math
from typing import NamedTuple

from flint import fmpq

from mdpc.explore.llvm.builder import FLOAT, Builder, Value, real
from mdpc.explore.llvm.expressions import Expressions, fits
from mdpc.explore.llvm.memos import Memos
from mdpc.lang.ir.expressions import Apply, Const, Expr

# Sizes are kept above this, so that their share of error covers any underflow.
_LEAST_SIZE = 1e-280


class Estimate(NamedTuple):
    """A float that is within `roundings * size * EPSILON` of the true number.

    The true number is whole once multiplied by `Memos.reward_denominator` to the power `degree`.
    """

    value: Value
    size: Value
    roundings: int
    degree: float


class Estimates:
    def __init__(self, builder: Builder, values: Expressions, memos: Memos) -> None:
        self.b, self._values, self._memos = builder, values, memos

    def of(self, expression: Expr) -> Estimate:
        b = self.b
        match expression:
            case Apply("negate", (operand,), False):
                inner = self.of(operand)
                return inner._replace(value=b.compute(FLOAT, f"fneg {inner.value}"))
            case Apply("add", (left, right), False):
                x, y = self.of(left), self.of(right)
                value, size = b.operate("fadd", x.value, y.value), b.operate("fadd", x.size, y.size)
                return Estimate(
                    value, size, max(x.roundings, y.roundings) + 1, max(x.degree, y.degree)
                )
            case Apply("multiply", (left, right), False):
                return self._product(self.of(left), self.of(right))
            case Apply("divide", (left, Const(int() | fmpq() as divisor)), False) if divisor:
                return self._product(self.of(left), self._rounded(Const(1 / fmpq(divisor))))
            case Apply("divide", (left, right), False):
                x, y = self.of(left), self._rounded(right)
                b.require(b.compare("ogt", y.size, real(_LEAST_SIZE)))
                b.require(b.compare("olt", y.size, real(1 / _LEAST_SIZE)))
                size = self._at_least(b.operate("fdiv", x.size, y.size), x.size)
                return Estimate(
                    b.operate("fdiv", x.value, y.value), size, x.roundings + 3, math.inf
                )
        return self._rounded(expression)

    def _product(self, x: Estimate, y: Estimate) -> Estimate:
        size = self._at_least(self.b.operate("fmul", x.size, y.size), x.size, y.size)
        value = self.b.operate("fmul", x.value, y.value)
        return Estimate(value, size, x.roundings + y.roundings + 1, x.degree + y.degree)

    def _rounded(self, expression: Expr) -> Estimate:
        b = self.b
        if fits(expression):
            value = b.convert("sitofp", self._values.word(expression), FLOAT)
            return Estimate(value, b.absolute(value), 1, 0)
        value = b.convert("bitcast", self._values.encoded(expression, self._memos.reward), FLOAT)
        size = b.absolute(value)
        return Estimate(value, self._at_least(size, size), 1, 1)

    def _at_least(self, size: Value, *factors: Value) -> Value:
        """A size is 0 only if a factor is."""
        b = self.b
        size = b.select(b.compare("olt", size, real(_LEAST_SIZE)), real(_LEAST_SIZE), size)
        for factor in factors:
            size = b.select(b.compare("oeq", factor, real(0)), real(0), size)
        return size
