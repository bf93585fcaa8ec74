"""The linear system that corrects a guess to the value of its policy.

It is (2 + K - L - U) x = b with K diagonal, L strictly lower and U strictly upper. Rows are scaled
so that (1 - L)(1 - U) is an incomplete factorisation. One unit of x is what counts as settled in
its state.
"""

from typing import NamedTuple

import numpy as np

from mdpc.model.graph import INDEX
from mdpc.native.kernels import Array, kernel
from mdpc.solvers.guess.submodel import Part


class Triangle(NamedTuple):
    """Entries in order of row. One flat loop over them has no branch to mispredict."""

    row: Array
    column: Array
    weight: Array


class System(NamedTuple):
    """`spare` is seven vectors for whoever works on the system."""

    lower: Triangle
    upper: Triangle
    diagonal: Array
    right: Array
    unit: Array
    spare: Array


def room_for_system(part: Part) -> System:
    """Memory costs nothing until it is written, and then more than the writing does."""
    size, room = len(part.values), len(part.successor) + 1
    lower, upper = (
        Triangle(np.empty(room, INDEX), np.empty(room, INDEX), np.empty(room)) for _ in range(2)
    )
    return System(lower, upper, np.empty(size), np.empty(size), np.empty(size), np.empty((7, size)))


def policy_system(part: Part, faith: float, room: System) -> System:
    """The factorisation makes up for this share of what it leaves out, on the assumption that the
    solution is smooth."""
    below, above = _fill(part, faith, room, room.spare[0].view(INDEX), room.spare[1])
    return room._replace(
        lower=Triangle(*(entries[:below] for entries in room.lower)),
        upper=Triangle(*(entries[:above] for entries in room.upper)),
    )


@kernel
def _fill(part: Part, faith: float, system: System, sole: Array, onward: Array) -> tuple[int, int]:
    """`onward[row]` is the share of what enters a row that goes on to later rows, and `sole[row]`
    the later row if there is just one. Returns the number of entries in each triangle."""
    lower, upper, diagonal, right, unit, _ = system
    for row in range(len(unit)):
        unit[row] = part.relative * abs(part.values[row]) + part.absolute[row]
        sole[row] = onward[row] = 0
    below = above = np.uint64(0)
    for row in range(np.uint32(len(unit))):
        choice, here = part.policy[row], part.values[row]
        branches = range(part.first_branch[choice], part.first_branch[choice + 1])
        kept, ahead, drift = part.escape[choice], 0.0, 0.0
        for branch in branches:
            column, weight = part.successor[branch], part.weight[branch]
            drift += weight * (part.values[column] - here)
            kept += weight * (1 - (1.0 if sole[column] == row else faith) * onward[column])
            ahead += weight * (column > row)
        own = 1 / max(kept, 1e-13)
        scale, first_above = own / unit[row], above
        for branch in branches:
            # Written to both and kept in one, since the side is hard to predict.
            column = lower.column[below] = upper.column[above] = part.successor[branch]
            lower.row[below] = upper.row[above] = row
            lower.weight[below] = upper.weight[above] = part.weight[branch] * unit[column] * scale
            below += np.uint64(column < row)
            above += np.uint64(column > row)
        onward[row], diagonal[row] = ahead * own, own - 2
        sole[row] = upper.column[first_above] * (above == first_above + np.uint64(1))
        right[row] = (part.reward[choice] - part.escape[choice] * here + drift) * scale
    return int(below), int(above)


@kernel
def correct(values: Array, correction: Array, unit: Array) -> None:
    for row in range(len(values)):
        values[row] += correction[row] * unit[row]
