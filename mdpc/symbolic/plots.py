"""One state's Q against a parameter, from closed forms, with the exact breakpoints."""

import math
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
from flint import fmpq
from matplotlib.axes import Axes

from mdpc.base.diagnostics import SpecError
from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.numerals import from_python, to_float
from mdpc.native.kernels import Array
from mdpc.render import captions
from mdpc.render.columns import shortened
from mdpc.render.numbers import equation
from mdpc.render.plots import palette
from mdpc.render.plots.figures import (
    Plot,
    legend_beside,
    new_plot,
    series_style,
    styled,
    wide_characters,
)
from mdpc.symbolic.notation import PlainNotation
from mdpc.symbolic.sign_oracle import value_at
from mdpc.symbolic.solution import Region, SymbolicSolution

_SAMPLES, _LONGEST_LABEL = 240, 14
# How many characters of a label span the axes.
_CHARACTERS_ACROSS = 62


class _Samples(NamedTuple):
    """A row of `q` per choice. NaN separates the regions, between which values may jump."""

    at: Array
    v: Array
    q: Array


@styled
def q_curves(solution: SymbolicSolution, position: int) -> Plot:
    model, plain = solution.model, PlainNotation(solution.names)
    state, letter = shortened(model.states.name(position)), plain.symbols[0]
    if not model.graph.choices(position):
        raise SpecError(f"{state} is terminal, so it has no Q to draw")
    low, high = solution.plot_range()
    choices = _worth_drawing(solution, position)
    samples = _sample(solution, position, choices, low, high)
    notes = [captions.setting_of(model, without=solution.names[0])]
    if len(choices) < len(model.graph.choices(position)):
        notes.append(f"{len(choices)} of {len(model.graph.choices(position)):,} actions")
    notes += ["under the policy"] * (solution.evaluated is not None)
    notes += [f"step {solution.step}"] * (solution.step is not None)
    limits = _limits_near_a_pole(samples.q)
    # Where the curves all look alike, only their differences show the policy.
    has_gaps = len(choices) > 1 and (limits is not None or _are_close(samples))
    plot = new_plot(
        captions.heading(model, f"Q({state}, ·) against {letter}"),
        "; ".join(filter(None, notes)),
        height=6.8 if has_gaps else 5.6,
    )
    ratios = [5, 3][: 1 + has_gaps]
    top, *below = plot.subplots(len(ratios), sharex=True, height_ratios=ratios, squeeze=False)[:, 0]
    top.plot(samples.at, samples.v, color="#CFCFCF", linewidth=9, label="V")
    for number, (choice, q) in enumerate(zip(choices, samples.q, strict=True)):
        label = shortened(model.action(choice), 24)
        top.plot(samples.at, q, **series_style(number), label=label)
    top.set(xlim=(float(low), float(high)), ylim=limits, ylabel=captions.value_word(model))
    for axes in below:
        with np.errstate(invalid="ignore"):
            gaps = samples.q - samples.v
        for number, gap in enumerate(gaps):
            axes.plot(samples.at, gap, **series_style(number))
        axes.set(ylim=_limits_near_a_pole(gaps), ylabel="Q − V")
    plot.axes[-1].set_xlabel(letter)
    _mark_breakpoints(plot.axes, solution, position, plain)
    legend_beside(top)
    return plot


def _worth_drawing(solution: SymbolicSolution, position: int) -> list[int]:
    """The choices that are best on the longest intervals, then those best at the current value."""
    choices = np.array(solution.model.graph.choices(position))
    lengths = np.zeros(len(choices))
    for region in solution.regions:
        if (is_best := region.piece.is_best) is not None:
            lengths += is_best[choices] * min(region.bounds[1] - region.bounds[0], 1e100)
    q = solution.current.action_values.floats[choices]
    return sorted(choices[np.lexsort((-q, -lengths))][: len(palette.SERIES) - 1].tolist())


