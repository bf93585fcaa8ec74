"""The pieces of a piecewise solution: each cell's closed forms, and the merging of equal ones."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Literal, TypeVar

import numpy as np

from mdpc.base.diagnostics import SpecError
from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.intervals import Interval
from mdpc.base.numbers.rational_functions import Formula
from mdpc.model.model import Model
from mdpc.native.kernels import Array
from mdpc.symbolic.algebraic import Algebraic
from mdpc.symbolic.parametric_model import Renumbering
from mdpc.symbolic.policy_iteration import subtract
from mdpc.symbolic.sign_oracle import value_at
from mdpc.symbolic.solvers import CellSolution

Quantity = Literal["V", "Q", "advantage", "start", "bias", "bias_Q"]
_T = TypeVar("_T")


class Piece:
    """A cell's closed forms in the numbering of the user's model, and as costs where it has costs.

    A closed form is None where there is no value. `point` is set if the cell is one rational.
    """

    def __init__(
        self, model: Model, result: CellSolution | SpecError, point: Number = None
    ) -> None:
        self.model, self._point = model, point
        self.solution = result if isinstance(result, CellSolution) else None
        self._decisions = self.solution.decisions if self.solution else None
        self.problem = result if isinstance(result, SpecError) else None
        self._closed_forms: dict[tuple[Quantity, int], Number] = {}

    @cached_property
    def _places(self) -> Renumbering:
        assert self.solution
        return Renumbering.between(self.model, self.solution.model)

    def closed_form(self, quantity: Quantity, at: int) -> Number:
        if (quantity, at) not in self._closed_forms:
            function: Number = self.solution and self._reward(self.solution, quantity, at)
            if function is not None and self._point is not None:
                function = value_at(function, [self._point])
            is_cost = function is not None and self.model.objective.minimize
            self._closed_forms[quantity, at] = -function if is_cost else function
        return self._closed_forms[quantity, at]

    def _reward(self, solution: CellSolution, quantity: Quantity, at: int) -> Number:
        if quantity == "start":
            return solution.start
        place = (self._places.states if quantity in ("V", "bias") else self._places.choices)[at]
        if place < 0:
            return None
        if quantity in ("V", "bias"):
            return (solution.values if quantity == "V" else solution.bias)[place]
        value = solution.values[solution.owners[place]]
        if quantity == "bias_Q":
            return solution.bias_backup.action_value(place) - value
        q = solution.backup.action_value(place)
        return q if quantity == "Q" else subtract(q, value)

    def entries(self) -> Iterable[tuple[Quantity, int]]:
        """The closed forms that must agree for two pieces to be one."""
        graph, has_bias = self.model.graph, self.model.objective.is_per_step
        yield "start", 0
        yield from (("V", at) for at in range(graph.state_count))
        yield from (("bias", at) for at in range(graph.state_count * has_bias))
        yield from (("Q", at) for at in range(graph.choice_count))

    @cached_property
    def is_best(self) -> Array | None:
        """Marks the optimal choices; None for an evaluated policy."""
        return None if self._decisions is None else self._marks(self._decisions.is_best)

    @cached_property
    def is_taken(self) -> Array | None:
        """Marks the choices of one policy that attains the values."""
        if self._decisions is None:
            return None
        is_best, choices, _ = self._decisions
        return self._marks(np.isin(np.arange(len(is_best)), choices))

    @cached_property
    def optimal_policies(self) -> object:
        """A key that is equal for two pieces if the same policies are optimal in both."""
        if self._decisions is None:
            return None
        is_best, _, later = self._decisions
        steps = [self._marks(marks).tobytes() for marks in (*later, is_best)]
        # Induction stops once nothing changes, which need not be at the same step in each cell.
        while steps[-2:-1] == steps[-1:]:
            steps.pop()
        return steps

    def _marks(self, marks: Array) -> Array:
        renumbered: Array = np.append(marks, False)[self._places.choices]
        return renumbered

    def agrees(self, other: "Piece", point: Number) -> bool:
        """Whether the policies are the same, and every closed form `agree`s."""
        if self.solution is None or other.solution is None:
            return self.solution is other.solution
        pairs = ((self.closed_form(*x), other.closed_form(*x)) for x in self.entries())
        return (
            self.optimal_policies == other.optimal_policies
            and np.array_equal(np.asarray(self.is_taken), np.asarray(other.is_taken))
            and all(agree(ours, theirs, point) for ours, theirs in pairs)
        )


def agree(function: Number, other: Number, point: Number) -> bool:
    """Whether two closed forms are equal at a point or, given None, as functions."""
    if function is None or other is None:
        return function is other
    difference = subtract(function, other)
    if point is None or not isinstance(difference, Formula):
        return bool(difference == 0)
    top = difference.numerator
    return bool((point.sign_of(top) if isinstance(point, Algebraic) else top(point)) == 0)


def merge_adjacent(
    cells: Iterable[tuple[Interval, _T]], agrees: Callable[[_T, _T, Number], bool]
) -> list[tuple[Interval, _T]]:
    """Merges adjacent cells that agree. A point takes the closed forms of its neighbour."""
    result: list[tuple[Interval, _T]] = []
    for interval, item in cells:
        if result:
            before, earlier = result[-1]
            point = interval.low if interval.is_point or before.is_point else None
            if agrees(earlier, item, point):
                result[-1] = before.to(interval), item if before.is_point else earlier
                continue
        result.append((interval, item))
    return result
