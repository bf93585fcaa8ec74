"""Heuristic search that closes the two bounds at the start.

Trials follow the upper bound as in HSVI (Smith and Simmons, 2004), or the lower bound's own policy.
Between trials, value iteration over the stored points lowers the upper bound, and the evaluation of
a compact controller raises the lower one.
"""

from random import Random
from time import thread_time

import numpy as np

from mdpc.base.numbers.numerals import EPSILON
from mdpc.native.kernels import Array
from mdpc.pomdp.blocks import find_blocks
from mdpc.pomdp.bounds import LowerBound, Plan, UpperBound, scratch_for
from mdpc.pomdp.informed_bound import informed_bound
from mdpc.pomdp.kernels import MOST_PIVOTS
from mdpc.pomdp.reduction import Pomdp

_DEEPEST, _EXPLORATION = 300, 0.1
# The transitions that a controller may have for each second of the time limit, as it must be
# certified afterwards.
_ENTRIES_PER_SECOND = 200_000


class Search:
    """`floor` and `ceiling` bound every policy's value in each state. `seconds` is the time limit,
    by which the parts of the work are sized."""

    def __init__(self, pomdp: Pomdp, floor: Array, ceiling: Array, seconds: float) -> None:
        self.blocks, self.roots, branches = find_blocks(pomdp)
        blocks, (_, probability, reward) = self.blocks, pomdp.mdp.dynamics
        self._sizes, self._discount = np.diff(blocks.first_state), pomdp.mdp.discount
        self.scale = float(max(np.abs(floor).max(), np.abs(ceiling).max()))
        # No sum in a backup has more terms, and their magnitudes add up to under 4 * scale.
        terms = (np.diff(blocks.first_edge).max() + 2) * (2 * self._sizes.max() + MOST_PIVOTS)
        terms += np.diff(pomdp.mdp.graph.first_branch).max()
        relative = terms * EPSILON + probability.rounded.largest_relative_error()
        self.slack = float(4 * self.scale * relative + reward.rounded.errors().max() + 1e-300)
        self._seconds, self._random = min(seconds, 100), Random(0)
        self._most_entries = int(_ENTRIES_PER_SECOND * max(self._seconds, 1))
        informed, pairs = informed_bound(pomdp, ceiling, self.scale, self.slack, seconds / 8)
        self.upper = UpperBound(blocks, informed, pairs[branches], self.scale, self.slack)
        self.lower = LowerBound(blocks, floor, self.slack)
        self.work = scratch_for(blocks, self.upper.pool, self.lower.pool)
        began = thread_time()
        self._starts = [self.upper.find(self.work, x.block, x.belief) for x in self.roots]
        self._load_kernels()
        self.compiling_seconds = thread_time() - began
        self.lower.add_blind_policies(1e-7 * self.scale, self._seconds / 50)
        self._compact: tuple[float, Plan] | None = None
        # For the trials of each bound: the seconds spent, and a fading sum of gains and of seconds.
        self._spent, self._gains, self._costs = np.full((3, 2), 1e-9)
        self._next_compaction = 0.0

    def _load_kernels(self) -> None:
        self.upper.q_at(
            self.work, self.roots[0].belief, int(self.blocks.first_move[self.roots[0].block])
        )
        self.upper.sweep(0, 0)
        self.lower.load_kernels(self.work)

    def bounds(self) -> tuple[float, float]:
        """At the start. The upper one is proved; the lower is, once its controller is certified."""
        lower = upper = 0.0
        for root, point in zip(self.roots, self._starts, strict=True):
            lower += root.mass * self.lower.best(root.block, root.belief)[1]
            upper += root.mass * self._upper_at(point, root.belief)
        return lower, upper + self.slack * (1 + len(self.roots))

    def _upper_at(self, point: int, belief: Array) -> float:
        if point < 0:
            return self.scale
        distance = np.abs(self.upper.place(point)[1] - belief).sum()
        return float(self.upper.points.value[point] + distance * self.scale)

    def step(self, target: float, end: float) -> None:
        """A little more work towards a gap of `target`, on the bound that has gained faster."""
        lower, upper = self.bounds()
        began, gap = thread_time(), upper - lower
        shares, rates = self._spent / self._spent.sum(), self._gains / self._costs
        side = 0 if shares[0] < 0.15 else 1 if shares[1] < 0.25 else int(rates[1] >= rates[0])
        weights = [x.mass for x in self.roots]
        while thread_time() < min(began + 0.002 + self._spent.sum() / 50, end):
            (root,) = self._random.choices(range(len(weights)), weights)
            if side:
                self.trial(self._wander(self._starts[root]), max(gap, target) / 2, end)
            else:
                self._policy_trial(self.roots[root].block, self.roots[root].belief, gap, end)
        if side:
            self.upper.sweep(gap * 1e-5, (thread_time() - began) / 3)
        after, seconds = self.bounds(), thread_time() - began
        self._spent[side] += seconds
        self._gains[side] = 0.7 * self._gains[side] + gap - (after[1] - after[0])
        self._costs[side] = 0.7 * self._costs[side] + seconds
        if self._spent.sum() > self._next_compaction and thread_time() < end:
            began = thread_time()
            self.compact(gap)
            self._next_compaction = 1.3 * self._spent.sum() + 4 * (thread_time() - began)

    def _wander(self, point: int) -> int:
        """The start or, at times, a point on which its bound rests, such as a corner."""
        while point >= 0 and self._random.random() < 0.6:
            terms, shares = self.upper.terms(point)
            if not len(terms):
                break
            point = int(terms[self._draw(shares)])
        return point

    def _draw(self, weights: Array) -> int:
        totals = weights.cumsum()
        return min(int(totals.searchsorted(self._random.random() * totals[-1])), len(totals) - 1)

    def trial(self, point: int, precision: float, end: float) -> None:
        """Descend by the upper bound's action, to observations whose gap is over the discounted
        `precision`, and back up both bounds on the way home."""
        work, path = self.work, dict[int, tuple[int, Array]]()
        while point >= 0 and point not in path and len(path) < _DEEPEST and thread_time() < end:
            path[point] = block, belief = self.upper.place(point)
            move, upper = self.upper.back_up(work, point, block, belief)
            self.lower.look_ahead(work, belief, move)
            targets, masses = self._successors(move)
            precision /= max(self._discount, 1e-9)
            excess = (upper - work.lower)[: len(masses)] - masses * precision
            if not (excess := np.where(masses > 1e-200, excess, 0).clip(0)).any():
                break
            k = self._draw(excess)
            after = work.beliefs[k, : self._sizes[targets[k]]] / masses[k]
            point = self.upper.find(work, int(targets[k]), after)
        for point, (block, belief) in reversed(path.items()):
            self.upper.back_up(work, point, block, belief)
            self.lower.back_up(work, block, belief)

    def _successors(self, move: int) -> tuple[Array, Array]:
        """The block and the discounted probability of each belief in the work space."""
        targets = self.blocks.target[self.blocks.edges(move)]
        rows = self.work.beliefs[: len(targets)]
        return targets, rows.sum(
            axis=1, where=np.arange(rows.shape[1]) < self._sizes[targets, None]
        )

    def _policy_trial(self, block: int, belief: Array, gap: float, end: float) -> None:
        """Back up along an episode of the lower bound's policy, with some random actions."""
        path, reach = list[tuple[int, Array]](), 1.0
        while reach > min(0.1, gap / self.scale) and len(path) < _DEEPEST:
            path.append((block, belief))
            move = self.lower.moves[self.lower.node[self.lower.best(block, belief)[0]]]
            if self._random.random() < _EXPLORATION:
                move = self._random.randrange(*self.blocks.first_move[block : block + 2])
            self.lower.look_ahead(self.work, belief, move)
            targets, masses = self._successors(move)
            if masses.sum() < 1e-100:
                break
            k = self._draw(masses)
            block, reach = int(targets[k]), reach * masses.sum()
            belief = self.work.beliefs[k, : self._sizes[block]] / masses[k]
        for block, belief in reversed(path):
            if thread_time() < end:
                self.lower.back_up(self.work, block, belief)

    def compact(self, gap: float) -> None:
        """Evaluate a compact controller, add its vectors, and keep it if it is the best so far."""
        lower = self.lower
        plan, guess = lower.compact_plan(self.work, self.roots, self._most_entries, self.scale)
        precision = max(gap, 0) * 1e-3 * max(1 - self._discount, 1e-3)
        # Undiscounted, a loop would keep whatever value it is given at first.
        vectors = lower.evaluate(
            plan, guess if self._discount < 1 else None, precision, self._seconds / 20
        )
        lower.prune()
        lower.add_plan(plan, vectors)
        value = lower.value_of(plan, vectors, self.roots)
        if self._compact is None or value >= self._compact[0]:
            self._compact = value, plan

    def plan(self, allowance: float) -> Plan:
        """The best controller of a size that can be certified. A compact one is preferred if it
        loses no more than `allowance`."""
        lower, upper = self.bounds()
        self.compact(upper - lower)
        assert self._compact is not None
        value, compact = self._compact
        if value >= self.bounds()[0] - allowance:
            return compact
        return self.lower.whole_plan(self.roots, self._most_entries) or compact

    def useful_actions(self, states: Array, weights: Array, end: float) -> list[int]:
        """The ranks of the actions that may be optimal at a belief over these states. Each other
        action's upper bound is below the lower bound there."""
        block = self._block_holding(states)
        belief = np.zeros(self._sizes[block])
        belief[np.searchsorted(self.blocks.states(block), states)] = weights
        low, high = self.blocks.first_move[block : block + 2].tolist()
        useful = list(range(high - low))
        for attempt in range(12):
            least = self.lower.best(block, belief)[1] - 2 * self.slack
            bounds = {x: self.upper.q_at(self.work, belief, low + x) for x in useful}
            useful = [x for x in useful if bounds[x] >= least]
            precision = max(bounds.values()) - least
            if len(useful) == 1 or (attempt > 3 and precision < 1e-9 * self.scale):
                break
            for action in [None, *useful]:
                for point in self._points_after(
                    block, belief, None if action is None else low + action
                ):
                    self.trial(point, precision / 4, end)
        return useful

    def _points_after(self, block: int, belief: Array, move: int | None) -> list[int]:
        """The points at a move's successor beliefs or, with no move, at the belief itself."""
        if move is None:
            return [self.upper.find(self.work, block, belief)]
        self.lower.look_ahead(self.work, belief, move)
        return [
            self.upper.find(
                self.work, int(target), self.work.beliefs[k, : self._sizes[target]] / mass
            )
            for k, (target, mass) in enumerate(zip(*self._successors(move), strict=True))
            if mass > 1e-200
        ]

    def _block_holding(self, states: Array) -> int:
        places = np.flatnonzero(self.blocks.state == states[0])
        homes = (self.blocks.first_state.searchsorted(places, "right") - 1).tolist()
        return int(next(x for x in homes if np.isin(states, self.blocks.states(x)).all()))
