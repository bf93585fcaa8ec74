"""Linear algebra on matrices of exact numbers or of Arb's balls, with proved definiteness."""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress

import numpy as np
from flint import arb, ctx

from mdpc.base.diagnostics import Undecided
from mdpc.base.numbers import arithmetic
from mdpc.base.numbers.derived import Derived, Number
from mdpc.base.numbers.numerals import to_float
from mdpc.base.numbers.parametric import current_value
from mdpc.base.numbers.reals import Real
from mdpc.control.linear_quadratic import is_zero
from mdpc.native.kernels import Array

_PRECISION = 256


class Unsolvable(Exception):
    """There is no finite answer, or none that can be proved. The text says which."""


class Unbounded(Unsolvable):
    """Q has no minimum in the action's argument number `argument`."""

    def __init__(self, argument: int) -> None:
        super().__init__("the problem is unbounded: some action beats any given value")
        self.argument = argument


def precisely() -> AbstractContextManager[object]:
    """The working precision, which all arithmetic on balls here needs."""
    precision: AbstractContextManager[object] = ctx.workprec(_PRECISION)
    return precision


def entrywise(function: Callable[[Number], Number], matrix: Array) -> Array:
    return np.array([function(x) for x in matrix.flat], object).reshape(matrix.shape)


def ball(number: Number) -> arb:
    if isinstance(number, arb):
        return number
    if isinstance(number := current_value(number), Real):
        float(number)  # refines it
        return number.ball
    return arb(number)


def in_balls(matrix: Array) -> Array:
    return entrywise(ball, matrix)


def in_numbers(matrix: Array) -> Array:
    def number(x: Number) -> Number:
        return x if not isinstance(x, arb) else 0 if x.is_zero() else Real.within(x)

    return entrywise(number, matrix)


def nearest(number: Number) -> float:
    """A float, even for a number whose bounds leave its sign open."""
    number = current_value(number)
    return float(number) if isinstance(number, arb | Real) else to_float(number)


def floats(matrix: Array) -> Array:
    return entrywise(nearest, matrix).astype(float)


def reciprocal(number: Number) -> Number:
    return 1 / number if isinstance(number, arb) else arithmetic.divide(1, number)


def log(number: Number) -> Number:
    return number.log() if isinstance(number, arb) else arithmetic.log(number)


def is_positive(number: Number) -> bool:
    with suppress(Undecided):
        return bool(number > 0)
    return False


def identity(size: int) -> Array:
    return np.eye(size, dtype=object)


def eliminate(form: Array, kept: int) -> tuple[Array, Array, list[Number]]:
    """Minimise a symmetric form over all but its first `kept` variables, by completing squares.

    Returns the Schur complement; the triangular map to all variables from the kept ones and the
    squares' arguments; and the squares' weights. A variable that the form ignores is set to 0.
    """
    size = len(form)
    mapping, pivots = identity(size), list[Number]()
    for last in reversed(range(kept, size)):
        pivot, row, form = form[last, last], form[last, :last], form[:last, :last]
        pivots.insert(0, pivot)
        if is_positive(pivot):
            mapping[last, :last] = row * -reciprocal(pivot)
            form = form + np.outer(row, mapping[last, :last])
        elif not (is_zero(pivot) and all(map(is_zero, row))):
            if is_positive(-pivot) or (is_zero(pivot) and any(is_positive(x * x) for x in row)):
                raise Unbounded(last - kept)
            raise Unsolvable("the cost is too nearly flat in the action to prove a minimum")
    for last in range(kept + 1, size):
        mapping[last, :last] = mapping[last, :last] @ mapping[:last, :last]
    return form, mapping, pivots


def _pivots(form: Array) -> list[Number] | None:
    """None unless the form is proved positive semidefinite."""
    with suppress(Unsolvable):
        return eliminate(form, 0)[2]
    return None


def is_semidefinite(form: Array) -> bool:
    return _pivots(form) is not None


def is_definite(form: Array) -> bool:
    return (pivots := _pivots(form)) is not None and all(map(is_positive, pivots))


def solve_linear(matrix: Array, right: Array) -> Array:
    """x with A x = b, for an invertible A, as the minimum of |A x − b|²."""
    if len(matrix) == 1:
        return np.asarray(right * reciprocal(matrix[0, 0]))
    joined = np.column_stack([-right, matrix])
    return eliminate(joined.T @ joined, 1)[1][1:, 0]


def is_rational(*matrices: Array) -> bool:
    return not any(isinstance(x, Derived | arb) for matrix in matrices for x in matrix.flat)
