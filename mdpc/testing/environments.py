"""Check that an environment or a log follows a spec, and that an observation is Markov."""

from collections.abc import Callable, Iterable
from typing import Any

from mdpc.base.files import PathLike
from mdpc.io.loading import as_model
from mdpc.model.model import Model
from mdpc.testing.failures import require_pass
from mdpc.verification.markov import judge_markov
from mdpc.verification.transitions.conforming import (
    FALSE_ALARM_RATE,
    ActionOf,
    standards_of,
    verify_env,
    verify_transitions,
)
from mdpc.verification.verdict import Verdict

__tracebackhide__ = True


def check_env(
    env: Any,
    model: Model | PathLike,
    *,
    state_of: Callable[[Any], Any] | None = None,
    action_of: ActionOf | None = None,
    steps: int = 50_000,
    seed: int = 0,
    tolerance: float | None = None,
    false_alarm_rate: float = FALSE_ALARM_RATE,
    allow: Iterable[str] = (),
) -> Verdict:
    """Play a Gymnasium environment for `steps` steps, and hold all that it does to the model.

    `state_of` turns an observation into a state: a name, an index, or the variables' values.
    `action_of` turns the name of one of the model's actions into the environment's action. By
    default both sides number them alike. `tolerance` is absolute, for rewards.
    """
    standards = standards_of(tolerance, false_alarm_rate, allow)
    return require_pass(
        verify_env(env, as_model(model), standards, state_of, action_of, steps, seed)
    )


def assert_transitions(
    model: Model | PathLike,
    transitions: Any,
    *,
    tolerance: float | None = None,
    false_alarm_rate: float = FALSE_ALARM_RATE,
    allow: Iterable[str] = (),
) -> Verdict:
    """Hold a log or a replay buffer to the model: a file, a data frame, columns or rows."""
    standards = standards_of(tolerance, false_alarm_rate, allow)
    return require_pass(verify_transitions(as_model(model), transitions, standards))


def assert_markov(model: Model | PathLike) -> Verdict:
    """Decide exactly whether states that `observe` makes look alike also behave alike."""
    return require_pass(judge_markov(as_model(model)))
