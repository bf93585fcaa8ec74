"""Finds the mistaken learners whose answer a table matches.

Suspects are ranked by likelihood. The best are solved, and one is named only if its answer takes
away most of the error, and its own noise covers what is left.
"""

from collections.abc import Iterator
from functools import cached_property
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from mdpc.native.kernels import Array
from mdpc.verification.values import bands
from mdpc.verification.values.cases import Case
from mdpc.verification.values.fitting import Suspect
from mdpc.verification.values.lagging import stops_on_the_way
from mdpc.verification.values.likelihood import Fit, fit
from mdpc.verification.values.mistakes import MISTAKES, OTHER_CAUSES, Mistake
from mdpc.verification.values.symptoms import stuck_entries
from mdpc.verification.verdict import Diagnosis

# In units of log likelihood: a lead over the right learner, a tie between mistakes, and deficits
# to the best suspect and to the right learner that rule a mistake out.
_LEAD, _TIE, _OUTDONE, _HOPELESS = 2.0, 4.0, 7.0, 40.0
# A match leaves at most this share of the error, or more with known noise or an overwhelming lead.
_UNEXPLAINED, _UNEXPLAINED_WITH_ONE, _UNEXPLAINED_WITH_BOTH, _OVERWHELMING = 0.6, 0.7, 0.8, 25.0
# What it leaves beyond noise, as a share of the error.
_SLACK = 0.15
# With this lead, a match that leaves this little of the error need not be within noise.
_FAR_AHEAD, _LITTLE = 6.0, 0.25
_OUTLIERS, _EXACT = 0.1, 1e-4
_MOST_SOLVED, _MOST_NAMED = 6, 3
_cost = attrgetter("cost")


class Match(NamedTuple):
    """A `cause` that is no mistake is the text of a note. `lead` is over the right learner."""

    cause: Mistake | str
    fit: Fit
    lead: float
    distance: float
    is_exact: bool


