"""Sweeps against closed forms and separate solves."""

import csv
import io
import json
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import mdpc
from mdpc.sweeps.axes import read_axis

SPECS = Path(__file__).parents[2] / "specs"
INVEST, GAMBLER = str(SPECS / "invest.mdp"), str(SPECS / "gambler.mdp")


@pytest.fixture
def run(command):
    return lambda *arguments: command("sweep", *arguments, "--jobs", "1")


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("0.1, 0.5,1/2,1/3", "0.1 0.5 1/3"),
        ("2..4,9", "2 3 4 9"),
        ("0..0.3:0.1", "0 0.1 0.2 0.3"),
        ("0..1:0.4", "0 0.4 0.8"),
        ("1..-1", "1 0 -1"),
        ("0..1@4", "0 1/3 2/3 1"),
        ("1e-3,.5，2", "0.001 0.5 2"),
        ('[1,2],"a,b",{1,2},1-1e-9', '[1,2] "a,b" {1,2} 1-1e-9'),
    ],
)
def test_values_are_read_exactly(text, values):
    assert [setting.text for setting in read_axis("x", text)] == values.split()


@pytest.mark.parametrize(
    "text", ["0:1:0.1", "0.1..0.9", "0..1:0", "0..1:-1", "0..1@1", "a..b", "1,2,...,9", ","]
)
def test_unclear_values_are_refused(text):
    with pytest.raises(mdpc.SpecError, match="x"):
        read_axis("x", text)


def test_too_many_points_are_refused_at_once():
    for over in {"gamma": "0..1:1e-12"}, {"p": "0..1@2000", "GOAL": range(2000)}:
        with pytest.raises(mdpc.LimitError, match="at most"):
            mdpc.sweep(GAMBLER, over)


def test_values_follow_the_closed_form():
    result = mdpc.sweep(INVEST, {"gamma": np.arange(11) / 10}, workers=1)
    assert [x.start_value for x in result] == [max(3, Fraction(5 * n, 10)) for n in range(11)]
    assert [result[n].solved.best for n in (5, 6, 7)] == [
        ["cash_out"],
        ["cash_out", "invest"],
        ["invest"],
    ]


def test_a_grid_has_the_last_name_changing_fastest():
    over = {"p": "0.1..0.9:0.1", "GOAL": [4, 6]}
    result = mdpc.sweep(GAMBLER, over, policy="timid", states=["capital=2"], workers=1)
    assert [tuple(x.settings.values()) for x in result] == [
        (Fraction(n, 10), goal) for n in range(1, 10) for goal in (4, 6)
    ]
    for point in result:
        p, goal = point.settings.values()
        odds = (1 - p) / p
        ruin = 2 / goal if odds == 1 else (1 - odds**2) / (1 - odds**goal)
        assert point.solved.states[0].v.item == ruin


def test_the_objective_can_be_swept():
    by_discount = mdpc.sweep(mdpc.load(INVEST, {"gamma": 0}), {"discount": [0.5, 1]}, workers=1)
    assert [point.start_value for point in by_discount] == [3, 5]
    by_horizon = mdpc.sweep(INVEST, {"horizon": "1..3"}, {"gamma": 0.8}, workers=1)
    assert [point.start_value for point in by_horizon] == [3, 4, 4]


def test_models_that_are_not_specs_are_swept(tmp_path):
    model = mdpc.from_arrays([[[1.0]]], [[1.0]], discount=0.5)
    result = mdpc.sweep(model, {"discount": [0, 0.75]}, workers=1)
    assert [point.start_value for point in result] == [1, 4]
    (coin := tmp_path / "coin.pm").write_text(
        "dtmc const double p; module m x:[0..2]; [] x=0 -> p:(x'=1) + 1-p:(x'=2);"
        "[] x>0 -> true; endmodule"
    )
    result = mdpc.sweep(coin, {"p": "0.25,0.75,2"}, property="P>0.5 [F x=1]", workers=1)
    assert [point.start_value for point in result.points[:2]] == [False, True]
    assert f"{coin}:" in result[2].error


def test_any_executor_gives_the_same_points():
    model = mdpc.parse("param p = 0\ndiscount 1/2\naction go { reward p }")
    with ThreadPoolExecutor(2) as threads:
        result = mdpc.sweep(model, {"p": range(700)}, executor=threads)
    assert [x.start_value for x in result] == list(range(0, 1400, 2))


