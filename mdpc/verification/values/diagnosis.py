"""Names the mistake behind a wrong table, or abstains. There is one score and one rule.

A *hypothesis* is a right learner, finished or not, a pattern, a mistake, or a pair of mistakes,
with one set of parameters for all the tables at hand. Its **score** adds up, over the entries, the
log of the mean TD error that it leaves, down to its own noise, and a cost for its parameters. A
difference of scores is like a log Bayes factor, with errors of every magnitude equally likely.

The **rule** is in `decide`: a mistake is named only if it leaves no trusted entry outside its
noise, and leads every rival by `DECISIVE`.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from mdpc.base.diagnostics import listing
from mdpc.native.kernels import Array
from mdpc.verification.mistakes import Mistake, known_mistakes
from mdpc.verification.values.alternatives import PATTERNS, UNINFORMED
from mdpc.verification.values.answers import LARGEST_SANE
from mdpc.verification.values.mistakes import TargetChange, on_behaviour
from mdpc.verification.values.noise import kept_variance
from mdpc.verification.values.td_errors import Case, Experience, Transitions
from mdpc.verification.values.undertraining import least_progress, paths
from mdpc.verification.verdict import Diagnosis

DECISIVE = 4.0
"""The lead in score with which a hypothesis rules out another."""
OUTLIER = 4.0
"""In standard deviations, the error that refutes a hypothesis."""
MISTAKE_COST = 2.0
"""What each mistake adds to a score, so that a right learner has the benefit of the doubt."""

# Errors of different entries are not independent, so no more than this many count in full.
_MOST_WITNESSES = 12
# A hypothesis takes the noise level that suits it best: a precision relative to each entry, and a
# multiple of the variance that the learning rate leaves. It explains nothing at a coarser precision
# than `_COARSEST`.
_PRECISIONS, _COARSEST = np.array([0.0005, 0.002, 0.008, 0.025, 0.08, 0.3]), 0.025
_VARIANCES, _ASSUMED_RATE = np.array([0, 1 / 256, 1 / 64, 1 / 16, 1 / 4, 1, 3, 9]), 0.2
# A share of a mistake's effect that may still be on its way, and of a path that may be off.
_UNSETTLED, _PATH_ERROR = 0.1, 0.15
# The share of entries, off the greedy path, that a hypothesis may leave unexplained.
_NEGLECTED = 0.1
_GUESSED_LIMIT_COST, _USUAL_VALUE_COST, _PAIRED = 4.0, 1.0, 3

Kind = Literal["right", "unfinished", "pattern", "mistake"]
_OTHERS = {"right": "noise", "unfinished": "too little training", "pattern": "an unknown bug"}


class Hypothesis(NamedTuple):
    """Some mistakes, with a value for each one's parameter, and the number of the experience."""

    mistakes: tuple[Mistake[TargetChange], ...] = ()
    values: tuple[float, ...] = ()
    experience: int = 0

    @property
    def ids(self) -> frozenset[str]:
        return frozenset(mistake.id for mistake in self.mistakes)

    @property
    def cost(self) -> float:
        return sum(MISTAKE_COST + mistake.effect.rarity for mistake in self.mistakes)

    def apply(self, batch: Transitions) -> Transitions:
        for mistake, value in zip(self.mistakes, self.values, strict=True):
            batch = mistake.effect.apply(batch, value)
        return batch

    def settled(
        self, batch: Transitions, moving: Array | bool, sweeps: int, pace: float = 1
    ) -> Transitions:
        """The batch after some sweeps of this learner's own updates on the marked entries."""
        for _ in range(sweeps):
            change = pace * moving * self.apply(batch).mean_errors()
            if np.abs(change).max() <= 1e-5 * np.abs(batch.table).max():
                break
            batch = batch.with_table(batch.table + change)
        return batch

    def phrases(self, batch: Transitions) -> list[str]:
        return [
            mistake.effect.does.replace("{}", mistake.effect.detail(batch, value))
            for mistake, value in zip(self.mistakes, self.values, strict=True)
        ]


