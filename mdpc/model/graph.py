"""The transition graph in compressed sparse rows, and operations on such rows."""

from typing import NamedTuple

import numpy as np

from mdpc.native.kernels import Array
from mdpc.native.threads import parallel_for

# Unsigned, so that compiled loops need no test for a negative index.
INDEX = np.uint32


class Graph(NamedTuple):
    """State `s` owns choices `first_choice[s]:first_choice[s + 1]`, and a choice owns branches
    likewise. A state with no choice is terminal. A branch that ends the episode has the successor
    `state_count`, so a vector of values has one more entry, which is 0.
    """

    first_choice: Array
    first_branch: Array
    successor: Array

    @property
    def state_count(self) -> int:
        return len(self.first_choice) - 1

    @property
    def choice_count(self) -> int:
        return len(self.first_branch) - 1

    def choices(self, state: int) -> range:
        return range(self.first_choice[state], self.first_choice[state + 1])

    def branches(self, choice: int) -> range:
        return range(self.first_branch[choice], self.first_branch[choice + 1])

    def is_terminal(self) -> Array:
        return np.asarray(self.first_choice[1:] == self.first_choice[:-1])

    def has_end(self) -> bool:
        """Whether some branch ends the episode."""
        return largest(self.successor) == self.state_count

    def owner(self, choice: int) -> int:
        return int(np.searchsorted(self.first_choice, INDEX(choice), side="right")) - 1

    def owners(self) -> Array:
        """The state of each choice."""
        return row_of_entries(self.first_choice)

    def select(
        self, first_choice: Array, choices: Array, rename: Array | None = None
    ) -> tuple["Graph", Array]:
        """A graph of the given `choices`, grouped into states by `first_choice`, and the old number
        of each of its branches. `rename` maps old successors to new ones."""
        first_branch, branches = entries_of_rows(self.first_branch, choices)
        successor = self.successor[branches]
        if rename is not None:
            successor = rename.astype(INDEX, copy=False)[successor]
        return Graph(first_choice, first_branch, successor), branches

    def leads_to(self, marked: Array) -> Array:
        """Which choices have a successor among the marked states."""
        hit = np.append(marked, False)[self.successor]
        return reduce_rows(np.logical_or, hit, self.first_branch, False)


def offsets(counts: Array | list[int]) -> Array:
    """Where each row begins, and the last one ends, given their lengths."""
    first = np.zeros(len(counts) + 1, INDEX)
    np.cumsum(counts, out=first[1:], dtype=INDEX)
    return first


def largest(indices: Array) -> int:
    """The largest index, or -1 if there are none."""
    parts = parallel_for(
        lambda low, high: indices[low:high].max(initial=0), len(indices), len(indices) // 8
    )
    return int(max(parts)) if len(indices) else -1


def first_choices(first_choice: Array) -> Array:
    """Each state's first choice, or -1 if it is terminal."""
    choices = first_choice[:-1].astype(np.int32)
    np.copyto(choices, -1, where=first_choice[1:] == first_choice[:-1])
    return choices


def row_of_entries(first: Array) -> Array:
    """The row of each entry, given the rows' offsets."""
    return np.repeat(np.arange(len(first) - 1, dtype=INDEX), np.diff(first))


def entries_of_rows(first: Array, rows: Array) -> tuple[Array, Array]:
    """The offsets of the given rows once packed together, and their entries in that order."""
    counts = first[1:][rows] - first[rows]
    packed = offsets(counts)
    # Unsigned subtraction may wrap here; the addition wraps back.
    entries = np.repeat(first[rows] - packed[:-1], counts)
    entries += np.arange(len(entries), dtype=INDEX)
    return packed, entries


def reduce_rows(operation: np.ufunc, entries: Array, first: Array, empty: object) -> Array:
    """Reduce each row `entries[first[i]:first[i + 1]]`; a row with no entries gives `empty`."""
    filled = first[1:] > first[:-1]
    result = np.full(len(filled), empty, entries.dtype)
    result[filled] = operation.reduceat(entries, first[:-1][filled].astype(np.intp))
    return result


def first_marked(marked: Array, first: Array) -> Array:
    """The first marked entry of each row, or -1."""
    entries = np.append(np.flatnonzero(marked), len(marked))
    found = entries[np.searchsorted(entries, first[:-1])]
    return np.where(found < first[1:], found, -1)
