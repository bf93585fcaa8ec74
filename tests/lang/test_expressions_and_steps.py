"""Expressions and steps, against probabilities and rewards in closed form."""

import math
from fractions import Fraction

import pytest

from tests.lang.model_tables import END, tables

F = Fraction
HALF, THIRD = F(1, 2), F(1, 3)


def step(steps, declarations=""):
    """The successors and the reward of these steps, from x=1."""
    text = f"var x in 0..9\nstart x = 1\n{declarations}\n"
    text += f"action go when x == 1 {{\n{steps}\n}}\naction rest when x != 1 {{ stay }}"
    successors, reward = tables(text).choices["x=1"]["go"]
    return {name and int(name[2:]): chance for name, chance in successors.items()}, reward


def value(expression, declarations=""):
    return step(f"reward {expression}", declarations)[1]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("0.1", F(1, 10)),
        ("1e-30", F(1, 10**30)),
        ("1_000 + .5 + 2E+1", F(2041, 2)),
        ("2 + 3 * 4 - 6 / 4", F(25, 2)),
        ("10 - 3 - 2", 5),
        ("12 / 3 / 2", 2),
        ("-2^2", -4),
        ("2^3^2", 512),
        ("2^-x", HALF),
        ("0^0", 1),
        ("8^(2/3)", 4),
        ("x +-3", -2),
        ("-7 * x // 2", -4),
        ("-7 * x % 3", 2),
        ("7 * x % -3", -2),
        ("5.5 * x % 2", F(3, 2)),
        ("floor(-x / 2) + 10 * ceil(x / 2)", 9),
        ("floor(exp(50))", 5184705528587072464087),
        ("floor(-sqrt(2)) + ceil(log(x + 1))", -1),
        ("sqrt(x / 4) + exp(0) + log(x)", F(3, 2)),
        ("abs(-x) + min(x, 0.5, 3) + max([x, 4])", F(11, 2)),
        ("clamp(x + 9, 0, 5) + clamp(x, 2, 5)", 7),
        ('len("abc") + len([1, 1]) + len({1, x}) + len(2..5) + len(5..2)', 10),
        ("1 if x == 0 else 2 if x == 1 else 3", 2),
        ("[[1, 2], [3, 4]][x][0]", 3),
        ('{"a": 1, "b": 2}["ab"[x]]', 2),
        ("{(0, 1): 5, (1, 0): 6}[(x, 0)]", 6),
        ("{(0, 1): 5, (1, 0): 6}[0, x]", 5),
        ("(7, 8)[x]", 8),
        ("{i: i * i for i in 1..3}[x + 2]", 9),
        ("[2 * i for i in 0..9 if i % 2 == x][1]", 6),
        ("sum(i * j for i in 1..3 for j in i..3 if j != 2)", 19),
        ("sum(i for i in x..2000)", 2001000),
        ("sum(i for i in 1..0)", 0),
        ("count(i > x for i in 0..4)", 3),
        ("count(x == 1 for i in 0..0) / 2", HALF),
        ("min(i for i in 0..5 if i > x) + max(-i for i in x..3)", 1),
        ("10^30 * x // 10^29", 10),
    ],
)
def test_numbers(expression, expected):
    assert value(expression) == expected


@pytest.mark.parametrize(
    "condition",
    [
        "0.1 + 0.2 == 0.3",
        "1e-30 != 0",
        "3 * (x / 3) == 1",
        "0 < x <= 1 < 2",
        "not 0 < x < 1",
        "not x == 2",
        "true or false and false",
        "not (not false and false)",
        "x == 1 or 1 / (x - 1) > 0",
        "not (x == 0 and [1][x] == 1)",
        "not 2 < x < 1 / (x - 1)",
        "x in 0..2 - 1",
        "x / 2 not in 0..1",
        "x in {1, 15} and x not in [0, 2]",
        '"G" in "HG" and "x" not in "HG"',
        "false < true",
        "low < high and Level[x] == high",
        "any(i == x for i in 0..1) and not any(true for i in 1..0)",
        "all(i < x for i in 1..0) and not all(i < x for i in 0..1)",
        "any(i == 0 or 1 / (i - x) > 0 for i in 0..1)",
        "sqrt(2) < 1.4142135623730951 and sqrt(2) > 1.414213562373095",
        "[x, 2] == (1, 2)",
    ],
)
def test_true_conditions(condition):
    assert value(f"1 if {condition} else 0", "enum Level {low, high}") == 1


