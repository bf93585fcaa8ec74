"""A simulator as kernels see it, for loops that take one step after another.

A law with no table cannot be sampled inside a kernel. Each choice then has a stock of outcomes
drawn beforehand, and the kernel returns for more when one runs out.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mdpc.base.arguments import whole
from mdpc.model.dynamics import Policy
from mdpc.model.graph import INDEX, offsets
from mdpc.native.kernels import Array, helper, next_uniform
from mdpc.simulation.categorical import Lottery, pick
from mdpc.simulation.simulator import Simulator, Table

# Where a run stands. `choice` is the next one to take, or -1 if that is still to be decided;
# `state` is -1 between episodes. `gain` is this episode's return, and `earned` sums the others.
_WHOLE = "state", "step", "choice", "length", "steps", "episodes", "rows"
_CURSOR = np.dtype(
    [("seed", np.uint64)]
    + [(name, np.int64) for name in _WHOLE]
    + [(name, float) for name in ("weight", "gain", "earned")]
)
_STOCKED_OUTCOMES, _LEAST_STOCK, _MOST_STOCK = 2**20, 2, 256
_NEGLIGIBLE_WEIGHT, _FEWEST_STEPS, _MOST_STEPS = 1e-6, 100, 10_000


class World(NamedTuple):
    """`stock` says how many outcomes each choice has left, and is empty if `table` is the law."""

    first_choice: Array
    table: Table
    stock: Array
    start: Lottery
    starts: Array
    final: Array
    discount: float
    horizon: int
    max_steps: int
    cursor: Array

    @classmethod
    def of(cls, simulator: Simulator, max_steps: int, generator: np.random.Generator) -> "World":
        table, stock = simulator.law, np.zeros(0, np.int64)
        if not isinstance(table, Table):
            stock = np.zeros(table.choice_count, np.int64)
            each = min(max(_STOCKED_OUTCOMES // len(stock), _LEAST_STOCK), _MOST_STOCK)
            size, rows = each * len(stock), Lottery(offsets(stock + each), np.empty(0))
            columns = np.zeros(size, INDEX), np.zeros(size), np.zeros(size, bool)
            table = Table(rows, *columns, np.empty((size, 0)))
        cursor = np.zeros(1, _CURSOR)
        cursor["seed"], cursor["state"] = generator.integers(2**64, dtype=np.uint64), -1
        return cls(
            simulator.menus.first,
            table,
            stock,
            simulator.start,
            simulator.starts,
            simulator.final,
            simulator.discount,
            simulator.horizon or -1,
            max_steps,
            cursor,
        )

    def restock(self, simulator: Simulator, generator: np.random.Generator) -> None:
        """Draw more outcomes for the next choice, if it needs them."""
        now, table = self.cursor[0], self.table
        choice = now["choice"]
        if len(self.stock) and now["state"] >= 0 and choice >= 0 and self.stock[choice] == 0:
            first, end = table.lottery.first[choice : choice + 2].tolist()
            drawn = simulator.law.walk(np.full(end - first, choice), generator)
            table.successor[first:end], table.reward[first:end], table.ended[first:end] = drawn
            self.stock[choice] = end - first


class Behaviour(NamedTuple):
    """A policy to sample. The row for a state at a step is `step * stride + state`."""

    lottery: Lottery
    choices: Array
    stride: int

    @classmethod
    def of(cls, policy: Policy | Sequence[Policy]) -> "Behaviour":
        steps = [policy] if isinstance(policy, Policy) else policy
        first = offsets(np.concatenate([np.diff(each.first) for each in steps]))
        weights = np.concatenate([each.weights.rounded.values for each in steps])
        choices = np.concatenate([each.choices for each in steps]).astype(INDEX)
        stride = 0 if isinstance(policy, Policy) else len(steps[0].first) - 1
        return cls(Lottery.of(first, weights), choices, stride)


def step_limit(simulator: Simulator, given: int | None) -> int:
    """By default the horizon, or else until the discount leaves a millionth, within reason."""
    horizon, discount = simulator.horizon, simulator.discount
    if given is not None:
        given = whole("max_steps", given, most="EPISODE_STEPS")
        return min(given, horizon or given)
    if horizon is not None or discount == 1:
        return horizon or _MOST_STEPS
    needed = math.log(_NEGLIGIBLE_WEIGHT) / math.log(discount) if discount else 0
    return min(max(math.ceil(needed), _FEWEST_STEPS), _MOST_STEPS)


@helper
def uniform(world: World) -> Any:
    now = world.cursor[0]
    now["seed"], level = next_uniform(now["seed"])
    return level


@helper
def follow(world: World, behaviour: Behaviour) -> Any:
    """The policy's choice in the current state."""
    now = world.cursor[0]
    row = now["step"] * behaviour.stride + now["state"]
    return np.int64(behaviour.choices[pick(behaviour.lottery, row, uniform(world))])


@helper
def begin(world: World) -> bool:
    """Start an episode, and say whether there is anything to do in it."""
    now = world.cursor[0]
    state = np.int64(world.starts[pick(world.start, 0, uniform(world))])
    now["state"], now["step"], now["choice"], now["length"] = state, 0, -1, 0
    now["weight"], now["gain"] = 1.0, 0.0
    return bool(world.first_choice[state] < world.first_choice[state + 1])


@helper
def is_out_of_stock(world: World) -> bool:
    return len(world.stock) > 0 and world.stock[world.cursor[0]["choice"]] == 0


@helper
def advance(world: World) -> tuple[Any, Any, Any]:
    """Take the cursor's choice. Gives the reward, and whether it terminated and truncated."""
    now, table = world.cursor[0], world.table
    if len(world.stock):
        world.stock[now["choice"]] -= 1
        at = table.lottery.first[now["choice"]] + world.stock[now["choice"]]
    else:
        at = pick(table.lottery, now["choice"], uniform(world))
    state, reward, terminated = np.int64(table.successor[at]), table.reward[at], table.ended[at]
    if table.spread.shape[1]:
        radius = math.sqrt(-2 * math.log(1 - uniform(world)))
        reward += table.spread[at, 0] * radius * math.cos(math.tau * uniform(world))
        for column in range(1, table.spread.shape[1]):
            reward += table.spread[at, column] * (uniform(world) - 0.5)
    now["state"], now["choice"] = state, -1
    now["step"] += 1
    now["length"] += 1
    now["steps"] += 1
    if now["step"] == world.horizon and not terminated:
        reward, terminated = reward + world.final[state], True
    terminated = terminated or world.first_choice[state] == world.first_choice[state + 1]
    now["gain"] += now["weight"] * reward
    now["weight"] *= world.discount
    return reward, terminated, now["length"] == world.max_steps and not terminated


@helper
def finish(world: World) -> None:
    now = world.cursor[0]
    now["earned"] += now["gain"]
    now["episodes"] += 1
    now["state"] = -1
