"""`step`, against backward induction written out by hand, and faults past the horizon."""

import json
import pickle
from fractions import Fraction
from functools import cache

import numpy as np
import pytest

import mdpc
from mdpc.cli import main
from mdpc.testing import check_env

pytestmark = pytest.mark.filterwarnings("ignore::mdpc.SpecWarning")

SHOP = """
const PRICE = [2, 5, 3, 4]
const CHANCE = [0.2, 0.9, 0.5, 0.7]
param gamma in [0, 1] = 0.9
discount gamma
horizon 4
final reward stock + step / 4
var stock in 0..2
start stock = 1
terminal step == 3 and stock == 0
action wait { CHANCE[step]: { reward PRICE[step] * min(stock, 1), stock' = max(stock - 1, 0) }
  otherwise: stay }
action buy when step != 1 and stock < 2 { cost 1, stock' = stock + 1 }
action quit { reward step, end }
policy early { step == 0 and stock < 2: buy
  otherwise: wait }
"""
GAMMA = Fraction(9, 10)


@cache
def q_values(step, stock, policy=None):
    if step == 4 or (step, stock) == (3, 0):
        return {}
    chance, price = Fraction([2, 9, 5, 7][step], 10), [2, 5, 3, 4][step]

    def later(stock):
        return GAMMA * value(step + 1, stock, policy)

    sold = price * min(stock, 1) + later(max(stock - 1, 0))
    found = {"wait": chance * sold + (1 - chance) * later(stock), "quit": step}
    return found | ({"buy": later(stock + 1) - 1} if step != 1 and stock < 2 else {})


def value(step, stock, policy=None):
    if not (q := q_values(step, stock, policy)):
        return (stock + 1) * (step == 4)
    return max(q.values()) if policy is None else q["buy" if step == 0 and stock < 2 else "wait"]


def q_array():
    rows = [[q_values(step, stock) for stock in range(3)] for step in range(4)]
    names = "wait", "buy", "quit"
    return np.array([[[q.get(a, np.nan) for a in names] for q in row] for row in rows], float)


def shown(solution, form="table"):
    return "".join(solution.document().render(form))


@pytest.fixture(scope="module")
def shop():
    return mdpc.parse(SHOP)


@pytest.mark.parametrize("policy", [None, "early"])
def test_values_at_every_step(shop, policy):
    first = mdpc.evaluate(shop, policy) if policy else mdpc.solve(shop)
    for step in range(5):
        solution = pickle.loads(pickle.dumps(first.at_step(step)))
        assert dict(solution.V) == {f"stock={n}": value(step, n, policy) for n in range(3)}
        assert dict(solution.Q) == {
            (f"stock={n}", a): q for n in range(3) for a, q in q_values(step, n, policy).items()
        }
        assert solution.start_value == solution.V[1] == value(step, 1, policy)
        assert solution.V.to_numpy() == pytest.approx([value(step, n, policy) for n in range(3)])
    assert [x.step for x in first.every_step()] == [0, 1, 2, 3]
    low, high = mdpc.solve(shop, mode="numeric", step=2).start_bounds
    assert low <= value(2, 1) <= high


def test_claims(shop):
    for claim in (
        f"V(stock=2) == {value(1, 2)} at step 1",
        f"V(start) == {value(2, 1, 'early')} under early at step 2",
        "V() == stock + step / 4 for all states at step 4",
        "Q(stock=2, quit) == 3 at step 3",
        "V(start) >= 0 for all gamma",
    ):
        assert mdpc.check(shop, claim)[0].holds, claim
    with pytest.raises(mdpc.SpecError, match="not a state variable"):
        mdpc.check(shop, "V(step=1, stock=1) == 0")


def test_the_step_is_no_variable_in_output(shop):
    solution = mdpc.solve(shop, step=1)
    assert "step=" not in shown(solution) and "3 states, 8 choices" in shown(solution)
    found = json.loads(shown(solution, "json"))
    assert (found["horizon"], found["step"], found["state_count"]) == (4, 1, 3)
    assert [x["state"] for x in found["states"]] == ["stock=0", "stock=1", "stock=2"]


