"""Chooses and drives the numerical method that approximates a model's values.

A large discounted model is first tried with modified policy iteration. Any other, or one where that
is slow, gets topological value iteration.
"""

from typing import NamedTuple

import numpy as np

from mdpc.base import progress
from mdpc.model.graph import first_choices
from mdpc.native.kernels import Array
from mdpc.solvers.certify.residuals import Guess
from mdpc.solvers.float_model import FloatModel, common_sign, largest_magnitude
from mdpc.solvers.guess.linear_systems import is_narrow
from mdpc.solvers.guess.modified_policy_iteration import modified_policy_iteration
from mdpc.solvers.guess.submodel import FINEST, Task
from mdpc.solvers.guess.topological_order import SweepOrder, cached_order, sweep_order
from mdpc.solvers.guess.value_iteration import back_up_in_order, topological_value_iteration
from mdpc.solvers.request import COLD_START, Accuracy, WarmStart

_FINE = 1e-14
# Below this many branches every digit comes almost free, and tight bounds tell actions apart.
_SMALL = 20_000
# The length of an episode that is assumed where there is no discount.
_TYPICAL_LENGTH = 3_000
_FIRST_FLOOR = 1e-9
_GUESS_ROUNDS = 200


class Approximation(NamedTuple):
    """A value and a choice (-1 if terminal) for each state, with nothing proved."""

    values: Array
    policy: Array


class Guesser:
    """Approximates the optimal values, and improves them on request.

    `may_loop` says that some policies are improper, that is, may never end. `rounds` limits the
    rounds of policy iteration in each SCC. `values` (states + 1, with a last 0 for the end) and
    `policy` are updated in place. Iteration stops at changes of the relative size `precision`.
    """

    def __init__(
        self,
        model: FloatModel,
        accuracy: Accuracy,
        may_loop: bool,
        rounds: int,
        warm_start: WarmStart = COLD_START,
    ) -> None:
        self.model, self.accuracy, self.rounds = model, accuracy, rounds
        self._may_loop, self._warm_start = may_loop, warm_start
        self.sign = common_sign(model)
        self._is_steep = False
        self._order: SweepOrder | None = None
        self.values = np.zeros(model.state_count + 1)
        self.policy = first_choices(model.first_choice)
        length = 1 / model.one_minus_gamma if model.one_minus_gamma else _TYPICAL_LENGTH
        is_small = len(model.successor) <= _SMALL
        self.precision = max(min(accuracy.tolerance / length / 5, _FINE if is_small else 1), FINEST)

    def finely(self) -> "Guesser":
        """Aim for nearly every digit from the first guess on."""
        self.precision = min(self.precision, _FINE)
        return self

    @property
    def approximation(self) -> Approximation:
        return Approximation(self.values[:-1], self.policy)

    @property
    def is_acyclic(self) -> bool:
        """Whether the graph is known to have no cycles but self-loops."""
        return self._order is not None and not len(self._order.sccs)

    def floor(self) -> float:
        return self.accuracy.floor(self.values, self.sign)

    def guess(self) -> Approximation:
        progress.report("solving")
        with np.errstate(all="ignore"):
            self._first_guess()
        return self.approximation

    def tighten(self, factor: float) -> None:
        """Iterate on, until the changes are smaller by this factor."""
        self.precision = max(self.precision * factor, FINEST)
        self.iterate(self._task(self.floor()), self.rounds)

    def iterate(self, task: Task, rounds: int) -> None:
        topological_value_iteration(
            self.model, task, self._ordered(), rounds, self._may_loop, self._is_steep
        )

    def _first_guess(self) -> None:
        model, hint = self.model, self._warm_start.values
        if hint is not None:
            self.values[:-1], self._order = hint, cached_order(model)
        if model.one_minus_gamma and len(model.successor) > _SMALL and self._order is None:
            guess = Guess(self.values, self.policy)
            if modified_policy_iteration(model, guess, self.accuracy, self.sign, self._solve_chain):
                return
            self.values[:-1] = 0 if hint is None else hint
        order = self._ordered()
        if hint is None or self.is_acyclic:
            # From 0, values would spread a few steps per sweep. From NaN, each takes a way out.
            self.values[:-1] = np.nan
            back_up_in_order(model, self._task(1.0), order.states)
        if self.is_acyclic:
            return
        # The start's value sets how small a value may matter, and so far it is only a rough guess.
        floor = max(self.floor(), _FIRST_FLOOR * largest_magnitude(self.values))
        self.iterate(self._task(floor), self.rounds)
        at_start = self.accuracy.at_start(self.values)
        if self.sign and 0 < at_start < floor * self.precision and is_narrow(model, order):
            self._is_steep, self.values[:] = True, 0
        if 0 < at_start < floor / 10:
            self.iterate(self._task(self.floor()), self.rounds)

    def _solve_chain(self, chain: FloatModel, hint: Array) -> Array:
        return Guesser(chain, self.accuracy, False, self.rounds, WarmStart(hint)).guess().values

    def _ordered(self) -> SweepOrder:
        if self._order is None:
            known = self._warm_start.topological_order
            self._order = sweep_order(self.model, known, towards_end=self._may_loop)
        return self._order

    def _task(self, floor: float) -> Task:
        return Task(self.values, Guess(self.values, self.policy), self.precision, floor)


def guess_discounted(
    model: FloatModel, one_minus_gamma: float, tolerance: float, hint: Array | None = None
) -> Approximation:
    """A guess at the given discount, whatever the model's own is."""
    discounted = model._replace(discount=1 - one_minus_gamma, one_minus_gamma=one_minus_gamma)
    accuracy = Accuracy(tolerance, True)
    return Guesser(discounted, accuracy, False, _GUESS_ROUNDS, WarmStart(hint)).guess()
