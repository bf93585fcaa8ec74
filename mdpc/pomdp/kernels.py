"""Point-based backups of the two bounds on the value of a belief.

The value is convex and positively homogeneous, so beliefs need not sum to 1. Every backup adds a
`slack` that covers its own rounding, so each stored number is a bound as it stands.
"""

from typing import NamedTuple

import numpy as np

from mdpc.native.kernels import Array, helper, kernel
from mdpc.pomdp.blocks import Blocks

MOST_PIVOTS = 40
# Two beliefs are one point if either holds this share of the other.
_SAME = 1 - 1e-10


class Pool(NamedTuple):
    """Vectors over each block, stored by coordinate so that loops over them vectorise.

    Coordinate `j` of a block's vector `i` is `data[base[block] + j * room[block] + i]`, and its
    number among all vectors is `first[block] + i`.
    """

    data: Array
    base: Array
    room: Array
    filled: Array
    first: Array


class Points(NamedTuple):
    """The upper bound: a `value` and a row of `q` for each corner and then each stored belief.

    A corner has the number of its place in `Blocks.state`. The last backup of a point and action is
    kept as the linear form `constant + Σ share * value[term]` over the terms in its `span`.
    `informed[first_informed[edge] + place]` is a row of the informed bound.
    """

    value: Array
    q: Array
    constant: Array
    span: Array
    term: Array
    share: Array
    used: Array
    informed: Array
    first_informed: Array
    scale: float
    slack: float


class Scratch(NamedTuple):
    """Work space. After a backup, each edge of the move has its successor belief in `beliefs`, its
    bounds in `upper` and `lower`, and its best α-vector in `best`."""

    beliefs: Array
    upper: Array
    lower: Array
    best: Array
    trial: Array
    scores: Array
    candidates: Array
    costs: Array
    matrix: Array
    vectors: Array
    places: Array
    pivots: Array


@helper
def _successor(blocks: Blocks, edge: int, belief: Array, after: Array) -> int:
    """Writes the unnormalised belief after an edge, and returns its length."""
    target = blocks.target[edge]
    size = blocks.first_state[target + 1] - blocks.first_state[target]
    for j in range(size):
        after[j] = 0.0
    for at in range(blocks.first_entry[edge], blocks.first_entry[edge + 1]):
        after[blocks.sink[at]] += belief[blocks.source[at]] * blocks.weight[at]
    return int(size)


@helper
def _reward(blocks: Blocks, move: int, belief: Array) -> float:
    total = 0.0
    for j in range(len(belief)):
        total += belief[j] * blocks.reward[blocks.first_reward[move] + j]
    return total


@helper
def _best_vector(pool: Pool, block: int, belief: Array, bias: Array, scores: Array) -> int:
    """The α-vector with the largest product with the belief plus its `bias`, in the block."""
    count, best, first = pool.filled[block], 0, pool.first[block]
    for i in range(count):
        scores[i] = 0.0
    for j in range(len(belief)):
        weight = belief[j]
        if weight > 0:
            row = pool.data[pool.base[block] + j * pool.room[block] :]
            for i in range(count):
                scores[i] += weight * row[i]
    top = -np.inf
    for i in range(count):
        if scores[i] + bias[first + i] > top:
            best, top = i, scores[i] + bias[first + i]
    return best


@kernel
def look_ahead(
    blocks: Blocks, pool: Pool, work: Scratch, bias: Array, belief: Array, low: int, high: int
) -> int:
    """The best of the moves `low..high - 1` under the α-vectors, whose edges then fill `work`."""
    best, top = low, -np.inf
    for move in range(low, high):
        total, first = _reward(blocks, move, belief), blocks.first_edge[move]
        edges = blocks.first_edge[move + 1] - first
        for k in range(edges):
            target = blocks.target[first + k]
            after = work.beliefs[k][: _successor(blocks, first + k, belief, work.beliefs[k])]
            at = _best_vector(pool, target, after, bias, work.scores)
            work.trial[k], work.lower[k] = pool.first[target] + at, work.scores[at]
            total += work.scores[at]
        if total > top:
            best, top = move, total
            for k in range(edges):
                work.best[k] = work.trial[k]
    return best


