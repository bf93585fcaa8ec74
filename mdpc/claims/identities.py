"""Decides comparisons that bounds leave open, from the identities that V and Q obey.

Intervals forget that V(s) is the best Q(s, a), so no bounds can prove V(s) ≥ Q(s, a) for a best
action. Here the difference of the two sides is kept as a linear form in V and Q. Definitions are
substituted until enough terms cancel for the bounds to decide the rest:

- V(start) is a mean of V, and V(s) is the best Q(s, a) or, under a policy, their mean;
- Q(s, a) is r + γ Σ P(s') V(s');
- `max`, `min` and `abs` are one of their operands.

Every step is an identity in exact arithmetic, so a result is a proof.
"""

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from flint import fmpq

from mdpc.base.diagnostics import Undecided
from mdpc.base.numbers.derived import Derived, Number
from mdpc.base.numbers.parametric import current_value
from mdpc.base.numbers.reals import Real
from mdpc.lang.ir.operations import OPERATIONS, Operation
from mdpc.model.objectives import AverageReward, Discounted, FiniteHorizon, TotalReward
from mdpc.solvers.solution import HorizonSolution, Solution
from mdpc.solvers.vectors import Bounds, Vector

# The terms that one comparison may handle, and how many comparisons may fail before all stop.
_MOST_TERMS, _MOST_FAILURES = 20_000, 10
_DEEPEST = 60


class Term(NamedTuple):
    """V of a position, Q of a choice, V of the start, V of a position one step nearer to a horizon,
    a nonlinear part of a claim by its `id`, or the constant 1."""

    kind: Literal["V", "Q", "start", "later", "part", "one"]
    at: int


# The coefficient of each term, none of which is 0.
Form: TypeAlias = Mapping[Term, Number]
_ONE = Term("one", 0)


class _Extremum(NamedTuple):
    """The largest of some forms if `sense` is 1, and the least if it is -1."""

    sense: int
    options: list[Form]


