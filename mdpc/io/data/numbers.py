"""The exact numbers that floats in a constant stand for, as `from_arrays` reads them.

A float is the simplest fraction within rounding of it, and a row that misses 1 only by rounding is
rescaled. A long row of unrelated fractions has a common denominator of thousands of digits, so in
a large array such a row takes its floats at their binary values, which are as close.
"""

from collections.abc import Sequence

import numpy as np
from flint import fmpq

from mdpc.base.diagnostics import SpecError
from mdpc.base.numbers.arithmetic import add_up
from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.numerals import EPSILON, simplify
from mdpc.io.floats import ImportedFloats, ProbabilityRows, rounding_residues, simplest_fraction
from mdpc.native.kernels import Array

RESCALED = "probabilities here sum to 1 only up to rounding, and are rescaled to sum to exactly 1"
_SMALL_ARRAY, _LONGEST_SUM = 1000, 256


class FloatRows:
    """Reads the rows of a constant with `size` numbers in all. `notes` says if any is rescaled."""

    def __init__(self, size: int) -> None:
        self._is_large = size > _SMALL_ARRAY
        self.notes: tuple[str, ...] = ()

    def exact(self, floats: Array, epsilon: float) -> tuple[Number, ...]:
        """One row, from floats whose type has this machine epsilon."""
        for value in floats[~np.isfinite(floats)][:1]:
            raise SpecError(f"the data holds {value}, and a constant needs finite numbers")
        return self.rescaled(self._fractions(floats.tolist(), epsilon), floats, epsilon)

    def rescaled(
        self, numbers: Sequence[Number] | Array, floats: Array, epsilon: float = EPSILON
    ) -> tuple[Number, ...]:
        """The numbers, scaled to sum to 1 if their floats are a distribution but for rounding."""
        if len(floats) < 2 or floats.max() > 2 or floats.min() < -1 or abs(floats.sum() - 1) > 1e-2:
            return tuple(numbers)
        first, total = np.array([0, len(floats)]), add_up(numbers)
        if total == 1 and floats.min() >= 0:
            return tuple(numbers)
        is_residue = rounding_residues(first, floats, epsilon)
        kept = ProbabilityRows.of(first, ImportedFloats(floats * ~is_residue, epsilon))
        if kept.floats.values.min() < 0 or len(kept.unbalanced()):
            return tuple(numbers)
        if is_residue.any():
            numbers = [0 if gone else x for x, gone in zip(numbers, is_residue, strict=True)]
            total = add_up(numbers)
        if total != 1:
            self.notes = (RESCALED,)
        factor = 1 / fmpq(total)
        return tuple([x and simplify(x * factor) for x in numbers])

    def _fractions(self, floats: list[float], epsilon: float) -> list[Number]:
        fractions, common = [], fmpq(0)
        for value in floats:
            fractions.append(fraction := simplest_fraction(value, epsilon) if value else 0)
            if fraction and self._is_large:
                common += fraction
                if common.q.bit_length() > _LONGEST_SUM:
                    return [_binary(x, epsilon) for x in floats]
        return fractions


def _binary(value: float, epsilon: float) -> Number:
    """A short decimal, such as a price, still counts as that decimal."""
    if value.is_integer():
        return int(value)
    if epsilon == EPSILON and abs(value) < 1e8 and round(value * 1e6) / 1e6 == value:
        return fmpq(round(value * 1e6), 10**6)
    return fmpq(*value.as_integer_ratio())
