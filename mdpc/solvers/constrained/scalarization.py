"""The best deterministic policy for a weighted sum of reward streams, and its total of each.

Stream 0 is the reward, and the others are measures. Each solve is an ordinary one, by the solver of
the model's objective, and starts from the values of the last few policies.
"""

from collections import deque
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
from flint import fmpq

from mdpc.base.diagnostics import LimitError, OverLimit, SpecError
from mdpc.base.numbers.numerals import EPSILON, UNDERFLOW, to_float
from mdpc.model.dynamics import Policy
from mdpc.model.graph import INDEX, offsets
from mdpc.model.model import Model
from mdpc.model.numbers import Numbers, Rounded
from mdpc.native.kernels import Array
from mdpc.solvers.bellman_operator import BellmanOperator
from mdpc.solvers.constrained.proper_policies import proper_model
from mdpc.solvers.exact.policy_iteration import iterate_policy
from mdpc.solvers.float_model import largest_magnitude
from mdpc.solvers.graph.structure import Structure
from mdpc.solvers.occupancy.measure import occupancy_of
from mdpc.solvers.request import Request, check_stepwise
from mdpc.solvers.solution import Solution
from mdpc.solvers.solve import solve_again
from mdpc.solvers.vectors import Exact, Vector

# A weight for each stream.
Weights: TypeAlias = tuple[fmpq, ...]

_REMEMBERED = 3
_RAY_IN_FLOATS = "at discount 1, a loop gains for ever at some prices, which takes exact arithmetic"


class Column(NamedTuple):
    """A deterministic policy, with bounds on its total of each stream.

    `choices` has an array of shape (states,) for each step of a horizon, or else just one. With
    `loop`, this is an extreme ray: one round of a recurrent class, whose visits to each choice that
    array holds. It can be added to a policy any number of times. With `part`, the policy is
    given only on that truncation of the model.
    """

    choices: list[Array]
    lower: list[fmpq]
    upper: list[fmpq]
    loop: Array | None = None
    part: Model | None = None

    def least(self, weights: Weights) -> fmpq:
        """A lower bound on the weighted sum of the totals."""
        ends = zip(weights, self.lower, self.upper, strict=True)
        return sum((w * (low if w > 0 else high) for w, low, high in ends), fmpq(0))


