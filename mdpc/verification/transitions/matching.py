"""Decides for each recorded transition whether the model allows it, and if not, why.

Outcomes that a log cannot tell apart form one *category* of a multinomial distribution: one next
state, one termination flag and an interval of rewards. The interval is a point, give or take the
tolerance, unless the reward is noisy. A *pair* is a state-action pair, numbered as twice its
choice, plus 1 at the last step of a horizon, where its outcomes differ.
"""

from collections.abc import Callable
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mdpc.base import progress
from mdpc.model.graph import offsets, row_of_entries
from mdpc.model.model import Model
from mdpc.model.outcomes import Outcomes
from mdpc.native.kernels import Array
from mdpc.verification.transitions.log import UNKNOWN, Rows

# Room for float32, and for text with six significant digits.
_RELATIVE_TOLERANCE = 1e-5
# Room for 0.1 + 0.2 − 0.3, capped so that one huge reward cannot hide errors in the others.
_CANCELLATION, _MOST_CANCELLATION = 1e-12, 1e-9
# A normal draw is further out than this once in 10^23 times.
_MOST_DEVIATIONS = 10


class LogDetail(NamedTuple):
    """How much of an outcome a log shows, as in `Log`. `tolerance` is absolute, for rewards."""

    successor_count: int
    has_one_flag: bool = False
    has_final_states: bool = True
    tolerance: float = 0

    def keys(self, pair: Array, successor: Array, terminates: Array) -> Array:
        """One number for all but the reward. An unknown successor has a number of its own."""
        successor = successor.astype(np.int64) + 1
        if not self.has_final_states:
            successor = np.where(terminates, 0, successor)
        places = pair.astype(np.int64) * (self.successor_count + 1) + successor
        return np.asarray(2 * places + (terminates & (not self.has_one_flag)))


class Categories:
    """The categories of some pairs: pair `i` has `first[i]:first[i + 1]`."""

    def __init__(self, outcomes: Outcomes, detail: LogDetail) -> None:
        self.outcomes, self.detail = outcomes, detail
        owners, reward, spread = row_of_entries(outcomes.first), outcomes.reward, outcomes.spread
        cancellation = min(_CANCELLATION * np.abs(reward).max(initial=0), _MOST_CANCELLATION)
        reach = _RELATIVE_TOLERANCE * np.abs(reward) + cancellation
        reach += _MOST_DEVIATIONS * spread[:, :1].sum(axis=1) + spread[:, 1:].sum(axis=1) / 2
        low, high = reward - reach - detail.tolerance, reward + reach + detail.tolerance
        self._keys, group = np.unique(
            detail.keys(owners, outcomes.successor, outcomes.ended), return_inverse=True
        )
        # With rewards as ranks, an interval within a group is a range of integers.
        self._bounds = np.unique(np.concatenate([low, high]))
        lows = self._places(group, np.searchsorted(self._bounds, low))
        highs = self._places(group, np.searchsorted(self._bounds, high))
        order = np.argsort(lows, kind="stable")
        reached = np.maximum.accumulate(highs[order])
        opens = np.append(True, lows[order][1:] > reached[:-1])
        leaders = order[opens]
        self.of_outcome = np.empty(len(order), np.int64)
        self.of_outcome[order] = np.cumsum(opens) - 1
        self._lows, self._group = lows[leaders], group[leaders]
        self._low = low[leaders]
        self._high = np.maximum.reduceat(high[order], np.flatnonzero(opens))
        self.pair, self.successor = owners[leaders], outcomes.successor[leaders]
        self.first = offsets(np.bincount(self.pair, minlength=len(outcomes.first) - 1))
        self.probability = np.bincount(self.of_outcome, outcomes.probability)
        self.reward = reward[leaders] + self.mean(reward - reward[leaders][self.of_outcome])
        self.terminates = np.bincount(self.of_outcome, ~outcomes.ended) == 0
        self.may_terminate = np.bincount(self.of_outcome, outcomes.ended) > 0
        self.is_noisy = np.bincount(self.of_outcome, spread.any(axis=1)) > 0

    def mean(self, values: Array) -> Array:
        """Each category's mean of a value per outcome."""
        totals = np.bincount(self.of_outcome, self.outcomes.probability * values)
        return np.asarray(totals / np.maximum(self.probability, np.finfo(float).tiny))

    def groups(self, pair: Array, successor: Array, terminated: Array) -> Array:
        """The group of categories that differ only in their rewards, or -1."""
        keys = self.detail.keys(pair, successor, terminated)
        found = np.minimum(np.searchsorted(self._keys, keys), len(self._keys) - 1)
        return np.where(self._keys[found] == keys, found, -1)

    def nearest(self, group: Array, reward: Array) -> tuple[Array, Array]:
        """The group's category with the nearest reward, and whether it holds that reward."""
        if len(self._lows) == len(self._keys):
            return group, (self._low[group] <= reward) & (reward <= self._high[group])
        ranks = np.maximum(np.searchsorted(self._bounds, reward, side="right") - 1, 0)
        below = np.searchsorted(self._lows, self._places(group, ranks), side="right") - 1
        above = np.minimum(below + 1, len(self._lows) - 1)
        is_nearer = self._low[above] - reward < reward - self._high[below]
        is_above = (below < 0) | (self._group[below] != group)
        category = np.where(is_above | (is_nearer & (self._group[above] == group)), above, below)
        return category, (self._low[category] <= reward) & (reward <= self._high[category])

    def _places(self, group: Array, ranks: Array) -> Array:
        return np.asarray(group.astype(np.int64) * len(self._bounds) + ranks)


