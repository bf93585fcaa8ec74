"""The finite distributions that a spec can draw from. Sums are checked, and never normalised.

To add one, write a function that returns its `Distribution`, and give it a line in `DISTRIBUTIONS`.
The checker and both explorers take it from there.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from functools import lru_cache
from itertools import accumulate
from operator import mul
from typing import Any, Literal, NamedTuple

from flint import fmpq

from mdpc.base import limits
from mdpc.base.diagnostics import Fault, OverLimit, listing
from mdpc.base.numbers.arithmetic import BY_NAME, exp, poisson_tail, power
from mdpc.base.numbers.derived import Derived, Number, sign
from mdpc.base.numbers.numerals import brief, is_long, show, show_exactly
from mdpc.base.numbers.parametric import Parameter, Parametric, current_value, is_always
from mdpc.base.numbers.reals import Real

_cached = lru_cache(maxsize=1024)
_PERTURBATION = fmpq(1, 1_000_003)


class Distribution(NamedTuple):
    """Pairs of value and probability. `dormant` ones have probability 0 only at the parameters'
    current values."""

    outcomes: tuple[tuple[Any, Number], ...]
    dormant: tuple[tuple[Any, Number], ...] = ()


def weighted(pairs: Iterable[Sequence[Any]]) -> Distribution:
    """From pairs of value and probability, which must sum to 1 at every setting."""
    pairs = list(pairs)
    distribution = _with_support(pairs)
    total = sum(probability for _, probability in pairs)
    if not is_one(current_value(total)):
        raise _wrong_sum([current_value(probability) for _, probability in pairs])
    if isinstance(total, Parametric) and not _is_identically_one(total):
        factored = total.expression().factor()
        long = (x for x in factored.atoms() if x.is_Rational and is_long(Fraction(x.p, x.q)))
        formula = str(factored.xreplace({x: x.evalf(6) for x in long})).replace("**", "^")
        raise Fault(
            f"the probabilities sum to {formula}, which is 1 only at some values of the parameters",
            "they must sum to 1 at all values; `otherwise:` takes what is left",
        )
    return distribution


def is_one(number: Number) -> bool:
    """An irrational sum counts as 1 if its error bound is far below float precision."""
    excess = number - 1
    return excess.is_tiny() if isinstance(excess, Real) else bool(excess == 0)


def _is_identically_one(total: Parametric) -> bool:
    """Decided by the sum's rational function if it has one, and otherwise tested by perturbing each
    parameter. A parameter may be at an end of its interval, so one direction is enough."""
    if (formula := total.formula()) is not None:
        return bool(formula == 1)
    leaves: list[Number] = []
    total.replay(leaves.append, lambda *_: None)
    parameters = [leaf for leaf in leaves if isinstance(leaf, Parameter)]

    def keeps_sum(moved: Parameter, step: Number) -> bool:
        def value(leaf: Number) -> Number:
            return moved.value + step if leaf is moved else current_value(leaf)

        try:
            return is_one(total.replay(value, lambda name, parts: BY_NAME[name](*parts)))
        except Fault:
            return False

    return all(keeps_sum(x, _PERTURBATION) or keeps_sum(x, -_PERTURBATION) for x in parameters)


def _wrong_sum(probabilities: list[Number]) -> Fault:
    total = sum(probabilities)
    shown = show_exactly(total)
    if isinstance(total, Real):
        shown += f" (off by {abs(float(total - 1)):.2g})"
    advice = "nothing is normalised: write 1/3 for a third, or let `otherwise:` take what is left"
    if total == 100:
        advice = "a probability is not a percentage: write 0.8 or 80/100"
    elif any(map(is_one, accumulate(probabilities))):
        advice = "the first ones sum to 1; to start another branching, put each in `{ … }`"
    terms = listing(map(show, probabilities), most=8)
    return Fault(f"the probabilities sum to {shown}, not 1", f"they are: {terms}", advice)


def over_positions(probabilities: Sequence[Number]) -> Distribution:
    """A list of probabilities as the distribution of a position in it."""
    try:
        return weighted((at, x) for at, x in enumerate(probabilities) if type(x) is not int or x)
    except Fault as fault:
        advice = (
            "a list gives the probability of each position, from 0; `normalize(…)` scales weights, "
            "and `uniform(…)` draws one of the items"
        )
        raise Fault(str(fault), *fault.notes[:1], advice) from None


def branching(*probabilities: Number) -> Distribution:
    return weighted(enumerate(probabilities))


def branching_with_rest(*probabilities: Number) -> Distribution:
    total = sum(probabilities)
    if total > 1:
        raise Fault(f"the probabilities before `otherwise` sum to {show_exactly(total)}, over 1")
    return _with_support(enumerate([*probabilities, 1 - total]))


def uniform(items: Sequence[Any]) -> Distribution:
    count = size_of(items)
    if count == 0:
        raise Fault("there is nothing to draw from: this range or list is empty")
    _check_outcomes(count)
    share = fmpq(1, count)
    return Distribution(tuple((item, share) for item in items))


def bernoulli(chance: Number) -> Distribution:
    _check_probability(chance)
    return _with_support([(False, 1 - chance), (True, chance)])


@_cached
def binomial(trials: int, chance: Number) -> Distribution:
    _check_probability(chance)
    _check_count("the number of trials", trials, 0, chance)
    if not isinstance(chance, Derived) and chance != 1:
        # By the ratio of consecutive terms, which avoids reducing long fractions.
        odds = fmpq(chance) / (1 - chance)
        ratios = (odds * (trials - k) / (k + 1) for k in range(trials))
        return _with_support(enumerate(accumulate(ratios, mul, initial=power(1 - chance, trials))))
    return _with_support(
        (k, math.comb(trials, k) * power(chance, k) * power(1 - chance, trials - k))
        for k in range(trials + 1)
    )


@_cached
def poisson(rate: Number, most: int) -> Distribution:
    if rate < 0:
        raise Fault(f"the rate {show(rate)} is negative")
    _check_count("max", most, 0, rate)
    none = exp(-rate)
    weights = accumulate((rate * fmpq(1, k) for k in range(1, most)), mul, initial=1)
    below = [(k, none * weight) for k, weight in zip(range(most), weights, strict=False)]
    return _with_support([*below, (most, poisson_tail(rate, most) if most else 1)])


@_cached
def geometric(chance: Number, most: int) -> Distribution:
    _check_probability(chance)
    _check_count("max", most, 1, chance)
    below = [(k, chance * power(1 - chance, k - 1)) for k in range(1, most)]
    return _with_support([*below, (most, power(1 - chance, most - 1))])


class NamedDistribution(NamedTuple):
    """Its function, its parameters with their types, and the type drawn.

    A parameter called `max` truncates an infinite support: the whole tail falls on that value.
    """

    distribution: Callable[..., Distribution]
    parameters: dict[str, Literal["number", "integer"]]
    draws: Literal["bool", "integer", "number"]


DISTRIBUTIONS = {
    "bernoulli": NamedDistribution(bernoulli, {"p": "number"}, "bool"),
    "binomial": NamedDistribution(binomial, {"n": "integer", "p": "number"}, "integer"),
    "poisson": NamedDistribution(poisson, {"rate": "number", "max": "integer"}, "integer"),
    "geometric": NamedDistribution(geometric, {"p": "number", "max": "integer"}, "integer"),
}
# Only a reward may follow these, since solving needs no more than its mean.
CONTINUOUS = {"normal": ("mean", "sd"), "uniform_real": ("a", "b")}


def size_of(items: Sequence[Any]) -> int:
    """`len`, also for a range too long for it."""
    return max(0, items.stop - items.start) if isinstance(items, range) else len(items)


def _with_support(pairs: Iterable[Sequence[Any]]) -> Distribution:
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
        raise Fault(f"{what} must be at least {least}, but is {brief(count)}")
    _check_outcomes(count)
    value = current_value(base)
    bits = count.bit_length() + (0 if isinstance(value, Derived) else fmpq(value).height_bits())
    if count * count * bits > limits.DRAW_BITS:
        message = f"the exact probabilities of {count:,} outcomes are too long to compute"
        raise OverLimit(message, limit="DRAW_BITS")


def _check_outcomes(count: int) -> None:
    if count > limits.OUTCOMES:
        raise OverLimit(
            f"this draw has {brief(count, ',')} outcomes, over the limit of {limits.OUTCOMES:,}",
            limit="OUTCOMES",
        )
