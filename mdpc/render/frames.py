"""The rows and key columns of a DataFrame that has a row for each state or choice."""

from collections.abc import Mapping, Sequence

import numpy as np

from mdpc.model.graph import entries_of_rows
from mdpc.model.model import Model
from mdpc.native.kernels import Array


def choice_rows(model: Model) -> tuple[Array, Array]:
    """The position and the choice of each row, in index order. A terminal state has one row, with
    the choice -1."""
    order = model.states.order
    first, choices = entries_of_rows(model.graph.first_choice, order)
    counts = np.diff(first)
    positions = np.repeat(order, np.maximum(counts, 1))
    spread = np.full(len(positions), -1)
    spread[np.repeat(counts > 0, np.maximum(counts, 1))] = choices
    return positions, spread


def take(entries: Array | Sequence[object], places: Array, missing: float | None) -> Array:
    """`entries[places]`, with `missing` at each place that is -1."""
    known = np.asarray(entries, object if missing is None else None)
    return np.asarray(np.append(known, np.array(missing))[places])


def keyed(
    model: Model, positions: Array, choices: Array | None, own: Mapping[str, object]
) -> dict[str, object]:
    """The columns `own`, after those of the state, of each of its variables and of the action."""
    states = model.states
    names = np.array(states.keys(np.arange(len(states))), object)
    keys: dict[str, object] = {"state": names[positions], "index": states.indices[positions]}
    columns = states.layout.columns(states.words[positions])
    for (variable, *_), values in zip(states.layout.slots, columns, strict=True):
        if variable.name and variable.length is None:
            is_taken = variable.name in (*keys, "action", *own)
            if variable.labels is not None:
                is_flag = variable.labels == ("false", "true")
                values = values.astype(bool) if is_flag else np.array(variable.labels)[values]
            keys[f"state_{variable.name}" if is_taken else variable.name] = values
    if choices is not None:
        numbers = take(model.action_of_choice.astype(int), choices, -1)
        keys["action"] = take(model.actions, numbers, None)
    return {**keys, **own}
