"""The soft Bellman equation, against plain iteration and closed forms."""

import json
import math
import pickle
import re

import numpy as np
import pytest
from flint import arb
from scipy.special import entr, logsumexp, softmax

import mdpc
from mdpc.cli import main
from tests.processes import SPECS

pytestmark = pytest.mark.filterwarnings("ignore::mdpc.SpecWarning")

INVEST = SPECS / "invest.mdp"
BANDIT = "state A { action a { cost 1, goto A }\n action b { cost 2, goto A } }\nstart A\n"
LOOP = "discount 1\nstate A { action a { cost 1, goto A }\n action b { end } }\nstart A\n"


def random_case(seed, **objective):
    """The model, P[a, s, s'], R[s, a] and α. At discount 1 the last state is terminal."""
    rng = np.random.default_rng(seed)
    states, actions = int(rng.integers(2, 7)), int(rng.integers(2, 5))
    P = rng.dirichlet(np.full(states, 0.5), (actions, states)) * 0.8 + 0.2 / states
    R = rng.normal(size=(states, actions)) * 10.0 ** rng.integers(-1, 2)
    terminal = [states - 1] if objective == {"discount": 1} else []
    return mdpc.from_arrays(P, R, terminal=terminal, **objective), P, R, 10.0 ** rng.integers(-3, 2)


def iterate(P, R, discount, alpha, steps, policy=None, ends=False):
    v = np.zeros(len(R), np.longdouble)
    for _ in range(steps):
        q = R + discount * (P @ v).T
        if policy is None:
            top = q.max(axis=1)
            v = top + alpha * np.log(np.exp((q - top[:, None]) / alpha).sum(axis=1))
        else:
            v = (policy * q + alpha * entr(policy)).sum(axis=1)
        v[-1] *= not ends
    return v.astype(float), q.astype(float)


def assert_encloses(solution, values):
    lower, upper = np.array([solution.V.bounds(s) for s in range(len(values))], float).T
    slack = 1e-14 * np.abs(values).max()
    assert (lower - slack <= values).all() and (values <= upper + slack).all()
    assert (upper - lower).max() <= 1e-6 * np.abs(values).max()


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(
    "objective", [{"discount": 0.9}, {"discount": 1}, {"discount": 0.5, "horizon": 4}], ids=str
)
def test_random_models_agree_with_plain_iteration(seed, objective):
    model, P, R, alpha = random_case(seed, **objective)
    ends, steps = objective == {"discount": 1}, objective.get("horizon", 1000)
    values, q = iterate(P, R, objective["discount"], alpha, steps, ends=ends)
    solution = mdpc.solve(model, entropy=alpha)
    assert_encloses(solution, values)
    assert solution.Q.to_numpy()[0] == pytest.approx(q[0])
    policy = solution.policy[0] if isinstance(solution.policy[0], dict) else {solution.policy[0]: 1}
    chances = [policy.get(action, 0) for action in range(len(P))]
    assert chances == pytest.approx(softmax(q[0] / alpha), abs=1e-7)
    assert_encloses(mdpc.evaluate(model, solution.as_policy(), entropy=alpha), values)
    given = np.random.default_rng(seed).dirichlet(np.ones(len(P)), len(R))
    values, q = iterate(P, R, objective["discount"], alpha, steps, given, ends)
    evaluated = mdpc.evaluate(model, given, entropy=alpha)
    assert_encloses(evaluated, values)
    assert evaluated.Q.to_numpy()[0] == pytest.approx(q[0])


@pytest.mark.parametrize("seed", range(8))
def test_the_gain_is_the_growth_of_plain_iteration(seed):
    model, P, R, alpha = random_case(seed, average=True)
    earlier, later = (iterate(P, R, 1, alpha, steps)[0] for steps in (200, 201))
    solution = mdpc.solve(model, entropy=alpha)
    assert solution.V.to_numpy() == pytest.approx(later - earlier, rel=1e-9)
    assert np.diff(solution.bias.to_numpy()) == pytest.approx(np.diff(later), abs=1e-5)
    attained = mdpc.evaluate(model, solution.as_policy(), entropy=alpha)
    assert attained.start_value == pytest.approx(solution.start_value)


