"""Real arithmetic in native code, against the interpreter's exact numbers."""

import random

import numpy as np
import pytest
from flint import arb, ctx

import mdpc
from mdpc.base.numbers.numerals import EPSILON, to_float
from mdpc.explore.llvm import elementary, memos
from mdpc.explore.llvm.builder import FLOAT, LlvmBuilder, compile_run
from tests.lang.model_tables import compile_with

HEAD = """discount 0.9
const GRID = [0.5 * 1.1^i for i in 0..6]
const ROOTS = [sqrt(i) for i in 0..6]
var x in 0..6
def u(c) = c^(1 - 2.5) / (1 - 2.5) if c > 0.25 else -100
"""


def both_ways(reward, guard="true", before="", successor="n"):
    text = f"""{HEAD}action go(n in 0..6) when n == 0 or ({guard}) {{
    {before}
    reward {reward}
    x' = {successor} }}"""
    return compile_with("python", text), compile_with("native", text)


def assert_same(slow, fast):
    assert fast.action_of_choice.tolist() == slow.action_of_choice.tolist()
    assert fast.graph.successor.tolist() == slow.graph.successor.tolist()
    assert fast.is_rational == slow.is_rational
    rounded, exact = fast.dynamics.reward.rounded, slow.dynamics.reward.exact
    nearest = np.array([to_float(x) for x in exact])
    assert (abs(rounded.values - nearest) <= rounded.errors()).all()
    assert rounded.values == pytest.approx(nearest, rel=1e-8, abs=1e-12)


@pytest.mark.parametrize("name", ["log", "exp"])
def test_the_elementary_functions_keep_their_bounds(name):
    b = LlvmBuilder(memos.Memos(False))
    b.write(b.out, getattr(elementary, name)(b, b.read(b.state, 0, FLOAT)))
    b.finish(0)
    run, cell, rng = compile_run(b.text, False), np.zeros(1), np.random.default_rng(0)
    scales = 10.0 ** rng.uniform(-16, 0, 2000) * rng.choice([-1, 1], 2000)
    points = 600 * scales
    if name == "log":
        points = np.concatenate([np.exp(points), 2**0.5 * (1 + scales / 2)])
    for x in points.tolist():
        cell[0] = x
        run(cell.ctypes.data, 0, 0, cell.ctypes.data, 0, 0)
        allowed = elementary.LOG_ROUNDINGS if name == "log" else elementary.EXP_ROUNDINGS + abs(x)
        with ctx.workprec(200):
            true = getattr(arb(x), name)()
            assert abs(true - cell[0]) <= abs(true) * allowed * EPSILON


def formula(rng, depth):
    if depth == 0:
        return rng.choice(["x", "n", "0.1 * x", "n / 7", "GRID[n]", "ROOTS[x]", "0.3", "log(2)"])
    a, b = f"({formula(rng, depth - 1)})", f"({formula(rng, rng.randrange(depth))})"
    forms = [f"{a} + {b}", f"{a} - {b}", f"{a} * {b}", f"{a} / (abs{b} + 0.1)", f"u{a}"]
    forms += [f"log(abs{a} + 1)", f"sqrt(abs{a})", f"exp(-abs{a})", f"{a}^3", f"(abs{a} + 1)^-2"]
    forms += [f"(abs{a} + 0.5)^0.3", f"0.99^n * {a}", f"max({a}, {b} + 0.001)", f"min({a}, 0.7)"]
    return rng.choice(forms)


@pytest.mark.parametrize(
    "seed", [*range(8), *(pytest.param(n, marks=pytest.mark.slow) for n in range(8, 100))]
)
def test_random_formulas(seed):
    rng = random.Random(seed)
    let, reward, left, right, target = (formula(rng, 2) for _ in range(5))
    successor = f"floor(0.0001 + {target}) % 7"
    guard = f"{left} > 0.0001 + {right}"
    assert_same(*both_ways(f"c * ({reward})", guard, f"let c = {let}", successor))


@pytest.mark.parametrize(
    "guard", ["sqrt(x) >= ROOTS[n]", "sqrt(x * x / 100) == 0.1 * n", "GRID[x] * 1.1 <= GRID[n]"]
)
def test_a_tie_is_decided_exactly(guard):
    assert_same(*both_ways("1", guard, successor="ceil(sqrt(n * n / 9) * 3)"))


@pytest.mark.parametrize(
    "reward",
    [
        "sqrt(x * x / 4) + (n / 3)^2",
        "ROOTS[4 * (x % 2)]",
        "log(2) if x > n + 9 else 0.5",
        "GRID[x] * GRID[n]",
    ],
)
def test_a_model_whose_roots_are_all_rational_is_rational(reward):
    slow, fast = both_ways(reward)
    assert fast.is_rational
    assert fast.dynamics.reward.exact.tolist() == slow.dynamics.reward.exact.tolist()


def test_an_exact_zero_has_no_error():
    _, fast = both_ways("log(1 + abs(0.1 * x - 0.1 * n)) + sqrt(abs(x - n) / 3)")
    assert np.count_nonzero(fast.dynamics.reward.rounded.errors() == 0) == 7


@pytest.mark.parametrize(
    "steps", ["reward log(0.5 - 0.1 * x)", "let c = 1 / (0.1 * x - 0.3)", "reward (3.5 - x)^0.5"]
)
def test_faults_are_those_of_the_interpreter(steps):
    errors = []
    for emitter in ("python", "native"):
        with pytest.raises(mdpc.SpecError) as refusal:
            compile_with(emitter, f"{HEAD}action go {{ reward log(x + 2)\n{steps} }}")
        errors.append(str(refusal.value))
    assert errors[0] == errors[1]


def test_python_is_not_asked_once_a_choice(monkeypatch):
    asked, miss = [], memos.Memos._miss
    monkeypatch.setattr(memos.Memos, "_miss", lambda *given: asked.append(1) or miss(*given))
    text = """discount 0.9
    const GRID = [0.1 * 1.03^i for i in 0..99]
    var k in 0..99
    def u(c) = log(c) + exp(-c) if c > 0.01 else -sqrt(c)
    action keep(n in 0..99) when GRID[k]^0.3 + 0.9 * GRID[k] > GRID[n] {
      let c = GRID[k]^0.3 + 0.9 * GRID[k] - GRID[n]
      reward u(c / 2)
      k' = n
    }"""
    assert compile_with("native", text).graph.choice_count > 8000
    assert len(asked) < 300
