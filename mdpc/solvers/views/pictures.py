"""Chooses the picture that suits a solution, and draws it."""

from mdpc.base.diagnostics import SpecError
from mdpc.render.blocks import Picture
from mdpc.render.document import Focus, require_matplotlib
from mdpc.render.grid import natural_dimensions, plane_of, shape_in
from mdpc.solvers.comparison import Comparison
from mdpc.solvers.solution import Solution
from mdpc.solvers.views import graph
from mdpc.solvers.views.selection import MOST_BARS, locate

_MOST_DRAWN_BRANCHES = 300


def natural_kind(solution: Solution, focus: Focus) -> str:
    """One of "graph", "bars", "curves" and "heatmap": whichever shows most of this model."""
    model, (state, depth, axes, _) = solution.model, focus
    if axes and depth is None:
        return "curves" if len(axes) == 1 and not shape_in(axes) else "heatmap"
    if state is not None or depth is not None:
        return "graph"
    dimensions, is_few = natural_dimensions(model), model.state_count <= MOST_BARS
    if dimensions and not (model.states.is_counted and is_few):
        return "curves" if dimensions == 1 else "heatmap"
    return "bars" if is_few and not graph.fits_a_slide(model) else "graph"


def picture_of(solution: Solution, kind: str | None, focus: Focus) -> Picture:
    """A graph that is asked for is drawn whole up to a larger size than one that is chosen."""
    most = graph.MOST_BRANCHES if focus.is_source else _MOST_DRAWN_BRANCHES if kind else 0
    kind, axes = kind or natural_kind(solution, focus), focus.axes
    if kind == "q":
        raise SpecError("Q against a parameter needs a solution that is symbolic in just one")
    if kind == "graph":
        return graph_of(solution, focus, most)
    require_matplotlib()
    from mdpc.solvers.views.plots import value_bars, value_curves, value_map

    if kind == "bars":
        return value_bars(solution)
    dimensions = 1 if kind == "curves" else 2
    if axes and len(shape_in(axes) or axes) != dimensions:
        wanted = "curves take one variable" if dimensions == 1 else "a heat map takes two variables"
        raise SpecError(wanted)
    through = None if focus.state is None else locate(solution, focus.state)
    plane = plane_of(solution.model, axes or dimensions, through)
    return (value_curves if dimensions == 1 else value_map)(solution, plane)


def graph_of(solution: Solution, focus: Focus, most_branches: int = 0) -> Picture:
    """The whole graph if it fits a slide or has at most so many branches, and else a part."""
    model, (state, depth, *_) = solution.model, focus
    fits = graph.fits_a_slide(model) or len(model.graph.successor) <= most_branches
    if fits and state is None and depth is None:
        return graph.whole_graph(model, solution)
    return graph.neighbourhood(solution, locate(solution, state), 1 if depth is None else depth)


def error_picture(comparison: Comparison, focus: Focus) -> Picture:
    require_matplotlib()
    from mdpc.solvers.views.plots import error_map

    through = None if focus.state is None else locate(comparison.answer, focus.state)
    return error_map(comparison, focus.axes, through)
