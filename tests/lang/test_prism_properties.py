"""Properties, against closed forms."""

import json
from fractions import Fraction
from math import inf

import pytest

import mdpc
from mdpc.cli import main

# From 0, `bold` wins with 1/2 and loses with 1/2; `safe` wins with 1/4 or tries again.
GAME = """mdp
module game
  s : [0..2];
  [bold] s=0 -> 0.5 : (s'=1) + 0.5 : (s'=2);
  [safe] s=0 -> 0.25 : (s'=1) + 0.75 : true;
  [] s>0 -> true;
endmodule
label "won" = s=1;
rewards "fee" [bold] true : 3; [safe] true : 1; endrewards
rewards "time" true : 1; endrewards
"""
# A fair walk, from anywhere in 1..3, that stops at 0 and at 4.
WALK = """dtmc const int T = 4;
module walk
  x : [0..T];
  [] x>0 & x<T -> 0.5 : (x'=x-1) + 0.5 : (x'=x+1);
  [] x=0 | x=T -> true;
endmodule
init x>0 & x<T endinit
"""
FILE = """// Comment; "not": a property
const int k = 2; const double unused;
label "lost" = s=2;
"multi": multi(Pmax=? [ F "won" ], Pmax=? [ F "lost" ])
"broken": Pmax=? [ F (( "won"
"soon":
  Pmin=? [ F<=k
           "won" ]
Pmax=? [ F "lost" ]
R{"fee"}min=? [ F "won" ];;
"""


def check(text, asked, expected):
    model = mdpc.parse(text, property=asked)
    exact, numeric = (mdpc.solve(model, mode=mode) for mode in ("exact", "numeric"))
    if isinstance(expected, bool):
        assert exact.start_value is numeric.start_value is expected
    else:
        assert exact.start_value == expected
        assert numeric.start_bounds[0] <= expected <= numeric.start_bounds[1]
        assert float(numeric.start_value) == pytest.approx(float(expected), rel=1e-6)


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        ('Pmax=? [ F "won" ]', 1),
        ('P min =? [F"won"]', Fraction(1, 2)),
        ("Pmin=? [ F s=0 ]", 1),
        ('Pmax=? [ F<=0 "won" ]', 0),
        ('Pmax=? [ F<=2 "won" ]', Fraction(5, 8)),
        ('Pmax=? [ F<2 "won" ]', Fraction(1, 2)),
        ('Pmin=? [ F<=(1+1) ("won") ]', Fraction(7, 16)),
        ("Pmax=? [ F=2 s=0 ]", Fraction(9, 16)),
        ("Pmax=? [ F>1 s=0 ]", Fraction(9, 16)),
        ('Pmax=? [ s=0 U[2,3] "won" ]', Fraction(15, 32)),
        ('Pmax=? [ s=0 U>=2 "won" ]', Fraction(3, 4)),
        ('Pmax=? [ false U "won" ]', 0),
        ("Pmax=? [ G s!=2 ]", 1),
        ("Pmin=? [ G s!=2 ]", Fraction(1, 2)),
        ("Pmax=? [ G s=0 ]", 0),
        ("Pmax=? [ G<=2 s=0 ]", Fraction(9, 16)),
        ("Pmin=? [ G<=0 s=0 ]", 1),
        ("Pmin=? [ G[1,2] s>0 ]", Fraction(1, 4)),
        ('R{"fee"}min=? [ F "won" ]', 4),
        ('Rmax=? [ F "won" ]', inf),
        ("Rmin=? [ F s=2 ]", inf),
        ("R{2}max=? [ F s>0 ]", 4),
        ("Tmin=? [ F s>0 ]", 1),
        ("Tmax=? [ F s=0 ]", 0),
        ("Rmax=? [ C<=2 ]", Fraction(13, 4)),
        ("Rmin=? [ C<=0 ]", 0),
        ('P>=1 [ F "won" ]', False),
        ("P>=1 [ F s>0 ]", True),
        ('Pmax>=1 [ F "won" ]', True),
        ('P<1 [ F "won" ]', False),
        ('P>0 [ F<=1 "won" ]', True),
        ('P<1 [ F<=500 "won" ]', True),
        ("P>0 [ G s=0 ]", False),
        ('P>=0.5 [ F "won" ]', True),
        ('P>0.5 [ F "won" ]', False),
        ('P>0.5 - 1e-40 [ F "won" ]', True),
        ('R{"time"}<=4 [ F s>0 ]', True),
        ('R{"time"}<4 [ F s>0 ]', False),
        ('Rmax>100 [ F "won" ]', True),
    ],
)
def test_on_a_game(asked, expected):
    check(GAME, asked, expected)


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        ('filter(min, P=? [ F x=T ], "init")', Fraction(1, 4)),
        ('filter(max, P=? [ F x=T ], "init")', Fraction(3, 4)),
        ('filter(avg, T=? [ F x=0 | x=T ], "init")', Fraction(10, 3)),
        ('filter(+, T=? [ F x=0 | x=T ], "init")', 10),
        ('filter(max, T=? [ F x=T ], "init")', inf),
        ('filter(first, P=? [ F<=T (x=0) ], "init")', Fraction(5, 8)),
        ('filter(state, P=? [ G x<T ], "init" & x=2)', Fraction(1, 2)),
        ('filter(count, P>=0.5 [ F x=T ], "init")', 2),
        ('filter(exists, P>0.7 [ F x=T ], "init")', True),
        ('filter(forall, P>0.25 [ F x=T ], "init")', False),
        ("P>=0.25 [ F x=T ]", True),
        ('P=? [ F x=T {"init"}{max} ]', Fraction(3, 4)),
    ],
)
def test_filters(asked, expected):
    check(WALK, asked, expected)


