"""A model in floats, and the arithmetic on it whose rounding is accounted for."""

from functools import partial
from typing import NamedTuple

import numpy as np

from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.numerals import EPSILON, UNDERFLOW, to_float
from mdpc.model.dynamics import Dynamics
from mdpc.model.graph import Graph
from mdpc.model.numbers import Rounded
from mdpc.native.kernels import Array, helper, kernel
from mdpc.native.threads import parallel_for

# Values past this could overflow in a sum, and overflow would pass for a proof of infinity.
LARGEST_VALUE = 1e280
NO_ERRORS = np.empty(0)
_NEGLIGIBLE_ERROR = 32 * EPSILON


class Floats(NamedTuple):
    """`leak` is 1 - discount, rounded after the subtraction.

    A backup's terms are each off by less than `rounding`, relatively, all operations included.
    A reward is also off by its `reward_error`, unless that array is empty.
    """

    first_choice: Array
    first_branch: Array
    successor: Array
    probability: Array
    reward: Array
    reward_error: Array
    discount: float
    leak: float
    rounding: float

    @classmethod
    def of(cls, dynamics: Dynamics, discount: Number) -> "Floats":
        chances, rewards = dynamics.probability.rounded_unkept(), dynamics.reward.rounded_unkept()
        if rewards.absolute is not None and not (rewards.values > rewards.absolute).any():
            # A fair game may be worth exactly 0, and then no error is small enough.
            rewards = dynamics.reward.sharpened(rewards)
        relative = chances.relative + rewards.relative + _as_relative(chances)
        if (extra := _as_relative(rewards)) < _NEGLIGIBLE_ERROR:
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

    def paying_between(self, low: Array, high: Array) -> "Floats":
        return self._replace(reward=(low + high) / 2, reward_error=(high - low) / 2)


def _as_relative(numbers: Rounded) -> float:
    """The largest absolute error, relative to its number."""
    if numbers.absolute is None:
        return 0.0
    inexact = np.flatnonzero(numbers.absolute)
    with np.errstate(all="ignore"):
        ratios = numbers.absolute[inexact] / np.abs(numbers.values[inexact])
    return float(ratios.max(initial=0))


@helper
def reward_error(model: Floats, choice: int) -> float:
    error: float = model.rounding * abs(model.reward[choice])
    return error + 2 * model.reward_error[choice] if len(model.reward_error) else error


@helper
def q_value(model: Floats, choice: int | np.uint32, values: Array) -> float:
    """r + γPv, in two sums so that neither waits for the other."""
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


@helper
def _backup(model: Floats, choice: int, values: Array, side: float) -> float:
    """q = r + γPv, pushed past its rounding: down if `side` is -1, up if 1, not at all if 0."""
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
def _back_up(model: Floats, values: Array, side: float, into: Array, low: int, high: int) -> None:
    for choice in range(low, high):
        into[choice] = _backup(model, choice, values, side)


def backup(model: Floats, values: Array, side: float) -> Array:
    q = np.empty(len(model.reward))
    parallel_for(partial(_back_up, model, values, side, q), len(q), len(model.successor))
    return q


@kernel
def step_back(model: Floats, values: Array, spare: Array, side: float, steps: int) -> bool:
    """Apply the Bellman operator so many times. Returns whether the values have stopped moving."""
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


def largest_magnitude(values: Array) -> float:
    """NaN if any value is."""
    return float(np.maximum(values.max(initial=0), -values.min(initial=0)))
