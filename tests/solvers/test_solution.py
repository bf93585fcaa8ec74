from fractions import Fraction

import numpy as np
import pytest

import mdpc

pytestmark = pytest.mark.usefixtures("in_repository")


def test_results_are_fractions_by_name():
    solution = mdpc.solve(mdpc.load("specs/invest.mdp", {"gamma": "3/5"}))
    assert solution.V == {"A": 3, "B": 5}
    assert solution.Q["A", "gamble"] == Fraction(2)
    assert solution.advantage["A", "gamble"] == -1
    assert solution.best["A"] == {"cash_out", "invest"}
    assert solution.policy["A"] == "cash_out"
    assert type(solution.start_value) is Fraction


def test_arrays_go_by_index_and_mark_what_cannot_be_reached():
    solution = mdpc.solve(mdpc.load("specs/cliff_walking.mdp"))
    values, q = solution.V.to_numpy(), solution.Q.to_numpy()
    assert np.flatnonzero(np.isnan(values)).tolist() == list(range(37, 47))
    assert values[36] == solution.V[3, 0] == solution.V["row=3, col=0"] == solution.V[36] == -13
    assert q[36].tolist() == [-13, -113, -14, -14]
    assert np.isnan(q[47]).all()


def test_a_wrong_key_says_what_is_right():
    solution = mdpc.solve(mdpc.load("specs/invest.mdp"))
    with pytest.raises(KeyError, match="its actions are collect"):
        solution.Q["B", "invest"]
    assert "C" not in solution.V


def test_a_mixed_policy_reports_its_weights():
    solution = mdpc.evaluate(mdpc.load("specs/invest.mdp"), "mostly_invest")
    assert solution.policy["A"] == {"invest": Fraction(4, 5), "cash_out": Fraction(1, 5)}
    assert solution.start_value == Fraction(21, 5)


def test_an_absolute_tolerance():
    model = mdpc.load("specs/tandem_queue.mdp", {"SIZE": 50})
    lower, upper = mdpc.solve(model, tolerance=1e-6, relative=False).start_bounds
    assert 1000 < lower < upper < lower + 1e-6


def test_a_fraction_too_long_for_python_to_print_is_shown_rounded():
    spec = "discount 0.95\nhorizon 4000\nstate A\naction go { reward 1 }"
    solution = mdpc.solve(mdpc.parse(spec), mode="exact")
    assert repr(solution) == "<Solution: exact, 1 states, start value ≈ 20.0000>"
    assert repr(solution.V) == "{'A': ≈ 20.0000}"
