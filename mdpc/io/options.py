"""Options that the importers share: the objective, the start distribution and sets of states."""

import warnings
from collections.abc import Mapping
from numbers import Integral

import numpy as np
from flint import fmpq

from mdpc.base import limits
from mdpc.base.diagnostics import Diagnostic, LimitError, OverLimit, SpecError, SpecWarning
from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.numerals import from_python, parse_decimal
from mdpc.io.floats import ImportedFloats, ProbabilityRows, epsilon_of, is_negative_residue
from mdpc.io.matrices import as_numbers
from mdpc.model.dynamics import Dynamics
from mdpc.model.graph import INDEX, Graph, offsets
from mdpc.model.model import Model
from mdpc.model.numbers import Numbers
from mdpc.model.objectives import AverageReward, Objective, objective_for
from mdpc.native.kernels import Array

_LONGEST_SETTING = 1000


def read_objective(
    discount: object, horizon: object, *, minimize: bool = False, average: bool = False
) -> Objective:
    if average:
        if discount is not None or horizon is not None:
            raise SpecError("average reward takes neither a discount nor a horizon")
        return AverageReward(minimize=minimize)
    if discount is None and horizon is None:
        hint = "give a discount from 0 to 1 (discount=0.99, or --discount 0.99), or a horizon"
        raise SpecError(Diagnostic("this model has no discount", notes=(hint,)))
    steps = None if horizon is None else _parse_number(horizon)
    if horizon is not None and (not isinstance(steps, int) or steps < 1):
        raise SpecError(f"the horizon must be a whole number from 1, not {horizon}")
    if steps is not None and steps > limits.HORIZON:
        raise LimitError(f"the horizon is over the limit of {limits.HORIZON:,}", limit="HORIZON")
    factor = 1 if discount is None else _parse_number(discount)
    if factor is None or not 0 <= factor <= 1:
        raise SpecError(f"the discount must be a number from 0 to 1, not {discount}")
    return objective_for(factor, steps, minimize=minimize)


def read_temperature(given: object) -> Number:
    if (weight := _parse_number(given)) is None or weight < 0:
        raise SpecError(f"the weight of entropy must be a number from 0 up, not {given}")
    return weight


def read_states(given: object, count: int, name: str) -> Array:
    """A mask of the states, [count], from a list of their numbers or from a mask."""
    marked = np.zeros(count, bool)
    listed = as_numbers(sorted(given) if isinstance(given, set | frozenset) else given, name)
    if listed.dtype == bool and listed.shape == (count,):
        return marked | listed
    if listed.size and (listed.dtype.kind not in "iu" or listed.min() < 0 or listed.max() >= count):
        raise SpecError(f"{name} must give states from 0 to {count - 1}, or a bool for each")
    marked[listed.astype(np.intp)] = True
    return marked


def read_start(given: object, is_terminal: Array) -> tuple[Dynamics, list[Diagnostic]]:
    """From a state, or a probability for each. By default, uniform over non-terminal states."""
    count = len(is_terminal)
    if given is None or isinstance(given, Integral):
        marked = ~is_terminal if given is None else read_states(given, count, "start")
        states = np.flatnonzero(marked if marked.any() else is_terminal)
        share = Numbers.of([fmpq(1, len(states))])
        return starting_in(states, share.take(np.zeros(len(states), np.uint8))), []
    if isinstance(given, Mapping):
        read_states(list(given), count, "start")
        given = [given.get(state, 0) for state in range(count)]
    weights = as_numbers(given, "start")
    weights = weights * ~is_negative_residue(weights, epsilon_of(weights.dtype))
    if weights.shape != (count,) or not ((weights >= 0) & (weights <= 2)).all():
        raise SpecError(f"start must be one state, or a probability for each of the {count:,}")
    states = np.flatnonzero(weights)
    row = ProbabilityRows.of(offsets([len(states)]), ImportedFloats.of(weights[states]))
    probability, notices = row.probabilities(lambda _: "the start")
    return starting_in(states, probability), notices


def starting_in(states: Array, probability: Numbers) -> Dynamics:
    """A start distribution, as the one choice of a state before the first."""
    graph = Graph(offsets([1]), offsets([len(states)]), states.astype(INDEX))
    return Dynamics(graph, probability, Numbers.of([0]))


def emit_warnings(model: Model, stacklevel: int = 3) -> Model:
    """Raise the model's notices as warnings, at the line that called the importer."""
    for warning in model.warnings:
        warnings.warn(SpecWarning(warning), stacklevel=stacklevel)
    return model


def _parse_number(given: object) -> Number | None:
    text = str(given).strip()
    try:
        if len(text) > _LONGEST_SETTING:
            return None
        return from_python(text) if "/" in text else parse_decimal(text)
    except (ValueError, ArithmeticError, OverLimit):
        return None
