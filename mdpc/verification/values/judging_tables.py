"""The verdict on a table of Q or V, in words."""

from collections.abc import Iterator

import numpy as np

from mdpc.base.diagnostics import listing
from mdpc.native.kernels import Array
from mdpc.render.columns import align
from mdpc.solvers.comparison import Comparison
from mdpc.verification.values.bands import FALSE_ALARMS
from mdpc.verification.values.features import Features
from mdpc.verification.values.grading import Grading
from mdpc.verification.values.mistakes import MISTAKES
from mdpc.verification.values.regret import greedy_regret
from mdpc.verification.values.training import TIGHT, UNSETTLED
from mdpc.verification.verdict import Outcome, Verdict

_WORST_SHOWN = 5


def judge_table(grading: Grading) -> Verdict:
    answer, (outcome, summary) = grading.answer, _conclusion(grading)
    sizes = np.where(answer.judged, np.abs(grading.errors), -1)
    is_whole = answer.has_learner and np.isfinite(sizes[answer.is_finite]).all()
    regret, ties = greedy_regret(answer, grading.table) if is_whole else (None, None)
    facts = [_largest("largest error", grading, sizes)]
    if is_whole and (answer.step is None or len(answer.steps) == 1):
        table = answer.workable(grading.table)
        residuals = np.abs(table - answer.mean_learner.step(table)) * answer.judged
        facts.append(_largest("Bellman residual", grading, residuals))
    if regret is not None:
        facts.append(["greedy policy's regret", f"{regret:.6g}"])
    worst = (
        []
        if outcome == "pass" or not answer.judged.any()
        else [*_worst_entries(grading, sizes), ""]
    )
    notes = [*advice(grading), _standard(grading), grading.acceptance.note, ties, *_scope(grading)]
    return Verdict(
        outcome,
        summary,
        (*worst, *align(facts)),
        grading.findings.diagnoses,
        tuple(filter(None, notes)),
        float(sizes.max(initial=0)),
        regret,
        _comparison(grading),
    )


def advice(grading: Grading) -> Iterator[str]:
    findings = grading.findings
    if findings.notes:
        yield from findings.notes
    elif findings.rate is not None and grading.noise is None:
        yield (
            f"the misses look like the noise of a learning rate near {findings.rate:g}. To allow "
            "for it, give the learning rate (--learning-rate, learning_rate=), the visit counts "
            "(--visits, visits=) or the tables of several runs"
        )
    elif findings.is_lagging:
        yield "the wrong entries may only be on their way: try training for longer"
    elif findings.rate is not None:
        yield f"a learning rate near {findings.rate:g} would be noisy enough for these misses"
    elif grading.missed.any() and not findings.diagnoses:
        yield "no known mistake fits" if grading.answer.has_learner else "no cause was looked for"
    if findings.is_early and grading.training.visits is None and grading.training.tolerance is None:
        yield "given the visit counts, the bands allow for entries that were seldom updated"
    if (grading.missed & ~grading.answer.is_finite).any():
        yield "some values are infinite, so no learner converges; use a discount below 1"


def _conclusion(grading: Grading) -> tuple[Outcome, str]:
    answer, findings = grading.answer, grading.findings
    count, wrong = int(answer.judged.sum()), int(grading.missed.sum())
    subject = f"{answer.letter} for {answer.goal.name}"
    entries = f"{count:,} {'entry' if count == 1 else 'entries'} of {subject}"
    training = grading.training
    may_be_right = findings.is_early and grading.noise is not None and training.visits is None
    if wrong and may_be_right and not findings.diagnoses:
        return "inconclusive", (
            f"{wrong:,} of {entries} {'is' if wrong == 1 else 'are'} off, as a right agent's would "
            "be before it converges"
        )
    if wrong:
        return "fail", f"{wrong:,} of {entries} {'is' if wrong == 1 else 'are'} wrong"
    if objection := grading.acceptance.objection:
        return grading.acceptance.outcome, f"no entry of {subject} is far off, but {objection}"
    inside = f"{subject} is inside its bands"
    if findings.diagnoses:
        return "fail", f"{inside}, but a known mistake fits it far better than noise does"
    if (why := grading.why_too_wide()) is not None:
        return "inconclusive", (
            f"{inside}, but they are too wide to tell a right agent from a wrong one: {why}. "
            "Use a smaller learning rate, more visits or more runs"
        )
    how = "right" if grading.noise is None else "right, up to noise"
    return (
        "pass",
        f"the one entry of {subject} is {how}" if count == 1 else f"all {entries} are {how}",
    )


