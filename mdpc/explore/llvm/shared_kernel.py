"""The breadth-first search that expands each post-decision state, and each draw, only once.

It runs a menu that `hoisting` has rewritten, so a frame (see `emitter`) holds all that matters for
the rest of a step. Frames are interned: those that the menu offers as *rows*, and those paused at a
draw as *draws*. A new row is followed to its end, draw by draw, before the next one is begun. That
meets the states in the same order as `kernels.expand` does.

The search is a pipeline of two stages. `expand_shared` runs the spec's code, and lists what the
menus offer in a `Batch`. Meanwhile `record_batch`, on another core, interns the rows of the batch
before. Only the first stage calls back into Python.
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
LISTED, ROWS_KNOWN, ROWS_DONE, DRAWS_DONE, NEEDED, COUNT_COUNT = range(6)
# The columns of `Nodes.links`.
OUTCOME_COUNT, PATTERN, SUCCESSORS, LINK_COUNT = range(4)
BEGIN, RECORDED, END, SPAN_COUNT = range(4)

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


class Batch(NamedTuple):
    """The offers of the states from `span[BEGIN]` to `span[END]`, of which those before
    `span[RECORDED]` are in `Choices`. `extras` has each offer's action, reward and error, and
    `extra_floats` is the same memory."""

    span: Array
    offers: Array
    extras: Array
    extra_floats: Array
    hashes: Array


class Scratch(NamedTuple):
    """`floats` and `float_bits` are the same memory."""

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
    batch: Batch,
    is_alone: bool,
) -> int:
    """Follow the rows and list the states that are known, until there is a reason to stop.

    If it `is_alone`, it records its batch itself whenever it runs out of states. Otherwise rows are
    being added meanwhile, and it follows only the first `counts[ROWS_KNOWN]`.
    """
    work, span = 0, batch.span
    span[BEGIN] = span[RECORDED] = span[END] = counts[LISTED]
    while work < _WORK_PER_CALL:
        done = DRAWS_DONE if counts[DRAWS_DONE] < draws.frames.size[0] else ROWS_DONE
        if done == DRAWS_DONE or counts[ROWS_DONE] < counts[ROWS_KNOWN]:
            nodes, number = draws if done == DRAWS_DONE else rows, counts[done]
            count = nodes.links[number, OUTCOME_COUNT] if done == DRAWS_DONE else 1
            status = _follow(run, states, nodes, number, count, draws, lists, scratch)
            counts[done] += status == DONE
        elif counts[LISTED] < states.size[0]:
            status, count = _list_offers(run, states, choices, scratch, batch)
            counts[LISTED] = span[END]
        elif is_alone and span[BEGIN] < span[END]:
            status, count = _record(batch, rows.frames, choices), 0
            if status == DONE:
                span[BEGIN], counts[ROWS_KNOWN] = span[END], rows.frames.size[0]
        else:
            return DONE if is_alone else PAUSED
        counts[NEEDED] = max(counts[NEEDED], count)
        if status != DONE:
            return status
        work += count + 1
    return PAUSED


@kernel
def record_batch(batch: Batch, rows: States, choices: Choices) -> int:
    return _record(batch, rows, choices)


@helper
def _follow(
    run: Run,
    states: States,
    nodes: Nodes,
    number: int,
    count: int,
    draws: Nodes,
    lists: Lists,
    scratch: Scratch,
) -> int:
    """Run each of a node's `count` outcomes as far as the next draw or state."""
    if (
        states.size[0] + count > states.capacity
        or draws.frames.size[0] + count > draws.frames.capacity
        or not (has_room(lists.patterns, count) and has_room(lists.successors, count))
    ):
        return FULL
    floats, hashes, found = scratch.floats, scratch.hashes, scratch.found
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
    return DONE


@helper
def _list_offers(
    run: Run, states: States, choices: Choices, scratch: Scratch, batch: Batch
) -> tuple[int, int]:
    """Add the next state to the batch. Returns a status, and the number of its choices."""
    position = batch.span[END]
    first = np.int64(choices.first[position])
    used = int(first - np.int64(choices.first[batch.span[BEGIN]]))
    room = len(batch.offers) - used
    if room == 0:
        return PAUSED, 0
    scratch.frame[0, 0] = 0
    state, frame = address(states.words, position), address(scratch.frame, 0)
    count = run(state, frame, room, address(batch.offers, used), address(batch.extras, used), 0)
    if count == 0 or count == FAULT:
        return FAULT, 0
    count = max(count, 0)
    if count > len(batch.offers) or first + count > len(choices.row):
        return FULL, count
    if count > room:
        return PAUSED, count
    choices.first[position + 1], batch.span[END] = first + count, position + 1
    return DONE, count


@helper
def _record(batch: Batch, rows: States, choices: Choices) -> int:
    span, begin = batch.span, np.int64(choices.first[batch.span[BEGIN]])
    for position in range(span[RECORDED], span[END]):
        first = np.int64(choices.first[position])
        count = int(np.int64(choices.first[position + 1]) - first)
        if rows.size[0] + count > rows.capacity:
            return FULL
        offers, extras = batch.offers[first - begin :], batch.extras[first - begin :]
        rewards = batch.extra_floats[first - begin :]
        prefetch_slots(rows, offers, 0, count, batch.hashes)
        for at in range(unsigned(count)):
            if extras[at, 0] >= len(choices.offered_in):
                return FULL
        for at in range(unsigned(count)):
            action, choice = unsigned(extras[at, 0]), unsigned(first) + at
            if choices.offered_in[action] == position + 1:
                return FAULT
            choices.offered_in[action], choices.action[choice] = position + 1, action
            choices.reward[choice] = rewards[at, 1]
            exponent = (extras[at, 2] >> 52) & 0x7FF
            code = min(max(exponent - ERROR_EXPONENT_SHIFT, 1), 255)
            choices.error_code[choice] = code if extras[at, 2] else 0
        locate(rows, offers, count, batch.hashes, choices.row[first:])
        span[RECORDED] = position + 1
    return DONE
