"""Constrained optima and frontiers, against SciPy's linear program over occupancies."""

import pickle
from fractions import Fraction
from itertools import pairwise
from random import Random

import numpy as np
import pytest
from scipy.optimize import linprog

import mdpc
from mdpc.solvers.constrained.solve import constrained_value, is_achievable
from mdpc.solvers.request import Request

OBJECTIVES = ["discount 0.9", "discount 1", "discount 0.8\nhorizon 4", "average reward"]
TIGHT = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}


def random_spec(seed, objective, requirements):
    """Two measures of both signs. At discount 1 every step may end the episode."""
    random = Random(seed)
    size, lines = random.randint(2, 6), [objective, "measure a, b", "start s0"]
    for state in range(size):
        lines.append(f"state s{state} {{")
        for action in range(random.randint(1, 3)):
            paid = [random.randint(low, 6) for low in (-3, 0, -2)]
            lines.append("action go{} {{\nreward {}, a += {}, b += {}".format(action, *paid))
            lines.append(f"{random.randint(1, 7)}/10: goto s{random.randrange(size)}")
            lines.append("1/5: end" if objective == "discount 1" else "1/5: goto s0")
            lines.append(f"otherwise: goto s{random.randrange(size)}\n}}")
        lines.append("}")
    if "horizon" in objective:
        lines.append("final reward 5 if s1 else 1")
    return "\n".join([*lines, *(f"require {x}" for x in requirements)])


def linear_program(model, goal=None):
    """The best reward, or else the best weighted sum, by Puterman's and Kallenberg's programs."""
    graph, objective, size = model.graph, model.objective, model.state_count
    out, into = np.zeros((2, size + 1, graph.choice_count))
    out[graph.owners(), np.arange(graph.choice_count)] = 1
    branches = np.repeat(np.arange(graph.choice_count), np.diff(graph.first_branch))
    np.add.at(into, (graph.successor, branches), model.dynamics.probability.rounded.values)
    out, into = out[:-1], into[:-1] * model.discount
    start = np.bincount(model.start.graph.successor, model.start.probability.rounded.values, size)
    streams = {name: x.amount.rounded.values for name, x in model.measures.items()}
    streams[None] = model.dynamics.reward.rounded.values
    flow, inflow = out - into, start
    if steps := objective.horizon:
        flow = np.kron(np.eye(steps), out) - np.kron(np.eye(steps, k=-1), into)
        inflow = np.pad(start, (0, size * (steps - 1)))
        streams = {name: np.tile(x, steps) for name, x in streams.items()}
        streams[None][-graph.choice_count :] += model.final_reward.rounded.values @ into
    elif objective.is_per_step:
        flow, inflow = np.block([[flow, 0 * flow], [out, flow]]), np.append(0 * start, start)
        streams = {name: np.append(x, 0 * x) for name, x in streams.items()}
    rows = [-x.sign * streams[x.measure] for x in model.requirements]
    limits = [-x.sign * float(x.bound) for x in model.requirements]
    gains = sum(weight * streams[name] for name, weight in (goal or {None: 1}).items())
    found = linprog(-gains, rows or None, limits or None, flow, inflow, options=TIGHT)
    return -found.fun if found.success else None


def binding_model(seed, objective):
    """One or two requirements, most of which bind and a few of which cannot be met."""
    free, random = mdpc.parse(random_spec(seed, objective, [])), Random(seed)
    totals, requirements = mdpc.solve(free).measures, []
    for name, sign, order in [("a", -1, "<="), ("b", 1, ">=")][: 1 + seed % 2]:
        extreme = sign * linear_program(free, {name: sign})
        bound = totals[name] + (extreme - totals[name]) * random.uniform(0, 1.1) - sign * 0.002
        requirements.append(f"total({name}) {order} {bound:.3f}")
    return mdpc.parse(random_spec(seed, objective, requirements))


def eased(model, name, amount):
    requirements = [
        x._replace(bound=float(x.bound) - x.sign * amount * (x.measure == name))
        for x in model.requirements
    ]
    return model.replace(requirements=requirements)


