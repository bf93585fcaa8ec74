"""Whose values a table claims to hold, and ever tighter solutions for them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from mdpc.base.diagnostics import LimitError
from mdpc.base.numbers.parametric import current_value
from mdpc.model.dynamics import Policy
from mdpc.model.model import Model
from mdpc.solvers.epsilon_greedy import epsilon_greedy_fixed_point
from mdpc.solvers.request import DEFAULT_TOLERANCE
from mdpc.solvers.solution import Solution
from mdpc.solvers.solve import solve_model
from mdpc.solvers.vectors import Bounds

_TIGHT_TOLERANCES = (1e-12, 1e-9)
_INTERVAL_SWEEPS, _INTERVAL_BACKUPS = 5_000, 200_000_000


class Goal(NamedTuple):
    """A given policy, or else the one that is ε-greedy for its own values."""

    name: str = "the optimal policy"
    policy: Policy | Sequence[Policy] | None = None
    epsilon: float = 0.0

    @property
    def is_optimal(self) -> bool:
        return self.policy is None and not self.epsilon

    def solve(self, model: Model, tolerance: float = DEFAULT_TOLERANCE) -> Solution:
        if self.epsilon:
            return epsilon_greedy_fixed_point(model, self.epsilon, tolerance=tolerance)
        return solve_model(model, self.policy, tolerance=tolerance)

    def solutions(self, model: Model) -> Iterator[Solution]:
        """The default solution, then the tightest in floats, then the exact one if it is cheap."""
        yield (solution := self.solve(model))
        if solution.mode == "exact":
            return
        for tolerance in _TIGHT_TOLERANCES:
            with suppress(LimitError):
                solution = self.solve(model, tolerance)
                break
        yield _interval_iteration(solution)
        if solution.mode == "numeric" and model.is_rational and not self.epsilon:
            with suppress(LimitError):
                if self.policy is None or all(x.weights.is_rational for x in self._policies):
                    yield solve_model(model, self.policy, mode="exact", thrifty=True)

    @property
    def _policies(self) -> Sequence[Policy]:
        return [self.policy] if isinstance(self.policy, Policy) else self.policy or []


def _interval_iteration(solution: Solution) -> Solution:
    """Applies the Bellman operator to both bounds, which keeps them sound (Haddad and Monmege).

    The solver's bounds are relative to the largest value. After these sweeps, a huge penalty
    widens the bounds only of the states that depend on it.
    """
    model, values = solution.model, solution.values
    if not isinstance(values, Bounds) or solution.step is not None or model.objective.is_per_step:
        return solution
    dynamics = model.dynamics.under(solution.evaluated)
    sweeps = min(_INTERVAL_SWEEPS, _INTERVAL_BACKUPS // (len(dynamics.graph.successor) + 1))
    swept = values.stepped_back(dynamics, current_value(model.objective.discount), sweeps)
    bounds = Bounds.between(np.fmax(values.lower, swept.lower), np.fmin(values.upper, swept.upper))
    return Solution(model, bounds, solution.evaluated or (lambda: solution.choices))
