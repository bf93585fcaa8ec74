"""What is asked of a solver: exact or numeric mode, the accuracy of bounds, and a warm start."""

import math
from typing import Literal, NamedTuple

import numpy as np
from flint import fmpq

from mdpc.base import limits
from mdpc.base.diagnostics import Diagnostic, LimitError, SpecError
from mdpc.base.numbers.parametric import current_value
from mdpc.model.dynamics import Dynamics
from mdpc.model.model import Model
from mdpc.native.kernels import Array
from mdpc.solvers.exact.state_elimination import Budget
from mdpc.solvers.float_model import LARGEST_VALUE, largest_magnitude
from mdpc.solvers.graph.structure import TopologicalOrder
from mdpc.solvers.vectors import Bounds, Exact, Vector

DEFAULT_TOLERANCE = 1e-6
# Bias accuracy means nothing below the range of floats.
_NEGLIGIBLE = 1e-280
# An error is half of a width, and later roundings need a little room.
_SHARE_OF_TOLERANCE = 0.45
_SMALL_STATES, _SMALL_BRANCHES, _SMALL_BACKUPS, _SMALL_BITS = 1_000, 20_000, 200_000, 5_000
_SAMPLE = 16
_BYTES_PER_CHOICE = 20
# Rounds of policy iteration in floats: where exact arithmetic can take over, and where it cannot.
FEW_ROUNDS, MANY_ROUNDS = 100, 2_000

Mode = Literal["exact", "numeric"]

NO_STEPS = "this model has no horizon, so nothing depends on the step"


class Accuracy(NamedTuple):
    """How far apart bounds may be: `tolerance`, as a distance or, if `relative`, as a share of the
    largest |V|.

    Where all rewards have one sign, the bounds on the start value must also be that close relative
    to the start value itself. In the methods, `sign` is that common sign or 0, and `values` and
    `errors` have an entry for each state and a last one for the end.
    """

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
        """The magnitude of the mean over the start distribution."""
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
        """The ratio of the errors to the allowed ones, so that at most 1 is accurate enough."""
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


def is_small(model: Model) -> bool:
    """Whether to solve exactly by default.

    The length of an exact value is estimated as that of one step's probabilities, times the number
    of states or of steps.
    """
    # Counting the branches comes last, since shared rows have to be listed for it.
    is_large = model.state_count > _SMALL_STATES or model.graph.choice_count > _SMALL_BRANCHES
    if is_large or not model.is_rational:
        return False
    branches, steps = len(model.graph.successor), model.objective.horizon
    if branches > _SMALL_BRANCHES or branches * (steps or 1) > _SMALL_BACKUPS:
        return False
    sample = model.dynamics.probability.exact_at(np.arange(0, branches, 1 + branches // _SAMPLE))
    bits = max((fmpq(p).q.bit_length() for p in sample), default=1)
    bits += fmpq(current_value(model.objective.discount)).q.bit_length() - 2
    return bool(bits * (steps or model.state_count) <= _SMALL_BITS)


class WarmStart(NamedTuple):
    """What a caller already has that saves work: values that are thought to be close, which need
    not be right, and the topological order of the model's graph."""

    values: Array | None = None
    topological_order: TopologicalOrder | None = None


COLD_START = WarmStart()


class Request(NamedTuple):
    """The mode and the accuracy of one solve.

    `mode` is tried first. If floats fail and the model is rational, exact arithmetic takes over,
    and its answer is rounded to bounds if `wants_bounds`. Exact work has a budget unless the user
    asked for it, which `is_thrifty` denies. `operations` lowers that budget for work that the
    caller can do without.
    """

    mode: Mode
    wants_bounds: bool
    is_rational: bool
    accuracy: Accuracy
    is_thrifty: bool = False
    operations: float = math.inf

    @classmethod
    def of(cls, model: Model, mode: str | None, tolerance: float, relative: bool) -> "Request":
        check_mode(mode)
        check_tolerance(tolerance)
        if mode == "exact" and not model.is_rational:
            message = "this model has irrational numbers, so it has no exact solution in fractions"
            raise SpecError(Diagnostic(message, notes=("solve it numerically instead",)))
        if mode == "numeric" and _has_infinite_reward(model.dynamics):
            raise _too_large("a reward", model.is_rational)
        is_exact = mode == "exact" or (mode is None and is_small(model))
        start = model.start.graph.successor.astype(np.intp), model.start.probability.rounded.values
        accuracy = Accuracy(tolerance, relative, *start)
        return cls(
            "exact" if is_exact else "numeric", mode == "numeric", model.is_rational, accuracy
        )

    def may_fall_back(self, backups: int) -> bool:
        """Whether exact arithmetic may take over a job that visits so many branches."""
        return self.is_rational and backups <= limits.EXACT_FALLBACK_BRANCHES

    def budget(self) -> Budget:
        is_free = self.mode == "exact" and not self.is_thrifty
        return Budget(
            min(self.operations, math.inf if is_free else limits.EXACT_FALLBACK_OPERATIONS)
        )

    def present(self, values: Exact) -> Vector:
        """Exact values in the form that was asked for."""
        if not self.wants_bounds:
            return values
        if not largest_magnitude(values.floats) < LARGEST_VALUE:
            raise _too_large("a value", self.is_rational)
        return values.enclosed()

    def out_of_reach(self, why: str = "floats cannot hold enough digits for it") -> LimitError:
        tolerance = self.accuracy.tolerance
        advice = "ask for a larger tolerance"
        advice += ", an absolute one if the values are close to 0" * self.accuracy.relative
        advice += ", or for the exact mode" * self.is_rational
        message = f"bounds within {tolerance:g} could not be proved: {why}"
        return LimitError(Diagnostic(message, notes=(advice,)))


def _has_infinite_reward(dynamics: Dynamics) -> bool:
    if dynamics.shared and dynamics.shared.is_worth_using():
        return False
    return bool(np.isinf(dynamics.reward.rounded_unkept().values).any())


def _too_large(what: str, is_rational: bool) -> LimitError:
    advice = "scale the rewards down" + ", or ask for the exact mode" * is_rational
    return LimitError(Diagnostic(f"{what} is too large for floats", notes=(advice,)))


def check_step(model: Model, step: int) -> None:
    horizon = model.horizon
    if horizon is None and step:
        raise SpecError(NO_STEPS)
    if not 0 <= step <= (horizon or 0):
        raise SpecError(f"the step must lie in 0..{horizon}, but is {step}")


def check_stepwise(model: Model) -> None:
    """Refuse to hold something for every choice at every step of a horizon, if that is too much."""
    steps, choices = model.objective.horizon or 1, model.graph.choice_count
    message = f"{steps:,} steps of {choices:,} choices are too many to keep apart"
    if steps > limits.STEPWISE_HORIZON:
        raise LimitError(message, limit="STEPWISE_HORIZON")
    if _BYTES_PER_CHOICE * steps * choices > limits.TABLE_BYTES:
        raise LimitError(message, limit="TABLE_BYTES")


def check_mode(mode: str | None) -> None:
    if mode not in (None, "exact", "numeric"):
        raise SpecError(f'the mode must be "exact" or "numeric", not {mode!r}')


def check_tolerance(tolerance: float) -> None:
    if not 0 < tolerance < math.inf:
        raise SpecError(f"the tolerance must be a positive number, but is {tolerance}")
