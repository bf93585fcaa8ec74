"""Stable-Baselines3's own buffers under the checks, as shipped and with planted mistakes."""

import numpy as np
import pytest
from gymnasium import spaces

import mdpc
from mdpc.testing import assert_transitions, check_gae, check_n_step, check_td_target
from tests.specimens.checking import manual_example, shipped, verdict_of
from tests.specimens.planting import planted

pytestmark = pytest.mark.slow
SPACES = spaces.Box(-np.inf, np.inf, (1,)), spaces.Discrete(2)


@pytest.fixture
def buffers():
    return pytest.importorskip("stable_baselines3.common.buffers")


def advantages(buffers, *edits):
    import torch

    compute = buffers.RolloutBuffer.compute_returns_and_advantage
    compute = planted(compute, *edits) if edits else compute

    def run(b):
        steps, envs = b.rewards.shape
        buffer = buffers.RolloutBuffer(steps, *SPACES, "cpu", b.gae_lambda, b.gamma, envs)
        buffer.rewards, buffer.values, buffer.episode_starts = b.rewards, b.values, b.episode_starts
        compute(buffer, torch.as_tensor(b.last_values), b.dones)
        return buffer.advantages, buffer.returns

    return run


def test_the_example_of_the_manual_passes():
    manual_example("update-rules.md", "test_buffer.py")["test_buffer"]()


def test_its_gae_passes(buffers):
    assert "λ-returns" in check_gae(advantages(buffers), layout="sb3").summary


@pytest.mark.parametrize(
    ("mistake", "old", "new"),
    [
        ("flags-shifted", "episode_starts[step + 1]", "episode_starts[step]"),
        ("stale-last-value", "next_values = last_values", "next_values = self.values[step]"),
        ("carry-not-cut", "next_non_terminal * last_gae_lam", "last_gae_lam"),
        ("carry-without-discount", "self.gamma * self.gae_lambda", "self.gae_lambda"),
        ("no-terminal-mask", "next_values * next_non_terminal", "next_values"),
    ],
)
def test_a_mistake_planted_in_its_gae_is_named(buffers, mistake, old, new):
    verdict = verdict_of(check_gae, advantages(buffers, old, new), layout="sb3")
    assert [found.id for found in verdict.diagnoses] == [mistake]


def test_its_n_step_buffer_passes_unless_the_exponent_is_changed(buffers):
    def targets(sample):
        def run(b):
            count = len(b.rewards)
            buffer = buffers.NStepReplayBuffer(
                count + b.n, *SPACES, "cpu", n_steps=b.n, gamma=b.gamma
            )
            for t in range(count):
                info = {"TimeLimit.truncated": b.truncated[t] and not b.terminated[t]}
                done = b.terminated[t] or b.truncated[t]
                buffer.add(b.values[t], b.next_values[t], np.zeros(1), b.rewards[t], done, [info])
            data = sample(buffer, np.arange(count))
            return data.rewards + (1 - data.dones) * data.discounts * data.next_observations

        return run

    right = buffers.NStepReplayBuffer._get_samples
    assert check_n_step(targets(right))
    wrong = planted(
        right, "mask.sum(axis=1, keepdims=True)", "np.full((len(mask), 1), self.n_steps)"
    )
    assert verdict_of(check_n_step, targets(wrong)).diagnoses[0].id == "n-step-exponent"


def test_the_replay_buffer_that_its_dqn_fills_follows_the_spec(buffers):
    from stable_baselines3 import DQN

    model = shipped("frozen_lake")
    env = mdpc.make_env(model, max_episode_steps=8)
    agent = DQN("MlpPolicy", env, buffer_size=1000, learning_starts=2000, seed=0).learn(1500)
    log = vars(agent.replay_buffer)
    assert assert_transitions(model, log).summary == "all 1,000 transitions fit the spec"
    log.pop("timeouts")
    assert "taken for truncation" in str(assert_transitions(model, log).notes)


def test_tensors_that_need_a_gradient_are_read():
    torch = pytest.importorskip("torch")

    def target(b):
        next_q = torch.tensor(b.next_q, dtype=torch.float32, requires_grad=True)
        return (
            torch.tensor(b.rewards) + b.gamma * torch.tensor(~b.terminated) * next_q.max(1).values
        )

    assert check_td_target(target, rule="q-learning")
