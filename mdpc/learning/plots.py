"""How an agent's estimate, its error and its returns approach the exact answer."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, FuncFormatter, LogLocator, MaxNLocator, NullFormatter
from numpy.typing import ArrayLike

from mdpc.learning.learn import Learning
from mdpc.learning.views import headline, panels_of
from mdpc.native.kernels import Array
from mdpc.render import captions
from mdpc.render.numbers import typeset
from mdpc.render.plots import palette
from mdpc.render.plots.figures import Plot, new_plot, series_style, styled
from mdpc.solvers.solve import solve_model

# Numbers that span this factor get a logarithmic axis.
_WIDE = 30


@styled
def learning_curves(result: Learning, only: str | None = None) -> Plot:
    """All the panels under one title, or `only` one of them, for a page that arranges them."""
    model, count = result.model, len(result.runs)
    if only is not None:
        plot, names = Plot(figsize=(5.6, 4.4), layout="constrained"), [only]
    else:
        seeds = f"mean and range of {count:,} seeds" if count > 1 else f"seed {result.runs[0].seed}"
        title = captions.heading(model, f"{result.kind.title}, {headline(result)}")
        names = panels_of(result)
        plot = new_plot(title, f"{captions.setting_of(model)}; {seeds}", 4.3 * len(names), 5.4)
    for axes, name in zip(plot.subplots(1, len(names), squeeze=False)[0], names, strict=True):
        _PANELS[name](axes, result)
        axes.xaxis.set(
            major_locator=MaxNLocator(4, integer=True), major_formatter=EngFormatter(sep="")
        )
        axes.set_xlabel("steps")
        axes.set_xlim(0, 1.04 * result.final.steps or 1)
        axes.grid(axis="y")
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=1 + (only is not None))
    return plot


def _estimate(axes: Axes, result: Learning) -> None:
    _curves(axes, result, {"start_estimate": "estimate"})
    steps, exact = np.transpose([(x.steps, x.start_exact) for x in result.curve])
    axes.plot(steps, exact, color=palette.INK, linestyle="--", linewidth=1.5, label="exact")
    axes.set_title(f"start {captions.value_word(result.model)}")
    _widen_near(axes, exact[-1])


def _error(axes: Axes, result: Learning) -> None:
    _curves(axes, result, {"weighted_error": "weighted by visits", "max_error": "largest"})
    axes.set_title(f"error in {result.kind.learns.upper()}")
    sizes = np.array([(x.weighted_error, x.max_error) for run in result.runs for x in run.curve])
    if np.isfinite(sizes).all() and 0 < _WIDE * sizes.min() < sizes.max():
        axes.set_yscale("log")
        axes.yaxis.set(
            major_locator=LogLocator(numticks=7),
            major_formatter=FuncFormatter(lambda x, _: typeset(x)),
            minor_formatter=NullFormatter(),
        )
    else:
        axes.set_ylim(bottom=0)


def _return(axes: Axes, result: Learning) -> None:
    model, best = result.model, result.final.start_exact
    returns = {"training_return": "in training"}
    if result.kind.goal != "policy":
        returns["greedy_return"] = "greedy, exactly"
    _curves(axes, result, returns)
    if result.kind.goal != "policy":
        optimum = (
            result.answer
            if result.kind.goal != "epsilon-greedy"
            else solve_model(model.fully_observed())
        )
        label = "optimum if the state were seen" if model.hides_state else "optimum"
        best = optimum.reported(optimum.start).floats[0]
        axes.axhline(best, color=palette.INK, linestyle=":", linewidth=1.5, label=label)
    axes.set_title("cost" if model.is_in_costs else "return")
    _widen_near(axes, best)


def _regret(axes: Axes, result: Learning) -> None:
    """A line for each seed. Zero and infinity have levels of their own, below and above a
    logarithmic scale, so that only an optimal policy lies on "optimal"."""
    regrets = np.array([[point.regret for point in run.curve] for run in result.runs])
    logs = np.log10(regrets, out=np.full(regrets.shape, np.nan), where=regrets > 0)
    finite = logs[np.isfinite(logs)]
    low, high = (math.floor(finite.min()), math.ceil(finite.max())) if len(finite) else (0, 0)
    stride = 1 + (high - low) // 6
    levels = {x: typeset(10.0**x) for x in range(low, high + 1, stride)}
    levels[low - stride] = "optimal"
    logs[regrets == 0] = low - stride
    if np.isinf(regrets).any():
        logs[np.isinf(regrets)], levels[high + stride] = high + stride, "∞"
    for nth, (run, heights) in enumerate(zip(result.runs, logs, strict=True)):
        steps, label = [point.steps for point in run.curve], None if nth else "each seed"
        axes.plot(steps, heights, ".-", color=palette.BLUE, alpha=0.6, linewidth=1.4, label=label)
    axes.axhline(low - stride, color=palette.INK, linestyle=":", linewidth=1.5)
    axes.set_yticks(list(levels), list(levels.values()))
    axes.set_ylim(low - 1.3 * stride, max(high, *levels) + 0.3 * stride)
    axes.set_title("regret of the greedy policy")


_PANELS = {"estimate": _estimate, "error": _error, "return": _return, "regret": _regret}


def _widen_near(axes: Axes, target: float) -> None:
    """Where some points are very far from the target, the axis is logarithmic in the distance
    from it, so that near misses stay visible."""
    low, high = axes.dataLim.intervaly
    unit = abs(target) / 10 or 0.1
    if not (math.isfinite(target) and _WIDE * 10 * unit < high - low < math.inf):
        return

    def stretched(height: ArrayLike) -> Array:
        return np.asarray(np.arcsinh((np.asarray(height) - target) / unit))

    def restored(place: ArrayLike) -> Array:
        return np.asarray(target + unit * np.sinh(place))

    axes.set_yscale("function", functions=(stretched, restored))
    bottom, top = stretched([min(low, target), max(high, target)])
    places = np.arange(-40, 41) * (top - bottom) / 5
    ticks = [float(f"{x:.2g}") for x in restored(places[(bottom <= places) & (places <= top)])]
    axes.set_yticks(ticks, list(map(typeset, ticks)))
    axes.set_ylim(*restored([bottom - 0.4, top + 0.4]))
    axes.set_title(f"{axes.get_title()} (logarithmic)")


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
