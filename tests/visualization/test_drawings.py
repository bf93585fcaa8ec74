"""Pictures show the right numbers, and keep users' text as it is."""

import shutil
import subprocess
import sys
import warnings
from itertools import combinations
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import mdpc
from mdpc.cli import main

matplotlib = pytest.importorskip("matplotlib")
SPECS = Path(__file__).parents[2] / "specs"
needs_graphviz = pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
ODD = """discount 0.5
action say(w in ["</td><b>", "$x^$", "a\\\\N\\"&", "_u"]) { reward len(w) }"""


def load(name, **settings):
    return mdpc.load(SPECS / f"{name}.mdp", settings)


def svg_texts(diagram):
    root = ElementTree.fromstring(diagram.render("svg"))
    return [node.text.strip() for node in root.iter("{http://www.w3.org/2000/svg}text")]


def cell_texts(axes):
    return {text.get_position()[::-1]: text.get_text() for text in axes.texts}


def line(axes, label):
    (found,) = [x for x in axes.lines if x.get_label() == label]
    return np.asarray(found.get_xdata(), float), np.asarray(found.get_ydata(), float)


def assert_no_text_overlaps(plot):
    plot.draw_without_rendering()
    texts = [*plot.texts]
    for axes in plot.axes:
        texts += [*axes.texts, axes.title, axes.xaxis.label, axes.yaxis.label]
        texts += axes.get_legend().get_texts() if axes.get_legend() else []
    boxes = [(x, x.get_window_extent()) for x in texts if x.get_text() and "\n" not in x.get_text()]
    for text, box in boxes:
        assert plot.bbox.contains(*box.min) and plot.bbox.contains(*box.max), text
    for (first, one), (second, other) in combinations(boxes, 2):
        assert not one.padded(-1).overlaps(other), (first, second)


@pytest.mark.slow
@needs_graphviz
@pytest.mark.parametrize("spec", sorted(SPECS.glob("*.mdp")), ids=lambda path: path.stem)
def test_every_shipped_spec_has_a_clean_picture(spec, tmp_path):
    picture = mdpc.show(mdpc.load(spec), tmp_path / "picture.png")
    assert (tmp_path / "picture.png").read_bytes().startswith(b"\x89PNG")
    if hasattr(picture, "savefig"):
        assert_no_text_overlaps(picture)


@needs_graphviz
def test_the_graph_has_probabilities_rewards_and_the_best_action():
    texts = svg_texts(mdpc.show(load("invest_zh")))
    assert {"甲", "★ 投入", "兑现", "Q = 3.2", "0.2, r = −2", "0.8", "r = 3"} <= set(texts)
    assert "★ 兑现" in svg_texts(mdpc.show(load("invest_zh", γ=0.5)))
    mixed = svg_texts(mdpc.show(load("invest"), policy="mostly_invest"))
    assert {"V = 4.2", "π = 0.8", "cash_out", "gamble"} <= set(mixed)


@needs_graphviz
def test_a_neighbourhood_shows_the_values_of_the_next_step():
    model = load("inventory")
    texts = svg_texts(mdpc.show(model, state="stock=3", step=2))
    assert texts.count("V = 0") == 3 and "V = 5" in texts
    assert "V = 0" in svg_texts(mdpc.show(model, state="stock=3", step=3))


@needs_graphviz
def test_names_stay_text_in_a_graph_and_in_a_plot():
    model = mdpc.parse(ODD)
    texts = [text.removeprefix("★ ") for text in svg_texts(mdpc.show(model))]
    assert set(model.actions) <= set(texts)
    plot = mdpc.show(model, kind="q")
    assert plot.render("png")
    assert [x.get_text() for x in plot.axes[0].get_legend().get_texts()] == ["V", *model.actions]


def test_the_heat_map_is_that_of_sutton_and_barto():
    axes = mdpc.show(load("gridworld")).axes[0]
    texts = cell_texts(axes)
    assert [texts[0, column] for column in range(5)] == ["22.0", "24.4", "22.0", "19.4", "17.5"]
    (quiver,) = [x for x in axes.collections if isinstance(x, matplotlib.quiver.Quiver)]
    steps = zip(
        np.round(quiver.Y), np.round(quiver.X), np.sign(quiver.V), np.sign(quiver.U), strict=True
    )
    assert {(down, along) for *cell, down, along in steps if cell == [1, 0]} == {(-1, 0), (0, 1)}


def test_other_variables_are_held_and_the_first_axis_goes_across():
    model = mdpc.parse(
        "discount 0\nvar a in 1..3\nvar b in 0..3\nvar c in 0..1\n"
        "action go { reward 100 * c + 10 * b + a }"
    )
    axes = mdpc.show(model, axes="a,b", state="a=1,b=0,c=1").axes[0]
    assert cell_texts(axes)[0, 0] == "131" and cell_texts(axes)[3, 2] == "103"
    assert [x.get_text() for x in axes.get_yticklabels()] == list("0123")
    assert list(axes.get_yticks()) == [3, 2, 1, 0]


