"""Answers a PRISM property, a number or a yes or no, from the values of the start states.

A yes or no is never guessed. It comes from graph analysis for a threshold of 0 or 1, from bounds
that lie wholly on one side of the threshold, or from exact values.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, NotRequired, TypedDict, Unpack

import numpy as np

from mdpc.base.diagnostics import Diagnostic, LimitError, SpecError
from mdpc.base.numbers.numerals import EPSILON, enclose
from mdpc.model.dynamics import Policy
from mdpc.model.model import Model
from mdpc.model.numbers import objects
from mdpc.model.objectives import ORDERS, Question, Threshold
from mdpc.native.kernels import Array
from mdpc.solvers.request import Request
from mdpc.solvers.solution import Solution
from mdpc.solvers.solve import solve_model
from mdpc.solvers.vectors import Bounds, Exact, Vector

if TYPE_CHECKING:
    from mdpc.solvers.graph.prob01 import Prob01

FINER_TOLERANCES = (1e-9, 1e-12)


class SolveOptions(TypedDict):
    """Arguments of `solve_model`."""

    mode: str | None
    tolerance: float
    relative: bool
    step: int
    hint: NotRequired[Array | None]


def answer(
    model: Model, policy: Policy | Sequence[Policy] | None = None, **how: Unpack[SolveOptions]
) -> Solution:
    """As `solve_model`, with the answer to the model's question, if any, as the start value.
    The solution of a time-expanded model shows one step."""
    if model.question is None:
        solution = solve_model(model, policy, **how)
        return solution.at_step(how.get("step", 0)) if model.states.horizon else solution
    return _PropertySolver(model, model.question, policy, how).answer()


class _PropertySolver:
    def __init__(
        self,
        model: Model,
        question: Question,
        policy: Policy | Sequence[Policy] | None,
        how: SolveOptions,
    ) -> None:
        if question.is_endless and policy is not None and len(model.actions) > 1:
            raise SpecError("a policy cannot be evaluated under `G`; ask for `F` of the opposite")
        self._model, self._question, self._policy, self._how = model, question, policy, how
        self._request = Request.of(model, how["mode"], how["tolerance"], how["relative"])
        self._solve = partial(solve_model, model, policy, **how)
        starts = model.start.graph.successor
        self._starts = starts[:1] if question.filter == "first" else starts

    def answer(self) -> Solution:
        threshold = self._question.threshold
        return self._quantitative() if threshold is None else self._qualitative(threshold)

    def _refinements(self, solution: Solution) -> Iterator[Solution]:
        """This solution, then ones with tighter bounds, then the exact one, as far as limits
        allow."""
        yield solution
        for tolerance in FINER_TOLERANCES:
            if tolerance < self._how["tolerance"]:
                with suppress(LimitError):
                    yield self._solve(mode="numeric", tolerance=tolerance, relative=True)
        if self._model.is_rational:
            with suppress(LimitError):
                yield self._solve(mode="exact", thrifty=True)

    def _at_starts(self, solution: Solution) -> Vector:
        return solution.reported(solution.values.take(self._starts))

    def _quantitative(self) -> Solution:
        first = self._solve()
        if self._question.filter in ("state", "avg"):
            return first
        for solution in self._refinements(first):
            value = combined(self._question.filter, self._at_starts(solution))
            if isinstance(value, Exact) or is_tight(
                value, self._how["tolerance"], self._how["relative"]
            ):
                if isinstance(value, Exact) and first.mode == "numeric":
                    value = value.enclosed()
                first.start = first.reported(value)
                return first
        raise self._request.out_of_reach("floats cannot hold enough digits for this filter")

    def _qualitative(self, threshold: Threshold) -> Solution:
        known = self._prob01() if threshold.bound in (0, 1) else None
        if known is None:
            solution = self._solve()
            holds = self._by_values(threshold, solution)
        else:
            solution = self._from_graph(known)
            # Any number strictly between 0 and 1 compares with them as any other does.
            levels = (known.surely.astype(int) - known.never + 1)[self._starts] / 2
            holds = ORDERS[threshold.order](levels, int(threshold.bound))
        if self._question.filter == "count":
            solution.start = solution.reported(Exact(objects([int(holds.sum())])))
        else:
            solution.verdict = bool(
                holds.any() if self._question.filter == "exists" else holds.all()
            )
        return solution

    def _prob01(self) -> "Prob01 | None":
        from mdpc.solvers.graph.prob01 import prob01, step_bounded_prob01

        model, policy, objective = self._model, self._policy, self._model.objective
        if not self._question.is_probability or not (policy is None or isinstance(policy, Policy)):
            return None
        graph = model.dynamics.under(policy).graph
        if objective.horizon is None:
            return prob01(graph, objective)
        last = ~graph.is_terminal() & (model.final_reward is not None)
        steps = objective.horizon - self._how["step"]
        return step_bounded_prob01(graph, objective.minimize, steps, last)

    def _from_graph(self, known: "Prob01") -> Solution:
        """Where every probability is 0 or 1, there is nothing left to solve."""
        is_plain = self._policy is None and self._model.objective.horizon is None
        if not (is_plain and self._how["step"] == 0 and (known.never | known.surely).all()):
            return self._solve()
        ones = known.surely * self._model.objective.sign
        values: Vector = Bounds(*[ones.astype(float)] * 3)
        if self._request.mode == "exact":
            values = Exact(ones.astype(object))
        return Solution(self._model, values, lambda: self._solve().choices)

    def _by_values(self, threshold: Threshold, first: Solution) -> Array:
        """Which start states meet the threshold. Those that cannot matter may be left false."""
        kind = self._question.filter
        for solution in self._refinements(first):
            holds, may_hold = meets(self._at_starts(solution), threshold)
            is_settled = holds.any() if kind == "exists" else kind != "count" and not may_hold.all()
            if is_settled or np.array_equal(holds, may_hold):
                return np.asarray(holds)
        message = "the value is too close to the threshold for bounds to tell the two apart"
        advice = ("the exact mode decides it",) if self._model.is_rational else ()
        raise LimitError(Diagnostic(message, notes=advice))


def meets(values: Vector, threshold: Threshold) -> tuple[Array, Array]:
    """Masks of the values that are proved to meet a threshold, and of those that may."""
    compare = ORDERS[threshold.order]
    if isinstance(values, Exact):
        holds = np.array([compare(value, threshold.bound) for value in values.numbers], bool)
        return holds, holds
    below, above = enclose(threshold.bound)
    ends = [compare(end, x) for end in (values.lower, values.upper) for x in (below, above)]
    return np.logical_and.reduce(ends), np.logical_or.reduce(ends)


def is_tight(value: Bounds, tolerance: float, relative: bool) -> bool:
    """Whether the bounds of a single value are within the tolerance."""
    lower, upper = float(value.lower[0]), float(value.upper[0])
    size = min(abs(lower), abs(upper)) if relative else 1
    return lower == upper or bool(upper - lower <= tolerance * size)


def combined(kind: str, values: Vector) -> Vector:
    """A filter's minimum, maximum or sum. The filter `first` is a sum of one value."""
    reduction = {"min": np.minimum, "max": np.maximum}.get(kind, np.add)
    if isinstance(values, Exact):
        return Exact(reduction.reduce(values.numbers, keepdims=True))
    parts = values.floats, values.lower, values.upper
    floats, lower, upper = (reduction.reduce(part, keepdims=True) for part in parts)
    if kind == "sum" and np.isfinite(floats[0]):
        rounding = (
            EPSILON * (len(values.floats) + 1) * np.maximum(-values.lower, values.upper).sum()
        )
        lower, upper = lower - rounding, upper + rounding
    return Bounds(floats, lower, upper)
