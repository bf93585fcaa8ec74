"""Draws a regulator's V and its policy, along one variable or over two."""

import numpy as np

from mdpc.base.arguments import one_of
from mdpc.base.diagnostics import SpecError
from mdpc.control.matrices import floats
from mdpc.control.solution import ControlSolution
from mdpc.native.kernels import Array
from mdpc.render import captions
from mdpc.render.document import Focus
from mdpc.render.plots import palette
from mdpc.render.plots.figures import Plot, legend_beside, new_plot, series_style, styled

_POINTS, _MOST_MAPS, _FOLLOWED_STEPS = 101, 2, 100


def _mean_path(solution: ControlSolution, first: Array) -> Array:
    """Where this step's policy and dynamics take (x, 1), which is the range to draw."""
    model, path = solution.model, [first]
    if solution.step != model.horizon:
        lifted = np.vstack([np.eye(len(first)), floats(solution.backup.policy.gain)])
        loop = floats(solution.regulator.stage(solution.step).dynamics) @ lifted
        is_stable = np.abs(np.linalg.eigvals(loop[:-1, :-1])).max() < 1
        for _ in range(_FOLLOWED_STEPS if is_stable else 1):
            path.append(loop @ path[-1])
    return np.array(path)


@styled
def draw(solution: ControlSolution, kind: str | None, focus: Focus) -> Plot:
    """The other variables are held at `focus.state`, or else at the mean start."""
    system, model, regulator = solution.system, solution.model, solution.regulator
    names = [system.names[slot] for slot in regulator.slots]
    count = {"curves": 1, "heatmap": 2}.get(kind or "", len(focus.axes) or min(len(names), 2))
    axes = [names.index(one_of("an axis", x, names)) for x in focus.axes or names[:count]]
    if len(set(axes)) != count or count > 2 or focus.depth is not None:
        raise SpecError("curves run along one variable and a heatmap over two, with no depth")
    moments = floats(regulator.start)
    center = moments[-1].copy()
    if focus.state is not None:
        center[:-1] = floats(np.array(solution.read_state(focus.state), object))
    path = _mean_path(solution, center)
    deviations = np.sqrt(np.maximum(np.diagonal(moments) - moments[-1] ** 2, 0))
    reach = 1.5 * np.abs(path - path[-1]).max(axis=0) + 2 * deviations
    line = np.linspace(-1, 1, _POINTS)
    grids = np.meshgrid(*(path[-1, at] + line * (reach[at] or 1) for at in axes))
    points = np.tile(center, (*grids[0].shape, 1))
    points[..., axes] = np.stack(grids, axis=-1)
    values = np.einsum("...i,ij,...j", points, floats(solution.form), points)
    acts = solution.step != model.horizon and bool(system.arguments)
    actions = np.moveaxis(points @ floats(solution.backup.policy.gain).T, -1, 0) if acts else []
    arguments = [x.name for x in system.arguments] if acts else []

    held = [f"{x} = {center[at]:.4g}" for at, x in enumerate(names) if at not in axes]
    step = [f"step {solution.step}"] * bool(model.horizon)
    subtitle = ", ".join(filter(None, [captions.setting_of(model), *step, *held[:4]]))
    subject = "optimal " * (solution.given is None) + f"{model.value_noun} and policy"
    plot = new_plot(captions.heading(model, subject), subtitle, 11, 4.8)
    if count == 2:
        maps = [("V", values), *list(zip(arguments, actions, strict=True))[:_MOST_MAPS]]
        for at, (panel, (name, numbers)) in enumerate(
            zip(plot.subplots(1, len(maps), squeeze=False)[0], maps, strict=True)
        ):
            shading = panel.contourf(*grids, numbers, 14, cmap="cividis" if at else "viridis")
            plot.colorbar(shading, ax=panel)
            panel.set(title=name, xlabel=names[axes[0]], ylabel=names[axes[1]])
        return plot
    left, *rest = plot.subplots(1, 1 + acts, squeeze=False)[0]
    left.plot(grids[0], values, color=palette.BLUE)
    left.set(xlabel=names[axes[0]], title="V")
    for right in rest:
        deviations = np.sqrt(np.diagonal(solution.covariance))
        for at, (name, mean) in enumerate(zip(arguments, actions, strict=True)):
            [curve] = right.plot(grids[0], mean, label=name, **series_style(at))
            band = mean - deviations[at], mean + deviations[at]
            right.fill_between(grids[0], *band, color=curve.get_color(), alpha=0.2, linewidth=0)
        title = "action" + ", ± one standard deviation" * bool(deviations.any())
        right.set(xlabel=names[axes[0]], title=title)
        legend_beside(right)
    for panel in left, *rest:
        panel.grid()
    return plot
