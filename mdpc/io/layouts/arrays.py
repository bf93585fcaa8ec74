"""Tables from arrays: [step, state, action], where a state may take an axis per variable."""

from collections.abc import Collection
from typing import Any

import numpy as np

from mdpc.base.diagnostics import Diagnostic, SpecError
from mdpc.io.floats import epsilon_of
from mdpc.io.keys import NO_ACTION, locate_actions
from mdpc.io.layouts.entries import POLICY, Entries, TableKind
from mdpc.io.matrices import as_array
from mdpc.io.sheets.sheet import Column, read_numbers
from mdpc.model.model import Model
from mdpc.native.kernels import Array

Shape = tuple[int, ...]


class Transposed(SpecError):
    """The array would fit with its last axis first. `turned` is the array that fits."""

    turned: Array


def from_array(model: Model, wanted: TableKind, source: str, given: Any) -> Entries:
    try:
        array = as_array(given.toarray() if hasattr(given, "toarray") else given)
    except ValueError:
        raise SpecError(f"the rows of {source} differ in length") from None
    if array.dtype.kind not in "biufOU":
        raise SpecError(f"{source} must hold real numbers, not {array.dtype.name}")
    width = len(model.actions)
    by_action = _state_shapes(model, (width,)) if wanted.is_per_action else {}
    by_state = {}
    if wanted is POLICY or not wanted.is_per_action:
        by_state = _state_shapes(model, ()) | _state_shapes(model, (1,))
    if array.shape in by_action and array.shape in by_state:
        by_action = by_action if _holds_probabilities(model, source, array) else {}
    if array.shape in by_action:
        return _entries(model, source, array, by_action[array.shape], width, picks=False)
    if array.shape in by_state:
        return _entries(model, source, array, by_state[array.shape], None, picks=wanted is POLICY)
    raise _shape_error(
        wanted, source, array, [*by_action, *(s for s in by_state if s[-1:] != (1,))], by_action
    )


def fits(model: Model, wanted: TableKind, shape: Shape) -> bool:
    tails = [(len(model.actions),)] * wanted.is_per_action
    tails += [(1,)] * (wanted is POLICY or not wanted.is_per_action)
    return any(shape in _state_shapes(model, tail) for tail in tails)


def _state_shapes(model: Model, tail: Shape) -> dict[Shape, tuple[int | None, bool]]:
    """Each shape that fits, with its number of steps and whether it has an axis per variable."""
    states, horizon = model.states, model.objective.horizon
    shapes: dict[Shape, tuple[int | None, bool]] = {}
    for steps in [None] if horizon is None else [horizon, horizon + 1, None]:
        lead = () if steps is None else (steps,)
        shapes.setdefault((*lead, states.index_count, *tail), (steps, False))
        shapes.setdefault((*lead, *states.shape, *tail), (steps, True))
    for steps in [] if horizon is None else [horizon, horizon + 1]:
        shapes.setdefault((steps * states.index_count, *tail), (steps, False))
    return shapes


def _holds_probabilities(model: Model, source: str, array: Array) -> bool:
    """Decides for a policy whose shape fits both [step, state] and [state, action]."""
    if array.dtype.kind not in "biuf":
        return array.dtype.kind == "O" and not any(isinstance(x, str) for x in array.flat)
    if array.dtype.kind == "f" and (array != np.floor(array))[~np.isnan(array)].any():
        return True
    if len(model.actions) > 1 and np.isin(array.sum(axis=-1), (0, 1)).all() and array.any():
        hint = "give a list with one array for each step, or a mapping from states to actions"
        message = f"{source} could hold an action for each step or a probability for each action"
        raise SpecError(Diagnostic(message, notes=(hint,)))
    return False


def _entries(
    model: Model,
    source: str,
    array: Array,
    axes: tuple[int | None, bool],
    width: int | None,
    *,
    picks: bool,
) -> Entries:
    states, (step_count, is_grid) = model.states, axes
    count, depth = len(states), width or 1
    indices = states.indices
    if is_grid and states.is_ranked:
        columns = zip(states.layout.slots, states.layout.columns(states.words), strict=True)
        indices = np.ravel_multi_index([c - slot.variable.low for slot, c in columns], states.shape)
    cells = array.reshape(step_count or 1, -1, depth)[:, indices].reshape(-1)
    steps = None if step_count is None else np.repeat(np.arange(step_count), count * depth)
    positions = np.tile(np.repeat(np.arange(count), depth), step_count or 1)
    column = Column("", cells, lambda at: f"{source}, state {states.name(positions[at])}")
    if picks:
        acts = np.flatnonzero(~model.graph.is_terminal()[positions])
        actions = np.full(len(cells), NO_ACTION)
        actions[acts] = locate_actions(model, column.take(acts))
        return Entries(steps, positions, actions, np.ones(len(cells)), lambda _: source)
    actions = np.resize(np.arange(width) if width else NO_ACTION, len(cells))
    (values,) = read_numbers(column)
    return Entries(steps, positions, actions, values, lambda _: source, epsilon_of(array.dtype))


def _shape_error(
    wanted: TableKind, source: str, array: Array, shapes: list[Shape], by_action: Collection[Shape]
) -> SpecError:
    message = f"{source} has the shape {array.shape}, which fits no {wanted.noun} of this model"
    notes = [f"the shapes that fit are {', '.join(map(str, dict.fromkeys(shapes)))}"]
    if array.ndim > 1 and (turned := np.moveaxis(array, 0, -1)).shape in by_action:
        error = Transposed(
            Diagnostic(message, notes=(*notes, "it is transposed: put actions last"))
        )
        error.turned = turned
        return error
    return SpecError(Diagnostic(message, notes=tuple(notes)))