def _sample(
    solution: SymbolicSolution, position: int, choices: list[int], low: fmpq, high: fmpq
) -> _Samples:
    """Evaluates in rationals, since floats lose every digit in a polynomial of high degree."""
    rows: list[list[float]] = []
    for region in solution.regions:
        start, stop = max(region.bounds[0], float(low)), min(region.bounds[1], float(high))
        if region.problem is not None or not start < stop:
            continue
        functions = [
            region.piece.closed_form("V", position),
            *(region.piece.closed_form("Q", x) for x in choices),
        ]
        count = 2 + math.ceil(_SAMPLES * (stop - start) / float(high - low))
        inset = (stop - start) * 1e-6
        for at in np.linspace(start + inset, stop - inset, count).tolist():
            rows.append([at, *(_height(function, from_python(at)) for function in functions)])
        rows.append([math.nan] * (1 + len(functions)))
    table = np.array(rows).reshape(-1, 2 + len(choices)).T
    return _Samples(table[0], table[1], table[2:])


def _height(function: Number, at: Number) -> float:
    return math.nan if function is None else to_float(value_at(function, [fmpq(at)]))


def _are_close(samples: _Samples) -> bool:
    finite = samples.q[:, np.isfinite(samples.q).all(axis=0)]
    gaps = np.ptp(finite, axis=0)
    return bool(gaps.any() and 20 * np.median(gaps) < np.ptp(finite))


def _limits_near_a_pole(curves: Array) -> tuple[float, float] | None:
    """Limits for the y axis that cut off a pole, or None if the curves have none."""
    heights = curves[np.isfinite(curves)]
    if not len(heights):
        return None
    low, high = np.quantile(heights, [0.04, 0.96])
    if np.ptp(heights) <= 20 * (high - low) or low == high:
        return None
    margin = (high - low) / 10
    low, high = max(low - 2 * margin, heights.min()), min(high + margin, heights.max())
    return float(low - margin / 2), float(high + margin / 2)


def _mark_breakpoints(
    panels: list[Axes], solution: SymbolicSolution, position: int, plain: PlainNotation
) -> None:
    """Draws every breakpoint, and labels those where this state's best actions change."""

    def best(region: Region) -> list[str]:
        return list(map(str, region.best_actions(position)))

    top, (low, high) = panels[0], panels[0].get_xlim()
    wide = [x for x in solution.regions if not x.is_point and x.problem is None]
    runs = [list(regions) for _, regions in groupby(wide, best)]
    own = [after[0].interval.low for _, after in pairwise(runs)]
    for point in solution.exact_breakpoints:
        is_own = any(point == other for other in own)
        for axes in panels:
            colour, width = (palette.INK, 1.1) if is_own else ("#BBBBBB", 0.7)
            axes.axvline(float(point), color=colour, linewidth=width, linestyle=":", zorder=1)
    character, free_from = (high - low) / _CHARACTERS_ACROSS, [-math.inf, -math.inf]
    above = top.get_xaxis_transform()
    for point in own:
        text = plain(point)
        text = text if len(text) <= _LONGEST_LABEL else f"≈ {float(point):.4g}"
        text = equation(plain.symbols[0], text) if len(own) < 4 else text
        half = (len(text) + 1) * character / 2
        row = next((n for n, x in enumerate(free_from) if x <= float(point) - half), None)
        if row is not None:
            free_from[row] = float(point) + half
            top.text(float(point), 1.02 + 0.08 * row, text, transform=above, ha="center")
    if solution.evaluated is None:
        top.set_ylim(top=top.get_ylim()[1] + 0.1 * float(np.ptp(top.get_ylim())))
    for run in runs:
        start, stop = max(run[0].bounds[0], low), min(run[-1].bounds[1], high)
        text = f"best: {', '.join(best(run[0]))}"
        if best(run[0]) and (len(text) + wide_characters(text)) * character < stop - start:
            look = {"ha": "center", "va": "top", "color": palette.GREY, "size": 12}
            top.text((start + stop) / 2, 0.985, text, look, transform=above)
