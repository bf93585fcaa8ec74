"""Policy evaluation as a sparse linear system, solved by preconditioned BiCGSTAB or by LU.

The system gives the correction x from a guess to the value of its policy: (2 + K - L - U) x = b,
with K diagonal, L strictly lower and U strictly upper. Rows are scaled so that (1 - L)(1 - U) is an
incomplete LU factorisation (ILU). A unit of x is its state's convergence threshold.
"""

import math
from typing import NamedTuple

import numpy as np

from mdpc.model.graph import INDEX, Graph
from mdpc.native.kernels import Array, helper, kernel
from mdpc.solvers.float_model import FloatModel
from mdpc.solvers.guess.submodel import Submodel
from mdpc.solvers.guess.topological_order import SweepOrder

_SETTLED = 0.25
# Start afresh when the residual is this close to orthogonal to the shadow residual.
_BREAKDOWN = 1e-12
# Kernels return this often, so that Python can handle Ctrl-C.
_ENTRIES_PER_CALL = 5_000_000
_GOING, _SOLVED, _FAILED = 0, 1, 2
LARGEST_DENSE = 150
# Past this the factors may not fit in memory.
LARGEST_FACTORISED = 2_000_000
_MOST_BANDED_WORK = 200_000_000


class Triangle(NamedTuple):
    """L or U in coordinate form, sorted by row. A flat loop over it has no branch to mispredict."""

    row: Array
    column: Array
    weight: Array


class LinearSystem(NamedTuple):
    """`diagonal` is K and `right` is b. `spare` is scratch space of shape (7, states)."""

    lower: Triangle
    upper: Triangle
    diagonal: Array
    right: Array
    unit: Array
    spare: Array


def allocate_system(part: Submodel) -> LinearSystem:
    """Uninitialised arrays, to be reused: the first write to a page is the dear one."""
    size, buffers = len(part.values), len(part.successor) + 1
    lower, upper = (
        Triangle(np.empty(buffers, INDEX), np.empty(buffers, INDEX), np.empty(buffers))
        for _ in range(2)
    )
    return LinearSystem(
        lower, upper, np.empty(size), np.empty(size), np.empty(size), np.empty((7, size))
    )


def policy_system(part: Submodel, relaxation: float, buffers: LinearSystem) -> LinearSystem:
    """The system of the submodel's policy. The ILU is relaxed: this share of the dropped fill-in is
    added to the diagonal."""
    below, above = _fill(part, relaxation, buffers, buffers.spare[0].view(INDEX), buffers.spare[1])
    return buffers._replace(
        lower=Triangle(*(entries[:below] for entries in buffers.lower)),
        upper=Triangle(*(entries[:above] for entries in buffers.upper)),
    )


@kernel
def _fill(
    part: Submodel, relaxation: float, system: LinearSystem, sole: Array, onward: Array
) -> tuple[int, int]:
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
            kept += weight * (1 - (1.0 if sole[column] == row else relaxation) * onward[column])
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


def bicgstab(system: LinearSystem, reduction: float, most_steps: int) -> tuple[Array | None, int]:
    """BiCGSTAB (van der Vorst, 1992), with Eisenstat's trick to apply the ILU at no extra cost.

    Returns a solution whose residual is below the threshold or smaller by the factor `reduction`,
    or None if there is none after `most_steps`; and the number of steps taken.
    """
    scalars = np.zeros(4)
    per_call = 1 + _ENTRIES_PER_CALL // (
        len(system.unit) + len(system.lower.row) + len(system.upper.row)
    )
    steps, outcome = 0, _GOING
    while outcome == _GOING and steps < most_steps:
        stop = min(steps + per_call, most_steps)
        steps, outcome = _iterate(system, scalars, reduction, steps, stop)
    return system.spare[0] if outcome == _SOLVED else None, steps


@helper
def _substitute_forwards(triangle: Triangle, vector: Array) -> None:
    for entry in range(len(triangle.row)):
        vector[triangle.row[entry]] += triangle.weight[entry] * vector[triangle.column[entry]]


@helper
def _substitute_backwards(triangle: Triangle, vector: Array) -> None:
    for count in range(len(triangle.row)):
        entry = np.uint64(len(triangle.row) - 1 - count)
        vector[triangle.row[entry]] += triangle.weight[entry] * vector[triangle.column[entry]]


