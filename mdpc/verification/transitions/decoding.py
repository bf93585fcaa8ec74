"""Finds the state that an environment's observation stands for."""

from collections.abc import Callable, Hashable, Mapping
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from mdpc.base.diagnostics import Diagnostic, SpecError
from mdpc.model.model import Model
from mdpc.model.states import StateSpace
from mdpc.verification.transitions.log import UNKNOWN


class Decoder:
    """Reads an index, a one-hot vector, the variables' values as a sequence or mapping, or a name.

    With a horizon, each may carry the step, as mdpc's own environments give it.
    """

    def __init__(self, model: Model, space: Any, state_of: Callable[[Any], Any] | None) -> None:
        self._model, self._states, self._state_of = model, model.states, state_of
        self._known: dict[Hashable, int] = {}
        self._steps = 1 + (model.objective.horizon or 0)
        only = model.states.layout.variables[0]
        could_be_values = len(model.states.shape) == 1 and only.labels is None and only.low != 0
        if state_of is not None:
            self._reads_values: bool | None = None if could_be_values else False
        else:
            self._reads_values = could_be_values and getattr(space, "start", 0) == only.low
            if could_be_values and not self._reads_values:
                # Discrete(high + 1) holds the values themselves.
                self._reads_values = getattr(space, "n", None) == only.high + 1 != only.size

    def __call__(self, observation: Any) -> int:
        given = observation if self._state_of is None else self._state_of(observation)
        key = given if type(given) in (int, str) else _frozen(given)
        if key not in self._known:
            self._known[key] = self._locate(dict(given) if isinstance(given, Mapping) else key)
        return self._known[key]

    def _locate(self, key: Any) -> int:
        slots = len(self._states.shape)
        if isinstance(key, int | float) and not isinstance(key, bool):
            if not float(key).is_integer():
                return UNKNOWN
            if self._reads_values is None:
                name = self._states.layout.variables[0].name
                message = f"`state_of` gave {key}, which could be an index or a value of {name}"
                raise SpecError(
                    Diagnostic(message, notes=(f"for a value, give a tuple: ({key},)",))
                )
            return self._by_values((key,)) if self._reads_values else self._by_index(int(key))
        if isinstance(key, tuple):
            sizes = {self._count, self._count * self._steps} - {slots, slots + (self._steps > 1)}
            if len(key) in sizes and key.count(1) == 1 and key.count(0) == len(key) - 1:
                return self._by_index(key.index(1))
            if len(key) == slots + 1 and self._steps > 1:
                return self._by_values(key[1:])
            if len(key) == 1 and slots > 1:
                return self._locate(key[0])
        return self._by_values(key)

    def _by_index(self, index: int) -> int:
        is_inside = 0 <= index < self._count * self._steps
        return self._successors.get(index % self._count, UNKNOWN) if is_inside else UNKNOWN

    def _by_values(self, key: Any) -> int:
        for offset, states in ((0, self._states), (len(self._states), self._left)):
            if (position := states.position_of_key(key)) is not None:
                return offset + position
        return UNKNOWN

    @cached_property
    def _left(self) -> StateSpace:
        return StateSpace(self._states.layout, self._model.law.left)

    @cached_property
    def _count(self) -> int:
        return self._states.index_count + self._states.is_ranked * len(self._left)

    @cached_property
    def _successors(self) -> dict[int, int]:
        states = self._states
        left = np.arange(states.index_count, self._count)
        left = left if states.is_ranked else states.mixed_radix(self._left.words)
        return {index: at for at, index in enumerate([*states.indices.tolist(), *left.tolist()])}


def _frozen(value: Any) -> Any:
    """Plain Python values, with sequences as flat tuples."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return frozenset((name, _frozen(item)) for name, item in value.items())
    if isinstance(value, list | tuple):
        parts = (item if type(item) in (int, float) else _frozen(item) for item in value)
        return tuple(x for part in parts for x in (part if isinstance(part, tuple) else (part,)))
    if isinstance(value, Integral) and not isinstance(value, bool):
        return int(value)
    return value if isinstance(value, Hashable) else repr(value)
