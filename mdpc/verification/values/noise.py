"""How far a right learner strays from its limit, given how it was trained.

With the step size α, an entry averages its targets with weights whose squares sum to α / (2 − α).
That times the targets' variance is its own variance. It also inherits its successors' variance,
which is counted as if they all erred alike, so that the bands also hold Monte Carlo and n-step
learners.
"""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from mdpc.native.kernels import Array
from mdpc.verification.values.expected_update import ExpectedUpdate

FALSE_ALARMS = 0.005
"""The chance that noise alone takes some entry of a right table out of its band."""
DEFAULT_DECAY = 2 / 3

_NEARBY_STEPS = 4
# With this temperature per standard deviation, a soft max is about the mean of a noisy max.
_SOFTNESS = 0.8
_EARLY_VISITS, _MOST_POOLED_ENTRIES = 3, 4
_MOST_BACKUPS, _MOST_SWEEPS, _FEWEST_SWEEPS = 100_000_000, 3_000, 50


class Training(NamedTuple):
    """What the user says of the training. The nth update of an entry has the step size
    `learning_rate / n ** decay`, and `visits` has shape (entries,)."""

    learning_rate: float | None = None
    visits: Array | None = None
    decay: float | None = None
    time_limit: int | None = None

    @property
    def rate(self) -> Array | float | None:
        """Each entry's last step size, or the one that is as noisy as a mean of its visits."""
        if self.visits is None:
            return self.learning_rate
        (first, decay), counts = self._schedule, np.maximum(self.visits, 1)
        return np.asarray(np.maximum(first / counts**decay, 2 / (counts + 1)))

    @property
    def progress(self) -> Array | None:
        """The sum of each entry's step sizes, so that e^−progress of its first value is left."""
        if self.visits is None:
            return None
        (first, decay), counts = self._schedule, np.maximum(self.visits, 1)
        later = np.log(counts) if decay == 1 else (counts ** (1 - decay) - 1) / (1 - decay)
        return np.where(self.visits > 0, first * later - np.log1p(-min(first, 1 - 1e-3)), 0)

    @property
    def _schedule(self) -> tuple[float, float]:
        if self.learning_rate is None:
            return 1.0, DEFAULT_DECAY if self.decay is None else self.decay
        return self.learning_rate, self.decay or 0.0

    def describe(self, runs: int) -> str | None:
        """Where the noise allowance comes from, or None if there is none."""
        if self.visits is not None:
            first, decay = self._schedule
            schedule = f"{first:g}/n^{decay:.2g}" if decay else f"{first:g}"
            return f"these visits with the step size {schedule}, starting from 0"
        if self.learning_rate is not None:
            return f"the learning rate {self.learning_rate:g}"
        return f"the spread of {runs} runs" if runs > 1 else None


class Band(NamedTuple):
    """How far each entry may lie below and above a value."""

    below: Array
    above: Array

    def widened(self, width: Array | float) -> "Band":
        return Band(self.below + width, self.above + width)

    def excludes(self, errors: Array) -> Array:
        return np.asarray(~((-self.below <= errors) & (errors <= self.above)))


class Scatter(NamedTuple):
    """For each entry: the standard deviation, the maximisation bias, and the size of one large
    update downwards and upwards, by which rare outcomes lengthen the tails."""

    deviation: Array
    bias: Array
    drop: Array
    rise: Array

    @classmethod
    def of(cls, update: ExpectedUpdate, limit: Array, rate: Array | float) -> "Scatter":
        q, variance = update.action_values(limit), update.target_variance(limit)
        variance[variance < (1e-9 * np.abs(limit)) ** 2] = 0
        own, weights, bias = kept_variance(rate) * variance, update.weights(q), np.zeros(len(limit))
        if update.is_greedy and own.any():
            apart = update.nearby_variance(own, weights, _NEARBY_STEPS)
            soft, gain = _noisy_max(update, q, update.choices_of(apart))
            weights = (1 - update.epsilon) * soft + update.epsilon * update.uniform
            bias = update.accumulated((1 - update.epsilon) * gain, weights)
            bias = update.inherited(bias) if update.per_action else bias
        if update.per_action:
            total = own + update.inherited(
                update.accumulated(update.per_state(weights * own), weights)
            )
        else:
            total = update.accumulated(own, weights)
        drop, rise = (_jumps(update, limit, weights, rate, side) for side in (-1, 1))
        return cls(np.sqrt(np.maximum(total, 0)), np.maximum(bias, 0), drop, rise)

    def band(self, runs: Array | float = 1, dof: int | None = None) -> Band:
        """The band for the mean of some runs, by the Cornish-Fisher expansion. The deviations may
        be estimates with `dof` degrees of freedom.

        The bias counts on both sides, since double Q-learning errs downwards.
        """
        level = 1 - FALSE_ALARMS / 2 / max(1, int(np.count_nonzero(self.deviation)))
        quantile = NormalDist().inv_cdf(level)
        skew = (quantile**2 - 1) / 9 / runs
        if dof is not None:
            from scipy.special import stdtrit

            quantile = float(stdtrit(dof, level))
        width = quantile * self.deviation / runs**0.5 + self.bias
        return Band(width + skew * self.drop, width + skew * self.rise)


