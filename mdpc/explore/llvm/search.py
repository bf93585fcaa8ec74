"""Drives the native search, and replays states in Python for exact numbers."""

import signal
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from types import FrameType
from typing import Any

import numpy as np

from mdpc.base import limits, progress
from mdpc.base.diagnostics import LimitError
from mdpc.explore.blocks import Block
from mdpc.explore.llvm import arrays
from mdpc.explore.llvm import kernels as native
from mdpc.explore.llvm.emitter import NativeMachine
from mdpc.explore.llvm.memos import Memos
from mdpc.explore.llvm.menu import NativeMenu
from mdpc.explore.llvm.successors import FAULT
from mdpc.explore.python.search import Choice, Expander
from mdpc.explore.repeats import most_offers
from mdpc.explore.search import MOST_FAULTS, Code, Coded, Explored, check_size
from mdpc.lang.ir.statements import Program
from mdpc.native.kernels import Array


class NativeSearch:
    def __init__(self, program: Program, code: Code, with_dormant: bool = False) -> None:
        self._layout, self._overlap = program.layout, program.overlap
        self._expander, self._memos = Expander(program, code, with_dormant), Memos(with_dormant)
        layout, memos, mixes = self._layout, self._memos, program.overlap == "mix"
        self._start = NativeMenu(code.start, layout, memos, is_start=True, mixes=False)
        self._step = NativeMenu(code.step, layout, memos, is_start=False, mixes=mixes)
        self._states = arrays.no_states(self._layout.word_count)
        self.faulty: list[int] = []

    @property
    def has_dormant(self) -> bool:
        return self._memos.has_dormant

    def run(self, also: Array | None = None) -> int:
        step = self._step
        if also is None:
            self._expand(self._start)
        else:
            self._hold_states(int(self._states.size[0]) + len(also))
            arrays.add(self._states, also)
        first_new = step.expanded
        with closing(step):
            self._expand(step)
        if self._overlap == "refuse":
            first = step.rows.first_choice[first_new : step.expanded + 1]
            _, repeats = most_offers(first, Coded(step.rows.action, step.machine.actions.values))
            states = np.flatnonzero(repeats)[:MOST_FAULTS] + first_new
            self.faulty = sorted(self.faulty + states.tolist())
        return int(self._states.size[0])

    def _expand(self, menu: NativeMenu) -> None:
        while len(self.faulty) < MOST_FAULTS:
            with self._interruptible():
                status = menu.expand(self._states)
            position, choices, branches = arrays.filled(menu.rows)
            counts, count = menu.rows.counts, int(self._states.size[0])
            size = (8 * self._layout.word_count + 20) * count + 16 * choices + 12 * branches
            check_size(count, branches, size)
            progress.report(f"exploring: {position:,} states")
            if status == native.DONE:
                return
            if not menu.is_start and counts[native.OFFERED] > limits.CHOICES_PER_STATE:
                message = f"a state has over {limits.CHOICES_PER_STATE:,} choices"
                raise LimitError(message, limit="CHOICES_PER_STATE")
            if status == FAULT:
                self.faulty.append(-1 if menu.is_start else position)
                menu.skip_state()
            elif status == native.FULL_STATES:
                self._hold_states(int(counts[native.NEEDED_STATES]))
            else:
                menu.make_room(status)

    def _hold_states(self, count: int) -> None:
        if count > self._states.capacity:
            self._states = arrays.with_more_states(self._states, count, self._layout)
        if (needed := self._states.capacity + 1) > len(self._step.rows.first_choice):
            self._step.rows = arrays.with_room(self._step.rows, "states", needed)

    @contextmanager
    def _interruptible(self) -> Iterator[None]:
        """ctypes would swallow a KeyboardInterrupt raised as a callback begins, so hold it back."""

        def hold(number: int, frame: FrameType | None) -> None:
            try:
                handler(number, frame)
            except BaseException as interruption:
                self._memos.interruption = interruption

        handler: Any = signal.getsignal(signal.SIGINT)
        holds = callable(handler) and threading.current_thread() is threading.main_thread()
        if holds:
            signal.signal(signal.SIGINT, hold)
        try:
            yield
        finally:
            if holds and signal.getsignal(signal.SIGINT) is hold:
                signal.signal(signal.SIGINT, handler)
        if (interruption := self._memos.interruption) is not None:
            self._memos.interruption = None
            raise interruption

    def result(self) -> Explored:
        words = self._states.words
        arrays.resize(0, self._states.table)
        arrays.resize(int(self._states.size[0]), words)
        count = len(words)
        start = self._start.dynamics(1, count, partial(_replay, self._expander, None))
        dynamics = self._step.dynamics(count, count, partial(_replay, self._expander, words))
        actions = Coded(self._step.rows.action, self._step.machine.actions.values)
        return Explored(words, start, dynamics, actions)

    def first_offers(self, menu: list[Block], words: Array) -> tuple[Coded, list[int]]:
        machine = NativeMachine(menu, self._layout, self._memos)
        codes, frames = np.empty(len(words), np.int64), np.zeros((3, machine.width), np.int64)
        with self._interruptible():
            native.first_offers.compiled(machine.run, words, frames, codes)
        faulty = np.flatnonzero(codes == FAULT - 1)[:MOST_FAULTS].tolist()
        codes[codes < 0] = machine.actions(None)
        return Coded(codes, machine.actions.values), faulty


def _replay(expander: Expander, words: Array | None, position: int) -> list[Choice]:
    """The exact choices of a state or, with no `words`, of the start."""
    if words is None:
        return expander.start()
    return expander.choices(expander.program.layout.unpack(words[position : position + 1])[0])
