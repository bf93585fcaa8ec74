"""`mdpc verify` reads what the other commands write, and its exit code is its verdict."""

import csv
import json

import numpy as np
import pytest

from mdpc.cli import main
from tests.conftest import REPOSITORY


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(line):
        command, spec, *rest = line.split()
        code = main([command, str(REPOSITORY / "specs" / f"{spec}.mdp"), *rest])
        return code, "".join(capsys.readouterr())

    return call


@pytest.mark.parametrize("form", ["csv", "json"])
@pytest.mark.parametrize(
    "spec", ["invest", "inventory", pytest.param("tandem_queue", marks=pytest.mark.slow)]
)
def test_it_reads_what_solve_writes(run, tmp_path, spec, form):
    (tmp_path / f"out.{form}").write_text(
        run(f"solve {spec} --numeric --format {form}")[1], "utf-8"
    )
    for flag in ("--q", "--v", "--policy"):
        assert run(f"verify {spec} {flag} out.{form}")[0] == 0, flag


def test_it_reads_a_later_step(run, tmp_path):
    (tmp_path / "q.csv").write_text(run("solve inventory --step 2 --format csv")[1])
    code, text = run("verify inventory --q q.csv")
    assert (code, "only step 2" in text) == (0, True)


def test_it_reads_what_learn_writes(run):
    schedule = "--learning-rate 0.01 --decay 0 --steps 60000"
    run(f"learn invest --agent q-learning {schedule} --output q.csv")
    assert run("verify invest --q q.csv --learning-rate 0.01")[0] == 0
    assert run("verify invest --q q.csv")[0] == 1
    assert run("verify invest --q q.csv --learning-rate 0.9")[0] == 3


def test_json_and_csv(run, tmp_path):
    (tmp_path / "q.csv").write_text(run("solve invest --discount 0.5 --format csv")[1])
    code, text = run("verify invest --q q.csv --format json")
    verdict = json.loads(text)
    assert (code, verdict["verdict"], verdict["max_error"], verdict["regret"]) == (
        1,
        "fail",
        2,
        1.5,
    )
    assert verdict["diagnoses"][0]["id"] == "wrong-discount"
    rows = list(csv.DictReader(run("verify invest --q q.csv --format csv")[1].splitlines()))
    assert (rows[0]["verdict"], rows[0]["diagnosis"]) == ("fail", "wrong-discount")


def test_several_runs_and_visits(run):
    for name, gamble in zip("abcd", (3.0, 3.3, 3.1, 3.35), strict=True):
        np.save(name, [[3, 4.5, gamble, 0], [0, 0, 0, 5]])
    np.save("n", np.full((2, 4), 500))
    assert run("verify invest --q a.npy b.npy c.npy --q d.npy")[0] == 0
    assert run("verify invest --q a.npy --visits n.npy")[0] == 0


def test_bad_input(run):
    assert run("verify invest --q absent.csv") == (
        2,
        "error: cannot read absent.csv: No such file or directory\n",
    )
    assert run("verify invest --policy nobody")[0] == 2
