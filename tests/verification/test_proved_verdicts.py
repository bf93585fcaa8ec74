"""A pass rests on proved bounds, and by default on an optimal greedy policy too."""

import random
import re

import numpy as np
import pytest

import mdpc
from mdpc.base import limits
from mdpc.solvers import request
from mdpc.verification.values import table_verdict
from mdpc.verification.values.diagnosis import Decision
from tests.solvers.random_models import OBJECTIVES, ill_conditioned_spec
from tests.specimens.checking import shipped

SWAPPED = "discount {}\nstate A {{ action work {{ reward 1 }}\n action idle {{ reward 0 }} }}"
BIG_PENALTY = """
    discount 0.9
    start A
    state A { action good { reward 5, goto B }
              action bad { reward -5, goto B }
              action jump { goto Cliff } }
    state B { action good { reward 10, end }
              action bad { reward -10, end } }
    state Cliff { action fall { cost 1e9, end }
                  MORE }
"""
GRID = """
    const N = 40
    const BIG = 1e9
    discount 0.95
    enum D {up, down, left, right}
    const DX = {up: 0, down: 0, left: -1, right: 1}
    const DY = {up: -1, down: 1, left: 0, right: 0}
    var x in 0..N
    var y in 0..N
    start x = 0, y = 0
    terminal x == N and y == N
    action move(d in D) {
      if x == N and y == 0 { cost BIG, end }
      0.8: x' = clamp(x + DX[d], 0, N), y' = clamp(y + DY[d], 0, N)
      otherwise: stay
      if x' == N and y' == N { reward 100 }
      cost 0.01
    }
    policy never_leave { otherwise: move(up) }
"""


def one_step(*rewards):
    actions = "\n".join(f"action a{n} {{ reward {x}, end }}" for n, x in enumerate(rewards))
    return mdpc.parse(f"discount 0.9\nstate A {{ {actions} }}")


@pytest.mark.parametrize("steps", [10_000, 1_000_000])
def test_close_values_in_the_wrong_order_fail(steps):
    model = mdpc.parse(SWAPPED.format(f"1 - 1/{steps}"))
    verdict = mdpc.verify(model, q=[[steps - 1, steps]])
    assert (verdict.verdict, verdict.regret) == ("fail", steps)
    assert "greedy action in A, idle" in verdict.summary
    assert mdpc.verify(model, q=[[steps, steps - 1]])
    assert mdpc.verify(model, q=[[steps - 1, steps]], tolerance=1)


def test_a_large_table_with_its_actions_ranked_in_reverse_fails():
    model = shipped("tandem_queue")
    q = (
        -mdpc.solve(model).Q.to_numpy()
        if model.objective.minimize
        else mdpc.solve(model).Q.to_numpy()
    )
    assert mdpc.verify(model, q=q)
    top = np.nanmax(q, axis=1, keepdims=True)
    assert mdpc.verify(model, q=top + np.nanmin(q, axis=1, keepdims=True) - q).verdict == "fail"


@pytest.mark.parametrize("cliffs", [0, 9])
def test_huge_penalties_widen_no_other_band(cliffs):
    more = "\n".join(f"action fall{n} {{ cost 1e9, end }}" for n in range(cliffs))
    model = mdpc.parse(BIG_PENALTY.replace("MORE", more))
    table = {state: {} for state in ("A", "B", "Cliff")}
    for (state, action), value in mdpc.solve(model).Q.items():
        table[state][action] = value
    assert mdpc.verify(model, q=table)
    table["B"]["bad"] = -9.9
    assert mdpc.verify(model, q=table).verdict == "fail"


@pytest.mark.parametrize("penalty", [1e9, 1e13, 1e30])
def test_a_huge_penalty_hides_no_regret(penalty):
    model = mdpc.parse(GRID, {"BIG": penalty})
    verdict = mdpc.verify(model, policy="never_leave")
    assert (verdict.verdict, verdict.regret) == ("fail", pytest.approx(0.644743, rel=1e-3))


