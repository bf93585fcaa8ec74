"""Judges an update rule by its results on test batches, and names its mistakes.

A mistake is named only if the right rule, changed by that mistake, reproduces every result on
every batch. The search tries no mistake, then each one, then each pair.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import chain, combinations
from typing import NamedTuple

import numpy as np

from mdpc.native.kernels import Array
from mdpc.verification.batches import NOT_DETACHED, Output, UserFunction
from mdpc.verification.mistakes import Mistake, known_mistakes
from mdpc.verification.updates.layouts import BufferLayout
from mdpc.verification.updates.mistakes import RuleChange, Variant
from mdpc.verification.updates.rollouts import Rollout
from mdpc.verification.updates.rules import (
    SECOND_RESULTS,
    Rule,
    RuleInputs,
)
from mdpc.verification.verdict import Diagnosis, Verdict

_SHOWN_STEPS = 12
_NETWORK_OUTPUTS = {
    *("values", "next_values", "next_value", "last_values", "log_rhos", "next_log_prob"),
    *("q", "next_q", "q_online", "next_q_online", "next_q1", "next_q2", "next_policy"),
}
_BROADCAST = Diagnosis(
    "broadcast",
    "A column of shape (T, 1) has met a row of shape (T,), so every prediction is compared with "
    "every target and learns their mean. Give all of them one shape.",
)


_MOST_TOGETHER = 2
_MOST_ALLOWED_TOGETHER = 3
# Thousands of pairs are tried on the first batch, which takes too long on more steps than this.
_LONGEST_FOR_PAIRS = 256
_FITTING_ROUNDS, _FITTING_STEP, _FITTED_DIGITS = 12, 1e-6, 5


class Trial(NamedTuple):
    """One batch, and the result of the user's function on it."""

    inputs: RuleInputs
    result: Array
    tolerance: float

    def misses(self, answer: Array) -> Array:
        """Which results differ from `answer`, relative to the largest input or output."""
        sizes = (answer, self.inputs.rewards, self.inputs.next_value)
        scale = max(np.abs(column).max() for column in sizes)
        return np.asarray(~(np.abs(self.result - answer) <= self.tolerance * scale))


class Cause(NamedTuple):
    mistake: Mistake[RuleChange]
    fitted: float | None = None

    @property
    def diagnosis(self) -> Diagnosis:
        return self.mistake.diagnosis(f"{self.fitted or 0:g}")


class _Candidate(NamedTuple):
    rank: int
    mistake: Mistake[RuleChange]
    variant: Variant | None


class UpdateCheck(NamedTuple):
    rollouts: Sequence[Rollout]
    layout: BufferLayout
    allowed: Collection[str]
    tolerance: float


def judge_update(function: UserFunction, rules: Sequence[Rule], check: UpdateCheck) -> Verdict:
    """Calls the function on each batch. It passes if it follows any one of the rules throughout,
    and if no gradient flows through its results."""
    outputs = [_call(function, rules[0], check.layout, rollout) for rollout in check.rollouts]
    verdict = judge_results([output.results for output in outputs], rules, check)
    if NOT_DETACHED.id in check.allowed or not any(output.has_gradient for output in outputs):
        return verdict
    summary, diagnoses = (
        f"{verdict.summary}; they have a gradient",
        (*verdict.diagnoses, NOT_DETACHED),
    )
    return replace(verdict, verdict="fail", summary=summary, diagnoses=diagnoses)


def judge_results(
    results: Sequence[Sequence[Array]], rules: Sequence[Rule], check: UpdateCheck
) -> Verdict:
    """For each rollout, `results` has the rule's result, and perhaps one of `SECOND_RESULTS`."""
    if rules[0].family not in SECOND_RESULTS or any(len(result) == 1 for result in results):
        whole = [x[0] if len(x) == 1 else np.array(x) for x in results]
        return _compare(whole, rules, check)
    first = _compare([result[0] for result in results], rules, check)
    # Normalized advantages are a lesser matter than the targets that are often made from them.
    if not first.passed and [found.id for found in first.diagnoses] != ["normalized"]:
        return first
    meaning, second_rules = SECOND_RESULTS[rules[0].family]
    second = _compare([result[1] for result in results], second_rules, check)
    if second.passed:
        return replace(first, summary=f"{first.summary}; {second.summary}")
    note = f"the first result is taken as the {rules[0].name}, and the second as {meaning}"
    return replace(second, notes=(*second.notes, note))


def _call(function: UserFunction, rule: Rule, layout: BufferLayout, rollout: Rollout) -> Output:
    try:
        return function(layout.fields(rule, rollout), _NETWORK_OUTPUTS)
    except Exception as error:
        error.add_note(f"raised on the batch {_title(rule, rollout)}, of {rollout.rewards.shape}")
        raise


