"""Bounds on the bias of a Markov chain: the sum of r - g until a pinned state, less its mean."""

from contextlib import suppress

import numpy as np

from mdpc.base.diagnostics import LimitError
from mdpc.model.dynamics import Dynamics
from mdpc.native.kernels import Array, kernel
from mdpc.solvers.accuracy import DEFAULT_TOLERANCE, Accuracy
from mdpc.solvers.average.gain import bound_gain, bound_total
from mdpc.solvers.certify.bounds import NumericSolver
from mdpc.solvers.certify.floats import Floats, largest_magnitude
from mdpc.solvers.graph.structure import Structure
from mdpc.solvers.vectors import Bounds

# The gain's error is paid at every step on the way to a pin, so it gets all the digits there are.
_FULL_EFFORT = 1e-13
_WALK_PER_STATE = 20
# The totals' errors come back enlarged in those of their mean, which must still be in tolerance.
_SHARE = 0.05


def bound_bias(chain: Dynamics, tolerance: float) -> Bounds | None:
    """As tight as the tolerance where that is possible, and None where nothing useful is."""
    for allowed in (tolerance, 1e-4, 1e-2):
        with suppress(LimitError):
            return _bias(chain, max(allowed, tolerance))
    return None


def _bias(chain: Dynamics, tolerance: float) -> Bounds:
    scale = largest_magnitude(chain.reward.rounded.values) or 1.0
    excess = _excess_until(chain, reference_states(chain), tolerance * scale)
    try:
        totals = bound_total(excess, Accuracy(tolerance * _SHARE, True))
    except LimitError:
        totals = bound_total(excess, Accuracy(tolerance * scale * _SHARE, False))
    accuracy = Accuracy(tolerance * max(scale, largest_magnitude(totals.floats)), False)
    paid = chain._replace(reward=totals.take(chain.graph.owners()).as_numbers())
    return totals.shortfall(bound_gain(paid, accuracy, tolerance / 50).bounds)


def bound_optimal_bias(dynamics: Dynamics, references: Array) -> Bounds | None:
    """Bounds on h*(s) - h*(z), where h* is the optimal bias and z the reference state that s can
    reach. No state may be able to reach two of them, or one and the end. None if no proof is found.

    The differences solve the stochastic shortest path problem that pays r - g* until z. The
    certificate's inequalities are strict, so it also proves that every recurrent class without a
    reference state has less than the best gain. Where that is false, no certificate exists.
    """
    scale = largest_magnitude(dynamics.reward.rounded.values) or 1.0
    try:
        excess = Floats.of(_excess_until(dynamics, references, DEFAULT_TOLERANCE * scale), 1)
    except LimitError:
        return None
    # Any proved bounds rule out some choices, so aim for all digits and accept few.
    return (
        NumericSolver(excess, Accuracy(0.01, True), True, 100).finely().solve(is_hasty=True).bounds
    )


def _excess_until(dynamics: Dynamics, references: Array, error: float) -> Dynamics:
    """The model that pays r - g, with g the best gain, and stops at the reference states."""
    owners, everywhere = dynamics.graph.owners(), np.ones(dynamics.graph.state_count, bool)
    gain = bound_gain(dynamics, Accuracy(error / 100, False), _FULL_EFFORT).bounds
    rewards = Bounds.of(dynamics.reward).shortfall(gain.take(owners)).as_numbers()
    return dynamics._replace(reward=rewards).restrict(everywhere, ~np.isin(owners, references))[0]


def reference_states(chain: Dynamics) -> Array:
    """One often visited state of each recurrent class of a Markov chain."""
    structure = Structure(chain.graph)
    _, number, states = structure.classes(structure.end_components(structure.every_choice()))
    draws = np.random.default_rng(0).random(min(_WALK_PER_STATE * len(number), 100_003))
    _wander(Floats.of(chain, 1), states, _WALK_PER_STATE * np.bincount(number), draws)
    return states


@kernel
def _wander(chain: Floats, states: Array, lengths: Array, draws: Array) -> None:
    """Move each state along the chain, to one that is visited often and so is quick to reach."""
    for walker in range(len(states)):
        for step in range(lengths[walker]):
            choice, left = chain.first_choice[states[walker]], draws[step % len(draws)]
            for branch in range(chain.first_branch[choice], chain.first_branch[choice + 1]):
                states[walker] = chain.successor[branch]
                left -= chain.probability[branch]
                if left < 0:
                    break
