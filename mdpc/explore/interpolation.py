"""A model at any value of a parameter, interpolated from models explored at a few values.

`degree_in` proves, by abstract interpretation of the program, that all probabilities and rewards
are polynomials of degree at most d in the parameter. Then d + 1 explorations determine them
exactly, by Lagrange's formula, and its rounding errors are added to the floats' bounds.

Each single draw must be affine in the parameter. A draw that is valid at two values is then valid
between them, with every outcome that either has. Whatever is not known to be polynomial has
infinite degree, which only costs time.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, partial
from math import prod

import numpy as np
from flint import fmpq

from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.numerals import EPSILON, to_float
from mdpc.base.numbers.parametric import Parameter, Parametric
from mdpc.lang.ir import statements as st
from mdpc.lang.ir.distributions import Distribution
from mdpc.lang.ir.expressions import Apply, Const, Expr, Fold, Let, Local, Select, Within
from mdpc.lang.nesting import deep_recursion
from mdpc.model.dynamics import Dynamics
from mdpc.model.model import Model
from mdpc.model.numbers import Numbers, Rounded
from mdpc.model.objectives import Objective
from mdpc.native.kernels import Array

# If interpolation would magnify rounding errors by more than this factor, the model is explored.
_MOST_LOSS = 200

HIGHEST = 6

_LINEAR = {"same", "add", "sub", "subtract", "neg", "negate", "sum"}
_CONTAINERS = {"pack", "list", "flatten", "table", "pairs", "in_order", "uniform"}
_AFFINE_ONLY = {"weighted", "branching", "branching_with_rest", "bernoulli", "check_spread"}


class Cancelled(Exception):
    """Cancellation would lose too many digits, so the model must be explored at this value."""


def lagrange_weights(nodes: Sequence[Number], value: Number) -> list[Number]:
    return [
        prod(fmpq(value - other) / (node - other) for other in nodes if other != node)
        for node in nodes
    ]


def combined(weights: Array, rows: Array) -> Array:
    """`weights @ rows`, without the threads of BLAS, which would compete with other workers."""
    return np.asarray(np.einsum("i,ij->j", weights, rows))


def have_same_graph(first: Model, second: Model) -> bool:
    def parts(model: Model) -> list[Array]:
        return [model.states.words, model.action_of_choice, *model.graph, *model.start.graph]

    is_same = all(map(np.array_equal, parts(first), parts(second)))
    return is_same and first.actions == second.actions


class Interpolation:
    """`models` have the same graph, and were explored at the parameter values `nodes`.

    The models that it gives are for solving: their `law` knows only mean rewards.
    """

    def __init__(self, nodes: Sequence[Number], models: Sequence[Model]) -> None:
        self._nodes, self._first = nodes, models[0]
        self._dynamics = _DynamicsPolynomials([model.dynamics for model in models])
        self._start = _DynamicsPolynomials([model.start for model in models])
        finals = [model.final_reward for model in models if model.final_reward is not None]
        self._final = _Polynomials(finals) if finals else None

    def at(self, value: Number, objective: Objective) -> Model:
        """The model at a value between the nodes, or at any value if there is only one node."""
        weights, first = lagrange_weights(self._nodes, value), self._first
        dynamics, start = self._dynamics.at(weights), self._start.at(weights)
        final = None if self._final is None else self._final.rewards(weights)
        return first.replace(
            dynamics=dynamics,
            start=start,
            objective=objective,
            final_reward=final,
            measures=first.measures,
            origin=None,
        )


class _DynamicsPolynomials:
    def __init__(self, explored: Sequence[Dynamics]) -> None:
        self._graph = explored[0].graph
        self._probability = _Polynomials([each.probability for each in explored])
        self._reward = _Polynomials([each.reward for each in explored])

    def at(self, weights: list[Number]) -> Dynamics:
        return Dynamics(
            self._graph, self._probability.probabilities(weights), self._reward.rewards(weights)
        )


class _Polynomials:
    """A vector of polynomials, known by its values at the nodes."""

    def __init__(self, samples: Sequence[Numbers]) -> None:
        self._samples = samples

    def probabilities(self, weights: list[Number]) -> Numbers:
        if len(weights) == 1:
            return self._samples[0]
        floats = np.array([to_float(weight) for weight in weights])
        values = combined(floats, self._values)
        # Sums of positive terms keep their relative error; others magnify it.
        loss: float = 1.0
        if (floats < 0).any():
            with np.errstate(all="ignore"):
                loss = np.max(combined(np.abs(floats), self._values) / np.abs(values), initial=1)
        if not (loss < _MOST_LOSS and values.min(initial=1) > 1e-200):
            raise Cancelled
        return self._numbers(weights, Rounded(values, 1.01 * float(loss) * self._relative))

    def rewards(self, weights: list[Number]) -> Numbers:
        if len(weights) == 1:
            return self._samples[0]
        floats = np.array([to_float(weight) for weight in weights])
        with np.errstate(all="ignore"):
            values, errors = combined(floats, self._values), combined(np.abs(floats), self._errors)
        if (~(np.abs(values) > _MOST_LOSS * errors) & self._has_clear_sign).any():
            raise Cancelled
        return self._numbers(weights, Rounded(values, 0.0, errors))

    def _numbers(self, weights: list[Number], rounded: Rounded) -> Numbers:
        is_rational = all(sample.is_rational for sample in self._samples)
        return Numbers(len(rounded.values), partial(self._exact_at, weights), rounded, is_rational)

    def _exact_at(self, weights: list[Number], places: Array) -> Array:
        terms = [x.exact_at(places) * w for x, w in zip(self._samples, weights, strict=True)]
        return np.asarray(sum(terms[1:], terms[0]))

    @property
    def _rounding(self) -> float:
        """Of a weight, a product and a sum of products."""
        return (len(self._samples) + 3) * EPSILON

    @cached_property
    def _values(self) -> Array:
        return np.array([sample.rounded.values for sample in self._samples])

    @cached_property
    def _errors(self) -> Array:
        own = np.array([sample.rounded.errors() for sample in self._samples])
        return np.asarray(1.01 * (own + self._rounding * np.abs(self._values)))

    @cached_property
    def _relative(self) -> float:
        parts = [sample.rounded for sample in self._samples]
        own = max(float(np.max(x.errors() / x.values, initial=0)) for x in parts)
        return own + self._rounding

    @cached_property
    def _has_clear_sign(self) -> Array:
        return np.asarray((np.abs(self._values) > _MOST_LOSS * self._errors).any(axis=0))


@deep_recursion()
def degree_in(program: st.Program, parameter: str, policy: str | None = None) -> int | None:
    """A bound on the degree of every probability and mean reward, or None if there is none up to
    HIGHEST, or if the named policy depends on the parameter. Measures are not interpolated."""
    if program.measures:
        return None
    degrees = _Degrees(parameter)
    while True:
        before = dict(degrees.locals)
        degree = degrees.of_program(program, policy)
        if degree > HIGHEST:
            return None
        if degrees.locals == before:
            return int(degree)


class _Degrees:
    """Bounds degrees. A local has the highest degree of anything assigned to it, so passes repeat
    to a fixed point."""

    def __init__(self, parameter: str) -> None:
        self._parameter = parameter
        self.locals: dict[int, float] = {}
        self._seen: dict[int, float] = {}
        self._reward: float = 0

    def of_program(self, program: st.Program, policy: str | None) -> float:
        self._seen.clear()
        draws = max(self._body(program.start), self._body(program.menu))
        final = 0 if program.final_reward is None else self._of(program.final_reward)
        named = program.policies.get(policy or "")
        fixed = self._constant(program.terminal) + _zero_or_infinite(
            self._body(named.menu) if named else 0
        )
        return max(draws + self._reward, final) + fixed

    def _body(self, body: st.Body) -> float:
        """The degree of a path's probability."""
        if id(body) not in self._seen:
            self._seen[id(body)] = sum(map(self._statement, body))
        return self._seen[id(body)]

    def _highest(self, bodies: Iterable[st.Body]) -> float:
        return max(map(self._body, bodies), default=0)

    def _statement(self, statement: st.Statement) -> float:
        match statement:
            case st.Assign(local, value):
                return 0 if self._assign(local, self._of(value)) <= HIGHEST else math.inf
            case st.Reward(amount):
                self._reward = max(self._reward, self._of(amount))
                return 0
            case st.Draw(local, distribution):
                degree = self._of(distribution)
                self._assign(local, 0 if local.whole else degree)
                return degree if degree <= 1 else math.inf
            case st.Switch(selector, cases):
                return self._constant(selector) + self._highest(cases)
            case st.Lookup(selector, table):
                return self._constant(selector) + self._highest(table.values())
            case st.Cases(arms):
                return self._constant(*(x for x, _ in arms)) + self._highest(x for _, x in arms)
            case st.While(condition, body):
                return self._constant(condition) + _zero_or_infinite(self._body(body))
            case st.Choose(_, low, high, body):
                return self._constant(low, high) + self._body(body)
            case st.Act(action, body):
                return self._constant(action) + self._body(body)
            case st.Change(changes):
                return self._constant(*(value for _, value in changes))
            case st.Arrive(changes, ends):
                return self._constant(ends, *(value for _, value in changes))
            case st.Shared(body):
                return self._body(body)
        return math.inf

    def _assign(self, local: Local, degree: float) -> float:
        degree = max(degree if degree <= HIGHEST else math.inf, self.locals.get(local.number, 0))
        self.locals[local.number] = degree
        return degree

    def _constant(self, *expressions: Expr) -> float:
        return _zero_or_infinite(sum(map(self._of, expressions)))

    def _of(self, expression: Expr) -> float:
        match expression:
            case Const(value):
                return self._of_value(value)
            case Local(number):
                return self.locals.get(number, 0)
            case Apply(operation, operands):
                last = operands[-1].value if operands and isinstance(operands[-1], Const) else None
                return _applied(operation, [self._of(operand) for operand in operands], last)
            case Select(selector, options):
                return self._constant(selector) + max(map(self._of, options))
            case Let(local, value, body):
                is_known = self._assign(local, self._of(value)) <= HIGHEST
                return self._of(body) if is_known else math.inf
            case Fold(operation, local, items, keep, body):
                if self._assign(local, self._of(items)) > HIGHEST:
                    return math.inf
                return self._constant(keep) + _applied(operation, [self._of(body)], None)
            case Within(value):
                return self._constant(value)
        return math.inf

    def _of_value(self, value: object) -> float:
        if isinstance(value, Parametric):
            return value.replay(self._leaf, _replayed)[0]
        if isinstance(value, Mapping):
            value = list(value.items())
        if not isinstance(value, tuple | list | frozenset):
            return 0
        degree = max(map(self._of_value, value), default=0)
        return math.inf if isinstance(value, Distribution) and degree > 1 else degree

    def _leaf(self, number: Number) -> tuple[float, object]:
        return int(isinstance(number, Parameter) and number.name == self._parameter), number


def _replayed(operation: str, operands: list[tuple[float, object]]) -> tuple[float, object]:
    return _applied(operation, [degree for degree, _ in operands], operands[-1][1]), None


def _applied(operation: str, degrees: Sequence[float], last: object) -> float:
    """The degree of an operation's result. `last` is its last operand's value, if known."""
    highest = max(degrees, default=0)
    if highest == 0 or operation in _LINEAR or operation in _CONTAINERS:
        return highest
    if operation in _AFFINE_ONLY and highest == 1:
        return 0 if operation == "check_spread" else 1
    if operation in ("mul", "multiply"):
        return sum(degrees)
    if operation in ("divide", "index") and degrees[1] == 0:
        return highest
    if operation == "power" and type(last) is int and 0 < last <= HIGHEST:
        return degrees[0] * last
    return math.inf


def _zero_or_infinite(degree: float) -> float:
    """For a part that must not depend on the parameter."""
    return math.inf if degree else 0
