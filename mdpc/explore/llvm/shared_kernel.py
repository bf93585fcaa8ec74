"""The breadth-first search that expands each post-decision state, and each draw, only once.

It runs a menu that `hoisting` has rewritten, so a frame (see `emitter`) holds all that matters for
the rest of a step. Frames are interned: those that the menu offers as *rows*, and those paused at a
draw as *draws*. A new row is followed to its end, draw by draw, before the next one is begun. That
meets the states in the same order as `kernels.expand` does.
"""

from typing import NamedTuple

import numpy as np

from mdpc.base.numbers.numerals import EPSILON
from mdpc.explore.llvm.kernels import CHANCE, DONE, FAULT, PAUSED, Run, add_reward
from mdpc.explore.llvm.state_table import States, address, locate, prefetch_slots, unsigned
from mdpc.model.shared_rows import ERROR_EXPONENT_SHIFT
from mdpc.native.interning import InternTable, next_word, number_of
from mdpc.native.kernels import Array, helper, kernel

# What the kernel returns when an array may be too small for `counts[NEEDED]` more entries.
FULL = 2
EXPANDED, ROWS_DONE, DRAWS_DONE, NEEDED, COUNT_COUNT = range(5)
# The columns of `Nodes.links`.
OUTCOME_COUNT, PATTERN, SUCCESSORS, LINK_COUNT = range(4)

_WORK_PER_CALL = 300_000


class Nodes(NamedTuple):
    """Rows or draws. A row has one outcome. `links` numbers each node's interned probabilities and
    successors, and `rewards` has the mean of what it pays before the next draw, and its error."""

    frames: States
    links: Array
    rewards: Array


class Lists(NamedTuple):
    """The distinct lists of probabilities, and of successors: a state's position, ENDED, or the
    complement of a draw's number."""

    patterns: InternTable
    successors: InternTable


class Choices(NamedTuple):
    """As in `SharedRows`. `offered_in` has the last state to offer each action, plus 1."""

    first: Array
    action: Array
    row: Array
    reward: Array
    error_code: Array
    offered_in: Array


class Scratch(NamedTuple):
    """`extras` gets each offer's action, reward and error, and `extra_floats` is the same memory.
    `floats` and `float_bits` are likewise."""

    offers: Array
    extras: Array
    extra_floats: Array
    hashes: Array
    found: Array
    frame: Array
    arrival: Array
    floats: Array
    float_bits: Array


@helper
def has_room(table: InternTable, count: int) -> bool:
    return bool(
        table.size[0] + 1 < len(table.first) and next_word(table) + count <= len(table.words)
    )


@kernel
def expand_shared(
    run: Run,
    states: States,
    rows: Nodes,
    draws: Nodes,
    lists: Lists,
    choices: Choices,
    scratch: Scratch,
    counts: Array,
) -> int:
    """Go on until done, full, failed or due for a pause."""
    work, floats, hashes, found = 0, scratch.floats, scratch.hashes, scratch.found
    while work < _WORK_PER_CALL:
        done = DRAWS_DONE if counts[DRAWS_DONE] < draws.frames.size[0] else ROWS_DONE
        nodes, number = draws if done == DRAWS_DONE else rows, counts[done]
        if number < nodes.frames.size[0]:
            counts[NEEDED] = count = nodes.links[number, OUTCOME_COUNT] if done == DRAWS_DONE else 1
            if (
                states.size[0] + count > states.capacity
                or draws.frames.size[0] + count > draws.frames.capacity
                or not (has_room(lists.patterns, count) and has_room(lists.successors, count))
            ):
                return FULL
            chances, targets = next_word(lists.patterns), next_word(lists.successors)
            frame, arrival = address(nodes.frames.words, number), address(scratch.arrival, 0)
            # Any state will do, since the code reads none of it and sets every slot.
            state, paused = address(states.words, 0), address(scratch.frame, 0)
            reward = error = 0.0
            for k in range(count):
                result = run(state, frame, k, paused, address(floats, 0), arrival)
                if result < 0:
                    return FAULT
                reward, error = add_reward(reward, error, floats[CHANCE], 4, floats)
                table = draws.frames if result else states
                key = scratch.frame if result else scratch.arrival
                prefetch_slots(table, key, 0, 1, hashes)
                locate(table, key, 1, hashes, found)
                target = np.int64(found[0])
                if result:
                    draws.links[target, OUTCOME_COUNT], target = result, ~target
                lists.patterns.words[chances + k] = scratch.float_bits[CHANCE]
                lists.successors.words[targets + k] = target
            nodes.links[number, PATTERN] = number_of(lists.patterns, chances + count)
            nodes.links[number, SUCCESSORS] = number_of(lists.successors, targets + count)
            nodes.rewards[number, 0], nodes.rewards[number, 1] = reward, error * EPSILON
            counts[done] = number + 1
            work += count
            continue

        position = counts[EXPANDED]
        if position == states.size[0]:
            return DONE
        scratch.frame[0, 0], first = 0, np.int64(choices.first[position])
        state, frame = address(states.words, position), address(scratch.frame, 0)
        offers, extras = scratch.offers, scratch.extras
        count = run(state, frame, len(offers), address(offers, 0), address(extras, 0), 0)
        if count == 0 or count == FAULT:
            return FAULT
        counts[NEEDED] = count = max(count, 0)
        if (
            count > len(offers)
            or first + count > len(choices.row)
            or rows.frames.size[0] + count > rows.frames.capacity
        ):
            return FULL
        prefetch_slots(rows.frames, offers, 0, count, hashes)
        for at in range(unsigned(count)):
            if extras[at, 0] >= len(choices.offered_in):
                return FULL
        for at in range(unsigned(count)):
            action, choice = unsigned(extras[at, 0]), unsigned(first) + at
            if choices.offered_in[action] == position + 1:
                return FAULT
            choices.offered_in[action], choices.action[choice] = position + 1, action
            choices.reward[choice] = scratch.extra_floats[at, 1]
            exponent = (extras[at, 2] >> 52) & 0x7FF
            code = min(max(exponent - ERROR_EXPONENT_SHIFT, 1), 255)
            choices.error_code[choice] = code if extras[at, 2] else 0
        locate(rows.frames, offers, count, hashes, choices.row[first:])
        choices.first[position + 1], counts[EXPANDED] = first + count, position + 1
        work += count + 1
    return PAUSED
