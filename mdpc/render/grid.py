"""A model's states laid out along one or two variables, with arrows for actions that are moves."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mdpc.base.diagnostics import Diagnostic, SpecError, listing, suggest
from mdpc.model.graph import row_of_entries
from mdpc.model.model import Model
from mdpc.model.states import Layout, StateSpace, Variable
from mdpc.native.kernels import Array
from mdpc.render.columns import shortened

# By the signs of a step down the rows and along the columns.
_ARROWS = ("↖↑↗", "←•→", "↙↓↘")
_UPWARD = ("up", "north")
_LEAST_MEAN_STEP = 0.2
_DIRECTIONS = 9
_FEWEST_WITH_DIAGONALS = 6
_MOST_CELLS, _MOST_VARIABLES = 20_000_000, 4


class Grid(NamedTuple):
    """A model of exactly two variables. `position[row, column]` is a state, or -1.

    `moves`, of shape (actions, 2), has the signs of each action's usual step down the rows and
    along the columns. It is None if the actions are not moves.
    """

    variables: tuple[Variable, Variable]
    row_values: range
    column_values: range
    position: Array
    moves: Array | None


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
    upward = [
        n for n, action in enumerate(model.actions) if short_name(model, action).lower() in _UPWARD
    ]
    # More actions than directions are no moves, and finding that out reads every branch.
    moves = np.zeros((len(model.actions), 2), int)
    if upward or len(moves) <= _DIRECTIONS:
        moves = _usual_moves(model, places)
    is_flipped = moves[upward[0], 0] > 0 if upward else variables[0].name == "y"
    if is_flipped:
        rows, places[0], moves[:, 0] = rows[::-1], len(rows) - 1 - places[0], -moves[:, 0]
    position = np.full((len(rows), len(columns)), -1)
    position[tuple(places[:, model.states.order])] = model.states.order
    # A diagonal among so few actions is a tendency, such as a queue's, and no move.
    is_straight = len(moves) >= _FEWEST_WITH_DIAGONALS or not moves.all(axis=1).any()
    are_moves = is_straight and len(set(map(tuple, moves.tolist()))) == len(moves) > 1
    return Grid((variables[0], variables[1]), rows, columns, position, moves if are_moves else None)


def _usual_moves(model: Model, places: Array) -> Array:
    """The signs of each action's mean step. `places` has shape (2, states)."""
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
    clear = np.maximum(_LEAST_MEAN_STEP, np.abs(means).max(axis=1, keepdims=True) / 2)
    signs: Array = np.sign(means).astype(int) * (np.abs(means) >= clear)
    return signs


def short_name(model: Model, action: str | int) -> str:
    """An action's arguments, where all actions have one name."""
    family = str(action).partition("(")[0] + "("
    is_shared = all(str(other).startswith(family) for other in model.actions)
    return str(action)[len(family) : -1] if is_shared else str(action)


def symbols(model: Model, grid: Grid) -> list[str]:
    if grid.moves is None:
        return [short_name(model, action) for action in model.actions]
    return [_ARROWS[down + 1][along + 1] for down, along in grid.moves.tolist()]


class Axis(NamedTuple):
    variable: Variable
    name: str
    values: range

    def labels(self, places: Sequence[int]) -> list[str]:
        return [self.variable.label(self.values[place]) for place in places]


class Plane(NamedTuple):
    """A slice of the state space along one or two variables. `held` gives the others' values.

    `position` has a dimension per axis, and holds a state or -1; rows are drawn downwards. `moves`
    is as in a Grid, and `signs` has the actions' arrows.
    """

    axes: tuple[Axis, ...]
    position: Array
    held: str = ""
    moves: Array | None = None
    signs: Sequence[str] = ()

    def key(self, model: Model) -> str:
        """Which action each arrow stands for."""
        pairs = zip(self.signs, model.actions, strict=False)
        return "     ".join(f"{sign} {shortened(action, 16)}" for sign, action in pairs)

    def gather(self, by_state: Array, missing: float = np.nan) -> Array:
        return np.where(self.position >= 0, by_state[self.position], missing)


def natural_dimensions(model: Model) -> int:
    """2 for a heat map, 1 for curves, and 0 if the states are only names or flags, or have so
    many variables that a slice would show little."""
    return min(2, len(_numeric_slots(model))) if len(model.states.shape) <= _MOST_VARIABLES else 0


