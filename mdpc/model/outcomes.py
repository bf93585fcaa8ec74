"""The joint law of next state, reward and ending, which Dynamics reduces to a mean reward.

An `end` may leave a state that the model does not hold. Such states are numbered on from the
model's own, so a *successor* here is a position, or the state count plus a row of `Law.left`.
`ended` marks an `end` only: a terminal successor and the horizon also terminate an episode.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mdpc.base.numbers.derived import Number
from mdpc.model.dynamics import Dynamics
from mdpc.model.graph import INDEX, entries_of_rows, offsets, reduce_rows, row_of_entries
from mdpc.model.numbers import Numbers
from mdpc.model.states import StateSpace, Variable
from mdpc.native.kernels import Array

_FIRST_BATCH, _OUTCOMES_PER_BATCH = 64, 1_000_000


class Noise(NamedTuple):
    """A sum of independent draws with mean 0: one normal, and a uniform one of each width."""

    variance: Number = 0
    widths: tuple[Number, ...] = ()


NO_NOISE = Noise()


class Outcome(NamedTuple):
    """One outcome of a choice, in exact numbers. What is paid is the reward plus the noise."""

    probability: Number
    successor: int
    reward: Number
    ended: bool
    noise: Noise = NO_NOISE


class Outcomes(NamedTuple):
    """In floats: row `i` has the outcomes `first[i]:first[i + 1]`.

    An outcome's `spread` is its normal noise's standard deviation and then its uniform widths;
    there are no columns if nothing is noisy. A reward may be off by a few roundings.
    """

    first: Array
    probability: Array
    successor: Array
    reward: Array
    ended: Array
    spread: Array

    @classmethod
    def joined(cls, parts: Sequence["Outcomes"]) -> "Outcomes":
        width = max(part.spread.shape[1] for part in parts)
        padded = [np.pad(x.spread, ((0, 0), (0, width - x.spread.shape[1]))) for x in parts]
        first = offsets(np.concatenate([np.diff(part.first) for part in parts]))
        columns = zip(*(part[1:-1] for part in parts), strict=True)
        return cls._make([first, *map(np.concatenate, [*columns, padded])])

    def rows(self, rows: Array) -> "Outcomes":
        first, entries = entries_of_rows(self.first, rows)
        return Outcomes(first, *(column[entries] for column in self[1:]))

    def noise_variance(self) -> Array:
        squares = self.spread**2
        return np.asarray(squares[:, :1].sum(axis=1) + squares[:, 1:].sum(axis=1) / 12)

    def mean(self, values: Array) -> Array:
        """Each row's expectation of a value per outcome."""
        return reduce_rows(np.add, self.probability * values, self.first, 0)

    def variance(self, values: Array) -> Array:
        """Each row's variance of a value per outcome plus the noise; exactly 0 if it is sure."""
        rows = row_of_entries(self.first)
        shifted = values - values[self.first[rows]]
        return self.mean((shifted - self.mean(shifted)[rows]) ** 2 + self.noise_variance())


class ExactOutcomes(NamedTuple):
    """As `Outcomes`, in exact numbers. Outcome `i` has the noise `noises[noise[i]]`."""

    first: Array
    probability: Array
    successor: Array
    reward: Array
    ended: Array
    noises: Sequence[Noise]
    noise: Array


class Draws(NamedTuple):
    """One sampled outcome for each of several choices. The rewards include their noise."""

    successor: Array
    reward: Array
    ended: Array


class Feature(NamedTuple):
    """One scalar that an agent observes, with its value for every successor.

    Where that is no integer, `values` holds its rank and `levels` the float that each rank shows.
    """

    variable: Variable
    values: Array
    levels: Array | None = None


class Law(ABC):
    """The distribution of next state, reward and ending for each choice. Nothing is computed before
    it is asked for."""

    choice_count: int

    @property
    @abstractmethod
    def left(self) -> Array:
        """The packed states that only an `end` reaches."""

    @property
    def observed(self) -> Sequence[Feature]:
        """What an agent sees in place of the state; empty if it sees the state itself."""
        return ()

    @property
    @abstractmethod
    def table(self) -> Outcomes | None:
        """A row for every choice, unless that would be far larger than the model."""

    @abstractmethod
    def exact_table(self) -> ExactOutcomes:
        """A row for every choice. Ask only if there is a `table`."""

    @abstractmethod
    def of(self, choice: int) -> list[Outcome]:
        """The exact outcomes of one choice."""

    @abstractmethod
    def rows(self, choices: Array) -> Outcomes:
        """A row for each of these choices."""

    @property
    def has_random_measures(self) -> bool:
        """Whether what a choice adds to some measure may depend on its outcome."""
        return False

    def measured_table(self) -> tuple[Outcomes, Array] | None:
        """As `table`, but outcomes that add different amounts to the measures are kept apart. Also
        gives those amounts, shape (outcomes, measures). None if only the means are known."""
        return None

    def walk(self, choices: Array, generator: "np.random.Generator") -> Draws:
        """Sample each choice once. This is for a law with no table; a table is quicker."""
        drawn = []
        for _, rows in self.batches(choices):
            totals = np.append(0, np.cumsum(rows.probability))
            levels = totals[rows.first[:-1]] + generator.random(len(rows.first) - 1)
            at = np.minimum(np.searchsorted(totals, levels, side="right"), rows.first[1:]) - 1
            reward = with_noise(rows.reward[at], rows.spread[at], generator)
            drawn.append(Draws(rows.successor[at], reward, rows.ended[at]))
        return Draws(*map(np.concatenate, zip(*drawn, strict=True)))

    def batches(self, choices: Array | None = None) -> Iterator[tuple[Array, Outcomes]]:
        """These choices, or all, with their rows, in order and in pieces of bounded size."""
        return in_batches(np.arange(self.choice_count) if choices is None else choices, self.rows)

    def target_variance(self, future: Array | None = None) -> Array:
        """Each choice's variance of reward + future[next state], with no future after an `end`.

        `future` is by position and already discounted. Without it, this is the reward's variance.
        """
        variance = np.empty(self.choice_count)
        for choices, rows in self.batches():
            target = rows.reward
            if future is not None:
                target = target + np.where(rows.ended, 0, future.take(rows.successor, mode="clip"))
            variance[choices] = rows.variance(target)
        return variance


