"""Agents with continuous actions, in NumPy: right ones, and bugs that are edits to their text.

They were written from the manual alone. z is an action with its bounds mapped to −1 and 1.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from benchmarks.held_out.agents import replaced
from benchmarks.held_out.bugs import plant

BATCH = 64


@dataclass(frozen=True)
class Agent:
    """A loop and its settings. Calling it is `train(env, discount, seed)`."""

    name: str
    loop: Callable
    learns: str = "q"
    steps: int = 2000
    rate: float = 0.01
    alpha: float = 0.0  # the weight of the entropy
    critics: int = 2
    target_noise: float = 0.0
    env_scale: bool = False  # whether the critic and the density are of the action, not of z
    edits: tuple[tuple[str, str], ...] = ()

    @property
    def settings(self):
        return f"{self.steps} steps, learning rate {self.rate}"

    def __call__(self, env, discount, seed):
        names = dict(globals())
        exec(replaced(inspect.getsource(self.loop), self.edits), names)
        with np.errstate(all="ignore"):
            return names[self.loop.__name__](env, float(discount), int(seed), self)


class Network:
    """Several copies of a perceptron with two tanh layers, trained by Adam."""

    def __init__(self, inputs, outputs, rng, copies=1):
        self.shapes = [(copies, n + 1, m) for n, m in pairwise((inputs, 24, 24, outputs))]
        parts = [rng.normal(0, shape[1] ** -0.5, shape).ravel() for shape in self.shapes]
        parts[-1] *= 0.1
        self.weights = np.concatenate(parts)
        self.target = self.weights.copy()
        self.layers, self.target_layers = self.split(self.weights), self.split(self.target)
        self.mean, self.square, self.updates = 0.0, 0.0, 0

    def split(self, flat):
        parts = np.split(flat, np.cumsum([np.prod(shape) for shape in self.shapes[:-1]]))
        return [part.reshape(shape) for part, shape in zip(parts, self.shapes, strict=True)]

    def __call__(self, x, target=False):
        self.inputs = []
        for depth, layer in enumerate(self.target_layers if target else self.layers):
            self.inputs.append(x := np.tanh(x) if depth else x[None])
            x = x @ layer[:, :-1] + layer[:, -1:]
        return x

    def backward(self, error):
        """The gradients by the weights and by the input, for the last call."""
        parts = []
        for depth in (2, 1, 0):
            x = self.inputs[depth]
            parts.append(np.concatenate([x.mT @ error, error.sum(1, keepdims=True)], 1).ravel())
            error = error @ self.layers[depth][:, :-1].mT * (1 - x * x if depth else 1)
        return np.concatenate(parts[::-1]), error.sum(0)

    def descend(self, error, rate):
        gradient, self.updates = self.backward(error / error.shape[1])[0], self.updates + 1
        self.mean = 0.9 * self.mean + 0.1 * gradient
        self.square = 0.99 * self.square + 0.01 * gradient**2
        size = rate * (1 - 0.99**self.updates) ** 0.5 / (1 - 0.9**self.updates)
        self.weights -= size * self.mean / (np.sqrt(self.square) + 1e-8)


def bounds(env):
    low, high = env.action_space.low.astype(float), env.action_space.high.astype(float)
    return (high + low) / 2, (high - low) / 2


def off_policy(env, discount, seed, agent):
    """SAC, or with no α, TD3 or DDPG."""
    rng, (middle, half) = np.random.default_rng(seed), bounds(env)
    size, dims, alpha = env.observation_space.shape[0], len(half), agent.alpha
    shift, scale = (middle, half) if agent.env_scale else (0 * half, 1 + 0 * half)
    actor, critic = Network(size, 2 * dims, rng), Network(size + dims, 1, rng, agent.critics)

    def correction(u):
        return -np.log(scale * (1 - np.tanh(u) ** 2) + 1e-6)

    def sample(states, target=False):
        output = actor(states, target)[0]
        mean, log_std = output[:, :dims], output[:, dims:].clip(-5, 2)
        noise = rng.normal(size=mean.shape) * bool(alpha)
        offset = np.exp(log_std) * noise
        terms = -(noise**2 + np.log(2 * np.pi)) / 2 - log_std + correction(mean + offset)
        return mean + offset, offset, terms @ summed

    def values(states, z, target=False):
        return critic(np.hstack([states, shift + scale * z]), target)[..., 0]

    def learn(batch, rate, with_actor):
        states, stored, rewards, afters, ended = np.hsplit(batch, columns)
        rewards, alive = rewards[:, 0], 1 - ended[:, 0]
        u, _, log_prob = sample(afters, target=not alpha)
        smoothing = (agent.target_noise * rng.normal(size=u.shape)).clip(-0.5, 0.5)
        future = values(afters, (np.tanh(u) + smoothing).clip(-1, 1), target=True).min(0)
        target = rewards + discount * alive * (future - alpha * log_prob)
        critic.descend(critic(np.hstack([states, stored])) - target[:, None], rate)
        critic.target += 0.05 * (critic.weights - critic.target)
        if with_actor:
            u, offset, _ = sample(states)
            q = values(states, np.tanh(u))
            slope = critic.backward(1.0 * (q == q.min(0))[..., None])[1][:, size:]
            bonus = alpha * summed
            by_mean = bonus * (correction(u + 1e-4) - correction(u - 1e-4)) / 2e-4
            by_mean -= slope * scale * (1 - np.tanh(u) ** 2)
            actor.descend(np.hstack([by_mean, by_mean * offset - bonus])[None], rate / 3)
            actor.target += 0.05 * (actor.weights - actor.target)

    def act(state):
        return np.tanh(sample(state[None])[0][0])

    summed, columns = np.ones(dims), np.cumsum([size, dims, 1, size])
    buffer, warm_up = np.zeros((agent.steps, columns[-1] + 1)), agent.steps // 5
    state, _ = env.reset(seed=seed)
    for step in range(agent.steps):
        z = act(state) if step >= warm_up else rng.uniform(-1, 1, dims)
        z = z if alpha else (z + rng.normal(0, 0.3, dims)).clip(-1, 1)
        action = (middle + half * z).astype(np.float32)
        after, reward, terminated, truncated, _ = env.step(action)
        buffer[step] = [*state, *(shift + scale * z), reward, *after, terminated]
        state = env.reset()[0] if terminated or truncated else after
        if step >= warm_up:
            batch = buffer[rng.integers(step + 1, size=BATCH)]
            learn(batch, agent.rate * (1 - step / agent.steps), step % 2 == 0)
    return (
        lambda state: middle + half * act(state),
        lambda state, action: values(state[None], ((action - middle) / half)[None]).min(),
    )


def on_policy(env, discount, seed, agent):
    """A one-step actor-critic, whose Gaussian actions are clipped to the bounds."""
    rng, (middle, half) = np.random.default_rng(seed), bounds(env)
    size, dims = env.observation_space.shape[0], len(half)
    actor, critic = Network(size, 2 * dims, rng), Network(size, 1, rng)

    def gaussian(states):
        output = actor(states)[0]
        return output[:, :dims], np.exp(output[:, dims:].clip(-1.5, 1) - 1)

    def draw(state):
        return rng.normal(*gaussian(state[None]))[0]

    def scaled(z):
        return (middle + half * z.clip(-1, 1)).astype(np.float32)

    state, _ = env.reset(seed=seed)
    for step in range(0, agent.steps, 32):
        rows, rate = [], agent.rate * (1 - step / agent.steps)
        for _ in range(32):
            after, reward, terminated, truncated, _ = env.step(scaled(z := draw(state)))
            rows.append((state, z, reward, after, 1 - terminated))
            state = env.reset()[0] if terminated or truncated else after
        states, z, rewards, afters, alive = map(np.array, zip(*rows, strict=True))
        target = rewards + discount * alive * critic(afters)[0, :, 0]
        advantages = target[:, None] - critic(states)[0]
        critic.descend(-advantages[None], 2 * rate)
        mean, std = gaussian(states)
        noise = (z - mean) / std
        actor.descend(-(advantages * np.hstack([noise / std, noise**2 - 1]))[None], rate)

    def policy(state):
        return scaled(draw(state))

    if agent.learns == "policy":
        return policy
    return policy, lambda state: critic(state[None]).item()


SAC = Agent("SAC", off_policy, alpha=0.5)
SCALED_SAC = Agent("SAC in the action's scale", off_policy, alpha=0.3, env_scale=True)
TD3 = Agent("TD3", off_policy, target_noise=0.2)
DDPG = Agent("DDPG in the action's scale", off_policy, critics=1, env_scale=True)
A2C = Agent("Gaussian actor-critic", on_policy, "actor-critic", steps=8000, rate=0.005)

FINISHED = [SAC, SCALED_SAC, TD3, DDPG, A2C, replace(A2C, learns="policy")]
UNFINISHED = [
    replace(SAC, steps=200),
    replace(SAC, steps=600, rate=0.003),
    replace(SAC, rate=0.0005),
    replace(SCALED_SAC, steps=500),
    replace(TD3, steps=400),
    replace(DDPG, rate=0.0005),
    replace(A2C, steps=800),
]

SOFT = [SAC, SCALED_SAC]
FUTURE = "discount * alive * (future - alpha * log_prob)"
CORRECTION = "-np.log(scale * (1 - np.tanh(u) ** 2) + 1e-6)"
STORED = "*(shift + scale * z)"
TARGET = "target = rewards + "
NO_BONUS = "bonus = alpha * summed", "bonus = 0 * summed"

CATALOGUED = [
    *plant(
        "entropy-not-masked",
        "the entropy is not masked at the end",
        SOFT,
        FUTURE,
        "discount * (alive * future - alpha * log_prob)",
    ),
    *plant(
        "entropy-not-discounted",
        "the entropy is not discounted",
        SOFT,
        FUTURE,
        "alive * (discount * future - alpha * log_prob)",
    ),
    *plant("no-entropy", "no entropy in the target", SOFT, " - alpha * log_prob", ""),
    *plant("no-entropy", "no entropy in the actor's loss", [SAC], *NO_BONUS),
    *plant("no-entropy", "no entropy at all", [SAC], *NO_BONUS, " - alpha * log_prob", ""),
    *plant("entropy-sign", "the target's entropy is negated", [SAC], "- alpha *", "+ alpha *"),
    *plant("no-terminal-mask", "no mask", [SAC, TD3, A2C], "discount * alive", "discount"),
    *plant("no-tanh-correction", "no tanh correction", SOFT, CORRECTION, "0 * u"),
    *plant("tanh-twice", "tanh twice", SOFT, "np.tanh(u) ** 2) +", "np.tanh(np.tanh(u)) ** 2) +"),
    *plant(
        "log-prob-not-summed",
        "the log density is a mean over dimensions",
        SOFT,
        "np.ones(dims)",
        "np.ones(dims) / dims",
    ),
    *plant("action-stored-unscaled", "stores the action for z", [SAC, TD3], STORED, "*action"),
    *plant("action-stored-unscaled", "stores z for the action", [DDPG], STORED, "*z"),
    *plant(
        "action-stored-clipped",
        "stores the action clipped to [−1, 1]",
        [SCALED_SAC, DDPG],
        STORED,
        "*action.clip(-1, 1)",
    ),
]

UNCATALOGUED = [
    *plant("reward-*", "rewards are doubled", [SAC], TARGET, "target = 2 * rewards + "),
    *plant("reward-*", "a bonus for each step", [SAC, TD3], TARGET, f"{TARGET}0.5 + "),
    *plant("wrong-discount", "γ is fixed at 0.99", [SAC, A2C], "discount * alive", "0.99 * alive"),
    *plant("mask-inverted", "the mask is inverted", [TD3], "1 - ended[:, 0]", "ended[:, 0]"),
    *plant("stale-state", "s is stored for s′", [SAC], "reward, *after", "reward, *state"),
    *plant("", "the target critic never moves", [SAC], "critic.target += 0.05", "0 * 0.05"),
    *plant("sign", "the actor descends Q", [SAC, TD3], "by_mean -= slope", "by_mean += slope"),
    *plant("", "the deviation has no gradient", [SAC], "by_mean * offset - bonus", "0 * offset"),
    *plant(
        "entropy-unweighted", "the target's entropy lacks α", [SAC], "alpha * log_prob", "log_prob"
    ),
]
