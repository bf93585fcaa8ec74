"""Spreads a kernel over the processor's cores. The parts are independent, so the result does not
depend on how many there are."""

import os
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import chain, pairwise
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import Executor

_T = TypeVar("_T")

# Waking a thread costs about as much as this many steps of a simple loop.
_LEAST_WORK_PER_THREAD = 150_000
_WORK_PER_CHUNK, _MOST_EXTRA_CHUNKS = 1_000_000, 7
# More would only compete for memory.
_MOST_THREADS = 8


def parallel_for(run: Callable[[int, int], _T], size: int, work: int) -> list[_T]:
    """Call `run(low, high)` on chunks of `range(size)`. `work` is the total of simple steps."""
    threads = max(1, min(_thread_count(), work // _LEAST_WORK_PER_THREAD))
    count = threads * (1 + min(work // threads // _WORK_PER_CHUNK, _MOST_EXTRA_CHUNKS))
    bounds = [size * part // count for part in range(count + 1)]
    return run_parallel([partial(run, low, high) for low, high in pairwise(bounds)], work)


def run_parallel(calls: Sequence[Callable[[], _T]], work: int) -> list[_T]:
    """Make the calls on several threads, if `work` steps are worth it, and return their results.

    The calling thread makes the first. The rest come from a shared queue, so that no thread waits
    for one that is descheduled. Once a call fails, no other is begun.
    """
    threads = min(_thread_count(), len(calls))
    if threads < 2 or work < 2 * _LEAST_WORK_PER_THREAD:
        return [call() for call in calls]
    first, *waiting = enumerate(calls)
    queue, results = iter(waiting), {}

    def drain(*own: tuple[int, Callable[[], _T]]) -> None:
        try:
            for at, call in chain(own, queue):
                results[at] = call()
        finally:
            waiting.clear()

    others = [_pool(os.getpid()).submit(drain) for _ in range(threads - 1)]
    drain(first)
    for other in others:
        if not other.cancel():
            other.result()
    return [results[at] for at in range(len(calls))]


@cache
def _thread_count() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(usable or 1, _MOST_THREADS)


@cache
def _pool(process: int) -> "Executor":
    """One per process, since threads do not survive a fork."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(_MOST_THREADS, f"mdpc-{process}")