class Fit(NamedTuple):
    """How well a hypothesis does. `errors` and `noise` have one number per piece of evidence."""

    kind: Kind
    hypothesis: Hypothesis
    errors: Array
    noise: Array
    cost: float
    explains: bool
    phrases: Sequence[str] = ()

    @property
    def score(self) -> float:
        return float(loss(self.errors, self.noise).sum()) + self.cost

    def lead_over(self, rival: "Fit") -> float:
        """The rival may borrow this fit's noise, so that noise alone earns no lead."""
        own, leads = loss(self.errors, self.noise), []
        for noise in (rival.noise, np.maximum(rival.noise, self.noise)):
            gains = loss(rival.errors, noise) - own
            witnesses = np.abs(gains).sum() ** 2 / (np.square(gains).sum() + 1e-290)
            leads.append(float(gains.sum()) * _MOST_WITNESSES / max(witnesses, _MOST_WITNESSES))
        return min(leads) + rival.cost - self.cost


def loss(errors: Array, noise: Array) -> Array:
    """Minus the log density of an error, up to a constant: flat within the noise and log-uniform
    beyond it, with a price for being an outlier at all."""
    squares, variance = errors**2, noise**2
    return np.asarray(np.log(variance + squares) / 2 + 2 * squares / (squares + 9 * variance))


class Decision(NamedTuple):
    """`best` explains the evidence, if anything does. `rivals` are what it does not rule out."""

    best: Fit | None
    rivals: list[Fit]
    fits: list[Fit]

    @property
    def is_bug(self) -> bool:
        """Whether every right learner is ruled out."""
        kinds = {fit.kind for fit in [self.best, *self.rivals] if fit}
        return bool(kinds) and kinds <= {"pattern", "mistake"}

    @property
    def named(self) -> Fit | None:
        is_sole = self.best is not None and self.best.kind == "mistake" and not self.rivals
        return self.best if is_sole else None

    def diagnoses(self, subject: str) -> tuple[Diagnosis, ...]:
        """`subject` is what comes before "a learner that"."""
        if self.named is None:
            return ()
        return tuple(
            Diagnosis(mistake.id, f"{subject} a learner that {does}. {mistake.message}")
            for mistake, does in zip(
                self.named.hypothesis.mistakes, self.named.phrases, strict=True
            )
        )

    def notes(self) -> Iterator[str]:
        """What can be said where no mistake is named."""
        if self.best is None:
            if self.fits:
                yield "no known mistake explains this"
        elif self.best.kind == "pattern":
            yield f"no mistake is named, but the values are {self.best.phrases[0]}"
        elif self.best.kind == "mistake" and self.rivals:
            fitting = [
                " with ".join(sorted(fit.hypothesis.ids))
                if fit.kind == "mistake"
                else _OTHERS[fit.kind]
                for fit in (self.best, *self.rivals)
            ]
            yield f"no mistake is named, since these fit alike: {listing(dict.fromkeys(fitting))}"


def decide(fits: list[Fit]) -> Decision:
    """The rule for naming and for abstaining."""
    best = min(fits, key=lambda fit: fit.score + DECISIVE * (not fit.explains))
    if not best.explains:
        return Decision(None, [], fits)

    def is_rival(fit: Fit) -> bool:
        if best.kind == fit.kind == "mistake" and best.hypothesis.ids <= fit.hypothesis.ids:
            return False
        if any({x.effect.implies} == best.hypothesis.ids for x in fit.hypothesis.mistakes):
            return False
        needed = DECISIVE / 2 if fit.kind == "mistake" and not fit.explains else DECISIVE
        return fit is not best and best.lead_over(fit) < needed - 1e-6

    return Decision(best, sorted(filter(is_rival, fits), key=lambda fit: fit.score), fits)


