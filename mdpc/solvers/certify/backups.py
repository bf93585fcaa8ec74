"""Bellman backups with proved rounding, for Q values and for finite horizons.

Vectors of values have an entry for each state and a last 0 for the end.
"""

from functools import partial

import numpy as np

from mdpc.base import progress
from mdpc.base.numbers.numerals import EPSILON, UNDERFLOW
from mdpc.model.numbers import Rounded
from mdpc.native.kernels import Array, helper, kernel
from mdpc.native.threads import parallel_for
from mdpc.solvers.float_model import FloatModel, largest_magnitude, q_value


@helper
def reward_error(model: FloatModel, choice: int) -> float:
    """A bound on the error of one choice's reward."""
    error: float = model.rounding * abs(model.reward[choice])
    return error + 2 * model.reward_error[choice] if len(model.reward_error) else error


@helper
def _backup(model: FloatModel, choice: int, values: Array, side: float) -> float:
    """q = r + γPv: a lower bound if `side` is -1, an upper bound if 1, and the plain float if 0."""
    mean = size = touched = 0.0
    for branch in range(model.first_branch[choice], model.first_branch[choice + 1]):
        value = values[model.successor[branch]]
        term = model.probability[branch] * value
        mean += term
        size += abs(term)
        touched += abs(value)
    q: float = model.reward[choice] + model.discount * mean
    if touched == np.inf:
        return q
    error = reward_error(model, choice) + model.rounding * model.discount * size
    if touched or model.reward[choice]:
        error += UNDERFLOW * (1 + touched)
    return q + side * error


@kernel
def _back_up(
    model: FloatModel, values: Array, side: float, into: Array, low: int, high: int
) -> None:
    for choice in range(low, high):
        into[choice] = _backup(model, choice, values, side)


def backup(model: FloatModel, values: Array, side: float) -> Array:
    q = np.empty(len(model.reward))
    parallel_for(partial(_back_up, model, values, side, q), len(q), len(model.successor))
    return q


@kernel
def step_back(model: FloatModel, values: Array, spare: Array, side: float, steps: int) -> bool:
    """Apply the Bellman operator in place so many times, rounding towards `side`. Returns whether a
    fixed point was reached."""
    for _ in range(steps):
        for state in range(len(model.first_choice) - 1):
            first, stop = model.first_choice[state], model.first_choice[state + 1]
            best = -np.inf if first < stop else 0.0
            for choice in range(first, stop):
                best = max(best, _backup(model, choice, values, side))
            spare[state] = best
        is_still = True
        for state in range(len(model.first_choice) - 1):
            is_still &= values[state] == spare[state]
            values[state] = spare[state]
        if is_still:
            return True
    return False


def induct_in_one_pass(
    model: FloatModel, final: Rounded, steps: int, sign: int
) -> tuple[Array, Array]:
    """The values after so many steps of backward induction, and a bound on each one's error.

    The rounding is bounded afterwards. That is several times as quick as `step_back` on both sides,
    but looser where rewards differ greatly. `sign` is that of all rewards, final ones included, or
    0.
    """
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
    lasting = min(steps, 1 / model.one_minus_gamma) if model.one_minus_gamma else steps
    errors = np.full(model.state_count, each_step * lasting + 2 * largest_magnitude(final.errors()))
    # Sums and maxima of numbers with one sign keep their relative error.
    share = model.rounding * steps + 2 * final.relative + EPSILON
    if sign and not len(model.reward_error) and final.absolute is None and share < 0.1:
        np.minimum(errors, np.abs(values[:-1]) * (2 * share), out=errors)
    return values[:-1], errors * (1 + 4 * EPSILON) + underflow


@kernel
def _step(model: FloatModel, values: Array, into: Array, low: int, high: int) -> tuple[float, bool]:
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
