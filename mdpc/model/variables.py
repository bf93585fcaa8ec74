"""State variables, and how their values pack into machine words."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mdpc.native.kernels import Array

WORD_BITS = 63
BOOL_LABELS = ("false", "true")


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
        is_labelled = self.labels is not None and self.low <= value <= self.high
        return self.labels[value] if self.labels and is_labelled else str(value)


class Slot(NamedTuple):
    """Where one scalar, or one element of an array, sits in a packed state."""

    variable: Variable
    word: int
    shift: int
    mask: int


class Layout:
    """The first variable takes the highest bits, so packed states sort in the order of their
    indices."""

    def __init__(self, variables: Sequence[Variable]) -> None:
        self.variables = tuple(variables)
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
        """Those of packed states."""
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
