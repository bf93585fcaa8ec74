"""Transition probabilities and mean rewards, and the Markov chain that a policy induces."""

from typing import NamedTuple

import numpy as np
from flint import fmpq

from mdpc.model.graph import INDEX, Graph, entries_of_rows, offsets, row_of_entries
from mdpc.model.numbers import Numbers
from mdpc.model.shared_rows import SharedGraph, SharedRows
from mdpc.native.kernels import Array


class Policy(NamedTuple):
    """A stationary policy: state `s` takes `choices[first[s]:first[s + 1]]`, with the positive
    probabilities at the same indices of `weights`."""

    first: Array
    choices: Array
    weights: Numbers

    @classmethod
    def deterministic(cls, choice_of_state: Array) -> "Policy":
        """From one choice per state, -1 in terminal states."""
        acts = choice_of_state >= 0
        ones = Numbers.repeated(1, int(np.count_nonzero(acts)))
        return cls(offsets(acts), choice_of_state[acts], ones)

    @classmethod
    def uniform(cls, graph: Graph) -> "Policy":
        counts = np.diff(graph.first_choice)
        distinct, kind = np.unique(counts, return_inverse=True)
        shares = Numbers.of(fmpq(1, max(count, 1)) for count in distinct.tolist())
        weights = shares.take(np.repeat(kind, counts))
        return cls(graph.first_choice, np.arange(graph.choice_count), weights)

    def replaced_in(self, states: Array, other: "Policy") -> "Policy":
        """This policy, but the other one in the marked states."""
        rows: Array = np.arange(len(states)) + len(states) * states
        stacked = np.concatenate([self.first[:-1], other.first + self.first[-1]])
        first, entries = entries_of_rows(stacked, rows)
        choices = np.concatenate([self.choices, other.choices])[entries]
        return Policy(first, choices, self.weights.followed_by(other.weights).take(entries))

    @property
    def mixes(self) -> bool:
        """Whether some state has more than one choice to draw from."""
        return bool(np.diff(self.first).max(initial=0) > 1)


class Dynamics(NamedTuple):
    """A positive probability per branch, summing to exactly 1 per choice, and each choice's mean
    reward."""

    graph: Graph
    probability: Numbers
    reward: Numbers

    @property
    def is_rational(self) -> bool:
        return self.probability.is_rational and self.reward.is_rational

    @property
    def shared(self) -> SharedRows | None:
        """The compact form, if there is one. Reading a branch or a number then lists them all."""
        graph, numbers = self.graph, (self.probability, self.reward)
        return graph.shared if isinstance(graph, SharedGraph) and graph.numbers == numbers else None

    def select(
        self, first_choice: Array, choices: Array, rename: Array | None = None
    ) -> "Dynamics":
        """As `Graph.select`."""
        has_same_states = rename is None and len(first_choice) == len(self.graph.first_choice)
        if has_same_states and isinstance(self.graph, SharedGraph) and (shared := self.shared):
            expansion = self.graph.expansion.select(first_choice, choices)
            return expansion.dynamics(shared.select(first_choice, choices))
        graph, branches = self.graph.select(first_choice, choices, rename)
        return Dynamics(graph, self.probability.take(branches), self.reward.take(choices))

    def restrict(self, states: Array, allowed: Array) -> tuple["Dynamics", Array]:
        """The sub-MDP of the states marked in `states`, with their choices marked in `allowed`,
        which must stay within those states. Also returns the old number of each choice."""
        owners = self.graph.owners()
        choices = np.flatnonzero(allowed & states[owners])
        counts = np.bincount(owners[choices], minlength=len(states))[states]
        return self.select(offsets(counts), choices, offsets(states)), choices

    def with_choices(self, successors: Array, reward: int) -> "Dynamics":
        """Append a deterministic choice per successor. No state owns them until `select`ed."""
        first_choice, first_branch, successor = self.graph
        count = len(successors)
        added = np.arange(1, count + 1, dtype=INDEX) + first_branch[-1]
        graph = Graph(
            first_choice,
            np.concatenate([first_branch, added]),
            np.concatenate([successor, successors.astype(INDEX)]),
        )
        return Dynamics(
            graph,
            self.probability.followed_by(Numbers.repeated(1, count)),
            self.reward.followed_by(Numbers.repeated(reward, count)),
        )

    def with_stops(self, states: Array, rewards: Numbers) -> tuple["Dynamics", Array]:
        """Give each of these states, in ascending order, a last choice that ends with its reward.

        Also gives the old number of each choice, or -1.
        """
        graph = self.graph
        counts = np.diff(graph.first_choice)
        counts[states] += 1
        places = graph.first_choice[1:][states].astype(np.intp)
        added = np.arange(len(states)) + graph.choice_count
        choices = np.insert(np.arange(graph.choice_count), places, added)
        stopping = self.with_choices(np.full(len(states), graph.state_count), 0)
        stopping = stopping._replace(reward=self.reward.followed_by(rewards))
        origin = np.where(choices < graph.choice_count, choices, -1)
        return stopping.select(offsets(counts), choices), origin

    def under(self, policy: Policy | None) -> "Dynamics":
        """The Markov chain that a policy induces: one mixed choice per non-terminal state.
        With no policy, all choices stay."""
        if policy is None:
            return self
        picked = self.select(policy.first, policy.choices)
        acts = ~picked.graph.is_terminal()
        if len(policy.choices) == np.count_nonzero(acts):
            return picked
        first = np.append(policy.first[:-1][acts], policy.first[-1])
        graph = Graph(offsets(acts), picked.graph.first_branch[first], picked.graph.successor)
        branch_weights = policy.weights.take(row_of_entries(picked.graph.first_branch))
        return Dynamics(
            graph,
            picked.probability.weighted(branch_weights),
            picked.reward.weighted(policy.weights).row_sums(first),
        )
