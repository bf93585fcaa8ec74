"""How far a right learner strays from its limit.

With the step size α, an entry averages its targets with weights whose squares sum to α / (2 − α).
That times the targets' variance is its own noise. It also inherits its successors' noise, which is
counted as if they all erred the same way, so the same band holds Monte Carlo and n-step learners.
"""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from mdpc.native.kernels import Array
from mdpc.verification.values.learner import Learner

# The chance that noise alone takes some entry of a right table out of its band.
FALSE_ALARMS = 0.005
_NEARBY_STEPS = 4
# With this temperature per standard deviation, a soft max is about the mean of a noisy max.
_SOFTNESS = 0.8
_MOST_LAG_VISITS, _MOST_LAG_SWEEPS, _FEWEST_LAG_SWEEPS = 100_000_000, 3_000, 50


class Scatter(NamedTuple):
    """Per entry: the standard deviation, the bias of a max, and the size of one large update in
    each direction, by which rare outcomes lengthen the tails."""

    deviation: Array
    bias: Array
    drop: Array
    rise: Array

    def quantile(self, dof: float | None = None) -> float:
        """In standard deviations, which may be estimates with so many degrees of freedom."""
        level = 1 - FALSE_ALARMS / 2 / max(1, int(np.count_nonzero(self.deviation)))
        if dof is None:
            return NormalDist().inv_cdf(level)
        from scipy.special import stdtrit

        return float(stdtrit(dof, level))

    def margins(self, quantile: float, runs: int = 1) -> tuple[Array, Array]:
        """Below and above the limit, for the mean of some runs, by Cornish and Fisher's expansion.

        Double Q-learning errs downwards about as far as Q-learning errs upwards.
        """
        width, skew = quantile * self.deviation / runs**0.5, (self.quantile() ** 2 - 1) / 9 / runs
        return width + skew * self.drop + self.bias, width + skew * self.rise + self.bias


def kept_variance(rate: Array | float) -> Array:
    return np.asarray(rate / (2 - rate))


def scatter(learner: Learner, limit: Array, rate: Array | float) -> Scatter:
    q = learner.action_values(limit)
    variance = learner.target_variance(limit)
    variance[variance < (1e-9 * np.abs(limit)) ** 2] = 0
    own, weights = kept_variance(rate) * variance, learner.weights(q)
    bias = np.zeros(len(limit))
    if learner.is_greedy and own.any():
        apart = nearby_variance(learner, own, weights)
        soft, gain = _noisy_max(learner, q, learner.choices_of(apart))
        weights = (1 - learner.epsilon) * soft + learner.epsilon * learner.uniform
        bias = learner.carried((1 - learner.epsilon) * gain, weights)
        bias = learner.inherited(bias) if learner.per_action else bias
    carried = learner.carried_to_entries(own, weights)
    drop, rise = (_jumps(learner, limit, weights, rate, side) for side in (-1, 1))
    return Scatter(np.sqrt(np.maximum(carried, 0)), np.maximum(bias, 0), drop, rise)


def nearby_variance(
    learner: Learner, own: Array, weights: Array, steps: int = _NEARBY_STEPS
) -> Array:
    """Each entry's own variance and that of its next few successors, taken as independent."""
    total, squares = own, learner.discount**2 * learner.probability
    for _ in range(steps):
        states = learner.per_state(weights**2 * total) if learner.per_action else total
        inherited = learner.per_choice(squares * learner.following(states))
        total = own + (
            inherited if learner.per_action else learner.per_state(weights**2 * inherited)
        )
    return total


def lag(learner: Learner, limit: Array, progress: Array) -> Array:
    """What is left of a start from 0, with its sign, once each entry's step sizes add up to
    `progress` at an even pace."""
    affordable = min(_MOST_LAG_VISITS // len(learner.choice), _MOST_LAG_SWEEPS)
    sweeps = int(min(np.ceil(progress.max()), max(affordable, _FEWEST_LAG_SWEEPS))) or 1
    pace, table = -np.expm1(-progress / sweeps), np.zeros(len(limit))
    for _ in range(sweeps):
        change = pace * (learner.step(table) - table)
        table += change
        if np.abs(change).max() * sweeps < 1e-6 * np.abs(table).max():
            break
    return np.asarray(table - limit)


def _noisy_max(learner: Learner, q: Array, variance: Array) -> tuple[Array, Array]:
    """How often each choice looks best, and by how much each state's max is too high."""
    is_top = learner.but(epsilon=0.0).weights(q)
    top = learner.per_state(is_top * variance)[learner.owner]
    temperature = _SOFTNESS * np.sqrt((variance + top) / 2)
    gap = learner.best(q)[learner.owner] - q
    odds = np.exp(-np.minimum((gap + 1e-290) / (temperature + 1e-290 + 1e-3 * gap), 700))
    odds = np.where((odds > 1e-4) & (is_top == 0), odds, 0)
    rivals = learner.per_state(odds)
    gain = learner.per_state(odds * temperature) / np.maximum(rivals, 1e-4) * np.log1p(rivals)
    return (odds + is_top) / (1 + rivals)[learner.owner], gain


def _jumps(learner: Learner, limit: Array, weights: Array, rate: Array | float, side: int) -> Array:
    """α times the third moment of a target's deviations to one side, over its variance."""
    q, values = learner.action_values(limit), learner.state_values(limit)
    centre = learner.choices_of(limit)[learner.choice]
    deviations = side * (learner.targets(values) - centre)
    third = learner.per_choice(np.maximum(deviations, 0) ** 3)
    second = learner.per_choice(deviations**2) + learner.noise
    taken = learner.weights(q)
    if learner.per_action:
        picks = side * (q - values[learner.owner]) * learner.discount
        third += learner.per_choice(
            learner.following(learner.per_state(taken * np.maximum(picks, 0) ** 3))
        )
        second += learner.per_choice(learner.following(learner.per_state(taken * picks**2)))
    else:
        third, second = learner.per_state(taken * third), learner.per_state(taken * second)
    jumps = own = rate * third / np.maximum(second, 1e-290)
    for _ in range(_NEARBY_STEPS):
        if learner.per_action:
            passed = learner.inherited(learner.per_state(weights * jumps))
        else:
            passed = learner.per_state(weights * learner.inherited(jumps))
        jumps = np.maximum(own, passed)
    return np.asarray(jumps)
