"""Proves bounds on the gain and on the bias.

For any h, the best gain of an end component lies between the least and the greatest, over its
states, of max(r + Ph) - h (Odoni, 1969). Choosing the MEC to settle in is then a problem of total
reward on the MEC quotient. The bias is the total of r - g until a reference state, less the
long-run mean of that total.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from mdpc.base.diagnostics import LimitError
from mdpc.model.dynamics import Dynamics, Policy
from mdpc.model.graph import reduce_rows
from mdpc.model.numbers import Numbers
from mdpc.native.kernels import Array, kernel
from mdpc.solvers.certify.bounds import guess_and_prove, solve_in_floats
from mdpc.solvers.certify.residuals import enclose_residuals
from mdpc.solvers.float_model import (
    LARGEST_VALUE,
    NO_ERRORS,
    FloatModel,
    common_sign,
    largest_magnitude,
)
from mdpc.solvers.graph.mec_quotient import collapse_mecs
from mdpc.solvers.graph.structure import EndComponents, Structure
from mdpc.solvers.guess.guesser import Guesser, guess_discounted
from mdpc.solvers.request import DEFAULT_TOLERANCE, MANY_ROUNDS, Accuracy
from mdpc.solvers.vectors import Bounds

_FIRST_ONE_MINUS_GAMMA, _LAST_ONE_MINUS_GAMMA = 1e-3, 1e-12
_MOST_STAGES = 12
_POLICY_ONE_MINUS_GAMMAS = (1e-6, 1e-9, 1e-12)
# The share of the tolerance left to each of the steps whose errors add up.
_SHARE = 0.02
# The gain's error is paid at every step until a reference state, so it gets all digits.
_FULL_EFFORT = 1e-13
_WALK_PER_STATE = 20
# The totals' errors come back enlarged in those of their mean, which must still be in tolerance.
_BIAS_SHARE = 0.05


class GainBounds(NamedTuple):
    """Bounds per state, and a policy that attains the lower ones if the model is a single MEC."""

    bounds: Bounds
    policy: Array | None


def best_gain(dynamics: Dynamics, accuracy: Accuracy) -> tuple[Bounds, Array] | None:
    """Bounds on the best gain and a policy that attains the lower, if they can be made tight."""
    model, structure = FloatModel.of(dynamics, 1), Structure(dynamics.graph)
    if not largest_magnitude(model.reward) < LARGEST_VALUE * _LAST_ONE_MINUS_GAMMA:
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
    for one_minus_gamma in _POLICY_ONE_MINUS_GAMMAS:
        excess = _minus(FloatModel.of(kept, 1), best.floats)
        policy = np.append(origin, -1)[
            guess_discounted(excess, one_minus_gamma, 1e-10 / one_minus_gamma).policy
        ]
        chain = dynamics.under(Policy.deterministic(policy))
        attained = bound_gain(chain, tighter, _SHARE * accuracy.tolerance).bounds
        bounds = Bounds.between(attained.lower, best.upper).of_sign(sign)
        if accuracy.is_met_by(bounds, sign):
            return bounds, policy
    return None


def bound_gain(dynamics: Dynamics, accuracy: Accuracy, effort: float) -> GainBounds:
    """Bounds on the best gain. `effort` is the relative accuracy to aim for within each MEC."""
    structure = Structure(dynamics.graph)
    components = structure.end_components(structure.every_choice())
    members, number, leaders = structure.classes(components)
    part, origin = dynamics.restrict(structure.owning(components.inside), components.inside)
    gains, policy, is_attained = _component_gains(part, number, len(leaders), effort)
    if len(leaders) == 1 and components.inside.all() and len(members) == len(components.label):
        return GainBounds(gains.take(number), origin[policy] if is_attained else None)
    unpaid = dynamics._replace(reward=Numbers.repeated(0, dynamics.graph.choice_count))
    stopping, origin = unpaid.with_stops(leaders, gains.as_numbers())
    inside = EndComponents(np.append(components.inside, False)[origin], components.label)
    merged, node, _ = collapse_mecs(stopping, Structure(stopping.graph), inside, may_stay=False)
    accuracy = accuracy.renumbered(node, merged.graph.state_count)
    return GainBounds(bound_total(merged, accuracy).take(node[:-1]), None)


def bound_total(dynamics: Dynamics, accuracy: Accuracy) -> Bounds:
    """Bounds on the total reward of a model in which every policy is proper."""
    totals, _ = solve_in_floats(dynamics, 1, accuracy, False, MANY_ROUNDS)
    if totals is None:
        raise LimitError("floats cannot hold enough digits for the average reward")
    return totals


def _component_gains(
    part: Dynamics, number: Array, count: int, effort: float
) -> tuple[Bounds, Array, bool]:
    """Bounds on each MEC's gain, a policy, and whether that is proved to attain the lower bounds.
    `number` is each state's MEC.

    Replacing r by r + Ph - h, which is potential-based shaping, changes no gain. Each stage does so
    with h the values of the current rewards at a discount close to 1. The best rewards thus level
    out, and no single float has to hold all of h.
    """
    lower, upper = np.full(count, -np.inf), np.full(count, np.inf)
    if not count:
        return Bounds.between(lower, upper), np.empty(0, int), False
    model, sizes = FloatModel.of(part, 1), np.bincount(number)
    is_zero = _has_zero_gain(part, model, number, count)
    policy, shift = model.first_choice[:-1].astype(np.int64), np.zeros(count)
    one_minus_gamma, last_excess, hint = _FIRST_ONE_MINUS_GAMMA, np.inf, None
    for stage in range(_MOST_STAGES):
        values, greedy = guess_discounted(_minus(model, shift[number]), one_minus_gamma, 1e-3, hint)
        level = np.bincount(number, values) / sizes
        shift = shift + one_minus_gamma * level
        low, high = enclose_residuals(model, values - level[number])
        model = model.with_rewards_between(low, high)
        least, most = np.full(count, np.inf), np.full(count, -np.inf)
        np.minimum.at(least, number, low[greedy])
        np.maximum.at(most, number, reduce_rows(np.maximum, high, model.first_choice, 0))
        policy = np.where((least > lower)[number], greedy, policy)
        lower, upper = np.fmax(lower, least), np.fmin(upper, most)
        goal = np.where(is_zero, np.inf, effort * np.maximum(-lower, upper))
        excess = np.max((upper - lower) / goal)
        is_slow = not excess < last_excess / 30 or not stage
        if excess <= 1 or (
            one_minus_gamma == _LAST_ONE_MINUS_GAMMA and not excess < last_excess / 2
        ):
            break
        one_minus_gamma, last_excess = (
            max(one_minus_gamma / 1000, _LAST_ONE_MINUS_GAMMA) if is_slow else one_minus_gamma,
            excess,
        )
        # At a new discount 0 is far off, and from there the policy would mend a few states a round.
        hint = None if is_slow else np.zeros(len(number))
    lower[is_zero] = upper[is_zero] = 0
    return Bounds.between(lower, upper), policy, not is_zero.any()


def _has_zero_gain(part: Dynamics, model: FloatModel, number: Array, count: int) -> Array:
    """The MECs that have a zero-reward end component and no positive reward."""
    structure = Structure(part.graph)
    errors = model.reward_error if len(model.reward_error) else 0
    free = structure.owning(structure.trim((model.reward == 0) & (errors == 0)))
    paid = structure.owning(model.reward + errors > 0)
    nothing: Array = (np.bincount(number, free, count) > 0) & (np.bincount(number, paid) == 0)
    return nothing


def _minus(model: FloatModel, per_state: Array) -> FloatModel:
    rewards = model.reward - np.repeat(per_state, np.diff(model.first_choice))
    return model._replace(reward=rewards, reward_error=NO_ERRORS)


def bound_bias(chain: Dynamics, tolerance: float) -> Bounds | None:
    """Bounds on a Markov chain's bias: within the tolerance if possible, else looser, else None."""
    for allowed in (tolerance, 1e-4, 1e-2):
        with suppress(LimitError):
            return _bias(chain, max(allowed, tolerance))
    return None


