"""A deep spec works in every feature, and Python's recursion limit is afterwards what it was."""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from threading import Event

import pytest

import mdpc
from mdpc.lang.nesting import deep_recursion

DEPTH = 240
CALLS = "".join(f"def f{n + 1}(a) = max(0, min(f{n}(a) + 1, 999))\n" for n in range(DEPTH))
BLOCKS = f"{'if x >= 0 { ' * DEPTH}p: reward f{DEPTH}(x), otherwise: stay{' }' * DEPTH}"
# From x=0, each step pays 240 with probability p.
DEEP = f"""
def f0(a) = a
{CALLS}
param p in [0, 1] = 1/2
discount 1/2
var x in 0..1
start x = 0
observe f{DEPTH}(x)
action go {{ {BLOCKS} }}
policy always {{ f{DEPTH}(x) > 0: go }}
expect V(x=0) == 2 * p * f{DEPTH}(x) for all states under always
"""


@pytest.fixture(autouse=True)
def _limit_is_restored():
    before = sys.getrecursionlimit()
    yield
    assert sys.getrecursionlimit() == before


@pytest.fixture(scope="module")
def model():
    return mdpc.parse(DEEP)


def test_a_deep_spec_is_solved_and_checked(model):
    assert mdpc.solve(model).start_value == DEPTH
    assert [outcome.verdict for outcome in mdpc.check(model)] == ["holds"]


def test_a_deep_spec_is_pickled_and_swept(model):
    assert mdpc.evaluate(pickle.loads(pickle.dumps(model)), "always").start_value == DEPTH
    points = mdpc.sweep(model, {"p": [Fraction(1, 4), 1]})
    assert [point.start_value for point in points] == [DEPTH // 2, 2 * DEPTH]


def test_a_deep_spec_is_simulated_and_explained(model):
    env = mdpc.make_env(model)
    env.reset(seed=0)
    assert {env.step(0)[1] for _ in range(30)} == {0, DEPTH}
    assert str(DEPTH) in str(mdpc.explain(model, symbolic=True))


@pytest.mark.parametrize(
    "text",
    [
        f"discount 1\naction go {{ reward {'-' * 20_000}1 }}",
        f"mdp module m x : bool; [] {'!' * 20_000}x -> true; endmodule",
    ],
    ids=["mdp", "prism"],
)
def test_a_refusal_restores_the_limit(text):
    with pytest.raises(mdpc.LimitError, match="nested too deeply"):
        mdpc.parse(text, discount=0.5)


def test_a_thread_that_finishes_first_leaves_the_limit_raised_for_another():
    usual, entered, may_leave = sys.getrecursionlimit(), Event(), Event()

    def slow():
        with deep_recursion():
            entered.set()
            may_leave.wait(60)
            return sys.getrecursionlimit()

    with ThreadPoolExecutor(1) as pool:
        with deep_recursion():
            seen = pool.submit(slow)
            entered.wait(60)
        may_leave.set()
        assert seen.result() > usual


def test_a_limit_that_the_program_sets_meanwhile_stays():
    usual = sys.getrecursionlimit()
    with deep_recursion():
        sys.setrecursionlimit(12_345)
    assert sys.getrecursionlimit() == 12_345
    sys.setrecursionlimit(usual)
