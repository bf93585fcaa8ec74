"""A solution's results as mappings, keyed the way users name states and actions."""

import math
from collections.abc import Callable, ItemsView, Iterator, Mapping, ValuesView
from fractions import Fraction
from itertools import islice
from typing import Any, Self, TypeVar

import numpy as np

from mdpc.base import limits
from mdpc.base.numbers.numerals import brief, is_long
from mdpc.model.graph import entries_of_rows
from mdpc.model.model import Model
from mdpc.native.kernels import Array
from mdpc.solvers.vectors import Bounds, Vector

_T = TypeVar("_T")
_MOST_SHOWN = 12
_BATCH = 10_000


class ByState(Mapping[Any, _T]):
    """A key is a state's name, its index, or a tuple or mapping of its variables."""

    def __init__(self, model: Model, entry: Callable[[int], _T]) -> None:
        self._model, self._entry = model, entry

    def __getitem__(self, key: object) -> _T:
        return self._entry(self._locate(key))

    def __len__(self) -> int:
        states = self._model.states
        return len(states.order if states.horizon else states)

    def __iter__(self) -> Iterator[Any]:
        return (key for key, _ in self._places())

    def items(self) -> ItemsView[Any, _T]:
        return {key: self._entry(at) for key, at in self._places()}.items()

    def values(self) -> ValuesView[_T]:
        return dict(self.items()).values()

    def __repr__(self) -> str:
        entries = ((key, self._entry(at)) for key, at in islice(self._places(), _MOST_SHOWN))
        shown = [f"{key!r}: {brief(x) if is_long(x) else repr(x)}" for key, x in entries]
        if (rest := len(self) - _MOST_SHOWN) > 0:
            shown.append(f"… {rest:,} more")
        return f"{{{', '.join(shown)}}}"

    def at_all_steps(self) -> Self:
        """Of a time-expanded model: with the step as part of each state."""
        whole, model = object.__new__(type(self)), self._model
        vars(whole).update(vars(self), _model=model.replace(states=model.states.expanded))
        return whole

    def _locate(self, key: object) -> int:
        return self._model.states.locate(key)

    def _places(self) -> Iterator[tuple[object, int]]:
        states = self._model.states
        for first in range(0, len(states.order), _BATCH):
            positions = states.order[first : first + _BATCH]
            yield from zip(states.keys(positions), positions.tolist(), strict=True)


class ByChoice(ByState[_T]):
    """A key is a pair of a state and an action, which is given by its name or number."""

    def __len__(self) -> int:
        return int(np.diff(self._model.graph.first_choice)[self._model.states.order].sum())

    def _locate(self, key: object) -> int:
        if not isinstance(key, tuple) or len(key) < 2:
            raise KeyError(f"{key!r} is not a pair of a state and an action")
        state = key[0] if len(key) == 2 else key[:-1]
        return self._model.choice(super()._locate(state), key[-1])

    def _places(self) -> Iterator[tuple[object, int]]:
        for key, position in super()._places():
            for choice in self._model.graph.choices(position):
                yield (key, self._model.action(choice)), choice


class StateValues(ByState[Fraction | float]):
    def __init__(self, model: Model, vector: Vector) -> None:
        super().__init__(model, vector.item)
        self.vector = vector

    def bounds(self, *key: object) -> tuple[Fraction | float, Fraction | float]:
        """Two numbers that the true value lies between."""
        return bounds_at(self.vector, self._locate(key[0] if len(key) == 1 else key))

    def to_numpy(self) -> Array:
        """Floats by state index, NaN where a state cannot be reached."""
        states = self._model.states
        table = _blank(states.index_count)
        table[states.indices[states.order]] = self.vector.floats[states.order]
        return table


class ChoiceValues(ByChoice[Fraction | float], StateValues):
    def to_numpy(self) -> Array:
        """Floats by state index and action number, NaN where there is no such choice."""
        model = self._model
        table = _blank(model.states.index_count, len(model.actions))
        _, choices = entries_of_rows(model.graph.first_choice, model.states.order)
        rows = model.states.indices[model.graph.owners()[choices]]
        table[rows, model.action_of_choice[choices]] = self.vector.floats[choices]
        return table


def _blank(*shape: int) -> Array:
    advice = "look values up by state instead, or go through `.items()`"
    limits.check_table(8 * math.prod(shape), f"an array of shape {shape}", advice)
    return np.full(shape, np.nan)


def bounds_at(vector: Vector, at: int) -> tuple[Fraction | float, Fraction | float]:
    if isinstance(vector, Bounds):
        return float(vector.lower[at]), float(vector.upper[at])
    return vector.item(at), vector.item(at)
