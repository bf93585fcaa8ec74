"""The breadth-first search in floats, over a native `run` function (see `emitter`).

States are expanded in batches, whose successors are looked up together. A choice's successors go in
the rows of `arrivals` from `first` on, with their probabilities in `chances`.

The kernels never allocate. When an array is full they say which, and are called again once it has
grown; the current state is then expanded afresh.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mdpc.base.numbers.numerals import EPSILON
from mdpc.explore.llvm.state_table import (
    States,
    address,
    first_equal,
    locate,
    prefetch_slots,
    unsigned,
)
from mdpc.native.kernels import Array, helper, kernel

Run = Callable[..., int]

# What `run` returns besides a count.
FAULT, TERMINAL = -1, -2
# Other reasons why a choice was not expanded: scratch space is full, or it draws more than once.
FULL_PATHS, FULL_ARRIVALS, SEVERAL_DRAWS = -3, -4, -5
# The places in the floats that `run` writes.
CHANCE, REWARD, ERROR, DENOMINATOR, FLOAT_COUNT = range(5)
LARGEST_DENOMINATOR = 2**52

_SMALLEST = 5e-324
_LEAST_ERROR = 1e-280

# What `expand` returns, besides the reasons why a choice was not expanded.
DONE, PAUSED, FULL_STATES, FULL_CHOICES, FULL_BRANCHES, FULL_OFFERS = range(6)
# The indices of `GraphArrays.counts`.
EXPANDED, OFFERED, MOST_ROUNDINGS, HAS_ERRORS, NEEDED_STATES, COUNT_COUNT = range(6)
# A reward's error is recorded only where it is over this many EPSILONs of the reward.
USUAL_ROUNDINGS = 16

_WORK_PER_CALL = 300_000
_BATCH = 256
_LONGEST_SHORT = 0xFFFF


class Paths(NamedTuple):
    """Scratch space. Paths paused at a draw are rows of `frames`: this generation and then the
    next. `roundings` counts the floating-point operations behind each `mass`, and `clock` the
    outcomes that have ever been tried."""

    offers: Array
    frames: Array
    outcomes: Array
    mass: Array
    roundings: Array
    table: Array
    floats: Array
    clock: Array


class Arrivals(NamedTuple):
    """The successors of a batch of choices, one row per branch; the end is a row of -1."""

    words: Array
    hashes: Array
    table: Array


class ChoiceResult(NamedTuple):
    """`end` is the row after the choice's last arrival, or a negative reason. The reward's `error`
    is in units of EPSILON. The probabilities have a common `denominator`, which may be infinite."""

    end: int
    reward: float
    error: float
    denominator: float
    roundings: int


@helper
def no_result(reason: int) -> ChoiceResult:
    return ChoiceResult(reason, 0.0, 0.0, 0.0, 0)


@helper
def add_reward(
    reward: float, error: float, share: float, roundings: int, floats: Array
) -> tuple[float, float]:
    """A mean reward and its error bound, after adding `share` times the reward in `floats`."""
    if floats[ERROR] == 0:
        return reward, error
    reward += share * floats[REWARD]
    own = floats[ERROR] + abs(floats[REWARD]) * (roundings + 1)
    return reward, max(error + share * own + abs(reward), _LEAST_ERROR * (1 + floats[ERROR]))


@helper
def _arrive(
    share: float, first: int, end: int, clock: int, arrivals: Arrivals, chances: Array
) -> bool:
    """Add probability to the successor in row `end`, and say whether it is new for this choice."""
    branch = first_equal(arrivals.words, first, end, arrivals.table, clock)
    if branch == end:
        chances[unsigned(end)] = share
        return True
    chances[unsigned(branch)] += share
    return False


@helper
def expand_single_draw(
    run: Run, state: int, offer: int, first: int, paths: Paths, arrivals: Arrivals, chances: Array
) -> ChoiceResult:
    """The fast path for an action that draws at most once. It agrees with `expand_choice` to the
    last bit."""
    floats, paused, spare = paths.floats, address(paths.frames, 0), address(paths.frames, 1)
    clock, end, written = paths.clock[0], first, address(floats, 0)
    if end == len(arrivals.words):
        return no_result(FULL_ARRIVALS)
    frame = address(paths.offers, offer)
    count = run(state, frame, 0, paused, written, address(arrivals.words, end))
    if count < 0 or end + count > len(arrivals.words):
        return no_result(SEVERAL_DRAWS)
    paths.clock[0] += 1 + count
    reward, error = add_reward(0.0, 0.0, 1.0, 2, floats)
    if count == 0:
        chances[unsigned(end)] = 1
        return ChoiceResult(end + 1, reward, error, 1.0, 2)
    denominator = floats[DENOMINATOR]
    for outcome in range(count):
        if run(state, paused, outcome, spare, written, address(arrivals.words, end)) != 0:
            return no_result(SEVERAL_DRAWS)
        share = max(floats[CHANCE], _SMALLEST)
        reward, error = add_reward(reward, error, share, 4, floats)
        if _arrive(share, first, end, clock, arrivals, chances):
            end += 1
    return ChoiceResult(end, reward, error, denominator, 4 + count - (end - first))


@helper
def _common_multiple(x: float, y: float) -> float:
    if x == y or x == 1 or not max(x, y) < LARGEST_DENOMINATOR:
        return max(x, y)
    divisor, rest = np.int64(x), np.int64(y)
    while rest:
        divisor, rest = rest, divisor % rest
    return float(x / divisor * y)


@helper
def expand_choice(
    run: Run,
    state: int,
    offer: int,
    count: int,
    first: int,
    paths: Paths,
    arrivals: Arrivals,
    chances: Array,
) -> ChoiceResult:
    """Expand a uniform mix of `count` offers, one draw at a time, merging equal paths."""
    frames, mass, roundings, floats = paths.frames, paths.mass, paths.roundings, paths.floats
    half, began, end = len(frames) // 2, paths.clock[0], first
    if count > half:
        return no_result(FULL_PATHS)
    reward, error, denominator = 0.0, 0.0, float(count)
    most_roundings = merges = 0
    for at in range(count):
        paths.outcomes[at], mass[at], roundings[at] = 1, 1 / count, count > 1
    low, high, source = 0, count, address(paths.offers, offer)
    while low < high:
        next_low = new = half - low
        next_denominator, clock = 1.0, paths.clock[0]
        for at in range(low, high):
            row, frame = unsigned(at), source + at * frames.strides[0]
            paths.clock[0] += paths.outcomes[row]
            for outcome in range(paths.outcomes[row]):
                if new == next_low + half:
                    return no_result(FULL_PATHS)
                if end == len(arrivals.words):
                    return no_result(FULL_ARRIVALS)
                out, arrival = address(frames, new), address(arrivals.words, end)
                result = run(state, frame, outcome, out, address(floats, 0), arrival)
                if result < 0:
                    return no_result(FAULT)
                share, rounded = max(mass[row] * floats[CHANCE], _SMALLEST), roundings[row] + 2
                reward, error = add_reward(reward, error, share, rounded, floats)
                if result == 0:
                    most_roundings = max(most_roundings, rounded)
                    if _arrive(share, first, end, began, arrivals, chances):
                        end += 1
                    else:
                        merges += 1
                    continue
                same = unsigned(first_equal(frames, next_low, new, paths.table, clock))
                if same == unsigned(new):
                    paths.outcomes[same], mass[same], roundings[same] = result, share, rounded
                    next_denominator = _common_multiple(next_denominator, floats[DENOMINATOR])
                    new += 1
                else:
                    mass[same] += share
                    roundings[same] = max(roundings[same], rounded) + 1
        low, high, source = next_low, new, address(frames, 0)
        denominator *= next_denominator
    return ChoiceResult(end, reward, error, denominator, most_roundings + merges)


class GraphArrays(NamedTuple):
    """The graph so far, in compressed sparse rows. Only the first choices have a `denominator`,
    which is 0 where it takes a `long_denominator`."""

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
def _record(rows: GraphArrays, choice: int, base: int, found: ChoiceResult) -> None:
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
    rows: GraphArrays,
    paths: Paths,
    arrivals: Arrivals,
) -> int:
    """Expand the start, or else states in breadth-first order, until done, full or due for a pause.

    It is one function because numba optimises all of it again for each level of helpers.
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
                found = no_result(SEVERAL_DRAWS)
                if together == 1:
                    found = expand_single_draw(run, state, offer, end, paths, arrivals, chances)
                if found.end == SEVERAL_DRAWS:
                    found = expand_choice(
                        run, state, offer, together, end, paths, arrivals, chances
                    )
                if found.end < 0:
                    status = found.end
                    break
                rows.action[unsigned(choice)] = offers[unsigned(offer), 1]
                _record(rows, choice, base, found)
                choice, offer, end = choice + 1, offer + together, found.end
            if status != DONE:
                counts[OFFERED] = count
                break
            prefetch_slots(states, arrivals.words, size, end, arrivals.hashes)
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
