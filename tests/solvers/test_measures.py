"""Measures, and what each command makes of a model with requirements."""

import csv
import json
import warnings
from fractions import Fraction

import numpy as np
import pytest

import mdpc
from mdpc.cli import main
from mdpc.explore.build import build_model

FUEL = "specs/fuel_budget.mdp"
# A crash ends the episode, so the geometric series give every total in closed form.
RACE = """discount 1/2
param LIMIT = 1/10
measure crashes, wear
measure laps discount 1
var lap in 0..2
start lap = 0
action push {
  reward 2, laps += 1
  n ~ uniform(1..3)
  wear += n / 7
  1/4: crashes += 1, end
  otherwise: lap' = (lap + 1) % 3
}
action cruise { reward 1, laps += 1, 1/10: end, otherwise: stay }
"""
CAREFUL = RACE + "require total(crashes) <= LIMIT\n"


def run(capsys, *arguments):
    code = main(list(map(str, arguments)))
    return code, *capsys.readouterr()


@pytest.fixture
def careful(tmp_path):
    (path := tmp_path / "careful.mdp").write_text(CAREFUL)
    return path


@pytest.mark.parametrize("mode", ["exact", "numeric"])
def test_one_solve_gives_every_total(mode):
    solution = mdpc.solve(mdpc.parse(RACE), mode=mode)
    assert solution.measures == pytest.approx({"crashes": 2 / 5, "wear": 16 / 35, "laps": 4})
    assert solution.prices == {}


def test_totals_with_a_horizon_count_from_the_step():
    model = mdpc.parse(RACE, horizon=2)
    laps = [mdpc.solve(model, step=step).measures["laps"] for step in range(3)]
    assert laps == [Fraction(7, 4), 1, 0]


def test_both_emitters_find_the_same_amounts():
    program = mdpc.parse(RACE).origin.program
    for emitter in ("python", "native"):
        measures = build_model(program, emitter).measures
        assert list(map(str, measures["wear"].amount.exact)) == ["2/7", "0"] * 3
        assert list(map(str, measures["crashes"].amount.exact)) == ["1/4", "0"] * 3


def test_no_word_is_reserved():
    model = mdpc.parse(
        """discount 0
        const require = 2
        def total(measure) = measure + require
        measure cost, end
        action measure { cost += total(1), end += 1, cost 5, end }"""
    )
    solution = mdpc.solve(model)
    assert (solution.start_value, solution.measures) == (-5, {"cost": 3, "end": 1})


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("action x { waer += 1 }", "did you mean `wear`"),
        ("action x { lap += 1 }", "type `lap' = lap' "),
        ("action x { reward += 1 }", "type `reward …`"),
        ("action x { reward wear }", "`wear` is a measure"),
        ("action x { reward total(wear) }", "only in a claim"),
        ("action x { wear += 1 / (2 - lap) }", "in state lap=2, action x"),
        ("measure lap", "declared twice"),
        ("measure x discount 2", r"must lie in \[0, 1\]"),
        ("require total(laps) <= 1", "a discount of its own"),
        ("require total(wear) < 1", "cannot use `<`"),
        ("require total(wear) + total(crashes) <= 1", "declare a measure for that sum"),
        ("require total(wear) <= lap", "cannot depend on the state"),
        ("require total(wear) <= 1\nrequire 2 >= total(wear)", "required twice"),
    ],
)
def test_mistakes_are_named(line, message):
    with pytest.raises(mdpc.SpecError, match=message):
        mdpc.parse(RACE + line)


def test_a_requirement_goes_with_step():
    model = mdpc.parse(
        """horizon 3
        measure m
        action a { reward step + 1, m += 1 }
        action b { stay }
        require total(m) <= 3/2"""
    )
    solution = mdpc.solve(model)
    assert (solution.start_value, solution.measures, solution.prices) == (4, {"m": 1.5}, {"m": 2})
    assert solution.at_step(1).policy["start"] == {"a": 0.5, "b": 0.5}
    assert solution.at_step(1).best["start"] == {"a", "b"}
    assert mdpc.solve(model, step=2).measures == {"m": 1}
    assert mdpc.solve(model, frontier="m").vertices == [(0, 0), (1, 3), (2, 5), (3, 6)]


def test_json_has_measures_prices_and_a_policy_that_reads_back(capsys, tmp_path):
    _, text, _ = run(capsys, "solve", FUEL, "--format", "json")
    data = json.loads(text)
    assert (data["measures"]["fuel"]["exact"], data["prices"]["fuel"]["exact"]) == ("5/2", "2/3")
    assert data["states"][0]["policy"] == {"fast": 0.25, "slow": 0.75}
    for form in ("json", "csv"):
        (path := tmp_path / f"policy.{form}").write_text(
            run(capsys, "solve", FUEL, "--format", form)[1]
        )
        assert mdpc.evaluate(FUEL, path).measures == {"fuel": 2.5}


