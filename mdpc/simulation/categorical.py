"""Rows of probabilities to draw from: a choice's outcomes, the start, or a policy's choices."""

from typing import Any, NamedTuple

import numpy as np

from mdpc.native.kernels import Array, helper, kernel


class Lottery(NamedTuple):
    """Row `i` has the entries `first[i]:first[i + 1]`; `cumulative` starts afresh in each row."""

    first: Array
    cumulative: Array

    @classmethod
    def of(cls, first: Array, probability: Array) -> "Lottery":
        lottery = cls(first, np.array(probability, float))
        _accumulate(lottery)
        return lottery

    def draw(self, rows: Array, generator: np.random.Generator) -> Array:
        """One entry of each of these rows, none of which may be empty."""
        entries = rows.astype(np.int64)
        _pick_each(self, generator.random(len(rows)), entries)
        return entries


@helper
def pick(lottery: Lottery, row: Any, level: Any) -> Any:
    """The entry that a level in [0, 1) falls on. The last takes what rounding leaves over."""
    low, high = np.int64(lottery.first[row]), np.int64(lottery.first[row + 1]) - 1
    while low < high:
        middle = (low + high) >> 1
        if lottery.cumulative[middle] <= level:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def _pick_each(lottery: Lottery, levels: Array, rows: Array) -> None:
    for at in range(len(rows)):
        rows[at] = pick(lottery, rows[at], levels[at])


@kernel
def _accumulate(lottery: Lottery) -> None:
    first, cumulative = lottery
    for row in range(len(first) - 1):
        for entry in range(first[row] + 1, first[row + 1]):
            cumulative[entry] += cumulative[entry - 1]