def test_ties_that_floats_cannot_prove_pass_with_their_bound():
    model = mdpc.parse(GRID.replace("0.95", "0.95 ^ 0.5"), {"BIG": 1})
    solution = mdpc.solve(model)
    assert "proved to be at most" in str(mdpc.testing.assert_optimal(model, solution))
    assert "proved to be within" in str(mdpc.testing.assert_q(model, solution.Q))


def test_rounding_excuses_what_it_can_cause():
    near = one_step("1/3", "1/3 + 1e-8")
    assert mdpc.verify(near, q=np.float32([[1 / 3 + 3e-8, 1 / 3]]))
    assert mdpc.verify(near, q=[[0.333333, 0.333333]])
    assert not mdpc.verify(near, q=[[0.333334, 0.333333]])
    assert not mdpc.verify(near, q=[[1 / 3, 1 / 3]])
    assert not mdpc.verify(one_step(1, 1.0002), q=[[1, 1]])
    assert mdpc.verify(one_step("1/3", "1/3"), q=[[0.3334, 0.3333]])


def test_a_greedy_policy_that_puts_off_its_reward_fails():
    model = mdpc.parse("discount 1\nstate A { action idle { stay }\n action go { reward 1, end } }")
    assert "loop" in mdpc.verify(model, q=[[1.0001, 1]]).summary
    assert mdpc.verify(model, q=[[1, 1.0001]])


def test_the_lookahead_policy_of_v_must_be_optimal():
    model = mdpc.parse(
        """
        discount 0.5
        start A
        state A { action b { goto B }
                  action c { goto C } }
        state B { action stop { reward 1.0001, end } }
        state C { action stop { reward 1, end } }
        """
    )
    assert mdpc.verify(model, v={"A": 0.5, "B": 1.0001, "C": 1})
    assert not mdpc.verify(model, v={"A": 0.5, "B": 1, "C": 1.0004})


def submissions(model, rng):
    """Tables near the exact one, and policies."""
    steps = mdpc.solve(model).every_step()
    for kind in "QV":
        exact = np.array([getattr(step, kind).to_numpy() for step in steps])
        exact = exact if model.objective.horizon else exact[0]
        yield {kind.lower(): exact}
        for size in (1e-13, 1e-9, 4e-4):
            noisy = exact * (1 + size * rng.normal(size=exact.shape))
            yield {kind.lower(): noisy} | ({"tolerance": 1e-8} if rng.random() < 0.3 else {})
    for share in (0, 0.3):
        policy = {
            state: str(rng.choice([a for s, a in steps[0].Q if s == state]))
            if rng.random() < share
            else action
            for state, action in steps[0].policy.items()
            if action is not None
        }
        yield {"policy": policy, "everywhere": bool(rng.integers(2))}


@pytest.mark.filterwarnings("ignore::mdpc.SpecWarning")
@pytest.mark.parametrize("count", [3, pytest.param(60, marks=pytest.mark.slow)])
@pytest.mark.parametrize("has_fallback", [True, False])
@pytest.mark.parametrize("objective", OBJECTIVES)
def test_numeric_verdicts_agree_with_exact_ones(objective, has_fallback, monkeypatch, count):
    monkeypatch.setattr(table_verdict, "diagnose", lambda *_: Decision(None, [], []))
    compared = 0
    for seed in range(count):
        model = mdpc.parse(ill_conditioned_spec(random.Random(seed), objective))
        try:
            cases = list(submissions(model, np.random.default_rng(seed)))
        except mdpc.SpecError:
            continue
        for options in cases:
            exact = mdpc.verify(model, **options)
            with monkeypatch.context() as patch:
                patch.setattr(request, "is_small", lambda _: False)
                if not has_fallback:
                    patch.setattr(limits, "EXACT_FALLBACK_BRANCHES", 0)
                try:
                    numeric = mdpc.verify(model, **options)
                except mdpc.LimitError:
                    continue
            compared += 1
            if numeric.verdict != exact.verdict:
                assert not has_fallback, (seed, options, exact, numeric)
                shown = re.search(
                    r"proved to be (?:at most|within) (\S+\d)", " ".join(numeric.notes)
                )
                assert numeric.verdict == "inconclusive" or (numeric.passed and shown), (
                    seed,
                    numeric,
                )
    assert compared or not has_fallback
