"""Rational functions of the parameters, in lowest terms. They have no order."""

from typing import Any

from flint import fmpq, fmpz_mpoly_ctx, fmpz_poly

from mdpc.base import deadline
from mdpc.base.numbers.derived import Number


class Formula:
    """A quotient of two flint polynomials over the integers."""

    __slots__ = ("denominator", "numerator")

    def __init__(self, numerator: Any, denominator: Any) -> None:
        # The next multiplication may be of two formulas of this size.
        deadline.check((len(numerator) + len(denominator)) ** 2)
        if not denominator.is_one():
            common = numerator.gcd(denominator)
            if denominator.leading_coefficient() < 0:
                common = -common
            if not common.is_one():
                numerator, denominator = numerator / common, denominator / common
        self.numerator, self.denominator = numerator, denominator

    @classmethod
    def variables(cls, count: int) -> list["Formula"]:
        ring = fmpz_mpoly_ctx.get(("x", count))
        return [cls(variable, ring.constant(1)) for variable in ring.gens()]

    @classmethod
    def lone_variable(cls) -> "Formula":
        """The variable of univariate formulas, which are faster and have computable roots."""
        return cls(fmpz_poly([0, 1]), fmpz_poly([1]))

    @classmethod
    def whole(cls, polynomial: Any) -> "Formula":
        return cls(polynomial, polynomial**0)

    def __reduce__(self) -> tuple[object, ...]:
        """Flint's polynomials do not pickle, so they are stored by their coefficients."""
        parts = self.numerator, self.denominator
        if isinstance(self.numerator, fmpz_poly):
            return Formula._dense, tuple(part.coeffs() for part in parts)
        return Formula._sparse, (self.numerator.context().nvars(), *(x.to_dict() for x in parts))

    @classmethod
    def _dense(cls, *parts: list[int]) -> "Formula":
        return cls(*map(fmpz_poly, parts))

    @classmethod
    def _sparse(cls, count: int, *parts: dict[tuple[int, ...], int]) -> "Formula":
        return cls(*map(fmpz_mpoly_ctx.get(("x", count)).from_dict, parts))

    def simplest(self) -> "Formula | fmpq":
        """The formula, or its value if it is constant."""
        top, bottom = self.numerator, self.denominator
        if top.is_constant() and bottom.is_constant():
            return fmpq(top.leading_coefficient(), bottom.leading_coefficient())
        return self

    def __add__(self, other: Number) -> "Formula":
        top, bottom = other.numerator, other.denominator
        if self.denominator == bottom:
            return Formula(self.numerator + top, self.denominator)
        return Formula(self.numerator * bottom + top * self.denominator, self.denominator * bottom)

    def __mul__(self, other: Number) -> "Formula":
        return Formula(self.numerator * other.numerator, self.denominator * other.denominator)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> "Formula":
        negated = object.__new__(Formula)
        negated.numerator, negated.denominator = -self.numerator, self.denominator
        return negated

    def __sub__(self, other: Number) -> "Formula":
        return self.__add__(-other)

    def __rsub__(self, other: Number) -> "Formula":
        return (-self).__add__(other)

    def __truediv__(self, other: Number) -> "Formula":
        return Formula(self.numerator * other.denominator, self.denominator * other.numerator)

    def __rtruediv__(self, other: Number) -> "Formula":
        return (self**-1).__mul__(other)

    def __pow__(self, exponent: int) -> "Formula":
        if exponent < 0:
            return Formula(self.denominator**-exponent, self.numerator**-exponent)
        return Formula(self.numerator**exponent, self.denominator**exponent)

    def __bool__(self) -> bool:
        return not self.numerator.is_zero()

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Formula | fmpq | int)
            and bool(self.denominator == other.denominator)
            and bool(self.numerator == other.numerator)
        )

    def __hash__(self) -> int:
        return hash((str(self.numerator), str(self.denominator)))
