"""`check_agent` with continuous actions, on stand-ins whose actor and critic are given."""

import copy
import pickle

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from mdpc import SpecError
from mdpc.testing import check_agent
from mdpc.verification.agents import continuous_check
from mdpc.verification.agents.continuous_probes import CONTINUOUS_PROBES, ContinuousProbeEnv
from tests.specimens.checking import verdict_of

ALPHA = 0.3


@pytest.fixture(autouse=True)
def few_replayed_actions(monkeypatch):
    monkeypatch.setattr(continuous_check, "_REPLAYED", 40)


def stand_in(
    *,
    soft=True,
    shift=1.0,
    deviation=0.6,
    correction=lambda z: np.log(1 - z**2),
    reduce=np.sum,
    weight=lambda discount: discount,
    final=0.0,
    scaled=False,
    lag=1.0,
    narrowed=False,
    learns="q",
    seen=lambda probe, action: action,
):
    """Its policy is tanh of a Gaussian around `shift` times the best mean. Its critic is the fixed
    point of a target with this log density, weighted by `weight`, or by `final` at the end.
    `weight` is a number or a function of the discount."""

    def train(env, discount, seed):
        probe, random, unit = env._probe, np.random.default_rng(seed), ALPHA if soft else 1
        centres = np.array([state.centre for state in probe.states])
        means = shift * (centres if soft else np.arctanh(centres))
        spread = deviation
        if narrowed:
            # The stationary point of E log p + H / dimensions, roughly.
            factor, spread = {1: (1, 0.6), 2: (1.42, 0.47), 4: (1.8, 0.34)}[len(probe.low)]
            means = factor * means
        noise = random.standard_normal((4000, len(probe.low)))
        samples = np.tanh(means[:, None] + spread * noise)
        gaussian = -(noise**2) / 2 - np.log(max(spread, 1e-9) * np.sqrt(2 * np.pi))
        terms = gaussian - correction(samples) - scaled * np.log(probe.scale)
        entropy = -soft * reduce(terms, axis=2).mean(axis=1)
        rewards = [probe.rewards(s, z, soft).sum(axis=1).mean() for s, z in enumerate(samples)]
        later, share = final * entropy, weight(discount) if callable(weight) else weight
        for s, state in enumerate(probe.states):
            if (after := state.successor) is not None:
                value = rewards[after] + later[after]
                later[s] = discount * lag * value + share * entropy[after]

        def policy(observation):
            u = means[observation.argmax()] + spread * random.standard_normal(len(probe.low))
            return probe.scaled(np.tanh(u))

        def q(observation, action):
            s, z = observation.argmax(), probe.normalised(seen(probe, action))
            return unit * (probe.rewards(s, z, soft).sum() + later[s])

        def v(observation):
            return (rewards + later)[observation.argmax()]

        for _ in range(260):
            (observation, _), is_over = env.reset(), False
            while not is_over:
                observation, _, is_over, _, _ = env.step(policy(observation))
        return {"q": (policy, q), "actor-critic": (policy, v), "policy": policy}[learns]

    return train


def judged(allow=(), **options):
    entropy, learns = ALPHA * options.get("soft", True), options.get("learns", "q")
    settings = {"actions": "continuous", "entropy": entropy, "seeds": 1, "allow": allow}
    return verdict_of(check_agent, stand_in(**options), learns, **settings)


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    "options",
    [
        slow({"scaled": True}),
        {"soft": False, "deviation": 0},
        slow({}),
        slow({"learns": "policy"}),
        slow({"soft": False, "deviation": 0.3, "learns": "actor-critic"}),
    ],
)
def test_right_agents_pass(options):
    assert judged(**options).summary == "the agent passes 2 probes"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"weight": 0}, "no-entropy"),
        slow({"weight": 0, "shift": 2.1, "deviation": 0.005}, "no-entropy"),
        slow({"weight": 1}, "entropy-not-discounted"),
        slow({"weight": -0.5}, "entropy-sign"),
        slow({"final": 0.5}, "entropy-not-masked"),
        slow({"final": 0.5, "scaled": True}, "entropy-not-masked"),
        slow({"correction": np.zeros_like, "shift": 2, "deviation": 0.72}, "no-tanh-correction"),
        slow({"correction": np.zeros_like, "deviation": 7}, "no-tanh-correction"),
        slow({"correction": lambda z: np.log(1 - np.tanh(z) ** 2), "deviation": 7}, "tanh-twice"),
        slow(
            {"correction": lambda z: np.log(1 - np.tanh(z) ** 2), "shift": 1.5, "deviation": 0.7},
            "tanh-twice",
        ),
        slow({"reduce": np.mean, "narrowed": True}, "log-prob-not-summed"),
        slow({"seen": lambda probe, a: probe.scaled(a)}, "action-stored-unscaled"),
        slow(
            {"soft": False, "seen": lambda probe, a: probe.normalised(a)}, "action-stored-unscaled"
        ),
    ],
)
def test_mistakes_are_named(options, expected):
    verdict = judged(**options)
    assert (verdict.verdict, [found.id for found in verdict.diagnoses]) == ("fail", [expected])


