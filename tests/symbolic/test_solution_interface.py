"""A symbolic solution is a Solution: each member agrees with the exact one at the same point."""

import csv
import json
from fractions import Fraction

import pytest
import sympy

import mdpc
from mdpc.cli import main
from mdpc.render.document import Detail

MACHINE = """
param wear in [0, 1] = 0.25
var age in 0..2
action run {
  PAY 3 * age - 4
  wear: age' = min(age + 1, 2)
  otherwise: age' = age
}
action repair { PAY 1, age' = 0 }
"""
OBJECTIVES = ["discount 0.9", "discount 0.9\nhorizon 3", "average reward"]
SENSES = {"reward": "", "cost": "minimize cost"}


@pytest.fixture(params=[(x, y) for x in OBJECTIVES for y in SENSES], ids=str)
def spec(request, tmp_path):
    objective, word = request.param
    path = tmp_path / "machine.mdp"
    path.write_text(f"{objective}\n{SENSES[word]}\n{MACHINE.replace('PAY', word)}")
    return path


def at_current(expression):
    return Fraction(str(sympy.sympify(expression).subs("wear", sympy.Rational(1, 4))))


def test_every_member_agrees_with_the_exact_solution(spec):
    model = mdpc.load(spec)
    symbolic, exact = mdpc.solve(model, symbolic="wear"), mdpc.solve(model)
    assert isinstance(symbolic, mdpc.Solution)
    names = ["V", "Q", "advantage"] + ["gain", "bias", "bias_Q"] * (exact.relative is not None)
    for ours, theirs in zip(symbolic.every_step(), exact.every_step(), strict=True):
        assert (ours.mode, ours.step, ours.notes) == ("symbolic", theirs.step, theirs.notes)
        assert (ours.best, ours.policy) == (theirs.best, theirs.policy)
        assert tuple(map(at_current, ours.start_bounds)) == theirs.start_bounds
        for name in names:
            table, expected = getattr(ours, name), getattr(theirs, name)
            assert {key: at_current(x) for key, x in table.items()} == dict(expected)
            assert (table.to_numpy() == expected.to_numpy()).all()
    assert mdpc.evaluate(model, symbolic).V == exact.V
    assert mdpc.evaluate(mdpc.load(spec), symbolic).V == exact.V


def test_json_and_csv_have_the_fields_of_an_exact_solution(spec, capsys):
    def output(*options):
        assert main(["solve", str(spec), *options]) == 0
        return capsys.readouterr().out

    symbolic = ["--symbolic", "wear"]
    ours, theirs = (json.loads(output("--format", "json", *x)) for x in (symbolic, []))
    assert ours.keys() - theirs.keys() == {"parameters", "breakpoints", "regions"}
    assert [x.keys() for x in ours["states"]] == [x.keys() for x in theirs["states"]]
    ours, theirs = (
        csv.DictReader(output("--format", "csv", *x).split("\n")) for x in (symbolic, [])
    )
    for row, expected in zip(ours, theirs, strict=True):
        assert row.keys() - expected.keys() == {"v_exact"}
        assert at_current(row["exact"]) == Fraction(expected["exact"])


def test_a_summary_gives_each_breakpoint_its_decimal_and_its_state():
    text = mdpc.solve("specs/invest.mdp", symbolic="gamma").document(Detail(summary=True)).text()
    assert "3/5  = 0.6  in A: cash_out → invest" in text
