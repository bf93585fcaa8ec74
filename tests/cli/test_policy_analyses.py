"""`--occupancy`, `--risk` and `--rules` in every format, in sweeps and in the report."""

import csv
import json
from fractions import Fraction

import pytest

import mdpc

EVERYTHING = {"occupancy": True, "risk": True, "rules": True}
BET = """
param p in (0, 1) = 0.5
discount 0.5
action bet { p: reward 4, end
  otherwise: end }
action fold { reward 1, end }
"""


def rendered(result, form):
    return "".join(result.document().render(form))


def test_json_and_csv():
    solution = mdpc.solve("specs/risky_bet.mdp", **EVERYTHING)
    data = json.loads(rendered(solution, "json"))
    assert data["returns"]["cvar"]["0.25"] == {"value": -0.7, "exact": "-7/10"}
    assert data["states"][1]["occupancy"] == data["states"][1]["action_occupancy"]["collect"]
    assert data["states"][1]["occupancy"]["exact"] == "18/25"
    assert data["rules"]["optimal"] is True
    last = list(csv.DictReader(rendered(solution, "csv").splitlines()))[-1]
    assert (last["occupancy"], last["return_variance"]) == ("0.72", "6.76")


def test_a_sweep_keeps_the_joint_law_at_every_point(tmp_path):
    shares = [Fraction(n, 10) for n in range(1, 10)]
    for _ in ("solved", "read from the journal"):
        how = {"states": "all", "workers": 1, "journal": tmp_path / "journal", **EVERYTHING}
        sweep = mdpc.sweep(mdpc.parse(BET), {"p": shares}, **how)
        for p, point in zip(shares, json.loads(rendered(sweep, "json"))["points"], strict=True):
            bets = 4 * p > 1
            assert Fraction(point["returns"]["variance"]["exact"]) == 16 * p * (1 - p) * bets
            assert ("otherwise: bet" in point["rules"]["text"]) == bets
            assert point["states"][0]["action_occupancy"]["bet"]["value"] == bets
    assert sweep.to_dataframe()["return_variance"].max() == 4


def test_the_report():
    page = mdpc.show("specs/risky_bet.mdp", kind="report", **EVERYTHING).html
    assert all(text in page for text in ("0.72", "6.76", "the law of the return", "policy rules"))


def test_closed_forms_are_refused():
    with pytest.raises(mdpc.SpecError, match="no closed forms for the occupancy"):
        mdpc.solve("specs/invest.mdp", symbolic="gamma", occupancy=True)
