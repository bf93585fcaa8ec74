"""Anytime-valid tests of whether transitions occur with the model's probabilities.

How often a pair is tried depends on earlier outcomes, and a log may stop at any time, so tests for
a fixed sample do not hold. Each test here is a nonnegative supermartingale that starts at 1, and
has a fixed share of the false-alarm rate (a Bonferroni split). Its value times its share is an
e-value. By Ville's inequality, under the right dynamics some e-value reaches 1 / rate with
probability at most the rate, for any policy and any sample size.
"""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from mdpc.model.graph import reduce_rows
from mdpc.native.kernels import Array
from mdpc.verification.transitions.matching import Categories

# Of single categories; and of scores, by pair and by action, for outcomes and for noise.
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
    """The result of one test: on one pair, or else on all steps with one action, or else on all
    steps.

    `seen` and `expected` are the means of the `subject` over `steps` steps.
    """

    log_e_value: float
    subject: str
    steps: int
    seen: float
    expected: float
    pair: int | None = None
    action: int | None = None
    is_noise: bool = False


class _Score(NamedTuple):
    """Sums by pair. A step's deviation has mean 0 and lies in [−1, 1]."""

    deviation: Array
    variance: Array
    steps: Array
    seen: Array
    expected: Array


class SequentialTests:
    """A `Listener` that runs the tests, also on the mean of each feature of the next state."""

    def __init__(
        self, action_of_choice: Array, pair_count: int, features: Mapping[str, Array]
    ) -> None:
        self._action_of_choice, self._features = action_of_choice, features
        self._action_count = int(action_of_choice.max(initial=0)) + 1
        self._pair_count = pair_count
        self._local: list[Finding] = []
        self._pooled: dict[tuple[str, bool], Array] = {}
        self._random_visits: list[Array] = []

    def __call__(
        self, pairs: Array, categories: Categories, category: Array, reward: Array
    ) -> None:
        counts = np.bincount(category, minlength=len(categories.probability))
        visits = np.bincount(categories.pair, counts, len(pairs))
        if len(counts) > len(pairs):
            self._random_visits.append(visits[np.diff(categories.first) > 1])
            self._test_categories(pairs, categories, counts, visits)
            for subject, values in self._subjects(categories):
                self._add(subject, False, pairs, _outcome_score(categories, counts, visits, values))
        if categories.is_noisy.any():
            is_noisy = categories.is_noisy[category]
            for subject, score in _noise_scores(categories, category[is_noisy], reward[is_noisy]):
                self._add(subject, True, pairs, score)

    def findings(self, false_alarm_rate: float) -> list[Finding]:
        """The tests that reject the model, the strongest evidence first."""
        found = list(self._local)
        for (subject, is_noise), by_action in self._pooled.items():
            score = _Score(*np.column_stack([by_action, by_action.sum(axis=1)]))
            shares = np.append(np.full(self._action_count, 0.5 / self._action_count), 0.5)
            at, finding = self._best(subject, is_noise, score, np.log(shares))
            found.append(finding._replace(action=at if at < self._action_count else None))
        least = -math.log(false_alarm_rate)
        return sorted((x for x in found if x.log_e_value >= least), key=lambda x: -x.log_e_value)

    def resolution(self, false_alarm_rate: float) -> tuple[int, float] | None:
        """The median visits of a random pair, and the error in a probability of 1/2 they detect."""
        visits = np.concatenate([[], *self._random_visits])
        if not visits.any():
            return None
        count = max(1, int(np.median(visits)))
        needed = math.log(4 * _FAMILIES * self._pair_count * count**0.5 / false_alarm_rate)
        return count, math.sqrt(needed / (2 * count))

    def _subjects(self, categories: Categories) -> Iterator[tuple[str, Array]]:
        yield "reward", categories.reward
        yield "rate of termination", categories.terminates.astype(float)
        yield "chance of what happened", categories.probability
        is_seen = ~categories.terminates | categories.detail.has_final_states
        for name, values in self._features.items():
            yield name, np.where(is_seen, values[categories.successor], 0).astype(float)

    def _test_categories(
        self, pairs: Array, categories: Categories, counts: Array, visits: Array
    ) -> None:
        """The Krichevsky–Trofimov mixture, which is at least the best likelihood over 2√n."""
        tries, chance = (
            np.maximum(visits, 1)[categories.pair],
            categories.probability.clip(_TINY, 1),
        )
        share, others = counts / tries, visits[categories.pair] - counts
        # Near 1 the float has lost the chance of the rest, so it is allowed its rounding.
        rest = 1 - chance + 1e-12
        gain = counts * np.log(np.maximum(share, _TINY) / chance)
        gain += others * np.log(np.maximum(others / tries, _TINY) / rest)
        tests = (
            _FAMILIES * self._pair_count * np.diff(categories.first)[categories.pair].astype(float)
        )
        log_e_value = gain - np.log(2 * np.sqrt(tries) * tests)
        at = int(log_e_value.argmax())
        pair = int(pairs[categories.pair[at]])
        self._local.append(
            Finding(log_e_value[at], "", int(tries[at]), share[at], chance[at], pair)
        )

    def _add(self, subject: str, is_noise: bool, pairs: Array, score: _Score) -> None:
        at, finding = self._best(subject, is_noise, score, -math.log(self._pair_count))
        self._local.append(finding._replace(pair=int(pairs[at])))
        actions = self._action_of_choice[pairs // 2]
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
        log_e_value = gain + log_share - math.log(2 * len(_BETS) * subjects * _FAMILIES)
        at = int(log_e_value.argmax())
        steps = max(1, int(score.steps[at]))
        means = score.seen[at] / steps, score.expected[at] / steps
        return at, Finding(log_e_value[at], subject, steps, *means, is_noise=is_noise)


def _outcome_score(categories: Categories, counts: Array, visits: Array, values: Array) -> _Score:
    def summed(entries: Array) -> Array:
        return reduce_rows(np.add, entries, categories.first, 0)

    # Measured from one of the values, so that equal values deviate by exactly 0.
    offset = values - values[categories.first[:-1]][categories.pair]
    offset -= summed(categories.probability * offset)[categories.pair]
    reach = reduce_rows(np.maximum, np.abs(offset), categories.first, 0)
    varies = reach > 1e-9 * reduce_rows(np.maximum, np.abs(values), categories.first, 0)
    deviation = offset / np.where(varies, reach, np.inf)[categories.pair]
    return _Score(
        summed(counts * deviation),
        visits * summed(categories.probability * deviation**2),
        visits * varies,
        summed(counts * values) * varies,
        visits * summed(categories.probability * values) * varies,
    )


def _noise_scores(
    categories: Categories, category: Array, reward: Array
) -> Iterator[tuple[str, _Score]]:
    """Tests the empirical characteristic function of noisy rewards, at a few frequencies."""
    outcomes, spread = categories.outcomes, categories.outcomes.spread
    offset = outcomes.reward - categories.reward[categories.of_outcome]
    variance = categories.mean(offset**2 + outcomes.noise_variance())
    unit = np.where(variance > 0, np.sqrt(variance), 1)

    def characteristic(frequency: float) -> Array:
        omega = frequency / unit[categories.of_outcome]
        size = np.exp(-((omega * spread[:, 0]) ** 2) / 2)
        size *= np.sinc(omega[:, None] * spread[:, 1:] / (2 * np.pi)).prod(axis=1)
        parts = (categories.mean(size * wave(omega * offset)) for wave in (np.cos, np.sin))
        return np.array(list(parts))[:, category]

    def summed(entries: Array) -> Array:
        return np.bincount(categories.pair[category], entries, len(categories.first) - 1)

    error = reward - categories.reward[category]
    for subject, frequency, is_odd in _NOISE_SCORES:
        wave = (np.sin if is_odd else np.cos)(frequency * error / unit[category])
        mean = characteristic(frequency)[int(is_odd)]
        square = (1 + (-1 if is_odd else 1) * characteristic(2 * frequency)[0]) / 2
        shown = (
            (reward, categories.reward[category])
            if subject == "mean"
            else (error**2, variance[category])
        )
        columns = (
            (wave - mean) / 2,
            np.maximum(square - mean**2, 0) / 4,
            np.ones(len(category)),
            *shown,
        )
        yield subject, _Score(*map(summed, columns))
