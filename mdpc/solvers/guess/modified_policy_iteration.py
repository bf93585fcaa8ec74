"""Modified policy iteration (Puterman, section 6.5), for discounted models that mix quickly.

There the error soon becomes nearly constant, and one step of extrapolation removes it. The method
needs no ordering and uses every core. On any other model it gives up after a few steps, unless
there are so many actions that evaluating each policy in full costs less than a backup.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from mdpc.base import progress
from mdpc.model.graph import INDEX, first_choices, offsets
from mdpc.native.kernels import Array, kernel
from mdpc.native.threads import parallel_for
from mdpc.solvers.certify.residuals import Guess
from mdpc.solvers.float_model import NO_ERRORS, FloatModel, q_value
from mdpc.solvers.request import Accuracy

# From a chain and values that are thought to be close, to better ones.
ChainSolver = Callable[[FloatModel, Array], Array]

_MOST_ROUNDS = 40
_TRIAL_STEPS = 12
_SAMPLE, _SHORT_STEP = 499, 0.02
# An evaluation is slow if one more digit costs this many steps. Sweeps suit short steps better.
_STEPS_PER_DIGIT, _SHORT_STEPS_PER_DIGIT = 50, 12
_MANY_ACTIONS = 16
# From so many branches up a choice is worth skipping, and is read as quickly where it lies.
_DEAR_ROW, _LONG_ROW = 16, 64


def modified_policy_iteration(
    model: FloatModel, guess: Guess, accuracy: Accuracy, sign: int, solve_chain: ChainSolver
) -> bool:
    """Improve a guess in place. Returns whether its residuals became small enough for the
    accuracy."""
    has_many = len(model.reward) >= _MANY_ACTIONS * model.state_count
    is_slow = model.discount**_SHORT_STEPS_PER_DIGIT > 0.1 and is_local(model)
    if is_slow and not has_many:
        return False
    iteration = _Iteration(model, guess, accuracy, sign)
    for count in range(_MOST_ROUNDS):
        switches, is_settled = iteration.improve()
        if count and is_settled:
            return True
        reduction = min(0.1, switches / model.state_count) if count else 0.1
        is_slow = is_slow or not iteration.evaluate(reduction)
        if is_slow and not has_many:
            return False
        if is_slow:
            guess.values[:-1] = solve_chain(iteration.chain(), guess.values[:-1])
        progress.report("solving")
    return False


def is_local(model: FloatModel) -> bool:
    """Whether nearly all branches lead to a nearby state, which suggests slow mixing."""
    branches = np.linspace(0, len(model.successor) - 1, _SAMPLE).astype(INDEX)
    choices = np.searchsorted(model.first_branch, branches, "right").astype(INDEX) - 1
    states = np.searchsorted(model.first_choice, choices, "right") - 1
    is_far = np.abs(model.successor[branches] - states) > _SHORT_STEP * model.state_count
    return bool(np.count_nonzero(is_far) < _SAMPLE / 20)


class _Iteration:
    """The two steps of the method, with action elimination.

    No Q can have risen by more than the values have, so `_ceilings + _rise` bounds each from above.
    A backup skips the choices that this rules out, unless `_ceilings` is empty.
    """

    def __init__(self, model: FloatModel, guess: Guess, accuracy: Accuracy, sign: int) -> None:
        self._model, self._accuracy, self._sign = model, accuracy, sign
        self._values, self._policy, _ = guess
        self._size, self._acts = model.state_count, np.append(guess.policy >= 0, False)
        self._chain_first = offsets(self._acts[:-1])
        self._chain_rows = first_choices(self._chain_first)
        is_worth_skipping = len(model.successor) >= _DEAR_ROW * len(model.reward)
        self._ceilings, self._rise = model.reward.copy() if is_worth_skipping else np.empty(0), 0.0
        self._backed_up, self._next = np.zeros(self._size + 1), np.zeros(self._size + 1)
        self._buffers = np.empty(0, INDEX), np.empty(0)
        self._can_end = self._chain_first[-1] < self._size or model.graph.has_end()
        self._span = self._target = 0.0

    def improve(self) -> tuple[int, bool]:
        """Returns how many states change their choice, and whether the values are good enough."""
        model, values = self._model, self._values
        if len(self._ceilings):
            rises = values - self._backed_up
            self._rise += model.discount * (rises if self._can_end else rises[:-1]).max()
            self._backed_up = values.copy()
        bounds = self._ceilings, self._rise
        greedy = partial(_improve, model, values, self._policy, bounds, self._next)
        parts = parallel_for(greedy, self._size, len(model.successor))
        switches, least, most = zip(*parts, strict=True)
        self._span = max(most) - min(least)
        self._target = (
            self._accuracy.uniform_error(values, self._sign) * model.one_minus_gamma * 0.9
        )
        return sum(switches), max(*most, -min(least)) <= self._target

    def evaluate(self, reduction: float) -> bool:
        """Partial evaluation: shrink the span of the residuals by this factor, or as far as is
        needed. Returns False if that is too slow."""
        model, rows = self._model, self._policy
        work = len(model.successor) * self._size // len(model.reward)
        if work < _LONG_ROW * self._size:
            model, rows = self.chain(), self._chain_rows
        weight = self._mean_staying(model, rows)
        values, following = self._values, self._next
        first = span = self._span
        steps, goal = 0, max(first * reduction, self._target / 2)
        while True:
            # Where nothing ends, a constant error does not show in the span.
            if self._can_end or span <= goal:
                move = (following.sum() - values.sum()) / self._chain_first[-1]
                np.add(following, weight * move / (1 - weight), out=following, where=self._acts)
            values, following = following, values
            is_quick = steps < _TRIAL_STEPS or span <= first * 0.1 ** (steps / _STEPS_PER_DIGIT)
            if span <= goal or not is_quick:
                self._values[:] = values
                return span <= goal
            step = partial(_step, model, rows, values, following)
            least, most = zip(*parallel_for(step, self._size, work + 2 * self._size), strict=True)
            steps, span = steps + 1, max(most) - min(least)

    def _mean_staying(self, model: FloatModel, rows: Array) -> float:
        """The share of a constant error that survives one step."""
        if not self._can_end:
            return model.discount
        staying = np.zeros(self._size + 1)
        free = model._replace(reward=np.zeros(len(model.reward)))
        _step(free, rows, self._acts.astype(float), staying, 0, self._size)
        return float(min(staying.sum() / self._chain_first[-1], model.discount))

    def chain(self) -> FloatModel:
        """The policy's Markov chain, copied into contiguous arrays."""
        model, picks = self._model, self._policy[self._acts[:-1]]
        first = np.empty(len(picks) + 1, INDEX)
        count = _place_rows(model.first_branch, picks, first)
        if len(self._buffers[0]) < count:
            self._buffers = np.empty(count + count // 8, INDEX), np.empty(count + count // 8)
        successor, probability = (part[:count] for part in self._buffers)
        arrays = self._chain_first, first, successor, probability, np.empty(len(picks)), NO_ERRORS
        chain = FloatModel._make([*arrays, *model[6:]])
        parallel_for(partial(_copy_rows, model, picks, chain), len(picks), count)
        return chain


@kernel
def _improve(
    model: FloatModel,
    values: Array,
    policy: Array,
    bounds: tuple[Array, float],
    into: Array,
    low: int,
    high: int,
) -> tuple[int, float, float]:
    """Returns the number of changed choices, and the least and the greatest move."""
    ceilings, rise = bounds
    switches, least, most = 0, np.inf, -np.inf
    for state in range(low, high):
        held = policy[state]
        best, pick = -np.inf if held >= 0 else 0.0, np.int64(held)
        if len(ceilings) and held >= 0:
            best = q_value(model, np.uint32(held), values)
            ceilings[held] = -np.inf
        for choice in range(model.first_choice[state], model.first_choice[state + 1]):
            if not len(ceilings) or ceilings[choice] > best - rise:
                q = q_value(model, choice, values)
                pick = np.int64(choice) if q > best else pick
                best = q if q > best else best
                if len(ceilings):
                    ceilings[choice] = q - rise
        if len(ceilings) and held >= 0:
            ceilings[held] = best - rise
        switches, policy[state] = switches + (pick != held), pick
        into[state], move = best, best - values[state]
        least, most = move if move < least else least, move if move > most else most
    return switches, least, most


@kernel
def _step(
    model: FloatModel, rows: Array, values: Array, into: Array, low: int, high: int
) -> tuple[float, float]:
    least, most = np.inf, -np.inf
    for state in range(np.uint64(low), np.uint64(high)):
        q = q_value(model, np.uint32(rows[state]), values) if rows[state] >= 0 else 0.0
        into[state], move = q, q - values[state]
        least, most = move if move < least else least, move if move > most else most
    return least, most


@kernel
def _place_rows(first_branch: Array, picks: Array, first: Array) -> int:
    count = first[0] = 0
    for row, choice in enumerate(picks):
        first[row + 1] = count = count + int(first_branch[choice + 1] - first_branch[choice])
    return count


@kernel
def _copy_rows(model: FloatModel, picks: Array, chain: FloatModel, low: int, high: int) -> None:
    for row in range(low, high):
        first, source = chain.first_branch[row], model.first_branch[picks[row]]
        chain.reward[row] = model.reward[picks[row]]
        for offset in range(chain.first_branch[row + 1] - first):
            chain.successor[first + offset] = model.successor[source + offset]
            chain.probability[first + offset] = model.probability[source + offset]
