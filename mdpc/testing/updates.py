"""Checks of an update rule, on batches whose answers are known. Nothing is trained.

Each returns its verdict if that is a pass, and raises `VerdictError` otherwise.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from mdpc.base.arguments import between, one_of, whole
from mdpc.testing.failures import require_pass
from mdpc.verification.batches import NOT_DETACHED, Batch, UserFunction
from mdpc.verification.mistakes import known_mistakes
from mdpc.verification.updates import rules
from mdpc.verification.updates.check import UpdateCheck, judge_update
from mdpc.verification.updates.collector import FILLER, Collector, judge_collector
from mdpc.verification.updates.layouts import PLAIN, layouts_of
from mdpc.verification.updates.mistakes import RuleChange
from mdpc.verification.updates.rollouts import rollouts
from mdpc.verification.verdict import Verdict

__tracebackhide__ = True

Update = Callable[[Batch], object]

# Room for float32 arithmetic.
_TOLERANCE = 1e-5
_LIBRARY_ENVS, _MOST_ENVS, _MOST_STEPS = 3, 1024, 10_000
_LARGEST_SETTING = 1e6


def check_td_target(
    function: Update,
    rule: str = "td",
    *,
    framework: str = "numpy",
    masks: bool = False,
    layout: str = "plain",
    allow: Iterable[str] = (),
    gamma: float | None = None,
    alpha: float | None = None,
    tolerance: float = _TOLERANCE,
    seed: int = 0,
) -> Verdict:
    """Checks a one-step target, such as r + γ(1 − terminated) V(s′).

    Args:
        function: From a batch `b` to one target for each step. `b` has `rewards`, `terminated`,
            `truncated` and `gamma`. For "td" it has `next_values`. For the other rules it has
            `next_q` of shape (T, actions), `next_actions` and `next_policy`, and for "double-q"
            also `next_q_online`, which picks the action that `next_q` values. For
            "clipped-double-q" it has only `next_q1` and `next_q2`, and for "soft" also
            `next_log_prob` and `alpha`. For "discrete-soft" it has `alpha` too.
        rule: "td", "sarsa", "expected-sarsa", "q-learning", "double-q", "clipped-double-q" (TD3),
            "soft" (SAC) or "discrete-soft".
        framework: With "torch", `b` holds tensors, and no gradient may flow through the result.
        masks: Whether `b.next_action_mask` rules some actions out.
        layout: "cleanrl" or "sb3" adds a replay sample's `rewards` and `dones`, of shape (T, 1).
        allow: The ids of deviations that you make on purpose.
        gamma, alpha: The value in every batch, for code that fixes it. By default it varies.
        tolerance: The error allowed, relative to a batch's largest number.
        seed: The seed of the random batches.

    Example:
        >>> check_td_target(lambda b: b.rewards + b.gamma * ~b.terminated * b.next_values).passed
        True
    """
    chosen = rules.ONE_STEP[one_of("rule", rule, rules.ONE_STEP)]
    return _check(
        UserFunction(function, framework),
        [chosen],
        layout,
        allow,
        tolerance,
        seed,
        masks=masks,
        gamma=gamma,
        alpha=alpha,
    )


def check_n_step(
    function: Update,
    *,
    framework: str = "numpy",
    n: int | None = None,
    allow: Iterable[str] = (),
    gamma: float | None = None,
    tolerance: float = _TOLERANCE,
    seed: int = 0,
) -> Verdict:
    """Checks n-step targets, over `b.n` rewards or up to the end of the episode or the data.

    Args:
        function: From a batch `b` to one target for each step. `b` has `rewards`, `values`,
            `next_values`, `terminated`, `truncated`, `gamma` and `n`.
        n: The n of every batch, for code that fixes it. By default it varies.
        framework, allow, gamma, tolerance, seed: As for `check_td_target`.

    Example:
        >>> check_n_step(lambda b: b.rewards + b.gamma * ~b.terminated * b.next_values, n=1).passed
        True
    """
    return _check(
        UserFunction(function, framework),
        [rules.N_STEP],
        "plain",
        allow,
        tolerance,
        seed,
        gamma=gamma,
        n=n,
    )


def check_gae(
    function: Update,
    *,
    framework: str = "numpy",
    layout: str = "plain",
    num_envs: int | None = None,
    allow: Iterable[str] = (),
    gamma: float | None = None,
    lam: float | None = None,
    tolerance: float = _TOLERANCE,
    seed: int = 0,
) -> Verdict:
    """Checks generalized advantage estimates (Schulman et al. 2016).

    Args:
        function: From a batch `b` to the advantages, or to the pair (advantages, targets for the
            critic). `b` is as for `check_n_step`, with `lam` in place of `n`.
        layout: "cleanrl" or "sb3" adds the arrays of that library's rollout buffer.
        num_envs: If given, arrays have the shape (T, num_envs), and otherwise (T,).
        lam: The λ of every batch, for code that fixes it. By default it varies.
        framework, allow, gamma, tolerance, seed: As for `check_td_target`.

    Example:
        >>> def td_errors(b):
        ...     return b.rewards + b.gamma * ~b.terminated * b.next_values - b.values
        >>> check_gae(td_errors, lam=0).passed
        True
    """
    return _check(
        UserFunction(function, framework),
        [rules.GAE],
        layout,
        allow,
        tolerance,
        seed,
        num_envs,
        gamma=gamma,
        lam=lam,
    )


def check_returns(
    function: Update,
    *,
    framework: str = "numpy",
    bootstrap: bool | None = None,
    layout: str = "plain",
    num_envs: int | None = None,
    allow: Iterable[str] = (),
    gamma: float | None = None,
    tolerance: float = _TOLERANCE,
    seed: int = 0,
) -> Verdict:
    """Checks the discounted return from every step.

    Args:
        function: From a batch `b`, as for `check_gae` but without `lam`, to the returns.
        bootstrap: Whether a return that a truncation or the end of the data cuts short includes the
            next state's value. By default either is accepted, if it holds throughout.
        framework, layout, num_envs, allow, gamma, tolerance, seed: As for `check_gae`.

    Example:
        >>> check_returns(lambda b: b.rewards, gamma=0).passed
        True
    """
    kinds = {True: rules.BOOTSTRAPPED_RETURNS, False: rules.RETURNS}
    accepted = list(kinds.values()) if bootstrap is None else [kinds[bool(bootstrap)]]
    return _check(
        UserFunction(function, framework),
        accepted,
        layout,
        allow,
        tolerance,
        seed,
        num_envs,
        gamma=gamma,
    )


def check_lambda_returns(
    function: Update,
    *,
    framework: str = "numpy",
    num_envs: int | None = None,
    allow: Iterable[str] = (),
    gamma: float | None = None,
    lam: float | None = None,
    tolerance: float = _TOLERANCE,
    seed: int = 0,
) -> Verdict:
    """Checks λ-returns, G = r + γ((1 − λ)V(s′) + λG′) within an episode.

    Args:
        function: From a batch `b`, as for `check_gae`, to the returns.
        framework, num_envs, allow, gamma, lam, tolerance, seed: As for `check_gae`.

    Example:
        >>> def one_step(b):
        ...     return b.rewards + b.gamma * ~b.terminated * b.next_values
        >>> check_lambda_returns(one_step, lam=0).passed
        True
    """
    called, accepted = UserFunction(function, framework), [rules.LAMBDA_RETURNS]
    return _check(called, accepted, "plain", allow, tolerance, seed, num_envs, gamma=gamma, lam=lam)


def check_vtrace(
    function: Update,
    *,
    framework: str = "numpy",
    num_envs: int | None = None,
    allow: Iterable[str] = (),
    gamma: float | None = None,
    rho_max: float | None = None,
    c_max: float | None = None,
    tolerance: float = _TOLERANCE,
    seed: int = 0,
) -> Verdict:
    """Checks V-trace targets (Espeholt et al. 2018).

    Args:
        function: From a batch `b` to the targets, or to the pair (targets, advantages for the
            policy). `b` is as for `check_returns`, with `rho_max`, `c_max` and `log_rhos`,
            which is log(π/μ).
        rho_max, c_max: The value in every batch, for code that fixes it.
        framework, num_envs, allow, gamma, tolerance, seed: As for `check_gae`.

    Example:
        >>> import numpy as np
        >>> def one_step(b):
        ...     errors = b.rewards + b.gamma * ~b.terminated * b.next_values - b.values
        ...     return b.values + np.minimum(b.rho_max, np.exp(b.log_rhos)) * errors
        >>> check_vtrace(one_step, c_max=0).passed
        True
    """
    called, settings = (
        UserFunction(function, framework),
        {"gamma": gamma, "rho_max": rho_max, "c_max": c_max},
    )
    return _check(
        called, [rules.VTRACE], "plain", allow, tolerance, seed, num_envs, False, **settings
    )


def check_collector(
    function: Collector,
    *,
    allow: Iterable[str] = (),
    gamma: float | None = None,
    lam: float | None = None,
    tolerance: float = _TOLERANCE,
    seed: int = 0,
) -> Verdict:
    """Checks the advantages that your own rollout code computes, against the steps that it took.

    Args:
        function: Called as `function(make_env, value, gamma, lam)`. It plays environments from
            `make_env()` in this process, with `value(observation)` as its critic, and returns the
            GAE of every step, or the pair (advantages, targets for the critic).
        allow, gamma, lam, tolerance, seed: As for `check_gae`.

    Example:
        >>> def collect(make_env, value, gamma, lam):
        ...     env = make_env()
        ...     before, _ = env.reset()
        ...     after, reward, terminated, _, _ = env.step(0)
        ...     return [reward + gamma * (1 - terminated) * value(after) - value(before)]
        >>> check_collector(collect).passed
        True
    """
    check = UpdateCheck(
        [],
        PLAIN,
        allowed_ids(allow, [*_known_ids(), FILLER]),
        between("tolerance", tolerance, 0, 1),
    )
    rates = _setting("gamma", gamma), _setting("lam", lam)
    return require_pass(judge_collector(function, check, *rates, whole("seed", seed, least=0)))


def _check(
    function: UserFunction,
    accepted: Sequence[rules.Rule],
    layout: str,
    allow: Iterable[str],
    tolerance: float,
    seed: int,
    num_envs: int | None = None,
    masks: bool = False,
    **settings: float | None,
) -> Verdict:
    """`settings` are those that the user's code fixes, where they are not None."""
    layouts = layouts_of(accepted[0])
    if num_envs is not None:
        num_envs = whole("num_envs", num_envs, most=_MOST_ENVS)
    elif layout != "plain" and accepted[0].family not in rules.ONE_STEP:
        num_envs = _LIBRARY_ENVS
    fixed: dict[str, Any] = {k: _setting(k, x) for k, x in settings.items() if x is not None}
    batches = [x._replace(**fixed) for x in rollouts(whole("seed", seed, least=0), num_envs, masks)]
    chosen = layouts[one_of("layout", layout, layouts)]
    allowed = allowed_ids(allow, [*_known_ids(), NOT_DETACHED.id])
    check = UpdateCheck(batches, chosen, allowed, between("tolerance", tolerance, 0, 1))
    return require_pass(judge_update(function, accepted, check))


def _setting(name: str, given: float | None) -> float | None:
    if given is None:
        return None
    if name == "n":
        return whole(name, given, most=_MOST_STEPS)
    return between(name, given, 0, 1 if name in ("gamma", "lam") else _LARGEST_SETTING)


def _known_ids() -> list[str]:
    return [mistake.id for mistake in known_mistakes(RuleChange)]


def allowed_ids(allow: Iterable[str], known: Iterable[str]) -> set[str]:
    """The option `allow` as a set, each id of which must be known."""
    ids, given = dict.fromkeys(known), [allow] if isinstance(allow, str) else allow
    return {one_of("an id in allow", x, ids) for x in given}
