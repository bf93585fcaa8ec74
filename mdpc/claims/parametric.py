"""Claims `for all` values of parameters.

With one parameter, its interval is cut into cells in which every comparison of the solver and of
the claim has one sign, and the claim is decided in each. With several, cases are split by signs,
which proves only some claims. Counterexamples are sought by sampling.
"""

import math
import random
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice, product
from typing import Any

from flint import fmpq

from mdpc.base import deadline
from mdpc.base.diagnostics import Diagnostic, LimitError, SpecError
from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.intervals import Interval
from mdpc.base.numbers.numerals import show_exactly
from mdpc.base.numbers.parametric import Parametric
from mdpc.base.numbers.reals import Infinite
from mdpc.claims.checker import Checker
from mdpc.claims.outcome import Outcome
from mdpc.lang.ir.expressions import TRUE, Apply, Const, Expr, subexpressions
from mdpc.lang.mdp.checked import Claim
from mdpc.lang.mdp.syntax import ClaimNode
from mdpc.symbolic.algebraic import Algebraic, simplest_between
from mdpc.symbolic.closed_forms import is_too_large, stages_of, within_limits
from mdpc.symbolic.multivariate import SignCase, split_by_signs
from mdpc.symbolic.notation import PlainNotation
from mdpc.symbolic.parametric_model import Instantiation, ParametricModel
from mdpc.symbolic.sign_oracle import SignOracle
from mdpc.symbolic.solvers import CellSolution
from mdpc.symbolic.univariate import UnivariateOracle

_SAMPLES, _SAMPLES_PER_CASE, _MOST_OPEN_CASES = 24, 200, 30
_FIRST_SAMPLES, _SAMPLING_SECONDS = 4, 3
_NO_PROOF = (
    "no counterexample was found, but with several parameters only identities and plain "
    "inequalities can be proved; fix all but one of them by `with`"
)


def decide_for_all(
    checker: Checker, node: ClaimNode, claim: Claim, seconds: float | None
) -> Outcome:
    if both := [name for name in claim.parameters if name in node.settings]:
        message = f"`{both[0]}` cannot be both set by `with` and range over all its values"
        raise SpecError(Diagnostic(message, claim.span))
    if claim.policy is None:
        checker.model.refuse_requirements("a claim for all values of a parameter")
    if what := _without_closed_form(claim.test) or _without_closed_form(claim.where or TRUE):
        message = f"{what} does not go with `for all` a parameter"
        raise SpecError(Diagnostic(message, claim.span, ("claim it `with` some values instead",)))
    try:
        proof = _Proof(checker, node, claim)
    except LimitError as error:
        return Outcome(claim.span, "inconclusive", reason=error.diagnostics[0].message)
    if (here := proof.at_current_values()) is not None:
        return here
    try:
        weight = checker.model.objective.entropy
        if isinstance(weight, Parametric) or weight != 0:
            raise LimitError("with `entropy` the values have no closed form")
        with within_limits(checker.model, claim.policy is None, seconds):
            return proof.on_line() if len(proof.parametric.names) == 1 else proof.on_box()
    except LimitError as error:
        with suppress(LimitError), deadline.after(min(seconds or math.inf, _SAMPLING_SECONDS)):
            if (found := proof.refute(_samples(proof.parametric.box))) is not None:
                return found
        reason = f"no counterexample was found, but {error.diagnostics[0].message}"
        return Outcome(claim.span, "inconclusive", reason=reason)


def _without_closed_form(expression: Expr) -> str | None:
    """The first part of a claim that has none."""
    match expression:
        case Apply("ask", (_, Const("total"), *_)):
            return "a measure has no closed form, so `total`"
        case Apply(
            "ask", (_, Const("visits" as name), *_) | (_, Const("statistic"), _, Const(name), *_)
        ):
            return f"`{name}` has no closed form, so it"
        case Apply("ask", (_, Const("term"), *_)):
            return "a term with clauses of its own"
    return next(filter(None, map(_without_closed_form, subexpressions(expression))), None)


