"""Tables from sheets, in long format, in wide format (a column per action) or as bare numbers."""

import re
import warnings
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from mdpc.base.diagnostics import Diagnostic, SpecError, SpecWarning, listing
from mdpc.io.keys import NO_ACTION, ActionNames
from mdpc.io.layouts.arrays import fits, from_array
from mdpc.io.layouts.entries import POLICY, Entries, Q, TableKind, V, are_filled, locate_entries
from mdpc.io.sheets.sheet import (
    Column,
    Sheet,
    is_blank,
    is_number,
    plain_name,
    quoted,
    read_numbers,
)
from mdpc.model.model import Model
from mdpc.native.kernels import Array

_STATE = ("state", "states", "statename", "observation", "obs", "s")
_INDEX = ("index", "stateindex", "stateid")
_ACTION = ("action", "actions", "actionindex", "a")
_STEP = ("step", "timestep", "t")
_GREEDY = ("policy", "bestaction", "greedyaction")
_COSTS = ("cost", "qcost", "vcost")
_STANDARD_TITLES = frozenset(
    ["state", "index", "action", "step", "value", "cost", "policy", "probability"]
)
# What people put around an action in a column's title: `action_0`, `a0`, `Q left`, `Q(s, left)`.
_DECORATED_ACTION = re.compile(
    r"(?:q|action|act|a|values?|prob|pi|p|visits|n)(?:[\s_.:-]*(?:values?|action|a))?"
    r"(?:\s*[(\[](?:s\s*,\s*)?(?:a\s*=\s*)?(.+)[)\]]|[\s_.:=-]+(.+)|(\d+))",
    re.IGNORECASE,
)


class Titles:
    """Interprets column titles for one model. A variable called `s` or `a` is that variable, not
    an abbreviation of state or action."""

    def __init__(self, model: Model, wanted: TableKind) -> None:
        self.model, self.wanted = model, wanted
        self.variables = [v.name for v in model.states.layout.variables if v.name]

    @cached_property
    def actions(self) -> ActionNames:
        return ActionNames(self.model)

    @cached_property
    def _model_names(self) -> set[str]:
        first = self.model.states.layout.variables[0]
        labels = () if first.name else first.labels or ()
        return (
            set(map(plain_name, [*self.variables, *self.actions.named, *labels])) - _STANDARD_TITLES
        )

    def find(self, sheet: Sheet, names: tuple[str, ...]) -> int | None:
        has_standard_keys = "state" in sheet.names and "action" in sheet.names
        return sheet.find(
            n for n in names if n not in self._model_names or (has_standard_keys and n == "v")
        )

    def is_record(self, fields: Mapping[Any, object]) -> bool:
        """Whether a mapping's keys are titles, not states or actions."""
        names = {plain_name(str(key)) for key in fields}
        has_variables = bool(self.variables) and names >= set(map(plain_name, self.variables))
        return has_variables or bool((names - self._model_names) & {*_STATE, *_INDEX})

    def is_frame(self, fields: Mapping[Any, Any]) -> bool:
        """Whether a mapping holds a column for each title, as pandas writes one."""
        labels = self.model.states.layout.variables[0].labels or ()
        if len(fields) < 2 or not all(isinstance(x, Mapping | list) for x in fields.values()):
            return False
        is_even = len(set(map(len, fields.values()))) == 1
        are_titles = all(isinstance(key, str) and key not in labels for key in fields)
        return is_even and are_titles and self.is_record(fields)

    def action_numbers(self, titles: list[str]) -> list[int | None]:
        """The action that each title names. Numbers may also run from 1, if all are there."""
        numbers = [self.actions.number(title) for title in titles]
        if all(number is None for number in numbers):
            matches = [_DECORATED_ACTION.fullmatch(title) for title in titles]
            titles = [match[match.lastindex or 0] if match else "" for match in matches]
            numbers = [self.actions.number(title) for title in titles]
            digits = [title for title in titles if title.isdecimal()]
            if 0 < len(digits) < len(self.model.actions) and "0" not in digits:
                return [None] * len(titles)  # they might count from either 0 or 1
        from_one = [str(n + 1) for n in range(len(self.model.actions))]
        if [title for title in titles if title.isdecimal()] == from_one:
            return [int(title) - 1 if title.isdecimal() else None for title in titles]
        return numbers

    def are_in_order(self, titles: list[str]) -> bool:
        """Whether these are a user's own words, one for each action of a model that has none."""
        return (
            self.wanted.is_per_action
            and not self.actions.named
            and len(set(titles)) == len(titles) == len(self.model.actions) > 1
            and all(title.strip() and not (is_number(title) or is_blank(title)) for title in titles)
            and all(number is None for number in self.action_numbers(titles))
        )

    def score(self, titles: list[str]) -> int:
        """How well these cells would do as the header; 0 for not at all."""
        known = {*_STATE, *_INDEX, *_ACTION, *_GREEDY, *self.wanted.columns, *Q.columns, *V.columns}
        known = (known - self._model_names) | set(map(plain_name, self.variables))
        names = [plain_name(title) for title in titles]
        strong = len(known.intersection(names))
        words = [title.strip() for title in titles if not is_number(title)]
        actions = sum(number is not None for number in self.action_numbers(words))
        is_numbered = len(names) > 1 and names == ["", *map(str, range(len(names) - 1))]
        is_indexed = len(names) > 1 and not titles[0].strip()
        if strong or (actions > 1 and actions >= len(names) - 1) or (actions and is_indexed):
            return 2 * strong + actions
        if is_numbered and (is_indexed or "named" in titles[0]):
            return 1
        return int(self.are_in_order(titles[1:] if names[:1] == [""] else titles))


