"""Finite distributions, checked exactly. Nothing is ever normalised."""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import accumulate
from operator import mul
from typing import Any, NamedTuple

from flint import fmpq

from mdpc.base import limits
from mdpc.base.diagnostics import Fault, OverLimit, listing
from mdpc.base.numbers.arithmetic import BY_NAME, exp, poisson_tail, power
from mdpc.base.numbers.derived import Derived, Number, sign
from mdpc.base.numbers.numerals import show, show_exactly
from mdpc.base.numbers.parametric import Parameter, Parametric, current_value, is_always
from mdpc.base.numbers.reals import Real

_remembered = lru_cache(maxsize=1024)
_NUDGE = fmpq(1, 1_000_003)


class Distribution(NamedTuple):
    """Pairs of value and probability. `dormant` ones have probability 0 only at the parameters'
    current values."""

    outcomes: tuple[tuple[Any, Number], ...]
    dormant: tuple[tuple[Any, Number], ...] = ()


def weighted(pairs: Iterable[Sequence[Any]]) -> Distribution:
    """From pairs of value and probability, which must sum to 1 at every setting."""
    pairs = list(pairs)
    distribution = _possible(pairs)
    total = sum(probability for _, probability in pairs)
    if not _is_one(current_value(total)):
        raise _wrong_sum([current_value(probability) for _, probability in pairs])
    if isinstance(total, Parametric) and not _stays_one(total):
        formula = str(total.expression().factor()).replace("**", "^")
        raise Fault(
            f"the probabilities sum to {formula}, which is 1 only at some values of the parameters",
            "they must sum to 1 at all values; `otherwise:` takes what is left",
        )
    return distribution


def _is_one(number: Number) -> bool:
    """An irrational sum is compared far more finely than the floats that will use it."""
    excess = number - 1
    return excess.is_tiny() if isinstance(excess, Real) else bool(excess == 0)


def _stays_one(total: Parametric) -> bool:
    """Where no formula can say, each parameter is nudged. It may be at an end of its interval, so
    one direction that keeps the sum is enough."""
    if (formula := total.formula()) is not None:
        return bool(formula == 1)
    leaves: list[Number] = []
    total.replay(leaves.append, lambda *_: None)
    parameters = [leaf for leaf in leaves if isinstance(leaf, Parameter)]

    def keeps_sum(nudged: Parameter, step: Number) -> bool:
        def value(leaf: Number) -> Number:
            return nudged.value + step if leaf is nudged else current_value(leaf)

        try:
            return _is_one(total.replay(value, lambda name, parts: BY_NAME[name](*parts)))
        except Fault:
            return False

    return all(keeps_sum(x, _NUDGE) or keeps_sum(x, -_NUDGE) for x in parameters)


def _wrong_sum(probabilities: list[Number]) -> Fault:
    total = sum(probabilities)
    shown = show_exactly(total)
    if isinstance(total, Real):
        shown += f" (off by {abs(float(total - 1)):.2g})"
    advice = "nothing is normalised: write 1/3 for a third, or let `otherwise:` take what is left"
    if total == 100:
        advice = "a probability is not a percentage: write 0.8 or 80/100"
    elif any(map(_is_one, accumulate(probabilities))):
        advice = "the first ones sum to 1; to start another branching, put each in `{ … }`"
    terms = listing(map(show, probabilities), most=8)
    return Fault(f"the probabilities sum to {shown}, not 1", f"they are: {terms}", advice)


def branching(*probabilities: Number) -> Distribution:
    return weighted(enumerate(probabilities))


def branching_with_rest(*probabilities: Number) -> Distribution:
    total = sum(probabilities)
    if total > 1:
        raise Fault(f"the probabilities before `otherwise` sum to {show_exactly(total)}, over 1")
    return _possible(enumerate([*probabilities, 1 - total]))


def uniform(items: Sequence[Any]) -> Distribution:
    count = size_of(items)
    if count == 0:
        raise Fault("there is nothing to draw from: this range or list is empty")
    _check_outcomes(count)
    share = fmpq(1, count)
    return Distribution(tuple((item, share) for item in items))


def bernoulli(chance: Number) -> Distribution:
    _check_probability(chance)
    return _possible([(False, 1 - chance), (True, chance)])


@_remembered
def binomial(trials: int, chance: Number) -> Distribution:
    _check_probability(chance)
    _check_count("the number of trials", trials, 0, chance)
    if not isinstance(chance, Derived) and chance != 1:
        # Each from the one before, which spares reducing long fractions.
        odds = fmpq(chance) / (1 - chance)
        ratios = (odds * (trials - k) / (k + 1) for k in range(trials))
        return _possible(enumerate(accumulate(ratios, mul, initial=power(1 - chance, trials))))
    return _possible(
        (k, math.comb(trials, k) * power(chance, k) * power(1 - chance, trials - k))
        for k in range(trials + 1)
    )


@_remembered
def poisson(rate: Number, most: int) -> Distribution:
    if rate < 0:
        raise Fault(f"the rate {show(rate)} is negative")
    _check_count("max", most, 0, rate)
    none = exp(-rate)
    weights = accumulate((rate * fmpq(1, k) for k in range(1, most)), mul, initial=1)
    below = [(k, none * weight) for k, weight in zip(range(most), weights, strict=False)]
    return _possible([*below, (most, poisson_tail(rate, most) if most else 1)])


@_remembered
def geometric(chance: Number, most: int) -> Distribution:
    _check_probability(chance)
    _check_count("max", most, 1, chance)
    below = [(k, chance * power(1 - chance, k - 1)) for k in range(1, most)]
    return _possible([*below, (most, power(1 - chance, most - 1))])


def size_of(items: Sequence[Any]) -> int:
    """`len`, also for a range too long for it."""
    return max(0, items.stop - items.start) if isinstance(items, range) else len(items)


def _possible(pairs: Iterable[Sequence[Any]]) -> Distribution:
    outcomes, dormant = [], []
    for value, probability in pairs:
        direction = sign(probability)
        if direction < 0:
            raise Fault(f"the probability {show_exactly(probability)} is negative")
        if direction > 0:
            outcomes.append((value, probability))
        elif not is_always(probability, 0):
            dormant.append((value, probability))
    return Distribution(tuple(outcomes), tuple(dormant))


def _check_probability(chance: Number) -> None:
    if not 0 <= chance <= 1:
        raise Fault(f"the probability {show_exactly(chance)} is not between 0 and 1")


def _check_count(what: str, count: int, least: int, base: Number) -> None:
    if count < least:
        raise Fault(f"{what} must be at least {least}, but is {count}")
    _check_outcomes(count)
    value = current_value(base)
    bits = count.bit_length() + (0 if isinstance(value, Derived) else fmpq(value).height_bits())
    if count * count * bits > limits.DRAW_BITS:
        message = f"the exact probabilities of {count:,} outcomes are too long to compute"
        raise OverLimit(message, limit="DRAW_BITS")


def _check_outcomes(count: int) -> None:
    if count > limits.OUTCOMES:
        raise OverLimit(
            f"this draw has {count:,} outcomes, over the limit of {limits.OUTCOMES:,}",
            limit="OUTCOMES",
        )
