"""Solves x = b + Ax in any field by state elimination, which is sparse Gaussian elimination.

The next state is the one that causes the least fill-in (Markowitz's rule). A dense rest goes to
flint.
"""

import math
from collections import defaultdict, deque
from heapq import heapify, heappop, heappush
from typing import TypeAlias

import flint
from flint import fmpq

from mdpc.base import progress
from mdpc.base.diagnostics import OverLimit
from mdpc.base.numbers.derived import Number
from mdpc.native.kernels import Array

Row: TypeAlias = dict[int, Number]
_Solved: TypeAlias = tuple[list[Row], list[Number], list[Number] | None]

_REMEMBERED = 12
# What it costs to put a state into the queue, and to take it out.
_QUEUE_OPERATIONS = 3
_SMALLEST_DENSE = 12
# The rest goes to flint once the cheapest elimination would touch this share of it.
_DENSE_SHARE = 1 / 30


class Budget:
    """The work that may still be done, counted in operations on short rationals."""

    def __init__(self, operations: float = float("inf")) -> None:
        self._left = operations

    def spend(self, operations: float, typical: Number) -> None:
        self._left -= self.foresee(operations, typical)

    def foresee(self, operations: float, typical: Number) -> float:
        """The cost of so many operations on such numbers. Raises OverLimit if it is too high."""
        bits = typical.height_bits() if isinstance(typical, fmpq) else 0
        if (cost := operations * (1 + math.pow(bits / 200, 1.5))) > self._left:
            raise OverLimit("the fractions grow too long")
        return cost


def typical(values: Array) -> Number:
    """One of some values, by whose length work on all of them is charged."""
    return values[len(values) // 2] if len(values) else 0


class Eliminator:
    """Caches its last few systems of each size, since models of protocols repeat their SCCs."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._recent: dict[int, deque[_Solved]] = defaultdict(lambda: deque(maxlen=_REMEMBERED))

    def solve(self, rows: list[Row], right: list[Number]) -> list[Number] | None:
        recent = self._recent[len(rows)]
        for known_rows, known_right, solution in recent:
            if known_right == right and known_rows == rows:
                return solution
        solution = eliminate(list(map(dict, rows)), list(right), self._budget)
        recent.appendleft((rows, right, solution))
        return solution


def eliminate(rows: list[Row], right: list[Number], budget: Budget) -> list[Number] | None:
    """The solution, or None if there is no single one. Both arguments are used up."""
    sources: list[set[int]] = [set() for _ in rows]
    for state, row in enumerate(rows):
        for successor in row.keys() - {state}:
            sources[successor].add(state)

    def fill(state: int) -> int:
        return len(sources[state]) * (len(rows[state]) - (state in rows[state]))

    is_rational = all(isinstance(x, int | fmpq) for row in rows for x in row.values())
    is_rational &= all(isinstance(x, int | fmpq) for x in right)
    queue = [(fill(state), state) for state in range(len(rows))]
    heapify(queue)
    left, order = set(range(len(rows))), []
    while left:
        cost, state = heappop(queue)
        if state not in left or cost != fill(state):
            continue
        if is_rational and len(left) >= _SMALLEST_DENSE and cost > _DENSE_SHARE * len(left) ** 2:
            if not _solve_dense(sorted(left), rows, right, budget):
                return None
            break
        if not _eliminate_state(state, rows, right, sources):
            return None
        left.remove(state)
        order.append(state)
        for neighbour in (neighbours := sources[state] | rows[state].keys()):
            heappush(queue, (fill(neighbour), neighbour))
        budget.spend(_QUEUE_OPERATIONS * len(neighbours), 0)
        budget.spend(cost, weight := next(iter(rows[state].values()), 0))
        # This was the cheapest state, and fill-in makes most of the others dearer still.
        budget.foresee(cost * len(left) / 4, weight)
        if len(order) % 256 == 0:
            progress.report("solving exactly")
    for state in reversed(order):
        for successor, weight in rows[state].items():
            right[state] += weight * right[successor]
        budget.spend(len(rows[state]), right[state])
    return right


def _eliminate_state(
    state: int, rows: list[Row], right: list[Number], sources: list[set[int]]
) -> bool:
    row = rows[state]
    pivot = 1 - row.pop(state, 0)
    if pivot == 0:
        return False
    # This also keeps one int from being divided by another.
    if pivot != 1:
        rows[state] = row = {successor: weight / pivot for successor, weight in row.items()}
        right[state] = right[state] / pivot
    for successor in row:
        sources[successor].remove(state)
    for source in sources[state]:
        into = rows[source]
        share = into.pop(state)
        right[source] += share * right[state]
        for successor, weight in row.items():
            if successor in into:
                into[successor] += share * weight
            else:
                into[successor] = share * weight
                if successor != source:
                    sources[successor].add(source)
    return True


def _solve_dense(states: list[int], rows: list[Row], right: list[Number], budget: Budget) -> bool:
    size, place = len(states), {state: at for at, state in enumerate(states)}
    budget.spend(size**3 / 10, next(iter(rows[states[0]].values()), 0))
    matrix = flint.fmpq_mat(size, size)
    for state, at in place.items():
        matrix[at, at] = 1
        for successor, weight in rows[state].items():
            matrix[at, place[successor]] -= weight
    try:
        solution = matrix.solve(flint.fmpq_mat(size, 1, [right[state] for state in states]))
    except ZeroDivisionError:
        return False
    for state, value in zip(states, solution.entries(), strict=True):
        right[state] = value
    return True
