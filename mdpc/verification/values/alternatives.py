"""Explanations of a table that name no mistake. A mistake must fit better than each to be named."""

import numpy as np

from mdpc.verification.values.mistakes import Parameter, TargetChange, on_probes, paid
from mdpc.verification.values.noise import kept_variance
from mdpc.verification.values.td_errors import Transitions

_FEWEST_LEVEL_STATES = 5
# The standard deviations of their difference within which two entries may change places.
_BLUR = 2


def _never_updated(b: Transitions, _: float) -> Transitions:
    return b.with_targets(b.targets * (b.update.choices_of(b.table)[b.choice] != 0))


PATTERNS = (
    TargetChange(
        "still 0 in visited entries, as if some steps were skipped",
        on_probes(_never_updated),
        rarity=2,
    ),
    TargetChange(
        "shrunk: each is {} times its target, as under weight decay",
        lambda b, factor: b.with_targets(factor * b.targets),
        Parameter(0, 2, ()),
    ),
    TargetChange(
        "shrunk: each is γ times its target", lambda b, _: b.with_targets(b.gamma * b.targets)
    ),
    TargetChange(
        "shifted by {}", lambda b, x: b.with_table(b.table - x), Parameter(-np.inf, np.inf, ())
    ),
    TargetChange(
        "clipped from below at {}",
        lambda b, x: b.with_targets(np.maximum(b.targets, x)),
        Parameter(-np.inf, np.inf, (0.0,)),
    ),
    TargetChange(
        "clipped from above at {}",
        lambda b, x: b.with_targets(np.minimum(b.targets, x)),
        Parameter(-np.inf, np.inf, (0.0,)),
    ),
    TargetChange(
        "clipped to ±{}",
        lambda b, x: b.with_targets(b.targets.clip(-x, x)),
        Parameter(0, np.inf, (1.0,)),
    ),
)
"""What many different bugs make of a table. A pattern is reported, but names no mistake."""


def _level(b: Transitions, _: float) -> Transitions:
    level = np.median(b.values)
    if not level or b.update.state_count < _FEWEST_LEVEL_STATES:
        return b
    return b._replace(gamma=1.0).with_values(np.full(b.update.state_count, level))


def _blurred_choice(b: Transitions, _: float) -> Transitions:
    """Double Q-learning picks the next action by another table, so it picks at random among those
    that noise cannot tell apart, and underestimates (van Hasselt 2010)."""
    update, rate = b.update, b.case.training.rate
    if not update.per_action or update.policy is not None or update.epsilon or rate is None:
        return b
    variance = update.best(kept_variance(rate) * b.variances())[update.owner]
    is_close = (update.best(b.table)[update.owner] - b.table) ** 2 <= _BLUR**2 * 2 * variance
    policy = is_close / update.per_state(is_close)[update.owner]
    return b.with_table(b.table, update.with_policy(policy))


UNINFORMED = (
    TargetChange("a start whose noise blurs the best action", _blurred_choice),
    TargetChange("a start with no reward yet", paid(lambda b, _: 0 * b.rewards)),
    TargetChange("a start that is still level", _level),
)
"""Right learners that cannot tell the best action, have met no reward, or whose greedy choices
keep all values level."""
