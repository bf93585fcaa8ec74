"""What one point of a line leaves for the next: the explored graph, and a guess at the values."""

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
_MOST_GAIN = 300

Span = tuple[int, int]
Known = list[tuple[Fraction, Array]]


class OneGraph:
    """For a line along which only the objective changes."""

    def __init__(self, model: Model) -> None:
        self._constant = Interpolation([0], [model])

    def model_at(self, value: Fraction, objective: Objective) -> Model:
        return self._constant.at(0, objective)


class Graphs:
    """Interpolates within the widest span of anchors over which the graph stays the same. It
    changes where a probability reaches 0, which is usually at an end of the line."""

    def __init__(
        self, anchors: Sequence[Fraction], degree: int, explore: Callable[[Fraction], Model]
    ) -> None:
        self._anchors, self._degree, self._explore = anchors, degree, explore
        self._uneven: set[Span] = set()
        self._in_hand: tuple[Span, Interpolation] | None = None

    def model_at(self, value: Fraction, objective: Objective) -> Model | None:
        """None where the point has to be explored."""
        for span in self._spans_around(value):
            if span not in self._uneven and (found := self._over(span)) is not None:
                with suppress(Cancelled):
                    return found.at(from_python(value), objective)
                break
        return None

    def _spans_around(self, value: Fraction) -> Iterator[Span]:
        anchors, fewest = self._anchors, 2 * (self._degree + 1)
        low, high, is_whole = 0, len(anchors) - 1, True
        while high - low + 1 >= fewest and anchors[low] <= value <= anchors[high]:
            yield low, high
            middle = (low + high) // 2
            if is_whole:
                low, high, is_whole = low + 1, high - 1, False
            else:
                low, high = (low, middle) if value <= anchors[middle] else (middle, high)

    def _over(self, span: Span) -> Interpolation | None:
        if self._in_hand is None or self._in_hand[0] != span:
            nodes = self._nodes(*(self._anchors[end] for end in span))
            models: list[Model] = []
            with suppress(MdpcError):
                for model in map(self._explore, nodes):
                    if models and not have_same_graph(models[0], model):
                        break
                    models.append(model)
            if len(models) < len(nodes):
                self._uneven.add(span)
                return None
            self._in_hand = span, Interpolation(list(map(from_python, nodes)), models)
        return self._in_hand[1]

    def _nodes(self, low: Fraction, high: Fraction) -> list[Fraction]:
        """Near Chebyshev's, which keep the weights small."""
        shares = [(1 - cos(pi * nth / self._degree)) / 2 for nth in range(self._degree + 1)]
        return [low + (high - low) * Fraction(round(64 * share), 64) for share in shares]


class Guesses:
    """Extrapolates the last few solutions. A solver proves its answer whatever the guess."""

    def __init__(self) -> None:
        self._words: Array | None = None
        self._known: deque[tuple[Fraction | None, Array]] = deque(maxlen=_REMEMBERED)

    def learn(self, value: Fraction | None, solution: Solution) -> None:
        if not self._fits(solution.model):
            self._known.clear()
        floats = solution.values.floats
        if np.isfinite(floats).all() and (value is None or value not in dict(self._known)):
            self._words = solution.model.states.words
            self._known.append((value, floats))

    def guess(self, value: Fraction | None, model: Model) -> Array | None:
        if not (self._known and self._fits(model)):
            return None
        known = [(at, floats) for at, floats in self._known if at is not None]
        if value is None or not known:
            return self._known[-1][1]
        guesses = (_extrapolated(known[-count:], value) for count in range(_order(known), 0, -1))
        return next(guess for guess in guesses if guess is not None)

    def _fits(self, model: Model) -> bool:
        words = model.states.words
        return self._words is not None and (
            words is self._words or np.array_equal(words, self._words)
        )


def _order(known: Known) -> int:
    """How many solutions to use: as many as would have best foretold the last. Smooth values allow
    many, and a policy that keeps changing only two or three."""
    stride = 1 + len(known[0][1]) // _SAMPLED_STATES
    *before, (at, last) = ((at, floats[::stride]) for at, floats in known)
    guesses = [_extrapolated(before[-count:], at) for count in range(1, len(known))]
    errors = [np.inf if guess is None else np.abs(guess - last).sum() for guess in guesses]
    best = 1 + int(np.argmin(errors)) if errors else 0
    return best + 1 if best == len(errors) else best


def _extrapolated(known: Known, value: Fraction) -> Array | None:
    nodes, rows = zip(*known, strict=True)
    exact = lagrange_weights(list(map(from_python, nodes)), from_python(value))
    weights = np.array(list(map(to_float, exact)))
    return combined(weights, np.array(rows)) if np.abs(weights).sum() <= _MOST_GAIN else None