def test_a_probability_too_small_for_floats_is_still_above_zero():
    text = """dtmc module m x : [0..3]; [] x<2 -> 1e-400 : (x'=x+1) + 1-1e-400 : (x'=3);
    [] x>=2 -> true; endmodule"""
    check(text, "P>0 [ F x=2 ]", True)
    check(text, "P>=1 [ F x=3 ]", False)


def test_every_state_has_the_value_that_prism_gives_it():
    solution = mdpc.solve(mdpc.parse(GAME, property='Pmax=? [ F "won" ]'))
    assert [solution.V[f"s={s}"] for s in range(3)] == [1, 1, 0]
    assert solution.policy["s=0"] == "safe"


def test_a_discount_makes_a_reinforcement_learning_problem(tmp_path):
    (tmp_path / "game.nm").write_text(GAME)
    assert mdpc.solve(mdpc.load(tmp_path / "game.nm", discount=0.8)).start_value == 3
    model = mdpc.parse(GAME, discount=0.5, property='Tmax=? [ F "won" ]')
    assert mdpc.solve(model).start_value == Fraction(8, 5)


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        ("soon", Fraction(7, 16)),
        ('"soon"', Fraction(7, 16)),
        (4, Fraction(1, 2)),
        ("5", 4),
        ('Pmax=? [ F<=k "lost" ]', Fraction(1, 2)),
    ],
)
def test_other_properties_in_a_file_do_not_stand_in_the_way(asked, expected, tmp_path):
    (tmp_path / "game.props").write_text(FILE)
    model = mdpc.parse(GAME, property=asked, properties=tmp_path / "game.props")
    assert mdpc.solve(model).start_value == expected


def test_the_command_line(tmp_path, capsys):
    (tmp_path / "game.prism").write_text(GAME)
    (tmp_path / "game.props").write_text(FILE)
    solve = ["solve", str(tmp_path / "game.prism"), "--format", "json"]
    assert main([*solve, "--property", "P>=1 [ F s>0 ]"]) == 0
    assert json.loads(capsys.readouterr().out)["start_value"] == {"value": True}
    from_file = ["--properties", str(tmp_path / "game.props"), "--property"]
    assert main([*solve, *from_file, "soon", "--set", "k=1"]) == 0
    assert json.loads(capsys.readouterr().out)["start_value"] == {"value": 0.25, "exact": "1/4"}
    assert main(solve) == 2
