"""Holds a log of transitions, or a live environment, to a model."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from mdpc.base.arguments import between, one_of, whole
from mdpc.base.diagnostics import Diagnostic, SpecError, listing
from mdpc.model.model import Model
from mdpc.verification.transitions.decoding import Decoder
from mdpc.verification.transitions.driving import drive
from mdpc.verification.transitions.judging import ALLOWABLE, Standards, judge_transitions
from mdpc.verification.transitions.logs.reading import read_log
from mdpc.verification.verdict import Verdict

ActionOf = Callable[[Any], Any] | Mapping[Any, Any]

FALSE_ALARM_RATE = 0.001

_LEAST_RATE = 1e-100


def verify_transitions(model: Model, transitions: Any, standards: Standards) -> Verdict:
    return judge_transitions(model, read_log(model, transitions), standards)


def verify_env(
    env: Any,
    model: Model,
    standards: Standards,
    state_of: Callable[[Any], Any] | None,
    action_of: ActionOf | None,
    steps: int,
    seed: int,
) -> Verdict:
    steps, seed = whole("steps", steps, most="EPISODE_STEPS"), whole("seed", seed, least=0)
    if isinstance(env, type) or not (hasattr(env, "reset") and hasattr(env, "step")):
        raise SpecError(
            f"the environment must be an object with reset() and step(), not {env!r:.80}"
        )
    if hasattr(env, "num_envs"):
        raise SpecError("this is a vector environment; check one of its environments, or its log")
    if state_of is None and model.law.observed:
        state_of = _true_state(env)
    decoder = Decoder(model, getattr(env, "observation_space", None), state_of)
    actions = _actions(env, model, action_of)
    log, starts, crash = drive(env, model, decoder, actions.__getitem__, steps, seed)
    verdict = judge_transitions(model, log, standards, starts)
    if crash is None:
        return verdict
    # After a wrong observation, an action may be one that the true state does not offer.
    if verdict.verdict != "fail":
        raise crash
    return replace(verdict, notes=(*verdict.notes, f"the next step raised {crash!r:.100}"))


def standards_of(
    tolerance: float | None, false_alarm_rate: float | None, allow: Iterable[str]
) -> Standards:
    rate = FALSE_ALARM_RATE if false_alarm_rate is None else false_alarm_rate
    if tolerance is not None and between("the tolerance", tolerance) < 0:
        raise SpecError(f"the tolerance must be 0 or more, but is {tolerance}")
    ids = [allow] if isinstance(allow, str) else allow
    return Standards(
        float(tolerance or 0),
        between("the false-alarm rate", rate, _LEAST_RATE, 0.5),
        {one_of("what is allowed", given, ALLOWABLE) for given in ids},
    )


def _true_state(env: Any) -> Callable[[Any], Any]:
    inner = getattr(env, "unwrapped", env)
    if not hasattr(type(inner), "state_name"):
        hint = "give one that reads it from the environment: state_of=lambda _: env.unwrapped.state"
        message = "the spec's `observe` hides the state, so the check needs `state_of`"
        raise SpecError(Diagnostic(message, notes=(hint,)))
    return lambda _: inner.state_name


def _actions(env: Any, model: Model, action_of: ActionOf | None) -> list[Any]:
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
