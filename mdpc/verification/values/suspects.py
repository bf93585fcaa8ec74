"""The learners that each mistake turns a right one into."""

from collections.abc import Iterator

import numpy as np

from mdpc.base.diagnostics import listing
from mdpc.model.graph import first_marked, offsets, reduce_rows
from mdpc.native.kernels import Array
from mdpc.verification.values import time_limits
from mdpc.verification.values.cases import Case
from mdpc.verification.values.fitting import Suspect, dial
from mdpc.verification.values.learner import Learner
from mdpc.verification.values.symptoms import unearnable
from mdpc.verification.values.time_limits import Episodes

_USUAL_DISCOUNTS = (0.5, 0.9, 0.95, 0.99, 1.0)
_ODDLY_LOW, _ALMOST_ONE = 0.3, 0.975
_USUAL_EPSILONS = (0.05, 0.1, 0.2, 0.3, 0.5, 1.0)
_MOST_REORDERED_ACTIONS, _MOST_CELLS, _LEVEL, _NO_BIAS = 200, 1_000_000, 0.05, 0.02


def unmasked(case: Case) -> Iterator[Suspect]:
    learner, extras, size = case.learner, case.extras, case.learner.state_count
    is_idle = np.append(np.diff(learner.first) == 0, True)
    is_blank = case.stops & is_idle[case.left]
    onward = learner.but(successor=np.where(case.stops & ~is_blank, case.left, learner.successor))
    held = np.full(size + 1, -np.inf)
    np.maximum.at(held, extras.states, extras.values)
    is_known, does = np.isfinite(held[case.left]), "bootstraps past the end of an episode"
    known = np.where(is_known, held[case.left], 0)
    yield Suspect(onward.cut(is_blank, known), does)
    if (is_blank & ~is_known).any():
        yield from dial(
            case,
            lambda value: onward.cut(is_blank, np.where(is_known, known, value)),
            lambda value: f"{does}, from a final state that it values at {value:g}",
            (-np.inf, np.inf),
            cost=4,
        )
    does = "ignores `terminated`, and runs on into the next episode"
    yield Suspect(learner.restarted(case.stops), does, 1.5)


def truncating(case: Case) -> Iterator[Suspect]:
    spoilt, does = case.learner.cut(~case.stops), "does not bootstrap at a time limit"
    yield from time_limits.spoiling(case, spoilt, does)
    yield from time_limits.long_returns(case, spoilt, does)
    if not case.is_policy and not case.is_sample:
        yield from time_limits.first_steps(case)


def resetting(case: Case) -> Iterator[Suspect]:
    learner, does = case.learner, "bootstraps from the next episode's first state"
    yield Suspect(learner.restarted(case.stops), f"{does} when an episode terminates", 1.2)
    yield from time_limits.spoiling(case, learner.restarted(~case.stops), f"{does} at a time limit")
    yield from time_limits.long_returns(
        case, learner.restarted(~case.stops), f"{does} at a time limit"
    )


def filling(case: Case) -> Iterator[Suspect]:
    spoilt = case.learner.but(reward=np.zeros(len(case.stops))).restarted(np.ones_like(case.stops))
    does = "learns from the reset step, which leads from a final state to a first one for no reward"
    yield from time_limits.spoiling(case, spoilt, does, Episodes.fillers)
    if case.stops.any():
        does = f"{does}, after a truncation"
        for each in time_limits.spoiling(case, spoilt, does, Episodes.fillers_when_cut):
            yield each._replace(cost=each.cost + 1)


def self_bootstrapping(case: Case) -> Iterator[Suspect]:
    learner = case.learner
    own = np.where(case.stops, learner.successor, learner.owner[learner.choice])
    spoilt, does = learner.but(successor=own), "takes V(s) for V(s′) at a time limit"
    if case.training.time_limit is not None:
        yield from time_limits.spoiling(case, spoilt, does)
        yield from time_limits.long_returns(case, spoilt, does)


def discounting(case: Case) -> Iterator[Suspect]:
    right, spec = case.learner.discount, f"where the spec has {case.learner.discount:.9g}"

    def make(discount: float) -> Learner:
        return case.learner.but(discount=discount)

    usual = sorted({*_USUAL_DISCOUNTS, right**2, 1 - right} - {right})
    for each in dial(case, make, lambda x: f"discounts by γ = {x:.9g}, {spec}", (0.01, 1), usual):
        yield each._replace(cost=each.cost + 2 * (each.learner.discount < _ODDLY_LOW))
    if case.is_policy or case.stops.any() or not 0 < right < _ALMOST_ONE:
        return
    # With no discount and no end, values keep growing, and look like those of a γ close to 1.
    if (limit := make(_ALMOST_ONE).limit(case.table)) is not None:
        growth = case.table[case.judged].mean() / (limit[case.judged].mean() or np.inf)
        if 1 < growth < 1e6:
            discount = 1 - (1 - _ALMOST_ONE) / growth
            does = f"has no discount, or next to none (γ = {discount:.5g} fits so far), {spec}"
            yield Suspect(make(discount), does, 1)


