"""A number per state as a heat map, and a policy as arrows on it or as a map beside it."""

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import Normalize, to_rgba
from matplotlib.patches import Patch

from mdpc.render.columns import shortened
from mdpc.render.grid import short_name
from mdpc.render.plots import palette
from mdpc.render.plots.canvas import ARROWED_CELL, NUMBERED_CELL, Canvas, cell_texts, size_of
from mdpc.render.plots.figures import Plot, legend_beside, new_plot, styled
from mdpc.render.plots.planes import Plane
from mdpc.solvers.solution import Solution
from mdpc.solvers.views.marks import (
    action_title,
    drawn_values,
    likely_choices,
    main_actions,
    marked_choices,
    numeric_arguments,
)
from mdpc.visualization import wording


@styled
def value_map(solution: Solution, plane: Plane) -> Plot:
    model = solution.model
    width, height = size_of(plane)
    cell = 72 * min(width / plane.position.shape[1], height / plane.position.shape[0])
    has_arrows = plane.drift is not None and cell >= ARROWED_CELL
    has_choice = len(model.actions) > 1 and model.graph.choice_count > 0
    panels = 1 if has_arrows or not has_choice else 2
    width, height = inches = size_of(plane, panels)
    is_terminal, drawn = model.graph.is_terminal(), drawn_values(solution)
    values = drawn.v
    starts = model.start.graph.successor
    notes = [wording.setting_of(model), drawn.note, plane.held]
    notes += ["the start is framed"] * bool(len(starts) == 1 and starts[0] in plane.position)
    shown = plane.position[plane.position >= 0]
    notes += ["grey is terminal"] * bool(is_terminal[shown].any())
    notes += ["grey is infinite"] * bool(np.isinf(values[shown]).any())
    notes += ["white is not reached"] * bool((plane.position < 0).any())
    has_rare = not np.array_equal(likely_choices(solution), marked_choices(solution))
    notes += ["rare actions are left out"] * has_rare
    title = wording.heading(model, wording.subject_of(solution))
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
    assert plane.drift is not None
    cell_of = np.zeros((model.state_count, 2), int)
    cell_of[plane.position[plane.position >= 0]] = np.argwhere(plane.position >= 0)
    choices = np.flatnonzero(likely_choices(solution))
    steps = plane.drift[model.action_of_choice[choices]]
    canvas.point(cell_of[model.graph.owners()[choices]], steps, start, end)


def _policy_map(canvas: Canvas, solution: Solution) -> None:
    model, plane = solution.model, canvas.plane
    cells = plane.spread(main_actions(solution), -1)
    used = np.unique(cells[cells >= 0]).tolist()
    colours = np.tile(to_rgba(palette.PALE_GREY), (len(model.actions) + 1, 1))
    arguments = numeric_arguments(model)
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
            legend_beside(canvas.axes, action_title(model), handles)
    else:
        levels = np.arange(len(model.actions)) if arguments is None else arguments
        low, high = levels[used or [0]].min(), levels[used or [0]].max()
        reach = max(-low, high)
        scale = Normalize(-reach, reach) if low < 0 < high else Normalize(low, max(high, low + 1))
        kind = "PuOr_r" if low < 0 < high else "viridis"
        colours[:-1] = colormaps[kind](scale(levels))
        label = "action number" if arguments is None else action_title(model)
        canvas.add_bar(scale, kind, label)
        keys = {x: wording.figure(levels[x]) for x in used if canvas.cell >= ARROWED_CELL}
    painted = colours[cells]
    painted[plane.position < 0] = to_rgba("white")
    canvas.paint(painted)
    if keys:
        canvas.write([keys.get(action, "") for action in main_actions(solution).tolist()])
