"""One SCC as a compact model of its own, and the Gauss-Seidel sweep over it.

The same code solves for a model's values and for the errors of a guess at them. The errors are the
values of the same graph when each choice pays its slack. They are padded a little, so that a rough
solution is already a certificate.
"""

from typing import NamedTuple

import numpy as np

from mdpc.base.numbers.numerals import EPSILON, UNDERFLOW
from mdpc.model.graph import INDEX, Graph
from mdpc.native.kernels import Array, helper, kernel, prefetch
from mdpc.solvers.certify.residuals import Guess, slack
from mdpc.solvers.float_model import FloatModel
from mdpc.solvers.guess.topological_order import SweepOrder

# The padding must outweigh this many roundings of an error itself.
_ROUNDINGS = 16
_LEAD, _FLOATS_PER_LINE = 8, 8
FINEST = 4 * EPSILON
_NO_CHOICE = np.uint32(0xFFFFFFFF)


class Task(NamedTuple):
    """What to iterate on: `unknown`, which is the guess's own values or, if `is_errors`, their
    errors.

    With size = |value| + `floor`, a value has converged when it changes by less than `relative` ×
    size. An error is padded by that much at each step, and has converged when it changes by less
    than `of_padding` times its padding. No error above `largest_error` is of any use.
    """

    unknown: Array
    guess: Guess
    relative: float
    floor: float
    is_errors: bool = False
    of_padding: float = 0.0
    largest_error: float = np.inf


@helper
def prefetch_ahead(model: FloatModel, task: Task, states: Array, place: int) -> None:
    """Prefetch the coming states' data, in three stages since each array indexes the next."""
    last = len(states) - 1
    state = states[min(place + 3 * _LEAD, last)]
    prefetch(model.first_choice, state)
    prefetch(task.unknown, state)
    prefetch(task.guess.policy, state)
    choice = model.first_choice[states[min(place + 2 * _LEAD, last)]]
    prefetch(model.first_branch, choice)
    prefetch(model.reward, choice)
    branch = model.first_branch[model.first_choice[states[min(place + _LEAD, last)]]]
    prefetch(model.successor, branch)
    prefetch(model.probability, branch)
    prefetch(model.probability, branch + _FLOATS_PER_LINE)


@helper
def padding(model: FloatModel, task: Task, state: int, share: float) -> float:
    size = abs(task.guess.values[state]) + task.floor
    return float(share * size + _ROUNDINGS * model.rounding * abs(task.unknown[state]))


@helper
def task_reward(model: FloatModel, task: Task, state: int, choice: int) -> float:
    """A choice's reward or, when solving for errors, its slack before any padding."""
    if not task.is_errors:
        return float(model.reward[choice])
    own = slack(model, task.guess, state, choice)
    return own + _ROUNDINGS * model.rounding * abs(own)


