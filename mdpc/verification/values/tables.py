"""The tables of one or several runs, lined up with an answer's entries."""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mdpc.base.diagnostics import SpecError
from mdpc.io.agent_tables import AgentTable, read_q, read_v, read_visits
from mdpc.io.layouts.arrays import Transposed
from mdpc.io.matrices import as_array
from mdpc.model.model import Model
from mdpc.native.kernels import Array
from mdpc.solvers.solution import Solution
from mdpc.verification.values.answers import LARGEST_SANE, Answer


class OnePerRun(list[object]):
    """Tables that are known to be one for each run."""


class Spare(NamedTuple):
    """A table's entries for terminal states and unavailable actions, which are not judged."""

    states: Array
    actions: Array
    values: Array


class Submission(NamedTuple):
    """`runs` has shape (runs, entries), and `mean` is the table to judge. `given` marks the
    entries that every run has, and `epsilon` is the machine epsilon of their type."""

    runs: Array
    mean: Array
    given: Array
    spare: Spare
    epsilon: float

    @classmethod
    def of(cls, answer: Answer, tables: Sequence[AgentTable]) -> "Submission":
        runs = np.array([_flat(answer, table.values, np.nan) for table in tables])
        given = np.all([_flat(answer, table.given, False) for table in tables], axis=0)
        with np.errstate(invalid="ignore", over="ignore"):
            mean = runs.mean(axis=0)
            spare = _spare_entries(answer, tables, mean)
        spare = Spare._make(column[np.abs(spare.values) < LARGEST_SANE] for column in spare)
        return cls(runs, mean, given, spare, max(table.epsilon for table in tables))

    def turned(self, answer: Answer) -> tuple[Array, ...]:
        """The table with states and actions swapped in memory, as a reshape in place of a
        transpose leaves them, and with its two state variables swapped."""
        model, states, size = answer.model, answer.model.states, len(self.mean)
        width = len(model.actions) if answer.per_action else 1
        if states.is_ranked or size != answer.width or states.index_count * width > 16 * size:
            return ()
        at: tuple[Array, Array | int] = (states.indices, 0)
        if answer.per_action:
            at = states.indices[model.graph.owners()], model.action_of_choice
        grid = np.zeros((states.index_count, width))
        grid[at] = answer.workable(self.mean) * answer.judged
        grid[states.indices[self.spare.states], self.spare.actions] = self.spare.values
        grids = [grid.reshape(width, -1).T] if width > 1 else []
        if len(states.shape) == 2:
            swapped = grid.reshape(*states.shape[::-1], width).swapaxes(0, 1)
            grids.append(swapped.reshape(grid.shape))
        return tuple(each[at] for each in grids)


def _spare_entries(answer: Answer, tables: Sequence[AgentTable], mean: Array) -> Spare:
    if not answer.per_action:
        states = np.flatnonzero(np.tile(answer.model.graph.is_terminal(), len(answer.steps)))
        return Spare(states, np.zeros(len(states), np.intp), mean[states])
    steps, states, actions = tables[0].unavailable[:3]
    if steps is not None and len(answer.steps) > 1:
        states = states + steps * answer.model.state_count
    each = [table.unavailable.values for table in tables]
    return Spare(states, actions, np.mean([x for x in each if len(x) == len(states)], axis=0))


def read_runs(
    model: Model, given: Any, per_action: bool, observation: str | None
) -> tuple[list[AgentTable], int | None]:
    """The tables, and the only step of a horizon that they hold, if they hold only one.

    A list that is not itself a table holds one for each run.
    """

    def read(one: object) -> AgentTable:
        if isinstance(one, Solution):
            one = one.current.Q if per_action else one.current.V
        return (read_q if per_action else read_v)(
            model, rows_by_state(model, one, observation), observation
        )

    is_list = isinstance(given, list | tuple) or getattr(given, "ndim", 0) > 1 + per_action
    is_list = is_list and len(given) > 0
    if isinstance(given, OnePerRun) or (is_list and (_is_file(given[0]) or callable(given[0]))):
        tables = [read(one) for one in given]
    else:
        try:
            tables = [read(given)]
        except SpecError as error:
            if not is_list:
                raise
            try:
                tables = [read(one) for one in given]
            except Transposed as each:
                if isinstance(error, Transposed):
                    raise error from None
                each.turned = np.array([np.moveaxis(as_array(one), 0, -1) for one in given])
                raise each from None
            except SpecError:
                raise error from None
    steps = {_only_step(model, table) for table in tables}
    if len(steps) > 1:
        raise SpecError("the runs' tables do not hold the same steps of the horizon")
    return tables, steps.pop()


def read_visit_counts(answer: Answer, given: Any, observation: str | None) -> Array:
    """For several runs, each entry's fewest. A single number stands for every entry."""
    if np.isscalar(given) and not isinstance(given, str):
        if not isinstance(given, int | float | np.number) or not 0 <= given < np.inf:
            raise SpecError(f"an entry cannot have been visited {given!r} times")
        return np.full(len(answer.exact), float(given))
    if isinstance(given, list | tuple) and given and all(map(_is_file, given)):
        return np.asarray(np.min([read_visit_counts(answer, x, observation) for x in given], 0))
    given = rows_by_state(answer.model, given, observation)
    table = read_visits(answer.model, given, per_action=answer.per_action)
    if len(table.values) == len(answer.steps):
        return table.values.ravel()
    if table.has_steps:
        return np.asarray(table.values[answer.step])
    if answer.step is None:
        raise SpecError("the table has a step for each entry, so the visits need one too")
    return np.tile(table.values[0], len(answer.steps))


def _is_file(given: object) -> bool:
    return isinstance(given, os.PathLike) or (
        isinstance(given, str) and os.path.splitext(given)[1][1:].isalpha()
    )


def _only_step(model: Model, table: AgentTable) -> int | None:
    if model.objective.horizon is None:
        return None
    held = np.flatnonzero(table.given.any(axis=1))
    return int(held[0]) if len(held) == 1 else None if table.has_steps else 0


def _flat(answer: Answer, rows: Array, filler: float) -> Array:
    if answer.step is None:
        return rows.ravel()
    whole = np.full((len(answer.steps), answer.width), filler)
    whole[min(answer.step, len(whole) - 1)] = rows[answer.step if len(rows) > 1 else 0]
    return whole.ravel()


def rows_by_state(model: Model, given: Any, observation: str | None) -> Any:
    """An array with a row for each observation of `observe`, as one with a row for each state."""
    if (
        not hasattr(given, "shape")
        or hasattr(given, "to_csv")
        or not given.shape
        or not model.law.observed
    ):
        return given
    from mdpc.io.observations import Observer
    from mdpc.simulation.simulator import Simulator

    observer, states = Observer(Simulator.of(model)), model.states
    is_by_state = len(given) == states.index_count and observation is None
    if is_by_state or len(given) != observer.size or given.ndim > 2:
        return given
    rows = as_array(given).reshape(-1, observer.count, *given.shape[1:])
    table = np.zeros((len(rows), states.index_count, *given.shape[1:]), rows.dtype)
    table[:, states.indices] = rows[:, observer.indices[: len(states)]]
    return table[0] if model.objective.horizon is None else table
