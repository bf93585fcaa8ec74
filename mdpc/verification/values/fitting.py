"""Suspects, and the search for the number that a mistake leaves open."""

import math
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

import numpy as np

from mdpc.native.kernels import Array
from mdpc.verification.values.cases import Case
from mdpc.verification.values.learner import Learner

_SECANT_STEPS = 6
# Of a usual number, and of one with one to four digits.
_COST_OF_DIGITS = (1.1, 3.0, 5.0, 7.0, 9.0)


class Suspect(NamedTuple):
    """One form of a mistake. `does` completes "a learner that …", and `cost` is minus the log of
    how likely the form is beforehand. With a `table`, it is that table which fits the learner.
    `digits` is the length of a number that was fitted freely."""

    learner: Learner
    does: str
    cost: float = 0.0
    table: Array | None = None
    digits: int = 0


def dial(
    case: Case,
    make: Callable[[float], Learner],
    does: Callable[[float], str],
    span: tuple[float, float],
    usual: Collection[float] = (),
    cost: float = 0.0,
) -> Iterator[Suspect]:
    """Learners whose mean targets are linear in one number: its usual values that are near the
    best fit, and that fit to a few digits."""
    lengths = dict.fromkeys(usual, 0)
    if not case.is_policy:
        found = _estimates(case, make, span) if case.is_complete else _by_secant(case, make)
        estimates = [min(max(x, span[0]), span[1]) for x in found if math.isfinite(x)]
        for digits in range(1, len(_COST_OF_DIGITS)):
            for estimate in estimates:
                # Close to 1, it is the distance from 1 that has the digits.
                origin = 1 if 0.99 < estimate < 1 else 0
                lengths.setdefault(origin + float(f"{estimate - origin:.{digits}g}"), digits)
    for number, digits in lengths.items():
        if span[0] <= number <= span[1]:
            yield Suspect(make(number), does(number), cost + _COST_OF_DIGITS[digits], None, digits)


def _estimates(
    case: Case, make: Callable[[float], Learner], span: tuple[float, float]
) -> list[float]:
    """By the median over the targets, which shrugs off stray entries, and by least squares over
    the values, which averages away the noise."""
    table, judged, at_zero = case.table, case.judged, make(0.0).step(case.table)
    slope, rest = (make(1.0).step(table) - at_zero) * judged, (table - at_zero) * judged
    moves = np.abs(slope) > 1e-12 * np.abs(slope).max(initial=0)
    if not moves.any():
        return []
    variance = case.learner.target_variance(table)[moves]
    sizes = np.abs(slope[moves]) / np.sqrt(
        variance + 0.01 * variance.mean() + (1e-6 * case.size) ** 2
    )
    ratios = rest[moves] / slope[moves]
    order = np.argsort(ratios)
    median = float(ratios[order[np.searchsorted(np.cumsum(sizes[order]), sizes.sum() / 2)]])
    learner = make(min(max(median, span[0]), span[1])).pinned(case.held, table)
    weights = learner.weights(learner.action_values(table))
    slope, rest = (learner.carried_to_entries(x, weights)[judged] for x in (slope, rest))
    return [median, float(slope @ rest) / (float(slope @ slope) or math.inf)]


def _by_secant(case: Case, make: Callable[[float], Learner]) -> list[float]:
    """For a table without its successors' entries, which has no targets of its own."""
    tried: list[tuple[float, Array]] = []
    numbers = [0.5, 0.9]
    for _ in range(_SECANT_STEPS):
        limit = make(numbers[len(tried)]).limit(case.table)
        if limit is None:
            return []
        tried.append((numbers[len(tried)], (limit - case.table)[case.judged]))
        if len(tried) > 1:
            (before, earlier), (now, errors) = tried[-2:]
            change = errors - earlier
            if not change.any():
                break
            numbers.append(now - (now - before) * float(change @ errors / (change @ change)))
    return numbers[-1:]