@pytest.mark.parametrize(
    "options",
    [
        slow({"lag": 0.3}),
        slow({"lag": 0}),
        slow({"shift": 0, "deviation": 1}),
        slow({"shift": 0, "deviation": 0.01}),
        slow({"shift": 1.7, "deviation": 0.12, "weight": 0.02}),  # a tuned α
        slow({"soft": False, "shift": 0, "deviation": 0.2}),
        slow({"soft": False, "lag": 0.3, "deviation": 0.2, "learns": "actor-critic"}),
    ],
)
def test_unfinished_agents_are_not_blamed(options):
    verdict = judged(**options)
    assert (verdict.verdict, verdict.diagnoses[0].id) == ("inconclusive", "undertrained")


@pytest.mark.slow
def test_a_weight_that_follows_the_discount_is_not_called_undiscounted():
    # At the probes' discount of 0.5, this is a weight of 1.
    verdict = judged(weight=lambda discount: 2 * discount)
    assert (verdict.verdict, verdict.diagnoses[0].id) == ("inconclusive", "undertrained")


@pytest.mark.slow
def test_a_mistake_that_fits_better_withholds_a_pass(monkeypatch):
    monkeypatch.setattr(continuous_check, "FOLLOW_UPS", {})
    monkeypatch.setattr(continuous_check._Evidence, "_has_settled", lambda *_: False)
    agent = stand_in(reduce=np.mean, narrowed=True)
    options = {"actions": "continuous", "entropy": ALPHA, "seeds": 1, "max_regret": 0.3}
    verdict = verdict_of(check_agent, agent, **options)
    assert verdict.verdict == "inconclusive"
    assert "a mistaken learner fits them better" in verdict.summary


@pytest.mark.slow
def test_a_mistake_may_be_allowed():
    assert judged(weight=0, allow="no-entropy")


def test_the_soft_reward_is_a_log_density(tmp_path):
    env = ContinuousProbeEnv(CONTINUOUS_PROBES[0], ALPHA, tmp_path / "steps")
    rewards = []
    for action in np.linspace(-1, 3, 201):
        env.reset()
        rewards.append(env.step([action])[1])
    assert np.exp(np.array(rewards) / ALPHA - 1).sum() * 0.01 == pytest.approx(1, abs=0.005)


@pytest.mark.filterwarnings("ignore:.*symmetric and normalized")
def test_copies_of_the_environment_share_one_record(tmp_path):
    env = ContinuousProbeEnv(CONTINUOUS_PROBES[1], 0, tmp_path / "steps")
    for other in (env.clone(), copy.deepcopy(env), pickle.loads(pickle.dumps(env))):
        other.reset()
        other.step([5, 0.5])
    assert np.concatenate(env.recorded()).tolist() == [[1, 0]] * 3
    check_env(env, skip_render_check=True)


@pytest.mark.parametrize(
    ("returned", "options", "message"),
    [
        (len, {}, r"must return the pair of functions \(policy, q\)"),
        (lambda _: [0, 0], {"learns": "policy"}, "an action is one number"),
        (len, {"learns": "actor-critic", "entropy": 1}, "`entropy` is for"),
        (len, {"env_kwargs": {"observation": "vector"}}, "are for discrete actions"),
    ],
)
def test_misuse_is_refused(returned, options, message):
    with pytest.raises(SpecError, match=message):
        check_agent(lambda *_: returned, actions="continuous", **options)


def test_an_actor_that_gives_nan_has_diverged():
    verdict = verdict_of(check_agent, lambda *_: lambda _: np.nan, "policy", actions="continuous")
    assert verdict.diagnoses[0].id == "diverged"
