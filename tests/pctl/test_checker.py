"""Whole properties and files of them, against values worked out by hand."""

import json
import math
import pickle
from fractions import Fraction
from pathlib import Path

import pytest
import sympy

import mdpc
from mdpc.base import limits
from mdpc.cli import main

HERE = Path(__file__).parent
WALK = HERE / "walk.prism"
# From 0, `safe` wins with 1/2. `bold` wins with p, and otherwise comes back by way of 2 or loses.
GAME = """mdp
const double p;
module m
  x : [0..3];
  [safe] x=0 -> 0.5:(x'=1) + 0.5:(x'=3);
  [bold] x=0 -> p:(x'=1) + 1-p:(x'=2);
  [] x=2 -> 0.5:(x'=0) + 0.5:(x'=3);
  [] x=1 | x=3 -> true;
endmodule
rewards "fee" [bold] true : 1; endrewards
rewards "prize" x=1 : 4; endrewards
"""
ENDLESS = "dtmc module m n : int; [] true -> 0.5:(n'=n+1) + 0.5:(n'=-1); endmodule"


@pytest.fixture
def game(tmp_path):
    (path := tmp_path / "game.prism").write_text(GAME)
    return path


def answers(path, asked, mode=None):
    return mdpc.check(
        path, property=asked, settings={"p": "1/2"} if path != WALK else {}, mode=mode
    )


def test_brackets_around_a_path_and_at_the_start_of_a_line():
    found = mdpc.check(WALK, properties=HERE / "bracketed_path.props")
    assert [x.start_value for x in found] == [0.25, 0.25, 0.75, 1, True]
    found = mdpc.check(WALK, properties=HERE / "bracket_starts_line.props")
    assert [x.start_value for x in found] == [0.25, True]


def test_min_of_one_argument_or_of_an_infinite_quotient():
    model = mdpc.load(HERE / "one_argument_min.prism", property="P=? [ F x=1 ]")
    assert mdpc.solve(model).start_value == 0.25
    for amount, value in [("min(5, 1/x)", 5), ("min(1, max(0, 2*(1/x)))", 1), ("1/x>9 ? 2 : 3", 2)]:
        text = WALK.read_text().replace("true : 1", f"true : {amount}")
        assert mdpc.solve(mdpc.parse(text, property="R=? [ C<=1 ]")).start_value == value
    with pytest.raises(mdpc.SpecError, match="division by 0"):
        mdpc.parse(WALK.read_text().replace("true : 1", "true : max(5, 1/x)"), property="R=? [ C ]")


VALUES = {
    '"best": Pmax=? [ F x=1 ]': Fraction(2, 3),
    '1 - "best"': Fraction(1, 3),
    '"best" = 2/3': True,
    "Pmax>=2/3 [ F x=1 ] & !Pmax>2/3 [ F x=1 ]": True,
    "<<*>> P>0.6 [ F x=1 ]": True,
    "[[*]] P>0.6 [ F x=1 ]": False,
    "Pmin=? [ x!=2 W x=1 ]": Fraction(1, 2),
    "Pmin=? [ x=0 => (X x=3) ]": 0,
    "Pmax=? [ X Pmax>=1/3 [ F x=1 ] ]": 1,
    "Smin=? [ x=3 ]": Fraction(1, 3),
    'R{"prize"}max=? [ S ]': Fraction(8, 3),
    'R{"prize"}max=? [ I=3 ]': Fraction(5, 2),
    'R{"fee"}max=? [ C ]': Fraction(4, 3),
    'R{"prize"}min=? [ C ]': math.inf,
    'R{"fee"}max=? [ x!=2 U x=1|x=3 ]': math.inf,
    'R{"fee"}min=? [ X x=1|x=2 ]': 1,
    "P>=1 [ F x=1|x=3 ] & !A [ F x=1|x=3 ] & E [ G x=0|x=2 ]": True,
    'filter(sum, "best")': 2,
    'filter(avg, "best" * x, x>0)': Fraction(5, 9),
    'filter(first, "best", x>1)': Fraction(1, 3),
    'filter(state, x, filter(argmin, "best", x<3))': 2,
    'filter(range, "best", x!=1)': (0, Fraction(2, 3)),
    "-1/x": -math.inf,
    'multi(Pmax=? [ F x=1 ], R{"fee"}<=2/3 [ C ])': Fraction(7, 12),
    "multi(Pmin=? [ G x!=1 ], P>=3/4 [ G x!=2 ])": Fraction(5, 12),
    "multi(P>=0.6 [ F<=1 x=1 ], P>=0 [ F x=2 ])": False,
    "multi(Smax=? [ x=1 ], S>=0.4 [ x=3 ])": Fraction(3, 5),
}


