"""Add a team's own mistakes to those that the checks can name."""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace

import numpy as np
from numpy.typing import ArrayLike

from mdpc.base.arguments import one_of
from mdpc.base.diagnostics import SpecError
from mdpc.testing.updates import Update
from mdpc.verification.mistakes import Mistake, register
from mdpc.verification.updates.mistakes import RuleChange, replaced_by
from mdpc.verification.updates.rules import RULES
from mdpc.verification.values.mistakes import TargetChange
from mdpc.verification.values.td_errors import Transitions

Target = Callable[[SimpleNamespace], ArrayLike]

_FIELDS = ("rewards", "terminated", "truncated", "values", "next_values")


def register_mistake(
    id: str,
    message: str,
    *,
    target: Target | None = None,
    update: Update | None = None,
    rule: str = "td",
) -> None:
    """Teach the checks a mistake, which is then named on the same evidence as their own.

    Args:
        id: Its name, which `allow` accepts too.
        message: How to fix it.
        target: For `verify` and `check_agent`: `target(b)` gives the mistaken one-step target. `b`
            has the arrays `rewards`, `terminated`, `truncated`, `values` and `next_values`, and the
            numbers `gamma` and `start_value`.
        update: For the checks of update rules: the mistaken function, as the check would take it.
        rule: Which rule `update` gets wrong: one of `check_td_target`, or "n-step", "gae",
            "lambda-returns", "returns" or "vtrace".

    Example:
        >>> def target(b):
        ...     return b.rewards - b.gamma * ~b.terminated * b.next_values
        >>> register_mistake("future-subtracted", "Add the future term.", target=target)
        >>> table = {"A": {"cash_out": 3, "invest": -4.5, "gamble": -4}, "B": {"collect": 5}}
        >>> mdpc.verify("specs/invest.mdp", q=table).diagnoses[0].id
        'future-subtracted'
        >>> mdpc.verification.mistakes.unregister("future-subtracted")
    """
    if not isinstance(id, str) or not id or id == "undertrained":
        raise SpecError(f"a mistake needs an id of its own, such as `reward-doubled`, not {id!r}")
    given = [function for function in (target, update) if function is not None]
    if not given or not all(map(callable, given)):
        raise SpecError("`target` or `update` must be a function of a batch of transitions")
    variant = None if update is None else replaced_by(update, RULES[one_of("rule", rule, RULES)])
    if target is not None:
        apply, does = partial(_with_targets, id, target), f"has the targets of `{id}`"
        register(Mistake(id, message, TargetChange(does, apply, needs_experience=True)))
    if variant is not None:
        register(Mistake(id, message, RuleChange({rule}, (variant,))))


def _with_targets(id: str, target: Target, b: Transitions, _: float) -> Transitions:
    arrays = {name: getattr(b, name).copy() for name in _FIELDS}
    targets = np.asarray(
        target(SimpleNamespace(gamma=b.gamma, start_value=b.start_value, **arrays)), float
    )
    if targets.shape != b.rewards.shape:
        raise SpecError(
            f"the target of `{id}` has the shape {targets.shape}, not {b.rewards.shape}"
        )
    return b.with_targets(targets)
