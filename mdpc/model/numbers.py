"""Vectors that are known two ways: as floats with error bounds, and exactly on demand."""

from collections.abc import Callable, Iterable
from functools import cached_property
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
        errors: Array = np.abs(self.values) * self.relative
        if self.absolute is not None:
            errors += self.absolute
        return np.maximum(errors, UNDERFLOW, where=self.values != 0, out=errors)

    def doubtful(self, wanted: Array) -> Array:
        """The wanted places whose sign the floats leave open."""
        if self.absolute is None:
            return np.empty(0, np.intp)
        places = np.flatnonzero(wanted & (self.absolute != 0))
        some = Rounded(self.values[places], self.relative, self.absolute[places])
        return places[~(np.abs(some.values) > some.errors())]


class Numbers:
    """Neither form is computed before it is asked for, so a large model never meets a fraction
    and a small one never meets a float."""

    def __init__(
        self,
        size: int,
        exact_at: Callable[[Array], Array],
        round_all: Callable[[], Rounded],
        is_rational: bool,
    ) -> None:
        self.size, self.exact_at, self.is_rational = size, exact_at, is_rational
        self._round_all = round_all

    @classmethod
    def of(cls, numbers: Iterable[Number]) -> "Numbers":
        exact = objects(map(current_value, numbers))
        return cls(
            len(exact),
            exact.__getitem__,
            lambda: Rounded(np.fromiter(map(to_float, exact), float, len(exact)), EPSILON),
            is_rational=Real not in set(map(type, exact)),
        )

    @classmethod
    def repeated(cls, number: Number, count: int) -> "Numbers":
        return cls.of([number]).take(np.zeros(count, np.uint8))

    @cached_property
    def exact(self) -> Array:
        return self.exact_at(np.arange(self.size))

    @cached_property
    def rounded(self) -> Rounded:
        return self._round_all()

    def rounded_unkept(self) -> Rounded:
        """The floats, for a caller who will let them go. Those of a large model are not kept."""
        is_kept = "rounded" in vars(self) or self.size < _LARGE
        return self.rounded if is_kept else self._round_all()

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
        """Its floats, with those that cancellation has left without a sign rounded afresh."""
        if rounded.absolute is None or not self.is_rational:
            return rounded
        doubtful = rounded.doubtful(np.ones(self.size, bool))
        values, absolute = rounded.values.copy(), rounded.absolute.copy()
        values[doubtful], absolute[doubtful] = list(map(to_float, self.exact_at(doubtful))), 0
        return Rounded(values, max(rounded.relative, EPSILON), absolute)

    def take(self, places: Array) -> "Numbers":
        def round_all() -> Rounded:
            values, relative, absolute = self.rounded_unkept()
            return Rounded(values[places], relative, None if absolute is None else absolute[places])

        return Numbers(
            len(places), lambda at: self.exact_at(places[at]), round_all, self.is_rational
        )

    def followed_by(self, other: "Numbers") -> "Numbers":
        def exact_at(places: Array) -> Array:
            exact, own = np.empty(len(places), object), places < self.size
            exact[own] = self.exact_at(places[own])
            exact[~own] = other.exact_at(places[~own] - self.size)
            return exact

        def round_all() -> Rounded:
            parts = self.rounded_unkept(), other.rounded
            values = np.concatenate([part.values for part in parts])
            if all(part.absolute is None for part in parts):
                return Rounded(values, max(part.relative for part in parts))
            return Rounded(values, 0.0, np.concatenate([part.errors() for part in parts]))

        is_rational = self.is_rational and other.is_rational
        return Numbers(self.size + other.size, exact_at, round_all, is_rational)

    def weighted(self, weights: "Numbers") -> "Numbers":
        """The entrywise product with probabilities."""

        def round_all() -> Rounded:
            (values, relative, absolute), scale = self.rounded, weights.rounded
            product = np.abs(values * scale.values)
            np.maximum(product, SMALLEST_FLOAT, where=values != 0, out=product)
            relative = (relative + scale.relative) * (1 + scale.relative) + 2 * EPSILON
            return Rounded(np.copysign(product, values), relative, absolute)

        return Numbers(
            self.size,
            lambda at: self.exact_at(at) * weights.exact_at(at),
            round_all,
            self.is_rational and weights.is_rational,
        )

    def row_sums(self, first: Array) -> "Numbers":
        def exact_at(rows: Array) -> Array:
            packed, entries = entries_of_rows(first, rows)
            return reduce_rows(np.add, self.exact_at(entries), packed, 0)

        def round_all() -> Rounded:
            values = self.rounded.values
            errors = self.rounded.errors()
            errors += np.abs(values) * (EPSILON * (int(np.diff(first).max(initial=0)) + 1))
            sums = reduce_rows(np.add, values, first, 0)
            return Rounded(sums, 0.0, reduce_rows(np.add, errors, first, 0) * (1 + 1e-6))

        return Numbers(len(first) - 1, exact_at, round_all, self.is_rational)


def objects(items: Iterable[object]) -> Array:
    return np.fromiter(items, object)
