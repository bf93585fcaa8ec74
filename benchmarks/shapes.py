"""Families of models as arrays, with a row per pair of state and action."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from mdpc.native.kernels import Array


class Pairs(NamedTuple):
    P: Any
    R: Array
    states: Array
    actions: Array


def _pairs(successors: Array, chances: Array, rewards: Array) -> Pairs:
    """From arrays indexed by state, action and, for the first two, outcome."""
    states, actions, outcomes = successors.shape
    first = np.arange(0, successors.size + 1, outcomes)
    weights = np.broadcast_to(chances, successors.shape).ravel().copy()
    matrix = csr_array((weights, successors.ravel(), first), (states * actions, states))
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    rewards = np.broadcast_to(rewards, (states, actions)).ravel().astype(float)
    return Pairs(matrix, rewards, *np.divmod(np.arange(states * actions), actions))


def random_sparse(states: int, actions: int, outcomes: int) -> Pairs:
    rng = np.random.default_rng(1)
    shape = (states, actions, outcomes)
    chances = rng.dirichlet(np.ones(outcomes), shape[:2])
    return _pairs(rng.integers(states, size=shape), chances, rng.normal(size=shape[:2]))


def dense(states: int, actions: int) -> Pairs:
    rng = np.random.default_rng(2)
    matrix = rng.dirichlet(np.ones(states), states * actions)
    rewards = rng.random(states * actions)
    return Pairs(matrix, rewards, *np.divmod(np.arange(states * actions), actions))


def grid(side: int, walls: float, step_cost: float) -> Pairs:
    """Moves slip sideways one time in five. The far corner pays 1 and keeps the agent."""
    rng, cells = np.random.default_rng(3), np.arange(side * side)
    is_wall = rng.random(side * side) < walls
    is_wall[-1] = False
    row, column = np.divmod(cells, side)
    moves = []
    for down, along in ((0, 1), (1, 0), (0, -1), (-1, 0)):
        target = (row + down).clip(0, side - 1) * side + (column + along).clip(0, side - 1)
        moves.append(np.where(is_wall[target] | (cells == cells[-1]), cells, target))
    successors = np.array([[moves[a], moves[a - 1], moves[a - 3]] for a in range(4)])
    successors, chances = successors.transpose(2, 0, 1), np.array([0.8, 0.1, 0.1])
    rewards = (successors == cells[-1]) @ chances - step_cost
    rewards[-1] = 0
    return _pairs(successors, chances, rewards)


def tandem_queue(side: int) -> Pairs:
    """Two queues in series, each served slowly for free or quickly at a price."""
    front, back = np.divmod(np.arange(side * side), side)
    here = front * side + back
    passes = (front > 0) & (back < side - 1)
    outcomes = [
        here + side * (front < side - 1),
        here + (1 - side) * passes,
        here - (back > 0),
        here,
    ]
    speeds = np.array([(0.2, 0.2), (0.2, 0.35), (0.35, 0.2), (0.35, 0.35)])
    chances = np.column_stack([np.full(4, 0.25), speeds, 0.75 - speeds.sum(axis=1)])
    successors = np.repeat(np.array(outcomes).T[:, None], 4, axis=1)
    return _pairs(successors, chances, -0.1 * (front + back)[:, None] - (speeds > 0.3).sum(axis=1))


def inventory(capacity: int, orders: int, demands: int) -> Pairs:
    stock, order = np.arange(capacity + 1)[:, None, None], np.arange(orders)[:, None]
    demand, held = np.arange(demands), np.minimum(stock + order, capacity)
    chances = np.exp(-((demand / demands * 5 - 2.5) ** 2))
    chances /= chances.sum()
    profit = 3 * np.minimum(held, demand) - order - 20 * (order > 0) - 0.05 * held
    return _pairs(np.maximum(held - demand, 0), chances, profit @ chances)


def chain(length: int) -> Pairs:
    """Swim against a current to a large reward, or drift back to a small one."""
    place = np.arange(length)[:, None, None]
    successors = (place + np.array([[-1, 0, 1]] * 2)).clip(0, length - 1)
    rewards = np.zeros((length, 2))
    rewards[0, 0], rewards[-1, 1] = 0.005, 1
    return _pairs(successors, np.array([[0.9, 0.1, 0], [0.1, 0.3, 0.6]]), rewards)


def ring(states: int, actions: int, outcomes: int, reach: int) -> Pairs:
    """Random steps to nearby places, with random rewards."""
    rng, shape = np.random.default_rng(4), (states, actions, outcomes)
    successors = np.arange(states)[:, None, None] + rng.integers(-reach, reach + 1, shape)
    chances = rng.dirichlet(np.ones(outcomes), shape[:2])
    return _pairs(successors % states, chances, rng.random(shape[:2]))


def savings(levels: int, incomes: int) -> Pairs:
    """Choose next period's wealth, and consume the rest. Income drifts at random."""
    wealth, income = np.linspace(0.01, 20, levels), np.linspace(0.2, 1.5, incomes)
    drift = np.exp(-((np.arange(incomes)[:, None] - np.arange(incomes)) ** 2) / 2)
    chances = np.tile(drift / drift.sum(axis=1, keepdims=True), (levels, 1))[:, None]
    consumed = (1.02 * wealth[:, None] + income).reshape(-1, 1) - wealth
    successors = np.tile(np.arange(levels * incomes).reshape(levels, -1), (levels * incomes, 1, 1))
    return _pairs(successors, chances, np.where(consumed > 0, np.log(consumed.clip(1e-9)), -1e3))
