"""`simulate`, and the files and output of both commands."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest

import mdpc
from mdpc.io.agent_tables import read_q, read_v, read_visits
from tests.conftest import SMALL_SPECS

REPO = Path(__file__).parents[2]
SPECS = REPO / "specs"
ONE_A_STEP = "state A { action a { reward 1 } }"


@pytest.mark.parametrize("path", SMALL_SPECS, ids=lambda path: path.stem)
def test_the_mean_return_is_near_the_exact_one(path):
    result = mdpc.simulate(mdpc.load(path), "uniform", episodes=20_000, max_steps=20)
    low, high = result.interval
    assert abs(result.mean_return - result.expected_return) <= high - low


def test_the_interval_covers_as_often_as_it_says():
    model = mdpc.load(SPECS / "maximization_bias.mdp")
    policy = {"A": "left", "B": "pull(1)"}
    runs = [mdpc.simulate(model, policy, episodes=4, seed=seed) for seed in range(200)]
    assert 182 <= sum(x.interval[0] <= -0.1 <= x.interval[1] for x in runs) <= 197


def test_the_step_limit_is_allowed_for():
    result = mdpc.simulate(mdpc.parse(f"discount 0.5\n{ONE_A_STEP}"), episodes=3, max_steps=3)
    assert result.expected_return == pytest.approx(1.75)
    assert (result.interval, result.solution.start_value) == ((1.75, 1.75), 2)
    assert (result.lengths.tolist(), result.terminated.any()) == ([3, 3, 3], False)


@pytest.mark.parametrize(("max_steps", "expected"), [(None, 1.5 + 10), (9, 1.5 + 10), (1, 1)])
def test_the_final_reward_counts_only_at_the_horizon(max_steps, expected):
    model = mdpc.parse(f"discount 0.5\nhorizon 2\nfinal reward 40\n{ONE_A_STEP}")
    result = mdpc.simulate(model, episodes=2, max_steps=max_steps)
    assert (result.mean_return, result.expected_return) == pytest.approx((expected, expected))


def test_a_policy_that_depends_on_the_step_is_followed():
    result = mdpc.simulate(mdpc.load(SPECS / "inventory.mdp"), episodes=50_000)
    # The mean of Puterman's 67/16, 129/16, 194/16 and 227/16.
    assert result.expected_return == pytest.approx(617 / 64)
    assert result.mean_return == pytest.approx(617 / 64, abs=0.15)


def test_an_average_cost_is_given_per_step():
    model = mdpc.parse("average reward\nminimize cost\nstate A { action a { cost 3 } }")
    result = mdpc.simulate(model, "uniform", episodes=2, max_steps=7)
    assert (result.mean_return, result.expected_return) == pytest.approx((3, 3))


def test_terminal_starts_count_as_empty_episodes():
    model = mdpc.parse("""
        discount 1
        var x in 0..1
        start where true
        terminal x == 1
        action a { reward 4, end }""")
    result = mdpc.simulate(model, episodes=400)
    assert np.array_equal(result.returns, 4 * result.lengths)
    assert (result.expected_return, result.mean_return) == pytest.approx((2, 2), abs=0.4)


def test_every_format_holds_the_same_transitions(tmp_path, command):
    for suffix in "csv", "jsonl", "npz":
        options = "--policy", "uniform", "--episodes", 300, "--max-steps", 9, "--format", "json"
        output = tmp_path / f"log.{suffix}"
        _, out, _ = command("simulate", SPECS / "frozen_lake.mdp", *options, "-o", output)
    rows = [json.loads(line) for line in (tmp_path / "log.jsonl").read_text().splitlines()]
    cells = list(csv.DictReader((tmp_path / "log.csv").read_text().splitlines()))
    assert cells == [{key: str(value).lower() for key, value in row.items()} for row in rows]
    arrays, report = np.load(tmp_path / "log.npz"), json.loads(out)
    names = [f"row={index // 4},col={index % 4}" for index in arrays["next_state"]]
    assert names == [row["next_state"] for row in rows]
    is_last = arrays["terminated"] | arrays["truncated"]
    assert np.array_equal(arrays["episode"][is_last], np.arange(300))
    assert np.array_equal(
        arrays["next_state"][:-1][~is_last[:-1]], arrays["state"][arrays["step"] > 0]
    )
    assert report["mean_length"] == len(rows) / 300
    assert report["terminated"] == arrays["terminated"].sum() / 300
    total = arrays["reward"] @ 0.99 ** arrays["step"]
    assert report["mean_return"] == pytest.approx(total / 300)


@pytest.mark.parametrize("suffix", ["csv", "json", "npy"])
@pytest.mark.parametrize("agent", ["sarsa", "td"])
@pytest.mark.parametrize("name", ["invest_zh", "frozen_lake", "inventory"])
def test_what_learn_writes_is_read_back(tmp_path, command, name, agent, suffix):
    path, table, visits = SPECS / f"{name}.mdp", tmp_path / f"t.{suffix}", tmp_path / f"n.{suffix}"
    options = "--steps", 300, "--seeds", 1, "--checkpoints", 1, "-o", table, "--visits", visits
    assert command("learn", path, "--agent", agent, *options)[0] == 0
    model = mdpc.load(path)
    learned = mdpc.learn(model, agent, steps=300, seeds=1, checkpoints=1).runs[0]
    read = read_q if agent == "sarsa" else read_v
    assert np.array_equal(read(model, table).values, learned.values)
    counts = read_visits(model, visits, per_action=agent == "sarsa")
    assert np.array_equal(counts.values, learned.visits)


def test_learn_reports_as_json_and_csv(command):
    arguments = "learn", SPECS / "cliff_walking.mdp", "--steps", 10, "--seeds", 2, "--format"
    report = json.loads(command(*arguments, "json")[1], parse_constant=pytest.fail)
    assert (report["regret"], report["training_return"], len(report["runs"])) == ("inf", None, 2)
    assert len(list(csv.DictReader(command(*arguments, "csv")[1].splitlines()))) == 20
    rows = list(csv.DictReader(command(*arguments, "csv", "--trace")[1].splitlines()))
    assert len(rows) == 10
    assert all(float(x["td_error"]) == float(x["target"]) - float(x["prediction"]) for x in rows)


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["simulate", "--episodes", 0], 2, "1 or more"),
        (["simulate", "--episodes", 10**12], 3, "at most"),
        (["simulate", "--policy", "epsilon-greedy=2"], 2, "from 0 to 1"),
        (["simulate", "-o", "log.txt"], 2, ".csv, .jsonl"),
        (["simulate", "-o", "missing/log.csv"], 2, "cannot write"),
        (["learn", "-o", "q.pkl"], 2, ".csv, .json, .npy"),
        (["learn", "--horizon", 10**9], 3, "too many to keep apart"),
        (["simulate", "--horizon", 10**6], 3, "too many to keep apart"),
    ],
)
def test_bad_input_writes_nothing(tmp_path, monkeypatch, command, arguments, code, message):
    monkeypatch.chdir(tmp_path)
    found, out, err = command(arguments[0], SPECS / "invest.mdp", *arguments[1:])
    assert (found, out, list(tmp_path.iterdir())) == (code, "", [])
    assert message in err
