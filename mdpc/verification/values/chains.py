"""Expected totals along a Markov chain, in floats and with nothing proved."""

import numpy as np

from mdpc.base.numbers.numerals import EPSILON
from mdpc.model.graph import INDEX, offsets
from mdpc.native.kernels import Array
from mdpc.solvers.float_model import NO_ERRORS, FloatModel
from mdpc.solvers.guess.guesser import Guesser
from mdpc.solvers.request import Accuracy

_LARGEST_FACTORED, _SMALLEST_SPARSE, _MOST_SPARSE_LINKS = 1_000, 200, 8
# Keeps a loop that never ends solvable: a free one totals 0, and a paying one something huge.
_LEAK = 1e-10
_TOLERANCE, _ROUNDS = 1e-4, 30


def expected_totals(
    gains: Array, sources: Array, targets: Array, chances: Array, discount: float
) -> Array:
    """x = gains + γPx, for links sorted by source. What a row lacks of 1 ends the chain, as does
    the target `len(gains)`."""
    size, leak = len(gains), 1 - discount or _LEAK
    if not gains.any() or leak >= 1:
        return gains.copy()
    is_linked = np.zeros(size + 1, bool)
    is_linked[sources[targets < size]] = True
    if is_linked.sum() <= _LARGEST_FACTORED:
        totals, rank = np.append(gains, 0), np.cumsum(is_linked) - 1
        is_inner, weights = is_linked[targets], (1 - leak) * chances
        totals += np.bincount(sources, weights * totals[targets] * ~is_inner, size + 1)
        is_inner &= weights > 0
        rows, columns = rank[sources[is_inner]], rank[targets[is_inner]]
        totals[is_linked] = _factored(totals[is_linked], rows, columns, weights[is_inner])
        return totals[:-1]
    first = offsets(np.bincount(sources, minlength=size))
    rest = np.maximum(1 - np.bincount(sources, chances, size), 0)
    each, ends = np.arange(size + 1, dtype=INDEX), first[1:].astype(np.intp)
    chain = FloatModel(
        each,
        first + each,
        np.insert(targets, ends, size).astype(INDEX),
        np.insert(chances, ends, rest),
        gains,
        NO_ERRORS,
        1 - leak,
        leak,
        EPSILON,
    )
    accuracy = Accuracy(_TOLERANCE, True, np.zeros(0, np.intp), np.zeros(0))
    return Guesser(chain, accuracy, False, _ROUNDS).guess().values


def _factored(gains: Array, rows: Array, columns: Array, weights: Array) -> Array:
    count = len(gains)
    if count < _SMALLEST_SPARSE or len(rows) > _MOST_SPARSE_LINKS * count:
        matrix = np.bincount(rows * count + columns, weights, count * count).reshape(count, count)
        return np.asarray(np.linalg.solve(np.eye(count) - matrix, gains))
    from scipy import sparse
    from scipy.sparse.linalg import spsolve

    links = sparse.csc_array((weights, (rows, columns)), shape=(count, count))
    return np.asarray(spsolve(sparse.eye_array(count, format="csc") - links, gains))