def from_sheet(titles: Titles, sheet: Sheet) -> Entries:
    if not any(sheet.header):
        return _without_header(titles, sheet)
    try:
        return _with_header(titles, sheet)
    except SpecError:
        # `savetxt(header="Q values")` writes a remark, which may have a word for each column.
        names_actions = any(n is not None for n in titles.action_numbers(sheet.header))
        has_keys = {*sheet.names} & {*_STATE, *_INDEX, *titles.variables}
        if not sheet.header_is_comment or names_actions or has_keys:
            raise
    return _without_header(titles, sheet)


def _with_header(titles: Titles, sheet: Sheet) -> Entries:
    keys, wanted = _KeyColumns(titles, sheet), titles.wanted
    action = titles.find(sheet, _ACTION) if wanted.is_per_action else None
    number = _number_column(titles, sheet, keys)
    if wanted is POLICY and (number is None or action is None):
        greedy = titles.find(sheet, _GREEDY)
        greedy = keys.series if greedy is None else greedy
        number = titles.find(sheet, ("value",)) if greedy is None and action is not None else None
        if number is None and (greedy := action if greedy is None else greedy) is not None:
            entries, _ = keys.read(greedy, [])
            return entries
    if number is not None and (action is not None or not wanted.is_per_action):
        entries, (column,) = keys.read(action, [number])
        (values,) = read_numbers(column)
        values = 0 - values if sheet.names[number] in _COSTS and wanted in (Q, V) else values
        filled = are_filled(column, values)
        if action is not None and wanted is not POLICY:
            _check_actions(titles.model, entries.take(filled & (entries.actions == NO_ACTION)))
        return entries._replace(values=values).take(filled)
    is_one_column = keys.series is not None and len(titles.model.actions) > 1
    if wanted.is_per_action and action is None and not is_one_column:
        return _from_wide_format(titles, sheet, keys)
    raise _unrecognised(titles, sheet)


