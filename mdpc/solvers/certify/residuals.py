"""Encloses the Bellman residual r + γPv - v of each choice, and checks certificates.

The residual is summed as r - (1 - γ)v + γP(v' - v), so that its rounding error scales with the
differences between values and not with their size. That keeps a discount close to 1 within reach.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from mdpc.base.numbers.numerals import UNDERFLOW
from mdpc.native.kernels import Array, helper, kernel
from mdpc.native.threads import parallel_for
from mdpc.solvers.certify.backups import reward_error
from mdpc.solvers.float_model import FloatModel, largest_magnitude


class Guess(NamedTuple):
    """What is to be certified: `values` (states + 1, the last 0 for the end) and a `policy`.
    `underflow` bounds what arithmetic on these values may lose to underflow."""

    values: Array
    policy: Array
    underflow: float = UNDERFLOW

    @classmethod
    def of(cls, values: Array, policy: Array) -> "Guess":
        return cls(values, policy, _underflow(values))


class SlackSummary(NamedTuple):
    """The largest slack: absolute, relative to its reward and, among the policy's choices, relative
    to its state's value. All are infinite if the guess is malformed."""

    slack: float
    of_reward: float
    of_value: float


def _underflow(values: Array) -> float:
    return UNDERFLOW * max(1.0, largest_magnitude(values))


@helper
def _change(model: FloatModel, choice: int, values: Array, here: float) -> tuple[float, float]:
    """γPv - v, and a bound on its error."""
    drift = size = 0.0
    for branch in range(model.first_branch[choice], model.first_branch[choice + 1]):
        term = model.probability[branch] * (values[model.successor[branch]] - here)
        drift += term
        size += abs(term)
    error = model.rounding * (model.discount * size + model.one_minus_gamma * abs(here))
    return model.discount * drift - model.one_minus_gamma * here, error


@helper
def choice_residual(
    model: FloatModel, values: Array, state: int, choice: int
) -> tuple[float, float]:
    change, error = _change(model, choice, values, values[state])
    return model.reward[choice] + change, error + reward_error(model, choice)


@helper
def slack(model: FloatModel, guess: Guess, state: int, choice: int) -> float:
    """An upper bound on the residual or, for the policy's choice, on its magnitude."""
    residual, error = choice_residual(model, guess.values, state, choice)
    is_taken = np.int64(choice) == guess.policy[state]
    return (abs(residual) if is_taken else residual) + (error + guess.underflow)


def enclose_residuals(model: FloatModel, values: Array) -> tuple[Array, Array]:
    """A lower and an upper bound for each choice, from a value for each state."""
    values, (lower, upper) = np.append(values, 0), np.empty((2, len(model.reward)))
    enclose = partial(_enclose, model, values, _underflow(values), lower, upper)
    parallel_for(enclose, model.state_count, len(model.successor))
    return lower, upper


@kernel
def _enclose(
    model: FloatModel,
    values: Array,
    underflow: float,
    lower: Array,
    upper: Array,
    low: int,
    high: int,
) -> None:
    for state in range(low, high):
        for choice in range(model.first_choice[state], model.first_choice[state + 1]):
            residual, error = choice_residual(model, values, state, choice)
            error += underflow
            lower[choice], upper[choice] = residual - error, residual + error


@helper
def _is_well_formed(model: FloatModel, guess: Guess, state: int) -> bool:
    first, stop = model.first_choice[state], model.first_choice[state + 1]
    return bool(first <= guess.policy[state] < stop if first < stop else guess.values[state] == 0)


def summarize_slack(model: FloatModel, guess: Guess, floor: float) -> SlackSummary:
    """`floor` is added to each value's magnitude, so that tiny values do not dominate the ratio."""
    parts = parallel_for(
        partial(_summarize_slack, model, guess, floor), model.state_count, len(model.successor)
    )
    return SlackSummary(*map(max, zip(*parts, strict=True)))


@kernel
def _summarize_slack(
    model: FloatModel, guess: Guess, floor: float, low: int, high: int
) -> tuple[float, float, float]:
    largest = of_reward = of_value = 0.0
    for state in range(low, high):
        size, is_sound = abs(guess.values[state]) + floor, _is_well_formed(model, guess, state)
        for choice in range(model.first_choice[state], model.first_choice[state + 1]):
            own = slack(model, guess, state, choice)
            is_sound &= own == own
            largest = own if own > largest else largest
            if of_reward < np.inf and own > of_reward * abs(model.reward[choice]):
                of_reward = own / abs(model.reward[choice])
            if own * (np.int64(choice) == guess.policy[state]) > of_value * size:
                of_value = own / size
        if not is_sound:
            return np.inf, np.inf, np.inf
    return largest, of_reward, of_value


def is_certificate(model: FloatModel, guess: Guess, errors: Array) -> bool:
    """Whether slack + γPx < x at every choice, for errors x ≥ 0 with a last 0 for the end. Then V
    lies within x of the guess, and the guess's policy is worth at least the lower bound."""
    check = partial(_is_certificate, model, guess, errors, _underflow(errors))
    return all(parallel_for(check, model.state_count, len(model.successor)))


@kernel
def _is_certificate(
    model: FloatModel, guess: Guess, errors: Array, underflow: float, low: int, high: int
) -> bool:
    holds = True
    for state in range(low, high):
        holds &= _is_well_formed(model, guess, state) and errors[state] >= 0
        for choice in range(model.first_choice[state], model.first_choice[state + 1]):
            own = slack(model, guess, state, choice)
            change, error = _change(model, choice, errors, errors[state])
            holds &= own + change + (error + model.rounding * abs(own) + underflow) <= 0
    return holds
