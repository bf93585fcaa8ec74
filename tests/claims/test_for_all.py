"""Claims for all values of parameters."""

import random
import re
from fractions import Fraction

import pytest

import mdpc
from tests.symbolic.random_specs import random_spec, solved

pytestmark = [
    pytest.mark.usefixtures("in_repository"),
    pytest.mark.filterwarnings("ignore::mdpc.SpecWarning"),
]

BET = """
param p in [0, 1] = 0.3
discount 1
state A { action bet { p: reward 1, end
                       otherwise: end } }
"""
LOOP = """
param p in [0, 1] = 0.3
discount 1
state A { action spin { reward 2 * p^2 - 1 } }
"""
THREE_WAYS = """
param p in [0, 1] = 0.3
param q in [0, 1] = 0.2
param gamma in [0, 1) = 0.5
discount gamma
state A {
  action go { p: reward 1
              q: reward 2, end
              otherwise: end }
  action quit { reward 0.5, end }
}
policy going { A: go }
"""
WALK = """
param p in [0, 1] = 0
discount 1/2
var x in 0..2
start x = 0
action step { reward x
  p: x' = min(x + 1, 2)
  otherwise: stay }
"""


def decide(spec: str, claim: str, **options):
    model = mdpc.load(spec) if spec.endswith(".mdp") else mdpc.parse(spec)
    return mdpc.check(model, claim, **options)[0]


@pytest.mark.parametrize(
    ("spec", "claim"),
    [
        (BET, "V(A) == p for all p"),
        (BET, "0 <= V(A) <= 1 for all p"),
        (BET, "V(A) == p^2 +- 1/4 for all p"),
        (BET, "floor(4 * V(A)) in 0..4 for all p"),
        (BET, "V(A) in {p, 7} for all p"),
        (BET, "len({V(A), p}) == {p: 1, 7: 2}[V(A)] for all p"),
        (LOOP, "V(A) == (inf if 2 * p^2 > 1 else 0 if 2 * p^2 == 1 else -inf) for all p"),
        (WALK, "V(x=2) == 4 for all p"),
        (WALK, "V(x=x) >= 2 * x for all states for all p"),
        (THREE_WAYS, "V(A) == (p + 2*q) / (1 - gamma*p) under going for all p, q, gamma"),
        (THREE_WAYS, "V(A) == max(0.5, (p + 2*q) / (1 - gamma*p)) with q = 0.1 for all p"),
        (THREE_WAYS, "V(A) == max(Q(A, go), Q(A, quit)) for all p, q, gamma"),
        (THREE_WAYS, "V(A) >= 0.5 for all p, q, gamma"),
        # The model is invalid where p + q > 1.
        (THREE_WAYS, "p <= 0.8 for all p"),
        (THREE_WAYS, "p + q <= 1 for all p, q"),
        ("specs/invest.mdp", "gamble not in best(A) for all gamma"),
        ("specs/invest.mdp", "(invest in best(A)) == (gamma >= 3/5) for all gamma"),
        ("specs/invest.mdp", "best(A) == {invest} or gamma <= 0.6 under uniform for all gamma"),
        ("specs/frozen_lake.mdp", "V(start) <= 14/17 for all gamma"),
        ("specs/forest.mdp", "V(age=2) >= V(age=1) for all fire"),
        ("specs/gambler.mdp", "V(capital=2) >= p with GOAL = 4 for all p"),
    ],
)
def test_true_claims_are_proved(spec, claim):
    outcome = decide(spec, claim)
    assert outcome.holds, outcome


