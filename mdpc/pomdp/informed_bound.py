"""Upper bounds from revealing the state after a delay.

A delay of one step gives the fast informed bound (Hauskrecht, 2000), and one of two steps the
tighter informed bound (Krale et al., 2025). Both are iterated from above with a margin for
rounding, so every iterate is a bound.
"""

from collections.abc import Callable
from time import thread_time

import numpy as np
from scipy.sparse import csr_array

from mdpc.model.graph import entries_of_rows, row_of_entries
from mdpc.native.kernels import Array
from mdpc.pomdp.reduction import Pomdp

_MOST_ENTRIES = 5_000_000
# Iteration stops once a sweep gains less than this share of the largest value.
_SMALL_GAIN = 1e-5


def informed_bound(
    pomdp: Pomdp, ceiling: Array, scale: float, slack: float, seconds: float
) -> tuple[Array, Array]:
    """Bounds on Q at the beliefs that are one step from a known state.

    Args:
        ceiling: An upper bound on each state's value if states are seen.
        scale: No policy's value is larger in magnitude.
        slack: A bound on the rounding error of one backup.

    Returns:
        Q times the discounted probability of each pair of a choice and an observation, shape
        (pairs, actions), where a state with fewer actions repeats its last; and each branch's pair.
    """
    mdp, (graph, probability, reward) = pomdp.mdp, pomdp.mdp.dynamics
    count, goes_on = graph.state_count - 1, pomdp.observation >= 0
    width = len(pomdp.observations)
    keys = row_of_entries(graph.first_branch).astype(np.int64) * width + pomdp.observation
    pairs, rows = np.unique(keys[goes_on], return_inverse=True)
    pair_of_branch = np.zeros(len(keys), np.int64)
    pair_of_branch[goes_on] = rows
    weights = probability.rounded.values[goes_on] * mdp.discount
    step = csr_array((weights, (rows, graph.successor[goes_on])), shape=(len(pairs), count))
    counts = np.diff(graph.first_choice)[:count, None].astype(np.int64)
    choice = graph.first_choice[:count, None] + np.minimum(np.arange(counts.max()), counts - 1)
    rewards, owner = reward.rounded.values[choice] + slack, pairs // width
    small = _SMALL_GAIN * float(np.abs(ceiling).max())

    def fast(q: Array) -> Array:
        later = np.bincount(owner, _row_maxima(step @ q), graph.choice_count)
        return np.asarray(rewards + later[choice])

    q = _descend(fast, ceiling[:count, None] + np.zeros(choice.shape), small, seconds / 2)
    mass: Array = step.sum(axis=1)
    if not len(pairs) or mass.min() < 1e-200:
        return step @ q, pair_of_branch
    beliefs = csr_array(step / mass[:, None])
    marks = np.asarray(beliefs @ np.random.default_rng(0).random(count)).round(14)
    _, examples, kind = np.unique(marks, True, True)
    # Beliefs that are taken for one another differ by this much, which the margin must cover.
    distance = float(abs(beliefs - beliefs[examples[kind]]).sum(axis=1).max())
    beliefs = beliefs[examples]
    first_pair = np.searchsorted(owner, np.arange(graph.choice_count + 1)).astype(np.uint32)
    taken = choice[beliefs.indices].ravel()
    if np.diff(first_pair)[taken].sum() > _MOST_ENTRIES:
        return step @ q, pair_of_branch
    first, later = entries_of_rows(first_pair, taken)
    entry, action = np.divmod(row_of_entries(first).astype(np.int64), choice.shape[1])
    cell = row_of_entries(beliefs.indptr).astype(np.int64)[entry] * choice.shape[1] + action
    events, rows = np.unique(cell * width + pairs[later] % width, return_inverse=True)
    shape = len(events), len(examples)
    second = csr_array((beliefs.data[entry] * mass[later], (rows, kind[later])), shape=shape)
    margin, cells = 2 * distance * scale, events // width
    now = beliefs @ rewards + margin

    def tighter(q: Array) -> Array:
        later = np.bincount(cells, _row_maxima(second @ q), now.size)
        return np.asarray(now + later.reshape(now.shape))

    tight = _descend(tighter, beliefs @ q + slack, small, seconds)
    return (tight[kind] + margin) * mass[:, None], pair_of_branch


def _row_maxima(matrix: Array) -> Array:
    """Faster than `max(axis=1)` for short rows."""
    return np.asarray(np.asfortranarray(matrix).max(axis=1))


def _descend(backup: Callable[[Array], Array], q: Array, small: float, seconds: float) -> Array:
    end = thread_time() + seconds
    while True:
        q, before = np.minimum(q, backup(q)), q
        if (before - q).max() <= small or thread_time() > end:
            return q
