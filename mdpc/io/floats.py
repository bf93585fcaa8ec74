"""Rational reconstruction: the exact numbers that imported floats stand for.

A float becomes the simplest fraction within four units in its last place (ulps), and each row of
probabilities is scaled to sum to exactly 1. Fractions are computed only where they are asked for.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from flint import fmpq

from mdpc.base.diagnostics import Diagnostic, SpecError
from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.numerals import EPSILON, from_python, show_exactly, simplify
from mdpc.model.graph import entries_of_rows, offsets, reduce_rows
from mdpc.model.numbers import Numbers, Rounded, objects
from mdpc.native.kernels import Array, helper, kernel

_ULPS = 4
# Covers those ulps in a float64, and the roundings in `_round_fractions` for narrower types.
_RELATIVE_ERROR = (_ULPS + 1) * EPSILON
_MOST_INSPECTED = 10_000
_LARGEST_DENOMINATOR = 1 << 256


class ImportedFloats(NamedTuple):
    """Finite numbers as float64, with the machine epsilon of the type that they came in.

    If they came as Python objects, such as Fractions, `exact` holds their exact values.
    """

    values: Array
    epsilon: float = EPSILON
    exact: Array | None = None

    @classmethod
    def of(cls, array: Array) -> "ImportedFloats":
        exact = objects(map(_exact_value, array)) if array.dtype == object else None
        return cls(array.astype(np.float64), epsilon_of(array.dtype), exact)

    def take(self, places: Array) -> "ImportedFloats":
        exact = None if self.exact is None else self.exact[places]
        return ImportedFloats(self.values[places], self.epsilon, exact)

    def exact_at(self, places: Array) -> Array:
        if self.exact is not None:
            return np.asarray(self.exact[places])
        distinct, codes = np.unique(self.values[places], return_inverse=True)
        return objects(simplest_fraction(x, self.epsilon) for x in distinct.tolist())[codes]

    def rounded(self) -> Rounded:
        if self.exact is not None:
            return Numbers.of(self.exact).rounded
        if self.epsilon == EPSILON:
            return Rounded(self.values, _RELATIVE_ERROR)
        # A float32 is too far from its fraction to serve for it in tight bounds.
        nearest = np.empty_like(self.values)
        _round_fractions(
            self.values, np.spacing(np.abs(self.values)) * (self.epsilon / EPSILON), nearest
        )
        return Rounded(nearest, _RELATIVE_ERROR)

    def numbers(self) -> Numbers:
        return Numbers(len(self.values), self.exact_at, self.rounded, is_rational=True)


def epsilon_of(dtype: np.dtype[Any]) -> float:
    return max(float(np.finfo(dtype).eps), EPSILON) if dtype.kind == "f" else EPSILON


def is_negative_residue(values: Array, epsilon: float) -> Array:
    """Which probabilities are below 0 only by rounding, as `1 - 0.8 - 0.2` is."""
    return (values < 0) & (values >= -_ULPS * epsilon)


@helper
def may_be_residue(value: float) -> bool:
    """A quick test that passes every negative entry, and every one of `rounding_residues`."""
    # The last place of a number above the root of EPSILON is at least 2^-78.
    return value <= _ULPS * EPSILON and (value < 0 or value * 2.0**78 == np.floor(value * 2.0**78))


def rounding_residues(first: Array, values: Array, epsilon: float) -> Array:
    """Which entries of these rows of probabilities are what subtracting floats left of an exact 0.

    A positive one, such as `1 - 0.7 - 0.3`, must be told from the chance of a rare event. It counts
    only in float64, beside two or more entries that are not small, and if it is a whole multiple
    of the last place of the smallest of those, as their difference has to be.
    """
    is_residue = is_negative_residue(values, epsilon)
    is_tiny = np.abs(values) <= _ULPS * epsilon
    if epsilon == EPSILON and len(at := np.flatnonzero(is_tiny & (values > 0))):
        rows = np.searchsorted(first, at, side="right") - 1
        smallest = reduce_rows(np.minimum, np.where(is_tiny, 1, values), first, 1)[rows]
        others = np.diff(offsets(~is_tiny)[first])[rows]
        is_multiple = values[at] % np.spacing(smallest) == 0
        is_residue[at] = is_multiple & (others > 1) & (smallest > math.sqrt(EPSILON))
    return is_residue


@lru_cache(maxsize=1 << 12)
def simplest_fraction(value: float, epsilon: float = EPSILON) -> Number:
    """The fraction of least denominator within four ulps. A whole number stays as it is."""
    if value.is_integer():
        return int(value)
    size = Fraction(abs(value))
    slack = min(_ULPS * Fraction(math.ulp(value) * (epsilon / EPSILON)), size / 2)
    low, high = size - slack, size + slack
    top, bottom = _simplest_between(*low.as_integer_ratio(), *high.as_integer_ratio())
    return simplify(fmpq(top if value > 0 else -top, bottom))


class ProbabilityRows(NamedTuple):
    """Distributions: row `i` is `floats[first[i]:first[i + 1]]`, and sums to `sums[i]`."""

    first: Array
    floats: ImportedFloats
    sums: Array

    @classmethod
    def of(cls, first: Array, floats: ImportedFloats) -> "ProbabilityRows":
        return cls(first, floats, reduce_rows(np.add, floats.values, first, 0))

    def unbalanced(self) -> Array:
        """The rows that miss 1 by more than their type's rounding."""
        epsilon = self.floats.epsilon
        if self._largest_miss() <= 2 * _ULPS * epsilon:
            return np.empty(0, np.intp)
        misses = np.abs(self.sums - 1)
        doubtful = np.flatnonzero(~(misses <= 2 * _ULPS * epsilon))
        lengths = self.first[doubtful + 1] - self.first[doubtful]
        allowed = np.minimum((2 * _ULPS + lengths) * epsilon, math.sqrt(epsilon))
        return np.asarray(doubtful[~(misses[doubtful] <= allowed)])

    def _largest_miss(self) -> float:
        return float(np.maximum(self.sums.max(initial=1) - 1, 1 - self.sums.min(initial=1)))

    def probabilities(self, name_of: Callable[[int], str]) -> tuple[Numbers, list[Diagnostic]]:
        """The rows scaled to sum to 1, with a notice if that changes them."""
        if len(wrong := self.unbalanced()):
            raise SpecError(self._sum_error(int(wrong[0]), name_of, len(wrong)))
        numbers = Numbers(len(self.floats.values), self._exact_at, self._rounded, is_rational=True)
        suspects = range(len(self.sums))
        if numbers.size > _MOST_INSPECTED:
            worst = int(np.abs(self.sums - 1).argmax())
            suspects = range(worst, worst + 1)
        scaled = next((row for row in suspects if not self._sums_to_one(row)), None)
        if scaled is None:
            return numbers, []
        message = (
            f"the probabilities of {name_of(scaled)} sum to 1 only up to rounding; "
            "every such row is rescaled to sum to exactly 1"
        )
        return numbers, [Diagnostic(message, severity="note")]

    def _sums_to_one(self, row: int) -> bool:
        (_, epsilon, exact), own = self.floats, slice(self.first[row], self.first[row + 1])
        if exact is not None:
            return bool(exact[own].sum() == 1)
        total = fmpq(0)
        for value in self.floats.values[own].tolist():
            total += simplest_fraction(value, epsilon)
            if total.q > _LARGEST_DENOMINATOR:
                return False
        return bool(total == 1)

    def _sum_error(self, row: int, name_of: Callable[[int], str], count: int) -> Diagnostic:
        total = float(self.sums[row])
        shown = f"{total:.16g}"
        if self.floats.exact is not None:
            shown = show_exactly(self.floats.exact[self.first[row] : self.first[row + 1]].sum())
        notes = [f"{count:,} rows are wrong in this way"] if count > 1 else []
        if abs(total - 1) < 1e-5:
            notes.append("if they were rounded or held as float32, divide each row by its sum")
        message = f"the probabilities of {name_of(row)} sum to {shown}, not 1"
        return Diagnostic(message, notes=tuple(notes))

    def _exact_at(self, places: Array) -> Array:
        owners = np.searchsorted(self.first, places.astype(self.first.dtype), side="right") - 1
        rows, codes = np.unique(owners, return_inverse=True)
        packed, entries = entries_of_rows(self.first, rows)
        fractions = self.floats.exact_at(entries)
        totals = reduce_rows(np.add, fractions, packed, 0)
        exact: Array = fractions[packed[codes] + (places - self.first[owners])]
        scaled = np.flatnonzero((totals != 1)[codes])
        exact[scaled] = exact[scaled] / objects(map(fmpq, totals[codes[scaled]]))
        return exact

    def _rounded(self) -> Rounded:
        values, relative, _ = self.floats.rounded()
        lengths = np.diff(self.first)
        # An entry's own error, that of its row's sum, and the roundings in adding the row up.
        relative = 2 * relative + (int(lengths.max(initial=0)) / 2 + 2) * EPSILON
        if self.floats.epsilon == EPSILON and self.floats.exact is None:
            return Rounded(values, relative + self._largest_miss())
        return Rounded(
            values / np.repeat(reduce_rows(np.add, values, self.first, 0), lengths), relative
        )


