"""Models from the transition tables of Gymnasium's environments."""

import ast
import math
import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from fractions import Fraction
from itertools import compress
from operator import index
from typing import Any

import numpy as np

from mdpc.base import limits
from mdpc.base.diagnostics import Diagnostic, SpecError
from mdpc.base.numbers.numerals import EPSILON
from mdpc.io.floats import ImportedFloats, ProbabilityRows, epsilon_of, rounding_residues
from mdpc.io.gym_sampling import GymOutcome, GymTable, TableMismatch, TableTest, overrides
from mdpc.io.listing import model_of_outcomes
from mdpc.io.options import emit_warnings, read_objective, read_start, starting_in
from mdpc.model.graph import INDEX, offsets, reduce_rows, row_of_entries
from mdpc.model.model import Model
from mdpc.model.numbers import Numbers, objects
from mdpc.model.objectives import Objective
from mdpc.model.states import StateSpace
from mdpc.native.kernels import Array

_HARMLESS_WRAPPERS = frozenset(
    [
        *("TimeLimit", "OrderEnforcing", "PassiveEnvChecker", "RecordEpisodeStatistics"),
        *("Monitor", "RecordVideo", "RenderCollection", "HumanRendering"),
    ]
)
_TABLE_ALONE = "start= gives the real start, and passing `env.unwrapped.P` takes the table on trust"


def from_gymnasium(
    env: object,
    discount: float | Fraction | str | None = None,
    *,
    horizon: int | None = None,
    start: object = None,
) -> Model:
    """Makes a model of the table `env.unwrapped.P`, with the environment's own numbering.

    The model holds the reachable states, and one that is only ever entered as an episode ends is
    terminal. An environment is refused if a wrapper, or its own `reset` or `step`, departs from the
    table.

    Args:
        env: An environment, its id, or the table itself.
        discount: From 0 to 1. With a horizon it is 1 by default.
        horizon: The number of steps. The environment's time limit is not taken as one.
        start: A state, or a probability for each, in place of `initial_state_distrib`.

    Example:
        >>> cliff = mdpc.from_gymnasium("CliffWalking-v1", discount=1)
        >>> print(mdpc.solve(cliff).start_value)
        -13
    """
    return emit_warnings(import_environment(env, discount, horizon, start))


def import_environment(
    env: object, discount: object, horizon: object, start: object = None
) -> Model:
    env = make_environment(env, {}) if isinstance(env, str) else env
    inner, name = getattr(env, "unwrapped", env), _name(env)
    listed = env if isinstance(env, Mapping | list) else getattr(inner, "P", None)
    if listed is None:
        hint = "mdpc reads `env.unwrapped.P`, as in FrozenLake, CliffWalking and Taxi"
        raise SpecError(Diagnostic(f"{name} has no transition table", notes=(hint,)))
    limit = _time_limit(env, name)
    if getattr(inner, "fickle_passenger", False) and getattr(inner, "fickle_probability", 1):
        raise SpecError(f"the table of {name} leaves out its fickle passenger")
    objective, table = read_objective(discount, horizon), read_table(listed, name)
    declared = getattr(inner, "initial_state_distrib", getattr(inner, "isd", None))
    model, notices = build_model(table, declared if start is None else start, objective), []
    tests_start = start is None and overrides(inner, "reset")
    try:
        if overrides(inner, "step") or overrides(inner, "reset"):
            test = TableTest(inner, table)
            if tests_start and declared is not None:
                states = model.states.indices[model.start.graph.successor].tolist()
                chances = model.start.probability.rounded.values.tolist()
                test.check_starts(dict(zip(states, chances, strict=True)))
            elif tests_start and len(seen := test.sample_starts()) == 1:
                (start,) = seen
                model = build_model(table, start, objective)
                notices.append(f"{name} always resets to state {start}, so episodes start there")
            test.check_steps(model.states.indices[~model.graph.is_terminal()].tolist())
    except TableMismatch as mismatch:
        message = f"the table of {name} does not describe it: {mismatch}"
        raise SpecError(Diagnostic(message, notes=(_TABLE_ALONE,))) from None
    except Exception as error:  # the environment's own
        message = f"{name} could not be run to check its table: {type(error).__name__}: {error}"
        if _is_gymnasium_class(inner):
            raise SpecError(Diagnostic(message, notes=(_TABLE_ALONE,))) from None
        notices.append(message)
    if start is None and declared is None:
        notices.append(
            f"{name} has no `initial_state_distrib`, so episodes start anywhere; give start="
        )
    if limit is not None and limit != objective.horizon:
        notices.append(
            f"{name} cuts episodes off after {limit:,} steps, and the model leaves that out; "
            f"a horizon of {limit} puts it in"
        )
    return model.with_warnings(*(Diagnostic(notice, severity="note") for notice in notices))


