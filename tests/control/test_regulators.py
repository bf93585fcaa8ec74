"""Linear-quadratic specs against SciPy, closed forms, quadrature and simulation."""

import json
import math
import pickle
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import sympy
from scipy.integrate import quad
from scipy.linalg import solve_discrete_are

import mdpc
from mdpc.cli import main

REGULATOR = Path(__file__).parents[2] / "specs" / "regulator.mdp"


def scalar(steps, head="discount 0.9", domain="real", rest=""):
    start = f"{head}\nminimize cost\nvar x in real\nstart x = 1\n"
    return mdpc.parse(f"{start}action push(u in {domain}) {{ {steps} }}\n{rest}")


def random_regulator(seed, head):
    """With drift, linear costs, cross terms, and normal, uniform and discrete noise."""
    rng = np.random.default_rng(seed)
    n, m = rng.integers(1, 5), rng.integers(1, 3)
    F, L = rng.normal(0, 0.7, (n, n + m + 1)).round(2), rng.normal(size=(n + m + 1,) * 2).round(1)
    names = [f"u{i}" for i in range(m)]
    text = f"""{head}
    minimize cost
    const F = {F.tolist()}
    const L = {L.tolist()}
    var x[{n}] in real
    start {{ for i in 0..{n - 1} {{ x'[i] ~ normal(1, 0.5) }} }}
    action go({", ".join(f"{u} in real" for u in names)}) {{
      let y = [{", ".join([*(f"x[{i}]" for i in range(n)), *names, "1"])}]
      shock ~ {{-0.1: 0.75, 0.5: 0.25}}
      gust ~ uniform_real(0, 0.6)
      for i in 0..{n - 1} {{
        w ~ normal(0, 0.2)
        x'[i] = sum(F[i][j] * y[j] for j in 0..{n + m}) + w + shock + (gust if i == 0 else 0)
      }}
      cost sum(sum(row[j] * y[j] for j in 0..{n + m})^2 for row in L)
    }}"""
    return mdpc.parse(text), F[:, :n], F[:, n:-1], (L.T @ L)[:-1, :-1]


def test_the_example_proves_its_claims_and_has_a_closed_form():
    assert [x.verdict for x in mdpc.check(REGULATOR)] == ["holds", "holds"]
    solution = pickle.loads(pickle.dumps(mdpc.solve(REGULATOR)))
    P = (4 + sympy.sqrt(106)) / 9
    assert (solution.closed_forms["P"] - P).equals(0)
    assert solution.V(x=1) == solution.V["x=1"] == solution.V([1]) == pytest.approx(1.09 * float(P))
    assert solution.Q(x=1, u=-0.5) == solution.Q["x=1", "push(-0.5)"] == pytest.approx(1.750347055)
    lower, upper = solution.V.bounds(x=1)
    assert lower < P * sympy.Rational(109, 100) < upper < lower + 1e-14
    assert solution.feedback.K == pytest.approx(float(P) - 1) == -solution.policy(x=1)


@pytest.mark.parametrize("seed", range(8))
def test_random_regulators_agree_with_scipy(seed):
    model, A, B, C = random_regulator(seed, "discount 0.9")
    n, root, solution = len(A), math.sqrt(0.9), mdpc.solve(model)
    P = solve_discrete_are(root * A, root * B, C[:n, :n], C[n:, n:], s=C[:n, n:])
    K = np.linalg.solve(C[n:, n:] + 0.9 * B.T @ P @ B, C[n:, :n] + 0.9 * B.T @ P @ A)
    assert solution.quadratic[0] == pytest.approx(P) and pytest.approx(K) == solution.feedback.K
    assert mdpc.evaluate(model, solution.feedback).start_value == pytest.approx(
        solution.start_value
    )
    long = mdpc.solve(random_regulator(seed, "discount 0.9\nhorizon 250")[0])
    assert long.start_value == pytest.approx(solution.start_value)


