"""Learners that were stopped on the way to their limit."""

from collections.abc import Iterator

import numpy as np

from mdpc.native.kernels import Array
from mdpc.verification.values.cases import Case
from mdpc.verification.values.fitting import Suspect
from mdpc.verification.values.learner import Learner
from mdpc.verification.values.symptoms import unearnable
from mdpc.verification.values.time_limits import visit_counts

# Longer strides would blur how much more often some entries are updated, so they come last.
_SPEEDS = np.concatenate([np.geomspace(0.01, 0.5, 40), [0.5] * 300, np.geomspace(0.5, 100, 60)])
_COST = 8


def hurrying(case: Case) -> Iterator[Suspect]:
    """A right learner that started from 0, or from above."""
    firsts = {"0": 0.0}
    if (case.table > case.exact)[case.missed].all() and not unearnable(case):
        top = case.table[case.judged].max(initial=0)
        firsts["an optimistic start"] = top + 2 * case.size
    for name, first in firsts.items():
        for table in stops_on_the_way(case, case.learner, first):
            yield Suspect(case.learner.settling_at(table), name, _COST)


def stops_on_the_way(case: Case, learner: Learner, first: float) -> Iterator[Array]:
    """For each likely pace of the entries, where the learner comes nearest to the table."""
    progress = case.training.progress
    paces = [] if case.is_sample else visit_counts(case)
    paces = [x if learner.per_action else learner.per_state(x) for x in paces]
    for pace in paces + ([progress + 1e-9] if paces and progress is not None else []):
        table, nearest, least = np.full(len(pace), first), case.exact, np.inf
        for speed in _SPEEDS / pace.max():
            table = table - np.expm1(-speed * pace) * (learner.step(table) - table)
            if (distance := np.abs(table - case.table)[case.judged].sum()) < least:
                nearest, least = table, distance
            elif distance > 2 * least:
                break
        yield nearest