def make_environment(name: str, settings: Mapping[str, object]) -> object:
    """Settings go to the environment's constructor."""
    import gymnasium

    arguments = {key: _literal(value) for key, value in settings.items()}
    try:
        with warnings.catch_warnings(action="ignore"):
            return gymnasium.make(name, **arguments)
    except Exception as error:  # a constructor may raise anything
        reason = str(error).partition(" was raised from the environment creator")[0]
        kind = "" if isinstance(error, gymnasium.error.Error) else f"{type(error).__name__}: "
        raise SpecError(f"Gymnasium cannot make {name}: {kind}{reason}") from None


def _literal(value: object) -> Any:
    if not isinstance(value, str):
        return value
    text = value.strip()
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    with suppress(ValueError, SyntaxError, RecursionError, MemoryError, ArithmeticError, TypeError):
        top, slash, bottom = text.partition("/")
        return int(top) / int(bottom) if slash else ast.literal_eval(text)
    if text.lower() in ("no", "off", "yes", "on"):
        raise SpecError(f"write true or false, not `{text}`")
    return text


def _name(env: object) -> str:
    if isinstance(env, Mapping | list):
        return "the table"
    inner = getattr(env, "unwrapped", env)
    return str(getattr(getattr(inner, "spec", None), "id", type(inner).__name__))


def _time_limit(env: Any, name: str) -> int | None:
    """The least TimeLimit among the wrappers. Refuses any that may change what the table says."""
    limits = []
    while env is not getattr(env, "unwrapped", env):
        wrapper = type(env).__name__
        is_known = type(env).__module__.startswith(("gymnasium.", "gym.", "stable_baselines3."))
        if wrapper not in _HARMLESS_WRAPPERS or not is_known or {"reset", "step"} & {*vars(env)}:
            message = f"the table of {name} does not describe what its wrapper {wrapper} does"
            raise SpecError(Diagnostic(message, notes=("to do without it, pass env.unwrapped",)))
        limits += [env._max_episode_steps] if wrapper == "TimeLimit" else []
        env = env.env
    return min(limits, default=None)


def _is_gymnasium_class(env: object) -> bool:
    """Whether it inherits from Gymnasium's Env, and so promises that interface."""
    return any(parent.__module__ == "gymnasium.core" for parent in type(env).__mro__)


def read_table(given: Any, name: str) -> GymTable:
    """A checked copy of `P`, with sorted actions and without the outcomes of probability 0."""
    place = "P"
    try:
        table: GymTable = []
        for state in range(count := len(given)):
            place, options = f"P[{state}]", {}
            own = given[state]
            for action in sorted(own) if isinstance(own, Mapping) else range(len(own)):
                place = f"P[{state}][{action}]"
                if not 0 <= index(action) < limits.COLLECTION_SIZE:
                    raise ValueError
                options[index(action)] = [_entry(x, count) for x in _possible(own[action])]
            table.append(options)
    except (LookupError, TypeError, ValueError, OverflowError):
        form = "P[state][action] lists (probability, next state, reward, terminated)"
        notes = (f"{form}, with states and actions numbered from 0",)
        raise SpecError(
            Diagnostic(f"{place} of {name} is missing or malformed", notes=notes)
        ) from None
    if not table:
        raise SpecError(f"{name} has no states")
    return table


