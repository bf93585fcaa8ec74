"""Tables from plain loops, which are neither converged nor free of noise."""

import gymnasium
import numpy as np
import pytest

import mdpc
from mdpc.verification.values.expected_update import expected_totals
from tests.conftest import REPOSITORY
from tests.specimens import agents
from tests.specimens.planting import planted
from tests.specimens.training import Counting

UNDERTRAINED = "inconclusive", ["undertrained"]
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
@pytest.mark.parametrize("first", [0.0, 50.0])
def test_a_right_learner_that_is_nearly_there_is_blamed_for_nothing(first, has_visits):
    q, visits = learned(200_000, 0.025, first)
    verdict = mdpc.verify(GRID, q=q, learning_rate=0.025, visits=visits if has_visits else None)
    assert verdict.passed or (verdict.verdict, names(verdict)) == UNDERTRAINED


def test_a_greedy_learner_is_told_to_explore():
    q, _ = learned(3000, 0.05, explores=False)
    (found,) = mdpc.verify(GRID, q=q, learning_rate=0.05).diagnoses
    assert (found.id, "explore more" in found.message) == ("undertrained", True)
    assert "Still at a first value: Q(" in found.message


@pytest.mark.parametrize(("share", "expected"), [(0.7, UNDERTRAINED), (1, ("pass", []))])
def test_few_visits_do_not_let_a_table_pass_far_from_the_answer(share, expected):
    q = np.nan_to_num(mdpc.solve(WALK).Q.to_numpy())
    verdict = mdpc.verify(WALK, q=share * q, learning_rate=0.02, visits=100 * (q != 0))
    assert (verdict.verdict, names(verdict)) == expected


@pytest.mark.parametrize(("value", "expected"), [(90, "inconclusive"), (40, "fail")])
def test_visits_rule_out_a_right_learner_only_where_a_td_error_is_left(value, expected):
    loop = mdpc.parse("discount 0.99\nvar x in 0..0\nstart x = 0\naction stay { reward 1 }")
    q, visits = np.array([[value]]), np.array([[10**6]])
    assert mdpc.verify(loop, q=q, learning_rate=0.1, visits=visits).verdict == expected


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


def toy_text(name, discount=0.95, **options):
    return mdpc.from_gymnasium(
        gymnasium.make(name, max_episode_steps=-1, **options), discount=discount
    )


def test_a_right_learner_with_a_high_rate_is_not_blamed():
    table = REPOSITORY / "tests" / "verification" / "right_learner.csv"
    verdict = mdpc.verify(toy_text("FrozenLake-v1"), q=table, learning_rate=0.8)
    assert verdict.verdict == "inconclusive"
    assert names(verdict) in ([], ["undertrained"])


@pytest.mark.parametrize("steps", [2_000, pytest.param(60_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("rate", [0.05, 0.7])
@pytest.mark.parametrize("name", ["FrozenLake-v1", "CliffWalking-v1"])
def test_textbook_learners_are_never_blamed(name, rate, steps):
    model = toy_text(name)
    env = Counting(mdpc.make_env(model, max_episode_steps=100))
    q = agents.q_learning(env, 0.95, 0, steps, rate, epsilon=0.3)
    assert set(names(mdpc.verify(model, q=q))) <= {"unexplored"}
    for visits in (None, env.visits):
        assert mdpc.verify(model, q=q, learning_rate=rate, visits=visits).verdict != "fail"


@pytest.mark.slow
@pytest.mark.parametrize("spec", ["gridworld", "sysadmin"])
def test_the_reference_learner_never_fails(spec):
    model = mdpc.load(REPOSITORY / "specs" / f"{spec}.mdp")
    result = mdpc.learn(model, "q-learning", seeds=10, workers=1)
    for run in range(10):
        verdict = mdpc.verify(model, q=result.table(run), visits=result.visits(run), decay=0.65)
        assert verdict.verdict != "fail", verdict


@pytest.mark.parametrize("slippery", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_penalty_for_a_hole_is_a_changed_reward(slippery):
    model, rate = toy_text("FrozenLake-v1", is_slippery=slippery), 0.02 if slippery else 0.5
    train = planted(agents.q_learning, "= reward +", "= (reward or -1.0 * terminated) +")
    q = train(mdpc.make_env(model), 0.95, 0, 1_000_000 if slippery else 30_000, rate, epsilon=1)
    (found,) = mdpc.verify(model, q=q, learning_rate=rate).diagnoses
    assert (found.id, "pays itself -1" in found.message) == ("wrong-reward", True)
