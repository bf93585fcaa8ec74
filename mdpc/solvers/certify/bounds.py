"""Values in floats, with bounds that are proved.

The Bellman operator B must have one fixed point V that its iteration reaches from anywhere, as it
has with a discount, or after `total` has reduced the model. Then Bu ≤ u proves V ≤ u, and for a
policy π, Bπ l ≥ l proves that π, and so V, is worth at least l. With u and l a guess plus and
minus an error x, both say that x is an upper bound for the model whose rewards are the guess's
residuals. That model is solved too, roughly and with padding, and the inequality is checked.
"""

from typing import NamedTuple

import numpy as np

from mdpc.base import progress
from mdpc.base.numbers.numerals import EPSILON
from mdpc.model.graph import first_choices
from mdpc.native.kernels import Array
from mdpc.solvers.accuracy import Accuracy, common_sign
from mdpc.solvers.certify.floats import LARGEST_VALUE, Floats, largest_magnitude
from mdpc.solvers.certify.residuals import Guess, Survey, proves, survey
from mdpc.solvers.graph.structure import Structure
from mdpc.solvers.guess.direct import is_narrow
from mdpc.solvers.guess.gauss_seidel import march
from mdpc.solvers.guess.goals import Goal
from mdpc.solvers.guess.modified_policy_iteration import settle_by_mixing
from mdpc.solvers.guess.submodel import FINEST
from mdpc.solvers.guess.topological import improve
from mdpc.solvers.guess.topological_order import Order, flow_order, remembered_order
from mdpc.solvers.guess.warm_start import NO_LEADS, Leads
from mdpc.solvers.vectors import Bounds

_FINE = 1e-14
# Below this many branches every digit comes almost free, and tight bounds tell actions apart.
_SMALL = 20_000
# Without a discount, a first idea of how many steps an episode has.
_TYPICAL_LENGTH = 3_000
_ATTEMPTS = 5
_HOPELESS = 1e6
_FIRST_FLOOR = 1e-9
_TRIAL_ROUNDS, _GUESS_ROUNDS = 10, 200


class Estimate(NamedTuple):
    """`bounds` is None if none as tight as those asked for could be proved."""

    values: Array
    policy: Array
    bounds: Bounds | None


