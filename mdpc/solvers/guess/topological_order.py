"""An order of states in which values flow forward, so that a sweep carries them far."""

import weakref
from typing import NamedTuple

import numpy as np

from mdpc.model.graph import INDEX, Graph, reduce_rows
from mdpc.native.kernels import Array, kernel
from mdpc.solvers.certify.floats import Floats
from mdpc.solvers.graph.structure import Descent, Structure, grouped

# The columns of `Order.loops`.
LOW, HIGH, CHOICES, BRANCHES, STAGE = range(5)
# Sweeps settle a component this small whatever its order.
_LARGEST_UNSORTED = 64
# Where moves can be undone, half of all branches lead to a later state in any order.
_MOST_TURNS = 0.3
_LEAST_OUTSIDE_LOOPS = 0.9
# Loops with fewer states than this are not worth a thread, nor the overhead of a linear solve.
_BUNDLE = 4_000
# The share of states in large loops from which a better order repays the search for it.
_WORTH_CUTTING = 0.2
_RARE, _SURE = (0.03, 0.3), 0.999
_SAMPLE = 5_003
_SHORT_HORIZON, _FEW_REWARDS = 0.02, 50


class Order(NamedTuple):
    """No state leads to a later one, except within a loop, which is `states[LOW:HIGH]` for a row
    of `loops`. Those of one STAGE are adjacent, and none leads to another.

    `rank` is each state's place, if there are loops. In a one-way order few branches lead to a
    later state, even within a loop.
    """

    states: Array
    rank: Array
    loops: Array
    is_one_way: bool


_remembered: dict[int, Order] = {}


def remembered_order(model: Floats) -> Order | None:
    """The order that was last found for the very same graph, as long as that graph lives."""
    return _remembered.get(id(model.successor))


def flow_order(model: Floats, descent: Descent | None, *, towards_end: bool) -> Order:
    graph = model.graph
    order = _with_sizes(graph, descent or Structure(graph).descent)
    sizes = order.loops[:, HIGH] - order.loops[:, LOW]
    if (in_large_loops := sizes[sizes > _LARGEST_UNSORTED].sum()) == 0:
        order = order._replace(is_one_way=True)
    elif not order.is_one_way and _is_paid_nearby(model):
        order = _rearranged(order, np.arange(graph.state_count, dtype=INDEX))
    elif not order.is_one_way:
        order = _by_distance(model, order, towards_end)
    elif in_large_loops > _WORTH_CUTTING * graph.state_count:
        order = _cut_at_rare_steps(model, order)
    if np.count_nonzero(sizes > _LARGEST_UNSORTED) > 1 and sizes.sum() > 2 * _BUNDLE:
        order = _in_stages(graph, order)
    if remembered_order(model) is None:
        weakref.finalize(model.successor, _remembered.pop, id(model.successor))
    _remembered[id(model.successor)] = order
    return order


