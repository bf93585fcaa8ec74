"""Plays a user's environment and records its transitions, steering to the pairs tried least."""

from collections.abc import Callable, Hashable, Mapping
from functools import cache, cached_property
from numbers import Integral
from random import Random
from typing import Any

import numpy as np

from mdpc.base import progress
from mdpc.base.diagnostics import Diagnostic, SpecError, listing
from mdpc.model.model import Model
from mdpc.model.states import StateSpace
from mdpc.model.time_expansion import Outline
from mdpc.native.kernels import Array
from mdpc.verification.transitions.log import UNKNOWN, Log, Rows

ActionOf = Callable[[Any], object] | Mapping[Any, object]
StateOf = Callable[[Any], object]

_EXPLORER_DISCOUNT = 0.9
_STEPS_PER_RESET, _MOST_RESETS_PER_STEP = 25, 10
_FEWEST_EPISODES, _SHORTEST_CUTOFF = 5, 1000
_STEP_FORM = "(observation, reward, terminated, truncated, info)"


class _StateDecoder:
    """Finds the state that an observation stands for.

    An observation is an index, a one-hot vector, the variables' values as a sequence or mapping, or
    a name. With a horizon it may also carry the step, as in mdpc's own environments.
    """

    def __init__(self, model: Model, space: object, state_of: StateOf | None) -> None:
        self._model, self._states, self._state_of = model, model.states, state_of
        self._known: dict[Hashable, int] = {}
        self._steps = 1 + (model.objective.horizon or 0)
        only = model.states.layout.variables[0]
        could_be_values = len(model.states.shape) == 1 and only.labels is None and only.low != 0
        if state_of is not None:
            self._reads_values: bool | None = None if could_be_values else False
        else:
            self._reads_values = could_be_values and getattr(space, "start", 0) == only.low
            if could_be_values and not self._reads_values:
                # Discrete(high + 1) holds the values themselves.
                self._reads_values = getattr(space, "n", None) == only.high + 1 != only.size

    def __call__(self, observation: object) -> int:
        given = observation if self._state_of is None else self._state_of(observation)
        key = given if type(given) in (int, str) else _frozen(given)
        if key not in self._known:
            self._known[key] = self._locate(dict(given) if isinstance(given, Mapping) else key)
        return self._known[key]

    def _locate(self, key: Any) -> int:
        slots = len(self._states.shape)
        if isinstance(key, int | float) and not isinstance(key, bool):
            if not float(key).is_integer():
                return UNKNOWN
            if self._reads_values is None:
                name = self._states.layout.variables[0].name
                message = f"`state_of` gave {key}, which could be an index or a value of {name}"
                raise SpecError(
                    Diagnostic(message, notes=(f"for a value, give a tuple: ({key},)",))
                )
            return self._by_values((key,)) if self._reads_values else self._by_index(int(key))
        if isinstance(key, tuple):
            sizes = {self._count, self._count * self._steps} - {slots, slots + (self._steps > 1)}
            if len(key) in sizes and key.count(1) == 1 and key.count(0) == len(key) - 1:
                return self._by_index(key.index(1))
            if len(key) == slots + 1 and self._steps > 1:
                return self._by_values(key[1:])
            if len(key) == 1 and slots > 1:
                return self._locate(key[0])
        return self._by_values(key)

    def _by_index(self, index: int) -> int:
        is_inside = 0 <= index < self._count * self._steps
        return self._successors.get(index % self._count, UNKNOWN) if is_inside else UNKNOWN

    def _by_values(self, key: Any) -> int:
        for offset, states in ((0, self._states), (len(self._states), self._left)):
            if (position := states.position_of_key(key)) is not None:
                return offset + position
        return UNKNOWN

    @cached_property
    def _left(self) -> StateSpace:
        return StateSpace(self._states.layout, self._model.law.left)

    @cached_property
    def _count(self) -> int:
        return self._states.index_count + self._states.is_ranked * len(self._left)

    @cached_property
    def _successors(self) -> dict[int, int]:
        states = self._states
        left = np.arange(states.index_count, self._count)
        left = left if states.is_ranked else states.mixed_radix(self._left.words)
        return {index: at for at, index in enumerate([*states.indices.tolist(), *left.tolist()])}


