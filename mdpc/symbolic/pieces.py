"""A cell's results, in the numbering and the sign that the user's model has."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

from mdpc.base.diagnostics import SpecError
from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.intervals import Interval
from mdpc.base.numbers.rational_functions import Formula
from mdpc.model.model import Model
from mdpc.native.kernels import Array
from mdpc.symbolic.algebraic import Algebraic
from mdpc.symbolic.forms import shortfall, value_at
from mdpc.symbolic.solved import Solved

Quantity = Literal["V", "Q", "advantage", "start", "bias", "bias_Q"]
_T = TypeVar("_T")


class Renumbering(NamedTuple):
    """Where each state and each choice of one model is in another, or -1."""

    states: Array
    choices: Array

    @classmethod
    def between(cls, model: Model, other: Model) -> "Renumbering":
        if model.states is other.states:
            return cls(np.arange(model.state_count), np.arange(model.graph.choice_count))
        known = {tuple(words): at for at, words in enumerate(other.states.words.tolist())}
        states = np.array([known.get(tuple(words), -1) for words in model.states.words.tolist()])
        numbers = {action: number for number, action in enumerate(other.actions)}
        actions = np.array([numbers.get(action, -1) for action in model.actions], int)
        owners = states[model.graph.owners()]
        choices = other.find_choices(owners, actions[model.action_of_choice])
        return cls(states, np.where(owners < 0, -1, choices))


class Piece:
    """Its forms are None where there is no value. `point` is set if the cell is one rational."""

    def __init__(self, model: Model, result: Solved | SpecError, point: Number = None) -> None:
        self.model, self._point = model, point
        self.solved = result if isinstance(result, Solved) else None
        self.problem = result if isinstance(result, SpecError) else None
        self._forms: dict[tuple[Quantity, int], Number] = {}

    @cached_property
    def _places(self) -> Renumbering:
        assert self.solved
        return Renumbering.between(self.model, self.solved.model)

    def form(self, quantity: Quantity, at: int) -> Number:
        if (quantity, at) not in self._forms:
            form: Number = self.solved and self._reward(self.solved, quantity, at)
            if form is not None and self._point is not None:
                form = value_at(form, [self._point])
            is_cost = form is not None and self.model.objective.minimize
            self._forms[quantity, at] = -form if is_cost else form
        return self._forms[quantity, at]

    def _reward(self, solved: Solved, quantity: Quantity, at: int) -> Number:
        if quantity == "start":
            return solved.start
        place = (self._places.states if quantity in ("V", "bias") else self._places.choices)[at]
        if place < 0:
            return None
        if quantity in ("V", "bias"):
            return (solved.values if quantity == "V" else solved.bias)[place]
        if quantity == "bias_Q":
            return solved.bias_backup.action_value(place) - solved.values[solved.owners[place]]
        q = solved.action_value(place)
        return q if quantity == "Q" else shortfall(q, solved.values[solved.owners[place]])

    def entries(self) -> Iterable[tuple[Quantity, int]]:
        yield "start", 0
        yield from (("V", at) for at in range(self.model.state_count))
        yield from (
            ("bias", at) for at in range(self.model.state_count * self.model.objective.average)
        )
        yield from (("Q", at) for at in range(self.model.graph.choice_count))

    @cached_property
    def is_best(self) -> Array | None:
        """By choice; None for an evaluated policy."""
        decisions = self.solved.decisions if self.solved else None
        return None if decisions is None else self._marks(decisions.is_best)

    @cached_property
    def is_taken(self) -> Array | None:
        if self.solved is None or self.solved.decisions is None:
            return None
        is_best, choices, _ = self.solved.decisions
        return self._marks(np.isin(np.arange(len(is_best)), choices))

    @cached_property
    def optimal_policies(self) -> object:
        """Equal for two pieces if the same policies are optimal in both."""
        if self.solved is None or self.solved.decisions is None:
            return None
        is_best, _, later = self.solved.decisions
        steps = [self._marks(marks).tobytes() for marks in (*later, is_best)]
        # Induction stops once nothing changes, which need not be at the same step in each cell.
        while steps[-2:-1] == steps[-1:]:
            steps.pop()
        return steps

    def _marks(self, marks: Array) -> Array:
        renumbered: Array = np.append(marks, False)[self._places.choices]
        return renumbered

    def agrees(self, other: "Piece", point: Number) -> bool:
        """At a point or, given None, as formulas."""
        if self.solved is None or other.solved is None:
            return self.solved is other.solved
        return (
            self.optimal_policies == other.optimal_policies
            and np.array_equal(np.asarray(self.is_taken), np.asarray(other.is_taken))
            and all(agree(self.form(*x), other.form(*x), point) for x in self.entries())
        )


def agree(form: Number, other: Number, point: Number) -> bool:
    """At a point or, given None, as formulas."""
    if form is None or other is None:
        return form is other
    difference = shortfall(form, other)
    if point is None or not isinstance(difference, Formula):
        return bool(difference == 0)
    top = difference.numerator
    return bool((point.sign_of(top) if isinstance(point, Algebraic) else top(point)) == 0)


def joined(
    cells: Iterable[tuple[Interval, _T]], agrees: Callable[[_T, _T, Any], bool]
) -> list[tuple[Interval, _T]]:
    """Neighbours that agree become one, and a point then takes on its neighbour's formulas."""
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