@pytest.mark.parametrize("mode", ["exact", pytest.param("numeric", marks=pytest.mark.slow)])
def test_values_in_a_file_and_alone(game, mode):
    (file := game.with_suffix(".props")).write_text("\n".join(f"{x};" for x in VALUES))
    together = mdpc.check(game, properties=file, settings={"p": 0.5}, mode=mode)
    for at, (answer, value) in enumerate(zip(together, VALUES.values(), strict=True), 1):
        alone = mdpc.solve(mdpc.load(game, {"p": 0.5}, properties=file, property=at), mode=mode)
        expected = value if mode == "exact" else pytest.approx(value)
        assert (answer.start_value, alone.start_value) == (expected, expected), answer.text


def test_a_frontier_and_an_infeasible_optimum(game):
    asked = 'multi(R{"fee"}min=? [ C ], Pmin=? [ G x!=1 ]); multi(Rmin=? [ C ], P<=0.1 [ G x!=1 ])'
    frontier, infeasible = found = answers(game, asked)
    assert frontier.start_value == [(0, Fraction(1, 2)), (Fraction(4, 3), Fraction(1, 3))]
    assert (infeasible.status, infeasible.error.closest) == ("infeasible", Fraction(1, 3))
    assert pickle.loads(pickle.dumps(found)).document().text() == found.document().text()


def test_a_tie_that_fractions_cannot_settle_is_inconclusive(game, monkeypatch):
    monkeypatch.setattr(limits, "EXACT_FALLBACK_BRANCHES", 0)
    found = answers(game, "P>0 [ X Pmax>=1/3 [ F x=1 ] ]; P>0 [ F x=1 ]", "numeric")
    assert [x.status for x in found] == ["inconclusive", "true"] and not found


def test_arithmetic_on_bounds_needs_no_fractions(game, monkeypatch):
    monkeypatch.setattr(limits, "EXACT_FALLBACK_BRANCHES", 0)
    asked = "1 - Pmax=? [ F x=1 ]; filter(avg, x * Pmax=? [ F x=1 ]); pow(2, 1/2)"
    values = Fraction(1, 3), Fraction(5, 12), math.sqrt(2)
    for answer, value in zip(answers(game, asked, "numeric"), values, strict=True):
        lower, upper = answer.start_bounds
        assert lower <= value <= upper <= lower * (1 + 1e-6)


def test_exploration_stops_where_every_property_is_settled(tmp_path):
    (path := tmp_path / "endless.prism").write_text(ENDLESS)
    found = mdpc.check(path, property="1 - P=? [ n>=0 U n>=3 ]; P=? [ n>=0 W n>=2 ]; n")
    assert [x.start_value for x in found] == [Fraction(7, 8), Fraction(1, 4), 0]
    assert found[0].state_count == 5


def test_an_error_stays_with_its_property(game):
    game.write_text(GAME + 'const int k; rewards "open" true : k; endrewards')
    found = answers(game, 'R{"open"}max=? [ C ]; Pmax=? [ G F x=1 ]; mod(1, x); x=0')
    assert [x.status for x in found] == ["error", "error", "error", "true"]


@pytest.mark.parametrize(
    ("asked", "code"), [("P=? [ F x=1 ]; x=0", 0), ("P>0.5 [ F x=1 ]; x=0", 1), ("x=1; y", 2)]
)
def test_exit_codes(asked, code, capsys):
    assert main(["check", str(WALK), "--property", asked, "--format", "json"]) == code
    assert len(json.loads(capsys.readouterr().out)["properties"]) == 2


@pytest.mark.parametrize(
    "words",
    [
        ["simulate"],
        ["explain"],
        ["convert", "-o", "out.npz"],
        ["solve", "--policy", "uniform"],
        ["solve", "--risk"],
        ["solve", "--discount", "0.5"],
        ["solve", "--symbolic", "gamma"],
    ],
)
def test_a_compound_property_has_no_policy(words, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main([words[0], str(WALK), "--property", "1 - P=? [ F x=1 ]", *words[1:]]) == 2
    assert "single P, R" in capsys.readouterr().err and not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_constant_is_symbolic_or_swept(game, capsys):
    assert main(["solve", str(game), "--property", "Pmax=? [ F x=1 ]", "--symbolic", "p"]) == 0
    assert "1/3 < p ≤ 1:  2p/(1 + p)" in capsys.readouterr().out
    model = mdpc.load(game, {"p": 0.5}, property="Pmin=? [ G x!=1 ]")
    form = sympy.sympify(mdpc.solve(model, symbolic="p").start_value)
    assert form.subs("p", sympy.Rational(3, 4)) == sympy.Rational(1, 7)
    asked = ["--property", "1 - Pmax=? [ F x=1 ]", "--over", "p=0.25,0.6", "--format", "csv"]
    assert main(["sweep", str(game), *asked]) == 0
    assert ",1/2" in (out := capsys.readouterr().out) and ",1/4" in out
