"""Episodes under a finite-state controller, all advanced together."""

from collections.abc import Iterator

import numpy as np

from mdpc.base import progress
from mdpc.model.aliasing import Observations
from mdpc.model.model import Model
from mdpc.pomdp.controller import Controller, ControllerTables
from mdpc.simulation.rollouts import Steps
from mdpc.simulation.simulator import Simulator

_STEPS_PER_BATCH = 2**20


class ControllerRunner:
    """As `EpisodeRunner`. The controller must have an edge for all that it can observe."""

    def __init__(
        self, model: Model, controller: Controller, episodes: int, max_steps: int, seed: int
    ) -> None:
        self._simulator, self._seen = Simulator.of(model), Observations(model)
        self._tables = ControllerTables(controller, model.actions, self._seen.names)
        self._max_steps, self._generator = max_steps, np.random.default_rng(seed)
        self.returns, self.lengths = np.zeros(episodes), np.zeros(episodes, np.int64)
        self.terminated = np.ones(episodes, bool)

    def __iter__(self) -> Iterator[Steps]:
        count, size = len(self.returns), max(1, _STEPS_PER_BATCH // self._max_steps)
        for first in range(0, count, size):
            progress.report("simulating", first / count)
            if steps := list(self._run(first, min(size, count - first))):
                columns = [np.concatenate(column) for column in zip(*steps, strict=True)]
                order = np.argsort(columns[0], kind="stable")
                yield Steps._make(column[order] for column in columns)

    def _run(self, first: int, count: int) -> Iterator[Steps]:
        simulator, tables = self._simulator, self._tables
        episodes, nodes = np.arange(first, first + count), np.full(count, tables.start)
        states = simulator.begin(count, self._generator).astype(np.int64)
        is_over = simulator.is_terminal[states]
        for step in range(self._max_steps):
            episodes, nodes, states = episodes[~is_over], nodes[~is_over], states[~is_over]
            if not len(episodes):
                return
            nodes = tables.following(nodes, self._seen.of_state[states])
            choices = simulator.action_sets.find(states, tables.actions[nodes]).astype(np.int64)
            later, reward, is_over, outcome = simulator.advance(choices, step, self._generator)
            self.returns[episodes] += simulator.discount**step * reward
            self.lengths[episodes], self.terminated[episodes] = step + 1, is_over
            now, is_cut = np.full(len(states), step), ~is_over & (step + 1 == self._max_steps)
            later = later.astype(np.int64)
            yield Steps(episodes, now, states, choices, reward, later, is_over, is_cut, outcome)
            states = later
