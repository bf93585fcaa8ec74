"""How an agent's estimate, its error and its returns approach the exact answer."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from mdpc.learning.learn import Learning
from mdpc.render import captions
from mdpc.render.numbers import typeset
from mdpc.render.plots import palette
from mdpc.render.plots.figures import Plot, new_plot, series_style, styled
from mdpc.solvers.solve import solve_model


@styled
def learning_curves(result: Learning) -> Plot:
    model, count = result.model, len(result.runs)
    seeds = f"mean and range of {count:,} seeds" if count > 1 else f"seed {result.runs[0].seed}"
    title = captions.heading(model, f"{result.kind.title} against the exact answer")
    plot = new_plot(title, f"{captions.setting_of(model)}; {seeds}", 13, 5.4)
    estimate, error, earned = plot.subplots(1, 3, sharex=True)
    _curves(estimate, result, {"start_estimate": "estimate"})
    steps, exact = np.transpose([(x.steps, x.start_exact) for x in result.curve])
    estimate.plot(steps, exact, color=palette.INK, linestyle="--", linewidth=1.5, label="exact")
    estimate.set_title(f"start {captions.value_word(model)}")
    _curves(error, result, {"weighted_error": "weighted by visits", "max_error": "largest"})
    error.set_title(f"error in {result.kind.learns.upper()}")
    sizes = np.array([(x.weighted_error, x.max_error) for run in result.runs for x in run.curve])
    if np.isfinite(sizes).all() and 0 < 30 * sizes.min() < sizes.max():
        error.set_yscale("log")
        error.yaxis.set(
            major_locator=LogLocator(numticks=7),
            major_formatter=FuncFormatter(lambda x, _: typeset(x)),
            minor_formatter=NullFormatter(),
        )
    else:
        error.set_ylim(bottom=0)
    returns = {"training_return": "in training"}
    if result.kind.goal != "policy":
        returns["greedy_return"] = "greedy, exactly"
    _curves(earned, result, returns)
    if result.kind.goal != "policy":
        optimum = result.answer if result.kind.goal != "epsilon-greedy" else solve_model(model)
        best = optimum.reported(optimum.start).floats[0]
        earned.axhline(best, color=palette.INK, linestyle=":", linewidth=1.5, label="optimum")
    earned.set_title("cost" if model.is_in_costs else "return")
    for axes in estimate, error, earned:
        axes.xaxis.set(
            major_locator=MaxNLocator(4, integer=True), major_formatter=EngFormatter(sep="")
        )
        axes.set_xlabel("steps")
        axes.set_xlim(left=0)
        axes.grid(axis="y")
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2))
    return plot


def _curves(axes: Axes, result: Learning, labels: dict[str, str]) -> None:
    """A gap stands for an infinite mean, as of a policy that never ends its episode."""
    steps = [point.steps for point in result.curve]
    for number, (name, label) in enumerate(labels.items()):
        runs = np.array([[getattr(point, name) for point in run.curve] for run in result.runs])
        label += " (gaps are infinite)" * bool(np.isinf(runs).any())
        runs[np.isinf(runs)] = np.nan
        style, marker = series_style(number), palette.MARKERS[number] * (len(steps) <= 25)
        axes.plot(steps, runs.mean(axis=0), **style, marker=marker, markersize=4, label=label)
        lowest, highest = runs.min(axis=0), runs.max(axis=0)
        axes.fill_between(steps, lowest, highest, color=style["color"], alpha=0.18, linewidth=0)