@pytest.mark.filterwarnings("ignore::mdpc.SpecWarning")
@pytest.mark.parametrize("mode", ["exact", "numeric"])
@pytest.mark.parametrize("objective", OBJECTIVES)
def test_random_models_agree_with_the_linear_program(objective, mode, seeds=range(4)):
    for seed in seeds:
        model = binding_model(seed, objective)
        if (best := linear_program(model)) is None:
            with pytest.raises(mdpc.InfeasibleError):
                mdpc.solve(model, mode=mode)
            continue
        solution = mdpc.solve(model, mode=mode)
        low, high = solution.start_bounds
        assert low - 1e-9 <= best <= high + 1e-9 and high - low < 1e-4
        attained = mdpc.evaluate(model, solution, mode="exact")
        assert low <= attained.start_value <= high
        for name, order, bound, _ in model.requirements:
            total, limit = attained.measures[name], Fraction(str(bound))
            assert total <= limit if order == "<=" else total >= limit
            assert solution.measures[name] == pytest.approx(total, abs=1e-6)
            slope = (linear_program(eased(model, name, 1e-5)) - best) / 1e-5
            assert solution.prices[name] == pytest.approx(slope, rel=1e-3, abs=1e-4)


@pytest.mark.filterwarnings("ignore::mdpc.SpecWarning")
@pytest.mark.parametrize("mode", ["exact", "numeric"])
@pytest.mark.parametrize("objective", OBJECTIVES)
def test_the_frontier_has_every_vertex_and_no_other_point(objective, mode, seeds=(1, 3)):
    for seed in seeds:
        model = binding_model(seed, objective)
        others = model.replace(requirements=model.requirements[1:])
        if linear_program(others) is None:
            continue
        vertices = np.array(mdpc.solve(model, mode=mode, frontier="a").vertices, float)
        assert vertices[0, 0] == pytest.approx(-linear_program(others, {"a": -1}), abs=1e-4)
        assert vertices[-1, 1] == pytest.approx(linear_program(others), abs=1e-4)
        slopes = [(b[1] - a[1]) / (b[0] - a[0]) for a, b in pairwise(vertices)]
        assert all(a > b for a, b in pairwise([*slopes, 0]))
        for (total, value), slope in zip(vertices, slopes, strict=False):
            best = linear_program(others, {None: 1, "a": -slope})
            assert value - slope * total == pytest.approx(best, abs=1e-4 * (1 + slope))


def fuel(requirement):
    with open("specs/fuel_budget.mdp", encoding="utf-8") as file:
        return mdpc.parse(file.read().partition("require")[0] + f"require {requirement}")


def test_the_fuel_budget():
    solution = pickle.loads(pickle.dumps(mdpc.solve("specs/fuel_budget.mdp")))
    assert solution.policy["Road"] == {"fast": Fraction(1, 4), "slow": Fraction(3, 4)}
    assert solution.best["Road"] == {"fast", "slow"}
    assert (solution.measures, solution.prices) == ({"fuel": 2.5}, {"fuel": Fraction(2, 3)})


@pytest.mark.parametrize(
    ("requirement", "cost", "price"),
    [
        ("total(fuel) <= 2", 2, Fraction(2, 3)),
        ("total(fuel) <= 10/3", Fraction(10, 9), 0),
        ("3 <= total(fuel) <= 3", Fraction(4, 3), Fraction(2, 3)),
        ("total(fuel) >= 3", Fraction(10, 9), 0),
    ],
)
def test_a_price_at_a_vertex_is_that_of_easing(requirement, cost, price):
    solution = mdpc.solve(fuel(requirement))
    assert (solution.start_value, solution.prices["fuel"]) == (cost, price)
    low, high = mdpc.solve(fuel(requirement), mode="numeric").start_bounds
    assert low <= cost <= high


def test_an_irrational_bound():
    low, high = mdpc.solve(fuel("total(fuel) <= sqrt(5)")).start_bounds
    assert low <= 2 - (5**0.5 - 2) * 2 / 3 <= high < low + 2e-6


@pytest.mark.parametrize("mode", ["exact", "numeric"])
def test_infeasibility_says_how_close_one_can_come(mode):
    with pytest.raises(mdpc.InfeasibleError, match=r"least that total\(fuel\) can be") as error:
        mdpc.solve(model := fuel("total(fuel) <= 1.5"), mode=mode)
    assert pickle.loads(pickle.dumps(error.value)).closest == pytest.approx(2)
    assert not is_achievable(model, Request.of(model, mode, 1e-6, True))


def one_state(objective, actions, requirement):
    return mdpc.parse(f"{objective}\nmeasure m\nstate A {{\n{actions}\n}}\nrequire {requirement}")


