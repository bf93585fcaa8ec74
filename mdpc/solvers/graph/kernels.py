"""The native loops behind `structure`. Each runs in time linear in the graph."""

from typing import NamedTuple

import numpy as np

from mdpc.model.graph import Graph
from mdpc.native.kernels import Array, kernel

UNSEEN = 0xFFFFFFFF
FINISHED = UNSEEN - 1


class Predecessors(NamedTuple):
    """The choices `choice[first[s]:first[s + 1]]` lead to `s`, which may be the end."""

    first: Array
    choice: Array
    owner: Array


class Sccs(NamedTuple):
    """Each state's strongly connected component, numbered so that no choice leads to a higher one.

    `finished` lists the states by component, each in depth-first postorder. `ranges` has a row
    (start, stop) of places in that list for each component of several states.
    """

    number: Array
    finished: Array
    ranges: Array


@kernel
def fill_predecessors(graph: Graph, into: Predecessors) -> None:
    """`into.first` arrives zeroed, with one entry to spare."""
    first_choice, first_branch, successor = graph
    first, incoming, owner = into
    for branch in range(len(successor)):
        first[successor[branch] + 2] += 1
    for state in range(2, len(first)):
        first[state] += first[state - 1]
    for state in range(len(first_choice) - 1):
        for choice in range(first_choice[state], first_choice[state + 1]):
            owner[choice] = state
            for branch in range(first_branch[choice], first_branch[choice + 1]):
                slot = successor[branch] + 1
                incoming[first[slot]] = choice
                first[slot] += 1


@kernel
def count_marked(first: Array, marked: Array, into: Array) -> None:
    for row in range(len(into)):
        count = 0
        for entry in range(first[row], first[row + 1]):
            count += int(marked[entry])
        into[row] = count


@kernel
def spread(first: Array, marked: Array, into: Array) -> None:
    for row in range(len(marked)):
        for entry in range(first[row], first[row + 1]):
            into[entry] = marked[row]


@kernel
def attract(
    before: Predecessors, allowed: Array, reached: Array, via: Array, queue: Array, length: int
) -> int:
    """Search backwards from the queued states, breadth first. Returns the queue's final length."""
    first, incoming, owner = before
    head = 0
    while head < length:
        state = queue[head]
        head += 1
        for entry in range(first[state], first[state + 1]):
            choice = incoming[entry]
            source = owner[choice]
            if not reached[source] and allowed[choice]:
                reached[source] = True
                via[source] = choice
                queue[length] = source
                length += 1
    return length


@kernel
def trim(before: Predecessors, allowed: Array, options: Array, queue: Array, length: int) -> None:
    """Forbid the choices that lead to a queued state, and queue the states left with no option."""
    first, incoming, owner = before
    while length:
        length -= 1
        state = queue[length]
        for entry in range(first[state], first[state + 1]):
            choice = incoming[entry]
            if allowed[choice]:
                allowed[choice] = False
                source = owner[choice]
                options[source] -= 1
                if options[source] == 0:
                    queue[length] = source
                    length += 1


@kernel
def keep_within(graph: Graph, label: Array, allowed: Array, low: int, high: int) -> None:
    """Forbid the choices that can change the label, or end the episode."""
    first_choice, first_branch, successor = graph
    for state in range(low, high):
        for choice in range(first_choice[state], first_choice[state + 1]):
            if allowed[choice]:
                for branch in range(first_branch[choice], first_branch[choice + 1]):
                    if successor[branch] == len(label) or label[successor[branch]] != label[state]:
                        allowed[choice] = False
                        break


@kernel
def tarjan(edges: tuple[Array, ...], roots: Array, work: tuple[Array, ...], into: Sccs) -> int:
    """Tarjan's SCC algorithm in Pearce's space-saving form, without recursion.

    An empty `is_edge` marks all edges. `into.number` arrives UNSEEN, with an entry for the end, and
    leaves counting down from FINISHED. A state's visit number is how many states are on the path or
    waiting. A row of `path` holds a state, its next edge and its visit number. Returns the number
    of components of several states.
    """
    (first_edge, target, is_edge), (waiting, path) = edges, work
    low, finished, ranges = into
    end = np.uint32(len(roots))
    low[end] = FINISHED
    count = range_count = height = done = 0
    for root in roots:
        if low[root] != UNSEEN:
            continue
        depth, state, edge, visit = 0, int(root), int(first_edge[root]), 0
        low[root] = 0
        while depth >= 0:
            lowest, stop, unseen = low[state], first_edge[state + 1], -1
            while edge < stop:
                following = target[edge] if not len(is_edge) or is_edge[edge] else end
                if low[following] == UNSEEN:
                    unseen = int(following)
                    break
                lowest = min(lowest, low[following])
                edge += 1
            low[state] = lowest
            if unseen >= 0:
                path[depth, 0], path[depth, 1], path[depth, 2] = state, edge, visit
                depth, state, edge = depth + 1, unseen, int(first_edge[unseen])
                low[state] = visit = depth + height
                continue
            waiting[height] = state
            height += 1
            if lowest == visit:
                size = height - (visit - depth)
                height -= size
                for at in range(size):
                    member = finished[done + at] = waiting[height + at]
                    low[member] = FINISHED - count
                if size > 1:
                    ranges[range_count, 0], ranges[range_count, 1] = done, done + size
                    range_count += 1
                count, done = count + 1, done + size
            depth -= 1
            if depth >= 0:
                state, edge, visit = int(path[depth, 0]), int(path[depth, 1]), int(path[depth, 2])
    return range_count


@kernel
def sort_by_label(items: Array, label: Array, next_place: Array, into: Array) -> None:
    for item in items:
        into[next_place[label[item]]] = item
        next_place[label[item]] += 1
