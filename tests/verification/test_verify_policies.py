"""A policy is judged by its exact value."""

import numpy as np
import pytest

import mdpc
from mdpc.testing import VerdictError, assert_optimal
from tests.specimens.training import model_of

TIED_LOOP = """
    discount 1
    state A {
      action idle { stay }
      action try_once { 0.5: reward 1, end
                        0.5: end }
    }
"""


def test_any_tie_break_passes():
    model = model_of("gambler")
    best = mdpc.solve(model).best
    for pick in (min, max):
        assert assert_optimal(model, {s: pick(own) for s, own in best.items() if own}).regret == 0


def test_a_greedy_policy_that_never_ends_fails():
    model = mdpc.parse(TIED_LOOP)
    verdict = mdpc.verify(model, policy={"A": "idle"})
    assert (verdict.verdict, verdict.regret, verdict.diagnoses) == ("fail", 0.5, ())
    assert "keeps to a loop" in verdict.notes[0]
    assert_optimal(model, "uniform")


def test_regret_is_exact_and_may_be_allowed():
    model = model_of("invest")
    with pytest.raises(VerdictError) as raised:
        assert_optimal(model, "mostly_invest")
    assert raised.value.verdict.regret == pytest.approx(0.3)
    assert raised.value.verdict.diagnoses == ()
    assert_optimal(model, "mostly_invest", max_regret=0.3)


def test_a_loss_too_small_for_floats_still_fails():
    model = mdpc.parse(
        "discount 0.9\nstate A { action a { reward 1, end }\n action b { reward 1 - 1e-30, end } }"
    )
    assert mdpc.verify(model, policy={"A": "b"}).regret == pytest.approx(1e-30, abs=0)


def test_states_off_the_path_count_only_if_asked_for():
    model = model_of("cliff_walking")
    policy = dict(mdpc.solve(model).policy) | {"row=0,col=0": "move(up)"}
    assert "everywhere" in str(assert_optimal(model, policy))
    assert mdpc.verify(model, policy=policy, everywhere=True).regret == np.inf


def test_costs_horizons_and_numeric_bounds():
    for model in (model_of("repair"), model_of("inventory"), model_of("tandem_queue")):
        best, uniform = mdpc.solve(model), mdpc.evaluate(model, "uniform")
        assert_optimal(model, best)
        lost = abs(float(best.start_value - uniform.start_value))
        assert mdpc.verify(model, policy="uniform").regret == pytest.approx(lost, rel=1e-4)


def test_a_policy_with_no_total_fails():
    model = mdpc.parse(
        """
        discount 1
        start A
        state A { action go { reward 1, goto B }
                  action out { reward 5, end } }
        state B { action go { cost 1, goto A } }
        """
    )
    assert mdpc.verify(model, policy={"A": "go"}).summary == "the policy has no value"


def test_a_policy_alone_is_too_little_to_name_a_mistake():
    verdict = mdpc.verify(model_of("invest"), policy={"A": "cash_out"})
    assert (verdict.verdict, verdict.diagnoses) == ("fail", ())
