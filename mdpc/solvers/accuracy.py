"""How tight the bounds on a numeric answer must be."""

from typing import NamedTuple

import numpy as np

from mdpc.native.kernels import Array
from mdpc.solvers.certify.floats import Floats, largest_magnitude
from mdpc.solvers.vectors import Bounds

DEFAULT_TOLERANCE = 1e-6
# Relative accuracy means nothing below the range of floats.
_NEGLIGIBLE = 1e-280
# An error is half of a width, and later roundings need a little room.
_SHARE_OF_TOLERANCE = 0.45


class Accuracy(NamedTuple):
    """Bounds may be `tolerance` apart: absolutely or, if `relative`, in units of the largest
    value. Where all rewards have one sign, the start value's are also held to its own size."""

    tolerance: float
    relative: bool
    start_states: Array = np.empty(0, int)
    start_weights: Array = np.empty(0)

    def renumbered(self, place: Array, size: int) -> "Accuracy":
        """For a model where state `s` has become `place[s]`. A place past the end is infinite."""
        states = place[self.start_states]
        kept = len(states) if (states <= size).all() else 0
        return self._replace(start_states=states[:kept], start_weights=self.start_weights[:kept])

    def at_start(self, values: Array) -> float:
        # Not `@`: BLAS's threads would spin afterwards, on the cores that ours need.
        return abs(float(np.einsum("i,i", values[self.start_states], self.start_weights)))

    def floor(self, values: Array, sign: int) -> float:
        """The size below which a value needs no relative accuracy."""
        largest = largest_magnitude(values)
        size = self.at_start(values) if self._holds_start(sign) else largest
        return max(size, _NEGLIGIBLE * max(1.0, largest))

    def uniform_error(self, values: Array, sign: int) -> float:
        """The largest error that every value may have."""
        allowed = self.tolerance * _SHARE_OF_TOLERANCE
        return allowed * self.floor(values, sign) if self.relative else allowed

    def excess(self, values: Array, errors: Array, sign: int) -> float:
        """How many times too large the errors are."""
        largest, allowed = largest_magnitude(values), self.tolerance * _SHARE_OF_TOLERANCE
        negligible = _NEGLIGIBLE * max(1.0, largest)
        excess = errors.max() / max(allowed * (largest if self.relative else 1), negligible)
        if self._holds_start(sign):
            at_start = self.at_start(errors) / max(allowed * self.at_start(values), negligible)
            excess = np.maximum(excess, at_start)
        return float(excess)

    def is_met_by(self, bounds: Bounds, sign: int) -> bool:
        errors = np.append((bounds.upper - bounds.lower) / 2, 0)
        return self.excess(np.append(bounds.floats, 0), errors, sign) <= 1

    def _holds_start(self, sign: int) -> bool:
        return self.relative and sign != 0 and len(self.start_states) > 0


def common_sign(model: Floats) -> int:
    """1 if no reward can be negative, -1 if none can be positive, and otherwise 0."""
    errors = model.reward_error if len(model.reward_error) else 0
    if (model.reward >= errors).all():
        return 1
    return -1 if (-model.reward >= errors).all() else 0
