"""Calls the user's update rule on every batch, and gives the verdict."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mdpc.native.kernels import Array
from mdpc.verification.updates.explaining import (
    MOST_TOGETHER,
    Cause,
    Trial,
    explanations,
    known_mistakes,
)
from mdpc.verification.updates.layouts import Batch, Layout
from mdpc.verification.updates.rollouts import Rollout
from mdpc.verification.updates.rules import (
    BOOTSTRAPPED_RETURNS,
    GAE,
    LAMBDA_RETURNS,
    RETURNS,
    Rule,
)
from mdpc.verification.verdict import Diagnosis, Verdict

_SHOWN_STEPS = 12
_CRITIC_TARGETS = (LAMBDA_RETURNS, BOOTSTRAPPED_RETURNS, RETURNS)
_BROADCAST = Diagnosis(
    "broadcast",
    "A column of shape (T, 1) has met a row of shape (T,), so every prediction is compared with "
    "every target and learns their mean. Give all of them one shape.",
)


class Check(NamedTuple):
    rollouts: Sequence[Rollout]
    layout: Layout
    allowed: Collection[str]
    tolerance: float


def judge_update(function: Callable[[Batch], Any], rules: Sequence[Rule], check: Check) -> Verdict:
    """The function may follow any one of the rules. Advantages may come with critic's targets."""
    results = [_call(function, rules[0], check.layout, rollout) for rollout in check.rollouts]
    if rules[0] is not GAE or not all(isinstance(x, tuple) and len(x) == 2 for x in results):
        return _nearest(results, rules, check)
    verdict = _nearest([first for first, _ in results], rules, check)
    if not verdict.passed:
        return verdict
    critic = _nearest([second for _, second in results], _CRITIC_TARGETS, check)
    note = "the first result is taken as the advantages, and the second as the critic's targets"
    if critic.passed:
        return replace(verdict, summary=f"{verdict.summary}; {critic.summary}")
    return replace(critic, notes=(*critic.notes, note))


def _call(function: Callable[[Batch], Any], rule: Rule, layout: Layout, rollout: Rollout) -> Any:
    try:
        result = function(layout.batch(rule, rollout))
    except Exception as error:
        error.add_note(f"raised on the batch {_title(rule, rollout)}, of {rollout.rewards.shape}")
        raise
    if isinstance(result, tuple) and rule is GAE and len(result) == 2:
        return tuple(map(_as_array, result))
    return _as_array(result)


def _as_array(result: Any) -> Array:
    """A copy, since the function may reuse its buffer."""

    def detached(item: Any) -> Any:
        if isinstance(item, list | tuple):
            return [detached(part) for part in item]
        return item.detach().tolist() if hasattr(item, "detach") else item

    problem = f"the function must return one number for each step, but returned {result!r:.80}"
    if result is None:
        raise TypeError(problem)
    try:
        return np.array(detached(result), float)
    except (TypeError, ValueError):
        raise TypeError(problem) from None


def _nearest(results: Sequence[Array], rules: Sequence[Rule], check: Check) -> Verdict:
    shaped = []
    for result, rollout in zip(results, check.rollouts, strict=True):
        if result.squeeze().shape != rollout.rewards.squeeze().shape:
            return _misshapen(result, rules[0], rollout)
        shaped.append(result.reshape(rollout.rewards.shape))

    def trials(rule: Rule, is_stored: bool) -> list[Trial]:
        rollouts = map(check.layout.stored, check.rollouts) if is_stored else check.rollouts
        pairs = zip(rollouts, shaped, strict=True)
        return [Trial(rule.read(rollout), result, check.tolerance) for rollout, result in pairs]

    views: list[tuple[Rule, list[Trial], list[Cause]]]
    views = [(rule, trials(rule, False), []) for rule in rules]
    if check.layout.stored(check.rollouts[0]) is not check.rollouts[0]:
        for rule in rules:
            lost = [Cause(x) for x in known_mistakes(rule) if x.id == check.layout.loss]
            views.append((rule, trials(rule, True), lost))
    for count in range(MOST_TOGETHER + 1):
        fits = [
            (rule, causes + lost, tried is views[0][1])
            for rule, tried, lost in views
            for causes in explanations(rule, tried, check.allowed, count)
        ]
        if fits:
            fits.sort(key=lambda fit: sum(x.mistake.id not in check.allowed for x in fit[1]))
            rule, causes, _ = fits[0]
            ties = [other for _, other, is_plain in fits if is_plain and len(other) == len(causes)]
            return _verdict(rule, trials(rule, False), causes, ties, check)
    rule, tried, _ = min(views[: len(rules)], key=lambda view: _wrong_count(*view[:2]))
    return _verdict(rule, tried, None, [], check)