def _exact_value(number: float | Fraction | np.generic) -> Number:
    if isinstance(number, float | np.floating):
        return simplest_fraction(float(number), epsilon_of(np.dtype(type(number))))
    return from_python(int(number) if isinstance(number, bool | np.bool_) else number)


@helper
def _simplest_between(a: Any, b: Any, c: Any, d: Any) -> tuple[Any, Any]:
    """The fraction of least denominator from a/b to c/d, by their common continued fraction.

    Remainders of floats are exact, so this works on integers and on floats alike.
    """
    top, bottom, last_top, last_bottom = b // b, b - b, b - b, b // b
    while True:
        whole, low_rest = divmod(a, b)
        high_rest = c - whole * d
        if low_rest == 0 or high_rest >= d:
            # Not `whole +=`: numba 0.68 then reads that value in the lines below, too.
            last = whole + (low_rest != 0)
            return last * top + last_top, last * bottom + last_bottom
        top, last_top = whole * top + last_top, top
        bottom, last_bottom = whole * bottom + last_bottom, bottom
        a, b, c, d = d, high_rest, b, low_rest


@kernel
def _round_fractions(values: Array, units: Array, nearest: Array) -> None:
    for at in range(len(values)):
        size = abs(values[at])
        if size != np.floor(size):
            slack, scale = _ULPS * units[at], 1 / units[at]
            if scale < 2.0**62:  # integers divide much faster
                middle, one = int(size * scale), int(scale)
                top, bottom = _simplest_between(middle - _ULPS, one, middle + _ULPS, one)
                size = top / bottom
            else:
                above, below = _simplest_between(size - slack, 1.0, size + slack, 1.0)
                size = above / below
        nearest[at] = math.copysign(size, values[at])
