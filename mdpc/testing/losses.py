"""Checks of losses, densities and projections, on batches whose answers are known.

Each returns its verdict if that is a pass, and raises `VerdictError` otherwise.
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from mdpc.base.arguments import between, one_of, whole
from mdpc.base.diagnostics import SpecError
from mdpc.testing.failures import require_pass
from mdpc.testing.updates import allowed_ids
from mdpc.verification.batches import NOT_DETACHED, Batch, Fields, UserFunction
from mdpc.verification.losses import categorical, continuous_actions, policy_gradient
from mdpc.verification.losses.check import Formula, judge_formula, mistakes_of
from mdpc.verification.mistakes import known_mistakes
from mdpc.verification.verdict import Verdict

__tracebackhide__ = True

Function = Callable[[Batch], object]

# Room for float32, and for the ε that code adds inside logarithms and to deviations.
_TOLERANCE = 5e-4
_FINE_SUPPORT = 100


def check_policy_loss(
    function: Function,
    rule: str = "reinforce",
    *,
    framework: str = "numpy",
    attached: Iterable[str] = (),
    clip: float | None = None,
    entropy_weight: float | None = None,
    allow: Iterable[str] = (),
    tolerance: float = _TOLERANCE,
    seed: int = 0,
) -> Verdict:
    """Checks the scalar that REINFORCE, A2C or PPO minimizes, without the critic's term.

    Args:
        function: From a batch `b` to the loss. `b` has `log_probs`, `advantages` and `entropy` of
            shape (T,), and `entropy_weight`; for PPO also `old_log_probs` and `clip`.
        rule: "reinforce" or "ppo".
        framework: With "torch", `b` holds tensors and the loss is judged by its gradient.
        attached: "advantages" or "old_log_probs", if in your code they still have a gradient when
            they reach the loss, which must then detach them.
        clip, entropy_weight: The value in every batch, for code that fixes it.
        allow: The ids of deviations that you make on purpose.
        tolerance: The error allowed, relative to the largest number compared.
        seed: The seed of the batches.

    Example:
        >>> def loss(b):
        ...     return -(b.log_probs * b.advantages + b.entropy_weight * b.entropy).mean()
        >>> check_policy_loss(loss).passed
        True
    """
    rules = {"reinforce": policy_gradient.REINFORCE, "ppo": policy_gradient.PPO}
    formula = rules[one_of("rule", rule, rules)]
    names = [attached] if isinstance(attached, str) else attached
    live = [one_of("what is attached", x, ("advantages", "old_log_probs")) for x in names]
    if live and framework != "torch":
        raise SpecError('`attached` is about gradients, which need framework="torch"')
    batches = policy_gradient.batches(
        whole("seed", seed, least=0),
        None if clip is None else between("clip", clip, 0.001, 0.9),
        None if entropy_weight is None else between("entropy_weight", entropy_weight, 0, 100),
    )
    formula = formula._replace(attached=(*formula.attached, *live))
    return _check(function, framework, formula, batches, allow, tolerance)


def check_squashed_log_prob(
    function: Function,
    *,
    framework: str = "numpy",
    allow: Iterable[str] = (),
    tolerance: float = _TOLERANCE,
    seed: int = 0,
) -> Verdict:
    """Checks the log density of tanh of a Gaussian, summed over the action's dimensions.

    Args:
        function: From a batch `b` to one log density for each row. `b` has `mean`, `log_std`, the
            sample `pre_squash` and `action` = tanh(pre_squash), of shape (T, dimensions). The
            density may or may not include `b.action_scale`.
        framework, allow, tolerance, seed: As for `check_policy_loss`.

    Example:
        >>> import numpy as np
        >>> from scipy.stats import norm
        >>> def log_prob(b):
        ...     gaussian = norm.logpdf(b.pre_squash, b.mean, np.exp(b.log_std))
        ...     return (gaussian - np.log(1 - b.action**2)).sum(axis=1)
        >>> check_squashed_log_prob(log_prob).passed
        True
    """
    batches = continuous_actions.density_batches(whole("seed", seed, least=0))
    return _check(function, framework, continuous_actions.SQUASHED, batches, allow, tolerance)


def check_target_action(
    function: Function,
    *,
    framework: str = "numpy",
    allow: Iterable[str] = (),
    tolerance: float = _TOLERANCE,
    seed: int = 0,
) -> Verdict:
    """Checks TD3's target policy smoothing.

    Args:
        function: From a batch `b` to the noisy actions. `b` has `next_action` and the standard
            normal `noise`, of shape (T, dimensions); `low`, `high`, `action_scale` and
            `action_bias` for each dimension; and `policy_noise` and `noise_clip`, which are meant
            for actions in [−1, 1].
        framework, allow, tolerance, seed: As for `check_policy_loss`.

    Example:
        >>> def smooth(b):
        ...     noise = (b.noise * b.policy_noise).clip(-b.noise_clip, b.noise_clip)
        ...     return (b.next_action + b.action_scale * noise).clip(b.low, b.high)
        >>> check_target_action(smooth).passed
        True
    """
    batches = continuous_actions.smoothing_batches(whole("seed", seed, least=0))
    return _check(function, framework, continuous_actions.SMOOTHED, batches, allow, tolerance)


def check_categorical_target(
    function: Function,
    *,
    support: object = None,
    framework: str = "numpy",
    gamma: float | None = None,
    allow: Iterable[str] = (),
    tolerance: float = _TOLERANCE,
    seed: int = 0,
) -> Verdict:
    """Checks C51's projection of r + γ(1 − terminated)Z′ on the support.

    Args:
        function: From a batch `b` to probabilities of shape (T, atoms). `b` has `rewards`,
            `terminated`, `truncated`, `gamma`, `next_probs`, `support`, `v_min` and `v_max`.
        support: Your learner's atoms, which the rewards are then made to fit. By default they vary.
        gamma: The discount of every batch, for code that fixes it.
        framework, allow, tolerance, seed: As for `check_policy_loss`.

    Example:
        >>> import numpy as np
        >>> def project(b):
        ...     moved = b.rewards[:, None] + b.gamma * ~b.terminated[:, None] * b.support
        ...     gaps = np.abs(moved.clip(b.v_min, b.v_max)[..., None] - b.support)
        ...     shares = (1 - gaps / (b.support[1] - b.support[0])).clip(0)
        ...     return np.einsum("ti,tij->tj", b.next_probs, shares)
        >>> check_categorical_target(project, support=np.linspace(-10, 10, 51)).passed
        True
    """
    gamma = None if gamma is None else between("gamma", gamma, 0, 1)
    batches = categorical.batches(whole("seed", seed, least=0), support, gamma)
    # float32 places a target less surely among many atoms.
    tolerance *= max(1, np.size(batches[0]["support"]) / _FINE_SUPPORT) ** 2
    return _check(function, framework, categorical.PROJECTION, batches, allow, tolerance)


def check_sequence_loss(
    function: Function,
    *,
    framework: str = "numpy",
    kl_weight: float = 0.25,
    allow: Iterable[str] = (),
) -> Verdict:
    """Checks a language model's policy loss, on every group of a tiny token model.

    Args:
        function: From one group `b` to the loss. `b` has `log_probs`, `old_log_probs`,
            `ref_log_probs`, `mask` and `tokens` of shape (G, T), `rewards` of shape (G,),
            `kl_weight` and `eos_token`.
        framework: With "torch" the gradient is PyTorch's. With NumPy it is numerical, so read
            `old_log_probs` wherever you would detach `log_probs`.
        kl_weight: The weight with which the KL term is tried, after a run with 0.
        allow: The ids of deviations that you make on purpose, such as "length-normalization".

    Example:
        >>> def loss(b):
        ...     advantages = b.rewards - b.rewards.mean()
        ...     return -(advantages[:, None] * b.log_probs * b.mask).mean()
        >>> check_sequence_loss(loss).passed
        True
    """
    from mdpc.verification.losses.sequences import SequenceChoice, judge_sequence_loss

    allowed = allowed_ids(allow, (mistake.id for mistake in known_mistakes(SequenceChoice)))
    weight = between("kl_weight", kl_weight, 0, 100)
    return require_pass(judge_sequence_loss(UserFunction(function, framework), allowed, weight))


def _check(
    function: Function,
    framework: str,
    formula: Formula,
    batches: Sequence[Fields],
    allow: Iterable[str],
    tolerance: float,
) -> Verdict:
    allowed = allowed_ids(
        allow, [*(mistake.id for mistake in mistakes_of(formula)), NOT_DETACHED.id]
    )
    tolerance = between("tolerance", tolerance, 0, 1)
    called = UserFunction(function, framework)
    return require_pass(judge_formula(called, formula, batches, allowed, tolerance))