def _possible(outcomes: Iterable[GymOutcome]) -> list[GymOutcome]:
    """Those whose probability is neither 0 nor a rounding residue."""
    listed = [outcome for outcome in outcomes if outcome[0] != 0]
    if all(outcome[0] > 1e-2 for outcome in listed):
        return listed
    chances = _floats(outcome[0] for outcome in listed)
    is_float = [isinstance(outcome[0], float | np.floating) for outcome in listed]
    is_residue = rounding_residues(offsets([len(listed)]), chances.values, chances.epsilon)
    return list(compress(listed, ~(is_residue & is_float)))


def _entry(given: Any, count: int) -> GymOutcome:
    probability, successor, reward, ended = given
    if not (probability > 0 and 0 <= index(successor) < count and ended in (False, True)):
        raise ValueError
    if not (math.isfinite(probability) and math.isfinite(reward)):
        raise ValueError
    return probability, index(successor), reward, bool(ended)


def build_model(table: GymTable, start: object, objective: Objective) -> Model:
    is_absorbing = np.array([_is_absorbing(state, options) for state, options in enumerate(table)])
    beginning, notices = read_start(start, is_absorbing)
    live, held = _reachable(table, beginning.graph.successor.tolist())
    position = np.cumsum(held) - 1
    acts = live & ~is_absorbing
    pairs = [(s, a) for s in np.flatnonzero(acts).tolist() for a in table[s]]
    entries = [entry for s, a in pairs for entry in table[s][a]]
    first = offsets([len(table[s][a]) for s, a in pairs])
    chances, successors, rewards, ends = ([entry[at] for entry in entries] for at in range(4))
    probability, scaled = ProbabilityRows.of(first, _floats(chances)).probabilities(
        lambda choice: "state {}, action {}".format(*pairs[choice])
    )
    successor, reward = np.array(successors, np.int64), _floats(rewards)
    # Entering a terminal state ends an episode by itself.
    ended = np.array(ends, bool) & acts[successor]
    # A table may list one outcome twice, as when two slips both hit a wall.
    keys = np.stack([row_of_entries(first), successor, ended, reward.values])
    order = np.lexsort(keys[::-1])
    is_new = np.append(True, np.diff(keys[:, order]).any(axis=0))[: len(order)]
    kept, runs = order[is_new], np.append(np.flatnonzero(is_new), len(order))
    everything = StateSpace.counted(len(table))
    model = model_of_outcomes(
        StateSpace(everything.layout, everything.words[held], everything.words),
        range(max(max(options, default=0) for options in table) + 1),
        offsets(np.array([len(options) for options in table])[held] * acts[held]),
        np.array([action for _, action in pairs], INDEX),
        starting_in(position[beginning.graph.successor], beginning.probability),
        objective,
        first=offsets(is_new)[first],
        probability=Numbers.of(reduce_rows(np.add, probability.exact[order], runs, 0)),
        successor=position[successor[kept]],
        reward=reward.take(kept).numbers(),
        ended=ended[kept],
    )
    return model.with_warnings(*notices, *scaled)


def _is_absorbing(state: int, options: dict[int, list[GymOutcome]]) -> bool:
    """Whether every action stays, pays 0 and terminates."""
    return all(own and all(x[1:] == (state, 0, True) for x in own) for own in options.values())


def _reachable(table: GymTable, starts: list[int]) -> tuple[Array, Array]:
    """The states in which an episode can go on, and those that it can enter at all."""
    live, held, waiting = set(starts), set(starts), list(starts)
    while waiting:
        for entries in table[waiting.pop()].values():
            for _, successor, _, ended in entries:
                held.add(successor)
                if not ended and successor not in live:
                    live.add(successor)
                    waiting.append(successor)
    states = np.arange(len(table))
    return np.isin(states, list(live)), np.isin(states, list(held))


def _floats(numbers: Iterable[float]) -> ImportedFloats:
    """Each number keeps its own type's precision, and a row may miss 1 by the coarsest."""
    given = objects(numbers)
    kinds = {kind for kind in map(type, given) if issubclass(kind, np.floating)}
    coarsest = max((epsilon_of(np.dtype(kind)) for kind in kinds), default=EPSILON)
    return ImportedFloats.of(given)._replace(epsilon=coarsest)
