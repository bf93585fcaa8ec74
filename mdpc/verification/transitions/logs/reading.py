"""Reads a log of transitions against a model."""

from contextlib import suppress
from typing import Any

import numpy as np

from mdpc.base.diagnostics import Diagnostic, SpecError
from mdpc.io.keys import NO_ACTION, locate_actions, locate_states
from mdpc.io.layouts.entries import are_filled
from mdpc.io.sheets.sheet import (
    CodedCells,
    Column,
    Sheet,
    is_blank,
    plain_name,
    quoted,
    read_flags,
    read_numbers,
    read_whole_numbers,
)
from mdpc.model.model import Model
from mdpc.native.kernels import Array
from mdpc.verification.transitions.log import UNKNOWN, Log, Rows
from mdpc.verification.transitions.logs import titles
from mdpc.verification.transitions.logs.sources import as_sheet

_OPTIONAL = ("terminated", "truncated", "done", "episode", "step")


def read_log(model: Model, given: Any) -> Log:
    sheet = as_sheet(given)
    now, then, variables = titles.state_columns(model, sheet)
    if model.law.observed and sheet.names[now[0]].startswith("obs"):
        message = f"{sheet.source} holds observations, and the spec's `observe` hides the state"
        raise SpecError(Diagnostic(message, notes=("log the true `state` and `next_state`",)))
    places = {role: titles.required(sheet, role, now) for role in ("action", "reward")}
    for role in _OPTIONAL if model.objective.horizon else _OPTIONAL[:-1]:
        if (place := titles.optional(sheet, role, now)) is not None:
            places[role] = place
    if not places.keys() & {"terminated", "done"}:
        raise titles.missing(sheet, "`terminated` or `done`")
    loaded = _load(sheet, [*now, *then, *places.values()])
    columns = {role: loaded[place] for role, place in places.items()}
    written = {
        "state": _joined([loaded[at] for at in now], variables),
        "next_state": _joined([loaded[at] for at in then], variables),
    }
    terminated, truncated, has_one_flag = _flags(columns)
    state, next_state, step, is_unseen = _states(
        model, written["state"], written["next_state"], terminated
    )
    if is_unseen.any() and has_one_flag:
        terminated, truncated, has_one_flag = is_unseen, terminated & ~is_unseen, False
    if step is None and "step" in columns:
        step = _steps(columns["step"], model.objective.horizon or 0)
    action, reward = _actions(model, columns["action"]), _rewards(columns["reward"])
    steps = np.zeros_like(state) if step is None else step
    return Log(
        Rows(state, action, reward, next_state, terminated, truncated, steps),
        columns["reward"].where,
        lambda column, row: str(written[column].cells[row]),
        _episodes(columns["episode"]) if "episode" in columns else None,
        step is not None,
        has_one_flag,
        not is_unseen.any(),
    )


def _load(sheet: Sheet, places: list[int]) -> dict[int, Column]:
    columns = sheet.columns(places)
    first = columns[0]
    for column in columns:
        if len(column.cells) != len(first.cells):
            lengths = (f"{quoted(x.name)} has {len(x.cells):,}" for x in (first, column))
            raise SpecError(f"the columns of {sheet.source} differ in length: {', '.join(lengths)}")
    if len(first.cells) == 0:
        raise SpecError(f"there are no rows in {sheet.source}")
    return dict(zip(places, columns, strict=True))


def _joined(columns: list[Column], variables: list[str]) -> Column:
    if len(columns) == 1 and not variables:
        return columns[0]
    pattern = ",".join(f"{name}={{}}" for name in variables) or ",".join(["{}"] * len(columns))
    cells = [
        "" if all(map(_is_missing, parts)) else pattern.format(*parts)
        for parts in zip(*(column.cells for column in columns), strict=True)
    ]
    return columns[0]._replace(cells=cells)


def _flags(columns: dict[str, Column]) -> tuple[Array, Array, bool]:
    """`terminated` and `truncated`, and whether the first only says that an episode is over."""
    flags = {role: read_flags(_flat(columns[role])) for role in _OPTIONAL[:3] if role in columns}
    if "terminated" in flags:
        terminated = flags["terminated"]
        return (
            terminated,
            flags.get("truncated", flags.get("done", terminated) & ~terminated),
            False,
        )
    done, truncated = flags["done"], flags.get("truncated", flags["done"])
    # Much code calls the first of Gymnasium's two flags `done`.
    return done, truncated, not (truncated & ~done).any()


def _flat(column: Column) -> Column:
    if isinstance(column.cells, np.ndarray) and column.cells.ndim > 1:
        raise column.error(0, f"is more than one value, in the column {quoted(column.name)}")
    return column


