"""Drives the native kernels from Python: grows their arrays, checks limits, and collects the
result."""

import math
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from functools import partial
from types import FrameType

import numpy as np

from mdpc.base import limits, progress
from mdpc.base.diagnostics import LimitError
from mdpc.base.numbers.numerals import EPSILON
from mdpc.explore.blocks import Block, basic_blocks
from mdpc.explore.interpreter import Choice, Expander, too_many_paths
from mdpc.explore.llvm import arrays
from mdpc.explore.llvm import kernels as native
from mdpc.explore.llvm.emitter import NativeMachine
from mdpc.explore.llvm.exact_numbers import ExactNumbers
from mdpc.explore.llvm.kernels import FAULT
from mdpc.explore.llvm.memos import Memos
from mdpc.explore.llvm.state_table import States
from mdpc.explore.llvm.tiered_compilation import TieredMachine
from mdpc.explore.search import MOST_FAULTS, Code, Coded, Explored, check_size, most_repeats
from mdpc.lang.ir.inlining import inline_numbers
from mdpc.lang.ir.statements import Program
from mdpc.model.dynamics import Dynamics
from mdpc.model.graph import INDEX, Graph
from mdpc.model.numbers import Rounded
from mdpc.model.states import Layout
from mdpc.native.kernels import Array
from mdpc.native.threads import run_parallel


