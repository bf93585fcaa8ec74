"""Picks the layout of whatever a user hands over."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from mdpc.base.diagnostics import SpecError, listing
from mdpc.io.layouts.by_call import from_function
from mdpc.io.layouts.by_column import Titles, from_sheet
from mdpc.io.layouts.by_index import from_array
from mdpc.io.layouts.by_key import from_mapping, from_steps
from mdpc.io.layouts.entries import Entries, Q, V, Wanted, describe, in_play
from mdpc.io.sheets.delimited import parse_sheet
from mdpc.io.sheets.documents import read_document
from mdpc.io.sheets.sheet import Sheet, plain_name
from mdpc.model.model import Model
from mdpc.solvers.tables import StateValues


def read_entries(model: Model, wanted: Wanted, given: Any, observation: Any = None) -> Entries:
    """Each entry once, for the states that can be reached."""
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
            return _once(model, from_steps(model, wanted, source, given))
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
    return _once(model, entries)


def _only_array(wanted: Wanted, source: str, arrays: dict[str, Any]) -> Any:
    known = {*wanted.columns, wanted.noun, f"{wanted.columns[0]}table"} - {"cost", "qcost", "vcost"}
    names = [name for name in arrays if len(arrays) == 1 or plain_name(name) in known]
    if len(names) != 1:
        held = listing(arrays) or "nothing"
        raise SpecError(f"{source} holds {held}; save the {wanted.noun} alone, with numpy.save")
    return arrays[names[0]]


def _once(model: Model, entries: Entries) -> Entries:
    """An entry may be repeated, as V is in each of a state's rows, but not contradicted."""
    entries = in_play(model, entries)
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
