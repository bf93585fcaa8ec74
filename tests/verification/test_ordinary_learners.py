"""Tables from plain loops, which are neither converged nor free of noise."""

import numpy as np
import pytest

import mdpc
from mdpc.verification.values.chains import expected_totals
from tests.conftest import REPOSITORY

GRID = mdpc.load(REPOSITORY / "specs" / "gridworld.mdp")
WALK = mdpc.parse("""
    discount 0.95
    var x in 0..6
    start x = 3
    terminal x == 0 or x == 6
    action move(d in [-1, 1]) {
      0.8: x' = x + d
      0.2: x' = x - d
      reward (10 if x' == 6 else 0) - 0.5
    }""")


def grid_step(state, action):
    row, col = state // 5 + (-1, 1, 0, 0)[action], state % 5 + (0, 0, 1, -1)[action]
    if state in (1, 3):
        return (21, 10) if state == 1 else (13, 5)
    return (5 * row + col, 0) if 0 <= row < 5 and 0 <= col < 5 else (state, -1)


def learned(steps, rate, first=0.0, explores=True):
    q, visits = [[first] * 4 for _ in range(25)], np.zeros((25, 4))
    for step, draw in enumerate(np.random.default_rng(0).integers(100, size=steps).tolist()):
        if step % 100 == 0:
            state = draw // 4
        action = draw % 4 if explores else q[state].index(max(q[state]))
        after, reward = grid_step(state, action)
        q[state][action] += rate * (reward + 0.9 * max(q[after]) - q[state][action])
        visits[state, action] += 1
        state = after
    return np.array(q), visits


def names(verdict):
    return [found.id for found in verdict.diagnoses]


@pytest.mark.parametrize("has_visits", [False, True])
@pytest.mark.parametrize(("first", "start"), [(0.0, "0"), (50.0, "an optimistic start")])
def test_a_right_learner_that_is_nearly_there_is_blamed_for_nothing(first, start, has_visits):
    q, visits = learned(200_000, 0.025, first)
    verdict = mdpc.verify(GRID, q=q, learning_rate=0.025, visits=visits if has_visits else None)
    assert names(verdict) == []
    assert verdict.passed or f"on their way from {start}" in verdict.notes[0]


def test_a_greedy_learner_is_told_to_explore():
    q, _ = learned(3000, 0.05, explores=False)
    assert names(mdpc.verify(GRID, q=q, learning_rate=0.05)) == ["unexplored"]


def test_equal_rewards_are_no_sign_of_merged_states():
    q = np.full((7, 2), -0.5)
    q[5] = 1.7, 7.1
    assert names(mdpc.verify(WALK, q=q, learning_rate=0.1))[0] == "reward-as-value"


@pytest.mark.parametrize("model", [GRID, WALK])
def test_a_reshape_in_place_of_a_transpose_is_named(model):
    q = np.nan_to_num(mdpc.solve(model).Q.to_numpy())
    assert names(mdpc.verify(model, q=q.T.reshape(q.shape)))[0] == "transposed"


@pytest.mark.parametrize("size", [20, 500])
def test_totals_along_a_line_are_geometric_sums(size):
    states = np.arange(size)
    totals = expected_totals(np.ones(size), states, states + 1, np.ones(size), 0.99)
    assert totals == pytest.approx(100 * (1 - 0.99 ** (size - states)))
