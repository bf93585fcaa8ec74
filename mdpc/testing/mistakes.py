"""Add a team's own mistakes to those that the checks can name."""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace

import numpy as np
from numpy.typing import ArrayLike

from mdpc.base.diagnostics import SpecError
from mdpc.verification.mistakes import Mistake, register
from mdpc.verification.values.mistakes import TargetChange
from mdpc.verification.values.td_errors import Transitions

Target = Callable[[SimpleNamespace], ArrayLike]

_FIELDS = ("rewards", "terminated", "truncated", "values", "next_values")


def register_mistake(id: str, message: str, *, target: Target) -> None:
    """Teach `verify` and `check_agent` a mistake, which is then named on the same evidence as
    their own.

    Args:
        id: Its name, which `allow` accepts too.
        message: How to fix it.
        target: `target(b)` gives the mistaken one-step target for a batch of transitions. `b` has
            the arrays `rewards`, `terminated`, `truncated`, `values` and `next_values`, and the
            numbers `gamma` and `start_value`.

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
    if not callable(target):
        raise SpecError("`target` must be a function of a batch of transitions")
    apply = partial(_with_targets, id, target)
    does = f"has the targets of `{id}`"
    register(Mistake(id, message, TargetChange(does, apply, needs_experience=True)))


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