@kernel
def back_up_vectors(
    blocks: Blocks, moves: Array, first: Array, later: Array, stride: Array, data: Array, out: Array
) -> None:
    """For each move, the α-vector of taking it and then following one vector for each edge.

    Those vectors begin at `data[later[k]]`, with `stride[block]` between coordinates. The result
    for move `n` goes to `out[first[n]:first[n + 1]]`.
    """
    k = 0
    for n in range(len(moves)):
        move, alpha = moves[n], out[first[n] : first[n + 1]]
        for j in range(len(alpha)):
            alpha[j] = blocks.reward[blocks.first_reward[move] + j]
        for edge in range(blocks.first_edge[move], blocks.first_edge[move + 1]):
            vector, step = data[later[k] :], np.uint64(stride[blocks.target[edge]])
            for at in range(blocks.first_entry[edge], blocks.first_entry[edge + 1]):
                alpha[blocks.source[at]] += blocks.weight[at] * vector[blocks.sink[at] * step]
            k += 1


@helper
def _ratios(pool: Pool, block: int, belief: Array, ratios: Array) -> None:
    """For each stored point, the inverse of the largest multiple of it that the belief holds."""
    count = pool.filled[block]
    for i in range(count):
        ratios[i] = 0.0
    for j in range(len(belief)):
        inverse = 1 / max(belief[j], 1e-300)
        row = pool.data[pool.base[block] + j * pool.room[block] :]
        for i in range(count):
            ratio = row[i] * inverse
            ratios[i] = ratio if ratio > ratios[i] else ratios[i]


@helper
def _informed(points: Points, edge: int, belief: Array) -> float:
    best, rows = -np.inf, points.informed[points.first_informed[edge] :]
    for action in range(rows.shape[1]):
        total = 0.0
        for j in range(len(belief)):
            total += belief[j] * rows[j, action]
        best = max(best, total)
    return best


@kernel
def find_point(
    blocks: Blocks, pool: Pool, points: Points, work: Scratch, block: int, belief: Array
) -> int:
    """The point at a belief that sums to 1, which is added if new; or -1 if there is no room."""
    point = -1
    for j in range(len(belief)):
        if belief[j] > _SAME:
            point = blocks.first_state[block] + j
    if point < 0:
        count = pool.filled[block]
        _ratios(pool, block, belief, work.scores)
        for i in range(count):
            if work.scores[i] * _SAME < 1:
                return int(pool.first[block] + i)
        if count == pool.room[block]:
            return -1
        point, pool.filled[block] = pool.first[block] + count, count + 1
        for j in range(len(belief)):
            pool.data[pool.base[block] + j * pool.room[block] + count] = belief[j]
        low, best = blocks.first_move[block], -np.inf
        for move in range(low, blocks.first_move[block + 1]):
            total = _reward(blocks, move, belief) + points.slack
            for edge in range(blocks.first_edge[move], blocks.first_edge[move + 1]):
                total += _informed(points, edge, belief)
            points.q[point, move - low], best = total, max(best, total)
        points.value[point] = best
    return point


@helper
def _transform(work: Scratch, size: int, pivots: int, column: Array) -> None:
    """Multiplies a column by the inverse of the basis."""
    for pivot in range(pivots):
        eta, row = work.vectors[4 + pivot], work.pivots[pivot]
        factor = column[row] / eta[row]
        for j in range(size):
            column[j] -= factor * eta[j]
        column[row] = factor


@helper
def _price(work: Scratch, size: int, count: int, pivots: int, tiny: float) -> int:
    """The candidate with the least reduced cost, or -1 if none is below `-tiny`."""
    prices, reduced = work.vectors[2], work.scores
    for j in range(size):
        prices[j] = work.vectors[1, j]
    for pivot in range(pivots - 1, -1, -1):
        eta, row = work.vectors[4 + pivot], work.pivots[pivot]
        total = prices[row]
        prices[row] = 0.0
        for j in range(size):
            total -= prices[j] * eta[j]
        prices[row] = total / eta[row]
    for i in range(count):
        reduced[i] = work.costs[i]
    for j in range(size):
        price, coordinates = prices[j], work.matrix[j * count :]
        if price != 0:
            for i in range(count):
                reduced[i] -= price * coordinates[i]
    best, least = -1, -tiny
    for i in range(count):
        if reduced[i] < least:
            best, least = i, reduced[i]
    return best


@helper
def _simplex(work: Scratch, size: int, count: int, first: int, tiny: float) -> None:
    """Lowers Σ weight * cost over the ways to write a belief as a sum of points.

    This is the revised simplex method with the inverse in product form. It starts from the corners,
    and its first pivot gives the sawtooth bound. It need not finish, nor be accurate.
    """
    weights = work.vectors[0]
    for pivot in range(min(MOST_PIVOTS, 3 * size)):
        entering = _price(work, size, count, pivot, tiny) if pivot else first
        if entering < 0:
            break
        column = work.vectors[4 + pivot]
        for j in range(size):
            column[j] = work.matrix[j * count + entering]
        _transform(work, size, pivot, column)
        row, step = -1, np.inf
        for j in range(size):
            if column[j] > 1e-11 and weights[j] < step * column[j]:
                row, step = j, weights[j] / column[j]
        if row < 0:
            break
        for j in range(size):
            weights[j] = max(weights[j] - step * column[j], 0.0)
        weights[row] = step
        work.vectors[1, row] = work.costs[entering]
        work.places[1, row] = work.candidates[entering]
        work.pivots[pivot] = row