def test_a_large_model_agrees_with_plain_iteration():
    model = mdpc.load(SPECS / "car_rental.mdp", entropy=2)
    expected = mdpc.value_iteration(model, tolerance=1e-9).V.to_numpy()
    assert_encloses(mdpc.solve(model), expected)


def test_a_large_model_that_mixes_quickly_agrees_too():
    rng = np.random.default_rng(0)
    P, R = rng.dirichlet(np.ones(90), (3, 90)), rng.normal(size=(90, 3))
    solution = mdpc.solve(mdpc.from_arrays(P, R, 0.9), entropy=0.2)
    assert_encloses(solution, iterate(P, R, 0.9, 0.2, 400)[0])


def test_tables_show_the_likeliest_action_first():
    text = mdpc.solve(SPECS / "bus_engine.mdp", entropy=2).document().text()
    assert re.search(r"mileage=0 +\S+ +keep 0.99\d*, replace 0.00\d+", text)


@pytest.mark.parametrize("discount", ["0", "0.9999", "0.99999999"])
def test_costs_have_a_soft_minimum(discount):
    solution = mdpc.solve(mdpc.parse(f"minimize cost\nentropy 1/2\n{BANDIT}", discount=discount))
    each_step = -logsumexp([-2, -4]) / 2
    assert solution.V["A"] == pytest.approx(each_step / (1 - float(discount)), rel=1e-7)
    assert solution.policy["A"]["a"] == pytest.approx(1 / (1 + math.exp(-2)))


@pytest.mark.parametrize("discount", [0.9, 1])
def test_a_huge_penalty_does_not_widen_the_bounds(discount):
    P, R = np.array([[[0, 1], [0, 1]]] * 3), np.array([[-1e12, 0, 0], [0, 0, 0]])
    solution = mdpc.solve(mdpc.from_arrays(P, R, discount, terminal=[1]), entropy=1)
    assert solution.V.bounds(0) == pytest.approx([math.log(2)] * 2, rel=1e-11)


def test_a_loop_at_discount_one_is_finite_only_if_it_costs_enough():
    assert mdpc.solve(mdpc.parse(LOOP), entropy=2).V["A"] == pytest.approx(
        -2 * math.log(1 - math.exp(-1 / 2))
    )
    for text in LOOP.replace("cost 1", "cost 0"), LOOP.replace("cost 1", "reward 1"):
        with pytest.raises(mdpc.LimitError, match="go on for ever"):
            mdpc.solve(mdpc.parse(text), entropy=1)


def test_exp_and_log_are_as_accurate_as_the_bounds_assume():
    points = np.random.default_rng(0).uniform(0, 60, 300)
    for ours, exact, xs in (np.exp, arb.exp, -points), (np.log, arb.log, np.exp(-points)):
        for x, y in zip(xs.tolist(), ours(xs).tolist(), strict=True):
            for result in y, getattr(math, ours.__name__)(x):
                assert abs(float(exact(arb(x))) - result) <= 16 * math.ulp(result)


def test_a_policy_that_never_mixes_stays_exact():
    solution = mdpc.evaluate(INVEST, {"A": "invest"}, entropy=1)
    assert (solution.mode, solution.start_value) == ("exact", 4.5)


def test_the_softmax_policy_has_a_name_in_a_plain_model():
    chances = softmax([3, 4.5, 3.2])
    assert mdpc.evaluate(INVEST, "soft=1").start_value == pytest.approx(chances @ [3, 4.5, 3.2])


def test_a_spec_that_reads_the_step_keeps_it():
    model = mdpc.parse("horizon 3\nentropy 1\naction a { reward step }\naction b { reward 0 }")
    expected = [math.log(1 + math.exp(step)) for step in range(3)]
    later = mdpc.solve(model, step=1)
    assert later.is_soft_optimum and later.start_value == pytest.approx(sum(expected[1:]))
    assert mdpc.solve(model).start_value == pytest.approx(sum(expected))


