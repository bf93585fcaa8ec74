"""The verdict on a log of transitions or a live environment, against a model.

First each transition must be possible. Then their frequencies must pass the sequential tests.
"""

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mdpc.base.arguments import between, one_of, whole
from mdpc.base.diagnostics import Diagnostic, SpecError, listing
from mdpc.model.model import Model
from mdpc.model.outcomes import Outcomes
from mdpc.native.kernels import Array
from mdpc.verification.transitions import evidence
from mdpc.verification.transitions.diagnosis import diagnose
from mdpc.verification.transitions.environment import ActionOf, StateOf, play
from mdpc.verification.transitions.log import Log, Order, order_of
from mdpc.verification.transitions.log_reader import read_log
from mdpc.verification.transitions.matching import Categories, LogDetail, Matcher
from mdpc.verification.transitions.sequential_tests import Finding, SequentialTests
from mdpc.verification.verdict import Diagnosis, Verdict

_ALLOWABLE = ("state-after-end", "wrong-start")

FALSE_ALARM_RATE = 0.001

_LEAST_RATE = 1e-100
_MOST_FEATURES = 32
_WRONG_START = Diagnosis(
    "wrong-start",
    'Episodes do not begin as the spec\'s `start` says. If that is meant, allow "wrong-start".',
)
_WRONG_PROBABILITY = Diagnosis(
    "wrong-probability",
    "Every transition is possible, but not with the spec's chances. Look for another parameter, a "
    "generator that is seeded again and again, or rows that were filtered or repeated.",
)
_WRONG_NOISE = Diagnosis(
    "wrong-noise",
    "The noisy rewards do not have the spec's distribution. Look for another mean, a variance "
    "given as a standard deviation, or noise that was left out.",
)


class Standards(NamedTuple):
    """`tolerance` is absolute, for rewards."""

    tolerance: float
    false_alarm_rate: float
    allowed: Collection[str]


def judge_transitions(
    model: Model, log: Log, standards: Standards, starts: Array | None = None
) -> Verdict:
    """`starts` are the states that resets gave. A log has none, as it may use exploring starts."""
    if "state-after-end" in standards.allowed and not log.has_one_flag:
        log = log._replace(has_final_states=False)
    order = order_of(log)
    log, notes = _with_steps(model, log, order)
    notes += log.notes
    successors = model.state_count + len(model.law.left)
    detail = LogDetail(successors, log.has_one_flag, log.has_final_states, standards.tolerance)
    matcher, features, count = Matcher(model, detail), _features(model), len(log.rows.state)
    pair_count = model.graph.choice_count * (1 if model.objective.horizon is None else 2)
    tests = SequentialTests(model.action_of_choice, max(1, pair_count), features)
    matches = matcher.match(log.rows, tests)
    if wrong := np.count_nonzero(matches.fault):
        summary = f"the spec rules out {wrong:,} of the {count:,} transitions"
        lines = evidence.impossible_rows(matcher, log, matches.fault)
        diagnoses = diagnose(matcher, log.rows, order, matches)
        return Verdict("fail", summary, tuple(lines), tuple(diagnoses), tuple(notes))

    judges_starts = starts is not None and "wrong-start" not in standards.allowed
    rate = standards.false_alarm_rate / (2 if judges_starts else 1)
    lines = (
        _wrong_starts(matcher, starts, features, rate)
        if starts is not None and judges_starts
        else []
    )
    diagnoses = [_WRONG_START] if lines else []
    if findings := tests.findings(rate):
        lines = [*evidence.unlikely_steps(matcher, log, findings), *lines]
        diagnoses = [*_causes(findings), *diagnoses]
    guarantee = f"right dynamics fail at most 1 time in {1 / standards.false_alarm_rate:,.0f}"
    if diagnoses:
        summary = f"all {count:,} transitions are possible, but their frequencies are off"
        if not findings:
            summary = f"all {count:,} transitions fit the spec, but episodes start wrongly"
        return Verdict("fail", summary, tuple(lines), tuple(diagnoses), (*notes, guarantee))
    if resolution := tests.resolution(rate):
        visits, error = resolution
        shows = f"a chance that is off by {error:.2g}" if error < 0.5 else "only gross errors"
        notes.append(f"{guarantee}; the median pair has {visits:,} samples, enough to show {shows}")
    coverage = _coverage(matcher, log)
    summary = (
        f"all {count:,} transitions fit the spec" if count > 1 else "the transition fits the spec"
    )
    notes += _about_flags(matcher, log, order) if starts is None else []
    return Verdict("pass", summary, coverage, notes=tuple(notes))


