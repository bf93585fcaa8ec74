"""Finds the loops that gain reward on average, and those that just break even.

The model must have no free loop.
"""

from typing import NamedTuple

import numpy as np

from mdpc.base import limits
from mdpc.base.diagnostics import LimitError
from mdpc.model.dynamics import Dynamics
from mdpc.model.numbers import Numbers
from mdpc.native.kernels import Array
from mdpc.solvers.bellman_operator import Terms
from mdpc.solvers.certify.bounds import guess_discounted
from mdpc.solvers.certify.floats import Floats
from mdpc.solvers.certify.residuals import enclose_residuals
from mdpc.solvers.exact.policy_iteration import iterate_policy
from mdpc.solvers.exact.state_elimination import Budget
from mdpc.solvers.graph.structure import Structure

_LARGEST_EXACT_AT_ONCE = 500
_LEAKS = (1e-2, 1e-5, 1e-8)


class Gains(NamedTuple):
    """Sets of choices. A policy gains for ever if it keeps to `paying` and takes the `anchors`
    again and again. One that keeps to `level` gains 0 on average. No other loop gains as much,
    unless it can reach a paying one."""

    paying: Array
    anchors: Array
    level: Array


def find_gains(dynamics: Dynamics, structure: Structure, signs: Array) -> Gains:
    graph = dynamics.graph
    gains = Gains(*np.zeros((3, graph.choice_count), bool))
    if not structure.might_repeat(signs > 0):
        return gains
    gains.paying[:] = structure.end_components(signs >= 0).inside
    gains.anchors[:] = gains.paying & (signs > 0)
    if not (signs < 0).any():
        return gains
    inside, label = structure.end_components(structure.every_choice())

    def around(choices: Array) -> Array:
        return np.isin(label, label[structure.owning(choices)])

    open_states = around(inside & (signs > 0)) & ~around(gains.paying)
    for leak in (*_LEAKS, 0):
        if not open_states.any():
            break
        part, choices = dynamics.restrict(open_states, inside)
        is_small = part.is_rational and len(part.graph.successor) <= _LARGEST_EXACT_AT_ONCE
        if leak and not is_small and np.isfinite(part.reward.rounded.errors()).all():
            paying, doubtful = _by_floats(part, leak)
            gains.paying[choices[paying]] = gains.anchors[choices[paying]] = True
            open_states &= around(structure.marking(choices[doubtful])) & ~around(gains.paying)
            continue
        while open_states.any():
            part, choices = dynamics.restrict(open_states, inside)
            paying, level = _exactly(part)
            gains.paying[choices[paying]] = gains.anchors[choices[paying]] = True
            gains.level[choices[level]] = True
            open_states &= ~around(gains.paying) & paying.any()
    return gains


def _by_floats(part: Dynamics, leak: float) -> tuple[Array, Array]:
    """The choices of loops that surely gain, and those that keep a loop from surely losing.

    A loop's gain is the mean of r + Ph - h around it, whatever h is, and a value at a discount
    close to 1 makes that nearly constant.
    """
    model = Floats.of(part, 1)
    values = guess_discounted(model, leak, 1e-3).values
    lower, upper = enclose_residuals(model, values)
    return Structure(part.graph).end_components(lower > 0).inside, ~(upper < 0)


def _exactly(part: Dynamics) -> tuple[Array, Array]:
    """The choices of some loops that gain or, if there are none, of all that break even.

    With a choice to stop everywhere, policy iteration leaves the policies that stop only for a
    loop that gains.
    """
    graph, structure = part.graph, Structure(part.graph)
    if not part.is_rational or len(graph.successor) > limits.EXACT_FALLBACK_BRANCHES:
        raise LimitError(
            "a loop has rewards of both signs that come too close to cancelling for floats to "
            "tell whether it gains or loses; use a discount below 1, or a horizon"
        )
    size = graph.state_count
    stopping, origin = part.with_stops(np.arange(size), Numbers.repeated(0, size))
    stop = np.flatnonzero(origin < 0)
    values, policy, best = iterate_policy(Terms.exact(stopping, 1), stop, Budget())
    kept = origin[policy] if values is None else origin[best]
    loops = structure.end_components(structure.marking(kept)).inside
    return (loops, np.zeros_like(loops)) if values is None else (np.zeros_like(loops), loops)
