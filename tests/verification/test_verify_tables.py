"""Verdicts on tables: what passes, what never does, and what is reported."""

from fractions import Fraction

import numpy as np
import pytest

import mdpc
from mdpc.testing import VerdictError, assert_q, assert_v
from tests.conftest import REPOSITORY
from tests.specimens.training import model_of

INVEST = {"A": {"cash_out": 3, "invest": 4.5, "gamble": 3.2}, "B": {"collect": 5}}
TRAP = """
    discount 1
    start A
    state A { action fall { goto Pit }
              action walk { cost 2, end } }
    state Pit { action stay { cost 1 } }
"""


def invest(**changes):
    return {"A": INVEST["A"] | changes, "B": INVEST["B"]}


@pytest.mark.parametrize(
    "table",
    [
        INVEST,
        {(s, a): Fraction(str(x)) for s, row in INVEST.items() for a, x in row.items()},
        np.array([[3, 4.5, 3.2, 99], [np.nan, -np.inf, 0, 5]], np.float32),
        np.array([[3, 4.5, 3.2, 0], [0, 0, 0, 5]], np.float16),
        lambda state, action: INVEST[state][action],
    ],
)
def test_the_right_table_passes_in_every_form(table):
    verdict = assert_q(model_of("invest"), table)
    assert verdict.regret == 0
    assert verdict.max_error < 1e-3


def test_a_failure_reports_the_entry_the_residual_and_the_regret():
    with pytest.raises(AssertionError) as raised:
        assert_q(model_of("invest"), invest(gamble=4.8))
    verdict, text = raised.value.verdict, str(raised.value)
    assert (verdict.max_error, verdict.regret) == pytest.approx((1.6, 1.3))
    assert "Bellman residual        1.6 at Q(A, gamble)" in text
    assert "0.05%" in text


@pytest.mark.parametrize(
    "options", [{}, {"tolerance": 1e9}, {"learning_rate": 0.5}, {"visits": 10}]
)
@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"A": INVEST["A"]}, "unexplored"),
        (invest(gamble=np.nan), "diverged"),
        (invest(gamble=np.inf), "diverged"),
        (invest(gamble=-1e308), "diverged"),
    ],
)
def test_missing_and_broken_entries_never_pass(table, cause, options):
    verdict = mdpc.verify(model_of("invest"), q=table, **options)
    is_excused = cause == "unexplored" and options.keys() & {"learning_rate", "visits"}
    expected = ("inconclusive", "undertrained") if is_excused else ("fail", cause)
    assert (verdict.verdict, verdict.diagnoses[0].id) == expected


def test_the_tolerance_is_absolute():
    model = model_of("invest")
    assert not mdpc.verify(model, q=invest(invest=4.51))
    assert mdpc.verify(model, q=invest(invest=4.51), tolerance=0.011)
    assert not mdpc.verify(model, q=invest(invest=4.51), tolerance=0.009)
    assert mdpc.verify(model, q=INVEST, tolerance=0)


def test_one_huge_penalty_does_not_loosen_the_rest():
    model = mdpc.parse(
        "discount 0.9\nstate A { action a { reward 1, end }\n action b { reward 2, end }\n"
        "action c { cost 1e9, end } }"
    )
    assert mdpc.verify(model, q=[[1, 2, -1e9]])
    assert not mdpc.verify(model, q=[[2, 1, -1e9]])


def test_values_of_a_given_policy():
    model, values = model_of("invest"), {"A": 4.2, "B": 5}
    assert_v(model, values, of="mostly_invest")
    assert_v(model, values, of={"A": {"invest": 0.8, "cash_out": 0.2}})
    assert_v(model, {"A": 0.7 * 4.5 + 0.1 * 10.7, "B": 5}, of="epsilon-greedy=0.3")
    with pytest.raises(VerdictError):
        assert_v(model, values)


def test_every_step_of_a_horizon_is_judged():
    model = model_of("inventory")
    table = np.array([step.Q.to_numpy() for step in mdpc.solve(model).every_step()])
    assert "30 entries" in assert_q(model, table).summary
    assert "only step 0" in str(assert_q(model, table[0]))
    table[2, 1, 0] += 1
    assert "Q(stock=1, order(0)) at step 2" in str(mdpc.verify(model, q=table))
    table[2] = np.nan
    assert not mdpc.verify(model, q=table)


def test_a_final_reward_and_a_long_horizon():
    text = "horizon {}\nfinal reward 10\ndiscount 0.5\nstate A {{ action a {{ reward 1 }} }}"
    verdict = assert_v(mdpc.parse(text.format(2)), [[4.0], [6.0]], learning_rate=0.1)
    assert "Bellman residual        0\n" in str(verdict)
    assert_v(mdpc.parse(text.format(100_000)), {"A": 2})
    assert not mdpc.verify(mdpc.parse(text.format(100_000)), v={"A": 3})


def test_infinite_values():
    model, right = mdpc.parse(TRAP), {"A": {"fall": -np.inf, "walk": -2}, "Pit": {"stay": -np.inf}}
    assert assert_q(model, right).regret == 0
    assert_q(model, right, learning_rate=0.1)
    verdict = mdpc.verify(model, q={"A": {"fall": -1, "walk": -2}, "Pit": {"stay": -50}})
    assert (verdict.verdict, verdict.max_error, verdict.regret) == ("fail", np.inf, np.inf)
    assert verdict.to_json()["max_error"] == "inf"


def test_costs_must_be_called_so():
    model = model_of("repair")
    solution = mdpc.solve(model)
    assert_q(model, solution.Q)
    assert_q(model, -solution.Q.to_numpy())
    assert mdpc.verify(model, q=solution.Q.to_numpy()).diagnoses[0].id == "sign"


def test_exact_values_pass_although_their_argmax_never_ends():
    model = mdpc.parse("discount 1\nstate A { action idle { stay }\n action go { reward 1, end } }")
    verdict = assert_q(model, [[1, 1]])
    assert verdict.regret == 0
    assert "first of equals has the regret 1" in verdict.notes[1]


def test_imported_and_average_reward_models():
    moves = np.array([[[1.0, 0], [0, 1]], [[0, 1], [1, 0]]])
    assert_v(mdpc.from_arrays(moves, np.array([[0.0, 0], [1, 0]]), discount=0.5), [1, 2])
    average = mdpc.parse("average reward\nstate A { action a { reward 3 } }")
    assert_v(average, {"A": 3})
    assert not mdpc.verify(average, v={"A": 2})


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "exactly one"),
        ({"q": INVEST, "v": {}}, "exactly one"),
        ({"q": INVEST, "tolerance": -1}, "tolerance"),
        ({"q": INVEST, "tolerance": float("nan")}, "tolerance"),
        ({"q": INVEST, "learning_rate": 0}, "above 0"),
        ({"q": INVEST, "learning_rate": 2}, "from 0 to 1"),
        ({"q": INVEST, "decay": 0.5}, "visit counts"),
        ({"q": INVEST, "visits": -3}, "visited"),
        ({"q": INVEST, "of": "epsilon-greedy"}, "needs an ε"),
        ({"q": INVEST, "of": "mostly_invets"}, "mostly_invest"),
        ({"q": np.zeros((3, 3))}, "shape"),
        ({"q": []}, "shape"),
        ({"policy": "uniform", "learning_rate": 0.1}, "no noise"),
    ],
)
def test_bad_arguments(options, words):
    with pytest.raises(mdpc.SpecError, match=words):
        mdpc.verify(REPOSITORY / "specs" / "invest.mdp", **options)
