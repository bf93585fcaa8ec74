"""`of="soft=A"`, on tables from plain iteration and from a soft Q-learner."""

import numpy as np
import pytest
from scipy.special import logsumexp, softmax

import mdpc
from tests.processes import SPECS

pytestmark = pytest.mark.filterwarnings("ignore::mdpc.SpecWarning")

MODEL = mdpc.load(SPECS / "forest.mdp")
P, R, DISCOUNT = mdpc.to_arrays(MODEL, sparse=False)[:3]


def soft_q(alpha):
    q = np.zeros(R.shape)
    for _ in range(400):
        q = R + DISCOUNT * (P @ (alpha * logsumexp(q / alpha, axis=1))).T
    return q


def test_the_soft_values_and_their_policy_pass():
    q = soft_q(2)
    for model, of in (MODEL, "soft=2"), (mdpc.load(SPECS / "forest.mdp", entropy=2), "optimal"):
        assert mdpc.verify(model, q=q, of=of)
        assert mdpc.verify(model, v=2 * logsumexp(q / 2, axis=1), of=of)
        assert mdpc.verify(model, policy=softmax(q / 2, axis=1), of=of)
        assert mdpc.verify(model, policy=q.argmax(axis=1), of=of).verdict == "fail"
    assert not mdpc.verify(MODEL, q=q)


@pytest.mark.parametrize(
    ("table", "ids"),
    [
        (soft_q(1e-9), ["no-entropy"]),
        (soft_q(2 / np.log(2)), ["wrong-temperature"]),
        (soft_q(2) + np.eye(3, 2), []),
    ],
)
def test_a_wrong_weight_is_named(table, ids):
    verdict = mdpc.verify(MODEL, q=table, of="soft=2")
    assert (verdict.verdict, [x.id for x in verdict.diagnoses]) == ("fail", ids)


@pytest.mark.parametrize("seed", range(3))
def test_a_soft_q_learner_passes_up_to_its_noise(seed):
    rng, q, rate = np.random.default_rng(seed), np.zeros(R.shape), 0.05
    for _ in range(3000):
        successors = (P.cumsum(axis=2) > rng.random((*P.shape[:2], 1))).argmax(axis=2).T
        q += rate * (R + DISCOUNT * 2 * np.logaddexp.reduce(q / 2, axis=1)[successors] - q)
    assert mdpc.verify(MODEL, q=q, of="soft=2", learning_rate=rate)
    assert not mdpc.verify(MODEL, q=q, of="soft=8", learning_rate=rate)


def test_each_step_of_a_horizon_is_judged():
    model = mdpc.load(SPECS / "forest.mdp", horizon=3)
    table = np.array([x.Q.to_numpy() for x in mdpc.solve(model, entropy=1).each_step()])
    verdict = mdpc.verify(model, q=table, of="soft=1")
    assert verdict and "Bellman residual  0" in " ".join(verdict.evidence)
