"""Right learners stay inside their bands, and the bands stay narrow enough to mean something."""

import numpy as np
import pytest

import mdpc
from tests.specimens import agents
from tests.specimens.training import Counting, model_of

# The standard deviation of a target for Q(A, gamble), which is 4.5 or else -2.
SPREAD = 6.5 * (0.8 * 0.2) ** 0.5


def invest(gamble, sure=4.5):
    return np.array([[3, sure, gamble, 0], [0, 0, 0, 5]])


def outcome(table, **options):
    return mdpc.verify(model_of("invest"), q=table, **options).verdict


@pytest.mark.parametrize("rate", [0.001, 0.01])
def test_a_band_follows_the_variance_of_its_target(rate):
    deviation = SPREAD * (rate / (2 - rate)) ** 0.5
    for side in (-1, 1):
        assert outcome(invest(3.2 + side * 2.7 * deviation), learning_rate=rate) == "pass"
        assert outcome(invest(3.2 + side * 4 * deviation), learning_rate=rate) != "pass"
    assert outcome(invest(3.2, sure=4.45), learning_rate=rate) == "inconclusive"
    assert outcome(invest(3.2, sure=4.45), learning_rate=rate, visits=1e6) == "fail"


def test_noise_is_recognised_but_not_assumed():
    verdict = mdpc.verify(model_of("invest"), q=invest(2.88))
    assert (verdict.verdict, verdict.diagnoses) == ("fail", ())
    assert "--learning-rate" in str(verdict)


def test_more_visits_narrow_a_band():
    assert outcome(invest(3.3), visits=np.full((2, 4), 1_000)) == "pass"
    assert outcome(invest(3.3), visits=1_000_000) != "pass"
    assert outcome(invest(3.3), visits=20_000) == "pass"
    assert outcome(invest(3.3), visits=20_000, decay=1) != "pass"


def test_an_entry_with_no_visits_is_unexplored():
    visits = np.array([[2000, 2000, 0, 0], [0, 0, 0, 2000]])
    verdict = mdpc.verify(model_of("invest"), q=invest(0.123), visits=visits)
    assert (verdict.verdict, verdict.diagnoses[0].id) == ("fail", "unexplored")


def test_several_runs_bring_their_own_noise():
    runs = [invest(x) for x in (2.88, 3.34, 3.1, 3.25, 3.3)]
    assert outcome(runs) == outcome(np.array(runs)) == "pass"
    assert outcome([run + np.array([0, 0, 1, 0]) for run in runs]) != "pass"
    assert outcome([run + np.array([0, 0.2, 0, 0]) for run in runs]) != "pass"
    assert outcome([invest(3.2, sure=x) for x in (3.5, 5.5)], learning_rate=0.01) != "pass"
    assert outcome([invest(3.2, sure=x) for x in (3.5, 5.5)]) != "pass"


@pytest.mark.parametrize("options", [{"learning_rate": 0.9}, {"visits": 2}])
def test_bands_that_say_nothing_are_inconclusive(options):
    assert outcome(invest(3.2), **options) == "inconclusive"


def test_a_mistaken_answer_inside_the_bands_does_not_pass():
    verdict = mdpc.verify(model_of("invest"), q=invest(4.5), learning_rate=0.1)
    assert (verdict.verdict, verdict.diagnoses[0].id) == ("fail", "max-over-outcomes")


def test_the_bias_of_a_max_is_allowed_for():
    model, generator = model_of("maximization_bias"), np.random.default_rng(0)
    for rate, expected in [(0.0005, "pass"), (0.05, "inconclusive")]:
        for _ in range(5):
            q = np.zeros((2, 12))
            q[1, 2:] = generator.normal(-0.1, (rate / 2) ** 0.5, 10)
            q[0, 0] = q[1, 2:].max()
            assert mdpc.verify(model, q=q, learning_rate=rate).verdict == expected


@pytest.mark.parametrize("seed", range(3))
def test_a_real_learner_passes(seed):
    model = model_of("recycling_robot")
    env = Counting(mdpc.make_env(model, max_episode_steps=20))
    q = agents.q_learning(env, 0.9, seed, steps=15_000, alpha=0.05, epsilon=1)
    assert mdpc.verify(model, q=q, learning_rate=0.05)
    assert mdpc.verify(model, q=q, learning_rate=0.05, visits=env.visits)
    assert not mdpc.verify(model, q=q)
