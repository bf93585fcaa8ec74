"""Bounds on the gain.

Within an end component the best gain lies between the least and the greatest, over its states, of
max(r + Ph) - h, whatever h is (Odoni, 1969). Choosing the component to settle in is then a problem
of total reward.
"""

from typing import NamedTuple

import numpy as np

from mdpc.model.dynamics import Dynamics, Policy
from mdpc.model.graph import reduce_rows
from mdpc.model.numbers import Numbers
from mdpc.native.kernels import Array
from mdpc.solvers.accuracy import Accuracy, common_sign
from mdpc.solvers.certify.bounds import guess_discounted
from mdpc.solvers.certify.floats import (
    LARGEST_VALUE,
    NO_ERRORS,
    Floats,
    largest_magnitude,
)
from mdpc.solvers.certify.residuals import enclose_residuals
from mdpc.solvers.graph.structure import EndComponents, Structure
from mdpc.solvers.infinite_horizon import solve_discounted
from mdpc.solvers.request import Request
from mdpc.solvers.total.zero_reward_mecs import merge
from mdpc.solvers.vectors import Bounds

_FIRST_LEAK, _LAST_LEAK = 1e-3, 1e-12
_MOST_STAGES = 12
_POLICY_LEAKS = (1e-6, 1e-9, 1e-12)
# The share of the tolerance left to each of the steps whose errors add up.
_SHARE = 0.02


class Gain(NamedTuple):
    """`policy` is known only if the whole model is one end component."""

    bounds: Bounds
    policy: Array | None


def best_gain(dynamics: Dynamics, accuracy: Accuracy) -> tuple[Bounds, Array] | None:
    """Bounds on the best gain and a policy that attains the lower, if they can be made tight."""
    model, structure = Floats.of(dynamics, 1), Structure(dynamics.graph)
    if not largest_magnitude(model.reward) < LARGEST_VALUE * _LAST_LEAK:
        return None
    sign, tighter = common_sign(model), accuracy._replace(tolerance=accuracy.tolerance / 3)
    best, policy = bound_gain(dynamics, tighter, _SHARE * accuracy.tolerance)
    if np.diff(model.first_choice).max() <= 1:
        policy = structure.first(structure.every_choice())
    if policy is not None and accuracy.is_met_by(best, sign):
        return best, policy
    unpaid = dynamics._replace(reward=Numbers.repeated(0, len(model.reward)))
    keeps_gain = best.backed_up(unpaid, 1).best(dynamics.graph)
    kept, origin = dynamics.restrict(np.ones(model.state_count, bool), keeps_gain)
    for leak in _POLICY_LEAKS:
        excess = _minus(Floats.of(kept, 1), best.floats)
        policy = np.append(origin, -1)[guess_discounted(excess, leak, 1e-10 / leak).policy]
        chain = dynamics.under(Policy.deterministic(policy))
        attained = bound_gain(chain, tighter, _SHARE * accuracy.tolerance).bounds
        bounds = Bounds.between(attained.lower, best.upper).of_sign(sign)
        if accuracy.is_met_by(bounds, sign):
            return bounds, policy
    return None


def bound_gain(dynamics: Dynamics, accuracy: Accuracy, effort: float) -> Gain:
    """`effort` is the relative accuracy to aim for within each end component."""
    structure = Structure(dynamics.graph)
    components = structure.end_components(structure.every_choice())
    members, number, leaders = structure.classes(components)
    part, origin = dynamics.restrict(structure.owning(components.inside), components.inside)
    gains, policy, is_attained = _component_gains(part, number, len(leaders), effort)
    if len(leaders) == 1 and components.inside.all() and len(members) == len(components.label):
        return Gain(gains.take(number), origin[policy] if is_attained else None)
    unpaid = dynamics._replace(reward=Numbers.repeated(0, dynamics.graph.choice_count))
    stopping, origin = unpaid.with_stops(leaders, gains.as_numbers())
    inside = EndComponents(np.append(components.inside, False)[origin], components.label)
    merged, node, _ = merge(stopping, Structure(stopping.graph), inside, may_stay=False)
    accuracy = accuracy.renumbered(node, merged.graph.state_count)
    return Gain(bound_total(merged, accuracy).take(node[:-1]), None)


def bound_total(dynamics: Dynamics, accuracy: Accuracy) -> Bounds:
    """For a model in which every policy ends."""
    totals = solve_discounted(dynamics, 1, Request("numeric", True, False, accuracy)).values
    assert isinstance(totals, Bounds)
    return totals


def _component_gains(
    part: Dynamics, number: Array, count: int, effort: float
) -> tuple[Bounds, Array, bool]:
    """Also gives a policy, and says whether it is proved to attain the lower bounds.

    Replacing r by r + Ph - h changes no gain. Each stage does that with the values of what is left
    at a discount close to 1, so the best rewards level out, and no float has to hold all of h.
    """
    lower, upper = np.full(count, -np.inf), np.full(count, np.inf)
    if not count:
        return Bounds.between(lower, upper), np.empty(0, int), False
    model, sizes = Floats.of(part, 1), np.bincount(number)
    is_zero = _gains_nothing(part, model, number, count)
    policy, shift = model.first_choice[:-1].astype(np.int64), np.zeros(count)
    leak, last_excess, hint = _FIRST_LEAK, np.inf, None
    for stage in range(_MOST_STAGES):
        values, greedy, _ = guess_discounted(_minus(model, shift[number]), leak, 1e-3, hint)
        level = np.bincount(number, values) / sizes
        shift = shift + leak * level
        low, high = enclose_residuals(model, values - level[number])
        model = model.paying_between(low, high)
        least, most = np.full(count, np.inf), np.full(count, -np.inf)
        np.minimum.at(least, number, low[greedy])
        np.maximum.at(most, number, reduce_rows(np.maximum, high, model.first_choice, 0))
        policy = np.where((least > lower)[number], greedy, policy)
        lower, upper = np.fmax(lower, least), np.fmin(upper, most)
        goal = np.where(is_zero, np.inf, effort * np.maximum(-lower, upper))
        excess = np.max((upper - lower) / goal)
        is_slow = not excess < last_excess / 30 or not stage
        if excess <= 1 or (leak == _LAST_LEAK and not excess < last_excess / 2):
            break
        leak, last_excess = max(leak / 1000, _LAST_LEAK) if is_slow else leak, excess
        # At a new discount 0 is far off, and from there the policy would mend a few states a round.
        hint = None if is_slow else np.zeros(len(number))
    lower[is_zero] = upper[is_zero] = 0
    return Bounds.between(lower, upper), policy, not is_zero.any()


def _gains_nothing(part: Dynamics, model: Floats, number: Array, count: int) -> Array:
    """The components with a free loop and no positive reward, whose gain is exactly 0."""
    structure = Structure(part.graph)
    errors = model.reward_error if len(model.reward_error) else 0
    free = structure.owning(structure.trim((model.reward == 0) & (errors == 0)))
    paid = structure.owning(model.reward + errors > 0)
    nothing: Array = (np.bincount(number, free, count) > 0) & (np.bincount(number, paid) == 0)
    return nothing


def _minus(model: Floats, per_state: Array) -> Floats:
    rewards = model.reward - np.repeat(per_state, np.diff(model.first_choice))
    return model._replace(reward=rewards, reward_error=NO_ERRORS)
