"""Stable-Baselines3's SAC, TD3 and PPO on the continuous probes, as the manual trains them."""

import pytest

from mdpc.testing import VerdictError
from tests.specimens.checking import manual_example
from tests.specimens.planting import planted

pytestmark = pytest.mark.slow


@pytest.fixture
def example():
    return manual_example("continuous-agents.md", "test_sac.py")


def named_in_sac(example):
    with pytest.raises(VerdictError) as caught:
        example["test_agent"]()
    return [found.id for found in caught.value.verdict.diagnoses]


@pytest.mark.parametrize("file", ["test_sac.py", "test_td3.py", "test_ppo.py"])
def test_the_examples_of_the_manual_pass(file):
    manual_example("continuous-agents.md", file)["test_agent"]()


def test_sac_without_its_entropy_term(example, monkeypatch):
    in_actor = "ent_coef * log_prob - min_qf_pi", "-min_qf_pi"
    in_target = " - ent_coef * next_log_prob.reshape(-1, 1)", ""
    sac = example["SAC"]
    monkeypatch.setattr(sac, "train", planted(sac.train, *in_actor, *in_target))
    assert named_in_sac(example) == ["no-entropy"]


def test_sac_without_its_tanh_correction(example, monkeypatch):
    from stable_baselines3.common.distributions import SquashedDiagGaussianDistribution as Squashed

    def log_prob(self, actions, gaussian_actions):
        return super(Squashed, self).log_prob(gaussian_actions)

    monkeypatch.setattr(Squashed, "log_prob", log_prob)
    assert named_in_sac(example) == ["no-tanh-correction"]
