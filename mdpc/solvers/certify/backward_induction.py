"""Backward induction on one vector of floats, whose rounding is bounded afterwards.

It is several times as quick as carrying both bounds, but looser where rewards differ greatly.
"""

from functools import partial

import numpy as np

from mdpc.base import progress
from mdpc.base.numbers.numerals import EPSILON, UNDERFLOW
from mdpc.model.numbers import Rounded
from mdpc.native.kernels import Array, kernel
from mdpc.native.threads import parallel_for
from mdpc.solvers.certify.floats import Floats, largest_magnitude, q_value
from mdpc.solvers.vectors import Bounds


def induct_in_one_pass(model: Floats, final: Rounded, steps: int, sign: int) -> Bounds:
    """`sign` is that of all rewards, final ones included, or 0."""
    values, spare = np.append(final.values, 0), np.zeros(len(final.values) + 1)
    largest = largest_magnitude(values)
    for step in range(steps):
        parts = parallel_for(
            partial(_step, model, values, spare), model.state_count, len(model.successor)
        )
        values, spare, largest = spare, values, max(largest, *(size for size, _ in parts))
        if not any(has_moved for _, has_moved in parts):
            break
        progress.report("solving", step / steps)
    underflow = UNDERFLOW * (1 + largest) * (steps + 1)
    each_step = model.rounding * (largest_magnitude(model.reward) + largest)
    each_step += 2 * largest_magnitude(model.reward_error)
    lasting = min(steps, 1 / model.leak) if model.leak else steps
    errors = np.full(model.state_count, each_step * lasting + 2 * largest_magnitude(final.errors()))
    # Sums and maxima of numbers with one sign keep their relative error.
    share = model.rounding * steps + 2 * final.relative + EPSILON
    if sign and not len(model.reward_error) and final.absolute is None and share < 0.1:
        np.minimum(errors, np.abs(values[:-1]) * (2 * share), out=errors)
    return Bounds.around(values[:-1], errors * (1 + 4 * EPSILON) + underflow).of_sign(sign)


@kernel
def _step(model: Floats, values: Array, into: Array, low: int, high: int) -> tuple[float, bool]:
    largest, has_moved = 0.0, False
    for state in range(low, high):
        first, stop = model.first_choice[state], model.first_choice[state + 1]
        best = -np.inf if first < stop else 0.0
        for choice in range(first, stop):
            q = q_value(model, choice, values)
            best = q if q > best else best
        # Subnormal floats are very slow.
        into[state] = best = best if abs(best) > UNDERFLOW / 2 else 0.0
        largest = abs(best) if abs(best) > largest else largest
        has_moved |= best != values[state]
    return largest, has_moved
