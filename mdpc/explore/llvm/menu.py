"""A menu in the native search: its code, the graph that it has made, and its scratch space."""

import math
from collections.abc import Callable
from functools import partial
from threading import Thread
from time import thread_time

import numpy as np

from mdpc.base import limits
from mdpc.base.diagnostics import LimitError
from mdpc.base.numbers.numerals import EPSILON
from mdpc.explore.blocks import Block
from mdpc.explore.llvm import arrays, pages
from mdpc.explore.llvm import kernels as native
from mdpc.explore.llvm import successors as following
from mdpc.explore.llvm.emitter import NativeMachine
from mdpc.explore.llvm.memos import Memos
from mdpc.explore.llvm.rational_recovery import ExactNumbers
from mdpc.explore.llvm.state_table import States
from mdpc.explore.python.search import Choice, too_many_paths
from mdpc.explore.search import check_size
from mdpc.model.dynamics import Dynamics
from mdpc.model.graph import INDEX, Graph
from mdpc.model.numbers import Rounded
from mdpc.model.variables import Layout
from mdpc.native.kernels import Array
from mdpc.native.threads import run_parallel

# Characters of LLVM. Past this, optimising takes far longer, and cannot be interrupted.
_LARGEST_OPTIMISED = 1_500_000


def _patience(size: int) -> float:
    """How many times as long as it took to make, unoptimised code runs before it is optimised.

    That takes another core about three times as long, holds up any other use of LLVM, and saves
    about a quarter. Short code has little to lose.
    """
    return math.inf if size > _LARGEST_OPTIMISED else min(2 + size / 10_000, 12)


class NativeMenu:
    def __init__(
        self, blocks: list[Block], layout: Layout, memos: Memos, *, is_start: bool, mixes: bool
    ) -> None:
        began = thread_time()
        self.machine = NativeMachine(blocks, layout, memos, is_optimised=False)
        self._seconds_unoptimised = _patience(self.machine.size) * (thread_time() - began)
        self._optimiser = Thread(target=self.machine.optimise)
        self._memos, self.is_start, self._mixes = memos, is_start, mixes
        self.rows = arrays.no_rows()
        self._paths = arrays.no_paths(256, 256, self.machine.width, clock=0)
        self._arrivals = arrays.no_arrivals(1024, layout.word_count)
        self._due: list[Array] = []

    @property
    def expanded(self) -> int:
        return int(self.rows.counts[native.EXPANDED])

    def expand(self, states: States) -> int:
        """For a while. Another core meanwhile gets the memory ready that is about to be filled."""
        if self._seconds_unoptimised < 0:
            self._optimiser.start()
            self._seconds_unoptimised = math.inf
        rows, began = self.rows, thread_time()
        sizes, met = arrays.filled(rows), int(states.size[0])
        given = self.machine.run, self.is_start, self._mixes, states, rows
        calls: list[Callable[[], int | None]] = [
            partial(native.expand.compiled, *given, self._paths, self._arrivals),
            partial(pages.make_resident, *self._due),
        ]
        status, _ = run_parallel(calls, sum(stretch.nbytes for stretch in self._due))
        assert status is not None
        # The start does not count, since it may have had to compile the kernel.
        if not self.is_start:
            self._seconds_unoptimised -= thread_time() - began
        self._due = arrays.due_next(states, rows, met, sizes) if status == native.PAUSED else []
        return status

    def close(self) -> None:
        """Leave no thread behind. It may still be expanded later."""
        if self._optimiser.is_alive():
            self._optimiser.join()

    def skip_state(self) -> None:
        """Leave the state in hand without choices."""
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
                self._paths = arrays.no_paths(offered * 9 // 8, len(paths.frames), width, clock)
            case following.FULL_PATHS:
                # A path that holds many locals counts as several.
                most = limits.OPEN_PATHS // (1 + width // 5)
                if len(paths.frames) > 2 * most:
                    raise LimitError(too_many_paths(most).diagnostic())
                count = 2 * len(paths.frames)
                self._paths = arrays.no_paths(len(paths.offers), count, width, clock)
            case following.FULL_ARRIVALS:
                count, word_count = self._arrivals.words.shape
                check_size(0, count, 16 * (3 + word_count) * count)
                self._arrivals = arrays.no_arrivals(2 * count, word_count)

    def dynamics(
        self, state_count: int, end: int, replay: Callable[[int], list[Choice]]
    ) -> Dynamics:
        """Its arrays, cut to size. `end` is the successor that ends the episode."""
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
