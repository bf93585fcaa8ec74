"""Ways to undo a mistake in recorded rows. Each gives None if the rows do not bear its marks."""

from typing import Any, NamedTuple

import numpy as np

from mdpc.native.kernels import Array
from mdpc.verification.transitions.log import UNKNOWN, Rows
from mdpc.verification.transitions.matching import Fault, Matcher

_MOST_REORDERED_ACTIONS = 24


class Sample(NamedTuple):
    """Some rows of a log, with their faults and neighbours. A missing neighbour has step -1."""

    matcher: Matcher
    rows: Rows
    fault: Array
    paid: Array
    before: Rows
    after: Rows
    is_chained: bool
    longest_step: int


class Repair(NamedTuple):
    """`dropped` rows cannot be restored. `detail` fills the `{}` of the mistake's message."""

    rows: Rows
    dropped: Array | bool = False
    detail: str = ""


def changed(x: Sample, **columns: Array) -> Repair:
    return Repair(x.rows._replace(**columns))


def borrowed(x: Sample, neighbour: Rows, *fields: str) -> Repair:
    columns: Any = {field: getattr(neighbour, field) for field in fields}
    return Repair(x.rows._replace(**columns), neighbour.step < 0)


def filler(x: Sample) -> Repair | None:
    rows = x.rows
    # One wrong row shows no pattern, unless it leaves a terminal state.
    if np.count_nonzero(x.fault) < 2 and Fault.OVER not in x.fault:
        return None
    looks = (rows.reward == 0) & x.matcher.is_start[rows.next_state] & ~rows.done
    if not x.is_chained:
        is_likely = (looks & (x.fault == Fault.OVER)).any() or looks[x.fault > 0].all()
        return Repair(rows, looks & (x.fault > 0)) if is_likely and rows.done.any() else None
    follows = x.before.done & (x.before.step >= 0)
    looks &= rows.state == x.before.next_state
    return Repair(rows, follows) if looks[follows].all() else None


def reset_observation(x: Sample) -> Repair | None:
    rows, looks = x.rows, x.matcher.is_start[x.rows.next_state]
    # An environment that resets itself is reset again by its caller, perhaps to another start.
    if x.is_chained and not (x.fault[rows.truncated & ~rows.terminated] == Fault.NEXT_STATE).any():
        looks &= (rows.next_state == x.after.state) | (x.after.step < 0)
    alone = rows.truncated & ~rows.terminated, rows.terminated & ~rows.truncated
    for ends in (rows.done, rows.truncated, rows.terminated, *alone):
        if looks[ends].all() and (x.fault[ends] == Fault.NEXT_STATE).any():
            return Repair(rows, ends)
    return None


def time_limit_terminates(x: Sample) -> Repair | None:
    rows = x.rows
    wrong = (x.fault == Fault.FLAG) & rows.terminated
    if x.is_chained:
        at_limit = rows.step == x.longest_step
    else:
        at_limit = np.isin(rows.next_state, rows.next_state[~rows.done]) & ~rows.truncated.any()
    # One early end shows no limit, and a horizon that is too short is not one.
    at_limit &= np.count_nonzero(wrong) > 1 and x.matcher.model.objective.horizon is None
    if not wrong.any() or (rows.truncated | at_limit)[wrong].mean() < 0.9:
        return None
    return changed(x, terminated=rows.terminated & ~wrong, truncated=rows.truncated | wrong)


def termination_truncates(x: Sample) -> Repair:
    return changed(x, terminated=x.rows.terminated | (x.rows.truncated & (x.fault == Fault.FLAG)))


def never_terminated(x: Sample) -> Repair | None:
    if x.rows.terminated.any():
        return None
    return Repair(x.rows._replace(terminated=x.fault == Fault.FLAG), x.fault == Fault.OVER)


def terminated_late(x: Sample) -> Repair | None:
    is_late = (x.fault == Fault.OVER) & x.rows.done & ~x.before.done
    if not x.is_chained or not is_late.any():
        return None
    is_due = (x.fault == Fault.FLAG) & ~x.rows.terminated & (x.rows.truncated | x.after.done)
    return Repair(
        x.rows._replace(terminated=x.rows.terminated | is_due), is_late | (x.after.step < 0)
    )


def state_after_end(x: Sample) -> Repair | None:
    # Rows that would be right if they went on have the wrong flag, not the wrong state.
    if not (x.fault[x.rows.terminated] == Fault.NEXT_STATE).any():
        return None
    blind = Matcher(x.matcher.model, x.matcher.sight._replace(has_final_states=False))
    is_ended = x.rows.terminated & (x.fault > 0) & ~np.bool_(x.matcher.sight.has_one_flag)
    return Repair(x.rows, is_ended & (blind.match(x.rows).fault == 0))


