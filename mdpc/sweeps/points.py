"""What a sweep keeps of each solve: plain data, which crosses a network and goes into a file."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from flint import fmpq

from mdpc.base.diagnostics import SpecError
from mdpc.base.numbers.numerals import exact_text, to_python
from mdpc.base.numbers.parametric import current_value
from mdpc.model.graph import entries_of_rows, offsets
from mdpc.solvers.solution import Action, Solution
from mdpc.solvers.vectors import Exact, Vector


class Value(NamedTuple):
    """A number with its exact text or else its bounds, or a yes or no with neither."""

    value: float
    exact: str | None = None
    lower: float | None = None
    upper: float | None = None

    @property
    def item(self) -> Fraction | float:
        if self.exact is None or "inf" in self.exact:
            return self.value
        return to_python(fmpq(self.exact))


class StateResult(NamedTuple):
    state: str | int
    v: Value
    best: list[Action]
    q: list[tuple[Action, Value]]


class Solved(NamedTuple):
    """`best` is for the start state, where there is only one. `noun` is what a value is called."""

    mode: str
    state_count: int
    objective: str
    noun: str
    start: Value
    best: list[Action] | None
    states: list[StateResult]
    notes: list[str]

    @classmethod
    def of(cls, solution: Solution, states: Sequence[Any] | None) -> "Solved":
        model = solution.model
        starts = model.start.graph.successor.tolist()
        start = values_of(solution.reported(solution.start))[0]
        return cls(
            solution.mode,
            model.state_count,
            model.objective.noun,
            model.value_noun,
            start if solution.verdict is None else Value(solution.verdict),
            _best_at(solution, starts[0]) if len(starts) == 1 else None,
            _state_results(solution, states),
            [*map(str, model.warnings), *(f"note: {note}" for note in solution.notes)],
        )

    @classmethod
    def from_lists(cls, lists: list[Any]) -> "Solved":
        """As JSON gives one back."""
        solved = cls(*lists)
        states = [
            StateResult(state, Value(*v), best, [(action, Value(*x)) for action, x in q])
            for state, v, best, q in solved.states
        ]
        return solved._replace(start=Value(*solved.start), states=states)


class Failed(NamedTuple):
    error: str
    is_over_limit: bool


def values_of(vector: Vector) -> list[Value]:
    floats = (vector.floats + 0.0).tolist()
    if isinstance(vector, Exact):
        return list(map(Value, floats, map(exact_text, vector.numbers)))
    bounds = zip(floats, vector.lower.tolist(), vector.upper.tolist(), strict=True)
    return [Value(value, None, lower, upper) for value, lower, upper in bounds]


def _best_at(solution: Solution, position: int) -> list[Action]:
    """Backing up every choice of a large model would take much of a warm solve's time."""
    model, objective = solution.model, solution.model.objective
    choices = np.array(model.graph.choices(position), np.intp)
    if objective.is_per_step or objective.horizon is not None or not len(choices):
        return solution.best_actions(position)
    own = model.dynamics.select(offsets([len(choices)]), choices)
    is_best = solution.values.backed_up(own, current_value(objective.discount)).best(own.graph)
    return [model.action(choice) for choice in choices[is_best]]


def _state_results(solution: Solution, states: Sequence[Any] | None) -> list[StateResult]:
    if states is not None and not states:
        return []
    model = solution.model
    try:
        positions = np.array(
            model.states.order if states is None else list(map(model.states.locate, states))
        )
    except KeyError as error:
        raise SpecError(error.args[0]) from None
    first, choices = entries_of_rows(model.graph.first_choice, positions)
    q = list(
        zip(map(model.action, choices), values_of(solution.Q.vector.take(choices)), strict=True)
    )
    values = values_of(solution.V.vector.take(positions))
    return [
        StateResult(key, values[n], solution.best_actions(positions[n]), q[first[n] : first[n + 1]])
        for n, key in enumerate(model.states.keys(positions))
    ]
