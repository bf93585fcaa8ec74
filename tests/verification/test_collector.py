"""`check_collector` on rollout code as people write it, with and without planted bugs."""

import copy

import gymnasium as gym
import numpy as np
import pytest

from mdpc.testing import check_collector
from tests.specimens.checking import verdict_of
from tests.specimens.planting import planted


def single(make_env, value, gamma, lam, rollouts=1):
    env, everything = make_env(), []
    obs, _ = env.reset(seed=0)
    for _ in range(rollouts):
        rows = []
        for _ in range(40):
            after, reward, terminated, truncated, _ = env.step(env.action_space.sample())
            rows.append([value(obs), reward, value(after), terminated, terminated or truncated])
            obs = env.reset()[0] if terminated or truncated else after
        advantages, carry = [], 0.0
        for v, r, next_v, terminated, done in reversed(rows):
            carry = r + gamma * next_v * (1 - terminated) - v + gamma * lam * (1 - done) * carry
            advantages.insert(0, carry)
        everything.append(np.array(advantages))
    return everything


def same_step(make_env, value, gamma, lam):
    envs = gym.vector.SyncVectorEnv([make_env] * 3, autoreset_mode="SameStep")
    rewards, values, dones = np.zeros((3, 16, 3), np.float32)
    obs, _ = envs.reset(seed=0)
    for t in range(16):
        values[t] = value(obs)
        obs, rewards[t], terminated, truncated, info = envs.step(envs.action_space.sample())
        dones[t] = terminated | truncated
        for n in np.flatnonzero(truncated & ~terminated):
            rewards[t, n] += gamma * value(info["final_obs"][n])
    advantages, carry, next_value = np.zeros_like(values), 0, value(obs)
    for t in reversed(range(16)):
        delta = rewards[t] + gamma * next_value * (1 - dones[t]) - values[t]
        advantages[t] = carry = delta + gamma * lam * (1 - dones[t]) * carry
        next_value = values[t]
    return advantages, advantages + values


def next_step(make_env, value, gamma, lam):
    env = make_env()
    envs = gym.vector.SyncVectorEnv([lambda: copy.deepcopy(env)] * 2)
    deltas, dones, is_real = np.zeros((3, 30, 2))
    obs, _ = envs.reset(seed=0)
    for t in range(30):
        after, reward, terminated, truncated, _ = envs.step(envs.action_space.sample())
        deltas[t] = reward + gamma * ~terminated * value(after) - value(obs)
        obs, dones[t], is_real[t] = after, terminated | truncated, 1 - dones[t - 1]
    for t in reversed(range(29)):
        deltas[t] += gamma * lam * (1 - dones[t]) * deltas[t + 1]
    return deltas * is_real


def episodes(make_env, value, gamma, lam):
    """Whole episodes, each in a new environment, under a time limit of the collector's own."""
    everything = []
    for _ in range(10):
        env, deltas, done = gym.wrappers.TimeLimit(make_env(), 4), [], False
        obs, _ = env.reset()
        while not done:
            after, reward, terminated, truncated, _ = env.step(0)
            deltas.append(reward + gamma * (1 - terminated) * value(after) - value(obs))
            obs, done = after, terminated or truncated
        weights = (gamma * lam) ** np.arange(len(deltas))
        everything += [weights[: len(deltas) - t] @ deltas[t:] for t in range(len(deltas))]
    return everything


RIGHT = {
    "one environment": single,
    "a list of rollouts": lambda *given: single(*given, rollouts=3),
    "joined rollouts": lambda *given: np.concatenate(single(*given, rollouts=3)),
    "stacked rollouts": lambda *given: np.stack(single(*given, rollouts=3)),
    "same-step autoreset": same_step,
    "environments first": lambda *given: same_step(*given)[0].T,
    "a list of time steps": lambda *given: list(same_step(*given)[0]),
    "resets as zeros": next_step,
    "resets left out": planted(next_step, "deltas * is_real", "deltas[is_real > 0]"),
    "whole episodes": episodes,
}


@pytest.mark.parametrize("name", RIGHT)
def test_right_collectors_pass(name):
    assert all(check_collector(RIGHT[name], seed=seed).passed for seed in range(3))


NORMALIZED = "(advantages - advantages.mean()) / advantages.std()"


@pytest.mark.parametrize(
    ("mistake", "right", "old", "new"),
    [
        ("carry-not-cut", single, "(1 - done) * carry", "carry"),
        ("carry-not-cut", same_step, "lam * (1 - dones[t])", "lam"),
        ("carry-without-discount", single, "gamma * lam", "lam"),
        ("no-terminal-mask", single, " * (1 - terminated)", ""),
        ("stale-last-value", same_step, "0, value(obs)", "0, values[-1]"),
        ("no-last-value", same_step, "0, value(obs)", "0, 0"),
        ("reset-observation", same_step, 'info["final_obs"][n]', "obs[n]"),
        ("truncation-as-termination", same_step, "truncated & ~terminated", "[]"),
        ("truncation-hides-termination", same_step, "truncated & ~terminated", "truncated"),
        ("normalized", same_step, "advantages, advantages + values", NORMALIZED),
        ("autoreset-filler", next_step, "deltas * is_real", "deltas"),
        ("error-for-target", same_step, "advantages + values", "advantages"),
    ],
)
def test_planted_bugs_are_named_and_can_be_allowed(mistake, right, old, new):
    wrong = planted(right, old, new)
    verdict = verdict_of(check_collector, wrong)
    assert (verdict.verdict, [found.id for found in verdict.diagnoses]) == ("fail", [mistake])
    assert check_collector(wrong, allow=[mistake]).passed


def test_a_bug_outside_the_catalogue_gets_no_name():
    verdict = verdict_of(check_collector, planted(single, "- v +", "- 0.9 * v +"))
    assert (verdict.verdict, verdict.diagnoses) == ("fail", ())


def test_advantages_that_match_no_steps_are_inconclusive():
    verdict = verdict_of(check_collector, lambda *given: single(*given)[0][:-1])
    assert verdict.verdict == "inconclusive"
    assert verdict.summary == "the collector returned 39 advantages, but took 40 steps"


@pytest.mark.slow
def test_the_collector_of_stable_baselines_passes():
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import DummyVecEnv

    def collect(make_env, value, gamma, lam):
        agent = PPO("MlpPolicy", DummyVecEnv([make_env] * 2), 0, 32, gamma=gamma, gae_lambda=lam)
        policy, act = agent.policy, agent.policy.forward
        policy.predict_values = lambda obs: value(obs)[:, None]
        policy.forward = lambda obs: (lambda a, _, log_prob: (a, value(obs), log_prob))(*act(obs))
        agent.train = lambda: None
        agent.learn(64)
        return agent.rollout_buffer.advantages, agent.rollout_buffer.returns

    assert check_collector(collect).passed
