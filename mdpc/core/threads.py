"""Spreads a kernel over the processor's cores. The parts are independent, so the result does not
depend on how many there are."""

import os
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import pairwise
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import Executor

_T = TypeVar("_T")

# Waking a thread costs about as much as this many steps of a simple loop.
_LEAST_WORK_PER_THREAD = 150_000
# More would only compete for memory.
_MOST_THREADS = 8


def in_parts(run: Callable[[int, int], _T], size: int, work: int) -> list[_T]:
    """Call `run(low, high)` on stretches that cover `range(size)`."""
    count = max(1, min(_thread_count(), work // _LEAST_WORK_PER_THREAD))
    bounds = [size * part // count for part in range(count + 1)]
    return together([partial(run, low, high) for low, high in pairwise(bounds)], work)


def together(calls: Sequence[Callable[[], _T]], work: int) -> list[_T]:
    if len(calls) == 1 or work < 2 * _LEAST_WORK_PER_THREAD:
        return [call() for call in calls]
    others = [_pool(os.getpid()).submit(call) for call in calls[1:]]
    return [calls[0](), *(other.result() for other in others)]


def shared_out(calls: Sequence[Callable[[], None]], works: Sequence[int]) -> None:
    """Each thread takes the largest call that is left. Once one fails, no other is begun."""
    waiting = [calls[at] for at in sorted(range(len(calls)), key=lambda at: -works[at])]
    turns = iter(waiting)

    def take_turns() -> None:
        try:
            for call in turns:
                call()
        finally:
            waiting.clear()

    together([take_turns] * min(_thread_count(), len(calls)), sum(works))


@cache
def _thread_count() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(usable or 1, _MOST_THREADS)


@cache
def _pool(process: int) -> "Executor":
    """One per process, since threads do not survive a fork."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(_MOST_THREADS, f"mdpc-{process}")
