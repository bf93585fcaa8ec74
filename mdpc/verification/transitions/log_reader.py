"""Reads a log of transitions, from a file, a data frame, columns or rows, against a model."""

import os
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from mdpc.base.diagnostics import Diagnostic, SpecError, listing
from mdpc.io.keys import NO_ACTION, locate_actions, locate_states
from mdpc.io.layouts.entries import are_filled
from mdpc.io.sheets.documents import read_document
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
from mdpc.model.time_expansion import Outline
from mdpc.native.kernels import Array
from mdpc.verification.transitions.log import UNKNOWN, Log, Rows, order_of

_EXPECTED = "a log has state, action, reward, next_state, and terminated and truncated, or done"

_OBSERVATIONS = ("observation", "observations", "obs")
_INDICES = ("stateindex", "index")
_STATES = ("state", "states", *_OBSERVATIONS, "s")


def _next(*names: str) -> tuple[str, ...]:
    forms = ("next{}", "{}'", "{}next", "new{}", "{}prime", "{}2")
    return tuple(form.format(name) for form in forms for name in names)


_NAMES = {
    "state": _STATES,
    "next_state": (*_next(*_STATES), "successor"),
    "action": ("action", "actions", "act", "acts", "a"),
    "reward": ("reward", "rewards", "rew", "rews", "r", "cost", "costs"),
    "terminated": ("terminated", "termination", "terminations", "terminal", "terminals", "term"),
    "truncated": ("truncated", "truncation", "truncations", "timeout", "timeouts", "trunc"),
    "done": ("done", "dones", "d"),
    "episode": ("episode", "episodes", "episodeid", "ep"),
    "step": ("step", "steps", "timestep", "t"),
}
_KNOWN = {name for names in _NAMES.values() for name in names}
_POSITIONAL = {
    5: ("state", "action", "reward", "next_state", "done"),
    6: ("state", "action", "reward", "next_state", "terminated", "truncated"),
}
_OPTIONAL = ("terminated", "truncated", "done", "episode", "step")


def read_log(model: Model, given: object) -> Log:
    sheet = _as_sheet(given)
    if model.states.horizon is None:
        return _read_log(model, sheet, bool(model.law.observed))
    outline = Outline(model)
    log = _read_log(outline.model, sheet, bool(model.law.observed))
    rows, order = log.rows, order_of(log)
    if not (log.has_steps or order.is_chained):
        message = "the spec depends on the step, but the transitions have none and are not in order"
        raise SpecError(Diagnostic(message, notes=("add a `step` column, counting from 0",)))
    steps = rows.step if log.has_steps else order.elapsed
    state = outline.successors(steps, rows.state)
    next_state = outline.successors(steps + 1, rows.next_state)
    return log._replace(
        rows=rows._replace(state=state, next_state=next_state, step=steps), has_steps=True
    )


def _read_log(model: Model, sheet: Sheet, is_observed: bool) -> Log:
    now, then, variables = _state_columns(model, sheet)
    if is_observed and sheet.names[now[0]].startswith("obs"):
        message = f"{sheet.source} holds observations, and the spec's `observe` hides the state"
        raise SpecError(Diagnostic(message, notes=("log the true `state` and `next_state`",)))
    places = {role: _required_column(sheet, role, now) for role in ("action", "reward")}
    for role in _OPTIONAL if model.objective.horizon else _OPTIONAL[:-1]:
        if (place := _optional_column(sheet, role, now)) is not None:
            places[role] = place
    if not places.keys() & {"terminated", "done"}:
        raise _missing_column(sheet, "`terminated` or `done`")
    loaded, notes = _without_zero_tail(_load(sheet, [*now, *then, *places.values()]))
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
        notes,
    )


def _header_score(titles: list[str]) -> int:
    """How many of these titles name a column of a log, if that is at least two."""
    found = len(_KNOWN.intersection(map(plain_name, titles)))
    return found if found > 1 else 0


