"""A model at any value of a parameter, from models explored at a few.

Where all its numbers are polynomials of degree d (see `degrees`), d + 1 explorations determine
them exactly, by Lagrange's formula. Only the rounding of that formula has to be accounted for.
"""

from collections.abc import Sequence
from functools import cached_property, partial
from math import prod

import numpy as np
from flint import fmpq

from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.numerals import EPSILON, to_float
from mdpc.model.dynamics import Dynamics
from mdpc.model.model import Model
from mdpc.model.numbers import Numbers, Rounded
from mdpc.model.objectives import Objective
from mdpc.native.kernels import Array

# Probabilities that have lost more digits than this, against explored ones, are explored too.
_MOST_LOSS = 200


class Cancelled(Exception):
    """Interpolation would lose digits that exploring keeps."""


def lagrange_weights(nodes: Sequence[Number], value: Number) -> list[Number]:
    return [
        prod(fmpq(value - other) / (node - other) for other in nodes if other != node)
        for node in nodes
    ]


def combined(weights: Array, rows: Array) -> Array:
    """`weights @ rows`, without the threads of BLAS, which would compete with other workers."""
    return np.asarray(np.einsum("i,ij->j", weights, rows))


def have_same_graph(first: Model, second: Model) -> bool:
    def parts(model: Model) -> list[Array]:
        return [model.states.words, model.action_of_choice, *model.graph, *model.start.graph]

    is_same = all(map(np.array_equal, parts(first), parts(second)))
    return is_same and first.actions == second.actions


class Interpolation:
    """`models` have the same graph, and were explored at the parameter values `nodes`.

    The models that it gives are for solving: their `law` knows only mean rewards.
    """

    def __init__(self, nodes: Sequence[Number], models: Sequence[Model]) -> None:
        self._nodes, self._first = nodes, models[0]
        self._dynamics = _Moving([model.dynamics for model in models])
        self._start = _Moving([model.start for model in models])
        finals = [model.final_reward for model in models if model.final_reward is not None]
        self._final = _Polynomials(finals) if finals else None

    def at(self, value: Number, objective: Objective) -> Model:
        """The value must lie between the nodes, unless there is only one."""
        weights, first = lagrange_weights(self._nodes, value), self._first
        dynamics, start = self._dynamics.at(weights), self._start.at(weights)
        final = None if self._final is None else self._final.rewards(weights)
        return first.replace(
            dynamics=dynamics, start=start, objective=objective, final_reward=final, origin=None
        )


class _Moving:
    def __init__(self, explored: Sequence[Dynamics]) -> None:
        self._graph = explored[0].graph
        self._probability = _Polynomials([each.probability for each in explored])
        self._reward = _Polynomials([each.reward for each in explored])

    def at(self, weights: list[Number]) -> Dynamics:
        return Dynamics(
            self._graph, self._probability.probabilities(weights), self._reward.rewards(weights)
        )


class _Polynomials:
    """A vector of polynomials, known by its values at the nodes."""

    def __init__(self, samples: Sequence[Numbers]) -> None:
        self._samples = samples

    def probabilities(self, weights: list[Number]) -> Numbers:
        if len(weights) == 1:
            return self._samples[0]
        floats = np.array([to_float(weight) for weight in weights])
        values = combined(floats, self._values)
        # Sums of positive terms keep their relative error; others magnify it.
        loss: float = 1.0
        if (floats < 0).any():
            with np.errstate(all="ignore"):
                loss = np.max(combined(np.abs(floats), self._values) / np.abs(values), initial=1)
        if not (loss < _MOST_LOSS and values.min(initial=1) > 1e-200):
            raise Cancelled
        return self._numbers(weights, Rounded(values, 1.01 * float(loss) * self._relative))

    def rewards(self, weights: list[Number]) -> Numbers:
        if len(weights) == 1:
            return self._samples[0]
        floats = np.array([to_float(weight) for weight in weights])
        with np.errstate(all="ignore"):
            values, errors = combined(floats, self._values), combined(np.abs(floats), self._errors)
        if (~(np.abs(values) > _MOST_LOSS * errors) & self._has_clear_sign).any():
            raise Cancelled
        return self._numbers(weights, Rounded(values, 0.0, errors))

    def _numbers(self, weights: list[Number], rounded: Rounded) -> Numbers:
        is_rational = all(sample.is_rational for sample in self._samples)
        return Numbers(len(rounded.values), partial(self._exact_at, weights), rounded, is_rational)

    def _exact_at(self, weights: list[Number], places: Array) -> Array:
        terms = [x.exact_at(places) * w for x, w in zip(self._samples, weights, strict=True)]
        return np.asarray(sum(terms[1:], terms[0]))

    @property
    def _rounding(self) -> float:
        """Of a weight, a product and a sum of products."""
        return (len(self._samples) + 3) * EPSILON

    @cached_property
    def _values(self) -> Array:
        return np.array([sample.rounded.values for sample in self._samples])

    @cached_property
    def _errors(self) -> Array:
        own = np.array([sample.rounded.errors() for sample in self._samples])
        return np.asarray(1.01 * (own + self._rounding * np.abs(self._values)))

    @cached_property
    def _relative(self) -> float:
        parts = [sample.rounded for sample in self._samples]
        own = max(float(np.max(x.errors() / x.values, initial=0)) for x in parts)
        return own + self._rounding

    @cached_property
    def _has_clear_sign(self) -> Array:
        return np.asarray((np.abs(self._values) > _MOST_LOSS * self._errors).any(axis=0))
