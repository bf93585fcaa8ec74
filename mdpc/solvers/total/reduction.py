"""Discount 1: reduces a model to one whose Bellman equation has a single solution.

Free loops are merged, and the states worth ±∞ are removed. In what is left some policy ends, and
one that does not is worth -∞, unless it keeps to a loop that breaks even.
"""

from collections.abc import Callable
from functools import cached_property
from typing import TypeVar

import numpy as np

from mdpc.base.diagnostics import Diagnostic, SpecError
from mdpc.model.dynamics import Dynamics
from mdpc.model.graph import Graph, offsets
from mdpc.model.objectives import Objective
from mdpc.native.kernels import Array
from mdpc.solvers.graph.structure import Descent, Structure
from mdpc.solvers.total.cycles import Names, show_loop
from mdpc.solvers.total.gains import Gains, find_gains
from mdpc.solvers.total.zero_reward_mecs import can_end_instead, merge
from mdpc.solvers.vectors import Bounds, Exact, Vector

_Values = TypeVar("_Values", Exact, Bounds, Vector)

_WAY_OUT = "use a discount below 1, a horizon, or `average reward`"


class Reduction:
    """State `s` has become `place[s]` of `dynamics`, unless `place` is None and no state has moved.
    The three places past the last state stand for the end, +∞ and -∞. `descent` is that of
    `dynamics`, if it is at hand."""

    def __init__(self, given: Dynamics, objective: Objective, names: Names) -> None:
        self._given, self._objective, self._names = given, objective, names
        self.dynamics = given
        self.place: Array | None = None
        self._origin: Array | None = None
        endless_pays = objective.must_end and not objective.minimize
        endless_costs = objective.must_end and objective.minimize
        structure, signs = self._merge_free_loops(endless_pays, endless_costs)
        merged = self.dynamics
        if endless_pays:
            loops = structure.end_components(structure.every_choice()).inside
            self._gains = Gains(loops, loops, np.zeros(len(loops), bool))
        else:
            self._gains = find_gains(merged, structure, signs)
        self.may_loop = structure.might_repeat(signs < 0) and not endless_pays
        self.breaks_even = bool(self._gains.level.any())
        self._level_states = self._as_given(structure.owning(self._gains.level))

        paying = structure.owning(self._gains.paying)
        plus = minus = np.zeros(len(paying), bool)
        allowed = structure.every_choice()
        if self.may_loop or endless_costs:
            ends = merged.graph.is_terminal()
            if endless_costs and self.place is not None:
                ends[self.place[:-1][~given.graph.is_terminal()]] = False
            if (structure.trapped() & ~ends).any():
                minus = ~structure.surely_reaching(ends | paying, allowed, or_end=True)
                allowed = ~merged.graph.leads_to(minus) if minus.any() else allowed
        if paying.any():
            plus = structure.attract(paying, allowed, or_end=False).reached
        self._plus, self._minus = self._as_given(plus), self._as_given(minus)
        self.refuse_undefined(given.graph, names)
        self.refuse_breaking_even(self._minus)

        self.descent: Descent | None = structure.descent
        self._kept: Array | None = None
        if not (finite := ~(plus | minus)).all():
            self.dynamics, self._kept = merged.restrict(finite, allowed)
            place = offsets(finite)
            place[:-1][plus], place[:-1][minus] = place[-1] + 1, place[-1] + 2
            self.place, self.descent = place if self.place is None else place[self.place], None

    def _merge_free_loops(self, endless_pays: bool, endless_costs: bool) -> tuple[Structure, Array]:
        """Returns what has become of the graph, and of the signs of the rewards in its loops."""
        given, structure = self._given, Structure(self._given.graph)
        self._signs = signs = given.reward.signs(structure.circling)
        free = structure.end_components((signs == 0) & (not endless_pays))
        self._is_free, self._can_leave_free = free.inside, False
        if not free.inside.any():
            return structure, signs
        may_leave = structure.owning(free.inside) & ~structure.trapped()
        self._can_leave_free = bool(may_leave.any())
        if not endless_costs and can_end_instead(structure, free):
            structure = structure.with_endings(free.inside)
            self.dynamics = given._replace(graph=structure.graph)
            return structure, signs
        structure = Structure(given.graph)  # lets go of the predecessors
        self.dynamics, self.place, self._origin = merge(given, structure, free, not endless_costs)
        return Structure(self.dynamics.graph), np.append(signs, np.int8(0))[self._origin]

    def _as_given(self, merged_states: Array) -> Array:
        return merged_states if self.place is None else merged_states[self.place[:-1]]

    @cached_property
    def _structure(self) -> Structure:
        return Structure(self._given.graph)

    def _original(self, choices: Array) -> Array:
        """The given choices behind some merged ones, by number."""
        return self._structure.marking(choices if self._origin is None else self._origin[choices])

    def refuse_undefined(self, graph: Graph, names: Names) -> None:
        """No choice of a graph on the given states may lead both to +∞ and to -∞."""
        if not (self._plus.any() and self._minus.any()):
            return
        torn = np.flatnonzero(graph.leads_to(self._plus) & graph.leads_to(self._minus))
        if len(torn):
            state, action = names.state(int(graph.owners()[torn[0]])), names.choice(int(torn[0]))
            cause = "the policy" if action is None else f"`{action}`"
            message = f"the total reward is undefined (∞ − ∞): in {state}, {cause} can lead to both"
            raise SpecError(Diagnostic(message, notes=(*self.infinite_loops(), _WAY_OUT)))

    def refuse_breaking_even(self, not_positive: Array) -> None:
        """Leaving such a loop is clearly better only if it is worth more than 0 all around it."""
        if not (self._level_states & not_positive).any():
            return
        structure = self._structure
        inside, label = structure.end_components(
            self._original(np.flatnonzero(self._gains.level)) | self._is_free
        )
        tempting = np.isin(label, label[self._level_states & not_positive])
        loop = show_loop(
            structure, inside & structure.choices_of(tempting), self._signs != 0, self._names
        )
        notes = (f"the loop: {loop}", _WAY_OUT)
        message = (
            "the total reward is undefined: the rewards of a loop cancel on average, so their sum "
            "never settles, and nothing is sure to be better than keeping to it"
        )
        raise SpecError(Diagnostic(message, notes=notes))

    def lift_values(self, values: _Values) -> _Values:
        """The values of the given model, from those of the reduced one."""
        return values if self.place is None else values.with_extremes().take(self.place[:-1])

    def lift(self, policy: Array) -> Array:
        """A policy for the given model that attains the value, from one for the reduced model."""
        if self.place is None:
            return policy
        picks = policy[policy >= 0]
        picks = picks if self._kept is None else self._kept[picks]
        structure, free = self._structure, self._is_free
        allowed = self._original(picks)
        lifted = structure.first(allowed)
        if free.any():
            leaving = structure.attract(lifted >= 0, free, or_end=False).via
            lifted = np.where(leaving >= 0, leaving, lifted)
            lifted = np.where(lifted >= 0, lifted, structure.first(free))
        if self._minus.any():
            lifted[self._minus] = self._given.graph.first_choice[:-1][self._minus]
        if self._plus.any():
            lifted[self._plus] = self._gaining_policy[self._plus]
        return lifted

    @cached_property
    def _gaining_policy(self) -> Array:
        structure = self._structure
        policy = structure.first(self._original(np.flatnonzero(self._gains.anchors)))
        paying = self._original(np.flatnonzero(self._gains.paying)) | self._is_free
        for allowed in (paying, ~self._given.graph.leads_to(self._minus)):
            via = structure.attract(policy >= 0, allowed, or_end=False).via
            policy = np.where(via >= 0, via, policy)
        return policy

    def infinite_loops(self) -> list[str]:
        """Why some values are infinite."""
        structure, lines = self._structure, []
        for sign, states in ((1, self._plus), (-1, self._minus)):
            if states.any():
                allowed = structure.choices_of(states)
                if sign > 0:
                    allowed &= structure.marking(self._gaining_policy)
                shown = "inf" if (sign > 0) != self._objective.minimize else "-inf"
                why = "can be kept for ever" if sign > 0 else "cannot be avoided for certain"
                loop = show_loop(structure, allowed, self._signs == sign, self._names)
                lines.append(f"a value of {shown} comes from a loop that {why}, such as {loop}")
        return lines

    def kept_free_loops(self, policy: Callable[[], Array]) -> list[str]:
        """Says so if the policy keeps to a free loop although it could end."""
        if not self._can_leave_free:
            return []
        structure, terminal = self._structure, self._given.graph.is_terminal()
        kept = structure.marking(policy()) & self._is_free & ~structure.choices_of(self._minus)
        if not (kept.any() and (kept := structure.trim(kept)).any()):
            return []
        could_end = structure.attract(terminal, structure.every_choice(), or_end=True).reached
        kept = structure.trim(kept & structure.choices_of(could_end))
        if not kept.any():
            return []
        loop = show_loop(structure, kept, kept, self._names)
        return [f"the policy could end, but keeps to a loop that is worth 0 for ever: {loop}"]