@pytest.mark.parametrize(
    ("seed", "head"),
    [
        (10, "discount 0.8"),
        (11, "discount 0.8\nentropy 2"),
        (12, "horizon 5\nfinal reward -3 * x[0]^2 + x[0]"),
        (13, "horizon 25\ndiscount 0.9\nentropy 0.5"),
    ],
)
def test_random_regulators_agree_with_simulation(seed, head):
    run = mdpc.simulate(random_regulator(seed, head)[0], episodes=5000)
    low, high = run.interval
    assert run.expected_return == pytest.approx(float(run.solution.start_value))
    assert abs(run.mean_return - run.expected_return) < high - low


@pytest.mark.parametrize("seed", range(3))
def test_the_balls_hold_the_exact_answer(seed):
    finite, endless = (random_regulator(seed, x)[0] for x in ("horizon 8", "discount 0.9"))
    rough = [x.round(3) for x in mdpc.solve(endless).feedback]
    for model, policy in (finite, "optimal"), (endless, tuple(rough)):
        exact, balls = (mdpc.evaluate(model, policy, mode=x).form for x in ("exact", "numeric"))
        for number, found in zip(exact.flat, balls.flat, strict=True):
            middle, radius = found.ball.mid().fmpq(), found.ball.rad().fmpq()
            assert abs(number - middle) <= radius and float(radius) < 1e-30


def test_a_horizon_is_exact_and_may_vary_with_the_step():
    solution = mdpc.solve(scalar("x' = x + u, cost u^2", "horizon 3\nfinal reward -x^2"))
    assert [solution.at_step(t).V(x=1) for t in range(4)] == [Fraction(1, n) for n in (4, 3, 2, 1)]
    tracking = mdpc.solve(scalar("x' = x + u, cost (x' - step)^2", "horizon 30"), step=7)
    assert tracking.policy(x=2) == pytest.approx(5) and abs(tracking.V(x=2)) < 1e-30


def test_the_soft_value_is_the_integral_of_its_q():
    model = scalar("x' = x + u + 1, cost x^2 + 2 * u^2 + u", "discount 0.9\nentropy 0.7")
    solution = mdpc.solve(model)
    mass = quad(lambda u: math.exp((solution.V(x=1) - solution.Q(x=1, u=u)) / 0.7), -9, 9)[0]
    assert mass == pytest.approx(1)
    own = {**solution.feedback._asdict(), "covariance": solution.covariance}
    assert mdpc.evaluate(model, own).V(x=1) == pytest.approx(solution.V(x=1))
    with pytest.raises(mdpc.SpecError, match="entropy of −∞"):
        mdpc.evaluate(model, solution.feedback)


def test_closed_forms_in_parameters():
    model = scalar("x' = a * x + u, cost x^2 + r * u^2", rest="param a = 1\nparam r = 1")
    P = mdpc.solve(model, symbolic=["a", "r", "discount"]).closed_forms["P"]
    other = scalar("x' = 1.5 * x + u, cost x^2 + 3 * u^2", "discount 0.5")
    assert float(P.subs({"a": 1.5, "r": 3, "discount": 0.5})) == pytest.approx(
        mdpc.solve(other).V(x=1)
    )


@pytest.mark.parametrize(
    ("steps", "head", "value"),
    [
        ("x' = x + u, cost x^2 + u^2", "discount 1", (1 + math.sqrt(5)) / 2),
        ("x' = 2 * x + u, cost x^2", "discount 0.9", 1),
        ("x' = x / 2 + u, cost u^2 - x", "discount 0.5", -4 / 3 - 2 / 9),
        ("x' = x / 2, cost u^2 - 2 * x * u", "discount 0.5", -8 / 7),
        ("cost x^2 + (u - 1)^2\n0.5: end\notherwise: stay", "discount 1", 2),
        ("cost (u - x)^2 + x, end", "discount 0.9", 1),
        ("x' = x / 2, cost x^2", "discount 0.8", 1.25),
        ("x' ~ normal(0, 2), cost (u - x)^2 + x^2", "discount 0.5", 5),
    ],
)
def test_degenerate_costs(steps, head, value):
    assert mdpc.solve(scalar(steps, head)).start_value == pytest.approx(value)


