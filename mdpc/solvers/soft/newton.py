"""The soft Bellman equation over an infinite horizon: Newton's method, and a proof of the result.

The derivative of the soft operator T at v is γPπ, for the softmax policy π of v. A Newton step
therefore evaluates a Markov chain whose rewards are the residuals Tv - v, and the method is soft
policy iteration. Each chain is evaluated only as finely as its step deserves, and nothing in that
is trusted: the bounds rest on the residuals alone.
"""

import numpy as np

from mdpc.base import progress
from mdpc.base.numbers.numerals import EPSILON
from mdpc.native.kernels import Array
from mdpc.solvers.float_model import LARGEST_VALUE, FloatModel, largest_magnitude
from mdpc.solvers.guess.guesser import Guesser
from mdpc.solvers.guess.modified_policy_iteration import is_local
from mdpc.solvers.guess.topological_order import cached_order, sweep_order
from mdpc.solvers.request import FEW_ROUNDS, Accuracy
from mdpc.solvers.soft.backups import SoftBackup
from mdpc.solvers.soft.chain import MixedChain, partial_evaluation
from mdpc.solvers.vectors import Bounds

_MOST_STEPS = 200
# Below this many branches every digit comes almost free, and the policy's digits need them.
_SMALL = 20_000
# Residuals within this factor of their own rounding cannot be made smaller.
_NOISE = 4
# The most and the least that is left of the residual after a linear solve.
_COARSEST, _FINEST = 0.002, 1e-9
_ROUGH_TOLERANCE, _QUICK_RATE = 0.1, 0.2
# Under average reward, a step evaluates the chain at a discount this close to 1.
_ONE_MINUS_GAMMA = 1e-9


