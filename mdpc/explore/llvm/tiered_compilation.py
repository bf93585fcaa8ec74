"""Runs unoptimised code at once, and optimises it on another thread if it runs for long."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Thread
from time import thread_time

from mdpc.explore.blocks import Block
from mdpc.explore.llvm.builder import compile_run
from mdpc.explore.llvm.emitter import NativeMachine
from mdpc.explore.llvm.memos import Memos
from mdpc.model.states import Layout

# Characters of LLVM. Past this, optimising takes far longer, and cannot be interrupted.
_LARGEST_OPTIMISED = 1_500_000


def _optimisation_delay(size: int) -> float:
    """How long unoptimised code runs before it is optimised, in multiples of its compile time.

    Optimising takes another core about three times as long, blocks any other use of LLVM, and saves
    about a quarter of the run time.
    """
    return math.inf if size > _LARGEST_OPTIMISED else min(2 + size / 10_000, 12)


class TieredMachine(NativeMachine):
    """Its `run` may be replaced at any time, until `close`."""

    def __init__(
        self, blocks: list[Block], layout: Layout, memos: Memos, *, is_hoisted: bool = False
    ) -> None:
        began = thread_time()
        super().__init__(blocks, layout, memos, is_optimised=False, is_hoisted=is_hoisted)
        self._seconds_left = _optimisation_delay(len(self.text)) * (thread_time() - began)
        self._optimiser = Thread(target=self._optimise)

    def _optimise(self) -> None:
        self.run = compile_run(self.text, is_optimised=True)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Counts this thread's time as spent in `run`."""
        if self._seconds_left < 0:
            self._optimiser.start()
            self._seconds_left = math.inf
        began = thread_time()
        yield
        self._seconds_left -= thread_time() - began

    def close(self) -> None:
        """Wait for the optimiser's thread. `run` may still be called afterwards."""
        if self._optimiser.is_alive():
            self._optimiser.join()
