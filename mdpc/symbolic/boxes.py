"""Several parameters: signs that hold on a whole box, and a probe next to one point."""

from collections.abc import Sequence
from typing import Any

from flint import fmpq

from mdpc.base import deadline
from mdpc.base.numbers.derived import Number, sign
from mdpc.base.numbers.intervals import Interval
from mdpc.base.numbers.rational_functions import Formula
from mdpc.base.numbers.reals import Infinite
from mdpc.symbolic.forms import over_rationals
from mdpc.symbolic.probes import Probe


def sign_inside(polynomial: Any, box: Sequence[Interval]) -> int | None:
    """A sign that it provably has throughout the inside of a box, or None.

    Each variable's interval is mapped onto the positive numbers, where coefficients of one sign
    leave no doubt.
    """
    mapped = over_rationals(polynomial)
    ring = mapped.context()
    for at, ((low, high, *_), degree) in enumerate(zip(box, polynomial.degrees(), strict=True)):
        if degree <= 0:
            continue
        deadline.check(len(mapped) * int(degree) ** 2)
        variables, x = list(ring.gens()), ring.gen(at)
        if isinstance(low, Infinite) and isinstance(high, Infinite):
            return None
        if isinstance(low, Infinite) or isinstance(high, Infinite):
            variables[at] = high - x if isinstance(low, Infinite) else low + x
            mapped = mapped.compose(*variables)
            continue
        variables[at] = low + (high - low) * x
        reflected = {
            (*powers[:at], degree - powers[at], *powers[at + 1 :]): coefficient
            for powers, coefficient in mapped.compose(*variables).terms()
        }
        variables[at] = x + 1
        mapped = ring.from_dict(reflected).compose(*variables)
    signs = set(map(sign, mapped.coeffs()))
    return signs.pop() if len(signs) == 1 else None


class Corner(Probe):
    """An infinitely small step from a point, each variable in its direction: 1, -1, or 0 to stay.

    Each variable's step is infinitely smaller than that of the one after it.
    """

    def __init__(self, point: Sequence[Number], directions: Sequence[int]) -> None:
        super().__init__()
        self._point, self._directions = tuple(map(fmpq, point)), directions

    @property
    def sample(self) -> tuple[fmpq, ...]:
        return self._point

    def variables(self) -> list[Number]:
        return list(map(self.number, Formula.variables(len(self._point))))

    def sign_of(self, polynomial: Any) -> int:
        rational = over_rationals(polynomial)
        if value := rational(*self._point):
            return sign(value)
        steps = zip(self._point, self._directions, rational.context().gens(), strict=True)
        near = rational.compose(*(at + direction * x for at, direction, x in steps))
        return 0 if near.is_zero() else sign(near.coeffs()[-1])
