"""One solver for each objective, on a model whose numbers are rational functions.

Each records only the signs that prove its result, so that cells are as large as they can be.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, reduce
from typing import NamedTuple, Protocol

import numpy as np

from mdpc.base import deadline
from mdpc.base.diagnostics import LimitError, SpecError
from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.reals import Infinite
from mdpc.model.dynamics import Dynamics, Policy
from mdpc.model.graph import first_marked
from mdpc.model.model import Model
from mdpc.model.numbers import Numbers, Rounded, objects
from mdpc.model.objectives import AverageReward, Discounted, FiniteHorizon, Objective, TotalReward
from mdpc.native.kernels import Array
from mdpc.solvers.average_reward import AverageSolution
from mdpc.solvers.bellman_operator import BellmanOperator
from mdpc.solvers.exact.average_reward import bias_optimal_policy
from mdpc.solvers.solution import Solution
from mdpc.solvers.total_reward import CycleNames, TotalRewardReduction
from mdpc.solvers.vectors import Exact
from mdpc.symbolic.parametric_model import Instantiation
from mdpc.symbolic.policy_iteration import (
    DeadlineBudget,
    ParametricPolicyIteration,
    ScaledBackup,
    best_choices,
    terms_of,
)
from mdpc.symbolic.sign_oracle import SignOracle, untraced, untraced_array


class Decisions(NamedTuple):
    """`is_best` (by choice) and `choices` (by state) are as in a Solution. `later` holds `is_best`
    for the later steps of a horizon, last step first."""

    is_best: Array
    choices: Array
    later: tuple[Array, ...] = ()


class CellSolution:
    """The closed forms on one cell, as rewards and by position.

    An evaluated policy has no `decisions`, and only average reward has a `bias`. With a horizon,
    `later` holds the values of the next step.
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
    def backup(self) -> ScaledBackup:
        model = self.model
        return ScaledBackup.of(terms_of(model.dynamics, model.objective.discount), self._later)

    @cached_property
    def bias_backup(self) -> ScaledBackup:
        return ScaledBackup.of(terms_of(self.model.dynamics, 1), self.bias)

    @cached_property
    def owners(self) -> Array:
        return self.model.graph.owners()

    @cached_property
    def start(self) -> Number:
        """The start value, or None if episodes may begin both at ∞ and at -∞."""
        starts = self.model.start.graph.successor
        if len({x for x in self.values[starts] if isinstance(x, Infinite)}) > 1:
            return None
        values = np.zeros(len(self.values), object)
        values[starts] = self.values[starts]
        return ScaledBackup.of(terms_of(self.model.start, 1), values).action_value(0)

    def __getstate__(self) -> dict[str, object]:
        """Pickle closed forms in place of traced numbers, which hold the oracle and its solvers."""
        model, objective = self.model, self.model.objective
        dynamics, start = (
            Dynamics(x.graph, *(Numbers.of(untraced_array(part.exact)) for part in x[1:]))
            for x in (model.dynamics, model.start)
        )
        criterion = type(objective)(untraced(objective.discount), objective.horizon)
        plain = Model(
            model.states, model.actions, model.action_of_choice, dynamics, start, criterion
        )
        kept = {name: x for name, x in vars(self).items() if not name.endswith("backup")}
        return kept | {"model": plain, "notes": self.notes().copy}

    def as_solution(self, oracle: SignOracle) -> Solution:
        """A Solution of traced numbers, on which a claim can be decided for the oracle's cell."""
        return _TracedSolution(self, oracle)


class _TracedSolution(Solution):
    def __init__(self, solution: CellSolution, oracle: SignOracle) -> None:
        super().__init__(solution.model, Exact(oracle.numbers(solution.values)), self._greedy)
        self._solution, self._oracle = solution, oracle
        if solution.decisions is not None:
            self.is_best = solution.decisions.is_best

    @cached_property
    def action_values(self) -> Exact:
        choices = range(self.model.graph.choice_count)
        return Exact(self._oracle.numbers(map(self._solution.backup.action_value, choices)))


