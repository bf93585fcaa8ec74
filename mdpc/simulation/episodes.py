"""Episodes under a fixed policy."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mdpc.base import progress
from mdpc.native.kernels import Array, kernel
from mdpc.simulation.simulator import Simulator
from mdpc.simulation.world import (
    Behaviour,
    World,
    advance,
    begin,
    finish,
    follow,
    is_out_of_stock,
)

# Pieces start small, since the kernel is interpreted until that stops paying.
_FIRST_PIECE, _LARGEST_PIECE = 1024, 2**18


class Steps(NamedTuple):
    """Transitions in the order that they happened. States are successors, as in the law."""

    episode: Array
    step: Array
    state: Array
    choice: Array
    reward: Array
    next_state: Array
    terminated: Array
    truncated: Array

    @classmethod
    def blank(cls, size: int) -> "Steps":
        kinds = np.int64, np.int64, np.int64, np.int64, float, np.int64, bool, bool
        return cls._make(np.zeros(size, kind) for kind in kinds)


class Episodes:
    """Iterating runs them in pieces, and fills in `returns`, `lengths` and `terminated`."""

    def __init__(
        self, simulator: Simulator, behaviour: Behaviour, count: int, max_steps: int, seed: int
    ) -> None:
        self._simulator, self._behaviour = simulator, behaviour
        self._generator = np.random.default_rng(seed)
        self._world = World.of(simulator, max_steps, self._generator)
        self.returns, self.lengths = np.zeros(count), np.zeros(count, np.int64)
        self.terminated = np.ones(count, bool)

    def __iter__(self) -> Iterator[Steps]:
        world, size, count = self._world, _FIRST_PIECE, len(self.returns)
        now, totals = world.cursor[0], (self.returns, self.lengths, self.terminated)
        while now["episodes"] < count:
            piece, now["rows"] = Steps.blank(size), 0
            while now["rows"] < size and now["episodes"] < count:
                world.restock(self._simulator, self._generator)
                _play(world, self._behaviour, piece, *totals)
            yield Steps._make(column[: now["rows"]] for column in piece)
            progress.report("simulating", now["episodes"] / count)
            size = min(2 * size, _LARGEST_PIECE)


@kernel
def _play(
    world: World, behaviour: Behaviour, log: Steps, returns: Array, lengths: Array, ends: Array
) -> None:
    now = world.cursor[0]
    while now["rows"] < len(log.state) and now["episodes"] < len(returns):
        if now["state"] < 0 and not begin(world):
            finish(world)
            continue
        if now["choice"] < 0:
            now["choice"] = follow(world, behaviour)
        if is_out_of_stock(world):
            return
        row, episode = now["rows"], now["episodes"]
        log.episode[row], log.step[row] = episode, now["step"]
        log.state[row], log.choice[row] = now["state"], now["choice"]
        log.reward[row], terminated, truncated = advance(world)
        log.terminated[row], log.truncated[row] = terminated, truncated
        log.next_state[row] = now["state"]
        now["rows"] += 1
        if terminated or truncated:
            returns[episode], lengths[episode] = now["gain"], now["length"]
            ends[episode] = terminated
            finish(world)
