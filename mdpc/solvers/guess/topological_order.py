"""The order in which states are swept: SCCs in reverse topological order and, within a large SCC, a
heuristic order in which most branches lead to states that are already updated."""

import weakref
from typing import NamedTuple

import numpy as np

from mdpc.model.graph import INDEX, Graph, reduce_rows
from mdpc.native.kernels import Array, kernel
from mdpc.solvers.float_model import FloatModel
from mdpc.solvers.graph.structure import Structure, TopologicalOrder, grouped

# The columns of `SweepOrder.sccs`.
LOW, HIGH, CHOICES, BRANCHES, STAGE = range(5)
# Sweeps solve an SCC this small whatever its order.
_LARGEST_UNSORTED = 64
# Where moves can be undone, half of all branches lead to a later state in any order.
_MOST_BACK_EDGES = 0.3
_LEAST_OUTSIDE_SCCS = 0.9
# SCCs with fewer states than this are not worth a thread, nor the overhead of a linear solve.
_BUNDLE = 4_000
# The share of states in large SCCs from which a better order repays the search for it.
_WORTH_CUTTING = 0.2
_RARE, _SURE = (0.03, 0.3), 0.999
_SAMPLE = 5_003
_SHORT_HORIZON, _FEW_REWARDS = 0.02, 50


class SweepOrder(NamedTuple):
    """The states, of which none leads to a later one except within an SCC.

    `sccs` has a row for each SCC of several states, which is `states[LOW:HIGH]`. Rows of one STAGE
    are adjacent and independent, so they can be solved in parallel. `rank` is each state's place,
    and is empty if there are no such SCCs. `is_one_way` says that few branches lead to a later
    state at all.
    """

    states: Array
    rank: Array
    sccs: Array
    is_one_way: bool


_cached: dict[int, SweepOrder] = {}


def cached_order(model: FloatModel) -> SweepOrder | None:
    """The order that was last found for the very same graph, as long as that graph lives."""
    return _cached.get(id(model.successor))


def sweep_order(
    model: FloatModel, topological_order: TopologicalOrder | None, *, towards_end: bool
) -> SweepOrder:
    """Find and cache an order. With `towards_end`, states go by their distance to the end."""
    graph = model.graph
    order = _with_sizes(graph, topological_order or Structure(graph).topological_order)
    sizes = order.sccs[:, HIGH] - order.sccs[:, LOW]
    if (in_large_sccs := sizes[sizes > _LARGEST_UNSORTED].sum()) == 0:
        order = order._replace(is_one_way=True)
    elif not order.is_one_way and _is_paid_nearby(model):
        order = _rearranged(order, np.arange(graph.state_count, dtype=INDEX))
    elif not order.is_one_way:
        order = _by_distance(model, order, towards_end)
    elif in_large_sccs > _WORTH_CUTTING * graph.state_count:
        order = _cut_at_rare_steps(model, order)
    if np.count_nonzero(sizes > _LARGEST_UNSORTED) > 1 and sizes.sum() > 2 * _BUNDLE:
        order = _in_stages(graph, order)
    if cached_order(model) is None:
        weakref.finalize(model.successor, _cached.pop, id(model.successor))
    _cached[id(model.successor)] = order
    return order


