"""Intervals of the real line, with open or closed ends."""

from typing import NamedTuple

from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.numerals import show
from mdpc.base.numbers.reals import INFINITY, MINUS_INFINITY


class Interval(NamedTuple):
    low: Number = MINUS_INFINITY
    high: Number = INFINITY
    has_low: bool = False
    has_high: bool = False

    @classmethod
    def point(cls, value: Number) -> "Interval":
        return cls(value, value, True, True)

    @property
    def is_point(self) -> bool:
        return bool(self.has_low and self.has_high and self.low == self.high)

    def holds(self, value: Number) -> bool:
        above = value >= self.low if self.has_low else value > self.low
        return bool(above and (value <= self.high if self.has_high else value < self.high))

    def ends_apart(self) -> list["Interval"]:
        """Split it into its closed ends and its interior, from left to right."""
        if self.is_point:
            return [self]
        low, high = Interval.point(self.low), Interval.point(self.high)
        return [*[low] * self.has_low, Interval(self.low, self.high), *[high] * self.has_high]

    def to(self, last: "Interval") -> "Interval":
        return Interval(self.low, last.high, self.has_low, last.has_high)

    def __str__(self) -> str:
        left, right = "[" if self.has_low else "(", "]" if self.has_high else ")"
        return f"{left}{show(self.low)}, {show(self.high)}{right}"
