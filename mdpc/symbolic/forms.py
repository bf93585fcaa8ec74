"""Forms, which are formulas, rationals or infinities: their values, and their Bellman backup."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from flint import fmpq, fmpq_mpoly_ctx, fmpz_poly

from mdpc.base import deadline
from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.rational_functions import Formula
from mdpc.base.numbers.reals import INFINITY, MINUS_INFINITY, Infinite
from mdpc.model.dynamics import Dynamics
from mdpc.model.numbers import objects
from mdpc.native.kernels import Array
from mdpc.solvers.bellman_operator import Terms
from mdpc.symbolic.probes import form_of, forms_of


def over_rationals(polynomial: Any) -> Any:
    """A polynomial in several variables, able to take rational values."""
    return fmpq_mpoly_ctx.get(polynomial.context().names()).from_dict(polynomial.to_dict())


def value_at(form: Number, point: Sequence[Number]) -> Number:
    """Raises ZeroDivisionError at a pole."""
    if not isinstance(form, Formula):
        return form
    top, bottom = (
        (part if isinstance(part, fmpz_poly) else over_rationals(part))(*point)
        for part in (form.numerator, form.denominator)
    )
    return fmpq(top) / bottom


def terms_of(dynamics: Dynamics, discount: Number) -> Terms:
    probability, reward = forms_of(dynamics.probability.exact), forms_of(dynamics.reward.exact)
    return Terms(dynamics.graph, probability, reward, form_of(discount))


def terms_at(terms: Terms, point: Sequence[Number]) -> Terms:
    probability, reward = (objects(value_at(x, point) for x in part) for part in terms[1:3])
    return Terms(terms.graph, probability, reward, value_at(terms.discount, point))


class Backup(NamedTuple):
    """V and Q times their common denominator, which spares the backup all cancelling."""

    terms: Terms
    values: Array
    action_values: Array
    denominator: Number

    @classmethod
    def of(cls, terms: Terms, values: Array) -> "Backup":
        plus, minus = (np.array([x is end for x in values]) for end in (INFINITY, MINUS_INFINITY))
        common: Any = None
        bottoms: list[Any] = []
        for bottom in (x.denominator for x in values if isinstance(x, Formula)):
            if bottom not in bottoms:
                deadline.check()
                common = bottom if common is None else common * (bottom / bottom.gcd(common))
                bottoms.append(bottom)
        multiples = [common / bottom for bottom in bottoms]
        denominator = fmpq(1) if common is None else Formula.whole(common)

        def scale(x: Number) -> Number:
            if isinstance(x, Formula):
                return Formula.whole(x.numerator * multiples[bottoms.index(x.denominator)])
            return 0 if isinstance(x, Infinite) else x * denominator

        scaled = objects(map(scale, values))
        q = terms._replace(reward=objects(x * denominator for x in terms.reward)).backup(scaled)
        for marked, end in ((plus, INFINITY), (minus, MINUS_INFINITY)):
            scaled[marked], q[terms.graph.leads_to(marked)] = end, end
        return cls(terms, scaled, q, denominator)

    def action_value(self, choice: int) -> Number:
        scaled = self.action_values[choice]
        return scaled if isinstance(scaled, Infinite) else scaled / self.denominator

    def advantages(self) -> Array:
        """Q - V, times the denominator. Equal infinities differ by 0, and others by infinity."""
        return objects(map(shortfall, self.action_values, self.values[self.terms.graph.owners()]))


def shortfall(form: Number, other: Number) -> Number:
    if isinstance(form, Infinite):
        return 0 if form is other else form
    return -other if isinstance(other, Infinite) else form - other
