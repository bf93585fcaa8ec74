"""A stretch of states that lead to one another, as a model of its own that is quick to sweep."""

from typing import NamedTuple

import numpy as np

from mdpc.base.numbers.numerals import EPSILON, UNDERFLOW
from mdpc.model.graph import INDEX, Graph
from mdpc.native.kernels import Array, helper, kernel
from mdpc.solvers.certify.floats import Floats
from mdpc.solvers.guess.goals import Goal, gain, padding, read_ahead
from mdpc.solvers.guess.topological_order import Order

FINEST = 4 * EPSILON
_NO_CHOICE = np.uint32(0xFFFFFFFF)


class Part(NamedTuple):
    """Here q = reward + Σ weight · v, and `escape` is 1 - Σ weight. The discount, self-loops and
    the values of all other states are folded into those. `origin` is each choice's in the model.

    A state has settled when a sweep moves it by at most `relative * abs(value) + absolute[state]`.
    """

    first_choice: Array
    first_branch: Array
    successor: Array
    weight: Array
    reward: Array
    escape: Array
    origin: Array
    values: Array
    policy: Array
    absolute: Array
    relative: float

    @property
    def graph(self) -> Graph:
        return Graph(*self[:3])


def room_for(goal: Goal, states: int, choices: int, branches: int) -> Part:
    """Memory that is never written costs nothing."""
    return Part(
        np.empty(states + 1, INDEX),
        np.empty(choices + 1, INDEX),
        np.empty(branches + 1, INDEX),
        np.empty(branches + 1),
        np.empty(choices),
        np.empty(choices),
        np.empty(choices, INDEX),
        np.empty(states),
        np.empty(states, INDEX),
        np.empty(states),
        FINEST if goal.is_errors else goal.relative,
    )


def part_of(model: Floats, goal: Goal, order: Order, loop: int) -> Part:
    low, high, choices, branches, _ = order.loops[loop].tolist()
    part = room_for(goal, high - low, choices, branches)
    _extract(model, goal, order, (low, high), part)
    choices = int(part.first_choice[-1])
    branches = int(part.first_branch[choices])
    return part._replace(
        first_branch=part.first_branch[: choices + 1], successor=part.successor[:branches]
    )


@helper
def _fold(
    model: Floats,
    goal: Goal,
    order: Order,
    span: tuple[int, int],
    state: int,
    choice: int,
    part: Part,
    at: int,
) -> tuple[float, float]:
    """Write a choice's branches and escape as those of choice `at`. Returns the factor by which a
    self-loop repeats it, and what its ways out are worth."""
    first = stop = np.uint64(part.first_branch[at])
    outside = escape = inside = 0.0
    for branch in range(model.first_branch[choice], model.first_branch[choice + 1]):
        successor, chance = model.successor[branch], model.probability[branch]
        column = np.uint32(order.rank[successor] - np.uint32(span[0]))
        if column >= span[1] - span[0]:
            outside += chance * goal.unknown[successor]
            escape += chance
        elif successor != state:
            part.successor[stop], part.weight[stop] = column, chance
            inside += chance
            stop += np.uint64(1)
    escape = model.leak + model.discount * escape
    repeats = np.float64(1) / (escape + model.discount * inside)
    for branch in range(first, stop):
        part.weight[branch] *= model.discount * repeats
    part.first_branch[at + 1], part.escape[at] = stop, escape * repeats
    return repeats, model.discount * outside


@helper
def fill(model: Floats, goal: Goal, order: Order, span: tuple[int, int], part: Part) -> None:
    part.first_choice[0] = part.first_branch[0] = 0
    states = order.states[span[0] : span[1]]
    for place, state in enumerate(states):
        read_ahead(model, goal, states, place)
        extra, part.absolute[place] = 0.0, goal.relative * goal.floor
        if goal.is_errors:
            smooth = padding(model, goal, state, goal.relative)
            extra = smooth + gain(model, goal, state, goal.guess.policy[state])
            part.absolute[place] = smooth * goal.of_padding
        count = part.policy[place] = part.first_choice[place]
        # Of the choices that are sure to leave, only the best is kept.
        best_exit = _NO_CHOICE
        for choice in range(model.first_choice[state], model.first_choice[state + 1]):
            paid = gain(model, goal, state, choice)
            if paid < -goal.largest_error:
                continue
            repeats, outside = _fold(model, goal, order, span, state, choice, part, count)
            reward = (paid + extra + outside) * repeats if repeats < np.inf else -np.inf
            is_exit = part.first_branch[count] == part.first_branch[count + 1]
            if not is_exit or best_exit == _NO_CHOICE:
                part.reward[count], part.origin[count] = reward, choice
                best_exit, count = count if is_exit else best_exit, np.uint32(count + 1)
            elif reward > part.reward[best_exit]:
                part.reward[best_exit], part.origin[best_exit] = reward, choice
                part.escape[best_exit] = 1
        part.first_choice[place + 1], part.values[place] = count, goal.unknown[state]


@helper
def hand_back(part: Part, states: Array, goal: Goal) -> None:
    for place, state in enumerate(states):
        goal.unknown[state] = part.values[place]
        if not goal.is_errors:
            goal.guess.policy[state] = part.origin[part.policy[place]]


@helper
def sweep_once(part: Part, size: int, is_backward: bool) -> tuple[float, int]:
    """Gauss-Seidel. Returns the largest move, in units of what counts as settled, and the number
    of states that found a clearly better choice."""
    values, one = part.values, np.uint64(1)
    gap, switches = 0.0, 0
    for count in range(size):
        state = np.uint64(size - 1 - count if is_backward else count)
        best, held, pick = -np.inf, -np.inf, part.policy[state]
        for choice in range(part.first_choice[state], part.first_choice[state + one]):
            q, branch = part.reward[choice], np.uint64(part.first_branch[choice])
            while branch < part.first_branch[choice + one]:
                q += part.weight[branch] * values[part.successor[branch]]
                branch += one
            held = q if choice == part.policy[state] else held
            pick = np.uint32(choice) if q > best else pick
            best = q if q > best else best
        allowance = part.relative * abs(best) + part.absolute[state]
        move = abs(best - values[state])
        if move > gap * allowance:
            gap = move / allowance
        switches += best - held > allowance
        # Subnormal floats are very slow.
        values[state], part.policy[state] = (best if abs(best) > UNDERFLOW else 0.0), pick
    return gap, switches


@kernel
def _extract(model: Floats, goal: Goal, order: Order, span: tuple[int, int], part: Part) -> None:
    fill(model, goal, order, span, part)


@kernel
def put_back(part: Part, states: Array, goal: Goal) -> None:
    hand_back(part, states, goal)


@kernel
def sweep(part: Part, is_backward: bool) -> tuple[float, int]:
    return sweep_once(part, len(part.values), is_backward)