@helper
def _interpolate(
    pool: Pool, points: Points, work: Scratch, block: int, corner: int, belief: Array
) -> int:
    """Chooses points whose weighted sum lies under the belief, with a low sum of values.

    Returns the size of the support. For each place in it, `work.places[1]` has a point of the block
    or -1, and `work.vectors[0]` its weight.
    """
    size, mass, count = 0, 0.0, 0
    for j in range(len(belief)):
        if belief[j] > 0:
            work.places[0, size], work.places[1, size] = j, -1
            work.vectors[0, size], work.vectors[1, size] = belief[j], 0.0
            size, mass = size + 1, mass + belief[j]
    if size < 2:
        return size
    ratios, values = work.scores, points.value[pool.first[block] :]
    _ratios(pool, block, belief, ratios)
    for i in range(pool.filled[block]):
        if ratios[i] * mass * _SAME < 1:
            work.places[1, 0], work.vectors[0, 0] = i, 1 / ratios[i]
            return 1
        if ratios[i] < 1e200:
            work.candidates[count], work.costs[count], ratios[count] = i, values[i], ratios[i]
            count += 1
    for k in range(size):
        j = work.places[0, k]
        row, copy = pool.data[pool.base[block] + j * pool.room[block] :], work.matrix[k * count :]
        for i in range(count):
            copy[i] = row[work.candidates[i]]
        value = points.value[corner + j]
        for i in range(count):
            work.costs[i] -= copy[i] * value
    entering, least = -1, 0.0
    for i in range(count):
        if work.costs[i] < least * ratios[i]:
            entering, least = i, work.costs[i] / ratios[i]
    _simplex(work, size, count, entering, 1e-10 * points.scale)
    return size


@kernel
def back_up_point(
    blocks: Blocks, pool: Pool, points: Points, work: Scratch, belief: Array, move: int
) -> float:
    """An upper bound on Q at a belief. Its linear form is appended to the terms, and its constant
    is left in `work.costs[0]`.

    Whatever weights the simplex method gives, the rest of the successor belief goes to the corners,
    and any excess is charged at the largest value that a policy can have.
    """
    constant, first = _reward(blocks, move, belief) + points.slack, blocks.first_edge[move]
    total, used, rest = constant, points.used[0], work.vectors[3]
    for k in range(blocks.first_edge[move + 1] - first):
        block = blocks.target[first + k]
        after = work.beliefs[k][: _successor(blocks, first + k, belief, work.beliefs[k])]
        corner, begin, excess, bound = blocks.first_state[block], used, 0.0, 0.0
        size = _interpolate(pool, points, work, block, corner, after)
        for j in range(len(after)):
            rest[j] = after[j]
        for at in range(size):
            i, weight = work.places[1, at], work.vectors[0, at]
            if i >= 0 and 0 < weight < 2:
                points.term[used], points.share[used] = pool.first[block] + i, weight
                used += 1
                for j in range(len(after)):
                    rest[j] -= weight * pool.data[pool.base[block] + j * pool.room[block] + i]
        for j in range(len(after)):
            if rest[j] > 1e-15:
                points.term[used], points.share[used] = corner + j, rest[j]
                used += 1
            else:
                excess += abs(rest[j]) * points.scale
        for at in range(begin, used):
            bound += points.share[at] * points.value[points.term[at]]
        informed = _informed(points, first + k, belief)
        if not bound + excess <= informed + points.slack:
            used, bound, excess = begin, 0.0, informed
        work.upper[k] = bound + excess
        total, constant = total + bound + excess, constant + excess
    points.used[0], work.costs[0] = used, constant
    return total


@kernel
def sweep_points(points: Points, order: Array) -> float:
    """Gauss-Seidel value iteration on the linear forms. Returns the largest fall of a value."""
    fall = 0.0
    for point in order:
        best, q = -np.inf, points.q[point]
        for action in range(len(q)):
            low, high = points.span[point, action, 0], points.span[point, action, 1]
            if high > low and q[action] > best:
                total = points.constant[point, action]
                for at in range(low, high):
                    total += points.share[at] * points.value[points.term[at]]
                q[action] = min(q[action], total)
            best = max(best, q[action])
        fall = max(fall, points.value[point] - best)
        points.value[point] = min(points.value[point], best)
    return fall
