"""Right update rules in several styles, each with the slips that its style invites."""

from collections import deque

import numpy as np
from scipy.signal import lfilter


def gae_loop(b):
    advantages = np.zeros(len(b.rewards))
    gae = 0.0
    for t in reversed(range(len(b.rewards))):
        done = b.terminated[t] or b.truncated[t]
        next_value = b.next_values[t]
        delta = b.rewards[t] + b.gamma * next_value * (1 - b.terminated[t]) - b.values[t]
        gae = delta + b.gamma * b.lam * (1 - done) * gae
        advantages[t] = gae
    return advantages


def gae_lists(b):
    masks = [0.0 if done else 1.0 for done in b.terminated | b.truncated]
    td_target = b.rewards + b.gamma * b.next_values * ~b.terminated
    deltas = (td_target - b.values).astype(np.float32)
    advantage, found = 0.0, []
    for delta, mask in zip(deltas[::-1], masks[::-1], strict=True):
        advantage = b.gamma * b.lam * advantage * mask + delta
        found.append([advantage])
    found.reverse()
    return np.array(found, np.float32)


def gae_by_path(b):
    advantages, start = np.zeros(len(b.rewards)), 0
    for t in range(len(b.rewards)):
        if b.terminated[t] or b.truncated[t] or t == len(b.rewards) - 1:
            last_value = 0 if b.terminated[t] else b.next_values[t]
            rewards = b.rewards[start : t + 1]
            values = np.append(b.values[start : t + 1], last_value)
            deltas = rewards + b.gamma * values[1:] - values[:-1]
            advantages[start : t + 1] = lfilter([1], [1, -b.gamma * b.lam], deltas[::-1])[::-1]
            start = t + 1
    return advantages, advantages + b.values


def gae_with_episode_starts(b):
    advantages, carried = np.zeros_like(b.rewards), 0
    for step in reversed(range(len(b.rewards))):
        if step == len(b.rewards) - 1:
            alive, following = 1.0 - b.dones, b.last_values
        else:
            alive, following = 1.0 - b.episode_starts[step + 1], b.values[step + 1]
        delta = b.rewards[step] + b.gamma * following * alive - b.values[step]
        advantages[step] = carried = delta + b.gamma * b.gae_lambda * alive * carried
    return advantages


def gae_with_dones(b):
    dones = np.concatenate([b.dones, b.next_done[None]])
    values = np.concatenate([b.values, b.next_value])
    advantages, carried = np.zeros_like(b.rewards), 0
    for t in reversed(range(len(b.rewards))):
        alive = 1.0 - dones[t + 1]
        delta = b.rewards[t] + b.gamma * values[t + 1] * alive - values[t]
        advantages[t] = carried = delta + b.gamma * b.gae_lambda * alive * carried
    return advantages


def td(b):
    not_done = 1.0 - b.terminated
    return b.rewards + b.gamma * not_done * b.next_values


def dqn(b):
    next_q = np.where(b.next_action_mask, b.next_q, -1e9)
    best = next_q.max(axis=1)
    return b.rewards + b.gamma * best * (1 - b.terminated)


def dqn_from_replay(b):
    best = b.next_q.max(axis=1).reshape(-1, 1)
    return b.rewards + (1 - b.dones) * b.gamma * best


def double_dqn(b):
    choice = b.next_q_online.argmax(axis=1)
    value = np.take_along_axis(b.next_q, choice[:, None], axis=1)[:, 0]
    return np.where(b.terminated, b.rewards, b.rewards + b.gamma * value)


def sarsa(b):
    found = []
    for t, reward in enumerate(b.rewards):
        if b.terminated[t]:
            found.append(reward)
        else:
            found.append(reward + b.gamma * b.next_q[t, b.next_actions[t]])
    return found


def expected_sarsa(b):
    value = (1 - b.epsilon) * b.next_q.max(axis=1) + b.epsilon * b.next_q.mean(axis=1)
    return b.rewards + b.gamma * value * ~b.terminated


def n_step_loop(b):
    found = np.zeros(len(b.rewards))
    for t in range(len(b.rewards)):
        total = 0.0
        for k in range(min(b.n, len(b.rewards) - t)):
            total += b.gamma**k * b.rewards[t + k]
            if b.terminated[t + k] or b.truncated[t + k]:
                break
        if not b.terminated[t + k]:
            total += b.gamma ** (k + 1) * b.next_values[t + k]
        found[t] = total
    return found