def plane_of(model: Model, names: Sequence[str] | int, through: int | None = None) -> Plane:
    """Along the named variables, first across and then up, or along so many of the widest. The
    others are held as in the state `through`, or else where that leaves the most states."""
    if not isinstance(names, int) and (shape := shape_in(names)) is not None:
        model, names = _reshaped(model, *shape), 2
    slots, columns = model.states.layout.slots, model.states.layout.columns(model.states.words)
    grid = as_grid(model) if names == 2 else None
    if grid is not None and (grid.moves is not None or grid.variables[0].name in ("row", "r")):
        values = grid.row_values, grid.column_values
        axes = tuple(Axis(x, x.name, v) for x, v in zip(grid.variables, values, strict=True))
        signs = () if grid.moves is None else symbols(model, grid)
        return Plane(axes, grid.position, "", grid.moves, signs)
    titles = slot_names(model)
    chosen = _widest(model, names) if isinstance(names, int) else _named(titles, names)
    others = [slot for slot in range(len(slots)) if slot not in chosen]
    kept = np.arange(model.state_count)
    if others:
        rest = np.column_stack([columns[slot] for slot in others])
        if through is None:
            _, firsts, counts = np.unique(rest, axis=0, return_index=True, return_counts=True)
            through = int(firsts[np.argmax(counts)])
        kept = np.flatnonzero((rest == rest[through]).all(axis=1))
    axes, places = (), []
    for nth, slot in enumerate(reversed(chosen)):
        own = columns[slot][kept]
        span = range(int(own.min()), int(own.max()) + 1)
        is_upward = len(chosen) == 2 and nth == 0
        axes += (Axis(slots[slot].variable, titles[slot], span[::-1] if is_upward else span),)
        places.append(span[-1] - own if is_upward else own - span[0])
    if np.prod([len(axis.values) for axis in axes], dtype=float) > _MOST_CELLS:
        advice = "draw one state's neighbourhood, with --kind graph"
        raise SpecError(Diagnostic("these variables span too many values to draw", notes=(advice,)))
    position = np.full([len(axis.values) for axis in axes], -1)
    position[tuple(places)] = kept
    held = [(titles[x], slots[x].variable.label(int(columns[x][through or 0]))) for x in others]
    return Plane(axes, position, listing((f"{name} = {value}" for name, value in held), 6))


def shape_in(names: Sequence[str]) -> tuple[int, int] | None:
    """The rows and columns of axes written like `4x12`."""
    match = re.fullmatch(r"(\d{1,4})[x×](\d{1,4})", names[0]) if len(names) == 1 else None
    return match and (int(match[1]), int(match[2]))


def _reshaped(model: Model, rows: int, columns: int) -> Model:
    """With the states' indices read row by row, as Gymnasium's grids are numbered."""
    if rows * columns != (count := model.states.index_count):
        raise SpecError(f"{rows}x{columns} cells do not match this model's {count:,} indices")
    layout = Layout([Variable("row", 0, rows - 1), Variable("col", 0, columns - 1)])
    places = np.column_stack(np.divmod(model.states.indices, columns))
    states = StateSpace(layout, layout.pack(places.tolist()))
    return Model(
        states, model.actions, model.action_of_choice, model.dynamics, model.start, model.objective
    )


def _numeric_slots(model: Model) -> list[int]:
    """The variables that make a good axis: ordered, and neither flags nor vast."""
    slots = model.states.layout.slots
    widest = _MOST_CELLS ** (1 / min(len(slots), 2))
    return [
        nth
        for nth, (variable, *_) in enumerate(slots)
        if 2 < variable.size <= widest
        and (variable.labels is None or (variable.name and len(slots) == 2))
    ]


def _widest(model: Model, count: int) -> list[int]:
    slots = model.states.layout.slots
    if len(slots) < count:
        message = "a heat map needs two variables, and this model has one"
        raise SpecError(Diagnostic(message, notes=("use --kind curves or --kind graph",)))
    ranges = _numeric_slots(model)
    order = sorted(range(len(slots)), key=lambda x: (x not in ranges, -slots[x].variable.size))
    return sorted(order[:count])


def slot_names(model: Model) -> list[str]:
    return [
        (variable.name or "state") + ("" if variable.length is None else f"[{nth}]")
        for variable in model.states.layout.variables
        for nth in range(variable.length or 1)
    ]


def _named(known: list[str], names: Sequence[str]) -> list[int]:
    if len(names) not in (1, 2) or len(set(names)) < len(names):
        raise SpecError("the axes are one variable, or two different ones")
    for name in names:
        if name not in known:
            notes = (*suggest(name, known), f"the variables are {listing(known)}")
            raise SpecError(Diagnostic(f"there is no variable `{name}`", notes=notes))
    return [known.index(name) for name in names]
