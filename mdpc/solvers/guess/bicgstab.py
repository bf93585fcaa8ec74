"""BiCGSTAB for a policy's system. Eisenstat's trick applies the incomplete factorisation as a
preconditioner at no extra cost."""

import numpy as np

from mdpc.native.kernels import Array, helper, kernel
from mdpc.solvers.guess.policy_system import System, Triangle

_SETTLED = 0.25
# Start afresh when the residual is this close to orthogonal to the shadow residual.
_BREAKDOWN = 1e-12
# Entries to visit before Python gets a chance to hear Ctrl-C.
_SHIFT = 5_000_000
_GOING, _SOLVED, _FAILED = 0, 1, 2


def bicgstab(system: System, reduction: float, most_steps: int) -> tuple[Array | None, int]:
    """A solution whose residual is settled or smaller by the given factor, or None if it was not
    found, and the number of steps taken."""
    scalars = np.zeros(4)
    shift = 1 + _SHIFT // (len(system.unit) + len(system.lower.row) + len(system.upper.row))
    steps, outcome = 0, _GOING
    while outcome == _GOING and steps < most_steps:
        stop = min(steps + shift, most_steps)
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
    system: System, vector: Array, work: Array, into: Array, other: Array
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
    system: System, scalars: Array, reduction: float, step: int, stop: int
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
