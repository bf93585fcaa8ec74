"""Mistakes at the boundary between episodes, whose effect depends on where episodes end.

They spoil a share of the updates in each state. That share follows from the time limit and from
how the agent explored, so both are fitted.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from mdpc.native.kernels import Array
from mdpc.verification.values.cases import Case
from mdpc.verification.values.fitting import Suspect, dial
from mdpc.verification.values.learner import Learner

_USUAL_LIMITS = (5, 10, 20, 25, 30, 50, 100, 200, 500)
_LIMITS = sorted({*range(2, 41), *_USUAL_LIMITS, 45, 60, 70, 80, 150, 250, 300})
_EXPLORATION = (0.1, 0.3, 0.6, 1.0)
_MOST_OUTCOME_VISITS, _KEPT_FITS, _TRACE_DECAYS = 2_000_000, 5, (0.8, 1.0)
# Noise hardly moves the mean distance from the targets, and the values feel it in full.
_WEIGHT_OF_MEAN, _PRICE = 10, 0.05
_LONGEST_RETURN, _RETURN_ROUNDS = 100, 30


class Episodes(NamedTuple):
    """Under one behaviour and time limit, how often an episode is in each state: in all, on its
    last step before truncation, and when it is over, by truncation or by its own end."""

    limit: int
    is_cut: bool
    weights: Array
    visits: Array
    last: Array
    truncated: Array
    terminated: Array

    def last_steps(self) -> Array:
        """The share of each state's updates that are cut off."""
        return np.asarray(self.last / np.maximum(self.visits, 1e-290))

    def fillers(self) -> Array:
        """The share that are reset steps."""
        return self._beside_visits(self.truncated + self.terminated)

    def fillers_when_cut(self) -> Array:
        return self._beside_visits(self.truncated)

    def _beside_visits(self, extra: Array) -> Array:
        return np.asarray(extra / np.maximum(extra + self.visits, 1e-290))

    @property
    def clause(self) -> str:
        return f" (a time limit of {self.limit} steps fits)" if self.is_cut else ""


@lru_cache(maxsize=1)
def episodes_of(case: Case) -> list[Episodes]:
    if case.is_sample:
        return []
    known = case.training.time_limit
    limits = _LIMITS if known is None else [known]
    return [each for weights in _behaviours(case) for each in _follow(case, weights, limits)]


def spoiling(
    case: Case,
    spoilt: Learner,
    does: str,
    shares_of: Callable[[Episodes], Array] = Episodes.last_steps,
) -> Iterator[Suspect]:
    """Learners that make a share of their updates as `spoilt` does."""
    learner, is_known = case.learner, case.training.time_limit is not None
    fits = [x for x in episodes_of(case) if x.is_cut or shares_of is Episodes.fillers]
    if not case.is_policy:
        right = learner.step(case.table)
        change, errors = spoilt.step(case.table) - right, case.table - right

        def misfit(each: Episodes) -> float:
            rest = errors - case.per_entry(shares_of(each)) * change
            rest = rest[case.judged]
            size = np.sqrt(np.mean(rest**2) + _WEIGHT_OF_MEAN * rest.mean() ** 2)
            return float(size) * (1 + _PRICE * _cost(each, is_known))

        fits = sorted(fits, key=misfit)[:_KEPT_FITS]
    elif not is_known:
        return
    for each in fits:
        shares = shares_of(each)
        yield Suspect(learner.mixed(spoilt, shares), does + each.clause, _cost(each, is_known))
    for each in fits[:1] * (not case.is_policy):
        shares = shares_of(each)
        most = min(2.0, 1 / max(shares.max(), 0.5))
        yield from dial(
            case,
            lambda scale, shares=shares: learner.mixed(spoilt, scale * shares),  # type: ignore[misc]
            lambda _, each=each: does + each.clause,  # type: ignore[misc]
            (0.5, most),
            cost=_cost(each, is_known),
        )
    if shares_of is Episodes.last_steps and not case.is_policy:
        even = np.ones(learner.state_count)
        yield from dial(
            case,
            lambda share: learner.mixed(spoilt, share * even),
            lambda share: f"{does} (one step in {1 / share:.3g} fits)",
            (0.001, 0.5),
            [1 / limit for limit in _USUAL_LIMITS] if not is_known else [],
            cost=3.5,
        )


def long_returns(case: Case, spoilt: Learner, does: str) -> Iterator[Suspect]:
    """The same for λ-returns, in which a spoilt last step reaches every step before it."""
    learner = case.learner
    if case.training.time_limit is None or case.is_policy:
        return
    for each in [x for x in episodes_of(case) if x.is_cut and x.limit <= _LONGEST_RETURN][:1]:
        for decay in _TRACE_DECAYS:
            table = case.table
            for _ in range(_RETURN_ROUNDS):
                table = _mean_returns(learner, spoilt, each, decay, table)
            yield Suspect(learner.settling_at(table), does + each.clause, 2.0)


