"""The native search's arrays, at sizes where they change form, against plain searches."""

from collections import Counter
from fractions import Fraction

import numpy as np
import pytest

import mdpc
from mdpc.explore.build import build_model
from mdpc.explore.llvm import arrays as native_arrays
from mdpc.explore.llvm.state_table import first_equal

SIDE = 400


def natively(text):
    return build_model(mdpc.parse(text).origin.program, "native")


def moves(x, y):
    """For each action, its successors in order; None ends the episode."""
    if x < SIDE:
        yield [(x + 1, y), (x, y // 2)]
    yield [(x, y + 1) if y < SIDE else None]


@pytest.fixture(scope="module")
def plain_search():
    states, positions, successors = [(0, 0)], {(0, 0): 0}, []
    for state in states:
        for successor in (x for action in moves(*state) for x in action):
            if successor is not None and successor not in positions:
                positions[successor] = len(states)
                states.append(successor)
            successors.append(successor)
    return states, [positions.get(x, len(states)) for x in successors]


@pytest.mark.parametrize(
    ("x_bits", "y_bits"),
    [(9, 9), (11, 12), (30, 33), (40, 40)],
    ids=["by bits", "hashed and then by bits", "a full word", "two words"],
)
def test_states_are_numbered_breadth_first(x_bits, y_bits, plain_search, monkeypatch):
    monkeypatch.setattr(native_arrays, "_MOVED_AT_ONCE", 1000)
    model = mdpc.parse(f"""
    var x in 0..{2**x_bits - 1}
    var y in 0..{2**y_bits - 1}
    start x = 0, y = 0
    discount 0.5
    action a when x < {SIDE} {{
      0.25: x' = x + 1
      0.75: y' = y // 2
    }}
    action b {{
      reward 3 if x == 2 * y else 0
      if y < {SIDE} {{ y' = y + 1 }} else {{ end }}
    }}""")
    states, successors = plain_search
    assert model.states.layout.unpack(model.states.words) == states
    assert model.graph.successor.tolist() == successors
    rewards = [r for x, y in states for r in [0] * (x < SIDE) + [3 * (x == 2 * y)]]
    assert model.dynamics.reward.rounded.values.tolist() == rewards


def test_equal_rows_are_found_with_a_table_that_is_never_cleared():
    generator, clock = np.random.default_rng(0), 0
    rows, table = np.zeros((32, 2), np.int64), np.zeros(64, np.int64)
    for _ in range(300):
        first, kinds, known = int(generator.integers(8)), generator.integers(1, 12), {}
        for pair in generator.integers((2, kinds), size=(30, 2)):
            rows[new := first + len(known)] = pair
            with np.errstate(over="ignore"):
                found = first_equal(rows, first, new, table, clock)
            assert found == known.setdefault(tuple(pair), new)
        clock += len(known)


@pytest.mark.parametrize("draws", [1, 2])
@pytest.mark.parametrize("distinct", [1, 4, 5, 6, 1500])
def test_outcomes_that_agree_are_one_branch(distinct, draws):
    model = natively(f"""
    var x in 0..{distinct}
    start x = {distinct}
    terminal x < {distinct}
    discount 1
    action go {{
      a ~ uniform(0..1999)
      let b = 7 * a % {distinct}
      {"c ~ uniform(0..1)" if draws == 2 else "let c = 0"}
      x' = b * (1 - c)
    }}""")
    counts = Counter(7 * a % distinct * (1 - c) for a in range(2000) for c in range(draws))
    arrivals = [x for (x,) in model.states.values(model.graph.successor)]
    chances = [Fraction(str(p)) for p in model.dynamics.probability.exact]
    assert list(zip(arrivals, chances, strict=True)) == [
        (x, Fraction(count, 2000 * draws)) for x, count in counts.items()
    ]


@pytest.mark.parametrize("count", [255, 256, 257, 70_000])
def test_every_action_keeps_its_number(count):
    model = natively(f"""
    var x in 0..1
    start x = 0
    terminal x == 1
    discount 1
    action pay(n in 1..{count}) {{ reward n, x' = 1 }}""")
    assert model.action_of_choice.tolist() == list(range(count))
    assert np.iinfo(model.action_of_choice.dtype).max >= count


@pytest.mark.parametrize("bottom", [65_535, 65_536, 2**32 + 1, 2**60])
def test_denominators_of_any_size_give_exact_probabilities(bottom):
    model = natively(f"""
    var x in 0..1
    start x = 0
    terminal x == 1
    discount 1
    action go {{
      1 / {bottom}: x' = 1
      otherwise: stay
    }}""")
    chances = [Fraction(str(p)) for p in model.dynamics.probability.exact]
    assert chances == [Fraction(1, bottom), 1 - Fraction(1, bottom)]
