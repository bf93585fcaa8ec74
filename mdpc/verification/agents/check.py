"""The verdict on a whole agent: run the probes, diagnose, and follow up where rivals remain.

Evidence comes in kinds, each with a way to score hypotheses, to predict a new probe, and to rule
out too little training. All share the rule of `diagnosis.decide`.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Protocol

import numpy as np

from mdpc.native.kernels import Array
from mdpc.render.columns import align, counted
from mdpc.verification.agents.probes import Probe, generated_probes
from mdpc.verification.agents.trials import Agent, PlainFault, Trial, run_trial, untrained_case
from mdpc.verification.mistakes import known_mistakes
from mdpc.verification.values.diagnosis import (
    MISTAKE_COST,
    OUTLIER,
    Decision,
    Fit,
    Hypothesis,
    Kind,
    decide,
    diagnose,
    loss,
)
from mdpc.verification.values.entries import named
from mdpc.verification.values.mistakes import TargetChange
from mdpc.verification.values.noise import kept_variance
from mdpc.verification.values.symptoms import divergence, never_explored, undertrained, unexplored
from mdpc.verification.values.td_errors import Case, Transitions
from mdpc.verification.values.undertraining import paths
from mdpc.verification.verdict import Verdict

_MOST_FOLLOW_UPS, _MOST_RIVALS, _SWEEPS, _FEWEST_VISITS = 5, 4, 40, 30
# The slowest learning rate of a right learner whose values are not seen.
_SLOWEST_RATE = 0.01
# A policy has decided if it leaves no more than this probability to the other actions.
_UNDECIDED = 0.25
# Hypotheses predict a choice only between actions whose values are this far apart.
_CLEAR_GAP = 0.15


class Evidence(Protocol):
    """What the trials of one kind of probe show."""

    subject: str
    learns: str
    confirmations: int
    """How many generated probes a mistake must predict, even with no rival left."""

    def decide(self, trials: Sequence[Trial]) -> Decision: ...

    def contrast(self, case: Case, best: Hypothesis, rival: Hypothesis) -> float:
        """How well training on this case would tell the two apart, if `best` is true."""

    def may_be_undertrained(self, trials: Sequence[Trial], decision: Decision) -> bool: ...


def judge_agent(agent: Agent, probes: Sequence[Probe], allowed: Collection[str]) -> Verdict:
    trials = []
    for probe in probes:
        try:
            trials.append(run_trial(agent, probe))
        except PlainFault as fault:
            return _report(agent, trials, probe, fault.verdict)
    findings = []
    for evidence, judges_policy in ((_Values(agent), False), (_Policies(agent), True)):
        own = [trial for trial in trials if trial.probe.judges_policy == judges_policy]
        if any(trial.is_doubtful or not trial.verdict for trial in own):
            worst = min(own, key=lambda trial: trial.verdict.passed * (2 - trial.is_doubtful))
            if not (verdict := _explain(agent, evidence, own, worst, allowed)).passed:
                findings.append((worst.probe, verdict))
            elif not worst.verdict:
                excused = {trial.probe for trial in own if not trial.verdict}
                trials = [x._replace(verdict=verdict) if x.probe in excused else x for x in trials]
            if verdict.verdict == "fail":
                break
    if findings:
        return _report(agent, trials, *min(findings, key=lambda pair: pair[1].verdict != "fail"))
    verdicts = [trial.verdict for trial in trials]
    return Verdict(
        "pass",
        f"the agent passes {counted(len(trials), 'probe')}",
        _rows(trials),
        notes=(_settings(agent),),
        max_error=max((x.max_error for x in verdicts if x.max_error is not None), default=None),
        regret=max((x.regret for x in verdicts if x.regret is not None), default=None),
    )


def _explain(
    agent: Agent, evidence: Evidence, trials: list[Trial], worst: Trial, allowed: Collection[str]
) -> Verdict:
    """The verdict on the first probe that is off, with a cause if all the trials bear one out."""
    verdict, decision, extra = worst.verdict, evidence.decide(trials), list[Trial]()
    is_brief = worst.visits.mean() < _FEWEST_VISITS
    while not (is_brief or _is_allowed(decision, allowed)) and len(extra) < _MOST_FOLLOW_UPS:
        if (probe := _follow_up(agent, evidence, decision, extra)) is None:
            break
        try:
            extra.append(run_trial(agent, probe))
        except PlainFault:
            break
        decision = evidence.decide(trials + extra)
    if ids := _is_allowed(decision, allowed):
        return Verdict("pass", f"{' with '.join(sorted(ids))} is allowed")
    notes = (f"the diagnosis also used {counted(len(extra), 'generated probe')}",) * bool(extra)
    if diagnoses := decision.diagnoses(evidence.subject):
        summary = (
            "the values are close, but a known mistake fits them far better"
            if verdict
            else verdict.summary
        )
        diagnoses = tuple(found for found in diagnoses if found.id not in allowed)
        return replace(verdict, verdict="fail", summary=summary, diagnoses=diagnoses, notes=notes)
    if verdict.passed:
        return verdict
    for trial in trials:
        if found := divergence(trial.answer, trial.case.table):
            return replace(verdict, diagnoses=(found,))
    notes = (*decision.notes(), *notes)
    if not decision.is_bug:
        for trial in trials:
            untried = never_explored(trial.visits.sum(axis=0), trial.case.update.owner)
            if untried.any() and not trial.verdict:
                choices = named(trial.answer.model.q_name, untried)
                sign = f"On `{trial.probe.name}` the agent never updated {choices}."
                return replace(verdict, diagnoses=(unexplored(sign),))
        if allowed or evidence.may_be_undertrained(trials, decision):
            steps = int(trials[0].visits.sum(axis=1).mean())
            sign = f"A right learner may be this far off after {steps:,} steps."
            return replace(
                verdict, verdict="inconclusive", diagnoses=(undertrained(sign),), notes=notes
            )
    return replace(verdict, notes=(*notes, "too little training does not explain it"))


def _is_allowed(decision: Decision, allowed: Collection[str]) -> frozenset[str]:
    """The ids of allowed mistakes that explain the evidence, if some do."""
    for fit in filter(None, [decision.best, *decision.rivals]):
        if fit.kind == "mistake" and fit.explains and fit.hypothesis.ids <= set(allowed):
            return fit.hypothesis.ids
    return frozenset()


def _follow_up(
    agent: Agent, evidence: Evidence, decision: Decision, done: list[Trial]
) -> Probe | None:
    """The generated probe on which the best hypothesis differs most from its rivals."""
    close = [fit for fit in [decision.best, *decision.rivals] if fit is not None]
    best = next((fit for fit in close if fit.kind == "mistake" and fit.explains), None)
    if best is None or best.score > close[0].score + MISTAKE_COST:
        return None
    used, others = [trial.probe for trial in done], [fit for fit in close if fit is not best]
    if not others:
        fresh = (x for x in generated_probes(evidence.learns) if x not in used and not x.time_limit)
        return next(fresh) if len(done) < evidence.confirmations else None
    rivals = {fit.hypothesis.ids: fit.hypothesis for fit in reversed(others[:_MOST_RIVALS])}
    # Plain returns cannot bootstrap at a time limit, so one is set only where it matters.
    mistakes = [x for each in (best.hypothesis, *rivals.values()) for x in each.mistakes]
    may_cut, contrasts = any(mistake.effect.needs_experience for mistake in mistakes), {}
    for probe in generated_probes(evidence.learns):
        if probe not in used and (may_cut or not probe.time_limit):
            case = untrained_case(probe, evidence.learns, agent.of)
            each = [evidence.contrast(case, best.hypothesis, rival) for rival in rivals.values()]
            contrasts[probe] = float(np.sqrt(np.nan_to_num(each).clip(0)).sum())
    probe = max(contrasts, key=contrasts.__getitem__)
    return probe if contrasts[probe] > 0.1 else None


@lru_cache(2048)
def _limit(case: Case, hypothesis: Hypothesis) -> Transitions:
    """Where a learner with these mistakes ends up."""
    batch = Transitions.of(case, case.experiences[0])
    if any(mistake.effect.is_form for mistake in hypothesis.mistakes):
        return hypothesis.apply(batch)
    return hypothesis.settled(batch, True, _SWEEPS, 0.4 if hypothesis.apply(batch).averaging else 1)


class _Values:
    subject = "On every probe, these are the values of"
    confirmations = 0

    def __init__(self, agent: Agent) -> None:
        self.agent, self.learns = agent, agent.learns

    def decide(self, trials: Sequence[Trial]) -> Decision:
        rate = max(self.agent.learning_rate, _observed_rate(trials))
        cases = [trial.case for trial in trials]
        cases = [replace(x, training=x.training._replace(learning_rate=rate)) for x in cases]
        return diagnose(cases, len(self.agent.seeds))

    def contrast(self, case: Case, best: Hypothesis, rival: Hypothesis) -> float:
        batch = _limit(case, best)
        variance = kept_variance(self.agent.learning_rate) / 4 * best.apply(batch).variances()
        noise, errors = np.sqrt(0.02**2 + variance), rival.apply(batch).mean_errors()
        gains = loss(errors, noise) - loss(0 * errors, noise)
        is_taken = case.update.greedy(batch.table) if case.update.per_action else True
        return float(np.sum(gains * (0.3 + is_taken)) / (1 + np.abs(batch.table).max() / 4))

    def may_be_undertrained(self, trials: Sequence[Trial], decision: Decision) -> bool:
        """Whether the TD errors are like those of a right learner on one of its paths, given its
        noise at any learning rate and how far the seeds are from agreeing."""
        if decision.best is not None and decision.best.kind in ("right", "unfinished"):
            return True
        cases = [trial.case for trial in trials]
        errors, noise, spread, is_tested = map(
            np.concatenate, zip(*map(_td_errors, cases), strict=True)
        )
        if not is_tested.any():
            return True
        unsettled = spread if len(self.agent.seeds) > 1 else np.abs(errors) / 2
        noise = OUTLIER * noise / len(self.agent.seeds) ** 0.5 + 3 * spread
        allowed = 2 * self.agent.tolerance + noise + 8 * np.median(unsettled[is_tested])
        errors, allowed = errors[is_tested], allowed[is_tested]
        lags = (path.nearest_errors(cases, is_tested) for path in paths(cases))
        return any((np.abs(errors - lag) <= allowed + np.abs(lag) / 2).all() for lag in lags)


def _td_errors(case: Case) -> tuple[Array, Array, Array, Array]:
    """The TD errors, their standard deviation, the spread of the seeds, and which
    entries were visited enough to hold them to any of it."""
    update, table, visits = case.update, case.table, case.experiences[0].visits
    visits = visits if update.per_action else update.per_state(visits)
    noise = np.sqrt(update.target_variance(table))
    return update.step(table) - table, noise, case.spread, case.trusted & (visits >= _FEWEST_VISITS)


def _observed_rate(trials: Sequence[Trial]) -> float:
    """The step size that would spread the seeds as far, where a right learner's targets vary."""
    unit = np.concatenate([x.case.update.target_variance(x.case.exact) for x in trials])
    is_noisy = (unit > 1e-9) & np.concatenate([trial.case.trusted for trial in trials])
    if len(trials[0].runs) < 2 or not is_noisy.any():
        return 0.0
    observed = np.concatenate([trial.runs.var(axis=0, ddof=1) for trial in trials])
    kept = min(float(observed[is_noisy].sum() / unit[is_noisy].sum()), 1)
    return 2 * kept / (1 + kept)


