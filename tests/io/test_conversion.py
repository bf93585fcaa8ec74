"""Models survive each format, as judged by mdpc on the way back, by Storm and by NetworkX."""

import re
import warnings
from collections import Counter
from fractions import Fraction
from pathlib import Path

import networkx
import numpy as np
import pytest

import mdpc
from mdpc.base import limits
from mdpc.cli import main
from tests.conftest import SMALL_SPECS

ROOT = Path(__file__).parents[2]
CASES = [
    ROOT / "tests" / "cases" / f"{name}.mdp"
    for name in (
        "goal_pays_once",
        "negative_rewards",
        "tied_loop",
        "two_rewards_one_successor",
        "improper_first_policy",
        "decimal_guard",
    )
]
HARD = {
    "final": """
        discount 9/10
        horizon 3
        minimize cost
        final reward x - 7/3
        var x in -1..2
        var init[2] in bool
        start { x' ~ {0: 1/3, 1: 2/3}, init' = [true, false] }
        terminal x == 2
        action module when x > 0 { cost 1e-12, x' = x - 1, init'[1] = true }
        action up(by in -1..1) when x + by >= -1 {
          0.3: x' = x + by, cost ~ uniform_real(0, 3), cost ~ normal(1, 2)
          0.1: end, cost ~ normal(1, 2), cost ~ normal(0, 1)
          otherwise: cost 12345678901
        }
        policy mixed { otherwise: uniform }
    """,
    "average": """
        average reward
        state A { action go { reward 1, goto B } }
        state B { action idle { reward 3/2 }, action go { reward 4, goto A } }
    """,
    "costs": "discount 1\nstart A\nstate A { action wait { cost 1 }, action go { cost 3, end } }",
    "idle": "discount 1\nminimize cost\nstate A { action w { stay }, action go { cost 3, end } }",
    "mixed": """
        discount 0.95
        start A
        state A { action a { cost 10, goto B }, action b { cost 11 } }
        state B { action a { reward 1, goto A } }
    """,
    "stuck": "discount 1\nterminal state A\nstart A",
}
LARGER = ("gambler", "tandem_queue")
MODELS = pytest.mark.parametrize(
    "source",
    [
        pytest.param(x, id=Path(x).stem, marks=[pytest.mark.slow] * (Path(x).stem in LARGER))
        for x in [*SMALL_SPECS, *CASES, *HARD]
    ],
)
pytestmark = pytest.mark.filterwarnings("ignore::mdpc.SpecWarning")


def build(source):
    if source in HARD:
        return mdpc.parse(HARD[source])
    # Soft values are never exact, and have their own round trip in test_soft.py.
    return mdpc.load(source, entropy=0 if source.stem == "bus_engine" else None)


