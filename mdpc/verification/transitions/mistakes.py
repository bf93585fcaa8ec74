"""The known mistakes of loggers and environments, each with the repair that undoes it.

A mistake is named only if the repaired rows are all possible. The first that fits is named.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mdpc.native.kernels import Array
from mdpc.verification.mistakes import Mistake, register
from mdpc.verification.transitions.log import UNKNOWN, Rows
from mdpc.verification.transitions.matching import Fault, Matcher

_MOST_REORDERED_ACTIONS = 24


class RowSample(NamedTuple):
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


Undo = Callable[[RowSample], Repair | None]


class LogChange(NamedTuple):
    """The effect of a mistake on a log. `undo` gives None if the rows show no sign of it."""

    undo: Undo


def _changed(x: RowSample, **columns: Array) -> Repair:
    return Repair(x.rows._replace(**columns))


def _borrowed(x: RowSample, neighbour: Rows, *fields: str) -> Repair:
    columns = {field: getattr(neighbour, field) for field in fields}
    return Repair(x.rows._replace(**columns), neighbour.step < 0)


def _filler(x: RowSample) -> Repair | None:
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


def _reset_observation(x: RowSample) -> Repair | None:
    rows, looks = x.rows, x.matcher.is_start[x.rows.next_state]
    # An environment that resets itself is reset again by its caller, perhaps to another start.
    if x.is_chained and not (x.fault[rows.truncated & ~rows.terminated] == Fault.NEXT_STATE).any():
        looks &= (rows.next_state == x.after.state) | (x.after.step < 0)
    alone = rows.truncated & ~rows.terminated, rows.terminated & ~rows.truncated
    for ends in (rows.done, rows.truncated, rows.terminated, *alone):
        if looks[ends].all() and (x.fault[ends] == Fault.NEXT_STATE).any():
            return Repair(rows, ends)
    return None


def _time_limit_terminates(x: RowSample) -> Repair | None:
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
    return _changed(x, terminated=rows.terminated & ~wrong, truncated=rows.truncated | wrong)


def _termination_truncates(x: RowSample) -> Repair:
    return _changed(x, terminated=x.rows.terminated | (x.rows.truncated & (x.fault == Fault.FLAG)))


def _never_terminated(x: RowSample) -> Repair | None:
    if x.rows.terminated.any():
        return None
    return Repair(x.rows._replace(terminated=x.fault == Fault.FLAG), x.fault == Fault.OVER)


def _terminated_late(x: RowSample) -> Repair | None:
    is_late = (x.fault == Fault.OVER) & x.rows.done & ~x.before.done
    if not x.is_chained or not is_late.any():
        return None
    is_due = (x.fault == Fault.FLAG) & ~x.rows.terminated & (x.rows.truncated | x.after.done)
    return Repair(
        x.rows._replace(terminated=x.rows.terminated | is_due), is_late | (x.after.step < 0)
    )


def _state_after_end(x: RowSample) -> Repair | None:
    # Rows that would be right if they went on have the wrong flag, not the wrong state.
    if not (x.fault[x.rows.terminated] == Fault.NEXT_STATE).any():
        return None
    blind = Matcher(x.matcher.model, x.matcher.detail._replace(has_final_states=False))
    is_ended = x.rows.terminated & (x.fault > 0) & ~np.bool_(x.matcher.detail.has_one_flag)
    return Repair(x.rows, is_ended & (blind.match(x.rows).fault == 0))


def _aliased(x: RowSample) -> Repair | None:
    if not (x.rows.state == x.rows.next_state).all():
        return None
    return Repair(x.rows._replace(state=x.before.next_state), x.rows.step <= 0)


def _stale_state(x: RowSample) -> Repair | None:
    begins = x.rows.step == 0
    if not (begins | (x.rows.state == x.before.state)).all():
        return None
    return _changed(x, state=np.where(begins, x.rows.state, x.before.next_state))


def _late_observation(x: RowSample) -> Repair | None:
    rows = x.rows
    if not x.is_chained or (rows.next_state != rows.state)[rows.step == 0].any():
        return None
    moved = rows._replace(state=rows.next_state, next_state=x.after.next_state)
    return Repair(moved, x.after.step <= 0)


def _transposed(x: RowSample) -> Repair | None:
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


def _reordered_actions(x: RowSample) -> Repair | None:
    from scipy.optimize import linear_sum_assignment

    names, taken = x.matcher.model.actions, x.rows.action
    if len(names) > _MOST_REORDERED_ACTIONS or not (0 <= taken.min() <= taken.max() < len(names)):
        return None
    misfits = -0.5 / len(names) * np.eye(len(names))
    for action in range(len(names)):
        fault = x.matcher.match(x.rows._replace(action=np.full(len(taken), action))).fault
        misfits[:, action] += np.bincount(taken, fault > 0, len(names))
    meant = linear_sum_assignment(misfits)[1]
    moved = [f"{n} ({names[n]}) acts as {names[m]}" for n, m in enumerate(meant.tolist()) if n != m]
    return Repair(x.rows._replace(action=meant[taken]), detail="; ".join(moved)) if moved else None


def _rewards_as(x: RowSample, recorded: Array, detail: str = "") -> Repair | None:
    """Restore the model's rewards, if changing them like this gives the recorded ones."""
    known = ~np.isnan(x.paid)
    if not np.isclose(recorded[known], x.rows.reward[known], rtol=1e-4, atol=1e-9).all():
        return None
    return Repair(x.rows._replace(reward=np.where(known, x.paid, x.rows.reward)), detail=detail)