def test_tables_of_an_agent(shop):
    right, solution = q_array(), mdpc.solve(shop)
    by_step = [dict(x.Q) for x in solution.every_step()]
    for given in right, right.reshape(12, 3), by_step, solution, solution.Q:
        assert mdpc.verify(shop, q=given).passed
    assert mdpc.verify(shop, v=lambda stock, step: float(value(step, stock))).passed
    assert not mdpc.verify(shop, q=np.stack([right[0]] * 4)).passed
    with pytest.raises(mdpc.SpecError, match="needs every step"):
        mdpc.verify(shop, q=right[0])


def test_policies_in_any_form(shop):
    def early(stock, step):
        return "buy" if step == 0 and stock < 2 else "wait"

    tables = [{f"stock={n}": early(n, step) for n in range(3)} for step in range(4)]
    for given in early, tables:
        assert mdpc.evaluate(shop, given).start_value == value(0, 1, "early")
    assert mdpc.evaluate(shop, mdpc.solve(shop).policy).start_value == value(0, 1)
    assert mdpc.evaluate(shop, dict.fromkeys(range(3), "quit"), step=2).start_value == 2


@pytest.mark.parametrize("suffix", [".csv", ".npz"])
def test_simulation(shop, tmp_path, suffix):
    (spec := tmp_path / "shop.mdp").write_text(SHOP)
    log, result = tmp_path / f"a{suffix}", mdpc.simulate(shop, "early", episodes=4000)
    assert main(["simulate", str(spec), "--policy", "early", "--output", str(log)]) == 0
    assert result.mean_return == pytest.approx(float(value(0, 1, "early")), abs=0.2)
    assert b"step=" not in log.read_bytes()
    assert mdpc.verify(shop, transitions=log).passed
    assert not mdpc.verify(mdpc.parse(SHOP, {"PRICE": [2, 5, 4, 4]}), transitions=log).passed


@pytest.mark.parametrize("observe", ["", "observe stock > 0, step % 2"])
def test_an_environment_is_that_of_any_horizon(observe):
    model = mdpc.parse(SHOP + observe)
    env = mdpc.make_env(model, observation="tuple")
    observation, _ = env.reset(seed=0, options={"state": "stock=2", "step": 3})
    assert observation == ((3, 1, 1) if observe else (3, 2))
    assert env.unwrapped.state_name == "stock=2"
    assert env.step("quit")[1:3] == (3, True)
    assert check_env(mdpc.make_env(model), model, steps=2000).passed


@pytest.mark.parametrize(("suffix", "flat"), [(".mdp", False), (".mdp", True), (".npz", False)])
def test_conversion(shop, tmp_path, suffix, flat):
    mdpc.save(shop, path := tmp_path / f"copy{suffix}", flat=flat)
    assert mdpc.solve(path).start_value == value(0, 1)
    assert flat or mdpc.solve(path, step=4).V["stock=2"] == 3


def test_sweeps_do_not_reuse_another_horizon(shop):
    for name, values in ("horizon", [1, 2, 3, 4]), ("discount", [0, 0.25, 0.5, 0.75, 1]):
        points = mdpc.sweep(shop, {name: values}, workers=1)
        fresh = [mdpc.solve(mdpc.parse(SHOP, **{name: x})).start_value for x in values]
        assert [x.start_value for x in points] == fresh


def test_visits_add_up_over_the_steps():
    text = "horizon 3\nvar x in 0..1\nstart x = 0\naction a { reward step, x' = 1 - x }"
    plain = mdpc.solve(mdpc.parse(text.replace("step", "1"))).occupancy
    visits = mdpc.solve(mdpc.parse(text)).occupancy
    assert visits["x=0", "a"] == 2
    assert dict(visits) == dict(plain)


