"""What the two searches have in common: their results, and their interface."""

from typing import Any, NamedTuple, Protocol

from mdpc.base import limits
from mdpc.base.diagnostics import LimitError
from mdpc.explore.blocks import Block, cut
from mdpc.lang.ir.statements import Program
from mdpc.model.dynamics import Dynamics
from mdpc.native.kernels import Array

MOST_FAULTS = 1000
_ALWAYS_FITS = 50_000_000


class Code(NamedTuple):
    """A program's two menus, as blocks."""

    start: list[Block]
    step: list[Block]

    @classmethod
    def of(cls, program: Program) -> "Code":
        return cls(cut(program.start), cut(program.menu, program.terminal))


class Coded(NamedTuple):
    """A long vector of few distinct values: entry `i` is `values[codes[i]]`."""

    codes: Array
    values: list[Any]


class Explored(NamedTuple):
    """States are in breadth-first order. A state whose expansion fails is left without choices."""

    words: Array
    start: Dynamics
    dynamics: Dynamics
    actions: Coded


class Search(Protocol):
    """`faulty` lists the states that failed, by position, with -1 for the start."""

    faulty: list[int]

    @property
    def has_dormant(self) -> bool:
        """Whether a draw had an outcome that only other parameter values make possible."""

    def run(self, also: Array | None = None) -> int:
        """Expand all that the start reaches, or then all that these packed states do, and return
        the number of states so far."""

    def result(self) -> Explored: ...

    def first_offers(self, menu: list[Block], words: Array) -> tuple[Coded, list[int]]:
        """A menu's first action in each state, None if it has none, and the states that fail."""


def check_size(states: int, branches: int, size: int) -> None:
    """`size` is what the graph takes so far, in bytes. A solver may need as much again."""
    if states > limits.STATES:
        raise LimitError(f"the model has over {limits.STATES:,} states", limit="STATES")
    if branches > limits.BRANCHES:
        raise LimitError(f"the model has over {limits.BRANCHES:,} branches", limit="BRANCHES")
    if size > _ALWAYS_FITS:
        so_far = f"the model takes {size / 1e9:.3g} GB, with {states:,} states so far"
        limits.check_memory(2 * size, f"{so_far}, and solving it as much again")
