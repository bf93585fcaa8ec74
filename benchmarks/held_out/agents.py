"""Ordinary training loops, all of them right. A bug is an edit to their text.

The loops spell what they share alike, such as the TD target, so that one edit fits several.
"""

import inspect
import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from random import Random
from typing import NamedTuple

import numpy as np


class Learned(NamedTuple):
    """What `check_agent` is given, and for a table the number of updates to each entry."""

    result: np.ndarray | tuple[np.ndarray, np.ndarray]
    visits: np.ndarray | None = None


@dataclass(frozen=True)
class Agent:
    """A loop and its settings. Calling it is `train(env, discount, seed)`."""

    name: str
    loop: Callable[..., Learned]
    learns: str = "q"
    on_policy: bool = False
    steps: int = 4000
    rate: float = 0.05
    decay: float = 0.0
    epsilon: float = 0.6
    fading: bool = False  # ε falls from 1 to `epsilon` over the first half
    start: float | None = 0.0  # every entry's first value, or None for random ones
    n: float = 3
    lam: float = 0.6
    edits: tuple[tuple[str, str], ...] = ()

    @property
    def of(self):
        """The policy whose values it should learn."""
        if self.learns == "v":
            return "uniform"
        return f"epsilon-greedy={self.epsilon}" if self.on_policy else "optimal"

    @property
    def is_network(self):
        return self.loop in (dqn, double_dqn)

    @property
    def is_table(self):
        """Whether it learns a table of values, by steps of a known size."""
        return self.learns in ("q", "v") and not self.is_network

    @property
    def settings(self):
        return (
            f"{self.steps} steps, α = {self.rate}/n^{self.decay}, "
            f"ε {'fades to' if self.fading else '='} {self.epsilon}, "
            f"start {'random' if self.start is None else self.start}"
        )

    def step_size(self, visits):
        return self.rate / visits**self.decay

    def epsilon_at(self, step):
        return max(self.epsilon, 1 - 2 * step / self.steps) if self.fading else self.epsilon

    def row(self, size, rng):
        return [rng.uniform(-1, 1) if self.start is None else self.start for _ in range(size)]

    def table(self, env, rng):
        return [self.row(env.action_space.n, rng) for _ in range(env.observation_space.n)]

    def train(self, env, discount, seed):
        with np.errstate(all="ignore"):
            return edited(self.loop, self.edits)(env, float(discount), int(seed), self)

    def __call__(self, env, discount, seed):
        return self.train(env, discount, seed).result


def replaced(source, edits):
    """`source` with each (old, new) applied. An edit that does not fit is an error."""
    for old, new in edits:
        if source.count(old) != 1:
            raise ValueError(f"{old!r} occurs {source.count(old)} times in\n{source}")
        source = source.replace(old, new)
    return source


@cache
def edited(loop, edits):
    """`loop` after edits to its source, or to that of `experience`."""
    names = dict(globals())
    exec(replaced(inspect.getsource(experience) + inspect.getsource(loop), edits), names)
    return names[loop.__name__]


def legal_actions(info):
    mask = info["action_mask"].tolist()
    return [a for a, offered in enumerate(mask) if offered] or list(range(len(mask)))


def counts(env):
    return [[0] * env.action_space.n for _ in range(env.observation_space.n)]


def epsilon_greedy(values_of, agent, rng):
    def act(state, legal, step):
        if rng.random() < agent.epsilon_at(step):
            return rng.choice(legal)
        row = values_of(state)
        best = max([row[a] for a in legal])
        return rng.choice([a for a in legal if row[a] == best] or legal)

    return act


def softmax(logits):
    top = max(logits)
    weights = [math.exp(logit - top) for logit in logits]
    total = sum(weights)
    return [weight / total for weight in weights]


def softmax_policy(logits, rng):
    def act(state, legal, step):
        row = logits[state] = [x if a in legal else -math.inf for a, x in enumerate(logits[state])]
        return rng.choices(range(len(row)), softmax(row))[0]

    return act


def experience(env, act, steps, seed):
    """Transitions under `act`, each with the action that it would take next."""
    state, info = env.reset(seed=seed)
    legal = legal_actions(info)
    action = act(state, legal, 0)
    for step in range(steps):
        after, reward, terminated, truncated, info = env.step(action)
        done = terminated or truncated
        next_legal = legal_actions(info)
        next_action = act(after, next_legal, step)
        yield state, action, reward, after, next_action, next_legal, terminated, truncated
        if done:
            state, info = env.reset()
            legal = legal_actions(info)
            action = act(state, legal, step)  # the episode's first
        else:
            state, legal, action = after, next_legal, next_action


