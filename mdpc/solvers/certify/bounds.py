"""Proves bounds on the optimal values over an infinite horizon: guess, then check a certificate.

Let B be the Bellman operator. Its iteration must converge to V from anywhere, as it does with a
discount or after `total_reward` has reduced the model. By monotonicity, Bu ≤ u proves V ≤ u, and Bπ
l ≥ l proves that the policy π, and so V, is worth at least l. This is the check of optimistic value
iteration (Hartmanns and Kaminski, 2020).

Take u = v + x and l = v - x for a guess v. Both inequalities follow from slack + γPx ≤ x at every
choice, where the slack bounds v's Bellman residual. Such a vector of errors x is the certificate,
and `residuals.is_certificate` checks it with all rounding accounted for.
"""

import numpy as np

from mdpc.base import progress
from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.numerals import EPSILON, to_float
from mdpc.model.dynamics import Dynamics, Policy
from mdpc.model.graph import offsets
from mdpc.native.kernels import Array
from mdpc.solvers.certify.residuals import Guess, enclose_residuals, is_certificate, summarize_slack
from mdpc.solvers.float_model import LARGEST_VALUE, FloatModel, common_sign, largest_magnitude
from mdpc.solvers.graph.mec_quotient import MecQuotient, collapse_mecs
from mdpc.solvers.graph.structure import Structure
from mdpc.solvers.guess.guesser import Approximation, Guesser, guess_discounted
from mdpc.solvers.guess.submodel import FINEST, Task
from mdpc.solvers.request import COLD_START, Accuracy, WarmStart
from mdpc.solvers.vectors import Bounds

_ATTEMPTS = 5
# Bounds this many times too wide are not worth tightening.
_HOPELESS = 1e6
_TRIAL_ROUNDS, _HASTY_ROUNDS = 10, 100
# With 1 - γ under this, the first proof is likely to fail.
_NEARLY_UNDISCOUNTED = 1e-9
_REFINEMENTS, _FALLBACK_ROUNDS = 3, 30
_ONE_MINUS_GAMMAS = (1e-3, 1e-6, 1e-9, 1e-12)
_GUESS_ACCURACY = 1e-12
# Neighbours in the order of values share a plateau if they are this close, relatively.
_PLATEAU_GAPS = (1e-11, 1e-12, 1e-10, 1e-9, 1e-13)


def solve_in_floats(
    dynamics: Dynamics,
    discount: Number,
    accuracy: Accuracy,
    may_loop: bool,
    rounds: int,
    warm_start: WarmStart = COLD_START,
) -> tuple[Bounds | None, Array]:
    """Proved bounds on the optimal values, and a policy that is worth at least the lower ones.

    `guess_and_prove` is tried first, and then the two methods for ill-conditioned models. If none
    reaches the accuracy, the bounds are None and the policy is only a guess.
    """
    if not len(dynamics.graph.successor):
        size = dynamics.graph.state_count
        return Bounds.between(*np.zeros((2, size))), np.full(size, -1)

    def attempt(rounds: int, is_hasty: bool) -> tuple[Bounds | None, Approximation]:
        guesser = Guesser(FloatModel.of(dynamics, discount), accuracy, may_loop, rounds, warm_start)
        return guess_and_prove(guesser, is_hasty=is_hasty), guesser.approximation

    is_hasty = to_float(1 - discount) < _NEARLY_UNDISCOUNTED
    bounds, guess = attempt(_HASTY_ROUNDS if is_hasty else rounds, is_hasty)
    if bounds is None:
        with np.errstate(all="ignore"):
            found = bound_by_plateaus(dynamics, accuracy, may_loop) if discount == 1 else None
            model = FloatModel.of(dynamics, discount)
            if found := found or bound_by_refining(model, guess.values, accuracy, may_loop):
                return found
        if is_hasty:
            bounds, guess = attempt(rounds, False)
    return bounds, guess.policy