def _with_steps(model: Model, log: Log, order: Order) -> tuple[Log, list[str]]:
    if log.has_steps:
        return log, []
    counted = log._replace(rows=log.rows._replace(step=order.elapsed))
    if model.objective.horizon is None:
        return counted, []
    if not order.is_chained:
        message = "the spec has a horizon, but the transitions have no steps and are not in order"
        raise SpecError(Diagnostic(message, notes=("add a `step` column, counting from 0",)))
    return counted, ["steps are counted from the order of the rows, which must begin an episode"]


def _features(model: Model) -> dict[str, Array]:
    layout = model.states.layout
    columns = layout.columns(np.concatenate([model.states.words, model.law.left]))
    names = [
        f"next {variable.name or 'state number'}{f'[{n}]' if variable.length else ''}"
        for variable in layout.variables
        for n in range(variable.length or 1)
    ]
    return dict(list(zip(names, columns, strict=True))[:_MOST_FEATURES])


def _causes(findings: list[Finding]) -> list[Diagnosis]:
    return list(dict.fromkeys(_WRONG_NOISE if x.is_noise else _WRONG_PROBABILITY for x in findings))


def _wrong_starts(
    matcher: Matcher, starts: Array, features: dict[str, Array], rate: float
) -> list[str]:
    model, start = matcher.model, matcher.model.start
    if len(strays := np.unique(starts[~matcher.is_start[starts]])):
        names = [evidence.name_of(model, x) if x >= 0 else "an unknown state" for x in strays[:13]]
        return [f"episodes began in {listing(names)}, where the spec never starts"]
    successor, zeros = start.graph.successor, np.zeros(len(starts), np.int64)
    columns = start.probability.rounded.values, successor, np.zeros(len(successor))
    never, no_noise = np.zeros(len(successor), bool), np.empty((len(successor), 0))
    categories = Categories(
        Outcomes(start.graph.first_branch, *columns, never, no_noise), matcher.detail
    )
    category, tests = (
        categories.groups(zeros, starts, zeros > 0),
        SequentialTests(np.zeros(1, np.int64), 1, features),
    )
    tests(np.zeros(1, np.int64), categories, category, zeros)
    return evidence.unlikely_starts(model, categories, category) if tests.findings(rate) else []


def _coverage(matcher: Matcher, log: Log) -> tuple[str, ...]:
    model, total = matcher.model, matcher.model.graph.choice_count
    choices = matcher.pairs(log.rows) // 2
    untried = np.flatnonzero(np.bincount(choices[choices >= 0], minlength=total) == 0)
    line = f"they cover {total - len(untried):,} of its {total:,} state-action pairs"
    if not len(untried):
        return (line,)
    states = model.states.names(model.graph.owners()[untried[:3]])
    pairs = [
        f"{state}, {model.action(at)}"
        for state, at in zip(states, untried[:3].tolist(), strict=True)
    ]
    return line, f"never tried: {'; '.join(pairs)}{'; …' * (len(untried) > 3)}"


def _about_flags(matcher: Matcher, log: Log, order: Order) -> list[str]:
    rows, notes = log.rows, []
    if not log.has_final_states:
        notes.append("the state in which an episode terminates is not judged")
    if log.has_one_flag and rows.truncated.any():
        ends = rows.take(np.flatnonzero(rows.truncated))
        fault = matcher.match(ends._replace(truncated=~ends.truncated)).fault
        if cut := np.count_nonzero(fault):
            notes.append(
                f"`done` is set where the episode has not ended ({cut:,} times), which is taken "
                "for truncation; a learner that masks with `done` alone will not bootstrap there"
            )
    is_broken = (order.after >= 0) & ~rows.done & (rows.next_state != rows.state[order.after])
    if order.is_chained and is_broken.any():
        notes.append(
            f"an episode stops with no flag set ({np.count_nonzero(is_broken):,} times, first at "
            f"{log.where(int(is_broken.argmax()))}); sums over steps would run on into the next"
        )
    return notes


def verify_transitions(model: Model, transitions: object, standards: Standards) -> Verdict:
    return judge_transitions(model, read_log(model, transitions), standards)


def verify_env(
    env: object,
    model: Model,
    standards: Standards,
    state_of: StateOf | None,
    action_of: ActionOf | None,
    steps: int,
    seed: int,
) -> Verdict:
    steps, seed = whole("steps", steps, most="EPISODE_STEPS"), whole("seed", seed, least=0)
    log, starts, crash = play(env, model, state_of, action_of, steps, seed)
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
        {one_of("what is allowed", given, _ALLOWABLE) for given in ids},
    )
