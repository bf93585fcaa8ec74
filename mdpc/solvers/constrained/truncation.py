"""The part of a large discounted model that is near its start.

Good policies often hardly leave it, as in a stable queue with a vast buffer. The search can then
run there, at a small part of the cost, and the whole model is needed only to prove the result. A
total over the whole model differs from that over the part by at most the discounted chance of
leaving, times the most that can be collected afterwards.
"""

import numpy as np

from mdpc.base.numbers.numerals import to_float
from mdpc.model.dynamics import Dynamics, Policy
from mdpc.model.graph import INDEX, Graph, reduce_rows
from mdpc.model.model import Model
from mdpc.model.objectives import Discounted
from mdpc.model.states import StateSpace
from mdpc.solvers.constrained.scalarization import Column, Scalarization, as_fraction, ends_of
from mdpc.solvers.float_model import largest_magnitude
from mdpc.solvers.solve import solve_again
from mdpc.solvers.vectors import Bounds

_FEWEST_STATES, _SHARE = 1_000, 64
_ESCAPE_TOLERANCE, _FLOOR = 1e-3, 1e-30


def truncated(model: Model) -> Model | None:
    """The first states, which in an explored model are the nearest. Leaving them ends the episode.
    None if the model is too small for this, or not discounted."""
    graph, size = model.graph, max(model.state_count // _SHARE, _FEWEST_STATES)
    is_fit = type(model.objective) is Discounted and 10 * size < model.state_count
    if not (is_fit and model.start.graph.successor.max() < size):
        return None
    choices = np.arange(graph.first_choice[size])
    branches = np.arange(graph.first_branch[len(choices)])
    part = Graph(
        graph.first_choice[: size + 1],
        graph.first_branch[: len(choices) + 1],
        np.minimum(graph.successor[branches], INDEX(size)),
    )
    _, probability, reward = model.dynamics
    return model.replace(
        states=StateSpace(model.states.layout, model.states.words[:size]),
        action_of_choice=model.action_of_choice[choices],
        dynamics=Dynamics(part, probability.take(branches), reward.take(choices)),
        measures={x: m._replace(amount=m.amount.take(choices)) for x, m in model.measures.items()},
    )


def extended(column: Column, part: Scalarization, whole: Scalarization) -> Column:
    """A column of the part, with bounds that hold in the whole model whatever is done outside."""
    model = part.model
    successors = whole.model.graph.successor[: len(model.graph.successor)]
    leaves = (successors >= model.state_count) & (successors < whole.model.state_count)
    # An upper bound on each choice's chance of leaving. The floor keeps the values from underflow.
    chances = reduce_rows(np.logical_or, leaves, model.graph.first_branch, False) + _FLOOR
    leaving = model.dynamics._replace(reward=Bounds(chances, chances, chances).as_numbers())
    accuracy = part.request.accuracy._replace(tolerance=_ESCAPE_TOLERANCE, relative=True)
    escape = solve_again(
        model.replace(dynamics=leaving),
        Policy.deterministic(column.choices[0]),
        part.request._replace(accuracy=accuracy),
    )
    steps = ends_of(escape.start)[1] / as_fraction(to_float(1 - model.objective.discount))
    lower, upper = [], []
    for low, high, stream in zip(column.lower, column.upper, whole.streams, strict=True):
        floats = stream.rounded
        most = steps * as_fraction(2 * largest_magnitude(np.abs(floats.values) + floats.errors()))
        lower.append(low - most)
        upper.append(high + most)
    return Column(column.choices, lower, upper, part=model)
