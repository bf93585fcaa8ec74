"""Finds the known mistake, or the two, whose repair makes impossible transitions possible."""

from collections.abc import Iterator

import numpy as np

from mdpc.native.kernels import Array
from mdpc.verification.mistakes import Mistake, known_mistakes
from mdpc.verification.transitions.log import Order, Rows
from mdpc.verification.transitions.matching import Fault, Matcher, Matches
from mdpc.verification.transitions.mistakes import SYMPTOMS, LogChange, RowSample
from mdpc.verification.verdict import Diagnosis

# The budget: rows of each kind, and outcomes listed for one repair.
_MOST_ROWS, _FEWEST_ROWS, _MOST_OUTCOMES = 1000, 12, 100_000
_MOST_FIRST_OF_TWO = 3
_CONVINCING = 4


@np.errstate(all="ignore")
def diagnose(matcher: Matcher, rows: Rows, order: Order, matches: Matches) -> list[Diagnosis]:
    sample = _sample(matcher, rows, order, matches)
    helped = sorted(_helpful(sample), key=lambda found: np.count_nonzero(found[2].fault))
    if helped and not helped[0][2].fault.any():
        (first, diagnosis, repaired), *others = helped
        ties = [
            Diagnosis(other.id, f"Or, fitting just as well: {tie.message}")
            for other, tie, same in others
            if other.id != first.id and all(map(np.array_equal, same.rows, repaired.rows))
        ]
        return [diagnosis, *ties]
    for mistake, diagnosis, repaired in helped[:_MOST_FIRST_OF_TWO]:
        for other, second, twice in _helpful(repaired):
            if other is not mistake and not twice.fault.any():
                return [diagnosis, second]
    counts = np.bincount(matches.fault, minlength=len(Fault))
    kinds = sorted((kind for kind in SYMPTOMS if counts[kind]), key=lambda kind: -counts[kind])
    # Being in a wrong state, or past the end, follows from an earlier wrong step.
    kinds.sort(key=lambda kind: kind in (Fault.STATE, Fault.OVER))
    return [Diagnosis(*SYMPTOMS[kind]) for kind in kinds]


def _helpful(x: RowSample) -> Iterator[tuple[Mistake[LogChange], Diagnosis, RowSample]]:
    """The repairs that mend some rows and break none."""
    for mistake in known_mistakes(LogChange):
        if (repair := mistake.effect.undo(x)) is None:
            continue
        kept = np.flatnonzero(~np.broadcast_to(repair.dropped, x.fault.shape))
        rows = repair.rows.take(kept)
        fault, paid = x.matcher.match(rows)
        was_wrong, is_wrong = x.fault[kept] > 0, fault > 0
        if repair.rows is x.rows:
            helps = np.count_nonzero(was_wrong) < np.count_nonzero(x.fault)
        else:
            pairs = zip(rows, x.rows.take(kept), strict=True)
            changed = np.count_nonzero(~np.all([np.isclose(*pair) for pair in pairs], axis=0))
            # A sweeping change, or one that also discards rows, may mend a row or two by luck.
            least = np.clip(changed / 2, 1 if len(kept) == len(x.fault) else 2, _CONVINCING)
            helps = np.count_nonzero(was_wrong & ~is_wrong) >= least
        if helps and not (is_wrong & ~was_wrong).any():
            before, after = x.before.take(kept), x.after.take(kept)
            repaired = x._replace(rows=rows, fault=fault, paid=paid, before=before, after=after)
            yield mistake, mistake.diagnosis(repair.detail), repaired


def _sample(matcher: Matcher, rows: Rows, order: Order, matches: Matches) -> RowSample:
    """Rows of every fault, rows at the ends of episodes, and rows of any kind."""
    pairs = np.count_nonzero(np.bincount(matcher.pairs(rows).clip(-1) + 1))
    outcomes_each = max(1, matcher.outcomes_listed // int(pairs))
    most = int(np.clip(_MOST_OUTCOMES // outcomes_each // 4, _FEWEST_ROWS, _MOST_ROWS))
    generator = np.random.default_rng(0)

    def some(marked: Array) -> Array:
        places = np.flatnonzero(marked)
        return generator.choice(places, min(most, len(places)), replace=False)

    def neighbours(places: Array) -> Rows:
        found = rows.take(places)
        return found._replace(step=np.where(places < 0, -1, found.step))

    is_rare = rows.reward != np.median(rows.reward[:_MOST_ROWS])
    kinds = [*(matches.fault == kind for kind in Fault), *rows[4:6], rows.step == 0, is_rare]
    # A shift moves a wrong value to a neighbour, where it has to be seen.
    wrong = some(matches.fault > 0)
    around = [wrong, order.before[wrong].clip(0), order.after[wrong].clip(0)]
    at = np.unique(np.concatenate([*around, *map(some, kinds)]))
    return RowSample(
        matcher,
        rows.take(at),
        matches.fault[at],
        matches.paid[at],
        neighbours(order.before[at]),
        neighbours(order.after[at]),
        order.is_chained,
        int(rows.step.max()),
    )
