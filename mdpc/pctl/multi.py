"""The answers of `multi`, from the constrained MDP of `PrismSpec.product_program`."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from mdpc.base.diagnostics import Diagnostic, InfeasibleError, LimitError
from mdpc.lang.prism.formulas import Multi
from mdpc.lang.prism.queries import Query
from mdpc.model.model import Model
from mdpc.model.numbers import Numbers
from mdpc.solvers.constrained.frontier import find_frontier
from mdpc.solvers.constrained.proper_policies import InfiniteTotalError
from mdpc.solvers.constrained.solve import constrained_value, is_achievable
from mdpc.solvers.request import Request
from mdpc.solvers.solve import solve_again
from mdpc.solvers.vectors import Bounds, Exact, Vector


def achievable(model: Model, request: Request, multi: Multi) -> bool:
    with _in_its_own_terms(multi):
        return is_achievable(model, request)


def optimum(model: Model, request: Request, multi: Multi) -> Vector:
    """Raises InfeasibleError if no policy meets the thresholds."""
    with _in_its_own_terms(multi):
        if model.requirements:
            value = constrained_value(model, request)
        else:
            value = solve_again(model, None, request).start
    return _of_part(multi.parts[0], -value if model.objective.minimize else value)


def frontier(model: Model, request: Request, multi: Multi) -> list[tuple[Vector, ...]]:
    """The vertices of the Pareto frontier, by rising value of the first objective."""
    with _in_its_own_terms(multi):
        found = find_frontier(model, "1", request, ">=" if multi.direction(1) > 0 else "<=")
    points = [
        tuple(map(_of_part, multi.parts, point))
        for point in zip(found.values, found.totals, strict=True)
    ]
    return sorted(points, key=lambda point: point[0].floats[0])


def _of_part(part: Query, total: Vector) -> Vector:
    if not part.is_negated:
        return total
    one = Exact.of(Numbers.of([1])) if isinstance(total, Exact) else Bounds(*np.ones((3, 1)))
    return one.minus(total)


@contextmanager
def _in_its_own_terms(multi: Multi) -> Iterator[None]:
    """The solver's messages speak of measures and discounts, which a property does not have."""
    try:
        yield
    except InfeasibleError as error:
        at = int(error.measure)
        part, is_first = multi.parts[at], at == multi.objective_count
        message = "no policy meets this threshold" + " with those before it" * (not is_first)
        error.measure = part.node.text
        error.closest = 1 - error.closest if part.is_negated else error.closest
        note = f"the nearest that it can come is {float(error.closest):.6g}"
        error.diagnostics = [Diagnostic(message, part.node.span, (note,))]
        raise
    except InfiniteTotalError as error:
        message = "infinite total rewards in `multi` are not supported"
        raise LimitError(
            Diagnostic(message, multi.node.span, error.diagnostics[0].notes[:1])
        ) from None
