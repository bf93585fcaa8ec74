"""The forms that mistakes take: each changes how a rollout is read."""

from collections.abc import Callable
from functools import partial

import numpy as np

from mdpc.native.kernels import Array
from mdpc.verification.updates.rollouts import Rollout
from mdpc.verification.updates.rules import N_STEP, Reading

Form = Callable[[Reading], Reading]


def valuing(worth: Callable[[Rollout], Array]) -> Form:
    return lambda x: x._replace(future=worth(x.rollout))


def finishing(change: Callable[[Array, Reading], Array]) -> Form:
    return lambda x: x._replace(finish=lambda answer: change(x.finish(answer), x))


def at(q: Array, actions: Array) -> Array:
    return np.asarray(q[np.arange(len(q)), actions])


def unmasked(rollout: Rollout) -> Rollout:
    return rollout._replace(next_action_mask=np.ones_like(rollout.next_action_mask))


def _with_last(column: Array, last: Array | bool) -> Array:
    changed = column.copy()
    changed[-1] = last
    return changed


def last_values(value: Callable[[Rollout], Array | float]) -> tuple[Form, ...]:
    """Code that handles truncation on its own is still right when the last step is truncated."""

    def form(x: Reading, spares: bool) -> Reading:
        last = np.where(x.rollout.truncated[-1] & spares, x.future[-1], value(x.rollout))
        return x._replace(future=_with_last(x.future, last))

    return partial(form, spares=False), partial(form, spares=True)


def last_flag(flag: Callable[[Array], Array | bool]) -> Form:
    return lambda x: x._replace(masked=_with_last(x.masked, flag(x.masked)))


def own_value_at_timeouts(x: Reading, overrides_termination: bool) -> Reading:
    truncated = x.rollout.truncated
    future = np.where(truncated, x.rollout.values, x.future)
    return x._replace(future=future, masked=x.masked & ~(truncated & overrides_termination))


def following_values(x: Reading) -> Reading:
    """Bootstrap from `values[t + 1]`, which after an ending belongs to the next episode."""
    return x._replace(future=_with_last(np.roll(x.rollout.values, -1, axis=0), x.future[-1]))


def _shift(x: Reading, fields: tuple[str, ...], by: int, edge: str) -> Reading:
    """Read each step's entry from `by` steps before. `edge` says what fills the gap."""
    gap, changes = (0 if by > 0 else -1), {}
    for field in fields:
        column = getattr(x, field)
        changes[field] = moved = np.roll(column, by, axis=0)
        if edge != "wrapped":
            moved[gap] = column[gap] if edge == "own" else 0
        if edge == "zero, last step right":
            moved[-1] = column[-1]
    return x._replace(**changes)


def shifts(fields: tuple[str, ...], by: int) -> tuple[Form, ...]:
    edges = ["zero", "own", "wrapped", *["zero, last step right"] * (by > 0)]
    return tuple(partial(_shift, fields=fields, by=by, edge=edge) for edge in edges)


def lone_shifts(by: int) -> tuple[Form, ...]:
    """Only the sum's flags are shifted, or only the next value's; the gap is zero or wrapped."""
    return (*shifts(("cut",), by)[::2], *shifts(("masked",), by)[::2])


def uncut(x: Reading, by: str) -> Reading:
    return x._replace(cut=getattr(x.rollout, by) if by else np.zeros_like(x.cut))


def masked_by_any_end(x: Reading) -> Reading:
    recent = np.convolve(x.masked, np.ones(x.n))[: len(x.masked)] > 0
    return uncut(x, "")._replace(masked=recent)


def _window_rewards(x: Reading) -> Array:
    return N_STEP.compute(x._replace(future=np.zeros_like(x.future)))


def _window_tail(x: Reading) -> Array:
    return N_STEP.compute(x._replace(rewards=np.zeros_like(x.rewards)))


def _windows(target: Callable[[Reading], Array]) -> Form:
    """Another way to put a window's rewards and its next value together."""
    return lambda x: x._replace(finish=lambda _: x.finish(target(x)))


undiscounted_window = _windows(lambda x: _window_rewards(x._replace(gamma=1)) + _window_tail(x))
masked_by_first_step = _windows(
    lambda x: _window_rewards(x) + ~x.masked * _window_tail(x._replace(masked=x.masked & False))
)
valued_after_first_step = _windows(
    lambda x: _window_rewards(x) + x.future * _window_tail(x._replace(future=x.future * 0 + 1))
)


def summed_forwards(x: Reading) -> Reading:
    turned = x.rollout._replace(values=x.rollout.values[::-1])
    rewards, future, masked, cut = (own[::-1] for own in (x.rewards, x.future, x.masked, x.cut))
    backwards = x._replace(rollout=turned, rewards=rewards, future=future, masked=masked, cut=cut)
    return backwards._replace(finish=lambda answer: x.finish(answer[::-1]))


def standardized(answer: Array, ddof: int) -> Array:
    centred = answer - answer.mean()
    return np.asarray(centred / (np.sqrt((centred**2).sum() / max(1, answer.size - ddof)) + 1e-8))
