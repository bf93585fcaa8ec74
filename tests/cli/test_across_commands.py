"""What one command accepts or writes means the same to the others."""

import json
import weakref
from fractions import Fraction

import pytest
import sympy

import mdpc

HORIZON = """
param c in [0, 5] = 1
horizon 3
discount 0.9
var x in 0..2
start x = 0
final reward 10 * x
action up when x < 2 { cost c, x' ~ uniform(x..x + 1) }
action sell { reward 2 * x + 1, x' = 0 }
"""
AVERAGE = """
param q in [0, 1] = 0.25
average reward
minimize cost
start ok
state ok {
  action run {
    cost 1
    q: goto bad
    otherwise: stay
  }
}
state bad {
  action run { cost 5 }
  action fix { cost 8, goto ok }
}
"""
COIN = """
mdp
module coin
  s : [0..2];
  [fair] s=0 -> 0.5 : (s'=1) + 0.5 : (s'=2);
  [bent] s=0 -> 0.25 : (s'=1) + 0.75 : (s'=2);
  [] s>0 -> true;
endmodule
"""
INVEST = "specs/invest.mdp"

pytestmark = pytest.mark.usefixtures("in_repository")


@pytest.fixture
def saved(tmp_path):
    def save(name, text):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return save


def test_the_policy_of_a_horizon_attains_its_values():
    model = mdpc.parse(HORIZON)
    solution = mdpc.solve(model)
    # Sell once and then go up twice, which leaves x at 1 on average.
    gamma = Fraction(9, 10)
    best = 1 - gamma - gamma**2 + 10 * gamma**3
    assert solution.start_value == best == Fraction(329, 50)
    for policy in solution.policy, mdpc.solve(model, symbolic="c").policy:
        assert mdpc.evaluate(model, policy).start_value == best
    assert mdpc.simulate(model, solution.policy).expected_return == pytest.approx(6.58)


def test_one_steps_actions_can_still_be_repeated():
    model = mdpc.parse(HORIZON)
    policy = mdpc.solve(model).policy
    assert mdpc.evaluate(model, dict(policy)).start_value == Fraction(271, 100)
    shorter = mdpc.parse(HORIZON, horizon=2)
    assert mdpc.evaluate(shorter, policy).start_value == Fraction(19, 10)


def test_the_commands_functions_take_a_path(tmp_path):
    assert mdpc.solve(INVEST).start_value == mdpc.evaluate(INVEST, "optimal").start_value == 4.5
    assert mdpc.check(INVEST, "V(A) == 4.5")[0].holds
    assert mdpc.simulate(INVEST, episodes=2).expected_return == pytest.approx(4.5)
    assert mdpc.learn(INVEST, steps=10, seeds=1).answer.start_value == 4.5
    assert mdpc.value_iteration(INVEST)[-1].V["A"] == 4.5
    assert "V(B) = 5" in mdpc.explain(INVEST).text()
    assert "V(B) = 5" in mdpc.equations(INVEST).text()
    assert mdpc.matrix_form(INVEST).states == ["A", "B"]
    assert "V = 4.5" in mdpc.show(INVEST).dot
    with pytest.warns(mdpc.SpecWarning):
        mdpc.save(INVEST, tmp_path / "invest.npz")
    assert mdpc.solve(tmp_path / "invest.npz").start_value == 4.5
    assert mdpc.check(tmp_path / "invest.npz") == []
    with pytest.raises(mdpc.SpecError, match="a model or the path of one, not Solution"):
        mdpc.simulate(mdpc.solve(INVEST))


@pytest.mark.parametrize(
    ("policy", "value"),
    [("optimal", 4.5), ("epsilon-greedy=0.3", 0.7 * 4.5 + 0.1 * (3 + 4.5 + 3.2))],
)
def test_every_command_knows_the_same_policies(command, policy, value):
    def data(name, *more):
        ran = command(name, INVEST, "--policy", policy, "--format", "json", *more)
        return json.loads(ran.out)

    (point,) = data("sweep", "--over", "gamma=0.9", "--jobs", 1)["points"]
    for found in data("solve"), data("solve", "--symbolic", "gamma"), data("simulate"), point:
        assert found["start_value"]["value"] == pytest.approx(value)
    assert f"= {value:g}\n" in command("explain", INVEST, "--policy", policy).out