def _wrong_count(rule: Rule, trials: Sequence[Trial]) -> int:
    return sum(int(trial.misses(rule.answer(trial.reading)).sum()) for trial in trials)


def _verdict(
    rule: Rule,
    trials: Sequence[Trial],
    causes: list[Cause] | None,
    ties: Sequence[list[Cause]],
    check: Check,
) -> Verdict:
    answers = [rule.answer(trial.reading) for trial in trials]
    errors = [
        np.abs(trial.result - answer).ravel() / trial.reading.rollout.scale
        for trial, answer in zip(trials, answers, strict=True)
    ]
    worst, total = float(np.concatenate(errors).max()), sum(map(len, errors))
    ids = [cause.mistake.id for cause in causes or []]
    notes = [f"it makes the allowed deviation `{x}`" for x in ids if x in check.allowed]
    blamed = [cause for cause in causes or [] if cause.mistake.id not in check.allowed]
    if causes is not None and not blamed:
        summary = f"all {total} {rule.name} in {len(trials)} batches are right"
        return Verdict("pass", summary, notes=tuple(notes), max_error=None if causes else worst)
    if causes is None:
        notes.append("no known mistake, nor any two together, gives these numbers")
    rivals = {cause.mistake.id for other in ties for cause in other if cause.fitted is None}
    if tied := sorted(rivals - set(ids)):
        notes.append(f"these batches fit an explanation with {', '.join(tied)} just as well")
    if check.layout.loss in [cause.mistake.id for cause in blamed]:
        notes.append(
            "this layout's own arrays hold one flag and no final observation, so they cannot give "
            "the right answer at a time limit; read b.terminated and b.next_values, or accept it "
            f'with allow=["{check.layout.loss}"]'
        )
    trial, answer = next(x for x in zip(trials, answers, strict=True) if x[0].misses(x[1]).any())
    return Verdict(
        "fail",
        f"{_wrong_count(rule, trials)} of {total} {rule.name} in {len(trials)} batches are wrong",
        (f"the rule is {rule.formula}", *_table(rule, trial, answer)),
        tuple(Diagnosis(cause.mistake.id, cause.message) for cause in blamed),
        tuple(notes),
        worst,
    )


def _misshapen(result: Array, rule: Rule, rollout: Rollout) -> Verdict:
    shape = rollout.rewards.shape
    return Verdict(
        "fail",
        f"the {rule.name} have the shape {result.shape}, but should have {shape}",
        (f"in the batch {_title(rule, rollout)}",),
        (_BROADCAST,) if result.shape.count(shape[0]) > shape.count(shape[0]) else (),
    )


def _title(rule: Rule, rollout: Rollout) -> str:
    settings = [x for x in ("gamma", "lam", "n") if x == "gamma" or x in rule.fields]
    return f"“{rollout.name}” ({', '.join(f'{x}={getattr(rollout, x):g}' for x in settings)})"


def _table(rule: Rule, trial: Trial, answer: Array) -> list[str]:
    """The steps up to the last wrong one, since errors spread backwards from their source."""
    x, misses = trial.reading, trial.misses(answer)
    last, *env = np.argwhere(misses)[-1].tolist()
    columns = {"reward": x.rewards, "V(s)": x.rollout.values, "V(s′)": x.future}
    if "values" not in rule.fields:
        columns = {"reward": x.rewards, "Q(s′)": x.future}
    columns |= {"right": answer, "yours": trial.result}
    lines = [
        f"in the batch {_title(rule, x.rollout)}{''.join(f', environment {n}' for n in env)}:",
        "",
        f"{'t':>3}{''.join(f'{title:>13}' for title in columns)}",
    ]
    end = min(len(misses), max(last + 2, _SHOWN_STEPS))
    for step in range(max(0, end - _SHOWN_STEPS), end):
        at = (step, *env)
        flags = [flag for flag in ("terminated", "truncated") if getattr(x.rollout, flag)[at]]
        numbers = "".join(f"{column[at]:>13.7g}" for column in columns.values())
        lines.append(f"{step:>3}{numbers}  {'wrong' if misses[at] else '':5}  {', '.join(flags)}")
    return lines
