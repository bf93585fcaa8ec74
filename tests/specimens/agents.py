"""Right agents, as ordinary training loops, and the slips that people make in them."""

import random
from copy import deepcopy

import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv


def pick(row, mask, epsilon, rng):
    legal = [action for action, is_legal in enumerate(mask) if is_legal]
    if not legal:
        return 0
    return rng.choice(legal) if rng.random() < epsilon else max(legal, key=row.__getitem__)


def best(row, mask):
    return max((value for value, is_legal in zip(row, mask, strict=True) if is_legal), default=0.0)


def blank(env):
    return [[0.0] * env.action_space.n for _ in range(env.observation_space.n)]


def q_learning(env, gamma, seed, steps=6000, alpha=0.1, epsilon=0.2):
    """Without `alpha`, the step size falls with the visits."""
    rng, q, visits = random.Random(seed), blank(env), blank(env)
    state, info = env.reset(seed=seed)
    for _ in range(steps):
        action = pick(q[state], info["action_mask"], epsilon, rng)
        after, reward, terminated, truncated, info = env.step(action)
        future = best(q[after], info["action_mask"])
        target = reward + gamma * (1 - terminated) * future
        visits[state][action] += 1
        q[state][action] += (alpha or visits[state][action] ** -0.7) * (target - q[state][action])
        state = after
        if terminated or truncated:
            state, info = env.reset()
    return np.array(q)


def double_q(env, gamma, seed, steps=6000, alpha=0.1, epsilon=0.2):
    rng, tables = random.Random(seed), [blank(env), blank(env)]
    state, info = env.reset(seed=seed)
    for _ in range(2 * steps):
        rng.shuffle(tables)
        q, other = tables
        action = pick(q[state], info["action_mask"], epsilon, rng)
        after, reward, terminated, truncated, info = env.step(action)
        future = 0 if terminated else other[after][pick(q[after], info["action_mask"], 0, rng)]
        q[state][action] += alpha * (reward + gamma * future - q[state][action])
        state = after
        if terminated or truncated:
            state, info = env.reset()
    return np.mean(tables, axis=0)


def sarsa(env, gamma, seed, steps=6000, alpha=0.1, epsilon=0.2):
    rng, q = random.Random(seed), blank(env)
    state, info = env.reset(seed=seed)
    action = pick(q[state], info["action_mask"], epsilon, rng)
    for _ in range(steps):
        after, reward, terminated, truncated, info = env.step(action)
        following = pick(q[after], info["action_mask"], epsilon, rng)
        future = 0 if terminated else q[after][following]
        q[state][action] += alpha * (reward + gamma * future - q[state][action])
        state, action = after, following
        if terminated or truncated:
            state, info = env.reset()
            action = pick(q[state], info["action_mask"], epsilon, rng)
    return np.array(q)


def td_prediction(env, gamma, seed, steps=6000, alpha=0.1, epsilon=1):
    rng, v = random.Random(seed), [0.0] * env.observation_space.n
    state, info = env.reset(seed=seed)
    for _ in range(steps):
        action = pick(None, info["action_mask"], 1, rng)
        after, reward, terminated, truncated, info = env.step(action)
        error = reward + (0 if terminated else gamma * v[after]) - v[state]
        v[state] += alpha * error
        state = after
        if terminated or truncated:
            state, info = env.reset()
    return np.array(v)


def monte_carlo(env, gamma, seed, steps=6000, alpha=0.1, epsilon=1):
    rng, v, episode = random.Random(seed), [0.0] * env.observation_space.n, []
    state, info = env.reset(seed=seed)
    for _ in range(steps):
        after, reward, terminated, truncated, info = env.step(
            pick(None, info["action_mask"], 1, rng)
        )
        episode.append((state, reward))
        state = after
        if terminated or truncated:
            total, first_returns = 0 if terminated else v[after], {}
            for visited, paid in reversed(episode):
                first_returns[visited] = total = paid + gamma * total
            for visited, total in first_returns.items():
                v[visited] += alpha * (total - v[visited])
            (state, info), episode = env.reset(), []
    return np.array(v)


