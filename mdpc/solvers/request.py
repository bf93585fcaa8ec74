"""What is asked of a solver."""

import math
from typing import Literal, NamedTuple

import numpy as np

from mdpc.base import limits
from mdpc.base.diagnostics import Diagnostic, LimitError, SpecError
from mdpc.model.model import Model
from mdpc.solvers.accuracy import Accuracy
from mdpc.solvers.certify.floats import LARGEST_VALUE, largest_magnitude
from mdpc.solvers.effort import is_small
from mdpc.solvers.exact.state_elimination import Budget
from mdpc.solvers.vectors import Exact, Vector

Mode = Literal["exact", "numeric"]

NO_STEPS = "this model has no horizon, so nothing depends on the step"


class Request(NamedTuple):
    """`mode` is the one to try. If floats fail and the model is rational, exact arithmetic is
    tried too, and its answer is given as bounds only if `wants_bounds`. Exact work that nobody
    asked for, or that `is_thrifty`, has a budget."""

    mode: Mode
    wants_bounds: bool
    is_rational: bool
    accuracy: Accuracy
    is_thrifty: bool = False

    @classmethod
    def of(cls, model: Model, mode: str | None, tolerance: float, relative: bool) -> "Request":
        check_mode(mode)
        check_tolerance(tolerance)
        if mode == "exact" and not model.is_rational:
            message = "this model has irrational numbers, so it has no exact solution in fractions"
            raise SpecError(Diagnostic(message, notes=("solve it numerically instead",)))
        if mode == "numeric" and np.isinf(model.dynamics.reward.rounded_unkept().values).any():
            raise _too_large("a reward", model.is_rational)
        is_exact = mode == "exact" or (mode is None and is_small(model))
        start = model.start.graph.successor.astype(np.intp), model.start.probability.rounded.values
        accuracy = Accuracy(tolerance, relative, *start)
        return cls(
            "exact" if is_exact else "numeric", mode == "numeric", model.is_rational, accuracy
        )

    def may_fall_back(self, backups: int) -> bool:
        return self.is_rational and backups <= limits.EXACT_FALLBACK_BRANCHES

    def budget(self) -> Budget:
        is_free = self.mode == "exact" and not self.is_thrifty
        return Budget() if is_free else Budget(limits.EXACT_FALLBACK_OPERATIONS)

    def present(self, values: Exact) -> Vector:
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


def _too_large(what: str, is_rational: bool) -> LimitError:
    advice = "scale the rewards down" + ", or ask for the exact mode" * is_rational
    return LimitError(Diagnostic(f"{what} is too large for floats", notes=(advice,)))


def check_step(model: Model, step: int) -> None:
    horizon = model.objective.horizon
    if horizon is None and step:
        raise SpecError(NO_STEPS)
    if not 0 <= step <= (horizon or 0):
        raise SpecError(f"the step must lie in 0..{horizon}, but is {step}")


def check_mode(mode: str | None) -> None:
    if mode not in (None, "exact", "numeric"):
        raise SpecError(f'the mode must be "exact" or "numeric", not {mode!r}')


def check_tolerance(tolerance: float) -> None:
    if not 0 < tolerance < math.inf:
        raise SpecError(f"the tolerance must be a positive number, but is {tolerance}")
