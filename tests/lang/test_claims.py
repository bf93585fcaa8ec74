"""What each form of claim means, on a model whose values are known in closed form."""

import pytest

import mdpc

# Waiting pays x and moves up; selling pays 3 and ends. V(x=2) = 4 and V(x=1) = V(x=0) = 3.
SPEC = """
const PRICE = 3
param gamma in [0, 1) = 0.5
discount gamma
var x in 0..2
var tag in bool
start where not tag
action wait { reward x, x' = min(x + 1, 2) }
action sell(n in 1..1) { reward n * PRICE, end }
policy patient { otherwise: wait }
"""


@pytest.fixture(scope="module")
def model():
    return mdpc.parse(SPEC)


@pytest.mark.parametrize(
    ("claim", "verdict"),
    [
        ("V(x=2, tag=false) == 4", "holds"),
        ("V(tag=false, x=2) == 4 + 1e-30", "fails"),
        ("V(start) == 10/3", "holds"),
        ("V(start) == 3.3 +- 1/30", "holds"),
        ("V(start) == 3.3 +- 0.03", "fails"),
        ("V(start) <= 3.3 +- 0.04", "holds"),
        ("V(start) != 3.3 +- 0.04", "fails"),
        ("-inf < V(start) < inf", "holds"),
        ("Q(x=0, tag=false, wait) == gamma * Q(x=1, tag=false, sell(1))", "holds"),
        ("best(x=1, tag=false) == {wait, sell(1)}", "holds"),
        ("best(x=1, tag=false) == {wait}", "fails"),
        ("wait not in best(x=0, tag=false)", "holds"),
        ("sum(V(x=i, tag=false) for i in 0..2) == 10", "holds"),
        ("V(x=0, tag=false) == 1.5 under patient", "holds"),
        ("V(x=2, tag=false) == 10/3 under uniform", "holds"),
        ("V(x=2, tag=false) == 8 with gamma = 3/4", "holds"),
        ("V(start) == 10 with PRICE = 10, gamma = 0", "holds"),
        ("V(x=x + 1) >= V(x=x) for all states where x < 2", "holds"),
        ("V(x=x + 1) > V(x=x) for all states where x < 2", "fails"),
        ("V() == V(state) == max(3, 2 * x) for all states", "holds"),
    ],
)
def test_verdicts(model, claim, verdict):
    assert [outcome.verdict for outcome in mdpc.check(model, claim)] == [verdict]


def test_with_overrides_a_setting():
    assert all(mdpc.check(mdpc.parse(SPEC, {"PRICE": 50}), "V(start) == 10/3 with PRICE = 3"))


def test_a_state_called_start_is_not_the_mean():
    text = "discount 0\nstate start\nstate other\naction go { reward 2 if start else 0 }"
    assert all(mdpc.check(mdpc.parse(text), "V(start) == 2"))


def test_a_step_counts_the_decisions_already_taken():
    model = mdpc.parse("horizon 5\nfinal reward 10\naction go { reward 1 }")
    assert all(mdpc.check(model, "V(start) == 12 at step 3"))


@pytest.mark.slow
def test_parameters_that_happen_to_be_equal_are_kept_apart():
    text = """
    param p = 1
    param q = 1
    discount 0
    action go {
      heads ~ bernoulli(0.25)
      let pay = {0: p, 1: p} if heads else {0: q, 1: q}
      n ~ uniform(0..1)
      reward pay[n]
    }
    """
    assert all(mdpc.check(mdpc.parse(text), "V(start) == p / 4 + 3 * q / 4 for all p, q"))