class Matcher:
    def __init__(self, case: Case) -> None:
        self._case, self._stuck = case, stuck_entries(case)
        self._unsolved_right = fit(case, Suspect(case.learner, ""), self._stuck)
        self._right = self._unsolved_right.solved(case)

    def matches(self, least_lead: float | None = None) -> list[Match]:
        """The likeliest first. They need no lead over a right learner that is plainly far off."""
        if least_lead is None:
            is_far_off = 2 * self._case.missed.sum() >= self._case.judged.sum()
            least_lead = -_TIE if is_far_off and self.noise_rate is None else _LEAD
        matches: list[Match] = []
        for cause, fits in self._finalists:
            lead = self._right.cost - fits[0].cost
            if not lead >= least_lead or len(matches) == _MOST_NAMED:
                break
            least_lead = max(least_lead, lead - _OUTDONE)
            forms = self._forms(cause, fits, lead)
            if match := next(filter(None, (self._confirmed(cause, x, lead) for x in forms)), None):
                matches.append(match)
                least_lead = max(least_lead, lead - _TIE)
        return matches

    @cached_property
    def noise_rate(self) -> float | None:
        """A learning rate at which a right learner could be this far off."""
        right = self._right
        for rate in right.rate * np.array([1, 2, 4]):
            if (
                0 < rate <= 1
                and right.limit is not None
                and not self._strays(right, rate, self._case.floor)
            ):
                return float(f"{rate:.1g}")
        return None

    def diagnoses(self, matches: list[Match]) -> tuple[Diagnosis, ...]:
        return tuple(
            Diagnosis(x.cause.id, f"{self._evidence(x, x is matches[0])}. {x.cause.fix}")
            for x in matches
            if isinstance(x.cause, Mistake)
        )

    def _evidence(self, match: Match, is_first: bool) -> str:
        case, count = self._case, np.count_nonzero(self._case.judged)
        claim = f"These are {'the exact' if match.is_exact else 'close to the'} values of"
        claim = claim if is_first else "Almost as likely is"
        claim = f"{claim} a learner that {match.fit.suspect.does}"
        if match.is_exact and case.part is None:
            return claim
        near, far = f"{match.distance:.2g}", f"{self._errors[case.missed].mean():.2g}"
        scope = "The wrong entries"
        if case.part is not None:
            scope = f"Among {count:,} {case.part} entries, and given the rest, the wrong ones"
        return f"{claim}. {scope} average {near} from its answer and {far} from the right one"

    @cached_property
    def _finalists(self) -> list[tuple[Mistake | str, list[Fit]]]:
        """The likeliest causes, each with its likeliest suspects, solved."""
        case, found = self._case, []
        causes: dict[Mistake | str, Any] = {x: x.suspects for x in MISTAKES}
        for cause, suspects in (causes | OTHER_CAUSES).items():
            if isinstance(cause, str) or cause.id not in case.training.cleared:
                fits = (fit(case, suspect, self._stuck) for suspect in suspects(case))
                own = sorted(filter(self._differs, fits), key=_cost)
                plain = [x for x in own[2:] if not x.suspect.digits]
                if own and own[0].cost < self._unsolved_right.cost + _HOPELESS:
                    found.append((cause, own[:2] + plain[:2]))
        found = sorted(found, key=lambda pair: pair[1][0].cost)[:_MOST_SOLVED]
        solved = [
            (cause, sorted((x.solved(case) for x in fits), key=_cost)) for cause, fits in found
        ]
        return sorted(solved, key=lambda pair: pair[1][0].cost)

    def _forms(self, cause: Mistake | str, fits: list[Fit], lead: float) -> Iterator[Fit]:
        """A mistake that fits the targets so well may only be short of its own limit."""
        yield from fits
        best = fits[0]
        if isinstance(cause, Mistake) and lead >= _OVERWHELMING and best.suspect.table is None:
            suspect = best.suspect._replace(does=f"{best.suspect.does}, on its way from 0")
            for table in stops_on_the_way(self._case, best.learner, 0.0):
                learner = best.learner.settling_at(table)
                yield best._replace(suspect=suspect, learner=learner, limit=table)

    def _differs(self, each: Fit) -> bool:
        """Whether the suspect is not simply the right learner."""
        right = self._right
        change = np.abs(each.learner.step(each.table) - right.learner.step(right.table))
        change += np.abs(each.table - right.table)
        return bool(change.max() > 1e-9 * self._case.size or each.stuck.sum() < right.stuck.sum())

    @cached_property
    def _errors(self) -> Array:
        """From the right answer, given the entries that are held or stuck."""
        case, right = self._case, self._right
        limit = case.exact if right.limit is None else right.limit
        return np.asarray(np.abs(case.table - np.where(right.stuck, case.exact, limit)))

    def _confirmed(self, cause: Mistake | str, each: Fit, lead: float) -> Match | None:
        case, errors = self._case, self._errors
        # A suspect that leaves some entries stuck cannot claim the others.
        missed = case.missed & ~(self._stuck if each.stuck.any() else each.stuck)
        if each.limit is None or not (errors > case.floor)[missed].any():
            return None
        # It takes a plain suspect, and some sign of learning, to explain only zeros.
        if not case.table[missed].any() and (
            each.suspect.cost or not case.table[case.judged].any()
        ):
            return None
        gaps, stated = np.abs(each.table - each.limit), case.training.rate
        # One number can always be fitted to one entry.
        digits = each.suspect.digits
        if missed.sum() == 1 and digits and (digits > 2 or (gaps > case.floor)[missed].any()):
            return None
        explained, share = [missed], _UNEXPLAINED_WITH_ONE
        if stated is None and lead < _OVERWHELMING:
            explained, share = [missed, case.judged & ~each.stuck], _UNEXPLAINED
        elif stated is not None and lead >= _OVERWHELMING:
            share = _UNEXPLAINED_WITH_BOTH
        if any(gaps[some].sum() > share * errors[some].sum() for some in explained):
            return None
        # Every mistake that shrinks values takes away most of the error of a table close to 0.
        is_off = missed | (errors > gaps.max()) & case.judged & ~self._stuck
        if gaps[is_off].sum() > share * np.abs(each.table[is_off]).sum() + case.floor[is_off].sum():
            return None
        is_exact = bool((gaps <= _EXACT * case.size)[case.judged].all())
        slack = case.floor + _SLACK * np.sqrt(np.mean(errors[missed] ** 2))
        rate = 2 * each.rate if stated is None else stated
        is_plain = lead >= _FAR_AHEAD and gaps[missed].sum() <= _LITTLE * errors[missed].sum()
        is_plain &= isinstance(cause, Mistake)
        if (
            not (is_exact or is_plain)
            and self._strays(each, rate, slack) > _OUTLIERS * missed.sum()
        ):
            return None
        return Match(cause, each, lead, float(gaps[case.missed].mean()), is_exact)

    def _strays(self, each: Fit, rate: Array | float, slack: Array) -> int:
        assert each.limit is not None
        scatter, errors = bands.scatter(each.learner, each.limit, rate), each.table - each.limit
        below, above = scatter.margins(scatter.quantile(), self._case.run_count)
        is_out = (errors < -below - slack) | (errors > above + slack)
        return int(np.count_nonzero(is_out & self._case.judged))
