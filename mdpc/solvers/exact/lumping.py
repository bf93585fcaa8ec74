"""Merges the states of a dense Markov chain that behave alike, as those of a symmetric one do.

Exact elimination takes cubic time on a dense chain, so a fiftieth of the states is a vast saving.
Classes are split by a hash of where their states lead until none splits, and then checked exactly.
"""

import math
from typing import NamedTuple

import numpy as np

from mdpc.model.dynamics import Dynamics
from mdpc.model.graph import offsets
from mdpc.native.interning import equal_rows
from mdpc.native.kernels import Array

_LEAST_BRANCHES, _LEAST_PER_STATE = 50_000, 16
_MOST_ROUNDS = 40


class Lumped(NamedTuple):
    """State `s` has become `place[s]`, which has the same value at every discount."""

    dynamics: Dynamics
    place: Array


def lump(chain: Dynamics) -> Lumped | None:
    """None unless the chain is dense and at least half of its states can go."""
    graph, size = chain.graph, chain.graph.state_count
    is_dense = len(graph.successor) >= max(_LEAST_BRANCHES, _LEAST_PER_STATE * size)
    if not is_dense or np.diff(graph.first_choice).max() > 1:
        return None
    if (weights := _as_integers(chain.probability.exact)) is None:
        return None
    from scipy.sparse import csr_array

    # The end is one more state, with no branches.
    first = np.append(graph.first_branch[graph.first_choice], len(weights))
    matrix = csr_array((weights, graph.successor, first), shape=(size + 1, size + 1))
    acts, kinds = ~graph.is_terminal(), np.zeros(size + 1, np.uint64)
    kinds[:-1][acts], kinds[-1] = _numbered(chain.reward.exact) + 2, 1
    place: Array = kinds
    generator, count = np.random.default_rng(0), 0
    for _ in range(_MOST_ROUNDS):
        _, leaders, place = np.unique(place, return_index=True, return_inverse=True)
        if 2 * len(leaders) > size:
            return None
        if len(leaders) == count:
            break
        count = len(leaders)
        own, onward = generator.integers(2**64, size=(2, count), dtype=np.uint64)
        place = own[place] + matrix @ onward[place]
    else:
        return None
    membership = csr_array((np.ones(size + 1, np.uint64), (np.arange(size + 1), place)))
    flows = matrix @ membership
    if (flows != flows[leaders[place]]).nnz or (kinds != kinds[leaders[place]]).any():
        return None
    kept = np.zeros(size + 1, bool)
    kept[leaders] = True
    place = offsets(kept)[leaders[place]]
    choices = graph.first_choice[:-1][kept[:-1] & acts]
    return Lumped(chain.select(offsets(acts[kept[:-1]]), choices, place), place[:-1])


def _as_integers(probabilities: Array) -> Array | None:
    """Over their common denominator, if that fits in a word. Equal ones are mostly one object."""
    examples, codes = equal_rows(probabilities)
    denominator = 1
    for probability in probabilities[examples]:
        if (denominator := math.lcm(denominator, int(probability.denominator))) >= 2**63:
            return None
    return np.array([int(x * denominator) for x in probabilities[examples]], np.uint64)[codes]


def _numbered(numbers: Array) -> Array:
    known: dict[tuple[int, int], int] = {}
    pairs = ((int(x.numerator), int(x.denominator)) for x in numbers)
    return np.array([known.setdefault(pair, len(known)) for pair in pairs], np.uint64)
