"""Models too large for brute force, against closed forms and an independent linear solve."""

import math
from fractions import Fraction

import numpy as np
import pytest
from scipy.sparse import csr_array, eye_array
from scipy.sparse.linalg import spsolve

import mdpc
from mdpc.base import limits
from mdpc.native import threads
from tests.solvers import array_models as shapes
from tests.solvers.array_models import imported

pytestmark = pytest.mark.filterwarnings("ignore::mdpc.SpecWarning")

SHAPES = {
    "random": lambda: shapes.garnet(700, 4, 10),
    "dense": lambda: shapes.garnet(120, 3, 300),
    "maze": lambda: shapes.gridworld(50, 0.25, 0),
    "costly grid": lambda: shapes.gridworld(50, 0.1, 0.04),
    "queues": lambda: shapes.two_queues(45),
    "inventory": lambda: shapes.warehouse(200, 20, 10),
    "chain": lambda: shapes.river_swim(6000),
}


@pytest.fixture(autouse=True)
def floats_alone(monkeypatch):
    monkeypatch.setattr(limits, "EXACT_FALLBACK_BRANCHES", 0)


def assert_encloses(solution, state, value):
    lower, upper = solution.V.bounds(state)
    assert lower <= value <= upper
    assert upper - lower <= 1e-6 * abs(value)


