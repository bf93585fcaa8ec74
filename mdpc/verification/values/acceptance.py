"""Where `verify` decides a pass: `accept_table` and `accept_policy`.

Both compare proved bounds with an allowance that the report shows. Where the bounds straddle the
allowance, the outcome is inconclusive, and the caller tries again with a tighter solution.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from mdpc.base.diagnostics import SpecError
from mdpc.model.graph import reduce_rows
from mdpc.native.kernels import Array
from mdpc.solvers.solution import Solution
from mdpc.solvers.vectors import Bounds
from mdpc.verification.values.answers import Answer, typical_size
from mdpc.verification.values.noise import Band
from mdpc.verification.values.regret import Regret, difference, regrets, uniform_over
from mdpc.verification.verdict import Outcome

DEFAULT_SHARE, NOISY_SHARE = 0.0005, 0.005
"""The error allowed in an entry, as a share of its size: by default, and on top of noise."""
RESOLUTION = 1e-9
"""Floats cannot prove a tie. Where a model has no exact solution within reach, a loss that is
proved to be below this share of the value counts as one."""

_ROUNDINGS = 4
_FEWEST_DIGITS, _FEWEST_DECIMALS, _MOST_DIGITS = 6, 2, 9


class Acceptance(NamedTuple):
    """`wrong` marks the entries that are proved to be outside their allowance. `objection` says
    why a table without any does not pass, and `note` what its greedy policy was allowed."""

    outcome: Outcome
    wrong: Array
    objection: str = ""
    note: str = ""


def base_allowance(answer: Answer, tolerance: float | None, share: float) -> Band:
    """The allowance before noise: the tolerance, or else a share of each entry's size."""
    sizes = np.where(answer.is_finite, np.abs(answer.exact), 0)
    if tolerance is not None:
        width = tolerance + 2 * np.finfo(float).eps * sizes
    else:
        width = share * np.maximum(sizes, answer.typical)
    return Band(width, width)


def accept_table(
    answer: Answer, table: Array, allowance: Band, greedy: float | None, is_last: bool
) -> Acceptance:
    """A table passes if every entry is proved to be within its allowance.

    If `greedy` is the machine epsilon of the table's type, its greedy policy must also be proved
    optimal, up to the rounding of its numbers. `is_last` says that no tighter answer will come.
    """
    below, above, lower, upper = *allowance, answer.lower, answer.upper
    wrong = answer.judged & ~((lower - below <= table) & (table <= upper + above))
    if wrong.any():
        return Acceptance("fail", wrong)
    unproved = answer.judged & ~((upper - below <= table) & (table <= lower + above))
    if unproved.any():
        entry = answer.name(int(unproved.argmax()))
        return Acceptance("inconclusive", wrong, f"the bounds on {entry} are too wide to judge it")
    is_greedy = answer.goal.is_optimal and not answer.is_soft
    if greedy is None or not is_greedy or answer.model.objective.is_per_step:
        return Acceptance("pass", wrong)
    outcome, words = _GreedyPolicy(answer, table, greedy).accept(is_last)
    return Acceptance(outcome, wrong, *(("", words) if outcome == "pass" else (words, "")))


def accept_policy(
    regret: Regret, tolerance: float, everywhere: bool, is_last: bool
) -> tuple[Outcome, float]:
    """A policy passes if its regret is proved to be within the allowance, which is returned."""
    own, reference = regret.own, regret.reference
    bounds = regret.by_state if everywhere else regret.at_start
    if not regret.is_exact and _takes_the_only_best_actions(own, reference):
        return "pass", tolerance
    allowed = slack = np.full(len(bounds.floats), tolerance)
    if not regret.is_exact and not tolerance:
        values = reference.values if everywhere else reference.start
        sizes = np.abs(np.nan_to_num(values.floats, posinf=0, neginf=0))
        slack = RESOLUTION * np.maximum(sizes, typical_size(reference, reference.values.floats))
        allowed = slack if is_last else allowed
    outcome = _compare(bounds, allowed, slack)
    return outcome, max(tolerance, float(bounds.upper.max())) if outcome == "pass" else tolerance


