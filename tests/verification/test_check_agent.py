"""Whole agents on the probe specs."""

import pickle
from copy import deepcopy
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Discrete
from gymnasium.wrappers import TransformAction, TransformObservation

import mdpc
from mdpc.testing import check_agent, register_mistake
from mdpc.verification.mistakes import unregister
from tests.specimens import agents
from tests.specimens.checking import verdict_of
from tests.specimens.planting import planted

QUICK = {"steps": 2000, "alpha": 0.2}
Q_LEARNING = partial(agents.q_learning, **QUICK)
TRUNCATING = planted(agents.q_learning, "(1 - terminated)", "(not (terminated or truncated))")
LEARNS = {
    agents.td_prediction: "v",
    agents.monte_carlo: "v",
    agents.actor_critic: "actor-critic",
    agents.reinforce: "policy",
}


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
@pytest.mark.parametrize("slip", agents.SLIPS, ids=lambda slip: f"{slip[0]}-{slip[1].__name__}")
def test_a_slip_is_named(slip):
    expected, agent, *edits = slip
    train, learns = planted(agent, *edits), LEARNS.get(agent, "q")
    if learns in ("q", "v"):
        train = partial(train, steps=2000, alpha=0.1)
    with np.errstate(all="ignore"):
        assert first_name(train, learns) == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        (("(1 - terminated) * ", ""), "no-terminal-mask"),
        (("(1 - terminated)", "(not (terminated or truncated))"), "truncation-as-termination"),
        (("gamma *", "0.99 *"), "wrong-discount"),
        (("gamma *", "0 *"), "reward-as-value"),
    ],
)
def test_a_slip_shows_in_a_policy(edits, expected):
    train = partial(planted(agents.q_learning, *edits), **QUICK)
    assert first_name(greedy(train), "policy") == expected


def test_a_critic_is_judged_against_its_own_actor():
    def lazy(env, discount, seed):
        return np.full((env.observation_space.n, 2), 0.5), agents.td_prediction(
            env, discount, seed, 3000, 0.02
        )

    def boasting(env, discount, seed):
        return np.zeros(env.observation_space.n, int), agents.q_learning(
            env, discount, seed, **QUICK
        ).max(axis=1)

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


QUICK_BUGS = {"weight decay": "shrunk", "relu on the output": "clipped from below at 0"}


@pytest.mark.parametrize(
    "bug",
    [
        pytest.param(x, marks=() if x in QUICK_BUGS else pytest.mark.slow)
        for x in agents.UNCATALOGUED
    ],
)
def test_a_bug_outside_the_catalogue_gets_no_name(bug):
    agent, *edits = agents.UNCATALOGUED[bug]
    learns = "v" if agent in (agents.td_prediction, agents.monte_carlo) else "q"
    verdict = verdict_of(check_agent, partial(planted(agent, *edits), **QUICK), learns)
    # That one's bias is within the noise that the default learning rate allows.
    assert not verdict.passed or bug == "losses count less"
    assert {found.id for found in verdict.diagnoses} <= {"undertrained"}
    assert QUICK_BUGS.get(bug, "") in verdict.notes[0]


@pytest.mark.parametrize(
    ("reward", "words"),
    [
        ("int(reward)", "integers"),
        ("round(reward)", "rounds its rewards"),
        ("max(reward, 0)", "negative rewards to 0"),
        ("gamma * reward", "own reward"),
        ("min(max(reward, -0.8), 0.8)", "±0.8"),
        ("(2 if terminated else reward)", "last reward by 2"),
        ("(-10 if terminated and reward <= 0 else reward)", "by -10 unless"),
    ],
)
def test_a_changed_reward_is_named(reward, words):
    train = partial(planted(agents.q_learning, "= reward +", f"= {reward} +"), **QUICK)
    (found,) = verdict_of(check_agent, train, seeds=2).diagnoses
    assert found.id == "wrong-reward"
    assert words in found.message


def test_a_power_of_the_discount_is_named():
    train = partial(planted(agents.q_learning, "gamma *", "gamma**3 *"), **QUICK)
    (found,) = verdict_of(check_agent, train, seeds=2).diagnoses
    assert (found.id, "to the power 3" in found.message) == ("wrong-discount", True)