def ignoring_the_step(case: Case) -> Iterator[Suspect]:
    """With one entry for all the steps of a horizon, the last step is a share of its updates."""
    learner, size = case.learner, case.extras.timeless_states
    if not size:
        return
    looped = learner.but(
        successor=np.where(case.stops, learner.successor, learner.successor % size)
    )
    cut, does = learner.cut(~case.stops), "has one entry for all the steps of the horizon"
    yield Suspect(looped, does, 2)
    for each in _longest_episodes(case):
        visits = each.visits.reshape(-1, size)
        shares = visits[-1] / np.maximum(visits.sum(axis=0), 1e-290)
        yield Suspect(looped.mixed(cut, np.tile(shares, len(visits))), does, 1)


def _longest_episodes(case: Case) -> Iterable[Episodes]:
    """One for each behaviour."""
    return {id(each.weights): each for each in episodes_of(case)}.values()


def visit_counts(case: Case) -> list[Array]:
    """How often the agent may have taken each choice, up to a factor."""
    learner, visits = case.learner, case.training.visits
    if visits is not None and learner.per_action:
        return [visits + 1e-9 * visits.max(initial=1)]
    counts = [each.visits[learner.owner] * each.weights for each in _longest_episodes(case)]
    evenly = np.ones(len(learner.owner)) if learner.per_action else learner.weights(learner.uniform)
    return [each + 1e-9 * (each.max() or 1) for each in (evenly, *counts)]


def first_steps(case: Case) -> Iterator[Suspect]:
    """The values of only so many steps, if the table is all but exactly those."""
    learner, table, best = case.learner, np.zeros(len(case.table)), None
    least = 0.02 * np.abs(case.table - case.exact)[case.judged].sum()
    for steps in range(1, min(_LIMITS[-1], _MOST_OUTCOME_VISITS // len(learner.choice)) + 1):
        table, before = learner.step(table), table
        if steps > 1 and (distance := np.abs(table - case.table)[case.judged].sum()) < least:
            least, best = distance, (steps, table)
        if np.abs(table - before).max() < 1e-6 * case.size:
            break
    if best is not None:
        does = f"counts only the first {best[0]} steps, like that many sweeps of value iteration"
        yield Suspect(learner.settling_at(best[1]), does, 8.0)


def _cost(episodes: Episodes, is_known: bool) -> float:
    return (
        0.0 if is_known else 2.5 if episodes.limit in _USUAL_LIMITS or not episodes.is_cut else 5.0
    )


def _behaviours(case: Case) -> Iterator[Array]:
    learner, visits = case.learner, case.training.visits
    if visits is not None and learner.per_action:
        yield (visits + 1e-9) / learner.per_state(visits + 1e-9)[learner.owner]
    elif learner.policy is not None:
        yield learner.policy
    else:
        q = learner.action_values(case.table)
        yield from (learner.but(epsilon=share).weights(q) for share in _EXPLORATION)


def _moved(learner: Learner, weights: Array, here: Array, to: Array) -> Array:
    flow = (here[learner.owner] * weights)[learner.choice] * learner.probability
    return np.bincount(to, flow, learner.state_count + 1)[:-1]


def _follow(case: Case, weights: Array, limits: list[int]) -> Iterator[Episodes]:
    learner, size = case.learner, case.learner.state_count
    here, visits, left = learner.start, np.zeros(size), np.where(case.stops, case.left, size)
    for step in range(1, min(limits[-1], _MOST_OUTCOME_VISITS // len(left)) + 1):
        last, visits = here, visits + here
        here = _moved(learner, weights, here, learner.successor)
        is_cut = here.sum() > 1e-4
        if step in limits or not is_cut:
            terminated = _moved(learner, weights, visits, left)
            yield Episodes(step, is_cut, weights, visits, last, here, terminated)
        if not is_cut:
            return


def _mean_returns(
    learner: Learner, spoilt: Learner, episodes: Episodes, decay: float, table: Array
) -> Array:
    weights, values = episodes.weights, learner.state_values(table)
    places = [learner.start]
    while len(places) < episodes.limit:
        places.append(_moved(learner, weights, places[-1], learner.successor))
    q, total = spoilt.backup(values), np.zeros(len(learner.owner))
    for here in reversed(places):
        total += here[learner.owner] * q
        q = learner.backup((1 - decay) * values + decay * learner.valued(q))
    visits = episodes.visits[learner.owner]
    q = np.where(visits > 0, total / np.maximum(visits, 1e-290), learner.action_values(table))
    return q if learner.per_action else learner.valued(q)
