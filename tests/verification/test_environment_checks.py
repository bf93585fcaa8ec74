"""Live environments against a model."""

import gymnasium
import pytest

import mdpc
from mdpc.testing import check_env
from tests.specimens import environments
from tests.specimens.checking import shipped, verdict_of
from tests.specimens.environments import Cliff, Robot, Shop
from tests.specimens.planting import planted

pytestmark = pytest.mark.filterwarnings("ignore::mdpc.SpecWarning")
TAXI = next(name for name in gymnasium.registry if name.startswith("Taxi"))


@pytest.mark.parametrize(
    ("name", "options", "pairs"),
    [
        ("FrozenLake-v1", {}, "44"),
        ("FrozenLake-v1", {"map_name": "8x8"}, "212"),
        ("CliffWalking-v1", {}, "148"),
        ("CliffWalking-v1", {"is_slippery": True}, "148"),
        (TAXI, {}, "2,400"),
    ],
)
def test_gymnasium_follows_its_own_table_in_every_pair(name, options, pairs):
    env = gymnasium.make(name, **options)
    verdict = check_env(env, mdpc.from_gymnasium(env, discount=0.9))
    assert verdict.evidence == (f"they cover {pairs} of its {pairs} state-action pairs",)


def test_what_is_not_in_the_table_is_found():
    model = mdpc.from_gymnasium(gymnasium.make(TAXI), discount=0.9)
    fickle = gymnasium.make(TAXI, fickle_passenger=True)
    assert not verdict_of(check_env, fickle, model, steps=10_000)
    clipped = gymnasium.wrappers.ClipReward(gymnasium.make(TAXI), -1, 1)
    assert verdict_of(check_env, clipped, model, steps=2000).diagnoses[0].id == "reward-clipped"
    dry = gymnasium.make("FrozenLake-v1", is_slippery=False)
    verdict = verdict_of(check_env, dry, shipped("frozen_lake"), steps=1000)
    assert verdict.diagnoses[0].id == "wrong-probability"


@pytest.mark.parametrize("observation", ["index", "one_hot", "vector", "tuple"])
@pytest.mark.parametrize(
    "spec",
    [
        "horizon 3\nvar x in 1..4\naction a { x' ~ uniform(1..4), reward x' }\nfinal reward x",
        "horizon 1\nvar up in bool\naction a { up' = not up }",
        "discount 1\nvar x in 2..5\nstart x = 2\naction a { x' = x + 1, if x == 4 { end } }",
        "discount 1\nvar x in 0..2\nstart where true\nterminal x == 2\naction a { x' = x + 1 }",
        "discount 0.9\nvar x in 0..3\nobserve x % 2\naction a { x' = (x + 1) % 4, reward x }",
        "discount 1\nvar x in 0..10^9\nvar y in 0..10^9\nstart x = 5, y = 7\n"
        "action a { x' = x + 1, if x == 7 { end } }",
    ],
)
def test_our_own_environments_pass_in_every_form(spec, observation):
    model = mdpc.parse(spec)
    assert check_env(mdpc.make_env(model, observation=observation), model, steps=300)


@pytest.mark.parametrize("right", environments.RIGHT, ids=lambda right: right.__name__)
def test_environments_written_by_hand_pass(right):
    assert check_env(right(), shipped(environments.RIGHT[right]), steps=3000)


def test_states_and_actions_can_be_translated():
    env = planted(Robot, "return 0,", "return 9,", "int(self.low)", "9 - self.low")()
    model, numbers = shipped("recycling_robot"), {"search": 0, "wait": 1, "recharge": 2}
    with pytest.raises(mdpc.SpecError, match=r"starts in 9(.|\n)*state_of"):
        check_env(env, model)
    for action_of in (numbers, numbers.get):
        assert check_env(
            env, model, state_of={9: "high", 8: "low"}.get, action_of=action_of, steps=500
        )
    as_mapping = lambda at: {"col": at[1], "row": at[0]}  # noqa: E731
    assert check_env(Cliff(), shipped("cliff_walking"), state_of=as_mapping, steps=500)


def test_a_start_of_its_own_fails_unless_allowed():
    env = planted(Shop, "self.np_random.integers(4), 0", "0, 0")()
    verdict = verdict_of(check_env, env, shipped("inventory"), steps=600)
    assert verdict.diagnoses[0].id == "wrong-start"
    assert check_env(env, shipped("inventory"), steps=600, allow=["wrong-start"])


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (Robot, "must be an object"),
        (gymnasium.vector.SyncVectorEnv([Robot]), "vector environment"),
        (planted(Robot, "False, False, {}", "False, {}")(), r"step\(\) returned"),
        (planted(Robot, "return 0, {}", "return 0")(), r"reset\(\) returned 0"),
        (planted(Robot, "reward, False, False", "None, False, False")(), "one number"),
        (planted(Robot, "Discrete(3)", "Discrete(2)")(), "action_of"),
    ],
)
def test_what_is_no_gymnasium_environment_is_refused(env, message):
    with pytest.raises(mdpc.SpecError, match=message):
        check_env(env, shipped("recycling_robot"))
