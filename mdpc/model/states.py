"""State variables, how they pack into machine words, and the names and numbers of states.

Solvers know a state by its *position*, the order in which the search met it. Users know it by its
name or its *index*, which depends only on the declarations.
"""

import math
import re
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from mdpc.base.diagnostics import suggest
from mdpc.base.numbers.numerals import brief
from mdpc.native.kernels import Array

WORD_BITS = 63
BOOL_LABELS = ("false", "true")

_ALWAYS_MIXED_RADIX = 2**24
_SPARSEST_MIXED_RADIX = 16
_MOST_SUGGESTED = 10_000
_TOP_LEVEL_COMMA = re.compile(r",(?![^\[]*\])")


class Variable(NamedTuple):
    """Integers from `low` to `high`. The variable that holds the named state has no name."""

    name: str
    low: int
    high: int
    labels: tuple[str, ...] | None = None
    length: int | None = None

    @property
    def size(self) -> int:
        return self.high - self.low + 1

    @property
    def pattern(self) -> str:
        """Its part of a state's name, for `str.format`."""
        text = "{}" if self.length is None else f"[{','.join(['{}'] * (self.length or 1))}]"
        name = self.name.replace("{", "{{").replace("}", "}}")
        return f"{name}={text}" if name else text

    def label(self, value: int) -> str:
        if not self.low <= value <= self.high:
            return brief(value)
        return self.labels[value] if self.labels else str(value)


class Slot(NamedTuple):
    """Where one scalar, or one element of an array, sits in a packed state."""

    variable: Variable
    word: int
    shift: int
    mask: int


class Layout:
    """How variables pack into int64 words. The first takes the highest bits, so packed states sort
    in the order of their indices. With `has_step`, that is the step of a time-expanded model."""

    def __init__(self, variables: Sequence[Variable], has_step: bool = False) -> None:
        self.variables, self.has_step = tuple(variables), has_step
        self.slots: list[Slot] = []
        word, free = 0, WORD_BITS
        for variable in variables:
            bits = (variable.size - 1).bit_length()
            for _ in range(variable.length or 1):
                if bits > free:
                    word, free = word + 1, WORD_BITS
                free -= bits
                self.slots.append(Slot(variable, word, free, (1 << bits) - 1))
        self.word_count = word + 1
        self._pattern = ",".join(variable.pattern for variable in self.variables)

    def pack(self, states: Sequence[Sequence[int]] | Array) -> Array:
        columns = np.array(states, np.int64).reshape(len(states), len(self.slots)).T
        words = np.zeros((len(states), self.word_count), np.int64)
        for slot, column in zip(self.slots, columns, strict=True):
            words[:, slot.word] |= (column - slot.variable.low) << slot.shift
        return words

    def columns(self, words: Array) -> list[Array]:
        """The values in each slot of packed states."""
        return [(words[:, s.word] >> s.shift & s.mask) + s.variable.low for s in self.slots]

    def unpack(self, words: Array) -> list[tuple[int, ...]]:
        return list(zip(*(column.tolist() for column in self.columns(words)), strict=True))

    def name(self, values: Sequence[int]) -> str:
        """`A`, `row=0,col=1`, `A,x=3` or `up=[true,false]`."""
        labels = (slot.variable.label(x) for slot, x in zip(self.slots, values, strict=False))
        return self._pattern.format(*labels)

    def names(self, words: Array) -> list[str]:
        """The names of packed states, shape (count, words)."""
        columns = (
            column.tolist() if variable.labels is None else map(variable.label, column.tolist())
            for (variable, *_), column in zip(self.slots, self.columns(words), strict=True)
        )
        return list(map(self._pattern.format, *columns))


def sort_keys(words: Array) -> Array:
    """One scalar for each packed state, which sorts and compares as the state does."""
    if words.shape[1] == 1:
        return words[:, 0]
    return np.ascontiguousarray(words, ">i8").view(f"S{8 * words.shape[1]}")[:, 0]


