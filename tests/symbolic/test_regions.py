"""`--symbolic` as users meet it."""

import json
from fractions import Fraction

import numpy as np
import pytest
import sympy

import mdpc

pytestmark = pytest.mark.usefixtures("in_repository")

GAMMA, P = sympy.symbols("gamma p")
R = sympy.Rational


def run(command, *arguments: str, code: int = 0) -> str:
    ran = command("solve", *arguments)
    assert ran.code == code
    return ran.err if code else ran.out


def one_state(*lines: str, action: str, settings=None):
    return mdpc.parse("\n".join([*lines, f"state A {{ {action} }}"]), settings)


def test_invest_flips_at_three_fifths():
    solution = mdpc.solve(mdpc.load("specs/invest.mdp"), symbolic="gamma")
    assert solution.breakpoints == [R(3, 5)]
    assert [(str(x), x.V["A"], x.best["A"]) for x in solution.regions] == [
        ("0 ≤ γ < 3/5", 3, {"cash_out"}),
        ("γ = 3/5", 3, {"cash_out", "invest"}),
        ("3/5 < γ ≤ 1", 5 * GAMMA, {"invest"}),
    ]
    assert solution.Q["A", "gamble"] == 4 * GAMMA - R(2, 5)
    assert solution.policy["A"] == "invest" and solution.V.to_numpy().tolist() == [4.5, 5]


def test_the_table_names_each_action_with_its_region(command):
    lines = [
        " ".join(x.split())
        for x in run(command, "specs/invest.mdp", "--symbolic", "gamma").split("\n")
    ]
    assert {"V(A) = 3 cash_out", "V(A) = 5γ invest", "V(A) = 3 tie: cash_out, invest"} < set(lines)
    assert "Q(A, gamble) = 4γ − 2/5 never best" in lines


@pytest.mark.parametrize("name", ["gamma", "beta", "lambda", "E", "N", "γ", "I", "x", "率"])
def test_any_name_works_everywhere(name, tmp_path, command):
    spec = tmp_path / "loop.mdp"
    spec.write_text(
        f"param {name} in [0, 1) = 1/2\ndiscount {name}\n"
        "state A { action quit { reward 1, end }\n action wait { goto B } }\n"
        f"state B {{ action go {{ reward {name}^2 + 1, end }} }}\n"
        f"expect V(A) == max(1, {name}^3 + {name}) for all {name}\n",
        encoding="utf-8",
    )
    data = json.loads(run(command, str(spec), "--symbolic", name, "--format", "json"))
    symbol, value = sympy.Symbol(name), sympy.sympify(data["states"][0]["v"]["exact"])
    assert [value.subs(symbol, x) for x in (R(1, 2), R(9, 10))] == [1, R(1629, 1000)]
    (point,) = data["breakpoints"]
    root = sympy.sympify(point["exact"])
    assert sympy.minimal_polynomial(root, P) == P**3 + P - 1
    assert float(root) == pytest.approx(point["value"], rel=1e-14)
    model = mdpc.load(spec)
    assert all(mdpc.check(model)) and symbol in mdpc.equations(model)[0].free_symbols


def test_a_formula_that_is_wrong_at_an_end_is_not_used_there():
    solution = mdpc.solve(mdpc.load("tests/cases/parameter_edge.mdp"), symbolic="p")
    assert [solution.V["A"].subs(P, x) for x in (0, R(999, 1000), 1)] == [1, 1, 0]


def test_an_undefined_total_has_no_value():
    model = mdpc.parse(
        "param gamma in [0, 1] = 0.5\ndiscount gamma\nstart A\n"
        "state A { action go { reward 1, goto B } }\nstate B { action go { cost 1, goto A } }"
    )
    solution = mdpc.solve(model, symbolic="gamma")
    assert solution.regions[0].V["A"] == 1 / (1 + GAMMA)
    assert (
        "undefined" in solution.regions[1].problem and solution.V["A"].subs(GAMMA, 1) is sympy.nan
    )


def test_a_start_at_both_infinities_has_no_value():
    model = mdpc.parse(
        "discount 1/2\nstate A { action go { reward 1 } }\nstate B { action go { cost 1 } }"
    )
    start = mdpc.solve(model, symbolic="gamma").start_value
    assert start.subs(GAMMA, R(99, 100)) == 0 and start.subs(GAMMA, 1) is sympy.nan


def test_a_parameter_without_an_interval_is_limited_by_validity():
    bet = "action bet { p: reward 1, end\n otherwise: end }"
    solution = mdpc.solve(one_state("param p = 0.5", "discount 1", action=bet), symbolic="p")
    assert solution.V["A"] == P
    assert [(str(x), bool(x.problem)) for x in solution.regions] == [
        ("p < 0", True),
        ("0 ≤ p ≤ 1", False),
        ("p > 1", True),
    ]


def test_a_tie_at_one_point_is_a_breakpoint_though_nothing_flips():
    actions = "action sure { end }\n action risky { cost (p^2 - 2)^2, end }"
    solution = mdpc.solve(one_state("param p = 0", "discount 1", action=actions), symbolic="p")
    assert solution.breakpoints == [-sympy.sqrt(2), sympy.sqrt(2)]


def test_breakpoints_closer_than_floats_can_tell():
    actions = "action a { end }\n action b { cost (p^2 - 2) * (p^2 - 2 - 1e-40), end }"
    solution = mdpc.solve(
        one_state("param p in [0, 2] = 0", "discount 1", action=actions), symbolic="p"
    )
    assert [x.policy["A"] for x in solution.regions if not x.is_point] == ["a", "b", "a"]