class SoftNewton:
    """Improves `values` (states + 1, with a last 0 for the end) in place. Each `bound_` method
    returns proved bounds of the given accuracy, or None.

    The softmax policy of the final `values` is worth at least the lower bound. At discount 1,
    that is proved of the softmax policy of the lower bound itself.
    """

    def __init__(self, model: FloatModel, temperature: float, accuracy: Accuracy) -> None:
        self._model, self._temperature, self._accuracy = model, temperature, accuracy
        self.values, self._backup = np.zeros(model.state_count + 1), SoftBackup.empty(model)
        self._acts = ~model.graph.is_terminal()
        self._is_small = len(model.successor) <= _SMALL

    def bound_discounted(self, hint: Array | None) -> Bounds | None:
        """Begins at the `hint`, or else near the values without entropy."""
        model, values = self._model, self.values
        values[:-1] = 0 if hint is None else np.where(self._acts, hint, 0)
        if not self._is_small and not is_local(model) and self._iterate_partially():
            return self._by_contraction()
        rough = Guesser(model, Accuracy(_ROUGH_TOLERANCE, True), False, FEW_ROUNDS)
        values[:-1] = np.where(self._acts, rough.guess().values if hint is None else hint, 0)
        self._chain = MixedChain(model, cached_order(model))
        for _ in range(_MOST_STEPS):
            residual, distance = self._back_up(values).residual, self._distance()
            allowed = self._accuracy.uniform_error(values, 0)
            if not largest_magnitude(values) + distance < LARGEST_VALUE:
                return None
            if self._is_settled(residual) or (distance <= allowed and not self._is_small):
                return self._by_contraction()
            share = distance / max(largest_magnitude(values), distance)
            precision = max(min(share**0.5, _COARSEST), 0.3 * allowed / distance)
            values[:-1] += self._evaluate(residual, precision)
        return None

    def _iterate_partially(self) -> bool:
        """Modified policy iteration, for as long as that beats solving each chain. Returns whether
        it reached the accuracy."""
        model, values, limit = self._model, self.values, np.inf
        if not self._acts.all() or model.graph.has_end():
            return False
        while True:
            residual, _, weights = self._back_up(values)
            if self._distance() <= self._accuracy.uniform_error(values, 0):
                return True
            if not (span := np.ptp(residual)) < limit:
                return False
            limit = _QUICK_RATE * min(limit, 10 * span)
            values[:-1] += partial_evaluation(model, weights, residual)

    def _distance(self) -> float:
        """T is a contraction, so no value is further than ‖Tv - v‖ / (1 - γ) from the truth."""
        largest = (np.abs(self._backup.residual) + self._backup.error).max()
        return float(largest / self._model.one_minus_gamma * (1 + 8 * EPSILON))

    def _by_contraction(self) -> Bounds | None:
        if not (distance := self._distance()) <= self._accuracy.uniform_error(self.values, 0):
            return None
        return Bounds.around(self.values[:-1], self._acts * distance)

    def bound_total(self) -> Bounds | None:
        """For discount 1, where every state can reach the end.

        Tu < u proves that u bounds every policy's value, and that a policy which may never end is
        worth -∞. Then Tl ≥ l proves that V ≥ l. We take u and l at v ± x, where x is the expected
        sum of some multiple of the residuals.
        """
        values, counts = self.values, np.diff(self._model.first_choice)
        self._chain = MixedChain(self._model, sweep_order(self._model, None, towards_end=True))
        # The first policy must end, and the uniform one does.
        weights = self._backup.weights
        weights[:] = 1 / np.repeat(counts, counts)
        rewards = np.bincount(self._model.graph.owners(), weights * self._model.reward, len(counts))
        values[:-1] = self._evaluate(rewards, _FINEST)
        for _ in range(_MOST_STEPS):
            residual = self._back_up(values).residual
            if not largest_magnitude(values) + largest_magnitude(residual) < LARGEST_VALUE:
                return None
            is_settled, allowed = (
                self._is_settled(residual),
                self._accuracy.uniform_error(values, 0),
            )
            step = self._evaluate(residual, _FINEST**0.5)
            if is_settled or (largest_magnitude(step) < allowed / 8 and not self._is_small):
                slack = largest_magnitude(residual) + self._noise()
                errors = self._evaluate(np.full(len(counts), 4 * slack), _FINEST)
                if errors.max() <= allowed and (bounds := self._enclosed(errors)):
                    return bounds
                if is_settled:
                    break
            values[:-1] += step
        return None

    def bound_gain(self) -> Bounds | None:
        """For any h, every state's optimal gain lies between the least and the greatest entry of
        Th - h (Odoni, 1969). These meet only if the gain is the same everywhere."""
        values, order = self.values, sweep_order(self._model, None, towards_end=False)
        leaking = self._model._replace(
            discount=1 - _ONE_MINUS_GAMMA, one_minus_gamma=_ONE_MINUS_GAMMA
        )
        self._chain = MixedChain(leaking, order)
        for _ in range(_MOST_STEPS):
            residual, error, _ = self._back_up(values)
            low, high = (residual - 2 * error).min(), (residual + 2 * error).max()
            gain = Bounds.between(np.full(len(error), low), np.full(len(error), high))
            is_met, excess = self._accuracy.is_met_by(gain, 0), residual - residual[0]
            if self._is_settled(excess) or (is_met and not self._is_small):
                return gain if is_met else None
            step = self._evaluate(excess, _FINEST)
            values[:-1] += step - step[0]
        return None

    def _back_up(self, values: Array) -> SoftBackup:
        return self._backup.fill(self._model, self._temperature, values)

    def _noise(self) -> float:
        """The residual that the rounding of the values and of a backup leaves."""
        return float(self._backup.error.max()) + EPSILON * largest_magnitude(self.values)

    def _is_settled(self, residual: Array) -> bool:
        return not largest_magnitude(residual) > _NOISE * self._noise()

    def _enclosed(self, errors: Array) -> Bounds | None:
        sides = []
        for side in (-1, 1):
            moved = self.values + side * np.append(np.abs(errors) * self._acts, 0)
            residual, error, _ = self._back_up(moved)
            if not (side * residual + error < 0)[self._acts].all():
                return None
            sides.append(moved[:-1])
        return Bounds(self.values[:-1], *sides)

    def _evaluate(self, rewards: Array, reduction: float) -> Array:
        """Roughly, the values of the latest softmax policy under these rewards per state."""
        progress.report("solving")
        return self._chain.evaluate(self._backup.weights, rewards, reduction)
