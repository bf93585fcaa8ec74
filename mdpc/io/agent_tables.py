"""An agent's Q values, V values or visit counts, lined up with a model.

Each reader takes a file, a mapping, an array, a tensor, a data frame or a function. A function is
given observations of the form `observation`, if there is one, and otherwise the states' names.
"""

from typing import Any, NamedTuple

import numpy as np

from mdpc.base import limits
from mdpc.base.diagnostics import LimitError, SpecError
from mdpc.io.keys import NO_ACTION
from mdpc.io.layouts.entries import PAIR_VISITS, STATE_VISITS, Entries, Q, V, Wanted, describe
from mdpc.io.layouts.reading import read_entries
from mdpc.model.model import Model
from mdpc.native.kernels import Array


class Table(NamedTuple):
    """`values` has a column for each choice (Q) or position (V), and holds rewards, never costs.

    It has a row for each step of the horizon if `has_steps`, and otherwise one row. An entry that
    is not `given` is NaN; a terminal state needs none. `unavailable` holds the entries for actions
    that their state lacks. `epsilon` belongs to the type that the numbers came in.
    """

    values: Array
    given: Array
    has_steps: bool
    unavailable: Entries
    epsilon: float


def read_q(model: Model, given: Any, observation: str | None = None) -> Table:
    """An array with the actions first raises Transposed, which holds the array that would fit."""
    return _read(model, Q, given, observation)


def read_v(model: Model, given: Any, observation: str | None = None) -> Table:
    return _read(model, V, given, observation)


def read_visits(model: Model, given: Any, *, per_action: bool = True) -> Table:
    """Counts for each choice or each state. An entry that is not given was never visited."""
    table = _read(model, PAIR_VISITS if per_action else STATE_VISITS, given, None)
    counts = np.where(np.isnan(table.values), 0, table.values)
    for step, at in np.argwhere((counts < 0) | np.isinf(counts))[:1].tolist():
        pair = (model.graph.owners()[at], model.action_of_choice[at]) if per_action else (at,)
        entry = describe(model, step if table.has_steps else None, *pair)
        raise SpecError(f"{entry} cannot have been visited {counts[step, at]:g} times")
    return table._replace(values=counts)


def _read(model: Model, wanted: Wanted, given: Any, observation: str | None) -> Table:
    entries = read_entries(model, wanted, given, observation)
    places, width = entries.positions, model.state_count
    if wanted.is_per_action:
        places, width = model.find_choices(places, entries.actions), model.graph.choice_count
    shape = 1 if entries.steps is None else model.objective.stage_count, width
    if shape[0] * shape[1] * 8 > limits.TABLE_BYTES:
        size = f"{shape[0]:,} steps of {width:,} entries"
        raise LimitError(
            f"a {wanted.noun} with {size} is over {limits.TABLE_BYTES:,} bytes", limit="TABLE_BYTES"
        )
    values, is_given, judged = np.full(shape, np.nan), np.zeros(shape, bool), places >= 0
    at = 0 if entries.steps is None else entries.steps[judged], places[judged]
    values[at], is_given[at] = entries.values[judged], True
    unavailable = entries.take(~judged & (entries.actions != NO_ACTION))
    return Table(values, is_given, entries.steps is not None, unavailable, entries.epsilon)
