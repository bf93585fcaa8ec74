"""The soft Bellman operator and the entropy of a policy, with bounds on their rounding.

The bounds take `exp` and `log` to be within 16 units in the last place. The C libraries and NumPy
stay within 4, and a test compares them with ball arithmetic.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.numerals import EPSILON, UNDERFLOW, to_float
from mdpc.model.dynamics import Dynamics, Policy
from mdpc.model.graph import offsets, reduce_rows
from mdpc.model.numbers import Numbers, Rounded
from mdpc.native.kernels import Array, kernel
from mdpc.native.threads import parallel_for
from mdpc.solvers.certify.residuals import choice_residual
from mdpc.solvers.float_model import FloatModel, largest_magnitude
from mdpc.solvers.vectors import Bounds

# The relative error allowed for one exp or log, with the arithmetic around it.
TRANSCENDENTAL_ERROR = 64 * EPSILON
# A choice this many temperatures below the best changes the sum by far less than its rounding.
_NEGLIGIBLE_GAP = 60.0
# A probability under this is too close to underflow to keep.
_LEAST_PROBABILITY, _UNDERFLOWING_GAP = 1e-280, 650.0


class SoftBackup(NamedTuple):
    """Tv - v for the soft operator T and a bound on its error, both of shape (states,), and the
    softmax probability of each choice, which is never 0."""

    residual: Array
    error: Array
    weights: Array

    @classmethod
    def empty(cls, model: FloatModel) -> "SoftBackup":
        residual, error = np.empty((2, model.state_count))
        return cls(residual, error, np.empty(len(model.reward)))

    def fill(
        self, model: FloatModel, temperature: float, values: Array, widest: float = _NEGLIGIBLE_GAP
    ) -> "SoftBackup":
        """Back up `values`, which has a last 0 for the end, into these arrays. No choice counts
        as more than `widest` temperatures below the best."""
        underflow = UNDERFLOW * max(1.0, largest_magnitude(values))
        work = len(model.successor) + 8 * len(model.reward)
        back_up = partial(_soft_back_up, model, temperature, values, underflow, widest, self)
        parallel_for(back_up, model.state_count, work)
        return self


@kernel
def _soft_back_up(
    model: FloatModel,
    temperature: float,
    values: Array,
    underflow: float,
    widest: float,
    into: SoftBackup,
    low: int,
    high: int,
) -> None:
    """Log-sum-exp moves by no more than its arguments do, so it inherits the largest error of the
    choices that count. Subtracting the maximum keeps the sum between 1 and the number of terms."""
    weights = into.weights
    for state in range(low, high):
        first, stop = model.first_choice[state], model.first_choice[state + 1]
        top, margin = -np.inf if first < stop else 0.0, _NEGLIGIBLE_GAP * temperature
        # A second pass is needed if the largest error was that of a choice far below a later one.
        for _ in range(2):
            inherited, reach = 0.0, np.inf
            for choice in range(first, stop):
                weights[choice], error = choice_residual(model, values, state, choice)
                top = max(top, weights[choice])
                if weights[choice] + error >= top - margin and error + underflow > inherited:
                    inherited, reach = error + underflow, weights[choice] + error
            if reach >= top - margin or inherited < model.rounding * abs(values[state]):
                break
        total = 0.0
        for choice in range(first, stop):
            gap = (top - weights[choice]) / temperature
            weights[choice] = math.exp(-min(gap, widest)) if gap else 1.0
            total += weights[choice]
        for choice in range(first, stop):
            weights[choice] /= total
        into.residual[state] = top + temperature * math.log(total) if total > 1 else top
        terms = float(stop - first) if stop - first > 1 else 0.0
        own = TRANSCENDENTAL_ERROR * temperature * terms + 2 * EPSILON * abs(top)
        into.error[state] = (inherited + own) * (1 + 4 * EPSILON)


def softmax_policy(model: FloatModel, temperature: float, values: Array) -> Policy:
    """π(a | s) in proportion to exp((r + γPv)/α), from a value for each state."""
    first, backup = model.first_choice, SoftBackup.empty(model)
    weights = backup.fill(model, temperature, np.append(values, 0), _UNDERFLOWING_GAP).weights
    kept = weights > _LEAST_PROBABILITY
    # The true probabilities are these floats, scaled to sum to exactly 1.
    rounded = Rounded(weights[kept], (int(np.diff(first).max()) + 2) * EPSILON)
    numbers = Numbers(len(rounded.values), partial(_enclosed_at, rounded), rounded, False)
    return Policy(offsets(kept)[first], np.flatnonzero(kept), numbers)


def _enclosed_at(numbers: Rounded, places: Array) -> Array:
    values = numbers.values[places]
    return Bounds.around(values, values * numbers.relative).numbers_at(np.arange(len(values)))


def entropy_bonus(policy: Policy, temperature: Number) -> Bounds:
    """α H(π(· | s)) for each state, in nats. It is exactly 0 where the policy does not mix."""
    weights, counts = policy.weights.rounded, np.diff(policy.first)
    mixes = np.repeat(counts > 1, counts)
    surprise = np.abs(np.log(np.maximum(weights.values, UNDERFLOW)))
    terms = weights.values * surprise * mixes
    # The slope of -p log p is at most 1 + |log p|.
    errors = 2 * weights.errors() * (1 + surprise) * mixes
    errors += terms * (TRANSCENDENTAL_ERROR + EPSILON * int(counts.max()))
    sides = terms, np.maximum(terms - errors, 0), terms + errors
    return Bounds(*(to_float(temperature) * reduce_rows(np.add, x, policy.first, 0) for x in sides))


def with_entropy_paid(dynamics: Dynamics, policy: Policy, temperature: Number) -> Dynamics:
    """The dynamics in which every choice also pays its state's entropy bonus under the policy."""
    if temperature == 0 or not policy.mixes:
        return dynamics
    bonus = entropy_bonus(policy, temperature).take(dynamics.graph.owners())
    return dynamics._replace(reward=Bounds.of(dynamics.reward).minus(-bonus).as_numbers())
