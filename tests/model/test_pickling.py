"""Models and results cross process boundaries whole, and are not solved again on the way."""

import pickle
from concurrent.futures import ProcessPoolExecutor
from fractions import Fraction
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pytest

import mdpc
from mdpc.explore import emitters
from mdpc.solvers import solve as solvers
from mdpc.symbolic import closed_forms

pytestmark = pytest.mark.filterwarnings("ignore::mdpc.SpecWarning")
SPECS = Path(__file__).parents[2] / "specs"
WALK = """
param p in (0, 1) = 1/3
var x in 0..6
start x = 2
terminal x == 6
action go {
  CHANCE: x' = x + 1, reward 2
  otherwise: x' = max(x - 1, 0), reward -1
}
action rest { reward -1 }
policy onward { otherwise: go }
"""
COIN = """
mdp
module coin
  side : [0..2];
  [a] side=0 -> pow(2, -0.5) : (side'=1) + 1 - pow(2, -0.5) : (side'=2);
  [b] side=0 -> 1/3 : (side'=1) + 2/3 : (side'=2);
  [] side>0 -> true;
endmodule
"""
P = [[[0.5, 0.5], [0.2, 0.8]], [[1, 0], [0.1, 0.9]]]


def walk(objective="discount 0.9", chance="p"):
    return mdpc.parse(WALK.replace("CHANCE", chance) + objective)


def archived(folder):
    mdpc.save(walk(), folder / "walk.npz", flat=True)
    return mdpc.load(folder / "walk.npz")


MODELS = {
    "discounted": lambda _: walk(),
    "parametric discount": lambda _: walk("discount p"),
    "total": lambda _: walk("discount 1", "1/5"),
    "horizon": lambda _: walk("horizon 4\nfinal reward x"),
    "average": lambda _: walk("average reward"),
    "irrational": lambda _: walk(chance="exp(-p)"),
    "prism": lambda _: mdpc.parse(COIN, property="Pmax=? [ F side=1 ]"),
    "prism always": lambda _: mdpc.parse(COIN, property="Pmax=? [ G side!=1 ]"),
    "prism threshold": lambda _: mdpc.parse(COIN, property="P>=1 [ F side>0 ]"),
    "arrays": lambda _: mdpc.from_arrays(P, [[1, 0], [2, 0.3]], 0.9),
    "arrays by branch": lambda _: mdpc.from_arrays(P, np.arange(8).reshape(2, 2, 2), 0.9),
    "gymnasium": lambda _: mdpc.from_gymnasium("FrozenLake-v1", 0.9),
    "archive": archived,
}


def copied(thing):
    return pickle.loads(pickle.dumps(thing))


def results(solution):
    tables = solution.V, solution.Q, solution.policy, solution.best
    return solution.start_value, solution.notes, [dict(table.items()) for table in tables]


@pytest.fixture(params=["python", "native"])
def emitter(request, monkeypatch):
    if request.param == "native":
        monkeypatch.setattr(emitters, "_fuel", lambda *_: 0)


@pytest.mark.parametrize("name", MODELS)
def test_a_model_keeps_its_numbers_law_and_policies(name, emitter, tmp_path):
    model = MODELS[name](tmp_path)
    for twin in (copied(model), mdpc.simulate(model, "uniform", episodes=2) and copied(model)):
        assert results(mdpc.solve(twin)) == results(mdpc.solve(model))
        assert twin.law.of(0) == model.law.of(0)
        for policy in model.policies:
            assert results(mdpc.evaluate(twin, policy)) == results(mdpc.evaluate(model, policy))


@pytest.mark.parametrize("mode", [None, "numeric"])
@pytest.mark.parametrize("name", MODELS)
def test_a_solution_is_not_solved_again(name, mode, tmp_path, monkeypatch):
    model = MODELS[name](tmp_path)
    solutions = [mdpc.solve(model, mode=mode)]
    if name != "prism always":
        solutions.append(mdpc.evaluate(model, "uniform", mode=mode))
    fresh = pickle.dumps(solutions)
    expected = list(map(results, solutions))
    used = pickle.dumps(solutions)
    monkeypatch.setattr(solvers, "SOLVERS", {})
    for stored in (fresh, used):
        assert list(map(results, pickle.loads(stored))) == expected


