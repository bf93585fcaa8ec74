"""Solves the flow equations x = μ + γPᵀx of a Markov chain, exactly or with proved bounds.

x is the expected discounted number of visits to each state, for the initial distribution μ. The
equations are those of policy evaluation with the arrows reversed, so the same solvers apply. The
proof is separate, since the rows of Pᵀ do not sum to 1: if e ≥ 0 and |residual| + γPᵀe < e, then
the error of a guess is at most e.
"""

import math

import numpy as np

from mdpc.base.diagnostics import OverLimit
from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.numerals import EPSILON, UNDERFLOW, to_float
from mdpc.model.dynamics import Dynamics
from mdpc.model.graph import INDEX, Graph, first_choices, offsets, row_of_entries
from mdpc.model.numbers import Numbers
from mdpc.native.kernels import Array
from mdpc.solvers.bellman_operator import BellmanOperator
from mdpc.solvers.certify.residuals import Guess
from mdpc.solvers.exact.policy_iteration import chain_values
from mdpc.solvers.float_model import NO_ERRORS, FloatModel
from mdpc.solvers.guess.submodel import FINEST, Task
from mdpc.solvers.guess.topological_order import sweep_order
from mdpc.solvers.guess.value_iteration import topological_value_iteration
from mdpc.solvers.request import FEW_ROUNDS, Request
from mdpc.solvers.vectors import Bounds, Exact, Vector

# A row with more terms than this is summed without rounding.
_LONG_ROW = 200
_ATTEMPTS = 4
# The first guess aims at this share of the tolerance, since errors add up along an episode.
_FIRST_SHARE = 1e-3


def expected_visits(chain: Dynamics, inflow: Numbers, discount: Number, request: Request) -> Vector:
    """The visits to each state of a chain that ends with probability 1, or is discounted.

    `inflow` is μ, shape (states,). Numeric bounds are at most the tolerance apart, in units of the
    largest number of visits unless it is absolute.
    """
    if request.mode == "numeric":
        with np.errstate(all="ignore"):
            bounds = _FlowEquations(chain, inflow, discount).solve(request)
        if bounds is not None:
            return bounds
        if not request.may_fall_back(len(chain.graph.successor)):
            raise request.out_of_reach("floats cannot hold enough digits for the occupancy")
    try:
        visits = _solve_exactly(chain, inflow, discount, request)
    except OverLimit as fault:
        raise request.out_of_reach(f"floats cannot hold enough digits, and {fault}") from None
    return visits if request.mode == "exact" else visits.enclosed()


def _solve_exactly(chain: Dynamics, inflow: Numbers, discount: Number, request: Request) -> Exact:
    graph, size = chain.graph, chain.graph.state_count
    counts = np.bincount(graph.successor, minlength=size + 1)[:size]
    branches = np.argsort(graph.successor, kind="stable")[: counts.sum()]
    sources = row_of_entries(graph.first_branch[graph.first_choice])[branches]
    reverse = Graph(np.arange(size + 1, dtype=INDEX), offsets(counts), sources)
    equations = BellmanOperator(reverse, chain.probability.exact[branches], inflow.exact, discount)
    visits = chain_values(equations, request.budget())
    assert visits is not None, "the chain is transient or discounted"
    return Exact(visits)