class Fault(IntEnum):
    """The first thing about a row that the model rules out."""

    NONE = 0
    STATE = 1
    OVER = 2
    ACTION = 3
    NEXT_STATE = 4
    FLAG = 5
    REWARD = 6


class Matches(NamedTuple):
    """A fault for each row, and the reward that the model pays nearest to it, or NaN."""

    fault: Array
    paid: Array


# Called with some pairs, their categories, and the category and reward of each possible row.
Listener = Callable[[Array, Categories, Array, Array], None]


class Matcher:
    """Looks up recorded rows among the outcomes of the model's joint law."""

    def __init__(self, model: Model, detail: LogDetail) -> None:
        self.model, self.detail, self._horizon = model, detail, model.objective.horizon
        # With one more entry, for an unknown state.
        self.is_terminal: Array = np.zeros(detail.successor_count + 1, bool)
        self.is_terminal[:-1] = True
        self.is_terminal[: model.state_count] = model.graph.is_terminal()
        self.is_start = np.zeros_like(self.is_terminal)
        self.is_start[model.start.graph.successor] = True
        self.outcomes_listed = 0

    def pairs(self, rows: Rows) -> Array:
        """Negative where the row's state does not offer its action."""
        choices = self.model.find_choices(rows.state, rows.action)
        is_last = self._horizon is not None and rows.step == self._horizon - 1
        return np.asarray(2 * choices + is_last)

    def match(self, rows: Rows, listener: Listener | None = None) -> Matches:
        pairs = self.pairs(rows)
        is_over = self.is_terminal[rows.state]
        if self._horizon is not None:
            is_over |= rows.step >= self._horizon
        reasons = [rows.state == UNKNOWN, is_over, pairs < 0]
        fault = np.select(reasons, [Fault.STATE, Fault.OVER, Fault.ACTION], 0).astype(np.int8)
        paid, open_rows = np.full(len(fault), np.nan), np.flatnonzero(fault == 0)
        # An episode that begins in a terminal state can only end at once.
        is_idle = is_over & self.is_start[rows.state] & self.is_terminal[rows.state]
        fault[is_idle & rows.terminated & (rows.next_state == rows.state) & (rows.reward == 0)] = 0
        is_met = np.bincount(pairs[open_rows], minlength=1) > 0
        met, ranks = np.flatnonzero(is_met), (np.cumsum(is_met) - 1)[pairs[open_rows]]
        done = 0
        for choices, listed in self.model.law.batches(met // 2):
            own = met[done : done + len(choices)]
            categories = self._categories(own, listed)
            inside = np.flatnonzero((ranks >= done) & (ranks < done + len(own)))
            at = open_rows[inside]
            fault[at], category = _look_up(categories, ranks[inside] - done, rows.take(at))
            paid[at] = np.where(
                np.isin(fault[at], (0, Fault.REWARD)), categories.reward[category], np.nan
            )
            if listener is not None:
                is_possible = fault[at] == 0
                listener(own, categories, category[is_possible], rows.reward[at][is_possible])
            done += len(own)
            self.outcomes_listed += len(listed.successor)
            progress.report("checking transitions", done / len(met))
        return Matches(fault, paid)

    def categories_of(self, pair: int) -> Categories:
        own = np.array([pair])
        return self._categories(own, self.model.law.rows(own // 2))

    def _categories(self, pairs: Array, listed: Outcomes) -> Categories:
        is_last = (pairs % 2 == 1)[row_of_entries(listed.first)]
        reward = listed.reward + np.where(is_last & ~listed.ended, self._final[listed.successor], 0)
        terminates = listed.ended | self.is_terminal[listed.successor] | is_last
        return Categories(listed._replace(reward=reward, ended=terminates), self.detail)

    @cached_property
    def _final(self) -> Array:
        final, model = np.zeros(self.detail.successor_count), self.model
        if model.final_reward is not None:
            discount = model.discount
            final[: model.state_count] = discount * model.final_reward.rounded.values
        return final


def _look_up(categories: Categories, pair: Array, rows: Rows) -> tuple[Array, Array]:
    group = categories.groups(pair, rows.next_state, rows.terminated)
    category, is_paid = categories.nearest(np.maximum(group, 0), rows.reward)
    fault = np.where(group < 0, Fault.NEXT_STATE, np.where(is_paid, 0, Fault.REWARD))
    if categories.detail.has_one_flag:
        is_flagged = np.where(
            rows.terminated, categories.may_terminate[category], ~categories.terminates[category]
        )
        fault[(fault == 0) & ~is_flagged & ~rows.truncated] = Fault.FLAG
        return fault, category
    at = np.flatnonzero(fault)
    other = categories.groups(pair[at], rows.next_state[at], ~rows.terminated[at])
    is_paid = categories.nearest(np.maximum(other, 0), rows.reward[at])[1]
    is_unseen = not categories.detail.has_final_states and rows.terminated[at]
    fault[at[((other >= 0) & is_paid) | ((group[at] < 0) & ((other >= 0) | is_unseen))]] = (
        Fault.FLAG
    )
    return fault, category
