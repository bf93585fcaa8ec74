"""A solution, or an agent's errors, as curves, bars or a heat map. This loads matplotlib."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Normalize, to_rgba
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from mdpc.model.graph import entries_of_rows, row_of_entries
from mdpc.model.model import Model
from mdpc.native.kernels import Array
from mdpc.render import captions
from mdpc.render.captions import value_word
from mdpc.render.columns import shortened
from mdpc.render.grid import Plane, natural_dimensions, plane_of, short_name
from mdpc.render.numbers import equation, typeset
from mdpc.render.plots import palette
from mdpc.render.plots.canvas import (
    ARROWED_CELL,
    NUMBERED_CELL,
    Canvas,
    cell_texts,
    set_ticks,
    size_of,
)
from mdpc.render.plots.figures import Plot, Style, legend_beside, new_plot, series_style, styled
from mdpc.solvers.comparison import Comparison
from mdpc.solvers.solution import Solution
from mdpc.solvers.views.numbers import for_pictures
from mdpc.solvers.views.selection import MOST_BARS, likely_choices, main_actions, marked_choices

_MOST_Q_CURVES, _MOST_DOTTED, _MOST_NAMED_ACTIONS, _MOST_VECTORS = 5, 30, 12, 3_000
_MOST_ERROR_BARS = 16
_SUBOPTIMAL = "the greedy action is not a best one"


class _Drawn(NamedTuple):
    """The numbers to draw, by position and by choice, with their name and their two letters."""

    v: Array
    q: Array
    word: str
    letters: str = "VQ"
    note: str = ""


@styled
def value_curves(solution: Solution, plane: Plane) -> Plot:
    model = solution.model
    drawn = _drawn_values(solution)
    notes = [captions.setting_of(model), drawn.note, plane.held]
    title = captions.heading(model, _subject(solution))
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
    drawn: _Drawn,
    places: Array,
    positions: Array,
    offered: tuple[Array, Array],
) -> None:
    owners, choices = offered
    is_terminal, values = model.graph.is_terminal()[positions], drawn.v[positions]
    has_dots = len(places) <= _MOST_DOTTED
    dots: Style = {"marker": "o", "markersize": 7} if has_dots else {}
    has_q = 1 < len(model.actions) <= _MOST_Q_CURVES
    band: Style = {"color": "#B8B8B8", "linewidth": 9, "solid_capstyle": "round"}
    look = band if has_q else dict(dots, color=palette.BLUE)
    finite = np.where(is_terminal | np.isinf(values), np.nan, values)
    axes.plot(places, finite, **look, label=drawn.letters[0])
    for number, action in enumerate(model.actions if has_q else ()):
        q, own = np.full(len(places), np.nan), model.action_of_choice[choices] == number
        q[owners[own]] = drawn.q[choices[own]]
        style = series_style(number) | dots
        style["marker"] = palette.MARKERS[number] * has_dots
        axes.plot(places, q, **style, label=f"{drawn.letters[1]}, {shortened(action, 24)}")
    if is_terminal.any():
        ends = places[is_terminal], values[is_terminal]
        axes.plot(*ends, "s", color=palette.INK, markersize=6, label="terminal")
    for infinity, height, marker in (np.inf, 1, "^"), (-np.inf, 0, "v"):
        if len(at := places[values == infinity]):
            where: Style = {"transform": axes.get_xaxis_transform(), "clip_on": False}
            label = f"V = {typeset(infinity)}"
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
    arguments = _numeric_arguments(model)
    heights = actions if arguments is None else arguments[actions]
    size = float(np.clip(450 / (np.ptp(places) + 1 if len(places) else 1), 2.5, 9))
    look: Style = {"markersize": size, "rasterized": len(places) > _MOST_VECTORS}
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
    axes.set_ylabel("action number" if is_numbered else _action_title(model))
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
        value = for_pictures(solution.V.vector, position)
        notes.append(f"{value}   {shortened(names or 'terminal', 32)}")
    rest = f"the first {len(positions)} of {model.state_count:,} states"
    below = [captions.setting_of(model), rest * (len(positions) < model.state_count)]
    title = captions.heading(model, _subject(solution))
    plot = new_plot(title, "; ".join(filter(None, below)), height=_bars_height(len(positions)))
    axes = plot.subplots()
    _draw_bars(axes, model, positions, solution.V.vector.floats[positions], notes, palette.BLUE)
    axes.set_xlabel(captions.value_word(model))
    return plot


def _bars_height(count: int) -> float:
    return max(1.7 + 0.29 * count, 3.2)


def _draw_bars(
    axes: Axes,
    model: Model,
    positions: Array,
    numbers: Array,
    notes: list[str],
    colour: str | list[str],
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


def _subject(solution: Solution) -> str:
    word = value_word(solution.model)
    subject = (
        f"optimal {word} and policy" if solution.evaluated is None else f"{word} of the policy"
    )
    if solution.is_soft_optimum:
        subject = f"soft optimal {word} and policy"
    return subject + ("" if solution.step is None else f" at step {solution.step:,}")


@styled
def value_map(solution: Solution, plane: Plane) -> Plot:
    model = solution.model
    width, height = size_of(plane)
    cell = 72 * min(width / plane.position.shape[1], height / plane.position.shape[0])
    has_arrows = plane.moves is not None and cell >= ARROWED_CELL
    has_choice = len(model.actions) > 1 and model.graph.choice_count > 0
    panels = 1 if has_arrows or not has_choice else 2
    width, height = inches = size_of(plane, panels)
    is_terminal, drawn = model.graph.is_terminal(), _drawn_values(solution)
    values = drawn.v
    starts = model.start.graph.successor
    notes = [captions.setting_of(model), drawn.note, plane.held]
    notes += ["the start is framed"] * bool(len(starts) == 1 and starts[0] in plane.position)
    shown = plane.position[plane.position >= 0]
    notes += ["grey is terminal"] * bool(is_terminal[shown].any())
    notes += ["grey is infinite"] * bool(np.isinf(values[shown]).any())
    notes += ["white is not reached"] * bool((plane.position < 0).any())
    has_rare = not np.array_equal(likely_choices(solution), marked_choices(solution))
    notes += ["rare actions are left out"] * has_rare
    title = captions.heading(model, _subject(solution))
    size = max(panels * (width + 2.2), 7.5), height + 1.8 + 0.4 * has_arrows
    plot = new_plot(title, "; ".join(filter(None, notes)), *size)
    canvas, *beside = (Canvas(x, plane, inches) for x in plot.subplots(1, panels, squeeze=False)[0])
    canvas.shade(values, is_terminal, "cividis", drawn.word)
    is_numbered = canvas.cell >= NUMBERED_CELL
    if is_numbered:
        canvas.write(cell_texts(values, shown, is_terminal), 0.62 if has_arrows else 0.85)
    if has_arrows:
        _arrows(canvas, solution, *((0.335, 0.475) if is_numbered else (0, 0.45)))
        plot.supxlabel(plane.key(model), size=12)
    for other in beside:
        _policy_map(other, solution)
    if len(starts) == 1:
        canvas.frame(int(starts[0]), palette.VERMILION)
    return plot


def _arrows(canvas: Canvas, solution: Solution, start: float, end: float) -> None:
    model, plane = solution.model, canvas.plane
    assert plane.moves is not None
    cell_of = np.zeros((model.state_count, 2), int)
    cell_of[plane.position[plane.position >= 0]] = np.argwhere(plane.position >= 0)
    choices = np.flatnonzero(likely_choices(solution))
    steps = plane.moves[model.action_of_choice[choices]]
    canvas.arrows(cell_of[model.graph.owners()[choices]], steps, start, end)


def _policy_map(canvas: Canvas, solution: Solution) -> None:
    model, plane = solution.model, canvas.plane
    cells = plane.gather(main_actions(solution), -1)
    used = np.unique(cells[cells >= 0]).tolist()
    colours = np.tile(to_rgba(palette.PALE_GREY), (len(model.actions) + 1, 1))
    arguments = _numeric_arguments(model)
    if arguments is None and len(used) <= len(palette.SERIES):
        colours[used] = np.reshape([to_rgba(x) for x in palette.SERIES[: len(used)]], (-1, 4))
        names = [shortened(short_name(model, model.actions[x]), 20) for x in used]
        initials = [name[:1].upper() for name in names]
        letters = initials if len(set(initials)) == len(initials) else list("ABCDEFGH")
        keys = dict(zip(used, letters * (canvas.cell >= ARROWED_CELL), strict=False))
        handles = [
            Patch(color=colours[x], label=f"{keys[x]}  {name}" if keys else name)
            for x, name in zip(used, names, strict=True)
        ]
        if handles:
            legend_beside(canvas.axes, _action_title(model), handles)
    else:
        levels = np.arange(len(model.actions)) if arguments is None else arguments
        low, high = levels[used or [0]].min(), levels[used or [0]].max()
        reach = max(-low, high)
        scale = Normalize(-reach, reach) if low < 0 < high else Normalize(low, max(high, low + 1))
        kind = "PuOr_r" if low < 0 < high else "viridis"
        colours[:-1] = colormaps[kind](scale(levels))
        label = "action number" if arguments is None else _action_title(model)
        canvas.add_bar(scale, kind, label)
        keys = {x: typeset(levels[x]) for x in used if canvas.cell >= ARROWED_CELL}
    painted = colours[cells]
    painted[plane.position < 0] = to_rgba("white")
    canvas.paint(painted)
    if keys:
        canvas.write([keys.get(action, "") for action in main_actions(solution).tolist()])


def _drawn_values(solution: Solution) -> _Drawn:
    """An average reward that is the same everywhere would draw nothing, so its bias is drawn."""
    values, model = solution.V.vector, solution.model
    word, gains = captions.value_word(model), values.floats
    if solution.relative is None or np.ptp(gains) > 1e-5 * np.abs(gains).max():
        return _Drawn(gains, solution.Q.vector.floats, word)
    v, q = (solution.reported(part).floats for part in solution.relative)
    return _Drawn(v, q, "bias", "hh", equation(word, for_pictures(values, 0)))


def _numeric_arguments(model: Model) -> Array | None:
    """Each action's argument, if all are like `stake(3)`."""
    try:
        names = [short_name(model, action) for action in model.actions]
        is_family = names != list(map(str, model.actions))
        return np.array([int(name) for name in names], float) if is_family else None
    except ValueError:
        return None


