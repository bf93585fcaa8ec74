"""What the deep agents share: environments to act in, networks, and the books that are kept."""

from abc import ABC, abstractmethod
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium.vector import AutoresetMode
from torch import Tensor, nn

from mdpc.learning.agents.interface import UPDATE, Budget, Settings, Snapshot
from mdpc.model.graph import row_of_entries
from mdpc.native.kernels import Array
from mdpc.simulation.rules import Rules
from mdpc.simulation.simulator import Simulator
from mdpc.simulation.vector_environment import SpecVectorEnv

COPIES = 16
_HIDDEN = 64
_STATES_AT_ONCE = 4096


class Transitions(NamedTuple):
    """States and steps stand in for observations, which `DeepAgent.see` makes of them."""

    episode: Array
    step: Array
    state: Array
    action: Array
    reward: Array
    next_state: Array
    terminated: Array
    truncated: Array

    def at(self, rows: Any) -> "Transitions":
        return Transitions._make(column[rows] for column in self)


class DeepAgent(ABC):
    """Networks give values in units of `settings.unit`, so that their outputs stay near 1."""

    optimizer: torch.optim.Optimizer

    def __init__(self, simulator: Simulator, settings: Settings, seed: int) -> None:
        self.simulator, self.settings = simulator, settings
        self.generator = np.random.default_rng(seed)
        form: Any = settings.observation
        rules = Rules(simulator, form, settings.max_steps)
        self._observer, self._envs = (
            rules.observer,
            SpecVectorEnv(rules, COPIES, AutoresetMode.DISABLED),
        )
        self._envs.reset(seed=int(self.generator.integers(2**63)))
        space: Any = self._observer.space
        self._low, self._range = space.low, space.high - space.low
        self.steps = self._episodes = 0
        self._earned, self._gains, self._numbers = 0.0, np.zeros(COPIES), np.arange(COPIES)
        self._visits = np.zeros((simulator.horizon or 1, len(simulator.action_of_choice)), np.int64)
        self._trace: list[tuple[Any, ...]] = []

    @abstractmethod
    def improve(self) -> None:
        """Act for a while, and learn from it."""

    @abstractmethod
    def estimates(self, visits: Array) -> tuple[Array, Array, Array | None]:
        """The values, visits and actor of a snapshot, given the visits of each choice."""

    def train(self, until: Budget) -> Snapshot:
        threads = torch.get_num_threads()
        # Networks this small run slower on several threads.
        torch.set_num_threads(1)
        try:
            while self.steps < until.steps and self._episodes < until.episodes:
                rate = self.settings.learning_rate * (1 - self.progress) ** self.settings.decay
                self.optimizer.param_groups[0]["lr"] = rate
                self.improve()
            estimates = self.estimates(self._visits.copy())
        finally:
            torch.set_num_threads(threads)
        return Snapshot(self.steps, self._episodes, self._earned, *estimates)

    @property
    def progress(self) -> float:
        budget = self.settings.budget
        return min(1, max(self.steps / budget.steps, self._episodes / budget.episodes))

    @property
    def updates(self) -> Array:
        return np.array(self._trace, UPDATE)

    def network(self, outputs: int) -> nn.Module:
        """Two hidden layers. Its weights come from the agent's seed; its outputs start at 0."""
        layers: list[nn.Module] = []
        for inputs, size in pairwise([len(self._low), _HIDDEN, _HIDDEN, outputs]):
            layer = nn.Linear(inputs, size, device="meta")
            # A one-hot input has a single 1, however long it is.
            fan_in = 1 if not layers and self._observer.form == "one_hot" else inputs
            spread = 0 if len(layers) == 4 else fan_in**-0.5
            weights = self.generator.normal(0, spread, (size, inputs))
            layer.weight, layer.bias = (
                nn.Parameter(tensor(weights)),
                nn.Parameter(torch.zeros(size)),
            )
            layers += [layer, nn.Tanh()]
        return nn.Sequential(*layers[:-1])

    def descend(self, loss: Tensor) -> None:
        self.optimizer.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        self.optimizer.step()

    def see(self, states: Array, steps: Array | int) -> Tensor:
        """Observations, scaled to lie between 0 and 1."""
        return tensor((self._observer.many(states, steps) - self._low) / self._range)

    def allowed(self, states: Array) -> Array:
        """Action masks. A terminal state allows everything, so that a max over it stays finite."""
        masks = self.simulator.menus.masks(states).view(bool)
        return np.asarray(masks | self.simulator.is_terminal[states, None])

    def masked(self, outputs: Tensor, states: Array) -> Tensor:
        # A finite floor, because 0 × ∞ is NaN.
        return outputs.masked_fill(torch.from_numpy(~self.allowed(states)), -1e30)

    @property
    def now(self) -> tuple[Array, Array]:
        """Each environment's state and step."""
        return self._envs.states, self._envs.steps

    def act(self, actions: Array) -> Transitions:
        """Step every environment, and restart those that finish. Rewards come back in units."""
        simulator, (states, steps), numbers = self.simulator, self.now, self._numbers.copy()
        _, rewards, terminated, truncated, _ = self._envs.step(actions)
        next_states, done = self._envs.states, terminated | truncated
        choices = simulator.menus.find(states, actions)
        np.add.at(self._visits, (steps[choices >= 0] % len(self._visits), choices[choices >= 0]), 1)
        self._gains += simulator.discount**steps * rewards
        self.steps += COPIES
        if done.any():
            self._numbers[done] = COPIES + self._episodes + np.arange(done.sum())
            self._episodes += int(done.sum())
            self._earned += float(self._gains[done].sum())
            self._gains[done] = 0
            self._envs.reset(options={"reset_mask": done})
        rewards = rewards / self.settings.unit
        return Transitions(
            numbers, steps, states, actions, rewards, next_states, terminated, truncated
        )

    def record(self, batch: Transitions, predictions: Tensor, targets: Tensor) -> None:
        """Keep these updates for the trace, while there is room."""
        if (room := self.settings.traced - len(self._trace)) > 0:
            unit, choices = self.settings.unit, self.simulator.menus.find(batch.state, batch.action)
            amounts = (unit * x for x in (batch.reward, predictions.detach(), targets.detach()))
            columns = batch.episode, batch.step, choices, batch.next_state, *amounts
            rate = self.optimizer.param_groups[0]["lr"]
            rows = zip(*(column.tolist() for column in columns), strict=True)
            self._trace += [(*row, rate) for row in rows if row[2] >= 0][:room]

    def everywhere(self, function: Any) -> Array:
        """`function(observations, states)` for every step and state."""
        count = len(self.simulator.states)
        pieces = np.array_split(np.arange(count), -(-count // _STATES_AT_ONCE))
        with torch.no_grad():
            steps = [
                torch.cat([function(self.see(states, step), states) for states in pieces])
                for step in range(len(self._visits))
            ]
        return np.asarray(torch.stack(steps).numpy(), float)

    def by_choice(self, by_action: Array) -> Array:
        owners = row_of_entries(self.simulator.menus.first)
        return np.asarray(by_action[:, owners, self.simulator.action_of_choice])


def tensor(array: Array) -> Tensor:
    return torch.from_numpy(np.ascontiguousarray(array, np.float32))
