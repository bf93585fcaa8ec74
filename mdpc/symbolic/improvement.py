"""Policy iteration over formulas: find the policy at a rational sample, then prove it."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from mdpc.base import deadline
from mdpc.base.numbers.derived import Number
from mdpc.model.graph import first_marked
from mdpc.native.kernels import Array
from mdpc.solvers.bellman_operator import Terms
from mdpc.solvers.exact.policy_iteration import iterate_policy
from mdpc.solvers.exact.state_elimination import Budget
from mdpc.solvers.graph.structure import Structure
from mdpc.symbolic.evaluation import formula_values
from mdpc.symbolic.forms import Backup, terms_at
from mdpc.symbolic.line import Line
from mdpc.symbolic.probes import Probe


class Optimum(NamedTuple):
    values: Array
    is_best: Array
    policy: Array


class _Evaluation:
    def __init__(self, terms: Terms, policy: Array) -> None:
        self._terms, self.policy, self.values = terms, policy, formula_values(terms, policy)

    @cached_property
    def backup(self) -> Backup:
        return Backup.of(self._terms, self.values)

    @cached_property
    def advantages(self) -> Array:
        return self.backup.advantages()


class Timed(Budget):
    def spend(self, operations: float, typical: Number) -> None:
        deadline.check()


class Improvement:
    """With `may_loop`, some policies never end, and those are worth less than any that does."""

    def __init__(self, terms: Terms, probe: Probe, may_loop: bool) -> None:
        self._terms, self._probe, self._may_loop = terms, probe, may_loop
        self._structure = Structure(terms.graph)
        self._found: list[tuple[Number, _Evaluation]] = []

    def optimum(self) -> Optimum:
        graph, structure, probe = self._terms.graph, self._structure, self._probe
        everything = structure.every_choice()
        if (np.diff(graph.first_choice) <= 1).all():
            policy = structure.first(everything)
            return Optimum(formula_values(self._terms, policy), everything, policy)
        known = self._neighbour()
        policy = self._guess(known.policy if known else structure.first(everything))
        tried = set()
        while True:
            assert policy.tobytes() not in tried, "each policy is better than the last"
            tried.add(policy.tobytes())
            if known is None or (known.policy != policy).any():
                known = _Evaluation(self._terms, policy)
            scale = probe.peek(known.backup.denominator)
            signs = np.array([probe.peek(x) * scale for x in known.advantages])
            if (signs <= 0).all():
                break
            better = first_marked(signs > 0, graph.first_choice)
            policy = np.where(better >= 0, better, policy)
        probe.watch_quotients(known.advantages, known.backup.denominator)
        if isinstance(probe, Line):
            self._found.append((probe.place, known))
        return Optimum(
            known.values, signs == 0, self._ending(structure.first(signs == 0), signs == 0)
        )

    def _neighbour(self) -> _Evaluation | None:
        """What was optimal nearest to the left. At a breakpoint it still is."""
        if not self._found:
            return None
        assert isinstance(self._probe, Line)
        to_left = [pair for pair in self._found if pair[0] <= self._probe.place]
        return max(to_left or self._found[-1:], key=lambda pair: pair[0])[1]

    def _guess(self, policy: Array) -> Array:
        everything = self._structure.every_choice()
        policy = self._ending(policy, everything)
        if (sample := self._probe.sample) is None:
            return policy
        guess = iterate_policy(terms_at(self._terms, sample), policy, Timed()).policy
        return self._ending(guess, everything)

    def _ending(self, policy: Array, allowed: Array) -> Array:
        if not self._may_loop:
            return policy
        return self._structure.ending_policy(policy, allowed, self._terms.graph.is_terminal())


def best_choices(backup: Backup, probe: Probe) -> Array:
    """Those whose Q equals V."""
    advantages = backup.advantages()
    probe.watch_quotients(advantages, backup.denominator)
    return np.array([probe.peek(x) == 0 for x in advantages], bool)
