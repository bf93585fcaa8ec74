"""Models that once got a wrong answer, a crash or a needless refusal."""

import math
import random
import sys
from fractions import Fraction

import numpy as np
import pytest

import mdpc
from mdpc.base import limits

pytestmark = pytest.mark.filterwarnings("ignore::mdpc.SpecWarning")


@pytest.fixture
def floats_alone(monkeypatch):
    monkeypatch.setattr(limits, "EXACT_FALLBACK_BRANCHES", 0)


def assert_encloses(solution, values):
    largest = max(map(abs, values.values()))
    for state, value in values.items():
        lower, upper = solution.V.bounds(state)
        assert lower <= value <= upper
        assert upper - lower <= 1e-6 * largest


def lake(size, holes, aside, goal, fall):
    rng = random.Random(1)
    rows = (
        "".join("FH"[rng.random() < holes and 2 < r + c < 2 * size - 4] for c in range(size))
        for r in range(size)
    )
    return mdpc.parse(f"""
        const MAP = [{", ".join(f'"{row}"' for row in rows)}]
        const LAST = {size - 1}
        var r in 0..LAST
        var c in 0..LAST
        start r = 0, c = 0
        discount 1
        terminal MAP[r][c] == "H" or r + c == 2 * LAST
        action go(a in 0..3) {{
          d ~ {{a: 1 - 2 * {aside}, (a + 1) % 4: {aside}, (a + 3) % 4: {aside}}}
          r' = clamp(r + [1, 0, -1, 0][d], 0, LAST)
          c' = clamp(c + [0, 1, 0, -1][d], 0, LAST)
          reward {fall} if MAP[r'][c'] == "H" else {goal} if r' + c' == 2 * LAST else 0
        }}""")


@pytest.mark.usefixtures("floats_alone")
@pytest.mark.parametrize(
    "shape", [(8, 0.2, "0.1", 1, 0), (8, 0.2, "0.1", -1, -2), (20, 0.1, "1/3", 1, -1)]
)
def test_a_frozen_lake_on_which_a_policy_can_linger_for_ages(shape):
    model = lake(*shape)
    solution = mdpc.solve(model, mode="numeric")
    assert_encloses(solution, mdpc.solve(model, mode="exact").V)
    assert_encloses(solution, mdpc.evaluate(model, solution.policy, mode="exact").V)


@pytest.mark.usefixtures("floats_alone")
def test_a_task_without_end_at_a_discount_next_to_1():
    model = mdpc.parse(
        "discount 1 - 1e-12\nstate A { action go { reward 1, goto B } }\n"
        "state B { action go { reward 2, goto A }\n action rest { reward 1.4 } }"
    )
    gamma, solution = 1 - Fraction(1, 10**12), mdpc.solve(model, mode="numeric")
    trip = 1 - gamma**2
    assert_encloses(solution, {"A": (1 + 2 * gamma) / trip, "B": (2 + gamma) / trip})
    assert solution.policy["B"] == "go"


@pytest.mark.usefixtures("floats_alone")
@pytest.mark.parametrize("objective", ["discount 0.9", "discount 1", "horizon 20"])
def test_a_fair_game_is_worth_exactly_0(objective):
    model = mdpc.parse(
        f"{objective}\nvar x in 0..1\nstart x = 0\naction bet {{\n"
        "1/3: reward 0.7, x' = 1 - x\n 2/3: reward 0.1, end }\n"
        "policy play { otherwise: {bet: 1/4, pay: 3/4} }\naction pay { cost 0.1, end }"
    )
    assert mdpc.evaluate(model, "play", mode="numeric").start_bounds == (0, 0)


@pytest.mark.parametrize("mode", ["exact", "numeric"])
def test_a_start_at_both_infinities_is_undefined(mode):
    text = "discount 1\nstate A { action go { reward 1 } }\nstate B { action go { cost 1 } }"
    solution = mdpc.solve(mdpc.parse(text), mode=mode)
    assert dict(solution.V) == {"A": math.inf, "B": -math.inf}
    with pytest.raises(mdpc.SpecError, match="can begin in A or in B"):
        solution.document().text()