@pytest.mark.parametrize(
    ("steps", "successors", "reward"),
    [
        ("stay", {1: 1}, 0),
        ("x' = x + 1, x' = x + 2", {3: 1}, 0),
        ("x' = x' + 1, x' = x' + 2, reward 10 * x + x'", {4: 1}, 14),
        ("x' = 99, x' = x' - 97", {2: 1}, 0),
        ("x' = 4 / 2", {2: 1}, 0),
        ("x' = 2^(x + 1)", {4: 1}, 0),
        ("reward 3, cost 1, reward 0.5", {1: 1}, F(5, 2)),
        ("reward ~ normal(2, 5), cost ~ uniform_real(0, 1)", {1: 1}, F(3, 2)),
        ("reward ~ {0: 0.25, 4: 0.75}", {1: 1}, 3),
        ("cost ~ uniform(1..2)", {1: 1}, F(-3, 2)),
        ("cost ~ uniform(1..2), x' = cost", {1: HALF, 2: HALF}, 0),
        ("let cost = 0, cost ~ uniform(1..2), reward cost", {1: 1}, F(3, 2)),
        ("end, reward 2, x' = 5", {END: 1}, 2),
        ("let a = 1, { a = a + 0.5 }, reward a", {1: 1}, F(3, 2)),
        ("{ let a = 1, reward a }, let a = 2, reward a", {1: 1}, 3),
        ("let a = x', x' = 5, reward a", {5: 1}, 1),
        ("0.8: x' = 2, reward 1\n0.2: end\nreward 10", {2: F(4, 5), END: F(1, 5)}, F(54, 5)),
        ("1/3: x' = 2, 2/3: x' = 3, reward 3", {2: THIRD, 3: 2 * THIRD}, 2),
        ("0.5: reward 2\n0.5: reward 4", {1: 1}, 3),
        ("0.25: x' = 2\n\n# a comment\notherwise: x' = 3", {2: F(1, 4), 3: F(3, 4)}, 0),
        (
            "0.5: x' = 2\notherwise: stay\n0.5: x' = x' + 2\notherwise: {}",
            dict.fromkeys([1, 2, 3, 4], F(1, 4)),
            0,
        ),
        ("0.5: {\n0.5: end\n0.5: x' = 2\n}\n0.5: x' = 2", {END: F(1, 4), 2: F(3, 4)}, 0),
        ("0: x' = 99, reward 1 / 0\n1: stay", {1: 1}, 0),
        ("1: stay\notherwise: x' = 99", {1: 1}, 0),
        ("if x == 0 { end }\nelse if x == 1 { x' = 2 }\nelse { end }", {2: 1}, 0),
        ("for i in 1..3 { for j in 1..i { reward j } }", {1: 1}, 10),
        ("for i in 1..300 { for j in 1..i { reward 1 } }", {1: 1}, 45150),
        ("for i in 1..40 { hit ~ bernoulli(0.5), if hit { reward 1 } }", {1: 1}, 20),
        ("while x' < 3 max 2 { n ~ uniform(1..2), x' = x' + n }", {3: F(3, 4), 4: F(1, 4)}, 0),
        ("x' ~ {2: 0.25, 3: 0.5, x + 1: 0.25}", {2: HALF, 3: HALF}, 0),
        ("x' ~ {2: 1, 99: 0, 1 // 0: 0}", {2: 1}, 0),
        ("x' ~ {i: i / 3 for i in 0..2}", {1: THIRD, 2: 2 * THIRD}, 0),
        ("x' ~ [{0: 1}, {4: 0.5, 5: 0.5}][x]", {4: HALF, 5: HALF}, 0),
        ("x' ~ uniform(x..3)", {1: THIRD, 2: THIRD, 3: THIRD}, 0),
        ("x' ~ uniform([x, 1, 4])", {1: 2 * THIRD, 4: THIRD}, 0),
        ("x' ~ uniform({x, 1, 4})", {1: HALF, 4: HALF}, 0),
        ("x' ~ binomial(2, 1/3)", {0: F(4, 9), 1: F(4, 9), 2: F(1, 9)}, 0),
        ("x' ~ binomial(p=0.5, n=1), reward ~ normal(sd=9, mean=2)", {0: HALF, 1: HALF}, 2),
        ("x' ~ binomial(2, x)", {2: 1}, 0),
        ("x' ~ binomial(2, 0)", {0: 1}, 0),
        ("x' ~ binomial(0, 0.5)", {0: 1}, 0),
        ("x' ~ geometric(1/3, max=3)", {1: THIRD, 2: F(2, 9), 3: F(4, 9)}, 0),
        ("x' ~ geometric(0, max=3)", {3: 1}, 0),
        ("x' ~ poisson(0, max=3)", {0: 1}, 0),
        ("x' ~ poisson(2, max=0)", {0: 1}, 0),
        ("reward max(\n1,\n2,\n) + [\n3][0] + {\n1: 4,\n}[x]", {1: 1}, 9),
    ],
)
def test_steps(steps, successors, reward):
    assert step(steps) == (successors, reward)


def test_the_tail_of_a_poisson_falls_on_its_max():
    below = [math.exp(-2) * 2**k / math.factorial(k) for k in range(3)]
    expected = dict(enumerate([*below, 1 - sum(below)]))
    assert step("x' ~ poisson(2, max=3)")[0] == pytest.approx(expected, rel=1e-14)


def test_irrational_probabilities_may_sum_to_one():
    successors, _ = step("exp(-x): x' = 2\n1 - 1 / exp(x): end")
    assert successors == pytest.approx({2: math.exp(-1), END: 1 - math.exp(-1)}, rel=1e-15)


def test_functions_read_the_state_and_their_parameters_shadow():
    functions = (
        "const n = 100\ndef twice(x) = 2 * x\ndef here() = x + n\ndef f(n) = twice(n) + here()"
    )
    assert value("f(3)", functions) == value("f(n=3)", functions) == 107


def test_a_function_takes_the_place_of_a_built_in_one():
    assert step("reward ~ normal(1, 3)", "def normal(a, b) = {a: 0.5, b: 0.5}")[1] == 2


def test_a_probability_may_be_named_like_a_step():
    assert step("stay: x' = 2\ncost * 3: end", "const stay = 0.25\nconst cost = 0.25")[0] == {
        2: F(1, 4),
        END: F(3, 4),
    }
