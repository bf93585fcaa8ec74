"""Loops that fill a replay buffer, each with the slips that it invites."""

import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv


def pick(info, generator):
    return generator.choice(np.flatnonzero(info["action_mask"]))


def episodes(make, steps, seed):
    env, generator, buffer = make(), np.random.default_rng(seed), []
    env.reset(seed=seed)
    while len(buffer) < steps:
        state, info = env.reset()
        done, reward, score = False, 0, 0
        while not done:
            action, _previous = pick(info, generator), reward
            next_state, reward, terminated, truncated, info = env.step(action)
            done, score = terminated or truncated, score + reward
            buffer.append((state, action, reward, next_state, terminated, truncated))
            state = next_state
    return buffer


def shuffled(make, steps, seed):
    env, generator, buffer = make(), np.random.default_rng(seed), []
    state, info = env.reset(seed=seed)
    for _ in range(steps):
        action = pick(info, generator)
        after, reward, terminated, truncated, info = env.step(action)
        following = after
        if terminated or truncated:
            following, info = env.reset()
        row = {"obs": state, "action": action, "reward": reward, "next_obs": after}
        buffer.append(row | {"terminated": terminated, "truncated": truncated})
        state = following
    generator.shuffle(buffer)
    return buffer


def next_step(make, steps, seed):
    envs, generator, buffer = SyncVectorEnv([make] * 4), np.random.default_rng(seed), []
    states, infos = envs.reset(seed=seed)
    resetting = np.zeros(4, bool)
    while len(buffer) < steps:
        actions = (infos["action_mask"] * generator.random(infos["action_mask"].shape)).argmax(1)
        after, rewards, terminated, truncated, infos = envs.step(actions)
        for n in range(4):
            if not resetting[n]:
                flags = terminated[n], truncated[n]
                buffer.append((states[n], actions[n], rewards[n], after[n], *flags))
        states, resetting = after, terminated | truncated
    return buffer


def same_step(make, steps, seed):
    envs = SyncVectorEnv([make] * 8, autoreset_mode=AutoresetMode.SAME_STEP)
    generator, rows = np.random.default_rng(seed), []
    states, infos = envs.reset(seed=seed)
    terminated = truncated = np.zeros(8, bool)
    for _ in range(steps // 8):
        actions = (infos["action_mask"] * generator.random(infos["action_mask"].shape)).argmax(1)
        _earlier = terminated, truncated
        after, rewards, terminated, truncated, infos = envs.step(actions)
        final, flags = after.copy(), (terminated, truncated)
        for n in np.flatnonzero(terminated | truncated):
            final[n] = infos["final_obs"][n]
        rows.append((states, actions, rewards.astype(np.float32), final, *flags))
        states = after
    names = [
        "observations",
        "actions",
        "rewards",
        "next_observations",
        "terminations",
        "truncations",
    ]
    return dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))


RIGHT = (episodes, shuffled, next_step, same_step)
SPECS = ("frozen_lake", "cliff_walking", "recycling_robot", "gambler", "invest", "gridworld")

_ROW = "reward, next_state, terminated, truncated))"
_LAKE, _CLIFF, _ROBOT, _GAMBLER, _INVEST, _GRID = SPECS

# After the edits come the specs on which the slip changes the log.
SLIPS = [
    ("autoreset-filler", next_step, ("not resetting[n]", "True"), SPECS),
    ("reset-observation", same_step, ('infos["final_obs"][n]', "after[n]"), SPECS),
    (
        "reset-observation",
        same_step,
        ("zero(terminated | truncated)", "zero(truncated)"),
        (_LAKE, _INVEST),
    ),
    ("reset-observation", shuffled, ('"next_obs": after', '"next_obs": following'), SPECS),
    (
        "truncation-as-termination",
        episodes,
        (_ROW, "reward, next_state, done, False))"),
        (_LAKE, _CLIFF, _ROBOT, _GRID),
    ),
    (
        "truncation-as-termination",
        shuffled,
        ('terminated, "truncated": truncated', "terminated or truncated"),
        (_LAKE, _ROBOT),
    ),
    (
        "truncation-as-termination",
        same_step,
        ("(terminated, truncated)", "(terminated | truncated, truncated)"),
        (_LAKE, _GRID),
    ),
    (
        "flags-swapped",
        episodes,
        ("terminated, truncated, info", "truncated, terminated, info"),
        (_LAKE, _CLIFF),
    ),
    ("flags-shifted", same_step, ("(terminated, truncated)", "_earlier"), (_LAKE, _GAMBLER)),
    (
        "no-terminal-mask",
        next_step,
        ("= terminated[n],", "= terminated[n] is True,"),
        (_LAKE, _GAMBLER, _INVEST),
    ),
    ("reward-late", episodes, ("action, reward, next", "action, _previous, next"), SPECS),
    (
        "reward-accumulated",
        episodes,
        ("action, reward, next", "action, score, next"),
        (_CLIFF, _ROBOT, _GRID),
    ),
    (
        "reward-clipped",
        same_step,
        ("rewards.astype(np.float32)", "np.sign(rewards)"),
        (_CLIFF, _ROBOT, _GRID),
    ),
    ("stale-state", episodes, ("state = next_state", "pass"), (_LAKE, _CLIFF, _GRID)),
    ("aliased-state", episodes, ("append((state,", "append((next_state,"), (_LAKE, _CLIFF)),
    (
        "states-swapped",
        next_step,
        (
            "(states[n], actions[n], rewards[n], after[n]",
            "(after[n], actions[n], rewards[n], states[n]",
        ),
        (_LAKE, _GRID),
    ),
    (
        "wrong-probability",
        episodes,
        ("buffer.append(", "terminated or buffer.append("),
        (_LAKE, _INVEST),
    ),
]