class _KeyColumns:
    """The columns that say which step and state a row is about."""

    def __init__(self, titles: Titles, sheet: Sheet) -> None:
        self._model, self._sheet = titles.model, sheet
        state = titles.find(sheet, _STATE)
        index = titles.find(sheet, _INDEX)
        self._step = titles.find(sheet, _STEP) if self._model.objective.horizon else None
        self._parts = _variable_columns(titles, sheet, state)
        self._are_indices = not self._parts and state is None
        if not self._parts:
            unnamed = 0 if not sheet.names[0] else None
            only = next((at for at in (state, index, unnamed) if at is not None), None)
            self._parts = {} if only is None else {only: ""}
        self._step = None if self._step in self._parts else self._step
        self.places = {*self._parts, self._step, state, index}
        # pandas calls the only column of a series 0.
        free = [name for at, name in enumerate(sheet.names) if at not in self.places]
        self.series = sheet.names.index("0") if free == ["0"] else None

    def read(self, action: int | None, others: list[int]) -> tuple[Entries, list[Column]]:
        places = [p for p in {*self._parts, self._step, action, *others} if p is not None]
        loaded = self._sheet.columns(places)
        if not self._parts and len(loaded[0].cells) != self._model.states.index_count:
            loaded = self._sheet.columns(places, keeps_empty_rows=True)
        columns = dict(zip(places, loaded, strict=True))
        some = columns[places[0]]
        count = len(some.cells)
        if count == 0:
            raise SpecError(f"{self._sheet.source} has a header, but no rows")
        if not self._parts:
            if count != self._model.states.index_count:
                raise _no_states(self._model, self._sheet, count)
            states = some._replace(cells=np.arange(count))
        elif list(self._parts.values()) == [""]:
            states = columns[next(iter(self._parts))]
        else:
            pattern = ",".join(f"{name}={{}}" if name else "{}" for name in self._parts.values())
            cells = list(map(pattern.format, *(columns[at].cells for at in self._parts)))
            states = some._replace(cells=cells)
        steps, actions = (None if at is None else columns[at] for at in (self._step, action))
        entries = locate_entries(
            self._model, steps, states, actions, np.ones(count), are_indices=self._are_indices
        )
        return entries, [columns[at] for at in others]


def _variable_columns(titles: Titles, sheet: Sheet, state: int | None) -> dict[int, str]:
    """The name of the variable in each column, if every variable has one."""
    parts = {}
    for variable in titles.model.states.layout.variables:
        name = plain_name(variable.name)
        if not variable.name:
            place = None if titles.model.states.is_counted else state
        elif state is not None and name in {
            *_STANDARD_TITLES,
            "v",
            "exact",
            "lower",
            "upper",
            "best",
        }:
            place = state if name == "state" and len(titles.variables) > 1 else None
        elif variable.name in sheet.header:
            place = sheet.header.index(variable.name)
        else:
            place = sheet.find([name])
        if place is None or place in parts:
            return {}
        parts[place] = variable.name
    return parts


def _number_column(titles: Titles, sheet: Sheet, keys: _KeyColumns) -> int | None:
    free = [name for at, name in enumerate(sheet.names) if at not in keys.places]
    if titles.wanted in (Q, V) and {"value", "cost"} <= set(free):
        raise SpecError(f"{sheet.source} has both a `value` and a `cost` column; keep one")
    names = tuple(name for name in titles.wanted.columns if name in free)
    place = titles.find(sheet, names)
    return keys.series if place is None and not titles.wanted.is_per_action else place


def _check_actions(model: Model, blank: Entries) -> None:
    is_terminal = np.append(model.graph.is_terminal(), True)
    for at in np.flatnonzero(~is_terminal[blank.positions])[:1].tolist():
        raise SpecError(f"{blank.where(at)}: this row has a number, but no action")


