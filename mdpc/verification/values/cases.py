"""A table under diagnosis. A large one is cut down to a sample, which bounds the cost."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from mdpc.model.graph import entries_of_rows, offsets
from mdpc.native.kernels import Array
from mdpc.verification.values.answers import Answer
from mdpc.verification.values.learner import Learner
from mdpc.verification.values.training import Training

MOST_STATES, MOST_OUTCOMES, SAMPLED_STATES = 1_000, 50_000, 300


class Extras(NamedTuple):
    """What came with a table: its entries for actions that a state lacks, the table with its
    axes swapped, its number of states if it leaves out the step of a horizon, and whether the
    spec has `observe`."""

    states: Array = np.zeros(0, np.intp)
    actions: Array = np.zeros(0, np.intp)
    values: Array = np.zeros(0)
    turned: Callable[[], list[Array]] = list
    timeless_states: int = 0
    is_observed: bool = False


@dataclass(frozen=True, eq=False)
class Case:
    """`table` is finite throughout. `missed` marks the judged entries that are out of their bands,
    `blank` those that some run left at 0, and `held` those that every learner takes as they are:
    the rim of a sample.

    `left` is the state that each outcome leaves behind, and `action` each choice's number. A case
    that `is_policy` has the exact table, and only asks which mistaken learners there are.
    """

    learner: Learner
    table: Array
    exact: Array
    judged: Array
    missed: Array
    blank: Array
    held: Array
    left: Array
    action: Array
    action_names: tuple[str | int, ...]
    extras: Extras
    training: Training
    run_count: int
    floor: Array
    name: Callable[[int], str]
    is_complete: bool
    is_policy: bool = False
    part: Literal["sampled", "well-visited"] | None = None

    @classmethod
    def of(
        cls,
        answer: Answer,
        table: Array,
        runs: Array,
        missed: Array,
        floor: Array,
        training: Training,
        extras: Extras,
    ) -> "Case":
        held, model = ~answer.is_finite, answer.model
        if training.shortfall is not None:
            held |= (training.shortfall > 0) & ~missed
        judged = answer.judged & ~held
        return cls(
            answer.learner,
            answer.workable(table),
            answer.finite,
            judged,
            missed & judged,
            (runs == 0).any(axis=0),
            held,
            answer.left,
            np.tile(model.action_of_choice, len(answer.steps)),
            model.actions,
            extras,
            training,
            len(runs),
            floor,
            answer.name,
            answer.step is None or len(answer.steps) == 1,
        )

    @cached_property
    def values(self) -> Array:
        return self.learner.state_values(self.table)

    @cached_property
    def stops(self) -> Array:
        """The outcomes that end an episode."""
        return np.asarray(self.learner.successor == self.learner.state_count)

    @cached_property
    def size(self) -> float:
        sizes = np.abs(np.concatenate([self.exact[self.judged], self.table[self.judged]]))
        return float(sizes.mean()) or 1.0

    @property
    def is_sample(self) -> bool:
        return self.part == "sampled"

    @property
    def is_large(self) -> bool:
        return self.learner.state_count > MOST_STATES or len(self.learner.choice) > MOST_OUTCOMES

    def per_entry(self, states: Array) -> Array:
        return np.asarray(states[self.learner.owner]) if self.learner.per_action else states

    def grid(self, filler: float) -> Array:
        """Q by state and action, with what was given for the actions that a state lacks."""
        grid = np.full((self.learner.state_count + 1, len(self.action_names)), filler)
        grid[self.extras.states, self.extras.actions] = self.extras.values
        grid[self.learner.owner, self.action] = self.table
        return grid

    def sample(self) -> "Case":
        """Some states, half of them wrong, and around them a rim of all that they lead to."""
        learner, size = self.learner, self.learner.state_count
        first_outcome = offsets(np.bincount(learner.choice, minlength=len(learner.owner)))
        first_outcome = first_outcome[learner.first]
        core = self._sampled_states(np.diff(first_outcome))
        outcomes = entries_of_rows(first_outcome, core)[1]
        states = np.union1d(
            core, np.concatenate([learner.successor[outcomes], self.left[outcomes]])
        )
        states = states[states < size]
        first, choices = entries_of_rows(learner.first.astype(np.uint32), states)
        count, entries = len(states), choices if learner.per_action else states
        # One more state, with one choice, holds the value of a new start.
        start_value, rename = float(learner.start @ self.values), np.full(size + 1, count + 1)
        rename[states] = np.arange(count)
        owner = np.append(rename[learner.owner[choices]], count)
        is_core = np.append(np.isin(states, core), False)
        rim = np.flatnonzero(~is_core[owner])
        choice = np.concatenate([np.searchsorted(choices, learner.choice[outcomes]), rim])
        order = np.argsort(choice, kind="stable")

        def column(own: Array, filler: float) -> Array:
            return np.asarray(np.concatenate([own, np.full(len(rim), filler)])[order])

        def taken(whole: Array, last: float) -> Array:
            return np.append(whole[entries], last).astype(whole.dtype)

        small = learner.but(
            first=np.append(first, len(owner)),
            owner=owner,
            choice=choice[order],
            probability=column(learner.probability[outcomes], 1.0),
            reward=column(learner.reward[outcomes], 0.0),
            successor=column(rename[learner.successor[outcomes]], count + 1),
            noise=np.append(learner.noise[choices], 0),
            start=np.append(np.zeros(count), 1),
            policy=None if learner.policy is None else np.append(learner.policy[choices], 1),
        )
        inside = is_core[owner] if learner.per_action else is_core
        extras, visits = self.extras, self.training.visits
        is_kept = rename[extras.states] < count
        return replace(
            self,
            learner=small,
            table=taken(self.table, start_value),
            exact=taken(self.exact, start_value),
            judged=taken(self.judged, False) & inside,
            missed=taken(self.missed, False) & inside,
            blank=taken(self.blank, False),
            held=taken(self.held, True) | ~inside,
            left=column(rename[self.left[outcomes]], count + 1),
            action=np.append(self.action[choices], 0),
            extras=Extras(
                rename[extras.states[is_kept]],
                extras.actions[is_kept],
                extras.values[is_kept],
                lambda: [taken(x, start_value) for x in extras.turned()],
            ),
            training=self.training._replace(visits=None if visits is None else taken(visits, 1)),
            floor=taken(self.floor, 0),
            name=lambda entry: self.name(entries[entry]),
            part="sampled",
        )

    def _sampled_states(self, outcome_counts: Array) -> Array:
        generator, picked = np.random.default_rng(0), []
        for marked in (self.missed, self.judged):
            states = np.flatnonzero(self.learner.per_state(self.learner.choices_of(marked)))
            some = generator.choice(states, min(len(states), SAMPLED_STATES // 2), replace=False)
            before = np.cumsum(outcome_counts[some]) - outcome_counts[some]
            picked.append(some[before < MOST_OUTCOMES // 2])
        return np.union1d(*picked)
