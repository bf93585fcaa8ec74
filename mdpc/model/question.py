"""What a PRISM property asks about the values of the start states."""

from typing import Literal, NamedTuple

from mdpc.base.numbers.derived import Number

Filter = Literal["min", "max", "sum", "avg", "forall", "exists", "count", "first", "state"]
OF_VERDICTS = ("forall", "exists", "count")


class Threshold(NamedTuple):
    """`order` is `<`, `<=`, `>=` or `>`."""

    order: str
    bound: Number


class Question(NamedTuple):
    """The filter makes one answer of the start states' values, or of whether each meets the
    threshold. `state` is for a model with one start state.

    A probability `is_endless` if it is that of a condition holding for ever. The model then ends an
    episode as soon as the best policy is sure of that, which other policies need not be.
    """

    text: str
    filter: Filter
    threshold: Threshold | None
    is_probability: bool
    is_endless: bool
