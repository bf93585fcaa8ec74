"""Logs against the law: what is possible, how often it comes, and what is said of it."""

from functools import partial

import numpy as np
import pytest

import mdpc
from mdpc.verification.transitions.log import Rows
from mdpc.verification.transitions.matching import LogDetail, Matcher
from tests.specimens import checking, loggers
from tests.specimens.checking import shipped
from tests.specimens.planting import planted

TANGLED = """
discount 0.9
var x in 0..4
start x = 0
terminal x == 3
action a { 1/4: reward 1
           1/4: reward 2
           1/4: reward 1, end
           1/4: x' = x + 1 }
action b when x > 0 { k ~ uniform(0..2), x' = 2 * k, reward k, if k == 2 { end } }
"""
COIN = "discount 0.9\nstate A { action flip { 0.3: reward 1\n 0.7: reward 0 } }"


def bandit(rewards, ends=False):
    count = len(rewards)
    zeros = np.zeros(count, int)
    flags = {"terminated": np.full(count, ends), "truncated": zeros}
    return {"state": zeros, "action": zeros, "reward": rewards, "next_state": zeros} | flags


def named(verdict):
    return [found.id for found in verdict.diagnoses]


def test_exactly_the_outcomes_of_the_exact_law_are_possible():
    model = mdpc.parse(TANGLED)
    count = model.state_count + len(model.law.left)
    is_terminal = np.append(model.graph.is_terminal(), np.ones(count, bool))
    possible = {
        (state, model.action_of_choice[choice], int(x.reward), x.successor, ends)
        for state in range(model.state_count)
        for choice in model.graph.choices(state)
        for x in model.law.of(choice)
        for ends in [int(x.ended or is_terminal[x.successor])]
    }
    every = np.mgrid[-1:count, :2, -1:4, -1:count, :2].reshape(5, -1)
    state, action, reward, after, ends = every
    rows = Rows(state, action, reward * 1.0, after, ends > 0, ends < 0, state * 0)
    fault = Matcher(model, LogDetail(count)).match(rows).fault
    assert set(map(tuple, every.T[fault == 0].tolist())) == possible


def test_one_impossible_row_in_many_is_found_and_placed():
    rewards = (np.random.default_rng(0).random(50_000) < 0.3) * 1.0
    assert mdpc.verify(mdpc.parse(COIN), transitions=bandit(rewards))
    for wrong in (1.001, np.nan, np.inf):
        rewards[31_415] = wrong
        verdict = mdpc.verify(mdpc.parse(COIN), transitions=bandit(rewards))
        assert named(verdict) == ["wrong-reward"]
        assert "row 31416" in verdict.evidence[0]


def test_false_alarms_stay_under_the_rate_when_the_log_stops_at_its_worst_moment():
    model, generator, alarms = mdpc.parse(COIN), np.random.default_rng(1), 0
    tries = np.arange(1, 3001)
    for _ in range(100):
        rewards = (generator.random(len(tries)) < 0.3) * 1.0
        worst = (np.abs(rewards.cumsum() - 0.3 * tries) / np.sqrt(tries)).argmax()
        log = bandit(rewards[: worst + 1])
        alarms += not mdpc.verify(model, transitions=log, false_alarm_rate=0.05)
    assert alarms <= 5


def test_an_error_of_the_size_that_the_verdict_states_is_found():
    model, generator = mdpc.parse(COIN), np.random.default_rng(2)
    verdict = mdpc.verify(model, transitions=bandit((generator.random(10_000) < 0.3) * 1.0))
    error = float(verdict.notes[0].split()[-1])
    assert error < 0.03
    off = np.arange(10_000) < 10_000 * (0.3 + error)
    assert named(mdpc.verify(model, transitions=bandit(off * 1.0))) == ["wrong-probability"]


def test_a_small_error_in_many_pairs_adds_up():
    spec = """param p = 0.8
    discount 0.9
    var x in 0..1999
    action go { p: x' = (x + 1) % 2000
                otherwise: stay }"""
    make = partial(mdpc.make_env, mdpc.parse(spec.replace("0.8", "0.75")), max_episode_steps=10)
    verdict = mdpc.verify(mdpc.parse(spec), transitions=loggers.episodes(make, 6000, 0))
    assert named(verdict) == ["wrong-probability"]