@pytest.mark.parametrize("mode", ["exact", "numeric"])
class TestLoopsAtDiscountOne:
    def test_waiting_for_ever_is_no_way_to_save(self, mode):
        actions = "action wait { cost 1 }\naction go { cost 1, m += 2, end }"
        with pytest.raises(mdpc.InfeasibleError, match="totals are all finite"):
            mdpc.solve(one_state("discount 1", actions, "total(m) <= 1"), mode=mode)

    def test_a_paying_loop_is_bounded_by_the_budget(self, mode):
        actions = "action mine { reward 3, m += 2 }\naction leave { end }"
        solution = mdpc.solve(one_state("discount 1", actions, "total(m) <= 5"), mode=mode)
        assert (solution.start_value, solution.prices["m"]) == pytest.approx((7.5, 1.5))
        assert solution.policy["A"] == pytest.approx({"mine": 5 / 7, "leave": 2 / 7})

    def test_a_free_loop_may_be_kept_for_ever(self, mode):
        actions = "action go { reward 3, m += 2, end }\naction idle { stay }"
        solution = mdpc.solve(one_state("discount 1", actions, "total(m) <= 0"), mode=mode)
        assert (solution.start_value, solution.policy["A"]) == (0, "idle")

    def test_staying_in_half_the_episodes_needs_memory(self, mode):
        actions = "action go { reward 3, m += 2, end }\naction idle { stay }"
        model = one_state("discount 1", actions, "total(m) <= 1")
        with pytest.raises(mdpc.LimitError, match=r"is 1\.5, but no policy without memory"):
            mdpc.solve(model, mode=mode)
        value = constrained_value(model, Request.of(model, mode, 1e-6, True))
        assert value.item(0) == pytest.approx(1.5)

    @pytest.mark.parametrize(
        ("actions", "why"),
        [
            ("action a { reward 1 }\naction b { m += 1, end }", "without limit"),
            ("action a { m += -1 }\naction b { cost 1, end }", "at no cost"),
            ("action a { cost 1, m += 1 }", "every policy risks"),
            ("action a { reward 1 }", "cannot be left"),
        ],
    )
    def test_infinite_totals_are_refused(self, mode, actions, why):
        with pytest.raises(mdpc.LimitError, match=why):
            mdpc.solve(one_state("discount 1", actions, "total(m) <= 1"), mode=mode)


MULTICHAIN = """average reward
measure m
start S
state S {{ action left {{ goto L }}, action right {{ goto R }} }}
state L {{ action work {{ reward 4, m += 2 }} {} }}
state R {{ action rest {{ reward 1 }} }}
require total(m) <= 0.5"""


@pytest.mark.parametrize("mode", ["exact", "numeric"])
def test_a_multichain_optimum_is_attained_or_refused(mode):
    solution = mdpc.solve(mdpc.parse(MULTICHAIN.format("")), mode=mode)
    assert solution.start_value == pytest.approx(1.75)
    assert solution.policy["S"] == pytest.approx({"left": 0.25, "right": 0.75})
    text = MULTICHAIN.format(", action quit { goto R }").replace("start S", "start L")
    with pytest.warns(mdpc.SpecWarning), pytest.raises(mdpc.LimitError, match=r"1\.75.*memory"):
        mdpc.solve(mdpc.parse(text), mode=mode)


QUEUE = """discount 0.9
measure energy
var n in 0..{}
start n = {}
action serve(speed in 0..2) {{
  cost min(n, 60), energy += speed^2
  0.35: n' = min(n + 1, {})
  0.25 + 0.15 * speed: n' = max(n - 1, 0)
  otherwise: stay
}}
require total(energy) <= {}"""


@pytest.mark.parametrize("budget", [0, 7, 100])
def test_a_long_queue_is_searched_near_its_start(budget):
    """With this discount, what lies past 150 jobs changes no digit that is compared."""
    best = linear_program(mdpc.parse(QUEUE.format(150, 5, 150, budget)))
    solution = mdpc.solve(mdpc.parse(QUEUE.format(12_000, 5, 12_000, budget)))
    low, high = solution.start_bounds
    assert low - 1e-7 <= best <= high + 1e-7 and high - low <= 1e-6 * abs(best)
    assert solution.measures["energy"] <= budget


def test_a_truncation_that_is_soon_left_is_not_trusted():
    """The prize is 1,500 steps away, beyond the part that is searched first."""
    model = mdpc.parse(
        """discount 0.999
        measure steps
        var n in 0..12000
        start n = 0
        action on { steps += 1, n' = min(n + 1, 12000) }
        action off { reward 100 if n == 1500 else 1, end }
        require total(steps) <= 200"""
    )
    share = 200 * 0.001 / (1 - 0.999**1500)
    assert mdpc.solve(model).start_value == pytest.approx(1 + share * (100 * 0.999**1500 - 1))