def one_step(env, discount, seed, agent):
    """Q-learning, SARSA or expected SARSA, according to the agent's name."""
    rng = Random(seed)
    q, visits = agent.table(env, rng), counts(env)
    act = epsilon_greedy(lambda state: q[state], agent, rng)
    for step, transition in enumerate(experience(env, act, agent.steps, seed)):
        state, action, reward, after, next_action, next_legal, terminated, _truncated = transition
        options = [q[after][a] for a in next_legal]
        if agent.name == "SARSA":
            future = q[after][next_action]
        elif agent.name == "expected SARSA":
            epsilon = agent.epsilon_at(step)
            future = (1 - epsilon) * max(options) + epsilon * sum(options) / len(options)
        else:
            future = max(options)
        target = reward + discount * (1 - terminated) * future
        visits[state][action] += 1
        rate = agent.step_size(visits[state][action])
        q[state][action] += rate * (target - q[state][action])
    return Learned(np.array(q), np.array(visits))


def double_q(env, discount, seed, agent):
    rng = Random(seed)
    tables = [(agent.table(env, rng), counts(env)) for _ in range(2)]
    (first, _), (second, _) = tables
    act = epsilon_greedy(lambda s: list(map(float.__add__, first[s], second[s])), agent, rng)
    for transition in experience(env, act, agent.steps, seed):
        state, action, reward, after, _, next_legal, terminated, _truncated = transition
        (q, visits), (other, _) = tables if rng.random() < 0.5 else tables[::-1]
        future = other[after][max(next_legal, key=q[after].__getitem__)]
        target = reward + discount * (1 - terminated) * future
        visits[state][action] += 1
        rate = agent.step_size(visits[state][action])
        q[state][action] += rate * (target - q[state][action])
    q, visits = np.mean(tables, axis=0)
    return Learned(np.array(q), np.ceil(visits).astype(int))


def replay(env, discount, seed, agent):
    """Q-learning on batches from a replay buffer, against a frozen copy of the table."""
    rng = Random(seed)
    q, visits, buffer = agent.table(env, rng), counts(env), []
    act = epsilon_greedy(lambda state: q[state], agent, rng)
    for step, transition in enumerate(experience(env, act, agent.steps, seed)):
        buffer.append(transition)
        if step % 40 == 0:
            frozen = [list(row) for row in q]
        if step % 16 < 15:
            continue
        batch, updates = rng.choices(buffer, k=24), []
        for state, action, reward, after, _, next_legal, terminated, _truncated in batch:
            options = [frozen[after][a] for a in next_legal]
            future = max(options)
            target = reward + discount * (1 - terminated) * future
            updates.append((state, action, target))
        for state, action, target in updates:
            visits[state][action] += 1
            rate = agent.step_size(visits[state][action])
            q[state][action] += rate * (target - q[state][action])
    return Learned(np.array(q), np.array(visits))


def polyak(env, discount, seed, agent):
    """Q-learning from a bounded buffer, against a table that trails the learned one."""
    rng, buffer, tau = Random(seed), deque(maxlen=5000), 0.25
    q, visits = agent.table(env, rng), counts(env)
    slow = np.array(q)
    act = epsilon_greedy(lambda state: q[state], agent, rng)
    for step, transition in enumerate(experience(env, act, agent.steps, seed)):
        buffer.append(transition)
        if step % 10 < 9:
            continue
        batch, trailing = rng.choices(buffer, k=10), slow.tolist()
        for state, action, reward, after, _, next_legal, terminated, _truncated in batch:
            options = [trailing[after][a] for a in next_legal]
            future = max(options)
            target = reward + discount * (1 - terminated) * future
            visits[state][action] += 1
            rate = agent.step_size(visits[state][action])
            q[state][action] += rate * (target - q[state][action])
        slow = (1 - tau) * slow + tau * np.array(q)
    return Learned(np.array(q), np.array(visits))


def boltzmann(env, discount, seed, agent):
    """Q-learning that explores by a softmax, at a temperature of ε times the size of the row."""
    rng = Random(seed)
    q, visits = agent.table(env, rng), counts(env)

    def act(state, legal, step):
        row = q[state]
        heat = agent.epsilon_at(step) * max(1, *(abs(row[a]) for a in legal))
        return max(legal, key=lambda a: row[a] / heat - math.log(rng.expovariate(1)))  # Gumbel

    for transition in experience(env, act, agent.steps, seed):
        state, action, reward, after, _, next_legal, terminated, _truncated = transition
        options = [q[after][a] for a in next_legal]
        future = max(options)
        target = reward + discount * (1 - terminated) * future
        visits[state][action] += 1
        rate = agent.step_size(visits[state][action])
        q[state][action] += rate * (target - q[state][action])
    return Learned(np.array(q), np.array(visits))


