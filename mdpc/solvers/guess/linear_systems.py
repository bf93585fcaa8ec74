"""Policy evaluation as a sparse linear system, solved by preconditioned BiCGSTAB or by LU.

The system gives the correction x from a guess to the value of its policy: (2 + K - L - U) x = b,
with K diagonal, L strictly lower and U strictly upper. Rows are scaled so that (1 - L)(1 - U) is an
incomplete LU factorisation (ILU). A unit of x is its state's convergence threshold.

A large system is split into two blocks of rows, one for each of two threads. Entries between the
blocks go into a further term -C, which the preconditioner leaves out (block Jacobi). The split
depends on the size alone, so results do not depend on the number of cores.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from mdpc.model.graph import INDEX, Graph
from mdpc.native.kernels import Array, helper, kernel
from mdpc.native.threads import run_parallel
from mdpc.solvers.float_model import FloatModel
from mdpc.solvers.guess.submodel import Submodel
from mdpc.solvers.guess.topological_order import SweepOrder

_SETTLED = 0.25
# Start afresh when the residual is this close to orthogonal to the shadow residual.
_BREAKDOWN = 1e-12
# Kernels return this often, so that Python can handle Ctrl-C.
_ENTRIES_PER_CALL = 5_000_000
_GOING, _SOLVED, _FAILED = 0, 1, 2
# A step of BiCGSTAB has so many phases, after each of which the blocks exchange results.
_PHASES = 5
# With fewer states, waiting for the other thread costs as much as it saves.
_LEAST_SPLIT = 100_000
LARGEST_DENSE = 150
# Past this the factors may not fit in memory.
LARGEST_FACTORISED = 2_000_000
_MOST_BANDED_WORK = 200_000_000


class Triangle(NamedTuple):
    """L, U or C in coordinate form, sorted by row. A flat loop has no branch to mispredict."""

    row: Array
    column: Array
    weight: Array


class Block(NamedTuple):
    """The rows `low:high`. `diagonal` is K and `right` is b. These, `unit`, and the scratch space
    `spare`, of shape (7, states), are shared by all blocks."""

    lower: Triangle
    upper: Triangle
    across: Triangle
    diagonal: Array
    right: Array
    unit: Array
    spare: Array
    low: int
    high: int


LinearSystem = list[Block]


def allocate_system(part: Submodel) -> LinearSystem:
    """Uninitialised arrays, to be reused: the first write to a page is the dear one."""
    size = len(part.values)
    shared = np.empty(size), np.empty(size), np.empty(size), np.empty((7, size))

    def block(low: int, high: int) -> Block:
        first, stop = part.first_branch[part.first_choice[[low, high]]].tolist()
        room = stop - first + 1
        lower, upper, across = (
            Triangle(np.empty(room, INDEX), np.empty(room, INDEX), np.empty(room)) for _ in range(3)
        )
        return Block(lower, upper, across, *shared, low, high)

    return (
        [block(0, size)] if size < _LEAST_SPLIT else [block(0, size // 2), block(size // 2, size)]
    )


def policy_system(part: Submodel, relaxation: float, buffers: LinearSystem) -> LinearSystem:
    """The system of the submodel's policy. The ILU is relaxed: this share of the dropped fill-in is
    added to the diagonal."""

    def filled(block: Block) -> Block:
        counts = _fill(part, relaxation, block, block.spare[0].view(INDEX), block.spare[1])
        pairs = zip(block[:3], counts, strict=True)
        return Block._make([*(Triangle(*(x[:n] for x in full)) for full, n in pairs), *block[3:]])

    return run_parallel([partial(filled, block) for block in buffers], 10 * len(part.values))


@helper
def _unit(part: Submodel, state: int) -> float:
    return float(part.relative * abs(part.values[state]) + part.absolute[state])


@kernel
def _fill(
    part: Submodel, relaxation: float, block: Block, sole: Array, onward: Array
) -> tuple[int, int, int]:
    """`onward[row]` is the share of what enters a row that goes on to later rows, and `sole[row]`
    the later row if there is just one. Returns the number of entries in L, U and C."""
    lower, upper, across, diagonal, right, unit, _, low, high = block
    rows = range(np.uint32(low), np.uint32(high))
    for row in rows:
        unit[row] = _unit(part, row)
        sole[row] = onward[row] = 0
    below = above = apart = np.uint64(0)
    for row in rows:
        choice, here = part.policy[row], part.values[row]
        branches = range(part.first_branch[choice], part.first_branch[choice + 1])
        kept, ahead, drift = part.escape[choice], 0.0, 0.0
        for branch in branches:
            column, weight = part.successor[branch], part.weight[branch]
            drift += weight * (part.values[column] - here)
            if low <= column < high:
                kept += weight * (1 - (1.0 if sole[column] == row else relaxation) * onward[column])
                ahead += weight * (column > row)
            else:
                kept += weight
        own = 1 / max(kept, 1e-13)
        scale, first_above = own / unit[row], above
        for branch in branches:
            column, weight = part.successor[branch], part.weight[branch]
            if not low <= column < high:
                across.row[apart], across.column[apart] = row, column
                across.weight[apart] = weight * _unit(part, column) * scale
                apart += np.uint64(1)
                continue
            # Written to both and kept in one, since the side is hard to predict.
            lower.column[below] = upper.column[above] = column
            lower.row[below] = upper.row[above] = row
            lower.weight[below] = upper.weight[above] = weight * unit[column] * scale
            below += np.uint64(column < row)
            above += np.uint64(column > row)
        onward[row], diagonal[row] = ahead * own, own - 2
        sole[row] = upper.column[first_above] * (above == first_above + np.uint64(1))
        right[row] = (part.reward[choice] - part.escape[choice] * here + drift) * scale
    return int(below), int(above), int(apart)


@kernel
def correct(values: Array, correction: Array, unit: Array) -> None:
    for row in range(len(values)):
        values[row] += correction[row] * unit[row]


def bicgstab(system: LinearSystem, reduction: float, most_steps: int) -> tuple[Array | None, int]:
    """BiCGSTAB (van der Vorst, 1992), with Eisenstat's trick to apply the ILU at no extra cost.

    Returns a solution whose residual is below the threshold or smaller by the factor `reduction`,
    or None if there is none after `most_steps`; and the number of steps taken.
    """
    first, size = system[0], len(system[0].unit)
    scalars, sums = np.zeros((len(system), 5)), np.zeros((2, len(system), 3))
    entries = size + len(first.lower.row) + len(first.upper.row)
    per_call = _PHASES * (1 + _ENTRIES_PER_CALL // entries) if len(system) == 1 else 1
    phase, outcome, end = 0, _GOING, 2 + _PHASES * most_steps
    while outcome == _GOING and phase < end:
        # The first calls are short, since they may be interpreted.
        stop = min(phase + per_call, 2 * phase + _PHASES + 2, end)
        calls = [
            partial(_iterate, block, at, scalars[at], sums, reduction, phase, stop)
            for at, block in enumerate(system)
        ]
        phase, outcome = run_parallel(calls, 3 * size)[0]
    return first.spare[0] if outcome == _SOLVED else None, max(1, (phase - 1) // _PHASES)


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
    block: Block, vector: Array, solved: Array, into: Array, other: Array
) -> tuple[np.float64, np.float64]:
    """Multiply by the preconditioned matrix, given `solved` = (1 - U)⁻¹ `vector` in all blocks.
    Returns the product's dot with `other` and with itself."""
    rows, across = range(np.uint64(block.low), np.uint64(block.high)), block.across
    for row in rows:
        into[row] = vector[row] + block.diagonal[row] * solved[row]
    for entry in range(len(across.row)):
        into[across.row[entry]] -= across.weight[entry] * solved[across.column[entry]]
    _substitute_forwards(block.lower, into)
    product = square = np.float64(0)
    for row in rows:
        into[row] = value = into[row] + solved[row]
        product += value * other[row]
        square += value * value
    return product, square