@pytest.mark.parametrize("objective", ["discount 0.5", "horizon 2", "average reward"])
@pytest.mark.parametrize("reward", ["1e400", "1e308", "-1e400"])
def test_fractions_past_floats_are_not_given_as_bounds(objective, reward):
    text = f"{objective}\nstate A {{ action a {{ reward 1 }}\n action b {{ reward {reward} }} }}"
    with pytest.raises(mdpc.LimitError, match="too large for floats"):
        mdpc.solve(mdpc.parse(text), mode="numeric")


def test_the_lowest_float_as_a_penalty():
    model = mdpc.from_arrays(np.ones((2, 1, 1)), [[1, -sys.float_info.max]], 0.5)
    solution = mdpc.solve(model, mode="numeric")
    assert_encloses(solution, {0: 2})
    assert "-1.79769e+308" in solution.document().text()


def test_the_bias_never_outweighs_a_gap_in_gain_that_bounds_miss():
    model = mdpc.parse(
        "average reward\nstart A\nstate Good { action rest { reward 1 } }\n"
        "state A { action safe { goto Good }\n"
        "action risky { reward 100\n 1e-20: end\n otherwise: goto Good } }"
    )
    assert mdpc.solve(model, mode="exact").best["A"] == {"safe"}
    assert "safe" in mdpc.solve(model, mode="numeric").best["A"]


def test_a_grid_shows_no_digit_that_the_bounds_leave_open():
    model = mdpc.parse(
        "var r in 0..1\nvar c in 0..1\nstart r = 0, c = 0\ndiscount 0.5\n"
        "action go { r' = 1 - r, c' ~ uniform(0..1), reward [0.1, -0.2][r] }"
    )
    # V is 0 in the top row, and -0.2 in the other.
    rows = mdpc.solve(model, mode="numeric").document().text().split("V, rounded")[1].splitlines()
    assert [row.split()[1:] for row in rows[2:4]] == [["≈", "0"] * 2, ["-0.2"] * 2]


def test_a_prize_beyond_the_horizon_is_worth_exactly_0():
    model = mdpc.parse(
        "var x in 0..12000\nstart x = 0\nhorizon 10\n"
        "action go { reward 1 if x == 12000 else 0\n 0.5: x' = min(x + 1, 12000)\n 0.5: stay }"
    )
    assert mdpc.solve(model).start_bounds == (0, 0)


def test_the_bias_of_a_large_model_that_mixes_fast():
    size = 30_000
    model = mdpc.parse(
        f"var x in 0..{size - 1}\nstart x = 0\naverage reward\naction go(k in 0..2) {{\n"
        "reward ((31 * x + 17 * k) % 9 - 4) * (1e9 if x % 97 == 0 else 1e-3)\n"
        f"0.3: x' = (7 * x + 13 * k + 1) % {size}\n 0.7: x' = (x * x + 101 * k + 5) % {size} }}"
    )
    solution = mdpc.solve(model)
    bias, gain, x = solution.bias.to_numpy(), solution.start_value, np.arange(size)
    best = np.max(
        [
            ((31 * x + 17 * k) % 9 - 4) * np.where(x % 97 == 0, 1e9, 1e-3)
            + 0.3 * bias[(7 * x + 13 * k + 1) % size]
            + 0.7 * bias[(x * x + 101 * k + 5) % size]
            for k in range(3)
        ],
        axis=0,
    )
    assert np.abs(best - gain - bias).max() <= 1e-6 * np.abs(bias).max()


@pytest.mark.slow
def test_the_average_cost_of_a_vast_warehouse_is_that_of_a_small_one():
    text = (
        "const ROOM = 60\nvar x in 0..ROOM\nstart x = 0\naverage reward\nminimize cost\n"
        "action order(k in 0..min(12, ROOM - x)) { d ~ poisson(4, max=15)\n"
        "cost (5 if k > 0 else 0) + k + x / 10 + 9 * max(d - x - k, 0), x' = max(x + k - d, 0) }"
    )
    small, vast = (mdpc.solve(mdpc.parse(text, {"ROOM": room})) for room in (60, 5000))
    assert vast.start_value == pytest.approx(small.start_value, rel=1e-6)
