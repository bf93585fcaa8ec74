"""Displays, data frames and the tutorial."""

import pickle
import re
import shutil
from fractions import Fraction
from pathlib import Path

import pytest

import mdpc
from mdpc.explanation.bellman import BellmanSystem, Extremum
from mdpc.explanation.html import HtmlPrinter
from mdpc.explanation.typesetting import TextPrinter

pytest.importorskip("pandas")
REPOSITORY = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def invest():
    return mdpc.load(REPOSITORY / "specs" / "invest.mdp")


def words(subject):
    return " ".join(
        re.sub(r"<style>.*?</style>|<[^>]*>", " ", subject._repr_html_(), flags=re.S).split()
    )


def test_results_display_themselves(invest):
    assert "V (B) = 5" in words(invest)
    assert "invest 4.5 ★ best" in words(mdpc.solve(invest))
    assert "3/5 &lt; γ ≤ 1 5γ invest" in words(mdpc.solve(invest, symbolic="gamma"))
    assert "✗ fail" in words(mdpc.verify(invest, policy="uniform"))
    assert "1 5 invest" in words(mdpc.sweep(invest, {"gamma": [0, 1]}, workers=1))


@pytest.mark.parametrize("name", ["recycling_robot", "inventory", "cliff_walking", "forest"])
def test_typeset_equations_read_as_the_plain_ones(name):
    model = mdpc.load(REPOSITORY / "specs" / f"{name}.mdp")
    bellman, step = BellmanSystem(model, None, True), model.objective.horizon and 0
    text, html = TextPrinter(bellman.names), HtmlPrinter(bellman.names)
    for state in model.states.values(range(model.state_count)):
        (equation,) = bellman.equations(state, "V", step)
        right = equation.sides[1]
        for part in right.parts if isinstance(right, Extremum) else [right]:
            typeset = re.sub("<[^>]*>", "", html(part))
            assert typeset == text(part).replace("V_", "V")


def test_a_solution_is_a_tidy_frame():
    model = mdpc.load(REPOSITORY / "specs" / "gambler.mdp", {"GOAL": 4})
    frame = mdpc.solve(model).to_dataframe()
    assert list(frame.capital) == [0, 1, 2, 2, 3, 4]
    assert list(frame.action.isna()) == [True, False, False, False, False, True]
    (row,) = frame[(frame.capital == 2) & frame.best].itertuples()
    assert (row.action, row.exact, row.v, row.chosen) == ("stake(2)", Fraction(2, 5), 0.4, True)
    numeric = mdpc.solve(model, mode="numeric").to_dataframe().dropna()
    assert (numeric.lower <= frame.exact.dropna()).all()


def test_other_results_are_frames_too(invest):
    outcomes = invest.to_dataframe()
    gamble = outcomes[outcomes.action == "gamble"]
    assert sorted(zip(gamble.probability, gamble.reward, strict=True)) == [(0.2, -2), (0.8, 0)]
    assert str(mdpc.solve(invest, symbolic="gamma").to_dataframe().exact[1]) == "5*gamma"
    assert list(mdpc.evaluate(invest, "mostly_invest").to_dataframe().probability) == [
        0.2,
        0.8,
        0,
        1,
    ]
    verdict = mdpc.verify(invest, v={"A": 4, "B": 5})
    assert list(verdict.to_dataframe().error) == [-0.5, 0]
    assert pickle.loads(pickle.dumps(verdict)) == verdict
    swept = mdpc.sweep(invest, {"gamma": [0, 1]}, workers=1).to_dataframe()
    assert list(swept.start_value) == [3, 5]


def test_verify_reads_a_solutions_frame(invest):
    assert mdpc.verify(invest, q=mdpc.solve(invest).to_dataframe())


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_the_tutorial_runs(tmp_path):
    nbclient, nbformat = map(pytest.importorskip, ("nbclient", "nbformat"))
    pytest.importorskip("torch")
    notebook = nbformat.read(REPOSITORY / "docs" / "tutorial.ipynb", as_version=4)
    nbclient.execute(notebook, cwd=str(tmp_path), timeout=600)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert [output for output in outputs if output.get("name") == "stderr"] == []
    assert sum("<img" in output.get("data", {}).get("text/html", "") for output in outputs) >= 8
