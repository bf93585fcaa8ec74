"""What each algorithm moves its prediction towards. Agents and checks both take it from here.

`terminated` stops a bootstrap. Truncation does not: it only stops a sum from running on into the
next episode. `next_value` and `next_q` belong to the true next state, never to the one after a
reset, and `next_q` lists only available actions. Equation numbers are Sutton and Barto's (2018).

The rules for one transition run unchanged in kernels, on NumPy rows, on fractions and under
`torch.vmap`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from mdpc.native.kernels import Array, helper


@helper
def td(reward: Any, discount: Any, terminated: Any, next_value: Any) -> Any:
    """r + γ(1 − d)V(s′), equation 6.2. It also takes whole batches."""
    return reward + discount * (1 - terminated) * next_value


@helper
def sarsa(reward: Any, discount: Any, terminated: Any, next_q: Any, next_action: Any) -> Any:
    """r + γ(1 − d)Q(s′, a′), equation 6.7."""
    return td(reward, discount, terminated, next_q[next_action])


@helper
def expected_sarsa(
    reward: Any, discount: Any, terminated: Any, next_q: Any, next_policy: Any
) -> Any:
    """r + γ(1 − d) Σ π(a | s′) Q(s′, a), equation 6.9."""
    expected = next_policy[0] * next_q[0]
    for action in range(1, len(next_q)):
        expected = expected + next_policy[action] * next_q[action]
    return td(reward, discount, terminated, expected)


@helper
def q_learning(reward: Any, discount: Any, terminated: Any, next_q: Any) -> Any:
    """r + γ(1 − d) max Q(s′, ·), equation 6.8."""
    return td(reward, discount, terminated, next_q[next_q.argmax()])


@helper
def double_q(reward: Any, discount: Any, terminated: Any, next_q: Any, selector_q: Any) -> Any:
    """r + γ(1 − d) Q(s′, argmax Q′(s′, ·)), equation 6.10: one table picks, the other values."""
    return td(reward, discount, terminated, next_q[selector_q.argmax()])


@helper
def n_step(rewards: Any, discount: Any, terminated: Any, next_value: Any) -> Any:
    """r₁ + γr₂ + … + γᵐ(1 − d)V(s′) for m rewards of one episode, equation 7.1."""
    target = td(rewards[len(rewards) - 1], discount, terminated, next_value)
    for step in range(len(rewards) - 2, -1, -1):
        target = td(rewards[step], discount, False, target)
    return target


def for_each(rule: Callable[..., Any], rewards: Array, discount: Any, *columns: Array) -> Array:
    """A one-step rule over a batch, as in `for_each(q_learning, r, γ, terminated, next_q)`."""
    rows = zip(rewards, *columns, strict=True)
    return np.array([rule(reward, discount, *rest) for reward, *rest in rows])


def n_step_targets(
    rewards: Array, next_values: Array, terminated: Array, truncated: Array, discount: Any, n: int
) -> Array:
    """`n_step` from each step of a rollout, over n rewards or up to the episode's or data's end."""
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
    discount: Any,
    lam: Any,
) -> Array:
    """Aₜ = δₜ + γλ(1 − d)(1 − u)Aₜ₊₁ (Schulman et al. 2016), with time on the first axis."""
    errors = td(rewards, discount, terminated, next_values) - values
    return _sums_to_the_end(errors, np.logical_or(terminated, truncated), discount * lam)


def discounted_returns(
    rewards: Array,
    terminated: Array,
    truncated: Array,
    discount: Any,
    next_values: Array | None = None,
) -> Array:
    """Gₜ = rₜ + γGₜ₊₁ within each episode, equation 3.9, with time on the first axis.

    Given `next_values`, a return that truncation or the end of the data cuts short is bootstrapped.
    """
    is_last = np.logical_or(terminated, truncated)
    is_last[-1:] = True
    if next_values is not None:
        rewards = np.where(is_last, td(rewards, discount, terminated, next_values), rewards)
    return _sums_to_the_end(rewards, is_last, discount)


def _sums_to_the_end(terms: Array, is_last: Array, weight: Any) -> Array:
    sums, carried = [], 0
    for term, stops in zip(terms[::-1], is_last[::-1], strict=True):
        sums.append(carried := td(term, weight, stops, carried))
    return np.array(sums[::-1])
