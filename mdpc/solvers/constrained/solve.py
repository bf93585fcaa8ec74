"""The optimum of a model under its requirements, and whether they can be met at all.

These functions know no language: they take any Model with `measures` and `requirements`. All but
`is_achievable` raise InfeasibleError if no policy meets the requirements.
"""

import numpy as np

from mdpc.base.diagnostics import Diagnostic, InfeasibleError, LimitError
from mdpc.base.numbers.numerals import show, to_float
from mdpc.base.numbers.reals import Infinite
from mdpc.model.model import Model
from mdpc.solvers.constrained.column_generation import ColumnGeneration, Mixture, search
from mdpc.solvers.constrained.markov_policy import markov_policies
from mdpc.solvers.constrained.scalarization import ends_of
from mdpc.solvers.measures import measure_total
from mdpc.solvers.request import Request, check_step
from mdpc.solvers.solution import Solution
from mdpc.solvers.solve import solve_again
from mdpc.solvers.vectors import Bounds, Exact, Vector


def is_achievable(model: Model, request: Request) -> bool:
    """Whether some policy, which may have memory, meets all the requirements."""
    try:
        return search(model, request, lambda _: True)
    except InfeasibleError:
        return False


def constrained_value(model: Model, request: Request) -> Vector:
    """The best start value over all policies, even those with memory: one entry, in rewards."""

    def value(generation: ColumnGeneration) -> Vector:
        optimum = generation.maximize(generation.reward)
        return generation.vector(optimum.lower, optimum.upper)

    return search(model, request, value)


def solve_constrained(model: Model, request: Request, step: int = 0) -> Solution:
    """The values of an optimal Markov policy, which may be random, with the shadow prices.

    In numeric mode the policy is proved to meet the requirements, and the bounds on the start value
    hold both its value and the optimum. Raises LimitError if the optimum needs memory.
    """
    check_step(model, step)
    return search(model, request, _solution).at_step(step)


def _solution(generation: ColumnGeneration) -> Solution:
    optimum, solver = generation.maximize(generation.reward), generation.solver
    candidates = markov_policies(solver, optimum)
    evaluated = (solve_again(solver.given, policy, solver.request) for policy in candidates)
    solution = next((x for x in evaluated if _attains(x, optimum, generation)), None)
    if solution is None:
        raise _not_attained(optimum, generation)
    if not generation.is_exact:
        _include_the_optimum(solution, optimum, generation)
    elif generation.request.wants_bounds:
        solution = solve_again(solver.given, solution.as_policy(), generation.request)
    prices: dict[str, Vector] = {}
    for requirement, price in zip(
        solver.given.requirements, generation.prices(optimum), strict=True
    ):
        # Of an upper and a lower bound on one measure, easing at most one is worth anything.
        other = prices.setdefault(requirement.measure, price)
        if other is not price:
            prices[requirement.measure] = _larger(other, price)
    solution.price_vectors = prices
    return solution


def _attains(solution: Solution, optimum: Mixture, generation: ColumnGeneration) -> bool:
    totals: dict[str, Vector] = {}
    for _, _, bound, requirement in generation.constraints:
        name = requirement.measure
        totals[name] = total = totals.get(name) or measure_total(solution, name)
        signed = total if requirement.sign > 0 else -total
        if _is_infinite(signed) or ends_of(signed)[0] < bound:
            return False
    solution.known_totals = totals
    if _is_infinite(solution.start):
        return False
    loss = optimum.upper - ends_of(solution.start)[0]
    return bool(loss <= generation.allowed_error(generation.reward, optimum))


def _is_infinite(vector: Vector) -> bool:

    return isinstance(vector.number(0), Infinite)


def _include_the_optimum(
    solution: Solution, optimum: Mixture, generation: ColumnGeneration
) -> None:
    """The policy keeps a little inside its bounds, where the true optimum uses them up."""
    start = solution.start
    assert isinstance(start, Bounds)
    best = generation.vector(optimum.upper, optimum.upper)
    solution.start = _hull(start, best)
    for constraint, price in zip(generation.constraints, optimum.prices, strict=True):
        name, sign = constraint.requirement.measure, constraint.requirement.sign
        if price > 0:
            edge = generation.vector(constraint.high * sign, constraint.high * sign)
            total = _hull(solution.known_totals[name], edge)
            solution.known_totals = {**solution.known_totals, name: total}


def _hull(own: Vector, other: Vector) -> Bounds:
    assert isinstance(own, Bounds) and isinstance(other, Bounds)
    return Bounds(
        own.floats, np.minimum(own.lower, other.lower), np.maximum(own.upper, other.upper)
    )


def _larger(first: Vector, second: Vector) -> Vector:
    if isinstance(first, Exact) or isinstance(second, Exact):
        return first if first.number(0) > second.number(0) else second
    parts = (first.floats, first.lower, first.upper), (second.floats, second.lower, second.upper)
    return Bounds(*np.maximum(*parts))


def _not_attained(optimum: Mixture, generation: ColumnGeneration) -> LimitError:
    model = generation.solver.given
    if not (model.objective.is_per_step or generation.solver.proper):
        return generation.request.out_of_reach()
    value = optimum.lower * model.objective.sign
    shown = show(value) if generation.is_exact else f"about {to_float(value):.6g}"
    message = (
        f"the best {model.value_noun} under the requirements is {shown}, but no policy without "
        "memory was found that attains it"
    )
    why = (
        "the model is multichain: the optimum divides its time between recurrent classes"
        if model.objective.is_per_step
        else "the optimum keeps to a loop in some episodes and not in others"
    )
    advice = "use a discount below 1 or a horizon, or make that decision a state of its own"
    return LimitError(Diagnostic(message, model.requirements[0].span, (why, advice)))
