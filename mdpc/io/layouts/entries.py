"""The sparse list of (step, state, action, value) entries that every layout is read into."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mdpc.base.numbers.numerals import EPSILON
from mdpc.io.keys import NO_ACTION, UNREACHABLE, locate_actions, locate_states
from mdpc.io.sheets.sheet import Column, is_blank, read_whole_numbers
from mdpc.model.model import Model
from mdpc.native.kernels import Array


class TableKind(NamedTuple):
    """What a reader is asked for. `columns` are the titles that its numbers may have, best
    first."""

    noun: str
    is_per_action: bool
    columns: tuple[str, ...]


_VALUES = ("value", "cost", "values", "val", "estimate")
_COUNTS = ("visits", "count", "counts", "visitcount", "n", "value")
Q = TableKind("Q table", True, ("q", "qvalue", "qvalues", "qsa", "qcost", "actionvalue", *_VALUES))
V = TableKind("V table", False, ("v", "vcost", "vs", "vvalue", "statevalue", *_VALUES))
PAIR_VISITS = TableKind("table of visits", True, _COUNTS)
STATE_VISITS = TableKind("table of visits", False, _COUNTS)
POLICY = TableKind("policy", True, ("probability", "prob", "p", "pi", "weight"))


class Entries(NamedTuple):
    """Parallel arrays, each [entries]. A deterministic policy has the value 1 for its action.

    `steps` is None if no entry has one. `where` names an entry's place in the source, for errors,
    and `epsilon` is the machine epsilon of the type that the values came in.
    """

    steps: Array | None
    positions: Array
    actions: Array
    values: Array
    where: Callable[[int], str]
    epsilon: float = EPSILON

    def take(self, kept: Array) -> "Entries":
        return self if kept.all() else self.at(np.flatnonzero(kept))

    def at(self, places: Array) -> "Entries":
        steps = None if self.steps is None else self.steps[places]
        arrays = self.positions[places], self.actions[places], self.values[places]
        return Entries(steps, *arrays, lambda at: self.where(int(places[at])), self.epsilon)


def locate_entries(
    model: Model,
    steps: Column | None,
    states: Column,
    actions: Column | None,
    values: Array,
    *,
    are_indices: bool = False,
) -> Entries:
    """Entries from columns of steps, states and actions as users write them."""
    positions = locate_states(model.states, states, are_indices=are_indices)
    numbers = np.full(len(values), NO_ACTION) if actions is None else locate_actions(model, actions)
    return Entries(read_steps(model, steps), positions, numbers, values, states.where)


def read_steps(model: Model, column: Column | None) -> Array | None:
    horizon = model.objective.horizon
    if column is None or horizon is None:
        return None
    steps = read_whole_numbers(column)
    for row in np.flatnonzero((steps < 0) | (steps > horizon))[:1]:
        raise column.error(row, f"is not a step; they run from 0 to {horizon - 1}")
    return steps


def are_filled(column: Column, numbers: Array) -> Array:
    """Which cells are not blank. A written NaN counts as filled."""
    filled = np.ones(len(numbers), bool)
    empty = np.flatnonzero(np.isnan(numbers))
    filled[empty] = [cell != "" and not is_blank(cell) for cell in column.take(empty).cells]
    return filled


def reachable_entries(model: Model, entries: Entries) -> Entries:
    """Drops the entries for unreachable states, and for the step after the last."""
    kept = entries.positions != UNREACHABLE
    if entries.steps is not None:
        kept &= entries.steps != model.objective.horizon
    return entries.take(kept)


def describe(model: Model, step: int | None, position: int, action: int = NO_ACTION) -> str:
    text = f"state {model.states.name(position)}"
    text += "" if action == NO_ACTION else f", action {model.actions[action]}"
    return text if step is None else f"{text} at step {step}"
