"""A tabular agent: its tables, and the kernel that fills them."""

import numpy as np

from mdpc.learning.agents import tabular_loop
from mdpc.learning.agents.interface import UPDATE, Budget, Settings, Snapshot
from mdpc.learning.agents.update_rules import DOUBLE_Q, Learner
from mdpc.model.graph import row_of_entries
from mdpc.native.kernels import Array
from mdpc.simulation.observations import Observer
from mdpc.simulation.simulator import Simulator
from mdpc.simulation.world import World

# Calls start short, since the kernel is interpreted until that stops paying, and stay short enough
# for Ctrl-C to be heard.
_FIRST_CALL, _LONGEST_CALL = 256, 2**21


class TabularAgent:
    """It has a cell for each observation and action or, if it `predicts`, each observation."""

    def __init__(
        self, rule: int, predicts: bool, simulator: Simulator, settings: Settings, seed: int
    ) -> None:
        self._simulator, self._generator = simulator, np.random.default_rng(seed)
        self._world = World.of(simulator, settings.max_steps, self._generator)
        owners, rows = row_of_entries(simulator.menus.first), simulator.horizon or 1
        keys = np.unique(Observer(simulator).indices, return_inverse=True)[1]
        if predicts:
            self._columns, cell = keys[: len(simulator.states)], keys[owners]
        else:
            pairs = keys[owners] * simulator.menus.action_count + simulator.action_of_choice
            self._columns = cell = np.unique(pairs, return_inverse=True)[1]
        self._width = width = int(self._columns.max()) + 1
        self._actor = tabular_loop.Actor(
            rule,
            predicts,
            settings.behaviour,
            cell,
            stride=0 if simulator.horizon is None else width,
            owners=owners if settings.exploring_starts else owners[:0],
            seen=np.zeros((2, simulator.menus.action_count)),
        )
        shape = 2 if rule == DOUBLE_Q else 1, rows * width
        self._learner = Learner(
            np.full(shape, settings.initial_value),
            np.zeros(shape, np.int64),
            simulator.discount,
            settings.epsilon,
            settings.learning_rate,
            settings.decay,
            settings.n,
            episode=np.zeros(settings.max_steps if settings.traced else 0, UPDATE),
            rewards=np.zeros(settings.max_steps),
            cells=np.zeros(settings.max_steps, np.int64),
            first_visit=np.zeros(shape[1], np.int64),
            trace=np.zeros(settings.traced, UPDATE),
            traced=np.zeros(1, np.int64),
        )

    @property
    def updates(self) -> Array:
        return self._learner.trace[: self._learner.traced[0]].copy()

    def train(self, until: Budget) -> Snapshot:
        world, learner, now = self._world, self._learner, self._world.cursor[0]
        while (done := int(now["steps"])) < until.steps and now["episodes"] < until.episodes:
            world.restock(self._simulator, self._generator)
            steps = min(until.steps, done + min(done + _FIRST_CALL, _LONGEST_CALL))
            tabular_loop.train(world, self._actor, learner, steps, until.episodes)
        values, visits = (
            table.reshape(-1, self._width)[:, self._columns]
            for table in (learner.tables.mean(axis=0), learner.visits.sum(axis=0))
        )
        if self._actor.predicts:
            # A terminal state is worth 0, even where it looks like one that is not.
            is_terminal = self._simulator.is_terminal[: len(self._columns)]
            values[:, is_terminal] = visits[:, is_terminal] = 0
        return Snapshot(done, int(now["episodes"]), float(now["earned"]), values, visits)
