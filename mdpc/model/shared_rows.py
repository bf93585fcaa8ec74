"""Dynamics in which many choices have the same outcomes, which are stored once.

A choice pays a reward and leads to a *row*: a post-decision state (Powell, 2011, chapter 4). A row
leads through a chain of draws, each of them shared as well, to the next state. So the expectation
of a value vector costs one term for each outcome of each distinct draw.

The solvers for a discount or a horizon use this form. To all other code the model is ordinary
`Dynamics`, whose branches are listed when they are first read.
"""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mdpc.model.graph import Graph
from mdpc.model.numbers import Numbers, Rounded
from mdpc.native.kernels import Array

if TYPE_CHECKING:
    from mdpc.model.dynamics import Dynamics

# An error of x EPSILONs has the code: the biased exponent of x, less this. The code's entry in
# REWARD_ERRORS is over twice that error. Code 0 is no error, and 255 is no bound.
ERROR_EXPONENT_SHIFT = 1023 - 150
REWARD_ERRORS = np.array([0, *2.0 ** (np.arange(1, 255) - 150 + 2 - 52), np.inf])
FEW_BRANCHES, VAST_BRANCHES = 400_000, 400_000_000


class Product(NamedTuple):
    """Draws that pair each of some lists of successors with each of some lists of probabilities.
    Their means are `values[successors] @ probabilities`, and take the places from `place` on."""

    place: int
    successors: Array
    probabilities: Array


class Sums(NamedTuple):
    """Other draws. Number `i` takes `place + i`, and has `length[i]` outcomes: its successors from
    `first[i]` on, and its probabilities from `first_probability[i]` on."""

    place: int
    first: Array
    first_probability: Array
    length: Array
    successor: Array
    probability: Array


class Draws(NamedTuple):
    """All that follows the decisions, as a way to fill in a vector of `size` means.

    Attributes:
        stages: Each reads only earlier places. The first places are the states' and the end's.
        of_rows: The place of each row.
        reward: What each place pays on average before the next draw, if any pays.
        rounding: Bounds the error of a mean, as a share of the mean of the magnitudes.
        least_probability: Bounds the probability of a path from below, but may have underflowed.
        typical_length: An estimate of the number of successors of a row.
        choice_count: Of the whole model, all of which has to be listed for any part of it.
        can_end: Whether some outcome ends the episode.
    """

    size: int
    stages: tuple[Product | Sums, ...]
    of_rows: Array
    reward: Rounded | None
    rounding: float
    least_probability: float
    typical_length: float
    choice_count: int
    can_end: bool

    @property
    def listed_size(self) -> float:
        """An estimate of the whole model's branches."""
        return self.choice_count * self.typical_length


class SharedRows(NamedTuple):
    """Each choice has a `row`, and a `reward` before it. That is off by at most half of its
    `REWARD_ERRORS[error_code]`, which is also at least 2 EPSILON of its magnitude."""

    first_choice: Array
    row: Array
    reward: Array
    error_code: Array
    draws: Draws

    @property
    def is_vast(self) -> bool:
        """Whether a job that can do without listing the branches should."""
        return self.draws.listed_size > VAST_BRANCHES

    def is_worth_using(self) -> bool:
        """A small model is better listed, since its sweeps then need no calls from Python. And each
        reward must have an error bound in range, which makes it far too small to overflow a sum."""
        if self.draws.listed_size <= FEW_BRANCHES:
            return False
        after, most = self.draws.reward, REWARD_ERRORS[-2]
        is_coded = REWARD_ERRORS[self.error_code.max(initial=0)] <= most
        return bool(is_coded and (after is None or after.errors().max() <= most))

    def select(self, first_choice: Array, choices: Array) -> "SharedRows":
        columns = self.row[choices], self.reward[choices], self.error_code[choices]
        return SharedRows(first_choice, *columns, self.draws)


class Expansion:
    """Lists every branch on first use, by calling `expand`."""

    def __init__(self, expand: "Callable[[], Dynamics]", is_rational: bool) -> None:
        self._expand, self.is_rational = expand, is_rational

    @cached_property
    def listed(self) -> "Dynamics":
        return self._expand()

    def __reduce__(self) -> tuple[object, ...]:
        return Expansion, (self._expand, self.is_rational)

    def dynamics(self, shared: SharedRows) -> "Dynamics":
        from mdpc.model.dynamics import Dynamics

        reward = _Deferred(self, "reward")
        reward.size = len(shared.row)
        graph = SharedGraph(shared, self, _Deferred(self, "probability"), reward)
        return Dynamics(graph, *graph.numbers)

    def select(self, first_choice: Array, choices: Array) -> "Expansion":
        return Expansion(partial(self._selected, first_choice, choices), self.is_rational)

    def _selected(self, first_choice: Array, choices: Array) -> "Dynamics":
        return self.listed.select(first_choice, choices)


class _Deferred(Numbers):
    def __init__(self, expansion: Expansion, name: str) -> None:
        self._expansion, self._name, self.is_rational = expansion, name, expansion.is_rational
        self.exact_at, self._floats = self._exact_at, self._all_floats

    @property
    def _numbers(self) -> Numbers:
        numbers: Numbers = getattr(self._expansion.listed, self._name)
        return numbers

    @cached_property
    def size(self) -> int:  # type: ignore[override]
        return self._numbers.size

    def _exact_at(self, places: Array) -> Array:
        return self._numbers.exact_at(places)

    def _all_floats(self) -> Rounded:
        return self._numbers.rounded_unkept()


class SharedGraph(Graph):
    """A graph whose branches are listed on first use. `shared` stands for it together with the
    probabilities and rewards in `numbers`."""

    shared: SharedRows
    expansion: Expansion
    numbers: tuple[Numbers, Numbers]

    def __new__(
        cls, shared: SharedRows, expansion: Expansion, probability: Numbers, reward: Numbers
    ) -> "SharedGraph":
        graph = tuple.__new__(cls, (shared.first_choice, None, None))
        graph.shared, graph.expansion, graph.numbers = shared, expansion, (probability, reward)
        return graph

    def __reduce__(self) -> tuple[object, ...]:
        return SharedGraph, (self.shared, self.expansion, *self.numbers)

    @property
    def first_branch(self) -> Array:
        return self.expansion.listed.graph.first_branch

    @property
    def successor(self) -> Array:
        return self.expansion.listed.graph.successor

    @property
    def choice_count(self) -> int:
        return len(self.shared.row)

    def has_end(self) -> bool:
        return self.shared.draws.can_end and super().has_end()

    def __iter__(self) -> Iterator[Array]:
        return iter(self.expansion.listed.graph)

    def __getitem__(self, at: int) -> Array:  # type: ignore[override]
        return self.expansion.listed.graph[at]

    def _replace(self, **changes: Array) -> Graph:  # type: ignore[override]
        return self.expansion.listed.graph._replace(**changes)