def _from_wide_format(titles: Titles, sheet: Sheet, keys: _KeyColumns) -> Entries:
    free = [
        at for at, title in enumerate(sheet.header) if at not in keys.places and sheet.names[at]
    ]
    found = dict(zip(free, titles.action_numbers([sheet.header[at] for at in free]), strict=True))
    numbers = {at: number for at, number in found.items() if number is not None}
    unnamed = [at for at in free if sheet.names[at] not in {*V.columns, *_GREEDY}]
    is_in_order = titles.are_in_order([sheet.header[at] for at in unnamed])
    if is_in_order:
        numbers = {at: number for number, at in enumerate(unnamed)}
    if not numbers:
        raise _unrecognised(titles, sheet)
    others = [at for at in unnamed if at not in numbers]
    if others and len(numbers) < len(titles.model.actions):
        title = sheet.header[min(others)]
        message = f"{sheet.source}: the column {quoted(title)} is not an action of this model"
        raise SpecError(Diagnostic(message, notes=titles.actions.hints(title)))
    rows, columns = keys.read(None, list(numbers))
    values, count = read_numbers(*columns), len(rows.positions)
    if is_in_order:
        order = listing(f"{quoted(sheet.header[at])} is {n}" for at, n in numbers.items())
        message = f"the actions have only numbers, so {sheet.source} is read in order: {order}"
        warnings.warn(SpecWarning(Diagnostic(message, severity="note")), stacklevel=2)

    def tiled(array: Array) -> Array:
        return np.tile(array, len(columns))

    return Entries(
        None if rows.steps is None else tiled(rows.steps),
        tiled(rows.positions),
        np.repeat(list(numbers.values()), count),
        np.concatenate(values),
        lambda at: rows.where(at % count),
    ).take(np.concatenate(list(map(are_filled, columns, values))))


def _without_header(titles: Titles, sheet: Sheet) -> Entries:
    model, wanted = titles.model, titles.wanted
    columns = sheet.columns(range(len(sheet.header)))
    firsts = [column.cells[0].strip() if column.cells else "" for column in columns]
    if all(is_number(cell) or is_blank(cell) for cell in firsts):
        return from_array(model, wanted, sheet.source, _bare_numbers(titles, sheet, columns))
    usual = ["state", "action", wanted.columns[0]] if wanted.is_per_action else ["state", "value"]
    usual = usual[: len(columns)] if wanted is POLICY else usual
    if len(columns) != len(usual) or len(columns) < 2 or is_number(firsts[0]):
        raise _unrecognised(titles, sheet)
    return from_sheet(titles, Sheet(sheet.source, usual, lambda at, _: [columns[p] for p in at]))


def _bare_numbers(titles: Titles, sheet: Sheet, columns: list[Column]) -> Array:
    # pandas numbers the columns of a frame that has no titles, and writes NaN as an empty cell.
    is_numbered = all(column.cells[:1] == [str(at)] for at, column in enumerate(columns))
    has_header = is_numbered and any("." in cell for column in columns for cell in column.cells)
    arrays = [
        np.column_stack(read_numbers(*own))[int(has_header) :]
        for own in (columns, sheet.columns(range(len(columns)), keeps_empty_rows=True))
    ]
    arrays += [arrays[0][1:]] * (is_numbered and not has_header)
    plain = arrays[0][0] if len(arrays[0]) == 1 else arrays[0]
    return next((x for x in arrays if fits(titles.model, titles.wanted, x.shape)), plain)


def _no_states(model: Model, sheet: Sheet, count: int) -> SpecError:
    hint = (
        f"without one it needs a row for each of {model.states.index_count:,} states, not {count:,}"
    )
    return SpecError(Diagnostic(f"{sheet.source} has no `state` column", notes=(hint,)))


def _unrecognised(titles: Titles, sheet: Sheet) -> SpecError:
    wanted = titles.wanted
    expected = "`state,value`"
    if wanted is POLICY:
        expected = "`state,action` or `state,action,probability`"
    elif wanted.is_per_action:
        expected = "`state,action,value`, or `state` and a column for each action"
    found = f"its columns are {listing(map(quoted, sheet.header))}"
    found = found if any(sheet.header) else "no header was found"
    message = f"{sheet.source} is not laid out as a {wanted.noun}: {found}"
    notes = [f"the header should be {expected}"]
    if wanted.is_per_action and not titles.actions.named:
        count = len(titles.model.actions)
        notes.append(f"the actions have only numbers, so words can title exactly {count} columns")
    return SpecError(Diagnostic(message, notes=tuple(notes)))