@kernel
def _iterate(
    block: Block, at: int, scalars: Array, sums: Array, reduction: float, begin: int, stop: int
) -> tuple[int, int]:
    """Run the phases `begin:stop` on block number `at`, and return the next one and the outcome.

    A phase leaves its three sums over the block in `sums[phase % 2, at]`. The next adds up those of
    all blocks, so each block works out the same `scalars`.
    """
    vectors, rows = block.spare, range(np.uint64(block.low), np.uint64(block.high))
    solution, residual, shadow, direction = vectors[0], vectors[1], vectors[2], vectors[3]
    image, second_image, solved = vectors[4], vectors[5], vectors[6]
    goal, rho, shadow_square = scalars[0], scalars[1], scalars[2]
    alpha, omega = scalars[3], scalars[4]
    for phase in range(begin, stop):
        product = square = unsettled = np.float64(0)
        for each in range(sums.shape[1]):
            last = sums[1 - phase % 2, each]
            product, square, unsettled = product + last[0], square + last[1], unsettled + last[2]
        turn = phase % _PHASES
        if phase == 0:
            for row in rows:
                solution[row], residual[row] = 0.0, block.right[row]
            _substitute_forwards(block.lower, residual)
            for row in rows:
                square += residual[row] * residual[row]
        elif turn == 1:
            if phase == 1:
                goal = square * reduction * reduction
            if square == 0 or (phase > 1 and square < np.inf and (square <= goal or not unsettled)):
                _substitute_backwards(block.upper, solution)
                return phase + 1, _SOLVED
            if not square < np.inf:
                return phase + 1, _FAILED
            if abs(product) <= _BREAKDOWN * np.sqrt(square) * np.sqrt(shadow_square):
                for row in rows:
                    shadow[row] = direction[row] = solved[row] = residual[row]
                rho = shadow_square = square
            else:
                beta, rho = product / rho * alpha / omega, product
                for row in rows:
                    turned = residual[row] + beta * (direction[row] - omega * image[row])
                    direction[row] = solved[row] = turned
            _substitute_backwards(block.upper, solved)
        elif turn == 2:
            product, square = _apply(block, direction, solved, image, shadow)
        elif turn == 3:
            alpha = rho / product
            for row in rows:
                residual[row] = solved[row] = residual[row] - alpha * image[row]
            _substitute_backwards(block.upper, solved)
        elif turn == 4:
            product, square = _apply(block, residual, solved, second_image, residual)
        else:
            omega = product / square if square else np.float64(0)
            product = square = np.float64(0)
            count = 0
            for row in rows:
                solution[row] += alpha * direction[row] + omega * residual[row]
                residual[row] = left = residual[row] - omega * second_image[row]
                product += shadow[row] * left
                square += left * left
                count += abs(left) > _SETTLED
            unsettled = np.float64(count)
        own = sums[phase % 2, at]
        own[0], own[1], own[2] = product, square, unsettled
    scalars[0], scalars[1], scalars[2] = goal, rho, shadow_square
    scalars[3], scalars[4] = alpha, omega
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
    diagonal, right = system[0].diagonal + 2, system[0].right
    size, triangles = len(right), (triangle for block in system for triangle in block[:3])
    rows, columns, weights = map(np.concatenate, zip(*triangles, strict=True))
    try:
        if size <= LARGEST_DENSE:
            matrix = np.diag(diagonal)
            np.subtract.at(matrix, (rows, columns), weights)
            return np.linalg.solve(matrix, right)
        from scipy.sparse import csc_array, diags_array
        from scipy.sparse.linalg import splu

        others = csc_array((weights, (rows, columns)), shape=(size, size))
        # An M-matrix needs no pivoting, which keeps the ordering that limits fill.
        factors = splu(
            csc_array(diags_array(diagonal) - others),
            permc_spec="MMD_AT_PLUS_A",
            diag_pivot_thresh=0,
            options={"SymmetricMode": True},
        )
        solution: Array = factors.solve(right)
    except (np.linalg.LinAlgError, RuntimeError):
        return None
    return solution
