"""Bounds where one float per state has too few digits, as with a discount of 1 - 1e-12.

Whatever v is, V - v is the value of the model whose rewards are v's residuals, under every policy.
"""

import numpy as np

from mdpc.base.numbers.numerals import EPSILON
from mdpc.native.kernels import Array
from mdpc.solvers.accuracy import Accuracy, common_sign
from mdpc.solvers.certify.bounds import NumericSolver
from mdpc.solvers.certify.floats import LARGEST_VALUE, Floats, largest_magnitude
from mdpc.solvers.certify.residuals import enclose_residuals
from mdpc.solvers.vectors import Bounds

_STAGES, _ROUNDS = 3, 30


def bound_by_refining(
    model: Floats, values: Array, accuracy: Accuracy, may_loop: bool
) -> tuple[Bounds, Array] | None:
    """Bounds and a policy that attains the lower, from a guess, if they can be made tight."""
    sign, total = common_sign(model), Bounds.between(*np.zeros((2, len(values))))
    # The errors of all states are held to one size, which a tiny start value puts out of reach.
    if accuracy.uniform_error(np.append(values, 0), sign) < EPSILON**2 * largest_magnitude(values):
        return None
    for _ in range(_STAGES):
        if not largest_magnitude(values) < LARGEST_VALUE:
            break
        total = total.shortfall(-Bounds(values, values, values))
        model = model.paying_between(*enclose_residuals(model, values))
        allowed = Accuracy(accuracy.uniform_error(np.append(total.floats, 0), sign), False)
        solver = NumericSolver(model, allowed, may_loop, _ROUNDS)
        values, policy, rest = solver.finely().solve(is_hasty=True)
        if rest and accuracy.is_met_by(bounds := total.shortfall(-rest).of_sign(sign), sign):
            return bounds, policy
    return None
