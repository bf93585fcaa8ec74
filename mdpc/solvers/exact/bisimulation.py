"""Probabilistic bisimulation (Larsen and Skou, 1991): states that behave alike share their exact
work.

A model of 100,000 states often has only hundreds of distinct values. All three methods merge only
states whose values are equal, but need not find all of those.

`SignatureClasses` groups states for a single backup, and `chain_quotient` merges the SCCs of a
Markov chain in topological order. Both compare numbers by identity, which native code can do: equal
ones are mostly one object, and otherwise only time is lost. `lump` refines a partition of a dense
chain.
"""

import math
from typing import NamedTuple

import numpy as np

from mdpc.model.dynamics import Dynamics
from mdpc.model.graph import INDEX, Graph, offsets
from mdpc.native.interning import (
    FEW,
    EqualItems,
    InternTable,
    as_words,
    enter,
    equal_rows,
    next_word,
    number_of,
)
from mdpc.native.kernels import Array, helper, kernel
from mdpc.solvers.bellman_operator import BellmanOperator
from mdpc.solvers.graph.structure import Structure, grouped

_LEAST_BRANCHES, _LEAST_PER_STATE = 50_000, 16
_MOST_ROUNDS = 40


class Quotient(NamedTuple):
    """The model of one representative of each class. State `s` is in class `place[s]`."""

    terms: BellmanOperator
    place: Array


class _Equations(NamedTuple):
    """Each state's Bellman equation. States of one `shape` have the same rewards and probabilities,
    and differ only in `successor[first[s]:first[s + 1]]`."""

    shape: Array
    first: Array
    successor: Array

    @classmethod
    def of(cls, terms: BellmanOperator) -> "_Equations | None":
        graph, size = terms.graph, terms.graph.state_count
        if len(graph.successor) < FEW:
            return None
        register = InternTable.with_room(size, 2 * graph.choice_count + len(graph.successor))
        shapes = EqualItems.with_room(size)
        _number_shapes(graph, as_words(terms.probability), as_words(terms.reward), register, shapes)
        return cls(shapes.place, graph.first_branch[graph.first_choice], graph.successor)

    def register(self) -> InternTable:
        return InternTable.with_room(len(self.shape), len(self.shape) + len(self.successor))


class SignatureClasses:
    """Groups states by their signature: rewards, probabilities and successors' values. It stops
    trying once most states differ."""

    def __init__(self, terms: BellmanOperator) -> None:
        self._terms, self._equations = terms, _Equations.of(terms)

    def given(self, values: Array) -> Quotient | None:
        """One state for each signature, whose successors still index `values`. None if that saves
        little."""
        if self._equations is None:
            return None
        size = self._terms.graph.state_count
        register, found = self._equations.register(), EqualItems.with_room(size)
        _number_states(self._equations, np.append(as_words(values), id(0)), register, found)
        if 2 * register.size[0] > size:
            self._equations = None
            return None
        return Quotient(self._terms.of_states(found.leaders[: register.size[0]]), found.place)


def chain_quotient(chain: BellmanOperator) -> Quotient | None:
    """A smaller chain with the same values, or None for a tiny one. States that are surely worth 0
    become its end."""
    if (equations := _Equations.of(chain)) is None:
        return None
    graph, size = chain.graph, chain.graph.state_count
    components = grouped(np.arange(size), Structure(graph).components().number)
    is_unpaid = graph.is_terminal()
    is_unpaid[~is_unpaid] = as_words(chain.reward) == id(0)
    found, first_places = EqualItems.with_room(size + 1), np.empty(size, np.int64)
    found.place[size] = size
    work = equations.register(), first_places
    count = _merge(equations, is_unpaid, bool(chain.discount == 1), components, work, found)
    place = np.minimum(found.place, count).astype(INDEX)
    kept = chain.of_states(found.leaders[:count])
    short = kept.graph._replace(successor=place[kept.graph.successor])
    return Quotient(kept._replace(graph=short), place[:-1])


@kernel
def _number_shapes(
    graph: Graph, probability: Array, reward: Array, register: InternTable, found: EqualItems
) -> None:
    (first_choice, first_branch, _), words = graph, register.words
    for state in range(len(found.place)):
        end = next_word(register)
        for choice in range(first_choice[state], first_choice[state + 1]):
            low, high = first_branch[choice], first_branch[choice + 1]
            words[end], words[end + 1] = reward[choice], high - low
            end += 2
            for branch in range(low, high):
                words[end] = probability[branch]
                end += 1
        enter(register, end, state, found)


@kernel
def _number_states(
    equations: _Equations, values: Array, register: InternTable, found: EqualItems
) -> None:
    for state in range(len(found.place)):
        end = _write(equations, state, values, register.words, next_word(register))
        enter(register, end, state, found)


