"""Tests whether possible transitions come with the right chances.

How often a pair is tried depends on what came before, and a log may stop at any time, so the usual
tests for a fixed sample do not hold. Each test here is instead a nonnegative supermartingale that
starts at 1, given a share of the false-alarm rate. By Ville's inequality, right dynamics take any
of them past (1 / rate) / share with a chance of at most the rate, under any policy and at any
sample size. A finding's *surprise* is the logarithm of its martingale times its share.
"""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from mdpc.model.graph import reduce_rows
from mdpc.native.kernels import Array
from mdpc.verification.transitions.cells import Cells

# Of single cells; and of scores, by situation and by action, for outcomes and for noise.
_FAMILIES = 5
_BETS = 2.0 ** np.arange(-14, 4)
_NOISE_SCORES = (
    ("mean", 0.5, True),
    ("spread", 1, False),
    ("skew", 2, True),
    ("shape", 2.5, False),
)
_TINY = 1e-300


class Finding(NamedTuple):
    """About one situation, or else all steps with one action, or else all steps.

    `seen` and `expected` are means of the `subject` over `count` steps.
    """

    surprise: float
    subject: str
    count: int  # type: ignore[assignment]
    seen: float
    expected: float
    situation: int | None = None
    action: int | None = None
    is_noise: bool = False


class _Score(NamedTuple):
    """Sums by situation. A step's deviation has mean 0 and lies in [−1, 1]."""

    deviation: Array
    variance: Array
    steps: Array
    seen: Array
    expected: Array


