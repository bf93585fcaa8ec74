"""Outcomes merged into *cells*, which a recorded transition can tell apart.

A cell has one next state, one flag and an interval of rewards. The interval is a point, give or
take the tolerance, unless the reward is noisy.
"""

from typing import NamedTuple

import numpy as np

from mdpc.model.graph import offsets, row_of_entries
from mdpc.model.outcomes import Outcomes
from mdpc.native.kernels import Array

# Room for float32, and for text with six significant digits.
RELATIVE_TOLERANCE = 1e-5
_CANCELLATION = 1e-12
# A normal draw is further out than this once in 10^23 times.
_MOST_DEVIATIONS = 10


class Sight(NamedTuple):
    """What a log shows of an outcome. See `Log`. `tolerance` is absolute, for rewards."""

    successor_count: int
    has_one_flag: bool = False
    has_final_states: bool = True
    tolerance: float = 0

    def keys(self, situation: Array, successor: Array, terminates: Array) -> Array:
        """One number for all but the reward. An unknown successor has a number of its own."""
        successor = successor.astype(np.int64) + 1
        if not self.has_final_states:
            successor = np.where(terminates, 0, successor)
        places = situation.astype(np.int64) * (self.successor_count + 1) + successor
        return np.asarray(2 * places + (terminates & (not self.has_one_flag)))


class Cells:
    """Situation `i` has the cells `first[i]:first[i + 1]`. Here `ended` means terminated."""

    def __init__(self, outcomes: Outcomes, sight: Sight) -> None:
        self.outcomes, self.sight = outcomes, sight
        owners, reward, spread = row_of_entries(outcomes.first), outcomes.reward, outcomes.spread
        reach = RELATIVE_TOLERANCE * np.abs(reward) + _CANCELLATION * np.abs(reward).max(initial=0)
        reach += _MOST_DEVIATIONS * spread[:, :1].sum(axis=1) + spread[:, 1:].sum(axis=1) / 2
        low, high = reward - reach - sight.tolerance, reward + reach + sight.tolerance
        self._keys, group = np.unique(
            sight.keys(owners, outcomes.successor, outcomes.ended), return_inverse=True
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
        self.situation, self.successor = owners[leaders], outcomes.successor[leaders]
        self.first = offsets(np.bincount(self.situation, minlength=len(outcomes.first) - 1))
        self.probability = np.bincount(self.of_outcome, outcomes.probability)
        self.reward = reward[leaders] + self.mean(reward - reward[leaders][self.of_outcome])
        self.terminates = np.bincount(self.of_outcome, ~outcomes.ended) == 0
        self.may_terminate = np.bincount(self.of_outcome, outcomes.ended) > 0
        self.is_noisy = np.bincount(self.of_outcome, spread.any(axis=1)) > 0

    def mean(self, values: Array) -> Array:
        """Each cell's mean of a value per outcome."""
        totals = np.bincount(self.of_outcome, self.outcomes.probability * values)
        return np.asarray(totals / np.maximum(self.probability, np.finfo(float).tiny))

    def groups(self, situation: Array, successor: Array, terminated: Array) -> Array:
        """The group of cells that differ only in their rewards, or -1."""
        keys = self.sight.keys(situation, successor, terminated)
        found = np.minimum(np.searchsorted(self._keys, keys), len(self._keys) - 1)
        return np.where(self._keys[found] == keys, found, -1)

    def nearest(self, group: Array, reward: Array) -> tuple[Array, Array]:
        """The group's cell with the nearest reward, and whether that cell holds the reward."""
        if len(self._lows) == len(self._keys):
            return group, (self._low[group] <= reward) & (reward <= self._high[group])
        ranks = np.maximum(np.searchsorted(self._bounds, reward, side="right") - 1, 0)
        below = np.searchsorted(self._lows, self._places(group, ranks), side="right") - 1
        above = np.minimum(below + 1, len(self._lows) - 1)
        is_nearer = self._low[above] - reward < reward - self._high[below]
        is_above = (below < 0) | (self._group[below] != group)
        cell = np.where(is_above | (is_nearer & (self._group[above] == group)), above, below)
        return cell, (self._low[cell] <= reward) & (reward <= self._high[cell])

    def _places(self, group: Array, ranks: Array) -> Array:
        return np.asarray(group.astype(np.int64) * len(self._bounds) + ranks)
