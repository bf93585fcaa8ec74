"""What is known of how a table was trained, and the allowance that this earns each entry."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from mdpc.native.kernels import Array
from mdpc.verification.values import bands
from mdpc.verification.values.answers import Answer
from mdpc.verification.values.learner import Learner

# Of an entry's size: with nothing known of the training, and on top of its noise.
TIGHT, UNSETTLED = 0.0005, 0.005
DEFAULT_DECAY = 2 / 3
_EARLY_VISITS, _MOST_POOLED_ENTRIES = 3, 4


class Training(NamedTuple):
    """The nth update of an entry has the step size `learning_rate / n ** decay`.

    `shortfall` is the share of each entry that may still be missing, and `cleared` holds the ids of
    mistakes that other evidence rules out.
    """

    learning_rate: float | None = None
    visits: Array | None = None
    decay: float | None = None
    tolerance: float | None = None
    time_limit: int | None = None
    shortfall: Array | None = None
    cleared: Collection[str] = ()

    @property
    def rate(self) -> Array | float | None:
        """Each entry's last step size, or the one that is as noisy as a mean of its visits."""
        if self.visits is None:
            return self.learning_rate
        (first, decay), counts = self._schedule, np.maximum(self.visits, 1)
        return np.asarray(np.maximum(first / counts**decay, 2 / (counts + 1)))

    @property
    def progress(self) -> Array | None:
        """The sum of each entry's step sizes."""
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
        if self.visits is not None:
            first, decay = self._schedule
            schedule = f"{first:g}/n^{decay:.2g}" if decay else f"{first:g}"
            return f"these visits with the step size {schedule}, starting from 0"
        if self.learning_rate is not None:
            return f"the learning rate {self.learning_rate:g}"
        return f"the spread of {runs} runs" if runs > 1 else None


class Allowance(NamedTuple):
    """How far the mean of the runs may lie below and above each entry, `floor` included."""

    below: Array
    above: Array
    floor: Array

    def excludes(self, errors: Array) -> Array:
        return np.asarray(~((-self.below <= errors) & (errors <= self.above)))


def floor_of(answer: Answer, training: Training, share: float, epsilon: float) -> Array:
    """`epsilon` belongs to the type that the table came in."""
    sizes = np.where(answer.is_finite, np.abs(answer.exact), 0)
    if training.tolerance is not None:
        return np.asarray(training.tolerance + 4e-16 * sizes)
    return np.asarray(max(share, epsilon) * np.maximum(sizes, answer.typical))


def noisy_allowance(
    learner: Learner, limit: Array, training: Training, runs: Array, floor: Array
) -> Allowance:
    count, rate = len(runs), training.rate
    if rate is None:
        below, above = _from_spread(learner, limit, runs)
    else:
        scatter = bands.scatter(learner, limit, rate)
        below, above = scatter.margins(scatter.quantile(), count)
    if training.visits is not None and (progress := training.progress) is not None:
        # Visits do not come at an even pace, so only half of them are counted on.
        lag = bands.lag(learner, limit, progress / 2)
        early = np.abs(limit) * _EARLY_VISITS / np.maximum(training.visits, 1)
        is_seen = training.visits > 0
        below = (below + np.maximum(-lag, 0) + early) * is_seen
        above = (above + np.maximum(lag, 0) + early) * is_seen
    if training.shortfall is not None:
        below = below + training.shortfall * np.maximum(limit, 0)
        above = above + training.shortfall * np.maximum(-limit, 0)
    return Allowance(below + floor, above + floor, floor)


def _from_spread(learner: Learner, limit: Array, runs: Array) -> tuple[Array, Array]:
    """From the step size that would spread the runs as far, or an entry's own spread if larger."""
    count, observed = len(runs), runs.var(axis=0, ddof=1)
    own = learner.target_variance(limit)
    unit = bands.nearby_variance(learner, own, learner.weights(learner.action_values(limit)))
    is_noisy = unit > (1e-9 * np.abs(limit)) ** 2
    kept = min(float(observed[is_noisy].sum() / unit[is_noisy].sum()), 1) if is_noisy.any() else 0
    # A table may be the mean of two noisier ones, whose max is the more biased.
    scatter = bands.scatter(learner, limit, min(4 * kept / (1 + kept), 1))
    deviation = np.sqrt(np.maximum(kept * unit, observed))
    pooled = min(max(int((deviation > deviation.max() / 4).sum()), 1), _MOST_POOLED_ENTRIES)
    scatter = scatter._replace(deviation=deviation)
    return scatter.margins(scatter.quantile((count - 1) * pooled), count)
