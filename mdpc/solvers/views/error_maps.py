"""Where an agent's table is wrong: over a plane, along a variable, or in the worst states."""

from collections.abc import Sequence

import numpy as np

from mdpc.native.kernels import Array
from mdpc.render import captions
from mdpc.render.grid import Plane, natural_dimensions, plane_of
from mdpc.render.numbers import typeset
from mdpc.render.plots import palette
from mdpc.render.plots.canvas import NUMBERED_CELL, Canvas, cell_texts, set_ticks, size_of
from mdpc.render.plots.figures import Plot, legend_beside, new_plot, styled
from mdpc.solvers.comparison import Comparison
from mdpc.solvers.views.plots import bars_height, draw_bars

_MOST_BARS = 16
_SUBOPTIMAL = "the greedy action is not a best one"


@styled
def error_map(comparison: Comparison, axes: Sequence[str] = (), through: int | None = None) -> Plot:
    answer, errors, suboptimal = comparison.answer, comparison.errors(), comparison.suboptimal()
    subject = "each state's worst error in Q" if comparison.per_action else "error in V"
    subject += "" if answer.step is None else f" at step {answer.step:,}"
    title = captions.heading(answer.model, subject)
    if not (axes or natural_dimensions(answer.model)):
        return _bars(comparison, errors, suboptimal, title)
    plane = plane_of(answer.model, axes or natural_dimensions(answer.model), through)
    return (_line if len(plane.axes) == 1 else _map)(plane, errors, suboptimal, title)


def _map(plane: Plane, errors: Array, suboptimal: Array, title: str) -> Plot:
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


def _line(plane: Plane, errors: Array, suboptimal: Array, title: str) -> Plot:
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


def _bars(comparison: Comparison, errors: Array, suboptimal: Array, title: str) -> Plot:
    model = comparison.answer.model
    acting = np.flatnonzero(~model.graph.is_terminal())
    worst = acting[np.argsort(-np.abs(errors[acting]), kind="stable")[:_MOST_BARS]]
    notes = [f"the worst {len(worst)} of {len(acting):,} states"] * (len(worst) < len(acting))
    notes += [f"× where {_SUBOPTIMAL}"] * bool(suboptimal[worst].any())
    plot = new_plot(title, "; ".join(notes), height=bars_height(len(worst)))
    texts = [
        "no entry"
        if np.isnan(errors[at])
        else typeset(errors[at], 3) + "  ×" * bool(suboptimal[at])
        for at in worst
    ]
    colours = np.where(errors[worst] > 0, palette.VERMILION, palette.BLUE).tolist()
    axes = plot.subplots()
    draw_bars(axes, model, worst, errors[worst], texts, colours or palette.BLUE)
    axes.axvline(0, color=palette.GREY, linewidth=1)
    axes.set_xlabel("agent − exact")
    return plot
