"""The visited set of the native search: open-addressed hash tables of packed states."""

from typing import NamedTuple

import numpy as np

from mdpc.native.kernels import Array, helper, kernel, prefetch

HASH_MULTIPLIER = -0x61C8864680B583EB
# Up to this many rows, a linear search beats hashing.
_FEW = 4

# An index of this type needs no test for being negative.
unsigned = np.uint64

# The successor of a branch that ends the episode, until the number of states is known.
ENDED = 0xFFFFFFFF


@helper
def address(rows: Array, row: int) -> int:
    return int(np.int64(rows.ctypes.data) + row * rows.strides[0])


@helper
def hash_of(rows: Array, row: int) -> int:
    mixed = 0
    for at in range(rows.shape[1]):
        # States fill a word from the top, and a product carries bits only upwards.
        word = rows[unsigned(row), at]
        mixed = (mixed ^ word ^ (word >> 32) & 0xFFFFFFFF) * HASH_MULTIPLIER
    return (mixed ^ (mixed >> 29) & 0x7FFFFFFFF) * HASH_MULTIPLIER


@helper
def are_equal(rows: Array, row: int | np.int64, others: Array, other: int | np.int64) -> bool:
    # LLVM does not vectorise such a loop, which would cost more than a row of one word does.
    at = 0
    while rows[unsigned(row), at] == others[unsigned(other), at]:
        at += 1
        if at == rows.shape[1]:
            return True
    return False


@helper
def first_equal(rows: Array, first: int, new: int, table: Array, clock: int) -> int:
    """The row from `first` on that equals row `new`; `new` itself if there is no earlier one. Each
    earlier one must have been asked about in turn.

    `table` is never cleared. Rows are entered as counted on from `clock`, which must have caught up
    with all that was entered for other rows.
    """
    unentered = new
    if new <= first + _FEW:
        row = unentered = first
        while row < new and not are_equal(rows, row, rows, new):
            row += 1
        if row < first + _FEW:
            return row
    mask, origin = len(table) - 1, clock + 1 - first
    for wanted in range(unentered, new + 1):
        slot = (hash_of(rows, wanted) >> 32) & mask
        while table[unsigned(slot)] > clock:
            entered = table[unsigned(slot)] - origin
            if are_equal(rows, entered, rows, wanted):
                return int(entered)
            slot = (slot + 1) & mask
        table[unsigned(slot)] = origin + wanted
    return new


class States(NamedTuple):
    """An entry of `table` is a position plus 1.

    Where few bits tell states apart, those bits are the slot: the state less its `spare_bits`.
    Otherwise `spare_bits` is 0, the table is hashed, and an entry has some of the hash in the bits
    that a position cannot need. `capacity` is how many states there is room for.
    """

    words: Array
    table: Array
    spare_bits: int
    capacity: int
    size: Array


@helper
def _append(states: States, rows: Array, row: int) -> int:
    position = states.size[0]
    states.words[unsigned(position), 0] = rows[row, 0]
    for at in range(1, rows.shape[1]):
        states.words[unsigned(position), at] = rows[row, at]
    states.size[0] = position + 1
    return int(position)


@helper
def _by_hash(states: States, rows: Array, row: int, hashed: int) -> int:
    words, table, mask = states.words, states.table, len(states.table) - 1
    slot, tag = (hashed >> 32) & mask, hashed & 0xFFFFFFFF & ~mask
    while table[unsigned(slot)]:
        entry = np.int64(table[unsigned(slot)])
        if entry & ~mask == tag and are_equal(words, (entry & mask) - 1, rows, row):
            return int((entry & mask) - 1)
        slot = (slot + 1) & mask
    position = _append(states, rows, row)
    table[unsigned(slot)] = tag | (position + 1)
    return position


@helper
def _by_bits(states: States, rows: Array, row: int) -> int:
    slot = unsigned(rows[row, 0] >> states.spare_bits)
    position = int(np.int64(states.table[slot])) - 1
    if position < 0:
        position = _append(states, rows, row)
        states.table[slot] = position + 1
    return position


@helper
def prefetch_slots(states: States, rows: Array, low: int, high: int, hashes: Array) -> None:
    """Hash rows `low` to `high`, and prefetch their slots for `locate`."""
    if not states.spare_bits:
        for row in range(low, high):
            hashed = hashes[unsigned(row)] = hash_of(rows, row)
            prefetch(states.table, (hashed >> 32) & len(states.table) - 1)


@helper
def locate(states: States, rows: Array, count: int, hashes: Array, positions: Array) -> None:
    """Find or insert the first `count` rows, after `prefetch_slots`, and write their positions.
    There must be room. A row of -1 is the end of the episode."""
    for row in range(count):
        if rows[row, 0] < 0:
            positions[row] = ENDED
        elif states.spare_bits:
            positions[row] = _by_bits(states, rows, row)
        else:
            positions[row] = _by_hash(states, rows, row, hashes[row])


@kernel
def add_states(states: States, words: Array, hashes: Array, positions: Array) -> None:
    for first in range(0, len(words), len(hashes)):
        count = min(len(hashes), len(words) - first)
        prefetch_slots(states, words[first:], 0, count, hashes)
        locate(states, words[first:], count, hashes, positions)
