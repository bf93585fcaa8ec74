"""Further reward streams of a model, and the constraints on their expected totals."""

from typing import Literal, NamedTuple

from mdpc.base.diagnostics import Span
from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.numerals import show
from mdpc.base.numbers.parametric import current_value
from mdpc.model.numbers import Numbers

Order = Literal["<=", ">="]


class Measure(NamedTuple):
    """The mean `amount` that each choice adds, shape (choices,), in the sign that users see.

    It is discounted or averaged as the objective is, unless it has a `discount` of its own.
    """

    amount: Numbers
    discount: Number | None = None

    @property
    def is_rational(self) -> bool:
        own = [] if self.discount is None else [self.discount]
        return self.amount.is_rational and Numbers.of(own).is_rational


class Requirement(NamedTuple):
    """A bound on a measure's expected total from the start."""

    measure: str
    order: Order
    bound: Number
    span: Span | None = None

    @property
    def sign(self) -> int:
        """1 if more of the measure helps to meet this, and -1 if less does."""
        return 1 if self.order == ">=" else -1

    def __str__(self) -> str:
        return f"total({self.measure}) {self.order} {show(current_value(self.bound))}"