def _largest(title: str, grading: Grading, sizes: Array) -> list[str]:
    at = int(sizes.argmax()) if len(sizes) else None
    if at is None or sizes[at] <= 1e-12 * grading.answer.largest:
        return [title, "0"]
    return [title, f"{sizes[at]:.3g} at {grading.answer.name(at)}"]


def _worst_entries(grading: Grading, sizes: Array) -> list[str]:
    answer, allowance = grading.answer, grading.allowance
    marked = np.flatnonzero(grading.missed if grading.missed.any() else answer.judged)
    order = -np.nan_to_num(sizes[marked], nan=np.inf)
    kept = order <= np.partition(order, last := min(_WORST_SHOWN, len(order)) - 1)[last]
    rows = [["entry", "given", "exact", "error", "allowed"]]
    for at in marked[kept][np.argsort(order[kept], kind="stable")[:_WORST_SHOWN]].tolist():
        below, above = f"{allowance.below[at]:.2g}", f"{allowance.above[at]:.2g}"
        is_given, exact = grading.submission.given[at], f"{answer.exact[at] + 0:.6g}"
        given, error = f"{grading.table[at] + 0:.6g}", f"{grading.errors[at]:+.3g}"
        numbers = [given, exact, error] if is_given else ["missing", exact, ""]
        allowed = f"±{above}" if below == above else f"-{below} to +{above}"
        rows.append([answer.name(at), *numbers, allowed])
    return align(rows, right=(1, 2, 3, 4))


def _standard(grading: Grading) -> str:
    tolerance, count = grading.training.tolerance, len(grading.submission.runs)
    share, median = TIGHT if grading.noise is None else UNSETTLED, grading.answer.typical
    floor = f"{100 * share:g}% of its size, or of the typical size {median:.3g} if that is more"
    floor = floor if tolerance is None else f"{tolerance:g}"
    if grading.noise is None:
        return f"the {'default ' * (tolerance is None)}tolerance for an entry is {floor}"
    subject = f"an entry's mean over {count} runs" if count > 1 else "an entry"
    return (
        f"{subject} may be off by {floor}, plus the noise of {grading.noise}. The bands aim "
        f"to fail under {FALSE_ALARMS:.1%} of right tables"
    )


def _scope(grading: Grading) -> Iterator[str]:
    answer = grading.answer
    if answer.step is not None and answer.model.objective.stage_count > 1:
        yield f"the table has one step, so only step {answer.step} of the horizon is judged"
    if answer.model.objective.minimize:
        yield "values here are rewards, that is, minus the spec's costs"
    if answer.has_learner and answer.judged.any():
        features, named = Features(answer), {found.id for found in grading.findings.diagnoses}
        if hidden := [x.id for x in MISTAKES if x.id not in named and not x.shows(features)]:
            yield f"a table for this spec cannot reveal {listing(hidden)}"


def _comparison(grading: Grading) -> Comparison:
    """At the one step that is judged, or else at the first."""
    answer = grading.answer
    row = min(answer.step or 0, len(answer.steps) - 1)
    table = np.where(grading.submission.given, grading.table, np.nan)
    return Comparison(
        answer.steps[row], table.reshape(len(answer.steps), -1)[row], answer.per_action
    )
