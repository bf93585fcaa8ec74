"""SCCs, maximal end components (MECs), attractors and almost-sure reachability.

The notions are those of Baier and Katoen, Principles of Model Checking, chapter 10. A set of states
or of choices is a boolean mask.
"""

from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from mdpc.model.graph import INDEX, Graph, entries_of_rows, first_marked, offsets
from mdpc.native.kernels import Array
from mdpc.native.threads import parallel_for
from mdpc.solvers.graph import kernels

_EVERY_BRANCH = np.empty(0, bool)
# Under one choice in this many, a graph of their own saves time and memory.
_FEW = 4


class Attraction(NamedTuple):
    """The states that can reach a target, a choice that leads closer (-1 in the targets and in
    the unreached), and the reached states from the nearest to the farthest."""

    reached: Array
    via: Array
    order: Array


class EndComponents(NamedTuple):
    """The mask of the choices inside a MEC, and a label per state that is shared within each
    MEC."""

    inside: Array
    label: Array


class MecMembers(NamedTuple):
    """The states in MECs, the number of each one's MEC, and the first state of each MEC."""

    members: Array
    number: Array
    leaders: Array


class TopologicalOrder(NamedTuple):
    """The states in reverse topological order: none leads to a later one, except within an SCC.
    `sccs` has a row (start, stop) for each SCC of several states."""

    states: Array
    sccs: Array


