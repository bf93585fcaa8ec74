"""Gymnasium's own tables give their known values, and anything beyond a table is refused."""

import pickle
from fractions import Fraction

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv, TaxiEnv

import mdpc
from mdpc.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::mdpc.SpecWarning")
TAXI = max(name for name in gymnasium.registry if name.startswith("Taxi-"))
ENVIRONMENTS = [
    "FrozenLake-v1",
    "FrozenLake8x8-v1",
    "CliffWalking-v1",
    "CliffWalkingSlippery-v1",
    TAXI,
]


def start_value(name, discount, **settings):
    return mdpc.solve(mdpc.load(f"gym:{name}", settings, discount=discount)).start_value


def test_known_values():
    assert start_value("FrozenLake-v1", 1) == Fraction(14, 17)
    assert start_value("CliffWalking-v1", 0.9) == -10 * (1 - Fraction(9, 10) ** 13)
    assert float(start_value(TAXI, 0.9)) == pytest.approx(-1.2633, abs=5e-5)
    assert start_value("FrozenLake-v1", "1/2", is_slippery="false", map_name="8x8") == Fraction(
        1, 2**13
    )


@pytest.mark.parametrize("name", ENVIRONMENTS)
def test_values_satisfy_the_table_itself(name):
    env = gymnasium.make(name)
    solution = mdpc.solve(mdpc.from_gymnasium(env, discount=0.9), mode="numeric", tolerance=1e-10)
    V, Q = solution.V.to_numpy(), solution.Q.to_numpy()
    assert Q.shape == (env.observation_space.n, env.action_space.n)
    for state, action in np.argwhere(~np.isnan(Q)):
        entries = env.unwrapped.P[state][action]
        backup = sum(p * (r + (0 if ended else 0.9 * V[to])) for p, to, r, ended in entries)
        assert Q[state, action] == pytest.approx(backup, abs=1e-6)


@pytest.mark.parametrize("suffix", [".mdp", ".npz"])
def test_one_successor_keeps_both_its_rewards(suffix, tmp_path):
    mdpc.save(mdpc.from_gymnasium("CliffWalkingSlippery-v1", 0.9), tmp_path / f"m{suffix}")
    model = pickle.loads(pickle.dumps(mdpc.load(tmp_path / f"m{suffix}")))
    start = int(model.start.graph.successor[0])
    outcomes = model.law.of(model.choice(start, 0))
    assert sorted((x.reward, str(x.probability)) for x in outcomes if x.successor == start) == [
        (-100, "1/3"),
        (-1, "1/3"),
    ]


def test_an_ending_belongs_to_its_transition():
    table = {
        0: {0: [(0.25, 1, 1, True), (0.25, 1, 1, True), (0.5, 1, 0, False), (0.0, 2, 9, False)]},
        1: {0: [(1.0, 2, 4, True)]},
        2: {0: [(1.0, 2, 100, False)]},
    }
    solution = mdpc.solve(mdpc.from_gymnasium(table, discount=1, start=0))
    assert dict(solution.V) == {0: Fraction(5, 2), 1: 4, 2: 0}


def test_the_time_limit_is_mentioned(capsys):
    assert main(["solve", "gym:FrozenLake-v1", "--discount", "1", "--summary"]) == 0
    assert "cuts episodes off after 100 steps" in capsys.readouterr().err
    model = mdpc.load("gym:FrozenLake-v1", horizon=100)
    assert not model.warnings
    assert float(mdpc.solve(model).start_value) == pytest.approx(0.74, abs=0.005)


class Shaped(FrozenLakeEnv):
    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, reward - 0.01, *rest


class Counting(FrozenLakeEnv):
    steps = 0

    def step(self, action):
        self.steps += 1
        return super().step(action)


