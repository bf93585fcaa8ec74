"""Exact answers of mistaken learners, worked out here by plain value iteration, get their names."""

import gymnasium
import numpy as np
import pytest

import mdpc
from tests.conftest import REPOSITORY
from tests.specimens.training import model_of


def mistaken(
    model, *, gamma=None, epsilon=0.0, at_end=None, best_outcome=False, gap=np.nan, sweeps=400
):
    """Q by state index. `at_end` is "left" or "start"; `gap` stands in for unavailable actions."""
    states, graph, law = model.states, model.graph, model.law
    gamma = model.discount if gamma is None else gamma
    q = np.full((model.state_count, len(model.actions)), gap)
    cells = graph.owners(), model.action_of_choice
    rows, q[cells] = law.rows(np.arange(graph.choice_count)), 0
    is_terminal = graph.is_terminal()
    q[is_terminal] = 0
    stops = rows.ended | is_terminal[rows.successor]
    for _ in range(sweeps):
        v = (1 - epsilon) * np.nanmax(q, axis=1) + epsilon * np.nanmean(q, axis=1)
        start = v[model.start.graph.successor].mean()
        after = {None: 0, "left": v[rows.successor], "start": start}[at_end]
        targets = rows.reward + gamma * np.where(stops, after, v[rows.successor])
        first = rows.first[:-1].astype(int)
        q[cells] = np.maximum.reduceat(targets, first) if best_outcome else rows.mean(targets)
    table = np.zeros((states.index_count, len(model.actions)))
    table[states.indices] = q
    return table


def names(verdict):
    return [found.id for found in verdict.diagnoses]


@pytest.mark.parametrize(
    ("spec", "changes", "expected", "words"),
    [
        ("invest", {"at_end": "left"}, "no-terminal-mask", "(1 − terminated)"),
        ("dice", {"at_end": "left"}, "no-terminal-mask", "exact"),
        ("invest", {"at_end": "start"}, "reset-observation", "first state"),
        ("frozen_lake", {"at_end": "start"}, "reset-observation", "first state"),
        ("invest", {"gamma": 0.5}, "wrong-discount", "γ = 0.5,"),
        ("invest", {"gamma": 1}, "wrong-discount", "γ = 1,"),
        ("frozen_lake", {"gamma": 0.973}, "wrong-discount", "γ = 0.973,"),
        ("gridworld", {"gamma": 0.81}, "wrong-discount", "γ = 0.81,"),
        ("forest", {"gamma": 0.95}, "wrong-discount", "γ = 0.95,"),
        ("cliff_walking", {"gamma": 0.9}, "wrong-discount", "γ = 0.9,"),
        ("invest", {"gamma": 0}, "reward-as-value", "no future"),
        ("frozen_lake", {"gamma": 0}, "reward-as-value", "no future"),
        ("cliff_walking", {"gamma": 0}, "reward-as-value", "no future"),
        ("invest", {"best_outcome": True}, "max-over-outcomes", "best outcome"),
        ("frozen_lake", {"best_outcome": True}, "max-over-outcomes", "best outcome"),
        ("forest", {"best_outcome": True}, "max-over-outcomes", "best outcome"),
        ("cliff_walking", {"epsilon": 0.1}, "on-policy-values", "ε = 0.1,"),
        ("gridworld", {"epsilon": 0.17}, "on-policy-values", "ε = 0.17,"),
        ("recycling_robot", {"epsilon": 0.2}, "on-policy-values", "ε = 0.2,"),
        ("repair", {"gap": 0.0}, "illegal-action-in-max", "−inf"),
        ("repair", {"gap": -5.0}, "illegal-action-in-max", "−inf"),
    ],
)
@pytest.mark.parametrize(
    "noise", [{}, pytest.param({"learning_rate": 0.01}, marks=pytest.mark.slow)]
)
def test_a_mistaken_answer_is_named(spec, changes, expected, words, noise):
    model = model_of(spec)
    verdict = mdpc.verify(model, q=mistaken(model, **changes), **noise)
    assert (verdict.verdict, names(verdict)[:1]) == ("fail", [expected])
    assert words in verdict.diagnoses[0].message


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"gamma": 0.8}, "wrong-discount"),
        ({"best_outcome": True}, "max-over-outcomes"),
        ({"at_end": "start"}, "reset-observation"),
    ],
)
def test_state_values_are_diagnosed_too(changes, expected):
    model = model_of("frozen_lake")
    assert names(mdpc.verify(model, v=mistaken(model, **changes).max(axis=1)))[0] == expected


