"""Allocates and grows the arrays of the native search.

Pages that were never written take no memory, so arrays grow in large steps and are trimmed at the
end. The `madvise` calls change only time and memory, and are made only on Linux.
"""

import ctypes
import mmap
import sys
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from mdpc.explore.llvm.kernels import (
    COUNT_COUNT,
    EXPANDED,
    FLOAT_COUNT,
    Arrivals,
    GraphArrays,
    Paths,
)
from mdpc.explore.llvm.state_table import States, add_states
from mdpc.model.graph import INDEX
from mdpc.model.states import WORD_BITS, Layout
from mdpc.native.kernels import Array

_DENOMINATORS = "denominator", "long_denominator"
_COLUMNS = {
    "states": ("first_choice",),
    "choices": ("first_branch", "action", "reward", "error", *_DENOMINATORS),
    "branches": ("successor", "probability"),
}
# These are written only where they are not 0.
_SPARSE = "reward", "error", "long_denominator"

_FIRST_CAPACITY = 4096
# Up to so many entries an array grows 64-fold and the table 8-fold. After that they double.
_LARGE_ARRAY, _LARGE_TABLE = 1 << 26, 1 << 22
# No model with more choices is solved exactly.
_MOST_DENOMINATORS = 2_000_000
_STATES_PER_CALL = 4_000_000
_MOVED_AT_ONCE = 1 << 20
_SAMPLE = 4096

_MADV_NOHUGEPAGE, _MADV_POPULATE_WRITE = 15, 23


class Sizes(NamedTuple):
    """Of the graph so far."""

    states: int
    choices: int
    branches: int


def empty_states(word_count: int) -> States:
    return States(
        words=np.zeros((_FIRST_CAPACITY, word_count), np.int64),
        table=np.zeros(2 * _FIRST_CAPACITY, INDEX),
        spare_bits=0,
        capacity=_FIRST_CAPACITY,
        size=np.zeros(1, np.int64),
    )


def empty_graph() -> GraphArrays:
    kinds = INDEX, INDEX, INDEX, float, float, np.uint16, float, INDEX, float
    arrays = [np.zeros(_FIRST_CAPACITY + 1, kind) for kind in kinds]
    return GraphArrays._make([*arrays, np.zeros(COUNT_COUNT, np.int64)])


def empty_paths(offer_count: int, path_count: int, width: int, clock: int) -> Paths:
    return Paths(
        offers=np.zeros((offer_count, width), np.int64),
        frames=np.zeros((path_count, width), np.int64),
        outcomes=np.zeros(path_count, np.int64),
        mass=np.zeros(path_count),
        roundings=np.zeros(path_count, np.int64),
        table=np.zeros(2 * path_count, np.int64),
        floats=np.zeros(FLOAT_COUNT),
        clock=np.array([clock], np.int64),
    )


def empty_arrivals(count: int, word_count: int) -> Arrivals:
    words = np.zeros((count, word_count), np.int64)
    return Arrivals(words, np.zeros(count, np.int64), np.zeros(2 * count, np.int64))


def add(states: States, words: Array) -> None:
    scratch = np.zeros(256, np.int64), np.zeros(256, INDEX)
    for first in range(0, len(words), _STATES_PER_CALL):
        add_states.compiled(states, words[first : first + _STATES_PER_CALL], *scratch)