class IdentityProver:
    """Its `operations` are the language's, with comparisons that fall back on the identities."""

    def __init__(self, solution: Solution) -> None:
        self._solution, self._model = solution, solution.model
        objective = self._model.objective
        self._is_bellman = (
            type(objective) in (Discounted, TotalReward, FiniteHorizon, AverageReward)
            and (type(solution) in (Solution, HorizonSolution) or objective.is_per_step)
            and (solution.whole or solution).values is solution.values
            and objective.temperature == 0
            and (solution.evaluated is not None or not self._model.hides_state)
            and not self._model.requirements
            and (objective.horizon is None or (solution.step or 0) < objective.horizon)
        )
        # A number is kept beside its term, so that no other takes over its id.
        self._terms: dict[int, tuple[Term, Real]] = {}
        self._terms_left, self._failures_left = 0, _MOST_FAILURES

    def named(self, number: Number, term: Term) -> Number:
        """Remember what a number stands for, until `forget`."""
        if type(number) is Real:
            self._terms[id(number)] = term, number
        return number

    def forget(self) -> None:
        self._terms.clear()

    @property
    def operations(self) -> Mapping[str, Operation]:
        names = ("eq", "ne", "lt", "le", "gt", "ge") if self._solution.mode == "numeric" else ()
        return OPERATIONS | {
            x: Operation(partial(self._compare, getattr(operator, x))) for x in names
        }

    def _compare(self, test: Callable[[Number, Number], bool], left: Number, right: Number) -> bool:
        try:
            return test(left, right)
        except Undecided:
            left, right = current_value(left), current_value(right)
            if not self._failures_left or not (type(left) is Real or type(right) is Real):
                raise
            self._terms_left = _MOST_TERMS
            difference = _combined((1, self._form(left, 0)), (-1, self._form(right, 0)))
            signs = {-1, 0, 1}
            for side, is_strict in (1, False), (-1, False), (1, True), (-1, True):
                ruled_out = {-side, 0} if is_strict else {-side}
                if signs & ruled_out and self._proves(_combined((side, difference)), is_strict):
                    signs -= ruled_out
                if len(answers := {test(sign, 0) for sign in signs}) == 1:
                    return answers.pop()
            self._failures_left -= 1
            raise

    def _proves(self, form: Form, is_strict: bool, unfolded: frozenset[Term] = frozenset()) -> bool:
        """Whether the form is shown to be at least 0, or above 0 if `is_strict`."""
        self._terms_left -= 1 + len(form)
        if self._terms_left < 0 or len(unfolded) > _DEEPEST:
            return False
        if self._is_bounded(form, 1, is_strict):
            return True
        if self._is_bounded(form, -1, not is_strict):
            return False
        attempts = []
        for term in sorted(form.keys() - unfolded):
            if (definition := self._definition(term)) is not None:
                # A maximum is at least 0 if any option is, and a minimum if all are.
                needs_all = definition.sense * form[term] < 0
                options = sorted(definition.options, key=form.keys().isdisjoint)
                attempts.append((needs_all, term, options))
        # Splitting into cases loses nothing, so it goes first.
        for needs_all, term, options in sorted(attempts, key=lambda attempt: not attempt[0]):
            cases = (_substituted(form, {term: option}) for option in options)
            proofs = (self._proves(case, is_strict, unfolded | {term}) for case in cases)
            if all(proofs) if needs_all else any(proofs):
                return True
            if self._terms_left < 0:
                return False
        backups = {x: backup for x in form if x.kind == "Q" and (backup := self._backup(x.at))}
        self._terms_left -= sum(map(len, backups.values()))
        return bool(backups) and self._is_bounded(_substituted(form, backups), 1, is_strict)

    def _is_bounded(self, form: Form, side: int, is_strict: bool) -> bool:
        """Whether the bounds on its terms keep the form on one side of 0."""
        least = 0
        for term, coefficient in form.items():
            if (end := self._end(term, -1 if side * coefficient > 0 else 1)) is None:
                return False
            least += side * coefficient * end
        return least > 0 if is_strict else least >= 0

    def _end(self, term: Term, side: int) -> Number | None:
        """A lower (-1) or upper (1) bound; None if there is no finite one."""
        match term.kind:
            case "one":
                return 1
            case "later":
                return None
            case "start":
                return _end_of(self._solution.reported(self._solution.start), 0, side)
            case "part":
                ball = self._terms[term.at][1].ball
                return ball.mid().fmpq() + side * ball.rad().fmpq() if ball.is_finite() else None
        table = self._solution.V if term.kind == "V" else self._solution.Q
        return _end_of(table.vector, term.at, side)

    def _form(self, number: Number, depth: int) -> Form:
        number = current_value(number)
        if not isinstance(number, Derived):
            return _combined((number, {_ONE: 1}))
        assert isinstance(number, Real), "bounds decide any comparison with infinity"
        self._terms_left -= 1
        if number.operation is not None and depth < 3 * _DEEPEST and self._terms_left > 0:
            operands = [current_value(x) for x in number.operands]
            first, last = operands[0], operands[-1]
            weights: Iterable[tuple[Number, Number]] = ()
            match number.operation.__name__:
                case "add":
                    weights = (1, first), (1, last)
                case "sub":
                    weights = (1, first), (-1, last)
                case "neg":
                    weights = [(-1, first)]
                case "mul" if not isinstance(first, Derived):
                    weights = [(first, last)]
                case "mul" if not isinstance(last, Derived):
                    weights = [(last, first)]
                case "divide" if not isinstance(last, Derived):
                    weights = [(1 / fmpq(last), first)]
            if weights:
                return _combined(*[(weight, self._form(x, depth + 1)) for weight, x in weights])
        return {self._terms.setdefault(id(number), (Term("part", id(number)), number))[0]: 1}

    def _definition(self, term: Term) -> _Extremum | None:
        if term.kind == "V" and self._is_bellman:
            return self._value_by_choices(term.at)
        if term.kind == "start" and self._is_bellman and self._model.is_rational:
            graph, probability, _ = self._model.start
            pairs = zip(probability.exact, graph.successor.tolist(), strict=True)
            return _Extremum(1, [_combined(*((x, {Term("V", at): 1}) for x, at in pairs))])
        if term.kind != "part" or (part := self._terms[term.at][1]).operation is None:
            return None
        match part.operation.__name__:
            case "absolute":
                inner = self._form(part.operands[0], 0)
                return _Extremum(1, [inner, _combined((-1, inner))])
            case "maximum" | "minimum" as name:
                options = [self._form(x, 0) for x in _flattened(part)]
                return _Extremum(1 if name == "maximum" else -1, options)
        return None

    def _value_by_choices(self, position: int) -> _Extremum | None:
        choices, policy = self._model.graph.choices(position), self._solution.evaluated
        if not choices:
            return None
        if policy is None:
            sense, q = (
                self._model.objective.sign,
                self._solution.action_values.take(np.array(choices)),
            )
            assert isinstance(q, Bounds)
            # A choice that is surely beaten, as one worth -∞ is, cannot be the best.
            rivals = np.flatnonzero(q.upper >= q.lower.max()).tolist()
            return _Extremum(sense, [{Term("Q", choices[at]): 1} for at in rivals])
        if not policy.weights.is_rational:
            return None
        entries = np.arange(policy.first[position], policy.first[position + 1])
        pairs = zip(policy.weights.exact_at(entries), policy.choices[entries].tolist(), strict=True)
        return _Extremum(1, [_combined(*((x, {Term("Q", choice): 1}) for x, choice in pairs))])

    def _backup(self, choice: int) -> Form | None:
        """Q as r + γPV. Under `average reward` it is the gain that follows, PV."""
        if not (self._is_bellman and self._model.is_rational):
            return None
        (graph, probability, reward), objective = self._model.dynamics, self._model.objective
        branches = np.arange(graph.first_branch[choice], graph.first_branch[choice + 1])
        paid = (
            0 if objective.is_per_step else objective.sign * reward.exact_at(np.array([choice]))[0]
        )
        discount = current_value(objective.discount)
        pairs = zip(probability.exact_at(branches), graph.successor[branches].tolist(), strict=True)
        future = [
            (discount * chance, {Term("later" if objective.horizon else "V", successor): 1})
            for chance, successor in pairs
            if successor < graph.state_count
        ]
        return _combined((paid, {_ONE: 1}), *future)


def _end_of(bounds: Vector, at: int, side: int) -> Number | None:
    assert isinstance(bounds, Bounds)
    end = float((bounds.lower if side < 0 else bounds.upper)[at])
    return fmpq(*end.as_integer_ratio()) if math.isfinite(end) else None


def _combined(*weighted: tuple[Number, Form]) -> Form:
    """A linear combination."""
    total: dict[Term, Number] = {}
    for weight, form in weighted:
        for term, coefficient in form.items():
            total[term] = total.get(term, 0) + weight * coefficient
    return {term: coefficient for term, coefficient in total.items() if coefficient != 0}


def _substituted(form: Form, definitions: Mapping[Term, Form]) -> Form:
    return _combined(*((x, definitions.get(term, {term: 1})) for term, x in form.items()))


def _flattened(extremum: Real) -> Iterator[Number]:
    """The operands of nested maxima, or of nested minima."""
    waiting: list[Number] = [extremum]
    while waiting:
        if type(number := waiting.pop()) is Real and number.operation is extremum.operation:
            waiting += number.operands
        else:
            yield number