class _Policies:
    """A hypothesis's error in a state is the probability of the actions that it rules out."""

    subject = "On every probe, this is the policy of"
    learns, confirmations = "policy", 4

    def __init__(self, agent: Agent) -> None:
        self.agent = agent

    def decide(self, trials: Sequence[Trial]) -> Decision:
        return decide(
            [*self._mistakes(trials), *(x for x in self._unfinished(trials) if x.explains)]
        )

    def contrast(self, case: Case, best: Hypothesis, rival: Hypothesis) -> float:
        own, other = (_gaps(case, _limit(case, x).table) for x in (best, rival))
        margins = case.update.best(own), case.update.best(other * (own == 0))
        return float(np.minimum(np.minimum(*margins) / (3 * _CLEAR_GAP), 1).sum() ** 2)

    def may_be_undertrained(self, trials: Sequence[Trial], decision: Decision) -> bool:
        if any(fit.explains for fit in decision.fits if fit.kind == "unfinished"):
            return True
        errors = self._fit("right", Hypothesis(), trials, [x.case.exact for x in trials]).errors
        return bool((np.minimum(errors, 1 - errors) > _UNDECIDED).any())

    def _fit(
        self, kind: Kind, hypothesis: Hypothesis, trials: Sequence[Trial], tables: Sequence[Array]
    ) -> Fit:
        parts, predicts_a_fault = [], False
        for trial, table in zip(trials, tables, strict=True):
            update, is_worse = trial.case.update, _gaps(trial.case, table) > _CLEAR_GAP
            errors = update.per_state(trial.runs.mean(axis=0) * is_worse)
            # A mistake that leaves the choice open has predicted nothing.
            errors[(update.per_state(is_worse) == 0) & (kind == "mistake")] = _UNDECIDED
            true_gaps = _gaps(trial.case, trial.case.exact)
            parts.append(errors[update.best(true_gaps) > 0])
            predicts_a_fault |= bool(is_worse[true_gaps == 0].any())
        errors = np.concatenate(parts)
        # One seed may go astray once.
        explains = bool((errors > _UNDECIDED).sum() <= 1 and errors.max() < 0.5)
        # A mistake that only flattens the values would fit any actor that has not learned.
        explains &= predicts_a_fault or kind != "mistake"
        return Fit(kind, hypothesis, errors, np.full(len(errors), 0.1), hypothesis.cost, explains)

    def _mistakes(self, trials: Sequence[Trial]) -> Iterator[Fit]:
        yield self._fit("right", Hypothesis(), trials, [trial.case.exact for trial in trials])
        for mistake in known_mistakes(TargetChange):
            parameter = mistake.effect.parameter
            if mistake.effect.shows_in_policy:
                for value in parameter.usual if parameter else (0.0,):
                    hypothesis = Hypothesis((mistake,), (value,))
                    limits = [_limit(trial.case, hypothesis) for trial in trials]
                    fit = self._fit("mistake", hypothesis, trials, [x.table for x in limits])
                    cost = fit.cost + (parameter is not None)
                    yield fit._replace(cost=cost, phrases=hypothesis.phrases(limits[0]))

    def _unfinished(self, trials: Sequence[Trial]) -> Iterator[Fit]:
        """Right learners on the recorded visits, from the slowest on."""
        cases = [trial.case for trial in trials]
        least = _SLOWEST_RATE * max(case.experiences[0].visits.max() for case in cases)
        for path in paths(cases, optimistic=(2.0, 5.0), recorded_only=True):
            for time in np.flatnonzero(path.progress >= min(least, path.progress[-1]))[::3]:
                yield self._fit("unfinished", Hypothesis(), trials, [x[time] for x in path.tables])


def _gaps(case: Case, q: Array) -> Array:
    return np.asarray(case.update.best(q)[case.update.owner] - q)


def _report(agent: Agent, trials: Sequence[Trial], probe: Probe, verdict: Verdict) -> Verdict:
    where = f"the probe is mdpc/verification/agents/probe_specs/{probe.name}.mdp"
    return replace(
        verdict,
        summary=f"on the probe `{probe.name}`, {verdict.summary}",
        evidence=(*verdict.evidence, *[""] * bool(verdict.evidence), *_rows(trials)),
        notes=(*verdict.notes, _settings(agent), where),
    )


def _rows(trials: Sequence[Trial]) -> tuple[str, ...]:
    rows = [[x.probe.name, "pass" if x.verdict else "off", x.verdict.summary] for x in trials]
    return tuple(align(rows)) if rows else ()


def _settings(agent: Agent) -> str:
    return (
        f"{counted(len(agent.seeds), 'seed')}, tolerance={agent.tolerance:g}, "
        f"max_regret={agent.max_regret:g}, learning_rate={agent.learning_rate:g}"
    )
