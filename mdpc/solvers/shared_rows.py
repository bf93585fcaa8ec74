"""Bellman backups with proved rounding, and modified policy iteration, on `SharedRows`.

A backup takes the expectation of each distinct draw once, and then spends one addition on each
choice. The bounds on the optimum are those of MacQueen and Porteus (Puterman, theorem 6.6.3): for
any v and policy π, with f = γ / (1 - γ),

    Bπ v + f min(Bπ v - v)  ≤  Vπ  ≤  V  ≤  Bv + f max(Bv - v).

Both backups are rounded outwards, so nothing rests on how v was found.
"""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from mdpc.base import progress
from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.numerals import EPSILON, UNDERFLOW, to_float
from mdpc.model.graph import Graph
from mdpc.model.shared_rows import REWARD_ERRORS, Product, SharedRows, Sums
from mdpc.native.kernels import Array, kernel
from mdpc.native.threads import parallel_for
from mdpc.solvers.float_model import largest_magnitude
from mdpc.solvers.request import Accuracy
from mdpc.solvers.vectors import Bounds

_MOST_ROUNDS = 2_000
# Listing and solving a branch costs about as much as this many terms of a sweep, and calling NumPy
# for a sweep as much as that many.
_TERMS_PER_BRANCH, _TERMS_PER_SWEEP = 100, 40_000
_SAMPLE, _BATCH = 4096, 1 << 16
# Rewards within this share of the largest are not taken to show that there are both signs.
_DOUBTFUL = 1e-9