def aliased(x: Sample) -> Repair | None:
    if not (x.rows.state == x.rows.next_state).all():
        return None
    return Repair(x.rows._replace(state=x.before.next_state), x.rows.step <= 0)


def stale_state(x: Sample) -> Repair | None:
    begins = x.rows.step == 0
    if not (begins | (x.rows.state == x.before.state)).all():
        return None
    return changed(x, state=np.where(begins, x.rows.state, x.before.next_state))


def late_observation(x: Sample) -> Repair | None:
    rows = x.rows
    if not x.is_chained or (rows.next_state != rows.state)[rows.step == 0].any():
        return None
    moved = rows._replace(state=rows.next_state, next_state=x.after.next_state)
    return Repair(moved, x.after.step <= 0)


def transposed(x: Sample) -> Repair | None:
    states = x.matcher.model.states
    if len(states.shape) != 2 or states.is_ranked:
        return None
    words = np.concatenate([states.words, x.matcher.model.law.left])
    indices = states.mixed_radix(words)
    order = np.argsort(indices)

    def turned(successors: Array) -> Array:
        second, first = np.divmod(indices[successors], states.shape[0])
        wanted = first * states.shape[1] + second
        found = order[np.searchsorted(indices[order], wanted).clip(max=len(order) - 1)]
        return np.where((indices[found] == wanted) & (successors != UNKNOWN), found, UNKNOWN)

    is_lost = (x.rows.state == UNKNOWN) | (x.rows.next_state == UNKNOWN)
    rows = x.rows._replace(state=turned(x.rows.state), next_state=turned(x.rows.next_state))
    return Repair(rows, is_lost) if is_lost.mean() < 0.75 else None


def reordered_actions(x: Sample) -> Repair | None:
    from scipy.optimize import linear_sum_assignment

    names, taken = x.matcher.model.actions, x.rows.action
    if len(names) > _MOST_REORDERED_ACTIONS or not (0 <= taken.min() <= taken.max() < len(names)):
        return None
    misfits = -0.5 / len(names) * np.eye(len(names))
    for action in range(len(names)):
        fault = x.matcher.match(x.rows._replace(action=np.full(len(taken), action))).fault
        misfits[:, action] += np.bincount(taken, fault > 0, len(names))
    meant = linear_sum_assignment(misfits)[1]
    moved = [f"{n} ({names[n]}) acts as {names[m]}" for n, m in enumerate(meant) if n != m]
    return Repair(x.rows._replace(action=meant[taken]), detail="; ".join(moved)) if moved else None


def rewards_as(x: Sample, recorded: Array, detail: str = "") -> Repair | None:
    """Restore the model's rewards, if changing them like this gives the recorded ones."""
    known = ~np.isnan(x.paid)
    if not np.isclose(recorded[known], x.rows.reward[known], rtol=1e-4, atol=1e-9).all():
        return None
    return Repair(x.rows._replace(reward=np.where(known, x.paid, x.rows.reward)), detail=detail)


def rounded_rewards(x: Sample) -> Repair | None:
    repairs = (rewards_as(x, x.paid.round(n), f"{10.0**-n:g}") for n in range(8, 0, -1))
    return next(filter(None, repairs), None)


def rescaled_rewards(x: Sample) -> Repair | None:
    known = np.isfinite(x.paid**2) & np.isfinite(x.rows.reward**2)
    paid, recorded = x.paid[known], x.rows.reward[known]
    levels = len(np.unique(paid))
    if levels < 2:
        return None
    scale = (recorded @ paid) / (paid @ paid)
    lines: list[Any] = [(scale, 0.0), (1.0, np.mean(recorded - paid))]
    # Any line fits two points.
    lines += [np.polyfit(paid, recorded, 1)] if levels > 2 else []
    for slope, shift in lines:
        detail = f"{slope:.4g} × reward {'−' if shift < 0 else '+'} {abs(shift):.4g}"
        if (
            slope
            and not np.allclose((slope, shift), (-1, 0))
            and (repair := rewards_as(x, slope * x.paid + shift, detail))
        ):
            return repair
    return None


def running_total(x: Sample) -> Repair:
    return changed(x, reward=x.rows.reward - np.where(x.rows.step > 0, x.before.reward, 0))


def previous_reward(x: Sample) -> Repair:
    return Repair(x.rows._replace(reward=x.after.reward), (x.after.step < 0) | x.rows.done)
