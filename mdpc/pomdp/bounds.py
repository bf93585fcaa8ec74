"""The two bounds on the value of a belief: α-vectors from below, and points from above."""

import heapq
from collections.abc import Sequence
from time import thread_time
from typing import NamedTuple

import numpy as np

from mdpc.model.graph import row_of_entries
from mdpc.native.kernels import Array
from mdpc.pomdp import kernels
from mdpc.pomdp.blocks import Blocks, Root
from mdpc.pomdp.kernels import MOST_PIVOTS, Points, Pool, Scratch

_POOL_FLOATS, _POOL_VECTORS, _LARGEST_ROOM, _TERMS = 8_000_000, 200_000, 20_011, 6_000_000


def _pool(blocks: Blocks, least: Array | int, first: int = 0) -> Pool:
    sizes = np.diff(blocks.first_state)
    is_entered = np.bincount(blocks.target, minlength=len(sizes)) > 0
    share = min(_POOL_FLOATS // sizes[is_entered].sum().clip(1), _POOL_VECTORS // len(sizes))
    room: Array = np.where(is_entered, min(share, _LARGEST_ROOM), 0) + least + 8
    room |= 1  # a stride that is a power of two would thrash the cache
    base, numbers = (np.append(0, np.cumsum(x)) for x in (room * sizes, room))
    return Pool(np.zeros(base[-1]), base, room, np.zeros(len(sizes), np.int64), numbers + first)


def _matrix(pool: Pool, block: int) -> Array:
    """A view of a block's vectors, shape (states, vectors)."""
    data = pool.data[pool.base[block] : pool.base[block + 1]]
    return data.reshape(-1, pool.room[block])[:, : pool.filled[block]]


def scratch_for(blocks: Blocks, *pools: Pool) -> Scratch:
    size = int(np.diff(blocks.first_state).max())
    edges = max(1, int(np.diff(blocks.first_edge).max()))
    room = max(int(pool.room.max()) for pool in pools)
    return Scratch(
        beliefs=np.zeros((edges, size)),
        upper=np.zeros(edges),
        lower=np.zeros(edges),
        best=np.zeros(edges, np.int64),
        trial=np.zeros(edges, np.int64),
        scores=np.zeros(room),
        candidates=np.zeros(room, np.uint32),
        costs=np.zeros(room),
        matrix=np.zeros(max(int(np.diff(pool.base).max()) for pool in pools)),
        vectors=np.zeros((4 + MOST_PIVOTS, size)),
        places=np.zeros((2, size), np.int64),
        pivots=np.zeros(MOST_PIVOTS, np.int64),
    )


class Plan(NamedTuple):
    """A controller over blocks: each node's move and next node by edge; a node for each root."""

    moves: Sequence[int]
    later: Sequence[Array]
    starts: Sequence[int]


class LowerBound:
    """α-vectors, each of which is the value of a node in one growing controller.

    The first nodes repeat one action for ever. `floor` is a lower bound on any policy's value in
    each state. A vector that has not been the best for a while is dropped, but its node stays.
    """

    def __init__(self, blocks: Blocks, floor: Array, slack: float) -> None:
        self.blocks, self._floor, self._slack = blocks, floor, slack
        counts = np.diff(blocks.first_move)
        self.pool = _pool(blocks, counts)
        self._block_of_move = row_of_entries(blocks.first_move).astype(np.int64)
        self._sizes = np.diff(blocks.first_state)
        self.node, self._last_used = np.zeros((2, self.pool.first[-1]), np.int64)
        self.no_bias, self._clock = np.zeros(self.pool.first[-1]), 0
        self.moves: list[int] = []
        self.later: list[Array] = []

    def load_kernels(self, work: Scratch) -> None:
        """Call them on nothing, so that compiling them is not taken for work."""
        none, empty = np.zeros(0, np.int64), np.zeros(0)
        kernels.look_ahead(self.blocks, self.pool, work, self.no_bias, empty, 0, 0)
        kernels.back_up_vectors(self.blocks, none, none, none, none, self.pool.data, empty)

    def add_blind_policies(self, precision: float, seconds: float) -> None:
        blocks, moves = self.blocks, np.arange(self.blocks.first_move[-1])
        rank = (moves - blocks.first_move[self._block_of_move])[row_of_entries(blocks.first_edge)]
        same = np.minimum(
            blocks.first_move[blocks.target] + rank, blocks.first_move[1:][blocks.target] - 1
        )
        plan = Plan(moves.tolist(), np.split(same, blocks.first_edge[1:-1]), [])
        self.add_plan(plan, self.evaluate(plan, None, precision, seconds))

    def best(self, block: int, belief: Array) -> tuple[int, float]:
        """The best vector at a belief, and its value there."""
        values = belief @ _matrix(self.pool, block)
        at = int(values.argmax())
        self._last_used[self.pool.first[block] + at] = self._clock
        return int(self.pool.first[block]) + at, float(values[at])

    def look_ahead(self, work: Scratch, belief: Array, move: int) -> None:
        kernels.look_ahead(self.blocks, self.pool, work, self.no_bias, belief, move, move + 1)

    def back_up(self, work: Scratch, block: int, belief: Array) -> None:
        blocks, pool = self.blocks, self.pool
        low, high = blocks.first_move[block : block + 2].tolist()
        move = kernels.look_ahead(blocks, pool, work, self.no_bias, _blurred(belief), low, high)
        targets = blocks.target[blocks.edges(move)]
        best, alpha = work.best[: len(targets)], np.empty(len(belief))
        later, span = best - pool.first[targets] + pool.base[targets], np.array([0, len(belief)])
        kernels.back_up_vectors(blocks, np.array([move]), span, later, pool.room, pool.data, alpha)
        alpha -= self._slack
        self._clock += 1
        self._last_used[best] = self._clock
        if belief @ alpha > self.best(block, belief)[1] + self._slack:
            self.moves.append(move)
            self.later.append(self.node[best])
            self._store(block, alpha, len(self.moves) - 1)

    def _store(self, block: int, alpha: Array, node: int) -> None:
        """In place of a vector that it dominates, or else at the end, or else of the stalest."""
        pool, first = self.pool, self.pool.first[block]
        vectors = _matrix(pool, block)
        near = np.flatnonzero((vectors[0] <= alpha[0]) & (vectors[-1] <= alpha[-1]))[-64:]
        if len(worse := near[(vectors[:, near] <= alpha[:, None]).all(axis=0)]):
            at = worse[-1]
        elif (at := pool.filled[block]) < pool.room[block]:
            pool.filled[block] += 1
        else:
            at = self._last_used[first : first + at].argmin()
        _matrix(pool, block)[:, at] = alpha
        self.node[first + at], self._last_used[first + at] = node, self._clock

    def prune(self) -> None:
        """Drop the vectors that were not used in the last third of all backups."""
        pool = self.pool
        for block in np.flatnonzero(pool.filled > 16).tolist():
            first = pool.first[block]
            used = self._last_used[first : first + pool.filled[block]]
            kept = np.flatnonzero(used >= min(self._clock * 2 // 3, np.sort(used)[-16]))
            vectors, pool.filled[block] = _matrix(pool, block)[:, kept], len(kept)
            _matrix(pool, block)[:] = vectors
            for column in (self.node, self._last_used):
                column[first : first + len(kept)] = column[first + kept]

    def entries(self, move: int) -> int:
        edges = self.blocks.edges(move)
        return int(self.blocks.first_entry[edges.stop] - self.blocks.first_entry[edges.start]) + 1

    def whole_plan(self, roots: Sequence[Root], most_entries: int) -> Plan | None:
        """All the nodes behind the bound at the start, unless they are too many."""
        starts = [int(self.node[self.best(root.block, root.belief)[0]]) for root in roots]
        nodes = list(dict.fromkeys(starts))
        number = {node: at for at, node in enumerate(nodes)}
        for node in nodes:
            if (most_entries := most_entries - self.entries(self.moves[node])) < 0:
                return None
            for following in self.later[node].tolist():
                if following not in number:
                    number[following] = len(nodes)
                    nodes.append(following)
        later = [np.array([number[x] for x in self.later[n].tolist()], np.int64) for n in nodes]
        return Plan([self.moves[n] for n in nodes], later, [number[x] for x in starts])

    def compact_plan(
        self, work: Scratch, roots: Sequence[Root], most_entries: int, scale: float
    ) -> tuple[Plan, Array]:
        """A controller with one node for each vector that is met from the start, likeliest first,
        whose edges lead to the best vector at the next belief (Grześ et al., 2015). Once it is
        large, edges keep to the nodes that it has. Also gives those vectors, end to end."""
        blocks, pool = self.blocks, self.pool
        number: dict[int, int] = {}
        queue: list[tuple[float, int]] = []
        moves, vectors, later = list[int](), list[Array](), dict[int, Array]()
        penalty, spent = np.full(len(self.no_bias), -4.0 * scale), 0

        def meet(vector: int, block: int, belief: Array) -> int:
            nonlocal spent
            if vector not in number:
                number[vector], penalty[vector] = len(moves), 0
                moves.append(self.moves[self.node[vector]])
                vectors.append(_matrix(pool, block)[:, vector - pool.first[block]])
                spent += self.entries(moves[-1])
            if number[vector] not in later:
                reached[vector] = reached.get(vector, 0) + belief
                heapq.heappush(queue, (-reached[vector].sum(), vector))
            return number[vector]

        reached: dict[int, Array] = {}
        starts = [meet(self.best(x.block, x.belief)[0], x.block, x.belief * x.mass) for x in roots]
        while queue:
            if number[vector := heapq.heappop(queue)[1]] in later:
                continue
            move, mass = moves[number[vector]], max(reached[vector].sum(), 1e-200)
            bias = self.no_bias if spent < most_entries else penalty
            kernels.look_ahead(
                blocks, pool, work, bias, _blurred(reached[vector] / mass), move, move + 1
            )
            targets = blocks.target[blocks.edges(move)].tolist()
            later[number[vector]] = row = np.zeros(len(targets), np.int64)
            for k, block in enumerate(targets):
                row[k] = meet(
                    int(work.best[k]), block, work.beliefs[k, : self._sizes[block]] * mass
                )
        return Plan(moves, [later[n] for n in range(len(moves))], starts), np.concatenate(vectors)

    def _spans(self, plan: Plan) -> Array:
        return np.append(0, np.cumsum(self._sizes[self._block_of_move[list(plan.moves)]]))

    def evaluate(self, plan: Plan, guess: Array | None, precision: float, seconds: float) -> Array:
        """The nodes' vectors, end to end, by iteration from vectors that are lower bounds on the
        optimum. So is every iterate."""
        moves, first, end = np.array(plan.moves), self._spans(plan), thread_time() + seconds
        later, strides = first[np.concatenate(plan.later)], np.ones(len(self._sizes), np.int64)
        if guess is None:
            homes = self._block_of_move[moves].tolist()
            guess = self._floor[np.concatenate([self.blocks.states(x) for x in homes])]
        while True:
            before, guess = guess, np.empty(len(guess))
            kernels.back_up_vectors(self.blocks, moves, first, later, strides, before, guess)
            guess -= self._slack
            if np.abs(guess - before).max() <= precision + 2 * self._slack or thread_time() > end:
                return guess

    def value_of(self, plan: Plan, vectors: Array, roots: Sequence[Root]) -> float:
        first = self._spans(plan)
        pairs = zip(roots, plan.starts, strict=True)
        return sum(x.mass * float(x.belief @ vectors[first[n] : first[n + 1]]) for x, n in pairs)

    def add_plan(self, plan: Plan, vectors: Array) -> None:
        shift, first = len(self.moves), self._spans(plan)
        self.moves += plan.moves
        self.later += [row + shift for row in plan.later]
        for node, move in enumerate(plan.moves):
            alpha = vectors[first[node] : first[node + 1]]
            self._store(self._block_of_move[move], alpha, shift + node)


def _blurred(belief: Array) -> Array:
    """With a trace of every state, so that impossible observations get sensible edges too."""
    return belief + 1e-13


class UpperBound:
    """Values at a growing set of beliefs, between which linear programs interpolate."""

    def __init__(
        self, blocks: Blocks, informed: Array, pair_of_entry: Array, scale: float, slack: float
    ) -> None:
        self.blocks, self.pool = blocks, _pool(blocks, 0, len(blocks.state))
        count, width = int(self.pool.first[-1]), informed.shape[1]
        sizes, block = np.diff(blocks.first_state), row_of_entries(blocks.first_move)
        move, edge = row_of_entries(blocks.first_edge), row_of_entries(blocks.first_entry)
        first_informed = np.append(0, np.cumsum(sizes[block[move]]))
        rows = np.zeros((first_informed[-1], width))
        rows[first_informed[edge] + blocks.source] = informed[pair_of_entry]
        # Q at the corners, in the layout of the rewards.
        row_edge = row_of_entries(first_informed)
        at = blocks.first_reward[move[row_edge]] + np.arange(len(rows)) - first_informed[row_edge]
        corner_q = blocks.reward + slack + np.bincount(at, rows.max(axis=1), len(blocks.reward))
        own = row_of_entries(blocks.first_reward)
        corner = blocks.first_state[block[own]] + np.arange(len(own)) - blocks.first_reward[own]
        q = np.full((count, width), -np.inf)
        q[corner, own - blocks.first_move[block[own]]] = corner_q
        self._longest_form = int(np.diff(blocks.first_edge).max() * 2 * sizes.max())
        terms = _TERMS + self._longest_form
        self.points = Points(
            value=q.max(axis=1),
            q=q,
            constant=np.zeros(q.shape),
            span=np.zeros((*q.shape, 2), np.int64),
            term=np.zeros(terms, np.uint32),
            share=np.zeros(terms),
            used=np.zeros(1, np.int64),
            informed=rows,
            first_informed=first_informed,
            scale=scale,
            slack=slack,
        )
        self._backed_up: dict[int, None] = {}

    def find(self, work: Scratch, block: int, belief: Array) -> int:
        return kernels.find_point(self.blocks, self.pool, self.points, work, block, belief)

    def place(self, point: int) -> tuple[int, Array]:
        """A point's block and belief."""
        first_state = self.blocks.first_state
        if point < first_state[-1]:
            block = int(first_state.searchsorted(point, "right")) - 1
            return block, (np.arange(first_state[block], first_state[block + 1]) == point) * 1.0
        block = int(self.pool.first.searchsorted(point, "right")) - 1
        return block, _matrix(self.pool, block)[:, point - self.pool.first[block]].copy()

    def q_at(self, work: Scratch, belief: Array, move: int) -> float:
        """A bound on Q at any belief, which is not kept."""
        used = self.points.used[0]
        bound = kernels.back_up_point(self.blocks, self.pool, self.points, work, belief, move)
        self.points.used[0] = used
        return bound

    def back_up(self, work: Scratch, point: int, block: int, belief: Array) -> tuple[int, Array]:
        """Back up the best action until it stays the best. Returns its move and edges' bounds."""
        points, low = self.points, int(self.blocks.first_move[block])
        q, fresh = points.q[point], dict[int, Array]()
        while (action := int(q.argmax())) not in fresh:
            if (begin := points.used[0]) > _TERMS:
                begin = points.used[0] = 0
                points.span[:] = 0
            bound = kernels.back_up_point(
                self.blocks, self.pool, points, work, belief, low + action
            )
            q[action], fresh[action] = min(q[action], bound), work.upper.copy()
            points.constant[point, action] = work.costs[0]
            points.span[point, action] = begin, points.used[0]
        points.value[point], self._backed_up[point] = min(points.value[point], q[action]), None
        return low + action, fresh[action]

    def sweep(self, precision: float, seconds: float) -> None:
        order, end = np.array(list(reversed(self._backed_up)), np.int64), thread_time() + seconds
        while kernels.sweep_points(self.points, order) > precision and thread_time() < end:
            pass

    def terms(self, point: int) -> tuple[Array, Array]:
        """The points on which this one's value rests, and their weights."""
        span = slice(*self.points.span[point, self.points.q[point].argmax()])
        return self.points.term[span], self.points.share[span]