@pytest.mark.parametrize(
    ("steps", "draw", "expected"),
    [
        ("reward ~ uniform_real(1, 3)", lambda g, n: g.uniform(1, 3, n), []),
        ("reward ~ uniform_real(1, 3)", lambda g, n: g.uniform(1, 3.01, n), ["wrong-reward"]),
        ("reward ~ uniform_real(1, 3)", lambda g, n: g.triangular(1, 2, 3, n), ["wrong-noise"]),
        ("reward ~ normal(0, 4)", lambda g, n: g.normal(0, 2, n), ["wrong-noise"]),
        (
            "reward ~ normal(1, 0.5), reward ~ uniform_real(0, 2), reward ~ uniform_real(0, 3)",
            lambda g, n: g.normal(1, 0.5, n) + g.uniform(0, 2, n) + g.uniform(0, 3, n),
            [],
        ),
        (
            "0.2: reward ~ normal(3, 1)\n 0.8: reward 0",
            lambda g, n: g.normal(3, 1, n) * (g.random(n) < 0.2),
            [],
        ),
        (
            "0.2: reward ~ normal(3, 1)\n 0.8: reward 0",
            lambda g, n: g.normal(3, 1, n) * (g.random(n) < 0.25),
            ["wrong-noise"],
        ),
    ],
)
def test_noisy_rewards_are_held_to_their_distribution(steps, draw, expected):
    model = mdpc.parse(f"discount 0.9\nstate A {{ action pull {{ {steps} }} }}")
    log = bandit(draw(np.random.default_rng(3), 20_000))
    assert named(mdpc.verify(model, transitions=log, false_alarm_rate=0.1)) == expected


def test_rounded_rewards_are_named_and_pass_with_the_tolerance_suggested():
    model, log = mdpc.parse("discount 0.9\nstate A { action a { reward 2/3 } }"), bandit([0.667])
    assert "tolerance to 0.001" in str(mdpc.verify(model, transitions=log))
    assert mdpc.verify(model, transitions=log, tolerance=0.001)
    assert mdpc.verify(model, transitions=bandit(np.float32([2 / 3])))


def test_the_last_step_before_the_horizon_pays_the_final_reward_and_terminates():
    model = mdpc.parse("horizon 2\ndiscount 0.5\nstate A { action a { reward 1 } }\nfinal reward 8")
    first, last = ("A", "a", 1, "A", False, False), ("A", "a", 5, "A", True, False)
    assert mdpc.verify(model, transitions=[first, last, first, last])
    assert not mdpc.verify(model, transitions=[first, (*first[:4], True, False)])
    assert not mdpc.verify(model, transitions=[first, first, last])


def test_a_done_flag_may_mean_truncation_but_may_not_be_missing():
    model = shipped("invest")
    cut = mdpc.verify(model, transitions=[("A", "invest", 0, "B", True)])
    assert cut.passed and "taken for truncation" in str(cut.notes)
    assert not mdpc.verify(model, transitions=[("B", "collect", 5, "B", False)])
    row = {"state": "A", "action": "invest", "reward": 0, "next_state": "B", "done": 1}
    assert mdpc.verify(model, transitions=[row | {"timeout": 1}])
    assert not mdpc.verify(model, transitions=[row | {"timeout": 0}])


def test_the_state_after_an_end_may_be_left_blank_or_allowed():
    model = shipped("invest")
    log = [("B", "collect", 5, "B", True, False), ("A", "cash_out", 3, "B", True, False)]
    assert named(mdpc.verify(model, transitions=log)) == ["state-after-end"]
    assert mdpc.verify(model, transitions=log, allow=["state-after-end"])
    assert mdpc.verify(model, transitions=[("A", "cash_out", 3, None, True, False)])
    assert not mdpc.verify(model, transitions=[("A", "invest", 0, None, True, False)])


def test_an_end_too_early_is_never_called_harmless():
    log = [(1, "move(right)", 0, 2, True, False), (0, "move(left)", 0, 0, False, True)]
    assert named(mdpc.verify(shipped("frozen_lake"), transitions=log)) == ["wrong-termination"]


def test_two_mistakes_in_one_logger_are_both_named():
    make = partial(mdpc.make_env, shipped("frozen_lake"), max_episode_steps=8)
    edits = "not resetting[n]", "True", "rewards[n],", "-rewards[n],"
    log = planted(loggers.next_step, *edits)(make, 4000, 0)
    verdict = mdpc.verify(shipped("frozen_lake"), transitions=log)
    assert set(named(verdict)) == {"autoreset-filler", "sign"}


@pytest.mark.parametrize("slip", loggers.SLIPS, ids=lambda slip: f"{slip[0]}-{slip[1].__name__}")
def test_each_slip_of_a_logger_is_named(slip):
    mistake, right, edits, specs = slip
    model = shipped("gridworld" if mistake == "reward-late" else specs[0])
    log = planted(right, *edits)(partial(mdpc.make_env, model, max_episode_steps=12), 1500, 0)
    assert named(mdpc.verify(model, transitions=log))[0] == mistake


@pytest.mark.slow
def test_the_measured_rates_meet_their_marks():
    for kind in ("Environments", "Logs"):
        runs = list(checking.KINDS[kind](seeds=1))
        assert all(run.verdict.passed == (run.planted is None) for run in runs)
        assert np.mean([run.is_as_expected for run in runs if run.planted]) >= 0.9
