"""What a learner's updates average to. A mistake is a change to one of these."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mdpc.model.graph import first_marked, reduce_rows
from mdpc.native.kernels import Array
from mdpc.verification.values.chains import expected_totals

_MOST_IMPROVEMENTS, _SETTLED = 50, 1e-6


@dataclass(frozen=True, eq=False)
class Learner:
    """State `s` owns the choices `first[s]:first[s + 1]`, and each outcome belongs to a `choice`.

    The successor `state_count` is worth nothing, and the one after it stands for a new start.
    `noise` is each choice's further variance. A state is valued under `policy`, a weight per
    choice, or else ε-greedily. A *table* has an *entry* per choice if `per_action`, or else per
    state.
    """

    first: Array
    owner: Array
    choice: Array
    probability: Array
    reward: Array
    successor: Array
    noise: Array
    start: Array
    discount: float
    per_action: bool
    policy: Array | None = None
    epsilon: float = 0.0

    @property
    def state_count(self) -> int:
        return len(self.first) - 1

    @property
    def is_greedy(self) -> bool:
        return self.policy is None and self.epsilon < 1

    def but(self, **changes: Any) -> "Learner":
        return replace(self, **changes)

    def per_choice(self, terms: Array) -> Array:
        """Each choice's mean of a number per outcome."""
        return np.bincount(self.choice, self.probability * terms, len(self.owner))

    def per_state(self, terms: Array) -> Array:
        return np.bincount(self.owner, terms, self.state_count)

    def following(self, values: Array) -> Array:
        """Each outcome's share of a number per state."""
        return np.asarray(np.append(values, [0, self.start @ values])[self.successor])

    def targets(self, values: Array) -> Array:
        return self.reward + self.discount * self.following(values)

    def backup(self, values: Array) -> Array:
        return self.per_choice(self.targets(values))

    def best(self, q: Array) -> Array:
        return reduce_rows(np.maximum, q, self.first, 0)

    def weights(self, q: Array) -> Array:
        """How much each choice counts towards the value of its state."""
        if self.policy is not None:
            return self.policy
        picks = first_marked(q == self.best(q)[self.owner], self.first)
        weights = self.epsilon * self.uniform if self.epsilon else np.zeros(len(q))
        weights[picks[picks >= 0]] += 1 - self.epsilon
        return weights

    @cached_property
    def uniform(self) -> Array:
        return np.asarray(1 / np.diff(self.first)[self.owner])

    def valued(self, q: Array) -> Array:
        if self.policy is None and not self.epsilon:
            return self.best(q)
        return self.per_state(self.weights(q) * q)

    def state_values(self, table: Array) -> Array:
        return self.valued(table) if self.per_action else table

    def action_values(self, table: Array) -> Array:
        return table if self.per_action else self.backup(table)

    def step(self, table: Array) -> Array:
        """Each entry's mean target."""
        q = self.backup(self.state_values(table))
        return q if self.per_action else self.valued(q)

    def limit(self, near: Array) -> Array | None:
        """The table that equals its own targets, by policy iteration; None if there is none."""
        values, size = self.state_values(near), np.abs(near).max(initial=0)
        for _ in range(_MOST_IMPROVEMENTS):
            q = self.backup(values)
            change = self.carried(self.valued(q) - values, self.weights(q))
            values = values + change
            if np.abs(change).max() <= _SETTLED * max(size, np.abs(values).max()):
                return self.backup(values) if self.per_action else values
        return None

    def carried(self, gains: Array, weights: Array) -> Array:
        """Each state's discounted total of a gain per state, along choices of these weights."""
        chances = weights[self.choice] * self.probability
        kept = np.flatnonzero(chances)
        sources, targets, size = self.owner[self.choice[kept]], self.successor[kept], len(gains)
        links = sources, np.minimum(targets, size), chances[kept], self.discount
        totals = expected_totals(gains, *links)
        restarts = np.bincount(sources, chances[kept] * (targets > size), size)
        reach = expected_totals(self.discount * restarts, *links)
        return np.asarray(
            totals + reach * (self.start @ totals) / max(1 - self.start @ reach, 1e-10)
        )

    def carried_to_entries(self, gains: Array, weights: Array) -> Array:
        """The same for a gain per entry."""
        if not self.per_action:
            return self.carried(gains, weights)
        return gains + self.inherited(self.carried(self.per_state(weights * gains), weights))

    def inherited(self, states: Array) -> Array:
        """Each choice's discounted mean of a number per state."""
        return self.discount * self.per_choice(self.following(states))

    def target_variance(self, table: Array) -> Array:
        """The variance of one sampled target of each entry."""
        q = self.action_values(table)
        weights, values = self.weights(q), self.state_values(table)
        targets = self.targets(values)
        spread = self.per_choice((targets - self.per_choice(targets)[self.choice]) ** 2)
        restarting = self.start @ (values - self.start @ values) ** 2 * self.discount**2
        spread += self.noise + restarting * self.per_choice(self.successor > self.state_count)
        picking = self.per_state(weights * (q - self.per_state(weights * q)[self.owner]) ** 2)
        if self.per_action:
            return spread + self.discount**2 * self.per_choice(self.following(picking))
        return self.per_state(weights * spread) + picking

    def reached(self, taken: Array, states: Array) -> Array:
        """These states, and all that the marked choices lead to from them."""
        reached = np.append(states, [True, True])
        while not reached[
            onward := self.successor[(taken & reached[self.owner])[self.choice]]
        ].all():
            reached[onward] = True
        return reached[:-2]

    def choices_of(self, entries: Array) -> Array:
        """Something per entry, for each choice."""
        return entries if self.per_action else np.asarray(entries[self.owner])

    def paid(self, extra: Array) -> "Learner":
        """With something added to each entry's targets."""
        return self.but(reward=self.reward + self.choices_of(extra)[self.choice])

    def settling_at(self, table: Array) -> "Learner":
        return self.paid(table - self.step(table))

    def cut(self, outcomes: Array, values: Array | float = 0.0) -> "Learner":
        """The marked outcomes bootstrap from these values in place of their successors'."""
        return self.but(
            reward=np.where(outcomes, self.reward + self.discount * values, self.reward),
            successor=np.where(outcomes, self.state_count, self.successor),
        )

    def restarted(self, outcomes: Array) -> "Learner":
        """The marked outcomes bootstrap from the next episode's first state."""
        return self.but(successor=np.where(outcomes, self.state_count + 1, self.successor))

    def pinned(self, entries: Array, table: Array) -> "Learner":
        """The marked entries keep the values that they have in the table."""
        choices = self.choices_of(entries)
        outcomes = choices[self.choice]
        return self.but(
            reward=np.where(outcomes, self.choices_of(table)[self.choice], self.reward),
            successor=np.where(outcomes, self.state_count, self.successor),
            noise=np.where(choices, 0, self.noise),
        )

    def mixed(self, other: "Learner", shares: Array) -> "Learner":
        """A share of the updates in each state go as they do for a learner of the same shape."""
        share = shares[self.owner[self.choice]]

        def paired(own: Array, others: Array) -> Array:
            return np.column_stack([own, others]).ravel()

        return self.but(
            choice=np.repeat(self.choice, 2),
            probability=paired(self.probability * (1 - share), other.probability * share),
            reward=paired(self.reward, other.reward),
            successor=paired(self.successor, other.successor),
        )
