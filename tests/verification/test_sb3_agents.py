"""Stable-Baselines3's DQN and PPO on the probes, as shipped and with a planted mistake."""

from functools import partial

import pytest

from mdpc.testing import check_agent
from tests.specimens.checking import manual_example, verdict_of
from tests.specimens.planting import planted

pytestmark = pytest.mark.slow


@pytest.fixture
def deep():
    pytest.importorskip("stable_baselines3")
    pytest.importorskip("torch").set_num_threads(1)
    from tests.specimens import deep_agents

    return deep_agents


def edited(kind, method, *edits):
    return type(kind.__name__, (kind,), {method: planted(getattr(kind, method), *edits)})


def first_name(train, learns):
    verdict = verdict_of(check_agent, train, learns, seeds=1)
    assert verdict.verdict == "fail"
    return verdict.diagnoses[0].id


@pytest.mark.parametrize("file", ["test_dqn.py", "test_ppo.py"])
def test_the_examples_of_the_manual_pass(file):
    manual_example("testing.md", file)["test_agent"]()


def test_dqn_with_its_defaults_is_not_blamed(deep):
    def train(env, discount, seed):
        agent = deep.DQN("MlpPolicy", env, gamma=discount, seed=seed, target_update_interval=40)
        agent.learn(3000)
        return lambda observation: agent.q_net(agent.policy.obs_to_tensor(observation)[0])

    verdict = verdict_of(check_agent, train)
    assert verdict.passed or verdict.diagnoses[0].id == "undertrained"


def test_dqn_that_stops_at_time_limits(deep):
    train = partial(deep.train_dqn, replay_buffer_kwargs={"handle_timeout_termination": False})
    assert first_name(train, "q") == "truncation-as-termination"


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        (("(1 - replay_data.dones) * ", ""), "no-terminal-mask"),
        (("next_q_values.reshape(-1, 1)", "next_q_values.reshape(-1, 1) * 0"), "reward-as-value"),
        (
            (
                "(current_q_values, target_q_values)",
                "(current_q_values, target_q_values.flatten())",
            ),
            "broadcast",
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:Using a target size")
def test_dqn_with_a_slip(deep, edits, expected):
    assert (
        first_name(partial(deep.train_dqn, kind=edited(deep.DQN, "train", *edits)), "q") == expected
    )


def test_ppo_that_stops_at_time_limits(deep):
    kind = edited(deep.PPO, "collect_rollouts", '.get("TimeLimit.truncated", False)', " is None")
    train = partial(deep.train_ppo, kind=kind)
    assert first_name(train, "actor-critic") == "truncation-as-termination"
