"""Modified policy iteration as one writes it by hand, with the exogenous matrix kept apart.

`python planning_numpy.py MODEL SIZE…` prints the mean value over all states. Values have the shape
(exogenous, endogenous), so that a maximum runs along contiguous memory.
"""

import math
import sys

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

TOLERANCE, SWEEPS = 1e-6, 30


def iterate(shape, discount, expect, improve):
    """`expect` takes values to those of the post-decision states. `improve` takes these to each
    state's best reward and post-decision state. It stops by MacQueen's bounds."""
    values, factor = np.zeros(shape), discount / (1 - discount)
    while True:
        after = expect(values)
        reward, target = improve(after)
        target += shape[1] * np.arange(shape[0])[:, None]
        better = reward + after.take(target)
        least, most = (better - values).min(), (better - values).max()
        estimate = better + factor * (least + most) / 2
        if factor * (most - least) <= TOLERANCE * np.abs(estimate).max():
            return estimate
        values = better
        for _ in range(SWEEPS):
            values = reward + expect(values).take(target)


def binomials(trials, count):
    chance, k = np.arange(1, count + 1)[:, None] / (count + 1), np.arange(trials + 1)
    ways = np.array([float(math.comb(trials, n)) for n in range(trials + 1)])
    return ways * chance**k * (1 - chance) ** (trials - k)


def consume_or_save(resources, grid, utility, matrix, discount):
    rewards = resources[:, :, None] - grid
    is_infeasible = rewards <= 0
    with np.errstate(all="ignore"):
        utility(rewards)
    rewards[is_infeasible] = -np.inf
    q, matrix = np.empty(rewards.shape), discount * matrix

    def improve(after):
        picks = np.add(rewards, after[:, None, :], out=q).argmax(axis=2)
        return np.take_along_axis(rewards, picks[:, :, None], 2)[:, :, 0], picks

    return iterate(resources.shape, discount, lambda values: matrix @ values, improve)


def savings(wealths, incomes):
    grid = np.linspace(0.01, 5, wealths)
    cash = 1.01 * grid + 0.5 + np.arange(incomes)[:, None] / incomes
    matrix = binomials(incomes - 1, incomes)
    # Where the cash equals a grid point, rounding decides; such a choice is never optimal.
    return consume_or_save(cash, grid, lambda c: np.log(c, out=c), matrix, 0.98)


def growth(capitals, shocks):
    grid, shock = np.linspace(1, 8, capitals), np.linspace(-0.3, 0.3, shocks)
    matrix = np.exp(-(((shock - 0.9 * shock[:, None]) / 0.05) ** 2) / 2)
    matrix /= matrix.sum(axis=1, keepdims=True)
    resources = np.exp(shock)[:, None] * grid**0.36 + 0.9 * grid

    def utility(c):
        np.divide(np.power(c, -1.5, out=c), -1.5, out=c)

    return consume_or_save(resources, grid, utility, matrix, 0.96)


def orders(capacity, markets, largest, most):
    discount, stock, sizes = 0.98, np.arange(capacity + 1), np.arange(largest + 1)
    demand, matrix = binomials(most, markets), discount * binomials(markets - 1, markets)
    sold = np.minimum(np.arange(most + 1)[:, None], stock)
    profit, cost = demand @ (5 * sold - 0.02 * (stock - sold)), (40 + 2 * sizes) * (sizes > 0)
    backwards, q = demand[:, ::-1].copy(), np.empty((markets, capacity + 1, largest + 1))

    def expect(values):
        padded = np.pad(matrix @ values, ((0, 0), (most, 0)), "edge")
        windows = sliding_window_view(padded, most + 1, axis=1)
        return profit + np.einsum("msd,md->ms", windows, backwards)

    def improve(after):
        padded = np.pad(after, ((0, 0), (0, largest)), constant_values=-np.inf)
        windows = sliding_window_view(padded, largest + 1, axis=1)
        picks = np.subtract(windows, cost, out=q).argmax(axis=2)
        return -cost[picks], stock + picks

    return iterate(profit.shape, discount, expect, improve)


if __name__ == "__main__":
    solve = {"savings": savings, "growth": growth, "orders": orders}[sys.argv[1]]
    print(solve(*map(int, sys.argv[2:])).mean())