@pytest.mark.parametrize(
    ("spec", "claim", "where"),
    [
        (BET, "V(A) < 1 for all p", "p = 1"),
        (BET, "V(A) > 0 for all p", "p = 0"),
        (BET, "V(A) != 123456789/987654321 for all p", "p = 13717421/109739369 ≈ 0.125000"),
        (BET, "(V(A) - 1/7)^2 > 0 for all p", "p = 1/7 ≈ 0.142857"),
        (BET, "V(A)^2 != 1/2 for all p", "p = √2/2, about 0.707106781"),
        (BET, "V(A)^5 + p != 1 for all p", "p = 0.754877666247…, a root of p³ + p² − 1"),
        (BET, "V(A) / p == 1 for all p", "p = 0"),
        (BET, "1/2 not in {V(A), 7} for all p", "p = 0.5"),
        (BET, "{V(A)} != {1/2} for all p", "p = 0.5"),
        (BET, "V(A) <= exp(p) - 1.01 for all p", "p = 0"),
        (LOOP, "V(A) != 0 for all p", "p = √2/2, about 0.707106781"),
        ("tests/cases/parameter_edge.mdp", "V(A) == 1 for all p", "p = 1"),
        ("specs/invest.mdp", "len(best(A)) == 1 for all gamma", "gamma = 0.6"),
        (THREE_WAYS, "(p - 1/7)^2 + (q - 1/9)^2 > 0 or p != 1/7 for all p, q", "p = 1/7"),
        (THREE_WAYS, "V(A) == (p + 2*q) / (1 - gamma*p) for all p, q, gamma", "p = 0, q = 0"),
        (THREE_WAYS, "p != 3 * q + 1/1009 for all p, q", "p = "),
    ],
)
def test_a_claim_fails_where_it_is_false_if_only_at_one_point(spec, claim, where):
    outcome = decide(spec, claim)
    assert outcome.verdict == "fails" and outcome.where.startswith(where), outcome


@pytest.mark.parametrize(
    ("spec", "claim", "why"),
    [
        (BET, "V(A) <= exp(p) for all p", "under `exp`"),
        (BET, "V(A) <= sqrt(2) for all p", "irrational"),
        (BET.replace("reward 1", "reward sqrt(p)"), "V(A) <= 1 for all p", "under `sqrt`"),
        (THREE_WAYS, "(p^2 - 1/2)^2 + (q^2 - 1/50)^2 > 0 for all p, q", "several parameters"),
    ],
)
def test_what_cannot_be_proved_is_never_passed(spec, claim, why):
    outcome = decide(spec, claim)
    assert outcome.verdict == "inconclusive" and why in outcome.reason, outcome


def test_running_out_of_time_is_inconclusive():
    outcome = decide(BET, "V(A) <= 1 for all p", time_limit=1e-6)
    assert outcome.verdict == "inconclusive" and "take more than" in outcome.reason


@pytest.mark.parametrize("claim", ["Q(A, fold) == 1 for all p", "V(A) == p with p = 1 for all p"])
def test_mistakes_in_the_claim_are_errors(claim):
    with pytest.raises(mdpc.SpecError):
        decide(BET, claim)


def check_against_a_grid(seed: int) -> str | None:
    """What holds must hold on a grid, and a counterexample must be one."""
    text, chance = random_spec(seed), random.Random(seed)
    if solved(text, {}, None) is None:
        return None
    names = chance.choice(["p", "p", "p, q"])
    left = chance.choice(["V(start)", "Q(x=0, a)", "V(x=0)"])
    right = chance.choice(["Q(x=0, b)", "0", "1", "-1", "3*p", "4", "-5", "V(x=0)"])
    claim = f"{left} {chance.choice(['<=', '>=', '!='])} {right}" + " under mix" * (seed % 3 == 0)
    model = mdpc.parse(text)

    def verdict_at(values: str) -> str:
        try:
            return mdpc.check(model, f"{claim} with {values}")[0].verdict
        except mdpc.SpecError as error:
            return "unreached" if "can be reached" in str(error) else "invalid"

    try:
        (outcome,) = mdpc.check(model, f"{claim} for all {names}", time_limit=1)
    except mdpc.SpecError:
        assert verdict_at("q = " + re.search(r"q in .* = (.*)", text)[1]) in (
            "invalid",
            "unreached",
        )
        return None
    if outcome.holds:
        for p in (Fraction(k, 6) for k in range(7)):
            for q in [", q = 0", ", q = 1/2", ", q = 1"] if "q" in names else [""]:
                assert verdict_at(f"p = {p}{q}") != "fails", (claim, p, q)
    elif outcome.verdict == "fails" and not re.search("[√…]", outcome.where):
        assert verdict_at(re.sub(r" ≈ [^,]*", "", outcome.where)) in ("fails", "unreached"), outcome
    else:
        assert outcome.verdict == "fails" or "q" in names, outcome
    return outcome.verdict


@pytest.mark.parametrize("seeds", [range(6), pytest.param(range(6, 50), marks=pytest.mark.slow)])
def test_random_claims_agree_with_single_points(seeds):
    assert {"holds", "fails"} <= set(map(check_against_a_grid, seeds))
