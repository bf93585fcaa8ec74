"""A model of two variables as a grid, with its actions as arrows where they are moves."""

from typing import NamedTuple

import numpy as np

from mdpc.model.graph import row_of_entries
from mdpc.model.model import Model
from mdpc.model.variables import Variable
from mdpc.native.kernels import Array

# By the signs of a step down the rows and along the columns.
_ARROWS = ("↖↑↗", "←•→", "↙↓↘")
_UPWARD = ("up", "north")
_CLEAR_DRIFT = 0.2
_FEWEST_WITH_DIAGONALS = 6


class Grid(NamedTuple):
    """`position[row, column]` is a state, or -1. `drift[action]` is its usual step, as signs down
    the rows and along the columns, unless the actions are not moves."""

    variables: tuple[Variable, Variable]
    row_values: range
    column_values: range
    position: Array
    drift: Array | None


def as_grid(model: Model) -> Grid | None:
    """The first variable goes down the rows, but `x` goes across and `y` as `up` moves it."""
    slots = model.states.layout.slots
    if len(slots) != 2 or model.states.is_ranked or slots[0].variable is slots[1].variable:
        return None
    variables = [slot.variable for slot in slots]
    places = np.array(np.unravel_index(model.states.indices, model.states.shape))
    if [variable.name for variable in variables] == ["x", "y"]:
        variables, places = variables[::-1], places[::-1].copy()
    rows, columns = (range(x.low, x.high + 1) for x in variables)
    drift = _drift(model, places)
    upward = [
        n for n, action in enumerate(model.actions) if short_name(model, action).lower() in _UPWARD
    ]
    is_flipped = drift[upward[0], 0] > 0 if upward else variables[0].name == "y"
    if is_flipped:
        rows, places[0], drift[:, 0] = rows[::-1], len(rows) - 1 - places[0], -drift[:, 0]
    position = np.full((len(rows), len(columns)), -1)
    position[tuple(places)] = np.arange(model.state_count)
    # A diagonal among so few actions is a tendency, such as a queue's, and no move.
    is_straight = len(drift) >= _FEWEST_WITH_DIAGONALS or not drift.all(axis=1).any()
    are_moves = is_straight and len(set(map(tuple, drift.tolist()))) == len(drift) > 1
    return Grid((variables[0], variables[1]), rows, columns, position, drift if are_moves else None)


def _drift(model: Model, places: Array) -> Array:
    graph = model.graph
    choice = row_of_entries(graph.first_branch)
    stays_in = graph.successor < model.state_count
    choice, weight = choice[stays_in], model.dynamics.probability.rounded.values[stays_in]
    steps = places[:, graph.successor[stays_in]] - places[:, graph.owners()[choice]]
    # Jumps, such as a fall back to the start, say nothing about an action's direction.
    weight = weight * (np.abs(steps).max(axis=0, initial=0) == 1)
    action, count = model.action_of_choice[choice], len(model.actions)
    moving = np.bincount(action, weight, count).clip(min=1e-9)
    means = np.array([np.bincount(action, weight * step, count) / moving for step in steps]).T
    clear = np.maximum(_CLEAR_DRIFT, np.abs(means).max(axis=1, keepdims=True) / 2)
    signs: Array = np.sign(means).astype(int) * (np.abs(means) >= clear)
    return signs


def short_name(model: Model, action: str | int) -> str:
    """An action's arguments, where all actions have one name."""
    family = str(action).partition("(")[0] + "("
    is_shared = all(str(other).startswith(family) for other in model.actions)
    return str(action)[len(family) : -1] if is_shared else str(action)


def symbols(model: Model, grid: Grid) -> list[str]:
    if grid.drift is None:
        return [short_name(model, action) for action in model.actions]
    return [_ARROWS[down + 1][along + 1] for down, along in grid.drift.tolist()]


def label(variable: Variable, value: int) -> str:
    return str(value) if variable.labels is None else variable.labels[value]
