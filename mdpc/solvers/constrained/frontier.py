"""The Pareto frontier between the objective and one measure.

The frontier is convex and piecewise linear. Dichotomic search (Aneja and Nair, 1979) finds its
vertices: optimise in the direction normal to the chord between two known points, which either finds
a point beyond the chord or proves that there is none.
"""

from fractions import Fraction
from typing import NamedTuple

from flint import fmpq

from mdpc.base import progress
from mdpc.base.diagnostics import Diagnostic, SpecError, listing, suggest
from mdpc.model.measures import Order
from mdpc.model.model import Model
from mdpc.render.document import USUAL, Detail, Document, Result
from mdpc.solvers.constrained.column_generation import ColumnGeneration, Mixture, search
from mdpc.solvers.constrained.proper_policies import InfiniteTotalError
from mdpc.solvers.constrained.scalarization import Weights
from mdpc.solvers.request import Request
from mdpc.solvers.vectors import Exact, Vector


class Vertex(NamedTuple):
    """The total of the measure, and the best start value that goes with it."""

    total: Fraction | float
    value: Fraction | float


class Frontier(Result):
    """The best start value for each total of a measure. Between two vertices it is linear.

    `totals` and `values` hold a one-entry vector for each vertex, by rising total, in the signs
    that users see. In numeric mode, some policy lies within each vertex's bounds, and none lies
    beyond the frontier by more than the tolerance.
    """

    def __init__(
        self, model: Model, measure: str, points: list[tuple[Vector, Vector]], notes: list[str]
    ) -> None:
        self.model, self.measure, self.notes = model, measure, notes
        self.totals, self.values = [total for total, _ in points], [value for _, value in points]
        self.vertices = [Vertex(total.item(0), value.item(0)) for total, value in points]
        self.mode = "exact" if isinstance(self.values[0], Exact) else "numeric"

    def document(self, detail: Detail = USUAL) -> Document:
        from mdpc.solvers.constrained.views import FrontierDocument

        return FrontierDocument(self, detail)

    def __repr__(self) -> str:
        return f"<Frontier: {self.mode}, {len(self.vertices):,} vertices in total({self.measure})>"


def find_frontier(
    model: Model, measure: str, request: Request, order: Order | None = None
) -> Frontier:
    """`order` is "<=" if less of the measure is better, and ">=" if more is. By default its
    requirement tells, and otherwise both sides are given. Other requirements stay in force."""
    if measure not in model.measures:
        known = f"the measures are {listing(model.measures)}" if model.measures else "it has none"
        notes = (*suggest(measure, model.measures), known)
        raise SpecError(Diagnostic(f"the model has no measure `{measure}`", notes=notes))
    own = {x.sign for x in model.requirements if x.measure == measure}
    signs = [1 if order == ">=" else -1] if order else sorted(own) or [-1, 1]
    others = model.replace(requirements=[x for x in model.requirements if x.measure != measure])
    points: list[tuple[Vector, Vector]] = []
    remarks = [f"every point meets `{x}`" for x in others.requirements]
    for sign in signs:
        try:
            side = search(others, request, _vertices, (measure, sign))
        except InfiniteTotalError as error:
            if len(signs) == 1 or (sign > 0 and not points):
                raise
            direction, why = "more" if sign > 0 else "less", error.diagnostics[0].message
            remarks.append(f"the side with {direction} {measure} is left out: {why}")
            continue
        side = side[::sign]
        is_shared = bool(points) and side[0][0].item(0) <= points[-1][0].item(0)
        points += side[is_shared:]
    best = [value.item(0) * model.objective.sign for _, value in points]
    if len(signs) == 2 and max(best) > max(best[0], best[-1]):
        remarks.append(f"both sides are given, as nothing says if more {measure} is better or less")
    return Frontier(model, measure, points, remarks)


class _Point(NamedTuple):
    """More is better in both coordinates."""

    measure: fmpq
    reward: fmpq
    mixture: Mixture


def _vertices(generation: ColumnGeneration) -> list[tuple[Vector, Vector]]:
    """From the best value to the best total of the traded measure."""
    reward, measure = generation.reward, generation.traded

    def best(weights: Weights) -> _Point:
        mixture = generation.maximize(weights)
        return _Point(mixture.least(measure), mixture.least(reward), mixture)

    done, waiting = [best(reward)], [best(measure)]
    while waiting:
        progress.report(f"tracing the frontier: {len(done) + len(waiting):,} points")
        left, right = done[-1], waiting[-1]
        rise, run = left.reward - right.reward, right.measure - left.measure
        if rise > 0 and run > 0:
            normal = tuple(r + m * rise / run for r, m in zip(reward, measure, strict=True))
            found = best(normal)
            beyond = found.mixture.least(normal) - left.mixture.least(normal)
            if beyond > generation.allowed_error(normal, found.mixture) / 2:
                waiting.append(found)
                continue
        done.append(waiting.pop())

    def shown(point: _Point, weights: Weights, sign: int) -> Vector:
        return generation.vector(*point.mixture.ends(tuple(w * sign for w in weights)))

    signs = int(sum(measure)), generation.solver.given.objective.sign
    corners = _corners(done, generation)
    return [(shown(x, measure, signs[0]), shown(x, reward, signs[1])) for x in corners]


def _corners(points: list[_Point], generation: ColumnGeneration) -> list[_Point]:
    """Without the points that another one beats, or that lie on a chord."""
    kept: list[_Point] = []
    for point in points:
        run, rise = (
            generation.allowed_error(weights, point.mixture) / 100
            for weights in (generation.traded, generation.reward)
        )
        if kept and point.measure <= kept[-1].measure + run and point.reward <= kept[-1].reward:
            continue
        while kept and (point.reward >= kept[-1].reward - rise or _is_flat(*kept[-2:], point)):
            kept.pop()
        kept.append(point)
    return kept


def _is_flat(*points: _Point) -> bool:
    if len(points) < 3:
        return False
    (x0, y0, _), (x1, y1, _), (x2, y2, _) = points
    return bool((y1 - y0) * (x2 - x0) <= (y2 - y0) * (x1 - x0))
