"""The occupancy measure under each optimality criterion (Puterman 1994, sections 6.9 and 8.8).

It is the weight that the objective gives to each choice, so the sum of occupancy × reward is the
policy's start value, apart from a final reward.
"""

from collections.abc import Sequence
from fractions import Fraction
from numbers import Integral

import numpy as np

from mdpc.base.numbers.numerals import EPSILON, to_float
from mdpc.base.numbers.parametric import current_value
from mdpc.model.dynamics import Dynamics, Policy
from mdpc.model.graph import INDEX, entries_of_rows, offsets, row_of_entries
from mdpc.model.model import Model
from mdpc.model.numbers import Numbers
from mdpc.model.time_expansion import across_steps
from mdpc.native.kernels import Array
from mdpc.solvers.graph.structure import Structure
from mdpc.solvers.occupancy.flow import expected_visits
from mdpc.solvers.request import Accuracy, Request
from mdpc.solvers.tables import ChoiceValues, StateValues
from mdpc.solvers.vectors import Bounds, Exact, Vector

# A positive probability is kept at least this large, so that 0 means "never".
_LEAST = 1e-280
# The share of the tolerance for each of the solves whose errors add up in a long-run share.
_SHARE = 0.1


class Occupancy(StateValues):
    """Visits by `[state]`, and by `[state, action]`. `actions` holds the latter as a table like Q.

    `vector` has an entry per position, and `actions.vector` one per choice.
    """

    def __init__(self, model: Model, of_states: Vector, of_choices: Vector) -> None:
        super().__init__(model, of_states)
        self.actions = ChoiceValues(model, of_choices)

    def __getitem__(self, key: object) -> Fraction | float:
        return self.actions[key] if self._has_action(key) else super().__getitem__(key)

    def bounds(self, *key: object) -> tuple[Fraction | float, Fraction | float]:
        has_action = self._has_action(key[0] if len(key) == 1 else key)
        return self.actions.bounds(*key) if has_action else super().bounds(*key)

    def _has_action(self, key: object) -> bool:
        """A tuple that could be the values of a state's variables is taken for that."""
        states = self._model.states
        if not isinstance(key, tuple) or len(key) < 2 or states.position_of_key(key) is not None:
            return False
        return len(key) != len(states.shape) or not all(isinstance(x, Integral) for x in key)


def occupancy_of(model: Model, policy: Policy | Sequence[Policy], request: Request) -> Occupancy:
    """From the model's start. With a horizon, `policy` holds a decision rule for each step."""
    if not isinstance(policy, Policy):
        return Occupancy(model, *_over_steps(model, policy, request.mode == "exact"))
    visits = _of_states(model, model.dynamics.under(policy), request)
    taken = visits.take(row_of_entries(policy.first)).times(visits.of(policy.weights))
    places = _places(policy.choices, model.graph.choice_count)
    taken = taken.with_extremes().take(places)
    if model.states.expanded is not model.states:
        # States are listed without their step, so the visits before the horizon add up.
        expanded, (states, choices) = model.states.expanded, across_steps(model)
        acts = np.flatnonzero(expanded.layout.columns(expanded.words)[0] != model.horizon)
        visits = visits.take(acts).with_extremes().take(_places(acts, model.state_count))
        visits, taken = visits.sums(states).take(states), taken.sums(choices).take(choices)
    return Occupancy(model, visits, taken)


def _of_states(model: Model, chain: Dynamics, request: Request) -> Vector:
    starts, discount = model.start.graph.successor, current_value(model.objective.discount)
    is_reached = Structure(chain.graph).reachable(starts)
    if not is_reached.all():
        chain = chain.restrict(is_reached, np.ones(chain.graph.choice_count, bool))[0]
    reached = np.flatnonzero(is_reached)
    inflow = _scattered(model.start.probability, offsets(is_reached)[starts], len(reached))
    place = _places(reached, model.state_count)
    if model.objective.is_per_step:
        return long_run_shares(chain, inflow, request).with_extremes().take(place)
    if discount == 1:
        is_recurrent = Structure(chain.graph).trapped() & ~chain.graph.is_terminal()
        chain, place[reached[is_recurrent]] = stopped_at(chain, is_recurrent), len(reached) + 1
    return expected_visits(chain, inflow, discount, request).with_extremes().take(place)