def test_entropy_is_no_reserved_word():
    model = mdpc.parse(f"const entropy = 2\ndiscount 0\nentropy entropy\n{BANDIT}")
    assert mdpc.solve(model).start_value == pytest.approx(2 * logsumexp([-1 / 2, -1]))


@pytest.mark.parametrize("flat", [False, True])
@pytest.mark.parametrize("suffix", [".mdp", ".npz"])
def test_files_and_pickles_keep_it(tmp_path, suffix, flat):
    solution = pickle.loads(pickle.dumps(mdpc.solve(INVEST, entropy="1/3")))
    mdpc.save(solution.model, path := tmp_path / f"soft{suffix}", flat=flat)
    assert mdpc.solve(path).start_value == pytest.approx(logsumexp([9, 13.5, 9.6]) / 3)
    assert mdpc.solve(mdpc.load(path, discount=0)).start_value > 3
    assert mdpc.solve(mdpc.load(path, entropy=0)).start_value == 4.5


def test_a_sweep_goes_over_the_temperature():
    points = mdpc.sweep(INVEST, {"entropy": [0, 1, 2]}, workers=1)
    expected = [4.5, *(a * logsumexp(np.array([3, 4.5, 3.2]) / a) for a in (1, 2))]
    assert [float(point.start_value) for point in points] == pytest.approx(expected)


@pytest.mark.parametrize("horizon", [None, 3])
def test_simulated_returns_include_entropy(horizon):
    model = mdpc.load(SPECS / "forest.mdp", entropy=3, horizon=horizon)
    result, (value,) = mdpc.simulate(model, episodes=400), [mdpc.solve(model).start_value]
    assert result.expected_return == pytest.approx(value, rel=1e-5)
    assert result.interval[0] < value < result.interval[1]


@pytest.mark.parametrize("policy", [None, "uniform"])
@pytest.mark.parametrize("sense", ["", "minimize cost\n"])
def test_the_values_satisfy_the_derived_equations(policy, sense):
    model = mdpc.parse(f"{sense}discount 0.5\nentropy 0.3\n{BANDIT}")
    value = mdpc.evaluate(model, policy).V["A"] if policy else mdpc.solve(model).V["A"]
    (equation,) = mdpc.equations(model, policy)
    assert float(equation.rhs.subs(equation.lhs, value)) == pytest.approx(value)
    assert "α log" in mdpc.explain(model, policy).text()
    assert mdpc.explain(model, policy).render("json")


@pytest.mark.parametrize(("bound", "verdict"), [("-1", "fails"), ("1", "inconclusive")])
def test_a_claim_for_all_temperatures_is_not_proved_of_the_plain_model(bound, verdict):
    model = mdpc.parse(f"param t in [0, 1] = 0\nentropy t\ndiscount 0\n{BANDIT}")
    (outcome,) = mdpc.check(model, f"V(A) <= {bound} for all t")
    assert outcome.verdict == verdict


def test_json_has_the_temperature_and_the_policy(capsys):
    assert main(["solve", str(INVEST), "--entropy", "1", "--format", "json"]) == 0
    data = json.loads(capsys.readouterr().out)
    assert data["entropy"] == 1
    assert list(data["states"][0]["policy"].values()) == pytest.approx(softmax([3, 4.5, 3.2]))


@pytest.mark.parametrize(
    "call",
    [
        lambda model, _: mdpc.solve(model, mode="exact"),
        lambda model, _: mdpc.solve(model, symbolic="gamma"),
        lambda model, _: mdpc.learn(model),
        lambda model, _: mdpc.policy_iteration(model),
        lambda model, _: mdpc.to_arrays(model),
        lambda model, _: mdpc.evaluate(model, "epsilon-greedy=0.1"),
        lambda model, folder: mdpc.save(model, folder / "x.prism"),
        lambda model, folder: mdpc.save(model, folder / "x.graphml"),
        lambda *_: mdpc.load(INVEST, entropy=-1),
    ],
)
def test_what_would_ignore_it_is_refused(call, tmp_path):
    with pytest.raises(mdpc.SpecError, match="entropy"):
        call(mdpc.load(INVEST, entropy=1), tmp_path)
