"""The single environment, against Gymnasium's checker and Gymnasium's own tables."""

import pickle
import warnings
from collections import Counter
from copy import deepcopy
from fractions import Fraction
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env
from scipy import stats

import mdpc
from tests.conftest import SMALL_SPECS

REPO = Path(__file__).parents[2]
SPECS = [
    *(pytest.param(path, id=path.stem) for path in SMALL_SPECS),
    pytest.param(REPO / "specs/car_rental.mdp", id="car_rental", marks=pytest.mark.slow),
]
FORMS = ["index", "one_hot", "vector", "tuple"]
CLIMB = """
horizon 2
discount 0.5
final reward 8 * x
var x in 1..9
start x = 1
action up { x' = min(x + 1, 9), reward 1 }
action jump { x' = 9, end }
"""


def load(name):
    return mdpc.load(REPO / "specs" / f"{name}.mdp")


@pytest.mark.parametrize("path", SPECS)
def test_gymnasiums_checker_passes_with_no_warning(path):
    model = mdpc.load(path)
    for form in FORMS:
        with warnings.catch_warnings(action="error"):
            check_env(mdpc.make_env(model, observation=form, unavailable="first"))


def test_frequencies_are_those_of_gymnasiums_frozen_lake():
    env, table = mdpc.make_env(load("frozen_lake")), gymnasium.make("FrozenLake-v1").unwrapped.P
    env.reset(seed=0)
    for state, action in [(0, 0), (6, 1), (14, 2), (10, 3)]:
        expected, seen = Counter(), Counter()
        for chance, *outcome in table[state][action]:
            expected[tuple(outcome)] += 3000 * chance
        for _ in range(3000):
            env.reset(options={"state": state})
            seen[env.step(action)[:3]] += 1
        assert seen.keys() == expected.keys()
        assert stats.chisquare([seen[x] for x in expected], [*expected.values()]).pvalue > 0.001


def test_one_successor_pays_each_of_its_rewards_and_never_their_mean():
    env, seen = mdpc.make_env(REPO / "tests/cases/two_rewards_one_successor.mdp"), Counter()
    env.reset(seed=0)
    for _ in range(3000):
        env.reset()
        seen[env.step(0)[1:3]] += 1
    assert seen.keys() == {(-1, False), (-100, False), (-1, True)}
    assert stats.chisquare([*seen.values()]).pvalue > 0.001


def test_continuous_rewards_are_sampled():
    env, rewards = mdpc.make_env(load("maximization_bias")), []
    env.reset(seed=0)
    for _ in range(2000):
        env.reset(options={"state": "B"})
        rewards.append(env.step("pull(3)")[1])
    assert stats.kstest(rewards, stats.norm(-0.1, 1).cdf).pvalue > 0.001


def test_starts_follow_the_start_distribution():
    model = mdpc.parse(
        "discount 0\nvar x in 0..2\nstart { x' ~ {0: 0.1, 2: 0.9} }\naction a {stay}"
    )
    env = mdpc.make_env(model)
    env.reset(seed=0)
    starts = Counter(env.reset()[0] for _ in range(2000))
    assert stats.chisquare([starts[0], starts[2]], [200, 1800]).pvalue > 0.001


def test_a_step_limit_only_truncates():
    env = mdpc.make_env(load("gridworld"), max_episode_steps=2)
    env.reset(seed=0)
    assert [env.step(0)[2:4] for _ in range(2)] == [(False, False), (False, True)]


@pytest.mark.parametrize(
    ("form", "expected"),
    [("index", 2 * 9 + 2), ("one_hot", np.eye(27)[20]), ("vector", [2, 3]), ("tuple", (2, 3))],
)
def test_the_horizon_terminates_pays_the_final_reward_and_is_observed(form, expected):
    env = mdpc.make_env(mdpc.parse(CLIMB), observation=form)
    env.reset()
    assert env.step(0)[1:4] == (1, False, False)
    observation, *rest, _ = env.step(0)
    assert rest == [1 + 0.5 * 24, True, False]
    assert np.array_equal(observation, expected)
    assert observation in env.observation_space


def test_an_end_shows_the_state_it_leaves_and_pays_no_final_reward():
    env = mdpc.make_env(mdpc.parse(CLIMB), observation="tuple")
    env.reset(options={"state": "x=4", "step": 1})
    assert env.step(1)[:4] == ((2, 9), 0, True, False)
    with pytest.raises(ResetNeeded):
        env.step(0)


@pytest.mark.parametrize("high", [9, 2**40], ids=["mixed radix", "ranked"])
def test_a_state_outside_the_model_has_an_index_of_its_own(high):
    text = f"discount 1\nvar x in 0..{high}\nstart x = 5\naction a {{ x' = 3, end }}"
    env = mdpc.make_env(mdpc.parse(text))
    first, (last, *_, info) = env.reset()[0], env.step(0)
    assert (first, last, env.observation_space.n) == ((5, 3, 10) if high == 9 else (0, 1, 2))
    assert (env.state_name, info["action_mask"].tolist()) == ("x=3", [0])


def test_an_episode_that_begins_in_a_terminal_state_earns_nothing():
    env = mdpc.make_env(load("frozen_lake"))
    env.reset(options={"state": "row=3,col=3"})
    assert env.step(2)[:4] == (15, 0, True, False)


def test_observe_replaces_the_state():
    model = mdpc.parse("""
        discount 0.5
        var x in 0..5
        var lit[2] in bool
        start x = 5, lit = [true, false]
        observe x // 2, x / 4, lit, ["even", "odd"][x % 2]
        action down { x' = max(x - 1, 0) }""")
    seen = {form: mdpc.make_env(model, observation=form).reset()[0] for form in FORMS}
    assert seen["vector"].tolist() == [2, 1.25, 1, 0, 1]
    assert seen["tuple"] == (2, 5, 1, 0, 1)
    assert seen["index"] == np.ravel_multi_index(seen["tuple"], (3, 6, 2, 2, 2))
    assert np.flatnonzero(seen["one_hot"]) == seen["index"]


