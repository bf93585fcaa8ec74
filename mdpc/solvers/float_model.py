"""A model rounded to floats, with a bound on the rounding errors of a Bellman backup."""

from typing import NamedTuple

import numpy as np

from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.numerals import EPSILON, to_float
from mdpc.model.dynamics import Dynamics
from mdpc.model.graph import Graph
from mdpc.native.kernels import Array, helper

# Values past this could overflow in a sum, and overflow would pass for a proof of infinity.
LARGEST_VALUE = 1e280
NO_ERRORS = np.empty(0)
_NEGLIGIBLE_ERROR = 32 * EPSILON


class FloatModel(NamedTuple):
    """A `Graph`'s three arrays, a probability per branch and a reward per choice.

    Each term of a backup is off by less than the share `rounding`, which covers the rounding of the
    inputs and of all operations. A reward is also off by up to its `reward_error`, unless that
    array is empty. `one_minus_gamma` is rounded after the subtraction, so it is accurate even if γ
    is nearly 1.
    """

    first_choice: Array
    first_branch: Array
    successor: Array
    probability: Array
    reward: Array
    reward_error: Array
    discount: float
    one_minus_gamma: float
    rounding: float

    @classmethod
    def of(cls, dynamics: Dynamics, discount: Number) -> "FloatModel":
        chances, rewards = dynamics.probability.rounded_unkept(), dynamics.reward.rounded_unkept()
        if rewards.absolute is not None and not (rewards.values > rewards.absolute).any():
            # A fair game may be worth exactly 0, and then no error is small enough.
            rewards = dynamics.reward.sharpened(rewards)
        relative = chances.largest_relative_error() + rewards.relative
        if (extra := rewards._replace(relative=0.0).largest_relative_error()) < _NEGLIGIBLE_ERROR:
            relative, rewards = relative + extra, rewards._replace(absolute=None)
        longest = int(np.diff(dynamics.graph.first_branch).max(initial=0))
        return cls(
            *dynamics.graph,
            chances.values,
            rewards.values,
            NO_ERRORS if rewards.absolute is None else rewards.absolute,
            to_float(discount),
            to_float(1 - discount),
            2 * (relative + (longest / 2 + 8) * EPSILON),
        )

    @property
    def graph(self) -> Graph:
        return Graph(*self[:3])

    @property
    def state_count(self) -> int:
        return len(self.first_choice) - 1

    def with_rewards_between(self, low: Array, high: Array) -> "FloatModel":
        """The same model, with each reward known only to lie in an interval."""
        return self._replace(reward=(low + high) / 2, reward_error=(high - low) / 2)


@helper
def q_value(model: FloatModel, choice: int | np.uint32, values: Array) -> float:
    """r + γPv for one choice. Two running sums let the processor overlap the additions."""
    branch, stop = np.uint64(model.first_branch[choice]), np.uint64(model.first_branch[choice + 1])
    one, even, odd = np.uint64(1), 0.0, 0.0
    while branch + one < stop:
        even += model.probability[branch] * values[model.successor[branch]]
        odd += model.probability[branch + one] * values[model.successor[branch + one]]
        branch += one + one
    if branch < stop:
        even += model.probability[branch] * values[model.successor[branch]]
    q: float = model.reward[choice] + model.discount * (even + odd)
    return q


def largest_magnitude(values: Array) -> float:
    """The maximum norm, which is NaN if any value is."""
    return float(np.maximum(values.max(initial=0), -values.min(initial=0)))


def common_sign(model: FloatModel) -> int:
    """1 if no reward can be negative, -1 if none can be positive, and otherwise 0."""
    errors = model.reward_error if len(model.reward_error) else 0
    if (model.reward >= errors).all():
        return 1
    return -1 if (-model.reward >= errors).all() else 0
