"""Vectors of probabilities or rewards: as floats with error bounds, and exactly on demand."""

from collections.abc import Callable, Iterable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from mdpc.base.numbers.derived import Number, sign
from mdpc.base.numbers.numerals import EPSILON, SMALLEST_FLOAT, UNDERFLOW, to_float
from mdpc.base.numbers.parametric import current_value
from mdpc.base.numbers.reals import Real
from mdpc.model.graph import entries_of_rows, reduce_rows
from mdpc.native.kernels import Array

_LARGE = 1_000_000


class Rounded(NamedTuple):
    """Each true number is within `relative * abs(value) + absolute` of its float, up to underflow.

    A number is 0 for certain when its float and its absolute error both are.
    """

    values: Array
    relative: float
    absolute: Array | None = None

    def errors(self) -> Array:
        """A bound on each float's distance from its true number."""
        errors: Array = np.abs(self.values) * self.relative
        if self.absolute is not None:
            errors += self.absolute
        return np.maximum(errors, UNDERFLOW, where=self.values != 0, out=errors)

    def largest_relative_error(self) -> float:
        """With the absolute errors counted in."""
        if self.absolute is None:
            return self.relative
        inexact = np.flatnonzero(self.absolute)
        with np.errstate(all="ignore"):
            ratios = self.absolute[inexact] / np.abs(self.values[inexact])
        return self.relative + float(ratios.max(initial=0))

    def doubtful(self, wanted: Array) -> Array:
        """The indices, among those marked in `wanted`, whose error bound includes 0."""
        if self.absolute is None:
            return np.empty(0, np.intp)
        places = np.flatnonzero(wanted & (self.absolute != 0))
        some = Rounded(self.values[places], self.relative, self.absolute[places])
        return places[~(np.abs(some.values) > some.errors())]


class Numbers:
    """A lazy vector: `exact_at(indices)` gives exact numbers, and `rounded` gives floats.

    Neither form is computed before it is asked for, so a large model never makes a fraction and a
    small one never makes a float. To stay picklable, pass methods or partials and not closures.
    """

    def __init__(
        self,
        size: int,
        exact_at: Callable[[Array], Array],
        rounded: Rounded | Callable[[], Rounded],
        is_rational: bool,
    ) -> None:
        self.size, self.exact_at, self.is_rational = size, exact_at, is_rational
        self._floats = rounded

    @staticmethod
    def of(numbers: Iterable[Number]) -> "Numbers":
        exact = objects(map(current_value, numbers))
        is_rational = Real not in set(map(type, exact))
        return Numbers(len(exact), exact.__getitem__, partial(_round_each, exact), is_rational)

    @staticmethod
    def repeated(number: Number, count: int) -> "Numbers":
        return Numbers.of([number]).take(np.zeros(count, np.uint8))

    @cached_property
    def exact(self) -> Array:
        return self.exact_at(np.arange(self.size))

    @cached_property
    def rounded(self) -> Rounded:
        return self._round_all()

    def rounded_unkept(self) -> Rounded:
        """`rounded`, but not cached if the vector is large, to save memory."""
        is_kept = "rounded" in vars(self) or self.size < _LARGE
        return self.rounded if is_kept else self._round_all()

    def _round_all(self) -> Rounded:
        return self._floats() if callable(self._floats) else self._floats

    def signs(self, wanted: Array) -> Array:
        """The true sign at the wanted places, and 0 elsewhere."""
        if not wanted.any():
            return np.zeros(self.size, np.int8)
        values = self.rounded.values
        signs: Array = ((values > 0).view(np.int8) - (values < 0)) * wanted
        if len(doubtful := self.rounded.doubtful(wanted)):
            signs[doubtful] = [sign(number) for number in self.exact_at(doubtful)]
        return signs

    def sharpened(self, rounded: Rounded) -> Rounded:
        """The given floats, with those of doubtful sign rounded afresh from the exact numbers."""
        if rounded.absolute is None or not self.is_rational:
            return rounded
        doubtful = rounded.doubtful(np.ones(self.size, bool))
        values, absolute = rounded.values.copy(), rounded.absolute.copy()
        values[doubtful], absolute[doubtful] = list(map(to_float, self.exact_at(doubtful))), 0
        return Rounded(values, max(rounded.relative, EPSILON), absolute)

    def take(self, places: Array) -> "Numbers":
        exact_at, rounded = partial(self._taken_at, places), partial(self._taken, places)
        return Numbers(len(places), exact_at, rounded, self.is_rational)

    def _taken_at(self, places: Array, at: Array) -> Array:
        return self.exact_at(places[at])

    def _taken(self, places: Array) -> Rounded:
        values, relative, absolute = self.rounded_unkept()
        return Rounded(values[places], relative, None if absolute is None else absolute[places])

    def followed_by(self, other: "Numbers") -> "Numbers":
        """The concatenation."""
        exact_at, rounded = partial(self._joined_at, other), partial(self._joined, other)
        is_rational = self.is_rational and other.is_rational
        return Numbers(self.size + other.size, exact_at, rounded, is_rational)

    def _joined_at(self, other: "Numbers", places: Array) -> Array:
        exact, own = np.empty(len(places), object), places < self.size
        exact[own] = self.exact_at(places[own])
        exact[~own] = other.exact_at(places[~own] - self.size)
        return exact

    def _joined(self, other: "Numbers") -> Rounded:
        parts = self.rounded_unkept(), other.rounded
        values = np.concatenate([part.values for part in parts])
        if all(part.absolute is None for part in parts):
            return Rounded(values, max(part.relative for part in parts))
        return Rounded(values, 0.0, np.concatenate([part.errors() for part in parts]))

    def weighted(self, weights: "Numbers") -> "Numbers":
        """The entrywise product with probabilities."""
        exact_at, rounded = partial(self._product_at, weights), partial(self._product, weights)
        return Numbers(self.size, exact_at, rounded, self.is_rational and weights.is_rational)

    def _product_at(self, weights: "Numbers", places: Array) -> Array:
        return np.asarray(self.exact_at(places) * weights.exact_at(places))

    def _product(self, weights: "Numbers") -> Rounded:
        (values, relative, absolute), scale = self.rounded, weights.rounded
        product = np.abs(values * scale.values)
        np.maximum(product, SMALLEST_FLOAT, where=values != 0, out=product)
        relative = (relative + scale.relative) * (1 + scale.relative) + 2 * EPSILON
        return Rounded(np.copysign(product, values), relative, absolute)

    def row_sums(self, first: Array) -> "Numbers":
        """The sum of each slice `first[i]:first[i + 1]`."""
        exact_at, rounded = partial(self._sums_at, first), partial(self._sums, first)
        return Numbers(len(first) - 1, exact_at, rounded, self.is_rational)

    def _sums_at(self, first: Array, rows: Array) -> Array:
        packed, entries = entries_of_rows(first, rows)
        return reduce_rows(np.add, self.exact_at(entries), packed, 0)

    def _sums(self, first: Array) -> Rounded:
        values, errors = self.rounded.values, self.rounded.errors()
        errors += np.abs(values) * (EPSILON * (int(np.diff(first).max(initial=0)) + 1))
        sums = reduce_rows(np.add, values, first, 0)
        return Rounded(sums, 0.0, reduce_rows(np.add, errors, first, 0) * (1 + 1e-6))


def _round_each(exact: Array) -> Rounded:
    return Rounded(np.fromiter(map(to_float, exact), float, len(exact)), EPSILON)


def objects(items: Iterable[object]) -> Array:
    return np.fromiter(items, object)