def test_other_steps_and_the_bias_survive():
    finite, average = (
        mdpc.solve(walk("horizon 4\nfinal reward x")),
        mdpc.solve(walk("average reward")),
    )
    for step in (2, 4):
        assert results(copied(finite).at_step(step)) == results(copied(finite.at_step(step)))
    assert copied(average).bias == average.bias


@pytest.mark.parametrize(
    "objective", ["discount 0.9", "horizon 2\nminimize cost", "average reward"]
)
@pytest.mark.parametrize("names", ["p", "gamma"])
def test_closed_forms_survive(objective, names, monkeypatch):
    text = f"""
    param p in (0, 1) = 1/3
    param gamma in (0, 1) = 1/2
    var x in 0..1
    start x = 0
    action go {{
      p: x' = 1 - x, reward 3 * x * gamma
      otherwise: reward 0
    }}
    action rest {{ reward p * p / 2 }}
    {objective.replace("0.9", "gamma")}
    """
    solution = mdpc.solve(mdpc.parse(text), symbolic=names)
    monkeypatch.setattr(closed_forms, "prepare", None)
    before = copied(solution)
    expected = results(solution), solution.document().text()
    for twin in (before, copied(solution)):
        assert (results(twin), twin.document().text()) == expected


def test_closed_forms_survive_where_another_policy_is_invalid():
    model = walk("horizon 2\npolicy mixed { otherwise: {go: 2 * p, rest: 1 - 2 * p} }")
    solution = mdpc.solve(model, symbolic="p")
    assert results(copied(solution)) == results(solution)


def test_an_irrational_breakpoint_and_total_reward_survive():
    model = mdpc.parse("""
    param g in [0, 1] = 0.5
    discount g
    start A
    state A { action now { reward 1, end }
              action later { goto B } }
    state B { action wait { goto C } }
    state C { action collect { reward 2, end } }
    """)
    solution = mdpc.solve(model, symbolic="g")
    twin = copied(solution)
    assert (str(twin.breakpoints), twin.document().text()) == (
        "[sqrt(2)/2]",
        solution.document().text(),
    )


def test_closed_forms_in_two_parameters_survive():
    solution = mdpc.evaluate(walk(), "onward", symbolic="p,gamma")
    assert results(copied(solution)) == results(solution)


def test_a_long_irrational_sum_needs_no_deep_recursion():
    model = walk("discount 0.9\naction sum { reward sum(sqrt(k) for k in 1..3000) }")
    assert mdpc.solve(copied(model)).start_value == mdpc.solve(model).start_value


@pytest.mark.parametrize(
    "make",
    [
        lambda model: mdpc.check(model, "V(x=2) < 100"),
        lambda model: mdpc.verify(model, q=np.zeros((7, 2))),
        lambda model: mdpc.verify(model, policy="onward"),
        lambda model: mdpc.simulate(model, "onward", episodes=5, seed=1),
        lambda model: mdpc.sweep(model, {"p": [0.2, 0.4]}, workers=1),
        lambda model: mdpc.value_iteration(model),
        lambda model: mdpc.policy_iteration(model),
        lambda model: mdpc.explain(model),
        lambda model: mdpc.equations(model),
        lambda model: mdpc.matrix_form(model, "onward"),
        lambda model: mdpc.solve(model).policy,
    ],
)
def test_other_results_survive(make):
    result = make(walk())
    assert str(copied(result)) == str(result)
    assert str(copied(result)) == str(result)


def test_errors_keep_their_place_and_notes():
    for text, kind in (("discount 2", mdpc.SpecError), ("horizon 10^12", mdpc.LimitError)):
        with pytest.raises(kind) as caught:
            walk(text)
        twin = copied(caught.value)
        assert (type(twin), str(twin)) == (kind, str(caught.value))


def test_a_spawned_process_returns_its_solution():
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        solution = pool.submit(mdpc.solve, SPECS / "invest.mdp").result()
    assert isinstance(solution.start_value, Fraction)
    assert results(solution) == results(mdpc.solve(SPECS / "invest.mdp"))
