"""Interning: equal sequences of 64-bit words get the same number, in order of first appearance.

The table uses open addressing. Sequences are compared in full, so a hash collision does no harm.
"""

from typing import NamedTuple

import numpy as np

from mdpc.native.kernels import Array, helper, kernel

# Fewer items than this are quicker to intern with a dict than with native code.
FEW = 10_000
_MULTIPLIER = 0x2545F4914F6CDD1D


class InternTable(NamedTuple):
    """Sequence `n` is `words[first[n]:first[n + 1]]`. A slot holds such an `n` plus 1, or 0."""

    words: Array
    first: Array
    slots: Array
    size: Array

    @classmethod
    def with_room(cls, sequences: int, words: int) -> "InternTable":
        first = np.empty(sequences + 1, np.int64)
        first[0] = 0
        slots = np.zeros(1 << (2 * sequences).bit_length(), np.uint32)
        return cls(np.empty(words, np.int64), first, slots, np.zeros(1, np.int64))

    def word_count(self) -> int:
        return int(self.first[self.size[0]])

    def sequences(self) -> tuple[Array, Array]:
        """The parts of `words` and `first` that are in use."""
        return self.words[: self.word_count()], self.first[: self.size[0] + 1]

    def grown(self, length: int) -> "InternTable":
        """A table with the same sequences, and room for another of this length."""
        (words, first), table = self.sequences(), self
        if len(words) + length > len(self.words):
            table = table._replace(words=np.empty(4 * (len(words) + length), np.int64))
            table.words[: len(words)] = words
        if len(first) == len(self.first):
            table = InternTable.with_room(8 * len(first), 0)._replace(words=table.words)
            _enter_again(table, first)
        return table


class EqualItems(NamedTuple):
    """A partition: item `i` is in class `place[i]`, whose first item is `leaders[place[i]]`."""

    leaders: Array
    place: Array

    @classmethod
    def with_room(cls, items: int) -> "EqualItems":
        return cls(np.empty(items, np.int64), np.empty(items, np.int64))


def equal_rows(*columns: Array) -> EqualItems:
    """Group rows by the bits of their entries, which are 64 bits wide. Objects go by identity."""
    size, words = len(columns[0]), np.stack([as_words(column) for column in columns])
    if size < FEW:
        known: dict[tuple[int, ...], int] = {}
        rows = zip(*words.tolist(), strict=True)
        firsts = np.array([known.setdefault(row, at) for at, row in enumerate(rows)], np.int64)
        leaders = np.array([*known.values()], np.int64)
        return EqualItems(leaders, np.searchsorted(leaders, firsts))
    table = InternTable.with_room(size, size * len(columns))
    found = EqualItems.with_room(size)
    _number_rows(words, table, found)
    return found._replace(leaders=found.leaders[: table.size[0]])


def as_words(column: Array) -> Array:
    """The bits of numbers, or the `id` of objects, which the caller must keep alive."""
    if column.dtype == object:
        return np.frombuffer(column.tobytes(), np.intp).astype(np.int64, copy=False)
    return np.ascontiguousarray(column).view(np.int64)


@kernel
def _number_rows(columns: Array, table: InternTable, found: EqualItems) -> None:
    for row in range(len(found.place)):
        end = next_word(table)
        for column in range(len(columns)):
            table.words[end] = columns[column, row]
            end += 1
        enter(table, end, row, found)


@kernel
def _enter_again(table: InternTable, first: Array) -> None:
    for number in range(1, len(first)):
        number_of(table, first[number])


@helper
def next_word(table: InternTable) -> int:
    """Where to write the next sequence."""
    start: int = table.first[table.size[0]]
    return start


@helper
def enter(table: InternTable, end: int, item: int, found: EqualItems) -> None:
    """Put an item in the class of its sequence, which has just been written up to `end`."""
    known = table.size[0]
    found.place[item] = number = number_of(table, end)
    if number == known:
        found.leaders[number] = item


@helper
def number_of(table: InternTable, end: int) -> int:
    """Intern the sequence that has just been written up to `end`, and return its number."""
    words, first, slots, size = table
    start, mask = next_word(table), len(slots) - 1
    mixed = np.int64(end - start)
    for at in range(start, end):
        mixed = (mixed + words[at]) * _MULTIPLIER
    slot = ((mixed ^ (mixed >> 32)) * _MULTIPLIER >> 30) & mask
    while slots[slot] and not _is_repeat(table, np.int64(slots[slot]) - 1, start, end):
        slot = (slot + 1) & mask
    if not slots[slot]:
        size[0] += 1
        slots[slot], first[size[0]] = size[0], end
    return int(slots[slot]) - 1


@helper
def _is_repeat(table: InternTable, number: np.int64, start: int, end: int) -> bool:
    shift = start - table.first[number]
    if table.first[number + 1] + shift != end:
        return False
    difference = 0
    for at in range(start, end):
        difference |= table.words[at] ^ table.words[at - shift]
    return difference == 0