def _action_title(model: Model) -> str:
    first = model.actions[0]
    is_family = short_name(model, first) != str(first)
    return shortened(str(first).partition("(")[0], 20) if is_family else "action"


@styled
def error_map(comparison: Comparison, axes: Sequence[str] = (), through: int | None = None) -> Plot:
    """Where an agent's table is wrong: over a plane, along a variable, or in the worst states."""
    answer, errors, suboptimal = comparison.answer, comparison.errors(), comparison.suboptimal()
    subject = "each state's worst error in Q" if comparison.per_action else "error in V"
    subject += "" if answer.step is None else f" at step {answer.step:,}"
    title = captions.heading(answer.model, subject)
    if not (axes or natural_dimensions(answer.model)):
        return _error_bars(comparison, errors, suboptimal, title)
    plane = plane_of(answer.model, axes or natural_dimensions(answer.model), through)
    return (_error_line if len(plane.axes) == 1 else _error_plane)(plane, errors, suboptimal, title)


def _error_plane(plane: Plane, errors: Array, suboptimal: Array, title: str) -> Plot:
    shown, inches = plane.position[plane.position >= 0], size_of(plane)
    notes = [plane.held, f"× where {_SUBOPTIMAL}" * bool(suboptimal[shown].any())]
    notes += ["grey has no finite entry"] * (not np.isfinite(errors[shown]).all())
    plot = new_plot(
        title, "; ".join(filter(None, notes)), max(inches[0] + 2.4, 7.5), inches[1] + 1.8
    )
    canvas = Canvas(plot.subplots(), plane, inches)
    reach = float(np.abs(errors[shown][np.isfinite(errors[shown])]).max(initial=0)) or 1.0
    canvas.shade(errors, np.isnan(errors), "RdBu_r", "agent − exact", reach)
    is_numbered = canvas.cell >= NUMBERED_CELL
    if is_numbered:
        canvas.write(cell_texts(errors, shown, np.isnan(errors)), 0.8)
    canvas.cross(np.argwhere(plane.gather(suboptimal, False)), in_corner=is_numbered)
    return plot


