"""How a rollout is handed to the user's function: plainly, or as a library stores it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mdpc.native.kernels import Array
from mdpc.simulation import targets
from mdpc.verification.batches import Fields
from mdpc.verification.updates.rollouts import EPSILON, Rollout
from mdpc.verification.updates.rules import ONE_STEP, Rule


class BufferLayout(NamedTuple):
    """How a library's buffer stores a rollout.

    `arrays` gives the library's own arrays, and `stored` the rollout that they describe. If they
    lose information, `loss` is the id of the mistake that any code makes which reads only those
    arrays.
    """

    arrays: Callable[[Rollout], dict[str, Array | float]]
    stored: Callable[[Rollout], Rollout] = lambda rollout: rollout
    loss: str | None = None

    def fields(self, rule: Rule, rollout: Rollout) -> Fields:
        names = ("rewards", "terminated", "truncated", "gamma", *rule.fields)
        fields = {x: EPSILON if x == "epsilon" else getattr(rollout, x) for x in names}
        return fields | self.arrays(rollout)


def _with_one_flag(rollout: Rollout) -> Rollout:
    following = np.concatenate([rollout.values[1:], rollout.next_values[-1:]])
    never = np.zeros_like(rollout.truncated)
    return rollout._replace(terminated=rollout.ended, truncated=never, next_values=following)


def _with_timeouts_folded(rollout: Rollout) -> Rollout:
    paid = targets.td(rollout.rewards, rollout.gamma, rollout.terminated, rollout.next_values)
    rewards = np.where(rollout.truncated, paid, rollout.rewards)
    return _with_one_flag(rollout)._replace(rewards=rewards)


def _floats(**arrays: Array) -> dict[str, Array | float]:
    return {name: array.astype(np.float32) for name, array in arrays.items()}


def _starts(rollout: Rollout) -> Array:
    return np.concatenate([np.zeros_like(rollout.ended[:1]), rollout.ended[:-1]])


def _cleanrl_rollout(rollout: Rollout) -> dict[str, Array | float]:
    return {"gae_lambda": rollout.lam} | _floats(
        rewards=rollout.rewards,
        values=rollout.values,
        dones=_starts(rollout),
        next_value=rollout.next_values[-1:],
        next_done=rollout.ended[-1],
    )


def _sb3_rollout(rollout: Rollout) -> dict[str, Array | float]:
    return {"gae_lambda": rollout.lam, "dones": rollout.ended[-1]} | _floats(
        rewards=_with_timeouts_folded(rollout).rewards,
        values=rollout.values,
        episode_starts=_starts(rollout),
        last_values=rollout.next_values[-1],
    )


def _replay_sample(rollout: Rollout) -> dict[str, Array | float]:
    return _floats(rewards=rollout.rewards[:, None], dones=rollout.terminated[:, None])


PLAIN = BufferLayout(lambda _: {})
_OF_ROLLOUTS = {
    "plain": PLAIN,
    "cleanrl": BufferLayout(_cleanrl_rollout, _with_one_flag, loss="truncation-as-termination"),
    "sb3": BufferLayout(_sb3_rollout, _with_timeouts_folded),
}
_OF_SAMPLES = {
    "plain": PLAIN,
    "cleanrl": BufferLayout(_replay_sample),
    "sb3": BufferLayout(_replay_sample),
}


def layouts_of(rule: Rule) -> dict[str, BufferLayout]:
    return _OF_SAMPLES if rule.family in ONE_STEP else _OF_ROLLOUTS
