"""Whose values a table claims to hold."""

from collections.abc import Sequence
from typing import NamedTuple

from mdpc.model.dynamics import Policy
from mdpc.model.model import Model
from mdpc.solvers.epsilon_greedy import epsilon_greedy_fixed_point
from mdpc.solvers.solution import Solution
from mdpc.solvers.solve import solve_model


class Goal(NamedTuple):
    """A given policy, or else the one that is ε-greedy for its own values."""

    name: str = "the optimal policy"
    policy: Policy | Sequence[Policy] | None = None
    epsilon: float = 0.0

    @property
    def is_optimal(self) -> bool:
        return self.policy is None and not self.epsilon

    def solve(self, model: Model) -> Solution:
        if self.epsilon:
            return epsilon_greedy_fixed_point(model, self.epsilon)
        return solve_model(model, self.policy)
