"""Plays a user's environment, steering towards the state-action pairs tried least."""

from collections.abc import Callable
from random import Random
from typing import Any

import numpy as np

from mdpc.base import progress
from mdpc.base.diagnostics import Diagnostic, SpecError
from mdpc.model.model import Model
from mdpc.native.kernels import Array
from mdpc.verification.transitions.log import UNKNOWN, Log, Rows

_FORESIGHT = 0.9
_STEPS_PER_RESET, _MOST_RESETS_PER_STEP = 25, 10
_FEWEST_EPISODES, _SHORTEST_CUTOFF = 5, 1000
_STEP_FORM = "(observation, reward, terminated, truncated, info)"


class _Explorer:
    """Q-learning in which a pair pays less each time, and every pair starts out as the best."""

    def __init__(self, model: Model, seed: int) -> None:
        self._first = model.graph.first_choice.data
        self._values: dict[int, list[float]] = {}
        self._visits: dict[int, int] = {}
        self._random = Random(seed).random

    def choose(self, state: int) -> int:
        values = self._of(state)
        return int(self._first[state]) + values.index(max(values))

    def learn(self, state: int, choice: int, arrival: int) -> None:
        """After an ending, `arrival` is the next episode's first state."""
        visits = self._visits[choice] = self._visits.get(choice, 0) + 1
        future = max(self._of(arrival), default=0) if arrival != UNKNOWN else 0
        values, at = self._values[state], choice - self._first[state]
        target = self._random() / (1 + visits) + _FORESIGHT * future
        values[at] += (target - values[at]) * max(0.5, 1 / visits)

    def _of(self, state: int) -> list[float]:
        if state not in self._values:
            count = self._first[state + 1] - self._first[state]
            best = 1 / (1 - _FORESIGHT)
            self._values[state] = [best + self._random() for _ in range(count)]
        return self._values[state]


def drive(
    env: Any,
    model: Model,
    locate: Callable[[Any], int],
    action_of: Callable[[int], Any],
    steps: int,
    seed: int,
) -> tuple[Log, Array, Exception | None]:
    """The transitions, the state after each reset, and what a step raised, if one did.

    Only the first reset is seeded.
    """
    explorer, actions = _Explorer(model, seed), model.action_of_choice.data
    can_act = set(np.flatnonzero(~model.graph.is_terminal()).tolist())
    cutoff = max(_SHORTEST_CUTOFF, min(4 * model.state_count, steps // _FEWEST_EPISODES))
    cutoff = model.objective.horizon or cutoff
    starts: list[int] = []
    records: list[tuple[Any, ...]] = []
    strays: dict[int, str] = {}

    def begin() -> int:
        """A state in which the spec can act, unless the environment seems to have none."""
        for _ in range(_SHORTEST_CUTOFF):
            result = env.reset() if starts else env.reset(seed=seed)
            if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
                raise _not_gymnasium("reset", result, "(observation, info)")
            starts.append(locate(result[0]))
            if starts[-1] in can_act:
                return starts[-1]
        message = f"the environment starts in {result[0]!r:.80}, where the spec has no action"
        hint = f"give `state_of`, from an observation to a state such as `{model.states.name(0)}`"
        raise SpecError(Diagnostic(message, notes=(hint,)))

    state, step, crash = begin(), 0, None
    for row in range(steps):
        choice = explorer.choose(state)
        try:
            result = env.step(action_of(actions[choice]))
        except Exception as error:
            error.add_note(
                f"raised by {model.actions[actions[choice]]} in {model.states.name(state)}"
            )
            if not records:
                raise
            crash = error
            break
        if not isinstance(result, tuple) or len(result) != 5:
            raise _not_gymnasium("step", result, _STEP_FORM)
        observation, reward, terminated, truncated, _ = result
        outcome = _scalar(reward), locate(observation), bool(terminated), bool(truncated)
        records.append((state, actions[choice], *outcome, step, len(starts)))
        arrival, step = outcome[1], step + 1
        if arrival == UNKNOWN:
            strays[row] = repr(observation)
        if terminated or truncated or arrival not in can_act or step == cutoff:
            restart = begin()
            explorer.learn(
                state, choice, arrival if arrival in can_act and not terminated else restart
            )
            state, step = restart, 0
        else:
            explorer.learn(state, choice, arrival)
            state = arrival
        if len(starts) > _MOST_RESETS_PER_STEP * steps:
            break
        if row % 4096 == 0:
            progress.report("playing the environment", row / steps)
    for _ in range(0 if crash else steps // _STEPS_PER_RESET - len(starts)):
        begin()
    *columns, episode = map(np.array, zip(*records, strict=True))
    rows = Rows(*columns)

    def where(row: int) -> str:
        return f"episode {episode[row]:,}, step {rows.step[row]:,}"

    log = Log(rows, where, lambda _, row: strays[row], episode, has_steps=True)
    return log, np.array(starts), crash


def _scalar(reward: Any) -> float:
    try:
        return float(reward.item() if hasattr(reward, "item") else reward)
    except (TypeError, ValueError, RuntimeError):
        raise _not_gymnasium("step", reward, "one number as the reward") from None


def _not_gymnasium(method: str, result: object, form: str) -> SpecError:
    message = f"the environment's {method}() returned {result!r:.100}"
    return SpecError(Diagnostic(message, notes=(f"as in Gymnasium, it must return {form}",)))