def saved(model, path, **options):
    """What is said in saving it."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        mdpc.save(model, path, **options)
    return "\n".join(str(warning.message) for warning in caught)


def laws(model):
    """For each state in order, and each action number, the chance of every outcome."""
    rank = {position: rank for rank, position in enumerate(model.states.order.tolist())}
    found = {}
    for choice, position in enumerate(model.graph.owners().tolist()):
        law = found[rank[position], int(model.action_of_choice[choice])] = Counter()
        for chance, successor, reward, ended, noise in model.law.of(choice):
            law[rank[successor], reward, ended, float(noise.variance), noise.widths] += chance
    return found


def values(model, policy=None):
    solution = (
        mdpc.solve(model.fully_observed()) if policy is None else mdpc.evaluate(model, policy)
    )
    return solution.start_value, list((solution.whole or solution).V.values())


@MODELS
@pytest.mark.parametrize(("suffix", "flat"), [(".mdp", False), (".mdp", True), (".npz", False)])
def test_round_trip(source, suffix, flat, tmp_path):
    model = build(source)
    saved(model, tmp_path / f"model{suffix}", flat=flat)
    back = mdpc.load(tmp_path / f"model{suffix}")
    assert laws(back) == laws(model)
    for policy in None, *model.policies:
        assert values(back, policy) == values(model, policy)
    if not flat:
        assert (list(mdpc.solve(back.fully_observed()).V), back.actions) == (
            list(mdpc.solve(model.fully_observed()).V),
            model.actions,
        )


def storm_value(path):
    stormpy = pytest.importorskip("stormpy")
    with open(path) as file:
        asked = re.fullmatch("// The start value: (.*)\n", file.readline())[1]
    program = stormpy.parse_prism_program(str(path))
    (formula,) = stormpy.parse_properties(asked, program)
    chain = stormpy.build_model(program, [formula])
    return stormpy.model_checking(chain, formula)[chain.initial_states[0]]


@MODELS
def test_storm_agrees(source, tmp_path):
    model = build(source)
    model = model.fully_observed()
    notes = saved(model, tmp_path / "model.prism")
    expected = float(values(model)[0]) * (-1 if "sign flipped" in notes else 1)
    error = 1e-4 if model.requirements else 2e-6  # Storm's precision for multi(…), and otherwise
    assert storm_value(tmp_path / "model.prism") == pytest.approx(expected, rel=error, abs=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".mdp", ".npz"])
def test_an_irrational_model_with_a_vast_law_survives(suffix, tmp_path):
    model = mdpc.load(ROOT / "specs" / "car_rental.mdp")
    saved(model, tmp_path / f"model{suffix}")
    back = mdpc.load(tmp_path / f"model{suffix}")
    assert mdpc.solve(back).start_value == mdpc.solve(model).start_value
    some = np.array([0, 2000])
    assert all(map(np.array_equal, back.law.rows(some), model.law.rows(some)))


def test_settings_are_written_into_a_spec(tmp_path):
    text = """
        const PAY = (1 + 2) * (3)  # kept
        const NAME = "a"
        param p in [0, 1] = (0.5)
        average reward
        state A { action go { p: reward PAY * len(NAME), otherwise: stay } }"""
    model = mdpc.parse(text, {"PAY": "2 + 2", "NAME": "abc", "p": 0.25}, discount="1/2", horizon=2)
    assert saved(model, tmp_path / "model.mdp") == ""
    assert "# kept" in (tmp_path / "model.mdp").read_text()
    assert mdpc.solve(mdpc.load(tmp_path / "model.mdp")).start_value == Fraction(9, 2)


IRRATIONAL = "discount 1/2\nstate A { action go { exp(-1): reward 1, otherwise: stay } }"


@pytest.mark.parametrize("suffix", [".mdp", ".npz"])
def test_rounding_is_stated(suffix, tmp_path):
    assert "rounded" in saved(mdpc.parse(IRRATIONAL), tmp_path / f"m{suffix}", flat=True)
    back = mdpc.solve(mdpc.load(tmp_path / f"m{suffix}"), tolerance=1e-12)
    assert float(back.start_value) == pytest.approx(2 / np.e, rel=1e-11)


@pytest.mark.parametrize("source", ["final", SMALL_SPECS[2]], ids=["final", "lake"])
@pytest.mark.parametrize("suffix", [".mdp", ".npz"])
def test_short_fractions_survive_the_path_for_large_models(source, suffix, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "EXACTLY_LISTED_OUTCOMES", 0)
    model = build(source)
    assert "rounded" in saved(model, tmp_path / f"m{suffix}", flat=True)
    assert values(mdpc.load(tmp_path / f"m{suffix}"))[1] == pytest.approx(
        values(model)[1], rel=1e-12
    )


HIDDEN = """
    discount 1
    var x in 0..3
    start x = 0
    observe x / 2
    action go { x' = x + 1, if x == 1 { reward 1, end } }"""


def test_observations_and_states_left_by_an_end(tmp_path):
    model = mdpc.parse(HIDDEN)
    saved(model, tmp_path / "m.npz")
    env = mdpc.make_env(mdpc.load(tmp_path / "m.npz"), observation="vector")
    assert [env.reset()[0][0], env.step(0)[0][0], env.step(0)[0][0]] == [0, 0.5, 1]
    notes = saved(model, tmp_path / "m.mdp", flat=True)
    assert "`observe` is left out" in notes
    assert "an `end` stays in its state" in notes


LOOPING = """mdp
module m
  s : [0..1];
  [wait] s=0 -> true;
  [go] s=0 -> 0.5:(s'=1) + 0.5:true;
endmodule
rewards [go] true : 1; endrewards"""


def test_prism_meanings_are_kept_or_refused(tmp_path):
    model = mdpc.parse(LOOPING, property="Rmin=? [ F s=1 ]")
    saved(model, tmp_path / "m.npz")
    saved(model, tmp_path / "m.prism")
    assert mdpc.solve(mdpc.load(tmp_path / "m.npz")).start_value == 2
    assert storm_value(tmp_path / "m.prism") == pytest.approx(2)
    with pytest.raises(mdpc.SpecError, match="a spec cannot hold this property"):
        mdpc.save(model, tmp_path / "m.mdp")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.npz", "m.prism"]
    saved(mdpc.parse(LOOPING, property="P>=1 [ F s=1 ]"), tmp_path / "m.npz")
    assert mdpc.solve(mdpc.load(tmp_path / "m.npz")).verdict is False


@pytest.mark.parametrize("seed", range(3))
def test_random_floats_survive_every_format(seed, tmp_path):
    generator = np.random.default_rng(seed)
    P = generator.dirichlet(np.full(4 + 10 * seed, 0.3), size=(2, 4 + 10 * seed))
    model = mdpc.from_arrays(P, generator.normal(size=P.shape) - seed, 0.9, terminal=[1])
    expected = mdpc.solve(model, mode="numeric", tolerance=1e-10).start_value
    for suffix in ".mdp", ".npz":
        mdpc.save(model, tmp_path / f"m{suffix}")
        back = mdpc.solve(mdpc.load(tmp_path / f"m{suffix}"), mode="numeric", tolerance=1e-10)
        assert back.start_value == pytest.approx(expected, rel=1e-8)
    flip = -1 if "sign flipped" in saved(model, tmp_path / "m.prism") else 1
    assert flip * storm_value(tmp_path / "m.prism") == pytest.approx(expected, rel=2e-6)


def test_mdpc_reads_its_own_prism(tmp_path):
    saved(mdpc.load(SMALL_SPECS[2]), tmp_path / "m.prism")
    back = mdpc.load(tmp_path / "m.prism", property='Rmax=? [ F "done" ]')
    assert mdpc.solve(back).start_value == mdpc.solve(mdpc.load(SMALL_SPECS[2])).start_value


def test_graphs(tmp_path):
    model = mdpc.load(ROOT / "specs" / "invest.mdp")
    assert "leaves out named policies" in saved(model, tmp_path / "m.graphml")
    for graph in networkx.read_graphml(tmp_path / "m.graphml"), mdpc.to_networkx(model, exact=True):
        edges = {
            (a, b, x["action"], float(x["probability"]), x["reward"])
            for a, b, x in graph.edges(data=True)
        }
        assert edges == {
            ("A", "<end>", "cash_out", 1, 3),
            ("A", "B", "invest", 1, 0),
            ("A", "B", "gamble", 0.8, 0),
            ("A", "<end>", "gamble", 0.2, -2),
            ("B", "<end>", "collect", 1, 5),
        }
        assert dict(graph.nodes(data="start")) == {"A": 1, "B": 0, "<end>": 0}


@pytest.mark.parametrize(
    "name", ["forest", "frozen_lake", "invest_zh", "maximization_bias", "inventory"]
)
def test_graphml_holds_what_networkx_would_write(tmp_path, name):
    model = mdpc.load(ROOT / "specs" / f"{name}.mdp")
    saved(model, tmp_path / "ours.graphml")
    networkx.write_graphml(mdpc.to_networkx(model), tmp_path / "theirs.graphml")
    ours, theirs = (networkx.read_graphml(tmp_path / f"{x}.graphml") for x in ("ours", "theirs"))
    assert networkx.utils.graphs_equal(ours, theirs)


def test_the_command(tmp_path, capsys):
    spec, archive = str(ROOT / "specs" / "invest.mdp"), str(tmp_path / "m.npz")
    assert main(["convert", spec, "--set", "gamma=0.7", "-o", archive]) == 0
    assert "parameters are fixed at their current values: gamma" in capsys.readouterr().err
    assert mdpc.solve(mdpc.load(archive)).start_value == Fraction(7, 2)
    assert mdpc.solve(mdpc.load(archive, discount=1)).start_value == 5
    for arguments, message in [
        (["convert", spec, "-o", "m.prsm"], "did you mean `.prism`"),
        (["convert", archive, "-o", archive], "is the file being converted"),
        (["convert", spec, "-o", str(tmp_path / "absent" / "m.mdp")], "cannot write"),
        (["solve", archive, "--set", "gamma=1"], "has no `gamma` to set"),
    ]:
        assert main(arguments) == 2
        assert message in capsys.readouterr().err


@pytest.mark.filterwarnings("ignore::mdpc.SpecWarning")
def test_keywords_of_prism_are_escaped(tmp_path):
    names = ["array", "minmax", "maxmin", "minmin", "maxmax", "Pminmax", "Rmaxmin", "Pmaxmax"]
    actions = "".join(f"action {name} {{ reward 1 }}\n" for name in names)
    mdpc.save(mdpc.parse(f"discount 0.5\nstate A {{\n{actions}}}"), tmp_path / "m.prism")
    text = (tmp_path / "m.prism").read_text()
    assert all(f"[{name}]" not in text and f"[{name}_" in text for name in names)