def n_step_queue(b):
    found, window = [], deque()
    for t, reward in enumerate(b.rewards):
        window.append(reward)
        flush = b.terminated[t] or b.truncated[t] or t == len(b.rewards) - 1
        while window and (flush or len(window) == b.n):
            total = sum(b.gamma**k * r for k, r in enumerate(window))
            found.append(total + b.gamma ** len(window) * b.next_values[t] * (not b.terminated[t]))
            window.popleft()
    return found


def rewards_to_go(b):
    found, total = [], 0
    for reward, done in zip(b.rewards[::-1], (b.terminated | b.truncated)[::-1], strict=True):
        total = reward + b.gamma * total * (not done)
        found.insert(0, total)
    return found


def a2c_returns(b):
    found, total = np.zeros_like(b.rewards), b.next_values[-1]
    for t in reversed(range(len(b.rewards))):
        total = np.where(b.truncated[t], b.next_values[t], total)
        found[t] = total = b.rewards[t] + b.gamma * total * (1 - b.terminated[t])
    return found


# The check that each takes, with its options.
RIGHT = {
    gae_loop: ("check_gae", {}),
    gae_lists: ("check_gae", {}),
    gae_by_path: ("check_gae", {}),
    gae_with_episode_starts: ("check_gae", {"layout": "sb3"}),
    gae_with_dones: ("check_gae", {"layout": "cleanrl", "allow": ["truncation-as-termination"]}),
    td: ("check_td_target", {}),
    dqn: ("check_td_target", {"rule": "q-learning", "masks": True}),
    dqn_from_replay: ("check_td_target", {"rule": "q-learning", "layout": "sb3"}),
    double_dqn: ("check_td_target", {"rule": "double-q"}),
    sarsa: ("check_td_target", {"rule": "sarsa"}),
    expected_sarsa: ("check_td_target", {"rule": "expected-sarsa"}),
    n_step_loop: ("check_n_step", {}),
    n_step_queue: ("check_n_step", {}),
    rewards_to_go: ("check_returns", {}),
    a2c_returns: ("check_returns", {"num_envs": 2}),
}

_NEXT = "= b.next_values[t]"
_LAST = "t == len(b.rewards) - 1"