class AverageCellSolution(CellSolution):
    """For average reward: V is the gain, and Q the gain after an action."""

    @cached_property
    def backup(self) -> ScaledBackup:
        terms = terms_of(self.model.dynamics, 1)
        return ScaledBackup.of(terms._replace(reward=np.zeros_like(terms.reward)), self.values)

    def as_solution(self, oracle: SignOracle) -> Solution:
        gain, bias = Exact(oracle.numbers(self.values)), Exact(oracle.numbers(self.bias))
        # No claim asks for the policy, so any will do.
        return AverageSolution(self.model, gain, Policy.uniform(self.model.graph), lambda: bias)


class CellSolver(Protocol):
    def solve(self) -> CellSolution:
        """Solves at the oracle's sample point, anywhere in the cell the solver was made on."""


def prepare(instance: Instantiation, oracle: SignOracle, step: int) -> CellSolver:
    """Analyses the model's graph, and returns the solver for its objective.

    If only unreachable states have an undefined total reward, the model is solved without them.
    """
    if instance.reachable is None:
        return _prepare(instance, oracle, step)
    reachable = _prepare(instance.reachable, oracle, step)
    with suppress(SpecError):
        return _WithFallback(_prepare(instance, oracle, step), reachable)
    return reachable


class _WithFallback(NamedTuple):
    extended: CellSolver
    reachable: CellSolver

    def solve(self) -> CellSolution:
        with suppress(SpecError):
            return self.extended.solve()
        return self.reachable.solve()


def _prepare(instance: Instantiation, oracle: SignOracle, step: int) -> CellSolver:
    kind = type(instance.model.objective)
    if kind is FiniteHorizon:
        return _Horizon(instance, oracle, step)
    model, policy, _ = instance
    assert policy is None or isinstance(policy, Policy)
    if kind in (Discounted, TotalReward):
        # The oracle records this comparison, so that the forms say where they stop holding.
        is_total = oracle.sign(1 - untraced(model.objective.discount)) == 0
        kind = TotalReward if is_total else Discounted
    if kind not in _STATIONARY:
        raise LimitError(f"there are no closed forms for the objective {kind.__name__}")
    return _STATIONARY[kind](model, policy, oracle)


class _Discounted:
    def __init__(self, model: Model, policy: Policy | None, oracle: SignOracle) -> None:
        dynamics = model.dynamics.under(policy)
        self._model, self._is_optimum = model, policy is None
        terms = terms_of(dynamics, model.objective.discount)
        self._iteration = ParametricPolicyIteration(terms, oracle, has_improper=False)

    def solve(self) -> CellSolution:
        values, is_best, choices = self._iteration.optimum()
        decisions = Decisions(is_best, choices) if self._is_optimum else None
        return CellSolution(self._model, values, decisions)


class _Total:
    def __init__(self, model: Model, policy: Policy | None, oracle: SignOracle) -> None:
        dynamics = model.dynamics.under(policy)
        self._model, self._is_optimum, self._oracle = model, policy is None, oracle
        names = CycleNames(model.states.name, lambda choice: str(model.action(choice)))
        own = names if policy is None else names._replace(choice=lambda _: None)
        self._reduction = reduction = TotalRewardReduction(
            without_floats(dynamics), model.objective, own
        )
        reduction.refuse_undefined(model.graph, names)
        self._iteration = ParametricPolicyIteration(
            terms_of(reduction.dynamics, 1), oracle, reduction.may_loop
        )

    def solve(self) -> CellSolution:
        reduction, oracle = self._reduction, self._oracle
        reduced, _, policy = self._iteration.optimum()
        values = reduction.lift_values(Exact(reduced)).numbers
        if reduction.breaks_even:
            reduction.refuse_breaking_even(np.array([oracle.sign(x) <= 0 for x in values]))
        if not self._is_optimum:
            return CellSolution(self._model, values, None, notes=reduction.infinity_notes)
        choices = reduction.lift(policy)

        def notes() -> list[str]:
            return reduction.infinity_notes() + reduction.zero_reward_notes(lambda: choices)

        solution = CellSolution(self._model, values, None, notes=notes)
        solution.decisions = Decisions(best_choices(solution.backup, oracle), choices)
        return solution