def test_an_executor_that_refuses_loses_no_solved_point():
    class Tiring(ThreadPoolExecutor):
        count = 0

        def submit(self, *arguments):
            self.count += 1
            if self.count > 2:
                raise RuntimeError("no more")
            return super().submit(*arguments)

    with Tiring(1) as executor:
        result = mdpc.sweep(INVEST, {"gamma": "0,0.5,1"}, executor=executor)
    assert [point.error for point in result] == [None, None, "error: RuntimeError: no more"]


def test_a_failed_point_keeps_the_others(run):
    code, out, err = run(GAMBLER, "--over", "p=0,0.5", "--set", "GOAL=4", "--format", "csv")
    bad, good = csv.DictReader(io.StringIO(out))
    assert (code, bad["start_value"], good["start_exact"]) == (2, "", "1/2")
    assert bad["error"] == "`p` must lie in (0, 1), but is 0"
    assert "--over p" in err and "1 of 2 points failed" in err


def test_json_has_the_numbers_of_solve(run):
    _, out, _ = run(INVEST, "--over", "gamma=0.9", "--state", "A", "--format", "json")
    (point,) = json.loads(out)["points"]
    assert point["start_value"] == {"value": 4.5, "exact": "9/2"}
    assert point["states"][0]["q"]["gamble"] == {"value": 3.2, "exact": "16/5"}


def test_a_name_like_a_column_and_text_like_a_formula_stay_apart(run, tmp_path):
    (spec := tmp_path / "s.mdp").write_text(
        'const mode = "a"\ndiscount 0\naction go { reward -len(mode) / 2, end }'
    )
    _, out, _ = run(spec, "--over", "mode==1+1+1", "--format", "csv")
    (row,) = csv.DictReader(io.StringIO(out))
    assert (row["set_mode"], row["mode"], row["start_exact"]) == ("'=1+1+1", "exact", "-3")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--over", "gama=1"], "did you mean `gamma`"),
        (["--over", "gamma=1", "--set", "gamma=0"], "both set and swept"),
        (["--over", "gamma=1", "--over", "gamma=0"], "twice"),
        (["--over", "gamma=1", "--policy", "mostly"], "mostly_invest"),
        (["--over", "gamma=1", "-o", "out.xlsx"], ".csv"),
        (["--over", "gamma=1", "--journal", INVEST], "not the journal"),
    ],
)
def test_mistakes_are_refused_before_any_solve(run, arguments, message):
    code, out, err = run(INVEST, *arguments)
    assert (code, out) == (2, "") and message in err


def test_an_interrupted_sweep_resumes(tmp_path):
    journal, over, seen = tmp_path / "journal", {"gamma": "0..1@11"}, []

    def interrupt(point):
        seen.append(point)
        if len(seen) == 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        mdpc.sweep(INVEST, over, states="all", journal=journal, workers=1, on_point=interrupt)
    journal.write_bytes(journal.read_bytes()[:-20])
    whole = mdpc.sweep(INVEST, over, states="all", workers=1)
    for known in 3, 11:
        result = mdpc.sweep(INVEST, over, states="all", journal=journal, workers=1)
        assert sum(point.was_journalled for point in result) == known
        assert [point.result for point in result] == [point.result for point in whole]


def test_a_journal_is_not_used_for_anything_else(tmp_path):
    spec, text = (
        tmp_path / "s.mdp",
        "param p = 1\nconst K = 1\ndiscount 0\naction go { reward p * K }",
    )
    options = {"journal": tmp_path / "journal", "workers": 1}
    spec.write_text(text)
    assert mdpc.sweep(spec, {"p": [2]}, **options)[0].start_value == 2
    assert mdpc.sweep(spec, {"p": [2]}, {"K": 3}, **options)[0].start_value == 6
    assert mdpc.sweep(spec, {"p": [2]}, discount=0.5, **options)[0].start_value == 4
    assert mdpc.sweep(spec, {"p": [2]}, mode="numeric", **options)[0].solved.mode == "numeric"
    spec.write_text(text.replace("K = 1", "K = 5"))
    assert mdpc.sweep(spec, {"p": [2]}, **options)[0].start_value == 10
