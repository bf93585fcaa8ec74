"""What shows in a table without fitting a mistake to it: divergence, states that look alike, and
too little exploration or training."""

import numpy as np

from mdpc.model.aliasing import Observations
from mdpc.native.kernels import Array
from mdpc.verification.values.answers import LARGEST_SANE, Answer
from mdpc.verification.values.entries import named
from mdpc.verification.values.noise import Band
from mdpc.verification.values.td_errors import Case
from mdpc.verification.verdict import Diagnosis

# How many times the largest possible return a value must be to have diverged.
_RUNAWAY = 100
# A learner that explores at all tries every action within so many visits per action.
_VISITS_TO_EXPLORE = 750


def divergence(answer: Answer, table: Array, factor: float = _RUNAWAY) -> Diagnosis | None:
    """For entries that are not finite, or `factor` times as large as any return."""
    rewards = np.abs(answer.model.dynamics.reward.rounded.values).max(initial=0)
    steps = 1 / max(1 - answer.model.discount, 0.01)
    largest = min(factor * max(float(rewards) * steps, answer.largest), LARGEST_SANE)
    broken = answer.judged & (table != answer.exact) & ~(np.abs(table) < largest)
    if not broken.any():
        return None
    return diverged(f"The table holds {table[broken][0]:.4g} for {named(answer.name, broken)}.")


def aliased_entries(answer: Answer, table: Array, allowed: Band) -> Diagnosis | None:
    """For a table by observation, if states that look alike have different exact values. No
    training mends that, and the known mistakes predict nothing of such a table."""
    model, entries = answer.model, np.flatnonzero(answer.judged & answer.is_finite)
    if not model.has_observe or not len(entries):
        return None
    (steps, at), looks = np.divmod(entries, answer.width), Observations(model).of_state
    if answer.per_action:
        keys = steps, looks[model.graph.owners()[at]], model.action_of_choice[at]
    else:
        keys = steps, looks[at], 0 * at
    _, first, group = np.unique(np.column_stack(keys), True, True, axis=0)
    twins = entries[first][group.reshape(-1)]
    gaps = np.abs(answer.exact[entries] - answer.exact[twins])
    gaps -= allowed.above[entries] + allowed.above[twins]
    if gaps.max() <= 0 or not np.allclose(table[entries], table[twins], rtol=1e-6, atol=0):
        return None
    one, other = twins[gaps.argmax()], entries[gaps.argmax()]
    return Diagnosis(
        "not-markov",
        f"The table has one entry for states that look alike, but {answer.name(one)} is "
        f"{answer.exact[one]:.6g} and {answer.name(other)} is {answer.exact[other]:.6g}. Even a "
        "right learner that sees only `observe` cannot match both, so this says nothing of your "
        "update rule. Verify its policy instead, or add what tells the states apart to `observe`.",
    )


def never_explored(visits: Array, owner: Array) -> Array:
    """The choices that were never tried in a much visited state, if too many states have one for
    chance to explain it. `visits` and `owner` have shape (choices,)."""
    is_busy = np.bincount(owner, visits) >= _VISITS_TO_EXPLORE * np.bincount(owner).clip(1)
    untried = (visits == 0) & is_busy[owner]
    return np.asarray(untried & (10 * len(np.unique(owner[untried])) >= is_busy.sum()))


def entered_but_never_updated(case: Case, visits: Array) -> Array:
    """The choices with no visits, in states that the learner must often have been in."""
    update = case.update
    flow = visits[update.choice] * update.probability
    arrivals = np.bincount(update.successor, flow, update.state_count + 1)[:-1]
    is_busy = np.maximum(arrivals, update.per_state(visits)) >= _VISITS_TO_EXPLORE
    return np.asarray(is_busy[update.owner] & (visits == 0))


def unexplored(sign: str) -> Diagnosis:
    return Diagnosis("unexplored", f"{sign} Explore more, or start from more states.")


def undertrained(sign: str) -> Diagnosis:
    return Diagnosis(
        "undertrained", f"{sign} Train for longer, explore more, or let the learning rate fall."
    )


def diverged(sign: str) -> Diagnosis:
    return Diagnosis(
        "diverged",
        f"{sign} Check the sign of the update and that the discount is applied, lower the learning "
        "rate, and keep inf out of the targets: 0 × inf is NaN.",
    )
