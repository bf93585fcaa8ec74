"""Arranges the rows and draws that `shared_kernel` has found as the stages of an expectation."""

import numpy as np

from mdpc.base.numbers.numerals import EPSILON
from mdpc.explore.faults import NotShared
from mdpc.explore.llvm.shared_kernel import PATTERN, SUCCESSORS, Lists, Nodes
from mdpc.explore.llvm.state_table import ENDED
from mdpc.model.graph import INDEX, entries_of_rows
from mdpc.model.numbers import Rounded
from mdpc.model.shared_rows import Draws, Product, Sums
from mdpc.native.kernels import Array

# Each draw in a chain costs a solver a call in every sweep.
_LONGEST_CHAIN = 64
# How many times quicker a term of a matrix product is, at least, than one of a sparse sum.
_DENSE_GAIN = 4
_SAMPLED_OUTCOMES, _SAMPLED_CHOICES = 4, 4099


def arrange(
    rows: Nodes, draws: Nodes, lists: Lists, state_count: int, row_of_choice: Array
) -> Draws:
    """Uses up `lists`. Raises NotShared if a step may draw too many times."""
    return _Arranger(rows, draws, lists, state_count).result(row_of_choice)


class _Arranger:
    """The nodes are the draws and then the rows. `_targets` numbers the states, the end and the
    nodes in one sequence, and `_places` gives each of those its place among the means."""

    def __init__(self, rows: Nodes, draws: Nodes, lists: Lists, state_count: int) -> None:
        parts = [(nodes, int(nodes.frames.size[0])) for nodes in (draws, rows)]
        links = np.concatenate([nodes.links[:count] for nodes, count in parts])
        self._rewards = np.concatenate([nodes.rewards[:count] for nodes, count in parts])
        self._pattern, self._list = links[:, PATTERN], links[:, SUCCESSORS]
        (bits, self._first_chance), (targets, first) = (table.sequences() for table in lists)
        self._chances, self._first = bits.view(float).copy(), first.astype(INDEX)
        self._lengths = np.diff(first)[self._list]
        self._base = self._size = state_count + 1
        self._first_row = self._base + int(draws.frames.size[0])
        np.subtract(state_count, targets, out=targets, where=targets < 0)
        targets[is_end := targets == ENDED] = state_count
        self._can_end = bool(is_end.any())
        self._targets = targets
        self._places = np.arange(self._base + len(links), dtype=INDEX)
        self._stages: list[Product | Sums] = []

    def result(self, row_of_choice: Array) -> Draws:
        heights, rounding, least_chance = self._heights(), 0.0, 1.0
        # The successors from each node, estimated from those of a few of its outcomes.
        reach, shares = np.ones(len(self._places)), np.linspace(0, 1, _SAMPLED_OUTCOMES)
        for height in range(1, int(heights.max(initial=0)) + 1):
            level = np.flatnonzero(heights == height)
            lengths, is_left = self._lengths[level], np.ones(len(level), bool)
            # A probability is off by under 2 EPSILON, and a sum by half of one for each term.
            rounding += (int(lengths.max()) + 4) * EPSILON
            least_chance *= float(self._chances.min())
            sample = self._first[self._list[level], None] + (lengths[:, None] - 1) * shares
            following = reach[self._targets[np.rint(sample).astype(np.intp)]].mean(axis=1)
            reach[self._base + level] = np.minimum(lengths * following, self._base)
            for length in np.flatnonzero(np.bincount(lengths) > _DENSE_GAIN**2).tolist():
                if length > 1:
                    is_left[lengths == length] = ~self._add_product(
                        level[lengths == length], length
                    )
            if is_left.any():
                self._add_sums(level[is_left])
        paid, places = None, self._places[self._base :]
        if self._rewards.any():
            paid = Rounded(np.zeros(self._size), 0.0, errors := np.zeros(self._size))
            paid.values[places], errors[places] = self._rewards.T
        of_rows, count = self._places[self._first_row :].astype(np.intp), len(row_of_choice)
        some = row_of_choice[
            np.linspace(0, count - 1, min(count, _SAMPLED_CHOICES)).astype(np.intp)
        ]
        typical = float(reach[self._first_row :][some].sum()) / max(len(some), 1)
        parts = self._size, tuple(self._stages), of_rows, paid, rounding, least_chance
        return Draws(*parts, typical, count, self._can_end)

    def _heights(self) -> Array:
        """The length of the longest chain of nodes from each."""
        heights = np.zeros(len(self._places), np.uint8)
        own = heights[self._base :]
        while len(own):
            highest = np.maximum.reduceat(heights[self._targets], self._first[:-1])
            if np.array_equal(found := highest[self._list] + 1, own):
                break
            if found.max() > _LONGEST_CHAIN:
                raise NotShared
            own[:] = found
        return own

    def _add_product(self, nodes: Array, length: int) -> Array:
        """Add a product for nodes of one length, if that pays. Returns which of them it covers."""
        patterns, column = _distinct(self._pattern[nodes])
        lists, line = _distinct(self._list[nodes])
        count, cells = len(lists) * len(patterns), line * len(patterns) + column
        if max(count / _DENSE_GAIN, len(lists) * _DENSE_GAIN) > len(nodes):
            return np.zeros(len(nodes), bool)
        # Nodes with the same outcomes may pay different rewards, and a place holds only one.
        holder = np.empty(count, np.intp)
        holder[cells] = nodes
        is_covered: Array = (self._rewards[holder[cells]] == self._rewards[nodes]).all(axis=1)
        steps = np.arange(length)
        successors = self._places[self._targets[self._first[lists, None] + steps]].astype(np.intp)
        probabilities = self._chances[self._first_chance[patterns] + steps[:, None]]
        self._stages.append(Product(self._size, successors, probabilities))
        self._places[self._base + nodes[is_covered]] = self._size + cells[is_covered]
        self._size += count
        return is_covered

    def _add_sums(self, nodes: Array) -> None:
        lists, line = _distinct(self._list[nodes])
        first, entries = entries_of_rows(self._first, lists)
        where = first[line], self._first_chance[self._pattern[nodes]], self._lengths[nodes]
        begins, chance_begins, lengths = (part.astype(INDEX) for part in where)
        successor = self._places[self._targets[entries]]
        stage = Sums(self._size, begins, chance_begins, lengths, successor, self._chances)
        self._stages.append(stage)
        self._places[self._base + nodes] = self._size + np.arange(len(nodes))
        self._size += len(nodes)


def _distinct(numbers: Array) -> tuple[Array, Array]:
    """As `np.unique` with its inverse, for small natural numbers, without sorting."""
    is_present = np.bincount(numbers) > 0
    return np.flatnonzero(is_present), (np.cumsum(is_present) - 1)[numbers]
