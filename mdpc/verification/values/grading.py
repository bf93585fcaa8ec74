"""Which entries of a table are outside their bands, and why."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from mdpc.base.diagnostics import LimitError, SpecError
from mdpc.native.kernels import Array
from mdpc.verification.values import symptoms
from mdpc.verification.values.acceptance import Acceptance, accept_table
from mdpc.verification.values.acceptance import Allowance as Bands
from mdpc.verification.values.answers import LARGEST_SANE, Answer
from mdpc.verification.values.cases import Case, Extras
from mdpc.verification.values.diagnosis import Findings, diagnose, rivals
from mdpc.verification.values.mistakes import DIVERGED, NOT_MARKOV, UNEXPLORED
from mdpc.verification.values.training import (
    TIGHT,
    UNSETTLED,
    Allowance,
    Training,
    floor_of,
    noisy_allowance,
)

# A band says nothing once it reaches this share of the largest value on one side.
_WIDEST = 0.9


class Submission(NamedTuple):
    """`runs` has a row for each run, with an entry for each of the answer's. `given` marks those
    that every run has, and `epsilon` belongs to the type that they came in."""

    runs: Array
    given: Array
    extras: Extras
    epsilon: float


class Grading:
    """`table` is the mean of the runs, and `noise` says where its allowance comes from, if any."""

    def __init__(self, answer: Answer, submission: Submission, training: Training) -> None:
        self.answer, self.submission, self.training = answer, submission, training
        self.noise = training.describe(len(submission.runs))
        with np.errstate(invalid="ignore", over="ignore"):
            self.table: Array = submission.runs.mean(axis=0)
        self.errors = self._minus_exact(self.table)

    @cached_property
    def allowance(self) -> Allowance:
        answer, share = self.answer, TIGHT if self.noise is None else UNSETTLED
        floor = floor_of(answer, self.training, share, self.submission.epsilon)
        if self.noise is None or not answer.judged.any():
            return Allowance(floor, floor, floor)
        if answer.model.objective.is_per_step:
            raise SpecError("there are no noise bands for `average reward`; give a tolerance")
        if not answer.has_learner:
            raise LimitError("the horizon is too long to derive noise bands; give a tolerance")
        runs = np.array([answer.workable(run) for run in self.submission.runs])
        return noisy_allowance(answer.learner, answer.finite, self.training, runs, floor)

    def accepted(self, is_last: bool) -> Acceptance:
        is_strict = self.noise is None and self.training.tolerance is None
        greedy = self.submission.epsilon if is_strict else None
        bands = Bands(*self.allowance[:2])
        return accept_table(self.answer, self.table, bands, greedy, is_last)

    @cached_property
    def acceptance(self) -> Acceptance:
        return self.accepted(False)

    @cached_property
    def missed(self) -> Array:
        runs, missed = self.submission.runs, self.acceptance.wrong.copy()
        if len(runs) > 1 and self.training.rate is not None:
            # Runs that are wrong in opposite directions must not cancel.
            missed |= self.allowance.excludes(self._minus_exact(runs) / len(runs)).any(axis=0)
        return np.asarray(missed & self.answer.judged)

    @cached_property
    def findings(self) -> Findings:
        answer, missed, allowance = self.answer, self.missed, self.allowance
        if (lost := answer.judged & ~self.submission.given).any():
            sign = f"The table has no entry for {symptoms.named(answer.name, lost)}."
            return Findings((UNEXPLORED.shown_by(sign),))
        if (broken := missed & ~(np.abs(self.table) < LARGEST_SANE)).any():
            where = symptoms.named(answer.name, broken)
            return Findings(
                (DIVERGED.shown_by(f"The table holds {self.table[broken][0]:g} for {where}."),)
            )
        if not answer.has_learner:
            return Findings()
        if (missed & answer.is_finite).any():
            findings = diagnose(self._case(missed))
            if findings.is_exact or findings.rate or not self._blends_the_steps():
                return findings
            sign = "The table has no step, and its entries lie among those of the later steps."
            return Findings((NOT_MARKOV.shown_by(sign),))
        doubtful = (np.abs(self.errors) > 2 * allowance.floor) & answer.judged
        return rivals(self._case(doubtful)) if doubtful.any() and not missed.any() else Findings()

    def why_too_wide(self) -> str | None:
        answer, (below, above, floor) = self.answer, self.allowance
        judged, exact = answer.judged & answer.is_finite, answer.finite
        if self.noise is None or not judged.any():
            return None
        widths = np.where(judged, np.maximum(below, above) - floor, 0)
        noisiest = answer.learner.target_variance(exact)[judged].max() ** 0.5
        if widths.max() > _WIDEST * max(answer.largest, np.ptp(exact[judged]), noisiest / 2):
            return f"{answer.name(int(widths.argmax()))} may be off by {widths.max():.3g}"
        myopic = answer.learner.but(discount=0.0).step(exact)
        for table, what in ((0 * exact, "zeros"), (myopic, "the rewards alone")):
            errors = np.where(judged, table - exact, 0)
            if (np.abs(errors) > floor).any() and not self.allowance.excludes(errors).any():
                return f"a table of {what} would pass too"
        return None

    def _minus_exact(self, table: Array) -> Array:
        exact, errors = self.answer.exact, np.zeros(table.shape)
        return np.asarray(np.subtract(table, exact, out=errors, where=table != exact))

    def _case(self, missed: Array) -> Case:
        runs, _, extras, epsilon = self.submission
        floor = floor_of(self.answer, Training(), TIGHT, epsilon)
        return Case.of(self.answer, self.table, runs, missed, floor, self.training, extras)

    def _blends_the_steps(self) -> bool:
        """Whether a table with no step was learned over all the steps of a horizon."""
        answer, width = self.answer, self.answer.width
        if not self.submission.extras.timeless_states or not self.table[self.missed].all():
            return False
        judged = answer.judged[:width]
        steps, table = answer.exact.reshape(-1, width)[:, judged], self.table[:width][judged]
        slack = 0.1 * np.ptp(steps, axis=0).max()
        is_among = (steps.min(axis=0) - slack <= table) & (table <= steps.max(axis=0) + slack)
        return bool(is_among.mean() >= 0.9 and np.abs(steps - table).sum(axis=1).argmin() > 0)
