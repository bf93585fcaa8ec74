"""Bounds at discount 1 where a policy can linger, free of charge, for an astronomical time.

Rounding is paid at every step, so the usual proof fails there, as it does on a large frozen lake.
Here the lower bound is the value of one brisk policy. The upper bound comes from a richer model,
which can move for free between states of nearly equal value, so that a plateau is one state.
"""

import numpy as np

from mdpc.model.dynamics import Dynamics, Policy
from mdpc.model.graph import offsets
from mdpc.native.kernels import Array
from mdpc.solvers.accuracy import Accuracy, common_sign
from mdpc.solvers.certify.bounds import NumericSolver, guess_discounted
from mdpc.solvers.certify.floats import Floats
from mdpc.solvers.graph.structure import Structure
from mdpc.solvers.guess.warm_start import Leads
from mdpc.solvers.total.zero_reward_mecs import Merged, merge
from mdpc.solvers.vectors import Bounds

_LEAKS = (1e-3, 1e-6, 1e-9, 1e-12)
_GUESS_ACCURACY = 1e-12
# Neighbours in the order of values share a plateau if they are this close, relatively.
_GAPS = (1e-11, 1e-12, 1e-10, 1e-9, 1e-13)
_ROUNDS = 30


def bound_by_plateaus(
    dynamics: Dynamics, accuracy: Accuracy, may_loop: bool
) -> tuple[Bounds, Array] | None:
    """Bounds and a policy that attains the lower, if they can be made tight."""
    is_free = dynamics.reward.sharpened(dynamics.reward.rounded).errors() == 0
    if not Structure(dynamics.graph).might_repeat(is_free):
        return None
    tighter = accuracy._replace(tolerance=accuracy.tolerance / 3)

    def bound(part: Dynamics, node: Array, values: Array) -> Bounds | None:
        hint = np.empty(part.graph.state_count)
        hint[node[:-1]] = values
        wanted = tighter.renumbered(node, len(hint))
        solver = NumericSolver(Floats.of(part, 1), wanted, may_loop, _ROUNDS)
        bounds = solver.finely().solve(Leads(hint), is_hasty=True).bounds
        return bounds and bounds.take(node[:-1])

    model = Floats.of(dynamics, 1)
    values, policy = _brisk_guess(model)
    chain = dynamics.under(Policy.deterministic(policy))
    if (attained := bound(chain, np.arange(len(values) + 1), values)) is None:
        return None
    for gap in _GAPS:
        levelled, node, _ = _level(dynamics, is_free, attained.floats, gap)
        if richer := bound(levelled, node, attained.floats):
            bounds = Bounds(attained.floats, attained.lower, richer.upper)
            if accuracy.is_met_by(bounds, common_sign(model)):
                return bounds, policy
    return None


def _brisk_guess(model: Floats) -> tuple[Array, Array]:
    """For a model in which each step may, ever more rarely, be the last and end badly."""
    values, worst = None, 0.0
    for leak in _LEAKS:
        risky = model._replace(reward=model.reward + leak * worst)
        values, policy, _ = guess_discounted(risky, leak, _GUESS_ACCURACY / leak, values)
        worst = 2 * min(values.min(), 0)
    assert values is not None
    return values, policy


def _level(dynamics: Dynamics, is_free: Array, values: Array, gap: float) -> Merged:
    """Join the states of each plateau in a free loop, and merge that."""
    graph = dynamics.graph
    members = np.flatnonzero(Structure(graph).owning(is_free))
    members = members[np.argsort(values[members])]
    heights = values[members]
    begins = np.append(True, np.diff(heights) > gap * np.abs(heights[1:]))
    following = np.roll(members, -1)
    following[np.roll(begins, -1)] = members[begins]
    owners = np.append(graph.owners(), members)
    choices = np.argsort(owners, kind="stable")
    first_choice = offsets(np.bincount(owners, minlength=graph.state_count))
    joined = dynamics.with_choices(following, 0).select(first_choice, choices)
    structure = Structure(joined.graph)
    loops = structure.end_components(np.append(is_free, np.ones(len(members), bool))[choices])
    return merge(joined, structure, loops, may_stay=False)