class NumericSolver:
    """`may_loop` says that some policies never end, and `rounds` limits the effort."""

    def __init__(self, model: Floats, accuracy: Accuracy, may_loop: bool, rounds: int) -> None:
        self._model, self._leads = model, NO_LEADS
        self._accuracy, self._may_loop, self._rounds = accuracy, may_loop, rounds
        self._sign = common_sign(model)
        self._is_steep = False
        self._order: Order | None = None
        self._values = np.zeros(model.state_count + 1)
        self._policy = first_choices(model.first_choice)
        length = 1 / model.leak if model.leak else _TYPICAL_LENGTH
        is_small = len(model.successor) <= _SMALL
        self._relative = max(min(accuracy.tolerance / length / 5, _FINE if is_small else 1), FINEST)

    def finely(self) -> "NumericSolver":
        """Go for nearly every digit from the first attempt on."""
        self._relative = min(self._relative, _FINE)
        return self

    def guess(self, leads: Leads = NO_LEADS) -> Estimate:
        """Values and a policy, with nothing proved."""
        with np.errstate(all="ignore"):
            self._begin(leads)
        return self._estimate(None)

    def solve(self, leads: Leads = NO_LEADS, *, is_hasty: bool = False) -> Estimate:
        """Haste gives up on a proof that is far from tight."""
        with np.errstate(all="ignore"):
            self._begin(leads)
            least_excess = np.inf
            for _ in range(_ATTEMPTS):
                if not largest_magnitude(self._values) < LARGEST_VALUE:
                    break
                errors = self._prove_errors(is_hasty)
                excess = np.inf if errors is None else self._excess(errors)
                if excess <= 1:
                    return self._estimate(errors)
                if is_hasty and not excess < _HOPELESS:
                    break
                if self._relative == FINEST and not excess < least_excess / 2:
                    break
                least_excess = excess
                tightening = min(0.1, 0.3 / excess) if excess < _HOPELESS else 1e-4
                self._relative = max(self._relative * tightening, FINEST)
                self._improve(self._floor())
        return self._estimate(None)

    def _begin(self, leads: Leads) -> None:
        progress.report("solving")
        model, hint, self._leads = self._model, leads.values, leads
        if hint is not None:
            self._values[:-1], self._order = hint, remembered_order(model)
        if model.leak and len(model.successor) > _SMALL and self._order is None:
            guess = Guess(self._values, self._policy)
            if settle_by_mixing(model, guess, self._accuracy, self._sign, self._solve_chain):
                return
            self._values[:-1] = 0 if hint is None else hint
        order = self._ordered()
        if hint is None or not len(order.loops):
            # From 0, values would spread a few steps per sweep. Marching starts from a way out.
            self._values[:-1] = np.nan
            march(model, self._goal(1.0), order.states)
        if not len(order.loops):
            return
        # The start's value sets how small a value may matter, and so far it is only a rough guess.
        floor = max(self._floor(), _FIRST_FLOOR * largest_magnitude(self._values))
        self._improve(floor)
        at_start = self._accuracy.at_start(self._values)
        if self._sign and 0 < at_start < floor * self._relative and is_narrow(model, order):
            self._is_steep, self._values[:] = True, 0
        if 0 < at_start < floor / 10:
            self._improve(self._floor())

    def _solve_chain(self, chain: Floats, hint: Array) -> Array:
        return NumericSolver(chain, self._accuracy, False, self._rounds).guess(Leads(hint)).values

    def _ordered(self) -> Order:
        if self._order is None:
            self._order = flow_order(self._model, self._leads.descent, towards_end=self._may_loop)
        return self._order

    def _floor(self) -> float:
        return self._accuracy.floor(self._values, self._sign)

    def _goal(self, floor: float) -> Goal:
        return Goal(self._values, Guess(self._values, self._policy), self._relative, floor)

    def _improve(self, floor: float) -> None:
        self._settle(self._goal(floor), self._rounds)

    def _settle(self, goal: Goal, rounds: int) -> None:
        improve(self._model, goal, self._ordered(), rounds, self._may_loop, self._is_steep)

    def _excess(self, errors: Array) -> float:
        accuracy = self._accuracy
        if self._sign and accuracy.at_start(self._values) < accuracy.at_start(errors):
            zeros = self._worth_nothing()
            self._values[zeros] = errors[zeros] = 0
        return accuracy.excess(self._values, errors, self._sign)

    def _worth_nothing(self) -> Array:
        """The states whose value is exactly 0, given rewards of one sign."""
        structure, is_free = Structure(self._model.graph), self._model.reward == 0
        if self._sign > 0:
            paid = structure.owning(~is_free)
            return np.flatnonzero(
                ~structure.attract(paid, structure.every_choice(), or_end=False).reached
            )
        free = structure.first(structure.trim(is_free, structure.graph.is_terminal()))
        np.copyto(self._policy, free, where=free >= 0)
        return np.flatnonzero((free >= 0) | (self._policy < 0))

    def _prove_errors(self, is_hasty: bool) -> Array | None:
        progress.report("proving bounds")
        model, guess = self._model, Guess.of(self._values, self._policy)
        if self._order is not None and not len(self._order.loops):
            return self._total_slack(guess, EPSILON, is_hasty)
        found = survey(model, guess, self._floor())
        if model.leak:
            error = found.slack / model.leak * (1 + 8 * EPSILON)
            errors: Array = np.append(self._policy >= 0, False) * error
            if self._is_tight(errors):
                return errors
        if (scaled := self._scaled_values(guess, found)) is not None:
            return scaled
        return self._total_slack(guess, min(max(found.of_value, EPSILON), self._relative), is_hasty)

    def _is_tight(self, errors: Array) -> bool:
        return self._accuracy.excess(self._values, errors, self._sign) <= 1

    def _scaled_values(self, guess: Guess, found: Survey) -> Array | None:
        """Where every step pays or every step costs, a share of the values bounds their errors."""
        share = 2 * found.of_reward
        if not (self._sign and 0 < share < self._accuracy.tolerance):
            return None
        errors: Array = self._values * (share * self._sign)
        return errors if self._is_tight(errors) and proves(self._model, guess, errors) else None

    def _total_slack(self, guess: Guess, padding: float, is_hasty: bool) -> Array | None:
        """The padding is about as large as the policy's slack, but smooth, so easy to outweigh."""
        errors = np.zeros(len(self._values))
        goal = Goal(errors, guess, padding, self._floor(), True)
        trial = [(1 / 2, _TRIAL_ROUNDS)] if is_hasty else []
        reach = 100 * self._accuracy.uniform_error(self._values, 0)
        for share, rounds in (*trial, (1 / 2, self._rounds), (1 / 512, self._rounds)):
            self._settle(goal._replace(of_padding=share, largest_error=reach), rounds)
            if not largest_magnitude(errors) < LARGEST_VALUE:
                break
            if proves(self._model, guess, errors):
                return errors
            if is_hasty and self._accuracy.excess(self._values, errors, self._sign) > _HOPELESS:
                break
            reach = np.inf
        return None

    def _estimate(self, errors: Array | None) -> Estimate:
        values = self._values[:-1]
        bounds = None if errors is None else Bounds.around(values, errors[:-1]).of_sign(self._sign)
        return Estimate(values, self._policy, bounds)


def guess_discounted(
    model: Floats, leak: float, tolerance: float, hint: Array | None = None
) -> Estimate:
    """A guess at the discount 1 - leak, whatever the model's own is."""
    discounted = model._replace(discount=1 - leak, leak=leak)
    return NumericSolver(discounted, Accuracy(tolerance, True), False, _GUESS_ROUNDS).guess(
        Leads(hint)
    )