@pytest.mark.parametrize("cost", ["x[0]^2", "x[0]^2 + u^2"])
def test_a_cost_that_sees_the_state_only_over_time(cost):
    text = "discount 1\nminimize cost\nvar x[2] in real\nstart x = [1, 1]\n"
    text += f"action go(u in real) {{ x' = [x[0] + x[1], x[1] + u], cost {cost} }}"
    long = mdpc.solve(mdpc.parse(text, horizon=60), mode="exact").start_value
    assert mdpc.solve(mdpc.parse(text)).start_value == pytest.approx(float(long))


@pytest.mark.parametrize(
    ("steps", "domain", "message", "place"),
    [
        ("x' = 2 * x, cost x^2 + u^2", "real", "system is unstable", "push"),
        ("x' = x + u, cost x^2 - u^2", "real", "unbounded", "push"),
        ("x' = x + u, cost u^2 - x^2", "real", "unbounded", "push"),
        ("x' = x / 2, cost x^2 + u", "real", "is unbounded", "push"),
        ("x' = 2 * x + u, cost u^2", "real", "unstable or unbounded", "push"),
        ("x' = x + u, cost x^2 + u^2", "real(-2, 2)", "might bind", "real(-2, 2)"),
        ("cost u", "real(-2, 2)", "might bind", "real(-2, 2)"),
        ("x' = x + sin(u), cost x^2", "real", "not linear-quadratic", "sin(u)"),
        ("x' = 1 + x * u, cost x^2", "real", "must be affine", "x * u"),
        ("cost 1 + x^4", "real", "degree is over 2", "x^4"),
        ("cost x^2 if x > 0 else 0", "real", "not linear-quadratic", "x > 0"),
        ("cost max([x, u])", "real", "not linear-quadratic", "max([x, u])"),
        ("x' ~ normal(u, x), cost x^2", "real", "must be constant", "normal(u, x)"),
        (
            "x' ~ uniform([x, u]), cost x^2",
            "real",
            "multiplies",
            "{ x' ~ uniform([x, u]), cost x^2 }",
        ),
    ],
)
def test_what_cannot_be_solved_says_why_and_where(steps, domain, message, place):
    with pytest.raises(mdpc.LimitError, match=message) as refusal:
        mdpc.solve(scalar(steps, domain=domain))
    assert refusal.value.diagnostics[0].span.text == place


def test_a_variable_that_does_not_matter_is_worth_nothing():
    text = "discount 0.9\nvar x[2] in real\nstart x = [0, 1]\n"
    text += "action go(u in real) { x' = [x[0] + u, x[1] / 2], cost x[0]^2 + u^2 }"
    solution = mdpc.solve(mdpc.parse(text))
    assert solution.start_value == pytest.approx(0)
    assert "V(x[0], x[1]) = -1.5884 x[0]^2\n" in solution.document().text()


def test_a_policy_of_the_spec_is_followed_where_nothing_can_be_solved():
    model = mdpc.parse("""discount 0.9
    start A
    state A { action go(u in real(0, 1)) { u: goto B
      otherwise: reward 1 } }
    state B { action leave { reward 3, end } }
    policy half { A: {go(0.25): 0.5, go(0.75): 0.5} }""")
    assert mdpc.simulate(model, "half").mean_return == pytest.approx(1.85 / 0.55, rel=0.03)


def test_bounds_that_cannot_bind_are_no_obstacle():
    bandit = mdpc.parse("discount 0.5\naction pull(a in real(0, 1)) { reward 1 - (a - 0.25)^2 }")
    assert (mdpc.solve(bandit).V(), mdpc.solve(bandit).policy().tolist()) == (2, [0.25])


def test_claims_about_policies_steps_and_settings():
    rest = (
        "const R = 1\npolicy half { otherwise: push(-x / 2) }\npolicy away { otherwise: push(x) }"
    )
    model = scalar("x' = x + u, cost x^2 + R * u^2", rest=rest)
    claims = {
        "V(x=2) == 4 * 1.25 / (1 - 0.9 / 4) under half": "holds",
        "V(start) < (V(start) under half)": "holds",
        "V(x=1) == 1 with R = 0": "holds",
        "Q(start, push(0)) < V(start)": "fails",
        "V() >= 0 for all states": "inconclusive",
    }
    assert {x: mdpc.check(model, x)[0].verdict for x in claims} == claims
    with pytest.raises(mdpc.LimitError, match="closed loop is unstable"):
        mdpc.evaluate(model, "away")


