"""The textbook algorithms, against the book's own figures and their guarantees."""

import json
from fractions import Fraction

import numpy as np
import pytest
import sympy

import mdpc
from mdpc.cli import main

pytestmark = pytest.mark.usefixtures("in_repository")

# Sutton and Barto, example 4.1.
SMALL_GRID = """
discount 1
enum Way {up, down, left, right}
var row in 0..3
var col in 0..3
terminal row == col and row in {0, 3}
action move(way in Way) {
  reward -1
  row' = clamp(row + {up: -1, down: 1, left: 0, right: 0}[way], 0, 3)
  col' = clamp(col + {up: 0, down: 0, left: -1, right: 1}[way], 0, 3)
}
"""


def test_the_sweeps_of_figure_4_1():
    trace = mdpc.policy_evaluation(mdpc.parse(SMALL_GRID), "uniform", sweeps=10)
    assert trace[2].V[1] == Fraction(-7, 4) and trace[3].V[1] == Fraction(-39, 16)
    assert trace[10].V.to_numpy()[:4].round(1).tolist() == [0, -6.1, -8.4, -9.0]
    assert trace[0].distance == 22 and trace[3].bound is None
    assert mdpc.evaluate(trace.operator.model, trace[3].greedy).V[3] == -3


def test_in_place_uses_new_values_at_once():
    trace = mdpc.policy_evaluation(mdpc.parse(SMALL_GRID), "uniform", in_place=True, sweeps=1)
    assert [trace.V[at] for at in (1, 2, 3)] == [-1, Fraction(-5, 4), Fraction(-21, 16)]


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("spec", ["forest", "frozen_lake", "tandem_queue"])
def test_the_distance_never_exceeds_the_bound(spec, in_place):
    model = mdpc.load(f"specs/{spec}.mdp", {"SIZE": 2} if spec == "tandem_queue" else {})
    exact, floats = (
        mdpc.value_iteration(model, in_place=in_place, mode=mode, sweeps=12, initial=3)
        for mode in ("exact", "numeric")
    )
    truth = mdpc.solve(model, mode="exact").V
    for ours, rounded in zip(exact[1:], floats[1:], strict=True):
        assert ours.distance == max(abs(ours.V[x] - truth[x]) for x in truth) <= ours.bound
        assert rounded.V.to_numpy() == pytest.approx(ours.V.to_numpy(), rel=1e-12)


@pytest.mark.parametrize("mode", ["exact", "numeric"])
@pytest.mark.parametrize("spec", ["forest", "gridworld", "cliff_walking"])
def test_policy_iteration_improves_up_to_the_optimum(spec, mode):
    model = mdpc.load(f"specs/{spec}.mdp")
    trace = mdpc.policy_iteration(model, mode=mode)
    tables = np.nan_to_num([sweep.V.to_numpy() for sweep in trace])
    assert trace.converged and trace[-1].distance < 1e-9 and (np.diff(tables, axis=0) > -1e-9).all()
    assert mdpc.evaluate(model, trace.policy).start_value == mdpc.solve(model).start_value


def test_a_horizon_is_backward_induction():
    trace = mdpc.value_iteration(mdpc.load("specs/inventory.mdp"))
    assert len(trace) == 4 and trace.V[0] == Fraction(67, 16) and trace[3].greedy[0] == "order(3)"


def test_stopping_short_at_discount_1_is_reported(capsys):
    arguments = "explain tests/cases/paying_loop.mdp --algorithm policy-iteration --format json"
    assert main(arguments.split()) == 0
    assert json.loads(capsys.readouterr().out)["sweeps"][-1]["v"] == {"A": {"value": "inf"}}
    trace = mdpc.value_iteration(mdpc.load("tests/cases/tied_loop.mdp"), initial=2)
    assert trace.converged and trace[-1].distance == Fraction(3, 2)


def test_the_operators():
    model = mdpc.load("specs/invest.mdp")
    assert mdpc.bellman_optimality(model, {"A": 0, "B": 10}) == {"A": 9, "B": 5}
    assert mdpc.bellman_expectation(model, "mostly_invest", [0, 0.1])["A"] == Fraction("0.672")
    queue = mdpc.load("specs/tandem_queue.mdp", {"SIZE": 1})
    costs = mdpc.solve(queue, mode="exact").V
    assert mdpc.bellman_optimality(queue, costs, mode="exact") == costs
    with pytest.raises(mdpc.SpecError, match="no value for the state B"):
        mdpc.bellman_optimality(model, {"A": 0})


def test_the_discounted_return():
    gamma = sympy.Symbol("gamma")
    assert mdpc.discounted_return([-1, 2, 6, 3, 2], 0.5) == 2
    assert mdpc.discounted_return(np.array([0.1, 0.2]), 1) == Fraction(3, 10)
    assert mdpc.discounted_return([1, 0, 0.5], gamma) == 1 + gamma**2 / 2
    assert mdpc.discounted_return([], 0.9) == 0
    with pytest.raises(mdpc.SpecError, match="finite"):
        mdpc.discounted_return([float("nan")], 0.9)


def test_the_operators_take_symbols():
    model, symbols = mdpc.load("specs/forest.mdp"), sympy.symbols("a b c")
    for apply in mdpc.bellman_optimality, lambda m, v: mdpc.bellman_expectation(m, "uniform", v):
        formulas = apply(model, symbols)
        for numbers in [0, 1, 2], [9, -3, 1]:
            point = dict(zip(symbols, numbers, strict=True))
            assert {s: x.subs(point) for s, x in formulas.items()} == apply(model, numbers)


@pytest.mark.filterwarnings("ignore::mdpc.SpecWarning")
@pytest.mark.parametrize("mode", ["exact", "numeric"])
def test_policy_iteration_finds_the_best_gain_of_multichain_models(mode):
    for rng in map(np.random.default_rng, range(12)):
        P = (np.eye(5)[rng.integers(5, size=(2, 5))] + np.eye(5)) / 2
        model = mdpc.from_arrays(P, rng.integers(-3, 4, (5, 2)), average=True)
        trace = mdpc.policy_iteration(model, mode=mode)
        assert trace.converged
        assert trace.V.to_numpy() == pytest.approx(mdpc.solve(model).V.to_numpy())
        exact = mdpc.evaluate(model, dict(trace.policy)).bias.to_numpy()
        assert trace[-1].bias.to_numpy() == pytest.approx(exact, abs=1e-7)