class Submodel(NamedTuple):
    """An SCC in which q = reward + Σ weight · v, and `escape` is 1 - Σ weight.

    The discount, self-loops and the values of all other states are folded into those numbers.
    `origin` is each choice's number in the model. A state has converged when a sweep changes it by
    at most `relative * abs(value) + absolute[state]`.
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


def allocate_submodel(task: Task, states: int, choices: int, branches: int) -> Submodel:
    """Uninitialised arrays. They may be generous, since untouched pages cost nothing."""
    return Submodel(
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
        FINEST if task.is_errors else task.relative,
    )


def submodel_of(model: FloatModel, task: Task, order: SweepOrder, scc: int) -> Submodel:
    low, high, choices, branches, _ = order.sccs[scc].tolist()
    part = allocate_submodel(task, high - low, choices, branches)
    _extract(model, task, order, (low, high), part)
    choices = int(part.first_choice[-1])
    branches = int(part.first_branch[choices])
    return part._replace(
        first_branch=part.first_branch[: choices + 1], successor=part.successor[:branches]
    )


@helper
def _fold(
    model: FloatModel,
    task: Task,
    order: SweepOrder,
    span: tuple[int, int],
    state: int,
    choice: int,
    part: Submodel,
    at: int,
) -> tuple[float, float]:
    """Write a choice's branches and escape as those of choice `at`. Returns the expected number of
    tries until it leaves its own state, and the discounted value of its branches out of the SCC."""
    first = stop = np.uint64(part.first_branch[at])
    outside = escape = inside = 0.0
    for branch in range(model.first_branch[choice], model.first_branch[choice + 1]):
        successor, chance = model.successor[branch], model.probability[branch]
        column = np.uint32(order.rank[successor] - np.uint32(span[0]))
        if column >= span[1] - span[0]:
            outside += chance * task.unknown[successor]
            escape += chance
        elif successor != state:
            part.successor[stop], part.weight[stop] = column, chance
            inside += chance
            stop += np.uint64(1)
    escape = model.one_minus_gamma + model.discount * escape
    repeats = np.float64(1) / (escape + model.discount * inside)
    for branch in range(first, stop):
        part.weight[branch] *= model.discount * repeats
    part.first_branch[at + 1], part.escape[at] = stop, escape * repeats
    return repeats, model.discount * outside


@helper
def fill(
    model: FloatModel, task: Task, order: SweepOrder, span: tuple[int, int], part: Submodel
) -> None:
    """Write the SCC `order.states[span[0]:span[1]]` into `part`."""
    part.first_choice[0] = part.first_branch[0] = 0
    states = order.states[span[0] : span[1]]
    for place, state in enumerate(states):
        prefetch_ahead(model, task, states, place)
        extra, part.absolute[place] = 0.0, task.relative * task.floor
        if task.is_errors:
            smooth = padding(model, task, state, task.relative)
            extra = smooth + task_reward(model, task, state, task.guess.policy[state])
            part.absolute[place] = smooth * task.of_padding
        count = part.policy[place] = part.first_choice[place]
        # Of the choices that are sure to leave, only the best is kept.
        best_exit = _NO_CHOICE
        for choice in range(model.first_choice[state], model.first_choice[state + 1]):
            paid = task_reward(model, task, state, choice)
            if paid < -task.largest_error:
                continue
            repeats, outside = _fold(model, task, order, span, state, choice, part, count)
            reward = (paid + extra + outside) * repeats if repeats < np.inf else -np.inf
            is_exit = part.first_branch[count] == part.first_branch[count + 1]
            if not is_exit or best_exit == _NO_CHOICE:
                part.reward[count], part.origin[count] = reward, choice
                best_exit, count = count if is_exit else best_exit, np.uint32(count + 1)
            elif reward > part.reward[best_exit]:
                part.reward[best_exit], part.origin[best_exit] = reward, choice
                part.escape[best_exit] = 1
        part.first_choice[place + 1], part.values[place] = count, task.unknown[state]


@helper
def copy_back(part: Submodel, states: Array, task: Task) -> None:
    for place, state in enumerate(states):
        task.unknown[state] = part.values[place]
        if not task.is_errors:
            task.guess.policy[state] = part.origin[part.policy[place]]


@helper
def sweep_once(part: Submodel, low: int, high: int, is_backward: bool) -> tuple[float, int]:
    """A Gauss-Seidel sweep of the states `low:high`. Returns the largest change, in units of the
    convergence threshold, and the number of states that found a clearly better choice."""
    values, one = part.values, np.uint64(1)
    gap, switches = 0.0, 0
    for count in range(high - low):
        state = np.uint64(high - 1 - count if is_backward else low + count)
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
def _extract(
    model: FloatModel, task: Task, order: SweepOrder, span: tuple[int, int], part: Submodel
) -> None:
    fill(model, task, order, span, part)


@kernel
def write_back(part: Submodel, states: Array, task: Task) -> None:
    copy_back(part, states, task)


@kernel
def sweep(part: Submodel, low: int, high: int, is_backward: bool) -> tuple[float, int]:
    return sweep_once(part, low, high, is_backward)