def test_a_requirement_holds_from_step_0():
    text = """horizon 3
    measure fuel
    action burn { reward 3 - step, fuel += 1 }
    action rest { stay }
    require total(fuel) <= 1.5"""
    solution = mdpc.solve(mdpc.parse(text))
    assert (solution.start_value, solution.measures) == (4, {"fuel": 1.5})
    assert (solution.at_step(1).start_value, solution.at_step(1).measures) == (1, {"fuel": 0.5})


def test_native_code_and_named_states():
    text = """horizon 300
    var x in 0..200
    start A, x = 0
    final reward x
    state A { action go { reward step, x' = min(x + 1, 200), goto B } }
    state B { action go { goto A } }"""
    assert mdpc.solve(mdpc.parse(text)).start_value == pytest.approx(sum(range(0, 300, 2)) + 150)


@pytest.mark.parametrize(
    "text",
    [
        "const step = 3\naction a { reward step }",
        "action a(step in 3..3) { reward step }",
        "action step { reward 3 }\npolicy p { otherwise: step }",
        "var step in 3..3\naction a { reward step }",
        "def f(step) = step\naction a { for step in 3..3 { reward f(step) } }",
    ],
)
def test_the_word_is_not_reserved(text):
    model = mdpc.parse(f"horizon 2\n{text}")
    assert (mdpc.solve(model).start_value, model.objective.horizon) == (6, 2)


@pytest.mark.parametrize(
    ("text", "message"),
    [("discount 0.5", "`step` needs a horizon"), ("horizon 2\nconst A = step", "a constant")],
)
def test_where_there_is_no_step(text, message):
    with pytest.raises(mdpc.SpecError, match=message):
        mdpc.parse(text + "\naction a { reward step }")


COUNTER = "horizon 3\nconst D = [5, 7, 2]\nvar t in 0..3\nstart t = 0\n"


@pytest.mark.parametrize(
    "rest",
    [
        "action a { reward D[t], t' = t + 1 }",
        "action a when t < 3 { reward D[t], t' = t + 1 }",
        "action a { reward D[t % 3], t' = t + 1 }",
        "action a { reward D[t % 3] - t // 2, t' = min(t + 1, 3) }\nfinal reward 1 / (t // 3)",
        "action a { reward D[t % 3], t' = min(t + 1, 3) }\naction b { t' = min(t + 1, 3) }\n"
        "policy p { t < 3: a }",
    ],
)
def test_a_fault_where_no_episode_acts_is_none(rest):
    solution = mdpc.solve(pickle.loads(pickle.dumps(mdpc.parse(COUNTER + rest))))
    assert dict(solution.V) == {"t=0": 14}
    later = solution.at_step(1)
    assert later.V["t=1"] == 9 and "t=1" in shown(later)
    assert "start_value" not in shown(later, "json")
    with pytest.raises(mdpc.SpecError, match="no value at step 1"):
        _ = later.start_value


def test_a_fault_within_the_horizon_is_one():
    with pytest.raises(mdpc.SpecError, match=r"(?s)index 3 is out of bounds.*in state t=3"):
        mdpc.parse(COUNTER + "action a { reward D[t], t' = t + 1 }", horizon=4)


def test_states_that_no_episode_reaches_cannot_swamp_a_model():
    text = "horizon 10\nvar x in 0..2^40\nstart x = 1\naction a(b in 0..1) { reward b * step, "
    model = mdpc.parse(text + "x' = 2 * x + b }")
    assert (model.state_count, mdpc.solve(model).start_value) == (2**11 - 1, 45)


def test_a_long_list_of_states_with_a_fault_past_the_horizon():
    states = "".join(
        f"state s{n} {{ action go {{ reward {n}, goto s{n + 1} }} }}\n" for n in range(600)
    )
    text = f"horizon 3\nstart s0\n{states}state s600 {{ action go {{ reward 1 / 0 }} }}"
    assert mdpc.solve(mdpc.parse(text)).start_value == 3
