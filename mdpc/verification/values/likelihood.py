"""How likely a learner makes a table.

The entries' distances from their own targets are close to independent, so they are taken as draws
from Student's t, whose scale is the noise of some learning rate plus some roughness.
"""

from typing import NamedTuple

import numpy as np

from mdpc.native.kernels import Array
from mdpc.verification.values import bands
from mdpc.verification.values.cases import Case
from mdpc.verification.values.fitting import Suspect
from mdpc.verification.values.learner import Learner

_RATES = np.array([0, *np.geomspace(1e-5, 0.5, 14)])
_ROUGHNESS = np.array([1e-6, 1e-5, 1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1])
# All costs are minus the log of a probability.
_COST_OF_ROUGHNESS = np.array([0, 0, 0, 0, 0, 0.5, 1, 1.5, 2])
# Batches and double tables are calmer than their stated rate, but little makes a table noisier.
_COST_OF_LOWER_RATE, _COST_OF_HIGHER_RATE = 4.0, 12.0
# A stuck entry costs as much as one that is explained to within this share of its size.
_STUCK_SPREAD = 0.03
# Real code may make a mistake a little differently, by this share of what it changes.
_MISMODELLED, _COST_OF_MISMODELLING = 0.1, 2.0
_NEAR_STATED = np.array([0.5, 1, 2])
# Errors that all entries share hardly show in those distances, and count as this many more draws.
_SHARED_DRAWS = 4


class Fit(NamedTuple):
    """`learner` is the suspect's, with the `stuck` entries left at their first value. `spread` is
    the scale of the noise, and `rate` the learning rate that explains it best."""

    cost: float
    rate: float
    spread: float
    suspect: Suspect
    learner: Learner
    table: Array
    stuck: Array
    limit: Array | None = None

    def solved(self, case: Case) -> "Fit":
        # A free loop keeps any value, so with no discount it proves nothing to start at the table.
        limit = self.learner.limit(case.exact if self.learner.discount == 1 else self.table)
        if limit is None:
            return self._replace(cost=np.inf)
        distance = np.sqrt(np.mean((self.table - limit)[case.judged] ** 2) + self.spread**2)
        return self._replace(cost=self.cost + _SHARED_DRAWS * float(np.log(distance)), limit=limit)


def fit(case: Case, suspect: Suspect, may_be_stuck: Array) -> Fit:
    learner, table = suspect.learner, case.table if suspect.table is None else suspect.table
    if case.held.any():
        learner = learner.pinned(case.held, table)
    targets = learner.step(table)
    errors = table - targets
    stuck = may_be_stuck & (np.abs(errors) > case.floor) & (table == case.table)
    if stuck.any():
        learner, errors = learner.pinned(stuck, table), np.where(stuck, 0, errors)
        targets = learner.step(table)
    if not case.is_complete:
        limit = learner.limit(table)
        errors = np.full(len(table), 1e6 * case.size) if limit is None else table - limit
    weights = learner.weights(learner.action_values(table))
    variance = bands.nearby_variance(learner, learner.target_variance(table), weights, 1)
    scored, change = case.judged & ~stuck, targets - case.learner.step(table)
    future = targets - learner.but(discount=0.0).step(table)
    cost, rate, spread = _least_cost(case, scored, errors, variance, change, future)
    cost += suspect.cost + np.count_nonzero(stuck) * np.log(_STUCK_SPREAD * case.size)
    return Fit(cost if np.isfinite(cost) else np.inf, rate, spread, suspect, learner, table, stuck)


def _least_cost(
    case: Case, scored: Array, errors: Array, variance: Array, change: Array, future: Array
) -> tuple[float, float, float]:
    errors, variance = errors[scored], variance[scored]
    stated, noise = case.training.rate, bands.kept_variance(_RATES)[:, None] * variance
    prices = np.zeros(len(noise))
    if stated is not None:
        prices += np.where(np.mean(stated) > _RATES, _COST_OF_LOWER_RATE, _COST_OF_HIGHER_RATE)
        own = np.broadcast_to(bands.kept_variance(stated), scored.shape)[scored]
        noise = np.vstack([noise, _NEAR_STATED[:, None] * own * variance])
        prices = np.append(prices, 0 * _NEAR_STATED)
    even = (_ROUGHNESS[:, None] * case.size) ** 2
    rough = np.vstack(
        [
            even + np.zeros(len(errors)),
            even + (_MISMODELLED * change[scored]) ** 2,
            # An entry that does not bootstrap can be exact while the others still move.
            even[0] + even * (future[scored] != 0),
        ]
    )
    total = noise[:, None] / case.run_count + rough
    costs = (0.5 * np.log(total) + 2.5 * np.log1p(errors**2 / total / 4)).sum(axis=2)
    costs += np.concatenate([_COST_OF_ROUGHNESS + more for more in (0, _COST_OF_MISMODELLING, 1)])
    rate = _RATES[costs[: len(_RATES)].min(axis=1).argmin()]
    costs += prices[:, None]
    best = np.unravel_index(costs.argmin(), costs.shape)
    return (
        float(costs[best]),
        float(rate),
        float(np.sqrt(total[best].mean()) if scored.any() else case.size),
    )
