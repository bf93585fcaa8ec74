"""Work that is reused along a line of a sweep: the explored model, and a warm start."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from math import cos, pi

import numpy as np

from mdpc.base.diagnostics import MdpcError
from mdpc.base.numbers.numerals import from_python, to_float
from mdpc.explore.interpolation import (
    Cancelled,
    Interpolation,
    combined,
    have_same_graph,
    lagrange_weights,
)
from mdpc.model.model import Model
from mdpc.model.objectives import Objective
from mdpc.native.kernels import Array
from mdpc.solvers.solution import Solution

_REMEMBERED, _SAMPLED_STATES = 8, 2_000
# An extrapolation that magnifies errors more than this is worse than one of lower order.
_MOST_AMPLIFICATION = 300

# The indices of two anchors.
Bracket = tuple[int, int]
Samples = list[tuple[Fraction, Array]]


class FixedModel:
    """For a line along which only the objective changes."""

    def __init__(self, model: Model) -> None:
        self._constant = Interpolation([0], [model])

    def model_at(self, value: Fraction, objective: Objective) -> Model:
        return self._constant.at(0, objective)


class ModelInterpolator:
    """Gives the model at a parameter's value by Lagrange interpolation, instead of exploring it.

    The model's numbers are polynomials of known degree in the parameter, so `degree + 1` explored
    models with the same graph determine them. The graph changes where a probability reaches 0,
    usually at an end of the line. So the whole line is tried, then its interior, then halves.
    """

    def __init__(
        self, anchors: Sequence[Fraction], degree: int, explore: Callable[[Fraction], Model]
    ) -> None:
        self._anchors, self._degree, self._explore = anchors, degree, explore
        self._graph_changes: set[Bracket] = set()
        self._current: tuple[Bracket, Interpolation] | None = None

    def model_at(self, value: Fraction, objective: Objective) -> Model | None:
        """None where the point has to be explored."""
        for bracket in self._brackets_around(value):
            if (
                bracket not in self._graph_changes
                and (found := self._interpolation(bracket)) is not None
            ):
                with suppress(Cancelled):
                    return found.at(from_python(value), objective)
                break
        return None

    def _brackets_around(self, value: Fraction) -> Iterator[Bracket]:
        anchors, fewest = self._anchors, 2 * (self._degree + 1)
        low, high, is_whole = 0, len(anchors) - 1, True
        while high - low + 1 >= fewest and anchors[low] <= value <= anchors[high]:
            yield low, high
            middle = (low + high) // 2
            if is_whole:
                low, high, is_whole = low + 1, high - 1, False
            else:
                low, high = (low, middle) if value <= anchors[middle] else (middle, high)

    def _interpolation(self, bracket: Bracket) -> Interpolation | None:
        if self._current is None or self._current[0] != bracket:
            nodes = self._nodes(*(self._anchors[end] for end in bracket))
            models: list[Model] = []
            with suppress(MdpcError):
                for model in map(self._explore, nodes):
                    if models and not have_same_graph(models[0], model):
                        break
                    models.append(model)
            if len(models) < len(nodes):
                self._graph_changes.add(bracket)
                return None
            self._current = bracket, Interpolation(list(map(from_python, nodes)), models)
        return self._current[1]

    def _nodes(self, low: Fraction, high: Fraction) -> list[Fraction]:
        """Short fractions near the Chebyshev nodes, which keep the Lagrange weights small."""
        shares = [(1 - cos(pi * nth / self._degree)) / 2 for nth in range(self._degree + 1)]
        return [low + (high - low) * Fraction(round(64 * share), 64) for share in shares]


class ValueExtrapolator:
    """Warm starts, by polynomial extrapolation of the last few solutions.

    A bad one costs only time, since the solver proves its answer from any start.
    """

    def __init__(self) -> None:
        self._words: Array | None = None
        self._known: deque[tuple[Fraction | None, Array]] = deque(maxlen=_REMEMBERED)

    def add(self, value: Fraction | None, solution: Solution) -> None:
        if not self._has_same_states(solution.model):
            self._known.clear()
        floats = solution.values.floats
        if np.isfinite(floats).all() and (value is None or value not in dict(self._known)):
            self._words = solution.model.states.words
            self._known.append((value, floats))

    def guess(self, value: Fraction | None, model: Model) -> Array | None:
        if not (self._known and self._has_same_states(model)):
            return None
        known = [(at, floats) for at, floats in self._known if at is not None]
        if value is None or not known:
            return self._known[-1][1]
        guesses = (_extrapolated(known[-count:], value) for count in range(_order(known), 0, -1))
        return next(guess for guess in guesses if guess is not None)

    def _has_same_states(self, model: Model) -> bool:
        words = model.states.words
        return self._words is not None and (
            words is self._words or np.array_equal(words, self._words)
        )


def _order(known: Samples) -> int:
    """How many solutions to use: as many as would have best predicted the last. Smooth values allow
    many, and a policy that keeps changing only two or three."""
    stride = 1 + len(known[0][1]) // _SAMPLED_STATES
    *before, (at, last) = ((at, floats[::stride]) for at, floats in known)
    guesses = [_extrapolated(before[-count:], at) for count in range(1, len(known))]
    errors = [np.inf if guess is None else np.abs(guess - last).sum() for guess in guesses]
    best = 1 + int(np.argmin(errors)) if errors else 0
    return best + 1 if best == len(errors) else best


def _extrapolated(known: Samples, value: Fraction) -> Array | None:
    nodes, rows = zip(*known, strict=True)
    exact = lagrange_weights(list(map(from_python, nodes)), from_python(value))
    weights = np.array(list(map(to_float, exact)))
    return (
        combined(weights, np.array(rows)) if np.abs(weights).sum() <= _MOST_AMPLIFICATION else None
    )
