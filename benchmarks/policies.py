"""The occupancy and the variance of a million-state policy, beside the plain solve before them.

A ratio of 1/3 or more means that one costs at most 3 plain solves.
"""

from collections.abc import Iterator
from functools import partial

import mdpc
from benchmarks.harness import REPOSITORY, Row, timed
from mdpc.solvers.solution import Solution
from mdpc.solvers.solve import solve_model

_SIZE, _SMALL = 999, 99


def rows() -> Iterator[Row]:
    path = REPOSITORY / "specs" / "tandem_queue.mdp"
    small = mdpc.solve(mdpc.load(path, {"SIZE": _SMALL}))
    _ = small.occupancy, small.returns.variance  # neither side pays for loading the kernels
    for discount in ("0.9", "0.999"):
        model = mdpc.load(path, {"SIZE": _SIZE}, discount=discount)
        plain, solution = timed(partial(mdpc.solve, model), repeats=1)
        job = f"tandem queue, {model.state_count:,} states, discount {discount}"
        seconds, occupancy = timed(partial(getattr, solution, "occupancy"), repeats=1)
        cost = -occupancy.actions.vector.floats @ model.dynamics.reward.rounded.values
        agrees = abs(cost - solution.start_value) <= 1e-5 * cost
        yield Row(f"occupancy: {job}", seconds, "a plain solve", plain, agrees)
        seconds, variance = timed(partial(_variance, solution), repeats=1)
        agrees = abs(variance - _variance_by_sobel(solution)) <= 1e-3 * variance
        yield Row(f"variance: {job}", seconds, "a plain solve", plain, agrees)


def _variance(solution: Solution) -> float:
    return float(solution.returns.variance)


def _variance_by_sobel(solution: Solution) -> float:
    """Another way: the variance of each step's target, weighed by the visits at the discount γ²."""
    model = solution.model
    squared = model.replace(objective=model.objective.with_discount(model.objective.discount**2))
    visits = solve_model(squared, solution.as_policy()).occupancy.actions.vector.floats
    values = solve_model(model, solution.as_policy(), tolerance=1e-10).values.floats
    return float(visits @ model.law.target_variance(model.discount * values))