def _with_sizes(graph: Graph, descent: Descent) -> Order:
    states, loops = descent.states, np.zeros((len(descent.loops), STAGE + 1), np.int64)
    if not len(loops):
        return Order(states, states[:0], loops, True)
    loops[:, :CHOICES], loops[:, STAGE] = descent.loops, np.arange(len(loops))
    order = Order(states, _ranks(states), loops, True)
    inside, later = _measure(graph, order, 1 + len(states) // _SAMPLE)
    return order._replace(is_one_way=later <= _MOST_TURNS * inside)


def _ranks(states: Array) -> Array:
    """The last is that of the end."""
    rank = np.empty(len(states) + 1, INDEX)
    _invert(states, rank)
    return rank


@kernel
def _invert(states: Array, rank: Array) -> None:
    for place, state in enumerate(states):
        rank[state] = place
    rank[len(states)] = len(states)


@kernel
def _measure(graph: Graph, order: Order, stride: int) -> tuple[int, int]:
    """Counts each loop's choices and branches. Of the branches of a sample of states, returns how
    many lead to another state of their loop, and how many to a later one."""
    first_choice, first_branch, successor = graph
    states, rank, loops, _ = order
    inside = later = 0
    for loop in range(len(loops)):
        low, high, choices, branches = loops[loop, LOW], loops[loop, HIGH], 0, 0
        for state in states[low:high]:
            first, stop = first_choice[state], first_choice[state + 1]
            choices += int(stop - first)
            branches += int(first_branch[stop] - first_branch[first])
        loops[loop, CHOICES], loops[loop, BRANCHES] = choices, branches
        for place in range(low + -low % stride, high, stride):
            first, stop = first_choice[states[place]], first_choice[states[place] + 1]
            for following in successor[first_branch[first] : first_branch[stop]]:
                inside += low <= rank[following] < high and rank[following] != place
                later += place < rank[following] < high
    return inside, later


def _is_paid_nearby(model: Floats) -> bool:
    """With a short horizon and varied rewards, no value has far to go. Then the order in memory is
    the quickest."""
    return model.leak > _SHORT_HORIZON and len(set(_sample(model.reward).tolist())) > _FEW_REWARDS


def _sample(numbers: Array) -> Array:
    return numbers[:: 1 + len(numbers) // _SAMPLE]


def _by_distance(model: Floats, order: Order, towards_end: bool) -> Order:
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


def _cut_at_rare_steps(model: Floats, order: Order) -> Order:
    """Where only a rare failure leads back, as in protocols, each sweep then gains digits."""
    sample, dropped = _sample(model.probability), 0
    for rare in _RARE:
        if (count := int(np.count_nonzero(sample <= rare))) > dropped:
            dropped, refined = count, _along_likely_steps(model, order.states, rare)
            if refined is not None:
                return _rearranged(order, refined)
    return order


def _along_likely_steps(model: Floats, states: Array, chance: float) -> Array | None:
    """An order in which branches over this chance lead to earlier states, if few are in loops."""
    structure = Structure(model.graph)
    number, refined, _ = structure.components(model.probability > chance, states)
    return refined if number.max() > _LEAST_OUTSIDE_LOOPS * len(number) else None


def _rearranged(order: Order, states: Array) -> Order:
    """With the states of each large loop in the given order."""
    places, loops = np.arange(len(states), dtype=INDEX), order.loops
    for low, high in loops[loops[:, HIGH] - loops[:, LOW] > _LARGEST_UNSORTED, :CHOICES].tolist():
        places[low:high] = low
    states, _ = grouped(states, places[order.rank[:-1]])
    return order._replace(states=states, rank=_ranks(states))


def _in_stages(graph: Graph, order: Order) -> Order:
    """Large loops that do not lead to one another, side by side and in bundles."""
    stage = np.zeros(graph.state_count + 1, INDEX)
    _number_stages(graph, order, stage)
    states, _ = grouped(order.states, stage[:-1])
    rank, loops, firsts = _ranks(states), order.loops.copy(), order.states[order.loops[:, LOW]]
    loops[:, :CHOICES] += (rank[firsts] - loops[:, LOW])[:, None]
    loops[:, STAGE] = stage[firsts]
    loops = loops[np.argsort(loops[:, LOW])]
    is_staged, sizes = loops[:, STAGE] % 2 == 1, loops[:, HIGH] - loops[:, LOW]
    loops[~is_staged, STAGE] = -1 - np.flatnonzero(~is_staged)
    begins = (np.diff(loops[:, STAGE]) != 0) | (np.diff(loops[:, LOW] // _BUNDLE) != 0)
    begins = np.flatnonzero(np.append(True, begins | (sizes[1:] > _BUNDLE)))
    bundles = loops[begins]
    bundles[:, HIGH] = np.maximum.reduceat(loops[:, HIGH], begins)
    bundles[:, CHOICES:STAGE] = np.add.reduceat(loops[:, CHOICES:STAGE], begins)
    return order._replace(states=states, rank=rank, loops=bundles)


@kernel
def _number_stages(graph: Graph, order: Order, stage: Array) -> None:
    """A large loop has the least odd number over all that it leads to. Other states have the least
    even one that is not under those."""
    first_choice, first_branch, successor = graph
    low = loop = 0
    while low < len(order.states):
        high = low + 1
        if loop < len(order.loops) and order.loops[loop, LOW] == low:
            high, loop = order.loops[loop, HIGH], loop + 1
        latest = 0
        for state in order.states[low:high]:
            first, stop = first_branch[first_choice[state]], first_branch[first_choice[state + 1]]
            for branch in range(first, stop):
                latest = max(latest, int(stage[successor[branch]]))
        for state in order.states[low:high]:
            stage[state] = latest + latest % 2 + (high - low > _LARGEST_UNSORTED)
        low = high
