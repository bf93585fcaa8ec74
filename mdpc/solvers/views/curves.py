"""Values and a policy along one variable, or state by state."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from mdpc.model.graph import entries_of_rows, row_of_entries
from mdpc.model.model import Model
from mdpc.native.kernels import Array
from mdpc.render.columns import shortened
from mdpc.render.grid import short_name
from mdpc.render.plots import palette
from mdpc.render.plots.canvas import set_ticks
from mdpc.render.plots.figures import Plot, legend_beside, new_plot, series_style, styled
from mdpc.render.plots.planes import Plane
from mdpc.solvers.solution import Solution
from mdpc.solvers.views.marks import (
    Drawn,
    action_title,
    drawn_values,
    main_actions,
    marked_choices,
    numeric_arguments,
)
from mdpc.visualization import wording

MOST_BARS = 32
_MOST_Q_CURVES, _MOST_DOTTED, _MOST_NAMED_ACTIONS, _MOST_VECTORS = 5, 30, 12, 3_000


@styled
def value_curves(solution: Solution, plane: Plane) -> Plot:
    model = solution.model
    drawn = drawn_values(solution)
    notes = [wording.setting_of(model), drawn.note, plane.held]
    title = wording.heading(model, wording.subject_of(solution))
    has_choice = len(model.actions) > 1 and model.graph.choice_count > 0
    plot = new_plot(title, "; ".join(filter(None, notes)), height=6.2 if has_choice else 5)
    ratios = [5, 3][: 1 + has_choice]
    top, *below = plot.subplots(len(ratios), sharex=True, height_ratios=ratios, squeeze=False)[:, 0]
    places = np.flatnonzero(plane.position >= 0)
    positions = plane.position[places]
    first, choices = entries_of_rows(model.graph.first_choice, positions)
    _values(top, model, drawn, places, positions, (row_of_entries(first), choices))
    for axes in below:
        _policy(axes, solution, places[row_of_entries(first)], choices)
    set_ticks(plot.axes[-1].xaxis, plane.axes[0], 14)
    return plot


def _values(
    axes: Axes,
    model: Model,
    drawn: Drawn,
    places: Array,
    positions: Array,
    offered: tuple[Array, Array],
) -> None:
    owners, choices = offered
    is_terminal, values = model.graph.is_terminal()[positions], drawn.v[positions]
    has_dots = len(places) <= _MOST_DOTTED
    dots: dict[str, Any] = {"marker": "o", "markersize": 7} if has_dots else {}
    has_q = 1 < len(model.actions) <= _MOST_Q_CURVES
    look: Any = (
        {"color": "#B8B8B8", "linewidth": 9, "solid_capstyle": "round"} if has_q else {**dots}
    )
    finite = np.where(is_terminal | np.isinf(values), np.nan, values)
    look.setdefault("color", palette.BLUE)
    axes.plot(places, finite, **look, label=drawn.letters[0])
    for number, action in enumerate(model.actions if has_q else ()):
        q, own = np.full(len(places), np.nan), model.action_of_choice[choices] == number
        q[owners[own]] = drawn.q[choices[own]]
        style: Any = series_style(number) | dots | {"marker": palette.MARKERS[number] * has_dots}
        axes.plot(places, q, **style, label=f"{drawn.letters[1]}, {shortened(action, 24)}")
    if is_terminal.any():
        ends = places[is_terminal], values[is_terminal]
        axes.plot(*ends, "s", color=palette.INK, markersize=6, label="terminal")
    for infinity, height, marker in (np.inf, 1, "^"), (-np.inf, 0, "v"):
        if len(at := places[values == infinity]):
            where: Any = {"transform": axes.get_xaxis_transform(), "clip_on": False}
            label = f"V = {wording.figure(infinity)}"
            axes.plot(at, [height] * len(at), marker, color=palette.INK, label=label, **where)
    axes.set_ylabel(drawn.word)
    axes.grid(axis="y")
    if len(axes.lines) > 1:
        legend_beside(axes)


def _policy(axes: Axes, solution: Solution, places: Array, choices: Array) -> None:
    """`places` has the place of each choice's state."""
    model = solution.model
    is_marked = marked_choices(solution)[choices]
    places, choices = places[is_marked], choices[is_marked]
    actions = model.action_of_choice[choices]
    is_main = actions == main_actions(solution)[model.graph.owners()[choices]]
    arguments = numeric_arguments(model)
    heights = actions if arguments is None else arguments[actions]
    size = float(np.clip(450 / (np.ptp(places) + 1 if len(places) else 1), 2.5, 9))
    look: dict[str, Any] = {"markersize": size, "rasterized": len(places) > _MOST_VECTORS}
    axes.plot(places[is_main], heights[is_main], "o", color=palette.BLUE, label="policy", **look)
    if not is_main.all():
        label = "as good" if solution.mode == "exact" else "too close to tell"
        label = label if solution.evaluated is None else "also taken"
        others = places[~is_main], heights[~is_main]
        axes.plot(*others, "D", color=palette.ORANGE, mfc="none", label=label, zorder=1, **look)
        legend_beside(axes)
    if arguments is None and len(model.actions) <= _MOST_NAMED_ACTIONS:
        names = [shortened(short_name(model, action), 20) for action in model.actions]
        axes.set_yticks(range(len(names)), names, size=13 if len(names) < 8 else 9)
        axes.set_ylim(-0.6, len(names) - 0.4)
    else:
        axes.yaxis.set_major_locator(
            MaxNLocator(5, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1)
        )
        axes.margins(y=0.12)
    is_numbered = arguments is None and len(model.actions) > _MOST_NAMED_ACTIONS
    axes.set_ylabel("action number" if is_numbered else action_title(model))
    axes.grid(axis="y")


@styled
def value_bars(solution: Solution) -> Plot:
    """The first states by index, each with its actions."""
    model, marks = solution.model, marked_choices(solution)
    positions = model.states.order[:MOST_BARS]
    notes = []
    for position in positions.tolist():
        taken = [str(model.action(x)) for x in model.graph.choices(position) if marks[x]]
        names = ", ".join(taken) if len(taken) < 3 else f"{taken[0]} and {len(taken) - 1} more"
        value = wording.entry(solution.V.vector, position)
        notes.append(f"{value}   {shortened(names or 'terminal', 32)}")
    rest = f"the first {len(positions)} of {model.state_count:,} states"
    below = [wording.setting_of(model), rest * (len(positions) < model.state_count)]
    title = wording.heading(model, wording.subject_of(solution))
    plot = new_plot(title, "; ".join(filter(None, below)), height=bars_height(len(positions)))
    axes = plot.subplots()
    draw_bars(axes, model, positions, solution.V.vector.floats[positions], notes, palette.BLUE)
    axes.set_xlabel(wording.value_word(model))
    return plot


def bars_height(count: int) -> float:
    return max(1.7 + 0.29 * count, 3.2)


def draw_bars(
    axes: Axes, model: Model, positions: Array, numbers: Array, notes: list[str], colour: Any
) -> None:
    """A bar per state, with its name on the left and its note on the right."""
    rows = np.arange(len(positions))
    axes.barh(rows, np.where(np.isfinite(numbers), numbers, 0), 0.66, color=colour)
    names = [shortened(name, 44) for name in model.states.names(positions)]
    axes.set_yticks(rows, names, size=12)
    axes.set_ylim(len(rows) - 0.4, -0.6)
    right = axes.secondary_yaxis("right")
    right.set_yticks(rows, notes, size=12)
    right.spines[:].set_visible(False)
    right.tick_params(length=0)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x")