def test_policy_weights_and_costs_are_symbolic():
    actions = "action a { cost 1 }\n action b { cost 3, end }"
    lines = (
        "param p in [0, 1] = 0",
        "discount 1",
        "minimize cost",
        "policy mix { A: {a: p, b: 1 - p} }",
    )
    value = mdpc.evaluate(one_state(*lines, action=actions), "mix", symbolic="p").V["A"]
    assert [value.subs(P, x) for x in (0, R(1, 2), 1)] == [3, 4, sympy.oo]


def test_a_step_of_a_horizon():
    solution = mdpc.solve(mdpc.load("specs/inventory.mdp"), symbolic="gamma", step=1)
    exact = mdpc.solve(mdpc.load("specs/inventory.mdp", discount="0.9"), step=1)
    assert {x: v.subs(GAMMA, R(9, 10)) for x, v in solution.V.items()} == dict(exact.V.items())


def test_a_kink_is_no_breakpoint_of_a_horizon():
    actions = "action a { reward abs(p) }\n action b { cost 1 }"
    solution = mdpc.solve(one_state("param p = 1", "horizon 3", action=actions), symbolic="p")
    assert solution.breakpoints == [] and [x.V["A"] for x in solution.regions] == [-3 * P, 3 * P]


def test_average_reward():
    model = mdpc.parse(
        "param p in (0, 1] = 0.5\naverage reward\n"
        "state A { action work { p: goto B\n otherwise: stay }\n action rest { reward 1 } }\n"
        "state B { action sell { reward 4, goto A } }"
    )
    solution = mdpc.solve(model, symbolic="p")
    assert solution.breakpoints == [R(1, 3)]
    assert solution.regions[-1].V["A"] == 4 * P / (1 + P)
    assert (solution.bias["B"] - solution.bias["A"]).subs(P, 1) == 2


def test_arrays_are_symbolic_in_their_discount():
    generator = np.random.default_rng(1)
    counts = generator.multinomial(8, np.full(12, 1 / 12), size=(1, 12))
    counts[0, 3] = 8 * np.eye(12)[7]
    rewards = generator.integers(-5, 5, (12, 1))
    solution = mdpc.solve(mdpc.from_arrays(counts / 8, rewards, discount=0.9), symbolic="gamma")
    for value in (R(1, 7), R(99, 100)):
        system = sympy.eye(12) - value * sympy.Matrix(counts[0]) / 8
        ours = [solution.V[state].subs(GAMMA, value) for state in range(12)]
        assert system * sympy.Matrix(ours) == sympy.Matrix(rewards)


def test_prism_models_are_symbolic_in_their_discount():
    text = """dtmc module m s : [0..1] init 0; [] s=0 -> 0.5 : (s'=1) + 0.5 : true; [] s=1 -> true;
    endmodule rewards s=0 : 1; endrewards"""
    model = mdpc.parse(text, property="R=? [F s=1]")
    assert sympy.simplify(mdpc.solve(model, symbolic="gamma").start_value - 2 / (2 - GAMMA)) == 0
    assert "0.5·V(s=0)" in str(mdpc.explain(model))


def test_several_parameters_give_the_inequalities():
    solution = mdpc.solve(
        mdpc.load("specs/recycling_robot.mdp"), symbolic=["alpha", "beta", "gamma"]
    )
    alpha, beta = sympy.symbols("alpha beta")
    assert sympy.simplify(solution.V["high"] - 2 / ((1 - GAMMA) * (1 + GAMMA * (1 - alpha)))) == 0
    for point in np.random.default_rng(0).integers(1, 20, (25, 3)).tolist():
        values = {x: R(k, 20) for x, k in zip((alpha, beta, GAMMA), point, strict=True)}
        best = mdpc.solve(
            mdpc.load("specs/recycling_robot.mdp", {str(x): str(v) for x, v in values.items()})
        ).best
        is_optimal = "search" in best["high"] and "recharge" in best["low"]
        assert all(x.subs(values) for x in solution.conditions) == is_optimal


def test_csv_has_values_and_formulas(command):
    rows = run(command, "specs/invest.mdp", "--symbolic", "gamma", "--format", "csv").split("\n")
    assert rows[3].startswith("A,0,gamble,3.2,4*Symbol('gamma') - 2/5,4.5,")


def test_a_given_policy_keeps_its_states_where_they_are_out_of_reach():
    model = mdpc.parse(
        "param p in [0, 1] = 0.5\ndiscount 1/2\nvar x in 0..1\nstart x = 0\n"
        "action go { reward x, x' ~ {1: p, 0: 1 - p} }\naction wait { stay }"
    )
    solution = mdpc.evaluate(model, {"x=0": "go", "x=1": "go"}, symbolic="p")
    assert solution.V["x=1"] == 1 + P and Fraction(0) in solution.regions[0]


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ("specs/invest.mdp --symbolic gama", 2, "did you mean `gamma`"),
        ("specs/gambler.mdp --symbolic GOAL", 2, "is a constant"),
        ("specs/invest.mdp --symbolic gamma --numeric", 2, "closed forms are exact"),
        ("specs/invest.mdp --symbolic gamma --step 2", 2, "no horizon"),
        ("specs/car_rental.mdp --set LOT=5 --symbolic gamma", 3, "irrational"),
        ("specs/invest.mdp --symbolic gamma --time-limit 1e-6", 3, "mdpc sweep"),
    ],
)
def test_refusals_say_why(command, arguments, code, message):
    assert message in run(command, *arguments.split(), code=code)


def test_a_large_model_is_refused_before_any_work():
    ring = np.roll(np.eye(1300), 1, axis=1)[None]
    with pytest.raises(mdpc.LimitError, match="too large for closed forms"):
        mdpc.solve(
            mdpc.from_arrays((ring + ring.mT) / 2, np.ones((1300, 1)), discount=0.9),
            symbolic="gamma",
        )
