"""Under total reward, confines the search to the policies whose totals are all finite.

Such a policy ends, or else stays for ever in an end component where nothing is paid or measured.
Staying there becomes a choice to stop, after which only proper policies matter. A model is refused
if a policy with an infinite total might be better than all of these.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mdpc.base.diagnostics import Diagnostic, LimitError
from mdpc.model.dynamics import Policy
from mdpc.model.graph import first_choices, row_of_entries
from mdpc.model.model import Model
from mdpc.model.numbers import Numbers
from mdpc.model.objectives import TotalReward
from mdpc.native.kernels import Array
from mdpc.solvers.graph.structure import EndComponents, Structure
from mdpc.solvers.total_reward import CycleNames, show_cycle

WAY_OUT = "use a discount below 1, a horizon, or `average reward`"


class InfiniteTotalError(LimitError):
    """A policy with an infinite total may be the best, so there is no trade-off to compute."""


class ProperModel(NamedTuple):
    """`origin` is the given model's number for each choice of `model`, or -1 for stopping. `idle`
    holds the given model's end components in which one may stop."""

    model: Model
    origin: Array
    idle: EndComponents

    def amounts(self, given: Numbers) -> Numbers:
        """A number per choice of the given model, as one per choice here."""
        places = np.where(self.origin < 0, given.size, self.origin)
        return given.followed_by(Numbers.repeated(0, 1)).take(places)

    def lift(self, given: Model, policy: Policy, is_visited: Array) -> Policy:
        """A policy for the given model. Where this one both stops in an end component and leaves
        it, no stationary policy may be worth the same, so the caller must evaluate the result."""
        structure, (inside, label) = Structure(given.graph), self.idle
        states, choices = row_of_entries(policy.first), self.origin[policy.choices]
        stops = np.bincount(states[choices < 0], minlength=given.state_count) > 0
        exits = structure.marking(choices[is_visited[states]]) & ~inside
        staying = structure.first(
            structure.trim(inside & ~structure.choices_of(structure.owning(exits)))
        )
        is_near_a_stop = np.isin(label, label[stops & is_visited]) & (staying >= 0)
        other = np.where(staying >= 0, staying, structure.first(inside))
        other = np.where(other >= 0, other, first_choices(given.graph.first_choice))
        is_replaced = stops | (is_near_a_stop & ~is_visited) | (np.diff(policy.first) == 0)
        return policy._replace(choices=choices).replaced_in(
            is_replaced, Policy.deterministic(other)
        )


def proper_model(
    model: Model, streams: Sequence[Numbers], wishes: Sequence[tuple[int, int]]
) -> ProperModel | None:
    """None if every policy is proper already.

    `streams` begins with the reward. A wish (stream, sign) says that more, or less, of it helps.
    """
    graph, objective = model.graph, model.objective
    structure = Structure(graph)
    every = structure.every_choice()
    if not (in_loop := structure.end_components(every).inside).any():
        return None

    def refuse(why: str, loops: Array, through: Array) -> None:
        if (loops & through).any():
            loop = show_cycle(structure, loops, through, CycleNames.of(model, None))
            message = f"measures cannot be traded off at discount 1, since {why}"
            raise InfiniteTotalError(Diagnostic(message, notes=(f"the loop: {loop}", WAY_OUT)))

    signs = [stream.signs(in_loop) for stream in streams]
    may_stay = not objective.must_end
    if objective.must_end and not objective.minimize:
        refuse("never ending is worth infinity", in_loop, in_loop)
    unpaid = structure.end_components((signs[0] == 0) & may_stay).inside
    for stream, sign in wishes:
        refuse("a loop adds to one for ever at no cost", unpaid, signs[stream] == sign)
    idle = structure.end_components(unpaid & ~np.any(signs, axis=0))
    can_stop = structure.owning(idle.inside)
    is_finite = structure.surely_reaching(can_stop | graph.is_terminal(), every, or_end=True)
    trapped, starts = in_loop & ~structure.choices_of(is_finite), model.start.graph.successor
    refuse("a loop that pays for ever cannot be left for certain", trapped, signs[0] > 0)
    if not is_finite[starts].all():
        refuse("every policy risks an infinite total", trapped, trapped)

    stopping, origin = model.dynamics.with_stops(
        np.flatnonzero(can_stop), Numbers.repeated(0, int(can_stop.sum()))
    )
    everywhere = np.ones(graph.state_count, bool)
    stopping, safe = stopping.restrict(everywhere, ~stopping.graph.leads_to(~is_finite))
    among_safe = Structure(stopping.graph)
    stopping, reached = stopping.restrict(
        everywhere, among_safe.choices_of(among_safe.reachable(starts))
    )
    origin = origin[safe][reached]
    proper = model.replace(
        dynamics=stopping,
        action_of_choice=model.action_of_choice[origin],
        objective=TotalReward(minimize=True, must_end=True),
    )
    return ProperModel(proper, origin, idle)
