"""Infinite horizons: discounted reward, and total reward once `total_reward` has reduced the model.

Numeric mode proves bounds with `certify`. Exact mode, which is also the fallback, runs policy
iteration in fractions from a policy that was guessed in floats.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mdpc.base.diagnostics import OverLimit
from mdpc.base.numbers.derived import Number
from mdpc.model.dynamics import Dynamics
from mdpc.model.graph import first_choices
from mdpc.native.kernels import Array
from mdpc.solvers.bellman_operator import BellmanOperator
from mdpc.solvers.exact.bisimulation import lump
from mdpc.solvers.exact.policy_iteration import iterate_policy
from mdpc.solvers.exact.state_elimination import Budget
from mdpc.solvers.float_model import FloatModel
from mdpc.solvers.graph.structure import Structure
from mdpc.solvers.request import FEW_ROUNDS, MANY_ROUNDS, Request, WarmStart
from mdpc.solvers.vectors import Exact, Vector

if TYPE_CHECKING:
    from mdpc.solvers.total_reward import TotalRewardReduction

# Below this many branches, guessing in floats saves exact policy iteration no time.
TINY = 400
# Every near tie that floats get wrong costs a round of exact work.
_FINE_GUESS = 1e-10


class OptimalValues(NamedTuple):
    """The values, and a function that finds a policy which attains them."""

    values: Vector
    policy: Callable[[], Array]


def solve_discounted(
    dynamics: Dynamics, discount: Number, request: Request, hint: Array | None = None
) -> OptimalValues:
    found = None
    if request.mode == "numeric" and dynamics.shared and dynamics.shared.is_worth_using():
        from mdpc.solvers.shared_rows import SharedOperator, solve_shared

        found = solve_shared(SharedOperator(dynamics.shared, discount), request.accuracy, hint)
    values, policy = found or _solve(dynamics, discount, request, False, WarmStart(hint))
    return OptimalValues(values, lambda: policy)


def solve_total(reduction: "TotalRewardReduction", request: Request) -> OptimalValues:
    dynamics, place = reduction.dynamics, reduction.place
    if place is not None:
        accuracy = request.accuracy.renumbered(place, dynamics.graph.state_count)
        request = request._replace(accuracy=accuracy)
    if reduction.breaks_even and request.mode == "numeric":
        if not request.may_fall_back(len(dynamics.graph.successor)):
            raise request.out_of_reach("the rewards of a loop cancel on average")
        request = request._replace(mode="exact", is_thrifty=True)
    reduced, policy = _solve(
        dynamics,
        1,
        request,
        reduction.may_loop,
        WarmStart(topological_order=reduction.topological_order),
    )
    values = reduction.lift_values(reduced)
    if reduction.breaks_even:
        reduction.refuse_breaking_even(values.floats <= 0)
    return OptimalValues(values, lambda: reduction.lift(policy))


def _solve(
    dynamics: Dynamics, discount: Number, request: Request, may_loop: bool, warm_start: WarmStart
) -> tuple[Vector, Array]:
    """The values and a policy. `may_loop` says that some policies are improper."""
    graph = dynamics.graph
    branches = len(graph.successor)
    if request.mode == "exact" and (lumped := lump(dynamics)):
        merged, _ = _solve(lumped.dynamics, discount, request, may_loop, WarmStart())
        return merged.take(lumped.place), first_choices(graph.first_choice)
    has_exact = request.mode == "exact" or request.may_fall_back(branches)
    rounds = FEW_ROUNDS if has_exact else MANY_ROUNDS
    if request.mode == "numeric":
        from mdpc.solvers.certify.bounds import solve_in_floats

        bounds, policy = solve_in_floats(
            dynamics, discount, request.accuracy, may_loop, rounds, warm_start
        )
        if bounds is not None:
            return bounds, policy
        if not has_exact:
            raise request.out_of_reach()
    elif branches > TINY and np.diff(graph.first_choice).max() > 1:
        from mdpc.solvers.guess.guesser import Guesser

        fine = request.accuracy._replace(tolerance=_FINE_GUESS)
        known = warm_start._replace(values=None)
        policy = (
            Guesser(FloatModel.of(dynamics, discount), fine, may_loop, rounds, known).guess().policy
        )
    else:
        policy = first_choices(graph.first_choice)
    try:
        values, policy = _solve_exactly(
            BellmanOperator.exact(dynamics, discount), policy, may_loop, request.budget()
        )
    except OverLimit as fault:
        raise request.out_of_reach(f"floats cannot hold enough digits, and {fault}") from None
    return request.present(values), policy


def _solve_exactly(
    terms: BellmanOperator, policy: Array, may_loop: bool, budget: Budget
) -> tuple[Exact, Array]:
    """The optimal values, and the policy that takes each state's first best choice, except where
    that would be improper."""
    structure, terminal = Structure(terms.graph), terms.graph.is_terminal()
    if may_loop:
        policy = structure.ending_policy(policy, structure.every_choice(), terminal)
    values, _, best = iterate_policy(terms, policy, budget)
    assert values is not None, "the reduction leaves no loop that gains"
    policy = structure.first(best)
    return Exact(values), structure.ending_policy(policy, best, terminal) if may_loop else policy
