"""Where many independent jobs run: in local processes, or on a Dask cluster."""

import logging
import signal
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import (
    BrokenExecutor,
    CancelledError,
    Executor,
    Future,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
)
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing import Pipe, active_children
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import ParamSpec, TypeVar

from mdpc.base.arguments import require, whole
from mdpc.base.diagnostics import Diagnostic, LimitError, SpecError, SpecWarning
from mdpc.base.lifeline import end_with_parent

_P = ParamSpec("_P")
_R = TypeVar("_R")

_MOST_WORKERS = 1024
_CONNECTING_SECONDS = 10


@contextmanager
def open_executor(
    job_count: int,
    executor: Executor | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Iterator[Executor | None]:
    """The caller's executor, a cluster's, or local processes. None stands for this process, which
    is all that one worker needs."""
    if sum(given is not None for given in (executor, workers, scheduler)) > 1:
        raise SpecError("give only one of an executor, a number of workers and a scheduler")
    if workers is not None:
        whole("the number of workers", workers, most=_MOST_WORKERS)
    if executor is not None or job_count == 0:
        yield executor
    elif scheduler is not None:
        with _cluster(scheduler) as remote:
            yield remote
    elif workers == 1 or job_count == 1:
        yield None
    else:
        from loky import cpu_count

        with LocalProcesses(min(workers or cpu_count(), job_count)) as local:
            yield local


class LocalProcesses(ThreadPoolExecutor):
    """Each thread hands its jobs to a process of its own, so one that is killed, as for want of
    memory, takes only its own job with it. No process outlives this one or an interruption."""

    def __init__(self, count: int) -> None:
        super().__init__(count)
        self._own = threading.local()
        self._pools: list[ProcessPoolExecutor] = []
        self._processes: set[BaseProcess] = set()
        self._starting = threading.Lock()
        self._lifelines: list[Connection] = []
        self._is_closed = False

    def submit(self, fn: Callable[_P, _R], /, *args: _P.args, **kwargs: _P.kwargs) -> Future[_R]:
        return super().submit(self._run_in_process, fn, *args, **kwargs)

    def _run_in_process(self, fn: Callable[_P, _R], /, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        from loky.backend import get_context

        try:
            with self._starting:
                if self._is_closed:
                    raise CancelledError
                if getattr(self._own, "pool", None) is None:
                    lifeline, held_end = Pipe(duplex=False)
                    self._lifelines += lifeline, held_end
                    # Unlike `spawn`, loky does not run the user's script again in each process.
                    self._own.pool = ProcessPoolExecutor(
                        1, get_context("loky"), _start_worker, (lifeline,)
                    )
                    self._pools.append(self._own.pool)
                others = set(active_children())
                future: Future[_R] = self._own.pool.submit(fn, *args, **kwargs)
                self._processes |= set(active_children()) - others
            return future.result()
        except BrokenExecutor:
            self._own.pool = None
            raise LimitError("the worker process died; it may have run out of memory") from None

    def __exit__(self, failure: object, *_: object) -> None:
        self.shutdown(wait=False, cancel_futures=True)
        with self._starting:
            self._is_closed = True
            for end in self._lifelines:
                end.close()
            # Outside Linux, a process that is busy in flint or LLVM would not notice.
            for process in self._processes if failure is not None else ():
                process.terminate()
        self.shutdown()
        for pool in self._pools:
            pool.shutdown()


def _start_worker(lifeline: Connection) -> None:
    def wait() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv()

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    end_with_parent(lifeline.fileno(), wait)


@contextmanager
def _cluster(address: str) -> Iterator[Executor]:
    require("distributed", "cluster", "a scheduler")
    from distributed import Client

    try:
        client = Client(address, timeout=_CONNECTING_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        advice = "start one with `dask scheduler`, and workers with `dask worker ADDRESS`"
        message = f"cannot reach a Dask scheduler at {address}: {error}"
        raise SpecError(Diagnostic(message, notes=(advice,))) from None
    with ExitStack() as stack:
        # Losing the scheduler is reported with the points that it fails, and needs no traceback.
        log = logging.getLogger("distributed.client")
        log.addFilter(_has_no_traceback)
        stack.callback(log.removeFilter, _has_no_traceback)
        stack.enter_context(client)
        if not client.nthreads():
            message = f"the scheduler has no workers yet; waiting for `dask worker {address}`"
            warnings.warn(SpecWarning(message), stacklevel=2)
        yield client.get_executor(pure=False)


def _has_no_traceback(record: logging.LogRecord) -> bool:
    return not record.exc_info
