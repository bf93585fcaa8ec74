"""PRISM's `pomdp` models."""

from fractions import Fraction

import pytest

import mdpc

# A coin is hidden. A peek costs 1 and is right three times in four; a wrong guess costs 10.
COIN = """
pomdp
observables phase endobservables
observable "sign" = seen;
module game
  phase : [0..3]; coin : [0..1]; seen : [0..2];
  [] phase=0 -> 0.5 : (phase'=1) + 0.5 : (phase'=1) & (coin'=1);
  [peek] phase=1 -> 0.75 : (seen'=coin+1) + 0.25 : (seen'=2-coin);
  [heads] phase=1 -> (phase'=coin=0 ? 2 : 3);
  [tails] phase=1 -> (phase'=coin=1 ? 2 : 3);
  [] phase=2 -> true;
  [] phase=3 -> true;
endmodule
rewards [peek] true : 1; [heads] coin=1 : 10; [tails] coin=0 : 10; endrewards
"""


@pytest.mark.parametrize(("steps", "chance"), [(2, "1/2"), (3, "3/4"), (4, "3/4"), (5, "27/32")])
def test_a_bounded_probability_is_that_of_a_majority_vote(steps, chance):
    model = mdpc.parse(COIN, property=f"Pmax=? [F<={steps} phase=2]")
    assert mdpc.solve(model).start_value == Fraction(chance)
    assert mdpc.solve(model, fully_observed=True).start_value == 1


@pytest.mark.slow
def test_an_expected_cost_is_that_of_one_peek():
    lower, upper = mdpc.solve(mdpc.parse(COIN, property="Rmin=? [F phase>1]")).start_bounds
    assert upper - 1e-3 <= lower <= 3.5 <= upper


@pytest.mark.parametrize(
    ("text", "asked", "message"),
    [
        (COIN, "Pmax=? [G phase<3]", "one P or R"),
        (COIN, "Pmax=? [F Pmax>0.5 [F phase=2]]", "one P or R"),
        (COIN, "P>0.5 [F phase=2]", "threshold"),
        (COIN.replace("pomdp", "mdp"), "Pmax=? [F phase=2]", "only a `pomdp`"),
        (
            COIN.replace("[heads] phase=1", "[heads] phase=1 & coin=0"),
            "Pmax=? [F phase=2]",
            "offer",
        ),
    ],
)
def test_what_does_not_fit_is_refused(text, asked, message):
    with pytest.raises(mdpc.SpecError, match=message):
        mdpc.solve(mdpc.parse(text, property=asked))
