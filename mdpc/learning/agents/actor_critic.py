"""An actor-critic with GAE (Schulman et al. 2016), and PPO's clipping (2017) if `clip` is set."""

import numpy as np
import torch
from torch import Tensor

from mdpc.learning.agents.deep import DeepAgent, Transitions, tensor
from mdpc.learning.agents.interface import Settings
from mdpc.model.graph import reduce_rows
from mdpc.native.kernels import Array
from mdpc.simulation import targets
from mdpc.simulation.simulator import Simulator

_ROLLOUT = 16
# Clipping is what makes it safe to learn from one rollout several times.
_CLIPPED_EPOCHS = 4
# The weight of the entropy bonus, which fades to 0 over the training.
_ENTROPY = 0.1


class ActorCritic(DeepAgent):
    def __init__(self, simulator: Simulator, settings: Settings, seed: int) -> None:
        super().__init__(simulator, settings, seed)
        self.actor, self.critic = self.network(simulator.menus.action_count), self.network(1)
        weights = [*self.actor.parameters(), *self.critic.parameters()]
        self.optimizer = torch.optim.Adam(weights, fused=True)

    def improve(self) -> None:
        with torch.no_grad():
            steps = [self.act(self._sample()) for _ in range(_ROLLOUT)]
            batch = Transitions._make(map(np.concatenate, zip(*steps, strict=True)))
            seen, taken = (
                self.see(batch.state, batch.step),
                (np.arange(len(batch.state)), batch.action),
            )
            values = self.critic(seen)[:, 0]
            advantages = self._advantages(batch, values)
            wanted, before = values + advantages, self._log_policy(seen, batch.state)[taken]
            advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-3)
        self.record(batch, values, wanted)
        clip = self.settings.clip
        for _ in range(1 if clip is None else _CLIPPED_EPOCHS):
            log_policy = self._log_policy(seen, batch.state)
            ratio = (log_policy[taken] - before).exp()
            gain = ratio * advantages
            if clip is not None:
                gain = torch.minimum(gain, ratio.clamp(1 - clip, 1 + clip) * advantages)
            entropy = -(log_policy.exp() * log_policy).sum(dim=1)
            error = self.critic(seen)[:, 0] - wanted
            self.descend((error**2 - gain - _ENTROPY * (1 - self.progress) * entropy).mean())

    def estimates(self, visits: Array) -> tuple[Array, Array, Array]:
        values = self.everywhere(lambda observations, _: self.critic(observations)[:, 0])
        actor = self.by_choice(np.exp(self.everywhere(self._log_policy)))
        values[:, self.simulator.is_terminal[: values.shape[1]]] = 0
        first = self.simulator.menus.first[: values.shape[1] + 1]
        by_state = np.array([reduce_rows(np.add, row, first, 0) for row in visits])
        return self.settings.unit * values, by_state, actor

    def _log_policy(self, observations: Tensor, states: Array) -> Tensor:
        return self.masked(self.actor(observations), states).log_softmax(dim=1)

    def _sample(self) -> Array:
        """The largest logit after Gumbel noise is a draw from the softmax."""
        states, steps = self.now
        logits = self._log_policy(self.see(states, steps), states).numpy()
        return np.asarray((logits + self.generator.gumbel(size=logits.shape)).argmax(axis=1))

    def _advantages(self, batch: Transitions, values: Tensor) -> Tensor:
        next_values = self.critic(self.see(batch.next_state, batch.step + 1))[:, 0].numpy()
        columns = batch.reward, values.numpy(), next_values, batch.terminated, batch.truncated
        rewards, now, later, terminated, truncated = (x.reshape(_ROLLOUT, -1) for x in columns)
        discount, lam = self.simulator.discount, self.settings.lam
        return tensor(
            targets.gae(rewards, now, later, terminated, truncated, discount, lam).ravel()
        )