def test_exit_codes(capsys, careful):
    code, _, errors = run(capsys, "solve", careful, "--set", "LIMIT=-1")
    assert code == 1 and "the least that total(crashes) can be is 0" in errors
    assert run(capsys, "solve", careful, "--frontier", "crash")[0] == 2
    assert run(capsys, "solve", careful, "--frontier", "wear", "--policy", "uniform")[0] == 2


def test_a_sweep_of_the_bound(capsys, careful, tmp_path):
    path = tmp_path / "out.csv"
    code, _, _ = run(capsys, "sweep", careful, "--over", "LIMIT=-0.1..0.5:0.1", "-o", path)
    rows = list(csv.DictReader(path.read_text().splitlines()))
    assert code == 1 and "no policy meets" in rows[0]["error"]
    assert [float(row["total_crashes"]) for row in rows[1:]] == [0, 0.1, 0.2, 0.3, 0.4, 0.4]
    for point in mdpc.sweep(careful, {"discount": [0.1, 0.2, 0.3]}):
        alone = mdpc.solve(mdpc.load(careful, discount=point.settings["discount"]))
        assert (point.measures, point.prices) == (alone.measures, alone.prices)


@pytest.mark.parametrize("flat", [False, True])
@pytest.mark.parametrize("suffix", [".mdp", ".npz"])
def test_conversion_keeps_measures_and_requirements(careful, tmp_path, suffix, flat):
    with warnings.catch_warnings(action="ignore"):
        mdpc.save(careful, path := tmp_path / f"copy{suffix}", flat=flat)
    before, after = mdpc.solve(careful), mdpc.solve(path)
    assert (after.start_value, after.measures) == (before.start_value, before.measures)


def test_prism_gets_reward_structures(careful, tmp_path):
    with pytest.warns(mdpc.SpecWarning) as notes:
        mdpc.save(careful, path := tmp_path / "copy.prism")
    assert 'multi(R{"reward"}max=? [ C ], R{"crashes"}<=0.1 [ C ])' in str(notes[-1].message)
    most = mdpc.solve(mdpc.load(path, property='R{"wear"}max=? [ F "done" ]'))
    assert most.start_value == Fraction(16, 35)


def test_info_has_the_amounts_of_the_step_that_happened():
    env, seen = mdpc.make_env(mdpc.parse(RACE)), set()
    env.reset(seed=0)
    for _ in range(200):
        _, _, ended, _, info = env.step(0)
        assert info["crashes"] == ended and info["laps"] == 1
        seen.add(info["wear"])
        if ended:
            env.reset()
    assert seen == {1 / 7, 2 / 7, 3 / 7}


@pytest.mark.parametrize("autoreset", ["NextStep", "SameStep"])
def test_vector_info_marks_the_copies_that_stepped(autoreset):
    envs = mdpc.make_vector_env(mdpc.parse(RACE), 50, autoreset_mode=autoreset)
    envs.reset(seed=0)
    _, _, ended, _, info = envs.step(np.zeros(50, int))
    assert ended.any() and (info.get("final_info", info)["crashes"] == ended).all()
    if autoreset == "NextStep":
        info = envs.step(np.zeros(50, int))[-1]
    assert (info["_laps"] == ~ended).all() and (info["laps"] == ~ended).all()


def test_simulate_reports_each_measure(careful):
    result, exact = mdpc.simulate(careful, episodes=4000), mdpc.solve(careful).measures
    for name, measure in result.measures.items():
        low, high = measure.interval
        assert measure.expected_return == pytest.approx(exact[name], rel=1e-3)
        assert abs(measure.mean_return - exact[name]) < high - low
    assert (result.measures["laps"].returns == result.lengths).all()


def test_the_report_has_the_measures_and_no_optimality_equation():
    html = mdpc.show(FUEL, kind="report").html
    assert "Measures" in html and "price" in html and ">min<" not in html


@pytest.mark.parametrize(
    "job",
    [
        mdpc.explain,
        mdpc.equations,
        mdpc.learn,
        mdpc.value_iteration,
        mdpc.policy_iteration,
        mdpc.to_arrays,
        mdpc.to_networkx,
        lambda model: mdpc.solve(model, symbolic="LIMIT"),
        lambda model: mdpc.solve(model, entropy=1),
        lambda model: mdpc.evaluate(model, "epsilon-greedy=0.1"),
        lambda model: mdpc.verify(model, q=np.zeros((3, 2))),
        lambda model: mdpc.check(model, "V(start) > 0 for all LIMIT"),
    ],
)
def test_what_would_ignore_a_requirement_refuses_it(job):
    with pytest.raises(mdpc.SpecError, match="`require`"):
        job(mdpc.parse(CAREFUL))


def test_claims():
    model = mdpc.parse(CAREFUL)
    assert mdpc.check(model, "total(crashes) == 1/5 with LIMIT = 1/5")[0].holds
    assert mdpc.check(model, "total(crashes) <= 1/10 under uniform")[0].verdict == "fails"
    with pytest.raises(mdpc.SpecError, match="no closed form"):
        mdpc.check(mdpc.parse(RACE), "total(wear) > 0 for all LIMIT")
