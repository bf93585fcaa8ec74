"""The batches that an update rule is tried on: one designed, and then seeded random ones.

Every number is exact in float32. Within an episode, what belongs to the next state of one step is
what belongs to the state of the step after it, as in a real rollout.
"""

from typing import NamedTuple

import numpy as np

from mdpc.native.kernels import Array

EPSILON = 0.375
_ACTIONS = 4
_DESIGNED_LENGTH = 7
_ABSENT = np.empty(0)


class Rollout(NamedTuple):
    """Arrays of shape (T,) or (T, environments). Those of Q values have a last axis of actions."""

    name: str
    gamma: float
    lam: float
    n: int
    scale: float
    rewards: Array
    terminated: Array
    truncated: Array
    values: Array
    next_values: Array
    q: Array = _ABSENT
    next_q: Array = _ABSENT
    q_online: Array = _ABSENT
    next_q_online: Array = _ABSENT
    actions: Array = _ABSENT
    next_actions: Array = _ABSENT
    next_action_mask: Array = _ABSENT
    # V of the first state of the next episode, if a reset followed the last step.
    value_after_reset: float | None = None
    alpha: float = 0
    rho_max: float = 1
    c_max: float = 1

    # The inputs of the soft and off-policy rules are further views of the random Q values.
    @property
    def next_q1(self) -> Array:
        return self.next_q[..., 0]

    @property
    def next_q2(self) -> Array:
        return self.next_q[..., 1]

    @property
    def next_log_prob(self) -> Array:
        return np.asarray(self.next_q_online[..., 0] / self.scale / 4 - 1)

    @property
    def log_rhos(self) -> Array:
        return np.asarray(self.q_online[..., 1] / self.scale / 8)

    @property
    def ended(self) -> Array:
        return np.asarray(self.terminated | self.truncated)

    @property
    def next_policy(self) -> Array:
        """ε-greedy in `next_q`, over the available actions."""
        mask = self.next_action_mask
        offered = np.where(mask, self.next_q, -np.inf)
        is_best = offered == offered.max(axis=-1, keepdims=True)
        return np.asarray(
            EPSILON * mask / mask.sum(axis=-1, keepdims=True) + (1 - EPSILON) * is_best
        )


class _Plan(NamedTuple):
    name: str
    length: int
    gamma: float
    lam: float
    n: int
    ending_rate: float = 0.2
    last_flags: tuple[bool, bool] | None = None
    scale: float = 1


_PLANS = (
    _Plan("many short episodes", 24, 0.9, 0.8, 3, 0.25, (False, False)),
    _Plan("the last step terminates", 9, 0.99, 0.95, 2, last_flags=(True, False)),
    _Plan("the last step is truncated", 10, 0.95, 0.5, 5, last_flags=(False, True)),
    _Plan("no episode ends", 12, 0.8, 0.9, 4, 0),
    _Plan("every step ends an episode", 6, 0.75, 0.7, 3, 1),
    _Plan("no discount", 16, 1, 1, 6),
    _Plan("one-step targets", 11, 0.7, 0, 1),
    _Plan("one step", 1, 0.6, 0.4, 2, 0),
    _Plan("large numbers", 13, 0.85, 0.6, 3, scale=2**14),
    _Plan("small numbers", 14, 0.65, 0.85, 2, scale=2**-14),
    _Plan("a long rollout", 140, 0.998, 0.99, 8, 0.004),
)


def rollouts(seed: int, num_envs: int | None = None, masks: bool = False) -> list[Rollout]:
    generator = np.random.default_rng(seed)
    envs = () if num_envs is None else (num_envs,)
    return [_designed(envs, masks), *(_random(plan, envs, masks, generator) for plan in _PLANS)]


def _designed(envs: tuple[int, ...], masks: bool) -> Rollout:
    """The first environment has each kind of ending once, and values that are easy to trace."""
    plan = _Plan("designed", _DESIGNED_LENGTH, 0.5, 0.75, 3, 0)
    flags = np.zeros((2, plan.length, *envs), bool)
    first: tuple[slice | int, ...] = (slice(None), *(0 for _ in envs))
    flags[0][first], flags[1][first] = [0, 1, 0, 0, 1, 0, 0], [0, 0, 0, 1, 1, 0, 0]
    rollout = _filled(plan, flags[0], flags[1], masks, np.random.default_rng(0))
    rollout.rewards[first] = 1, 2, -1, 3, 5, -2, 4
    rollout.values[first] = 3, 7, 2, 11, 6, 13, 9
    rollout.next_values[first] = 7, 5, 11, 17, 19, 9, 23
    return rollout


def _random(
    plan: _Plan, envs: tuple[int, ...], masks: bool, generator: np.random.Generator
) -> Rollout:
    shape = (plan.length, *envs)
    ends, kind = generator.random(shape) < plan.ending_rate, generator.random(shape)
    terminated, truncated = ends & (kind < 0.6), ends & (kind > 0.45)
    if plan.last_flags is not None:
        terminated[-1], truncated[-1] = plan.last_flags
    return _filled(plan, terminated, truncated, masks, generator)


def _filled(
    plan: _Plan, terminated: Array, truncated: Array, masks: bool, generator: np.random.Generator
) -> Rollout:
    shape, ended = terminated.shape, terminated | truncated

    def numbers(*axes: int) -> Array:
        return np.asarray(generator.integers(-40, 41, (*shape, *axes)) / 4 * plan.scale)

    def action_values() -> Array:
        # Each action has a fraction of its own, so that no two tie.
        return np.asarray(numbers(_ACTIONS) + np.arange(_ACTIONS) / 16 * plan.scale)

    def actions() -> Array:
        return np.asarray(generator.integers(_ACTIONS, size=shape))

    def chained(fresh: Array, following: Array) -> Array:
        fresh[1:][~ended[:-1]] = following[:-1][~ended[:-1]]
        return fresh

    next_values, next_q, next_q_online = numbers(), action_values(), action_values()
    next_actions = actions()
    is_offered = generator.random((*shape, _ACTIONS)) < (0.5 if masks else 1)
    return Rollout(
        plan.name,
        float(plan.gamma),
        float(plan.lam),
        plan.n,
        plan.scale,
        numbers(),
        terminated,
        truncated,
        chained(numbers(), next_values),
        next_values,
        chained(action_values(), next_q),
        next_q,
        chained(action_values(), next_q_online),
        next_q_online,
        chained(actions(), next_actions),
        next_actions,
        is_offered | (np.arange(_ACTIONS) == next_actions[..., None]),
        alpha=(1 + plan.n) / 16 * plan.scale,
        rho_max=1 + plan.n % 2,
        c_max=1 + plan.n % 2 / 4,
    )
