"""An agent's Q values, V values or visit counts, lined up with a model.

Each reader takes a file, a mapping, an array, a tensor, a data frame or a function. A function is
given observations of the form `observation`, if there is one, and otherwise the states' names.
"""

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from mdpc.base import limits
from mdpc.base.diagnostics import Diagnostic, LimitError, SpecError, listing
from mdpc.io.keys import NO_ACTION
from mdpc.io.layouts.arrays import from_array
from mdpc.io.layouts.columns import Titles, from_sheet
from mdpc.io.layouts.entries import (
    PAIR_VISITS,
    STATE_VISITS,
    Entries,
    Q,
    TableKind,
    V,
    describe,
    reachable_entries,
)
from mdpc.io.layouts.functions import from_function
from mdpc.io.layouts.mappings import from_mapping, from_steps
from mdpc.io.sheets.delimited import parse_sheet
from mdpc.io.sheets.documents import read_document
from mdpc.io.sheets.sheet import Sheet, plain_name
from mdpc.model.model import Model
from mdpc.model.time_expansion import Outline
from mdpc.native.kernels import Array
from mdpc.solvers.tables import ByState, StateValues


class AgentTable(NamedTuple):
    """An agent's numbers, in rewards and never costs.

    `values` and `given` are [steps, choices] for Q, or [steps, states] for V, with one step unless
    `has_steps`. An entry that is not `given` is NaN; a terminal state needs none. `unavailable`
    holds the entries for actions that their state lacks. `epsilon` is the machine epsilon of the
    type that the numbers came in.
    """

    values: Array
    given: Array
    has_steps: bool
    unavailable: Entries
    epsilon: float


def read_q(model: Model, given: object, observation: str | None = None) -> AgentTable:
    """An array with the actions first raises Transposed, which holds the array that would fit."""
    return _read(model, Q, given, observation)


def read_v(model: Model, given: object, observation: str | None = None) -> AgentTable:
    return _read(model, V, given, observation)


def read_visits(model: Model, given: object, *, per_action: bool = True) -> AgentTable:
    """Counts for each choice or each state. An entry that is not given was never visited."""
    table = _read(model, PAIR_VISITS if per_action else STATE_VISITS, given, None)
    counts = np.where(np.isnan(table.values), 0, table.values)
    for step, at in np.argwhere((counts < 0) | np.isinf(counts))[:1].tolist():
        pair = (model.graph.owners()[at], model.action_of_choice[at]) if per_action else (at,)
        entry = describe(model, step if table.has_steps else None, *pair)
        raise SpecError(f"{entry} cannot have been visited {counts[step, at]:g} times")
    return table._replace(values=counts)


def _read(model: Model, wanted: TableKind, given: object, observation: str | None) -> AgentTable:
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
    return AgentTable(values, is_given, entries.steps is not None, unavailable, entries.epsilon)


def read_entries(
    model: Model, wanted: TableKind, given: Any, observation: str | None = None
) -> Entries:
    """Detects the layout of what a user gives, and reads each reachable entry once."""
    if model.states.horizon is None:
        return _entries_as_given(model, wanted, given, observation)
    given = given.at_all_steps() if isinstance(given, ByState) else given
    if callable(given) or isinstance(given, ByState):
        return _entries_as_given(model, wanted, given, observation)
    outline = Outline(model)
    try:
        entries = _entries_as_given(outline.model, wanted, given, observation)
    except SpecError as error:
        # The step may be part of each state's name or index.
        with suppress(SpecError):
            return _entries_as_given(model, wanted, given, observation)
        raise error from None
    return _time_expanded(entries, outline, wanted)


