"""Tabular agents against exact answers, the textbook's examples, and plain replays of a trace."""

import pickle
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from fractions import Fraction
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pytest

import mdpc
from mdpc.learning.agents import tabular
from mdpc.learning.agents.catalogue import AGENTS
from mdpc.solvers.epsilon_greedy import epsilon_greedy_fixed_point

REPO = Path(__file__).parents[2]
TABULAR = [name for name, kind in AGENTS.items() if not kind.is_deep]
# The largest error allowed after a million steps: some 4% of each model's largest value.
ALLOWED = {"invest": 0.2, "frozen_lake": 0.06, "recycling_robot": 0.3, "inventory": 0.6}
CHAIN = """
discount 0.5
var x in 0..3
start x = 0
terminal x == 3
action go { x' = x + 1, reward 8 * (x + 1) }
"""


def load(name):
    return mdpc.load(REPO / "specs" / f"{name}.mdp")


def walk_greedily(result, run):
    env, policy, states = mdpc.make_env(result.model, max_episode_steps=50), result.policy(run), []
    state, is_over = env.reset()[0], False
    while not is_over:
        state, _, terminated, truncated, _ = env.step(policy[state])
        states.append(state)
        is_over = terminated or truncated
    return [divmod(state, 12) for state in states]


@pytest.mark.parametrize("name", ALLOWED)
def test_every_agent_reaches_its_own_exact_answer(name):
    model = load(name)
    for agent in TABULAR:
        options = {"steps": 1_000_000, "seeds": 1, "checkpoints": 1, "exploring_starts": True}
        final = mdpc.learn(model, agent, **options).final
        assert final.visited == 1, agent
        assert final.max_error < ALLOWED[name], agent


def test_each_agent_is_held_to_the_right_answer():
    # The actions of A are worth 3, 4.5 and 3.2, and a random one 10.7 / 3.
    model, random = load("invest"), 10.7 / 3
    expected = {"q-learning": 4.5, "sarsa": 0.7 * 4.5 + 0.3 * random, "td": random}
    for agent, value in expected.items():
        final = mdpc.learn(model, agent, seeds=1, epsilon=0.3 if agent != "td" else None).final
        assert final.start_exact == pytest.approx(value)
        assert final.start_estimate == pytest.approx(value, abs=0.1)
        exploring = random if agent == "td" else expected["sarsa"]
        assert final.training_return == pytest.approx(exploring, abs=0.05)


@pytest.mark.parametrize("name", ["cliff_walking", "recycling_robot", "inventory"])
def test_the_fixed_point_is_that_of_plain_iteration(name):
    model, epsilon = load(name), 0.2
    graph, probability, reward = model.dynamics
    values, discount = np.zeros(model.state_count + 1), model.discount
    for _ in range(model.objective.horizon or 300):
        weighted = probability.rounded.values * values[graph.successor]
        q = reward.rounded.values + discount * np.add.reduceat(weighted, graph.first_branch[:-1])
        for state in np.flatnonzero(~graph.is_terminal()):
            own = q[graph.choices(state)]
            values[state] = (1 - epsilon) * own.max() + epsilon * own.mean()
    assert epsilon_greedy_fixed_point(model, epsilon).action_values.floats == pytest.approx(q)


def test_the_fixed_point_at_the_ends_of_the_range():
    model = load("invest")
    assert epsilon_greedy_fixed_point(model, 0).start_value == Fraction(9, 2)
    assert epsilon_greedy_fixed_point(model, 1).start_value == Fraction(107, 30)


def test_on_the_cliff_q_learning_takes_the_edge_and_sarsa_the_safe_way():
    bold, careful = (mdpc.learn(load("cliff_walking"), x, seeds=3) for x in ("q-learning", "sarsa"))
    for run in range(3):
        assert walk_greedily(bold, run) == [*((2, col) for col in range(12)), (3, 11)]
        path = walk_greedily(careful, run)
        assert path[-1] == (3, 11)
        assert all(row < 2 for row, col in path if 2 <= col <= 8)
    assert (bold.final.greedy_return, bold.final.regret) == (-13, 0)
    assert careful.final.regret >= 2
    assert careful.final.training_return > bold.final.training_return + 10


def test_double_q_learning_is_less_biased():
    options = {"episodes": 40, "seeds": 150, "checkpoints": 1, "learning_rate": 0.1}
    model, bias = load("maximization_bias"), {}
    for agent in "q-learning", "double-q":
        runs = mdpc.learn(model, agent, **options)
        bias[agent] = np.mean([runs.table(run)[0, 0] for run in range(150)]) + 0.1
    assert bias["q-learning"] > 0.14
    assert abs(bias["double-q"]) < bias["q-learning"] - 0.04


@pytest.mark.parametrize(
    ("agent", "options", "expected"),
    [
        ("td", {}, [8, 16, 24, 16, 28, 24]),
        ("n-step-td", {"n": 2}, [16, 28, 24, 22, 28, 24]),
        ("mc-prediction", {}, [24, 28, 22, 24, 28, 22]),
        # Truncated after two steps, each episode bootstraps from V(2), which stays at 100.
        ("td", {"max_steps": 2, "initial_value": 100}, [58, 66, 41, 66]),
        ("mc-prediction", {"max_steps": 2, "initial_value": 100}, [66, 41, 66, 41]),
        ("sarsa", {"max_steps": 2, "initial_value": 100}, [58, 66, 41, 66]),
        ("q-learning", {"initial_value": 100}, [58, 66, 24, 41, 28, 24]),
    ],
)
def test_targets_by_hand(agent, options, expected):
    result = mdpc.learn(
        mdpc.parse(CHAIN), agent, episodes=2, learning_rate=1, trace=True, **options
    )
    assert result.runs[0].updates["target"].tolist() == expected


