import csv
import io
import json
import re
import subprocess
import sys
from fractions import Fraction

import pytest
from rich.cells import cell_len

import mdpc

pytestmark = pytest.mark.usefixtures("in_repository")


def solved(command, *arguments):
    ran = command("solve", *arguments, "--format", "json")
    assert ran.code == 0, ran.err
    return json.loads(ran.out, parse_constant=pytest.fail)


def test_the_table_is_for_people(command):
    out = command("solve", "specs/invest.mdp").out
    assert re.search(r"cash_out +3 .*\n +invest +4\.5 .*← best\n +gamble +3\.2 ", out)
    assert "14/17 ≈ 0.823529" in command("solve", "specs/frozen_lake.mdp", "--discount", 1).out


def test_chinese_names_line_up(command):
    rows = command("solve", "specs/invest_zh.mdp").out.splitlines()[3:8]
    q_column = {cell_len(re.match(r".*(action|兑现|投入|冒险|收取) +", row)[0]) for row in rows}
    assert len(q_column) == 1


def test_a_grid_gets_arrows(command):
    out = command("solve", "specs/cliff_walking.mdp").out
    assert re.search(r"2( +→){11} +↓\n +3 +↑( +·){10} +■", out)


def test_up_is_up_when_y_grows_upwards(command, tmp_path):
    (tmp_path / "room.mdp").write_text(
        "var x in 0..1\nvar y in 0..1\ndiscount 1\nterminal x == 1 and y == 1\n"
        "action up { cost 1, y' = min(y + 1, 1) }\naction right { cost 2, x' = min(x + 1, 1) }\n"
    )
    assert re.search(r"1 +→ +■\n +0 +↑→ +↑", command("solve", tmp_path / "room.mdp").out)


def test_a_large_model_gets_a_summary(command):
    out = command("solve", "specs/tandem_queue.mdp", "--set", "SIZE=60").out
    assert "3,711 more states" in out
    assert len(out.splitlines()) < 35


def test_json_follows_the_contract(command):
    result = solved(command, "specs/invest.mdp")
    assert (result["mode"], result["state_count"]) == ("exact", 2)
    assert result["start_value"] == {"value": 4.5, "exact": "9/2"}
    first = result["states"][0]
    assert (first["state"], first["index"], first["policy"]) == ("A", 0, "invest")
    assert first["best"] == ["invest"]
    assert first["q"]["gamble"] == {"value": 3.2, "exact": "16/5"}


def test_numeric_json_has_bounds(command):
    gamble = solved(command, "specs/invest.mdp", "--numeric")["states"][0]["q"]["gamble"]
    assert gamble["lower"] <= Fraction(16, 5) <= gamble["upper"] < gamble["lower"] + 5e-6


@pytest.mark.parametrize("mode", ["--exact", "--numeric"])
def test_infinity_is_a_string_and_shows_its_loop(command, mode):
    result = solved(command, "tests/cases/paying_loop.mdp", mode)
    assert result["start_value"]["value"] == "inf"
    assert "A –farm→ A" in result["notes"][0]


def test_csv_has_a_row_per_choice_and_per_terminal_state(command):
    out = command("solve", "specs/frozen_lake.mdp", "--format", "csv").out
    rows = list(csv.DictReader(io.StringIO(out)))
    solution = mdpc.solve(mdpc.load("specs/frozen_lake.mdp"))
    assert len(rows) == 11 * 4 + 5
    found = {(x["state"], x["action"]): Fraction(x["exact"]) for x in rows if x["action"]}
    assert found == dict(solution.Q.items())


def test_costs_are_reported_with_their_sign_flipped(command):
    result = solved(command, "specs/tandem_queue.mdp", "--numeric", "--summary")
    assert result["objective"] == "cost"
    assert 2244 < result["start_value"]["lower"] < result["start_value"]["upper"] < 2245
    assert "states" not in result


def test_a_step_of_the_horizon(command):
    # Puterman, Markov Decision Processes, section 4.6.1.
    last = solved(command, "specs/inventory.mdp", "--step", 2)["states"]
    assert [state["v"]["value"] for state in last] == [0, 5, 6, 5]


@pytest.mark.parametrize("form", ["csv", "json"])
def test_every_step_reads_back_as_the_optimal_policy(command, tmp_path, form):
    path = tmp_path / f"policy.{form}"
    path.write_text(command("solve", "specs/inventory.mdp", "--all", "--format", form).out)
    result = solved(command, "specs/inventory.mdp", "--policy", path)
    assert result["states"][0]["v"]["exact"] == "67/16"


@pytest.mark.parametrize("judged", ["--q", "--v", "--policy"])
@pytest.mark.parametrize("form", ["csv", "json"])
@pytest.mark.parametrize("spec", ["inventory", "frozen_lake", "tandem_queue"])
def test_whatever_solve_writes_verify_reads(command, tmp_path, spec, form, judged):
    path = tmp_path / f"solution.{form}"
    path.write_text(command("solve", f"specs/{spec}.mdp", "--numeric", "--format", form).out)
    ran = command("verify", f"specs/{spec}.mdp", judged, path)
    assert ran.code == 0, ran.out + ran.err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["nowhere.mdp"], "nowhere.mdp"),
        (["specs/invest.mdp", "--set", "gama=1"], "gamma"),
        (["specs/invest.mdp", "--set", "gamma"], "NAME=VALUE"),
        (["specs/invest.mdp", "--set", "gamma=0", "--set", "gamma=1"], "two values"),
        (["specs/invest.mdp", "--policy", "mostly"], "mostly_invest"),
        (["specs/invest.mdp", "--tolerance", "0"], "positive"),
        (["specs/invest.mdp", "--tolerance", "nan"], "positive"),
        (["specs/invest.mdp", "--step", "1"], "no horizon"),
        (["specs/inventory.mdp", "--step", "4"], "0..3"),
    ],
)
def test_bad_input_names_its_cause(command, arguments, cause):
    code, out, err = command("solve", *arguments)
    assert (code, out) == (2, "")
    assert cause in err


def test_a_tolerance_out_of_reach_exits_3(command, tmp_path):
    (tmp_path / "root.mdp").write_text("discount 0.9\nstate A { action a { reward sqrt(2) } }")
    code, out, err = command("solve", tmp_path / "root.mdp", "--tolerance", "1e-20")
    assert (code, out) == (3, "")
    assert "could not be proved" in err
    assert command("solve", tmp_path / "root.mdp", "--exact").code == 2


def test_a_small_spec_loads_nothing_heavy():
    code = (
        "import sys, mdpc.cli; mdpc.cli.main(['solve', 'specs/invest.mdp']);"
        "print({'numba', 'llvmlite', 'scipy', 'sympy', 'networkx', 'rich'} & set(sys.modules))"
    )
    ran = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert ran.stdout.endswith("set()\n")


def test_a_closed_pipe_is_quiet():
    arguments = ["solve", "specs/tandem_queue.mdp", "--set", "SIZE=14", "--format", "json"]
    with subprocess.Popen(
        [sys.executable, "-m", "mdpc", *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
