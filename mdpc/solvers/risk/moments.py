"""The mean and the variance of the return from each state, exactly or with proved bounds.

The variance obeys a Bellman equation with the discount γ², whose reward is the variance of the
one-step target r + γV(s') (Sobel, 1982). So it costs a second policy evaluation.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np
from flint import fmpq

from mdpc.base import limits, progress
from mdpc.base.diagnostics import Diagnostic, LimitError, SpecError
from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.numerals import EPSILON, to_float
from mdpc.base.numbers.parametric import current_value
from mdpc.model.dynamics import Dynamics, Policy
from mdpc.model.graph import entries_of_rows, offsets, row_of_entries
from mdpc.model.model import Model
from mdpc.model.numbers import Numbers
from mdpc.model.outcomes import NO_NOISE, ListedLaw, Noise, Outcome, Outcomes
from mdpc.native.kernels import Array
from mdpc.solvers.certify.residuals import enclose_residuals
from mdpc.solvers.float_model import FloatModel, largest_magnitude
from mdpc.solvers.graph.structure import Structure
from mdpc.solvers.infinite_horizon import solve_discounted
from mdpc.solvers.request import Accuracy, Request
from mdpc.solvers.vectors import Bounds, Exact, Vector

# The mean's error goes into the standard deviation, which is often far smaller than the mean.
_SHARE_FOR_MEANS, _FINEST = 1e-4, 1e-13
_BYTES_PER_STATE_AND_STEP, _BYTES_PER_OUTCOME = 64, 100


class Moments(NamedTuple):
    """Of the return from each state, shape (states,), or from the start, shape (1,)."""

    mean: Vector
    variance: Vector


class RewardProcess:
    """The Markov reward process that a policy induces on the states that it reaches from `start`.

    `policies` has a decision rule for each step of a horizon, and otherwise just one. It has no
    choice in a state that is not reached, or from which nothing is ever paid again. `hint` holds
    values that are thought to be close to the means.
    """

    def __init__(
        self,
        model: Model,
        policy: Policy | Sequence[Policy],
        request: Request,
        start: Dynamics,
        hint: Array,
    ) -> None:
        self.model, self.request, self.start, self._hint = model, request, start, hint
        self.discount = current_value(model.objective.discount)
        self.horizon = None if isinstance(policy, Policy) else len(policy)
        self._listed: dict[int, list[Outcome]] = {}
        self.policies: list[Policy] = []
        states = start.graph.successor
        if isinstance(policy, Policy):
            structure = Structure(model.dynamics.under(policy).graph)
            acts = structure.reachable(states)
            if self.discount == 1:
                self._refuse_paying_for_ever(_restricted(policy, acts & structure.trapped()))
                acts &= ~structure.trapped()
            self.policies.append(_restricted(policy, acts))
            return
        limits.check_memory(_BYTES_PER_STATE_AND_STEP * model.state_count * len(policy))
        for rule in policy:
            acts = np.bincount(states, minlength=model.state_count)[: model.state_count] > 0
            self.policies.append(_restricted(rule, acts))
            branches = entries_of_rows(model.graph.first_branch, self.policies[-1].choices)[1]
            states = model.graph.successor[branches]

    def _refuse_paying_for_ever(self, recurrent: Policy) -> None:
        if self.model.objective.must_end and len(recurrent.choices):
            paying = np.flatnonzero(np.diff(recurrent.first))
        else:
            rows = self.rows(recurrent)
            paying = row_of_entries(rows.first)[(rows.reward != 0) | rows.spread.any(axis=1)]
        if len(paying):
            state = self.model.states.name(int(paying[0]))
            message = f"the return has no law: the policy can go on for ever, as in state {state}"
            advice = "the rewards then have no finite sum; use a discount below 1, or a horizon"
            raise SpecError(Diagnostic(message, notes=(advice,)))

    def policy_at(self, step: int) -> Policy:
        return self.policies[0 if self.horizon is None else step]

    def moments_at(self, step: int) -> Moments:
        return self._moments[0 if self.horizon is None else step]

    def outcomes_of(self, choice: int) -> list[Outcome]:
        """Exactly. An ending has the successor `state_count`."""
        if choice not in self._listed:
            end = self.model.state_count
            outcomes = self.model.law.of(choice)
            self._listed[choice] = [x._replace(successor=end) if x.ended else x for x in outcomes]
        return self._listed[choice]

    def outcomes(self, policy: Policy, state: int) -> list[Outcome]:
        """The exact outcomes of a step from a state, over all the actions that the policy mixes."""
        entries = np.arange(policy.first[state], policy.first[state + 1])
        mix = zip(policy.choices[entries].tolist(), policy.weights.exact_at(entries), strict=True)
        return [
            x._replace(probability=x.probability * weight)
            for choice, weight in mix
            for x in self.outcomes_of(choice)
        ]

    def rows(self, policy: Policy) -> Outcomes:
        """The same in floats, with a row for each state."""
        if not len(policy.choices):
            nothing, places = np.empty(0), np.empty(0, int)
            return Outcomes(policy.first, nothing, places, nothing, places > 0, np.empty((0, 0)))
        law = self.model.law
        rows = self._in_batches(policy.choices) if law.table is None else law.rows(policy.choices)
        return rows._replace(
            first=rows.first[policy.first],
            probability=rows.probability
            * policy.weights.rounded.values.repeat(np.diff(rows.first)),
            successor=np.where(rows.ended, self.model.state_count, rows.successor),
        )

    def _in_batches(self, choices: Array) -> Outcomes:
        """For a law too large to keep. The first batches show whether even these rows fit."""
        parts, done, count = [], 0, 0
        for batch, rows in self.model.law.batches(choices):
            parts.append(rows)
            done, count = done + len(batch), count + len(rows.successor)
            limits.check_memory(_BYTES_PER_OUTCOME * count * len(choices) // done)
            progress.report("listing outcomes", done / len(choices))
        return Outcomes.joined(parts)

    @cached_property
    def rounding(self) -> tuple[float, float]:
        """Bounds on the errors in `rows`: a relative one for all numbers, which also covers a sum
        over a row, and an absolute one for rewards."""
        chances, rewards = self.model.dynamics.probability, self.model.dynamics.reward.rounded
        given = [chances, self.start.probability, *(x.weights for x in self.policies)]
        relative = 4 * max(x.rounded_unkept().largest_relative_error() for x in given)
        absolute = 0.0 if rewards.absolute is None else largest_magnitude(rewards.absolute)
        return relative + rewards.relative + 16 * EPSILON, absolute

    @cached_property
    def at_start(self) -> Moments:
        """By the law of total variance."""
        (mean, variance), start = self.moments_at(0), self.start
        _, first, states = start.graph
        never = np.zeros(len(states), bool)
        unpaid = Numbers.repeated(0, len(states))
        law = ListedLaw(self.model.states, first, start.probability, states, unpaid, never)
        if isinstance(mean, Exact):
            between = Numbers.of([_exact_variance(law.of(0), mean.numbers, 1)])
        else:
            between = self._target_variances(law.table, mean, 1, 0.0).as_numbers()
        total = variance.backed_up(start._replace(reward=between), 1)
        return Moments(mean.backed_up(start, 1), _not_negative(total))

    def longest_episode(self, most: int) -> int | None:
        """The largest number of steps that can pay; None if that is over `most`."""
        if self.horizon is not None:
            return self.horizon if self.horizon <= most else None
        graph, states = (
            self.model.dynamics.under(self.policies[0]).graph,
            self.start.graph.successor,
        )
        first = np.append(graph.first_branch[graph.first_choice], graph.first_branch[-1])
        for steps in range(most + 1):
            if not len(states := np.unique(graph.successor[entries_of_rows(first, states)[1]])):
                return steps
        return None

    def expected_length(self) -> float:
        """Roughly the expected number of steps, each discounted as its variance is."""
        if self.horizon is not None or self.discount != 1:
            return min(self.horizon or np.inf, 1 / max(to_float(1 - self.discount**2), EPSILON))
        chain = self.model.dynamics.under(self.policies[0])
        chain = chain._replace(reward=Numbers.repeated(1, chain.graph.choice_count))
        steps = self._total(chain, 1, Accuracy(0.01, True))
        return float(steps.floats[self.start.graph.successor].max())

    @cached_property
    def _moments(self) -> list[Moments]:
        if self.horizon is not None:
            return self._backwards()
        policy, chain = self.policies[0], self.model.dynamics.under(self.policies[0])
        if self.request.mode == "numeric":
            return [self._bounded(policy, chain)]
        mean = self._total(chain, self.discount, self.request.accuracy)
        paid = self._paying_variances(policy, chain, mean)
        return [Moments(mean, self._total(paid, self.discount**2, self.request.accuracy))]

    def _backwards(self) -> list[Moments]:
        kind = Exact if self.request.mode == "exact" else Bounds
        zeros = Numbers.repeated(0, self.model.state_count)
        steps = [Moments(kind.of(self.model.final_reward or zeros), kind.of(zeros))]
        for policy in reversed(self.policies):
            chain, (mean, variance) = self.model.dynamics.under(policy), steps[-1]
            paid = self._paying_variances(policy, chain, mean)
            variance = _not_negative(variance.stepped_back(paid, self.discount**2, 1))
            steps.append(Moments(mean.stepped_back(chain, self.discount, 1), variance))
        return steps[::-1]

    def _bounded(self, policy: Policy, chain: Dynamics) -> Moments:
        """With a discount, the variance is that of the temporal differences of a guess at the
        means. By the triangle inequality, its root is off by at most the residual over 1 - γ."""
        tolerance, acts = self.request.accuracy.tolerance, ~chain.graph.is_terminal()
        hint, mean = np.where(acts & np.isfinite(self._hint), self._hint, 0), None
        starts = self.start.graph.successor.astype(np.intp), self.start.probability.rounded.values
        fine = max(tolerance * _SHARE_FOR_MEANS, _FINEST)
        with suppress(LimitError):
            mean = self._total(chain, self.discount, Accuracy(min(fine, tolerance), True), hint)
        mean = mean or self._total(chain, self.discount, Accuracy(tolerance, True), hint)
        guess, shift = mean, 0.0
        if self.discount != 1:
            model = FloatModel.of(chain, self.discount)
            residual = max(map(largest_magnitude, enclose_residuals(model, mean.floats)))
            guess, shift = Bounds(*[mean.floats] * 3), residual / model.one_minus_gamma * 1.001
        paid, discount = self._paying_variances(policy, chain, guess), self.discount**2
        try:
            wanted = Accuracy(tolerance / 2, self.request.accuracy.relative, *starts)
            variance = self._total(paid, discount, wanted)
        except LimitError:
            # Where the targets cancel to a variance near 0, no relative accuracy can be proved.
            scale = largest_magnitude(mean.floats) + largest_magnitude(chain.reward.rounded.values)
            variance = self._total(paid, discount, Accuracy(tolerance * scale**2, False))
        assert isinstance(variance, Bounds)
        return Moments(mean, _with_root_off_by(variance.of_sign(1), shift * acts, EPSILON))

    def _total(
        self, chain: Dynamics, discount: Number, accuracy: Accuracy, hint: Array | None = None
    ) -> Vector:
        is_rational = self.request.is_rational and chain.is_rational
        request = self.request._replace(accuracy=accuracy, is_rational=is_rational)
        return solve_discounted(chain, discount, request, hint).values

    def _paying_variances(self, policy: Policy, chain: Dynamics, later: Vector) -> Dynamics:
        """The chain in which each state pays the variance of r + γ·later[s']."""
        states = np.flatnonzero(np.diff(policy.first))
        if isinstance(later, Exact):
            values = np.append(later.numbers, 0)
            rows = (self.outcomes(policy, state) for state in states.tolist())
            paid = Numbers.of(_exact_variance(row, values, self.discount) for row in rows)
            return chain._replace(reward=paid)
        table = self.rows(policy)
        table = table._replace(first=np.append(table.first[states], table.first[-1]))
        variances = self._target_variances(table, later, self.discount, self.rounding[1])
        return chain._replace(reward=variances.as_numbers())

    def _target_variances(
        self, rows: Outcomes, later: Bounds, discount: Number, reward_error: float
    ) -> Bounds:
        """A standard deviation is off by at most the root mean square of its terms' errors."""
        counts = np.diff(rows.first)
        rounding = self.rounding[0] + EPSILON * int(counts.max(initial=0))
        future = np.append(later.floats * to_float(discount), 0)[rows.successor]
        errors = (np.abs(rows.reward) + np.abs(future)) * (2 * rounding) + 2 * reward_error
        if later.upper is not later.lower:
            errors += np.append(later.upper - later.lower, 0)[rows.successor]
        future += rows.reward
        future -= rows.mean(future).repeat(counts)
        variances, is_random = rows.mean(future**2), counts > 1
        variances *= is_random
        if rows.spread.shape[1]:
            variances += rows.mean(rows.noise_variance())
        shifts = np.sqrt(rows.mean(errors**2)) * 1.001 * is_random
        return _with_root_off_by(Bounds(variances, variances, variances), shifts, rounding)


def _with_root_off_by(variances: Bounds, shifts: Array, rounding: float) -> Bounds:
    lower = np.maximum(np.sqrt(variances.lower) * (1 - 2 * rounding) - shifts, 0)
    upper = np.sqrt(variances.upper) * (1 + 2 * rounding) + shifts
    return Bounds(variances.floats, lower**2 * (1 - 2 * EPSILON), upper**2 * (1 + 2 * EPSILON))


def _not_negative(variances: Vector) -> Vector:
    return variances.of_sign(1) if isinstance(variances, Bounds) else variances


def _exact_variance(outcomes: Sequence[Outcome], later: Array, discount: Number) -> Number:
    targets = [(x, x.reward + discount * later[x.successor]) for x in outcomes]
    mean = sum(x.probability * target for x, target in targets)
    return sum(x.probability * ((y - mean) ** 2 + _noise_variance(x.noise)) for x, y in targets)


def _noise_variance(noise: Noise) -> Number:
    if noise is NO_NOISE:
        return 0
    return noise.variance + sum(width**2 for width in noise.widths) * fmpq(1, 12)


def _restricted(policy: Policy, states: Array) -> Policy:
    """The policy with no choice outside the marked states."""
    if states.all():
        return policy
    counts = np.diff(policy.first)
    entries = np.flatnonzero(states.repeat(counts))
    return Policy(offsets(counts * states), policy.choices[entries], policy.weights.take(entries))