class StateSpace:
    """A model's states. `words` holds them packed, by position, shape (states, words).

    An index is the mixed-radix number of the variables' values. If that would be too sparse,
    `is_ranked` is set, and the index is the state's rank within `numbered`.
    """

    def __init__(self, layout: Layout, words: Array, numbered: Array | None = None) -> None:
        """`numbered` holds these states and those that other parameter values would reach."""
        self.layout, self.words = layout, words
        self.numbered = words if numbered is None else numbered
        self.shape = tuple(slot.variable.size for slot in layout.slots)
        most = max(_ALWAYS_MIXED_RADIX, _SPARSEST_MIXED_RADIX * len(self.numbered))
        self.is_ranked = math.prod(self.shape[layout.has_step :]) > most
        self.index_count = len(self.numbered) if self.is_ranked else math.prod(self.shape)

    @classmethod
    def counted(cls, count: int) -> "StateSpace":
        """States that have only a number."""
        layout = Layout([Variable("", 0, count - 1)])
        return cls(layout, np.arange(count, dtype=np.int64)[:, None] << layout.slots[0].shift)

    def __len__(self) -> int:
        return len(self.words)

    @property
    def horizon(self) -> int | None:
        """That of a time-expanded model (see `time_expansion`); None for any other."""
        layout = self.expanded.layout
        return layout.variables[0].high if layout.has_step else None

    @property
    def expanded(self) -> "StateSpace":
        """The states of all steps, where these are those of one."""
        return self

    @property
    def is_counted(self) -> bool:
        first = self.layout.variables[0]
        return not first.name and first.labels is None

    @cached_property
    def by_label(self) -> Mapping[str, int]:
        """Each name's number, if states have only a name. From a table, it may be any text."""
        first, *others = self.layout.variables
        labels = () if others or first.name else first.labels or ()
        return {label: number for number, label in enumerate(labels)}

    @cached_property
    def order(self) -> Array:
        """Positions by ascending index."""
        return np.lexsort(self.words.T[::-1])

    @cached_property
    def indices(self) -> Array:
        if self.is_ranked:
            both = np.concatenate([self.words, self.numbered])
            return np.unique(both, axis=0, return_inverse=True)[1].reshape(-1)[: len(self)]
        return self.mixed_radix(self.words)

    def mixed_radix(self, words: Array) -> Array:
        """The indices of any packed states, reachable or not. Valid only if not `is_ranked`."""
        indices = np.zeros(len(words), np.int64)
        for slot, column in zip(self.layout.slots, self.layout.columns(words), strict=True):
            indices = indices * slot.variable.size + (column - slot.variable.low)
        return indices

    def values(self, positions: Array | Sequence[int]) -> list[tuple[int, ...]]:
        return self.layout.unpack(self.words[positions])

    def names(self, positions: Array | Sequence[int]) -> list[str]:
        return self.layout.names(self.words[positions])

    def name(self, position: int) -> str:
        return self.names([position])[0]

    def keys(self, positions: Array | Sequence[int]) -> Sequence[str | int]:
        """What Python users call these states: names, or numbers where there are none."""
        return self.indices[positions].tolist() if self.is_counted else self.names(positions)

    def position_of(self, values: Sequence[int]) -> int | None:
        words = [0] * self.layout.word_count
        for slot, value in zip(self.layout.slots, values, strict=True):
            if not slot.variable.low <= value <= slot.variable.high:
                return None
            words[slot.word] |= (value - slot.variable.low) << slot.shift
        rank = bisect_left(self.order, words, key=lambda at: self.words[at].tolist())
        is_found = rank < len(self) and self.words[self.order[rank]].tolist() == words
        return int(self.order[rank]) if is_found else None

    def position_of_key(self, key: object) -> int | None:
        """Like `locate` for anything but an index, with None where there is no such state."""
        try:
            return self.position_of(self._read(key))
        except (KeyError, TypeError, ValueError, OverflowError):
            return None

    def locate(self, key: object) -> int:
        """The position of a state given by name, index, tuple of values or mapping of variables."""
        position: int | None
        if isinstance(key, Integral) and not isinstance(key, bool):
            position = self._position_of_index(int(key))
        else:
            position = self.position_of_key(key)
            if position is None and self.layout.has_step and isinstance(key, str):
                position = self.position_of_key(f"step=0,{key}")
        if position is None:
            near = suggest(str(key), self.names(self.order[:_MOST_SUGGESTED]))
            example = f"states are written like `{self.name(0)}`"
            raise KeyError(f"{key!r} is not a state of this model; {(*near, example)[0]}")
        return position

    def _position_of_index(self, index: int) -> int | None:
        only = self.layout.variables[0]
        if len(self.shape) == 1 and only.labels is None and (only.low or self.is_ranked):
            raise KeyError(
                f"{index} could be a state's index or a value of {only.name}; "
                f'write "{only.name}={index}" for the value'
            )
        rank = bisect_left(self.order, index, key=self.indices.__getitem__)
        is_found = rank < len(self) and self.indices[self.order[rank]] == index
        return int(self.order[rank]) if is_found else None

    def _read(self, key: Any) -> list[int]:
        variables = self.layout.variables
        if isinstance(key, str):
            if key in self.by_label:
                return [self.by_label[key]]
            pairs = [part.rpartition("=") for part in _TOP_LEVEL_COMMA.split("".join(key.split()))]
            key = {name: text for name, _, text in pairs}
            if len(key) != len(pairs):
                raise ValueError
        if isinstance(key, Mapping):
            if len(key) != len(variables):
                raise ValueError
            key = [key[variable.name] for variable in variables]
        scalars: list[str | float] = []
        for item in [key] if isinstance(key, bool) else key:
            if isinstance(item, str):
                scalars += item.strip("[]").split(",")
            else:
                scalars += np.ravel(np.array(item, object)).tolist()
        return [_value(s.variable, x) for s, x in zip(self.layout.slots, scalars, strict=True)]


def _value(variable: Variable, given: str | float) -> int:
    if isinstance(given, str) and variable.labels is not None:
        return variable.labels.index(given.lower() if variable.labels == BOOL_LABELS else given)
    if not isinstance(given, str) and given != int(given):
        raise ValueError
    return int(given)
