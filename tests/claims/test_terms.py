"""Claims about visits and risk, and terms with clauses of their own."""

import pytest

import mdpc

WALK = """
const PAY = 2
param p in [0, 1] = 0.5
horizon 3
var x in 0..3
start x = 0
action rest { reward 1 }
action go when x < 3 {
  p: x' = x + 1, reward PAY * x'
  otherwise: stay
}
policy lazy { otherwise: rest }
policy keen { x < 3: go }
"""
# A rule that reads the step changes how the model is compiled, and must change no answer.
TIMED = WALK + "policy late { step == 0: rest, x < 3: go }"


@pytest.mark.parametrize("text", [WALK, TIMED], ids=["plain", "with step"])
@pytest.mark.parametrize(
    "claim",
    [
        "visits(x=0) == 7/4 and visits(x=1, go) == 1 and visits(x=1, rest) == 0 under keen",
        "visits(start) == 3 and variance(start) == 0 under lazy",
        "visits(x=0) == 3/2 under keen at step 1",
        "visits() == (visits(go) + visits(state, rest)) for all states where x < 3",
        "cdf(start, 2) == 1/2 and quantile(start, 0.9) == 12 and cvar(start, 1/4) == 1 under keen",
        "variance(x=2) == 9 under keen at step 2",
        "cvar(state, 0.5) <= V() for all states",
        "(V(start) under keen) > (V(start) under lazy)",
        "(V(start) under lazy) == 3 and V(start) == 4.5 under keen",
        "(V(start) / PAY with PAY = 20) == V(start) / PAY under keen",
        "(V(start) under keen with p = 1) == 12",
        "((V(start) with p = 1) under keen with PAY = 4) == 24",
        "all((V(x=0) under lazy at step k) == 3 - k for k in 0..3)",
        "V() >= (V() under lazy) for all states",
        "rest in (best(x=0) with PAY = 0)",
    ],
)
def test_claims_that_hold(text, claim):
    [outcome] = mdpc.check(mdpc.parse(text), claim)
    assert outcome.holds, str(outcome)


def test_a_failing_claim_shows_its_terms():
    [outcome] = mdpc.check(mdpc.parse(WALK), "(V(start) under lazy) > (V(start) under keen)")
    assert outcome.verdict == "fails"
    assert [value for _, value in outcome.sides] == ["3", "4.5"]


@pytest.mark.parametrize(
    ("claim", "message"),
    [
        ("cvar(start, 0) > 0", "above 0 and at most 1"),
        ("cvar(start) > 0", "a state and then a number"),
        ("(V(start) under kean) > 0", "no policy `kean`"),
        ("(V(start) at step 4) > 0", "no step 4"),
        ("all((V(start) with PAY = n) > 0 for n in 1..2)", "cannot read `n`"),
        ("variance(start) >= 0 for all p", "`variance` has no closed form"),
        ("(V(start) under lazy) == 3 for all p", "clauses of its own"),
    ],
)
def test_wrong_claims(claim, message):
    with pytest.raises(mdpc.SpecError, match=message):
        mdpc.check(mdpc.parse(WALK), claim)


def test_clauses_stand_only_in_claims():
    with pytest.raises(mdpc.SpecError, match="only in a claim"):
        mdpc.parse(WALK + "const X = (1 under lazy)")
