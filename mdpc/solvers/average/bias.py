"""Bounds on the bias of a Markov chain: the sum of r - g until a pinned state, less its mean."""

from contextlib import suppress

import numpy as np

from mdpc.base.diagnostics import LimitError
from mdpc.model.dynamics import Dynamics
from mdpc.native.kernels import Array, kernel
from mdpc.solvers.accuracy import Accuracy
from mdpc.solvers.average.gain import bound_gain, bound_total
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
    graph, acts = chain.graph, np.flatnonzero(~chain.graph.is_terminal())
    rewards = Bounds.of(chain.reward)
    scale = largest_magnitude(rewards.floats) or 1.0
    gain = bound_gain(chain, Accuracy(tolerance * scale / 100, False), _FULL_EFFORT).bounds
    excess = chain._replace(reward=rewards.shortfall(gain.take(acts)).as_numbers())
    structure, unpinned = Structure(graph), np.ones(graph.state_count, bool)
    _, number, pins = structure.classes(structure.end_components(structure.every_choice()))
    draws = np.random.default_rng(0).random(min(_WALK_PER_STATE * len(number), 100_003))
    _wander(Floats.of(chain, 1), pins, _WALK_PER_STATE * np.bincount(number), draws)
    unpinned[pins] = False
    cut, _ = excess.restrict(np.ones_like(unpinned), unpinned[acts])
    try:
        totals = bound_total(cut, Accuracy(tolerance * _SHARE, True))
    except LimitError:
        totals = bound_total(cut, Accuracy(tolerance * scale * _SHARE, False))
    accuracy = Accuracy(tolerance * max(scale, largest_magnitude(totals.floats)), False)
    paid = chain._replace(reward=totals.take(acts).as_numbers())
    return totals.shortfall(bound_gain(paid, accuracy, tolerance / 50).bounds)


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
