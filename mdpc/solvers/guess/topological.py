"""Improves a guess down an order of states, loop by loop, until it settles."""

from functools import partial

import numpy as np

from mdpc.base import progress
from mdpc.native.threads import run_parallel
from mdpc.solvers.certify.floats import Floats
from mdpc.solvers.guess.gauss_seidel import MOST_BRANCHES_SWEPT, march, settle_small
from mdpc.solvers.guess.goals import Goal
from mdpc.solvers.guess.scc_solver import HardLoop
from mdpc.solvers.guess.submodel import part_of, put_back, room_for
from mdpc.solvers.guess.topological_order import BRANCHES, HIGH, LOW, STAGE, Order

_FEWEST_PLAIN_SWEEPS, _MOST_PLAIN_SWEEPS, _USUAL_SWEEPS = 10, 2_000, 20


def improve(
    model: Floats, goal: Goal, order: Order, rounds: int, may_loop: bool, is_steep: bool = False
) -> None:
    """Spend at most so many rounds on each loop. `may_loop` says that some policies never end.

    A correction gains 16 digits at best. Where values fall through hundreds, as in gambler's ruin,
    `is_steep` has each policy solved afresh by factorisation, which keeps the small values' digits.
    """

    def settle_hard(loop: int) -> None:
        part = part_of(model, goal, order, loop)
        with np.errstate(all="ignore"):
            HardLoop(part, order.is_one_way, may_loop).settle(rounds, is_steep)
        put_back(part, order.states[loops[loop, LOW] : loops[loop, HIGH]], goal)

    loops, size = order.loops, min(len(model.successor), MOST_BRANCHES_SWEPT)
    room = room_for(goal, size, size, size), np.empty(size)
    # With few loops a linear solve for each costs nothing, and spares compiling the sweeps.
    most_sweeps = min(len(loops) // 2, _MOST_PLAIN_SWEEPS)
    loop = done = 0
    while loop < len(loops):
        march(model, goal, order.states[done : loops[loop, LOW]])
        is_hard = loops[loop, BRANCHES] > MOST_BRANCHES_SWEPT or most_sweeps < _FEWEST_PLAIN_SWEEPS
        if not is_hard:
            loop, is_hard = settle_small(model, goal, order, loop, most_sweeps, room)
        if is_hard:
            stop = loop + 1
            while stop < len(loops) and loops[stop, STAGE] == loops[loop, STAGE]:
                stop += 1
            sizes = loops[loop:stop, BRANCHES]
            largest_first = (loop + np.argsort(-sizes)).tolist()
            work = int(sizes.sum()) * _USUAL_SWEEPS
            run_parallel([partial(settle_hard, each) for each in largest_first], work)
            loop = stop
        done = int(loops[loop - 1, HIGH])
        progress.report("solving", done / model.state_count)
    march(model, goal, order.states[done:])