class _FlowEquations:
    """The equations in floats. Each row has one more branch, to the end, whose weight makes the row
    sum to 1 as the iterative solvers assume. That weight may be negative."""

    def __init__(self, chain: Dynamics, inflow: Numbers, discount: Number) -> None:
        from scipy.sparse import csr_array

        graph, size, chances = chain.graph, chain.graph.state_count, chain.probability.rounded
        first = graph.first_branch[graph.first_choice]
        weights = np.append(chances.values * to_float(discount), np.zeros(size))
        targets = np.append(graph.successor, np.arange(size, dtype=INDEX)).view(np.int32)
        rows = np.append(first, len(targets)).astype(np.int32)
        self._matrix = matrix = csr_array((weights, targets, rows), (size + 1,) * 2).T.tocsr()
        first = matrix.indptr[:-1].astype(INDEX)
        matrix.data[first[1:] - 1] = 1 - np.asarray(matrix @ np.ones(size + 1))[:-1]
        lengths, stop = np.diff(first), first[-1]
        self._long_rows = np.flatnonzero(lengths > _LONG_ROW).tolist()
        lengths[self._long_rows] = 0
        self._rounding = 2 * (chances.largest_relative_error() + (lengths / 2 + 4) * EPSILON)
        self._inflow, self._one_minus_gamma = inflow.rounded, to_float(1 - discount)
        reverse = np.arange(size + 1, dtype=INDEX), first, matrix.indices[:stop].astype(INDEX)
        self._model = FloatModel(
            *reverse, matrix.data[:stop], self._inflow.values, NO_ERRORS, 1.0, 0.0, 0.0
        )
        self._order = sweep_order(self._model, None, towards_end=False)

    def solve(self, request: Request) -> Bounds | None:
        """Bounds of the requested accuracy, or None."""
        inflow, accuracy = self._inflow.values, request.accuracy
        visits, errors = np.zeros((2, len(inflow) + 1))
        precision = accuracy.tolerance * (self._one_minus_gamma / 10 or _FIRST_SHARE)
        for _ in range(_ATTEMPTS):
            self._iterate(visits, inflow, precision, max(visits.mean(), inflow.mean()))
            np.maximum(visits, 0, out=visits)
            arriving = inflow + self._arriving(visits)
            slack = np.abs(arriving - visits[:-1]) + self._rounding * (arriving + visits[:-1])
            slack += 2 * self._inflow.errors() + UNDERFLOW
            allowed = accuracy.uniform_error(visits, 0)
            # With a discount, the sum of the residuals over 1 - γ bounds the sum of the errors.
            if self._one_minus_gamma and 1.001 * slack.sum() <= allowed * self._one_minus_gamma:
                errors[:] = 1.001 * slack.sum() / self._one_minus_gamma
                excess = 1.0
            elif self._find_certificate(errors, visits, slack):
                excess = max(
                    errors.max() / allowed, errors.sum() / visits.sum() / accuracy.tolerance
                )
            else:
                excess = 1e3
            if excess <= 1:
                return Bounds.around(visits[:-1], errors[:-1]).of_sign(1)
            precision *= 0.1 / excess
        return None

    def _find_certificate(self, errors: Array, visits: Array, slack: Array) -> bool:
        """Solve roughly for the errors, with the slack padded so that rough is enough."""
        sizes = visits[:-1] + visits.mean()
        padded = slack + sizes * np.max(slack / sizes)
        precision = 0.1 * self._inflow.values.sum() / visits.sum()
        for _ in range(_ATTEMPTS):
            self._iterate(errors, padded, precision, max(errors.mean(), padded.mean()))
            needed = (slack + self._arriving(errors)) * (1 + self._rounding)
            if (errors >= 0).all() and (needed < errors[:-1]).all():
                return True
            precision /= 100
        return False

    def _iterate(self, unknown: Array, inflow: Array, precision: float, floor: float) -> None:
        model = self._model._replace(reward=inflow)
        guess = Guess(unknown, first_choices(model.first_choice))
        task = Task(unknown, guess, max(precision, FINEST), floor)
        topological_value_iteration(model, task, self._order, FEW_ROUNDS, False)

    def _arriving(self, visits: Array) -> Array:
        """γPᵀx, for an x whose last entry is the end's 0."""
        sums, model = (self._matrix @ visits)[:-1], self._model
        for row in self._long_rows:
            terms = slice(model.first_branch[row], model.first_branch[row + 1])
            sums[row] = math.fsum(model.probability[terms] * visits[model.successor[terms]])
        return np.asarray(sums)
