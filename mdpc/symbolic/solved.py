"""The result of solving in one cell."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.reals import Infinite
from mdpc.model.dynamics import Policy
from mdpc.model.model import Model
from mdpc.native.kernels import Array
from mdpc.solvers.average.solution import AverageSolution
from mdpc.solvers.solution import Solution
from mdpc.solvers.vectors import Exact
from mdpc.symbolic.forms import Backup, terms_of
from mdpc.symbolic.probes import Probe


class Decisions(NamedTuple):
    """`is_best` and `choices` are as in a Solution; `later` marks the best choices at each later
    step of a horizon."""

    is_best: Array
    choices: Array
    later: tuple[Array, ...] = ()


class Solved:
    """Forms in rewards, by position.

    An evaluated policy has no `decisions`, and only average reward has a `bias`.
    """

    bias: Array

    def __init__(
        self,
        model: Model,
        values: Array,
        decisions: Decisions | None,
        later: Array | None = None,
        notes: Callable[[], list[str]] = list,
    ) -> None:
        self.model, self.values, self.decisions, self.notes = model, values, decisions, notes
        self._later = values if later is None else later

    @cached_property
    def backup(self) -> Backup:
        model = self.model
        return Backup.of(terms_of(model.dynamics, model.objective.discount), self._later)

    @cached_property
    def bias_backup(self) -> Backup:
        return Backup.of(terms_of(self.model.dynamics, 1), self.bias)

    @cached_property
    def owners(self) -> Array:
        return self.model.graph.owners()

    def action_value(self, choice: int) -> Number:
        return self.backup.action_value(choice)

    @cached_property
    def start(self) -> Number:
        """None if episodes may begin both at ∞ and at -∞."""
        starts = self.model.start.graph.successor
        if len({x for x in self.values[starts] if isinstance(x, Infinite)}) > 1:
            return None
        values = np.zeros(len(self.values), object)
        values[starts] = self.values[starts]
        return Backup.of(terms_of(self.model.start, 1), values).action_value(0)

    def as_solution(self, probe: Probe) -> Solution:
        """For asking about, at wherever the probe now is."""
        return _Probed(self, probe)


class _Probed(Solution):
    def __init__(self, solved: Solved, probe: Probe) -> None:
        super().__init__(solved.model, Exact(probe.numbers(solved.values)), self._greedy)
        self._solved, self._probe = solved, probe
        if solved.decisions is not None:
            self.is_best = solved.decisions.is_best

    @cached_property
    def action_values(self) -> Exact:
        choices = range(self.model.graph.choice_count)
        return Exact(self._probe.numbers(map(self._solved.action_value, choices)))


class Gains(Solved):
    """V is the gain, and Q the gain after an action."""

    @cached_property
    def backup(self) -> Backup:
        terms = terms_of(self.model.dynamics, 1)
        return Backup.of(terms._replace(reward=np.zeros_like(terms.reward)), self.values)

    def as_solution(self, probe: Probe) -> Solution:
        gain, bias = Exact(probe.numbers(self.values)), Exact(probe.numbers(self.bias))
        # Calling it evaluated spares a policy, which no question needs.
        return AverageSolution(self.model, gain, Policy.uniform(self.model.graph), lambda: bias)
