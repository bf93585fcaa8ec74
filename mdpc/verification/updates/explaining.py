"""Finds the fewest known mistakes that together give a function's results on every batch."""

from collections.abc import Collection, Iterator, Sequence
from itertools import chain, combinations
from typing import NamedTuple

import numpy as np

from mdpc.native.kernels import Array
from mdpc.verification.updates.forms import Form
from mdpc.verification.updates.mistakes import MISTAKES, Mistake
from mdpc.verification.updates.rules import Reading, Rule

MOST_TOGETHER = 2
_MOST_ALLOWED_TOGETHER = 3
_FITTING_ROUNDS, _FITTING_STEP, _FITTED_DIGITS = 12, 1e-6, 5


class Trial(NamedTuple):
    """One batch, and what the user's function made of it."""

    reading: Reading
    result: Array
    tolerance: float

    def misses(self, answer: Array) -> Array:
        """The tolerance is relative to the largest number that took part."""
        sizes = (answer, self.reading.rewards, self.reading.future)
        scale = max(np.abs(column).max() for column in sizes)
        return np.asarray(~(np.abs(self.result - answer) <= self.tolerance * scale))


class Cause(NamedTuple):
    mistake: Mistake
    fitted: float | None = None

    @property
    def message(self) -> str:
        return self.mistake.message.format(self.fitted)


class _Guess(NamedTuple):
    rank: int
    mistake: Mistake
    form: Form | None


def known_mistakes(rule: Rule) -> list[Mistake]:
    return [mistake for mistake in MISTAKES if rule.family in mistake.families]


def explanations(
    rule: Rule, trials: Sequence[Trial], allowed: Collection[str], count: int
) -> Iterator[list[Cause]]:
    """Each fitting set of `count` mistakes that are not allowed, with any that are."""
    forms = [(x, form) for x in known_mistakes(rule) for form in x.forms or [None]]
    guesses = [_Guess(rank, *pair) for rank, pair in enumerate(forms)]
    free = [guess for guess in guesses if guess.mistake.id in allowed]
    others = [guess for guess in guesses if guess.mistake.id not in allowed]
    most = min(len(allowed), _MOST_ALLOWED_TOGETHER + 1 - max(1, count))
    for extra in chain.from_iterable(combinations(free, size) for size in range(most + 1)):
        for chosen in combinations(others, count):
            together = sorted((*extra, *chosen))
            if len({guess.mistake.id for guess in together}) == len(together):
                causes = _causes(rule, trials, together)
                if causes is not None:
                    yield causes


def _causes(rule: Rule, trials: Sequence[Trial], guesses: Sequence[_Guess]) -> list[Cause] | None:
    names = [guess.mistake.fitted for guess in guesses if guess.mistake.fitted]

    def answer(trial: Trial, settings: Array) -> Array:
        reading = trial.reading._replace(**dict(zip(names, settings.tolist(), strict=True)))
        for guess in guesses:
            reading = reading if guess.form is None else guess.form(reading)
        return rule.answer(reading)

    # Gauss-Newton on the first batch; the others then have to agree.
    settings = np.full(len(names), 0.9)
    for _ in range(_FITTING_ROUNDS * bool(names)):
        here = answer(trials[0], settings)
        nudged = [answer(trials[0], settings + _FITTING_STEP * x) for x in np.eye(len(names))]
        slopes = np.stack([(x - here).ravel() / _FITTING_STEP for x in nudged], axis=1)
        step = np.linalg.lstsq(slopes, np.nan_to_num(trials[0].result - here).ravel())[0]
        settings, before = np.nan_to_num(settings + step).clip(0, 2), settings
        if np.abs(settings - before).max() < _FITTING_STEP / 10:
            break
    settings = settings.round(_FITTED_DIGITS)
    if any(trial.misses(answer(trial, settings)).any() for trial in trials):
        return None
    fitted = dict(zip(names, settings.tolist(), strict=True))
    return [Cause(guess.mistake, fitted.get(guess.mistake.fitted or "")) for guess in guesses]
