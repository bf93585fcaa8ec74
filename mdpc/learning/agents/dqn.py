"""Deep Q-learning with replay, a target network and the Huber loss (Mnih et al. 2015)."""

from copy import deepcopy

import numpy as np
import torch

from mdpc.learning.agents.deep import COPIES, DeepAgent, Transitions, tensor
from mdpc.learning.agents.interface import Settings
from mdpc.native.kernels import Array
from mdpc.simulation import targets
from mdpc.simulation.simulator import Simulator

_REPLAY, _BATCH = 2**17, 256
_STEPS_PER_TARGET = 16 * COPIES
# Exploration falls from 1 to ε over this share of the training.
_EXPLORING_SHARE = 0.5
_q_learning = torch.vmap(targets.q_learning, in_dims=(0, None, 0, 0))


class DQN(DeepAgent):
    def __init__(self, simulator: Simulator, settings: Settings, seed: int) -> None:
        super().__init__(simulator, settings, seed)
        self.online = self.network(simulator.menus.action_count)
        self.target = deepcopy(self.online).requires_grad_(False)
        self.optimizer = torch.optim.Adam(self.online.parameters(), fused=True)
        self.replay: Transitions | None = None

    def improve(self) -> None:
        batch = self._remember_and_sample(self.act(self._epsilon_greedy()))
        q = self.online(self.see(batch.state, batch.step))
        predictions = q[torch.arange(_BATCH), batch.action]
        next_q = self.target(self.see(batch.next_state, batch.step + 1))
        wanted = _q_learning(
            tensor(batch.reward),
            self.simulator.discount,
            tensor(batch.terminated),
            self.masked(next_q, batch.next_state),
        )
        delta = self.settings.huber_delta / self.settings.unit
        self.descend(torch.nn.functional.huber_loss(predictions, wanted, delta=delta))
        self.record(batch.at(slice(1)), predictions[:1], wanted[:1])
        if self.steps % _STEPS_PER_TARGET == 0:
            self.target.load_state_dict(self.online.state_dict())

    def estimates(self, visits: Array) -> tuple[Array, Array, None]:
        q = self.everywhere(lambda observations, _: self.online(observations))
        return self.settings.unit * self.by_choice(q), visits, None

    def _epsilon_greedy(self) -> Array:
        states, steps = self.now
        with torch.no_grad():
            q = self.online(self.see(states, steps)).numpy()
        epsilon = max(self.settings.epsilon, 1 - self.progress / _EXPLORING_SHARE)
        explores = self.generator.random((COPIES, 1)) < epsilon
        scores = np.where(explores, self.generator.random(q.shape), q)
        return np.asarray(np.where(self.allowed(states), scores, -np.inf).argmax(axis=1))

    def _remember_and_sample(self, newest: Transitions) -> Transitions:
        if self.replay is None:
            self.replay = Transitions._make(np.zeros(_REPLAY, column.dtype) for column in newest)
        first = (self.steps - COPIES) % _REPLAY
        for stored, column in zip(self.replay, newest, strict=True):
            stored[first : first + COPIES] = column
        return self.replay.at(self.generator.integers(min(self.steps, _REPLAY), size=_BATCH))