def diagnose(cases: Sequence[Case], runs: int = 1) -> Decision:
    """Scores every hypothesis on these tables, each of which is the mean of some runs.

    Pairs are tried only if no single mistake explains the tables, and include one of the best.
    """
    share = np.concatenate([x.is_evidence[x.judged] for x in cases])
    if share.sum() < 2:
        return Decision(None, [], [])
    evidence = _Evidence(cases, runs)
    hidden = set.intersection(*(set(hidden_mistakes(case)) for case in cases))
    catalogue = [mistake for mistake in known_mistakes(TargetChange) if mistake.id not in hidden]
    # A few entries fit some rearrangement by chance.
    catalogue = [x for x in catalogue if share.mean() > 0.5 or not x.effect.is_form]
    with np.errstate(all="ignore"):
        innocent = [evidence.right, *evidence.unfinished()]
        singles = [fit for mistake in catalogue for fit in evidence.fits("mistake", mistake)]
        patterns = [fit for x in PATTERNS for fit in evidence.fits("pattern", Mistake("", "", x))]
        fits = [*innocent, *singles, *patterns]
        if (first := decide(fits)).best is None or first.is_bug:
            promising = [x for x in singles if all(x.lead_over(y) > 0 for y in innocent)]
            best = {x.hypothesis.ids: x for x in sorted(promising, key=lambda x: -x.score)}
            for fit in sorted(best.values(), key=lambda x: x.score)[:_PAIRED]:
                if fit.explains:
                    break
                (one,) = fit.hypothesis.mistakes
                for other in catalogue:
                    is_alone = any(x.effect.is_form or x.effect.hides_others for x in (one, other))
                    if other.id != one.id and not is_alone:
                        fits += evidence.fits("mistake", *sorted([one, other], key=catalogue.index))
        return decide(fits)


def hidden_mistakes(case: Case) -> list[str]:
    """The ids of the mistakes that would leave the exact table as it is."""
    ones = np.ones(len(case.update.owner))
    batch = Transitions.of(case, Experience(ones, ones / 2, ones)).with_table(case.exact)
    right, shown = batch.mean_errors(), dict[str, bool]()
    for mistake in known_mistakes(TargetChange):
        parameter = mistake.effect.parameter
        changed = mistake.effect.apply(batch, (*parameter.usual, 0.5)[0] if parameter else 0)
        effect = np.abs(changed.mean_errors() - right)[case.judged].max(initial=0)
        shows = mistake.effect.is_form or effect > 1e-5 * case.typical
        shown[mistake.id] = shown.get(mistake.id, False) or bool(shows)
    return [id for id, shows in shown.items() if not shows]


