"""The equations must be true of the solver's answers, and readable in every format."""

import json
from pathlib import Path

import pytest
import sympy

import mdpc
from tests.symbolic.random_specs import as_sympy, random_spec, solved

pytestmark = [
    pytest.mark.usefixtures("in_repository"),
    pytest.mark.filterwarnings("ignore::mdpc.SpecWarning"),
]
GAMMA = sympy.Symbol("gamma")


def run(command, arguments: str, code: int = 0) -> str:
    ran = command("explain", *arguments.split())
    assert ran.code == code
    return ran.err if code else ran.out


def unknowns_of(solution) -> dict:
    """Each unknown's value, by the name that the equations give it."""
    known, horizon = {}, solution.model.objective.horizon
    is_average = solution.model.objective.is_per_step
    for each in map(solution.at_step, range((horizon or 0) + 1)):
        below = "" if horizon is None else f"_{each.step}"
        tables = [("g" if is_average else "V", each.V), ("Q", each.Q)]
        for letter, table in tables + (
            [("h", each.bias), ("h", each.bias_Q)] if is_average else []
        ):
            for key, value in table.items():
                about = ", ".join(key) if isinstance(key, tuple) else key
                known[sympy.Symbol(f"{letter}{below}({about})")] = as_sympy(value)
    return known


@pytest.mark.parametrize("seed", range(24))
def test_the_solution_satisfies_the_equations_also_at_other_values(seed):
    text, policy = random_spec(seed), "mix" if seed % 3 == 0 else None
    other = {"p": "1/2", "q": "1/3"} if "average" not in text else {}
    # A fault past the horizon puts the step into the states' names, at some values only.
    solutions = [solved(text, values, policy) for values in ({}, other)]
    if any(x is None or x.model.states.horizon for x in solutions):
        text, policy, other = Path("specs/forest.mdp").read_text(), "uniform", {"fire": "1/7"}
    solution = solved(text, other, policy)
    known = unknowns_of(solution)
    parameters = solution.model.origin.parameters
    known |= {
        sympy.Symbol(name): sympy.Rational(str(x.value)) for name, (x, _) in parameters.items()
    }
    checked = 0
    for of in "VQ":
        for equation in mdpc.equations(mdpc.parse(text), policy, of=of):
            if equation.free_symbols <= known.keys():
                left, right = (side.xreplace(known) for side in equation.args)
                assert left == right, equation
                checked += 1
    assert checked


def test_sympy_solves_the_expectation_equations():
    model = mdpc.load("specs/recycling_robot.mdp")
    equations = mdpc.equations(model, "careful")
    alpha, found = sympy.Symbol("alpha"), sympy.solve(equations, equations.unknowns)
    expected = 2 / ((1 - GAMMA) * (1 + GAMMA * (1 - alpha)))
    assert sympy.simplify(found[sympy.Symbol("V(high)")] - expected) == 0
    states, P, r, discount = mdpc.matrix_form(model, "careful")
    assert states == ["high", "low"]
    assert sympy.simplify((sympy.eye(2) - discount * P).solve(r)[0] - expected) == 0


def test_any_function_of_a_parameter_can_be_written():
    model = mdpc.parse(
        "param p = 2\nparam q = 3\ndiscount 0\nstate A { action go { reward q * exp(p) } }"
    )
    assert mdpc.equations(model, symbolic="p")[0].rhs == 3 * sympy.exp(sympy.Symbol("p"))


def test_the_arithmetic_of_invest(command):
    output = run(command, "specs/invest.mdp")
    assert "Q(A, gamble) = 0.8·(0 + 0.9·5) + 0.2·(−2) = 3.2" in output
    assert "V(A) = max(3, γ·V(B), −0.4 + γ·0.8·V(B))" in output and "(I − γP)⁻¹r" in output
    assert "V(A) = 0.8·4.5 + 0.2·3 = 4.2" in run(command, "specs/invest.mdp --policy mostly_invest")


@pytest.mark.parametrize("seed", range(24))
def test_every_line_of_arithmetic_adds_up(seed):
    text, policy = random_spec(seed), "mix" if seed % 3 == 0 else None
    if solved(text, {}, policy) is None:
        text, policy = Path("specs/inventory.mdp").read_text(), None
    section = mdpc.explain(mdpc.parse(text), policy).text().partition("With the numbers put in")[2]
    lines = [line.split(" = ") for line in section.split("\n") if line.count(" = ") == 2]
    assert " = " in section or " ≈ " in section
    for _, *sides in lines:
        plain = (
            x.partition(" ≈ ")[0].replace("·", "*").replace("−", "-").replace("∞", "oo")
            for x in sides
        )
        working, result = (sympy.sympify(x, rational=True) for x in plain)
        assert working == result, sides


def test_no_inverse_is_claimed_where_there_is_none(command):
    assert "no inverse" in run(command, "tests/cases/improper_first_policy.mdp --policy lingering")
    assert "no inverse" not in run(command, "tests/cases/improper_first_policy.mdp")


def test_states_that_only_other_values_reach_have_equations():
    model = mdpc.parse(
        "param p in [0, 1] = 0\ndiscount 1/2\nvar x in 0..1\nstart x = 0\n"
        "action go { reward x, x' ~ {1: p, 0: 1 - p} }\naction wait { stay }"
    )
    assert model.state_count == 1 and "V(x=1) = max(1 + 0.5·((1 − p)·V(x=0) + p·V(x=1))" in str(
        mdpc.explain(model)
    )


def test_a_large_model_shows_one_state(command):
    output = run(command, "specs/tandem_queue.mdp --state front=3,back=2")
    assert "V(front=3,back=2) = min of" in output and len(output.split("\n")) < 60


def test_latex_and_markdown_keep_names_as_text(command):
    latex = run(command, "specs/invest.mdp --format latex")
    assert r"Q(\text{A}, \text{cash}\_\text{out}) &= 3" in latex and latex.isascii()
    assert latex.count("{") == latex.count("}")
    markdown = run(command, "specs/invest.mdp --algorithm value-iteration --format markdown")
    assert r"| cash\_out |" in markdown


def test_json_is_read_by_sympy(command):
    data = json.loads(run(command, "specs/invest.mdp --format json"))
    (right,) = (x["right"] for x in data["equations"] if x["text"].startswith("Q(A, invest) = γ"))
    assert sympy.sympify(right) == GAMMA * sympy.Symbol("Q(B, collect)")
    assert sympy.Matrix(data["matrix_form"]["P"]) == sympy.Matrix([[0, 1], [0, 0]])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--state C", "is not a state"),
        ("--in-place", "needs --algorithm"),
        ("--algorithm policy-evaluation", "needs a --policy"),
        ("--algorithm value-iteration --sweeps -1", "cannot be negative"),
        ("--policy mostly", "did you mean"),
    ],
)
def test_bad_options(command, arguments, message):
    assert message in run(command, f"specs/invest.mdp {arguments}", code=2)
