"""The right answer to a table, and the learner that reaches it.

A horizon is unrolled: step `t` of state `s` is the state `t * state_count + s`, so nothing after
this module needs to know about steps.
"""

from functools import cached_property

import numpy as np

from mdpc.model.dynamics import Policy
from mdpc.model.graph import row_of_entries
from mdpc.model.model import Model
from mdpc.model.outcomes import ListedLaw, Outcomes
from mdpc.native.kernels import Array
from mdpc.solvers.solution import Solution
from mdpc.solvers.vectors import Bounds
from mdpc.verification.values.goals import Goal
from mdpc.verification.values.learner import Learner

# Past these, a table of one step is compared with that step alone.
_MOST_UNROLLED_STEPS, _MOST_UNROLLED_BRANCHES = 2_000, 2_000_000
# Stands for infinity in a learner's arithmetic, in units of the largest finite value.
_HUGE = 1e4
# Past this, squares of values would overflow.
LARGEST_SANE = 1e100
_SAMPLED_TARGETS, _SAMPLING_MARGIN = 50_000, 1.5


class Answer:
    """`exact` has every entry of `steps`, in rewards, and `judged` marks those that are asked for.
    With a horizon, `step` asks for just that one."""

    def __init__(
        self, solution: Solution, goal: Goal, per_action: bool, step: int | None = None
    ) -> None:
        self.solution, self.goal, self.per_action, self.step = solution, goal, per_action, step
        self.model = model = solution.model
        horizon = model.objective.stage_count
        is_whole = step is None or (
            horizon <= _MOST_UNROLLED_STEPS
            and horizon * len(model.graph.successor) <= _MOST_UNROLLED_BRANCHES
        )
        self.has_learner = (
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
        """With a huge number for each infinity."""
        return np.nan_to_num(table, posinf=_HUGE * self.largest, neginf=-_HUGE * self.largest)

    def workable(self, table: Array) -> Array:
        """All finite: right wherever the table is not judged, or either holds no sane number."""
        is_kept = self.judged & self.is_finite & (np.abs(table) < LARGEST_SANE)
        return np.where(is_kept, table, self.finite)

    @cached_property
    def optimum(self) -> Solution:
        return self.solution if self.goal.is_optimal else Goal().solve(self.model)

    @cached_property
    def mean_learner(self) -> Learner:
        """It has the right mean targets but not their variance, and is quicker to build."""
        return self._learner_of(self._branches, np.zeros(self.model.graph.choice_count))

    @cached_property
    def learner(self) -> Learner:
        law, outcomes = self.model.law, self._outcomes
        if law.table is not None:
            return self._learner_of(outcomes, outcomes.mean(outcomes.noise_variance()))
        return self._learner_of(outcomes, self._unlisted_variance())

    @cached_property
    def left(self) -> Array:
        """The state that each of the learner's outcomes leaves behind, ended or not."""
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

    def _learner_of(self, outcomes: Outcomes, noise: Array) -> Learner:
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
        learner = Learner(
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
            None if self.goal.policy is None else self.weights_of(self.steps),
            self.goal.epsilon,
        )
        if self.is_finite.all():
            return learner
        return learner.pinned(~self.is_finite, self.finite)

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
