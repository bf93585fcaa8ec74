"""Slips that touch one part of a rule, and environments whose observations mislead."""

import gymnasium
import numpy as np
import pytest

import mdpc
from mdpc.testing import check_env, check_gae, check_n_step
from tests.specimens.checking import shipped, verdict_of


def advantages(b, rewards=None, future=None, masked=None, cut=None):
    rewards = b.rewards if rewards is None else rewards
    future = b.next_values if future is None else future
    masked = b.terminated if masked is None else masked
    cut = b.terminated | b.truncated if cut is None else cut
    result, carried = np.zeros(len(rewards)), 0
    for t in reversed(range(len(rewards))):
        delta = rewards[t] + b.gamma * future[t] * (not masked[t]) - b.values[t]
        result[t] = carried = delta + b.gamma * b.lam * (not cut[t]) * carried
    return result


def flag_before_last(b):
    return np.append(b.terminated[:-1], np.append(False, b.terminated)[-2])


@pytest.mark.parametrize(
    ("slip", "ids"),
    [
        (lambda _: {}, []),
        (lambda b: {"masked": np.roll(b.terminated, -1)}, ["flags-shifted"]),
        (lambda b: {"masked": np.append(b.terminated[1:], False)}, ["flags-shifted"]),
        (lambda b: {"cut": np.roll(b.terminated | b.truncated, 1)}, ["flags-shifted"]),
        (lambda b: {"masked": flag_before_last(b)}, ["flags-shifted"]),
        (lambda b: {"masked": np.append(b.terminated[:-1], False)}, ["no-terminal-mask"]),
        (lambda b: {"future": 0 * b.values}, ["reward-as-value"]),
        (lambda b: {"rewards": -b.rewards}, ["sign"]),
        (lambda b: {"rewards": b.gamma * b.rewards}, ["wrong-discount"]),
        (
            lambda b: {"future": np.append(b.values[1:], b.values[-1])},
            ["reset-observation", "stale-last-value"],
        ),
    ],
)
def test_a_slip_in_one_input_of_gae_is_named(slip, ids):
    verdict = verdict_of(check_gae, lambda b: advantages(b, **slip(b)))
    assert (verdict.passed, [x.id for x in verdict.diagnoses]) == (not ids, ids)


@pytest.mark.parametrize(
    ("slip", "name"),
    [
        ("first flag", "flags-shifted"),
        ("first value", "stale-state"),
        ("plain sum", "wrong-discount"),
        ("twice", "wrong-discount"),
    ],
)
def test_a_slip_in_one_part_of_a_window_is_named(slip, name):
    def target(b, t):
        gamma, total = b.gamma ** (2 if slip == "twice" else 1), 0
        for k in range(t, min(t + b.n, len(b.rewards))):
            total += b.rewards[k] * (1 if slip == "plain sum" else gamma ** (k - t))
            if b.terminated[k] or b.truncated[k]:
                break
        goes_on = not b.terminated[t if slip == "first flag" else k]
        value = b.next_values[t if slip == "first value" else k]
        return total + gamma ** (k - t + 1) * goes_on * value

    verdict = verdict_of(check_n_step, lambda b: [target(b, t) for t in range(len(b.rewards))])
    assert [x.id for x in verdict.diagnoses] == [name]


class Lagging(gymnasium.Wrapper):
    def reset(self, **options):
        self.shown, info = self.env.reset(**options)
        return self.shown, info

    def step(self, action):
        left = self.shown
        self.shown, *rest = self.env.step(action)
        return left, *rest


class SelfResetting(gymnasium.Wrapper):
    def step(self, action):
        seen, reward, terminated, truncated, info = self.env.step(action)
        seen = self.env.reset()[0] if terminated or truncated else seen
        return seen, reward, terminated, truncated, info


@pytest.mark.parametrize(
    ("wrapper", "name"), [(Lagging, "stale-state"), (SelfResetting, "reset-observation")]
)
def test_an_observation_from_the_wrong_moment_is_named(wrapper, name):
    model = shipped("gridworld")
    env = wrapper(mdpc.make_env(model, max_episode_steps=10))
    assert verdict_of(check_env, env, model, steps=1000).diagnoses[0].id == name


def test_a_crash_after_a_wrong_observation_is_a_failure():
    model = shipped("invest")
    verdict = verdict_of(check_env, Lagging(mdpc.make_env(model)), model, steps=1000)
    assert verdict.verdict == "fail"
    assert "autoreset-filler" not in [x.id for x in verdict.diagnoses]
    assert "the next step raised" in verdict.notes[-1]


def test_any_other_crash_is_raised():
    class Tiring(gymnasium.Wrapper):
        def step(self, action):
            self.left.pop()
            return self.env.step(action)

    env = Tiring(mdpc.make_env(shipped("invest")))
    env.left = [None] * 20
    with pytest.raises(IndexError):
        check_env(env, shipped("invest"), steps=1000)