class Structure:
    """The analyses of one graph, which share its SCCs and its predecessor lists."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    @cached_property
    def _sccs(self) -> kernels.Sccs:
        return self.components()

    @property
    def scc_numbers(self) -> Array:
        return self._sccs.number

    @property
    def topological_order(self) -> TopologicalOrder:
        return TopologicalOrder(*self._sccs[1:])

    @cached_property
    def inside_scc(self) -> Array:
        """The choices that cannot leave their SCC. No other choice is in an end component."""
        return self.within(self._sccs.number, self.every_choice())

    def with_endings(self, choices: Array) -> "Structure":
        """The graph in which these choices end the episode. They are self-loops or whole SCCs."""
        graph, successor = self.graph, self.graph.successor.copy()
        successor[entries_of_rows(graph.first_branch, np.flatnonzero(choices))[1]] = (
            graph.state_count
        )
        ended = Structure(graph._replace(successor=successor))
        ended._sccs, ended.inside_scc = self._sccs, self.inside_scc & ~choices
        return ended

    def trapped(self) -> Array:
        """The states of the bottom SCCs, terminal states included."""
        number = self._sccs.number
        is_left = np.zeros(len(number), bool)
        is_left[number[self.owning(~self.inside_scc)]] = True
        return np.asarray(~is_left[number])

    @cached_property
    def _before(self) -> kernels.Predecessors:
        graph = self.graph
        before = kernels.Predecessors(
            np.zeros(graph.state_count + 3, INDEX),
            np.empty(len(graph.successor), INDEX),
            np.empty(graph.choice_count, INDEX),
        )
        kernels.fill_predecessors(graph, before)
        return before

    def every_choice(self) -> Array:
        return np.ones(self.graph.choice_count, bool)

    def marking(self, policy: Array) -> Array:
        """The mask of a list of choices, in which -1 stands for none."""
        marked = np.zeros(self.graph.choice_count + 1, bool)
        marked[policy] = True
        return marked[:-1]

    def count_per_state(self, choices: Array) -> Array:
        counts = np.empty(self.graph.state_count, INDEX)
        kernels.count_marked(self.graph.first_choice, choices, counts)
        return counts

    def owning(self, choices: Array) -> Array:
        """The states that have one of these choices."""
        if not choices.any():
            return np.zeros(self.graph.state_count, bool)
        return self.count_per_state(choices) > 0

    def choices_of(self, states: Array) -> Array:
        return _spread(states, self.graph.first_choice)

    def attract(self, targets: Array, allowed: Array, *, or_end: bool) -> Attraction:
        """The positive attractor: the states from which allowed choices reach a target, or the end
        if `or_end`, with some probability."""
        size = self.graph.state_count
        reached, via = np.append(targets, or_end), np.full(size, -1)
        queue, length = _queue(reached)
        order = queue[: kernels.attract(self._before, allowed, reached, via, queue, length)]
        return Attraction(reached[:-1], via, order[order != size])

    def reachable(self, sources: Array) -> Array:
        """The states that some path from one of the listed states reaches."""
        first_choice, first_branch, successor = self.graph
        size = self.graph.state_count
        reached, via = np.zeros(size + 1, bool), np.empty(size, np.int64)
        reached[sources] = reached[size] = True
        # The backward search, given successors in place of predecessors.
        after = kernels.Predecessors(
            first_branch[first_choice], successor, np.arange(size + 1, dtype=INDEX)
        )
        kernels.attract(after, np.ones(size + 1, bool), reached, via, *_queue(reached[:-1]))
        return reached[:-1]

    def trim(self, allowed: Array, targets: Array | None = None) -> Array:
        """The allowed choices that a policy can keep to for ever or, given targets, until it
        reaches one of them or the end. This is a greatest fixed point."""
        options = np.append(self.count_per_state(allowed), INDEX(targets is not None))
        if targets is not None:
            options[:-1] += targets
        kept = allowed.copy()
        kernels.trim(self._before, kept, options, *_queue(options == 0))
        return kept

    def surely_reaching(self, targets: Array, allowed: Array, *, or_end: bool) -> Array:
        """The states from which some policy reaches a target with probability 1 (Prob1E)."""
        allowed = allowed & ~self.self_loops(allowed)
        if not or_end:
            allowed &= self.within(np.zeros(self.graph.state_count, INDEX), allowed)
        while True:
            allowed = self.trim(allowed, targets)
            reached = self.attract(targets, allowed, or_end=or_end).reached
            hopeless = allowed & ~self.choices_of(reached)
            if not hopeless.any():
                return reached
            allowed &= ~hopeless

    def within(self, label: Array, allowed: Array) -> Array:
        """The allowed choices whose successors all share their state's label."""
        kept = allowed.copy()
        if kept.any():
            keep = partial(kernels.keep_within, self.graph, label, kept)
            parallel_for(keep, len(label), len(self.graph.successor))
        return kept

    def may_recur(self, choices: Array) -> bool:
        """False if each of these choices may leave its SCC, so that no end component holds one."""
        return bool((choices & self.inside_scc).any())

    def self_loops(self, allowed: Array) -> Array:
        return self.within(np.arange(self.graph.state_count, dtype=INDEX), allowed)

    def components(
        self, branches: Array = _EVERY_BRANCH, roots: Array | None = None
    ) -> kernels.Sccs:
        """The SCCs along the marked branches. `roots` holds all states, in the order to search
        from."""
        first_choice, first_branch, target = self.graph
        size = self.graph.state_count
        number, ranges = np.full(size + 1, kernels.UNSEEN, INDEX), np.empty((size // 2, 2), INDEX)
        found = kernels.Sccs(number, np.empty(size, INDEX), ranges)
        # Explored states mostly lead to later ones, so from the back each search is short and near.
        roots = np.arange(size - 1, -1, -1, dtype=INDEX) if roots is None else roots
        edges = first_branch[first_choice], target, branches
        work = np.empty(size, INDEX), np.empty((size, 3), INDEX)
        count = kernels.tarjan(edges, roots, work, found)
        np.subtract(kernels.FINISHED, number, out=number)
        return found._replace(number=number[:-1], ranges=ranges[:count].copy())

    def end_components(self, allowed: Array) -> EndComponents:
        """The MECs of the allowed choices, by removing those that leave their SCC until none
        does."""
        allowed = allowed & self.inside_scc
        # Without its self-ranges a state runs out of options, which lets `trim` go on past it.
        self_loops = self.self_loops(allowed)
        inside = allowed & ~self_loops
        if not 0 < np.count_nonzero(inside) < len(inside) // _FEW:
            inside, label = self._refine_mecs(inside)
            return EndComponents(inside | self_loops, label)
        is_member = self.owning(inside)
        inside = self.within(is_member.astype(INDEX), inside)
        members, choices = np.flatnonzero(is_member), np.flatnonzero(inside)
        first_choice = offsets(self.count_per_state(inside)[members])
        few = Structure(self.graph.select(first_choice, choices, offsets(is_member))[0])
        inside[choices], among_few = few._refine_mecs(few.every_choice())
        label = np.arange(self.graph.state_count, dtype=INDEX)
        label[members] = members[among_few]
        return EndComponents(inside | self_loops, label)

    def _refine_mecs(self, inside: Array) -> EndComponents:
        while inside.any() and (inside := self.trim(inside)).any():
            components = self.components(_spread(inside, self.graph.first_branch)).number
            kept = self.within(components, inside)
            if np.array_equal(kept, inside):
                return EndComponents(inside, components)
            inside = kept
        return EndComponents(inside, np.arange(self.graph.state_count, dtype=INDEX))

    def classes(self, components: EndComponents) -> MecMembers:
        """The MECs, numbered in order of their first states."""
        members = np.flatnonzero(self.owning(components.inside))
        label = components.label[members]
        leader = np.empty(self.graph.state_count, np.intp)
        leader[label[::-1]] = members[::-1]
        leaders = members[leader[label] == members]
        leader[components.label[leaders]] = np.arange(len(leaders))
        return MecMembers(members, leader[label], leaders)

    def ending_policy(self, preferred: Array, allowed: Array, settled: Array) -> Array:
        """The preferred policy, made proper: it takes allowed choices instead wherever it could
        reach neither a settled state nor the end."""
        fine = self.attract(settled, self.marking(preferred), or_end=True).reached
        if fine.all():
            return preferred
        via = self.attract(fine, allowed, or_end=True).via
        return np.where(via >= 0, via, preferred)

    def first(self, choices: Array) -> Array:
        """Each state's first marked choice, or -1."""
        return first_marked(choices, self.graph.first_choice)


def grouped(items: Array, label: Array) -> tuple[Array, Array]:
    """All states, sorted stably by label, and the place where each label begins."""
    first = offsets(np.bincount(label))
    order = np.empty(len(items), INDEX)
    kernels.sort_by_label(items.astype(INDEX, copy=False), label, first.copy(), order)
    return order, first


def _spread(marked: Array, first: Array) -> Array:
    """The entries of the marked rows. `np.repeat` would take 12 bytes a row for it."""
    entries = np.empty(first[-1], bool)
    kernels.spread(first, marked, entries)
    return entries


def _queue(marked: Array) -> tuple[Array, int]:
    queue, members = np.empty(len(marked), INDEX), np.flatnonzero(marked)
    queue[: len(members)] = members
    return queue, len(members)
