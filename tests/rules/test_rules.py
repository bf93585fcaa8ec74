"""Policies as rules: each is pasted into its spec, and evaluated."""

import pickle
import random
from pathlib import Path

import pytest

import mdpc
from tests.solvers import brute_force as brute

SHOP = """
discount 0.95
var stock in 0..30
action order(n in 0..30 - stock) {
  if n > 0 { cost 12 + n }
  demand ~ uniform(0..6)
  stock' = max(stock + n - demand, 0)
  reward 6 * min(demand, stock + n)
  cost stock' / 4
}
"""


def rules_of(text, settings=None):
    """The rules, once their loss is checked."""
    solution = mdpc.solve(mdpc.parse(text, settings))
    rules = solution.rules
    pasted = mdpc.evaluate(mdpc.parse(f"{text}\n{rules}", settings), "rules")
    loss = abs(solution.start_value - pasted.start_value)
    assert loss == pytest.approx(rules.loss, abs=1e-5 * abs(solution.start_value))
    if solution.mode == "exact" and solution.step is None:
        assert rules.is_optimal == (dict(pasted.V) == dict(solution.V))
    return rules


def spec(name):
    return Path(f"specs/{name}.mdp").read_text(encoding="utf-8")


def test_an_inventory_policy_is_two_lines():
    policy = mdpc.solve(mdpc.parse(SHOP)).policy
    level = max(stock for stock in range(31) if policy[f"stock={stock}"] != "order(0)")
    target = policy["stock=0"].removeprefix("order(").removesuffix(")")
    lines = [f"  stock <= {level}: order({target} - stock)", "  otherwise: order(0)"]
    assert rules_of(SHOP).splitlines() == ["policy rules {", *lines, "}"]


def test_ties_make_bold_play_short():
    rules = rules_of(spec("gambler"))
    assert rules.is_optimal
    assert len(rules.splitlines()) == 4


def test_a_tie_that_never_ends_is_not_taken():
    text = """
    discount 1
    var x in 0..4
    start x = 0
    action idle { stay }
    action walk when x < 4 { x' = x + 1 }
    action cash when x == 4 { reward 1, end }
    """
    assert rules_of(text).is_optimal


def test_a_policy_with_no_short_form_comes_with_its_loss():
    pattern = "reward (1 if (x * x * x + x // 3) % 7 < 3 else -1) * sign\nx' = (x + 1) % 60"
    rules = rules_of(
        f"discount 0.99\nvar x in 0..59\naction pick(sign in {{-1, 1}}) {{ {pattern} }}"
    )
    assert not rules.is_optimal
    assert pickle.loads(pickle.dumps(rules)).loss == rules.loss > 0


def test_a_horizon_may_need_the_step():
    rules = rules_of(spec("inventory"))
    assert rules.is_optimal
    assert "step" in rules


def test_a_threshold_among_many_states_is_found_exactly():
    actions = "action sell { reward x, end }\naction keep { reward 7776.5, end }"
    text = f"discount 0.5\nvar x in 0..9999\n{actions}"
    assert rules_of(text).splitlines()[1:3] == ["  x >= 7777: sell", "  otherwise: keep"]


@pytest.mark.filterwarnings("ignore::mdpc.SpecWarning")
@pytest.mark.parametrize("objective", ["discount 0.9", "average reward"])
def test_random_models(objective):
    rng = random.Random(2)
    for _ in range(10):
        assert rules_of(brute.as_spec(brute.random_mdp(rng), objective)).is_optimal


def test_only_the_optimum_of_a_spec_has_rules():
    with pytest.raises(mdpc.SpecError, match="given policy"):
        mdpc.evaluate("specs/invest.mdp", "uniform", rules=True)