def watkins(env, discount, seed, agent):
    """Watkins's Q(λ), with replacing traces that an exploring action cuts."""
    rng = Random(seed)
    q, visits, traces = agent.table(env, rng), counts(env), {}
    act = epsilon_greedy(lambda state: q[state], agent, rng)
    for transition in experience(env, act, agent.steps, seed):
        state, action, reward, after, next_action, next_legal, terminated, truncated = transition
        options = [q[after][a] for a in next_legal]
        future = max(options)
        explores = q[after][next_action] < future
        target = reward + discount * (1 - terminated) * future
        error, traces[state, action] = target - q[state][action], 1.0
        visits[state][action] += 1
        for (s, a), trace in traces.items():
            q[s][a] += agent.step_size(visits[s][a]) * trace * error
        fade = 0 if explores or terminated or truncated else discount * agent.lam
        traces = {pair: fade * trace for pair, trace in traces.items() if fade * trace > 1e-3}
    return Learned(np.array(q), np.array(visits))


def n_step(env, discount, seed, agent):
    """n-step SARSA. With an infinite n it is Monte Carlo, bootstrapped only at a time limit."""
    rng = Random(seed)
    q, visits, window = agent.table(env, rng), counts(env), deque()
    act = epsilon_greedy(lambda state: q[state], agent, rng)
    for transition in experience(env, act, agent.steps, seed):
        _, _, _, after, next_action, _, terminated, truncated = transition
        window.append(transition[:3])
        ended = terminated or truncated
        if not ended and len(window) < agent.n:
            continue
        target, targets = (1 - terminated) * q[after][next_action], []
        for _, _, reward in reversed(window):
            target = reward + discount * target
            targets.append(target)
        for _ in range(len(window) if ended else 1):
            (state, action, _), target = window.popleft(), targets.pop()
            visits[state][action] += 1
            rate = agent.step_size(visits[state][action])
            q[state][action] += rate * (target - q[state][action])
    return Learned(np.array(q), np.array(visits))


def td_lambda(env, discount, seed, agent):
    """The uniform policy's V, with replacing traces."""
    rng = Random(seed)
    v, traces = agent.row(env.observation_space.n, rng), {}
    visits = [0] * len(v)
    for transition in experience(env, lambda _, legal, __: rng.choice(legal), agent.steps, seed):
        state, _, reward, after, _, _, terminated, truncated = transition
        future = v[after]
        target = reward + discount * (1 - terminated) * future
        error, traces[state] = target - v[state], 1.0
        visits[state] += 1
        for earlier, trace in traces.items():
            v[earlier] += agent.step_size(visits[earlier]) * trace * error
        fade = 0 if terminated or truncated else discount * agent.lam
        traces = {s: fade * trace for s, trace in traces.items() if fade * trace > 1e-3}
    return Learned(np.array(v), np.array(visits))


def dqn(env, discount, seed, agent):
    """A network of one hidden layer on one-hot states, with replay and a target network."""
    rng, width = np.random.default_rng(seed), 24
    states, actions = env.observation_space.n, env.action_space.n
    w1, w2 = rng.normal(0, 0.5, (states, width)), rng.normal(0, 0.05, (width, actions))
    bias = np.zeros(actions)
    indices, rewards = np.zeros((agent.steps, 5), int), np.zeros(agent.steps)
    masks = np.zeros((agent.steps, actions), bool)
    q = np.tanh(w1) @ w2
    act = epsilon_greedy(lambda state: q[state].tolist(), agent, Random(seed))
    for step, transition in enumerate(experience(env, act, agent.steps, seed)):
        state, action, rewards[step], after, _, next_legal, *flags = transition
        indices[step] = state, action, after, *flags
        masks[step, next_legal] = True
        if step % 40 == 0:
            frozen = q.copy()
        if step % 8 < 7:
            continue
        batch = rng.integers(step + 1, size=64)
        (state, action, after, terminated, _truncated), reward = indices[batch].T, rewards[batch]
        hidden = np.tanh(w1)
        q = hidden @ w2 + bias
        future = np.where(masks[batch], frozen[after], -np.inf).max(axis=1)
        target = reward + discount * (1 - terminated) * future
        error = q[state, action] - target
        gradient = np.zeros_like(q)
        np.add.at(gradient, (state, action), error / len(batch))
        rate = agent.rate * min(1, 2.05 - 2 * step / agent.steps)
        w1 -= rate * (gradient @ w2.T) * (1 - hidden**2)
        w2 -= rate * hidden.T @ gradient
        bias -= rate * gradient.sum(axis=0)
    return Learned(np.array(q))