@helper
def _apply(
    system: LinearSystem, vector: Array, work: Array, into: Array, other: Array
) -> tuple[float, float]:
    """Multiply by the preconditioned matrix. Returns the product's dot with `other` and itself."""
    for row in range(len(vector)):
        into[row] = vector[row]
    _substitute_backwards(system.upper, into)
    for row in range(len(vector)):
        work[row] = vector[row] + system.diagonal[row] * into[row]
    _substitute_forwards(system.lower, work)
    across = square = 0.0
    for row in range(len(vector)):
        into[row] = entry = into[row] + work[row]
        across += entry * other[row]
        square += entry * entry
    return across, square


@kernel
def _iterate(
    system: LinearSystem, scalars: Array, reduction: float, step: int, stop: int
) -> tuple[int, int]:
    """Take steps `step:stop`, and return the next one and the outcome."""
    vectors = system.spare
    solution, residual, shadow, direction = vectors[0], vectors[1], vectors[2], vectors[3]
    image, second_image, work = vectors[4], vectors[5], vectors[6]
    goal, square, shadow_square, rho = scalars[0], scalars[1], scalars[2], scalars[3]
    if step == 0:
        for row in range(len(work)):
            solution[row], residual[row] = 0.0, system.right[row]
        _substitute_forwards(system.lower, residual)
        for row in range(len(work)):
            square += residual[row] * residual[row]
        goal = square * reduction * reduction
    for done in range(step + 1, stop + 1):
        if square == 0:
            return done, _SOLVED
        if abs(rho) <= _BREAKDOWN * np.sqrt(square) * np.sqrt(shadow_square):
            for row in range(len(work)):
                shadow[row] = direction[row] = residual[row]
            rho = shadow_square = square
        alpha = rho / _apply(system, direction, work, image, shadow)[0]
        for row in range(len(work)):
            residual[row] -= alpha * image[row]
        across, length = _apply(system, residual, work, second_image, residual)
        omega = across / length if length else np.float64(0)
        last_rho, unsettled = rho, 0
        rho = square = np.float64(0)
        for row in range(len(work)):
            solution[row] += alpha * direction[row] + omega * residual[row]
            residual[row] = left = residual[row] - omega * second_image[row]
            rho += shadow[row] * left
            square += left * left
            unsettled += abs(left) > _SETTLED
        if not square < np.inf:
            return done, _FAILED
        if square <= goal or not unsettled:
            _substitute_backwards(system.upper, solution)
            return done, _SOLVED
        beta = rho / last_rho * alpha / omega
        for row in range(len(work)):
            direction[row] = residual[row] + beta * (direction[row] - omega * image[row])
    scalars[0], scalars[1], scalars[2], scalars[3] = goal, square, shadow_square, rho
    return stop, _GOING


def is_narrow(model: FloatModel, order: SweepOrder) -> bool:
    """Whether the matrix's bandwidth in this order is so small that LU is sure to be quick."""
    widest = math.isqrt(_MOST_BANDED_WORK // model.state_count)
    return _leads_near(model.graph, order.rank, widest)


@kernel
def _leads_near(graph: Graph, rank: Array, widest: int) -> bool:
    first_choice, first_branch, successor = graph
    for state in range(len(first_choice) - 1):
        first, stop = first_branch[first_choice[state]], first_branch[first_choice[state + 1]]
        for target in successor[first:stop]:
            acts = (
                target + 1 < len(first_choice) and first_choice[target] < first_choice[target + 1]
            )
            if acts and abs(np.int64(rank[target]) - np.int64(rank[state])) > widest:
                return False
    return True


def factorise_and_solve(system: LinearSystem) -> Array | None:
    """The solution by dense or sparse LU, or None if the system is singular in floats."""
    size = len(system.unit)
    rows, columns, weights = map(np.concatenate, zip(system.lower, system.upper, strict=True))
    try:
        if size <= LARGEST_DENSE:
            matrix = np.diag(system.diagonal + 2)
            np.subtract.at(matrix, (rows, columns), weights)
            return np.linalg.solve(matrix, system.right)
        from scipy.sparse import csc_array, diags_array
        from scipy.sparse.linalg import splu

        others = csc_array((weights, (rows, columns)), shape=(size, size))
        # An M-matrix needs no pivoting, which keeps the ordering that limits fill.
        factors = splu(
            csc_array(diags_array(system.diagonal + 2) - others),
            permc_spec="MMD_AT_PLUS_A",
            diag_pivot_thresh=0,
            options={"SymmetricMode": True},
        )
        solution: Array = factors.solve(system.right)
    except (np.linalg.LinAlgError, RuntimeError):
        return None
    return solution
