"""Rows of words, addressed, hashed and compared inside kernels."""

from typing import Any

import numpy as np

from mdpc.native.kernels import Array, helper

HASH_MULTIPLIER = -0x61C8864680B583EB
# So many rows are quicker to go through than to hash.
_FEW = 4

# An index of this type needs no test for being negative.
unsigned = np.uint64


@helper
def address(rows: Array, row: int) -> int:
    return int(np.int64(rows.ctypes.data) + row * rows.strides[0])


@helper
def hash_of(rows: Array, row: Any) -> int:
    mixed = 0
    for at in range(rows.shape[1]):
        # States fill a word from the top, and a product carries bits only upwards.
        word = rows[unsigned(row), at]
        mixed = (mixed ^ word ^ (word >> 32) & 0xFFFFFFFF) * HASH_MULTIPLIER
    return (mixed ^ (mixed >> 29) & 0x7FFFFFFFF) * HASH_MULTIPLIER


@helper
def are_equal(rows: Array, row: Any, others: Array, other: Any) -> bool:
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