def _state_columns(model: Model, sheet: Sheet) -> tuple[list[int], list[int], list[str]]:
    """The places of the state's and the next state's columns, and the variable in each, if any."""
    variables = [variable.name for variable in model.states.layout.variables]
    numbered = [
        [f"{name}{at}" for at in range(len(model.states.shape))] for name in ("state", "obs")
    ]
    for names in ([list(map(plain_name, variables))] if all(variables) else []) + numbered:
        now = [sheet.find([name, f"state{name}"]) for name in names]
        then = [sheet.find([*_next(name)[:-1], f"nextstate{name}"]) for name in names]
        if None not in (*now, *then) and len({*now, *then}) == 2 * len(names):
            places = [at for at in (*now, *then) if at is not None]
            return (
                places[: len(names)],
                places[len(names) :],
                [] if names in numbered else variables,
            )
    for name in _INDICES:
        first, second = sheet.find([name]), sheet.find(_next(name))
        if first is not None and second is not None:
            return [first], [second], []
    return [_required_column(sheet, "state")], [_required_column(sheet, "next_state")], []


def _optional_column(sheet: Sheet, role: str, taken: Collection[int] = ()) -> int | None:
    """A model's variable may have a name that is short for a role, such as `d` or `t`."""
    used = {sheet.names[at] for at in taken}
    return sheet.find(name for name in _NAMES[role] if name not in used)


def _required_column(sheet: Sheet, role: str, taken: Collection[int] = ()) -> int:
    if (place := _optional_column(sheet, role, taken)) is None:
        raise _missing_column(sheet, f"`{role}`")
    return place


def _missing_column(sheet: Sheet, what: str) -> SpecError:
    titles = listing(quoted(title) for title in sheet.header if title)
    has = f"its columns are {titles}" if titles else "no line near its top names its columns"
    return SpecError(Diagnostic(f"no column {what} in {sheet.source}", notes=(has, _EXPECTED)))


def _as_sheet(given: object) -> Sheet:
    source = "the transitions"
    if isinstance(given, str | os.PathLike):
        source, given = str(given), read_document(given, _header_score)
    elif hasattr(given, "pos") and hasattr(given, "full"):
        given = vars(given)
    elif hasattr(given, "to_csv") and hasattr(given, "items"):
        given = {title: _of_series(series) for title, series in given.items()}
    if isinstance(given, Sheet):
        return given
    if isinstance(given, np.ndarray) and given.dtype.names:
        given = {name: given[name] for name in given.dtype.names}
    if isinstance(given, Mapping):
        if len(given) == 1 and isinstance(only := next(iter(given.values())), list):
            return _of_rows(source, only)
        return _of_columns(source, given)
    if isinstance(given, Iterable) and getattr(given, "ndim", 1) > 0:
        return _of_rows(source, list(given))
    raise SpecError(Diagnostic(f"{source} must hold rows or named columns", notes=(_EXPECTED,)))


def _of_series(series: Any) -> Any:
    values = series.to_numpy()
    return values.tolist() if values.dtype.hasobject else values


def _of_rows(source: str, rows: list[Any]) -> Sheet:
    if not rows:
        raise SpecError(f"there are no rows in {source}")
    if len(rows) == 1 and isinstance(rows[0], list) and rows[0] and isinstance(rows[0][0], Mapping):
        rows = rows[0]
    if isinstance(rows[0], Mapping):
        return Sheet.of_records(source, rows)
    titles = getattr(rows[0], "_fields", None) or _POSITIONAL.get(_length(rows[0]) or 0)
    for number, row in enumerate(rows):
        if titles is None or _length(row) != len(titles):
            problem = f"{source}, row {number + 1}: {quoted(row)} is not a transition"
            raise SpecError(Diagnostic(problem, notes=(_EXPECTED,)))
    return Sheet.of_columns(
        source, dict(zip(titles or (), map(list, zip(*rows, strict=True)), strict=True))
    )


def _length(cells: Any) -> int | None:
    is_sized = isinstance(cells, list | tuple) or getattr(cells, "ndim", 0) > 0
    return len(cells) if is_sized else None