@kernel
def _merge(
    equations: _Equations,
    is_unpaid: Array,
    is_undiscounted: bool,
    components: tuple[Array, Array],
    work: tuple[InternTable, Array],
    found: EqualItems,
) -> int:
    """Visit the SCCs in reverse topological order, and keep each whose equations are new. Returns
    the number of states kept."""
    (order, first_member), (register, first_places), (leaders, place) = components, work, found
    count = 0
    for component in range(len(first_member) - 1):
        low, high = np.int64(first_member[component]), np.int64(first_member[component + 1])
        # Until its states have places, they are the system's unknowns.
        for at in range(low, high):
            place[order[at]] = low - at - 1
        if high - low == 1 and is_unpaid[order[low]]:
            target = _only_successor(equations, order[low], place)
            if target == place[-1] or (target >= 0 and is_undiscounted):
                place[order[low]] = target
                continue
        end, known = next_word(register), register.size[0]
        for at in range(low, high):
            end = _write(equations, order[at], place, register.words, end)
        number = number_of(register, end)
        if number == known:
            first_places[number] = count
            for at in range(low, high):
                leaders[count] = order[at]
                count += 1
        for at in range(low, high):
            place[order[at]] = first_places[number] + at - low
    return count


@helper
def _only_successor(equations: _Equations, state: int, place: Array) -> int:
    """The class of all of a state's successors (the end's if it is terminal), or -1 if they
    differ."""
    _, first, successor = equations
    low, high = first[state], first[state + 1]
    target: int = place[successor[low]] if low < high else place[-1]
    for branch in range(low, high):
        if place[successor[branch]] != target:
            return -1
    return target


@helper
def _write(equations: _Equations, state: int, values: Array, words: Array, end: int) -> int:
    shape, first, successor = equations
    words[end] = shape[state]
    for branch in range(first[state], first[state + 1]):
        end += 1
        words[end] = values[successor[branch]]
    return end + 1


class LumpedChain(NamedTuple):
    """State `s` has become `place[s]`, which has the same value at every discount."""

    dynamics: Dynamics
    place: Array


def lump(chain: Dynamics) -> LumpedChain | None:
    """The coarsest lumping of a dense Markov chain, or None unless it at least halves the states.

    Classes are split by a hash of their transition probabilities until none splits, and the result
    is then checked exactly. That pays because exact elimination takes cubic time on a dense chain.
    """
    graph, size = chain.graph, chain.graph.state_count
    is_dense = len(graph.successor) >= max(_LEAST_BRANCHES, _LEAST_PER_STATE * size)
    if not is_dense or np.diff(graph.first_choice).max() > 1:
        return None
    if (weights := _as_integers(chain.probability.exact)) is None:
        return None
    from scipy.sparse import csr_array

    # The end is one more state, with no branches.
    first = np.append(graph.first_branch[graph.first_choice], len(weights))
    matrix = csr_array((weights, graph.successor, first), shape=(size + 1, size + 1))
    acts, kinds = ~graph.is_terminal(), np.zeros(size + 1, np.uint64)
    kinds[:-1][acts], kinds[-1] = _numbered(chain.reward.exact) + 2, 1
    place: Array = kinds
    generator, count = np.random.default_rng(0), 0
    for _ in range(_MOST_ROUNDS):
        _, leaders, place = np.unique(place, return_index=True, return_inverse=True)
        if 2 * len(leaders) > size:
            return None
        if len(leaders) == count:
            break
        count = len(leaders)
        own, onward = generator.integers(2**64, size=(2, count), dtype=np.uint64)
        place = own[place] + matrix @ onward[place]
    else:
        return None
    membership = csr_array((np.ones(size + 1, np.uint64), (np.arange(size + 1), place)))
    flows = matrix @ membership
    if (flows != flows[leaders[place]]).nnz or (kinds != kinds[leaders[place]]).any():
        return None
    kept = np.zeros(size + 1, bool)
    kept[leaders] = True
    place = offsets(kept)[leaders[place]]
    choices = graph.first_choice[:-1][kept[:-1] & acts]
    return LumpedChain(chain.select(offsets(acts[kept[:-1]]), choices, place), place[:-1])


def _as_integers(probabilities: Array) -> Array | None:
    """Over their common denominator, if that fits in a word. Equal ones are mostly one object."""
    examples, codes = equal_rows(probabilities)
    denominator = 1
    for probability in probabilities[examples]:
        if (denominator := math.lcm(denominator, int(probability.denominator))) >= 2**63:
            return None
    return np.array([int(x * denominator) for x in probabilities[examples]], np.uint64)[codes]


def _numbered(numbers: Array) -> Array:
    known: dict[tuple[int, int], int] = {}
    pairs = ((int(x.numerator), int(x.denominator)) for x in numbers)
    return np.array([known.setdefault(pair, len(known)) for pair in pairs], np.uint64)
