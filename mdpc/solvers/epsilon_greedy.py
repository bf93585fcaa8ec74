"""The values that on-policy control converges to while it keeps exploring."""

import numpy as np
from flint import fmpq

from mdpc.base.diagnostics import SpecError
from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.numerals import from_python
from mdpc.model.dynamics import Dynamics, Policy
from mdpc.model.graph import entries_of_rows, row_of_entries
from mdpc.model.model import Model
from mdpc.model.numbers import Numbers
from mdpc.native.kernels import Array
from mdpc.solvers.request import DEFAULT_TOLERANCE
from mdpc.solvers.solution import Solution
from mdpc.solvers.solve import solve_model


def epsilon_greedy_fixed_point(
    model: Model,
    epsilon: object,
    *,
    mode: str | None = None,
    tolerance: float = DEFAULT_TOLERANCE,
) -> Solution:
    """The solution of the policy that is ε-greedy for its own Q: the limit of SARSA.

    It is the best ε-soft policy, which is optimal in a model where every choice is replaced by a
    uniform one with probability ε (Sutton and Barto, section 5.4).
    """
    model.objective.refuse_entropy("the limit of ε-greedy control")
    model.refuse_requirements("the limit of ε-greedy control")
    model.refuse_hidden_state("the limit of ε-greedy control")
    share = _read_epsilon(epsilon)
    best = solve_model(_with_exploration(model, share), mode=mode, tolerance=tolerance)
    policies = [epsilon_greedy(model, step.choices, share) for step in best.each_step()]
    policy = policies[0] if model.objective.horizon is None else policies
    return solve_model(model, policy, mode=mode, tolerance=tolerance)


def epsilon_greedy(model: Model, choices: Array, epsilon: object) -> Policy:
    """One choice per state (-1 if terminal), replaced by a uniform one with probability ε."""
    return _epsilon_soft(model, np.arange(model.state_count), choices, _read_epsilon(epsilon))


def _epsilon_soft(model: Model, states: Array, favourites: Array, epsilon: Number) -> Policy:
    """A policy with a row for each of these states, ε-greedy around the matching favourite
    choice."""
    if epsilon == 0:
        return Policy.deterministic(favourites)
    first, choices = entries_of_rows(model.graph.first_choice, states)
    rows = row_of_entries(first)
    counts, kind = np.unique(np.diff(first), return_inverse=True)
    shares = [epsilon / max(count, 1) for count in counts.tolist()]
    weights = Numbers.of(weight for share in shares for weight in (share, 1 - epsilon + share))
    return Policy(first, choices, weights.take(2 * kind[rows] + (choices == favourites[rows])))


def _with_exploration(model: Model, epsilon: Number) -> Model:
    """The model in which each choice is replaced by a uniform one with probability ε."""
    graph = model.graph
    mixed = model.dynamics.under(
        _epsilon_soft(model, graph.owners(), np.arange(graph.choice_count), epsilon)
    )
    dynamics = Dynamics(mixed.graph._replace(first_choice=graph.first_choice), *mixed[1:])
    return model.replace(dynamics=dynamics, question=None)


def _read_epsilon(epsilon: object) -> Number:
    """As an fmpq, so that dividing it stays exact."""
    try:
        share = fmpq(from_python(epsilon))
    except (ValueError, ZeroDivisionError):
        share = fmpq(-1)
    if not 0 <= share <= 1:
        raise SpecError(f"epsilon must be a number from 0 to 1, but is {epsilon}")
    return share