def _rounded_rewards(x: RowSample) -> Repair | None:
    repairs = (_rewards_as(x, x.paid.round(n), f"{10.0**-n:g}") for n in range(8, 0, -1))
    return next(filter(None, repairs), None)


def _rescaled_rewards(x: RowSample) -> Repair | None:
    known = np.isfinite(x.paid**2) & np.isfinite(x.rows.reward**2)
    paid, recorded = x.paid[known], x.rows.reward[known]
    levels = len(np.unique(paid))
    if levels < 2:
        return None
    scale = (recorded @ paid) / (paid @ paid)
    lines: list[tuple[float, float]] = [(scale, 0.0), (1.0, np.mean(recorded - paid))]
    # Any line fits two points.
    lines += [tuple(np.polyfit(paid, recorded, 1))] if levels > 2 else []
    for slope, shift in lines:
        detail = f"{slope:.4g} × reward {'−' if shift < 0 else '+'} {abs(shift):.4g}"
        if (
            slope
            and not np.allclose((slope, shift), (-1, 0))
            and (repair := _rewards_as(x, slope * x.paid + shift, detail))
        ):
            return repair
    return None


def _running_total(x: RowSample) -> Repair:
    return _changed(x, reward=x.rows.reward - np.where(x.rows.step > 0, x.before.reward, 0))


def _previous_reward(x: RowSample) -> Repair:
    return Repair(x.rows._replace(reward=x.after.reward), (x.after.step < 0) | x.rows.done)


def _mistake(id: str, message: str, undo: Undo) -> Mistake[LogChange]:
    return Mistake(id, message, LogChange(undo))


_FLAGS = ("terminated", "truncated")