# The id that should be named, the right code, and the edits.
SLIPS = [
    ("no-terminal-mask", gae_loop, " * (1 - b.terminated[t])", ""),
    ("no-terminal-mask", gae_by_path, "0 if b.terminated[t] else ", ""),
    ("no-terminal-mask", gae_with_episode_starts, "following * alive", "following"),
    ("no-terminal-mask", gae_with_dones, "values[t + 1] * alive", "values[t + 1]"),
    ("no-terminal-mask", dqn, " * (1 - b.terminated)", ""),
    ("no-terminal-mask", sarsa, "if b.terminated[t]:", "if b.terminated[t] is True:"),
    ("no-terminal-mask", n_step_queue, " * (not b.terminated[t])", ""),
    ("truncation-as-termination", gae_loop, "(1 - b.terminated[t])", "(1 - done)"),
    ("truncation-as-termination", gae_lists, "~b.terminated", "masks"),
    ("truncation-as-termination", td, "b.terminated", "np.logical_or(b.terminated, b.truncated)"),
    ("truncation-as-termination", a2c_returns, "b.next_values[t], total", "0, total"),
    ("truncation-as-termination", sarsa, "b.terminated[t]", "b.terminated[t] or b.truncated[t]"),
    ("reset-observation", gae_loop, _NEXT, f"{_NEXT} if {_LAST} else b.values[t + 1]"),
    ("reset-observation", td, "b.next_values", "np.append(b.values[1:], b.next_values[-1])"),
    ("timeout-own-value", gae_loop, _NEXT, "= b.values[t] if b.truncated[t] else b.next_values[t]"),
    (
        "timeout-own-value",
        gae_lists,
        *("~b.terminated", "masks + b.gamma * b.values * b.truncated"),
    ),
    ("flags-shifted", gae_with_episode_starts, "starts[step + 1]", "starts[step]"),
    ("flags-shifted", gae_with_dones, "dones[t + 1]", "dones[t]"),
    ("flags-shifted", gae_with_dones, "dones[t + 1]", "dones[min(t + 2, len(b.rewards))]"),
    ("flags-shifted", td, "b.terminated", "np.append(b.terminated[1:], False)"),
    ("flags-shifted", gae_loop, "ted[t]", "ted[t - 1]"),
    ("flags-shifted", gae_lists, "masks[::-1]", "(masks[1:] + [1.0])[::-1]"),
    ("stale-last-value", gae_with_episode_starts, "b.last_values", "b.values[-1]"),
    ("stale-last-value", gae_with_dones, "b.next_value]", "b.values[-1:]]"),
    ("stale-last-value", gae_loop, _NEXT, f"= b.values[t] if {_LAST} else b.next_values[t]"),
    ("stale-last-value", a2c_returns, "b.next_values[-1]", "b.values[-1]"),
    ("no-last-value", gae_by_path, "0 if b.terminated[t]", f"0 if b.terminated[t] or {_LAST}"),
    ("no-last-value", a2c_returns, "b.next_values[-1]", "0"),
    ("carry-not-cut", gae_loop, " * (1 - done)", ""),
    ("carry-not-cut", gae_loop, " or b.truncated[t]", ""),
    ("carry-not-cut", gae_lists, " * mask +", " +"),
    ("carry-not-cut", gae_with_episode_starts, "alive * carried", "carried"),
    ("carry-not-cut", rewards_to_go, " * (not done)", ""),
    ("carry-not-cut", rewards_to_go, "(b.terminated | b.truncated)", "b.terminated"),
    ("carry-without-discount", gae_loop, "b.gamma * b.lam", "b.lam"),
    ("carry-without-discount", gae_by_path, "-b.gamma * b.lam", "-b.lam"),
    ("carry-without-discount", gae_with_dones, "b.gamma * b.gae_lambda", "b.gae_lambda"),
    ("wrong-lambda", gae_lists, "b.gamma * b.lam", "b.gamma"),
    ("wrong-lambda", gae_loop, "b.lam", "0.95"),
    ("reward-late", gae_loop, "b.rewards[t]", "b.rewards[t - 1]"),
    ("reward-late", gae_by_path, "= b.rewards[start", "= np.append(0, b.rewards)[start"),
    ("reward-late", n_step_loop, "b.rewards[t + k]", "b.rewards[t + k - 1]"),
    ("reward-late", gae_with_episode_starts, "b.rewards[step]", "b.rewards[max(step - 1, 0)]"),
    ("n-step-exponent", n_step_loop, "b.gamma ** (k + 1)", "b.gamma"),
    ("n-step-exponent", n_step_loop, "** (k + 1)", "** k"),
    ("n-step-exponent", n_step_queue, "** len(window)", "** b.n"),
    ("n-step-crosses-end", n_step_loop, "break", "pass"),
    ("n-step-crosses-end", n_step_queue, " or b.truncated[t]", ""),
    ("n-step-crosses-end", n_step_queue, "b.terminated[t] or b.truncated[t] or ", ""),
    ("n-step-length", n_step_queue, "== b.n", "> b.n"),
    ("double-q-selection", double_dqn, "b.next_q_online", "b.next_q"),
    ("double-q-selection", double_dqn, "b.next_q_online", "b.q_online"),
    ("double-q-selection", double_dqn, "(b.next_q,", "(b.next_q_online,"),
    ("illegal-action-in-max", dqn, "next_q.max", "b.next_q.max"),
    ("illegal-action-in-max", dqn, "-1e9", "0"),
    ("on-policy-values", sarsa, "b.next_q[t, b.next_actions[t]]", "max(b.next_q[t])"),
    ("on-policy-values", dqn, "next_q.max(axis=1)", "(b.next_policy * b.next_q).sum(axis=1)"),
    ("wrong-discount", td, "b.gamma * ", ""),
    ("wrong-discount", dqn, "b.gamma", "0.99"),
    ("wrong-discount", n_step_queue, "b.gamma", "0.9"),
    ("wrong-discount", rewards_to_go, "b.gamma", "1"),
    ("wrong-discount", gae_loop, "b.gamma * next_value", "next_value"),
    ("reward-as-value", td, " + b.gamma * not_done * b.next_values", ""),
    ("broadcast", dqn_from_replay, ".reshape(-1, 1)", ""),
    ("broadcast", double_dqn, "[:, 0]", ""),
    ("wrong-reduction", dqn_from_replay, ".max(axis=1).reshape(-1, 1)", ".max()"),
    ("stale-action", sarsa, "b.next_actions", "b.actions"),
    ("mask-inverted", expected_sarsa, "~b.terminated", "b.terminated"),
    ("reward-masked", sarsa, "found.append(reward)", "found.append(0)"),
    ("time-reversed", gae_lists, "found.reverse()", ""),
    ("summed-forwards", gae_loop, "reversed(range(len(b.rewards)))", "range(len(b.rewards))"),
    ("sign", gae_lists, "td_target - b.values", "b.values - td_target"),
]
