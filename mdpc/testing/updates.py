"""Check an update rule on batches whose answers are known. Nothing is trained.

Each check calls your function with a batch `b` of NumPy arrays, and expects one number a step.
All take `allow`, the ids of deviations that you make on purpose; `gamma`, if your code fixes its
discount; `tolerance`, relative to a batch's largest number; and the `seed` of the random batches.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from mdpc.base.arguments import between, one_of, whole
from mdpc.testing.failures import require_pass
from mdpc.verification.updates import rules
from mdpc.verification.updates.judging import Check, judge_update
from mdpc.verification.updates.layouts import Batch, layouts_of
from mdpc.verification.updates.mistakes import MISTAKES
from mdpc.verification.updates.rollouts import rollouts
from mdpc.verification.verdict import Verdict

__tracebackhide__ = True

Update = Callable[[Batch], Any]

# Room for float32 arithmetic.
_TOLERANCE = 1e-5
_LIBRARY_ENVS, _MOST_ENVS, _MOST_STEPS = 3, 1024, 10_000


def check_td_target(
    function: Update,
    rule: str = "td",
    *,
    masks: bool = False,
    layout: str = "plain",
    allow: Iterable[str] = (),
    gamma: float | None = None,
    tolerance: float = _TOLERANCE,
    seed: int = 0,
) -> Verdict:
    """One-step targets: "td", "sarsa", "expected-sarsa", "q-learning" or "double-q".

    `b` has `rewards`, `terminated`, `truncated` and `gamma`. For "td" it has `next_values`. For the
    others it has `next_q` of shape (T, actions), `next_actions` and `next_policy`, and for
    "double-q" also `next_q_online`, which picks the action that `next_q` values. With `masks`,
    `b.next_action_mask` rules some actions out.
    """
    chosen = rules.ONE_STEP[one_of("rule", rule, rules.ONE_STEP)]
    return _check(function, [chosen], layout, allow, tolerance, seed, masks=masks, gamma=gamma)


def check_n_step(
    function: Update,
    *,
    n: int | None = None,
    allow: Iterable[str] = (),
    gamma: float | None = None,
    tolerance: float = _TOLERANCE,
    seed: int = 0,
) -> Verdict:
    """A target from every step, over `b.n` rewards or up to the end of the episode or the data.

    `b` has `rewards`, `values`, `next_values`, `terminated`, `truncated`, `gamma` and `n`.
    """
    n = None if n is None else whole("n", n, most=_MOST_STEPS)
    return _check(function, [rules.N_STEP], "plain", allow, tolerance, seed, gamma=gamma, n=n)


def check_gae(
    function: Update,
    *,
    layout: str = "plain",
    num_envs: int | None = None,
    allow: Iterable[str] = (),
    gamma: float | None = None,
    lam: float | None = None,
    tolerance: float = _TOLERANCE,
    seed: int = 0,
) -> Verdict:
    """Generalized advantage estimates, or the pair (advantages, targets for the critic).

    `b` has `rewards`, `values`, `next_values`, `terminated`, `truncated`, `gamma` and `lam`. Arrays
    have the shape (T,), or (T, num_envs). The layouts "cleanrl" and "sb3" add those libraries' own.
    """
    options: dict[str, Any] = {"num_envs": num_envs, "gamma": gamma, "lam": lam}
    return _check(function, [rules.GAE], layout, allow, tolerance, seed, **options)


def check_returns(
    function: Update,
    *,
    bootstrap: bool | None = None,
    layout: str = "plain",
    num_envs: int | None = None,
    allow: Iterable[str] = (),
    gamma: float | None = None,
    tolerance: float = _TOLERANCE,
    seed: int = 0,
) -> Verdict:
    """The discounted return from every step. `b` is as for `check_gae`, without `lam`.

    `bootstrap` says whether a return that a truncation or the end of the data cuts short takes in
    the next state's value. By default either is accepted, if it holds throughout.
    """
    kinds = {True: rules.BOOTSTRAPPED_RETURNS, False: rules.RETURNS}
    accepted = list(kinds.values()) if bootstrap is None else [kinds[bool(bootstrap)]]
    options: dict[str, Any] = {"num_envs": num_envs, "gamma": gamma}
    return _check(function, accepted, layout, allow, tolerance, seed, **options)


def _check(
    function: Update,
    accepted: Sequence[rules.Rule],
    layout: str,
    allow: Iterable[str],
    tolerance: float,
    seed: int,
    *,
    num_envs: int | None = None,
    masks: bool = False,
    n: int | None = None,
    **rates: float | None,
) -> Verdict:
    layouts, ids = layouts_of(accepted[0]), dict.fromkeys(mistake.id for mistake in MISTAKES)
    if num_envs is not None:
        num_envs = whole("num_envs", num_envs, most=_MOST_ENVS)
    elif layout != "plain" and accepted[0].family not in rules.ONE_STEP:
        num_envs = _LIBRARY_ENVS
    fixed: dict[str, Any] = {k: between(k, x, 0, 1) for k, x in rates.items() if x is not None}
    batches = rollouts(whole("seed", seed, least=0), num_envs, masks)
    check = Check(
        [batch._replace(n=n or batch.n, **fixed) for batch in batches],
        layouts[one_of("layout", layout, layouts)],
        {one_of("an id in allow", x, ids) for x in ([allow] if isinstance(allow, str) else allow)},
        between("tolerance", tolerance, 0, 1),
    )
    return require_pass(judge_update(function, accepted, check))
