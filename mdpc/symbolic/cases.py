"""Several parameters: splits their box into cases, in each of which some work goes one way.

Every point of the box lies in one case. A case may hold no point at all, since the signs that it
assumes are not tested against each other; so success in all cases is a proof, and failure in one
is only a hint.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from flint import fmpq

from mdpc.base import deadline
from mdpc.base.numbers.derived import Number, sign
from mdpc.base.numbers.intervals import Interval
from mdpc.base.numbers.rational_functions import Formula
from mdpc.base.numbers.reals import Infinite
from mdpc.symbolic.boxes import sign_inside
from mdpc.symbolic.forms import value_at
from mdpc.symbolic.probes import Probe


class Case(NamedTuple):
    """Each parameter is a form in the variables that are still free, which lie in the box. The
    `assumed` irreducible polynomials and the `required` forms have the signs beside them."""

    values: tuple[Number, ...]
    box: tuple[Interval, ...]
    assumed: tuple[tuple[Formula, int], ...] = ()
    required: tuple[tuple[Number, int], ...] = ()

    def within(self, variable: int, part: Interval) -> "Case":
        case = self._replace(box=(*self.box[:variable], part, *self.box[variable + 1 :]))
        return case.replacing(variable, fmpq(part.low)) if part.is_point else case

    def replacing(self, variable: int, value: Number) -> "Case":
        values = tuple(_substituted(form, variable, value) for form in self.values)
        signs = (*self.assumed, *self.required)
        required = tuple((_substituted(form, variable, value), x) for form, x in signs)
        return Case(values, self.box, (), required)

    def point_from(self, free: Sequence[Number]) -> list[Number] | None:
        """The parameters for these values of the free variables, if the case holds them."""
        try:
            if all(sign(value_at(form, free)) == x for form, x in (*self.assumed, *self.required)):
                return [value_at(form, free) for form in self.values]
        except ZeroDivisionError:
            pass
        return None


class _Split(Exception):
    def __init__(self, *cases: Case) -> None:
        self.cases = cases


class _Within(Probe):
    def __init__(self, case: Case) -> None:
        super().__init__()
        self._case, self._signs = case, dict(case.assumed)

    def variables(self) -> list[Number]:
        return list(map(self.number, self._case.values))

    def sign_of(self, polynomial: Any) -> int:
        constant, factors = polynomial.factor()
        signs = (self._sign_of_factor(factor) ** int(power) for factor, power in factors)
        return sign(constant) * math.prod(signs)

    def _sign_of_factor(self, factor: Any) -> int:
        case, whole = self._case, Formula.whole(factor)
        if whole not in self._signs:
            used = [at for at, degree in enumerate(factor.degrees()) if degree]
            for at in used:
                if case.box[at].has_low or case.box[at].has_high:
                    raise _Split(*(case.within(at, part) for part in case.box[at].ends_apart()))
            if (known := sign_inside(factor, case.box)) is None:
                raise _Split(*_by_sign(case, factor, used))
            self._signs[whole] = known
        return self._signs[whole]


def each_case(box: Sequence[Interval], work: Callable[[Probe], Any]) -> Iterator[tuple[Case, Any]]:
    waiting = [Case(tuple(Formula.variables(len(box))), tuple(box))]
    while waiting:
        deadline.check()
        case = waiting.pop()
        probe = _Within(case)
        try:
            if all(probe.peek(form) == wanted for form, wanted in case.required):
                yield case, work(probe)
        except _Split as split:
            waiting += split.cases


def _by_sign(case: Case, factor: Any, used: list[int]) -> list[Case]:
    whole = Formula.whole(factor)
    zero, *others = (case._replace(assumed=(*case.assumed, (whole, x))) for x in (0, -1, 1))
    for at in used:
        slope = factor.derivative(at)
        if factor.degrees()[at] > 1 or sign_inside(slope, case.box) is None:
            continue
        root = (-_substituted(whole, at, fmpq(0)) / Formula.whole(slope)).simplest()
        low, high = case.box[at][:2]
        if not isinstance(root, Formula):
            parts = Interval.point(root), Interval(low, root), Interval(root, high)
            return [case.within(at, part) for part in parts]
        ends = tuple(
            (root - end, x) for end, x in ((low, 1), (high, -1)) if not isinstance(end, Infinite)
        )
        zero = case.replacing(at, root)
        return [zero._replace(required=zero.required + ends), *others]
    return [zero, *others]


def _substituted(form: Number, variable: int, value: Number) -> Number:
    """Where that would divide by 0, the case is empty, so any result will do."""
    if not isinstance(form, Formula):
        return form
    values = Formula.variables(form.numerator.context().nvars())
    zero = values[0] * 0
    values[variable] = zero + value
    top: Any
    bottom: Any
    top, bottom = (
        sum((math.prod(map(pow, values, map(int, e))) * fmpq(c) for e, c in part.terms()), zero)
        for part in (form.numerator, form.denominator)
    )
    return (top / bottom).simplest() if bottom else 0
