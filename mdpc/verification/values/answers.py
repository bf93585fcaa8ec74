"""The exact answer that a table is held to, at ever tighter accuracy.

A horizon is unrolled: step `t` of state `s` is the state `t * state_count + s`, so that nothing
after this module needs to know about steps.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mdpc.base.arguments import between
from mdpc.base.diagnostics import Diagnostic, LimitError, SpecError
from mdpc.base.numbers.parametric import current_value
from mdpc.io.loading import with_entropy
from mdpc.model.dynamics import Policy
from mdpc.model.graph import row_of_entries
from mdpc.model.model import Model
from mdpc.model.outcomes import ListedLaw, Outcomes
from mdpc.native.kernels import Array
from mdpc.solvers.epsilon_greedy import epsilon_greedy_fixed_point
from mdpc.solvers.request import DEFAULT_TOLERANCE
from mdpc.solvers.soft.backups import entropy_bonus
from mdpc.solvers.solution import Solution
from mdpc.solvers.solve import solve_model
from mdpc.solvers.vectors import Bounds
from mdpc.verification.values.expected_update import ExpectedUpdate

_TIGHT_TOLERANCES = (1e-12, 1e-9)
_INTERVAL_SWEEPS, _INTERVAL_BACKUPS = 5_000, 200_000_000
# Past these, a table of one step is compared with that step alone.
_MOST_UNROLLED_STEPS, _MOST_UNROLLED_BRANCHES = 2_000, 2_000_000
# Stands for infinity in float arithmetic, in units of the largest finite value.
_HUGE = 1e4
# Past this, squares of values would overflow.
LARGEST_SANE = 1e100
_SAMPLED_TARGETS, _SAMPLING_MARGIN = 50_000, 1.5


class Goal(NamedTuple):
    """A given policy, or else the one that is ε-greedy for its own values. `entropy` is a weight
    that takes the place of the model's."""

    name: str = "the optimal policy"
    policy: Policy | Sequence[Policy] | None = None
    epsilon: float = 0.0
    entropy: str | None = None

    @classmethod
    def of(cls, model: Model, given: object, observation: str | None = None) -> "Goal":
        """From the argument `of`: "optimal", "epsilon-greedy=E", "soft=A", or any policy."""
        optimal = cls("the soft optimal policy") if model.objective.temperature != 0 else cls()
        if given is None:
            return optimal
        if isinstance(given, str) and given not in model.policies:
            if given == "optimal":
                return optimal
            if given.startswith("soft="):
                weight = given.removeprefix("soft=")
                return cls(f"the soft optimal policy with α = {weight}", entropy=weight)
            is_soft = given.replace("_", "-").lower().startswith("epsilon-greedy")
            if is_soft and not os.path.exists(given):
                epsilon = _epsilon(given)
                return cls(f"the ε-greedy policy with ε = {epsilon:g}", epsilon=epsilon)
        from mdpc.pomdp.policies import read_memoryless

        name = f"the policy {given}" if isinstance(given, str | os.PathLike) else "the given policy"
        return cls(name, read_memoryless(model, given, observation))

    @property
    def is_optimal(self) -> bool:
        return self.policy is None and not self.epsilon

    def solve(
        self, model: Model, tolerance: float = DEFAULT_TOLERANCE, hint: Array | None = None
    ) -> Solution:
        model = with_entropy(model, self.entropy)
        if self.epsilon:
            return epsilon_greedy_fixed_point(model, self.epsilon, tolerance=tolerance)
        return solve_model(model, self.policy, tolerance=tolerance, hint=hint)

    def solutions(self, model: Model) -> Iterator[Solution]:
        """The default solution, then the tightest in floats, then the exact one if it is cheap."""
        model = with_entropy(model, self.entropy)
        yield (solution := self.solve(model))
        if solution.mode == "exact":
            return
        for tolerance in _TIGHT_TOLERANCES:
            with suppress(LimitError):
                solution = self.solve(model, tolerance, solution.values.floats)
                break
        yield solution if model.objective.temperature != 0 else _interval_iteration(solution)
        if solution.mode == "numeric" and model.is_rational and not self.epsilon:
            with suppress(LimitError):
                if self.policy is None or all(x.weights.is_rational for x in self._policies):
                    yield solve_model(model, self.policy, mode="exact", thrifty=True)

    @property
    def _policies(self) -> Sequence[Policy]:
        return [self.policy] if isinstance(self.policy, Policy) else self.policy or []


def _epsilon(text: str) -> float:
    try:
        return between("ε", float(Fraction(text.partition("=")[2])), 0, 1)
    except (ValueError, ZeroDivisionError, OverflowError):
        note = "write it like `epsilon-greedy=0.1`"
        raise SpecError(Diagnostic(f"`{text}` needs an ε from 0 to 1", notes=(note,))) from None