def test_optimal_values_are_named_where_a_policy_was_meant():
    model = model_of("gridworld")
    for of in ("uniform", "epsilon-greedy=0.2"):
        verdict = mdpc.verify(model, q=mistaken(model), of=of)
        assert names(verdict)[0] == "on-policy-values"
        assert "Q-learning" in verdict.diagnoses[0].message


@pytest.mark.slow
@pytest.mark.parametrize("name", ["CliffWalking-v1", "Taxi"])
def test_ignoring_the_flag_of_a_gymnasium_table(name):
    env = gymnasium.make(next(key for key in gymnasium.registry if key.startswith(name)))
    table = env.unwrapped.P
    successor, reward = (
        np.array([[x[0][k] for x in row.values()] for row in table.values()]) for k in (1, 2)
    )
    q = np.zeros(reward.shape)
    for _ in range(300):
        q = reward + 0.9 * q.max(axis=1)[successor]
    assert names(mdpc.verify(mdpc.from_gymnasium(env, discount=0.9), q=q))[0] == "no-terminal-mask"


def test_right_numbers_in_the_wrong_form():
    model = model_of("frozen_lake")
    q = mistaken(model)
    assert names(mdpc.verify(model, q=-q))[0] == "sign"
    assert names(mdpc.verify(model, q=q.T))[0] == "transposed"
    assert names(mdpc.verify(model, q=q.reshape(4, 4, 4).swapaxes(0, 1)))[0] == "transposed"
    reordered = mdpc.verify(model, q=q[:, [3, 2, 0, 1]])
    assert names(reordered)[0] == "action-order"
    assert "move(up), move(right), move(left), move(down)" in reordered.diagnoses[0].message
    square = mdpc.load(REPOSITORY / "specs/forest.mdp", {"OLDEST": 1})
    assert names(mdpc.verify(square, q=mistaken(square).T))[0] == "transposed"


@pytest.mark.parametrize("first", [0.0, 50.0])
def test_untouched_entries_are_listed(first):
    model = model_of("gridworld")
    q = mistaken(model)
    q[24, [1, 2]] = first
    (found,) = mdpc.verify(model, q=q).diagnoses
    assert found.id == "unexplored"
    assert "Q(row=4,col=4, move(south)), Q(row=4,col=4, move(east))" in found.message


def test_huge_and_blank_tables():
    model = model_of("gridworld")
    q = mistaken(model)
    assert names(mdpc.verify(model, q=q * 0)) == ["unexplored"]
    assert names(mdpc.verify(model, q=np.random.default_rng(0).normal(0, 1e9, q.shape))) == [
        "diverged"
    ]


@pytest.mark.parametrize("spec", ["frozen_lake", "invest", "cliff_walking"])
def test_a_table_of_zeros_is_only_unexplored(spec):
    zeros = np.zeros(mdpc.solve(model_of(spec)).Q.to_numpy().shape)
    assert names(mdpc.verify(model_of(spec), q=zeros)) == ["unexplored"]


def test_a_table_by_observation_is_not_markov():
    model = mdpc.parse(
        """
        discount 0.5
        var x in 0..3
        start x = 0
        observe x // 2
        action go { x' = (x + 1) % 4, reward x }
        """
    )
    # Each observation's value is the mean of its two states' targets.
    q = np.linalg.solve([[0.75, -0.25], [-0.25, 0.75]], [0.5, 2.5])[:, None]
    assert names(mdpc.verify(model, q=q)) == ["not-markov"]
    assert names(mdpc.verify(model, q=q, visits=np.full((2, 1), 1e6))) == ["not-markov"]