def _compare(results: Sequence[Array], rules: Sequence[Rule], check: UpdateCheck) -> Verdict:
    """The verdict on one result for each rollout, with the fewest mistakes that explain it."""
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
            lost = [Cause(x) for x in _mistakes_of(rule) if x.id == check.layout.loss]
            views.append((rule, trials(rule, True), lost))
    most = _MOST_TOGETHER if len(shaped[0]) <= _LONGEST_FOR_PAIRS else 1
    for count in range(most + 1):
        fits = [
            (rule, causes + lost, tried is views[0][1])
            for rule, tried, lost in views
            for causes in _explanations(rule, tried, check.allowed, count)
        ]
        if fits:
            fits.sort(key=lambda fit: sum(x.mistake.id not in check.allowed for x in fit[1]))
            rule, causes, _ = fits[0]
            ties = [other for _, other, is_plain in fits if is_plain and len(other) == len(causes)]
            return _verdict(rule, trials(rule, False), causes, ties, check)
    rule, tried, _ = min(views[: len(rules)], key=lambda view: _wrong_count(*view[:2]))
    return _verdict(rule, tried, None, [], check)


def _wrong_count(rule: Rule, trials: Sequence[Trial]) -> int:
    return sum(int(trial.misses(rule.answer(trial.inputs)).sum()) for trial in trials)


def _verdict(
    rule: Rule,
    trials: Sequence[Trial],
    causes: list[Cause] | None,
    ties: Sequence[list[Cause]],
    check: UpdateCheck,
) -> Verdict:
    answers = [rule.answer(trial.inputs) for trial in trials]
    errors = [
        np.abs(trial.result - answer).ravel() / trial.inputs.rollout.scale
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
        pairs = ", nor any two together," * (len(trials[0].result) <= _LONGEST_FOR_PAIRS)
        notes.append(f"no known mistake{pairs} gives these numbers")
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
        tuple(cause.diagnosis for cause in blamed),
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
    settings = [
        x
        for x in ("gamma", "lam", "n", "alpha", "rho_max", "c_max")
        if x == "gamma" or x in rule.fields
    ]
    return f"“{rollout.name}” ({', '.join(f'{x}={getattr(rollout, x):g}' for x in settings)})"


def _table(rule: Rule, trial: Trial, answer: Array) -> list[str]:
    """The steps up to the last wrong one, since errors spread backwards from their source."""
    x, misses = trial.inputs, trial.misses(answer)
    last, *env = np.argwhere(misses)[-1].tolist()
    columns = {"reward": x.rewards, "V(s)": x.rollout.values, "V(s′)": x.next_value}
    if "values" not in rule.fields:
        columns = {"reward": x.rewards, "Q(s′)": x.next_value}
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


def _mistakes_of(rule: Rule) -> list[Mistake[RuleChange]]:
    return [x for x in known_mistakes(RuleChange) if rule.family in x.effect.families]


def _explanations(
    rule: Rule, trials: Sequence[Trial], allowed: Collection[str], count: int
) -> Iterator[list[Cause]]:
    """Each set of `count` mistakes that reproduces the results, with any allowed ones added."""
    variants = [(x, variant) for x in _mistakes_of(rule) for variant in x.effect.variants or [None]]
    candidates = [_Candidate(rank, *pair) for rank, pair in enumerate(variants)]
    free = [candidate for candidate in candidates if candidate.mistake.id in allowed]
    others = [candidate for candidate in candidates if candidate.mistake.id not in allowed]
    most = min(len(allowed), _MOST_ALLOWED_TOGETHER + 1 - max(1, count))
    for extra in chain.from_iterable(combinations(free, size) for size in range(most + 1)):
        for chosen in combinations(others, count):
            together = sorted((*extra, *chosen), key=lambda candidate: candidate.rank)
            if len({candidate.mistake.id for candidate in together}) == len(together):
                causes = _causes(rule, trials, together)
                if causes is not None:
                    yield causes


def _causes(
    rule: Rule, trials: Sequence[Trial], candidates: Sequence[_Candidate]
) -> list[Cause] | None:
    """The candidates with their fitted settings, if together they reproduce every trial."""
    if any("normalized" in candidate.mistake.id for candidate in candidates):
        # Code differs on the deviation of one number, and on the ε that it adds to a small one.
        trials = [x for x in trials if x.result.size > 1 and x.inputs.rollout.scale >= 1] or trials
    names = [
        candidate.mistake.effect.fitted
        for candidate in candidates
        if candidate.mistake.effect.fitted
    ]

    def answer(trial: Trial, settings: Array) -> Array:
        inputs = trial.inputs._replace(**dict(zip(names, settings.tolist(), strict=True)))
        for candidate in candidates:
            inputs = inputs if candidate.variant is None else candidate.variant(inputs)
        return rule.answer(inputs)

    # Gauss-Newton on the first batch; the others then have to agree.
    settings = np.full(len(names), 0.9)
    for _ in range(_FITTING_ROUNDS * bool(names)):
        here = answer(trials[0], settings)
        nudged = [answer(trials[0], settings + _FITTING_STEP * x) for x in np.eye(len(names))]
        slopes = np.stack([(x - here).ravel() / _FITTING_STEP for x in nudged], axis=1)
        step = np.linalg.lstsq(slopes, np.nan_to_num(trials[0].result - here).ravel())[0]
        settings, before = np.nan_to_num(settings + step).clip(0, 2), settings
        if np.abs(settings - before).max() < _FITTING_STEP / 10:
            break
    settings = settings.round(_FITTED_DIGITS)
    if any(trial.misses(answer(trial, settings)).any() for trial in trials):
        return None
    fitted = dict(zip(names, settings.tolist(), strict=True))
    return [
        Cause(candidate.mistake, fitted.get(candidate.mistake.effect.fitted or ""))
        for candidate in candidates
    ]