def _time_expanded(entries: Entries, outline: Outline, wanted: TableKind) -> Entries:
    """A policy with no steps is the same at each. Values differ by step, so they need them all."""
    steps, horizon = entries.steps, outline.model.objective.stage_count
    if wanted in (Q, V) and horizon > 1 and (steps is None or len(np.unique(steps)) == 1):
        message = f"this model depends on the step, so the {wanted.noun} needs every step"
        raise SpecError(Diagnostic(message, notes=("`mdpc solve --all --format csv` shows how",)))
    if steps is None:
        count = len(entries.positions)
        entries, steps = (
            entries.at(np.tile(np.arange(count), horizon)),
            np.repeat(np.arange(horizon), count),
        )
    positions = outline.successors(steps, entries.positions)
    is_held = (positions >= 0) & (positions < outline.state_count)
    return entries._replace(steps=None, positions=positions).take(is_held)


def _entries_as_given(
    model: Model, wanted: TableKind, given: Any, observation: str | None
) -> Entries:
    source, titles = f"the {wanted.noun}", Titles(model, wanted)
    if isinstance(given, str | os.PathLike):
        source, given = str(given), read_document(given, titles.score)
        if source.lower().endswith(".npz"):
            given = _only_array(wanted, source, given)
    elif hasattr(given, "to_csv"):
        given = parse_sheet(source, given.to_csv(), titles.score)
    if isinstance(given, list | tuple) and given and isinstance(given[0], Mapping):
        if titles.is_record(given[0]):
            given = Sheet.of_records(source, given)
        elif model.objective.horizon is not None:
            return _deduplicated(model, from_steps(model, wanted, source, given))
        else:
            given = dict(enumerate(given))
    if isinstance(given, dict) and titles.is_frame(given):
        given = Sheet.of_frame(source, given)
    if isinstance(given, Sheet):
        entries = from_sheet(titles, given)
    elif isinstance(given, Mapping):
        entries = from_mapping(model, wanted, source, given)
        if isinstance(given, StateValues) and model.objective.minimize and wanted in (Q, V):
            entries = entries._replace(values=0 - entries.values)
    elif callable(given):
        entries = from_function(model, wanted, source, given, observation)
    elif np.iterable(given) or hasattr(given, "__array__"):
        entries = from_array(model, wanted, source, given)
    else:
        forms = "a file, a mapping, an array or a function"
        raise SpecError(f"{source} must be {forms}, not {type(given).__name__}")
    return _deduplicated(model, entries)


def _only_array(wanted: TableKind, source: str, arrays: Mapping[str, Array]) -> Array:
    known = {*wanted.columns, wanted.noun, f"{wanted.columns[0]}table"} - {"cost", "qcost", "vcost"}
    names = [name for name in arrays if len(arrays) == 1 or plain_name(name) in known]
    if len(names) != 1:
        held = listing(arrays) or "nothing"
        raise SpecError(f"{source} holds {held}; save the {wanted.noun} alone, with numpy.save")
    return arrays[names[0]]


def _deduplicated(model: Model, entries: Entries) -> Entries:
    """An entry may be repeated, as V is in each of a state's rows, but not contradicted."""
    entries = reachable_entries(model, entries)
    keys = entries.positions * (len(model.actions) + 1) + entries.actions
    if entries.steps is None:
        order = np.argsort(keys, kind="stable")
        is_repeat = np.diff(keys[order]) == 0
    else:
        order = np.lexsort((keys, entries.steps))
        is_repeat = (np.diff(keys[order]) == 0) & (np.diff(entries.steps[order]) == 0)
    earlier, later = order[:-1][is_repeat], order[1:][is_repeat]
    old, new = entries.values[earlier].astype(float), entries.values[later].astype(float)
    for at in np.flatnonzero((old != new) & ~(np.isnan(old) & np.isnan(new)))[:1]:
        row = int(later[at])
        step = None if entries.steps is None else entries.steps[row]
        entry = describe(model, step, entries.positions[row], entries.actions[row])
        first = f"{old[at]:g} ({entries.where(int(earlier[at]))})"
        raise SpecError(f"{entries.where(row)}: {entry} is given twice, as {first} and {new[at]:g}")
    kept = np.ones(len(keys), bool)
    kept[later] = False
    return entries.take(kept)
