"""Multichain policy iteration for the best gain and, among those policies, the best bias (Veinott,
1966; Puterman, chapter 10)."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from flint import fmpq

from mdpc.base.numbers.reals import MINUS_INFINITY
from mdpc.model.graph import INDEX, entries_of_rows
from mdpc.native.kernels import Array
from mdpc.solvers.bellman_operator import BellmanOperator
from mdpc.solvers.exact.policy_iteration import policy_values
from mdpc.solvers.exact.state_elimination import Budget, typical
from mdpc.solvers.graph.structure import Structure

# A round spreads a better gain by one step only. After so many, it is spread by a graph search.
_PLAIN_GAIN_ROUNDS = 4


class GainAndBias(NamedTuple):
    gain: Array
    bias: Array
    policy: Array


def bias_optimal_policy(terms: BellmanOperator, policy: Array, budget: Budget) -> GainAndBias:
    """Improve a policy until it is bias-optimal.

    Choices are compared by Pg, then by r + Ph, then by Pw, where w is the bias of the reward -h.
    These are the first terms of the Laurent series of Q at γ = 1.
    """
    structure, owners, acts = Structure(terms.graph), terms.graph.owners(), policy >= 0
    unpaid = terms._replace(reward=np.zeros_like(terms.reward))
    gain_rounds = 0
    while True:
        chain = _Chain(terms, structure, policy, budget)
        rewards = np.append(terms.reward, 0)[policy]
        gain = chain.mean(rewards)
        bias = chain.deviation(rewards - gain)
        best = structure.every_choice()
        for level in range(3):
            if np.count_nonzero(best) == np.count_nonzero(acts):
                return GainAndBias(gain, bias, policy)
            values = chain.deviation(-bias) if level == 2 else (gain, bias)[level]
            budget.spend(len(terms.graph.successor), typical(values))
            q = (terms if level == 1 else unpaid).backup(values)
            q[~best] = MINUS_INFINITY
            best = np.asarray(q == terms.best(q)[owners], bool)
            if not best[policy[acts]].all():
                break
        else:
            return GainAndBias(gain, bias, policy)
        gain_rounds += level == 0
        is_creeping = level == 0 and gain_rounds > _PLAIN_GAIN_ROUNDS
        if is_creeping and (routed := _routed_to_best_gain(structure, gain, policy)) is not None:
            policy = routed
        else:
            policy = np.where(acts & ~best[policy], structure.first(best), policy)


def _routed_to_best_gain(structure: Structure, gain: Array, policy: Array) -> Array | None:
    """The policy, changed so that all of each end component heads for its states of highest gain.

    This creates no recurrent class, so no gain falls. None if there is nothing to change.
    """
    components = structure.end_components(structure.every_choice())
    highest = np.full(len(gain), MINUS_INFINITY, object)
    np.maximum.at(highest, components.label, gain)
    is_highest = np.asarray(gain == highest[components.label], bool)
    via = structure.attract(is_highest, components.inside, or_end=False).via
    return np.where(via >= 0, via, policy) if (via >= 0).any() else None


class _Chain:
    """A policy's Markov chain, which stops at one reference state of each recurrent class."""

    def __init__(
        self, terms: BellmanOperator, structure: Structure, policy: Array, budget: Budget
    ) -> None:
        self._terms, self._policy, self._budget = terms, policy, budget
        graph, taken = terms.graph, structure.marking(policy)
        self._references = structure.classes(structure.end_components(taken)).leaders
        successor = graph.successor.copy()
        successor[entries_of_rows(graph.first_branch, policy[self._references])[1]] = (
            graph.state_count
        )
        self._cut = graph._replace(successor=successor)
        can_end = structure.attract(policy < 0, taken, or_end=True).reached.any()
        self._is_unichain = len(self._references) + can_end == 1

    def mean(self, amounts: Array) -> Array:
        """The long-run mean of an amount per state. By the renewal-reward theorem, that is its
        total over a cycle from a reference state back to it, divided by the cycle's length."""
        zeros = np.zeros(len(amounts), object)
        if not len(self._references):
            return zeros
        means = self._per_cycle(amounts) / self._cycle_lengths
        return zeros + means if self._is_unichain else self._until_reference(zeros, means)

    def deviation(self, amounts: Array) -> Array:
        """The expected sum, which is the bias, of amounts whose long-run mean is 0."""
        totals = self._until_reference(amounts, 0)
        deviations: Array = totals - self.mean(totals)
        return deviations

    @cached_property
    def _cycle_lengths(self) -> Array:
        return self._per_cycle(np.full(len(self._policy), fmpq(1), object))

    def _per_cycle(self, amounts: Array) -> Array:
        terms = self._terms._replace(reward=self._per_choice(amounts))
        first_steps = terms.select(
            np.arange(len(self._references) + 1, dtype=INDEX), self._policy[self._references]
        )
        return first_steps.backup(self._until_reference(amounts, 0))

    def _until_reference(self, amounts: Array, at_references: Array | int) -> Array:
        rewards = self._per_choice(amounts)
        rewards[self._policy[self._references]] = at_references
        cut = self._terms._replace(graph=self._cut, reward=rewards)
        totals = policy_values(cut, self._policy, self._budget)
        assert totals is not None, "every state reaches a reference state or the end"
        return totals

    def _per_choice(self, amounts: Array) -> Array:
        return np.repeat(amounts, np.diff(self._terms.graph.first_choice))