class ListedLaw(Law):
    """From plain arrays: choice `c` has the outcomes `first[c]:first[c + 1]`.

    `noise` is a list of the distinct noises, with each outcome's place in it.
    """

    def __init__(
        self,
        states: StateSpace,
        first: Array,
        probability: Numbers,
        successor: Array,
        reward: Numbers,
        ended: Array,
        noise: tuple[Sequence[Noise], Array] | None = None,
        left: Array | None = None,
        observed: Sequence[Feature] = (),
    ) -> None:
        self.choice_count = len(first) - 1
        self._left, self._observed = states.words[:0] if left is None else left, observed
        self._first, self._successor = (x.astype(INDEX, copy=False) for x in (first, successor))
        self._probability, self._reward = probability, reward
        self._ended = ended.astype(bool, copy=False)
        self._noises: Sequence[Noise] = noise[0] if noise else [NO_NOISE]
        self._noise: Array = noise[1] if noise else np.zeros(len(successor), np.uint8)

    @classmethod
    def from_dynamics(cls, states: StateSpace, dynamics: Dynamics) -> "ListedLaw":
        """The law in which every branch pays its choice's mean reward, and an ending stays put."""
        graph = dynamics.graph
        choices, successor = row_of_entries(graph.first_branch), graph.successor
        ended = successor == graph.state_count
        if ended.any():
            successor = np.where(ended, graph.owners()[choices], successor)
        reward = dynamics.reward.take(choices)
        return cls(states, graph.first_branch, dynamics.probability, successor, reward, ended)

    @property
    def left(self) -> Array:
        return self._left

    @property
    def observed(self) -> Sequence[Feature]:
        return self._observed

    @cached_property
    def table(self) -> Outcomes:
        probability, reward = self._probability.rounded.values, self._reward.rounded.values
        spread = spreads(self._noises, self._noise)
        return Outcomes(self._first, probability, self._successor, reward, self._ended, spread)

    def exact_table(self) -> ExactOutcomes:
        columns = self._probability.exact, self._successor, self._reward.exact, self._ended
        return ExactOutcomes(self._first, *columns, self._noises, self._noise)

    def of(self, choice: int) -> list[Outcome]:
        at = np.arange(self._first[choice], self._first[choice + 1])
        return list(
            map(
                Outcome,
                self._probability.exact_at(at),
                self._successor[at].tolist(),
                self._reward.exact_at(at),
                self._ended[at].tolist(),
                [self._noises[code] for code in self._noise[at]],
            )
        )

    def rows(self, choices: Array) -> Outcomes:
        return self.table.rows(choices)


def in_batches(
    choices: Array, rows_of: Callable[[Array], Outcomes]
) -> Iterator[tuple[Array, Outcomes]]:
    """Batches of choices with their rows, sized adaptively to about a million outcomes each."""
    done, size = 0, _FIRST_BATCH
    while done < len(choices):
        batch = choices[done : done + size]
        yield batch, (rows := rows_of(batch))
        done += size
        size = max(1, min(16 * size, size * _OUTCOMES_PER_BATCH // len(rows.successor)))


def spreads(noises: Sequence[Noise], codes: Array) -> Array:
    """`Outcomes.spread` for outcomes that have these places in a list of noises."""
    rows = [[float(noise.variance) ** 0.5, *map(float, noise.widths)] for noise in noises]
    width = max((len(row) for row in rows if any(row)), default=0)
    if width == 0:
        return np.empty((len(codes), 0))
    return np.array([(row + [0.0] * width)[:width] for row in rows])[codes]


def with_noise(reward: Array, spread: Array, generator: "np.random.Generator") -> Array:
    """Each reward plus one draw of the noise in its row of spreads."""
    count, width = spread.shape
    if width == 0:
        return reward
    uniform = spread[:, 1:] * (generator.random((count, width - 1)) - 0.5)
    normal = spread[:, 0] * generator.standard_normal(count)
    return np.asarray(reward + normal + uniform.sum(axis=1))
