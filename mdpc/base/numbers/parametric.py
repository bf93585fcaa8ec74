"""Numbers that depend on parameters: a value at their current setting, and a formula on demand."""

from collections.abc import Container, Mapping
from functools import partial
from typing import Any

from flint import fmpq

from mdpc.base.numbers.derived import FIELD_OPERATIONS, Derived, Number, Operation, sign
from mdpc.base.numbers.rational_functions import Formula
from mdpc.base.numbers.reals import sympy_operation, to_sympy

_HIGHEST_POWER = 20_000


class Parametric(Derived):
    """A function of the parameters. It is ordered and compared by its current value."""

    __slots__ = ("value",)
    rank = 3
    value: Number

    @classmethod
    def apply(cls, operation: Operation, *operands: Number) -> "Parametric":
        result = Parametric()
        result.value = operation(*map(current_value, operands))
        result.operation, result.operands = operation, operands
        return result

    def sign(self) -> int:
        return sign(self.value)

    def formula(self, variables: Mapping[str, Formula] | None = None) -> Formula | fmpq | None:
        """The rational function that this is, or None if it is not one. Given `variables`, the
        parameters that are not among them take their values."""
        formula: Formula | fmpq | None = self.replay(
            partial(_leaf_formula, variables), _combine_formulas
        )
        return formula

    def expression(self, symbols: Container[str] | None = None) -> Any:
        """The same number for sympy, with all parameters as symbols, or only the given ones."""
        import sympy

        def leaf(number: Number) -> Any:
            if isinstance(number, Parameter) and (symbols is None or number.name in symbols):
                return sympy.Symbol(number.name)
            return to_sympy(current_value(number))

        return self.replay(leaf, sympy_operation)


class Parameter(Parametric):
    __slots__ = ("name", "variable")

    def __init__(self, name: str, value: Number, variable: Formula) -> None:
        self.name, self.value, self.variable = name, value, variable
        self.operation, self.operands = None, ()


def current_value(number: Number) -> Number:
    return number.value if isinstance(number, Parametric) else number


def is_always(number: Number, constant: int) -> bool | None:
    """Whether a number equals a constant at every setting; None if its formula cannot say."""
    if number != constant:
        return False
    if not isinstance(number, Parametric):
        return True
    formula = number.formula()
    return None if formula is None else formula == constant


def _leaf_formula(variables: Mapping[str, Formula] | None, number: Number) -> Formula | fmpq | None:
    if isinstance(number, Parameter) and (variables is None or number.name in variables):
        return number.variable if variables is None else variables[number.name]
    number = current_value(number)
    return None if isinstance(number, Derived) else fmpq(number)


def _combine_formulas(name: str, operands: list[Number]) -> Number:
    if any(operand is None for operand in operands):
        return None
    if name in FIELD_OPERATIONS:
        return FIELD_OPERATIONS[name](*operands)
    if name == "power" and isinstance(operands[1], fmpq) and operands[1].q == 1:
        return operands[0] ** int(operands[1]) if abs(operands[1]) <= _HIGHEST_POWER else None
    return None
