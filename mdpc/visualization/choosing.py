"""Picks the picture that suits a model, or checks the one that is asked for."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

from mdpc.base.arguments import require
from mdpc.base.diagnostics import SpecError
from mdpc.base.files import PathLike
from mdpc.render.grid import natural_dimensions, plane_of, shape_in
from mdpc.solvers.solution import Solution
from mdpc.solvers.views import graph
from mdpc.solvers.views.marks import locate
from mdpc.symbolic.solution import SymbolicSolution

if TYPE_CHECKING:
    from mdpc.render.plots.figures import Plot

_MOST_BARS = 32


class Picture(Protocol):
    """A matplotlib Figure or a Diagram. Either shows itself in a notebook."""

    def render(self, kind: str) -> bytes: ...

    def save(self, path: PathLike) -> None: ...


def natural_kind(solution: Solution, state: object = None, axes: Sequence[str] = ()) -> str:
    model = solution.model
    if axes:
        return "curves" if len(axes) == 1 and not shape_in(axes) else "heatmap"
    if state is not None:
        return "graph"
    dimensions = natural_dimensions(model)
    if dimensions and not (model.states.is_counted and model.state_count <= _MOST_BARS):
        return "curves" if dimensions == 1 else "heatmap"
    return (
        "bars"
        if not graph.fits_a_slide(solution.model) and model.state_count <= _MOST_BARS
        else "graph"
    )


def picture_of(
    solution: Solution,
    kind: str,
    state: object = None,
    depth: int | None = None,
    axes: Sequence[str] = (),
    *,
    most_branches: int = 0,
) -> Picture:
    """A graph of up to `most_branches` is drawn whole even if it is too large for a slide."""
    if kind == "graph":
        is_small = len(solution.model.graph.successor) <= most_branches
        fits = graph.fits_a_slide(solution.model) or is_small
        if state is None and depth is None and fits:
            return graph.whole_graph(solution.model, solution)
        return graph.neighbourhood(solution, locate(solution, state), 1 if depth is None else depth)
    require("matplotlib", "plot", "a picture")
    from mdpc.solvers.views.plots import value_bars, value_curves, value_map

    if kind == "bars":
        return value_bars(solution)
    dimensions = 1 if kind == "curves" else 2
    if axes and len(shape_in(axes) or axes) != dimensions:
        wanted = "curves take one variable" if dimensions == 1 else "a heat map takes two variables"
        raise SpecError(wanted)
    through = None if state is None else locate(solution, state)
    plane = plane_of(solution.model, axes or dimensions, through)
    return (value_curves if dimensions == 1 else value_map)(solution, plane)


def q_picture(solution: SymbolicSolution, position: int) -> "Plot":
    require("matplotlib", "plot", "a picture")
    from mdpc.symbolic.plots import q_curves

    return q_curves(solution, position)
