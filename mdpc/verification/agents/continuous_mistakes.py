"""Mistakes of agents with continuous actions, and the policy at which each one settles."""

from collections.abc import Callable
from functools import cache
from typing import Literal, NamedTuple

import numpy as np

from mdpc.native.kernels import Array
from mdpc.verification.agents.continuous_probes import DEVIATION, ContinuousProbe
from mdpc.verification.mistakes import Mistake, register

Correction = Literal["once", "none", "twice"]

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(24)
_WEIGHTS = _WEIGHTS / _WEIGHTS.sum()


class Learner(NamedTuple):
    """How an actor-critic computes. The defaults are right."""

    correction: Correction = "once"
    """How often tanh is applied inside the correction of the log density."""
    is_summed: bool = True
    actor_entropy: float = 1.0
    """The weight of the entropy in the actor's loss, in units of α."""
    target_entropy: float = 1.0
    """The same for the next state's entropy in the critic's target."""
    discounts_entropy: bool = True
    masks_entropy: bool = True
    """Whether the next state's entropy is left out after a termination."""
    masks_value: bool = True
    """The same for the next state's Q."""
    sees_reset: bool = False
    """Whether the next state after a termination is the start of the next episode."""
    has_scale: bool = False
    """Whether the action's scale is in the log density, which is right either way."""
    stored: Callable[[ContinuousProbe, Array], Array] | None = None
    """The action under which the critic learns of an action that was taken."""

    def entropy(self, probe: ContinuousProbe, mean: Array, deviation: Array) -> float:
        """Minus the mean log density that it computes, for tanh of this Gaussian."""
        each = _entropy(self.correction, mean, deviation) + self.has_scale * np.log(probe.scale)
        return float(each.sum() if self.is_summed else each.mean())

    def regret(self, centre: tuple[float, ...], mean: Array, deviation: Array) -> float:
        """What tanh of this Gaussian loses in the actor's own objective, in units of α. For a right
        learner that is its Kullback-Leibler divergence from p."""
        weight = self.actor_entropy / (1 if self.is_summed else len(centre))
        best = sum(_best_objective(self.correction, weight, x) for x in centre)
        own = _objective(self.correction, weight, np.array(centre), mean, deviation)
        return max(best - float(own.sum()), 0.0)


def _entropy(correction: Correction, mean: Array, deviation: Array) -> Array:
    """For each dimension, by Gauss-Hermite quadrature."""
    u = mean[:, None] + deviation[:, None] * _NODES
    u = {"once": u, "none": 0 * u, "twice": np.tanh(u)}[correction]
    log_slope = 2 * (np.log(2) - np.logaddexp(u, -u))
    return np.asarray(np.log(2 * np.pi * np.e * deviation**2) / 2 + log_slope @ _WEIGHTS)


def _objective(
    correction: Correction, weight: float, centre: Array, mean: Array, deviation: Array
) -> Array:
    """The mean of log p, up to a constant, plus the weighted entropy, for each dimension."""
    log_p = -((mean - centre) ** 2 + deviation**2) / (2 * DEVIATION**2)
    log_p += np.log(deviation) - _entropy("once", mean, deviation)
    return np.asarray(log_p + weight * _entropy(correction, mean, deviation))


@cache
def _best_objective(correction: Correction, weight: float, centre: float) -> float:
    from scipy.optimize import minimize

    def loss(x: Array) -> float:
        return -float(_objective(correction, weight, np.array(centre), x[:1], np.exp(x[1:]))[0])

    return -float(minimize(loss, [centre, -0.5], bounds=[(-4, 4), (-8, 2)]).fun)


def _clipped(probe: ContinuousProbe, actions: Array) -> Array:
    return np.asarray(actions.clip(-1, 1))


def _add(id: str, message: str, *learners: Learner) -> None:
    register(*(Mistake(id, message, learner) for learner in learners))


_add(
    "no-entropy",
    "Neither the actor's loss nor the critic's target has an entropy term. Subtract α log π from "
    "Q in both.",
    Learner(actor_entropy=0, target_entropy=0),
)
_add(
    "no-entropy",
    "The actor's loss has no entropy term, so the policy collapses. Minimise α log π − Q.",
    Learner(actor_entropy=0),
)
_add(
    "no-entropy",
    "The critic's target has no entropy term. Subtract α log π′ from the next Q value.",
    Learner(target_entropy=0),
)
_add(
    "entropy-sign",
    "The critic's target adds α log π′ to the next Q value. Subtract it.",
    Learner(target_entropy=-1),
)
_add(
    "entropy-not-masked",
    "The next state's entropy is paid after a termination. Put it inside (1 − terminated).",
    *(
        Learner(discounts_entropy=inside, masks_entropy=False, sees_reset=reset, has_scale=scale)
        for inside in (True, False)
        for reset in (False, True)
        for scale in (False, True)
    ),
)
_add(
    "entropy-not-discounted",
    "The next state's entropy is not discounted. Put it inside γ(1 − terminated).",
    Learner(discounts_entropy=False),
)
_add(
    "no-terminal-mask",
    "The target bootstraps after a termination. Multiply the next value by (1 − terminated).",
    *(
        Learner(masks_entropy=False, masks_value=False, sees_reset=reset, has_scale=scale)
        for reset in (False, True)
        for scale in (False, True)
    ),
)
_add(
    "no-tanh-correction",
    "The log density is that of the Gaussian sample u, not of the action. Subtract "
    "log(1 − tanh² u).",
    Learner("none"),
)
_add(
    "tanh-twice",
    "The log density's correction squashes an action that is squashed already. Use "
    "log(1 − action²).",
    Learner("twice"),
)
_add(
    "log-prob-not-summed",
    "The log density is averaged over the action's dimensions. Sum it over the last axis.",
    Learner(is_summed=False),
)
_add(
    "action-stored-unscaled",
    "The critic learns from actions in one scale and is asked about them in another. Store them "
    "as the actor gives them to the critic: both in [−1, 1], or both in the environment's bounds.",
    Learner(stored=ContinuousProbe.scaled),
    Learner(stored=ContinuousProbe.normalised),
)
_add(
    "action-stored-clipped",
    "The critic learns from actions that are clipped to [−1, 1], though the bounds are wider. "
    "Store the action that was taken.",
    Learner(stored=_clipped),
)

OTHER_WEIGHTS = tuple(
    Learner(actor_entropy=factor, target_entropy=factor)
    for factor in (0.2, 0.35, 0.5, 0.7, 1.4, 2, 4)
)
"""Right learners whose α is not the one given. They are rivals of every mistake."""