class _Proof:
    def __init__(self, checker: Checker, node: ClaimNode, claim: Claim) -> None:
        self._checker, self._node, self._claim = checker, node, claim
        model, names = checker.model, list(dict.fromkeys(claim.parameters))
        # A state that the claim names has a value even where nothing leads to it.
        kept = model.states.numbered if claim.where is None else model.states.words[:0]
        self.parametric = ParametricModel(model, names, claim.policy, kept)
        # A claim may be vacuous at some values of the parameters, but not at all of them.
        self._has_content = False
        self._vacuous: Outcome | None = None

    def at_current_values(self) -> Outcome | None:
        """A failure, if there is one. This also raises the errors that any claim can have."""
        states = self._checker.model.states
        if len(states.numbered) > len(states) and not is_too_large(self._checker.model, False):
            outcome = self._at(self.parametric.current, may_raise=True)
        else:
            outcome = self._checker.decide_here(self._claim)
            outcome = self._placed(outcome, self.parametric.current)
        return outcome if outcome is not None and outcome.verdict == "fails" else None

    def on_line(self) -> Outcome:
        oracle, result = UnivariateOracle(), Outcome(self._claim.span, "holds")
        stages = [
            *stages_of(self.parametric, oracle, self._claim.step),
            lambda x: self._judge(x, oracle),
        ]
        for interval, outcome, _ in oracle.decompose(self.parametric.box[0], stages):
            if isinstance(outcome, SpecError) or self._is_true(outcome):
                continue
            point = interval.low if interval.is_point else simplest_between(*interval[:2])
            plain = None if isinstance(point, Algebraic) else self._at([point])
            outcome = (
                plain if plain is not None and not plain.holds else self._placed(outcome, [point])
            )
            if outcome.verdict == "fails":
                return outcome
            result = outcome if result.holds else result
        return self._unless_vacuous(result)

    def on_box(self) -> Outcome:
        samples = _samples(self.parametric.box)
        if (found := self.refute(islice(samples, _FIRST_SAMPLES))) is not None:
            return found
        cases = split_by_signs(self.parametric.box, self._holds_at)
        result = Outcome(self._claim.span, "holds")
        for case in islice((case for case, holds in cases if not holds), _MOST_OPEN_CASES):
            if (found := self.refute(_points_of(case))) is not None:
                return found
            result = Outcome(self._claim.span, "inconclusive", reason=_NO_PROOF)
        found = None if result.holds else self.refute(samples)
        return self._unless_vacuous(result) if found is None else found

    def _is_true(self, outcome: Outcome) -> bool:
        self._has_content |= outcome.holds
        if outcome.is_vacuous:
            self._vacuous = outcome
        return outcome.holds or outcome.is_vacuous

    def _unless_vacuous(self, result: Outcome) -> Outcome:
        if self._has_content or not result.holds:
            return result
        reason = "the model is valid at none of the parameters' values"
        never_valid = Outcome(self._claim.span, "inconclusive", reason=reason)
        return never_valid if self._vacuous is None else self._vacuous

    def refute(self, points: Iterable[Sequence[Number]]) -> Outcome | None:
        """A counterexample among the first of these points, if there is one."""
        for point in islice(points, _SAMPLES):
            deadline.check()
            if (outcome := self._at(point)) is not None and outcome.verdict == "fails":
                return outcome
        return None

    def _holds_at(self, oracle: SignOracle) -> bool:
        result: Any = None
        try:
            for stage in stages_of(self.parametric, oracle, self._claim.step):
                result = stage(result)
        except SpecError:
            return True
        except (ArithmeticError, AssertionError):
            # A case whose signs contradict each other can derail a solver.
            return False
        return self._is_true(self._judge(result, oracle))

    def _judge(self, solved: CellSolution, oracle: SignOracle) -> Outcome:
        """The claim is lowered afresh, since lowering already makes the comparisons that it can."""
        try:
            claim = self.parametric.spec_at(oracle.variables()).lower_claim(self._node)
            return Checker(solved.model).judge(claim, solved.as_solution(oracle))
        except SpecError as error:
            return self._without_value(error)

    def _at(self, point: Sequence[Number], *, may_raise: bool = False) -> Outcome | None:
        """The outcome at one point, by the ordinary solvers; None where the model is invalid."""
        checker = None
        try:
            checker = self._solvable(self.parametric.at(point))
            outcome = checker.decide_here(checker.spec.lower_claim(self._node))
        except SpecError as error:
            if may_raise:
                raise
            if checker is None:
                return None
            outcome = self._without_value(error)
        return self._placed(outcome, point)

    def _solvable(self, instance: Instantiation) -> Checker:
        try:
            (checker := Checker(instance.model)).solution(self._claim, 0)
        except SpecError:
            if instance.reachable is None:
                raise
            return self._solvable(instance.reachable)
        return checker

    def _without_value(self, error: SpecError) -> Outcome:
        reason = f"the claim has no value there: {error.diagnostics[0].message}"
        return Outcome(self._claim.span, "fails", reason=reason)

    def _placed(self, outcome: Outcome, point: Sequence[Number]) -> Outcome:
        pairs = zip(self.parametric.names, point, strict=True)
        where = ", ".join(f"{name} = {_spell(name, value)}" for name, value in pairs)
        return outcome._replace(where=where + (f", in {outcome.where}" if outcome.where else ""))


def _spell(name: str, value: Number) -> str:
    if not isinstance(value, Algebraic):
        return show_exactly(value)
    plain = PlainNotation([name])
    return f"{plain(value)}, {plain.describe(value)}"


def _samples(box: Sequence[Interval]) -> Iterator[list[Number]]:
    """Some corners of the box, and then seeded random points inside it."""
    ends = [[x.low for x in side.ends_apart() if x.is_point] or [_inside(side)] for side in box]
    yield from map(list, islice(product(*ends), _SAMPLES // 3))
    generator = random.Random(0)
    while True:
        yield [_inside(side, generator) for side in box]


def _points_of(case: SignCase) -> Iterator[list[Number]]:
    free = islice(_samples(case.box), _SAMPLES_PER_CASE)
    return islice(filter(None, map(case.point_from, free)), 3)


def _inside(side: Interval, generator: random.Random | None = None) -> Number:
    """A short fraction, as likely to be near an end as in the middle."""
    if side.is_point:
        return side.low
    low, high, point = side.low, side.high, simplest_between(side.low, side.high)
    if generator is None:
        return point
    leaning = generator.choice((0.1, 0.5, 0.9))
    for step in range(generator.randrange(12)):
        low, high = (point, high) if generator.random() < leaning else (low, point)
        if isinstance(low, Infinite) or isinstance(high, Infinite):
            point += fmpq(3) ** step * (1 if isinstance(high, Infinite) else -1)
        else:
            point = (low + high) / fmpq(2)
    return point