def _with_sizes(graph: Graph, topological_order: TopologicalOrder) -> SweepOrder:
    states, sccs = (
        topological_order.states,
        np.zeros((len(topological_order.sccs), STAGE + 1), np.int64),
    )
    if not len(sccs):
        return SweepOrder(states, states[:0], sccs, True)
    sccs[:, :CHOICES], sccs[:, STAGE] = topological_order.sccs, np.arange(len(sccs))
    order = SweepOrder(states, _ranks(states), sccs, True)
    inside, later = _measure(graph, order, 1 + len(states) // _SAMPLE)
    return order._replace(is_one_way=later <= _MOST_BACK_EDGES * inside)


def _ranks(states: Array) -> Array:
    """The inverse permutation, with a last entry for the end."""
    rank = np.empty(len(states) + 1, INDEX)
    _invert(states, rank)
    return rank


@kernel
def _invert(states: Array, rank: Array) -> None:
    for place, state in enumerate(states):
        rank[state] = place
    rank[len(states)] = len(states)


@kernel
def _measure(graph: Graph, order: SweepOrder, stride: int) -> tuple[int, int]:
    """Counts each SCC's choices and branches. Of the branches of a sample of states, returns how
    many lead to another state of their SCC, and how many to a later one."""
    first_choice, first_branch, successor = graph
    states, rank, sccs, _ = order
    inside = later = 0
    for scc in range(len(sccs)):
        low, high, choices, branches = sccs[scc, LOW], sccs[scc, HIGH], 0, 0
        for state in states[low:high]:
            first, stop = first_choice[state], first_choice[state + 1]
            choices += int(stop - first)
            branches += int(first_branch[stop] - first_branch[first])
        sccs[scc, CHOICES], sccs[scc, BRANCHES] = choices, branches
        for place in range(low + -low % stride, high, stride):
            first, stop = first_choice[states[place]], first_choice[states[place] + 1]
            for following in successor[first_branch[first] : first_branch[stop]]:
                inside += low <= rank[following] < high and rank[following] != place
                later += place < rank[following] < high
    return inside, later


def _is_paid_nearby(model: FloatModel) -> bool:
    """Whether the effective horizon is short and the rewards are varied. Then values depend on
    nearby states only, and the order in memory is the quickest."""
    return (
        model.one_minus_gamma > _SHORT_HORIZON
        and len(set(_sample(model.reward).tolist())) > _FEW_REWARDS
    )


def _sample(numbers: Array) -> Array:
    return numbers[:: 1 + len(numbers) // _SAMPLE]


def _by_distance(model: FloatModel, order: SweepOrder, towards_end: bool) -> SweepOrder:
    """By distance to the best reward or, where rewards are much alike, to the end. If most choices
    have one successor, the order is then changed so that they lead to earlier states."""
    structure = Structure(model.graph)
    sources = structure.graph.is_terminal()
    if not towards_end:
        best = reduce_rows(np.maximum, model.reward, model.first_choice, 0)
        is_best = best == best.max()
        towards_end = 2 * int(np.count_nonzero(is_best)) > len(is_best)
        sources = sources if towards_end else is_best
    reached, _, near = structure.attract(sources, structure.every_choice(), or_end=towards_end)
    states = np.concatenate([near, np.flatnonzero(~reached)[::-1].astype(INDEX)])
    if 2 * np.count_nonzero(model.probability > _SURE) > len(model.reward):
        refined = _along_likely_steps(model, states, _SURE)
        if refined is not None:
            return _rearranged(order._replace(is_one_way=True), refined)
    return _rearranged(order, states)


def _cut_at_rare_steps(model: FloatModel, order: SweepOrder) -> SweepOrder:
    """A topological order that ignores unlikely branches. Where only a rare failure closes a cycle,
    as in protocols, each sweep then gains several digits."""
    sample, dropped = _sample(model.probability), 0
    for rare in _RARE:
        if (count := int(np.count_nonzero(sample <= rare))) > dropped:
            dropped, refined = count, _along_likely_steps(model, order.states, rare)
            if refined is not None:
                return _rearranged(order, refined)
    return order


def _along_likely_steps(model: FloatModel, states: Array, chance: float) -> Array | None:
    """A reverse topological order of the branches above this probability, or None if they have many
    cycles."""
    structure = Structure(model.graph)
    number, refined, _ = structure.components(model.probability > chance, states)
    return refined if number.max() > _LEAST_OUTSIDE_SCCS * len(number) else None


def _rearranged(order: SweepOrder, states: Array) -> SweepOrder:
    """With the states of each large SCC in the given order."""
    places, sccs = np.arange(len(states), dtype=INDEX), order.sccs
    for low, high in sccs[sccs[:, HIGH] - sccs[:, LOW] > _LARGEST_UNSORTED, :CHOICES].tolist():
        places[low:high] = low
    states, _ = grouped(states, places[order.rank[:-1]])
    return order._replace(states=states, rank=_ranks(states))


def _in_stages(graph: Graph, order: SweepOrder) -> SweepOrder:
    """The order with independent large SCCs side by side, and smaller ones bundled into one row."""
    stage = np.zeros(graph.state_count + 1, INDEX)
    _number_stages(graph, order, stage)
    states, _ = grouped(order.states, stage[:-1])
    rank, sccs, firsts = _ranks(states), order.sccs.copy(), order.states[order.sccs[:, LOW]]
    sccs[:, :CHOICES] += (rank[firsts] - sccs[:, LOW])[:, None]
    sccs[:, STAGE] = stage[firsts]
    sccs = sccs[np.argsort(sccs[:, LOW])]
    is_staged, sizes = sccs[:, STAGE] % 2 == 1, sccs[:, HIGH] - sccs[:, LOW]
    sccs[~is_staged, STAGE] = -1 - np.flatnonzero(~is_staged)
    begins = (np.diff(sccs[:, STAGE]) != 0) | (np.diff(sccs[:, LOW] // _BUNDLE) != 0)
    begins = np.flatnonzero(np.append(True, begins | (sizes[1:] > _BUNDLE)))
    bundles = sccs[begins]
    bundles[:, HIGH] = np.maximum.reduceat(sccs[:, HIGH], begins)
    bundles[:, CHOICES:STAGE] = np.add.reduceat(sccs[:, CHOICES:STAGE], begins)
    return order._replace(states=states, rank=rank, sccs=bundles)


@kernel
def _number_stages(graph: Graph, order: SweepOrder, stage: Array) -> None:
    """A large SCC gets the least odd stage above all of its successors'. Any other state gets the
    least even one that is not below its successors'."""
    first_choice, first_branch, successor = graph
    low = scc = 0
    while low < len(order.states):
        high = low + 1
        if scc < len(order.sccs) and order.sccs[scc, LOW] == low:
            high, scc = order.sccs[scc, HIGH], scc + 1
        latest = 0
        for state in order.states[low:high]:
            first, stop = first_branch[first_choice[state]], first_branch[first_choice[state + 1]]
            for branch in range(first, stop):
                latest = max(latest, int(stage[successor[branch]]))
        for state in order.states[low:high]:
            stage[state] = latest + latest % 2 + (high - low > _LARGEST_UNSORTED)
        low = high
