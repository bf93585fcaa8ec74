"""The stretch of a parameter that a picture or a slider covers."""

import math

from flint import fmpq

from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.numerals import from_python
from mdpc.base.numbers.parametric import current_value
from mdpc.symbolic.parameters import parameters_of
from mdpc.symbolic.solution import SymbolicSolution


def current_setting(solution: SymbolicSolution) -> Number:
    known = parameters_of(solution.model).get(solution.names[0])
    return current_value(solution.model.objective.discount if known is None else known[0])


def window_of(solution: SymbolicSolution) -> tuple[fmpq, fmpq]:
    """Where the model has values. If that has no end, somewhat past the last thing to see."""
    valid = [region for region in solution.regions if region.problem is None]
    low, high = valid[0].bounds[0], valid[-1].bounds[1]
    sights = [float(current_setting(solution))]
    sights += [end for region in valid for end in region.bounds if math.isfinite(end)]
    margin = (max(sights) - min(sights)) / 2 or abs(sights[0]) or 1
    digits = -math.floor(math.log10(margin))
    low = low if math.isfinite(low) else round(min(sights) - margin, digits)
    high = high if math.isfinite(high) else round(max(sights) + margin, digits)
    return fmpq(from_python(low)), fmpq(from_python(high if low < high else low + margin))
