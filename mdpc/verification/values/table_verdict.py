"""The verdict on a table of Q or V, and its report.

A table that `acceptance` does not pass fails if no training is given. With training given, it
fails only if every right learner is ruled out, and is otherwise inconclusive.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from mdpc.base.diagnostics import LimitError, SpecError, listing
from mdpc.io.layouts.arrays import Transposed
from mdpc.model.model import Model
from mdpc.native.kernels import Array
from mdpc.render.columns import align
from mdpc.solvers.comparison import Comparison
from mdpc.verification.values.acceptance import (
    DEFAULT_SHARE,
    NOISY_SHARE,
    Acceptance,
    accept_table,
    base_allowance,
)
from mdpc.verification.values.answers import Answer, Goal
from mdpc.verification.values.diagnosis import Decision, diagnose, hidden_mistakes
from mdpc.verification.values.entries import (
    count_wrong,
    entry_errors,
    judged_entries,
    named,
    worst_entries,
)
from mdpc.verification.values.mistakes import TRANSPOSE_FIX
from mdpc.verification.values.noise import FALSE_ALARMS, Band, Training, noise_band
from mdpc.verification.values.regret import greedy_regret
from mdpc.verification.values.soft import diagnose_temperature
from mdpc.verification.values.symptoms import (
    aliased_entries,
    divergence,
    entered_but_never_updated,
    never_explored,
    undertrained,
    unexplored,
)
from mdpc.verification.values.tables import Submission, read_runs, read_visit_counts
from mdpc.verification.values.td_errors import MOST_OUTCOMES, Case, Experience, Transitions
from mdpc.verification.values.undertraining import (
    beyond_undertraining,
    far_from_converged,
    may_be_optimistic,
)
from mdpc.verification.verdict import Diagnosis, Verdict

_MOST_MISSING_STEPS = 30
# A band says nothing once it reaches this share of the largest value.
_WIDEST = 0.9


def judge_table(
    model: Model,
    table: object,
    per_action: bool,
    goal: Goal,
    tolerance: float | None,
    training: Training,
    visits: object = None,
    observation: str | None = None,
) -> Verdict:
    """The arguments are those of `mdpc.verify`."""
    try:
        tables, step = read_runs(model, table, per_action, observation)
    except Transposed as error:
        if isinstance(visits, np.ndarray) and visits.shape == getattr(table, "shape", None):
            visits = np.moveaxis(visits, 0, -1)
        turned = judge_table(model, error.turned, per_action, goal, tolerance, training, visits)
        result = "passes" if turned.passed else f"is judged here: {turned.summary}"
        sign = f"The actions are on the first axis. The transposed table {result}."
        diagnoses = (Diagnosis("transposed", f"{sign} {TRANSPOSE_FIX}"), *turned.diagnoses)
        summary = error.diagnostics[0].message
        return replace(
            turned, verdict="fail", summary=summary, diagnoses=diagnoses, comparison=None
        )
    for solution in goal.solutions(model):
        answer = Answer(solution, goal, per_action, step)
        if visits is not None:
            training = training._replace(visits=read_visit_counts(answer, visits, observation))
        check = _TableCheck(answer, Submission.of(answer, tables), tolerance, training)
        is_sharp = (answer.doubt <= 0.1 * check.base.above)[answer.judged].all()
        if is_sharp and (acceptance := check.accept(is_last=False)).outcome != "inconclusive":
            return check.verdict(acceptance)
    return check.verdict(check.accept(is_last=True))


class _TableCheck:
    """`noise` says where the noise allowance comes from, and is None if no training is given."""

    def __init__(
        self, answer: Answer, submission: Submission, tolerance: float | None, training: Training
    ) -> None:
        self.answer, self.submission, self.table = answer, submission, submission.mean
        self.tolerance, self.training = tolerance, training
        self.noise = training.describe(len(submission.runs))
        self.share = max(DEFAULT_SHARE if self.noise is None else NOISY_SHARE, submission.epsilon)
        self.base = base_allowance(answer, tolerance, self.share)

    @cached_property
    def allowance(self) -> Band:
        answer = self.answer
        if self.noise is None or not answer.judged.any():
            return self.base
        if answer.model.objective.is_per_step:
            raise SpecError("there are no noise bands for `average reward`; give a tolerance")
        if not answer.has_update:
            raise LimitError("the horizon is too long to derive noise bands; give a tolerance")
        runs = np.array([answer.workable(run) for run in self.submission.runs])
        return noise_band(answer.update, answer.finite, self.training, runs).widened(
            self.base.above
        )

    @cached_property
    def case(self) -> Case:
        return Case.of(self.answer, self.submission, self.training)

    @cached_property
    def beyond_undertraining(self) -> Array:
        return beyond_undertraining(self.case, self.allowance)

    @cached_property
    def aliasing(self) -> Diagnosis | None:
        return aliased_entries(self.answer, self.table, self.base)

    def accept(self, is_last: bool) -> Acceptance:
        is_strict = self.noise is None and self.tolerance is None
        epsilon, runs = self.submission.epsilon if is_strict else None, self.submission.runs
        found = accept_table(self.answer, self.table, self.allowance, epsilon, is_last)
        if len(runs) > 1 and self.training.rate is not None:
            # Runs that are wrong in opposite directions must not cancel.
            apart = self.allowance.excludes(entry_errors(self.answer, runs) / len(runs)).any(axis=0)
            if (wrong := found.wrong | (apart & self.answer.judged)).any():
                return Acceptance("fail", wrong)
        return found

    def verdict(self, acceptance: Acceptance) -> Verdict:
        answer, wrong = self.answer, acceptance.wrong
        found = self._missed(wrong) if wrong.any() else self._within_bands(acceptance)
        sizes = np.where(answer.judged, np.abs(entry_errors(answer, self.table)), -1)
        is_whole = answer.has_update and np.isfinite(sizes[answer.is_finite]).all()
        regret, ties = (
            greedy_regret(answer, self.table) if is_whole and not answer.is_soft else (None, None)
        )
        facts = [self._largest("largest error", sizes)]
        if is_whole and (answer.step is None or len(answer.steps) == 1):
            table = answer.workable(self.table)
            residuals = np.abs(table - answer.mean_update.step(table)) * answer.judged
            facts.append(self._largest("Bellman residual", residuals))
        if regret is not None:
            facts.append(["greedy policy's regret", f"{regret:.6g}"])
        shown, worst = wrong if wrong.any() else answer.judged, []
        if not found.passed and shown.any():
            worst = [*worst_entries(answer, self.submission, self.allowance, shown), ""]
        notes = [*found.notes, self._standard(), acceptance.note, ties, *self._scope(found, wrong)]
        row = min(answer.step or 0, len(answer.steps) - 1)
        given = np.where(self.submission.given, self.table, np.nan).reshape(len(answer.steps), -1)
        return replace(
            found,
            evidence=(*worst, *align(facts)),
            notes=tuple(filter(None, notes)),
            max_error=float(sizes.max(initial=0)),
            regret=regret,
            comparison=Comparison(answer.steps[row], given[row], answer.per_action),
        )

    def _diagnose(self) -> Decision:
        if self.answer.is_soft or self.aliasing or self.case.missing_steps > _MOST_MISSING_STEPS:
            return Decision(None, [], [])
        return diagnose([self.case.with_likely_experiences()], len(self.submission.runs))

    def _named(self, decision: Decision) -> tuple[Diagnosis, ...]:
        """The diagnosis, with the spec's own discount beside a wrong one."""
        best = decision.best
        is_exact = best is not None and np.abs(best.errors).max() <= 1e-4 * self.answer.typical
        subject = (
            "These are the exact values of" if is_exact else "These are close to the values of"
        )
        if best is not None and best.hypothesis.ids == {"wrong-discount"}:
            ones = np.ones(len(self.case.update.owner))
            gamma = best.hypothesis.apply(
                Transitions.of(self.case, Experience(ones, 0 * ones))
            ).gamma
            does = (
                f"discounts by γ = {gamma:.4g}, where the spec has {self.answer.model.discount:.9g}"
            )
            decision = decision._replace(best=best._replace(phrases=[does]))
        return decision.diagnoses(
            f"In the sampled states, t{subject[1:]}" if self.case.is_large else subject
        )

    def _within_bands(self, acceptance: Acceptance) -> Verdict:
        answer = self.answer
        subject = f"{answer.letter} for {answer.goal.name}"
        if acceptance.objection:
            summary = f"no entry of {subject} is far off, but {acceptance.objection}"
            return Verdict(acceptance.outcome, summary)
        count, entries = int(answer.judged.sum()), judged_entries(answer)
        right = f"the one entry of {subject} is" if count == 1 else f"all {entries} are"
        if self.noise is None:
            return Verdict("pass", f"{right} right")
        inside = f"{subject} is inside its bands"
        errors = entry_errors(answer, self.table)
        is_doubtful = (self.base.excludes(errors / 2) & answer.judged).any()
        if is_doubtful and not self.case.is_large and (found := self._named(self._diagnose())):
            return Verdict("fail", f"{inside}, but a known mistake fits it far better", (), found)
        if (why := self._why_too_wide()) is not None:
            wide = f"{inside}, but they are too wide to tell a right agent from a wrong one: {why}"
            return Verdict(
                "inconclusive", f"{wide}. Use a smaller learning rate, more visits or more runs"
            )
        if (lagging := self._far_from_converged()).any():
            sign = f"Too few visits leave {named(answer.name, lagging)} far from converged."
            summary = f"{inside}, but only because they allow for too little training"
            return Verdict("inconclusive", summary, (), (undertrained(sign),))
        return Verdict("pass", f"{right} right, up to noise")

    def _missed(self, wrong: Array) -> Verdict:
        answer = self.answer

        def failure(*diagnoses: Diagnosis, notes: tuple[str, ...] = ()) -> Verdict:
            return Verdict("fail", count_wrong(answer, wrong, "wrong"), (), diagnoses, notes)

        missing = answer.judged & ~self.submission.given
        if missing.any() and self.noise is None:
            return failure(unexplored(f"The table has no entry for {named(answer.name, missing)}."))
        table = np.where(missing, answer.exact, self.table)
        if found := divergence(answer, table, np.inf):
            return failure(found)
        if self.aliasing:
            return failure(self.aliasing)
        if answer.is_soft:
            return self._missed_soft_values(wrong)
        if not answer.has_update or not (wrong & answer.is_finite).any():
            return failure(notes=("no cause was looked for",))
        case, decision = self.case, self._diagnose()
        if (
            self.noise is not None
            and may_be_optimistic(case, self.allowance, bool(decision.named))
            and not self.beyond_undertraining.any()
        ):
            decision = Decision(None, [], [])
        stuck, visits = wrong & case.untouched, self.training.visits
        sign = f"Still at a first value: {named(answer.name, stuck)}." if stuck.any() else ""
        counts = visits if visits is not None and answer.per_action else np.zeros(0)
        is_skipped = len(counts) > 0 and (stuck & never_explored(counts, case.update.owner)).any()
        if decision.named is not None:
            # A learner that skips some steps sees other outcomes than the spec's, which can mimic
            # a mistaken target.
            if len(counts) and not decision.named.hypothesis.mistakes[0].effect.is_form:
                if is_skipped:
                    return failure(unexplored(sign))
                if (ignored := stuck & entered_but_never_updated(case, counts)).any():
                    entries = named(answer.name, ignored)
                    return failure(notes=(f"often reached, but never updated: {entries}",))
            return failure(*self._named(decision))
        if found := divergence(answer, table):
            return failure(found)
        notes, best = tuple(decision.notes()), decision.best
        if decision.is_bug:
            return failure(notes=notes)
        if self.noise is None:
            if stuck.any() and (stuck[wrong].all() or (best and best.kind == "right")):
                return failure(unexplored(sign))
            return failure(notes=(*notes, *self._advice(decision, sign)))
        if is_skipped:
            return failure(unexplored(sign))
        if (beyond := self.beyond_undertraining).any():
            why = f"too little training cannot explain {named(answer.name, beyond)}"
            return failure(notes=(why, *notes))
        if best is not None and best.kind == "unfinished":
            sign = f"These look like right values on their way from {best.phrases[0]}. {sign}"
        else:
            sign = f"A right learner that is unfinished or noisy cannot be ruled out. {sign}"
        if visits is None:
            notes += ("the visit counts (--visits, visits=) can rule out too little training",)
        summary = count_wrong(answer, wrong, "off")
        return Verdict("inconclusive", summary, (), (undertrained(sign.strip()),), notes)

    def _missed_soft_values(self, wrong: Array) -> Verdict:
        """The known mistakes are all of the ordinary update, so only α is looked into."""
        answer = self.answer
        found = diagnose_temperature(answer, self.table, self.allowance)
        if self.noise is None:
            return Verdict("fail", count_wrong(answer, wrong, "wrong"), (), found)
        sign = "With entropy, a right learner that is unfinished cannot be ruled out."
        summary = count_wrong(answer, wrong, "off")
        return Verdict("inconclusive", summary, (), (*found, undertrained(sign)))

    def _advice(self, decision: Decision, stuck: str) -> Iterator[str]:
        if stuck:
            yield stuck[0].lower() + stuck[1:-1]
        if decision.best is not None and decision.best.kind == "unfinished":
            yield f"these look like right values on their way from {decision.best.phrases[0]}"
        yield (
            "to allow for noise and for too little training, give the learning rate "
            "(--learning-rate, learning_rate=), the visit counts (--visits, visits=) or the tables "
            "of several runs"
        )

    def _why_too_wide(self) -> str | None:
        answer, band = self.answer, self.allowance
        judged, exact = answer.judged & answer.is_finite, answer.finite
        if not judged.any():
            return None
        widths = np.where(judged, np.maximum(*band) - self.base.above, 0)
        noisiest = answer.update.target_variance(exact)[judged].max() ** 0.5
        if widths.max() > _WIDEST * max(answer.largest, np.ptp(exact[judged]), noisiest / 2):
            return f"{answer.name(int(widths.argmax()))} may be off by {widths.max():.3g}"
        myopic = replace(answer.update, discount=0.0).step(exact)
        for table, what in ((0 * exact, "zeros"), (myopic, "the rewards alone")):
            errors = np.where(judged, table - exact, 0)
            if self.base.excludes(errors).any() and not band.excludes(errors).any():
                return f"a table of {what} would pass too"
        return None

    def _far_from_converged(self) -> Array:
        answer, runs = self.answer, len(self.submission.runs)
        if self.training.visits is None or not answer.judged.any():
            return np.zeros(len(self.table), bool)
        return far_from_converged(self.case, self.base, runs, answer.step is not None)

    def _largest(self, title: str, sizes: Array) -> list[str]:
        at = int(sizes.argmax()) if len(sizes) else None
        if at is None or sizes[at] <= 1e-12 * self.answer.typical:
            return [title, "0"]
        return [title, f"{sizes[at]:.3g} at {self.answer.name(at)}"]

    def _standard(self) -> str:
        """The allowance, in words."""
        tolerance, count, typical = self.tolerance, len(self.submission.runs), self.answer.typical
        base = f"{100 * self.share:.2g}% of its size, or of the typical size {typical:.3g}"
        base += " if that is more"
        base = base if tolerance is None else f"{tolerance:g}"
        if self.noise is None:
            return f"the {'default ' * (tolerance is None)}tolerance for an entry is {base}"
        subject = f"an entry's mean over {count} runs" if count > 1 else "an entry"
        return (
            f"{subject} may be off by {base}, plus the noise of {self.noise}. The bands aim "
            f"to hold all but {FALSE_ALARMS:.1%} of right tables that have converged"
        )

    def _scope(self, found: Verdict, wrong: Array) -> Iterator[str]:
        answer, objective = self.answer, self.answer.model.objective
        if (wrong & ~answer.is_finite).any():
            yield "some values are infinite, so no learner converges; use a discount below 1"
        if answer.step is not None and objective.stage_count > 1:
            yield f"the table has one step, so only step {answer.step} of the horizon is judged"
        if objective.minimize:
            yield "values here are rewards, that is, minus the spec's costs"
        is_small = (
            answer.has_update
            and len(answer.model.graph.successor) * len(answer.steps) <= MOST_OUTCOMES
        )
        if is_small and answer.judged.any() and not answer.is_soft:
            ids = {diagnosis.id for diagnosis in found.diagnoses}
            if hidden := [id for id in hidden_mistakes(self.case) if id not in ids]:
                yield f"a table for this spec cannot reveal {listing(hidden)}"