def test_functions_are_judged():
    exact = mdpc.solve(REGULATOR)
    (P,), _, c = exact.quadratic
    assert mdpc.verify(REGULATOR, v=lambda x: P * x**2 + c)
    assert mdpc.verify(
        REGULATOR, q=lambda x, u: x**2 + u**2 + 0.9 * (P * ((x + u) ** 2 + 0.01) + c)
    )
    assert mdpc.verify(REGULATOR, policy=lambda x: (1 - P) * x)
    (near,), _, small = mdpc.solve(mdpc.load(REGULATOR, discount=0.8)).quadratic
    wrong = {
        "sign": lambda x: -P * x**2 - c,
        "constant-offset": lambda x: P * x**2,
        "wrong-discount": lambda x: near * x**2 + small,
    }
    assert [mdpc.verify(REGULATOR, v=f).diagnoses[0].id for f in wrong.values()] == list(wrong)
    assert mdpc.verify(REGULATOR, policy=lambda x: -0.4 * x).verdict == "fail"
    regret = mdpc.evaluate(REGULATOR, 0.4).start_value - exact.start_value
    assert mdpc.verify(REGULATOR, policy=[[0.4]]).regret == pytest.approx(regret)


def test_commands(capsys, tmp_path):
    def run(*words):
        return main([words[0], str(REGULATOR), *map(str, words[1:])]), capsys.readouterr()

    data = json.loads(run("solve", "--format", "json")[1].out)
    assert data["start_value"]["lower"] < 1.7313596504 + 1e-10 > data["start_value"]["upper"]
    assert "K,u,x,0.588403" in run("solve", "--format", "csv")[1].out
    assert "∫ p(x' | x, u) V(x') dx'" in run("explain")[1].out
    assert run("simulate", "--episodes", 2, "-o", tmp_path / "log.csv")[0] == 0
    assert (tmp_path / "log.csv").read_text().startswith("episode,step,state.x,action.u,reward")
    assert run("convert", "-o", tmp_path / "copy.mdp", "--discount", 0.5)[0] == 0
    assert mdpc.load(tmp_path / "copy.mdp").discount == 0.5
    assert run("show", "-o", tmp_path / "report.html")[0] == 0
    assert "1.5884 x^2" in (tmp_path / "report.html").read_text()
    for words in ["learn"], ["solve", "--risk"], ["convert", "-o", tmp_path / "a.npz"]:
        code, (_, said) = run(*words)
        assert code == 2 and "needs finitely many states" in said


def observed_pair(seen):
    return mdpc.parse(f"""
        param r = 1
        discount 0.5
        var x[2] in real
        start x = [1, 2]
        observe {seen}
        action push(u in real) {{ x' = [x[0] + u, x[1] / 2], cost x[0]^2 + r * u^2 + x[1]^2 }}
    """)


@pytest.mark.parametrize("seen", ["x", "x[1], x[0]", "x[0] * x[1], x"])
def test_an_observation_with_every_variable_hides_nothing(seen):
    assert mdpc.solve(observed_pair(seen)).start_value == pytest.approx(-math.sqrt(2) - 32 / 7)


def test_a_hidden_variable_is_seen_only_on_request():
    model = observed_pair("x[1]")
    with pytest.raises(mdpc.LimitError, match="--fully-observed"):
        mdpc.solve(model)
    found = mdpc.solve(model, fully_observed=True)
    assert found.start_value == pytest.approx(-math.sqrt(2) - 32 / 7)
    claim = "V(start) == -1 - 32/7 +- 1e-9 with r = 0"
    assert mdpc.check(model, f"{claim} fully observed")[0].verdict == "holds"
    assert mdpc.check(model, claim, fully_observed=True)[0].verdict == "holds"


@pytest.mark.parametrize("job", [mdpc.equations, mdpc.matrix_form, mdpc.policy_evaluation])
def test_a_job_on_listed_states_does_not_deny_that_a_policy_exists(job):
    model = scalar("cost u^2", rest="policy idle { otherwise: push(0) }")
    with pytest.raises(mdpc.SpecError, match="needs finitely many states"):
        job(model, "idle")
