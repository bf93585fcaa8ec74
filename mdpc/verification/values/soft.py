"""Diagnoses of a table that misses the soft values: entropy left out, or at another weight."""

from contextlib import suppress

import numpy as np

from mdpc.base.diagnostics import MdpcError
from mdpc.base.numbers.numerals import to_float
from mdpc.native.kernels import Array
from mdpc.verification.values.answers import Answer
from mdpc.verification.values.noise import Band
from mdpc.verification.verdict import Diagnosis

_SECANT_STEPS, _SETTLED = 8, 1e-5


def diagnose_temperature(answer: Answer, table: Array, allowance: Band) -> tuple[Diagnosis, ...]:
    """Names the weight α at which every entry would be within its allowance, if there is one.

    Each value grows with α, so the sum of the errors has one root, which the secant method finds.
    """
    own, judged = to_float(answer.model.objective.temperature), answer.judged

    def errors_at(weight: float) -> Array:
        goal = answer.goal._replace(entropy=f"{weight:.9g}")
        exact = Answer(goal.solve(answer.model), goal, answer.per_action, answer.step).exact
        return np.where(judged, table - exact, 0)

    with suppress(MdpcError), np.errstate(all="ignore"):
        if not allowance.excludes(errors := errors_at(0)).any():
            sign = "These are the values without entropy."
            fix = "Bootstrap from α log Σ exp(Q/α), or subtract α log π in the target."
            return (Diagnosis("no-entropy", f"{sign} {fix}"),)
        last, last_sum, weight = 0.0, errors.sum(), own
        for _ in range(_SECANT_STEPS):
            errors = errors_at(weight)
            move = errors.sum() * (weight - last) / (last_sum - errors.sum())
            if not (abs(move) > _SETTLED * weight and 0 < weight + move < np.inf):
                break
            last, last_sum, weight = weight, errors.sum(), weight + move
        # Any one entry fits some weight.
        if np.count_nonzero(errors_at(own) != errors) > 1 and not allowance.excludes(errors).any():
            sign = f"These are the soft values at α = {weight:.4g}, and not at {own:.9g}."
            fix = "Check α, the scale of the rewards, and that the logarithm is the natural one."
            return (Diagnosis("wrong-temperature", f"{sign} {fix}"),)
    return ()
