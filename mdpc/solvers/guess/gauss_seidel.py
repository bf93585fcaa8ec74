"""Sweeps down an order of states, which settle all but its hard loops. They only guess."""

import numpy as np

from mdpc.base.numbers.numerals import UNDERFLOW
from mdpc.native.kernels import Array, helper, kernel
from mdpc.solvers.certify.floats import Floats
from mdpc.solvers.guess.goals import Goal, gain, padding, read_ahead
from mdpc.solvers.guess.submodel import Part, fill, hand_back, sweep_once
from mdpc.solvers.guess.topological_order import BRANCHES, HIGH, LOW, Order

# Branches to visit in one loop before a linear solve is worth its overhead.
_PATIENCE = 200_000
MOST_BRANCHES_SWEPT = _PATIENCE // 20
# Branches to visit before Python gets a chance to hear Ctrl-C.
_SHIFT = 50_000_000
_STEADY = 0.02
# Outside loops padding only has to keep errors clear of subnormal floats.
_LEAST_PADDING = 1e-20


@helper
def _march(model: Floats, goal: Goal, states: Array) -> None:
    unknown = goal.unknown
    for place, state in enumerate(states):
        read_ahead(model, goal, states, place)
        best, pick = -np.inf, np.int64(goal.guess.policy[state])
        extra = padding(model, goal, state, _LEAST_PADDING) if goal.is_errors else 0.0
        for choice in range(model.first_choice[state], model.first_choice[state + 1]):
            mean = moving = 0.0
            for branch in range(model.first_branch[choice], model.first_branch[choice + 1]):
                successor = model.successor[branch]
                value = unknown[successor]
                if successor != state and value == value:
                    mean += model.probability[branch] * value
                    moving += model.probability[branch]
            moving = model.leak + model.discount * moving
            q = gain(model, goal, state, choice) + extra + model.discount * mean
            q = q / moving if moving else -np.inf
            pick = np.int64(choice) if q > best else pick
            best = q if q > best else best
        # Subnormal floats are very slow.
        unknown[state] = best if abs(best) > UNDERFLOW and best > -np.inf else 0.0
        if goal.is_errors:
            unknown[state] += padding(model, goal, state, 0.0)
        else:
            goal.guess.policy[state] = pick


@kernel
def march(model: Floats, goal: Goal, states: Array) -> None:
    """One backup of each state in turn, which is all that a state in no loop needs. Self-loops are
    solved outright, and a successor whose value is still NaN is taken for one."""
    _march(model, goal, states)


@helper
def _settle(part: Part, size: int, sweeps: int, is_one_way: bool, earlier: Array) -> int:
    """The number of sweeps that it took, or 0. Where all loops pass through one place, as retries
    do, the moves shrink at a steady rate, and the sum of all that are to come is known."""
    gap = rate = np.inf
    for count in range(sweeps):
        for place in range(size):
            earlier[place] = part.values[place]
        last_gap, last_rate = gap, rate
        gap, _ = sweep_once(part, size, not is_one_way and count % 2 == 1)
        if gap <= 1:
            return count + 1
        rate = gap / last_gap
        if abs(rate - last_rate) < _STEADY * (1 - rate):
            for place in range(size):
                part.values[place] += (part.values[place] - earlier[place]) * rate / (1 - rate)
            gap = rate = np.inf
    return 0


@kernel
def settle_small(
    model: Floats, goal: Goal, order: Order, loop: int, most_sweeps: int, room: tuple[Part, Array]
) -> tuple[int, bool]:
    """Settle small loops from the given one on, and the states between them. Returns the first
    loop that is not settled, and whether it has been found hard."""
    states, loops, (part, earlier) = order.states, order.loops, room
    done, work = int(loops[loop, LOW]), 0
    while loop < len(loops) and loops[loop, BRANCHES] <= MOST_BRANCHES_SWEPT and work < _SHIFT:
        low, high, branches = loops[loop, LOW], loops[loop, HIGH], loops[loop, BRANCHES]
        _march(model, goal, states[done:low])
        fill(model, goal, order, (low, high), part)
        sweeps = min(_PATIENCE // branches, most_sweeps)
        sweeps = _settle(part, high - low, sweeps, order.is_one_way, earlier)
        if not sweeps:
            return loop, True
        hand_back(part, states[low:high], goal)
        loop, done, work = loop + 1, high, work + sweeps * branches
    return loop, False
