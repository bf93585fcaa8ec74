"""The deep reference agents, in PyTorch: DQN, and an actor-critic that is also PPO."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import deepcopy
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium.vector import AutoresetMode
from torch import Tensor, nn

from mdpc.learning.agents.interface import UPDATE, Hyperparameters, Snapshot, TrainingBudget
from mdpc.model.graph import reduce_rows, row_of_entries
from mdpc.native.kernels import Array
from mdpc.simulation import targets
from mdpc.simulation.environment import EnvCore
from mdpc.simulation.simulator import Simulator
from mdpc.simulation.vector_environment import SpecVectorEnv

COPIES = 16
_HIDDEN = 64
_STATES_AT_ONCE = 4096
_REPLAY, _BATCH = 2**17, 256
_STEPS_PER_TARGET = 16 * COPIES
# Exploration falls from 1 to ε over this share of the training.
_EXPLORING_SHARE = 0.5
# The target for one transition, which only indexes and adds, so it also takes tensors.
_target: Callable[..., Any] = targets.q_learning
_q_learning = torch.vmap(_target, in_dims=(0, None, 0, 0))
_ROLLOUT = 16
# Clipping is what makes it safe to learn from one rollout several times.
_CLIPPED_EPOCHS = 4
# The weight of the entropy bonus, which fades to 0 over the training.
_ENTROPY = 0.1


class Transitions(NamedTuple):
    """A batch with [B] columns. It holds states and steps, from which observations are made."""

    episode: Array
    step: Array
    state: Array
    action: Array
    reward: Array
    next_state: Array
    terminated: Array
    truncated: Array

    def at(self, rows: Array | slice) -> "Transitions":
        return Transitions._make(column[rows] for column in self)


class DeepAgent(ABC):
    """What the deep agents share: a vector environment, networks, visit counts and the trace.

    Networks give values in multiples of `settings.unit`, so that their outputs stay near 1.
    """

    optimizer: torch.optim.Optimizer

    def __init__(self, simulator: Simulator, settings: Hyperparameters, seed: int) -> None:
        self.simulator, self.settings = simulator, settings
        self.generator = np.random.default_rng(seed)
        core = EnvCore(simulator, settings.observation, settings.max_steps)
        self._observer = core.observer
        self._envs = SpecVectorEnv(core, COPIES, AutoresetMode.DISABLED)
        self._envs.reset(seed=int(self.generator.integers(2**63)))
        space: Any = self._observer.space
        self._low, self._range = space.low, space.high - space.low
        self.steps = self._episodes = 0
        self._earned, self._returns, self._episode_numbers = (
            0.0,
            np.zeros(COPIES),
            np.arange(COPIES),
        )
        self._visits = np.zeros((simulator.horizon or 1, len(simulator.action_of_choice)), np.int64)
        self._trace: list[tuple[float, ...]] = []

    @abstractmethod
    def training_step(self) -> None:
        """Collects transitions, and updates the networks from them."""

    @abstractmethod
    def estimates(self, visits: Array) -> tuple[Array, Array, Array | None]:
        """The values, visits and actor of a snapshot, given the visits of each choice."""

    def train(self, until: TrainingBudget) -> Snapshot:
        threads = torch.get_num_threads()
        # Networks this small run slower on several threads.
        torch.set_num_threads(1)
        try:
            while self.steps < until.steps and self._episodes < until.episodes:
                rate = self.settings.learning_rate * (1 - self.progress) ** self.settings.decay
                self.optimizer.param_groups[0]["lr"] = rate
                self.training_step()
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
            layer.weight = nn.Parameter(tensor(weights))
            layer.bias = nn.Parameter(torch.zeros(size))
            layers += [layer, nn.Tanh()]
        return nn.Sequential(*layers[:-1])

    def gradient_step(self, loss: Tensor) -> None:
        self.optimizer.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        self.optimizer.step()

    def observe(self, states: Array, steps: Array | int) -> Tensor:
        """Observations, scaled to lie between 0 and 1."""
        return tensor((self._observer.many(states, steps) - self._low) / self._range)

    def allowed(self, states: Array) -> Array:
        """Action masks. A terminal state allows everything, so that a max over it stays finite."""
        masks = self.simulator.action_sets.masks(states).view(bool)
        return np.asarray(masks | self.simulator.is_terminal[states, None])

    def masked(self, outputs: Tensor, states: Array) -> Tensor:
        # A finite floor, because 0 × ∞ is NaN.
        return outputs.masked_fill(torch.from_numpy(~self.allowed(states)), -1e30)

    @property
    def now(self) -> tuple[Array, Array]:
        """Each environment's state and step."""
        return self._envs.states, self._envs.steps

    def act(self, actions: Array) -> Transitions:
        """Steps every environment and resets those that finish. Rewards are divided by `unit`."""
        simulator, (states, steps), numbers = self.simulator, self.now, self._episode_numbers.copy()
        _, rewards, terminated, truncated, _ = self._envs.step(actions)
        next_states, done = self._envs.states, terminated | truncated
        choices = simulator.action_sets.find(states, actions)
        np.add.at(self._visits, (steps[choices >= 0] % len(self._visits), choices[choices >= 0]), 1)
        self._returns += simulator.discount**steps * rewards
        self.steps += COPIES
        if done.any():
            self._episode_numbers[done] = COPIES + self._episodes + np.arange(done.sum())
            self._episodes += int(done.sum())
            self._earned += float(self._returns[done].sum())
            self._returns[done] = 0
            self._envs.reset(options={"reset_mask": done})
        rewards = rewards / self.settings.unit
        return Transitions(
            numbers, steps, states, actions, rewards, next_states, terminated, truncated
        )

    def record(self, batch: Transitions, predictions: Tensor, targets: Tensor) -> None:
        """Keep these updates for the trace, while there is room."""
        if (room := self.settings.traced - len(self._trace)) > 0:
            unit, choices = (
                self.settings.unit,
                self.simulator.action_sets.find(batch.state, batch.action),
            )
            amounts = (unit * x for x in (batch.reward, predictions.detach(), targets.detach()))
            rates = np.full(len(choices), self.optimizer.param_groups[0]["lr"])
            endings = batch.terminated, batch.truncated
            columns = (
                batch.episode,
                batch.step,
                choices,
                batch.next_state,
                *amounts,
                rates,
                *endings,
            )
            rows = zip(*(column.tolist() for column in columns), strict=True)
            self._trace += [row for row in rows if row[2] >= 0][:room]

    def on_all_states(self, function: Callable[[Tensor, Array], Tensor]) -> Array:
        """`function(observations, states)` over the whole model: [steps, states, ...]."""
        count = len(self.simulator.states)
        pieces = np.array_split(np.arange(count), -(-count // _STATES_AT_ONCE))
        with torch.no_grad():
            steps = [
                torch.cat([function(self.observe(states, step), states) for states in pieces])
                for step in range(len(self._visits))
            ]
        return np.asarray(torch.stack(steps).numpy(), float)

    def by_choice(self, by_action: Array) -> Array:
        owners = row_of_entries(self.simulator.action_sets.first)
        return np.asarray(by_action[:, owners, self.simulator.action_of_choice])


def tensor(array: Array) -> Tensor:
    return torch.from_numpy(np.ascontiguousarray(array, np.float32))


class DQN(DeepAgent):
    """Deep Q-learning with replay, a target network and the Huber loss (Mnih et al. 2015).

    Without replay it learns from the newest transitions alone, and without a target network it
    bootstraps from the network that it trains.
    """

    def __init__(self, simulator: Simulator, settings: Hyperparameters, seed: int) -> None:
        super().__init__(simulator, settings, seed)
        self.online = self.network(simulator.action_sets.action_count)
        self.target = deepcopy(self.online).requires_grad_(False)
        self.optimizer = torch.optim.Adam(self.online.parameters(), fused=True)
        self.replay: Transitions | None = None

    def training_step(self) -> None:
        newest = self.act(self._epsilon_greedy())
        batch = self._store_and_sample(newest) if self.settings.replay else newest
        q = self.online(self.observe(batch.state, batch.step))
        predictions = q[torch.arange(len(q)), batch.action]
        bootstrap = self.target if self.settings.target_network else self.online
        next_q = bootstrap(self.observe(batch.next_state, batch.step + 1)).detach()
        target_values = _q_learning(
            tensor(batch.reward),
            self.simulator.discount,
            tensor(batch.terminated),
            self.masked(next_q, batch.next_state),
        )
        delta = self.settings.huber_delta / self.settings.unit
        self.gradient_step(torch.nn.functional.huber_loss(predictions, target_values, delta=delta))
        self.record(batch.at(slice(1)), predictions[:1], target_values[:1])
        if self.steps % _STEPS_PER_TARGET == 0:
            self.target.load_state_dict(self.online.state_dict())

    def estimates(self, visits: Array) -> tuple[Array, Array, None]:
        q = self.on_all_states(lambda observations, _: self.online(observations))
        return self.settings.unit * self.by_choice(q), visits, None

    def _epsilon_greedy(self) -> Array:
        states, steps = self.now
        with torch.no_grad():
            q = self.online(self.observe(states, steps)).numpy()
        epsilon = max(self.settings.epsilon, 1 - self.progress / _EXPLORING_SHARE)
        explores = self.generator.random((COPIES, 1)) < epsilon
        scores = np.where(explores, self.generator.random(q.shape), q)
        return np.asarray(np.where(self.allowed(states), scores, -np.inf).argmax(axis=1))

    def _store_and_sample(self, newest: Transitions) -> Transitions:
        if self.replay is None:
            self.replay = Transitions._make(np.zeros(_REPLAY, column.dtype) for column in newest)
        first = (self.steps - COPIES) % _REPLAY
        for stored, column in zip(self.replay, newest, strict=True):
            stored[first : first + COPIES] = column
        return self.replay.at(self.generator.integers(min(self.steps, _REPLAY), size=_BATCH))


class ActorCritic(DeepAgent):
    """Actor-critic with GAE (Schulman et al. 2016), and PPO's clipping (2017) if `clip` is set."""

    def __init__(self, simulator: Simulator, settings: Hyperparameters, seed: int) -> None:
        super().__init__(simulator, settings, seed)
        self.actor, self.critic = self.network(simulator.action_sets.action_count), self.network(1)
        weights = [*self.actor.parameters(), *self.critic.parameters()]
        self.optimizer = torch.optim.Adam(weights, fused=True)

    def training_step(self) -> None:
        with torch.no_grad():
            steps = [self.act(self._sample()) for _ in range(_ROLLOUT)]
            batch = Transitions._make(map(np.concatenate, zip(*steps, strict=True)))
            observations = self.observe(batch.state, batch.step)
            taken = np.arange(len(batch.state)), batch.action
            values = self.critic(observations)[:, 0]
            advantages = self._advantages(batch, values)
            target_values, old_log_policy = (
                values + advantages,
                self._log_policy(observations, batch.state)[taken],
            )
            advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-3)
        self.record(batch, values, target_values)
        clip = self.settings.clip
        for _ in range(1 if clip is None else _CLIPPED_EPOCHS):
            log_policy = self._log_policy(observations, batch.state)
            ratio = (log_policy[taken] - old_log_policy).exp()
            surrogate = ratio * advantages
            if clip is not None:
                surrogate = torch.minimum(surrogate, ratio.clamp(1 - clip, 1 + clip) * advantages)
            entropy = -(log_policy.exp() * log_policy).sum(dim=1)
            error = self.critic(observations)[:, 0] - target_values
            self.gradient_step(
                (error**2 - surrogate - _ENTROPY * (1 - self.progress) * entropy).mean()
            )

    def estimates(self, visits: Array) -> tuple[Array, Array, Array]:
        values = self.on_all_states(lambda observations, _: self.critic(observations)[:, 0])
        actor = self.by_choice(np.exp(self.on_all_states(self._log_policy)))
        values[:, self.simulator.is_terminal[: values.shape[1]]] = 0
        first = self.simulator.action_sets.first[: values.shape[1] + 1]
        by_state = np.array([reduce_rows(np.add, row, first, 0) for row in visits])
        return self.settings.unit * values, by_state, actor

    def _log_policy(self, observations: Tensor, states: Array) -> Tensor:
        return self.masked(self.actor(observations), states).log_softmax(dim=1)

    def _sample(self) -> Array:
        """Samples the softmax policy by the Gumbel-max trick."""
        states, steps = self.now
        logits = self._log_policy(self.observe(states, steps), states).numpy()
        return np.asarray((logits + self.generator.gumbel(size=logits.shape)).argmax(axis=1))

    def _advantages(self, batch: Transitions, values: Tensor) -> Tensor:
        next_values = self.critic(self.observe(batch.next_state, batch.step + 1))[:, 0].numpy()
        columns = batch.reward, values.numpy(), next_values, batch.terminated, batch.truncated
        rewards, now, later, terminated, truncated = (x.reshape(_ROLLOUT, -1) for x in columns)
        discount, lam = self.simulator.discount, self.settings.lam
        return tensor(
            targets.gae(rewards, now, later, terminated, truncated, discount, lam).ravel()
        )
