"""Mistakes that show in the shape of a table, with no other answer to compare it with.

Each function gives its evidence as a sentence, or None.
"""

from collections.abc import Callable

import numpy as np

from mdpc.base.diagnostics import listing
from mdpc.native.kernels import Array
from mdpc.verification.values.cases import Case

MOST_NAMED = 6
_ASTRONOMICAL = 1e7
_FLAT, _FAR_BEYOND, _FEWEST_NEGLECTED = 0.3, 20, 3


def named(name: Callable[[int], str], marked: Array) -> str:
    entries = np.flatnonzero(marked)
    rest = f" and {len(entries) - MOST_NAMED:,} more" if len(entries) > MOST_NAMED else ""
    return listing(map(name, entries[:MOST_NAMED])) + rest


def stuck_entries(case: Case) -> Array:
    """Wrong entries that were never visited, or hold what looks like the table's first value."""
    if case.training.visits is not None and (case.missed & (case.training.visits == 0)).any():
        return np.asarray(case.missed & (case.training.visits == 0))
    stuck, judged = case.missed & case.blank, case.table[case.judged]
    for value in (judged.min(), judged.max()):
        holds = case.missed & (case.table == value)
        witnesses = np.count_nonzero(holds) + np.count_nonzero(case.extras.values == value)
        is_earned = np.abs(case.learner.step(case.table) - value) <= case.floor
        if witnesses > 1 and _is_round(value) and not is_earned[holds].all():
            stuck |= holds
    return np.asarray(stuck)


def _is_round(value: float) -> bool:
    return float(f"{value:.2g}") == round(value, 6)


def still_at_first_value(case: Case) -> list[str]:
    if not (stuck := stuck_entries(case)).any():
        return []
    values, count = np.unique(case.table[stuck]), np.count_nonzero(stuck)
    first = f"still at {values[0] + 0:g}" if len(values) == 1 else "still at a first value"
    if values.any() and case.blank[stuck].all():
        first = "still at 0 in some run"
    entries = "1 entry is" if count == 1 else f"{count:,} entries are"
    return [f"{entries} {first}: {named(case.name, stuck)}."]


def neglected(case: Case) -> str | None:
    """Right wherever the greedy policy goes, and short of the answer elsewhere."""
    learner, table, exact = case.learner, case.table[case.missed], case.exact[case.missed]
    is_short = (np.abs(table) < np.abs(exact)) & (table * exact >= 0)
    if not learner.per_action or not learner.is_greedy or case.is_large or case.is_sample:
        return None
    taken = learner.but(epsilon=0.0).weights(case.table) > 0
    taken &= learner.reached(taken, learner.start > 0)[learner.owner]
    if len(table) < _FEWEST_NEGLECTED or not is_short.all() or (taken & case.missed).any():
        return None
    return (
        "The entries that the greedy policy uses are right, but others are only part of the way "
        f"from 0: {named(case.name, case.missed)}."
    )


def flattened(case: Case) -> str | None:
    table, exact = case.table[case.judged], case.exact[case.judged]
    mean, errors = float(table.mean()), (case.learner.step(case.table) - case.table)[case.judged]
    middle = float(np.median(table))
    is_untouched = (table == middle).mean() > 0.5 and _is_round(middle)
    is_flat = table.std() <= _FLAT * min(exact.std(), errors.std())
    if len(table) < 2 or is_untouched or not is_flat or not errors.min() < 0 < errors.max():
        return None
    # A table that has only begun to move follows its targets, on a small scale.
    follows = (table * (table + errors) >= 0).mean() > 0.8
    if np.ptp(table) > abs(mean) and follows and np.corrcoef(table, table + errors)[0, 1] > 0.5:
        return None
    return (
        f"Every entry is close to {mean:.4g}, a mean of the targets, though the values run from "
        f"{exact.min():.4g} to {exact.max():.4g}."
    )


def merged(case: Case) -> str | None:
    """States with the same entries but different values, whose targets lie on either side."""
    # Entries that hold their reward alone are equal for another reason.
    is_reward = np.abs(case.learner.but(discount=0.0).step(case.table) - case.table) <= case.floor
    is_myopic = is_reward & case.missed
    learner, entries = case.learner, np.flatnonzero(case.judged & (case.table != 0) & ~is_myopic)
    errors = (learner.step(case.table) - case.table)[entries]
    actions = case.action[entries] if learner.per_action else 0 * entries
    # A complex number sorts as the pair of its parts.
    distinct, group = np.unique(actions + 1j * case.table[entries], return_inverse=True)

    def span(numbers: Array) -> tuple[Array, Array]:
        low, high = np.full(len(distinct), np.inf), np.full(len(distinct), -np.inf)
        np.minimum.at(low, group, numbers)
        np.maximum.at(high, group, numbers)
        return low, high

    (low, high), (least, most) = span(errors), span(case.exact[entries])
    tear = np.minimum(high - low, most - least)
    is_torn = tear > 4 * case.floor[entries].max(initial=0)
    is_flat = len(distinct) == len(np.unique(actions)) and not case.extras.is_observed
    if is_flat or not is_torn.any():
        return None
    slack = 0.25 * (high - low)[is_torn].max()
    is_among = (low <= slack) & (high >= -slack)
    if is_among.mean() < 0.9 or not is_among[is_torn].all():
        return None
    worst = entries[group == tear.argmax()]
    one, other = worst[case.exact[worst].argmin()], worst[case.exact[worst].argmax()]
    return (
        f"{case.name(one)} and {case.name(other)} are both {case.table[one]:.4g}, but should be "
        f"{case.exact[one]:.4g} and {case.exact[other]:.4g}."
    )


def unearnable(case: Case) -> str | None:
    learner, exact = case.learner, case.exact[case.judged]
    rewards = learner.reward[~learner.choices_of(case.held)[learner.choice]]
    largest = max(np.abs(exact).max(), np.abs(rewards).max())
    low, high = -_FAR_BEYOND * largest, exact.max() + 3 * largest
    if learner.discount < 1:
        steps = 1 / (1 - learner.discount)
        low = min(rewards.min(), 0) * steps - largest
        high = min(high, max(rewards.max(), 0) * steps + largest)
    if not learner.is_greedy:
        high = max(high, -low)
    beyond = np.where(case.missed, np.maximum(case.table - high, low - case.table), 0)
    worst = int(beyond.argmax())
    if beyond[worst] <= 0:
        return None
    value = f"{case.table[worst]:.4g}"
    return f"{case.name(worst)} is {value}, far from anything that a policy could earn."


def has_exploded(case: Case) -> bool:
    """Whether the values are too large even for a mistaken learner's limit."""
    table, exact = (np.abs(x[case.judged]).max() for x in (case.table, case.exact))
    return bool(table > _ASTRONOMICAL * max(exact, np.abs(case.learner.reward).max()))


def is_lagging(case: Case) -> bool:
    """Whether the wrong entries all lie on the way from one first value to their targets."""
    table, exact = case.table[case.missed], case.exact[case.missed]
    errors = (case.learner.step(case.table) - case.table)[case.judged]
    side = np.sign(exact - table)
    is_wide = 2 * len(table) >= len(errors)
    is_one_way = (
        is_wide
        and (side == side[0]).all()
        and (errors * side[0]).sum() > 0.5 * np.abs(errors).sum()
    )
    return bool(is_one_way or ((np.abs(table) < np.abs(exact)) & (table * exact >= 0)).all())
