"""Topological value iteration (Dai and Goldsmith, 2007): solves the SCCs in reverse topological
order.

A state on no cycle needs one backup. Small SCCs get Gauss-Seidel sweeps, and the rest `SccSolver`.
"""

from functools import partial

import numpy as np

from mdpc.base import progress
from mdpc.base.numbers.numerals import UNDERFLOW
from mdpc.native.kernels import Array, helper, kernel
from mdpc.native.threads import run_parallel
from mdpc.solvers.float_model import FloatModel
from mdpc.solvers.guess.scc_solver import SccSolver
from mdpc.solvers.guess.submodel import (
    Submodel,
    Task,
    allocate_submodel,
    copy_back,
    fill,
    padding,
    prefetch_ahead,
    submodel_of,
    sweep_once,
    task_reward,
    write_back,
)
from mdpc.solvers.guess.topological_order import BRANCHES, HIGH, LOW, STAGE, SweepOrder

_FEWEST_PLAIN_SWEEPS, _MOST_PLAIN_SWEEPS, _USUAL_SWEEPS = 10, 2_000, 20
# Branches to visit in one SCC before a linear solve is worth its overhead.
_SWEEP_BUDGET = 200_000
MOST_BRANCHES_SWEPT = _SWEEP_BUDGET // 20
# Kernels return this often, so that Python can handle Ctrl-C.
_BRANCHES_PER_CALL = 50_000_000
_STEADY = 0.02
# Outside SCCs padding only has to keep errors clear of subnormal floats.
_LEAST_PADDING = 1e-20


def topological_value_iteration(
    model: FloatModel,
    task: Task,
    order: SweepOrder,
    rounds: int,
    may_loop: bool,
    is_steep: bool = False,
) -> None:
    """Improve `task.unknown` in place, with at most so many rounds for each SCC. `may_loop` says
    that some policies are improper.

    A correction gains 16 digits at best. Where values span hundreds of digits, as in gambler's
    ruin, `is_steep` has each policy evaluated afresh by LU, which keeps the small values' digits.
    """

    def solve_hard(scc: int) -> None:
        part = submodel_of(model, task, order, scc)
        with np.errstate(all="ignore"):
            SccSolver(part, order.is_one_way, may_loop).solve(rounds, is_steep)
        write_back(part, order.states[sccs[scc, LOW] : sccs[scc, HIGH]], task)

    sccs, size = order.sccs, min(len(model.successor), MOST_BRANCHES_SWEPT)
    buffers = allocate_submodel(task, size, size, size), np.empty(size)
    # With few SCCs a linear solve for each costs nothing, and spares compiling the sweeps.
    most_sweeps = min(len(sccs) // 2, _MOST_PLAIN_SWEEPS)
    scc = done = 0
    while scc < len(sccs):
        back_up_in_order(model, task, order.states[done : sccs[scc, LOW]])
        is_hard = sccs[scc, BRANCHES] > MOST_BRANCHES_SWEPT or most_sweeps < _FEWEST_PLAIN_SWEEPS
        if not is_hard:
            scc, is_hard = solve_small_sccs(model, task, order, scc, most_sweeps, buffers)
        if is_hard:
            stop = scc + 1
            while stop < len(sccs) and sccs[stop, STAGE] == sccs[scc, STAGE]:
                stop += 1
            sizes = sccs[scc:stop, BRANCHES]
            largest_first = (scc + np.argsort(-sizes)).tolist()
            work = int(sizes.sum()) * _USUAL_SWEEPS
            run_parallel([partial(solve_hard, each) for each in largest_first], work)
            scc = stop
        done = int(sccs[scc - 1, HIGH])
        progress.report("solving", done / model.state_count)
    back_up_in_order(model, task, order.states[done:])


@helper
def _back_up_in_order(model: FloatModel, task: Task, states: Array) -> None:
    unknown = task.unknown
    for place, state in enumerate(states):
        prefetch_ahead(model, task, states, place)
        best, pick = -np.inf, np.int64(task.guess.policy[state])
        extra = padding(model, task, state, _LEAST_PADDING) if task.is_errors else 0.0
        for choice in range(model.first_choice[state], model.first_choice[state + 1]):
            mean = moving = 0.0
            for branch in range(model.first_branch[choice], model.first_branch[choice + 1]):
                successor = model.successor[branch]
                value = unknown[successor]
                if successor != state and value == value:
                    mean += model.probability[branch] * value
                    moving += model.probability[branch]
            moving = model.one_minus_gamma + model.discount * moving
            q = task_reward(model, task, state, choice) + extra + model.discount * mean
            q = q / moving if moving else -np.inf
            pick = np.int64(choice) if q > best else pick
            best = q if q > best else best
        # Subnormal floats are very slow.
        unknown[state] = best if abs(best) > UNDERFLOW and best > -np.inf else 0.0
        if task.is_errors:
            unknown[state] += padding(model, task, state, 0.0)
        else:
            task.guess.policy[state] = pick


@kernel
def back_up_in_order(model: FloatModel, task: Task, states: Array) -> None:
    """One backup of each state in turn. Self-loops are solved in closed form, and a successor whose
    value is still NaN counts as a self-loop."""
    _back_up_in_order(model, task, states)


@helper
def _sweep_to_convergence(
    part: Submodel, size: int, sweeps: int, is_one_way: bool, earlier: Array
) -> int:
    """The number of Gauss-Seidel sweeps that convergence took, or 0 if it was not reached.

    Where the changes shrink at a steady rate, as with retries, their geometric series is added at
    once (Aitken's extrapolation).
    """
    gap = rate = np.inf
    for count in range(sweeps):
        for place in range(size):
            earlier[place] = part.values[place]
        last_gap, last_rate = gap, rate
        gap, _ = sweep_once(part, 0, size, not is_one_way and count % 2 == 1)
        if gap <= 1:
            return count + 1
        rate = gap / last_gap
        if abs(rate - last_rate) < _STEADY * (1 - rate):
            for place in range(size):
                part.values[place] += (part.values[place] - earlier[place]) * rate / (1 - rate)
            gap = rate = np.inf
    return 0


@kernel
def solve_small_sccs(
    model: FloatModel,
    task: Task,
    order: SweepOrder,
    scc: int,
    most_sweeps: int,
    buffers: tuple[Submodel, Array],
) -> tuple[int, bool]:
    """Solve small SCCs from the given one on, and the states between them. Returns the first SCC
    that is left, and whether that is because sweeps did not converge on it."""
    states, sccs, (part, earlier) = order.states, order.sccs, buffers
    done, work = int(sccs[scc, LOW]), 0
    while (
        scc < len(sccs) and sccs[scc, BRANCHES] <= MOST_BRANCHES_SWEPT and work < _BRANCHES_PER_CALL
    ):
        low, high, branches = sccs[scc, LOW], sccs[scc, HIGH], sccs[scc, BRANCHES]
        _back_up_in_order(model, task, states[done:low])
        fill(model, task, order, (low, high), part)
        sweeps = min(_SWEEP_BUDGET // branches, most_sweeps)
        sweeps = _sweep_to_convergence(part, high - low, sweeps, order.is_one_way, earlier)
        if not sweeps:
            return scc, True
        copy_back(part, states[low:high], task)
        scc, done, work = scc + 1, high, work + sweeps * branches
    return scc, False
