"""Policies in every form, judged by their known values."""

from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import mdpc
from mdpc.cli import main

SPECS = Path(__file__).parents[2] / "specs"
INVEST = mdpc.load(SPECS / "invest.mdp")
STOCK = mdpc.load(SPECS / "inventory.mdp")
MIX = np.array([[0.2, 0.8, 0, 0], [0, 0, 0, 1]])


def value(model, policy, tmp_path):
    if isinstance(policy, str) and "\n" in policy:
        (tmp_path / "policy.csv").write_text(policy)
        policy = str(tmp_path / "policy.csv")
    return mdpc.evaluate(model, policy).V[0]


@pytest.mark.parametrize(
    "policy",
    [
        {"A": "gamble"},
        {0: 2, 1: 3},
        [2, 3],
        np.array([2.0, 3.0]),
        ["gamble", "collect"],
        np.eye(4, dtype=int)[[2, 3]],
        lambda state: "gamble" if state == "A" else "collect",
        lambda state: 2 if state == 0 else 3,
        "state,action\nA,gamble\n",
        "A,gamble\nB,collect\n",
        "state,action,value,policy\nA,invest,4.5,gamble\nA,gamble,3.2,gamble\n",
        "2\n3\n",
    ],
)
def test_deterministic(policy, tmp_path):
    assert value(INVEST, policy, tmp_path) == Fraction(16, 5)


@pytest.mark.parametrize(
    "policy",
    [
        "mostly_invest",
        MIX,
        MIX.astype(np.float32),
        np.where(MIX == 0, [[0, 0, 0, np.nan], [np.nan] * 4], MIX),
        {"A": {"invest": 0.8, "cash_out": 1 - 0.8}},
        {("A", "invest"): Fraction(4, 5), ("A", "cash_out"): "1/5"},
        lambda state: MIX[state],
        lambda state, action: MIX[state, action],
        "state,action,probability\nA,invest,80%\nA,cash_out,20%\nA,gamble,0\n",
        "state;invest;cash_out\nA;0,8;0,2\n",
        "state,invest,cash_out\nA,0.800000011920929,0.20000000298023224\n",
    ],
)
def test_stochastic(policy, tmp_path):
    assert value(INVEST, policy, tmp_path) == Fraction(21, 5)


def test_fractions_stay_exact():
    tiny = Fraction(1, 10**12 + 39)
    policy = {"A": {"cash_out": tiny, "invest": 1 - tiny}}
    assert mdpc.evaluate(INVEST, policy).start_value == Fraction(9, 2) - tiny * Fraction(3, 2)


BY_STEP = [[3, 0, 0, 0], [2, 0, 0, 0], [0, 0, 0, 0]]


@pytest.mark.parametrize(
    "policy",
    [
        BY_STEP,
        np.eye(4)[BY_STEP],
        [dict(enumerate(step)) for step in BY_STEP],
        {(t, s): BY_STEP[t][s] for t, s in np.ndindex(3, 4)},
        {t: {s: f"order({a})" for s, a in enumerate(step)} for t, step in enumerate(BY_STEP)},
        lambda step, stock: BY_STEP[step][stock],
        "step,state,action\n" + "".join(f"{t},{s},{BY_STEP[t][s]}\n" for t, s in np.ndindex(3, 4)),
        mdpc.solve(STOCK),
    ],
)
def test_a_policy_for_each_step(policy, tmp_path):
    assert value(STOCK, policy, tmp_path) == Fraction(67, 16)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ("mostly_invset", "did you mean `mostly_invest`"),
        ("absent.csv", "cannot read absent.csv"),
        ({"B": "collect"}, "no action for state A"),
        ({"A": "collect"}, "picks `collect` in state A, where it is not available"),
        (np.full((2, 4), 0.25), "picks `collect` in state A"),
        ({"A": {"invest": 0.5, "gamble": 0.499}}, "sum to 0.999, not 1"),
        ({"A": {"invest": 1.2, "gamble": -0.2}}, "-0.2 is not a probability"),
        ({"A": {"invest": 1, "gamble": np.nan}}, "nan is not a probability"),
        ("state,action\nA,invest\nA,gamble\n", "sum to 2, not 1"),
        ([1, 7], "`7` is not an action"),
        (3, "must be a file, a mapping, an array or a function"),
    ],
)
def test_faults_are_named(policy, message, tmp_path):
    with pytest.raises(mdpc.SpecError, match=message):
        value(INVEST, policy, tmp_path)


def test_the_steps_that_solve_prints_can_be_joined(tmp_path, capsys):
    for step in "012":
        main(["solve", str(SPECS / "inventory.mdp"), "--step", step, "--format", "csv"])
    assert value(STOCK, capsys.readouterr().out, tmp_path) == Fraction(67, 16)


def test_every_step_needs_an_action():
    with pytest.raises(mdpc.SpecError, match="no action for state stock=0 at step 1"):
        mdpc.evaluate(STOCK, [dict(enumerate(BY_STEP[0]))])
