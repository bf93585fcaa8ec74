"""A log of transitions, and the order in which its rows happened."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mdpc.native.kernels import Array

UNKNOWN = -1

_MOST_STREAMS, _PROBED_ROWS = 4096, 256
_CHAINED_SHARE, _CLEAR_LEAD = 0.9, 0.25


class Rows(NamedTuple):
    """One entry for each transition. `step` counts within the episode.

    A state is a successor number of the model's joint law, or UNKNOWN if the model does not have
    it.
    """

    state: Array
    action: Array
    reward: Array
    next_state: Array
    terminated: Array
    truncated: Array
    step: Array

    @property
    def done(self) -> Array:
        return np.asarray(self.terminated | self.truncated)

    def take(self, rows: Array) -> "Rows":
        return Rows._make(column[rows] for column in self)


class Log(NamedTuple):
    """`where` names a row, and `written` gives its `state` or `next_state` as it was recorded.

    With `has_one_flag`, `terminated` holds a `done`, and `truncated` marks where that may mean
    truncation. Without `has_final_states`, the next state of a row that terminates says nothing.
    """

    rows: Rows
    where: Callable[[int], str]
    written: Callable[[str, int], str]
    episode: Array | None = None
    has_steps: bool = False
    has_one_flag: bool = False
    has_final_states: bool = True
    notes: tuple[str, ...] = ()


class Order(NamedTuple):
    """For each row, the rows before and after it from the same environment, or -1, and the number
    of steps since its episode began. These are a guess unless the log `is_chained`."""

    before: Array
    after: Array
    elapsed: Array
    is_chained: bool


def order_of(log: Log) -> Order:
    """Finds whether the rows are in sequence, or interleaved by environment or by episode."""
    rows, count = log.rows, len(log.rows.state)
    streams = _stream_count(rows)
    order = _order(log, np.arange(count) % streams if streams > 1 else None)
    if not order.is_chained and log.episode is not None:
        by_episode = _order(log, log.episode)
        return by_episode if by_episode.is_chained else order
    return order


def _stream_count(rows: Rows) -> int:
    """The number of interleaved environments: the lag at which states best match next states."""
    count, done = len(rows.state), rows.done
    most = min(_MOST_STREAMS, count // 2)
    probes = np.flatnonzero(~done[: count - most])
    probes = probes[:: max(1, len(probes) // _PROBED_ROWS)]
    if most < 2 or len(probes) == 0:
        return 1
    later = rows.state[probes[:, None] + np.arange(1, most + 1)]
    agreement = (later == rows.next_state[probes, None]).mean(axis=0)
    # Wrong flags spoil the agreement, but the right distance still stands out.
    is_clear = agreement.max() >= min(_CHAINED_SHARE, np.median(agreement) + _CLEAR_LEAD)
    return int(agreement.argmax()) + 1 if is_clear else 1


def _order(log: Log, stream: Array | None) -> Order:
    rows, places = log.rows, np.arange(len(log.rows.state))
    earlier, later, sequence = places[:-1], places[1:], places
    if stream is not None:
        sequence = np.argsort(stream, kind="stable")
        is_pair = stream[sequence[:-1]] == stream[sequence[1:]]
        earlier, later = sequence[:-1][is_pair], sequence[1:][is_pair]
    before, after = np.full((2, len(places)), -1)
    before[later], after[earlier] = earlier, later
    begins = (before < 0) | rows.done[before]
    if log.episode is not None:
        begins |= log.episode != log.episode[before]
    elapsed = np.empty_like(places)
    elapsed[sequence] = places - np.maximum.accumulate(np.where(begins[sequence], places, 0))
    linked = np.count_nonzero(~begins & (rows.state == rows.next_state[before]))
    return Order(before, after, elapsed, bool(linked >= _CHAINED_SHARE * np.count_nonzero(~begins)))
