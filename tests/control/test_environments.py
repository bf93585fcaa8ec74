"""Specs with real variables as environments, against Gymnasium's own and against closed forms."""

import pickle
import warnings
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env

import mdpc

PENDULUM = Path(__file__).with_name("pendulum.mdp").read_text()
BANDIT = "discount 0.5\naction pull(a in real(-1, 3), b in real(0, 1)) { reward a - b, end }"
HYBRID = """
horizon 4
final reward x[0]
measure fuel
var x[2] in real
var gear in 0..2
start x = [0, 1], gear = 0
terminal x[0] > 100
action shift(to in 0..gear + 1) when to <= 2 { gear' = to }
action drive(u in real(-1, 1)) {
  for i in 0..1 { x'[i] = x[i] + u * [1, 2, 4][gear] }
  fuel += abs(u)
  reward step
}
"""
BRANCHING = """
discount 0.9
var x in real
start { x' ~ normal(0, 1) }
action left {
  w ~ normal(0, 1)
  n ~ {1: 0.25, 3: 0.75}
  if w > 0 { x' = sqrt(w) } else { x' = -n }
  0.2: reward 1, end
  otherwise: reward ~ uniform_real(2, 4)
}
action right when x > 0 { x' = log(x) }
"""
LOOPING = """
discount 0.9
var x in real
start x = 0
action go(u in real) {
  k ~ poisson(1 + abs(u), max=20)
  while x' < k max 50 { x' = x' + 1 }
  reward sum(i * u for i in 0..k if i > 0) + max([x, u])
}
"""


@pytest.mark.parametrize("text", [PENDULUM, BANDIT, BRANCHING, LOOPING, HYBRID])
def test_gymnasium_accepts_it(text):
    env = mdpc.make_env(mdpc.parse(text), unavailable="first")
    with warnings.catch_warnings(action="ignore"):
        check_env(env)
        twin = gymnasium.make(type(env.spec).from_json(env.spec.to_json()))
        assert (twin.reset(seed=1)[0] == pickle.loads(pickle.dumps(env)).reset(seed=1)[0]).all()


def test_the_pendulum_is_gymnasiums():
    ours, theirs = mdpc.make_env(mdpc.parse(PENDULUM)), gymnasium.make("Pendulum-v1").unwrapped
    many = mdpc.make_vector_env(mdpc.parse(PENDULUM), 20)
    assert ours.observation_space == theirs.observation_space
    assert ours.action_space == theirs.action_space
    theirs.reset(seed=0)
    ours.reset(options={"state": theirs.state})
    many.reset(options={"state": theirs.state})
    for action in np.random.default_rng(0).uniform(-3, 3, (200, 1)):
        seen, reward, *_ = theirs.step(action)
        one, batch = ours.step(action), many.step(np.tile(action, (20, 1)))
        assert np.allclose(one[0], seen, atol=1e-5) and np.allclose(batch[0], seen, atol=1e-5)
        assert one[1] == pytest.approx(reward) == batch[1][7]


def test_discrete_and_real_parts_mix():
    env = mdpc.make_env(mdpc.parse(HYBRID))
    assert env.action_space == spaces.Tuple([spaces.Discrete(5), spaces.Box(-1, 1, (1,))])
    assert env.action_names == ["shift(0)", "shift(1)", "shift(2)", "shift(3)", "drive(u)"]
    assert env.reset(seed=0)[1]["action_mask"].tolist() == [1, 1, 0, 0, 1]
    with pytest.raises(mdpc.SpecError, match="not available"):
        env.step((2, [0]))
    steps = [env.step(action) for action in [(1, [0]), (4, [5]), (2, [0]), (4, [-0.25])]]
    assert steps[-1][0].tolist() == [4, 1, 2, 2]
    assert [(x[1], x[2], x[4]["fuel"]) for x in steps] == [
        (0, False, 0),
        (1, False, 1),
        (0, False, 0),
        (3 + 1, True, 0.25),
    ]


@pytest.mark.parametrize(("copies", "rounds"), [(4, 1000), (4000, 1)])
def test_branches_have_their_probabilities_in_rows_and_in_arrays(copies, rounds):
    envs, found = mdpc.make_vector_env(mdpc.parse(BRANCHING), copies), []
    for seed in range(rounds):
        envs.reset(seed=seed)
        seen, reward, ended, *_ = envs.step(np.zeros(copies, int))
        found.append([seen[:, 0] > 0, seen[:, 0] == -3, ended, reward])
    assert np.mean(found, axis=(0, 2)) == pytest.approx([0.5, 0.375, 0.2, 2.6], rel=0.07)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_finished_copies_restart(mode):
    envs = mdpc.make_vector_env(mdpc.parse(BANDIT), 3, autoreset_mode=mode)
    envs.reset(seed=0)
    first, second = (envs.step(np.tile([9.0, 0.5], (3, 1))) for _ in range(2))
    assert first[1].tolist() == [2.5] * 3 and first[2].all()
    assert second[1].tolist() == [2.5 * (mode == "SameStep")] * 3
    assert ("final_obs" in first[4]) == (mode == "SameStep")


@pytest.mark.parametrize("copies", [1, 30])
@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("x' = log(x - u)", r"4:29: error: this has no value"),
        ("x' = x + 9 * u", r"x' = 10 is outside real\(-5, 5\)"),
        ("x' ~ normal(0, -u)", "standard deviation is negative"),
    ],
)
def test_a_fault_has_its_place(step, message, copies):
    text = f"discount 0.9\nvar x in real(-5, 5)\nstart x = 1\naction go(u in real) {{ {step} }}"
    envs = mdpc.make_vector_env(mdpc.parse(text), copies)
    envs.reset(seed=0)
    with pytest.raises(mdpc.SpecError, match=message):
        envs.step(np.ones((copies, 1)))


@pytest.mark.parametrize("action", [np.array([np.nan]), np.zeros(2), "push", None])
def test_a_bad_action_is_refused(action):
    env = mdpc.make_env(mdpc.parse(PENDULUM))
    env.reset(seed=0)
    with pytest.raises(mdpc.SpecError, match="expected as the action"):
        env.step(action)


def test_no_word_is_reserved():
    text = "const real = 0..1\nconst pi = 3\ndef sin(a) = a\ndiscount 0\nvar x in real\n"
    assert mdpc.solve(mdpc.parse(text + "action go { reward sin(pi) }")).start_value == 3


def test_finite_specs_have_the_new_functions():
    text = "discount 0\naction go { reward sin(pi / 6) + tanh(0) + cos(1)^2 + sin(1)^2 }"
    assert mdpc.solve(mdpc.parse(text)).start_value == pytest.approx(1.5)
