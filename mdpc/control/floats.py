"""The language's operations and distributions in floating point, on numbers and on arrays.

A distribution is a function `(generator, size)` that samples; `size` is None for a single value.
Arrays hold floats only, with 0 and 1 for bools.
"""

import math
import operator
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from typing import TypeAlias

import numpy as np
from flint import fmpq

from mdpc.base.diagnostics import Fault
from mdpc.base.numbers.derived import Derived, Number
from mdpc.base.numbers.numerals import to_float
from mdpc.lang.ir.distributions import Distribution
from mdpc.lang.ir.operations import OPERATIONS, Table, out_of_bounds
from mdpc.native.kernels import Array

# A value of the language, or an array with one for each copy of an environment.
Value: TypeAlias = Number
Sampler: TypeAlias = Callable[[np.random.Generator, int | None], Value]
_ROUNDING = 1e-9


def in_floats(value: Value) -> Value:
    """A constant with its exact numbers rounded, and its distributions as samplers."""
    if isinstance(value, fmpq | Derived):
        return to_float(value)
    if isinstance(value, Distribution):
        return _weighted(in_floats(value.outcomes))
    if isinstance(value, Table):
        return OPERATIONS["table"].python(in_floats(tuple(value.items())), value.spell_key)
    if isinstance(value, frozenset):
        return frozenset(map(in_floats, value))
    return tuple(map(in_floats, value)) if type(value) is tuple else value


def _require(holds: Value, message: str) -> None:
    if holds is not True and not np.all(holds):
        raise Fault(message)


def _weighted(pairs: Iterable[Sequence[Value]]) -> Sampler:
    values, chances = zip(*pairs, strict=True)
    for chance in chances:
        _require(chance >= -_ROUNDING, "a probability is negative")
    *edges, total = accumulate(chances)
    _require(abs(total - 1) <= _ROUNDING, "the probabilities do not sum to 1")

    def sample(generator: np.random.Generator, size: int | None) -> Value:
        drawn = generator.random(size) * total
        if size is None:
            return values[bisect_right(edges, drawn)]
        return np.array(values, float)[sum((drawn >= x for x in edges), np.zeros(size, int))]

    return sample


def _normal(mean: Value, deviation: Value) -> Sampler:
    _require(deviation >= 0, "the standard deviation is negative")
    return lambda generator, size: mean + deviation * generator.standard_normal(size)


def _uniform_real(low: Value, high: Value) -> Sampler:
    _require(low <= high, "the lower end is above the upper one")
    return lambda generator, size: low + (high - low) * generator.random(size)


def _uniform(items: Sequence[Value]) -> Sampler:
    _require(len(items) > 0, "there is nothing to draw from: this range or list is empty")
    return lambda generator, _: items[int(generator.integers(len(items)))]


def _binomial(trials: int, chance: float) -> Sampler:
    return lambda generator, _: int(generator.binomial(trials, chance))


def _poisson(rate: float, most: int) -> Sampler:
    return lambda generator, _: min(int(generator.poisson(rate)), most)


def _geometric(chance: float, most: int) -> Sampler:
    return lambda generator, _: min(int(generator.geometric(chance)), most) if chance else most


def _power(base: Value, exponent: Value) -> Value:
    if isinstance(base, int) and isinstance(exponent, int) and exponent >= 0:
        return OPERATIONS["power"].python(base, exponent)
    return math.pow(base, exponent)


def _normal_cdf(number: float, mean: float = 0, deviation: float = 1) -> float:
    _require(deviation > 0, "the standard deviation must be positive")
    return math.erfc((mean - number) / deviation / math.sqrt(2)) / 2


def _whole(number: float) -> int:
    _require(number == int(number), f"an integer is needed here, but the value is {number}")
    return int(number)


def _normalize(weights: Value) -> Value:
    numbers: list[Value] = list(weights.values() if isinstance(weights, Table) else weights)
    _require(min(numbers) >= 0, "a weight is negative")
    total = sum(numbers)
    shares = tuple(weight / total for weight in numbers)
    if isinstance(weights, Table):
        return OPERATIONS["table"].python(zip(weights, shares, strict=True), weights.spell_key)
    return shares


def _take(items: Sequence[float], places: Value) -> Value:
    places = np.asarray(places, int)
    for wrong in places[(places < 0) | (places >= len(items))][:1]:
        raise Fault(out_of_bounds(wrong, len(items)))
    return np.array(items, float)[places]


def _as_floats(compare: Callable[..., Array]) -> Callable[..., Array]:
    return lambda *operands: compare(*operands) * 1.0


_ELEMENTARY = ("exp", "log", "sqrt", "sin", "cos", "tan", "tanh", "floor", "ceil")
_ON_BOTH: dict[str, Callable[..., Value]] = {
    "normal": _normal,
    "uniform_real": _uniform_real,
    "bernoulli": lambda chance: _weighted([(False, 1 - chance), (True, chance)]),
    "branching": lambda *chances: _weighted(enumerate(chances)),
    "branching_with_rest": lambda *chances: _weighted(enumerate([*chances, 1 - sum(chances)])),
    "abs": abs,
}
ON_NUMBERS: dict[str, Callable[..., Value]] = {
    **{name: operation.python for name, operation in OPERATIONS.items()},
    **{name: getattr(math, name) for name in (*_ELEMENTARY, "atan")},
    **_ON_BOTH,
    "floor_divide": lambda x, y: int(x // y),
    "power": _power,
    "whole": _whole,
    "normal_cdf": _normal_cdf,
    "normalize": _normalize,
    "sum": sum,
    "min": min,
    "max": max,
    "least": min,
    "greatest": max,
    "weighted": _weighted,
    "over_positions": lambda chances: _weighted(enumerate(chances)),
    "uniform": _uniform,
    "binomial": _binomial,
    "poisson": _poisson,
    "geometric": _geometric,
}
# A program that needs any other operation runs on one copy at a time.
ON_ARRAYS: dict[str, Callable[..., Value]] = {
    **{name: getattr(np, name) for name in (*_ELEMENTARY, "add", "subtract", "multiply", "divide")},
    **{x: _as_floats(getattr(operator, x)) for x in ("eq", "ne", "lt", "le", "gt", "ge")},
    **_ON_BOTH,
    "negate": np.negative,
    "floor_divide": np.floor_divide,
    "modulo": np.mod,
    "power": np.power,
    "atan": np.arctan,
    "min": np.minimum,
    "max": np.maximum,
    "not": lambda x: 1.0 - x,
    "index": _take,
}