def guess_and_prove(guesser: Guesser, *, is_hasty: bool = False) -> Bounds | None:
    """Bounds of the guesser's accuracy, or None. Its guess is tightened until a certificate is
    found; `is_hasty` gives up as soon as one is far too wide."""
    guesser.guess()
    values, accuracy, sign, least_excess = guesser.values, guesser.accuracy, guesser.sign, np.inf
    with np.errstate(all="ignore"):
        for _ in range(_ATTEMPTS):
            if not largest_magnitude(values) < LARGEST_VALUE:
                break
            excess = np.inf
            if (errors := _find_certificate(guesser, is_hasty)) is not None:
                if sign and accuracy.at_start(values) < accuracy.at_start(errors):
                    zeros = _zero_value_states(guesser.model, sign, guesser.policy)
                    values[zeros] = errors[zeros] = 0
                if (excess := accuracy.excess(values, errors, sign)) <= 1:
                    return Bounds.around(values[:-1], errors[:-1]).of_sign(sign)
            if is_hasty and not excess < _HOPELESS:
                break
            if guesser.precision == FINEST and not excess < least_excess / 2:
                break
            least_excess = excess
            guesser.tighten(min(0.1, 0.3 / excess) if excess < _HOPELESS else 1e-4)
    return None


def _find_certificate(guesser: Guesser, is_hasty: bool) -> Array | None:
    """Proved errors x of the guess, by the cheapest of three candidates that is tight enough."""
    progress.report("proving bounds")
    model, accuracy, sign = guesser.model, guesser.accuracy, guesser.sign
    guess = Guess.of(guesser.values, guesser.policy)
    if guesser.is_acyclic:
        return _solve_for_errors(guesser, guess, EPSILON, is_hasty)
    slack = summarize_slack(model, guess, guesser.floor())
    # With a discount, the largest residual over 1 - γ bounds every error.
    if model.one_minus_gamma:
        error = slack.slack / model.one_minus_gamma * (1 + 8 * EPSILON)
        errors: Array = np.append(guess.policy >= 0, False) * error
        if accuracy.excess(guess.values, errors, sign) <= 1:
            return errors
    # Where every step pays or every step costs, a share of the values may do.
    if sign and 0 < (share := 2 * slack.of_reward) < accuracy.tolerance:
        errors = guess.values * (share * sign)
        if accuracy.excess(guess.values, errors, sign) <= 1 and is_certificate(
            model, guess, errors
        ):
            return errors
    padding = min(max(slack.of_value, EPSILON), guesser.precision)
    return _solve_for_errors(guesser, guess, padding, is_hasty)


def _solve_for_errors(
    guesser: Guesser, guess: Guess, padding: float, is_hasty: bool
) -> Array | None:
    """Roughly solve the model whose rewards are the slacks plus some padding, and check the result.

    The padding is about as large as the policy's slack, but smooth, so easy to outweigh.
    """
    errors, accuracy, most = np.zeros(len(guess.values)), guesser.accuracy, guesser.rounds
    task = Task(errors, guess, padding, guesser.floor(), True)
    trial = [(1 / 2, _TRIAL_ROUNDS)] if is_hasty else []
    reach = 100 * accuracy.uniform_error(guess.values, 0)
    for share, rounds in (*trial, (1 / 2, most), (1 / 512, most)):
        guesser.iterate(task._replace(of_padding=share, largest_error=reach), rounds)
        if not largest_magnitude(errors) < LARGEST_VALUE:
            break
        if is_certificate(guesser.model, guess, errors):
            return errors
        if is_hasty and accuracy.excess(guess.values, errors, guesser.sign) > _HOPELESS:
            break
        reach = np.inf
    return None


def _zero_value_states(model: FloatModel, sign: int, policy: Array) -> Array:
    """The states whose value the graph shows to be exactly 0, given rewards of one sign. Where the
    rewards are costs, `policy` is changed there to one that avoids them."""
    structure, is_free = Structure(model.graph), model.reward == 0
    if sign > 0:
        paid = structure.owning(~is_free)
        return np.flatnonzero(
            ~structure.attract(paid, structure.every_choice(), or_end=False).reached
        )
    free = structure.first(structure.trim(is_free, structure.graph.is_terminal()))
    np.copyto(policy, free, where=free >= 0)
    return np.flatnonzero((free >= 0) | (policy < 0))