def _bias(chain: Dynamics, tolerance: float) -> Bounds:
    scale = largest_magnitude(chain.reward.rounded.values) or 1.0
    excess = _excess_until(chain, reference_states(chain), tolerance * scale)
    try:
        totals = bound_total(excess, Accuracy(tolerance * _BIAS_SHARE, True))
    except LimitError:
        totals = bound_total(excess, Accuracy(tolerance * scale * _BIAS_SHARE, False))
    accuracy = Accuracy(tolerance * max(scale, largest_magnitude(totals.floats)), False)
    paid = chain._replace(reward=totals.take(chain.graph.owners()).as_numbers())
    return totals.minus(bound_gain(paid, accuracy, tolerance / 50).bounds)


def bound_optimal_bias(dynamics: Dynamics, references: Array) -> Bounds | None:
    """Bounds on h*(s) - h*(z), where h* is the optimal bias and z the reference state that s can
    reach. No state may be able to reach two of them, or one and the end. None if no proof is found.

    The differences solve the stochastic shortest path problem that pays r - g* until z. The
    certificate's inequalities are strict, so it also proves that every recurrent class without a
    reference state has less than the best gain. Where that is false, no certificate exists.
    """
    scale = largest_magnitude(dynamics.reward.rounded.values) or 1.0
    try:
        excess = FloatModel.of(_excess_until(dynamics, references, DEFAULT_TOLERANCE * scale), 1)
    except LimitError:
        return None
    # Any proved bounds rule out some choices, so aim for all digits and accept few.
    return guess_and_prove(Guesser(excess, Accuracy(0.01, True), True, 100).finely(), is_hasty=True)


def _excess_until(dynamics: Dynamics, references: Array, error: float) -> Dynamics:
    """The model that pays r - g, with g the best gain, and stops at the reference states."""
    owners, everywhere = dynamics.graph.owners(), np.ones(dynamics.graph.state_count, bool)
    gain = bound_gain(dynamics, Accuracy(error / 100, False), _FULL_EFFORT).bounds
    rewards = Bounds.of(dynamics.reward).minus(gain.take(owners)).as_numbers()
    return dynamics._replace(reward=rewards).restrict(everywhere, ~np.isin(owners, references))[0]


def reference_states(chain: Dynamics) -> Array:
    """One often visited state of each recurrent class of a Markov chain."""
    structure = Structure(chain.graph)
    _, number, states = structure.classes(structure.end_components(structure.every_choice()))
    draws = np.random.default_rng(0).random(min(_WALK_PER_STATE * len(number), 100_003))
    _random_walk(FloatModel.of(chain, 1), states, _WALK_PER_STATE * np.bincount(number), draws)
    return states


@kernel
def _random_walk(chain: FloatModel, states: Array, lengths: Array, draws: Array) -> None:
    """Move each state along the chain, which likely ends in one with a short return time."""
    for walker in range(len(states)):
        for step in range(lengths[walker]):
            choice, left = chain.first_choice[states[walker]], draws[step % len(draws)]
            for branch in range(chain.first_branch[choice], chain.first_branch[choice + 1]):
                states[walker] = chain.successor[branch]
                left -= chain.probability[branch]
                if left < 0:
                    break