def with_more_states(states: States, needed: int, layout: Layout | None) -> States:
    """A state table with room for `needed` states: direct-addressed if few bits tell states apart,
    and hashed otherwise. One with no `layout` holds frames."""
    words, count = states.words, int(states.size[0])
    slots = 1 << (_larger(len(states.table), 2 * needed, 8, _LARGE_TABLE) - 1).bit_length()
    word_count = words.shape[1]
    spare_bits = layout.slots[-1].shift if layout and word_count == 1 else 0
    patterns = 1 << WORD_BITS - spare_bits
    is_hashed = patterns > max(2 * slots, _LARGE_TABLE)
    if (wanted := slots // 2 if is_hashed else needed) > len(words):
        size = _larger(len(words), wanted, 64, _LARGE_ARRAY // word_count)
        words = np.zeros((size, word_count), np.int64)
        _move(states.words, words, count)
    if states.spare_bits:
        return states._replace(words=words, capacity=len(words))
    resize(0, states.table)
    if is_hashed:
        grown = States(words, np.zeros(slots, INDEX), 0, wanted, np.zeros(1, np.int64))
    else:
        table = np.zeros(patterns, INDEX)
        grown = States(words, table, spare_bits, len(words), np.zeros(1, np.int64))
    add(grown, words[:count])
    return grown


def filled(rows: GraphArrays) -> Sizes:
    states = int(rows.counts[EXPANDED])
    choices = int(rows.first_choice[states])
    return Sizes(states, choices, int(rows.first_branch[choices]))


def with_room(rows: GraphArrays, kind: str, needed: int) -> GraphArrays:
    """The graph with room for `needed` entries of a `kind`: states, choices or branches."""
    count = getattr(filled(rows), kind) + 1
    for name in _COLUMNS[kind]:
        old = getattr(rows, name)
        size = _larger(len(old), needed, 64, _LARGE_ARRAY)
        new = np.zeros(min(size, _MOST_DENOMINATORS) if name in _DENOMINATORS else size, old.dtype)
        if name in _SPARSE:
            avoid_huge_pages(new)
        _move(old, new, min(count, len(old)), name in _SPARSE)
        rows = rows._replace(**{name: new})
    return rows


def grown(old: Array, needed: int, filled: int | None = None) -> Array:
    """An array of at least `needed` rows, which begins with the old one's, or so many of them."""
    if needed <= len(old):
        return old
    size = _larger(len(old), needed, 64, _LARGE_ARRAY // old[0].size)
    new = np.zeros((size, *old.shape[1:]), old.dtype)
    _move(old, new, len(old) if filled is None else filled)
    return new


def next_to_fill(states: States, rows: GraphArrays, met: int, sizes: Sizes) -> list[Array]:
    """The slices that the next two kernel calls will fill, if they fill as much as the last one,
    which began with `met` states and these `sizes`."""

    def stretch(array: Array, before: int, now: int) -> Array:
        return array[now : now + 2 * (now - before)]

    due = [stretch(states.words, met, int(states.size[0]))]
    for names, before, now in zip(_COLUMNS.values(), sizes, filled(rows), strict=True):
        for name in names:
            array = getattr(rows, name)
            if name not in _SPARSE or _is_dense(array[max(0, now - _SAMPLE) : now]):
                due.append(stretch(array, before, now))
    return due


def _is_dense(entries: Array) -> bool:
    return bool(np.count_nonzero(entries) > len(entries) // 16)


def denominators(rows: GraphArrays, choice_count: int) -> Array:
    """Each choice's common denominator or, in a very large model, only the first."""
    short, long = rows.denominator, rows.long_denominator
    resize(choice_count if choice_count <= len(short) else 1, short, long)
    return short if short.all() else np.add(long, short, out=long)


def resize(size: int, *arrays: Array) -> None:
    """In place, so that a huge array is remapped and not copied."""
    for array in arrays:
        array.resize((size, *array.shape[1:]), refcheck=False)


def _move(old: Array, new: Array, count: int, is_sparse: bool = False) -> None:
    """Copy from the end, shrinking the old array on the way, so that little is held twice."""
    for low in reversed(range(0, max(count, 1), _MOVED_AT_ONCE)):
        np.copyto(new[low:count], old[low:count], where=old[low:count] != 0 if is_sparse else True)
        resize(count := low, old)


def _larger(size: int, needed: int, factor: int, large: int) -> int:
    return max(needed, min(factor * size, large), 2 * size)


def avoid_huge_pages(array: Array) -> None:
    """For an array that is mostly never written. NumPy asks for pages of 2 MB, which one entry
    would make resident."""
    _advise(array, _MADV_NOHUGEPAGE)


def make_resident(*arrays: Array) -> None:
    """Fault in the pages ahead of their first write. Another thread may write meanwhile."""
    for array in arrays:
        _advise(array, _MADV_POPULATE_WRITE)


def _advise(array: Array, advice: int) -> None:
    skipped = -array.ctypes.data % mmap.PAGESIZE
    if sys.platform == "linux" and array.nbytes > skipped:
        _madvise()(array.ctypes.data + skipped, array.nbytes - skipped, advice)


@cache
def _madvise() -> Callable[[int, int, int], int]:
    signature = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)
    return signature(("madvise", ctypes.CDLL(None)))