def _compare(loss: Bounds, passes_up_to: Array, fails_above: Array) -> Outcome:
    if (loss.lower > fails_above).any():
        return "fail"
    return "pass" if (loss.upper <= passes_up_to).all() else "inconclusive"


def _takes_the_only_best_actions(own: Solution, reference: Solution) -> bool:
    """Whether the bounds rule out every other action, which proves a policy optimal unless it
    can put off its reward for ever."""
    model = own.model
    if reference.evaluated or model.objective.is_per_step or _may_loop(reference):
        return False
    for mine, best in zip(own.each_step(), reference.each_step(), strict=True):
        assert mine.evaluated is not None
        is_alone = best.is_best.sum() == len(mine.evaluated.choices) == _acting_states(best)
        if not (is_alone and best.is_best[mine.evaluated.choices].all()):
            return False
    return True


def _acting_states(solution: Solution) -> int:
    return int(np.count_nonzero(~solution.model.graph.is_terminal()))


def _may_loop(solution: Solution) -> bool:
    return solution.model.objective.may_diverge


class _GreedyPolicy:
    """The actions that a table prefers, and how much of a loss its rounding can excuse."""

    def __init__(self, answer: Answer, table: Array, epsilon: float) -> None:
        self.answer, self.graph = answer, answer.model.graph
        self.table = np.where(answer.judged & answer.is_finite, table, answer.exact)
        self.given = table[answer.judged & answer.is_finite]
        self.epsilon = epsilon

    def accept(self, is_last: bool) -> tuple[Outcome, str]:
        answer, most = self.answer, 0.0
        if not (answer.per_action or (answer.has_update and answer.step is None)):
            return "pass", ""
        q, binary, decimal = (x.reshape(len(answer.steps), -1) for x in self._action_values())
        undecided = ""
        for row, step in enumerate(answer.steps):
            if answer.step not in (None, step.step):
                continue
            picks = q[row] == self._state_max(q[row])
            # Rounding to decimals keeps the order of Q values, so it can only excuse a tie.
            is_tied = np.bincount(self.graph.owners(), picks)[self.graph.owners()] > 1
            allowed = binary[row] + decimal[row] * (is_tied | (not answer.per_action))
            choices, gaps = self._gaps(step, picks)
            allowed = slack = allowed[choices]
            if step.mode == "numeric":
                slack = allowed + RESOLUTION * self._sizes(q[row])[choices]
            outcome = _compare(gaps, slack if is_last else allowed, slack)
            if outcome != "pass":
                at = int(np.argmax((gaps.lower if outcome == "fail" else gaps.upper) - slack))
                taken = self._describe(step, int(choices[at]))
                if outcome == "fail":
                    excused = f"its rounding explains at most {slack[at]:.2g}"
                    return "fail", f"{taken} is {gaps.floats[at]:.3g} below the best, and {excused}"
                undecided = f"{taken} cannot be proved to be the best"
            most = max(most, gaps.upper.max(initial=0))
        if undecided:
            return "inconclusive", undecided
        if _may_loop(answer.solution):
            is_near = q[0] + binary[0] + decimal[0] * (not answer.per_action)
            if (found := self._endless(is_near >= self._state_max(q[0]))) is not None:
                return found
        lost = f"each greedy action is proved to be within {most:.2g} of the best"
        return "pass", f"{lost}, which rounding allows" if most else ""

    def _action_values(self) -> tuple[Array, Array, Array]:
        """Q, and how much binary and decimal rounding may add to the gap between two actions."""
        sizes = self._sizes(self.table)
        binary, decimal = _ROUNDINGS * self._precision[0] * sizes, self._decimal_unit()
        if self.answer.per_action:
            return self.table, binary, decimal
        finite = self.answer.is_finite
        errors = np.abs(self.table[finite] - self.answer.exact[finite])
        # Decimals excuse a table of V only if they are all that is wrong with it.
        decimal *= (errors <= (decimal + binary)[finite]).all()
        update = self.answer.mean_update
        q = update.backup(self.answer.clipped(self.table))
        q = np.where(np.isfinite(exact := self.answer.exact_q), q, exact)
        is_picked = q == update.best(q)[update.owner]

        def looked_ahead(errors: Array) -> Array:
            errors = update.inherited(errors) / 2
            rivals = update.best(errors * (is_picked | self.answer.is_best))
            return np.asarray(errors + rivals[update.owner])

        lookahead = _ROUNDINGS * np.finfo(float).eps * self._sizes(q)
        return q, looked_ahead(binary) + lookahead, looked_ahead(decimal)

    @cached_property
    def _precision(self) -> tuple[float, int, int]:
        """The machine epsilon of the numbers, and their significant digits and decimal places.

        Both counts are 0 if the numbers are too long to have been rounded to decimals.
        """
        given = self.given[self.given != 0]
        exponents = np.floor(np.log10(np.abs(given)))
        for digits in range(1, _MOST_DIGITS + 1):
            with np.errstate(all="ignore"):
                scaled = given * 10.0 ** (digits - 1 - exponents)
            if np.allclose(scaled, np.round(scaled), rtol=1e-14, atol=0):
                places = next(
                    (n for n in range(_MOST_DIGITS + 1) if (np.round(given, n) == given).all()), 0
                )
                return self.epsilon, max(digits, _FEWEST_DIGITS), places
        with np.errstate(over="ignore"):
            is_single = (given.astype(np.float32) == given).all()
        return max(self.epsilon, float(np.finfo(np.float32).eps) * is_single), 0, 0

    def _decimal_unit(self) -> Array:
        """One unit in the last decimal place that each entry was written with."""
        _, digits, places = self._precision
        sizes = np.abs(np.nan_to_num(self.table, posinf=0, neginf=0))
        exponents = np.floor(np.log10(sizes, out=np.full(len(sizes), -np.inf), where=sizes > 0))
        unit = 10.0 ** (exponents + 1 - digits) * bool(digits)
        return np.asarray(np.maximum(unit, 10.0**-places * (places >= _FEWEST_DECIMALS)))

    def _sizes(self, values: Array) -> Array:
        sizes = np.abs(np.nan_to_num(values, posinf=0, neginf=0))
        return np.asarray(np.maximum(sizes, self.answer.typical))

    def _state_max(self, q: Array) -> Array:
        return np.asarray(
            reduce_rows(np.maximum, q, self.graph.first_choice, 0)[self.graph.owners()]
        )

    def _gaps(self, step: Solution, picks: Array) -> tuple[Array, Bounds]:
        """The picked choices that are not proved best, and bounds on V* − Q* for them."""
        owners = self.graph.owners()
        is_proved = step.is_best
        if step.mode == "numeric":
            is_proved = is_proved & (np.bincount(owners, step.is_best)[owners] == 1)
        choices = np.flatnonzero(picks & ~is_proved)
        gaps = difference(step.values.take(owners[choices]), step.action_values.take(choices))
        return choices, gaps

    def _describe(self, step: Solution, choice: int) -> str:
        model, when = step.model, "" if step.step is None else f" at step {step.step}"
        state = model.states.name(self.graph.owner(choice))
        return f"its greedy action in {state}{when}, {model.action(choice)},"

    def _endless(self, picks: Array) -> tuple[Outcome, str] | None:
        """Without a discount, best actions can still put off the reward for ever."""
        answer, outcome = self.answer, "inconclusive"
        allowed = DEFAULT_SHARE * self._sizes(answer.solution.values.floats)
        try:
            for regret in regrets(uniform_over(self.graph, picks), iter([answer.solution])):
                if (outcome := _compare(regret.by_state, allowed, allowed)) != "inconclusive":
                    break
        except SpecError:
            outcome = "fail"
        if outcome == "inconclusive":
            return "inconclusive", "its greedy policy cannot be proved to collect its values"
        return None if outcome == "pass" else ("fail", "its greedy policy keeps to a loop for ever")
