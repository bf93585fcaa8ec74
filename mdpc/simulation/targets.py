"""Bootstrapped targets and returns, shared by the reference agents and the checks of update rules.

A transition goes from s to s′ with the reward r. d is 1 if it terminated, which stops a bootstrap.
u is 1 if it was truncated, which only keeps a sum from running on into the next episode. s′ is the
true next state, never the one after a reset. A is the number of actions available in s′, T the
number of steps, and B any batch axes. Equation numbers are those of Sutton and Barto (2018).

The one-step rules use only indexing and arithmetic, so they run unchanged in compiled kernels, on
exact fractions and under `torch.vmap`.
"""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from mdpc.native.kernels import Array, helper

# One number, or a batch of them.
Value = TypeVar("Value", float, Array)


@helper
def td(reward: Value | float, discount: float, terminated: Value, next_value: Value) -> Value:
    """The TD(0) target, r + γ(1 − d)V(s′): equation 6.2.

    Args:
        reward: r, a number or [B].
        discount: γ.
        terminated: d, shaped like `reward`.
        next_value: V(s′), shaped like `reward`.
    """
    target: Value = reward + discount * (1 - terminated) * next_value
    return target


@helper
def sarsa(
    reward: float, discount: float, terminated: bool, next_q: Array, next_action: int
) -> float:
    """The SARSA target, r + γ(1 − d)Q(s′, a′): equation 6.7.

    Args:
        next_q: Q(s′, ·), [A].
        next_action: a′, as a place in `next_q`.
    """
    return td(reward, discount, terminated, next_q[next_action])


@helper
def expected_sarsa(
    reward: float, discount: float, terminated: bool, next_q: Array, next_policy: Array
) -> float:
    """The Expected SARSA target, r + γ(1 − d) Σₐ π(a | s′) Q(s′, a): equation 6.9.

    Args:
        next_q: Q(s′, ·), [A].
        next_policy: π(· | s′), [A].
    """
    expected = next_policy[0] * next_q[0]
    for action in range(1, len(next_q)):
        expected = expected + next_policy[action] * next_q[action]
    return td(reward, discount, terminated, expected)


@helper
def q_learning(reward: float, discount: float, terminated: bool, next_q: Array) -> float:
    """The Q-learning target, r + γ(1 − d) maxₐ Q(s′, a): equation 6.8.

    Args:
        next_q: Q(s′, ·), [A].
    """
    return td(reward, discount, terminated, next_q[next_q.argmax()])


@helper
def double_q(
    reward: float, discount: float, terminated: bool, next_q: Array, selector_q: Array
) -> float:
    """The Double Q-learning target, r + γ(1 − d) Q(s′, argmaxₐ Q′(s′, a)): equation 6.10.

    Args:
        next_q: Q(s′, ·), which evaluates the action, [A].
        selector_q: Q′(s′, ·), which selects it, [A].
    """
    return td(reward, discount, terminated, next_q[selector_q.argmax()])


@helper
def n_step(rewards: Array, discount: float, terminated: bool, next_value: float) -> float:
    """The n-step return, r₁ + γr₂ + … + γⁿ⁻¹rₙ + γⁿ(1 − d)V(s′): equation 7.1.

    Args:
        rewards: Successive rewards of one episode, [n].
        terminated: d of the last of those steps.
        next_value: V of the state that the last step reached.
    """
    target = td(rewards[len(rewards) - 1], discount, terminated, next_value)
    for step in range(len(rewards) - 2, -1, -1):
        target = td(rewards[step], discount, False, target)
    return target


def for_each(
    rule: Callable[..., object], rewards: Array, discount: float, *columns: Array
) -> Array:
    """Applies a one-step rule to a batch, as in `for_each(q_learning, r, γ, terminated, next_q)`.

    Args:
        rewards: r, [B].
        columns: The rule's arguments after the discount, each with B as its first axis.
    """
    rows = zip(rewards, *columns, strict=True)
    return np.array([rule(reward, discount, *rest) for reward, *rest in rows])


