"""Finds the states whose equations are the same, so that their fractions are worked out once.

A model of 100,000 states often has only hundreds of different values. Numbers are compared by
identity, which native code can do: equal ones are mostly one object, and if not, only time is lost.
"""

from typing import NamedTuple

import numpy as np

from mdpc.model.graph import INDEX, Graph
from mdpc.native.interning import (
    FEW,
    EqualItems,
    InternTable,
    as_words,
    enter,
    next_word,
    number_of,
)
from mdpc.native.kernels import Array, helper, kernel
from mdpc.solvers.bellman_operator import Terms
from mdpc.solvers.graph.structure import Structure, grouped


class Merged(NamedTuple):
    """State `s` has become `place[s]`."""

    terms: Terms
    place: Array


class _Equations(NamedTuple):
    """States of one shape differ only in `successor[first[s]:first[s + 1]]`."""

    shape: Array
    first: Array
    successor: Array

    @classmethod
    def of(cls, terms: Terms) -> "_Equations | None":
        graph, size = terms.graph, terms.graph.state_count
        if len(graph.successor) < FEW:
            return None
        register = InternTable.with_room(size, 2 * graph.choice_count + len(graph.successor))
        shapes = EqualItems.with_room(size)
        _number_shapes(graph, as_words(terms.probability), as_words(terms.reward), register, shapes)
        return cls(shapes.place, graph.first_branch[graph.first_choice], graph.successor)

    def register(self) -> InternTable:
        return InternTable.with_room(len(self.shape), len(self.shape) + len(self.successor))


class Likeness:
    """For backing up values again and again. It gives up once most states differ."""

    def __init__(self, terms: Terms) -> None:
        self._terms, self._equations = terms, _Equations.of(terms)

    def given(self, values: Array) -> Merged | None:
        """One of each kind of state, still with its old successors, which index `values`."""
        if self._equations is None:
            return None
        size = self._terms.graph.state_count
        register, found = self._equations.register(), EqualItems.with_room(size)
        _number_states(self._equations, np.append(as_words(values), id(0)), register, found)
        if 2 * register.size[0] > size:
            self._equations = None
            return None
        return Merged(self._terms.of_states(found.leaders[: register.size[0]]), found.place)


def merged_chain(chain: Terms) -> Merged | None:
    """A shorter chain with the same values. States that are surely worth 0 become its end."""
    if (equations := _Equations.of(chain)) is None:
        return None
    graph, size = chain.graph, chain.graph.state_count
    components = grouped(np.arange(size), Structure(graph).components().number)
    is_unpaid = graph.is_terminal()
    is_unpaid[~is_unpaid] = as_words(chain.reward) == id(0)
    found, homes = EqualItems.with_room(size + 1), np.empty(size, np.int64)
    found.place[size] = size
    work = equations.register(), homes
    count = _merge(equations, is_unpaid, bool(chain.discount == 1), components, work, found)
    place = np.minimum(found.place, count).astype(INDEX)
    kept = chain.of_states(found.leaders[:count])
    short = kept.graph._replace(successor=place[kept.graph.successor])
    return Merged(kept._replace(graph=short), place[:-1])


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
    """Each component comes after those that it leads to, and is kept if its system is new."""
    (order, first_member), (register, homes), (leaders, place) = components, work, found
    count = 0
    for component in range(len(first_member) - 1):
        low, high = np.int64(first_member[component]), np.int64(first_member[component + 1])
        # Until its states have places, they are the system's unknowns.
        for at in range(low, high):
            place[order[at]] = low - at - 1
        if high - low == 1 and is_unpaid[order[low]]:
            heir = _only_heir(equations, order[low], place)
            if heir == place[-1] or (heir >= 0 and is_undiscounted):
                place[order[low]] = heir
                continue
        end, known = next_word(register), register.size[0]
        for at in range(low, high):
            end = _write(equations, order[at], place, register.words, end)
        number = number_of(register, end)
        if number == known:
            homes[number] = count
            for at in range(low, high):
                leaders[count] = order[at]
                count += 1
        for at in range(low, high):
            place[order[at]] = homes[number] + at - low
    return count


@helper
def _only_heir(equations: _Equations, state: int, place: Array) -> int:
    """The place of all that a state leads to, which is the end's if it is terminal; or else -1."""
    _, first, successor = equations
    low, high = first[state], first[state + 1]
    heir: int = place[successor[low]] if low < high else place[-1]
    for branch in range(low, high):
        if place[successor[branch]] != heir:
            return -1
    return heir


@helper
def _write(equations: _Equations, state: int, values: Array, words: Array, end: int) -> int:
    shape, first, successor = equations
    words[end] = shape[state]
    for branch in range(first[state], first[state + 1]):
        end += 1
        words[end] = values[successor[branch]]
    return end + 1