def _error_line(plane: Plane, errors: Array, suboptimal: Array, title: str) -> Plot:
    plot = new_plot(title, plane.held, height=5)
    axes, heights = plot.subplots(), plane.gather(errors)
    places = np.arange(len(heights))
    axes.axhline(0, color=palette.GREY, linewidth=1)
    axes.plot(places, heights, color=palette.BLUE, marker="o" * (len(places) <= 120), markersize=4)
    if (marked := plane.gather(suboptimal, False)).any():
        label = "not a best action"
        axes.plot(places[marked], heights[marked], "X", color=palette.VERMILION, ms=8, label=label)
        legend_beside(axes)
    set_ticks(axes.xaxis, plane.axes[0], 14)
    axes.set_ylabel("agent − exact")
    axes.grid(axis="y")
    return plot


def _error_bars(comparison: Comparison, errors: Array, suboptimal: Array, title: str) -> Plot:
    model = comparison.answer.model
    acting = np.flatnonzero(~model.graph.is_terminal())
    worst = acting[np.argsort(-np.abs(errors[acting]), kind="stable")[:_MOST_ERROR_BARS]]
    notes = [f"the worst {len(worst)} of {len(acting):,} states"] * (len(worst) < len(acting))
    notes += [f"× where {_SUBOPTIMAL}"] * bool(suboptimal[worst].any())
    plot = new_plot(title, "; ".join(notes), height=_bars_height(len(worst)))
    texts = [
        "no entry"
        if np.isnan(errors[at])
        else typeset(errors[at], 3) + "  ×" * bool(suboptimal[at])
        for at in worst
    ]
    colours = np.where(errors[worst] > 0, palette.VERMILION, palette.BLUE).tolist()
    axes = plot.subplots()
    _draw_bars(axes, model, worst, errors[worst], texts, colours or palette.BLUE)
    axes.axvline(0, color=palette.GREY, linewidth=1)
    axes.set_xlabel("agent − exact")
    return plot