class Scalarization:
    """`model` is the one that is searched, which under total reward may be that of `proper`.

    `request` is for each single solve. `wishes` is as for `proper_model`.
    """

    def __init__(
        self,
        given: Model,
        measures: Sequence[str],
        wishes: Sequence[tuple[int, int]],
        request: Request,
    ) -> None:
        if given.objective.horizon is not None:
            check_stepwise(given)
        self.given, self.request = given, request
        model = given.replace(requirements=(), measures={}, question=None)
        self.streams = [given.dynamics.reward, *(given.measures[x].amount for x in measures)]
        may_loop = given.objective.may_diverge
        self.proper = proper_model(model, self.streams, wishes) if may_loop else None
        self.model = model if self.proper is None else self.proper.model
        self._last_proper = np.empty(0, int)
        if self.proper is not None:
            self.streams = list(map(self.proper.amounts, self.streams))
            structure = Structure(self.model.graph)
            every, terminal = structure.every_choice(), self.model.graph.is_terminal()
            self._last_proper = structure.ending_policy(structure.first(every), every, terminal)
        self._recent: deque[Array] = deque(maxlen=_REMEMBERED)
        self.signs = [_common_sign(stream) for stream in self.streams]
        if given.final_reward is not None and _common_sign(given.final_reward) != self.signs[0]:
            self.signs[0] = 0
        # The largest magnitude of each stream's total so far: from the start, and from any state.
        self.at_start, self.largest = np.zeros((2, len(self.streams)))

    def best(self, weights: Weights) -> tuple[fmpq | None, list[Array]]:
        """An upper bound on the weighted sum, and a policy that nearly attains it. If the sum has
        no bound, None and a policy with a recurrent class of positive gain."""
        model = self._paying(weights)
        if self.proper is not None and self.request.mode == "exact":
            return self._best_proper(model)
        floats = np.array(list(map(to_float, weights)))
        hints = [np.einsum("i,ij->j", floats, values) for values in self._recent]
        hint = np.max(hints, axis=0) if hints and np.count_nonzero(floats) > 1 else None
        try:
            solution = solve_again(model, None, self._request_for(floats), hint)
        except SpecError:
            if self.proper is None:
                raise
            raise LimitError(_RAY_IN_FLOATS) from None
        if solution.mode == "numeric" and not np.isfinite(solution.values.floats).all():
            raise LimitError(_RAY_IN_FLOATS)
        return ends_of(solution.start)[1], [step.choices for step in solution.each_step()]

    def column(self, choices: list[Array]) -> Column:
        policies = list(map(Policy.deterministic, choices))
        policy = policies[0] if self.model.objective.horizon is None else policies
        hints = self._recent[-1] if self._recent else [None] * len(self.streams)
        solutions = [
            solve_again(self._paying(self.unit(stream)), policy, self.request, hint)
            for stream, hint in enumerate(hints)
        ]
        if self.request.mode == "numeric":
            self._recent.append(values := np.array([x.values.floats for x in solutions]))
            starts = [abs(solution.start.floats[0]) for solution in solutions]
            self.at_start = np.maximum(self.at_start, starts)
            self.largest = np.maximum(self.largest, list(map(largest_magnitude, values)))
        lower, upper = zip(*map(self._padded, solutions), strict=True)
        return Column(choices, list(lower), list(upper))

    def proper_column(self) -> Column:
        """Some column that is no ray."""
        return self.column([self._last_proper])

    def ray(self, choices: Array) -> Column:
        """One round of a recurrent class of this policy, from a state back to it."""
        model, graph = self.model, self.model.graph
        structure = Structure(graph)
        state = structure.classes(structure.end_components(structure.marking(choices))).leaders[:1]
        cut = np.where(graph.successor == state, INDEX(graph.state_count), graph.successor)
        start = model.start._replace(
            graph=model.start.graph._replace(
                first_branch=offsets([1]), successor=state.astype(INDEX)
            ),
            probability=Numbers.repeated(1, 1),
        )
        dynamics = model.dynamics._replace(graph=graph._replace(successor=cut))
        once = model.replace(dynamics=dynamics, start=start)
        visits = occupancy_of(once, Policy.deterministic(choices), self.request).actions.vector
        assert isinstance(visits, Exact)
        totals = [fmpq(np.dot(visits.numbers, stream.exact)) for stream in self.streams]
        return Column([choices], totals, totals, visits.numbers)

    def unit(self, stream: int, sign: int = 1) -> Weights:
        return tuple(fmpq(sign * (at == stream)) for at in range(len(self.streams)))

    def _paying(self, weights: Weights) -> Model:
        model, final = self.model, self.model.final_reward
        # A single solve must not fall back to fractions: that is for the whole search to decide.
        is_exact = self.request.mode == "exact"
        return model.replace(
            dynamics=model.dynamics._replace(reward=_weighted_sum(weights, self.streams, is_exact)),
            final_reward=_weighted_sum(weights[:1], [final], is_exact)
            if final and weights[0]
            else None,
        )

    def _request_for(self, weights: Array) -> Request:
        """Terms of both signs may cancel, so then the error is relative to their sizes."""
        request, accuracy = self.request, self.request.accuracy
        signs = set((np.sign(weights) * self.signs)[weights != 0].tolist())
        size = np.abs(weights) @ np.maximum(10 * self.at_start, self.largest / 100)
        if signs in ({1}, {-1}) or not (size and accuracy.relative):
            return request
        absolute = accuracy._replace(tolerance=accuracy.tolerance * size, relative=False)
        return request._replace(accuracy=absolute)

    def _padded(self, solution: Solution) -> tuple[fmpq, fmpq]:
        """Bounds with room for the error of evaluating the final policy, which must be proved to
        meet the requirements."""
        low, high = ends_of(solution.start)
        if low == high:
            return low, high
        tolerance, relative, *_ = self.request.accuracy
        room = high - low + as_fraction(tolerance * (abs(to_float(low)) if relative else 1))
        return low - room, high + room

    def _best_proper(self, model: Model) -> tuple[fmpq | None, list[Array]]:
        """Policy iteration from a proper policy leaves the proper ones only for a positive gain. So
        it takes loops that break even, as they do at the prices that a ray sets."""
        terms = BellmanOperator.exact(model.dynamics, 1)
        try:
            values, choices, _ = iterate_policy(terms, self._last_proper, self.request.budget())
        except OverLimit as fault:
            raise self.request.out_of_reach(str(fault)) from None
        if values is None:
            return None, [choices]
        self._last_proper = choices
        return ends_of(Exact(values).backed_up(model.start, 1))[1], [choices]


def as_fraction(number: float) -> fmpq:
    return fmpq(*float(number).as_integer_ratio())


def ends_of(vector: Vector) -> tuple[fmpq, fmpq]:
    """The bounds of a vector's one entry, which is finite."""
    if isinstance(vector, Exact):
        return (fmpq(vector.numbers[0]),) * 2
    return as_fraction(vector.lower[0]), as_fraction(vector.upper[0])


def _weighted_sum(weights: Weights, parts: Sequence[Numbers], is_rational: bool) -> Numbers:
    terms = [(w, part) for w, part in zip(weights, parts, strict=True) if w != 0]
    if len(terms) == 1 and terms[0][0] == 1:
        return Numbers(parts[0].size, terms[0][1].exact_at, terms[0][1].rounded, is_rational)
    return Numbers(parts[0].size, partial(_sum_at, terms), partial(_sum, terms), is_rational)


def _sum_at(terms: list[tuple[fmpq, Numbers]], places: Array) -> Array:
    return np.asarray(sum(part.exact_at(places) * weight for weight, part in terms))


def _sum(terms: list[tuple[fmpq, Numbers]]) -> Rounded:
    values, errors = np.zeros((2, terms[0][1].size))
    for weight, part in terms:
        scale, floats = to_float(weight), part.rounded
        values += (term := scale * floats.values)
        errors += abs(scale) * floats.errors() + (len(terms) + 2) * EPSILON * np.abs(term)
        np.maximum(errors, UNDERFLOW, where=floats.values != 0, out=errors)
    return Rounded(values, 0.0, errors * (1 + 1e-6))


def _common_sign(numbers: Numbers) -> int:
    values = numbers.rounded.values
    return 1 if (values >= 0).all() else -1 if (values <= 0).all() else 0
