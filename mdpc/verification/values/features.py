"""The features of a spec that mistakes need in order to show."""

from functools import cached_property

import numpy as np

from mdpc.native.kernels import Array
from mdpc.verification.values.answers import Answer
from mdpc.verification.values.cases import MOST_OUTCOMES


class Features:
    def __init__(self, answer: Answer) -> None:
        self._answer, self._exact = answer, answer.finite
        self._is_small = len(answer.model.graph.successor) <= MOST_OUTCOMES
        self._learner = answer.learner if self._is_small else answer.mean_learner
        self._values = self._learner.state_values(self._exact)
        self._next = self._learner.following(self._values)

    @property
    def discounts_to_some(self) -> bool:
        return self._learner.discount > 0

    @cached_property
    def has_future(self) -> bool:
        return self._matters(self._next)

    @property
    def bootstraps(self) -> bool:
        return self.has_future and self.discounts_to_some

    @property
    def values_differ(self) -> bool:
        exact = self._exact[self._answer.judged]
        return self._matters(exact - exact[0])

    @property
    def ends_in_live_states(self) -> bool:
        """A table's row for a terminal state stays at 0, so that a missing mask does no harm."""
        graph, learner = self._answer.model.graph, self._learner
        if not self._is_small:
            return graph.has_end()
        left = self._answer.left[learner.successor == learner.state_count]
        return self.discounts_to_some and self._matters(np.append(self._values, 0)[left])

    @property
    def has_chance(self) -> bool:
        learner = self._learner
        is_noisy = learner.noise.any() or not self._is_small
        return bool(is_noisy or self._varies(learner.reward + learner.discount * self._next))

    @property
    def has_random_futures(self) -> bool:
        return self.discounts_to_some and (self._varies(self._next) or not self._learner.is_greedy)

    @property
    def has_later_choices(self) -> bool:
        learner = self._learner
        q = learner.action_values(self._exact)
        gaps = learner.per_state(learner.best(q)[learner.owner] - q)
        return self._matters(
            learner.discount * learner.following(gaps) if learner.per_action else gaps
        )

    @property
    def has_tempting_gaps(self) -> bool:
        """An unavailable action's entry stays at 0, which only beats values below that."""
        counts = np.diff(self._learner.first)
        lacks = (counts > 0) & (counts < len(self._answer.model.actions))
        return self._learner.is_greedy and self._matters(np.minimum(self._values[lacks], 0))

    def _varies(self, terms: Array) -> bool:
        choice = self._learner.choice
        return self._matters(np.diff(terms)[choice[1:] == choice[:-1]])

    def _matters(self, numbers: Array) -> bool:
        return bool(np.abs(numbers).max(initial=0) > 1e-5 * self._answer.largest)