def kept_variance(rate: Array | float) -> Array:
    """The share of its targets' variance that an entry keeps at a constant step size."""
    return np.asarray(rate / (2 - rate))


def noise_band(update: ExpectedUpdate, limit: Array, training: Training, runs: Array) -> Band:
    """The band about the limit for the mean of `runs`, which has shape (runs, entries)."""
    if (rate := training.rate) is None:
        return _band_from_spread(update, limit, runs)
    below, above = Scatter.of(update, limit, rate).band(len(runs))
    if training.visits is None or (progress := training.progress) is None:
        return Band(below, above)
    # Visits do not come at an even pace, so only half of them are counted on.
    lag = mean_table(update, np.zeros(len(limit)), progress / 2) - limit
    early = np.abs(limit) * _EARLY_VISITS / np.maximum(training.visits, 1)
    below, above = below + np.maximum(-lag, 0) + early, above + np.maximum(lag, 0) + early
    return Band(below * (training.visits > 0), above * (training.visits > 0))


def mean_table(update: ExpectedUpdate, first: Array, progress: Array) -> Array:
    """Where a learner without noise gets from the table `first`, once each entry's step sizes have
    added up to `progress` at an even pace. This integrates the ODE of stochastic approximation."""
    affordable = max(min(_MOST_BACKUPS // len(update.choice), _MOST_SWEEPS), _FEWEST_SWEEPS)
    sweeps = int(min(np.ceil(progress.max()), affordable)) or 1
    pace, table = -np.expm1(-progress / sweeps), first.copy()
    for _ in range(sweeps):
        change = pace * (update.step(table) - table)
        table += change
        if np.abs(change).max() * sweeps < 1e-6 * np.abs(table).max():
            break
    return table


def _band_from_spread(update: ExpectedUpdate, limit: Array, runs: Array) -> Band:
    """From the step size that would spread the runs as far, or an entry's own spread if larger."""
    count, observed = len(runs), runs.var(axis=0, ddof=1)
    weights = update.weights(update.action_values(limit))
    unit = update.nearby_variance(update.target_variance(limit), weights, _NEARBY_STEPS)
    is_noisy = unit > (1e-9 * np.abs(limit)) ** 2
    kept = min(float(observed[is_noisy].sum() / unit[is_noisy].sum()), 1) if is_noisy.any() else 0
    # A table may be the mean of two noisier ones, whose max is the more biased.
    scatter = Scatter.of(update, limit, min(4 * kept / (1 + kept), 1))
    deviation = np.sqrt(np.maximum(kept * unit, observed))
    pooled = min(max(int((deviation > deviation.max() / 4).sum()), 1), _MOST_POOLED_ENTRIES)
    return scatter._replace(deviation=deviation).band(count, (count - 1) * pooled)


def _noisy_max(update: ExpectedUpdate, q: Array, variance: Array) -> tuple[Array, Array]:
    """How often each choice looks best, and by how much each state's max is too high."""
    is_top = update.greedy(q)
    top = update.per_state(is_top * variance)[update.owner]
    temperature = _SOFTNESS * np.sqrt((variance + top) / 2)
    gap = update.best(q)[update.owner] - q
    odds = np.exp(-np.minimum((gap + 1e-290) / (temperature + 1e-290 + 1e-3 * gap), 700))
    odds = np.where((odds > 1e-4) & ~is_top, odds, 0)
    rivals = update.per_state(odds)
    gain = update.per_state(odds * temperature) / np.maximum(rivals, 1e-4) * np.log1p(rivals)
    return (odds + is_top) / (1 + rivals)[update.owner], gain


def _jumps(
    update: ExpectedUpdate, limit: Array, weights: Array, rate: Array | float, side: int
) -> Array:
    """α times the third moment of a target's deviations to one side, over its variance."""
    q, values = update.action_values(limit), update.state_values(limit)
    deviations = side * (update.targets(values) - update.choices_of(limit)[update.choice])
    third = update.per_choice(np.maximum(deviations, 0) ** 3)
    second = update.per_choice(deviations**2) + update.noise
    taken = update.weights(q)
    if update.per_action:
        picks = side * (q - values[update.owner]) * update.discount
        cubes, squares = taken * np.maximum(picks, 0) ** 3, taken * picks**2
        third += update.per_choice(update.following(update.per_state(cubes)))
        second += update.per_choice(update.following(update.per_state(squares)))
    else:
        third, second = update.per_state(taken * third), update.per_state(taken * second)
    jumps = own = rate * third / np.maximum(second, 1e-290)
    for _ in range(_NEARBY_STEPS):
        if update.per_action:
            passed = update.inherited(update.per_state(weights * jumps))
        else:
            passed = update.per_state(weights * update.inherited(jumps))
        jumps = np.maximum(own, passed)
    return np.asarray(jumps)