@pytest.mark.parametrize("of", ["optimal", "uniform"])
@pytest.mark.parametrize("training", [{}, {"learning_rate": 0.01, "visits": 5000}])
def test_a_table_by_observation_is_not_told_to_train_for_longer(of, training):
    q = np.array([[-20, -60, -60], [-20, -100, -25], [-20, -25, -100]])
    verdict = mdpc.verify(REPOSITORY / "specs/tiger.mdp", q=q, of=of, **training)
    assert (verdict.verdict, names(verdict)) == ("fail", ["not-markov"])
    assert ("that sees the state" in verdict.summary) == (of == "optimal")


def test_a_table_by_state_says_that_it_was_held_to_seeing_the_state():
    tiger = mdpc.load(REPOSITORY / "specs/tiger.mdp")
    verdict = mdpc.verify(tiger, v=dict.fromkeys(tiger.states.names(range(6)), 200))
    assert (
        verdict.summary == "all 6 entries of V for the optimal policy that sees the state are right"
    )


def test_hidden_state_that_leaves_the_values_alone_does_not_hide_a_mistake():
    spec = """
        discount 0.5
        var x in 0..3
        start { x' ~ uniform(0..1) }
        observe max(x, 1)
        terminal x == 3
        action go {
            if x == 0 { r ~ uniform([1, 3]), reward r } else { reward 2 }
            x' = max(x, 1) + 1
        }
        """
    verdict = mdpc.verify(mdpc.parse(spec), v={"x=0": -3, "x=1": -3, "x=2": -2})
    assert names(verdict) == ["sign"]


def test_a_verdict_by_observation_says_why_it_has_no_picture():
    verdict = mdpc.verify(REPOSITORY / "specs/tiger.mdp", policy=np.zeros(3, int))
    with pytest.raises(mdpc.SpecError, match="judged only by its value from the start"):
        mdpc.show(verdict)


def test_a_learner_that_takes_every_step_for_the_first_is_not_markov():
    model = mdpc.parse(
        """
        discount 0.5
        horizon 2
        state A { action go { reward 1, goto B } }
        state B { action go { reward 4, goto A } }
        start A
        """
    )
    # It sees no step, and does not stop at the last one.
    assert names(mdpc.verify(model, q=[[4], [6]]))[0] == "not-markov"


def test_changed_rewards_are_named():
    (found,) = mdpc.verify(
        model_of("gridworld"), q=mistaken(model_of("gridworld")) * 1.37
    ).diagnoses
    assert (found.id, "by 1.37" in found.message) == ("wrong-reward", True)


def test_a_table_that_has_run_away_is_not_blamed_on_a_mask():
    q = {"A": {"cash_out": 189.75, "invest": 15766.6, "gamble": 12541.3}, "B": {"collect": 561.05}}
    assert names(mdpc.verify(model_of("invest"), q=q, learning_rate=0.01)) == ["diverged"]


def test_value_iteration_that_stopped_early_is_not_blamed():
    verdict = mdpc.verify(model_of("gridworld"), q=mistaken(model_of("gridworld"), sweeps=10))
    assert (verdict.verdict, names(verdict)) == ("fail", [])
    assert "on their way from 0" in str(verdict)


def test_a_pattern_is_reported_without_a_name():
    model = model_of("gridworld")
    verdict = mdpc.verify(model, q=0.95 * mistaken(model, gamma=0.9 * 0.95), learning_rate=0.1)
    assert (verdict.verdict, names(verdict)) == ("fail", [])
    assert "shrunk: each is 0.95 times its target" in verdict.notes[0]


def test_several_runs_and_visits_can_be_transposed():
    model = model_of("frozen_lake")
    visits = np.full((4, 16), 1e6)
    assert names(mdpc.verify(model, q=mistaken(model).T, visits=visits)) == ["transposed"]
    assert names(mdpc.verify(model, q=[mistaken(model).T] * 3)) == ["transposed"]


@pytest.mark.parametrize("every_step", [False, True])
def test_a_discount_is_fitted_over_a_horizon(every_step):
    wrong = mdpc.solve(mdpc.load(REPOSITORY / "specs/inventory.mdp", discount="0.87")).every_step()
    table = np.array([step.Q.to_numpy() for step in wrong])
    (found, *_) = mdpc.verify(model_of("inventory"), q=table if every_step else table[0]).diagnoses
    assert (found.id, "γ = 0.87," in found.message) == ("wrong-discount", True)


