"""Stable-Baselines3's SAC, TD3 and PPO on the continuous probes, as the manual trains them."""

import pytest

from mdpc.testing import VerdictError
from tests.conftest import REPOSITORY
from tests.specimens.planting import planted

pytestmark = pytest.mark.slow


@pytest.fixture
def example():
    pytest.importorskip("stable_baselines3")
    pytest.importorskip("torch").set_num_threads(1)
    page, namespace = (REPOSITORY / "docs" / "continuous-agents.md").read_text("utf-8"), {}
    exec(page.partition("# file: test_continuous.py")[2].partition("```")[0], namespace)
    return namespace


def named_in_sac(example):
    with pytest.raises(VerdictError) as caught:
        example["test_sac"]()
    return [found.id for found in caught.value.verdict.diagnoses]


@pytest.mark.parametrize("name", ["test_sac", "test_td3", "test_ppo"])
def test_the_examples_of_the_manual_pass(example, name):
    example[name]()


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