def myopic(case: Case) -> Iterator[Suspect]:
    yield Suspect(case.learner.but(discount=0.0), "has no future term, and so learns the reward")


def optimistic(case: Case) -> Iterator[Suspect]:
    learner = case.learner
    first = offsets(np.bincount(learner.choice, minlength=len(learner.owner)))

    def best_by(scores: Array) -> Array:
        tops = reduce_rows(np.maximum, scores, first, 0)[learner.choice]
        return first_marked(scores == tops, first)

    does = "takes the best outcome of an action in place of the mean"
    best = best_by(learner.targets(case.values))
    sure = learner.but(choice=learner.choice[best], probability=np.ones(len(best)))
    keenest = sure.but(reward=learner.reward[best], successor=learner.successor[best])
    yield Suspect(keenest, does)
    if not case.is_policy and case.table[case.judged].min() == 0 < case.table[case.judged].max():
        floored = keenest.pinned((case.table == 0) & (keenest.step(case.table) < 0), case.table)
        yield Suspect(floored, "keeps the largest target that it has met, or else its first 0", 1)
    successor = learner.successor[best_by(learner.following(case.values))]
    yield Suspect(sure.but(reward=learner.per_choice(learner.reward), successor=successor), does, 1)


def exploring(case: Case) -> Iterator[Suspect]:
    learner = case.learner
    if learner.policy is not None or learner.epsilon:
        does = "takes the best next action, as Q-learning does, and so learns the optimal values"
        yield Suspect(learner.but(policy=None, epsilon=0.0), does)
    yield from dial(
        case,
        lambda epsilon: learner.but(policy=None, epsilon=epsilon),
        lambda epsilon: f"follows an ε-greedy policy with ε = {epsilon:g}, as SARSA does",
        (0.002, 1),
        _USUAL_EPSILONS,
        cost=0 if learner.policy is None else 2,
    )


def unrestricted(case: Case) -> Iterator[Suspect]:
    learner, extras = case.learner, case.extras
    counts = np.diff(learner.first)
    lacks = (counts > 0) & (counts < len(case.action_names))
    if learner.policy is not None or not lacks.any():
        return
    given = np.full(learner.state_count, -np.inf)
    np.maximum.at(given, extras.states, extras.values)
    forms = [(given, 0), (np.zeros(len(given)), 0.5)]
    # A form that bootstraps from the table itself would follow one that has run away.
    if is_sane := not unearnable(case):
        forms.append((np.full(len(given), case.values[lacks].max()), 5))
    for floors, cost in forms:
        is_lifted = (
            lacks & (np.nan_to_num(floors, nan=-np.inf) >= case.values) & np.isfinite(floors)
        )
        floors = np.where(is_lifted, floors, 0)
        does = "lets actions that a state does not offer into its max"
        if learner.per_action and is_lifted.any():
            lifted = learner.cut(learner.following(is_lifted) > 0, learner.following(floors))
            yield Suspect(lifted, does, cost)
        elif is_lifted.any() and cost < 1:
            yield Suspect(learner.pinned(is_lifted, floors), does, cost + 2)
    if is_sane:
        yield from _with_stale_mask(case)


def _with_stale_mask(case: Case) -> Iterator[Suspect]:
    learner = case.learner
    if not learner.per_action or case.is_policy or case.is_sample:
        return
    if len(learner.choice) * len(case.action_names) > _MOST_CELLS or not case.is_complete:
        return
    grid = case.grid(0.0)
    offered = np.zeros(grid.shape, bool)
    offered[learner.owner, case.action] = True
    masks = offered[learner.owner[learner.choice]]
    differs = (masks != offered[learner.successor]).any(axis=1) & ~case.stops
    if differs.any():
        tops = np.where(masks, grid[learner.successor], -np.inf).max(axis=1)
        does = "takes its max over the actions of the state that it leaves"
        yield Suspect(learner.cut(differs, tops), does, 3)


