"""What follows from the Bellman equations is decided without solving exactly, and rightly."""

import itertools

import pytest

import mdpc
from mdpc.claims.checker import Checker, parse_claim

pytestmark = pytest.mark.filterwarnings("ignore::mdpc.SpecWarning")

WALK = """
param price = 0.3
var x in 0..6
start { x' ~ uniform(2..3) }
action go(k in 0..2) {
  reward x / 7 - price * (k // 2)
  0.3 + 0.2 * (k // 2): x' = min(x + 1, 6)
  LEAK: end
  otherwise: x' = max(x - 1, 0)
}
policy mixed { otherwise: {go(0): 0.25, go(2): 0.75} }
"""
OBJECTIVES = {
    "discount 0.9": 0,
    "discount 0.9\nminimize cost": 0,
    "discount 1": 0.1,
    "horizon 9": 0.1,
    "average reward": 0,
}
BEST = "BEST(Q(go(k)) for k in 0..2)"


def verdicts(objective, claims, mode):
    model = mdpc.parse(f"{objective}\n{WALK.replace('LEAK', str(OBJECTIVES[objective]))}")
    checker, best = Checker(model), "min" if "cost" in objective else "max"
    solutions = {
        None: mdpc.solve(model, mode=mode),
        "mixed": mdpc.evaluate(model, "mixed", mode=mode),
    }
    lowered = (checker.spec.lower_claim(parse_claim(x.replace("BEST", best))) for x in claims)
    return [checker.judge(claim, solutions[claim.policy]).verdict for claim in lowered]


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_definitions_are_decided_from_bounds(objective):
    better, worse = ("<", ">") if "cost" in objective else (">", "<")
    expected = {
        f"all(V(state) {better}= Q(go(k)) for k in 0..2) for all states": "holds",
        f"V(state) == {BEST} for all states": "holds",
        f"any(V(state) {worse} Q(go(k)) for k in 0..2) for all states": "fails",
        "Q(go(0)) == Q(go(1)) for all states": "holds",
        "V(x=1) != V(x=1)": "fails",
        "2 * V(start) == V(x=2) + V(x=3)": "holds",
        "V(state) == (Q(go(0)) + 3 * Q(go(2))) / 4 under mixed for all states": "holds",
        f"abs(V(state) - {BEST}) * price <= 0 for all states": "holds",
    }
    assert dict(zip(expected, verdicts(objective, expected, "numeric"), strict=True)) == expected


def test_a_bellman_equation_written_out_is_decided():
    backup = "2/7 + 0.9 * (0.3 * V(x=3) + 0.7 * V(x=1))"
    claims = [
        f"Q(x=2, go(0)) == {backup}",
        f"V(x=2) >= {backup}",
        f"Q(x=2, go(0)) == {backup} + 1e-40",
    ]
    assert verdicts("discount 0.9", claims, "numeric") == ["holds", "holds", "fails"]


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_no_verdict_contradicts_the_exact_one(objective):
    sides = ["V(x=2)", "Q(x=2, go(0))", "Q(x=2, go(2))", "V(x=2) + 1e-30", "V(start)"]
    sides += ["min(Q(x=2, go(1)), Q(x=2, go(2)))", "2/7 + 0.9 * (0.3 * V(x=3) + 0.7 * V(x=1))"]
    claims = [
        f"{left} {sign} {right}{clause}"
        for left, right in itertools.combinations(sides, 2)
        for sign in ("<", "==", ">")
        for clause in ("", " under mixed")
    ]
    found = zip(
        claims, *(verdicts(objective, claims, x) for x in ("numeric", "exact")), strict=True
    )
    assert not [claim for claim, numeric, exact in found if numeric not in (exact, "inconclusive")]
