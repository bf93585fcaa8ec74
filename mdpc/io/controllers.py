"""Files that hold a controller or a policy by observation."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from mdpc.base.diagnostics import SpecError
from mdpc.io.sheets.documents import read_document
from mdpc.io.sheets.sheet import Column, Sheet, plain_name, read_whole_numbers
from mdpc.native.kernels import Array

_EDGE = ("node", "action", "observation", "nextnode")
_OBSERVATION = ("observation", "obs")


def open_policy(given: object) -> object:
    """The JSON or the Sheet in a file. A sheet of edges becomes its controller's JSON, and anything
    else is unchanged."""
    is_path = isinstance(given, str | os.PathLike)
    if not (is_path and str(given).lower().endswith((".json", ".csv", ".tsv"))):
        return given
    found = read_document(str(given), lambda cells: len({*map(plain_name, cells)} & {*_EDGE}))
    places = [found.find([name]) for name in _EDGE] if isinstance(found, Sheet) else [None]
    if None in places:
        return found
    return _controller(found.source, *found.columns(places))


def observation_column(sheet: Sheet) -> Column | None:
    place = sheet.find(_OBSERVATION)
    return None if place is None or "state" in sheet.names else sheet.columns([place])[0]


def with_states(sheet: Sheet, rows: Array, states: Sequence[str]) -> Sheet:
    """These rows of a sheet by observation, each with a state in place of its observation."""
    seen = sheet.find(_OBSERVATION)

    def load(places: Sequence[int], _: bool) -> list[Column]:
        taken = zip(places, (column.take(rows) for column in sheet.columns(places)), strict=True)
        return [x._replace(cells=list(states)) if at == seen else x for at, x in taken]

    header = ["state" if at == seen else title for at, title in enumerate(sheet.header)]
    return Sheet(sheet.source, header, load)


def _controller(source: str, node: Column, action: Column, seen: Column, target: Column) -> object:
    is_start = np.array([plain_name(cell) == "start" for cell in node.cells], bool)
    has_edge = np.array([bool(cell.strip()) for cell in seen.cells], bool)
    owners, targets = np.full((2, len(is_start)), -1)
    owners[~is_start] = read_whole_numbers(node.take(np.flatnonzero(~is_start)))
    targets[has_edge] = read_whole_numbers(target.take(np.flatnonzero(has_edge)))
    if not is_start.any():
        raise SpecError(f"{source} has no row whose node is `start`")
    count = len(np.unique(owners[~is_start]))
    for column, numbers, used in (node, owners, ~is_start), (target, targets, has_edge):
        for row in np.flatnonzero(used & ((numbers < 0) | (numbers >= count)))[:1].tolist():
            raise column.error(row, f"is not one of the {count:,} nodes, which count from 0")
    # The start is last, at -1.
    nodes: list[dict[str, Any]] = [{"next": {}} for _ in range(count + 1)]
    for row, (owner, following) in enumerate(zip(owners.tolist(), targets.tolist(), strict=True)):
        own, name = nodes[owner], action.cells[row].strip()
        if owner >= 0 and own.setdefault("action", name) != name:
            raise action.error(row, f"is a second action for node {owner}")
        observation = "".join(seen.cells[row].split())
        if observation and own["next"].setdefault(observation, following) != following:
            raise seen.error(row, "leads to another node on an earlier line")
    return {"start": nodes[-1]["next"], "nodes": nodes[:-1]}