def test_monte_carlo_counts_only_the_first_visit():
    model = mdpc.parse("discount 1\nstate A { action a { reward 1\n 1/2: end\n 1/2: stay } }")
    result = mdpc.learn(model, "mc-prediction", episodes=50, seeds=1)
    assert result.visits().tolist() == [50]
    assert result.table()[0] == pytest.approx(result.final.steps / 50)


def test_a_trace_replays_as_the_textbook_loop():
    model = load("frozen_lake")
    result = mdpc.learn(
        model, steps=3000, learning_rate=0.5, decay=0.5, initial_value=1, trace=True
    )
    q, visits = np.ones(model.graph.choice_count), np.zeros(model.graph.choice_count)
    for update in result.runs[0].updates:
        choice, following = update["choice"], q[model.graph.choices(update["next_state"])]
        visits[choice] += 1
        target = update["reward"] + 0.99 * max(following, default=0)
        assert (update["prediction"], update["target"]) == pytest.approx((q[choice], target))
        q[choice] += 0.5 / np.sqrt(visits[choice]) * (target - q[choice])
    assert result.runs[0].values[0] == pytest.approx(q)


@pytest.mark.parametrize("agent", TABULAR)
def test_compiled_and_interpreted_kernels_agree(agent, monkeypatch):
    model, kernel, tables = load("maximization_bias"), tabular.run_training, []
    for form in kernel.compiled, np.errstate(over="ignore")(kernel.interpreted):
        monkeypatch.setattr(tabular, "run_training", form)
        tables.append(mdpc.learn(model, agent, steps=200, seeds=1, checkpoints=1).runs[0].values)
    assert tables[0] == pytest.approx(tables[1])


def test_checkpoints_and_threads_do_not_change_a_run():
    model = load("sysadmin")
    alone = mdpc.learn(model, "sarsa", steps=5000, seeds=3, checkpoints=1)
    with ThreadPoolExecutor(2) as pool:
        pooled = mdpc.learn(model, "sarsa", steps=5000, seeds=3, checkpoints=2, executor=pool)
    for run in range(3):
        np.testing.assert_array_equal(alone.table(run), pooled.table(run))
    assert not np.array_equal(alone.runs[0].values, alone.runs[1].values)


def test_an_agent_cannot_tell_apart_states_that_look_alike():
    model = mdpc.parse(CHAIN + "observe x // 2")
    values = mdpc.learn(model, "td", steps=3000, seeds=1).table()
    assert values[0] == values[1] != values[2] == pytest.approx(24)
    assert values[3] == 0


def test_costs_are_reported_as_costs_and_written_as_rewards():
    model = mdpc.parse("discount 1\nminimize cost\nstate A { action a { cost 3, end } }")
    result = mdpc.learn(model, steps=10, seeds=1)
    assert result.final[6:] == (3, 3, 3, 3, 0)
    assert result.table().tolist() == [[-3]]


def test_a_greedy_policy_that_never_ends_has_infinite_regret():
    result = mdpc.learn(load("cliff_walking"), steps=10, seeds=1, checkpoints=1)
    assert (result.final.greedy_return, result.final.regret) == (-np.inf, np.inf)


def test_a_model_is_pickled_by_its_recipe():
    model = mdpc.load(REPO / "specs/invest.mdp", {"gamma": "1/2"})
    assert mdpc.solve(pickle.loads(pickle.dumps(model))).start_value == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"agent": "qlearning"}, "did you mean `q-learning`"),
        ({"n": 3}, "Q-learning has no option `n`"),
        ({"policy": "uniform"}, "finds its own policy"),
        ({"epsilon": 1.5}, "from 0 to 1"),
        ({"learning_rate": 0}, "above 0"),
        ({"initial_value": float("nan")}, "finite"),
        ({"steps": 0}, "1 or more"),
        ({"seed": -1}, "0 or more"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(mdpc.SpecError, match=message):
        mdpc.learn(load("invest"), **options)


@pytest.mark.slow
def test_car_rental_is_learned_from_stock_and_alike_in_another_process():
    model, options = load("car_rental"), {"steps": 300_000, "seeds": 1, "checkpoints": 1}
    here = mdpc.learn(model, "mc-prediction", policy="optimal", **options)
    assert here.final.weighted_error < 6
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        there = mdpc.learn(model, "mc-prediction", policy="optimal", executor=pool, **options)
    np.testing.assert_array_equal(here.table(), there.table())


def test_a_trace_marks_how_each_episode_ends():
    result = mdpc.learn("specs/invest.mdp", "td", trace=True, episodes=30, max_steps=1)
    endings = {(row["action"], row["ending"]) for row in result.document().data()["trace"]}
    assert {("cash_out", "terminated"), ("invest", "truncated")} <= endings
    assert {("cash_out", "truncated"), ("invest", "terminated")}.isdisjoint(endings)
