"""The mean and the variance of a right learner's TD targets: the Bellman operator in floats."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mdpc.base.numbers.numerals import EPSILON
from mdpc.model.graph import INDEX, first_marked, offsets
from mdpc.native.kernels import Array
from mdpc.solvers.float_model import NO_ERRORS, FloatModel
from mdpc.solvers.guess.guesser import Guesser
from mdpc.solvers.request import Accuracy

_LARGEST_FACTORED, _SMALLEST_SPARSE, _MOST_SPARSE_LINKS = 1_000, 200, 8
# Keeps a loop that never ends solvable: a free one totals 0, and a paying one something huge.
_LEAK = 1e-10
_TOLERANCE, _ROUNDS = 1e-4, 30


@dataclass(frozen=True, eq=False)
class ExpectedUpdate:
    """A *table* has an *entry* for each choice if `per_action` (Q), or else for each state (V).

    State `s` owns the choices `first[s]:first[s + 1]`. `owner` and `noise`, the variance of a
    reward about its outcome's mean, have shape (choices,). `choice`, `probability`, `reward` and
    `successor` have shape (outcomes,), and the successor `state_count` ends the episode. `start`
    has shape (states,). A state is valued under `policy`, a probability for each choice, or else
    ε-greedily.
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

    @cached_property
    def uniform(self) -> Array:
        """The uniform policy."""
        return np.asarray(1 / np.diff(self.first)[self.owner])

    @cached_property
    def _acting(self) -> tuple[Array, Array]:
        states = np.flatnonzero(np.diff(self.first))
        return states, self.first[states].astype(np.intp)

    def with_policy(self, policy: Array | None, epsilon: float = 0.0) -> "ExpectedUpdate":
        return replace(self, policy=policy, epsilon=epsilon)

    def per_choice(self, terms: Array) -> Array:
        """Each choice's expectation of a number per outcome."""
        return np.bincount(self.choice, self.probability * terms, len(self.owner))

    def per_state(self, terms: Array) -> Array:
        """Each state's sum of a number per choice."""
        return np.bincount(self.owner, terms, self.state_count)

    def best(self, q: Array) -> Array:
        """Each state's maximum of a number per choice, or 0 if it is terminal."""
        largest, (states, first) = np.zeros(self.state_count), self._acting
        largest[states] = np.maximum.reduceat(q, first)
        return largest

    def following(self, values: Array) -> Array:
        """A number per state, at each outcome's successor; 0 after the end."""
        return np.asarray(np.concatenate([values, [0.0]])[self.successor])

    def inherited(self, values: Array) -> Array:
        """γP applied to a number per state."""
        return self.discount * self.per_choice(self.following(values))

    def targets(self, values: Array) -> Array:
        return self.reward + self.discount * self.following(values)

    def backup(self, values: Array) -> Array:
        return self.per_choice(self.targets(values))

    def greedy(self, q: Array) -> Array:
        """Marks each state's first best choice."""
        picks, marked = (
            first_marked(q == self.best(q)[self.owner], self.first),
            np.zeros(len(q), bool),
        )
        marked[picks[picks >= 0]] = True
        return marked

    def weights(self, q: Array) -> Array:
        """The probability of each choice under the policy that values the states."""
        if self.policy is not None:
            return self.policy
        return np.asarray(self.epsilon * self.uniform + (1 - self.epsilon) * self.greedy(q))

    def valued(self, q: Array) -> Array:
        if self.policy is not None:
            return self.per_state(self.policy * q)
        if not self.epsilon:
            return self.best(q)
        return (1 - self.epsilon) * self.best(q) + self.epsilon * self.per_state(self.uniform * q)

    def state_values(self, table: Array) -> Array:
        return self.valued(table) if self.per_action else table

    def action_values(self, table: Array) -> Array:
        return table if self.per_action else self.backup(table)

    def choices_of(self, entries: Array) -> Array:
        """Something per entry, for each choice."""
        return entries if self.per_action else np.asarray(entries[self.owner])

    def step(self, table: Array) -> Array:
        """Each entry's mean target."""
        q = self.backup(self.state_values(table))
        return q if self.per_action else self.valued(q)

    def target_variance(self, table: Array, outcome_variance: Array | None = None) -> Array:
        """The variance of one sampled target of each entry, from the outcome (which may be given
        for each choice) and from the sampled action."""
        q = self.action_values(table)
        if outcome_variance is None:
            targets = self.targets(self.state_values(table))
            deviations = targets - self.per_choice(targets)[self.choice]
            outcome_variance = self.per_choice(deviations**2) + self.noise
        weights = self.weights(q)
        by_action = self.per_state(weights * (q - self.per_state(weights * q)[self.owner]) ** 2)
        if self.per_action:
            return np.asarray(outcome_variance + self.discount * self.inherited(by_action))
        return self.per_state(weights * outcome_variance) + by_action

    def nearby_variance(self, own: Array, weights: Array, steps: int) -> Array:
        """Each entry's own variance plus that of its successors over a few steps, taken as
        independent."""
        total, squares = own, self.discount**2 * self.probability
        for _ in range(steps):
            states = self.per_state(weights**2 * total) if self.per_action else total
            passed = self.per_choice(squares * self.following(states))
            total = own + (passed if self.per_action else self.per_state(weights**2 * passed))
        return total

    def accumulated(self, gains: Array, weights: Array) -> Array:
        """Each state's expected discounted total of a gain per state, under a policy."""
        chances = weights[self.choice] * self.probability
        kept = np.flatnonzero(chances)
        sources = self.owner[self.choice[kept]]
        return expected_totals(gains, sources, self.successor[kept], chances[kept], self.discount)

    def reached(self, taken: Array, states: Array) -> Array:
        """The marked states, and all that the marked choices lead to from them."""
        reached = np.append(states, True)
        while not reached[
            onward := self.successor[(taken & reached[self.owner])[self.choice]]
        ].all():
            reached[onward] = True
        return reached[:-1]

    def pinned(self, entries: Array, table: Array) -> "ExpectedUpdate":
        """The update that keeps the marked entries at their values in the table."""
        choices = self.choices_of(entries)
        outcomes = choices[self.choice]
        return replace(
            self,
            reward=np.where(outcomes, self.choices_of(table)[self.choice], self.reward),
            successor=np.where(outcomes, self.state_count, self.successor),
            noise=np.where(choices, 0, self.noise),
        )


