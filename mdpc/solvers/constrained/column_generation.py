"""Dantzig-Wolfe column generation over deterministic policies.

The totals that policies can attain are the convex hull of those of the deterministic ones. A small
linear program, the restricted master, finds the best mixture of the policies known so far, which is
a lower bound. Its dual prices λ weigh the measures in an ordinary solve. That gives an upper bound,
by Lagrangian duality, and a new policy unless the two bounds meet.

The master is always solved in fractions. In numeric mode it takes the worse bound of every total,
so that both of its bounds are proofs.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple, TypeVar

import numpy as np
from flint import fmpq

from mdpc.base import progress
from mdpc.base.diagnostics import Diagnostic, InfeasibleError, LimitError, SpecError
from mdpc.base.numbers.numerals import enclose, show, simplify, to_float
from mdpc.base.numbers.parametric import current_value
from mdpc.base.numbers.reals import Real
from mdpc.model.measures import Requirement
from mdpc.model.model import Model
from mdpc.model.numbers import objects
from mdpc.model.objectives import AverageReward, Discounted, FiniteHorizon, TotalReward
from mdpc.native.kernels import Array
from mdpc.solvers.constrained import simplex
from mdpc.solvers.constrained.proper_policies import WAY_OUT, InfiniteTotalError
from mdpc.solvers.constrained.scalarization import Column, Scalarization, Weights, as_fraction
from mdpc.solvers.constrained.truncation import extended, truncated
from mdpc.solvers.request import Request
from mdpc.solvers.vectors import Bounds, Exact, Vector

_T = TypeVar("_T")

# The tolerance of each single solve, as a share of the whole one: usual, finer, and coarser for a
# model whose values floats cannot hold so well.
_SHARES, _FINEST = (1e-3, 1e-6, 3e-2), 1e-14
# The share of the tolerance at which the search stops. The rest is for evaluating its policy.
_GAP = fmpq(1, 2)
_PENALTIES, _PENALTY_FACTOR = 7, 4


class Constraint(NamedTuple):
    """weights · totals ≥ bound, where the bound is known to lie between `low` and `high`."""

    weights: Weights
    low: fmpq
    high: fmpq
    requirement: Requirement


class Mixture(NamedTuple):
    """Columns with their positive shares. It meets the constraints and is worth at least `lower`,
    and nothing that meets them is worth more than `upper`. `prices` is the master's dual, and
    `greedy` the best policy at those prices."""

    parts: list[tuple[fmpq, Column]]
    lower: fmpq
    upper: fmpq
    prices: list[fmpq]
    greedy: list[Array]

    def least(self, weights: Weights) -> fmpq:
        return sum((share * column.least(weights) for share, column in self.parts), fmpq(0))

    def ends(self, weights: Weights) -> tuple[fmpq, fmpq]:
        return self.least(weights), -self.least(tuple(-w for w in weights))


class ColumnGeneration:
    """Optimises weighted sums of a model's totals under its requirements, sharing the columns.

    `request` is what the user asked for, and `each` is for every single solve. `traded` is one more
    measure, with 1 if more of it is better and -1 if less is.
    """

    def __init__(
        self, model: Model, request: Request, each: Request, traded: tuple[str, int] | None
    ) -> None:
        self.request, self.is_exact = request, each.mode == "exact"
        wishes = [(x.measure, x.sign) for x in model.requirements] + ([traded] if traded else [])
        names = list(dict.fromkeys(name for name, _ in wishes))
        numbered = [(1 + names.index(name), sign) for name, sign in wishes]
        self.solver = solver = Scalarization(model, names, numbered, each)
        self.reward = solver.unit(0)
        self.traded = solver.unit(*numbered[-1]) if traded else ()
        self.constraints = [
            Constraint(solver.unit(*wish), *_bound_of(requirement), requirement)
            for wish, requirement in zip(numbered, model.requirements, strict=False)
        ]
        self._columns: list[Column] = []
        self._solved: dict[Weights, tuple[fmpq | None, list[Array]]] = {}
        if not (self.is_exact or traded) and (part := truncated(model)) is not None:
            with suppress(LimitError, InfeasibleError):
                self._start_from(ColumnGeneration(part, request, each, None))
        if not self._columns:
            self._add(self.reward)
        if self._columns[0].loop is not None:
            self._columns.append(solver.proper_column())

    def _start_from(self, local: "ColumnGeneration") -> None:
        """Begin with the optimal columns of a truncated model, if they hardly ever leave it."""
        local.make_feasible()
        optimum, solver = local.maximize(self.reward), self.solver
        columns = [extended(column, local.solver, solver) for _, column in optimum.parts]
        self._columns = columns
        master = self._master(self.reward, self.constraints)
        allowed = local.allowed_error(self.reward, optimum) * _GAP
        if isinstance(master, str) or optimum.upper - master.value > allowed:
            self._columns = []
        else:
            solver.at_start, solver.largest = local.solver.at_start, local.solver.largest

    def make_feasible(self) -> None:
        """Meet the requirements one after another, or raise InfeasibleError at the first that
        cannot be met together with those before it."""
        for count, constraint in enumerate(self.constraints):
            earlier = self.constraints[:count]
            penalties = self._rising_penalties(constraint, earlier)
            while self._master(self.reward, [*earlier, constraint]) == "infeasible":
                if weights := next(penalties, None):
                    self._add(weights)
                elif (
                    closest := self._step(constraint.weights, earlier, constraint.low)
                ) is not None:
                    raise self._infeasible(constraint, earlier, closest)

    def _rising_penalties(
        self, constraint: Constraint, earlier: Sequence[Constraint]
    ) -> Iterator[Weights]:
        """Weights to try before the measure alone is optimised. A policy that ignores the reward,
        as by never serving a queue, often mixes too slowly for floats."""
        if self.is_exact or isinstance(master := self._master(self.reward, earlier), str):
            return
        first = self._columns[0]
        size = max(abs(first.least(constraint.weights)), abs(constraint.high))
        price = abs(first.least(self.reward)) / size if size else fmpq(0)
        for _ in range(_PENALTIES if price else 0):
            prices = _rounded([*master.dual[: len(earlier)], price])
            yield self._lagrangian(self.reward, [*earlier, constraint], prices)
            price *= _PENALTY_FACTOR

    def maximize(self, objective: Weights) -> Mixture:
        """The best mixture, within the tolerance. `make_feasible` must have been called."""
        while (found := self._step(objective, self.constraints)) is None:
            progress.report(f"trading off: {len(self._columns)} policies")
        if found.upper - found.lower > self.allowed_error(objective, found):
            raise self.request.out_of_reach()
        return found

    def allowed_error(self, weights: Weights, mixture: Mixture) -> fmpq:
        """The tolerance for a weighted sum. A stream of one sign counts with its own total, and any
        other with its largest value in any state."""
        tolerance, relative, *_ = self.request.accuracy
        if self.is_exact:
            return fmpq(0)
        solver, error = self.solver, 0.0
        for stream, weight in enumerate(weights):
            own = min(abs(to_float(x)) for x in mixture.ends(solver.unit(stream)))
            size = (solver.signs[stream] and own) or solver.largest[stream]
            error += abs(to_float(weight)) * tolerance * (size if relative else 1)
        return as_fraction(error)

    def prices(self, optimum: Mixture) -> Iterator[Vector]:
        """For each constraint, the optimum's derivative as the bound is eased: the least of its
        optimal dual prices. Every column cuts the set of those, which gives the numeric bounds."""
        for at, estimate in enumerate(optimum.prices):
            while True:
                least = self._extreme_price(at, -1, optimum.upper)
                assert not isinstance(least, str), "the optimal prices meet every cut"
                if not self.is_exact or least.primal[at] == estimate:
                    break
                weights = self._lagrangian(self.reward, self.constraints, least.primal)
                if self._dual_bound(weights, self.constraints, least.primal) == optimum.upper:
                    break
                self._add(weights)
            if self.is_exact:
                yield self.vector(-least.value, -least.value)
                continue
            most = self._extreme_price(at, 1, optimum.upper)
            lower = enclose(-least.value)[0]
            upper = np.inf if isinstance(most, str) else enclose(most.value)[1]
            yield Bounds(*np.array([[np.clip(to_float(estimate), lower, upper), lower, upper]]).T)

    def vector(self, lower: fmpq, upper: fmpq) -> Vector:
        """One number, in the form that was asked for."""
        if self.is_exact:
            return self.request.present(Exact(objects([simplify(lower)])))
        return Bounds.between(np.array(enclose(lower)[:1]), np.array(enclose(upper)[1:]))

    def _step(
        self, objective: Weights, constraints: Sequence[Constraint], goal: fmpq | None = None
    ) -> Mixture | None:
        """Add the column that the master's prices call for, or give its mixture if that is close
        enough to the best. It is not while a `goal` may still be reached."""
        master = self._master(objective, constraints)
        if isinstance(master, str):
            message = "there is no optimum: a loop improves the total without limit"
            raise InfiniteTotalError(Diagnostic(message, notes=(WAY_OUT,)))
        prices = master.dual[: len(constraints)]
        if not self.is_exact:
            prices = _rounded(prices)
        weights = self._lagrangian(objective, constraints, prices)
        if (upper := self._dual_bound(weights, constraints, prices)) is not None:
            shares = zip(master.primal, self._columns, strict=True)
            parts = [x for x in shares if x[0] > 0]
            found = Mixture(parts, master.value, upper, prices, self._solve(weights)[1])
            gap = self.allowed_error(objective, found) * _GAP
            if upper - found.lower <= gap and (goal is None or upper < goal):
                return found
            return None if self._add(weights) else found
        self._add(weights)
        return None

    def _master(
        self, objective: Weights, constraints: Sequence[Constraint]
    ) -> simplex.LinearOptimum | str:
        columns, one = self._columns, fmpq(1)
        is_policy = [fmpq(int(column.loop is None)) for column in columns]
        rows = [[-column.least(x.weights) for column in columns] for x in constraints]
        return simplex.maximize(
            [column.least(objective) for column in columns],
            [*rows, is_policy, [-x for x in is_policy]],
            [*(-x.high for x in constraints), one, -one],
        )

    def _extreme_price(self, at: int, sign: int, optimum: fmpq) -> simplex.LinearOptimum | str:
        """The largest sign × λ[at] over the prices at which no column beats the optimum."""
        rows, limits = [], []
        for column in self._columns:
            share = int(column.loop is None)
            rows.append([column.least(x.weights) - share * x.high for x in self.constraints])
            limits.append(share * optimum - column.least(self.reward))
        gains = [fmpq(sign * (n == at)) for n in range(len(self.constraints))]
        return simplex.maximize(gains, rows, limits)

    def _lagrangian(
        self, objective: Weights, constraints: Sequence[Constraint], prices: Sequence[fmpq]
    ) -> Weights:
        priced = list(zip(prices, constraints, strict=True))
        return tuple(
            sum((price * x.weights[stream] for price, x in priced), weight)
            for stream, weight in enumerate(objective)
        )

    def _dual_bound(
        self, weights: Weights, constraints: Sequence[Constraint], prices: Sequence[fmpq]
    ) -> fmpq | None:
        best, _ = self._solve(weights)
        owed = sum(price * x.low for price, x in zip(prices, constraints, strict=True))
        return None if best is None else best - owed

    def _solve(self, weights: Weights) -> tuple[fmpq | None, list[Array]]:
        if weights not in self._solved:
            self._solved[weights] = self.solver.best(weights)
        return self._solved[weights]

    def _add(self, weights: Weights) -> bool:
        """Add the best column for these weights, unless it is known already."""
        (best, choices), solver = self._solve(weights), self.solver
        if any(all(map(np.array_equal, choices, x.choices)) for x in self._columns):
            return False
        self._columns.append(solver.ray(choices[0]) if best is None else solver.column(choices))
        return True

    def _infeasible(
        self, constraint: Constraint, earlier: Sequence[Constraint], closest: Mixture
    ) -> LimitError | InfeasibleError:
        wanted = constraint.requirement
        if closest.upper >= constraint.low:
            message = f"bounds cannot tell whether any policy meets `{wanted}`"
            advice = "it is at the very edge of what is possible, so ease it a little"
            return LimitError(Diagnostic(message, wanted.span, (advice,)))
        best = self.vector(closest.lower, closest.upper)
        best = best if wanted.sign > 0 else -best
        others = " and ".join(f"`{x.requirement}`" for x in earlier)
        message = f"no policy meets `{wanted}`" + f" together with {others}" * bool(earlier)
        shown = show(best.numbers[0]) if isinstance(best, Exact) else f"about {best.item(0):.6g}"
        notes = [
            f"the {'most' if wanted.sign > 0 else 'least'} that total({wanted.measure}) can "
            f"{'then ' * bool(earlier)}be is {shown}"
        ]
        if self.solver.proper is not None:
            notes.append("at discount 1, only policies whose totals are all finite count")
        error = InfeasibleError(Diagnostic(message, wanted.span, tuple(notes)))
        error.measure, error.closest = wanted.measure, best.item(0)
        return error


def search(
    model: Model,
    request: Request,
    job: Callable[[ColumnGeneration], _T],
    traded: tuple[str, int] | None = None,
) -> _T:
    """Do a job once the requirements are met. Where bounds are too wide for it, it is done again
    with other tolerances, and then in fractions."""
    _check(model, [x.measure for x in model.requirements] + list((traded or ())[:1]))

    def attempt(each: Request) -> _T:
        generation = ColumnGeneration(model, request, each, traded)
        generation.make_feasible()
        return job(generation)

    each = request._replace(wants_bounds=False)
    if request.mode == "exact":
        return attempt(each)
    errors: list[LimitError] = []
    has_exact = request.may_fall_back(len(model.graph.successor) * model.objective.stage_count)
    for share in _SHARES:
        tolerance = max(request.accuracy.tolerance * share, _FINEST)
        accuracy = request.accuracy._replace(tolerance=tolerance)
        try:
            return attempt(each._replace(accuracy=accuracy, wants_bounds=True))
        except InfiniteTotalError:
            raise
        except LimitError as error:
            errors.append(error)
    if not has_exact:
        raise errors[0]
    return attempt(each._replace(mode="exact", is_thrifty=True))


def _check(model: Model, names: Sequence[str]) -> None:
    if type(model.objective) not in (Discounted, TotalReward, FiniteHorizon, AverageReward):
        raise SpecError("`require` and `--frontier` do not go with this objective")
    model.objective.refuse_entropy("`require` or `--frontier`")
    for name in names:
        if name not in model.measures:
            model.refuse_requirements("a job that changes the model's transitions")
        if model.measures[name].discount is not None:
            raise SpecError(f"`{name}` has a discount of its own, so it cannot be traded off")


def _rounded(prices: Sequence[fmpq]) -> list[fmpq]:
    return [as_fraction(to_float(price)) for price in prices]


def _bound_of(requirement: Requirement) -> tuple[fmpq, fmpq]:
    bound = current_value(requirement.bound) * requirement.sign
    if isinstance(bound, Real):
        low, high = enclose(bound)
        return as_fraction(low), as_fraction(high)
    return fmpq(bound), fmpq(bound)
