"""The interface of a state-space search, its result, and the numbering of its actions."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, Protocol

import numpy as np

from mdpc.base import limits
from mdpc.base.diagnostics import LimitError
from mdpc.explore.blocks import Block, basic_blocks
from mdpc.lang.ir.statements import Program
from mdpc.model.dynamics import Dynamics
from mdpc.model.graph import INDEX, offsets
from mdpc.native.kernels import Array, helper, kernel

MOST_FAULTS = 1000
_ALWAYS_FITS = 50_000_000
_state_budget: ContextVar[int | None] = ContextVar("state_budget", default=None)


class Code(NamedTuple):
    """The basic blocks that choose the start state, and those that make a step. `is_own` says that
    they are a program's as they stand, so that a search may compile its menu in another way."""

    start: list[Block]
    step: list[Block]
    is_own: bool = False

    @classmethod
    def of(cls, program: Program) -> "Code":
        return cls(basic_blocks(program.start), basic_blocks(program.menu, program.terminal), True)


class Coded(NamedTuple):
    """A dictionary-encoded vector: entry `i` is `values[codes[i]]`."""

    codes: Array
    values: list[Any]


class Explored(NamedTuple):
    """A search's result. `words` holds the packed states in breadth-first order, shape (states,
    words), and `actions` has an entry per choice. A state where the program fails has no choices.
    """

    words: Array
    start: Dynamics
    dynamics: Dynamics
    actions: Coded


class Search(Protocol):
    """A breadth-first search. `faulty` lists the positions where it failed; -1 is the start."""

    faulty: list[int]

    @property
    def has_dormant(self) -> bool:
        """Whether a draw had an outcome that only other parameter values make possible."""

    def run(self, also: Array | None = None) -> int:
        """Expand all states reachable from the start or, in later calls, from the packed states
        `also`. Returns the number of states so far."""

    def result(self) -> Explored: ...

    def first_offers(self, menu: list[Block], words: Array) -> tuple[Coded, list[int]]:
        """A menu's first action in each state, None if it has none, and the states that fail."""


@contextmanager
def giving_up_after(states: int | None) -> Iterator[None]:
    """Lower the limit on states for a search that is only an attempt, and in this thread only."""
    token = _state_budget.set(states)
    try:
        yield
    finally:
        _state_budget.reset(token)


def check_size(states: int, branches: int, size: int) -> None:
    """Raise LimitError if the graph is too large. `size` is its bytes; solving may double them."""
    if states > (most := min(limits.STATES, _state_budget.get() or limits.STATES)):
        raise LimitError(f"the model has over {most:,} states", limit="STATES")
    if branches > limits.BRANCHES:
        raise LimitError(f"the model has over {limits.BRANCHES:,} branches", limit="BRANCHES")
    if size > _ALWAYS_FITS:
        so_far = f"the model takes {size / 1e9:.3g} GB, with {states:,} states so far"
        limits.check_memory(2 * size, f"{so_far}, and solving it as much again")


def most_repeats(first_choice: Array, actions: Coded) -> tuple[Array, Array]:
    """The most times that one state offers each action, and which states offer any twice."""
    most, repeats = np.zeros(len(actions.values), INDEX), np.zeros(len(first_choice) - 1, bool)
    _count(first_choice, actions.codes, _blank_counters(actions), most, repeats)
    return most, repeats


def number_actions(first_choice: Array, actions: Coded, also: Collection[Any]) -> Coded:
    """Number the actions in sorted order, overwriting the given codes.

    The new values are pairs of an action and its repeat number within a state, so `go` and `go#2`
    differ. Actions in `also` get a number even if no state offers them.
    """
    most = dict(zip(actions.values, most_repeats(first_choice, actions)[0].tolist(), strict=True))
    counts = dict.fromkeys(also, 1) | {action: count for action, count in most.items() if count}
    ordered = sorted(counts)
    firsts = dict(zip(ordered, offsets([counts[x] for x in ordered]).tolist(), strict=False))
    first_number = np.array([firsts.get(action, 0) for action in actions.values], INDEX)
    _number(first_choice, actions.codes, _blank_counters(actions), first_number)
    pairs = [(x, earlier) for x in ordered for earlier in range(counts[x])]
    return Coded(actions.codes.astype(np.min_scalar_type(len(pairs))), pairs)


def _blank_counters(actions: Coded) -> Array:
    return np.full((len(actions.values), 2), -1, np.int64)


@helper
def _earlier(met: Array, code: int, state: int) -> int:
    """Count an offer, and return how often this state has offered the action before. `met[code]`
    holds the last state that offered it, and that count."""
    met[code, 1] = met[code, 1] + 1 if met[code, 0] == state else 0
    met[code, 0] = state
    return int(met[code, 1])


@kernel
def _count(first_choice: Array, codes: Array, met: Array, most: Array, repeats: Array) -> None:
    for state in range(len(repeats)):
        for choice in range(first_choice[state], first_choice[state + 1]):
            earlier = _earlier(met, codes[choice], state)
            if earlier:
                repeats[state] = True
            if earlier == most[codes[choice]]:
                most[codes[choice]] += 1


@kernel
def _number(first_choice: Array, codes: Array, met: Array, first_number: Array) -> None:
    for state in range(len(first_choice) - 1):
        for choice in range(first_choice[state], first_choice[state + 1]):
            codes[choice] = first_number[codes[choice]] + _earlier(met, codes[choice], state)