@pytest.mark.filterwarnings("ignore::mdpc.SpecWarning")
def test_numbered_states_fold_into_a_grid():
    ours = mdpc.show(load("frozen_lake"))
    theirs = mdpc.show(mdpc.load("gym:FrozenLake-v1", discount=0.99), axes="4x4")
    assert cell_texts(ours.axes[0]) == cell_texts(theirs.axes[0])


def test_curves_show_values_and_ties():
    values, policy = mdpc.show(load("gambler")).axes
    assert line(values, "V")[1][[25, 50, 75]] == pytest.approx([0.16, 0.4, 0.64])
    dots = np.concatenate([line(policy, "policy"), line(policy, "as good")], axis=1)
    assert set(dots[1][dots[0] == 64]) == {11, 14, 36}


def test_q_against_a_parameter_marks_the_exact_breakpoint():
    plot = mdpc.show(load("invest"), symbolic="gamma")
    gamma, q = line(plot.axes[0], "gamble")
    np.testing.assert_allclose(q, 4 * gamma - 0.4, atol=1e-12)
    assert {"γ = 3/5", "best: cash_out", "best: invest"} == {
        x.get_text() for x in plot.axes[0].texts
    }
    assert_no_text_overlaps(plot)


def test_an_error_map_shows_the_one_wrong_entry():
    model = load("gridworld")
    table = mdpc.solve(model).Q.to_numpy()
    table[7, 1] += 9
    texts = cell_texts(mdpc.show(mdpc.verify(model, q=table)).axes[0])
    assert texts.pop((1, 2)) == "9" and set(texts.values()) == {"0"}


@pytest.mark.slow
@pytest.mark.parametrize(("agent", "optimal"), [("mc-control", 0), ("q-learning", 2)])
def test_only_an_optimal_seed_is_drawn_on_the_optimum(agent, optimal):
    plot = mdpc.show(mdpc.learn(load("cliff_walking"), agent=agent, steps=60_000, seeds=2))
    assert f"optimal in {optimal} of 2 seeds" in plot.get_suptitle()
    regret = plot.axes[0]
    *seeds, optimum = (curve.get_ydata()[-1] for curve in regret.lines)
    assert sum(abs(x - optimum) < np.ptp(regret.get_ylim()) / 10 for x in seeds) == optimal


def test_learning_curves_and_sweeps_draw_their_numbers():
    run = mdpc.learn(load("invest"), steps=2000, seeds=2)
    estimate = mdpc.show(run).axes[2]
    assert set(line(estimate, "exact")[1]) == {4.5}
    assert line(estimate, "estimate")[1][-1] == pytest.approx(run.final.start_estimate)
    swept = mdpc.sweep(load("invest"), {"gamma": "1,0,0.5"}, states=["A"], workers=1)
    np.testing.assert_equal(
        line(mdpc.show(swept).axes[0], "Q(A, invest)"), [[0, 0.5, 1], [0, 2.5, 5]]
    )


def test_chinese_names_find_a_font():
    if not (shutil.which("fc-list") and subprocess.check_output(["fc-list", ":lang=zh"])):
        pytest.skip("needs a Chinese font")
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        mdpc.show(load("invest_zh"), kind="q").draw_without_rendering()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-o", "x.jpg"], ".png"),
        (["-o", "x.dot", "--kind", "curves"], "cannot hold"),
        (["-o", "x.svg", "--kind", "heatmap"], "two variables"),
        (["-o", "x.svg", "--state", "C"], "not a state"),
        (["-o", "x.svg", "--axes", "x"], "no variable `x`"),
        (["-o", "x.svg", "--depth", "0"], "at least 1"),
        (["-o", "missing/x.dot"], "cannot write"),
    ],
)
def test_bad_requests_write_nothing(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["show", str(SPECS / "invest.mdp"), *arguments]) == 2
    assert message in capsys.readouterr().err and not list(tmp_path.iterdir())


def test_what_is_missing_is_named(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    for spec, output, code, message in (
        ("invest", "x.svg", 2, "install graphviz"),
        ("forest", "x.svg", 2, "mdpc[plot]"),
        ("forest", "x.html", 0, "mdpc[plot]"),
        ("invest", "x.dot", 0, ""),
    ):
        assert main(["show", str(SPECS / f"{spec}.mdp"), "-o", output]) == code
        assert message in capsys.readouterr().err
        assert (tmp_path / output).exists() == (code == 0)


TRAP = """discount 1
start T
state T {
  action leave { reward 4, end }
  action trap { goto H }
}
state H { action burn { cost 1 } }"""


def test_a_pole_does_not_flatten_the_differences():
    low, high = mdpc.show(mdpc.parse(TRAP), symbolic="gamma").axes[1].get_ylim()
    assert -50 < low < -4 < 0 < high


def test_infinite_errors_leave_the_steps_on_their_axis():
    run = mdpc.learn(mdpc.parse(TRAP), steps=1000, seeds=1, max_steps=5, epsilon=1)
    assert run.final.max_error == np.inf
    assert all(axes.get_xlim()[1] >= 1000 for axes in mdpc.show(run).axes)