def long_run_shares(chain: Dynamics, inflow: Numbers, request: Request) -> Vector:
    """The Cesàro limit of the state's distribution, for any Markov chain and start `inflow`.

    A recurrent class gets the probability of reaching it. It shares that out in proportion to the
    visits between two visits to a reference state. A terminal state is a class of its own.
    """
    graph, size, structure = chain.graph, chain.graph.state_count, Structure(chain.graph)
    accuracy = Accuracy(request.accuracy.tolerance * _SHARE, True)
    request, is_recurrent = request._replace(accuracy=accuracy), structure.trapped()
    members = np.flatnonzero(is_recurrent)
    if not len(members):
        return (Exact if request.mode == "exact" else Bounds).of(Numbers.repeated(0, size))
    _, leaders, number = np.unique(structure.scc_numbers[members], True, True)
    references = members[leaders]
    if request.mode == "numeric":
        from mdpc.solvers.certify.average_reward import reference_states

        references = np.append(reference_states(chain), np.flatnonzero(graph.is_terminal()))
    successor = np.arange(size + 1, dtype=INDEX)
    successor[references] = size
    cycle = chain._replace(graph=graph._replace(successor=successor[graph.successor]))
    once = _scattered(Numbers.repeated(1, len(references)), references, size)
    shares = expected_visits(stopped_at(cycle, ~is_recurrent), once, 1, request).take(members)
    shares = shares.over(shares.sums(number).take(number))
    if len(references) > 1 or graph.has_end():
        entering = expected_visits(stopped_at(chain, is_recurrent), inflow, 1, request)
        shares = shares.times(entering.take(members).sums(number).take(number))
    return shares.with_extremes().take(_places(members, size))


def _over_steps(model: Model, policies: Sequence[Policy], is_exact: bool) -> tuple[Vector, Vector]:
    """The visits to states and to choices, by carrying the state's distribution forward."""
    graph, discount = model.graph, current_value(model.objective.discount)

    def listed(numbers: Numbers) -> Array:
        return numbers.exact if is_exact else numbers.rounded.values

    def floored(masses: Array) -> Array:
        return masses if is_exact else np.maximum(masses, _LEAST)

    chances, kind = listed(model.dynamics.probability), object if is_exact else float
    of_states, of_choices = np.zeros(model.state_count, kind), np.zeros(graph.choice_count, kind)
    states, masses = model.start.graph.successor, listed(model.start.probability)
    for policy in policies:
        np.add.at(of_states, states, masses)
        first, entries = entries_of_rows(policy.first, states)
        choices = policy.choices[entries]
        masses = floored(np.repeat(masses, np.diff(first)) * listed(policy.weights)[entries])
        np.add.at(of_choices, choices, masses)
        if discount == 0:
            break
        first, branches = entries_of_rows(graph.first_branch, choices)
        masses = masses * (discount if is_exact else to_float(discount))
        flows = floored(np.repeat(masses, np.diff(first)) * chances[branches])
        arriving = np.zeros(model.state_count + 1, kind)
        np.add.at(arriving, graph.successor[branches], flows)
        states = np.flatnonzero(arriving[:-1] != 0)
        masses = arriving[states]
    if is_exact:
        return Exact(of_states), Exact(of_choices)
    # Sums and products of positive numbers keep their relative error.
    given = [model.dynamics.probability, model.start.probability, *(x.weights for x in policies)]
    share = 3 * max(numbers.rounded.largest_relative_error() for numbers in given)
    share += EPSILON * (np.bincount(graph.successor)[: model.state_count].max(initial=0) + 8)
    share, lost = 2 * share * (len(policies) + 1), _LEAST * len(chances) * len(policies) ** 2
    states_and_choices = [
        Bounds.around(x, x * share + (x > 0) * lost).of_sign(1) for x in (of_states, of_choices)
    ]
    return states_and_choices[0], states_and_choices[1]


def stopped_at(chain: Dynamics, states: Array) -> Dynamics:
    """The chain in which the marked states are terminal."""
    if not states.any():
        return chain
    return chain.restrict(np.ones(len(states), bool), ~states[chain.graph.owners()])[0]


def _scattered(numbers: Numbers, places: Array, size: int) -> Numbers:
    """A vector of this size, with the sum of the numbers that belong at each place."""
    if len(np.unique(places)) == len(places):
        return numbers.followed_by(Numbers.of([0])).take(_places(places, size))
    first = offsets(np.bincount(places, minlength=size))
    return numbers.take(np.argsort(places, kind="stable")).row_sums(first)


def _places(members: Array, size: int) -> Array:
    """Each index's place among the members, or their number if it is none of them."""
    places = np.full(size, len(members))
    places[members] = np.arange(len(members))
    return places