def _states(
    model: Model, now: Column, then: Column, terminated: Array
) -> tuple[Array, Array, Array | None, Array]:
    """Both columns as successors, the steps if the states carry them, and the blank next states."""
    count, states = len(now.cells), model.states
    both = Column(now.name, _stacked(now.cells, then.cells), lambda row: now.where(row % count))
    codes, is_missing = np.arange(2 * count), np.zeros(2 * count, bool)
    if not (isinstance(both.cells, np.ndarray) and both.cells.dtype.kind in "biuf"):
        both, codes = both.distinct()
        is_missing = np.array([_is_missing(text) for text in both.cells])
        # A state may be called `none`.
        for at in np.flatnonzero(is_missing):
            is_missing[at] = states.position_of_key(both.cells[at]) is None
    elif both.cells.dtype.kind == "f":
        is_missing = np.asarray(np.isnan(both.cells.reshape(2 * count, -1)).all(axis=1))
    is_unseen = is_missing[codes]
    for row in np.flatnonzero(is_unseen & np.append(np.ones(count, bool), ~terminated))[:1]:
        raise SpecError(
            f"{now.where(row % count)}: the {'next ' * int(row >= count)}state is blank"
        )
    given = np.flatnonzero(~is_missing)
    column, steps = _without_steps(model, both.take(given) if is_missing.any() else both)
    are_indices = plain_name(column.name) in titles.INDICES
    found = np.full(len(is_missing), UNKNOWN)
    found[given] = locate_states(states, column, also=model.law.left, are_indices=are_indices)
    if steps is not None:
        steps = steps[np.searchsorted(given, codes[:count])]
    return found[codes[:count]], found[codes[count:]], steps, is_unseen[count:]


def _stacked(first: Any, second: Any) -> Any:
    """One column of both, as an array if that holds plain numbers or vectors of them."""
    if isinstance(first, CodedCells) and isinstance(second, CodedCells):
        return CodedCells.joined([(cells.texts, cells.codes) for cells in (first, second)])
    if all(isinstance(cells, np.ndarray) for cells in (first, second)):
        kinds = {cells.dtype.kind in "biuf" for cells in (first, second)}
        if first.shape == second.shape and kinds == {True}:
            return np.concatenate([first, second])
    cells = [*_listed(first), *_listed(second)]
    if isinstance(cells[0], list | tuple | np.ndarray):
        with suppress(ValueError, TypeError):
            if (array := np.array(cells)).dtype.kind in "biuf" and array.size:
                return array.reshape(len(cells), -1)
    return cells


def _listed(cells: Any) -> Any:
    return cells.tolist() if isinstance(cells, np.ndarray) else cells


def _without_steps(model: Model, column: Column) -> tuple[Column, Array | None]:
    """Undo one-hot vectors, and the step that observations carry where there is a horizon."""
    cells, horizon = column.cells, model.objective.horizon
    count, slots = model.states.index_count, len(model.states.shape)
    if isinstance(cells, list):
        if horizon is None or not all(
            text.strip().removesuffix(".0").isdecimal() for text in cells
        ):
            return column, None
        cells = read_whole_numbers(column)
    if cells.ndim == 2 and cells.shape[1] != slots:
        is_one_hot = ((cells != 0).sum(axis=1) == 1).all() and (cells.max(axis=1) == 1).all()
        if is_one_hot and cells.shape[1] in (count, count * (1 + (horizon or 0))):
            steps, indices = np.divmod(cells.argmax(axis=1), count)
            indexed = column._replace(name="index", cells=indices)
            return indexed, steps if cells.shape[1] > count else None
        if horizon is not None and cells.shape[1] == slots + 1:
            steps = read_whole_numbers(column._replace(cells=cells[:, 0]))
            return column._replace(cells=[str(tuple(x)) for x in cells[:, 1:].tolist()]), steps
    only = model.states.layout.variables[0]
    largest = max(count - 1, only.high if slots == 1 else 0)
    if horizon and cells.ndim == 1 and largest < cells.max() < count * (horizon + 1):
        steps, indices = np.divmod(read_whole_numbers(column._replace(cells=cells)), count)
        return column._replace(name="index", cells=indices), steps
    return column, None


def _is_missing(cell: object) -> bool:
    text = str(cell)
    return len(text) <= 8 and (is_blank(text) or text.strip().lower() == "nan")


def _actions(model: Model, column: Column) -> Array:
    actions = locate_actions(model, _flat(column))
    for row in np.flatnonzero(actions == NO_ACTION)[:1]:
        raise SpecError(f"{column.where(row)}: the action is blank")
    return actions


def _rewards(column: Column) -> Array:
    (rewards,) = read_numbers(_flat(column))
    for row in np.flatnonzero(~are_filled(column, rewards))[:1]:
        raise SpecError(f"{column.where(row)}: the reward is blank")
    return 0 - rewards if plain_name(column.name).startswith("cost") else rewards


def _steps(column: Column, horizon: int) -> Array | None:
    """None for a counter that runs on through the episodes."""
    steps = read_whole_numbers(_flat(column))
    for row in np.flatnonzero(steps < 0)[:1]:
        raise column.error(row, "is not a step")
    if steps.max() - steps.min() >= horizon and (np.diff(steps) >= 0).all():
        return None
    return (
        steps - 1
        if steps.min() == 1 and (len(steps) > horizon or steps.max() == horizon)
        else steps
    )


def _episodes(column: Column) -> Array:
    cells = _flat(column).cells
    is_numbers = isinstance(cells, np.ndarray) and cells.dtype.kind in "iu"
    return np.asarray(cells if is_numbers else column.distinct()[1])