def expected_totals(
    gains: Array, sources: Array, targets: Array, chances: Array, discount: float
) -> Array:
    """Solves x = gains + γPx in floats, with nothing proved. P is given by its entries, sorted by
    source. The probability that a row lacks ends the chain, as does the target `len(gains)`."""
    size, leak = len(gains), 1 - discount or _LEAK
    if not gains.any() or leak >= 1:
        return gains.copy()
    is_linked = np.zeros(size + 1, bool)
    is_linked[sources[targets < size]] = True
    if is_linked.sum() <= _LARGEST_FACTORED:
        totals, rank = np.append(gains, 0), np.cumsum(is_linked) - 1
        is_inner, weights = is_linked[targets], (1 - leak) * chances
        totals += np.bincount(sources, weights * totals[targets] * ~is_inner, size + 1)
        is_inner &= weights > 0
        rows, columns = rank[sources[is_inner]], rank[targets[is_inner]]
        totals[is_linked] = _factored(totals[is_linked], rows, columns, weights[is_inner])
        return totals[:-1]
    first = offsets(np.bincount(sources, minlength=size))
    rest = np.maximum(1 - np.bincount(sources, chances, size), 0)
    each, ends = np.arange(size + 1, dtype=INDEX), first[1:].astype(np.intp)
    chain = FloatModel(
        each,
        first + each,
        np.insert(targets, ends, size).astype(INDEX),
        np.insert(chances, ends, rest),
        gains,
        NO_ERRORS,
        1 - leak,
        leak,
        EPSILON,
    )
    accuracy = Accuracy(_TOLERANCE, True, np.zeros(0, np.intp), np.zeros(0))
    return Guesser(chain, accuracy, False, _ROUNDS).guess().values


def _factored(gains: Array, rows: Array, columns: Array, weights: Array) -> Array:
    count = len(gains)
    if count < _SMALLEST_SPARSE or len(rows) > _MOST_SPARSE_LINKS * count:
        matrix = np.bincount(rows * count + columns, weights, count * count).reshape(count, count)
        return np.asarray(np.linalg.solve(np.eye(count) - matrix, gains))
    from scipy import sparse
    from scipy.sparse.linalg import spsolve

    links = sparse.csc_array((weights, (rows, columns)), shape=(count, count))
    return np.asarray(spsolve(sparse.eye_array(count, format="csc") - links, gains))