class Tally:
    """Listens to a `Matcher`. `features` gives numbers by successor whose means are tested."""

    def __init__(
        self, action_of_choice: Array, situation_count: int, features: Mapping[str, Array]
    ) -> None:
        self._action_of_choice, self._features = action_of_choice, features
        self._action_count = int(action_of_choice.max(initial=0)) + 1
        self._situation_count = situation_count
        self._local: list[Finding] = []
        self._pooled: dict[tuple[str, bool], Array] = {}
        self._random_visits: list[Array] = []

    def __call__(self, situations: Array, cells: Cells, cell: Array, reward: Array) -> None:
        counts = np.bincount(cell, minlength=len(cells.probability))
        visits = np.bincount(cells.situation, counts, len(situations))
        if len(counts) > len(situations):
            self._random_visits.append(visits[np.diff(cells.first) > 1])
            self._test_cells(situations, cells, counts, visits)
            for subject, values in self._subjects(cells):
                self._add(subject, False, situations, _outcome_score(cells, counts, visits, values))
        if cells.is_noisy.any():
            is_noisy = cells.is_noisy[cell]
            for subject, score in _noise_scores(cells, cell[is_noisy], reward[is_noisy]):
                self._add(subject, True, situations, score)

    def findings(self, false_alarm_rate: float) -> list[Finding]:
        """Those that chance does not explain, the most surprising first."""
        found = list(self._local)
        for (subject, is_noise), by_action in self._pooled.items():
            score = _Score(*np.column_stack([by_action, by_action.sum(axis=1)]))
            shares = np.append(np.full(self._action_count, 0.5 / self._action_count), 0.5)
            at, finding = self._best(subject, is_noise, score, np.log(shares))
            found.append(finding._replace(action=at if at < self._action_count else None))
        least = -math.log(false_alarm_rate)
        return sorted((x for x in found if x.surprise >= least), key=lambda x: -x.surprise)

    def resolution(self, false_alarm_rate: float) -> tuple[int, float] | None:
        """The median visits where chance decides, and how far off a chance of 1/2 then shows."""
        visits = np.concatenate([[], *self._random_visits])
        if not visits.any():
            return None
        count = max(1, int(np.median(visits)))
        needed = math.log(4 * _FAMILIES * self._situation_count * count**0.5 / false_alarm_rate)
        return count, math.sqrt(needed / (2 * count))

    def _subjects(self, cells: Cells) -> Iterator[tuple[str, Array]]:
        yield "reward", cells.reward
        yield "rate of termination", cells.terminates.astype(float)
        yield "chance of what happened", cells.probability
        is_seen = ~cells.terminates | cells.sight.has_final_states
        for name, values in self._features.items():
            yield name, np.where(is_seen, values[cells.successor], 0).astype(float)

    def _test_cells(self, situations: Array, cells: Cells, counts: Array, visits: Array) -> None:
        """The Krichevsky–Trofimov mixture is within a factor of 2√n of the best likelihood."""
        tries, chance = np.maximum(visits, 1)[cells.situation], cells.probability.clip(_TINY, 1)
        share, others = counts / tries, visits[cells.situation] - counts
        # Near 1 the float has lost the chance of the other cells, so it is allowed its rounding.
        rest = 1 - chance + 1e-12
        gain = counts * np.log(np.maximum(share, _TINY) / chance)
        gain += others * np.log(np.maximum(others / tries, _TINY) / rest)
        tests = (
            _FAMILIES * self._situation_count * np.diff(cells.first)[cells.situation].astype(float)
        )
        surprise = gain - np.log(2 * np.sqrt(tries) * tests)
        at = int(surprise.argmax())
        situation = int(situations[cells.situation[at]])
        self._local.append(
            Finding(surprise[at], "", int(tries[at]), share[at], chance[at], situation)
        )

    def _add(self, subject: str, is_noise: bool, situations: Array, score: _Score) -> None:
        at, finding = self._best(subject, is_noise, score, -math.log(self._situation_count))
        self._local.append(finding._replace(situation=int(situations[at])))
        actions = self._action_of_choice[situations // 2]
        sums = np.array([np.bincount(actions, column, self._action_count) for column in score])
        self._pooled[subject, is_noise] = self._pooled.get((subject, is_noise), 0) + sums

    def _best(
        self, subject: str, is_noise: bool, score: _Score, log_share: Array | float
    ) -> tuple[int, Finding]:
        """Bennett's supermartingale exp(λD − (e^λ − 1 − λ)V), for each bet λ and each sign."""
        size = np.abs(score.deviation)
        best_bet = np.log1p(size / np.maximum(score.variance, 1e-100))
        above = np.searchsorted(_BETS, best_bet).clip(1, len(_BETS) - 1)
        bets = _BETS[np.array([above - 1, above])]
        gain = (bets * size - (np.expm1(bets) - bets) * score.variance).max(axis=0)
        subjects = len(_NOISE_SCORES) if is_noise else 3 + len(self._features)
        surprise = gain + log_share - math.log(2 * len(_BETS) * subjects * _FAMILIES)
        at = int(surprise.argmax())
        steps = max(1, int(score.steps[at]))
        means = score.seen[at] / steps, score.expected[at] / steps
        return at, Finding(surprise[at], subject, steps, *means, is_noise=is_noise)


def _outcome_score(cells: Cells, counts: Array, visits: Array, values: Array) -> _Score:
    def summed(entries: Array) -> Array:
        return reduce_rows(np.add, entries, cells.first, 0)

    # Measured from one of the values, so that equal values deviate by exactly 0.
    offset = values - values[cells.first[:-1]][cells.situation]
    offset -= summed(cells.probability * offset)[cells.situation]
    reach = reduce_rows(np.maximum, np.abs(offset), cells.first, 0)
    varies = reach > 1e-9 * reduce_rows(np.maximum, np.abs(values), cells.first, 0)
    deviation = offset / np.where(varies, reach, np.inf)[cells.situation]
    return _Score(
        summed(counts * deviation),
        visits * summed(cells.probability * deviation**2),
        visits * varies,
        summed(counts * values) * varies,
        visits * summed(cells.probability * values) * varies,
    )


def _noise_scores(cells: Cells, cell: Array, reward: Array) -> Iterator[tuple[str, _Score]]:
    """Sines and cosines of the reward, whose means are known for any sum of the noises."""
    outcomes, spread = cells.outcomes, cells.outcomes.spread
    offset = outcomes.reward - cells.reward[cells.of_outcome]
    variance = cells.mean(offset**2 + outcomes.noise_variance())
    unit = np.where(variance > 0, np.sqrt(variance), 1)

    def characteristic(frequency: float) -> Array:
        omega = frequency / unit[cells.of_outcome]
        size = np.exp(-((omega * spread[:, 0]) ** 2) / 2)
        size *= np.sinc(omega[:, None] * spread[:, 1:] / (2 * np.pi)).prod(axis=1)
        parts = (cells.mean(size * wave(omega * offset)) for wave in (np.cos, np.sin))
        return np.array(list(parts))[:, cell]

    def summed(entries: Array) -> Array:
        return np.bincount(cells.situation[cell], entries, len(cells.first) - 1)

    error = reward - cells.reward[cell]
    for subject, frequency, is_odd in _NOISE_SCORES:
        wave = (np.sin if is_odd else np.cos)(frequency * error / unit[cell])
        mean = characteristic(frequency)[int(is_odd)]
        square = (1 + (-1 if is_odd else 1) * characteristic(2 * frequency)[0]) / 2
        shown = (reward, cells.reward[cell]) if subject == "mean" else (error**2, variance[cell])
        columns = (
            (wave - mean) / 2,
            np.maximum(square - mean**2, 0) / 4,
            np.ones(len(cell)),
            *shown,
        )
        yield subject, _Score(*map(summed, columns))
