"""Answers properties on one explored model, by recursion on their structure.

A comparison is decided on the graph, by bounds that lie wholly on one side, or exactly. Where
bounds leave one open, or the answer too wide, the whole property is evaluated again with tighter
bounds and then in fractions. Failing that, it is inconclusive.
"""

import warnings
from collections.abc import Iterator
from functools import cached_property, partial, reduce
from operator import mul

import numpy as np
from flint import fmpq

from mdpc.base.diagnostics import (
    Diagnostic,
    Fault,
    LimitError,
    MdpcError,
    OverLimit,
    SpecError,
    SpecWarning,
    Undecided,
)
from mdpc.base.numbers import arithmetic
from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.numerals import enclose, simplify
from mdpc.base.numbers.reals import Infinite, Real
from mdpc.explore.build import build_model
from mdpc.explore.search import Coded
from mdpc.lang.ir.expressions import FALSE, Expr, Local, locals_read
from mdpc.lang.nesting import deep_recursion
from mdpc.lang.prism.formulas import Multi, Property, StateFilter
from mdpc.lang.prism.lower import PrismSpec
from mdpc.lang.prism.queries import EpisodeGoal, Query, Until
from mdpc.model.dynamics import Dynamics
from mdpc.model.graph import INDEX, Graph, offsets
from mdpc.model.model import Model
from mdpc.model.numbers import Numbers, objects
from mdpc.model.objectives import ORDERS, Threshold
from mdpc.native.kernels import Array
from mdpc.pctl import reductions
from mdpc.pctl.answers import Answer, Answers
from mdpc.pctl.evaluation import Evaluator, constant
from mdpc.solvers.graph.prob01 import Prob01, prob01, step_bounded_prob01
from mdpc.solvers.questions import FINER_TOLERANCES, combined, is_tight, meets
from mdpc.solvers.request import Request, check_mode, check_tolerance
from mdpc.solvers.solve import solve_model
from mdpc.solvers.vectors import Bounds, Exact, Vector

_TOO_CLOSE = "a value is too close to a threshold for bounds to tell the two apart"


class ModelChecker:
    """Explores the model once, as far as any of the spec's properties needs."""

    def __init__(self, spec: PrismSpec, mode: str | None, tolerance: float, relative: bool) -> None:
        check_mode(mode)
        check_tolerance(tolerance)
        self.spec, self.mode, self.tolerance, self.relative = spec, mode, tolerance, relative
        asked = [each.value.expr for each in spec.properties]
        structures = spec.reader.structures_in(*asked)
        with deep_recursion(spec.source.name):
            model = build_model(spec.shared_program(spec.reader.settled(*asked), structures))
        streams = model.dynamics.reward, *(x.amount for x in model.measures.values())
        self.rewards = dict(zip(structures, streams, strict=False))
        for warning in (*spec.warnings, *reductions.deadlock_warnings(model, spec.deadlock)):
            warnings.warn(SpecWarning(warning), stacklevel=3)
        self.model = model.replace(measures={})

    def answers(self) -> Answers:
        """A property that has no answer keeps its error, and does not stop the others."""
        found = Answers()
        for asked in self.spec.properties:
            try:
                found.append(self.answer(asked))
            except MdpcError as error:
                found.append(Answer(asked, self.model.state_count, error=error))
        return found

    def answer(self, asked: Property) -> Answer:
        """Raises LimitError if it is inconclusive."""
        if asked.error:
            raise asked.error
        reason = None
        for attempt in self._attempts():
            try:
                with deep_recursion(self.spec.source.name):
                    if found := attempt.answer(asked):
                        return found
                reason = f"bounds within {self.tolerance:g} could not be proved"
            except Undecided:
                reason = _TOO_CLOSE
            except OverLimit as fault:
                raise fault.refusal(asked.span) from None
            except Fault as fault:
                raise SpecError(fault.diagnostic()) from None
            except LimitError:
                if reason is None:
                    raise
        advice = ("the exact mode decides it",) * (self.model.is_rational and self.mode != "exact")
        raise LimitError(Diagnostic(str(reason), asked.span, advice))

    def _attempts(self) -> Iterator["_Attempt"]:
        yield _Attempt(self, self.mode, self.tolerance)
        if self.mode == "exact":
            return
        for tolerance in [x for x in FINER_TOLERANCES if x < self.tolerance] or [self.tolerance]:
            yield _Attempt(self, "numeric", tolerance, is_refinement=True)
        if self.model.is_rational and all(x.is_rational for x in self.rewards.values()):
            yield _Attempt(self, "exact", self.tolerance, is_refinement=True)