def test_a_wrapper_that_renumbers_actions_is_named():
    def train(env, discount, seed):
        return Q_LEARNING(TransformAction(env, lambda action: 1 - action, None), discount, seed)

    assert first_name(train, seeds=2) == "action-order"


def test_entries_that_were_never_updated_name_no_mistake():
    train = planted(agents.q_learning, "+= (alpha or", "+= (reward > 0) * (alpha or")
    verdict = verdict_of(check_agent, partial(train, **QUICK), seeds=2)
    assert (verdict.verdict, verdict.diagnoses) == ("fail", ())
    assert "still 0" in verdict.notes[0]


def test_an_actor_that_has_not_learned_is_not_blamed():
    def train(env, discount, seed):
        agents.td_prediction(env, discount, seed, 3000, 0.02)
        return np.full((env.observation_space.n, 2), 0.5)

    verdict = verdict_of(check_agent, train, "policy", seeds=1, probes="patience")
    assert [found.id for found in verdict.diagnoses] == ["undertrained"]


def test_a_pair_of_mistakes_is_named():
    train = planted(
        agents.q_learning, "gamma * (1 - terminated)", "0.3 * (not (terminated or truncated))"
    )
    verdict = verdict_of(check_agent, partial(train, **QUICK))
    assert {x.id for x in verdict.diagnoses} == {"truncation-as-termination", "wrong-discount"}


def gae_critic(skips_reset_steps, env, gamma, seed, length=64, lam=0.95, rollouts=40):
    envs = gymnasium.vector.SyncVectorEnv([env.clone])
    v, state, is_reset_step = np.zeros(env.observation_space.n), envs.reset(seed=seed)[0][0], False
    for rollout in range(rollouts):
        rows = []
        for _ in range(length):
            after, reward, terminated, truncated = (x[0] for x in envs.step([0])[:4])
            if not (is_reset_step and skips_reset_steps):
                rows.append((state, reward, after, terminated, terminated or truncated))
            state, is_reset_step = after, terminated or truncated
        old, advantage = v.copy(), 0
        for at, reward, after, terminated, ended in reversed(rows):
            error = reward + gamma * (1 - terminated) * old[after] - old[at]
            advantage = error + gamma * lam * (1 - ended) * advantage
            v[at] += 0.04 * (1 - rollout / rollouts) * (advantage + old[at] - v[at])
    return v


def test_a_reset_step_is_named_through_gae():
    assert first_name(partial(gae_critic, False), "v") == "autoreset-filler"
    assert check_agent(partial(gae_critic, True), "v", seeds=1)


@pytest.mark.parametrize(
    "copy",
    [deepcopy, lambda env: pickle.loads(pickle.dumps(env)), lambda env: gymnasium.make(env.spec)],
)
def test_every_copy_of_the_environment_is_recorded(copy):
    def train(env, discount, seed):
        return agents.q_learning(copy(env), discount, seed, steps=60, alpha=0.01)

    assert "after 60 steps" in str(verdict_of(check_agent, train, seeds=1, probes="chain"))


def test_a_registered_mistake_is_named_and_may_be_allowed():
    train = partial(planted(*agents.UNCATALOGUED["mask inverted"]), **QUICK)
    register_mistake(
        "our-mask",
        "Use 1 − terminated.",
        target=lambda b: b.rewards + b.gamma * b.terminated * b.next_values,
    )
    try:
        assert first_name(train, seeds=1) == "our-mask"
        assert check_agent(train, seeds=1, allow="our-mask")
    finally:
        unregister("our-mask")


def test_a_deliberate_deviation_may_be_allowed():
    assert check_agent(partial(TRUNCATING, **QUICK), allow="truncation-as-termination", seeds=1)


def test_too_little_training_is_inconclusive():
    verdict = verdict_of(check_agent, partial(agents.q_learning, steps=300, alpha=0.02, epsilon=1))
    assert (verdict.verdict, verdict.diagnoses[0].id) == ("inconclusive", "undertrained")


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