def test_a_trial_run_leaves_the_environment_alone():
    env = Counting()
    assert mdpc.solve(mdpc.from_gymnasium(env, 1)).start_value == Fraction(14, 17)
    assert env.steps == 0


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: gymnasium.make("Blackjack-v1"), "Blackjack-v1 has no transition table"),
        (lambda: gymnasium.make(TAXI, fickle_passenger=True), "fickle passenger"),
        (lambda: gymnasium.wrappers.ClipReward(gymnasium.make(TAXI), -1, 1), "wrapper ClipReward"),
        (Shaped, "the table of Shaped does not describe it: action . in state 0"),
        (lambda: "FrozenLak-v1", "Gymnasium cannot make FrozenLak-v1"),
        (
            lambda: {0: {0: [(1.0, 5, 0, False)]}},
            r"P\[0\]\[0\] of the table is missing or malformed",
        ),
        (lambda: {0: {0: [(0.9, 0, 1, False)]}}, "state 0, action 0 sum to 0.9, not 1"),
        (lambda: {0: {0: []}}, "state 0, action 0 sum to 0, not 1"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(mdpc.SpecError, match=message):
        mdpc.from_gymnasium(make(), discount=0.9)


class StartsElsewhere(FrozenLakeEnv):
    def reset(self, **arguments):
        _, info = super().reset(**arguments)
        self.s = 14
        return self.s, info


class AlwaysOneOfItsStarts(StartsElsewhere):
    def __init__(self):
        super().__init__()
        self.initial_state_distrib = np.eye(16)[[0, 14]].mean(axis=0)


class RicherGoal(FrozenLakeEnv):
    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, 10 * reward, *rest


class SlipsLess(FrozenLakeEnv):
    def step(self, action):
        at = self.np_random.choice(3, p=[0.28, 0.44, 0.28]) % len(self.P[self.s][action])
        _, self.s, reward, ended = self.P[self.s][action][at]
        return self.s, reward, ended, False, {}


class FavoursSomeStarts(TaxiEnv):
    def reset(self, **arguments):
        state, info = super().reset(**arguments)
        return super().reset() if state < 250 else (state, info)


class Monitor(gymnasium.Wrapper):
    pass


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (StartsElsewhere, "5,000 of 5,000 resets began in state 14"),
        (AlwaysOneOfItsStarts, "state 14, whose `initial_state_distrib` is 0.5"),
        (lambda: RicherGoal(map_name="8x8"), "reward 10.* not listed"),
        (FavoursSomeStarts, "resets do not follow `initial_state_distrib`"),
        (SlipsLess, "gave its listed outcome number"),
        (lambda: Monitor(FrozenLakeEnv()), "wrapper Monitor"),
    ],
)
def test_code_that_departs_from_the_table(make, message):
    with pytest.raises(mdpc.SpecError, match=message):
        mdpc.from_gymnasium(make(), discount=0.9)


def test_the_real_start():
    for env, start in [(StartsElsewhere(), 14), (Corridor(), None)]:
        solution = mdpc.solve(mdpc.from_gymnasium(env, 0.5, start=start))
        assert solution.start_value == solution.V[start or 1] > 0


class Corridor(gymnasium.Env):
    def __init__(self):
        self.P = [[[(1.0, 1, 0, False)]], [[(1.0, 2, 1, True)]], [[(1.0, 2, 0, True)]]]

    def reset(self, seed=None):
        self.at = 1
        return self.at, {}

    def step(self, action):
        _, self.at, reward, ended = self.P[self.at][action][0]
        return self.at, reward, ended, False, {}


@pytest.mark.parametrize(("a", "b"), [(0.8, 0.2), (0.7, 0.3), (0.99, 0.01)])
def test_what_subtraction_leaves_of_zero(a, b):
    assert 1 - a - b != 0
    stay = {0: [(1.0, 2, -1, False)]}
    table = [{0: [(a, 1, 1, True), (b, 1, 0, True), (1 - a - b, 2, 0, False)]}, stay, stay]
    value = Fraction(str(a))
    assert mdpc.solve(mdpc.from_gymnasium(table, 1, start=0)).start_value == value
    P = np.array([[[b, a, 1 - a - b], [0, 1, 0], [0, 0, 1]]])
    for given in (P, P.astype(object)):
        model = mdpc.from_arrays(given, np.array([1, 0, -1]), 1, terminal=[1], start=0)
        assert mdpc.solve(model).start_value == 1 / value


def test_a_rare_event_is_no_residue():
    P = np.array([[[0.5, 0.5, 1e-17], [0, 1, 0], [0, 0, 1]]])
    model = mdpc.from_arrays(P, np.array([1, 0, -1]), 1, terminal=[1], start=0)
    assert mdpc.solve(model).start_value == -np.inf
