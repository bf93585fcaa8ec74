"""One parameter: decomposes its interval into sign-invariant cells, by isolating real roots."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from flint import fmpq, fmpz_poly

from mdpc.base import deadline
from mdpc.base.diagnostics import SpecError
from mdpc.base.numbers.derived import Number, sign
from mdpc.base.numbers.intervals import Interval
from mdpc.base.numbers.rational_functions import Formula
from mdpc.base.numbers.reals import Infinite
from mdpc.native.kernels import Array
from mdpc.symbolic.algebraic import Algebraic, roots_between, simplest_between
from mdpc.symbolic.sign_oracle import SignOracle, value_at

Stage = Callable[[Any], Any]

# An irrational end is rounded outwards by at most this share of its distance from the sample.
_SLACK = 256


class Cell(NamedTuple):
    """A point or an open interval. `result` is that of the last stage, or else the SpecError that
    the stage numbered `stage` raised."""

    interval: Interval
    result: Any
    stage: int


class UnivariateOracle(SignOracle):
    """Signs at an algebraic point or, in an open cell, just to the right of a rational one."""

    def __init__(self) -> None:
        super().__init__()
        self.sample_point: Number = fmpq(0)
        self.is_open_cell = False

    def enter(self, cell: Interval) -> None:
        self.is_open_cell, self.recorded = not cell.is_point, []
        self.sample_point = simplest_between(cell.low, cell.high) if self.is_open_cell else cell.low

    @property
    def sample(self) -> tuple[fmpq, ...] | None:
        return None if isinstance(self.sample_point, Algebraic) else (fmpq(self.sample_point),)

    def variables(self) -> list[Number]:
        is_plain = not (self.is_open_cell or isinstance(self.sample_point, Algebraic))
        return [self.sample_point if is_plain else self.number(Formula.lone_variable())]

    def sign_of(self, polynomial: fmpz_poly) -> int:
        if isinstance(self.sample_point, Algebraic):
            return self.sample_point.sign_of(polynomial)
        while (value := polynomial(self.sample_point)) == 0 and self.is_open_cell:
            polynomial = polynomial.derivative()
        return sign(value)

    def estimate(self, formula: Formula) -> float:
        near = self.sample or [fmpq(*float(self.sample_point).as_integer_ratio())]
        return float(value_at(formula, near)) if formula.denominator(*near) else float("inf")

    def record_quotients(self, functions: Array, denominator: Number) -> None:
        """Records only the numerators: the denominator of a policy's values has no root where the
        model is valid."""
        for function in functions:
            self.record(function)

    def decompose(
        self, whole: Interval, stages: Sequence[Stage], given: Any = None
    ) -> Iterator[Cell]:
        """Cells that partition `whole`, from left to right, each with the result of the stages.

        Each stage takes the result of the one before and may split its cell further, so an early
        stage is run once for all the cells inside its own.
        """
        for interval, result in self._decompose(whole, lambda: stages[0](given)):
            if len(stages) == 1 or isinstance(result, SpecError):
                yield Cell(interval, result, 0)
            else:
                for cell in self.decompose(interval, stages[1:], result):
                    yield cell._replace(stage=cell.stage + 1)

    def _decompose(
        self, whole: Interval, work: Callable[[], Any]
    ) -> Iterator[tuple[Interval, Any]]:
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
            cell = gap if gap.is_point else self._sign_invariant_cell(gap)
            if cell.high < gap.high:
                waiting.append((Interval(cell.high, gap.high), None))
                waiting.append((Interval.point(cell.high), None))
            waiting.append((cell, result))
            if gap.low < cell.low:
                waiting += [(Interval.point(cell.low), None), (Interval(gap.low, cell.low), None)]

    def _sign_invariant_cell(self, gap: Interval) -> Interval:
        """The widest open part of `gap`, at the sample point, where no recorded function has a root
        or a pole."""
        parts = (part for x in self.recorded for part in (x.numerator, x.denominator))
        distinct = {tuple(part.coeffs()): part for part in parts if not part.is_constant()}
        low, high = gap.low, gap.high
        below, above = self._rounded_outwards(low), self._rounded_outwards(high)
        for polynomial in distinct.values():
            for root in roots_between(polynomial, below, above):
                if low < root <= self.sample_point:
                    low, below = root, self._rounded_outwards(root)
                elif self.sample_point < root < high:
                    high, above = root, self._rounded_outwards(root)
        return Interval(low, high)

    def _rounded_outwards(self, end: Number) -> fmpq | None:
        """A short rational at an end of a cell, or a little outside it. None for an infinity."""
        if not isinstance(end, Algebraic):
            return None if isinstance(end, Infinite) else fmpq(end)
        while _SLACK * (end.high - end.low) > (distance := abs(end.low - self.sample_point)):
            end.halve()
        if end > self.sample_point:
            return simplest_between(end.high, end.high + distance / _SLACK)
        return simplest_between(end.low - distance / _SLACK, end.low)
