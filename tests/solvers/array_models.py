"""Families of models as arrays, with a row for each pair of a state and an action."""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

import mdpc


class Pairs(NamedTuple):
    P: csr_array
    R: np.ndarray
    states: np.ndarray
    actions: np.ndarray

    @classmethod
    def of(cls, matrix, rewards):
        rows, size = matrix.shape
        return cls(matrix, np.asarray(rewards, float), *np.divmod(np.arange(rows), rows // size))


def imported(pairs, discount, **options):
    places = {"state_indices": pairs.states, "action_indices": pairs.actions}
    return mdpc.from_arrays(pairs.P, pairs.R, discount, **places, **options)


def tabulated(size, actions, step):
    """`step(state, action)` gives a reward, the successors and their probabilities."""
    rewards, successors, chances = zip(
        *(step(*x) for x in product(range(size), range(actions))), strict=True
    )
    rows = np.repeat(np.arange(len(rewards)), list(map(len, successors)))
    entries = np.concatenate(chances), (rows, np.concatenate(successors))
    return Pairs.of(csr_array(entries, (len(rewards), size)), rewards)


def garnet(size, actions, branching):
    rng, rows = np.random.default_rng(7), size * actions
    places = np.arange(rows).repeat(branching), rng.integers(size, size=rows * branching)
    chances = rng.dirichlet([1] * branching, rows).ravel()
    return Pairs.of(csr_array((chances, places), (rows, size)), rng.uniform(-1, 1, rows))


def gridworld(side, wall_share, cost):
    """Moves slip to either side. The last cell is absorbing, and pays 1 for entering it."""
    goal, moves = side * side - 1, [(-1, 0), (0, 1), (1, 0), (0, -1)]
    walls = set(np.flatnonzero(np.random.default_rng(8).random(goal) < wall_share).tolist())

    def moved(cell, move):
        row, column = cell // side + move[0], cell % side + move[1]
        is_open = 0 <= row < side and 0 <= column < side and row * side + column not in walls
        return row * side + column if is_open else cell

    def step(cell, action):
        if cell == goal:
            return 0, [goal], [1.0]
        cells, chances = [moved(cell, moves[(action + x) % 4]) for x in (0, 1, 3)], [0.8, 0.1, 0.1]
        return (
            sum(p for x, p in zip(cells, chances, strict=True) if x == goal) - cost,
            cells,
            chances,
        )

    return tabulated(goal + 1, 4, step)


def two_queues(side):
    """Each bit of the action pays to speed up one of two servers in series."""

    def step(state, action):
        first, second = divmod(state, side)
        arrives = state + side if first + 1 < side else state
        passes = state - side + 1 if first and second + 1 < side else state
        rates = [0.25, 0.2 + 0.15 * (action & 1), 0.2 + 0.15 * (action >> 1)]
        reward = -(first + second) / 10 - action.bit_count()
        return reward, [arrives, passes, state - (second > 0), state], [*rates, 1 - sum(rates)]

    return tabulated(side * side, 4, step)


def warehouse(size, orders, demands):
    demand = np.arange(demands)

    def step(stock, order):
        held = min(stock + order, size - 1)
        profit = 3 * np.minimum(held, demand).mean() - order - 10 * bool(order) - held / 20
        return profit, np.maximum(held - demand, 0), np.full(demands, 1 / demands)

    return tabulated(size, orders, step)


def river_swim(size):
    def step(place, swims):
        reward = place == size - 1 if swims else (place == 0) / 200
        places = [max(place - 1, 0), place, min(place + 1, size - 1)]
        return (reward, places, [0.1, 0.3, 0.6]) if swims else (reward, places[:1], [1.0])

    return tabulated(size, 2, step)