@pytest.mark.parametrize("discount", [0.9, 0.9999])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_policy_attains_bounds_that_no_action_beats(shape, discount):
    pairs = SHAPES[shape]()
    solution = mdpc.solve(imported(pairs, discount), mode="numeric")
    size, matrix = pairs.P.shape[1], csr_array(pairs.P)
    rows = np.arange(size) * (len(pairs.R) // size) + list(solution.policy.values())
    values = spsolve((eye_array(size) - discount * matrix[rows]).tocsc(), pairs.R[rows])
    bounds, noise = solution.V.vector, 1e-11 * np.abs(values).max()
    assert (bounds.lower <= values + noise).all()
    assert (pairs.R + discount * (matrix @ values) <= bounds.upper[pairs.states] + noise).all()
    assert (bounds.upper - bounds.lower).max() <= 1e-6 * np.abs(values).max()
    assert solution.is_best[rows].all()


def test_results_do_not_depend_on_the_number_of_threads(monkeypatch):
    model, results = imported(shapes.garnet(15_000, 4, 10), 0.99), []
    for count in (1, 3):
        monkeypatch.setattr(threads, "_thread_count", lambda count=count: count)
        results.append(mdpc.solve(model).Q.vector.upper)
    assert np.array_equal(*results)


def walk(size, objective, more):
    return mdpc.parse(
        f"var x in 0..{size}\n{objective}\n{more}\n"
        "action step { cost STEP_COST\n UP: x' = x + 1, reward PRIZE if x + 1 == GOAL else 0\n"
        f" otherwise: x' = max(x - 1, 0) }}\nconst GOAL = {size}\nterminal x == GOAL"
    )


def test_a_tiny_start_value_is_right_relative_to_itself():
    constants = "const UP = 0.4\nconst PRIZE = 1\nconst STEP_COST = 0"
    model = walk(400, "discount 1", f"start x = 1\nterminal x == 0\n{constants}")
    odds = Fraction(3, 2)
    assert_encloses(mdpc.solve(model, mode="numeric"), "x=1", (odds - 1) / (odds**400 - 1))


def test_a_long_fair_walk():
    constants = "const UP = 0.5\nconst PRIZE = 0\nconst STEP_COST = 1"
    model = walk(5000, "discount 1", f"start x = 0\n{constants}")
    assert_encloses(mdpc.solve(model), "x=0", -5000 * 5001)


def test_floats_never_stop_silently():
    constants = "const UP = 0.4\nconst PRIZE = 0\nconst STEP_COST = 1"
    with pytest.raises(mdpc.LimitError, match="could not be proved"):
        mdpc.solve(walk(1200, "discount 1", f"start x = 0\n{constants}"))


def test_fractions_take_over_where_floats_fail(monkeypatch):
    monkeypatch.undo()
    constants = "const UP = 0.4\nconst PRIZE = 0\nconst STEP_COST = 1"
    solution = mdpc.solve(walk(1200, "discount 1", f"start x = 0\n{constants}"))
    # Going up from k takes t(k) = 5/2 + 3/2 t(k - 1) steps.
    times = (Fraction(15, 2) * Fraction(3, 2) ** k - 5 for k in range(1200))
    assert solution.start_value == -sum(times)


@pytest.mark.parametrize("sign", ["reward", "cost"])
def test_a_start_value_of_zero_is_exact(sign):
    model = mdpc.parse(
        f"discount 0.9\nstart A\nstate A {{ action wait {{ 0.5: goto B\n 0.5: goto A }} }}\n"
        "state B { action wait { goto A }\n action fall { goto C } }\n"
        f"state C {{ action stay {{ {sign} {'1' if sign == 'cost' else '0'} }} }}"
    )
    assert mdpc.solve(model, mode="numeric").start_bounds == (0, 0)


@pytest.mark.parametrize(("prize", "value"), [(1201, math.inf), (1199, 1199)])
def test_a_long_loop_with_both_signs(prize, value):
    model = mdpc.parse(
        "var x in 0..1200\nstart x = 0\ndiscount 1\naction quit { end }\n"
        f"action go {{ reward {prize} if x == 0 else -1, x' = (x + 1) % 1201 }}"
    )
    assert mdpc.solve(model).start_value == pytest.approx(value)


def test_a_loop_that_breaks_even_is_refused_only_if_it_tempts(monkeypatch):
    monkeypatch.undo()
    text = (
        "discount 1\nconst PRIZE = 5\nstart A\nstate B { action down { reward -1, goto A } }\n"
        "state A { action up { reward 1, goto B }\n action leave { reward PRIZE, end } }"
    )
    solution = mdpc.solve(mdpc.parse(text))
    assert (solution.V["B"], solution.policy["A"]) == (4, "leave")
    with pytest.raises(mdpc.SpecError, match="A –up→ B –down→ A"):
        mdpc.solve(mdpc.parse(text, {"PRIZE": 0.5}))


def test_keeping_a_free_loop_is_noted():
    model = mdpc.parse(
        "discount 1\nstate A { action pay { cost 1, end }\n action idle { goto A } }"
    )
    assert "A –idle→ A" in mdpc.solve(model).notes[0]


@pytest.mark.parametrize("objective", ["discount 0.5", "discount 1", "horizon 2", "average reward"])
def test_overflow_is_never_taken_for_infinity(objective):
    action = "action a { reward 1e400\n 0.5: end\n 0.5: goto A }"
    if objective == "average reward":
        action = "action a { reward 1e400 }"
    with pytest.raises(mdpc.LimitError):
        mdpc.solve(mdpc.parse(f"{objective}\nstate A {{ {action} }}"), mode="numeric")


@pytest.mark.parametrize("shift", [0, 2, 1e-3])
def test_a_long_horizon_against_extended_precision(shift):
    pairs = shapes.two_queues(45)
    pairs = pairs._replace(R=np.round(pairs.R, 1) + shift)
    matrix, values = pairs.P.astype(np.longdouble), np.zeros(45 * 45, np.longdouble)
    for _ in range(300):
        values = (pairs.R + matrix @ values).reshape(-1, 4).max(axis=1)
    bounds = mdpc.solve(imported(pairs, 1, horizon=300)).V.vector
    assert (bounds.lower <= values).all()
    assert (values <= bounds.upper).all()
    assert (bounds.upper - bounds.lower).max() < 1e-7


def test_a_horizon_of_a_billion_stops_when_nothing_moves():
    model = mdpc.parse("horizon 1000000000\ndiscount 0.5\nstate A { action a { reward 1 } }")
    assert mdpc.solve(model).start_value == pytest.approx(2)


def test_the_average_cost_of_a_long_queue():
    model = mdpc.parse(
        "var n in 0..3000\nstart n = 0\naverage reward\nminimize cost\n"
        "action serve { cost n\n 0.45: n' = min(n + 1, 3000)\n otherwise: n' = max(n - 1, 0) }\n"
        "action idle { cost n\n 0.45: n' = min(n + 1, 3000)\n otherwise: n' = n }"
    )
    solution = mdpc.solve(model)
    # The length is geometric with ratio 9/11, and each customer adds 10 to the bias per place.
    assert solution.start_value == pytest.approx(4.5, rel=1e-6)
    assert solution.bias["n=1"] - solution.bias["n=0"] == pytest.approx(10, rel=1e-4)
    assert solution.best["n=5"] == {"serve"}


@pytest.mark.parametrize("goal", [1_000, 3_000, pytest.param(30_000, marks=pytest.mark.slow)])
def test_a_ruin_whose_chances_fall_through_hundreds_of_digits(goal):
    model = mdpc.parse(
        f"""
        discount 1
        var x in 0..{goal}
        start x = {goal // 2}
        terminal x == 0 or x == {goal}
        action bet(b in 1..2) when b <= x and x + b <= {goal} {{
          0.4: x' = x + b, reward 1 if x + b == {goal} else 0
          0.6: x' = x - b
        }}
        """
    )
    lower, upper = mdpc.solve(model, mode="numeric").start_bounds
    # The bolder bet is the better, and halves the distances.
    odds = Fraction(3, 2)
    assert lower <= (odds ** (goal // 4) - 1) / (odds ** (goal // 2) - 1) <= upper
    assert upper - lower <= max(1e-6 * lower, 1e-280)
