"""Chooses the solver for a model's objective.

A new criterion is a subclass of `Objective`, a function from `Problem` to `Solution`, and a line in
`SOLVERS`.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from mdpc.base import limits
from mdpc.base.diagnostics import LimitError, SpecError
from mdpc.base.numbers.parametric import current_value
from mdpc.model.dynamics import Policy
from mdpc.model.model import Model
from mdpc.model.objectives import AverageReward, Discounted, FiniteHorizon, Objective, TotalReward
from mdpc.native.kernels import Array
from mdpc.solvers.infinite_horizon import solve_discounted, solve_total
from mdpc.solvers.request import DEFAULT_TOLERANCE, NO_STEPS, Accuracy, Request, check_step
from mdpc.solvers.solution import HorizonSolution, Solution


class Problem(NamedTuple):
    """What every solver is given. `policy` is the one to evaluate, or None for the optimum."""

    model: Model
    policy: Policy | Sequence[Policy] | None
    request: Request
    step: int
    warm_start: Array | None

    def stationary_policy(self) -> Policy | None:
        """For an objective with no horizon, where a step or a policy per step is refused."""
        if self.step or not (self.policy is None or isinstance(self.policy, Policy)):
            raise SpecError(NO_STEPS)
        return self.policy


def solve_model(
    model: Model,
    policy: Policy | Sequence[Policy] | None = None,
    *,
    mode: str | None = None,
    tolerance: float = DEFAULT_TOLERANCE,
    relative: bool = True,
    step: int = 0,
    hint: Array | None = None,
    thrifty: bool = False,
    operations: float | None = None,
) -> Solution:
    """The optimum or, given a policy (or one per step of a horizon), its value.

    `hint` holds values by position, in rewards, that are thought to be close. With `thrifty`, an
    exact solve raises LimitError where it would take long. `operations` replaces its budget.
    """
    if policy is None:
        model.refuse_hidden_state("an optimum for each state")
    if step and model.states.horizon:
        check_step(model, step)
        whole = solve_model(
            model,
            policy,
            mode=mode,
            tolerance=tolerance,
            relative=relative,
            hint=hint,
            thrifty=thrifty,
        )
        return whole.at_step(step)
    request = Request.of(model, mode, tolerance, relative)._replace(is_thrifty=thrifty)
    if operations is None:
        operations = limits.EXACT_DECISION_OPERATIONS if thrifty else math.inf
    request = request._replace(operations=operations)
    if thrifty and request.mode == "exact":
        backups = model.graph.choice_count * model.objective.stage_count
        if request.may_fall_back(backups):
            backups = len(model.graph.successor) * model.objective.stage_count
        if not request.may_fall_back(backups):
            raise LimitError("the model is too large to solve exactly unless that is asked for")
    policies = [] if policy is None else [policy] if isinstance(policy, Policy) else policy
    if not all(each.weights.is_rational for each in policies):
        if mode == "exact":
            raise SpecError("this policy has irrational weights, so its value is not a fraction")
        request = request._replace(mode="numeric", is_rational=False)
    problem = Problem(model, policy, request, step, hint)
    if mode is None and request.mode == "exact":
        # Nobody asked for fractions, so floats take over once those have used up a small budget.
        brief = request._replace(operations=min(operations, limits.EXACT_DEFAULT_OPERATIONS))
        with suppress(LimitError):
            return _solve(problem._replace(request=brief), mode)
        problem = problem._replace(request=request._replace(mode="numeric"))
    return _solve(problem, mode)


def _solve(problem: Problem, mode: str | None) -> Solution:
    model, policy, request, step, _ = problem
    if model.requirements and policy is None:
        from mdpc.solvers.constrained.solve import solve_constrained

        solution = solve_constrained(model, request, step)
    elif model.objective.temperature != 0:
        from mdpc.solvers.soft.solve import solve_soft

        solution = solve_soft(problem, mode)
    else:
        solution = SOLVERS[type(model.objective)](problem)
    solution.accuracy = Accuracy(*request.accuracy[:2])
    return solution


def solve_again(
    model: Model,
    policy: Policy | Sequence[Policy] | None,
    request: Request,
    hint: Array | None = None,
) -> Solution:
    """As `solve_model`, in the mode and to the accuracy of the request for a related model."""
    mode = "numeric" if request.wants_bounds else request.mode
    tolerance, relative, *_ = request.accuracy
    return solve_model(
        model,
        policy,
        mode=mode,
        tolerance=tolerance,
        relative=relative,
        hint=hint,
        thrifty=request.is_thrifty,
        operations=request.operations,
    )


def _finite_horizon(problem: Problem) -> Solution:
    from mdpc.solvers.finite_horizon import BackwardInduction

    model, policy, request, step, _ = problem
    return HorizonSolution(model, policy, BackwardInduction(model, policy, request), step)


def _average(problem: Problem) -> Solution:
    from mdpc.solvers.average_reward import solve_average

    return solve_average(problem.model, problem.stationary_policy(), problem.request)


def _discounted(problem: Problem) -> Solution:
    model, policy = problem.model, problem.stationary_policy()
    dynamics, discount = model.dynamics.under(policy), current_value(model.objective.discount)
    values, choices = solve_discounted(dynamics, discount, problem.request, problem.warm_start)
    return Solution(model, values, policy or choices)


def _total(problem: Problem) -> Solution:
    from mdpc.solvers.total_reward import CycleNames, TotalRewardReduction

    model, policy = problem.model, problem.stationary_policy()
    reduction = TotalRewardReduction(
        model.dynamics.under(policy), model.objective, CycleNames.of(model, policy)
    )
    reduction.refuse_undefined(model.graph, CycleNames.of(model, None))
    values, choices = solve_total(reduction, problem.request)

    def notes(solution: Solution) -> list[str]:
        # In PRISM, never reaching the target is an outcome like any other.
        may_surprise = policy is None and model.question is None
        kept = reduction.zero_reward_notes(lambda: solution.choices) if may_surprise else []
        return reduction.infinity_notes() + kept

    return Solution(model, values, policy or choices, notes)


# Looked up by exact class, so that a new criterion is never solved as the one that it extends.
SOLVERS: dict[type[Objective], Callable[[Problem], Solution]] = {
    Discounted: _discounted,
    TotalReward: _total,
    FiniteHorizon: _finite_horizon,
    AverageReward: _average,
}
