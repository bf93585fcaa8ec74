"""The search in floats. States are expanded in batches, whose successors are looked up together.

The kernels never allocate. When an array is full they say which, and are called again once it has
grown; the state in hand is then expanded afresh.
"""

from typing import NamedTuple

import numpy as np

from mdpc.base.numbers.numerals import EPSILON
from mdpc.explore.llvm.hashing import address, unsigned
from mdpc.explore.llvm.state_table import States, announce, locate
from mdpc.explore.llvm.successors import (
    FAULT,
    NOT_SHORT,
    Arrivals,
    Found,
    Paths,
    Run,
    follow,
    follow_short,
    nothing,
)
from mdpc.native.kernels import Array, helper, kernel

# What `expand` returns, besides the reasons why a choice could not be followed.
DONE, PAUSED, FULL_STATES, FULL_CHOICES, FULL_BRANCHES, FULL_OFFERS = range(6)
# The places in `Rows.counts`.
EXPANDED, OFFERED, MOST_ROUNDINGS, HAS_ERRORS, NEEDED_STATES, COUNT_COUNT = range(6)
# A reward's error is recorded only where it is over this many EPSILONs of the reward.
USUAL_ROUNDINGS = 16

_WORK_PER_CALL = 300_000
_BATCH = 256
_LONGEST_SHORT = 0xFFFF


class Rows(NamedTuple):
    """The graph so far. Only the first choices have a `denominator`, which is 0 where it takes
    a `long_denominator`."""

    first_choice: Array
    first_branch: Array
    action: Array
    reward: Array
    error: Array
    denominator: Array
    long_denominator: Array
    successor: Array
    probability: Array
    counts: Array


@helper
def _record(rows: Rows, choice: int, base: int, found: Found) -> None:
    at = unsigned(choice)
    rows.first_branch[unsigned(choice + 1)] = base + found.end
    # Memory that is never written costs nothing.
    if found.reward != 0:
        rows.reward[at] = found.reward
    if not found.error <= USUAL_ROUNDINGS * abs(found.reward):
        rows.error[at], rows.counts[HAS_ERRORS] = found.error * EPSILON, 1
    if choice < len(rows.denominator):
        is_long = found.denominator > _LONGEST_SHORT
        rows.denominator[at] = 0 if is_long else found.denominator
        if is_long:
            rows.long_denominator[at] = found.denominator
    if found.roundings > rows.counts[MOST_ROUNDINGS]:
        rows.counts[MOST_ROUNDINGS] = found.roundings


@kernel
def expand(
    run: Run,
    is_start: bool,
    mixes: bool,
    states: States,
    rows: Rows,
    paths: Paths,
    arrivals: Arrivals,
) -> int:
    """Expand the start, or else states in the order that they were met, for a while.

    It is in one piece because numba optimises all of it again for each level of helpers.
    """
    offers, counts, status = paths.offers, rows.counts, DONE
    pause_at = paths.clock[0] + _WORK_PER_CALL
    while status == DONE and counts[EXPANDED] < (1 if is_start else states.size[0]):
        if paths.clock[0] > pause_at:
            return PAUSED
        position = counts[EXPANDED]
        last = min(1 if is_start else states.size[0], position + _BATCH)
        choice = int(np.int64(rows.first_choice[position]))
        base = int(np.int64(rows.first_branch[choice]))
        if base + len(arrivals.words) > len(rows.successor):
            return FULL_BRANCHES
        chances, size = rows.probability[base:], 0
        while position < last and size < _BATCH:
            state, end = address(states.words, position), size
            paths.frames[0, 0] = 0
            count = run(state, address(paths.frames, 0), len(offers), address(offers, 0), 0, 0)
            if count == 0 or count == FAULT:
                status = FAULT
            elif count > len(offers):
                status = FULL_OFFERS
            elif choice + count >= len(rows.action):
                status = FULL_CHOICES
            offer, together = 0, count if mixes else 1
            while offer < count and status == DONE:
                found = nothing(NOT_SHORT)
                if together == 1:
                    found = follow_short(run, state, offer, end, paths, arrivals, chances)
                if found.end == NOT_SHORT:
                    found = follow(run, state, offer, together, end, paths, arrivals, chances)
                if found.end < 0:
                    status = found.end
                    break
                rows.action[unsigned(choice)] = offers[unsigned(offer), 1]
                _record(rows, choice, base, found)
                choice, offer, end = choice + 1, offer + together, found.end
            if status != DONE:
                counts[OFFERED] = count
                break
            announce(states, arrivals.words, size, end, arrivals.hashes)
            position, size = position + 1, end
            rows.first_choice[unsigned(position)] = choice
        counts[NEEDED_STATES] = states.size[0] + size
        if counts[NEEDED_STATES] > states.capacity:
            return FULL_STATES
        locate(states, arrivals.words, size, arrivals.hashes, rows.successor[base:])
        paths.clock[0] += position - counts[EXPANDED]
        counts[EXPANDED] = position
    return status


@kernel
def first_offers(run: Run, words: Array, frames: Array, codes: Array) -> None:
    """Each state's first action, or what `run` returned less 1 if there is none."""
    for position in range(len(words)):
        count = run(address(words, position), address(frames, 0), 2, address(frames, 1), 0, 0)
        codes[position] = frames[1, 1] if count > 0 else count - 1