def bound_by_refining(
    model: FloatModel, values: Array, accuracy: Accuracy, may_loop: bool
) -> tuple[Bounds, Array] | None:
    """Bounds and a policy by iterative refinement, or None. It serves where one float per state has
    too few digits, as with a discount of 1 - 1e-12.

    For any v and under every policy, V - v is the value of the model whose rewards are v's
    residuals.
    """
    sign, total = common_sign(model), Bounds.between(*np.zeros((2, len(values))))
    # The errors of all states are held to one size, which a tiny start value puts out of reach.
    if accuracy.uniform_error(np.append(values, 0), sign) < EPSILON**2 * largest_magnitude(values):
        return None
    for _ in range(_REFINEMENTS):
        if not largest_magnitude(values) < LARGEST_VALUE:
            break
        total = total.minus(-Bounds(values, values, values))
        model = model.with_rewards_between(*enclose_residuals(model, values))
        allowed = Accuracy(accuracy.uniform_error(np.append(total.floats, 0), sign), False)
        guesser = Guesser(model, allowed, may_loop, _FALLBACK_ROUNDS).finely()
        rest = guess_and_prove(guesser, is_hasty=True)
        values, policy = guesser.approximation
        if rest and accuracy.is_met_by(bounds := total.minus(-rest).of_sign(sign), sign):
            return bounds, policy
    return None


def bound_by_plateaus(
    dynamics: Dynamics, accuracy: Accuracy, may_loop: bool
) -> tuple[Bounds, Array] | None:
    """Bounds and a policy at discount 1 where a policy can linger at no cost for an astronomical
    time, as on a large frozen lake; or None.

    The usual certificate pays for rounding at every step, and so fails. Here the lower bound is the
    value of one policy that ends quickly. The upper bound is that of a relaxation, which may move
    for free within a plateau (a set of states of nearly equal value), so that each collapses to one
    state.
    """
    is_free = dynamics.reward.sharpened(dynamics.reward.rounded).errors() == 0
    if not Structure(dynamics.graph).may_recur(is_free):
        return None
    tighter = accuracy._replace(tolerance=accuracy.tolerance / 3)

    def bound(part: Dynamics, node: Array, values: Array) -> Bounds | None:
        hint = np.empty(part.graph.state_count)
        hint[node[:-1]] = values
        wanted = tighter.renumbered(node, len(hint))
        guesser = Guesser(
            FloatModel.of(part, 1), wanted, may_loop, _FALLBACK_ROUNDS, WarmStart(hint)
        )
        bounds = guess_and_prove(guesser.finely(), is_hasty=True)
        return bounds and bounds.take(node[:-1])

    model = FloatModel.of(dynamics, 1)
    values, policy = _quickly_ending_guess(model)
    chain = dynamics.under(Policy.deterministic(policy))
    if (attained := bound(chain, np.arange(len(values) + 1), values)) is None:
        return None
    for gap in _PLATEAU_GAPS:
        collapsed, node, _ = _collapse_plateaus(dynamics, is_free, attained.floats, gap)
        if relaxed := bound(collapsed, node, attained.floats):
            bounds = Bounds(attained.floats, attained.lower, relaxed.upper)
            if accuracy.is_met_by(bounds, common_sign(model)):
                return bounds, policy
    return None


def _quickly_ending_guess(model: FloatModel) -> tuple[Array, Array]:
    """Values and a policy for the model in which each step may end the episode badly, with a
    probability that tends to 0."""
    values, worst = None, 0.0
    for one_minus_gamma in _ONE_MINUS_GAMMAS:
        risky = model._replace(reward=model.reward + one_minus_gamma * worst)
        values, policy = guess_discounted(
            risky, one_minus_gamma, _GUESS_ACCURACY / one_minus_gamma, values
        )
        worst = 2 * min(values.min(), 0)
    assert values is not None
    return values, policy


def _collapse_plateaus(
    dynamics: Dynamics, is_free: Array, values: Array, gap: float
) -> MecQuotient:
    """Join the states of each plateau in a zero-reward cycle, and take the MEC quotient."""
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
    return collapse_mecs(joined, structure, loops, may_stay=False)