class SharedOperator:
    """In the methods, `side` is -1 for a lower bound, 1 for an upper bound and 0 for the plain
    float, and `values` has an entry for each state."""

    def __init__(self, shared: SharedRows, discount: Number) -> None:
        self.shared, self._draws = shared, shared.draws
        self.discount, self.one_minus_gamma = to_float(discount), to_float(1 - discount)
        self.size = len(shared.first_choice) - 1
        self._means = np.zeros(self._draws.size)
        self.terms = sum(map(_term_count, self._draws.stages))

    def means(self, values: Array, paid: Array | None = None) -> Array:
        """The mean of the next state's value from each place, with what is `paid` on the way. The
        next call overwrites the result."""
        means = self._means
        means[: self.size] = values
        for stage in self._draws.stages:
            if isinstance(stage, Product):
                shape = len(stage.successors), stage.probabilities.shape[1]
                own = means[stage.place : stage.place + shape[0] * shape[1]]
                np.matmul(means.take(stage.successors), stage.probabilities, own.reshape(shape))
            else:
                own = means[stage.place : stage.place + len(stage.length)]
                parallel_for(partial(_sum_up, stage, means), len(own), len(stage.successor))
            if paid is not None:
                own += paid[stage.place : stage.place + len(own)]
        return means

    @cached_property
    def row_rewards(self) -> tuple[Array, Array]:
        """The mean of what is paid after each row, and a bound on its error."""
        draws, zeros = self._draws, np.zeros(self.size)
        if draws.reward is None:
            return np.zeros(len(draws.of_rows)), np.zeros(len(draws.of_rows))
        paid, errors = draws.reward.values, draws.reward.errors()
        errors += (draws.rounding + 2 * EPSILON) * np.abs(paid)
        errors = 2 * self.means(zeros, errors).take(draws.of_rows)
        underflow = self._underflow(errors, draws.reward.errors(), largest_magnitude(paid))
        return self.means(zeros, paid).take(draws.of_rows), errors + underflow

    def _underflow(self, means: Array, magnitudes: Array, largest: float) -> Array:
        """What these means of magnitudes may have lost. One of exactly 0 has lost nothing, unless a
        product can have vanished."""
        least = magnitudes.min(initial=np.inf, where=magnitudes != 0)
        may_vanish = least < np.inf and least * self._draws.least_probability < UNDERFLOW
        return np.asarray(((means != 0) | may_vanish) * (UNDERFLOW * (1 + largest)))

    def row_values(self, values: Array) -> tuple[Array, Array]:
        """Each row's reward and discounted mean value, and a bound on the error that leaves room
        for two more roundings."""
        draws, (rewards, errors), magnitudes = self._draws, self.row_rewards, np.abs(values)
        sizes = self.means(magnitudes).take(draws.of_rows)
        errors = errors + self._underflow(sizes, magnitudes, largest_magnitude(values))
        errors += (2 * draws.rounding + 4 * EPSILON) * sizes
        return rewards + self.discount * self.means(values).take(draws.of_rows), errors

    def q(self, rows: tuple[Array, Array], side: int, choices: Array | slice) -> Array:
        """From `row_values`."""
        shared, (values, errors) = self.shared, rows
        rewards, row = shared.reward[choices], shared.row[choices]
        if not side:
            return np.asarray(rewards + values[row])
        rewards = rewards + side * REWARD_ERRORS[shared.error_code[choices]]
        return np.asarray(rewards + (values[row] + side * errors[row]))

    def best(
        self,
        rows: tuple[Array, Array],
        side: int,
        scale: float = 1,
        among: tuple[Array, Array] | None = None,
    ) -> tuple[Array, Array]:
        """Each state's largest `q`, and its first choice with that; 0 and -1 if it is terminal. A
        `scale` of -1 negates the rewards and the values. `among` limits each state to a range."""
        best, policy = np.empty(self.size), np.empty(self.size, np.int32)
        first, stop = among or (self.shared.first_choice[:-1], self.shared.first_choice[1:])
        terms = float(scale), side * REWARD_ERRORS, scale * rows[0] + side * rows[1]
        maximize = partial(_maximize, first, stop, *self.shared[1:4], *terms, best, policy)
        parallel_for(maximize, self.size, int((stop - first).sum()))
        return best, policy

    def around(self, policy: Array, reach: int) -> tuple[Array, Array] | None:
        """Each state's choices within `reach` of the policy's, unless that is most of them."""
        ends, kind = self.shared.first_choice, self.shared.first_choice.dtype
        if 4 * reach * self.size > len(self.shared.row):
            return None
        first, stop = (np.clip(policy + x, ends[:-1], ends[1:]) for x in (-reach, reach + 1))
        return first.astype(kind), stop.astype(kind)

    def action_values(self, values: Bounds) -> Bounds:
        return _ActionValues(self, values)

    def step_back(self, values: Bounds, steps: int) -> Bounds:
        lower, upper = values.lower, values.upper
        for step in range(steps):
            earlier = self.best(self.row_values(lower), -1), self.best(self.row_values(upper), 1)
            if np.array_equal(earlier[0][0], lower) and np.array_equal(earlier[1][0], upper):
                break
            (lower, _), (upper, _) = earlier
            progress.report("solving", step / steps)
        return Bounds.between(lower, upper)

    @cached_property
    def reward_range(self) -> tuple[float, float]:
        """Bounds on the choices' mean rewards, or a part of that range if it has both signs."""
        rows, count = self.row_values(np.zeros(self.size)), len(self.shared.row)
        sample = self.q(rows, 0, slice(0, count, 1 + count // _SAMPLE))
        if _has_both_signs(*(found := (sample.min(initial=0), sample.max(initial=0)))):
            return found
        return -self.best(rows, 1, -1)[0].max(), self.best(rows, 1)[0].max()

    @property
    def sign(self) -> int:
        """As `common_sign`."""
        least, most = self.reward_range
        return 1 if least >= 0 else -1 if most <= 0 else 0


def _has_both_signs(least: float, most: float) -> bool:
    return min(-least, most) > _DOUBTFUL * max(-least, most)


def _term_count(stage: Product | Sums) -> int:
    if isinstance(stage, Sums):
        return int(stage.length.sum())
    return int(stage.successors.size * (1 + stage.probabilities.shape[1] / 16))


def solve_shared(
    operator: SharedOperator, accuracy: Accuracy, hint: Array | None = None
) -> tuple[Bounds, Array] | None:
    """Bounds on the optimal values at a discount below 1, and a policy that is worth at least the
    lower ones. None if they cannot be proved, or not in the time that listing every branch takes.

    While the policy moves by small steps, it is improved by local search among nearby actions.
    Only a backup over all choices proves anything, and after one that fails, every backup is full.
    """
    shared, size = operator.shared, operator.size
    if operator.one_minus_gamma < EPSILON:
        return None
    acts = np.diff(shared.first_choice) > 0
    can_end = not acts.all() or shared.draws.can_end
    start_sign = 0 if _has_both_signs(*operator.reward_range) else 1
    factor = operator.discount / operator.one_minus_gamma
    sweep = operator.terms + 4 * size + _TERMS_PER_SWEEP
    budget = _TERMS_PER_BRANCH * shared.draws.listed_size / sweep
    values = np.zeros(size) if hint is None else np.nan_to_num(hint, posinf=0, neginf=0) * acts
    earlier, nearby, may_search_locally = np.full(size, -1), None, True

    def extremes(changes: Array) -> tuple[float, float]:
        """The end is a state that never changes."""
        least, most = float(changes.min()), float(changes.max())
        return (min(least, 0), max(most, 0)) if can_end else (least, most)

    for _ in range(_MOST_ROUNDS):
        rows = operator.row_values(values)
        above, policy = operator.best(rows, 1, among=nearby)
        below = np.where(acts, operator.q(rows, -1, policy), 0)
        least, most = extremes(below - values)[0], extremes(above - values)[1]
        lower, upper = _shifted(below, factor * least, -1), _shifted(above, factor * most, 1)
        bounds = Bounds.between(lower * acts + 0, upper * acts + 0)
        noise = 4 * float((above - below).max())
        is_accurate = accuracy.is_met_by(bounds, start_sign)
        if is_accurate or not most - least > noise or budget < 0:
            if nearby is None:
                return (bounds.of_sign(operator.sign), policy) if is_accurate else None
            nearby, may_search_locally = None, False
            continue
        budget -= len(shared.row) / sweep * (nearby is None)
        if may_search_locally:
            nearby = operator.around(policy, 1 + int(np.abs(policy - earlier).max()))
        allowed = accuracy.uniform_error(np.append(bounds.floats, 0), start_sign)
        reduction = min(0.3, (np.count_nonzero(policy != earlier) / size) ** 0.5)
        goal = max((most - least) * reduction, allowed * operator.one_minus_gamma, noise / 8)
        goal, values, earlier = min(goal, (most - least) / 2), above, policy
        step = _policy_step(operator, policy)
        while (budget := budget - 3) > 0:
            values = step(before := step(step(values)))
            if not np.ptp(extremes(values - before)) > goal:
                break
        progress.report("solving")
    return None


def _shifted(values: Array, shift: float, side: int) -> Array:
    """The sum, rounded outwards, where the shift is itself off by a few roundings."""
    if shift == 0:
        return values
    margin = 2 * EPSILON * np.abs(values) + (8 * EPSILON * abs(shift) + UNDERFLOW)
    return np.asarray(values + shift + side * margin)


def _policy_step(operator: SharedOperator, policy: Array) -> Callable[[Array], Array]:
    """Bπ in plain floats."""
    shared, acts = operator.shared, policy >= 0
    row = shared.row[policy]
    rewards = np.where(acts, shared.reward[policy] + operator.row_rewards[0][row], 0)
    places = np.where(acts, shared.draws.of_rows[row], operator.size)
    return lambda values: rewards + operator.discount * operator.means(values).take(places)


class _ActionValues(Bounds):
    """r + γPv for every choice. Most readers want few of them, so each is computed on demand."""

    def __init__(self, operator: SharedOperator, values: Bounds) -> None:
        self._operator = operator
        parts = values.floats, values.lower, values.upper
        self._rows = dict(zip((0, -1, 1), map(operator.row_values, parts), strict=True))

    def _q(self, side: int, choices: Array | slice = slice(None)) -> Array:
        return self._operator.q(self._rows[side], side, choices)

    @cached_property
    def floats(self) -> Array:  # type: ignore[override]
        return self._q(0)

    @cached_property
    def lower(self) -> Array:  # type: ignore[override]
        return self._q(-1)

    @cached_property
    def upper(self) -> Array:  # type: ignore[override]
        return self._q(1)

    def take(self, places: Array) -> Bounds:
        return Bounds(*(self._q(side, places) for side in self._rows))

    def best(self, graph: Graph) -> Array:
        return self._at_least_the_best(1, graph.first_choice)

    def best_lower_bound(self, graph: Graph) -> Array:
        return self._at_least_the_best(-1, graph.first_choice)

    def _at_least_the_best(self, side: int, first: Array) -> Array:
        largest, _ = self._operator.best(self._rows[-1], -1)
        marks, count = np.empty(first[-1], bool), 1 + _BATCH * len(first) // (1 + int(first[-1]))
        for low in range(0, len(largest), count):
            ends = first[low : low + count + 1]
            choices = slice(int(ends[0]), int(ends[-1]))
            least = np.repeat(largest[low : low + count], np.diff(ends))
            marks[choices] = self._q(side, choices) >= least
        return marks


@kernel
def _sum_up(stage: Sums, means: Array, low: int, high: int) -> None:
    """Four running sums let the processor overlap the additions."""
    successor, probability, one = stage.successor, stage.probability, np.uint64(1)
    for draw in range(np.uint64(low), np.uint64(high)):
        at, chance = np.uint64(stage.first[draw]), np.uint64(stage.first_probability[draw])
        stop, two, three = at + np.uint64(stage.length[draw]), one + one, one + one + one
        a = b = c = d = 0.0
        while at + three < stop:
            a += probability[chance] * means[successor[at]]
            b += probability[chance + one] * means[successor[at + one]]
            c += probability[chance + two] * means[successor[at + two]]
            d += probability[chance + three] * means[successor[at + three]]
            at, chance = at + two + two, chance + two + two
        while at < stop:
            a += probability[chance] * means[successor[at]]
            at, chance = at + one, chance + one
        means[np.uint64(stage.place) + draw] = (a + b) + (c + d)


@kernel
def _maximize(
    firsts: Array,
    stops: Array,
    row: Array,
    reward: Array,
    error_code: Array,
    scale: float,
    errors: Array,
    row_values: Array,
    into: Array,
    policy: Array,
    low: int,
    high: int,
) -> None:
    for state in range(low, high):
        first, stop = np.uint64(firsts[state]), np.uint64(stops[state])
        best, pick = -np.inf, np.int64(first)
        for choice in range(first, stop):
            q = (scale * reward[choice] + errors[error_code[choice]]) + row_values[row[choice]]
            if q > best:
                best, pick = q, np.int64(choice)
        into[state], policy[state] = (best, pick) if first < stop else (0.0, -1)
