"""Reports errors that depend on the state, each with a shortest path from the start."""

from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np

from mdpc.base.diagnostics import (
    Diagnostic,
    Fault,
    LimitError,
    OverLimit,
    SpecError,
    in_source_order,
)
from mdpc.explore.interpreter import State
from mdpc.explore.search import Explored
from mdpc.lang.ir.statements import Program
from mdpc.model.graph import INDEX
from mdpc.native.kernels import Array

_STEPS_SHOWN_AT_EACH_END = 6


class NeedsPython(Exception):
    """Native code failed where the program does not: an integer has outgrown 64 bits."""


class PastTheHorizon(SpecError):
    """Errors that may all lie where no episode gets in time. The time-expanded model tells."""


class NotShared(Exception):
    """The search for shared rows has given up, and a plain one is to take over."""


class Witnesses:
    """Finds paths to states. States from `reachable_count` on are not reached from the start."""

    def __init__(self, program: Program, explored: Explored, reachable_count: int) -> None:
        self._program, self._explored, self._reachable_count = program, explored, reachable_count

    def state(self, position: int) -> State:
        return self._program.layout.unpack(self._explored.words[position : position + 1])[0]

    def raise_faults(
        self,
        positions: Iterable[int],
        replay: Callable[[int], object],
        failed_action: Callable[[], object] = lambda: None,
        is_final: bool = False,
    ) -> None:
        """Replay states that failed, and raise one error for each place in the source."""
        found: dict[object, tuple[int, Diagnostic]] = {}
        for position in positions:
            try:
                replay(position)
            except Fault as fault:
                place = fault.span and (fault.span.start, fault.span.end)
                if place not in found and (notes := self.notes(position, failed_action())):
                    found[place] = position, fault.diagnostic(*notes)
                    if isinstance(fault, OverLimit) and self._can_act_in(position):
                        raise LimitError(found[place][1]) from None
            else:
                raise NeedsPython
        if found:
            raise self.error(list(found.values()), is_final)

    def error(self, found: list[tuple[int, Diagnostic]], is_final: bool = False) -> SpecError:
        """The error for those of these positions where an episode can act, if there are any.
        The final reward is computed in every state, though only some can be the last."""
        is_doubtful = is_final and self._program.objective.horizon is not None
        sure = [x for position, x in found if not is_doubtful and self._can_act_in(position)]
        kind = SpecError if sure else PastTheHorizon
        return kind(*in_source_order(sure or [x for _, x in found]))

    def _can_act_in(self, position: int) -> bool:
        horizon = self._program.objective.horizon
        if horizon is None or not 0 <= position < self._reachable_count:
            return True
        return len(self._shortest_path(position) or ()) < horizon

    def notes(self, position: int, action: object = None) -> list[str]:
        """The lines that locate a state in an error; none if it is reached only through a failed
        state."""
        if position < 0:
            return ["when choosing the start state"]
        name = self._name(position)
        taking = "" if action is None else f", action {self._program.action_name(action)}"
        if position >= self._reachable_count:
            return [f"in state {name}{taking}"]
        way = self._shortest_path(position)
        if way is None:
            return []
        if not way:
            return [f"in state {name}{taking}; it is a start state"]
        hidden = max(0, len(way) - 2 * _STEPS_SHOWN_AT_EACH_END)
        del way[_STEPS_SHOWN_AT_EACH_END : _STEPS_SHOWN_AT_EACH_END + hidden]
        steps = [f"{self._name(state)} --{self._action(choice)}-->" for state, choice in way]
        if hidden:
            steps.insert(_STEPS_SHOWN_AT_EACH_END, f"({hidden:,} more)")
        return [f"in state {name}{taking}", f"the shortest way there: {' '.join(steps)} {name}"]

    def _shortest_path(self, position: int) -> list[tuple[int, int]] | None:
        """Pairs of state and choice. In breadth-first order, the first branch into a state is its
        tree edge."""
        graph, way = self._explored.dynamics.graph, []
        starts = len(np.unique(self._explored.start.graph.successor))
        while position >= starts:
            branch = self._first_branch_to[position]
            choice = int(np.searchsorted(graph.first_branch, branch, side="right")) - 1
            parent = graph.owner(choice)
            if parent >= position:
                return None
            way.append((position := parent, choice))
        return way[::-1]

    @cached_property
    def _first_branch_to(self) -> Array:
        successor = self._explored.dynamics.graph.successor
        first = np.full(len(self._explored.words) + 1, len(successor), INDEX)
        np.minimum.at(first, successor, np.arange(len(successor), dtype=INDEX))
        return first

    def _name(self, position: int) -> str:
        return self._program.layout.name(self.state(position))

    def _action(self, choice: int) -> str:
        codes, values = self._explored.actions
        return self._program.action_name(values[codes[choice]])
