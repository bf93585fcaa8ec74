"""A sweep as curves: against one swept name, with a curve for each value of the others."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter

from mdpc.base.diagnostics import Diagnostic, SpecError
from mdpc.render.columns import shortened
from mdpc.render.numbers import typeset
from mdpc.render.plots import palette
from mdpc.render.plots.figures import Plot, Style, legend_beside, new_plot, series_style, styled
from mdpc.sweeps.axes import Setting
from mdpc.sweeps.sweep import Point, Sweep

_MOST_CURVES, _MOST_NAMED, _MOST_DOTTED = 500, 12, 30


@styled
def sweep_curves(sweep: Sweep) -> Plot:
    solved = [point for point in sweep if point.error is None]
    if not solved:
        raise SpecError("every point of this sweep failed, so there is nothing to draw")
    axis = {name: {x.at[name].text: x.at[name] for x in sweep} for name in sweep.names}
    name = max(sweep.names, key=lambda x: (len(axis[x]), -sweep.names.index(x)))
    curves: dict[str, dict[str, float]] = {}
    for point in solved:
        others = [
            f"{x} = {point.at[x].text}" for x in sweep.names if x != name and len(axis[x]) > 1
        ]
        for own, value in _entries(point, sweep.has_states).items():
            label = ", ".join(filter(None, [own, *others]))
            curves.setdefault(label, {})[point.at[name].text] = value
        if len(curves) > _MOST_CURVES:
            message = f"this sweep has over {_MOST_CURVES} curves, too many to draw"
            raise SpecError(Diagnostic(message, notes=("write a .csv, or ask for fewer states",)))
    word = solved[0].solved.noun
    word = word if sweep.has_states else f"start {word}"
    notes = [f"{x} = {next(iter(axis[x]))}" for x in sweep.names if x != name and len(axis[x]) == 1]
    infinite = sum(int(np.isinf(list(curve.values())).sum()) for curve in curves.values())
    notes += [f"{count:,} {what}" for count, what in _gaps(sweep, infinite) if count]
    plot = new_plot(f"{word.capitalize()} against {shortened(name)}", "; ".join(notes))
    axes = plot.subplots()
    places = _place(axes, axis[name])
    for number, (label, curve) in enumerate(curves.items()):
        heights = [curve.get(text, np.nan) for text in places]
        style = _style(number, len(curves), len(places))
        is_named = len(curves) <= _MOST_NAMED or number in np.linspace(
            0, len(curves) - 1, 8, dtype=int
        )
        axes.plot(
            list(places.values()), heights, **style, label=shortened(label, 40) * is_named or None
        )
    axes.set(xlabel=shortened(name), ylabel=word)
    axes.grid()
    if len(curves) > 1:
        legend_beside(axes)
    return plot


def _gaps(sweep: Sweep, infinite: int) -> list[tuple[int, str]]:
    return [(len(sweep.failures), "failed, and left out"), (infinite, "infinite, and left out")]


def _entries(point: Point, has_states: bool) -> dict[str, float]:
    """The start value, one state's Q, or several states' V."""
    states = point.solved.states
    if not has_states:
        return {"": float(point.solved.start.value)}
    if len(states) == 1 and states[0].q:
        return {f"Q({states[0].state}, {action})": q.value for action, q in states[0].q}
    return {f"V({result.state})": result.v.value for result in states}


def _place(axes: Axes, settings: dict[str, Setting]) -> dict[str, float]:
    """Where each value goes on the horizontal axis, from left to right."""
    if not all(x.is_number and abs(x.value) < 1e300 for x in settings.values()):
        axes.set_xticks(range(len(settings)), [shortened(text, 16) for text in settings])
        return {text: nth for nth, text in enumerate(settings)}
    places = {x.text: float(x.value) for x in sorted(settings.values(), key=lambda x: x.value)}
    values = np.array(list(places.values()))
    if len(values) > 2 and values[0] > 0 and values[-1] > 10 * np.median(values):
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter(FuncFormatter(lambda x, _: typeset(x)))
        axes.xaxis.set_minor_formatter(NullFormatter())
    elif (values == np.round(values)).all():
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return places


def _style(number: int, count: int, length: int) -> Style:
    marker = palette.MARKERS[number % len(palette.MARKERS)] * (length <= _MOST_DOTTED)
    if count <= len(palette.SERIES):
        return series_style(number) | {"marker": marker}
    return {"color": colormaps["viridis"](0.92 * number / (count - 1)), "linewidth": 1.6}
