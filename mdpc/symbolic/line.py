"""One parameter: cuts its interval into cells, on each of which some work goes one way."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from flint import fmpq

from mdpc.base import deadline
from mdpc.base.diagnostics import SpecError
from mdpc.base.numbers.derived import Number, sign
from mdpc.base.numbers.intervals import Interval
from mdpc.base.numbers.rational_functions import Formula
from mdpc.base.numbers.reals import Infinite
from mdpc.native.kernels import Array
from mdpc.symbolic.algebraic import Algebraic, roots_between, simplest_between
from mdpc.symbolic.forms import value_at
from mdpc.symbolic.probes import Probe

Stage = Callable[[Any], Any]

# An irrational end is rounded outwards by at most this share of its distance from the sample.
_SLACK = 256


class Cell(NamedTuple):
    """A point or an open interval, with the result of the last stage, or else the SpecError of
    the stage that refused it."""

    interval: Interval
    result: Any
    stage: int


class Line(Probe):
    """At a point, or just to the right of a rational one."""

    def __init__(self) -> None:
        super().__init__()
        self.place: Number = fmpq(0)
        self.is_beside = False

    def enter(self, cell: Interval) -> None:
        self.is_beside, self.watched = not cell.is_point, []
        self.place = simplest_between(cell.low, cell.high) if self.is_beside else cell.low

    @property
    def sample(self) -> tuple[fmpq, ...] | None:
        return None if isinstance(self.place, Algebraic) else (fmpq(self.place),)

    def variables(self) -> list[Number]:
        is_plain = not (self.is_beside or isinstance(self.place, Algebraic))
        return [self.place if is_plain else self.number(Formula.lone_variable())]

    def sign_of(self, polynomial: Any) -> int:
        if isinstance(self.place, Algebraic):
            return self.place.sign_of(polynomial)
        while (value := polynomial(self.place)) == 0 and self.is_beside:
            polynomial = polynomial.derivative()
        return sign(value)

    def estimate(self, formula: Formula) -> float:
        near = self.sample or [fmpq(*float(self.place).as_integer_ratio())]
        return float(value_at(formula, near)) if formula.denominator(*near) else float("inf")

    def watch_quotients(self, forms: Array, denominator: Number) -> None:
        """The denominator is that of a policy's values, which has no root where they are valid."""
        for form in forms:
            self.watch(form)

    def cover(self, whole: Interval, stages: Sequence[Stage], given: Any = None) -> Iterator[Cell]:
        """Cells from left to right. Each stage takes the result of the one before, which is thus
        shared by all the cells that later stages cut out of its own."""
        for interval, result in self._cover(whole, lambda: stages[0](given)):
            if len(stages) == 1 or isinstance(result, SpecError):
                yield Cell(interval, result, 0)
            else:
                for cell in self.cover(interval, stages[1:], result):
                    yield cell._replace(stage=cell.stage + 1)

    def _cover(self, whole: Interval, work: Callable[[], Any]) -> Iterator[tuple[Interval, Any]]:
        waiting: list[tuple[Interval, Any]] = [(x, None) for x in reversed(whole.ends_apart())]
        while waiting:
            deadline.check()
            gap, result = waiting.pop()
            if result is not None:
                yield gap, result
                continue
            self.enter(gap)
            try:
                result = work()
            except SpecError as error:
                result = error
            cell = gap if gap.is_point else self._unchanged_within(gap)
            if cell.high < gap.high:
                waiting += [
                    (Interval(cell.high, gap.high), None),
                    (Interval.point(cell.high), None),
                ]
            waiting.append((cell, result))
            if gap.low < cell.low:
                waiting += [(Interval.point(cell.low), None), (Interval(gap.low, cell.low), None)]

    def _unchanged_within(self, gap: Interval) -> Interval:
        """How far from here every watched formula keeps its sign."""
        parts = (part for x in self.watched for part in (x.numerator, x.denominator))
        distinct = {tuple(part.coeffs()): part for part in parts if not part.is_constant()}
        low, high = gap.low, gap.high
        below, above = self._beyond(low), self._beyond(high)
        for polynomial in distinct.values():
            for root in roots_between(polynomial, below, above):
                if low < root <= self.place:
                    low, below = root, self._beyond(root)
                elif self.place < root < high:
                    high, above = root, self._beyond(root)
        return Interval(low, high)

    def _beyond(self, end: Number) -> fmpq | None:
        """A short rational at an end, or a little farther out."""
        if not isinstance(end, Algebraic):
            return None if isinstance(end, Infinite) else fmpq(end)
        while _SLACK * (end.high - end.low) > (distance := abs(end.low - self.place)):
            end.halve()
        if end > self.place:
            return simplest_between(end.high, end.high + distance / _SLACK)
        return simplest_between(end.low - distance / _SLACK, end.low)
