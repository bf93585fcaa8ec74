"""Exact work that nobody asked for stops at a count of operations."""

import pytest

import mdpc
from mdpc.solvers.exact import state_elimination

SCATTERED = """
const N = 60
var x in 0..N
action a(k in 0..1) {
  d ~ uniform(0..3)
  x' = (x * (7 + 6 * d) + k * 31 + d * d * 17 + 1) % (N + 1)
  reward (x * k) % 17
}
"""
OBJECTIVES = ["discount 0.9", "average reward"]


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_floats_take_over_from_exactness_by_default(objective):
    model = mdpc.parse(objective + SCATTERED)
    exact = mdpc.solve(model)
    with mdpc.set_limits(EXACT_DEFAULT_OPERATIONS=100):
        numeric, asked = mdpc.solve(model), mdpc.solve(model, mode="exact")
    assert (exact.mode, numeric.mode, asked.mode) == ("exact", "numeric", "exact")
    assert numeric.start_bounds[0] <= exact.start_value <= numeric.start_bounds[1]


def test_a_claim_past_its_budget_is_inconclusive():
    model = mdpc.parse("discount 0.9" + SCATTERED)
    claim = f"V(start) == {mdpc.solve(model).start_value}"
    with mdpc.set_limits(EXACT_DEFAULT_OPERATIONS=0):
        assert mdpc.check(model, claim)[0].verdict == "holds"
        with mdpc.set_limits(EXACT_DECISION_OPERATIONS=100):
            assert mdpc.check(model, claim)[0].verdict == "inconclusive"


def test_a_hopeless_elimination_stops_before_its_budget_is_spent(in_repository, monkeypatch):
    spent, spend = [], state_elimination.Budget.spend

    def counted(budget, *arguments):
        spent.append(budget.foresee(*arguments))
        spend(budget, *arguments)

    monkeypatch.setattr(state_elimination.Budget, "spend", counted)
    model = mdpc.load("specs/tandem_queue.mdp", {"SIZE": 40})
    with mdpc.set_limits(EXACT_DECISION_OPERATIONS=200_000):
        [outcome] = mdpc.check(
            model, "V(front=1, back=0) * V(start) == V(start) * V(front=1, back=0)"
        )
    assert outcome.verdict == "inconclusive" and 0 < sum(spent) < 100_000


def test_the_return_within_the_step_limit_is_given_if_it_settles_in_time():
    coin = "discount 1\nstate s { action go { 0.5: reward 1, end\n0.5: stay } }"
    with mdpc.set_limits(TRUNCATED_RETURN_BACKUPS=1000):
        settled = mdpc.simulate(mdpc.parse(coin), episodes=2, max_steps=10_000)
        slow = mdpc.simulate(
            mdpc.parse(coin.replace("0.5: r", "0.001: r").replace("0.5", "0.999")), episodes=2
        )
    assert settled.expected_return == pytest.approx(1) and slow.expected_return is None
    assert "TRUNCATED_RETURN_BACKUPS" in slow.notes[0]
