"""The law of the return as a picture: its probabilities, above its distribution function."""

import numpy as np
from flint import fmpq

from mdpc.base.numbers.numerals import from_python, to_float
from mdpc.render.numbers import equation
from mdpc.render.plots import palette
from mdpc.render.plots.figures import Plot, legend_beside, new_plot, series_style, styled
from mdpc.solvers.risk.enumeration import AtomicLaw
from mdpc.solvers.risk.returns import Returns
from mdpc.solvers.vectors import Bounds
from mdpc.solvers.views.numbers import for_pictures

_POINTS, _POINTS_PER_BAR, _MOST_STEMS = 240, 4, 60
_TAIL, _WORST = fmpq(1, 1000), fmpq(5, 100)


@styled
def law_of_the_return(returns: Returns) -> Plot:
    noun, law = f"total {returns.model.objective.noun}", returns.exact_law
    variance = equation("variance", for_pictures(returns.statistic("variance"), 0))
    plot = new_plot(f"The law of the {noun}", variance, height=6.4)
    above, below = plot.subplots(2, sharex=True)
    if isinstance(law, AtomicLaw) and law.unknown is None and len(law.values) <= _MOST_STEMS:
        points, masses = (np.array(list(map(to_float, x))) for x in (law.values, law.masses))
        above.vlines(points, 0, masses, color=palette.BLUE)
        above.plot(points, masses, "o", color=palette.BLUE)
        margin = np.ptp(points) / 20 or 1
        points = np.r_[points[0] - margin, points, points[-1] + margin]
        chances = np.r_[0, np.cumsum(masses), 1]
    else:
        low, high = (returns.statistic("quantile", x).floats[0] for x in (_TAIL, 1 - _TAIL))
        margin = (high - low) / 20 or 1
        points = np.linspace(low - margin, high + margin, _POINTS + 1)
        found = [returns.statistic("cdf", from_python(x)) for x in points]
        bounds = [x if isinstance(x, Bounds) else x.enclosed() for x in found]
        chances, lower, upper = np.array([(x.floats, x.lower, x.upper) for x in bounds])[..., 0].T
        bars = slice(None, None, _POINTS_PER_BAR)
        above.stairs(np.diff(chances[bars]), points[bars], fill=True, color=palette.BLUE)
        if (upper - lower).max() > to_float(_TAIL):
            below.fill_between(points, lower, upper, step="post", color=palette.PALE_BLUE)
            below.set_title("shaded between the proved bounds", loc="right", color=palette.GREY)
    below.step(points, chances, where="post", color=palette.BLUE)
    marks = {"mean": returns.statistic("mean"), "CVaR of 5%": returns.statistic("cvar", _WORST)}
    for number, (name, vector) in enumerate(marks.items(), 1):
        label = equation(name, for_pictures(vector, 0))
        above.axvline(vector.floats[0], label=label, **series_style(number))
    above.set(ylabel="probability", ylim=(0, None))
    below.set(xlabel=noun, ylabel="probability of at most")
    below.grid()
    legend_beside(above)
    return plot
