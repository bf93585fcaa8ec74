"""The deep reference agents, and Stable-Baselines3's, against exact answers."""

from pathlib import Path

import numpy as np
import pytest

import mdpc

REPO = Path(__file__).parents[2]
pytestmark = pytest.mark.slow


def load(name):
    return mdpc.load(REPO / "specs" / f"{name}.mdp")


@pytest.mark.parametrize("agent", ["dqn", "actor-critic", "ppo"])
@pytest.mark.parametrize(
    ("name", "error", "regret"),
    [("invest", 0.25, 0), ("recycling_robot", 0.4, 0), ("inventory", 1, 0.2)],
)
def test_each_reaches_its_exact_answer(agent, name, error, regret):
    final = mdpc.learn(load(name), agent, steps=30_000, checkpoints=1).final
    assert final.max_error < error
    assert final.regret <= regret


def test_a_narrow_huber_loss_learns_something_nearer_the_median():
    # The gamble's target is 4.5 or -2, at odds of 4 to 1: 0.8(4.5 − q) = 0.2δ, so q = 4.25.
    result = mdpc.learn(load("invest"), "dqn", steps=16_000, huber_delta=1, checkpoints=1)
    assert result.table()[0, 2] == pytest.approx(4.25, abs=0.1)


@pytest.mark.parametrize("agent", ["dqn", "ppo"])
def test_a_seed_fixes_the_run_and_its_trace(agent):
    options = {"steps": 600, "observation": "vector", "trace": True, "checkpoints": 2}
    first, again = (mdpc.learn(load("frozen_lake"), agent, **options).runs[0] for _ in range(2))
    assert np.array_equal(first.values, again.values)
    assert np.array_equal(first.updates, again.updates)
    assert len(first.updates) > 30


@pytest.mark.parametrize(
    ("algorithm", "options"),
    [
        ("DQN", {"learning_rate": 1e-3, "target_update_interval": 100}),
        ("PPO", {"learning_rate": 3e-3, "n_steps": 256}),
    ],
)
@pytest.mark.parametrize("form", ["index", "vector"])
def test_stable_baselines_trains_with_no_adapter(algorithm, options, form):
    import stable_baselines3
    import torch
    from stable_baselines3.common.env_checker import check_env

    torch.set_num_threads(1)
    model = load("invest")
    env = mdpc.make_env(model, observation=form, unavailable="first")
    check_env(env)
    agent = getattr(stable_baselines3, algorithm)("MlpPolicy", env, gamma=0.9, seed=0, **options)
    agent.learn(3000)
    action, _ = agent.predict(env.reset()[0], deterministic=True)
    assert model.actions[action] == "invest"
