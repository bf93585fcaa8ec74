"""Total reward: reduces an undiscounted model to a stochastic shortest path problem.

Maximal end components (MECs) of zero reward are collapsed, and the states worth ±∞ are removed. In
what is left some policy is proper, and every improper one is worth -∞, so the Bellman equation has
one solution (Bertsekas and Tsitsiklis, 1991). The exception is an end component whose rewards
cancel on average: it is solved exactly, and refused unless leaving it is clearly better.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple, TypeVar

import numpy as np

from mdpc.base import limits
from mdpc.base.diagnostics import Diagnostic, LimitError, OverLimit, SpecError
from mdpc.model.dynamics import Dynamics, Policy
from mdpc.model.graph import Graph, offsets
from mdpc.model.model import Model
from mdpc.model.numbers import Numbers
from mdpc.model.objectives import Objective
from mdpc.native.kernels import Array
from mdpc.solvers.bellman_operator import BellmanOperator
from mdpc.solvers.certify.residuals import enclose_residuals
from mdpc.solvers.exact.policy_iteration import iterate_policy
from mdpc.solvers.exact.state_elimination import Budget
from mdpc.solvers.float_model import FloatModel
from mdpc.solvers.graph.mec_quotient import can_end_instead, collapse_mecs
from mdpc.solvers.graph.structure import Structure, TopologicalOrder
from mdpc.solvers.guess.guesser import guess_discounted
from mdpc.solvers.vectors import Bounds, Exact, Vector

_Values = TypeVar("_Values", Exact, Bounds, Vector)

_WAY_OUT = "use a discount below 1, a horizon, or `average reward`"
_LARGEST_EXACT_AT_ONCE = 500
_ONE_MINUS_GAMMAS = (1e-2, 1e-5, 1e-8)
_MOST_SHOWN = 8


class CycleNames(NamedTuple):
    """The names of states and choices in messages. A choice that mixes actions has none."""

    state: Callable[[int], str]
    choice: Callable[[int], str | None]

    @classmethod
    def of(cls, model: Model, policy: Policy | None) -> "CycleNames":
        """For the model itself, or for its chain under a policy."""
        return cls(model.states.name, partial(_action_name, model, policy))

    def step(self, state: int, choice: int) -> str:
        action = self.choice(choice)
        return f"{self.state(state)} {'→' if action is None else f'–{action}→'}"


class GainClasses(NamedTuple):
    """Masks of choices, by the sign of the gain of their end components.

    A policy has positive gain if it keeps to `positive` and takes `anchors` infinitely often. One
    that keeps to `zero_gain` has gain 0. Every other end component has negative gain, or can reach
    a positive one.
    """

    positive: Array
    anchors: Array
    zero_gain: Array


class TotalRewardReduction:
    """The reduced model `dynamics`, and the way back from its solution.

    State `s` has become `place[s]`, unless `place` is None and no state has moved. The three places
    past the last state stand for the end, +∞ and -∞. `may_loop` says that some policy of the
    reduced model is improper, and `breaks_even` that it has an end component of gain 0.
    `topological_order` is the reduced graph's, if that is already known.
    """

    def __init__(self, given: Dynamics, objective: Objective, names: CycleNames) -> None:
        self._given, self._objective, self._names = given, objective, names
        self.dynamics = given
        self.place: Array | None = None
        self._origin: Array | None = None
        endless_pays = objective.must_end and not objective.minimize
        endless_costs = objective.must_end and objective.minimize
        structure, signs = self._collapse_zero_reward_mecs(endless_pays, endless_costs)
        merged = self.dynamics
        if endless_pays:
            loops = structure.end_components(structure.every_choice()).inside
            self._gains = GainClasses(loops, loops, np.zeros(len(loops), bool))
        else:
            self._gains = classify_gains(merged, structure, signs)
        self.may_loop = structure.may_recur(signs < 0) and not endless_pays
        self.breaks_even = bool(self._gains.zero_gain.any())
        self._zero_gain_states = self._as_given(structure.owning(self._gains.zero_gain))

        paying = structure.owning(self._gains.positive)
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

        self.topological_order: TopologicalOrder | None = structure.topological_order
        self._kept: Array | None = None
        if not (finite := ~(plus | minus)).all():
            self.dynamics, self._kept = merged.restrict(finite, allowed)
            place = offsets(finite)
            place[:-1][plus], place[:-1][minus] = place[-1] + 1, place[-1] + 2
            self.place, self.topological_order = (
                place if self.place is None else place[self.place],
                None,
            )

    def _collapse_zero_reward_mecs(
        self, endless_pays: bool, endless_costs: bool
    ) -> tuple[Structure, Array]:
        """Returns the new graph's structure, and the sign of each of its rewards (0 for a choice
        that may leave its SCC)."""
        given, structure = self._given, Structure(self._given.graph)
        self._signs = signs = given.reward.signs(structure.inside_scc)
        free = structure.end_components((signs == 0) & (not endless_pays))
        self._in_zero_mec, self._can_leave_zero_mec = free.inside, False
        if not free.inside.any():
            return structure, signs
        may_leave = structure.owning(free.inside) & ~structure.trapped()
        self._can_leave_zero_mec = bool(may_leave.any())
        if not endless_costs and can_end_instead(structure, free):
            structure = structure.with_endings(free.inside)
            self.dynamics = given._replace(graph=structure.graph)
            return structure, signs
        structure = Structure(given.graph)  # lets go of the predecessors
        self.dynamics, self.place, self._origin = collapse_mecs(
            given, structure, free, not endless_costs
        )
        return Structure(self.dynamics.graph), np.append(signs, np.int8(0))[self._origin]

    def _as_given(self, merged_states: Array) -> Array:
        return merged_states if self.place is None else merged_states[self.place[:-1]]

    @cached_property
    def _structure(self) -> Structure:
        return Structure(self._given.graph)

    def _original(self, choices: Array) -> Array:
        """A mask of the given model's choices, from their numbers in the quotient."""
        return self._structure.marking(choices if self._origin is None else self._origin[choices])

    def refuse_undefined(self, graph: Graph, names: CycleNames) -> None:
        """No choice of a graph on the given states may lead both to +∞ and to -∞."""
        if not (self._plus.any() and self._minus.any()):
            return
        torn = np.flatnonzero(graph.leads_to(self._plus) & graph.leads_to(self._minus))
        if len(torn):
            state, action = names.state(int(graph.owners()[torn[0]])), names.choice(int(torn[0]))
            cause = "the policy" if action is None else f"`{action}`"
            message = f"the total reward is undefined (∞ − ∞): in {state}, {cause} can lead to both"
            raise SpecError(Diagnostic(message, notes=(*self.infinity_notes(), _WAY_OUT)))

    def refuse_breaking_even(self, not_positive: Array) -> None:
        """Raise if an end component of gain 0 holds one of these states. Staying in it has no
        defined total, so leaving is clearly better only where it is worth more than 0."""
        if not (self._zero_gain_states & not_positive).any():
            return
        structure = self._structure
        inside, label = structure.end_components(
            self._original(np.flatnonzero(self._gains.zero_gain)) | self._in_zero_mec
        )
        tempting = np.isin(label, label[self._zero_gain_states & not_positive])
        loop = show_cycle(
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
        structure, free = self._structure, self._in_zero_mec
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
        """A policy that reaches an end component of positive gain from the states worth +∞."""
        structure = self._structure
        policy = structure.first(self._original(np.flatnonzero(self._gains.anchors)))
        paying = self._original(np.flatnonzero(self._gains.positive)) | self._in_zero_mec
        for allowed in (paying, ~self._given.graph.leads_to(self._minus)):
            via = structure.attract(policy >= 0, allowed, or_end=False).via
            policy = np.where(via >= 0, via, policy)
        return policy

    def infinity_notes(self) -> list[str]:
        """A note for each infinity among the values, with a cycle that causes it."""
        structure, lines = self._structure, []
        for sign, states in ((1, self._plus), (-1, self._minus)):
            if states.any():
                allowed = structure.choices_of(states)
                if sign > 0:
                    allowed &= structure.marking(self._gaining_policy)
                shown = "inf" if (sign > 0) != self._objective.minimize else "-inf"
                why = "can be kept for ever" if sign > 0 else "cannot be avoided for certain"
                loop = show_cycle(structure, allowed, self._signs == sign, self._names)
                lines.append(f"a value of {shown} comes from a loop that {why}, such as {loop}")
        return lines

    def zero_reward_notes(self, policy: Callable[[], Array]) -> list[str]:
        """A note if the policy stays in a zero-reward end component although it could end."""
        if not self._can_leave_zero_mec:
            return []
        structure, terminal = self._structure, self._given.graph.is_terminal()
        kept = structure.marking(policy()) & self._in_zero_mec & ~structure.choices_of(self._minus)
        if not (kept.any() and (kept := structure.trim(kept)).any()):
            return []
        could_end = structure.attract(terminal, structure.every_choice(), or_end=True).reached
        kept = structure.trim(kept & structure.choices_of(could_end))
        if not kept.any():
            return []
        loop = show_cycle(structure, kept, kept, self._names)
        return [f"the policy could end, but keeps to a loop that is worth 0 for ever: {loop}"]


def classify_gains(dynamics: Dynamics, structure: Structure, signs: Array) -> GainClasses:
    """Prove the sign of each end component's best gain. The model has no zero-reward MEC.

    Rewards of one sign settle it by the graph. Mixed ones are tried in floats, and then exactly.
    """
    graph = dynamics.graph
    gains = GainClasses(*np.zeros((3, graph.choice_count), bool))
    if not structure.may_recur(signs > 0):
        return gains
    gains.positive[:] = structure.end_components(signs >= 0).inside
    gains.anchors[:] = gains.positive & (signs > 0)
    if not (signs < 0).any():
        return gains
    inside, label = structure.end_components(structure.every_choice())

    def around(choices: Array) -> Array:
        return np.isin(label, label[structure.owning(choices)])

    open_states = around(inside & (signs > 0)) & ~around(gains.positive)
    for one_minus_gamma in (*_ONE_MINUS_GAMMAS, 0):
        if not open_states.any():
            break
        part, choices = dynamics.restrict(open_states, inside)
        is_small = part.is_rational and len(part.graph.successor) <= _LARGEST_EXACT_AT_ONCE
        if one_minus_gamma and not is_small and np.isfinite(part.reward.rounded.errors()).all():
            paying, doubtful = _by_floats(part, one_minus_gamma)
            gains.positive[choices[paying]] = gains.anchors[choices[paying]] = True
            open_states &= around(structure.marking(choices[doubtful])) & ~around(gains.positive)
            continue
        while open_states.any():
            part, choices = dynamics.restrict(open_states, inside)
            paying, level = _exactly(part)
            gains.positive[choices[paying]] = gains.anchors[choices[paying]] = True
            gains.zero_gain[choices[level]] = True
            open_states &= ~around(gains.positive) & paying.any()
    return gains


def _by_floats(part: Dynamics, one_minus_gamma: float) -> tuple[Array, Array]:
    """The choices of end components with a proved positive gain, and those whose residual is not
    proved negative.

    For any h, a recurrent class's gain is its stationary mean of r + Ph - h. The value at a
    discount close to 1 is an h that makes this nearly constant.
    """
    model = FloatModel.of(part, 1)
    values = guess_discounted(model, one_minus_gamma, 1e-3).values
    lower, upper = enclose_residuals(model, values)
    return Structure(part.graph).end_components(lower > 0).inside, ~(upper < 0)


def _exactly(part: Dynamics) -> tuple[Array, Array]:
    """The choices of some end components with positive gain or, if there are none, of all with gain
    0.

    Every state gets a choice to stop. Policy iteration from the policy that always stops reaches an
    improper policy only if that has positive gain.
    """
    graph, structure = part.graph, Structure(part.graph)
    undecided = LimitError(
        "a loop has rewards of both signs that come too close to cancelling for floats to "
        "tell whether it gains or loses; use a discount below 1, or a horizon"
    )
    if not part.is_rational or len(graph.successor) > limits.EXACT_FALLBACK_BRANCHES:
        raise undecided
    size = graph.state_count
    stopping, origin = part.with_stops(np.arange(size), Numbers.repeated(0, size))
    stop, budget = np.flatnonzero(origin < 0), Budget(limits.EXACT_FALLBACK_OPERATIONS)
    try:
        values, policy, best = iterate_policy(BellmanOperator.exact(stopping, 1), stop, budget)
    except OverLimit:
        raise undecided from None
    kept = origin[policy] if values is None else origin[best]
    loops = structure.end_components(structure.marking(kept)).inside
    return (loops, np.zeros_like(loops)) if values is None else (np.zeros_like(loops), loops)


def show_cycle(structure: Structure, allowed: Array, preferred: Array, names: CycleNames) -> str:
    """A cycle of allowed choices as text, through a preferred choice if there is such a cycle."""
    graph, inside = structure.graph, structure.end_components(allowed).inside
    choice = int(np.argmax(inside & preferred if (inside & preferred).any() else inside))
    state = first = graph.owner(choice)
    _, via, order = structure.attract(np.arange(graph.state_count) == first, inside, or_end=False)
    nearness = np.zeros(graph.state_count, int)
    nearness[order] = np.arange(len(order))
    steps: list[str] = []
    while not steps or state != first:
        if len(steps) == _MOST_SHOWN:
            steps.append("… →")
            break
        steps.append(names.step(state, choice))
        successors = graph.successor[graph.branches(choice)]
        state = int(successors[np.argmin(nearness[successors])])
        choice = int(via[state])
    return " ".join([*steps, names.state(first)])


def _action_name(model: Model, policy: Policy | None, choice: int) -> str | None:
    if policy is None:
        return str(model.action(choice))
    state = np.flatnonzero(~model.graph.is_terminal())[choice]
    taken = policy.choices[policy.first[state] : policy.first[state + 1]]
    return str(model.action(taken[0])) if len(taken) == 1 else None
