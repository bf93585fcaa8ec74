"""Check that an environment or a log follows a spec, and that an observation is Markov."""

from collections.abc import Iterable

from mdpc.base.files import PathLike
from mdpc.io.loading import as_model
from mdpc.model.model import Model
from mdpc.testing.failures import require_pass
from mdpc.verification.markov import judge_markov
from mdpc.verification.transitions.check import (
    FALSE_ALARM_RATE,
    standards_of,
    verify_env,
    verify_transitions,
)
from mdpc.verification.transitions.environment import ActionOf, StateOf
from mdpc.verification.verdict import Verdict

__tracebackhide__ = True


def check_env(
    env: object,
    model: Model | PathLike,
    *,
    state_of: StateOf | None = None,
    action_of: ActionOf | None = None,
    steps: int = 50_000,
    seed: int = 0,
    tolerance: float | None = None,
    false_alarm_rate: float = FALSE_ALARM_RATE,
    allow: Iterable[str] = (),
) -> Verdict:
    """Plays a Gymnasium environment, and holds its transitions, rewards and starts to a model.

    Args:
        env: Any object with Gymnasium's `reset` and `step`.
        model: A model, or the path of one.
        state_of: From an observation to a state: a name, an index, or the variables' values.
        action_of: From the name of one of the model's actions to the environment's action. By
            default both number their actions alike.
        steps: How many steps to play.
        seed: The seed of the first reset, and of the choice of actions.
        tolerance: The absolute error allowed in a reward, on top of a relative 1e-5.
        false_alarm_rate: The most that right dynamics may risk failing by chance.
        allow: "wrong-start" accepts any start, and "state-after-end" any final state.

    Example:
        >>> import gymnasium
        >>> check_env(gymnasium.make("FrozenLake-v1"), "specs/frozen_lake.mdp", steps=500).passed
        True
    """
    standards = standards_of(tolerance, false_alarm_rate, allow)
    return require_pass(
        verify_env(env, as_model(model), standards, state_of, action_of, steps, seed)
    )


def assert_transitions(
    model: Model | PathLike,
    transitions: object,
    *,
    tolerance: float | None = None,
    false_alarm_rate: float = FALSE_ALARM_RATE,
    allow: Iterable[str] = (),
) -> Verdict:
    """Holds a log of transitions to a model.

    Args:
        model: A model, or the path of one.
        transitions: A file, a data frame, a replay buffer, a mapping of columns, or rows of
            (state, action, reward, next_state, terminated, truncated).
        tolerance, false_alarm_rate, allow: As for `check_env`.

    Example:
        >>> assert_transitions("specs/invest.mdp", [("A", "invest", 0, "B", False, False)]).summary
        'the transition fits the spec'
    """
    standards = standards_of(tolerance, false_alarm_rate, allow)
    return require_pass(verify_transitions(as_model(model), transitions, standards))


def assert_markov(model: Model | PathLike) -> Verdict:
    """Decides whether states with the same observation have the same law of what follows.

    Args:
        model: A model, or the path of one. Without `observe` it passes.

    Example:
        >>> assert_markov("specs/invest.mdp").passed
        True
    """
    return require_pass(judge_markov(as_model(model)))
