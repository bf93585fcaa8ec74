"""The checks of soft targets, V-trace, projections, densities and losses."""

import numpy as np
import pytest

import mdpc
from mdpc import testing
from mdpc.verification.losses import sequences
from tests.specimens import losses
from tests.specimens.checking import verdict_of
from tests.specimens.planting import planted

FRAMEWORKS = ["numpy", pytest.param("torch", marks=pytest.mark.slow)]


def judged(right, *edits, **options):
    check, own = losses.RIGHT[right]
    with np.errstate(all="ignore"):
        return verdict_of(getattr(testing, check), planted(right, *edits), **own, **options)


def named(verdict):
    return verdict.verdict, [found.id for found in verdict.diagnoses]


def case_id(case):
    return case if isinstance(case, str) else getattr(case, "__name__", "")


@pytest.mark.parametrize("framework", FRAMEWORKS)
@pytest.mark.parametrize("right", losses.RIGHT, ids=case_id)
def test_right_code_passes(right, framework):
    seeds = [{}] if "sequence" in losses.RIGHT[right][0] else [{"seed": n} for n in range(4)]
    for seed in seeds:
        assert (verdict := judged(right, framework=framework, **seed)).passed, verdict


@pytest.mark.slow
@pytest.mark.parametrize("framework", FRAMEWORKS)
@pytest.mark.parametrize(("mistake", "right", "old", "new"), losses.SLIPS, ids=case_id)
def test_planted_bugs_are_named(mistake, right, old, new, framework):
    assert named(judged(right, old, new, framework=framework)) == ("fail", [mistake])


@pytest.mark.slow
@pytest.mark.parametrize(("mistake", "right", "old", "new"), losses.GRADIENT_SLIPS, ids=case_id)
def test_a_missing_or_stray_detach_is_named_and_can_be_allowed(mistake, right, old, new):
    assert named(judged(right, old, new, framework="torch")) == ("fail", [mistake])
    assert judged(right, old, new, framework="torch", allow=mistake).passed


@pytest.mark.slow
def test_attached_advantages_must_be_detached():
    options = {"framework": "torch", "attached": "advantages"}
    assert named(judged(losses.reinforce, **options)) == ("fail", ["advantage-not-detached"])
    assert judged(losses.reinforce, "b.advantages", "stop(b.advantages)", **options).passed


@pytest.mark.slow
def test_any_shuffle_of_the_advantages_is_named():
    shuffle = "b.advantages[np.random.default_rng(1).permutation(len(b.advantages))]"
    verdict = judged(losses.ppo, "b.advantages", shuffle, framework="torch")
    assert named(verdict) == ("fail", ["advantages-misaligned"])


@pytest.mark.parametrize(("right", "old", "new"), losses.UNKNOWN_SLIPS, ids=case_id)
def test_bugs_outside_the_catalogue_fail_without_a_name(right, old, new):
    assert named(judged(right, old, new)) == ("fail", [])


def test_grpo_is_three_published_choices():
    published = ["length-normalization", "std-normalization", "k3-estimator"]
    edits = [text for x in losses.SLIPS if x[0] in published for text in x[2:]]
    assert named(judged(losses.dr_grpo, *edits)) == ("fail", published)
    assert judged(losses.dr_grpo, *edits, allow=published).passed


def test_the_token_model_has_the_gradients_of_its_return_and_divergence():
    def objectives(logits):
        log_probs = sequences._log_probs(logits, 0).sum(axis=1)
        reference = sequences._log_probs(sequences._REFERENCE_LOGITS, 0).sum(axis=1)
        return np.exp(log_probs) @ np.array([sequences._REWARDS, log_probs - reference]).T

    steps, at = 1e-6 * np.eye(4)[:3], sequences._LOGITS
    slopes = np.array([objectives(at + x) - objectives(at - x) for x in steps]).T / 2e-6
    assert sequences._CHANCE.sum() == pytest.approx(1)
    np.testing.assert_allclose(slopes, [sequences._RETURN_GRADIENT, sequences._KL_GRADIENT], 1e-6)


@pytest.mark.parametrize("framework", FRAMEWORKS)
@pytest.mark.parametrize("ends", [(-10, 10, 51), (0, 200, 101), (-1, 1, 2), (0.1, 0.7, 601)])
def test_batches_fit_any_support(ends, framework):
    options = {"support": np.linspace(*ends), "framework": framework}
    assert judged(losses.c51, **options).passed
    lossy = judged(losses.c51, " + (low == high)", "", **options)
    assert named(lossy) == ("fail", ["mass-lost-on-atom"])


def test_an_uneven_support_is_refused():
    with pytest.raises(mdpc.SpecError, match="equal steps"):
        judged(losses.c51, support=(-10, 10, 51))


def test_critic_targets_from_normalized_advantages_are_named():
    def advantages_and_targets(b):
        advantages = np.array(losses.lambda_returns(b)) - b.values
        advantages = (advantages - advantages.mean()) / (advantages.std() or np.nan)
        return advantages, advantages + b.values

    verdict = verdict_of(testing.check_gae, advantages_and_targets)
    assert named(verdict) == ("fail", ["target-from-normalized"])


@pytest.mark.slow
def test_the_squashed_gaussian_of_stable_baselines_passes():
    from stable_baselines3.common.distributions import SquashedDiagGaussianDistribution

    def log_prob(b):
        law = SquashedDiagGaussianDistribution(b.mean.shape[1]).proba_distribution(
            b.mean, b.log_std
        )
        return law.log_prob(b.action, b.pre_squash)

    assert testing.check_squashed_log_prob(log_prob, framework="torch").passed
