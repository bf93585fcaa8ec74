"""Update rules: the answers, the diagnoses, and what the user's function may do."""

from fractions import Fraction

import numpy as np
import pytest

import mdpc
from mdpc import testing
from mdpc.testing import check_gae, check_n_step, check_returns, check_td_target, register_mistake
from mdpc.verification.mistakes import known_mistakes, unregister
from mdpc.verification.updates.mistakes import RuleChange
from mdpc.verification.updates.rollouts import rollouts
from mdpc.verification.updates.rules import GAE
from tests.specimens import updates
from tests.specimens.checking import verdict_of
from tests.specimens.planting import planted


def named(verdict):
    return [found.id for found in verdict.diagnoses]


@pytest.mark.parametrize(
    ("mistake", "advantages"),
    [
        (None, "-3/8 -5 43/16 1/2 -1 -129/16 13/2"),
        ("no-terminal-mask", "9/16 -5/2 43/16 1/2 17/2 -129/16 13/2"),
        ("truncation-as-termination", "-3/8 -5 -1/2 -8 -1 -129/16 13/2"),
        ("stale-last-value", "-3/8 -5 43/16 1/2 -1 -171/16 -1/2"),
        ("carry-without-discount", "-9/4 -5 23/8 1/2 -1 -45/8 13/2"),
    ],
)
def test_the_designed_batch_has_the_answers_worked_out_in_fractions(mistake, advantages):
    reading = GAE.read(rollouts(seed=0)[0])
    forms = [
        x.effect.variants[0]
        for x in known_mistakes(RuleChange)
        if x.id == mistake and GAE.family in x.effect.families
    ]
    answer = GAE.answer(forms[0](reading) if mistake else reading)
    assert answer.tolist() == [Fraction(x) for x in advantages.split()]


@pytest.mark.parametrize("right", updates.RIGHT, ids=lambda right: right.__name__)
def test_right_code_passes(right):
    check, options = updates.RIGHT[right]
    assert all(getattr(testing, check)(right, seed=seed, **options) for seed in range(3))


@pytest.mark.parametrize("slip", updates.SLIPS, ids=lambda slip: f"{slip[0]}-{slip[1].__name__}")
def test_each_slip_is_named_and_can_be_allowed(slip):
    mistake, right, *edits = slip
    name, options = updates.RIGHT[right]
    check, wrong = getattr(testing, name), planted(right, *edits)
    assert named(verdict_of(check, wrong, **options)) == [mistake]
    if mistake != "broadcast":
        allowed = check(wrong, **options | {"allow": [mistake, *options.get("allow", [])]})
        assert mistake in str(allowed)


def test_two_mistakes_are_both_named_and_allowing_one_leaves_the_other():
    wrong = planted(
        updates.gae_loop, "(1 - b.terminated[t])", "(1 - done)", "b.gamma * b.lam", "b.lam"
    )
    assert named(verdict_of(check_gae, wrong)) == [
        "truncation-as-termination",
        "carry-without-discount",
    ]
    left = verdict_of(check_gae, wrong, allow="truncation-as-termination")
    assert named(left) == ["carry-without-discount"]


def test_fixed_settings_are_found_and_can_be_given():
    fixed = planted(updates.gae_loop, "b.gamma", "0.97", "b.lam", "0.92")
    report = str(verdict_of(check_gae, fixed))
    assert "discounts by 0.97," in report and "λ = 0.92," in report
    assert check_gae(fixed, gamma=0.97, lam=0.92)
    assert check_n_step(planted(updates.n_step_loop, "b.n,", "5,"), n=5)


@pytest.mark.parametrize(
    "change",
    [
        lambda y: y * 1.0001,
        lambda y: y + 1e-7,
        lambda y: y.clip(-1000, 1000),
        lambda y: np.where(np.arange(len(y)) == 100, 0, y),
        lambda y: y * np.nan,
        lambda y: y * 0 + np.inf,
    ],
)
def test_an_unknown_deviation_fails_with_no_cause_claimed(change):
    verdict = verdict_of(check_gae, lambda b: change(updates.gae_loop(b)))
    assert (verdict.verdict, named(verdict)) == ("fail", [])


def test_cleanrl_arrays_cannot_bootstrap_at_a_time_limit():
    verdict = verdict_of(check_gae, updates.gae_with_dones, layout="cleanrl")
    assert named(verdict) == ["truncation-as-termination"]
    assert 'allow=["truncation-as-termination"]' in str(verdict)


def test_a_sum_that_runs_from_one_environment_into_the_next_fails():
    def flattened(b):
        for name in ("rewards", "values", "next_values", "terminated", "truncated"):
            setattr(b, name, getattr(b, name).T.ravel())
        return updates.gae_loop(b).reshape(2, -1).T

    assert not verdict_of(check_gae, flattened, num_envs=2)


def test_targets_for_the_critic_are_judged_with_the_advantages():
    assert "returns" in check_gae(lambda b: (updates.gae_loop(b), updates.a2c_returns(b))).summary
    assert not verdict_of(check_gae, lambda b: (updates.gae_loop(b), updates.gae_loop(b)))


def test_returns_can_be_held_to_one_kind():
    assert not verdict_of(check_returns, updates.rewards_to_go, bootstrap=True)
    assert not verdict_of(check_returns, updates.a2c_returns, bootstrap=False)


def test_the_function_may_overwrite_its_batch_and_reuse_its_result():
    buffer = np.zeros(1000)

    def in_place(b):
        b.next_values[b.terminated] = 0
        b.rewards += b.gamma * b.next_values
        buffer[: len(b.rewards)] = b.rewards
        return buffer[: len(b.rewards)]

    assert check_td_target(in_place)


def test_misuse_is_explained():
    with pytest.raises(AttributeError, match=r"no `dones`; it has rewards, terminated"):
        check_gae(lambda b: b.dones)
    with pytest.raises(TypeError, match="returned None"):
        check_gae(lambda b: None)
    with pytest.raises(mdpc.SpecError, match="did you mean `q-learning`"):
        check_td_target(updates.dqn, rule="q_learning")
    with pytest.raises(mdpc.SpecError, match="did you mean `reward-late`"):
        check_gae(updates.gae_loop, allow=["reward_late"])
    with pytest.raises(AssertionError, match=r"shape \(6,\), but should have \(7,\)"):
        check_gae(lambda b: b.rewards[1:])


def test_a_team_can_register_a_mistake_of_its_own(request):
    def halved(b):
        return b.rewards + b.gamma * ~b.terminated * b.next_values / 2 - b.values / 3

    assert verdict_of(check_gae, halved).diagnoses == ()
    register_mistake("our-bug", "Use the shared helper.", update=halved, rule="gae")
    request.addfinalizer(lambda: unregister("our-bug"))
    assert verdict_of(check_gae, halved).diagnoses == (("our-bug", "Use the shared helper."),)
    assert check_gae(halved, allow="our-bug").passed
