"""Decides for each recorded transition whether the model allows it, and if not, why."""

from collections.abc import Callable
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mdpc.base import progress
from mdpc.model.graph import row_of_entries
from mdpc.model.model import Model
from mdpc.model.outcomes import Outcomes
from mdpc.native.kernels import Array
from mdpc.verification.transitions.cells import Cells, Sight
from mdpc.verification.transitions.log import UNKNOWN, Rows


class Fault(IntEnum):
    NONE = 0
    STATE = 1
    OVER = 2
    ACTION = 3
    NEXT_STATE = 4
    FLAG = 5
    REWARD = 6


class Matches(NamedTuple):
    """A fault for each row, and the reward that the model pays nearest to it, or NaN."""

    fault: Array
    paid: Array


# It is told some situations and their cells, and the cell and reward of each possible row in them.
Listener = Callable[[Array, Cells, Array, Array], None]


class Matcher:
    """A *situation* is twice a choice, plus 1 at the last step before the horizon."""

    def __init__(self, model: Model, sight: Sight) -> None:
        self.model, self.sight, self._horizon = model, sight, model.objective.horizon
        # With one more entry, for an unknown state.
        self.is_terminal: Array = np.zeros(sight.successor_count + 1, bool)
        self.is_terminal[:-1] = True
        self.is_terminal[: model.state_count] = model.graph.is_terminal()
        self.is_start = np.zeros_like(self.is_terminal)
        self.is_start[model.start.graph.successor] = True
        self.outcomes_listed = 0

    def situations(self, rows: Rows) -> Array:
        """Negative where the row's state does not offer its action."""
        choices = self.model.find_choices(rows.state, rows.action)
        is_last = self._horizon is not None and rows.step == self._horizon - 1
        return np.asarray(2 * choices + is_last)

    def match(self, rows: Rows, listener: Listener | None = None) -> Matches:
        situations = self.situations(rows)
        is_over = self.is_terminal[rows.state]
        if self._horizon is not None:
            is_over |= rows.step >= self._horizon
        reasons = [rows.state == UNKNOWN, is_over, situations < 0]
        fault = np.select(reasons, [Fault.STATE, Fault.OVER, Fault.ACTION], 0).astype(np.int8)
        paid, open_rows = np.full(len(fault), np.nan), np.flatnonzero(fault == 0)
        # An episode that begins in a terminal state can only end at once.
        is_idle = is_over & self.is_start[rows.state] & self.is_terminal[rows.state]
        fault[is_idle & rows.terminated & (rows.next_state == rows.state) & (rows.reward == 0)] = 0
        is_met = np.bincount(situations[open_rows], minlength=1) > 0
        met, ranks = np.flatnonzero(is_met), (np.cumsum(is_met) - 1)[situations[open_rows]]
        done = 0
        for choices, listed in self.model.law.batches(met // 2):
            own = met[done : done + len(choices)]
            cells = self._cells(own, listed)
            inside = np.flatnonzero((ranks >= done) & (ranks < done + len(own)))
            at = open_rows[inside]
            fault[at], cell = _look_up(cells, ranks[inside] - done, rows.take(at))
            paid[at] = np.where(np.isin(fault[at], (0, Fault.REWARD)), cells.reward[cell], np.nan)
            if listener is not None:
                is_possible = fault[at] == 0
                listener(own, cells, cell[is_possible], rows.reward[at][is_possible])
            done += len(own)
            self.outcomes_listed += len(listed.successor)
            progress.report("checking transitions", done / len(met))
        return Matches(fault, paid)

    def cells_of(self, situation: int) -> Cells:
        own = np.array([situation])
        return self._cells(own, self.model.law.rows(own // 2))

    def _cells(self, situations: Array, listed: Outcomes) -> Cells:
        is_last = (situations % 2 == 1)[row_of_entries(listed.first)]
        reward = listed.reward + np.where(is_last & ~listed.ended, self._final[listed.successor], 0)
        terminates = listed.ended | self.is_terminal[listed.successor] | is_last
        return Cells(listed._replace(reward=reward, ended=terminates), self.sight)

    @cached_property
    def _final(self) -> Array:
        final, model = np.zeros(self.sight.successor_count), self.model
        if model.final_reward is not None:
            discount = model.discount
            final[: model.state_count] = discount * model.final_reward.rounded.values
        return final


def _look_up(cells: Cells, situation: Array, rows: Rows) -> tuple[Array, Array]:
    group = cells.groups(situation, rows.next_state, rows.terminated)
    cell, is_paid = cells.nearest(np.maximum(group, 0), rows.reward)
    fault = np.where(group < 0, Fault.NEXT_STATE, np.where(is_paid, 0, Fault.REWARD))
    if cells.sight.has_one_flag:
        is_flagged = np.where(rows.terminated, cells.may_terminate[cell], ~cells.terminates[cell])
        fault[(fault == 0) & ~is_flagged & ~rows.truncated] = Fault.FLAG
        return fault, cell
    at = np.flatnonzero(fault)
    other = cells.groups(situation[at], rows.next_state[at], ~rows.terminated[at])
    is_paid = cells.nearest(np.maximum(other, 0), rows.reward[at])[1]
    is_unseen = not cells.sight.has_final_states and rows.terminated[at]
    fault[at[((other >= 0) & is_paid) | ((group[at] < 0) & ((other >= 0) | is_unseen))]] = (
        Fault.FLAG
    )
    return fault, cell