class NativeMenu:
    """The compiled code of the start or of a step, with its graph and its scratch space."""

    def __init__(
        self, blocks: list[Block], layout: Layout, memos: Memos, *, is_start: bool, mixes: bool
    ) -> None:
        self.machine = TieredMachine(blocks, layout, memos)
        self._memos, self.is_start, self._mixes = memos, is_start, mixes
        self.rows = arrays.empty_graph()
        self._paths = arrays.empty_paths(256, 256, self.machine.width, clock=0)
        self._arrivals = arrays.empty_arrivals(1024, layout.word_count)
        self._due: list[Array] = []

    @property
    def expanded(self) -> int:
        return int(self.rows.counts[native.EXPANDED])

    def expand(self, states: States) -> int:
        """Run the kernel once, and return its status. Another core faults in its next pages."""
        rows = self.rows
        sizes, met = arrays.filled(rows), int(states.size[0])
        given = self.machine.run, self.is_start, self._mixes, states, rows
        calls: list[Callable[[], int | None]] = [
            partial(native.expand.compiled, *given, self._paths, self._arrivals),
            partial(arrays.make_resident, *self._due),
        ]
        # The start does not count, since it may have to compile the kernel.
        with nullcontext() if self.is_start else self.machine.running():
            status, _ = run_parallel(calls, sum(stretch.nbytes for stretch in self._due))
        assert status is not None
        self._due = arrays.next_to_fill(states, rows, met, sizes) if status == native.PAUSED else []
        return status

    def skip_state(self) -> None:
        """Leave the current state without choices."""
        self.rows.first_choice[self.expanded + 1] = self.rows.first_choice[self.expanded]
        self.rows.counts[native.EXPANDED] += 1

    def make_room(self, status: int) -> None:
        rows, paths, width = self.rows, self._paths, self.machine.width
        offered, clock = int(rows.counts[native.OFFERED]), int(paths.clock[0])
        match status:
            case native.FULL_CHOICES:
                needed = arrays.filled(rows).choices + offered + 1
                check_size(0, needed, 0)
                self.rows = arrays.with_room(rows, "choices", needed)
            case native.FULL_BRANCHES:
                self.rows = arrays.with_room(rows, "branches", 0)
            case native.FULL_OFFERS:
                check_size(offered, 0, 8 * width * offered)
                self._paths = arrays.empty_paths(offered * 9 // 8, len(paths.frames), width, clock)
            case native.FULL_PATHS:
                # A path that holds many locals counts as several.
                most = limits.OPEN_PATHS // (1 + width // 5)
                if len(paths.frames) > 2 * most:
                    raise LimitError(too_many_paths(most).diagnostic())
                count = 2 * len(paths.frames)
                self._paths = arrays.empty_paths(len(paths.offers), count, width, clock)
            case native.FULL_ARRIVALS:
                count, word_count = self._arrivals.words.shape
                check_size(0, count, 16 * (3 + word_count) * count)
                self._arrivals = arrays.empty_arrivals(2 * count, word_count)

    def dynamics(
        self, state_count: int, end: int, replay: Callable[[int], list[Choice]]
    ) -> Dynamics:
        """The finished graph, trimmed to size. `end` is the successor that ends the episode."""
        rows, memos = self.rows, self._memos
        _, choice_count, branch_count = arrays.filled(rows)
        arrays.resize(branch_count, rows.successor, rows.probability)
        arrays.resize(choice_count, rows.action, rows.reward, rows.error)
        arrays.resize(choice_count + 1, rows.first_branch)
        arrays.resize(state_count + 1, rows.first_choice)
        rows.first_choice[self.expanded :] = choice_count
        np.minimum(rows.successor, INDEX(end), out=rows.successor)
        errors = rows.error if rows.counts[native.HAS_ERRORS] else None
        degree = self.machine.degree
        with np.errstate(over="ignore"):
            factor = np.power(memos.reward_denominator, degree) if degree < math.inf else degree
        graph = Graph(rows.first_choice, rows.first_branch, rows.successor)
        return ExactNumbers(
            graph, arrays.denominators(rows, choice_count), factor, replay
        ).dynamics(
            Rounded(rows.probability, EPSILON * int(rows.counts[native.MOST_ROUNDINGS])),
            Rounded(rows.reward, EPSILON * native.USUAL_ROUNDINGS, errors),
            memos.is_rational,
        )


class NativeSearch:
    """The `Search` that native code runs."""

    def __init__(self, program: Program, code: Code, with_dormant: bool = False) -> None:
        self._layout, self._overlap = program.layout, program.overlap
        self._expander, self._memos = Expander(program, code, with_dormant), Memos(with_dormant)
        layout, memos, mixes = self._layout, self._memos, program.overlap == "mix"
        self._start = NativeMenu(code.start, layout, memos, is_start=True, mixes=False)
        step = code.step
        if code.is_own and program.overlap == "refuse":
            step = basic_blocks(inline_numbers(program.menu), program.terminal)
        self._step = NativeMenu(step, layout, memos, is_start=False, mixes=mixes)
        self._states = arrays.empty_states(self._layout.word_count)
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
        with closing(step.machine):
            self._expand(step)
        if self._overlap == "refuse":
            first = step.rows.first_choice[first_new : step.expanded + 1]
            _, repeats = most_repeats(first, Coded(step.rows.action, step.machine.actions.values))
            states = np.flatnonzero(repeats)[:MOST_FAULTS] + first_new
            self.faulty = sorted(self.faulty + states.tolist())
        return int(self._states.size[0])

    def _expand(self, menu: NativeMenu) -> None:
        while len(self.faulty) < MOST_FAULTS:
            with interruptible(self._memos):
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
        with interruptible(self._memos):
            native.first_offers.compiled(machine.run, words, frames, codes)
        faulty = np.flatnonzero(codes == FAULT - 1)[:MOST_FAULTS].tolist()
        codes[codes < 0] = machine.actions(None)
        return Coded(codes, machine.actions.values), faulty


@contextmanager
def interruptible(memos: Memos) -> Iterator[None]:
    """Defer KeyboardInterrupt, which ctypes would swallow if it were raised as a callback
    begins."""

    def hold(number: int, frame: FrameType | None) -> None:
        try:
            if callable(handler):
                handler(number, frame)
        except BaseException as interruption:
            memos.interruption = interruption

    handler = signal.getsignal(signal.SIGINT)
    holds = callable(handler) and threading.current_thread() is threading.main_thread()
    if holds:
        signal.signal(signal.SIGINT, hold)
    try:
        yield
    finally:
        if holds and signal.getsignal(signal.SIGINT) is hold:
            signal.signal(signal.SIGINT, handler)
    if (interruption := memos.interruption) is not None:
        memos.interruption = None
        raise interruption


def _replay(expander: Expander, words: Array | None, position: int) -> list[Choice]:
    """The exact choices of a state or, with no `words`, of the start."""
    if words is None:
        return expander.start()
    return expander.choices(expander.program.layout.unpack(words[position : position + 1])[0])