@pytest.mark.parametrize("spec", ["invest", "gridworld", "frozen_lake", "forest", "cliff_walking"])
def test_no_cause_is_claimed_for_arbitrary_errors(spec):
    model, generator = model_of(spec), np.random.default_rng(1)
    q = mdpc.solve(model).Q.to_numpy()
    size, first = np.nanmax(np.abs(q)), tuple(np.argwhere(np.isfinite(q))[0])
    bumped = q.copy()
    bumped[first] += 0.137 * size
    for table in (bumped, q + generator.normal(0, size / 3, q.shape)):
        verdict = mdpc.verify(model, q=table)
        assert (verdict.verdict, names(verdict)) == ("fail", [])


def test_it_says_what_a_spec_cannot_reveal():
    def hidden(spec):
        notes = mdpc.verify(model_of(spec), q=mdpc.solve(model_of(spec)).Q).notes
        return set(notes[-1].partition("cannot reveal ")[2].split(", "))

    assert hidden("invest") == {"on-policy-values"}
    assert hidden("gridworld") == {
        "no-terminal-mask",
        "max-over-outcomes",
        "illegal-action-in-max",
        "target-not-detached",
    }


@pytest.mark.slow
def test_a_large_table_is_diagnosed_on_a_sample():
    text = """
        discount 0.9
        var x in 0..50
        var y in 0..49
        action east  { 0.7: x' = (x + 1) % 51, reward (x * y) % 7
                       0.3: cost 1 }
        action north { y' = (y + 1) % 50, reward (x + y) % 3 }
    """
    model = mdpc.parse(text)
    for changes, expected in [
        ({"gamma": 0.8}, "wrong-discount"),
        ({"epsilon": 0.2}, "on-policy-values"),
        ({"best_outcome": True}, "max-over-outcomes"),
    ]:
        verdict = mdpc.verify(model, q=mistaken(model, **changes))
        assert names(verdict)[0] == expected
        assert "sampled" in verdict.diagnoses[0].message
    q = mistaken(model)
    assert mdpc.verify(model, q=q, learning_rate=0.01).passed
    assert names(mdpc.verify(model, q=q[:, ::-1]))[0] == "action-order"


def test_actions_that_a_greedy_learner_dropped_after_bad_luck_are_not_blamed():
    toss = "{\n1/2: reward 0.9, end\n1/2: reward -1.1, end\n}"
    bets = "\n".join(f"action bet{n} {toss}" for n in range(10))
    model = mdpc.parse(
        "discount 0.9\nstart A\nstate A {\naction bet0 { goto B }\naction bet1 { end }\n}\n"
        f"state B {{\n{bets}\n}}"
    )
    rng, q, visits = np.random.default_rng(0), np.zeros((2, 10)), np.zeros((2, 10), int)
    for _ in range(5000):
        action = rng.integers(10) if rng.random() < 0.05 else q[1].argmax()
        q[1, action] += 0.3 * (rng.choice([0.9, -1.1]) - q[1, action])
        visits[1, action] += 1
    q[0, 0], visits[0, :2] = -0.1, (5000, 20000)
    verdict = mdpc.verify(model, q=q, learning_rate=0.3, visits=visits)
    assert verdict.verdict != "fail"


def test_a_learner_that_skips_steps_is_not_blamed_for_its_target():
    """It stores no last step, so it sees only the toss that goes on and never updates Last."""
    model = mdpc.parse(
        "discount 0.9\nstart A\n"
        "state A {\naction go {\n1/2: reward 2, goto B\n1/2: cost 1, end\n}\n}\n"
        "state B {\naction go {\n1/2: reward 3, goto C\n1/2: cost 2, end\n}\n}\n"
        "state C {\naction go {\n1/2: reward 1, goto Last\n1/2: cost 3, end\n}\n}\n"
        "state Last {\naction go { reward 1, end }\n}"
    )
    q, visits = np.array([[5.51], [3.9], [1], [0]]), np.array([[8000], [4000], [2000], [0]])
    verdict = mdpc.verify(model, q=q, learning_rate=0.02, visits=visits)
    assert verdict.verdict == "fail"
    assert set(names(verdict)) <= {"unexplored"}