def n_step_targets(
    rewards: Array, next_values: Array, terminated: Array, truncated: Array, discount: float, n: int
) -> Array:
    """The n-step return from each step, [T]. It is shorter where the episode or the data ends.

    Args:
        rewards: rₜ, [T].
        next_values: V(s′ₜ), [T].
        terminated: dₜ, [T].
        truncated: uₜ, [T].
    """
    targets, last_of_episode = [], len(rewards) - 1
    for step in reversed(range(len(rewards))):
        if terminated[step] or truncated[step]:
            last_of_episode = step
        last = min(step + n - 1, last_of_episode)
        window = rewards[step : last + 1]
        targets.append(n_step(window, discount, terminated[last], next_values[last]))
    return np.array(targets[::-1])


def gae(
    rewards: Array,
    values: Array,
    next_values: Array,
    terminated: Array,
    truncated: Array,
    discount: float,
    lam: float,
) -> Array:
    """Generalized advantage estimates (Schulman et al. 2016), [T, B].

        δₜ = rₜ + γ(1 − dₜ)V(s′ₜ) − V(sₜ)
        Aₜ = δₜ + γλ(1 − dₜ)(1 − uₜ)Aₜ₊₁,  with A = 0 after the last step

    Args:
        rewards: rₜ, [T, B].
        values: V(sₜ), [T, B].
        next_values: V(s′ₜ), [T, B].
        terminated: dₜ, [T, B].
        truncated: uₜ, [T, B].
        lam: λ. At 0 this is the TD error, and at 1 the return less V(sₜ).
    """
    errors = td(rewards, discount, terminated, next_values) - values
    return _discounted_sums(errors, np.logical_or(terminated, truncated), discount * lam)


def vtrace(
    rewards: Array,
    values: Array,
    next_values: Array,
    terminated: Array,
    truncated: Array,
    discount: float,
    rhos: Array,
    traces: Array,
) -> Array:
    """V-trace targets (Espeholt et al. 2018), [T, B]. The first arguments are those of `gae`.

        vₜ − V(sₜ) = ρₜδₜ + γcₜ(1 − dₜ)(1 − uₜ)(vₜ₊₁ − V(sₜ₊₁))

    Args:
        rhos: ρₜ = min(ρ̄, π/μ), [T, B].
        traces: cₜ = min(c̄, π/μ), [T, B].
    """
    errors = rhos * (td(rewards, discount, terminated, next_values) - values)
    stops = 1 - traces * ~np.logical_or(terminated, truncated)
    return np.asarray(values + _discounted_sums(errors, stops, discount))


def discounted_returns(
    rewards: Array,
    terminated: Array,
    truncated: Array,
    discount: float,
    next_values: Array | None = None,
) -> Array:
    """The return from each step, Gₜ = rₜ + γ(1 − dₜ)(1 − uₜ)Gₜ₊₁: equation 3.9. [T, B].

    Args:
        rewards: rₜ, [T, B].
        terminated: dₜ, [T, B].
        truncated: uₜ, [T, B].
        next_values: V(s′ₜ), [T, B]. If given, a return that truncation or the end of the data
            cuts short is bootstrapped from it.
    """
    is_last = np.logical_or(terminated, truncated)
    is_last[-1:] = True
    if next_values is not None:
        rewards = np.where(is_last, td(rewards, discount, terminated, next_values), rewards)
    return _discounted_sums(rewards, is_last, discount)


def _discounted_sums(terms: Array, is_last: Array, weight: float) -> Array:
    """Sₜ = xₜ + w Sₜ₊₁, backwards along the first axis, starting afresh where `is_last`."""
    sums: list[float] = []
    carried: float = 0
    for term, stops in zip(terms[::-1], is_last[::-1], strict=True):
        sums.append(carried := td(term, weight, stops, carried))
    return np.array(sums[::-1])