def _frozen(value: Any) -> Any:
    """Plain Python values, with sequences as flat tuples."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return frozenset((name, _frozen(item)) for name, item in value.items())
    if isinstance(value, list | tuple):
        parts = (item if type(item) in (int, float) else _frozen(item) for item in value)
        return tuple(x for part in parts for x in (part if isinstance(part, tuple) else (part,)))
    if isinstance(value, Integral) and not isinstance(value, bool):
        return int(value)
    return value if isinstance(value, Hashable) else repr(value)


class _Explorer:
    """Count-based exploration: optimistic Q-learning on a bonus that shrinks with each visit."""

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
        target = self._random() / (1 + visits) + _EXPLORER_DISCOUNT * future
        values[at] += (target - values[at]) * max(0.5, 1 / visits)

    def _of(self, state: int) -> list[float]:
        if state not in self._values:
            count = self._first[state + 1] - self._first[state]
            best = 1 / (1 - _EXPLORER_DISCOUNT)
            self._values[state] = [best + self._random() for _ in range(count)]
        return self._values[state]


def play(
    env: Any,
    model: Model,
    state_of: StateOf | None,
    action_of: ActionOf | None,
    steps: int,
    seed: int,
) -> tuple[Log, Array, Exception | None]:
    """Returns the transitions, the state after each reset, and any exception that a step raised.

    Only the first reset is seeded.
    """
    if isinstance(env, type) or not (hasattr(env, "reset") and hasattr(env, "step")):
        raise SpecError(
            f"the environment must be an object with reset() and step(), not {env!r:.80}"
        )
    if hasattr(env, "num_envs"):
        raise SpecError("this is a vector environment; check one of its environments, or its log")
    if state_of is None and model.law.observed:
        state_of = _true_state(env)
    locate = _locator(model, getattr(env, "observation_space", None), state_of)
    env_actions = _actions(env, model, action_of)
    explorer, actions = _Explorer(model, seed), model.action_of_choice.data
    can_act = set(np.flatnonzero(~model.graph.is_terminal()).tolist())
    cutoff = max(_SHORTEST_CUTOFF, min(4 * model.state_count, steps // _FEWEST_EPISODES))
    cutoff = model.horizon or cutoff
    starts: list[int] = []
    records: list[tuple[float, ...]] = []
    strays: dict[int, str] = {}

    def begin() -> int:
        """A state in which the spec can act, unless the environment seems to have none."""
        for _ in range(_SHORTEST_CUTOFF):
            result = env.reset() if starts else env.reset(seed=seed)
            if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
                raise _not_gymnasium("reset", result, "(observation, info)")
            starts.append(locate(result[0], 0))
            if starts[-1] in can_act:
                return starts[-1]
        message = f"the environment starts in {result[0]!r:.80}, where the spec has no action"
        hint = f"give `state_of`, from an observation to a state such as `{model.states.name(0)}`"
        raise SpecError(Diagnostic(message, notes=(hint,)))

    state, step, crash = begin(), 0, None
    for row in range(steps):
        choice = explorer.choose(state)
        try:
            result = env.step(env_actions[actions[choice]])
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
        outcome = _scalar(reward), locate(observation, step + 1), bool(terminated), bool(truncated)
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


def _locator(model: Model, space: object, state_of: StateOf | None) -> Callable[[object, int], int]:
    """From an observation and the step of the episode to the state."""
    if model.states.horizon is None:
        decode = _StateDecoder(model, space, state_of)
        return lambda observation, _: decode(observation)
    outline = Outline(model)
    if outline.model.states.is_ranked and state_of is None and hasattr(space, "n"):
        decode = _StateDecoder(model, space, state_of)
        return lambda observation, _: decode(observation)
    decode = _StateDecoder(outline.model, space, state_of)
    at_step = cache(lambda step, at: int(outline.successors(np.array([step]), np.array([at]))[0]))
    return lambda observation, step: at_step(step, decode(observation))


def _true_state(env: Any) -> StateOf:
    inner = getattr(env, "unwrapped", env)
    if not hasattr(type(inner), "state_name"):
        hint = "give one that reads it from the environment: state_of=lambda _: env.unwrapped.state"
        message = "the spec's `observe` hides the state, so the check needs `state_of`"
        raise SpecError(Diagnostic(message, notes=(hint,)))
    return lambda _: inner.state_name


def _actions(env: object, model: Model, action_of: ActionOf | None) -> list[object]:
    """What to send to the environment for each of the model's actions."""
    if isinstance(action_of, Mapping):
        if absent := [action for action in model.actions if action not in action_of]:
            raise SpecError(f"`action_of` has nothing for {listing(absent)}")
        return [action_of[action] for action in model.actions]
    if action_of is not None:
        return [action_of(action) for action in model.actions]
    space, count = getattr(env, "action_space", None), len(model.actions)
    if (space is not None and getattr(space, "shape", ()) != ()) or getattr(
        space, "n", count
    ) < count:
        message = f"the spec has {count} actions, but the environment's action space is {space}"
        hint = (
            f"give `action_of`, from each of {listing(model.actions)} to the environment's action"
        )
        raise SpecError(Diagnostic(message, notes=(hint,)))
    first = int(getattr(space, "start", 0))
    return list(range(first, first + count))
