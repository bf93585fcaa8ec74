"""`check_agent(memory=True)` on tabular learners over histories, and on Stable-Baselines3."""

import random
from collections import defaultdict
from functools import partial
from importlib.resources import files

import numpy as np
import pytest

import mdpc
from mdpc.testing import check_agent
from mdpc.verification.agents.memory import MEMORY_PROBES
from tests.specimens.checking import manual_example, verdict_of


def whole(memory, observation):
    return (*(memory or ()), observation)


def window(length):
    return lambda memory, observation: whole(memory, observation)[-length:]


def reset_every(period):
    return lambda memory, observation: whole(
        memory if len(memory or ()) < period else None, observation
    )


def nothing(memory, observation):
    return None


def learner(remember=whole, key=lambda memory, observation: (memory, observation), **options):
    return partial(train_table, remember=remember, key=key, **options)


def train_table(
    env, discount, seed, remember, key, episodes=300, rate=0.2, carries=False, wrap=lambda x: x
):
    """Q-learning on `key(the new memory, the observation)`."""
    generator, q, memory = random.Random(seed), defaultdict(lambda: [0.0, 0.0]), None

    def act(observation, memory):
        memory = remember(memory, observation)
        left, right = q[key(memory, observation)]
        return int(right > left), memory

    for _ in range(episodes):
        observation, terminated = env.reset()[0], False
        action, memory = act(observation, memory if carries else None)
        while not terminated:
            values = q[key(memory, observation)]
            taken = generator.randrange(2) if generator.random() < 0.3 else action
            observation, target, terminated, _, _ = env.step(taken)
            if not terminated:
                action, memory = act(observation, memory)
                target += discount * max(q[key(memory, observation)])
            values[taken] += rate * (target - values[taken])
    return wrap(act)


def judged(train, **options):
    verdict = verdict_of(check_agent, train, memory=True, **{"seeds": 1, **options})
    return verdict.verdict, *(diagnosis.id for diagnosis in verdict.diagnoses)


def sampling(act, generator=None):
    generator = generator or random.Random(0)

    def noisy(observation, memory):
        action, memory = act(observation, memory)
        return action ^ (generator.random() < 0.03), (*memory,)

    return noisy


def as_arrays(act):
    def convert(observation, memory):
        action, memory = act(observation, None if memory is None else tuple(memory.tolist()))
        return np.eye(2)[action][None] * 0.9 + 0.05, np.array(memory)

    return convert


def kept_inside(resets):
    def wrap(act):
        inner = [None]

        def stateful(observation, memory):
            action, inner[0] = act(observation, None if resets and memory is None else inner[0])
            return action, True if resets else inner[0]

        return stateful

    return wrap


@pytest.mark.parametrize("probe", MEMORY_PROBES, ids=lambda probe: probe.name)
def test_the_solver_agrees_that_every_answer_can_be_right(probe):
    model = mdpc.load(str(files("mdpc.verification.agents") / f"probe_specs/{probe.name}.mdp"))
    best = {"recall": 0.95, "delay": 0.8645, "tally": 0.3645, "carry": 0.45}[probe.name]
    assert float(mdpc.solve(model).start_value) == pytest.approx(best)


@pytest.mark.parametrize(
    "train",
    [
        learner(),
        learner(window(4), rate=1),
        learner(wrap=sampling),
        learner(wrap=as_arrays),
        learner(wrap=kept_inside(resets=True)),
    ],
)
def test_right_learners_pass(train):
    assert judged(train) == ("pass",)


@pytest.mark.parametrize("episodes", [0, 3, 10])
@pytest.mark.parametrize("wrap", [sampling, as_arrays])
def test_an_unfinished_learner_is_not_blamed(episodes, wrap):
    train = learner(episodes=episodes, wrap=wrap)
    assert judged(train) == ("inconclusive", "undertrained")


@pytest.mark.parametrize(
    ("train", "expected"),
    [
        (learner(nothing), "memory-unused"),
        (learner(lambda memory, observation: 0), "memory-unused"),
        (learner(reset_every(1)), "memory-reset-too-often"),
        (learner(reset_every(2)), "memory-reset-too-often"),
        (learner(reset_every(3)), "memory-reset-too-often"),
        (learner(window(2)), "memory-too-short"),
        (learner(window(4), carries=True, episodes=600), "memory-not-reset"),
        (learner(window(4), wrap=kept_inside(resets=False)), "memory-not-reset"),
    ],
)
def test_planted_bugs_are_named(train, expected):
    assert judged(train) == ("fail", expected)


def test_a_memory_that_the_policy_never_reads_shows_in_its_probabilities():
    def train(env, discount, seed):
        generator, logits = random.Random(seed), defaultdict(float)

        def act(observation, memory):
            right = 1 / (1 + np.exp(-logits[observation]))
            return [1 - right, right], whole(memory, observation)

        observation = env.reset()[0]
        for _ in range(800):
            right = act(observation, None)[0][1]
            action = int(generator.random() < right)
            after, reward, terminated, _, _ = env.step(action)
            logits[observation] += reward * (action - right)
            observation = env.reset()[0] if terminated else after
        return act

    assert judged(train) == ("fail", "memory-unused")


def test_a_bug_outside_the_catalogue_gets_no_name():
    only_the_first = learner(lambda memory, observation: memory or (observation,))
    assert judged(only_the_first) == ("inconclusive", "undertrained")


def test_seeding_every_episode_alike_is_no_leak():
    def train(env, discount, seed):
        for _ in range(300):
            env.reset(seed=seed)
            env.step(int("hidden=right" in env.state_name))
        return lambda observation, memory: (0, memory)

    assert judged(train, probes="carry") == ("pass",)


def test_clones_carry_the_cue_over_too():
    carrying = learner(window(2), carries=True)
    verdict = judged(lambda env, *rest: carrying(env.clone(), *rest), probes="carry", seeds=3)
    assert verdict == ("fail", "memory-not-reset")


@pytest.mark.parametrize(
    ("act", "options", "message"),
    [
        (np.zeros(3), {}, "must return `act"),
        (lambda observation, memory: 0, {}, "the pair"),
        (lambda observation, memory: (2, None), {}, "0 or 1"),
        (lambda observation, memory: ([0.3, -2], None), {}, "probabilities"),
        (None, {"learns": "v"}, "memory=True"),
        (None, {"allow": "wrong-discount"}, "memory=True"),
        (None, {"actions": "continuous"}, "memory=True"),
        (None, {"probes": "chain"}, "recall"),
    ],
)
def test_misuse_is_explained(act, options, message):
    with pytest.raises(mdpc.SpecError, match=message):
        check_agent(lambda *_: act, memory=True, **options)


def test_an_actor_that_gives_nan_has_diverged():
    assert judged(lambda *_: lambda *_: ([np.nan] * 2, None)) == ("fail", "diverged")


@pytest.mark.slow
def test_recurrent_ppo_passes():
    pytest.importorskip("sb3_contrib")
    manual_example("memory.md", "test_recurrent.py")["test_agent"]()


@pytest.mark.slow
def test_plain_ppo_has_no_memory():
    ppo = pytest.importorskip("stable_baselines3").PPO
    pytest.importorskip("torch").set_num_threads(1)

    def train(env, discount, seed):
        options = {"n_steps": 128, "learning_rate": 0.01, "policy_kwargs": {"net_arch": []}}
        agent = ppo("MlpPolicy", env, gamma=discount, seed=seed, **options).learn(1000)
        return lambda observation, memory: agent.predict(observation, memory, deterministic=True)

    assert judged(train) == ("fail", "memory-unused")
