"""What a sweep keeps of each solve, as plain data; and the journal from which a sweep resumes."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from fractions import Fraction
from io import FileIO
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from flint import fmpq

from mdpc.base.diagnostics import SpecError
from mdpc.base.files import PathLike, append_whole
from mdpc.base.numbers.numerals import exact_text, to_python
from mdpc.base.numbers.parametric import current_value
from mdpc.model.graph import entries_of_rows, offsets
from mdpc.solvers.solution import Action, Solution
from mdpc.solvers.vectors import Exact, Vector

if TYPE_CHECKING:
    from mdpc.pctl.answers import Answer

_HEADING = b'{"mdpc": "sweep journal"}\n'


class Value(NamedTuple):
    """A number with its exact text or its proved bounds. A PRISM verdict has neither."""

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
    # If asked for: that of the state, and then that of each action.
    occupancy: Sequence[Value] = ()


class Solved(NamedTuple):
    """`best` holds the start state's optimal actions, or None if there are several start states.
    `noun` is what a value is called, such as "cost" or "probability"."""

    mode: str
    state_count: int
    objective: str
    noun: str
    start: Value
    best: list[Action] | None
    states: list[StateResult]
    notes: list[str]
    measures: Mapping[str, Value] = {}
    prices: Mapping[str, Value] = {}
    returns: Mapping[str, Value] = {}
    # The block of rules, whether it is optimal, and its loss from the start.
    rules: tuple[str, bool, Value] | None = None

    @classmethod
    def of(cls, solution: Solution, states: Sequence[object] | None) -> "Solved":
        model = solution.model
        starts = model.start.graph.successor.tolist()
        start = values_of(solution.reported(solution.start))[0]
        rules = solution.rules if "rules" in solution.analyses else None
        return cls(
            solution.mode,
            model.state_count,
            model.objective.noun,
            model.value_noun,
            start if solution.verdict is None else Value(solution.verdict),
            _best_at(solution, starts[0]) if len(starts) == 1 and solution.is_by_state else None,
            _state_results(solution, states),
            [*map(str, model.warnings), *(f"note: {note}" for note in solution.notes)],
            {name: values_of(x)[0] for name, x in solution.measure_totals.items()},
            {name: values_of(x)[0] for name, x in solution.price_vectors.items()},
            _risk(solution) if "risk" in solution.analyses else {},
            None if rules is None else (str(rules), rules.is_optimal, values_of(rules.losses)[0]),
        )

    @classmethod
    def of_answer(cls, answer: "Answer") -> "Solved":
        """For a PRISM property that has a value at the start and no policy."""
        start = values_of(answer.number)[0] if answer.verdict is None else Value(answer.verdict)
        return cls(str(answer.mode), answer.state_count, "reward", "value", start, None, [], [])

    @classmethod
    def from_lists(cls, lists: list[Any]) -> "Solved":
        """Rebuild one from the nested lists that JSON has made of it."""
        solved = cls(*lists)
        states = [
            StateResult(
                state,
                Value(*v),
                best,
                [(action, Value(*x)) for action, x in q],
                [Value(*x) for x in visits],
            )
            for state, v, best, q, visits in (StateResult(*each) for each in solved.states)
        ]
        return solved._replace(
            start=Value(*solved.start),
            states=states,
            measures={name: Value(*x) for name, x in solved.measures.items()},
            prices={name: Value(*x) for name, x in solved.prices.items()},
            returns={name: Value(*x) for name, x in solved.returns.items()},
            rules=solved.rules and (solved.rules[0], solved.rules[1], Value(*solved.rules[2])),
        )

    @property
    def extra_columns(self) -> dict[str, Value]:
        """The measures, their prices, the risk and the loss of the rules, by title."""
        totals = {f"total_{name}": x for name, x in self.measures.items()}
        prices = {f"price_{name}": x for name, x in self.prices.items()}
        loss = {"rules_loss": self.rules[2]} if self.rules else {}
        return {**totals, **prices, **self.returns, **loss}


class Failed(NamedTuple):
    error: str
    is_over_limit: bool
    is_infeasible: bool = False


def values_of(vector: Vector) -> list[Value]:
    floats = (vector.floats + 0.0).tolist()
    if isinstance(vector, Exact):
        return list(map(Value, floats, map(exact_text, vector.numbers)))
    bounds = zip(floats, vector.lower.tolist(), vector.upper.tolist(), strict=True)
    return [Value(value, None, lower, upper) for value, lower, upper in bounds]


def _risk(solution: Solution) -> dict[str, Value]:
    from mdpc.solvers.risk.views import statistics

    return {name: values_of(x)[0] for name, x in statistics(solution.returns).items()}


def _visits(solution: Solution, position: int) -> list[Value]:
    if "occupancy" not in solution.analyses:
        return []
    occupancy, choices = solution.occupancy, np.array(solution.model.graph.choices(position), int)
    own = occupancy.vector.take(np.array([position]))
    return values_of(own) + values_of(occupancy.actions.vector.take(choices))


def _best_at(solution: Solution, position: int) -> list[Action]:
    """One state's optimal actions. Backing up all states would take much of a warm solve's time."""
    model, objective = solution.model, solution.model.objective
    choices = np.array(model.graph.choices(position), np.intp)
    if solution.is_constrained:
        return solution.best_actions(position)
    if objective.is_per_step or objective.horizon is not None or not len(choices):
        return solution.best_actions(position)
    own = model.dynamics.select(offsets([len(choices)]), choices)
    is_best = solution.values.backed_up(own, current_value(objective.discount)).best(own.graph)
    return [model.action(choice) for choice in choices[is_best]]


def _state_results(solution: Solution, states: Sequence[object] | None) -> list[StateResult]:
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
        StateResult(
            key,
            values[n],
            solution.best_actions(positions[n]),
            q[first[n] : first[n + 1]],
            _visits(solution, positions[n]),
        )
        for n, key in enumerate(model.states.keys(positions))
    ]


class Journal:
    """A file of the points solved so far, one line of JSON each.

    Each line holds its job's fingerprint, so results for another spec or options are never used.
    """

    def __init__(self, file: FileIO, job: str) -> None:
        self._file, self._job = file, job
        self._known: dict[str, Solved] = {}
        line = b"\n"
        for line in file.readall().splitlines(keepends=True):
            # A line that was cut short is solved again.
            with suppress(ValueError, TypeError, KeyError):
                entry = json.loads(line)
                if entry["job"] == job:
                    self._known[_key(entry["point"])] = Solved.from_lists(entry["result"])
        if not line.endswith(b"\n"):
            append_whole(file, b"\n")

    def find(self, point: dict[str, str]) -> Solved | None:
        return self._known.get(_key(point))

    def add(self, point: dict[str, str], result: Solved) -> None:
        entry = {"job": self._job, "point": point, "result": result}
        append_whole(self._file, json.dumps(entry).encode() + b"\n")


@contextmanager
def open_journal(path: PathLike | None, job: str) -> Iterator[Journal | None]:
    if path is None:
        yield None
        return
    try:
        file = open(path, "a+b", buffering=0)  # noqa: SIM115
    except OSError as error:
        raise SpecError(f"cannot write {os.fspath(path)}: {error.strerror or error}") from None
    with file:
        file.seek(0)
        heading = file.readline(2 * len(_HEADING))
        if not heading:
            append_whole(file, _HEADING)
        elif heading.strip() != _HEADING.strip():
            raise SpecError(f"{os.fspath(path)} exists, and is not the journal of a sweep")
        yield Journal(file, job)


def _key(point: dict[str, str]) -> str:
    return json.dumps(point, sort_keys=True)