class _Attempt:
    """One evaluation of a property, in which every solve has this mode and tolerance."""

    def __init__(
        self, checker: ModelChecker, mode: str | None, tolerance: float, is_refinement: bool = False
    ) -> None:
        self._checker, self._mode, self._tolerance = checker, mode, tolerance
        self._is_refinement, self._relative = is_refinement, checker.relative or is_refinement
        self._model, self._reader = checker.model, checker.spec.reader
        self._starts = self._model.start.graph.successor.astype(np.intp)
        self._evaluator = Evaluator(self._model.states, self._register)
        self._has_bounds = checker.mode == "numeric"
        self._state_count = self._model.state_count
        # By the identity of the operator.
        self._solved: dict[tuple[int, int | None], Vector] = {}
        self._filtered: dict[int, Number] = {}

    @cached_property
    def _everywhere(self) -> Array:
        return np.arange(self._model.state_count)

    def answer(self, asked: Property) -> Answer | None:
        """None if its bounds are too wide."""
        expression, checker = asked.value.expr, self._checker
        operator = self._reader.operator(expression)
        verdict, points = None, []
        if asked.value.type == "bool":
            verdict = self._quantified("forall", expression, self._starts)
        elif isinstance(operator, Multi) and operator.objective_count > 1:
            from mdpc.pctl.multi import frontier

            points = frontier(*self._product(operator), operator)
        elif isinstance(operator, StateFilter) and operator.kind == "range":
            ends = (self._filter(operator._replace(kind=kind)) for kind in ("min", "max"))
            points = [tuple(map(self._vector, ends))]
        elif len(self._starts) > 1 and not self._is_global(expression):
            raise reductions.several_starts(self._model, asked.span)
        elif isinstance(operator, Query):
            points = [(self._presented(self._values(operator, self._starts)),)]
        else:
            points = [(self._vector(self._number(expression, self._starts[:1])),)]
        bounds = [x for point in points for x in point if isinstance(x, Bounds)]
        is_frontier = isinstance(operator, Multi) and operator.objective_count > 1
        # A solver's own bounds meet the tolerance, but may not after further steps or arithmetic.
        is_solvers_own = isinstance(operator, Query) and not operator.path.first
        are_tight = all(is_tight(x, checker.tolerance, checker.relative) for x in bounds)
        if not (are_tight or is_solvers_own or isinstance(operator, Multi)):
            return None
        is_numeric = bool(bounds) or (self._has_bounds and not points)
        mode = "numeric" if is_numeric else "exact"
        return Answer(asked, self._state_count, mode, verdict, points, is_frontier)

    def _is_global(self, expression: Expr) -> bool:
        """Whether it has the same value in every state."""
        read = map(self._reader.operator, locals_read(expression))
        return all(isinstance(x, StateFilter) and not x.kind.startswith("arg") for x in read)

    def _presented(self, vector: Vector) -> Vector:
        wants_bounds = isinstance(vector, Exact) and self._checker.mode == "numeric"
        return vector.enclosed() if isinstance(vector, Exact) and wants_bounds else vector

    def _vector(self, number: Number) -> Vector:
        if not isinstance(number, Real):
            exact = Exact(objects([number]))
            return exact.enclosed() if self._has_bounds else exact
        if self._checker.mode == "exact":
            raise SpecError("this value is irrational, so it is not a fraction")
        if not number.ball.is_finite():
            raise Undecided(_TOO_CLOSE)
        middle, radius = number.ball.mid().fmpq(), number.ball.rad().fmpq()
        lower, upper = enclose(middle - radius)[0], enclose(middle + radius)[1]
        return Bounds.between(np.array([lower]), np.array([upper]))

    def _number(self, expression: Expr, position: Array) -> Number:
        codes, values = self._evaluator.values(expression, position)
        return values[codes[0]]

    def _register(self, register: Local, positions: Array) -> Coded:
        operator = self._reader.operator(register)
        if isinstance(operator, Query):
            if operator.threshold is None:
                return _coded(self._values(operator, positions))
            holds, may_hold = self._verdicts(operator, operator.threshold, positions)
            if not np.array_equal(holds, may_hold):
                raise Undecided(_TOO_CLOSE)
            return Coded(holds.astype(np.intp), [False, True])
        if isinstance(operator, Multi):
            return constant(self._multi(operator, positions), len(positions))
        assert operator is not None
        if id(operator) not in self._filtered:
            kind = operator.kind.removeprefix("arg")
            self._filtered[id(operator)] = self._filter(operator._replace(kind=kind))
        number = self._filtered[id(operator)]
        if not operator.kind.startswith("arg"):
            return constant(number, len(positions))
        attains = self._evaluator.holds(operator.states, positions)
        codes, values = self._evaluator.values(operator.operand, positions[attains])
        attains[attains.copy()] = np.array([x == number for x in values], bool)[codes]
        return Coded(attains.astype(np.intp), [False, True])

    # Filters

    def _filter(self, operator: StateFilter) -> Number:
        node, kind, operand, states, among = operator
        candidates = self._everywhere if among is None else self._starts
        positions = candidates[self._evaluator.holds(states, candidates)]
        if not len(positions):
            raise Fault("no reachable state meets the condition of this filter", span=node.span)
        if kind in ("forall", "exists"):
            return self._quantified(kind, operand, positions)
        if kind == "count":
            return int(self._evaluator.holds(operand, positions).sum())
        if kind == "state" and len(positions) > 1:
            message = f"{len(positions):,} states meet the condition of this filter, and not one"
            raise Fault(message, "say how to combine them, as `min` or `avg` do", span=node.span)
        if kind in ("state", "first"):
            first = np.lexsort(self._model.states.words[positions].T[::-1])[:1]
            return self._number(operand, positions[first])
        if kind == "avg":
            total = self._reduced("sum", operand, positions)
            return arithmetic.divide(total, len(positions))
        return self._reduced(kind, operand, positions)

    def _quantified(self, kind: str, condition: Expr, positions: Array) -> bool:
        """One state can settle it, however close the others are to a threshold."""
        reduction, query = np.all if kind == "forall" else np.any, self._reader.operator(condition)
        if not (isinstance(query, Query) and query.threshold):
            return bool(reduction(self._evaluator.holds(condition, positions)))
        holds, may_hold = map(reduction, self._verdicts(query, query.threshold, positions))
        if holds != may_hold:
            raise Undecided(_TOO_CLOSE)
        return bool(holds)

    def _reduced(self, kind: str, operand: Expr, positions: Array) -> Number:
        if isinstance(query := self._reader.operator(operand), Query):
            return _coded(combined(kind, self._values(query, positions))).values[0]
        codes, values = self._evaluator.values(operand, positions)
        taken = [pair for pair in zip(values, np.bincount(codes).tolist(), strict=False) if pair[1]]
        if kind == "sum":
            return arithmetic.add_up(mul(*pair) for pair in taken)
        extreme = arithmetic.minimum if kind == "min" else arithmetic.maximum
        return reduce(extreme, (value for value, _ in taken))

    # P, R, T, S, A and E

    def _verdicts(
        self, query: Query, threshold: Threshold, positions: Array
    ) -> tuple[Array, Array]:
        """Where the threshold is proved to be met, and where it may be."""
        if isinstance(query.path, Until) and threshold.bound in (0, 1):
            never, surely = self._prob01(query, query.path)
            # Any number strictly between 0 and 1 compares with them as any other does.
            levels = (surely[positions].astype(int) - never[positions] + 1) / 2
            holds = ORDERS[threshold.order](levels, int(threshold.bound))
            return holds, holds
        return meets(self._values(query, positions), threshold)

    def _values(self, query: Query, positions: Array) -> Vector:
        """A single state counts as the start, so that its value is accurate however small."""
        start = int(positions[0]) if len(positions) == 1 else None
        if (id(query), start) not in self._solved:
            self._solved[id(query), start] = self._solve(query, start)
        return self._solved[id(query), start].take(positions)

    def _solve(self, query: Query, start: int | None) -> Vector:
        path, model = query.path, self._reduced_model(query)
        if start is not None:
            graph = Graph(offsets([1]), offsets([1]), np.array([start], INDEX))
            one, zero = Numbers.of([1]), Numbers.of([0])
            model = model.replace(start=Dynamics(graph, one, zero))
        values = solve_model(
            model,
            mode=self._mode,
            tolerance=self._tolerance,
            relative=self._relative,
            thrifty=self._is_refinement and self._mode == "exact",
        ).values
        if isinstance(path, Until) and path.first:
            values = values.stepped_back(self._prefix(query, path).dynamics, 1, path.first)
        values = -values if query.minimize else values
        if isinstance(values, Bounds):
            self._has_bounds = True
            if isinstance(path, Until) and (self._is_refinement or path.first):
                never, surely = self._prob01(query, path)
                parts = values.floats, values.lower, values.upper
                values = Bounds(*(np.where(never | surely, surely, x) for x in parts))
        return values

    def _prob01(self, query: Query, path: Until) -> Prob01:
        model = self._reduced_model(query)
        graph, steps = model.graph, model.objective.horizon
        if steps is None:
            known = prob01(graph, model.objective)
        else:
            last = ~graph.is_terminal() & (model.final_reward is not None)
            known = step_bounded_prob01(graph, query.minimize, steps, last)
        if not path.first:
            return known
        before = partial(step_bounded_prob01, self._prefix(query, path).graph, query.minimize)
        return Prob01(
            before(path.first, ~known.never).never, before(path.first, known.surely).surely
        )

    def _reduced_model(self, query: Query) -> Model:
        """For a path with a lower step bound, the model from that step on."""
        path = query.path
        if isinstance(path, Until):
            last = None if path.last is None else path.last - path.first
            query = query._replace(path=path._replace(first=0, last=last))
        elif path.kind == "X":
            model = self._episodes(query, EpisodeGoal(query.goal().objective))
            misses = ~self._evaluator.holds(path.operand, self._everywhere)
            return reductions.one_step(model, model.graph.leads_to(misses))
        return reductions.finished(self._episodes(query, query.goal()), query)

    def _prefix(self, query: Query, path: Until) -> Model:
        """The model of the steps before the lower bound, in which the goal does not count."""
        return self._episodes(query, path._replace(last=None).episode(query.minimize, FALSE))

    def _episodes(self, query: Query, goal: EpisodeGoal) -> Model:
        model, states, sign = self._model, self._everywhere, goal.objective.sign
        if query.letter in "AE":
            model = reductions.with_outcomes_as_choices(model)
        else:
            model = model.replace(
                dynamics=model.dynamics._replace(reward=self._reward(query, sign))
            )
        codes, amounts = self._evaluator.values(goal.prize, states)
        if any(isinstance(amount, Infinite) for amount in amounts):
            raise Fault("a reward is infinite, from a division by 0", span=query.node.span)
        prize = Coded(codes, [sign * amount for amount in amounts])
        wins, stops = (self._evaluator.holds(x, states) for x in (goal.wins, goal.stops))
        final = None
        if goal.survival_wins and goal.objective.horizon:
            final = Numbers.of([*prize.values, 0]).take(np.where(stops, len(amounts), codes))
        if goal.fails != FALSE:
            fails = self._evaluator.holds(goal.fails, states)
            model = reductions.staying(model, np.repeat(fails, np.diff(model.graph.first_choice)))
        model = reductions.absorbing(model, wins, stops, prize)
        return model.replace(objective=goal.objective, final_reward=final)

    def _reward(self, query: Query, sign: int) -> Numbers:
        path, graph = query.path, self._model.graph
        if isinstance(path, Until):
            return Numbers.repeated(0, graph.choice_count)
        if path.structure is not None:
            reward = self._checker.rewards[path.structure]
            return reward if sign > 0 else reductions.negated(reward)
        counted = self._evaluator.holds(path.counted, self._everywhere).view(np.uint8)
        return Numbers.of([0, sign]).take(np.repeat(counted, np.diff(graph.first_choice)))

    # multi

    def _product(self, multi: Multi) -> tuple[Model, Request]:
        if len(self._starts) > 1:
            raise Fault("`multi` needs a model with one initial state", span=multi.node.span)
        model = build_model(self._checker.spec.product_program(multi))
        self._state_count = max(self._state_count, model.state_count)
        request = Request.of(model, self._mode, self._tolerance, self._relative)
        self._has_bounds |= request.mode == "numeric"
        return model, request._replace(is_thrifty=self._is_refinement and self._mode == "exact")

    def _multi(self, multi: Multi, positions: Array) -> Number:
        from mdpc.pctl.multi import achievable, optimum

        if not np.array_equal(positions, self._starts):
            message = "`multi` in other states than the initial one is not supported"
            raise Fault(message, span=multi.node.span)
        if multi.objective_count == 0:
            return achievable(*self._product(multi), multi)
        return _coded(optimum(*self._product(multi), multi)).values[0]


def _coded(vector: Vector) -> Coded:
    """Bounds become intervals, or exact numbers where they meet."""
    if isinstance(vector, Exact):
        return Coded(np.arange(len(vector.numbers)), list(vector.numbers))
    ends = np.stack([vector.lower, vector.upper], axis=1).view(complex).ravel()
    _, firsts, codes = np.unique(ends, return_index=True, return_inverse=True)
    is_point = np.isfinite(vector.lower) & (vector.lower == vector.upper)
    values = [
        simplify(fmpq(*vector.lower[at].as_integer_ratio())) if is_point[at] else vector.number(at)
        for at in firsts.tolist()
    ]
    return Coded(codes, values)
