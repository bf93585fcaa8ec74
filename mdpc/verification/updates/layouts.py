"""How a rollout is handed to the user's function: plainly, or as a library stores it."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from mdpc.base.diagnostics import listing
from mdpc.simulation import targets
from mdpc.verification.updates.rollouts import EPSILON, Rollout
from mdpc.verification.updates.rules import ONE_STEP, Rule


class Batch(SimpleNamespace):
    """Fresh copies, so the function may change them."""

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"the batch has no `{name}`; it has {listing(vars(self), most=20)}")


class Layout(NamedTuple):
    """`stored` is the rollout that is left once the library has stored it. If that loses something,
    `loss` is the id of the mistake that any code which reads only the library's arrays makes."""

    arrays: Callable[[Rollout], dict[str, Any]]
    stored: Callable[[Rollout], Rollout] = lambda rollout: rollout
    loss: str | None = None

    def batch(self, rule: Rule, rollout: Rollout) -> Batch:
        names = ("rewards", "terminated", "truncated", "gamma", *rule.fields)
        fields = {x: EPSILON if x == "epsilon" else getattr(rollout, x) for x in names}
        fields |= self.arrays(rollout)
        return Batch(**{k: x.copy() if isinstance(x, np.ndarray) else x for k, x in fields.items()})


def _with_one_flag(rollout: Rollout) -> Rollout:
    following = np.concatenate([rollout.values[1:], rollout.next_values[-1:]])
    never = np.zeros_like(rollout.truncated)
    return rollout._replace(terminated=rollout.ended, truncated=never, next_values=following)


def _with_timeouts_folded(rollout: Rollout) -> Rollout:
    paid = targets.td(rollout.rewards, rollout.gamma, rollout.terminated, rollout.next_values)
    rewards = np.where(rollout.truncated, paid, rollout.rewards)
    return _with_one_flag(rollout)._replace(rewards=rewards)


def _floats(**arrays: Any) -> dict[str, Any]:
    return {name: array.astype(np.float32) for name, array in arrays.items()}


def _starts(rollout: Rollout) -> Any:
    return np.concatenate([np.zeros_like(rollout.ended[:1]), rollout.ended[:-1]])


def _cleanrl_rollout(rollout: Rollout) -> dict[str, Any]:
    return {"gae_lambda": rollout.lam} | _floats(
        rewards=rollout.rewards,
        values=rollout.values,
        dones=_starts(rollout),
        next_value=rollout.next_values[-1:],
        next_done=rollout.ended[-1],
    )


def _sb3_rollout(rollout: Rollout) -> dict[str, Any]:
    return {"gae_lambda": rollout.lam, "dones": rollout.ended[-1]} | _floats(
        rewards=_with_timeouts_folded(rollout).rewards,
        values=rollout.values,
        episode_starts=_starts(rollout),
        last_values=rollout.next_values[-1],
    )


def _replay_sample(rollout: Rollout) -> dict[str, Any]:
    return _floats(rewards=rollout.rewards[:, None], dones=rollout.terminated[:, None])


PLAIN = Layout(lambda _: {})
_OF_ROLLOUTS = {
    "plain": PLAIN,
    "cleanrl": Layout(_cleanrl_rollout, _with_one_flag, loss="truncation-as-termination"),
    "sb3": Layout(_sb3_rollout, _with_timeouts_folded),
}
_OF_SAMPLES = {"plain": PLAIN, "cleanrl": Layout(_replay_sample), "sb3": Layout(_replay_sample)}


def layouts_of(rule: Rule) -> dict[str, Layout]:
    return _OF_SAMPLES if rule.family in ONE_STEP else _OF_ROLLOUTS
