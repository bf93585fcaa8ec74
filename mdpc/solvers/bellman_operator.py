"""The Bellman backup in any arithmetic that has + and ×: rationals, floats, rational functions."""

from typing import NamedTuple

import numpy as np

from mdpc.base.numbers.derived import Number
from mdpc.model.dynamics import Dynamics
from mdpc.model.graph import Graph, entries_of_rows, offsets, reduce_rows
from mdpc.native.kernels import Array


class BellmanOperator(NamedTuple):
    """A graph, with a probability per branch and a reward per choice in one arithmetic. Each
    choice's probabilities sum to 1."""

    graph: Graph
    probability: Array
    reward: Array
    discount: Number

    @classmethod
    def exact(cls, dynamics: Dynamics, discount: Number) -> "BellmanOperator":
        return cls(dynamics.graph, dynamics.probability.exact, dynamics.reward.exact, discount)

    def following(self, policy: Array) -> "BellmanOperator":
        """The Markov chain of a deterministic policy."""
        acts = policy >= 0
        return self.select(offsets(acts), policy[acts])

    def of_states(self, states: Array) -> "BellmanOperator":
        """The choices of some states. Successors keep their numbers."""
        return self.select(*entries_of_rows(self.graph.first_choice, states))

    def select(self, first_choice: Array, choices: Array) -> "BellmanOperator":
        """As `Graph.select`."""
        graph, branches = self.graph.select(first_choice, choices)
        return BellmanOperator(
            graph, self.probability[branches], self.reward[choices], self.discount
        )

    def backup(self, values: Array) -> Array:
        """q = r + γPv, from a value per state to a value per choice."""
        following = np.append(values, np.zeros(1, self.probability.dtype))[self.graph.successor]
        counts = np.diff(self.graph.first_branch)
        # A lone branch has probability 1, and multiplying a long fraction by that is not free.
        is_random = np.repeat(counts > 1, counts)
        following[is_random] = self.probability[is_random] * following[is_random]
        means = reduce_rows(np.add, following, self.graph.first_branch, 0)
        return plus(means if self.discount == 1 else means * self.discount, self.reward)

    def best(self, q: Array) -> Array:
        """Each state's largest q, and 0 if it is terminal. The arithmetic must be ordered."""
        return reduce_rows(np.maximum, q, self.graph.first_choice, 0)


def plus(sums: Array, extras: Array) -> Array:
    """The entrywise sum, skipping zeros: adding 0 to a long fraction copies it."""
    if sums.dtype != object:
        return np.asarray(sums + extras)
    return np.asarray(np.add(sums, extras, out=sums.copy(), where=extras != 0))
