"""Finite horizons, by backward induction (Puterman, section 4.5).

In floats, a large model first takes one pass whose rounding is bounded afterwards. If that is too
loose, a lower and an upper bound are carried through every step, and failing that, fractions.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mdpc.base.numbers.parametric import current_value
from mdpc.model.dynamics import Policy
from mdpc.model.model import Model
from mdpc.model.numbers import Numbers
from mdpc.native.kernels import Array
from mdpc.solvers.certify.backups import induct_in_one_pass
from mdpc.solvers.float_model import LARGEST_VALUE, FloatModel, common_sign, largest_magnitude
from mdpc.solvers.request import Request
from mdpc.solvers.vectors import Bounds, Exact, Vector

_FEW_STEPS, _LARGE = 4, 20_000


class StepValues(NamedTuple):
    """The values at a step, and at the one after it."""

    values: Vector
    later: Vector


class BackwardInduction:
    """The values at any step: optimal, of one policy, or of a policy per step."""

    def __init__(
        self, model: Model, policy: Policy | Sequence[Policy] | None, request: Request
    ) -> None:
        assert model.objective.horizon is not None
        self.horizon, self._model, self.request = model.objective.horizon, model, request
        self._discount = current_value(model.objective.discount)
        self._policies = None if policy is None or isinstance(policy, Policy) else policy
        self._dynamics = (
            model.dynamics.under(policy) if isinstance(policy, Policy) else model.dynamics
        )
        self._final = model.final_reward or Numbers.repeated(0, model.state_count)
        self._shared = None
        if self._dynamics.shared and self._dynamics.shared.is_worth_using():
            from mdpc.solvers.shared_rows import SharedOperator

            self._shared = SharedOperator(self._dynamics.shared, self._discount)

    def at(self, step: int) -> StepValues:
        request = self.request
        if request.mode == "numeric":
            if self._fits_floats():
                if found := self._in_one_pass(step):
                    return found
                found = self._from(Bounds.of(self._final), self.horizon, step)
                if self._is_tight(found.values):
                    return found
            if not request.may_fall_back(len(self._dynamics.graph.successor) * self.horizon):
                raise request.out_of_reach()
        values, later = self._from(Exact.of(self._final), self.horizon, step)
        assert isinstance(values, Exact) and isinstance(later, Exact)
        return StepValues(request.present(values), request.present(later))

    def every_step(self) -> list[StepValues]:
        """Steps 0 to horizon - 1, in one pass."""
        steps = [self.at(self.horizon - 1)]
        for step in reversed(range(self.horizon - 1)):
            found = self._from(steps[-1].values, step + 1, step)
            steps.append(found if self._is_tight(found.values) else self.at(step))
        return steps[::-1]

    def _in_one_pass(self, step: int) -> StepValues | None:
        steps = self.horizon - step - 1
        if self._policies or self._shared or steps < _FEW_STEPS:
            return None
        if len(self._dynamics.graph.successor) < _LARGE:
            return None
        model = FloatModel.of(self._dynamics, self._discount)
        values, errors = induct_in_one_pass(model, self._final.rounded, steps, self._sign)
        later = Bounds.around(values, errors).of_sign(self._sign)
        found = self._from(later, step + 1, step)
        # Only both bounds together can prove a value of exactly 0.
        assert isinstance(found.values, Bounds)
        nearest_zero = np.clip(0, found.values.lower, found.values.upper)
        is_paid = self.request.accuracy.at_start(nearest_zero) > 0
        return found if is_paid and self._is_tight(found.values) else None

    def _from(self, values: Vector, known: int, step: int) -> StepValues:
        """The values at `step`, from those at the later step `known`."""
        later = self._back(values, known, min(step + 1, known))
        return StepValues(self._back(later, min(step + 1, known), step), later)

    def _back(self, values: Vector, known: int, step: int) -> Vector:
        if self._policies is None:
            return values.stepped_back(self._dynamics, self._discount, known - step)
        for policy in reversed(self._policies[step:known]):
            values = values.stepped_back(self._dynamics.under(policy), self._discount, 1)
        return values

    def _fits_floats(self) -> bool:
        parts: list[Array] = [self._final.rounded.values]
        if not self._shared:
            parts.append(self._dynamics.reward.rounded.values)
        return all(largest_magnitude(part) * self.horizon < LARGEST_VALUE for part in parts)

    def _is_tight(self, values: Vector) -> bool:
        if isinstance(values, Exact):
            return True
        return self.request.accuracy.is_met_by(values, self._sign)

    @cached_property
    def _sign(self) -> int:
        sign = self._shared.sign if self._shared else common_sign(FloatModel.of(self._dynamics, 1))
        return sign if (sign * self._final.rounded.values >= 0).all() else 0
