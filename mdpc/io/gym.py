"""Models from the transition tables of Gymnasium's environments."""

import ast
import warnings
from collections.abc import Mapping
from contextlib import suppress
from copy import deepcopy
from numbers import Integral
from typing import Any

import numpy as np

from mdpc.base.diagnostics import Diagnostic, SpecError
from mdpc.io.gym_tables import Table, build_model, read_table
from mdpc.io.options import announced, read_objective
from mdpc.model.model import Model

_HARMLESS_WRAPPERS = frozenset(
    [
        *("TimeLimit", "OrderEnforcing", "PassiveEnvChecker", "RecordEpisodeStatistics"),
        *("Monitor", "RecordVideo", "RenderCollection", "HumanRendering"),
    ]
)
_TRIAL_EPISODES, _TRIAL_STEPS = 20, 100


def from_gymnasium(
    env: Any, discount: Any = None, *, horizon: Any = None, start: Any = None
) -> Model:
    """The model in `env.unwrapped.P`, with the environment's own state and action numbers.

    `env` may also be an id, or the table itself. `start`, a state or a probability for each, takes
    the place of the environment's start distribution. As with a spec, the model holds the states
    that can be reached; one that is only ever entered as an episode ends is terminal.
    """
    return announced(import_environment(env, discount, horizon, start))


def import_environment(env: Any, discount: Any, horizon: Any, start: Any = None) -> Model:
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
    notices = []
    if start is None:
        start = getattr(inner, "initial_state_distrib", getattr(inner, "isd", None))
    if start is None:
        notices.append(
            f"{name} has no `initial_state_distrib`, so episodes start anywhere; give start="
        )
    if limit is not None and limit != objective.horizon:
        notices.append(
            f"{name} cuts episodes off after {limit:,} steps, and the model leaves that out; "
            f"a horizon of {limit} puts it in"
        )
    model = build_model(table, start, objective)
    if hasattr(inner, "step") and not inner.step.__module__.startswith("gymnasium.envs.toy_text."):
        notices += _try_out(inner, name, table)
    return model.with_warnings(*(Diagnostic(notice, severity="note") for notice in notices))


def make_environment(name: str, settings: Mapping[str, Any]) -> Any:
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


def _literal(value: Any) -> Any:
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


def _name(env: Any) -> str:
    if isinstance(env, Mapping | list):
        return "the table"
    inner = getattr(env, "unwrapped", env)
    return str(getattr(getattr(inner, "spec", None), "id", type(inner).__name__))


def _time_limit(env: Any, name: str) -> int | None:
    """Also refuses any wrapper that may change what the table says."""
    limits = []
    while env is not getattr(env, "unwrapped", env):
        wrapper = type(env).__name__
        if wrapper not in _HARMLESS_WRAPPERS:
            message = f"the table of {name} does not describe what its wrapper {wrapper} does"
            raise SpecError(Diagnostic(message, notes=("to do without it, pass env.unwrapped",)))
        limits += [env._max_episode_steps] if wrapper == "TimeLimit" else []
        env = env.env
    return min(limits, default=None)


def _try_out(env: Any, name: str, table: Table) -> list[str]:
    """Someone's own `step` may do more than their table says, so a copy plays a few episodes."""
    try:
        trial = deepcopy(env, {id(env.P): env.P})
        trial.render_mode = None
        stray = _first_stray(trial, table)
    except Exception as error:  # the environment's own
        return [f"{name} could not be run to check its table: {type(error).__name__}: {error}"]
    if stray is not None:
        raise SpecError(f"the table of {name} does not describe it: {stray}")
    return []


def _first_stray(env: Any, table: Table) -> str | None:
    generator = np.random.default_rng(0)
    for episode in range(_TRIAL_EPISODES):
        state, _ = env.reset(seed=episode)
        for _ in range(_TRIAL_STEPS):
            if not isinstance(state, Integral) or not 0 <= int(state) < len(table):
                return f"it shows the observation {state!r}, which is not one of the table's states"
            if not (options := table[int(state)]):
                break
            action = int(generator.choice(list(options)))
            following, reward, terminated, truncated, _ = env.step(action)
            if not any(
                np.array_equal(successor, following)
                and ended == terminated
                and np.isclose(float(paid), reward)
                for _, successor, paid, ended in options[action]
            ):
                seen = f"next state {following}, reward {reward} and terminated={terminated}"
                return f"action {action} in state {state} gave {seen}, which is not listed"
            if terminated or truncated:
                break
            state = following
    return None
