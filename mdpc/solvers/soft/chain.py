"""Approximate evaluation of policies that mix all of a model's choices.

They share one sparsity pattern, which is found once. It has the states in the order that suits the
incomplete LU factorisation, and one entry for all the branches between a pair of states.
"""

from functools import partial

import numpy as np

from mdpc.base.numbers.numerals import EPSILON
from mdpc.model.graph import INDEX
from mdpc.native.kernels import Array, kernel
from mdpc.native.threads import parallel_for
from mdpc.solvers.float_model import FloatModel, largest_magnitude, q_value
from mdpc.solvers.guess.linear_systems import (
    LARGEST_DENSE,
    LARGEST_FACTORISED,
    allocate_system,
    bicgstab,
    factorise_and_solve,
    policy_system,
)
from mdpc.solvers.guess.submodel import Submodel
from mdpc.solvers.guess.topological_order import SweepOrder

_ILU_RELAXATION = 0.85
# In place of an entry, for a branch that stays in its state and for one that ends the episode.
_STAYS, _ENDS = np.uint32(0xFFFFFFFF), np.uint32(0xFFFFFFFE)
_PARTIAL_STEPS, _UNLIKELY = 6, 0.01


def partial_evaluation(model: FloatModel, weights: Array, rewards: Array) -> Array:
    """A few terms of r + γPπ r + …, with the rest extrapolated from the mean of the last (MacQueen,
    1966). It suits a discounted model that mixes quickly and never ends."""
    unpaid, total, term = model._replace(reward=np.zeros(len(weights))), rewards.copy(), rewards
    for _ in range(_PARTIAL_STEPS):
        last, term = term, np.empty(len(term))
        parallel_for(partial(_step, unpaid, weights, last, term), len(term), len(model.successor))
        total += term
    return np.asarray(total + term.mean() * model.discount / model.one_minus_gamma)


@kernel
def _step(
    model: FloatModel, weights: Array, values: Array, into: Array, low: int, high: int
) -> None:
    """Unlikely choices are skipped, which makes the step much quicker and little worse."""
    for state in range(low, high):
        first, stop = model.first_choice[state], model.first_choice[state + 1]
        total = share = 0.0
        for choice in range(first, stop):
            if weights[choice] * (stop - first) > _UNLIKELY:
                total += weights[choice] * q_value(model, choice, values)
                share += weights[choice]
        into[state] = total / share


class MixedChain:
    """`order` is None for a model that mixes so quickly that any order will do."""

    def __init__(self, model: FloatModel, order: SweepOrder | None) -> None:
        size, branches = model.state_count, len(model.successor)
        numbers = np.arange(size + 1, dtype=INDEX)
        self._model, self._states = model, numbers[:-1] if order is None else order.states
        self._rank, self._entries = numbers.copy(), np.empty(branches, INDEX)
        self._rank[self._states] = numbers[:-1]
        first, columns = np.zeros(size + 1, INDEX), np.empty(branches, INDEX)
        latest = np.full(size, -1)
        _merge_branches(model, self._states, self._rank, latest, first, columns, self._entries)
        weight, (reward, escape, values, unit) = np.empty(first[-1]), np.zeros((4, size))
        rows = numbers, first, columns[: first[-1]], weight, reward, escape
        self._part = Submodel(*rows, numbers, values, numbers, unit, 0.0)
        self._buffers = allocate_system(self._part)
        self._relaxations = [_ILU_RELAXATION] * bool(order and not order.is_one_way) + [0.0]
        if size <= LARGEST_DENSE:
            self._relaxations = []

    def evaluate(self, weights: Array, rewards: Array, reduction: float) -> Array:
        """The values of the policy with these `weights` (choices,) under `rewards` (states,), with
        the residual shrunk by the factor `reduction`. They are NaN if the solvers fail."""
        model, part, size = self._model, self._part, len(rewards)
        fill = partial(_fill_rows, model, self._rank, self._entries, weights, rewards, part)
        parallel_for(fill, size, len(model.successor))
        part.absolute[:] = unit = EPSILON * largest_magnitude(rewards) or 1.0
        solution = None
        while solution is None and self._relaxations:
            system = policy_system(part, self._relaxations[0], self._buffers)
            if (solution := bicgstab(system, reduction, 100 + 2 * int(size**0.5))[0]) is None:
                del self._relaxations[0]
        if solution is None and size <= LARGEST_FACTORISED:
            solution = factorise_and_solve(policy_system(part, 0.0, self._buffers))
        values = np.empty(size)
        values[self._states] = np.nan if solution is None else solution * unit
        return values


@kernel
def _merge_branches(
    model: FloatModel,
    states: Array,
    rank: Array,
    latest: Array,
    first: Array,
    columns: Array,
    entries: Array,
) -> None:
    """Fills the pattern `first` and `columns`, and each branch's place in it. `latest` is the last
    entry so far in each column."""
    count = 0
    for row, state in enumerate(states):
        low, high = model.first_choice[state], model.first_choice[state + 1]
        for branch in range(model.first_branch[low], model.first_branch[high]):
            column = rank[model.successor[branch]]
            if column == row or column == len(states):
                entries[branch] = _STAYS if column == row else _ENDS
                continue
            if latest[column] < first[row]:
                latest[column], columns[count] = count, column
                count += 1
            entries[branch] = latest[column]
        first[row + 1] = count


@kernel
def _fill_rows(
    model: FloatModel,
    rank: Array,
    entries: Array,
    weights: Array,
    rewards: Array,
    part: Submodel,
    low: int,
    high: int,
) -> None:
    """As in any `Submodel`, the discount and the self-loops are folded into the other numbers."""
    for state in range(low, high):
        row = rank[state]
        own = range(part.first_branch[row], part.first_branch[row + 1])
        for entry in own:
            part.weight[entry] = 0
        first, stop = model.first_choice[state], model.first_choice[state + 1]
        moving, ending = 0.0, 0.0 if first < stop else 1.0
        for choice in range(first, stop):
            for branch in range(model.first_branch[choice], model.first_branch[choice + 1]):
                chance = weights[choice] * model.probability[branch]
                if entries[branch] < _ENDS:
                    part.weight[entries[branch]] += chance
                    moving += chance
                elif entries[branch] == _ENDS:
                    ending += chance
        escape = model.one_minus_gamma + model.discount * ending
        repeats = np.float64(1) / (escape + model.discount * moving)
        for entry in own:
            part.weight[entry] *= model.discount * repeats
        part.escape[row], part.reward[row] = escape * repeats, rewards[state] * repeats