def double_dqn(env, discount, seed, agent):
    """A ReLU network trained by Adam. It picks the next action, and its Polyak mean values it."""
    rng, width = np.random.default_rng(seed), 32
    states, actions = env.observation_space.n, env.action_space.n
    inputs = np.eye(states)
    online = [rng.normal(0.1, 0.4, (inputs.shape[1], width)), rng.normal(0, 0.05, (width, actions))]
    slow, means, squares = ([scale * w for w in online] for scale in (1, 0, 0))
    indices, rewards = np.zeros((agent.steps, 6), int), np.zeros(agent.steps)
    masks = np.zeros((agent.steps, actions), bool)

    def forward(weights):
        hidden = np.maximum(inputs @ weights[0], 0)
        return hidden, hidden @ weights[1]

    hidden, q = forward(online)
    act = epsilon_greedy(lambda state: q[state].tolist(), agent, Random(seed))
    for step, transition in enumerate(experience(env, act, agent.steps, seed)):
        state, action, rewards[step], after, next_action, next_legal, *flags = transition
        indices[step] = state, action, after, next_action, *flags
        masks[step, next_legal] = True
        if step % 10 < 9:
            continue
        batch = rng.integers(step + 1, size=96)
        state, action, after, next_action, terminated, _truncated = indices[batch].T
        reward = rewards[batch]
        best = np.where(masks[batch], q[after], -np.inf).argmax(axis=1)
        future = forward(slow)[1][after, best]
        target = reward + discount * (1 - terminated) * future
        error = q[state, action] - target
        gradient = np.zeros_like(q)
        np.add.at(gradient, (state, action), error / len(batch))
        slopes = inputs.T @ (gradient @ online[1].T * (hidden > 0)), hidden.T @ gradient
        rate, updates = agent.rate * (1.01 - step / agent.steps), (step + 1) // 10
        for w, trailing, mean, square, g in zip(online, slow, means, squares, slopes, strict=True):
            mean += 0.1 * (g - mean)
            square += 0.01 * (g**2 - square)
            w -= rate * mean / (1 - 0.9**updates) / (np.sqrt(square / (1 - 0.99**updates)) + 1e-8)
            trailing += 0.2 * (w - trailing)
        hidden, q = forward(online)
    return Learned(np.array(q))


def actor_critic(env, discount, seed, agent):
    """A softmax actor and a critic. With an infinite n it is REINFORCE with a baseline."""
    rng, window = Random(seed), []
    logits, v = counts(env), agent.row(env.observation_space.n, rng)
    for transition in experience(env, softmax_policy(logits, rng), agent.steps, seed):
        _, _, _, after, _, _, terminated, truncated = transition
        window.append(transition[:3])
        if not (terminated or truncated) and len(window) < agent.n:
            continue
        target = (1 - terminated) * v[after]
        while window:
            state, action, reward = window.pop()
            target = reward + discount * target
            advantage = target - v[state]
            v[state] += agent.rate * advantage
            for a, probability in enumerate(softmax(logits[state])):
                logits[state][a] += 2 * agent.rate * advantage * ((a == action) - probability)
    policy = np.array([softmax(row) for row in logits])
    return Learned(policy if agent.learns == "policy" else (policy, np.array(v)))


Q = Agent("Q-learning", one_step, rate=0.04, epsilon=0.7, steps=4500)
SARSA = Agent("SARSA", one_step, on_policy=True, rate=0.025, epsilon=0.5, steps=7000)
EXPECTED = Agent("expected SARSA", one_step, on_policy=True, rate=0.04, epsilon=0.7, steps=4500)
DOUBLE = Agent("double Q", double_q, rate=0.06, epsilon=0.8, steps=6000)
REPLAY = Agent("replay", replay, rate=0.025, epsilon=0.75, steps=5000)
POLYAK = Agent("Polyak targets", polyak, rate=0.04, epsilon=0.7, steps=5000)
BOLTZMANN = Agent("Boltzmann Q-learning", boltzmann, rate=0.04, epsilon=0.9, steps=5000)
WATKINS = Agent("Watkins's Q(λ)", watkins, rate=0.035, epsilon=0.65, lam=0.5, steps=5000)
N_STEP = Agent("n-step SARSA", n_step, on_policy=True, n=2, rate=0.025, epsilon=0.7, steps=6000)
MONTE_CARLO = Agent(
    "Monte Carlo", n_step, on_policy=True, n=math.inf, rate=0.02, epsilon=0.7, steps=7000
)
TD_LAMBDA = Agent("TD(λ)", td_lambda, learns="v", rate=0.012, lam=0.4, steps=6000)
DQN = Agent("DQN", dqn, rate=0.25, epsilon=0.7, steps=3500)
DOUBLE_DQN = Agent("double DQN", double_dqn, rate=0.015, epsilon=0.7, steps=3500)
ACTOR_CRITIC = Agent("actor-critic", actor_critic, learns="actor-critic", n=2, rate=0.04)
REINFORCE = Agent("REINFORCE", actor_critic, learns="policy", n=math.inf, rate=0.04, steps=5000)