register(
    _mistake(
        "autoreset-filler",
        "After each episode there is a row from its last state to the next one's first, with "
        "reward 0. That is the reset step of a next-step vector environment, not a transition. "
        "Skip the row that follows a termination or truncation.",
        _filler,
    ),
    _mistake(
        "reset-observation",
        "Where an episode ends, the next state is the first of the following episode, as a "
        'same-step autoreset returns it. Record the final observation: info["final_obs"] in '
        'Gymnasium, info["terminal_observation"] in Stable-Baselines3.',
        _reset_observation,
    ),
    _mistake(
        "truncation-as-termination",
        "Episodes that a time limit cuts short are marked as terminated, so a learner will not "
        "bootstrap there. Set only `truncated` at a time limit.",
        _time_limit_terminates,
    ),
    _mistake(
        "flags-swapped",
        "The two flags have each other's place. A step returns terminated, then truncated.",
        lambda x: (
            _changed(x, terminated=x.rows.truncated, truncated=x.rows.terminated)
            if x.rows.terminated.any()
            else None
        ),
    ),
    _mistake(
        "termination-as-truncation",
        "Episodes that have ended are marked only as truncated, so a learner will bootstrap past "
        "the end. Set `terminated`, also at the spec's horizon.",
        _termination_truncates,
    ),
    _mistake(
        "flags-shifted",
        "Each row has the flags of the step before it, so they mark where episodes start. Record "
        "the flags that this step returned.",
        lambda x: _borrowed(x, x.after, *_FLAGS) if x.rows.done.any() else None,
    ),
    _mistake(
        "flags-shifted",
        "Each row has the flags of the step after it. Record the flags that this step returned.",
        lambda x: _borrowed(x, x.before, *_FLAGS) if x.rows.done.any() else None,
    ),
    _mistake(
        "flags-shifted",
        "Episodes end one step late, on leaving a terminal state. Set `terminated` on the step "
        "that enters it.",
        _terminated_late,
    ),
    _mistake(
        "no-terminal-mask",
        "`terminated` is never set, so a learner will bootstrap past the end of an episode.",
        _never_terminated,
    ),
    _mistake(
        "sign",
        "The rewards have the wrong sign. A cost is paid as a negative reward.",
        lambda x: _changed(x, reward=-x.rows.reward),
    ),
    _mistake(
        "reward-rounded",
        "The rewards are rounded. If that is meant, set the tolerance to {}.",
        _rounded_rewards,
    ),
    _mistake(
        "reward-clipped",
        "The rewards are clipped to [−1, 1], or to their sign, which changes what is optimal. "
        "Record them from before any reward wrapper.",
        lambda x: _rewards_as(x, x.paid.clip(-1, 1)) or _rewards_as(x, np.sign(x.paid)),
    ),
    _mistake(
        "reward-scaled",
        "What is paid is {}. Record rewards from before any wrapper, or put this in the spec.",
        _rescaled_rewards,
    ),
    _mistake(
        "reward-late",
        "Each row has the previous step's reward. Record the reward that this step returned.",
        _previous_reward,
    ),
    _mistake(
        "reward-accumulated",
        "Each row has the episode's total so far. Record the step's own reward.",
        _running_total,
    ),
    _mistake(
        "aliased-state",
        "Every state equals its next state, which happens when the environment changes one array "
        "in place. Copy the observation before the step.",
        _aliased,
    ),
    _mistake(
        "stale-state",
        "The state never moves on from the episode's first. Set state = next_state after a step.",
        _stale_state,
    ),
    _mistake(
        "stale-state",
        "Each step shows the state that it left. Build the observation after the state has moved.",
        _late_observation,
    ),
    _mistake(
        "states-swapped",
        "The state and the next state have each other's place.",
        lambda x: _changed(x, state=x.rows.next_state, next_state=x.rows.state),
    ),
    _mistake(
        "stale-action",
        "Each row has the action of the step after it. Record the action before choosing the next.",
        lambda x: Repair(x.rows._replace(action=x.before.action), x.rows.step <= 0),
    ),
    _mistake(
        "transposed",
        "The two variables of the state are swapped. In an index the first changes slowest.",
        _transposed,
    ),
    _mistake(
        "action-order",
        "The actions are numbered otherwise than in the spec: {}.",
        _reordered_actions,
    ),
    _mistake(
        "state-after-end",
        "Only the state in which an episode terminates is wrong. That is harmless to a learner "
        'that masks it; to accept it, allow "state-after-end".',
        _state_after_end,
    ),
)

# What is said when no known mistake accounts for the rows.
SYMPTOMS = {
    Fault.STATE: ("unknown-state", "Steps begin in a state that the spec never reaches."),
    Fault.OVER: ("step-after-end", "Steps are taken after the episode has ended."),
    Fault.ACTION: ("unavailable-action", "Actions are taken that the state does not offer."),
    Fault.NEXT_STATE: ("impossible-transition", "Steps lead where the spec gives them no chance."),
    Fault.FLAG: ("wrong-termination", "Episodes do not end where the spec ends them."),
    Fault.REWARD: ("wrong-reward", "Steps pay a reward that the spec does not pay there."),
}