class _Average:
    def __init__(self, model: Model, policy: Policy | None, oracle: SignOracle) -> None:
        dynamics = model.dynamics.under(policy)
        self._model, self._is_optimum, self._oracle = model, policy is None, oracle
        self._terms = BellmanOperator.exact(dynamics, 1)
        self._policy = dynamics.graph.first_choice[:-1].astype(int)
        self._policy[dynamics.graph.is_terminal()] = -1

    def solve(self) -> CellSolution:
        recorded = list(self._oracle.recorded)
        self._policy = bias_optimal_policy(self._terms, self._policy, DeadlineBudget()).policy
        # Only the last round, which finds nothing better, proves anything.
        self._oracle.recorded = recorded
        gain, bias, policy = bias_optimal_policy(self._terms, self._policy, DeadlineBudget())
        solution = AverageCellSolution(self._model, untraced_array(gain), None)
        solution.bias = untraced_array(bias)
        if self._is_optimum:
            solution.decisions = Decisions(solution.as_solution(self._oracle).is_best, policy)
        return solution


class _Horizon:
    def __init__(self, instance: Instantiation, oracle: SignOracle, step: int) -> None:
        (model, policy, _), self._oracle = instance, oracle
        assert model.objective.horizon is not None
        self._model, self._steps = model, range(step, model.objective.horizon)
        self._is_optimum, self._varies = policy is None, isinstance(policy, list)
        policies = [policy] if policy is None or isinstance(policy, Policy) else policy
        self._terms = [
            terms_of(model.dynamics.under(x), model.objective.discount) for x in policies
        ]

    def solve(self) -> CellSolution:
        model, final = self._model, self._model.final_reward
        values = untraced_array(final.exact) if final else np.zeros(model.state_count, object)
        later = values
        marks = [np.zeros(model.graph.choice_count, bool)] * (not self._steps)
        for step in reversed(self._steps):
            deadline.check()
            terms, later = self._terms[step * self._varies], values
            q, graph = terms.backup(later), terms.graph
            values = objects(self._largest(q[graph.choices(s)]) for s in range(graph.state_count))
            marks.append(np.array([self._oracle.sign(x) == 0 for x in values[graph.owners()] - q]))
            if not self._varies and (values == later).all():
                break
        choices = first_marked(marks[-1], model.graph.first_choice) if self._is_optimum else None
        decisions = None if choices is None else Decisions(marks[-1], choices, tuple(marks[:-1]))
        return CellSolution(model, values, decisions, later)

    def _largest(self, q: Array) -> Number:
        sign = self._oracle.peek_sign
        return reduce(lambda x, y: y if sign(y - x) > 0 else x, q) if len(q) else 0


_STATIONARY: dict[type[Objective], Callable[[Model, Policy | None, SignOracle], CellSolver]] = {
    Discounted: _Discounted,
    TotalReward: _Total,
    AverageReward: _Average,
}


def without_floats(dynamics: Dynamics) -> Dynamics:
    """The same dynamics with infinite error bounds, so that no sign is decided in floats."""

    def unknown(numbers: Numbers) -> Numbers:
        size = numbers.size
        rounded = Rounded(np.zeros(size), 0.0, np.full(size, np.inf))
        return Numbers(size, numbers.exact.__getitem__, rounded, numbers.is_rational)

    return Dynamics(dynamics.graph, unknown(dynamics.probability), unknown(dynamics.reward))
