"""A learned table's mean TD errors, under the right target or a mistaken one.

A learner has converged when its mean TD error is 0 in every entry. So a mistake is tested by
computing those errors with the mistaken target, which takes one backup and no solve.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mdpc.model.graph import entries_of_rows, offsets
from mdpc.native.kernels import Array
from mdpc.verification.values.answers import Answer
from mdpc.verification.values.expected_update import ExpectedUpdate
from mdpc.verification.values.noise import Training
from mdpc.verification.values.tables import Spare, Submission

MOST_ENTRIES, MOST_OUTCOMES, _SAMPLED_STATES = 5_000, 50_000, 300
_SETTLED_PROGRESS, _SETTLED_VISITS, _BEGUN = 3, 10, 0.005
_EXPLORATION = (1.0, 0.4, 0.1)
_TIME_LIMITS = (2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 30, 40, 50, 100, 200, 500)
_MOST_EPISODE_BACKUPS, _NEGLIGIBLE_SHARE = 2_000_000, 1e-4


class Experience(NamedTuple):
    """What a learner met in training. Each array has shape (choices,).

    `visits` may be off by a common factor, and `truncated` is the share of them that a time limit
    cut. `recent` holds the visits of the last steps, and exists only if they were recorded. A time
    limit that is only supposed is `guessed_limit`.
    """

    visits: Array
    truncated: Array
    recent: Array | None = None
    guessed_limit: int | None = None


@dataclass(frozen=True, eq=False)
class Case:
    """A finite table under diagnosis, with all that is known about it.

    `table`, `exact` and the masks have shape (entries,). Only `judged` entries are evidence. The
    `trusted` ones are those that a learner keeps updating to the end, and `untouched` ones still
    hold their first value. With `missing_steps`, the table holds one step of a horizon, and so
    many later steps are worked out. `left` is the state that each outcome leaves behind, even at
    the end of an episode, and `action` is each choice's number. `slack` is an error that any
    learner may have, and `spread` is that among the runs, both as standard deviations.
    """

    update: ExpectedUpdate
    table: Array
    exact: Array
    judged: Array
    trusted: Array
    untouched: Array
    left: Array
    action: Array
    action_names: tuple[str | int, ...]
    spare: Spare
    turned: tuple[Array, ...]
    training: Training
    experiences: tuple[Experience, ...]
    typical: float
    spread: Array
    missing_steps: int = 0
    is_sample: bool = False
    slack: Array | float = 0.0

    @classmethod
    def of(cls, answer: Answer, submission: Submission, training: Training) -> "Case":
        update, model, table = answer.update, answer.model, answer.workable(submission.mean)
        judged = answer.judged & answer.is_finite
        return cls(
            update,
            table,
            answer.finite,
            judged,
            on_greedy_path(update, table, answer.step is not None) & judged,
            _untouched(update, table, submission, training) & judged,
            answer.left,
            np.tile(model.action_of_choice, len(answer.steps)),
            tuple(model.actions),
            submission.spare,
            submission.turned(answer),
            training,
            (),
            answer.typical,
            np.std([answer.workable(run) for run in submission.runs], axis=0),
            0 if answer.step is None else len(answer.steps) - 1 - answer.step,
        )

    @property
    def is_large(self) -> bool:
        return len(self.table) > MOST_ENTRIES or len(self.update.choice) > MOST_OUTCOMES

    @property
    def is_unsettled(self) -> Array:
        """The entries that are too near their first value, by their size or their visits, to be
        evidence. Recorded training has `slack` for this."""
        visits, progress = self.training.visits, self.training.progress
        if self.experiences and self.experiences[0].recent is not None:
            return np.zeros(len(self.table), bool)
        has_begun = (np.abs(self.table) > 0) & (np.abs(self.table) < _BEGUN * np.abs(self.exact))
        if visits is None or progress is None:
            return np.asarray(has_begun)
        return np.asarray(has_begun | (progress < _SETTLED_PROGRESS) | (visits < _SETTLED_VISITS))

    @property
    def is_evidence(self) -> Array:
        return np.asarray(~self.untouched & ~self.is_unsettled)

    @cached_property
    def sizes(self) -> Array:
        """What each entry's precision is relative to."""
        sizes = np.abs(self.table)
        touched = sizes[self.judged & (sizes > 0)]
        typical = min(self.typical, float(np.median(touched))) if len(touched) else self.typical
        return np.asarray(np.maximum(sizes, typical))

    @cached_property
    def spare_best(self) -> Array:
        """The largest spare entry of each state and of the end, or −∞."""
        best = np.full(self.update.state_count + 1, -np.inf)
        np.maximum.at(best, self.spare.states, self.spare.values)
        return best

    def grid(self, table: Array) -> Array:
        """Q with shape (states + 1, actions), spare entries included and otherwise 0."""
        grid = np.zeros((self.update.state_count + 1, len(self.action_names)))
        grid[self.spare.states, self.spare.actions] = self.spare.values
        grid[self.update.owner, self.action] = table
        return grid

    def with_likely_experiences(self) -> "Case":
        """For a table whose training was not recorded. A large one is cut down to a sample."""
        case = self._sample() if self.is_large else self
        return replace(case, experiences=tuple(case._likely_experiences()))

    def _likely_experiences(self) -> Iterator[Experience]:
        update, visits, limit = self.update, self.training.visits, self.training.time_limit
        if self.is_sample:
            ones = np.ones(len(update.owner))
            for steps in _TIME_LIMITS if limit is None else [limit]:
                yield Experience(ones, ones / steps, None, None if limit else steps)
            return
        if visits is not None and update.per_action:
            policy = (visits + 1e-9) / update.per_state(visits + 1e-9)[update.owner]
            yield from (
                x._replace(visits=visits) for x in expected_experiences(update, policy, limit)
            )
            return
        if update.policy is not None:
            policies = [update.policy]
        else:
            q = update.action_values(self.table)
            policies = [update.with_policy(None, share).weights(q) for share in _EXPLORATION]
        for policy in policies:
            yield from expected_experiences(update, policy, limit)

    def _sample(self) -> "Case":
        """Some states, half of them with the largest TD errors, and their successors, which are
        not judged."""
        update, size = self.update, self.update.state_count
        first_outcome = offsets(np.bincount(update.choice, minlength=len(update.owner)))
        first_outcome = first_outcome[update.first]
        errors = np.abs(update.step(self.table) - self.table) * self.judged
        ranked = np.argsort(-update.per_state(update.choices_of(errors)), kind="stable")
        drawn = np.random.default_rng(0).permutation(size)[: _SAMPLED_STATES // 2]
        core = np.column_stack([drawn, ranked[: len(drawn)]]).ravel()
        counts = np.diff(first_outcome)[core]
        core = np.unique(core[np.cumsum(counts) - counts < MOST_OUTCOMES])
        outcomes, starts = entries_of_rows(first_outcome, core)[1], np.flatnonzero(update.start)
        near = [core, update.successor[outcomes], self.left[outcomes], starts[:_SAMPLED_STATES]]
        states = np.setdiff1d(np.concatenate(near), [size])
        first, choices = entries_of_rows(update.first.astype(np.uint32), states)
        rename = np.full(size + 1, len(states))
        rename[states] = np.arange(len(states))
        small = replace(
            update,
            first=first,
            owner=rename[update.owner[choices]],
            choice=np.searchsorted(choices, update.choice[outcomes]),
            probability=update.probability[outcomes],
            reward=update.reward[outcomes],
            successor=rename[update.successor[outcomes]],
            noise=update.noise[choices],
            start=update.start[states] / update.start[states].sum(),
            policy=None if update.policy is None else update.policy[choices],
        )
        entries = choices if update.per_action else states
        inside = np.isin(update.owner[choices] if update.per_action else states, core)
        spare, visits = self.spare, self.training.visits
        kept = rename[spare.states] < len(states)
        return replace(
            self,
            update=small,
            table=self.table[entries],
            exact=self.exact[entries],
            judged=self.judged[entries] & inside,
            trusted=self.trusted[entries] & inside,
            untouched=self.untouched[entries] & inside,
            left=rename[self.left[outcomes]],
            action=self.action[choices],
            spare=Spare(rename[spare.states[kept]], spare.actions[kept], spare.values[kept]),
            turned=tuple(table[entries] for table in self.turned),
            training=self.training._replace(visits=None if visits is None else visits[entries]),
            spread=self.spread[entries],
            missing_steps=0,
            is_sample=True,
        )


def expected_experiences(
    update: ExpectedUpdate, policy: Array, limit: int | None
) -> Iterator[Experience]:
    """The expected visits in one episode of a policy: under the time limit or, if that is not
    known, under each usual limit that would ever be reached, and under none."""
    here, visits = update.start, np.zeros(len(policy))
    last = min(limit or _TIME_LIMITS[-1], max(_MOST_EPISODE_BACKUPS // len(update.choice), 1))
    for step in range(1, last + 1):
        taken = here[update.owner] * policy
        visits = visits + taken
        flow = taken[update.choice] * update.probability
        here = np.bincount(update.successor, flow, update.state_count + 1)[:-1]
        if here.sum() < _NEGLIGIBLE_SHARE:
            break
        if step == limit or (limit is None and step in _TIME_LIMITS):
            yield Experience(visits, taken / (visits + 1e-290), None, None if limit else step)
            if limit:
                return
    yield Experience(visits, np.zeros(len(policy)))


def on_greedy_path(update: ExpectedUpdate, table: Array, from_anywhere: bool) -> Array:
    """The entries that the table's own policy uses from the start."""
    q = update.action_values(table)
    taken = update.greedy(q) if update.policy is None else update.policy > 0
    is_small = len(update.choice) <= MOST_OUTCOMES and not from_anywhere
    states = (
        update.reached(taken, update.start > 0) if is_small else np.ones(len(update.start), bool)
    )
    return np.asarray(taken & states[update.owner]) if update.per_action else states


def _untouched(
    update: ExpectedUpdate, table: Array, submission: Submission, training: Training
) -> Array:
    """The entries that were never visited, or hold what looks like a first value: 0, or a round
    maximum that recurs where it is not the target."""
    if training.visits is not None:
        return np.asarray(training.visits == 0)
    untouched = (submission.runs == 0).any(axis=0) | ~submission.given
    top = table.max()
    holds = (table == top) & ~np.isclose(update.step(table), table)
    count = np.count_nonzero(holds) + np.count_nonzero(submission.spare.values == top)
    if count > 1 and float(f"{top:.2g}") == top and holds.sum() < len(table) / 2:
        untouched |= holds
    return np.asarray(untouched)


Averaging = Callable[["Transitions", Array], tuple[Array, Array | float]]
"""From each transition's TD error to each choice's mean error, and the variance that this adds."""


class Transitions(NamedTuple):
    """Every transition that a learner meets, with what its table makes of it.

    The right target is `rewards + gamma * ~terminated * next_values`, and a mistake replaces some
    of these fields. The arrays from `rewards` to `probability` have shape (transitions,). An
    outcome that a time limit sometimes cuts is two transitions.
    """

    rewards: Array
    gamma: float
    terminated: Array
    truncated: Array
    values: Array
    next_values: Array
    outcome: Array
    choice: Array
    probability: Array
    table: Array
    state_values: Array
    update: ExpectedUpdate
    case: Case
    experience: Experience
    averaging: Averaging | None = None

    @classmethod
    def of(cls, case: Case, experience: Experience) -> "Transitions":
        update = case.update
        ends = update.successor == update.state_count
        share = np.where(ends, 0, experience.truncated[update.choice])
        whole, cut = np.flatnonzero(share < 1), np.flatnonzero(share > 0)
        outcome, truncated = np.append(whole, cut), np.arange(len(whole) + len(cut)) >= len(whole)
        probability = update.probability[outcome] * np.append(1 - share[whole], share[cut])
        rewards, unset = update.reward[outcome], case.table
        columns = (
            ends[outcome],
            truncated,
            unset,
            unset,
            outcome,
            update.choice[outcome],
            probability,
        )
        batch = cls(rewards, update.discount, *columns, unset, unset, update, case, experience)
        return batch.with_table(case.table)

    def with_table(self, table: Array, update: ExpectedUpdate | None = None) -> "Transitions":
        """With other entries, or another policy to value the states by."""
        update = update or self.update
        return self._replace(table=table, update=update).with_values(update.state_values(table))

    def with_values(self, state_values: Array) -> "Transitions":
        return self._replace(
            state_values=state_values,
            values=state_values[self.update.owner[self.choice]],
            next_values=np.concatenate([state_values, [0.0]])[self.left],
        )

    @property
    def left(self) -> Array:
        return np.asarray(self.case.left[self.outcome])

    @property
    def start_value(self) -> float:
        return float(self.update.start @ self.state_values)

    @property
    def targets(self) -> Array:
        return np.asarray(
            self.rewards + self.gamma * np.where(self.terminated, 0, self.next_values)
        )

    def with_targets(self, targets: Array) -> "Transitions":
        return self._replace(rewards=targets, next_values=np.zeros(len(targets)))

    def per_choice(self, terms: Array) -> Array:
        return np.bincount(self.choice, self.probability * terms, len(self.update.owner))

    def mean_errors(self) -> Array:
        """Each entry's mean TD error."""
        errors = self._averaged()[0]
        return errors if self.update.per_action else self.update.valued(errors)

    def variances(self) -> Array:
        """The variance of each entry's TD error, and of its successors' targets."""
        targets, update = self.targets, replace(self.update, discount=self.gamma)
        means = self.per_choice(targets)
        own = self.per_choice((targets - means[self.choice]) ** 2) + self._averaged()[1]
        own = update.target_variance(self.table, own + update.noise)
        return update.nearby_variance(own, update.weights(update.action_values(self.table)), 2)

    def _averaged(self) -> tuple[Array, Array | float]:
        errors = self.targets - self.update.choices_of(self.table)[self.choice]
        return self.averaging(self, errors) if self.averaging else (self.per_choice(errors), 0.0)
