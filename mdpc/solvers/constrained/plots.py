"""A frontier as a curve."""

from mdpc.base.numbers.numerals import to_float
from mdpc.render.columns import shortened
from mdpc.render.plots import palette
from mdpc.render.plots.figures import Plot, legend_beside, new_plot, series_style, styled
from mdpc.solvers.constrained.frontier import Frontier

_MOST_DOTTED = 40


@styled
def frontier_curve(frontier: Frontier) -> Plot:
    model, name = frontier.model, shortened(frontier.measure)
    plot = new_plot(f"The best {model.value_noun} for each total of {name}", "")
    axes = plot.subplots()
    totals, values = ([float(x) for x in each] for each in zip(*frontier.vertices, strict=True))
    marker = "o" if len(totals) <= _MOST_DOTTED else ""
    axes.plot(totals, values, **series_style(0), marker=marker, label="frontier")
    for requirement in model.requirements:
        if requirement.measure == frontier.measure:
            bound = to_float(requirement.bound)
            axes.axvline(bound, color=palette.SERIES[1], linestyle="--", label=str(requirement))
    axes.set(xlabel=f"total({name})", ylabel=f"start {model.value_noun}")
    axes.grid()
    if len(axes.lines) > 1:
        legend_beside(axes)
    return plot