def descending(case: Case) -> Iterator[Suspect]:
    """Least squares on the sampled errors, as often as the agent met each."""
    learner = case.learner
    if case.is_policy or len(case.table) * len(learner.choice) > _MOST_CELLS:
        return
    if learner.per_action or learner.policy is not None:
        for counts in time_limits.visit_counts(case):
            yield from _least_squares(case, counts)


def _least_squares(case: Case, counts: Array) -> Iterator[Suspect]:
    learner, table = case.learner, case.table
    size, entries = learner.state_count, np.arange(len(table))
    onward = np.zeros((size + 1, len(table)))
    if not learner.per_action:
        onward[entries, entries] = 1
    elif learner.is_greedy:
        # The pull on a max passes back and forth between actions that it has drawn level.
        is_level = learner.best(table)[learner.owner] - table <= _LEVEL * case.size
        shares = np.where(is_level, counts, 0)
        onward[learner.owner, entries] = shares / learner.per_state(shares)[learner.owner]
    else:
        onward[learner.owner, entries] = learner.weights(table)
    slopes = -learner.discount * onward[learner.successor]
    slopes[np.arange(len(slopes)), learner.choices_of(entries)[learner.choice]] += 1
    chances, errors = counts[learner.choice] * learner.probability, learner.reward - slopes @ table
    normal = (slopes.T * chances) @ slopes
    normal[entries, entries] += 1e-12 * normal.diagonal() + 1e-290
    limit = table + np.linalg.solve(normal, slopes.T @ (chances * errors))
    # This descent is slow, so the table may be anywhere on its way from 0.
    speeds, modes = np.linalg.eigh(normal)
    times = np.geomspace(1, 1e4, 60)[:, None] / speeds.max()
    path = np.vstack([limit, limit - (np.exp(-times * speeds.clip(0)) * (limit @ modes)) @ modes.T])
    nearest = path[np.abs(path - table)[:, case.judged].sum(axis=1).argmin()]
    # An entry is also shaken by the errors of those that lead to it.
    pulls = learner.discount**2 * (chances * errors**2) @ onward[learner.successor]
    noise = learner.noise + learner.choices_of(
        pulls / np.maximum(normal.diagonal(), 1e-9 * counts.max())
    )
    does = "lets the gradient flow through its target"
    if np.abs(limit - case.exact).max() > _NO_BIAS * case.size:
        yield Suspect(learner.but(noise=noise).settling_at(limit), does, 2)
        yield Suspect(learner.but(noise=noise).settling_at(nearest), does, 6)


def negating(case: Case) -> Iterator[Suspect]:
    learner = case.learner
    if not case.is_policy:
        yield Suspect(learner, "reports costs, that is, minus the values", table=0 - case.table)
    yield Suspect(learner.but(reward=0 - learner.reward), "is paid minus the reward", 2)


def turning(case: Case) -> Iterator[Suspect]:
    for turned in case.extras.turned():
        yield Suspect(case.learner, "has two of its table's axes swapped", 1, turned)


def reordering(case: Case) -> Iterator[Suspect]:
    learner, count = case.learner, len(case.action_names)
    if case.is_policy or not learner.per_action or not 1 < count <= _MOST_REORDERED_ACTIONS:
        return
    grid = case.grid(10 * case.size)
    judged, distance = case.judged, -1e-9 * case.size * np.eye(count)
    gaps = np.abs(grid[learner.owner[judged]] - case.exact[judged, None])
    np.add.at(distance, case.action[judged], gaps)
    if (distance.argmin(axis=1) != np.arange(count)).any():
        from scipy.optimize import linear_sum_assignment

        column = linear_sum_assignment(distance)[1]
        order = listing(case.action_names[action] for action in np.argsort(column))
        table = np.where(judged | case.held, grid[learner.owner, column[case.action]], case.table)
        yield Suspect(learner, f"numbers the actions in the order {order}", 2, table)


def drifting(case: Case) -> Iterator[Suspect]:
    return dial(
        case,
        lambda drift: case.learner.paid(np.full(len(case.table), drift)),
        lambda drift: f"{drift:+g}",
        (-np.inf, np.inf),
        cost=6 if case.size < np.abs(case.exact[case.judged]).mean() else 8,
    )


def rescaling(case: Case) -> Iterator[Suspect]:
    learner = case.learner
    yield Suspect(learner.but(reward=learner.reward.clip(-1, 1)), "clipped to [−1, 1]", 2)
    yield from dial(
        case,
        lambda scale: learner.but(reward=scale * learner.reward, noise=scale**2 * learner.noise),
        lambda scale: f"multiplied by {scale:g}",
        (1e-9, 1e9),
        cost=6,
    )
