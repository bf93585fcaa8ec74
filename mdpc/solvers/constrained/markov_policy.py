"""Turns a mixture of deterministic policies into one random Markov policy.

Each action is taken in proportion to its occupancy under the mixture. With a discount or a horizon,
the new policy has the same occupancy (Derman and Strauch, 1966). Under total or average reward it
has unless the mixture needs memory, so the caller evaluates it.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from flint import fmpq

from mdpc.base.numbers.numerals import EPSILON, to_float
from mdpc.model.dynamics import Policy
from mdpc.model.graph import entries_of_rows, first_marked, offsets, reduce_rows, row_of_entries
from mdpc.model.model import Model
from mdpc.model.numbers import Numbers, Rounded, objects
from mdpc.model.objectives import TotalReward
from mdpc.native.kernels import Array
from mdpc.solvers.constrained.column_generation import Mixture
from mdpc.solvers.constrained.scalarization import Column, Scalarization
from mdpc.solvers.graph.structure import Structure
from mdpc.solvers.occupancy.measure import occupancy_of
from mdpc.solvers.request import Request
from mdpc.solvers.vectors import Exact

# In numeric mode a probability is a multiple of one over this, so that a state's sum to exactly 1.
_DENOMINATOR = 10**15
_NEGLIGIBLE = 1e-13


def markov_policies(solver: Scalarization, mixture: Mixture) -> Iterator[Policy | list[Policy]]:
    """Candidates for the given model, the likeliest first."""
    model, request, parts = solver.model, solver.request, mixture.parts
    _, main = max(parts, key=lambda part: (part[1].loop is None, part[0]))
    shares = [share if request.mode == "exact" else to_float(share) for share, _ in parts]
    columns = [column for _, column in parts]

    def mixed(occupancies: Sequence[Array]) -> Array:
        return np.asarray(sum(x * share for x, share in zip(occupancies, shares, strict=True)))

    if any(column.part for column in columns):
        visits = mixed([_local_visits(model, column, request) for column in columns])
        yield _in_proportion(model, visits, mixture.greedy[0])
    elif len(parts) == 1 and solver.proper is None:
        rules = list(map(Policy.deterministic, main.choices))
        yield rules[0] if model.objective.horizon is None else rules
    elif model.objective.horizon is not None:
        steps = zip(*(_each_step(model, x.choices, request) for x in columns), strict=True)
        yield list(map(partial(_in_proportion, model), map(mixed, steps), main.choices))
    else:
        visits = mixed(
            [_visits(model, x.choices[0], request) if x.loop is None else x.loop for x in columns]
        )
        policy = _in_proportion(model, visits, main.choices[0])
        is_visited = Structure(model.graph).owning(visits > 0)
        yield solver.proper.lift(solver.given, policy, is_visited) if solver.proper else policy
        if model.objective.is_per_step:
            # In a multichain model, the transient states decide where the policy settles.
            early = mixed([_transient_visits(model, x.choices[0], request) for x in columns])
            yield _in_proportion(model, early, main.choices[0]).replaced_in(is_visited, policy)


def _visits(model: Model, choices: Array, request: Request) -> Array:
    visits = occupancy_of(model, Policy.deterministic(choices), request).actions.vector
    return visits.numbers if isinstance(visits, Exact) else visits.floats


def _local_visits(model: Model, column: Column, request: Request) -> Array:
    """Near the edge of a truncated model its policy is distorted, so rare visits count as none."""
    visits = _visits(column.part or model, column.choices[0], request)
    visits = np.where(visits > _NEGLIGIBLE * visits.max(), visits, 0)
    return np.pad(visits, (0, model.graph.choice_count - len(visits)))


def _transient_visits(model: Model, choices: Array, request: Request) -> Array:
    """The visits to each choice before a recurrent class is reached."""
    structure = Structure(model.graph)
    recurrent = structure.end_components(structure.marking(choices)).inside
    ending = model.dynamics._replace(graph=structure.with_endings(recurrent).graph)
    visits = _visits(model.replace(dynamics=ending, objective=TotalReward()), choices, request)
    return np.where(recurrent, 0, visits)


def _each_step(model: Model, rules: list[Array], request: Request) -> Iterator[Array]:
    """The probability of taking each choice at each step of a horizon."""

    def numbers(given: Numbers) -> Array:
        return given.exact if request.mode == "exact" else given.rounded.values

    graph, chances = model.graph, numbers(model.dynamics.probability)
    targets, masses = model.start.graph.successor, numbers(model.start.probability)
    for rule in rules:
        present = np.zeros(graph.state_count + 1, chances.dtype)
        np.add.at(present, targets, masses)
        states = np.flatnonzero((present[:-1] > 0) & (rule >= 0))
        taken = np.zeros(graph.choice_count, chances.dtype)
        taken[rule[states]] = present[states]
        yield taken
        first, branches = entries_of_rows(graph.first_branch, rule[states])
        targets = graph.successor[branches]
        masses = chances[branches] * np.repeat(present[states], np.diff(first))


def _in_proportion(model: Model, visits: Array, otherwise: Array) -> Policy:
    """Takes each choice in proportion to its visits, and `otherwise` in states that have none."""
    graph, visits = model.graph, visits.copy()
    structure = Structure(graph)
    visits[otherwise[~structure.owning(visits > 0) & (otherwise >= 0)]] = 1
    choices = np.flatnonzero(visits > 0)
    first = offsets(visits > 0)[graph.first_choice]
    totals = reduce_rows(np.add, visits[choices], first, 0)[row_of_entries(first)]
    if visits.dtype == object:
        return Policy(first, choices, Numbers.of(map(_ratio, visits[choices], totals)))
    counts = (visits[choices] / totals * _DENOMINATOR).astype(np.int64)
    is_largest = counts == reduce_rows(np.maximum, counts, first, 0)[row_of_entries(first)]
    largest, missing = first_marked(is_largest, first), -reduce_rows(np.add, counts, first, 0)
    counts[largest[largest >= 0]] += missing[largest >= 0] + _DENOMINATOR
    first, choices, counts = offsets(counts > 0)[first], choices[counts > 0], counts[counts > 0]
    floats = Rounded(counts / _DENOMINATOR, EPSILON)
    return Policy(first, choices, Numbers(len(counts), partial(_decimals, counts), floats, True))


def _ratio(part: fmpq, whole: fmpq) -> fmpq | int:
    return 1 if part == whole else fmpq(part) / whole


def _decimals(counts: Array, places: Array) -> Array:
    return objects(_ratio(fmpq(count), fmpq(_DENOMINATOR)) for count in counts[places].tolist())
