"""What an agent has learned, as a file that `mdpc verify` reads."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mdpc.base.files import PathLike, checked_suffix, replacing
from mdpc.learning.learn import Learning
from mdpc.model.graph import entries_of_rows, row_of_entries
from mdpc.native.kernels import Array
from mdpc.render.encoding import csv_row, dumps

SUFFIXES = (".csv", ".json", ".npy")
_BATCH = 20_000


def write_table(path: PathLike, result: Learning, entries: Array, column: str = "value") -> None:
    """`entries` is laid out as a run's values are. With a horizon, JSON is a list of steps."""
    suffix, has_steps = checked_suffix(path, SUFFIXES), result.model.objective.horizon is not None
    with replacing(path) as file:
        if suffix == ".npy":
            np.save(file, result.by_index(entries))
        elif suffix == ".json":
            steps = [_nested(result, row) for row in entries]
            file.write(f"{dumps(steps if has_steps else steps[0], indent=1)}\n".encode())
        else:
            heads = ["step"] * has_steps + ["state"] + ["action"] * (result.kind.learns == "q")
            file.write(f"{','.join(heads)},{column}\n".encode())
            for step, row in enumerate(entries):
                lead = f"{step}," * has_steps
                file.writelines((lead + csv_row(cells)).encode() for cells in _rows(result, row))


def _rows(result: Learning, entries: Array) -> Iterator[tuple[Any, ...]]:
    """State, action if it is Q, and value, in the order of the states' indices."""
    model = result.model
    for done in range(0, model.state_count, _BATCH):
        positions = model.states.order[done : done + _BATCH]
        keys = model.states.keys(positions)
        if result.kind.learns == "v":
            yield from zip(keys, entries[positions].tolist(), strict=True)
            continue
        first, choices = entries_of_rows(model.graph.first_choice, positions)
        states = [keys[row] for row in row_of_entries(first).tolist()]
        actions = [model.actions[number] for number in model.action_of_choice[choices].tolist()]
        yield from zip(states, actions, entries[choices].tolist(), strict=True)


def _nested(result: Learning, entries: Array) -> dict[Any, Any]:
    if result.kind.learns == "v":
        return dict(_rows(result, entries))
    table: dict[Any, Any] = {}
    for state, action, value in _rows(result, entries):
        table.setdefault(state, {})[action] = value
    return table
