"""Whole agents on the probe specs."""

from functools import partial

import numpy as np
import pytest
from gymnasium.spaces import Discrete
from gymnasium.wrappers import TransformObservation

import mdpc
from mdpc.testing import check_agent
from tests.specimens import agents
from tests.specimens.checking import verdict_of
from tests.specimens.planting import planted

QUICK = {"steps": 2000, "alpha": 0.2}
Q_LEARNING = partial(agents.q_learning, **QUICK)
TRUNCATING = planted(agents.q_learning, "(1 - terminated)", "(not (terminated or truncated))")
ON_TABLES = [slip for slip in agents.SLIPS if slip[1] in (agents.q_learning, agents.td_prediction)]


def first_name(train, *arguments, **options):
    verdict = verdict_of(check_agent, train, *arguments, **options)
    assert verdict.verdict == "fail", verdict
    return verdict.diagnoses[0].id


def greedy(train):
    return lambda *arguments: train(*arguments).argmax(axis=1)


def test_right_agents_pass_and_the_defaults_are_stated():
    assert "3 seeds, tolerance=0.08, max_regret=0.2" in str(check_agent(Q_LEARNING))
    assert check_agent(partial(agents.td_prediction, **QUICK), "v")
    assert check_agent(greedy(Q_LEARNING), "policy")
    assert check_agent(partial(agents.sarsa, **QUICK), of="epsilon-greedy=0.2")


@pytest.mark.slow
@pytest.mark.parametrize("slip", ON_TABLES, ids=[slip[0] for slip in ON_TABLES])
def test_a_slip_is_named(slip):
    expected, agent, *edits = slip
    train = partial(planted(agent, *edits), steps=2000, alpha=0.1)
    with np.errstate(all="ignore"):
        assert first_name(train, "q" if agent is agents.q_learning else "v") == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        (("(1 - terminated) * ", ""), "no-terminal-mask"),
        (("(1 - terminated)", "(not (terminated or truncated))"), "truncation-as-termination"),
        (("gamma *", "0.99 *"), "wrong-discount"),
        (("gamma *", "0 *"), "reward-as-value"),
        (("(target - q[state][action])", "max(target - q[state][action], 0)"), "max-over-outcomes"),
    ],
)
def test_a_slip_shows_in_a_policy(edits, expected):
    train = partial(planted(agents.q_learning, *edits), **QUICK)
    assert first_name(greedy(train), "policy") == expected


def test_a_critic_is_judged_against_its_own_actor():
    def lazy(env, discount, seed):
        return np.full((3, 2), 0.5), agents.td_prediction(env, discount, seed, 3000, 0.02)

    def boasting(env, discount, seed):
        return np.zeros(3, int), agents.q_learning(env, discount, seed, **QUICK).max(axis=1)

    assert check_agent(lazy, "actor-critic", probes=["chain"])
    assert "patience" in verdict_of(check_agent, lazy, "actor-critic").summary
    assert first_name(boasting, "actor-critic", learning_rate=0.1) == "on-policy-values"


@pytest.mark.slow
def test_policy_gradients_pass():
    assert check_agent(agents.actor_critic, "actor-critic", seeds=1)
    assert check_agent(agents.reinforce, "policy", seeds=1)


def test_a_function_gets_observations_in_the_form_of_the_environment():
    def train(env, discount, seed):
        plain = TransformObservation(env, lambda x: int(x.argmax()), Discrete(3))
        q = Q_LEARNING(plain, discount, seed)
        return lambda observation: observation @ q

    assert check_agent(train, seeds=1, env_kwargs={"observation": "one_hot"})


@pytest.mark.parametrize("learns", ["policy", "actor-critic"])
def test_a_nan_actor_has_diverged(learns):
    def train(env, discount, seed):
        actor = np.full((env.observation_space.n, 2), np.nan)
        return actor if learns == "policy" else (actor, np.zeros(len(actor)))

    assert first_name(train, learns) == "diverged"


def test_a_deliberate_deviation_may_be_allowed():
    assert check_agent(partial(TRUNCATING, **QUICK), allow="truncation-as-termination", seeds=1)


def test_too_little_training_is_inconclusive():
    verdict = verdict_of(check_agent, partial(agents.q_learning, steps=300, alpha=0.02, epsilon=1))
    assert (verdict.verdict, verdict.diagnoses) == ("inconclusive", ())
    assert "longer" in str(verdict) or "converged" in str(verdict)


def test_an_agent_that_ignores_truncation_is_stopped():
    def endless(env, discount, seed):
        while not env.step(0)[2]:
            pass

    assert "never resets" in verdict_of(check_agent, endless, probes="time_limit").summary


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"learns": "Q-values"}, "learns"),
        ({"seeds": 0}, "seeds"),
        ({"allow": ["wrong-discont"]}, "wrong-discount"),
        ({"probes": []}, "no probes"),
        ({"env_kwargs": {"observations": "one_hot"}}, "observation"),
        ({"learns": "actor-critic"}, "pair"),
    ],
)
def test_bad_arguments(options, words):
    with pytest.raises(mdpc.SpecError, match=words):
        check_agent(Q_LEARNING, **options)