def _of_columns(source: str, given: Mapping[Any, Any]) -> Sheet:
    """Columns may have an axis for the environments of a vector, as replay buffers do."""
    columns = _filled_rows({str(title): _cells(cells) for title, cells in given.items()})
    paid: Any = next(
        (x for title, x in columns.items() if plain_name(title) in _NAMES["reward"]), []
    )
    if isinstance(paid, np.ndarray) and paid.ndim > 1 and paid.size:
        for title, cells in columns.items():
            if isinstance(cells, np.ndarray) and cells.shape[: paid.ndim] == paid.shape:
                columns[title] = cells.reshape(paid.size, *cells.shape[paid.ndim :])
            elif isinstance(cells, np.ndarray) and cells.shape[: paid.ndim - 1] == paid.shape[:-1]:
                columns[title] = cells.reshape(paid[..., 0].size, *cells.shape[paid.ndim - 1 :])
    sized = {title: cells for title, cells in columns.items() if _length(cells) is not None}
    for title, cells in sized.items():
        if isinstance(cells, np.ndarray) and cells.ndim > 1:
            if cells.size == 0:
                sized[title] = []
            else:
                sized[title] = cells.reshape(-1 if cells[0].size == 1 else (len(cells), -1))
    return Sheet.of_columns(source, sized)


def _filled_rows(columns: dict[str, Any]) -> dict[str, Any]:
    """The rows of a ring buffer that have been written, oldest first.

    Stable-Baselines3 and CleanRL say which in `pos` and `full`, and Spinning Up in `ptr` and
    `size`.
    """
    marks = {name: np.asarray(columns.get(name, [])) for name in ("pos", "full", "ptr", "size")}
    known = {name: int(x) for name, x in marks.items() if x.ndim == 0 and x.dtype.kind in "biu"}
    arrays = {title: x for title, x in columns.items() if isinstance(x, np.ndarray) and x.ndim}
    capacity = max(map(len, arrays.values()), default=0)
    if known.keys() >= {"pos", "full"}:
        position, is_full = known["pos"], bool(known["full"])
    elif known.keys() >= {"ptr", "size"}:
        position, is_full = known["ptr"], known["size"] > known["ptr"]
    else:
        return columns
    rows = np.roll(np.arange(capacity), -position) if is_full else slice(position)
    return columns | {title: x[rows] for title, x in arrays.items() if len(x) == capacity}


def _without_zero_tail(columns: dict[int, Column]) -> tuple[dict[int, Column], tuple[str, ...]]:
    """Leaves out the rows of zeros that end a preallocated buffer, with a note.

    Were they real, the rest would still be judged rightly: the tests hold for every prefix.
    """
    arrays = [column.cells for column in columns.values()]
    if not all(isinstance(x, np.ndarray) and x.dtype.kind in "biuf" for x in arrays):
        return columns, ()
    is_used = np.any([np.reshape(x, (len(x), -1)).any(axis=1) for x in arrays], axis=0)
    unused = int(is_used[::-1].argmax())
    if unused < 2:
        return columns, ()
    note = f"the last {unused:,} rows are all zeros, as in a partly filled buffer, and are left out"
    return {at: x._replace(cells=x.cells[:-unused]) for at, x in columns.items()}, (note,)


def _cells(cells: Any) -> Any:
    if hasattr(cells, "detach"):
        return cells.detach().cpu().numpy()
    if isinstance(cells, np.ndarray):
        return cells.astype(str) if cells.dtype.kind == "S" else cells
    if isinstance(cells, Mapping):
        # How pandas writes a column in JSON, by the index of each row.
        return list(cells.values())
    return list(cells) if isinstance(cells, Iterable) and not isinstance(cells, str) else cells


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
    """Both columns as successor numbers, any steps that they carry, and the blank next states."""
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
    are_indices = plain_name(column.name) in _INDICES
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
    """Steps within each episode, from 0; or None for a counter that runs through all episodes."""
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
