"""The numbers in equations: some parameters stay symbols, and the others take their values."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.parametric import Parameter, Parametric, current_value
from mdpc.base.numbers.rational_functions import Formula


class Varying(NamedTuple):
    """A rational function of the symbols as a Formula, or any other function as sympy's."""

    form: Any


def coefficient(number: Number, names: Sequence[str]) -> Number | Varying:
    if not isinstance(number, Parametric):
        return number
    leaves: list[Number] = []
    number.replay(leaves.append, lambda *_: None)
    parameters = {leaf.name: leaf for leaf in leaves if isinstance(leaf, Parameter)}
    if parameters.keys().isdisjoint(names):
        return current_value(number)
    variables = dict(zip(names, Formula.variables(len(names)), strict=True))
    if (formula := number.formula(variables)) is None:
        return Varying(number.expression(names))
    formula = formula.simplest() if isinstance(formula, Formula) else formula
    return Varying(formula) if isinstance(formula, Formula) else formula