def test_masks_and_unavailable_actions():
    env = mdpc.make_env(load("invest"))
    assert env.reset()[1]["action_mask"].tolist() == [1, 1, 1, 0]
    assert env.action_masks().tolist() == [True, True, True, False]
    with pytest.raises(ValueError, match=r"3 \(collect\) is not available in state A"):
        env.step(3)
    lenient = mdpc.make_env(load("invest"), unavailable="first")
    lenient.reset()
    for wrong in 4, -1, 0.0, None, "nap", np.array([0, 1]):
        with pytest.raises(ValueError, match="is not an action"):
            lenient.step(wrong)
    assert lenient.step(np.array(3))[1:3] == (3, True)


def test_actions_are_found_in_whatever_order_a_state_lists_them():
    env = mdpc.make_env(
        mdpc.parse("""
        discount 0.5
        start A
        state A { action a { goto B }
                  action b { goto B }
                  action c { goto B } }
        state B { action c { reward 3 }
                  action b { reward 2 } }"""),
        unavailable="first",
    )
    env.reset(options={"state": "B"})
    assert [env.step(action)[1] for action in (0, 1, 2)] == [2, 2, 3]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"observation": "onehot"}, "did you mean `one_hot`"),
        ({"unavailable": "skip"}, "raise, first"),
        ({"max_episode_steps": 0}, "1 or more"),
        ({"render_mode": "depth"}, "ansi"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(mdpc.SpecError, match=message):
        mdpc.make_env(load("invest"), **options)


@pytest.mark.parametrize("options", [{"state": "C"}, {"stat": "A"}, {"step": 1}])
def test_bad_reset_options_are_refused(options):
    with pytest.raises(mdpc.SpecError):
        mdpc.make_env(load("invest")).reset(options=options)


def test_seeds_copies_and_pickles_replay_alike():
    env = mdpc.make_env(load("sysadmin"))
    env.reset(seed=7)
    twins = [deepcopy(env), pickle.loads(pickle.dumps(env)), mdpc.make_env(load("sysadmin"))]
    twins[-1].reset(seed=7)
    runs = [[x.step(1)[0] for _ in range(60)] for x in (env, *twins)]
    assert len(set(runs[0])) > 1
    assert runs == [runs[0]] * 4


def test_a_generator_that_is_assigned_takes_over_at_once():
    env, runs = mdpc.make_env(load("sysadmin")), []
    for seed in 1, 2:
        env.reset(seed=seed)
        env.step(0)
        env.reset()
        env.np_random = np.random.default_rng(9)
        runs.append([env.step(1)[0] for _ in range(60)])
    assert runs[0] == runs[1]


def test_pictures_and_lists_of_frames():
    path = REPO / "specs/invest.mdp"
    for make in (
        mdpc.make_env,
        lambda p, **rest: gymnasium.make("mdpc.envs:Spec-v0", path=p, **rest),
    ):
        texts, pictures = (make(path, render_mode=mode) for mode in ("ansi_list", "rgb_array"))
        texts.reset(), pictures.reset()
        before = pictures.render()
        texts.step(0), pictures.step(0)
        assert [frame[:7] for frame in texts.render()] == ["step 0:", "took ca"]
        assert texts.render() == []
        assert (before.shape, before.dtype) == ((128, 512, 3), np.uint8)
        assert (before != pictures.render()).any()


def test_the_spec_survives_json():
    path, P = REPO / "specs/frozen_lake.mdp", np.full((1, 2, 2), 0.5)
    for env in (
        gymnasium.make("mdpc.envs:Spec-v0", path=path, discount=Fraction(1, 3)),
        gymnasium.wrappers.TimeLimit(mdpc.make_env(path, observation="tuple"), 5),
        mdpc.make_env(mdpc.from_arrays(P, np.array([1, 2]), 0.9), max_episode_steps=1),
    ):
        again = gymnasium.make(EnvSpec.from_json(env.spec.to_json()))
        assert env.reset(seed=1)[0] == again.reset(seed=1)[0]
        assert env.step(0)[:4] == again.step(0)[:4]


@pytest.mark.slow
def test_stable_baselines_makes_the_registered_id():
    make = pytest.importorskip("stable_baselines3.common.env_util").make_vec_env
    envs = make("mdpc.envs:Spec-v0", 2, env_kwargs={"path": REPO / "specs/frozen_lake.mdp"})
    assert envs.reset().tolist() == [0, 0]
    assert envs.render().shape[2] == 3


def test_rendering():
    env = mdpc.make_env(load("invest"), render_mode="ansi")
    env.reset()
    assert env.render() == "step 0: A\nactions: cash_out, invest, gamble"
    env.step("cash_out")
    assert env.render() == "took cash_out, reward 3\nstep 1: A\nthe episode is over"


def test_the_registered_id():
    path = REPO / "specs/tandem_queue.mdp"
    env = gymnasium.make("mdpc.envs:Spec-v0", path=path, settings={"SIZE": 2}, max_episode_steps=1)
    env.reset(seed=0)
    assert (env.observation_space.n, env.step(0)[3]) == (9, True)
    check_env(env.unwrapped)
    envs = gymnasium.make_vec("mdpc.envs:Spec-v0", 3, path=path, max_episode_steps=1)
    envs.reset(seed=0)
    assert envs.step([0, 1, 2])[3].all()
    with pytest.raises(mdpc.SpecError, match="needs a spec"):
        gymnasium.make("mdpc.envs:Spec-v0")