class _Evidence:
    """The entries of several cases in one vector, and how each hypothesis fits them."""

    def __init__(self, cases: Sequence[Case], runs: int) -> None:
        self.cases = cases
        self.batches = [
            [Transitions.of(case, case.experiences[at]) for case in cases]
            for at in range(len(cases[0].experiences))
        ]
        self.judged = np.concatenate([case.judged for case in cases])
        self.sizes = self._joined(lambda case: case.sizes)
        self.slack = self._joined(lambda case: np.zeros(len(case.table)) + case.slack)
        self.runs, self.spread = runs, self._joined(lambda case: case.spread)
        self.trusted = self._joined(lambda case: case.trusted)
        self.touched = self._joined(lambda case: case.is_evidence)
        self.trusted &= ~self._joined(lambda case: case.is_unsettled)
        rates = self._joined(lambda case: np.ones(len(case.table)) * _rate(case))
        self.kept = kept_variance(rates) / runs
        self.right_errors, variances = self._errors(Hypothesis()), self._variances(Hypothesis())
        # At a high rate, a right entry is often close to its last few targets by chance.
        self.chance = rates**6 * variances if cases[0].training.rate is not None else 0.0
        self.least_level = 0 if cases[0].training.rate is None else list(_VARIANCES).index(1)
        self.scale = np.sqrt((0.002 * self.sizes) ** 2 + self.slack**2 + self.kept / 16 * variances)
        self.right = self._scored("right", Hypothesis(), self.right_errors, variances, 0)

    def _joined(self, part: Callable[[Case], Array]) -> Array:
        return np.asarray(np.concatenate([part(case) for case in self.cases])[self.judged])

    def _applied(self, hypothesis: Hypothesis) -> Iterator[Transitions]:
        for batch in self.batches[hypothesis.experience]:
            if batch.case.missing_steps:
                batch = hypothesis.settled(batch, ~batch.case.judged, batch.case.missing_steps)
            yield hypothesis.apply(batch)

    def _errors(self, hypothesis: Hypothesis) -> Array:
        errors = [batch.mean_errors() for batch in self._applied(hypothesis)]
        return np.asarray(np.concatenate(errors)[self.judged])

    def _variances(self, hypothesis: Hypothesis) -> Array:
        variances = [batch.variances() for batch in self._applied(hypothesis)]
        return np.asarray(np.concatenate(variances)[self.judged])

    def _scored(
        self,
        kind: Kind,
        hypothesis: Hypothesis,
        errors: Array,
        variances: Array,
        cost: float,
        extra: Array | float = 0.0,
    ) -> Fit:
        """At the noise level that gives the best score, which is found one part at a time."""
        touched, precision = self.touched, 1
        # What the runs differ by, beyond this learner's noise, shows that they have not converged.
        apart = np.maximum(self.spread**2 - 3 * self.runs * self.kept * variances, 0)
        apart *= kind != "right"
        floors = (_PRECISIONS[:, None] * self.sizes) ** 2 + self.chance + self.slack**2 + extra
        sampled = _VARIANCES[:, None] * (self.kept * variances)

        def best_row(rows: Array) -> int:
            noise = np.sqrt(rows + apart)[:, touched]
            return int(loss(errors[touched], noise).sum(axis=1).argmin())

        level = best_row(floors[precision] + sampled) if variances.any() else 0
        precision = best_row(floors + sampled[level])
        noise = np.sqrt(floors[precision] + sampled[level] + apart)
        # The score forgives an outlier, so the noise may well be a level higher than it suggests.
        widest = (
            floors[precision] + sampled[min(max(level + 1, self.least_level), len(sampled) - 1)]
        )
        explains = _PRECISIONS[precision] <= _COARSEST and self._holds(kind, errors, widest, apart)
        if kind == "mistake":
            explains &= _VARIANCES[level] <= (3 if self.least_level else 1)
        return Fit(kind, hypothesis, errors[touched], noise[touched], cost, bool(explains))

    def _holds(self, kind: Kind, errors: Array, variance: Array, apart: Array) -> bool:
        """Whether a prediction came true: what lies beyond the noise is small beside the effect
        that is explained, on the trusted entries and on nearly all others."""
        effect = np.minimum(np.abs(errors - self.right_errors) / self.sizes, 1)[self.touched]
        slack = _UNSETTLED * np.linalg.norm(np.sort(effect)[-_MOST_WITNESSES:])
        excess = np.maximum(np.abs(errors) - OUTLIER * np.sqrt(variance + apart), 0) / self.sizes
        is_unexplained = excess > slack
        if (
            np.linalg.norm(excess[self.trusted]) > slack
            or is_unexplained[self.touched].mean() > _NEGLECTED
        ):
            return False
        if kind != "mistake":
            return True
        # Lag is forgiven, but not an effect that is predicted and absent.
        bound = OUTLIER * np.sqrt(variance) + _UNSETTLED * self.sizes
        is_absent = self.trusted & (
            np.abs(errors) > np.maximum(bound, 2 * np.abs(self.right_errors))
        )
        runs_agree = np.median(np.sqrt(apart) / self.sizes) <= _UNSETTLED
        return bool(runs_agree and not is_absent.any() and is_unexplained.mean() <= 2 * _NEGLECTED)

    def unfinished(self) -> Iterator[Fit]:
        """For each path of a right learner, the point that is closest to the tables."""
        variances = self._variances(Hypothesis())
        for path in paths(self.cases):
            lag = path.nearest_errors(self.cases, self.judged, least_progress(self.cases[0]))
            for share in (_PATH_ERROR, 0.0)[: 1 + path.is_smooth]:
                errors, extra = self.right_errors - lag, (share * lag) ** 2
                fit = self._scored(
                    "unfinished", Hypothesis(), errors, variances, MISTAKE_COST, extra
                )
                yield fit._replace(phrases=[path.start])
        if self.cases[0].experiences[0].recent is None:
            for change in UNINFORMED:
                yield from self.fits("unfinished", Mistake("", "", change))
            yield from self._neglectful(variances)
        if self.cases[0].update.epsilon or self.cases[0].update.policy is not None:
            # SARSA whose ε fades, or a critic, has partly the values of its earlier behaviour.
            for is_recent in (False, True):
                change = TargetChange("an earlier policy", partial(on_behaviour, is_recent))
                yield from self.fits("unfinished", Mistake("", "", change))

    def _neglectful(self, variances: Array) -> Iterator[Fit]:
        """A greedy learner stops trying an action when bad luck has made it look poor, so entries
        off its path stay a standard deviation or two below their targets."""
        if self.least_level and self.cases[0].update.per_action:
            deviations = ~self.trusted * np.sqrt(self.runs * self.kept * variances)
            for depth in (1, 2) if deviations.any() else ():
                errors = self.right_errors - depth * deviations
                fit = self._scored("unfinished", Hypothesis(), errors, variances, MISTAKE_COST)
                yield fit._replace(phrases=["bad luck with actions that are now seldom tried"])

    def fits(self, kind: Kind, *mistakes: Mistake[TargetChange]) -> Iterator[Fit]:
        """The best fit of these mistakes, unless they change nothing."""
        guesses = [x.effect.parameter.usual if x.effect.parameter else () for x in mistakes]
        hypothesis = Hypothesis(mistakes, tuple(x[len(x) // 2] if x else 0.0 for x in guesses))
        cost, clause = hypothesis.cost, ""
        if len(self.batches) > 1 and any(mistake.effect.needs_experience for mistake in mistakes):
            if len(mistakes) > 1 or guesses[0]:
                return
            options = [hypothesis._replace(experience=at) for at in range(len(self.batches))]
            hypothesis = min(options, key=lambda x: self._misfit(x) + self._limit_cost(x))
            if limit := self.batches[hypothesis.experience][0].experience.guessed_limit:
                cost, clause = cost + _GUESSED_LIMIT_COST, f" (a time limit of {limit} steps fits)"
        for each, tuned in self._fitted(hypothesis):
            errors = self._errors(each)
            effect = np.abs(errors - self.right_errors)
            if effect.max() < LARGEST_SANE and (effect > 1e-6 * self.sizes).any():
                fit = self._scored(kind, each, errors, self._variances(each), cost)
                # A fitted parameter costs what it gains on one entry: the Occam factor.
                occam = 2 + np.log1p(np.linalg.norm(effect[self.touched] / fit.noise))
                price = tuned * float(occam) + _USUAL_VALUE_COST * (
                    len(list(filter(None, guesses))) - tuned
                )
                phrases = [phrase + clause for phrase in each.phrases(self.batches[0][0])]
                yield fit._replace(cost=cost + max(price, 0), phrases=phrases)

    def _limit_cost(self, hypothesis: Hypothesis) -> float:
        is_guessed = self.batches[hypothesis.experience][0].experience.guessed_limit is not None
        return _GUESSED_LIMIT_COST * is_guessed

    def _misfit(self, hypothesis: Hypothesis) -> float:
        """A quick stand-in for the score, at a fixed noise level."""
        return float(loss(self._errors(hypothesis), self.scale)[self.touched].sum())

    def _fitted(self, hypothesis: Hypothesis) -> Iterator[tuple[Hypothesis, int]]:
        """Fits the parameters by Gauss-Newton steps with iteratively reweighted least squares, and
        then rounds each in turn to a usual value. Also gives the number that are not rounded."""
        effects = [mistake.effect for mistake in hypothesis.mistakes]
        free = {at: x.parameter for at, x in enumerate(effects) if x.parameter is not None}
        if not free:
            yield hypothesis, 0
            return

        def moved(at: int, value: float) -> Hypothesis:
            values = hypothesis.values
            return hypothesis._replace(values=(*values[:at], float(value), *values[at + 1 :]))

        for _ in range(3):
            errors = self._errors(hypothesis)
            nudged = [self._errors(moved(at, hypothesis.values[at] - 1e-4)) for at in free]
            slopes, step = (errors - np.array(nudged)) / 1e-4, np.zeros(len(free))
            weights = self.touched * (0.1 + self.trusted) / (self.scale**2 + np.median(errors**2))
            with suppress(np.linalg.LinAlgError):
                for _ in range(6):
                    step = np.linalg.solve(
                        (slopes * weights) @ slopes.T, -slopes @ (weights * errors)
                    )
                    weights = self.touched / (self.scale**2 + (errors + step @ slopes) ** 2)
            for (at, parameter), change in zip(free.items(), np.nan_to_num(step), strict=True):
                value = hypothesis.values[at] + change
                hypothesis = moved(at, min(max(value, parameter.low), parameter.high))
            if np.abs(step).max() < 1e-3:
                break
        yield hypothesis, (tuned := len(free))
        for at, parameter in free.items():
            if parameter.usual:
                distances = np.abs(np.array(parameter.usual) - hypothesis.values[at])
                hypothesis, tuned = moved(at, parameter.usual[distances.argmin()]), tuned - 1
                yield hypothesis, tuned


def _rate(case: Case) -> Array | float:
    return _ASSUMED_RATE if case.training.rate is None else case.training.rate