@pytest.mark.parametrize("given", [(), ("--policy", "uniform")])
def test_a_csv_of_closed_forms_holds_its_policy(command, saved, given):
    table = command("solve", INVEST, "--symbolic", "gamma", "--format", "csv", *given).out
    value = Fraction(107, 30) if given else Fraction(9, 2)
    assert mdpc.evaluate(INVEST, saved("policy.csv", table)).start_value == value


def test_closed_forms_say_that_they_leave_steps_out(command, saved):
    spec = saved("steps.mdp", HORIZON)
    assert "step 0 only" in command("solve", spec, "--symbolic=c", "--all", "--format=csv").err


def test_states_after_the_last_step_are_not_called_terminal(command, saved):
    out = command("solve", saved("steps.mdp", HORIZON), "--step", 3).out
    assert "x=2    20  (no step is left)" in out


def test_a_least_probability_is_not_called_a_cost(command, saved):
    asked = saved("coin.prism", COIN), "--property", "Pmin=? [F s=1]"
    for name, *more in (
        ("solve", "--symbolic", "gamma"),
        ("simulate", "--max-steps", 5),
        ("learn", "--steps", 100, "--seeds", 1),
        ("sweep", "--over", "discount=1", "--jobs", 1),
    ):
        out = command(name, *asked, *more).out
        assert "0.25" in out
        assert "cost" not in out
        data = json.loads(command(name, *asked, *more, "--format", "json").out)
        assert data.get("points", [data])[0]["objective"] == "cost"


def test_a_bare_prism_model_is_given_no_objective(command, saved):
    out = command("check", saved("coin.prism", COIN)).out
    assert out.endswith("compiles to 3 states, 4 choices; it has no claims\n")


def test_gains_are_said_to_be_per_step_and_the_bias_is_shown(command, saved):
    spec = saved("machine.mdp", AVERAGE)
    out = command("solve", spec, "--symbolic", "q").out
    assert "start cost per step: (1 + 8q)/(1 + q)" in out
    assert "the bias decides" in out
    assert "start cost per step" in command("sweep", spec, "--over", "q=0.5", "--jobs", 1).out
    # h(bad) = 8 - g + h(ok), and the bias has mean 0 over the shares 4/5 and 1/5.
    assert "gain = 2.4<br/>bias = 4.48" in mdpc.show(spec).dot


@pytest.mark.parametrize(
    ("reward", "exact"), [("3 * p * p", "sqrt(3)/3"), ("p * p + p", "(-1 + sqrt(5))/2")]
)
def test_square_roots_are_written_plainly(command, saved, reward, exact):
    actions = f"action a {{ reward 1 }}\naction b {{ reward {reward} }}"
    spec = saved("root.mdp", f"param p in [0, 1] = 0\ndiscount 0\n{actions}")
    data = json.loads(command("solve", spec, "--symbolic", "p", "--format", "json").out)
    (point,) = data["breakpoints"]
    assert point["exact"] == exact
    assert float(sympy.sympify(exact)) == pytest.approx(point["value"])


def test_an_algorithms_data_keeps_to_the_state_and_names_costs(command, saved):
    run = "explain", saved("machine.mdp", AVERAGE), "--discount", 0.5, "--state", "bad"
    run += "--algorithm", "value-iteration", "--sweeps", 2, "--format"
    rows = [line.split(",")[:3] for line in command(*run, "csv").out.splitlines()]
    assert rows[0] == ["sweep", "state", "cost"]
    assert rows[1:] == [["0", "bad", "0.0"], ["1", "bad", "5.0"], ["2", "bad", "7.5"]]
    data = json.loads(command(*run, "json").out)
    assert (data["objective"], data["sweeps"][2]["greedy"]) == ("cost", {"bad": "run"})


def test_a_mode_is_not_passed_over_by_explain(command):
    ran = command("explain", INVEST, "--numeric")
    assert (ran.code, ran.err) == (2, "error: --numeric needs --algorithm\n")


def test_a_trace_of_updates_says_that_it_is_not_in_costs(command, saved):
    spec = saved("machine.mdp", AVERAGE)
    assert "are in rewards" in command("learn", spec, "--discount=0.5", "--trace", "--steps=3").out


def test_a_step_of_a_horizon_is_let_go_when_the_next_is_taken():
    steps = mdpc.solve(mdpc.parse(HORIZON)).each_step()
    first = next(steps)
    assert first.policy_at(0) == "sell"
    seen = weakref.ref(first)
    del first
    assert (next(steps).step, seen()) == (1, None)