def _interval_iteration(solution: Solution) -> Solution:
    """Applies the Bellman operator to both bounds, which keeps them sound (Haddad and Monmege).

    The solver's bounds are relative to the largest value. After these sweeps, a huge penalty
    widens the bounds only of the states that depend on it.
    """
    model, values = solution.model, solution.values
    if not isinstance(values, Bounds) or solution.step is not None or model.objective.is_per_step:
        return solution
    dynamics = model.dynamics.under(solution.evaluated)
    sweeps = min(_INTERVAL_SWEEPS, _INTERVAL_BACKUPS // (len(dynamics.graph.successor) + 1))
    swept = values.stepped_back(dynamics, current_value(model.objective.discount), sweeps)
    bounds = Bounds.between(np.fmax(values.lower, swept.lower), np.fmin(values.upper, swept.upper))
    return Solution(model, bounds, solution.evaluated or (lambda: solution.choices))


class Answer:
    """A solution, laid out as a table. With a horizon, `step` asks for that step alone.

    `exact`, its proved bounds `lower` and `upper`, and the mask `judged` have shape (entries,) and
    cover all of `steps`. Values are rewards. `update` exists only if `has_update`.
    """

    def __init__(
        self, solution: Solution, goal: Goal, per_action: bool, step: int | None = None
    ) -> None:
        self.solution, self.goal, self.per_action, self.step = solution, goal, per_action, step
        self.model = model = solution.model
        self.is_soft = bool(model.objective.temperature != 0)
        horizon = model.objective.stage_count
        is_whole = step is None or (
            horizon <= _MOST_UNROLLED_STEPS
            and horizon * len(model.graph.successor) <= _MOST_UNROLLED_BRANCHES
        )
        self.has_update = (
            is_whole and not model.objective.is_per_step and model.graph.choice_count > 0
        )
        self.steps = self.solution.every_step() if is_whole else [self.solution.at_step(step or 0)]
        self.width = model.graph.choice_count if per_action else model.state_count
        vectors = [each.action_values if per_action else each.values for each in self.steps]
        self.exact = np.concatenate([vector.floats for vector in vectors])
        self.lower = self.upper = self.exact
        if bounds := [vector for vector in vectors if isinstance(vector, Bounds)]:
            self.lower = np.concatenate([vector.lower for vector in bounds])
            self.upper = np.concatenate([vector.upper for vector in bounds])
        own = np.ones(self.width, bool) if per_action else ~model.graph.is_terminal()
        self.judged = np.concatenate([own & (step in (None, x.step)) for x in self.steps])
        self.is_finite = np.isfinite(self.exact)
        sizes = np.abs(self.exact[self.judged & self.is_finite])
        self.largest = float(sizes.max(initial=0)) or _largest_reward(model)
        self.typical = typical_size(solution, self.exact[self.judged])

    @cached_property
    def doubt(self) -> Array:
        """The width of each entry's bounds."""
        widths = np.zeros(len(self.exact))
        return np.asarray(np.subtract(self.upper, self.lower, out=widths, where=self.is_finite))

    @cached_property
    def exact_q(self) -> Array:
        return np.concatenate([step.action_values.floats for step in self.steps])

    @cached_property
    def is_best(self) -> Array:
        return np.concatenate([step.is_best for step in self.steps])

    @property
    def letter(self) -> str:
        return "Q" if self.per_action else "V"

    def name(self, entry: int) -> str:
        row, at = divmod(int(entry), self.width)
        model, step = self.model, self.steps[row].step
        when = "" if step is None else f" at step {step}"
        if not self.per_action:
            return f"V({model.states.name(at)}){when}"
        return model.q_name(at) + when

    @cached_property
    def finite(self) -> Array:
        return self.clipped(self.exact)

    def clipped(self, table: Array) -> Array:
        """The table with a huge number for each infinity."""
        return np.nan_to_num(table, posinf=_HUGE * self.largest, neginf=-_HUGE * self.largest)

    def workable(self, table: Array) -> Array:
        """A finite table: the exact value stands in for each entry that is not judged or finite."""
        is_kept = self.judged & self.is_finite & (np.abs(table) < LARGEST_SANE)
        return np.where(is_kept, table, self.finite)

    @cached_property
    def optimum(self) -> Solution:
        return self.solution if self.goal.is_optimal else Goal().solve(self.model)

    @cached_property
    def mean_update(self) -> ExpectedUpdate:
        """Like `update`, but quicker to build, since it leaves out the variance of rewards."""
        return self._update_of(self._branches, np.zeros(self.model.graph.choice_count))

    @cached_property
    def update(self) -> ExpectedUpdate:
        law, outcomes = self.model.law, self._outcomes
        if law.table is not None:
            return self._update_of(outcomes, outcomes.mean(outcomes.noise_variance()))
        return self._update_of(outcomes, self._unlisted_variance())

    @cached_property
    def left(self) -> Array:
        """The state that each outcome of `update` leaves behind, ended or not."""
        return self._unrolled(np.minimum(self._outcomes.successor, self.model.state_count))

    @cached_property
    def _outcomes(self) -> Outcomes:
        listed = self.model.law.table
        return self._branches if listed is None else listed

    @cached_property
    def _branches(self) -> Outcomes:
        return ListedLaw.from_dynamics(self.model.states, self.model.dynamics).table

    def _unlisted_variance(self) -> Array:
        """What random rewards add to the branches' variance, for a law too large to list."""
        law, branches = self.model.law, self._branches
        values = np.nan_to_num(self.solution.values.floats, posinf=0, neginf=0)
        future = self.model.discount * values
        count = min(max(_SAMPLED_TARGETS // law.choice_count, 2), 100)
        draws = law.walk(np.repeat(np.arange(law.choice_count), count), np.random.default_rng(0))
        targets = draws.reward + np.where(draws.ended, 0, future.take(draws.successor, mode="clip"))
        sampled = targets.reshape(-1, count).var(axis=1, ddof=1) * _SAMPLING_MARGIN
        listed = branches.variance(np.where(branches.ended, 0, future[branches.successor]))
        return np.asarray(np.maximum(sampled - listed, 0))

    def _update_of(self, outcomes: Outcomes, noise: Array) -> ExpectedUpdate:
        model, graph, count = self.model, self.model.graph, len(self.steps)
        discount, none = model.discount, model.state_count
        successor = np.where(outcomes.ended, none, outcomes.successor)
        reward = np.tile(outcomes.reward, count) if model.objective.horizon else outcomes.reward
        if model.final_reward is not None:
            final = np.append(model.final_reward.rounded.values, 0)
            reward[-len(successor) :] += discount * final[successor]
        if (is_terminal := graph.is_terminal()).any():
            successor[np.append(is_terminal, False)[successor]] = none

        def each_step(numbers: Array, stride: int) -> Array:
            return np.asarray((np.arange(count)[:, None] * stride + numbers).ravel())

        choices, start = graph.choice_count, model.start
        update = ExpectedUpdate(
            np.append(each_step(graph.first_choice[:-1], choices), count * choices),
            each_step(graph.owners(), model.state_count),
            each_step(row_of_entries(outcomes.first), choices),
            np.broadcast_to(outcomes.probability, (count, len(successor))).ravel(),
            reward,
            self._unrolled(successor),
            np.tile(noise, count),
            np.bincount(start.graph.successor, start.probability.rounded.values, count * none),
            discount,
            self.per_action,
            None
            if self.goal.policy is None and not self.solution.is_soft_optimum
            else self.weights_of(self.steps),
            self.goal.epsilon,
        )
        if self.is_soft and update.policy is not None:
            update = self._with_entropy_paid(update)
        if self.is_finite.all():
            return update
        return update.pinned(~self.is_finite, self.finite)

    def _with_entropy_paid(self, update: ExpectedUpdate) -> ExpectedUpdate:
        """The soft update to first order at the answer, which holds the policy fixed. V is paid
        the entropy of its own step, and Q that of the next."""
        alpha, policies = self.model.objective.temperature, (x.evaluated for x in self.steps)
        bonus = np.concatenate([entropy_bonus(x, alpha).floats for x in policies if x])
        own, later = bonus[update.owner[update.choice]], update.discount * update.following(bonus)
        return replace(update, reward=update.reward + (later if self.per_action else own))

    def _unrolled(self, successor: Array) -> Array:
        if self.model.objective.horizon is None:
            return successor.astype(np.intp)
        size, count = self.model.state_count, len(self.steps)
        later = np.arange(1, count + 1)[:, None] * size + successor
        return np.where(successor < size, np.minimum(later, count * size), count * size).ravel()

    def weights_of(self, steps: list[Solution]) -> Array:
        """Each choice's probability under the policy whose solution this is."""
        weights = np.zeros((len(steps), self.model.graph.choice_count))
        for row, step in zip(weights, steps, strict=True):
            assert isinstance(step.evaluated, Policy)
            row[step.evaluated.choices] = step.evaluated.weights.rounded.values
        return weights.ravel()


def typical_size(solution: Solution, values: Array) -> float:
    """The size below which a value needs no more relative accuracy: the median of the nonzero
    sizes. So that avoidable penalties cannot inflate it, it is at most the size of the start
    value or of the smallest nonzero reward, whichever is more."""
    model, sizes = solution.model, np.abs(values[np.isfinite(values) & (values != 0)])
    rewards = np.abs(model.dynamics.reward.rounded.values)
    starts = np.abs(solution.values.take(model.start.graph.successor).floats)
    at_start = np.where(np.isfinite(starts), starts, 0) @ model.start.probability.rounded.values
    cap = max(float(at_start), float(rewards[rewards > 0].min()) if rewards.any() else 0.0) or 1.0
    sizes = sizes[sizes > 1e-13 * cap]
    return min(cap, float(np.quantile(sizes, 0.5, method="lower"))) if len(sizes) else cap


def _largest_reward(model: Model) -> float:
    return float(np.abs(model.dynamics.reward.rounded.values).max(initial=0)) or 1.0
