"""Lays a model's states out along one or two of their variables."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mdpc.base.diagnostics import Diagnostic, SpecError, listing, suggest
from mdpc.model.model import Model
from mdpc.model.states import StateSpace
from mdpc.model.variables import Layout, Variable
from mdpc.native.kernels import Array
from mdpc.render.columns import shortened
from mdpc.render.grid import as_grid, symbols

_MOST_CELLS, _MOST_VARIABLES = 20_000_000, 4


class Axis(NamedTuple):
    variable: Variable
    name: str
    values: range

    def labels(self, places: Sequence[int]) -> list[str]:
        return [self.variable.label(self.values[place]) for place in places]


class Plane(NamedTuple):
    """`position` has a dimension per axis, and holds a state or -1. Rows are drawn downwards.
    `held` names the values of the other variables, and `drift` is as in a Grid, with the actions'
    arrows in `signs`."""

    axes: tuple[Axis, ...]
    position: Array
    held: str = ""
    drift: Array | None = None
    signs: Sequence[str] = ()

    def key(self, model: Model) -> str:
        """Which action each arrow stands for."""
        pairs = zip(self.signs, model.actions, strict=False)
        return "     ".join(f"{sign} {shortened(action, 16)}" for sign, action in pairs)

    def spread(self, by_state: Array, missing: float = np.nan) -> Array:
        return np.where(self.position >= 0, by_state[self.position], missing)


def natural_dimensions(model: Model) -> int:
    """2 for a heat map, 1 for curves, and 0 if the states are only names or flags, or have so
    many variables that a slice would show little."""
    return min(2, len(_ranges(model))) if len(model.states.shape) <= _MOST_VARIABLES else 0


def plane_of(model: Model, names: Sequence[str] | int, through: int | None = None) -> Plane:
    """Along the named variables, first across and then up, or along so many of the widest. The
    others are held as in the state `through`, or else where that leaves the most states."""
    if not isinstance(names, int) and (shape := shape_in(names)) is not None:
        model, names = _folded(model, *shape), 2
    slots, columns = model.states.layout.slots, model.states.layout.columns(model.states.words)
    grid = as_grid(model) if names == 2 else None
    if grid is not None and (grid.drift is not None or grid.variables[0].name in ("row", "r")):
        values = grid.row_values, grid.column_values
        axes = tuple(Axis(x, x.name, v) for x, v in zip(grid.variables, values, strict=True))
        signs = () if grid.drift is None else symbols(model, grid)
        return Plane(axes, grid.position, "", grid.drift, signs)
    titles = _slot_names(model)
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


def _folded(model: Model, rows: int, columns: int) -> Model:
    """With the states' indices read row by row, as Gymnasium's grids are numbered."""
    if rows * columns != (count := model.states.index_count):
        raise SpecError(f"{rows}x{columns} cells do not match this model's {count:,} indices")
    layout = Layout([Variable("row", 0, rows - 1), Variable("col", 0, columns - 1)])
    places = np.column_stack(np.divmod(model.states.indices, columns))
    states = StateSpace(layout, layout.pack(places.tolist()))
    return Model(
        states, model.actions, model.action_of_choice, model.dynamics, model.start, model.objective
    )


def _ranges(model: Model) -> list[int]:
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
    ranges = _ranges(model)
    order = sorted(range(len(slots)), key=lambda x: (x not in ranges, -slots[x].variable.size))
    return sorted(order[:count])


def _slot_names(model: Model) -> list[str]:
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