def same_step(env, gamma, seed, steps=6000, alpha=0.1, epsilon=0.2):
    """On a vector environment that resets in the step that ends an episode."""
    envs = SyncVectorEnv([lambda: deepcopy(env)] * 2, autoreset_mode=AutoresetMode.SAME_STEP)
    rng, q = random.Random(seed), blank(env)
    states, info = envs.reset(seed=seed)
    for _ in range(steps // 2):
        actions = [pick(q[s], info["action_mask"][i], epsilon, rng) for i, s in enumerate(states)]
        afters, rewards, terminated, truncated, info = envs.step(actions)
        for i, (state, action) in enumerate(zip(states, actions, strict=True)):
            after, mask = afters[i], info["action_mask"][i]
            if terminated[i] or truncated[i]:
                after, mask = info["final_obs"][i], info["final_info"]["action_mask"][i]
            target = rewards[i] + gamma * (not terminated[i]) * best(q[after], mask)
            q[state][action] += alpha * (target - q[state][action])
        states = afters
    return np.array(q)


def next_step(env, gamma, seed, steps=6000, alpha=0.1, epsilon=0.2):
    """On a vector environment that spends a step on each reset."""
    envs = SyncVectorEnv([lambda: deepcopy(env)] * 2)
    rng, q, resetting = random.Random(seed), blank(env), [False, False]
    states, info = envs.reset(seed=seed)
    for _ in range(steps * 2 // 3):
        actions = [pick(q[s], info["action_mask"][i], epsilon, rng) for i, s in enumerate(states)]
        afters, rewards, terminated, truncated, info = envs.step(actions)
        for i, (state, action) in enumerate(zip(states, actions, strict=True)):
            if not resetting[i]:
                future = best(q[afters[i]], info["action_mask"][i])
                target = rewards[i] + gamma * (not terminated[i]) * future
                q[state][action] += alpha * (target - q[state][action])
        states, resetting = afters, terminated | truncated
    return np.array(q)


def replay(env, gamma, seed, steps=6000, alpha=0.1, epsilon=0.2):
    """Minibatches from a buffer, with a linear network on one-hot observations."""
    rng, generator, rows = random.Random(seed), np.random.default_rng(seed), []
    weights = np.array(blank(env))
    state, info = env.reset(seed=seed)
    for _ in range(steps):
        action = pick(None, info["action_mask"], 1, rng)
        after, reward, terminated, truncated, info = env.step(action)
        rows.append((state, action, reward, after, terminated, info["action_mask"] | terminated))
        state = after
        if terminated or truncated:
            state, info = env.reset()
    buffer = [np.array(column) for column in zip(*rows, strict=True)]
    for _ in range(steps // 2):
        batch = generator.integers(steps, size=4)
        states, actions, rewards, afters, dones, masks = (column[batch] for column in buffer)
        greedy = np.where(masks, weights[afters], -np.inf).argmax(axis=1)
        targets = rewards + gamma * ~dones * weights[afters, greedy]
        errors = targets - weights[states, actions]
        np.add.at(weights, (states, actions), alpha * errors)
    return weights


def actor_critic(env, gamma, seed, steps=12000, alpha=0.05, epsilon=None):
    rng, logits, v = (
        np.random.default_rng(seed),
        np.array(blank(env)),
        np.zeros(env.observation_space.n),
    )
    state, _ = env.reset(seed=seed)
    for _ in range(steps):
        odds = np.exp(logits[state])
        chances = odds / odds.sum()
        action = int(np.searchsorted(chances.cumsum()[:-1], rng.random()))
        after, reward, terminated, truncated, _ = env.step(action)
        error = reward + (0 if terminated else gamma * v[after]) - v[state]
        v[state] += alpha * error
        logits[state] -= 2 * alpha * error * chances
        logits[state, action] += 2 * alpha * error
        state = env.reset()[0] if terminated or truncated else after
    return np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True), v


def reinforce(env, gamma, seed, steps=20000, alpha=0.05, epsilon=None):
    rng, logits, episode = np.random.default_rng(seed), np.array(blank(env)), []
    baseline, (state, _) = np.zeros(len(logits)), env.reset(seed=seed)
    for _ in range(steps):
        odds = np.exp(logits[state])
        action = int(np.searchsorted(odds.cumsum()[:-1], rng.random() * odds.sum()))
        after, reward, terminated, truncated, _ = env.step(action)
        episode.append((state, action, reward, odds / odds.sum()))
        state, total = after, 0
        if terminated or truncated:
            for visited, taken, paid, chances in reversed(episode):
                total = paid + gamma * total
                advantage = total - baseline[visited]
                baseline[visited] += alpha * advantage
                logits[visited] -= 2 * alpha * advantage * chances
                logits[visited, taken] += 2 * alpha * advantage
            (state, _), episode = env.reset(), []
    return np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)


_FUTURE = 'future = best(q[after], info["action_mask"])'
_UPDATE = (
    "q[state][action] += (alpha or visits[state][action] ** -0.7) * (target - q[state][action])"
)
_RETURN = "return np.array(q)"

# The id to be named, the loop, and pairs of old and new text.
SLIPS = [
    ("no-terminal-mask", q_learning, "(1 - terminated) * ", ""),
    ("no-terminal-mask", td_prediction, "(0 if terminated else gamma * v[after])",
     "gamma * v[after]"),
    ("no-terminal-mask", replay, "~dones * ", "",
     '"] | terminated', '"] | (not info["action_mask"].any())'),
    ("truncation-as-termination", q_learning, "(1 - terminated)",
     "(not (terminated or truncated))"),
    ("truncation-as-termination", td_prediction, "0 if terminated", "0 if terminated or truncated"),
    ("truncation-as-termination", replay, "after, terminated, info",
     "after, terminated or truncated, info"),
    ("reset-observation", same_step, "if terminated[i] or truncated[i]:", "if False:"),
    ("reset-observation", q_learning, _FUTURE,
     f"after, info = env.reset() if terminated or truncated else (after, info); {_FUTURE}",
     "(1 - terminated) * ", "", "if terminated or truncated:", "if False:"),
    ("autoreset-filler", next_step, "if not resetting[i]:", "if True:"),
    ("wrong-discount", q_learning, "gamma *", "0.8 * gamma *"),
    ("wrong-discount", q_learning, "gamma *", "0.95 *"),
    ("wrong-discount", double_q, "gamma * future", "future"),
    ("wrong-discount", td_prediction, "gamma * v", "gamma**2 * v"),
    ("reward-as-value", q_learning, " + gamma * (1 - terminated) * future", ""),
    ("reward-as-value", replay, "~dones", "dones * 0"),
    ("max-over-outcomes", q_learning, _UPDATE, "q[state][action] = max(q[state][action], target)"),
    ("max-over-outcomes", q_learning, _UPDATE,
     "q[state][action] = target if visits[state][action] == 1 else max(q[state][action], target)"),
    ("on-policy-values", q_learning, _FUTURE,
     'future = q[after][pick(q[after], info["action_mask"], epsilon, rng)]'),
    ("on-policy-values", sarsa),
    ("illegal-action-in-max", q_learning, _FUTURE, "future = max(q[after])"),
    ("illegal-action-in-max", replay, "np.where(masks, weights[afters], -np.inf)",
     "(masks * weights[afters])"),
    ("unexplored", q_learning, "epsilon, rng", "0, rng"),
    ("broadcast", replay, "targets - weights[states, actions]",
     "(targets - weights[states, actions][:, None]).mean(axis=1)",
     "size=4", "size=64", "alpha * errors", "alpha / 16 * errors"),
    ("target-not-detached", replay, "alpha * errors)",
     "alpha * errors); np.add.at(weights, (afters, greedy), -alpha * gamma * ~dones * errors)"),
    ("target-not-detached", td_prediction, "v[state] += alpha * error",
     "v[state] += alpha * error; v[after] -= alpha * gamma * (not terminated) * error"),
    ("diverged", q_learning, "q[state][action] += (", "q[state][action] -= ("),
    ("diverged", q_learning, "(target - q[state][action])", "target"),
    ("not-markov", q_learning, "q, visits = random.Random(seed), blank(env), blank(env)",
     "q, visits = random.Random(seed), blank(env), blank(env); "
     "q = [q[s // 2] for s in range(len(q))]"),
    ("sign", q_learning, _RETURN, "return -np.array(q)"),
    ("sign", td_prediction, "error = reward", "error = -reward"),
    ("wrong-reward", q_learning, "= reward +", "= int(reward) +"),
    ("wrong-reward", q_learning, "= reward +", "= 0.1 * reward +"),
    ("wrong-reward", td_prediction, "= reward +", "= min(max(reward, -1), 1) +"),
    ("transposed", q_learning, _RETURN, "return np.array(q).T"),
    ("action-order", q_learning, _RETURN, "return np.roll(q, 1, axis=1)"),
]  # fmt: skip

_TARGET = "target = reward + gamma * (1 - terminated) * future"
_OF_TARGET = "(target - q[state][action])"

# Bugs that the catalogue does not have, which must get no name.
UNCATALOGUED = {
    "weight decay": (q_learning, _OF_TARGET, "(target - 1.2 * q[state][action])"),
    "relu on the output": (q_learning, _TARGET, f"{_TARGET}; target = max(target, 0)"),
    "tanh on the output": (q_learning, _TARGET, f"{_TARGET}; target = np.tanh(target)"),
    "clipped target": (q_learning, _TARGET, f"{_TARGET}; target = min(max(target, -1), 1)"),
    "min for max": (q_learning, _FUTURE, "future = min(q[after])"),
    "sum for max": (q_learning, _FUTURE, "future = sum(q[after]) * 0.6"),
    "argmax for max": (q_learning, _FUTURE, "future = np.argmax(q[after])"),
    "soft max": (q_learning, _FUTURE, "future = 0.5 * np.logaddexp(*2 * np.array(q[after]))"),
    "same action": (q_learning, _FUTURE, "future = q[after][action]"),
    "own state": (q_learning, _FUTURE, "future = max(q[state])"),
    "future at least 0": (q_learning, "* future", "* max(future, 0)"),
    "future subtracted": (q_learning, "reward + gamma", "reward - gamma"),
    "mask inverted": (q_learning, "(1 - terminated)", "terminated"),
    "mask on the reward": (q_learning, _TARGET,
        "target = (1 - terminated) * (reward + gamma * future)"),
    "absolute reward": (q_learning, "= reward +", "= abs(reward) +"),
    "squared reward": (q_learning, "= reward +", "= reward * abs(reward) +"),
    "next entry updated": (q_learning, _UPDATE,
        "q[after][action] += alpha * (target - q[after][action])"),
    "all actions updated": (q_learning, _UPDATE,
        "q[state] = [x + alpha * (target - x) for x in q[state]]"),
    "state not advanced": (q_learning, "        state = after\n", ""),
    "last step skipped": (q_learning, _OF_TARGET, f"{_OF_TARGET} * (not terminated)"),
    "error against the max": (q_learning, _OF_TARGET, "(target - max(q[state])) / 4"),
    "losses count less": (q_learning, _OF_TARGET,
        f"{_OF_TARGET} * (1 if target > q[state][action] else 0.2)"),
    "worst outcome": (q_learning, _TARGET,
        f"{_TARGET}; target = min(target, q[state][action] + 0.02)"),
    "constant added": (q_learning, _RETURN, "return np.array(q) + 0.5"),
    "advantages": (q_learning, _RETURN, "return q - np.mean(q, axis=1, keepdims=True)"),
    "states shifted": (q_learning, _RETURN, "return np.roll(q, 1, axis=0)"),
    "decayed v": (td_prediction, "alpha * error", "alpha * (error - 0.3 * v[state])"),
    "successor updated": (td_prediction, "v[state] += alpha * error",
        "v[after] += alpha * (error + v[state] - v[after])"),
    "returns not reversed": (monte_carlo, "reversed(episode)", "episode"),
    "rewards shuffled": (replay, "targets = rewards", "targets = rewards[::-1]"),
    "flags shuffled": (replay, "~dones", "~dones[::-1]"),
    "successors shuffled": (replay, "weights[afters, greedy]", "weights[afters, greedy][::-1]"),
}  # fmt: skip
