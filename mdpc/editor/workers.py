"""The processes in which the language server checks and solves.

A spec can ask for any amount of work, even in a constant, and flint and LLVM cannot be interrupted.
So a job that is no longer wanted is ended with its process. A job is a generator function, whose
results come back one by one, as pickles on the process's standard output.
"""

import asyncio
import os
import pickle
import sys
import threading
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress
from importlib import import_module
from queue import SimpleQueue
from time import process_time, sleep
from typing import IO, Literal, TypeVar

from mdpc.base.diagnostics import LimitError, MdpcError
from mdpc.base.limits import with_current_limits

_T = TypeVar("_T")
_Message = tuple[Literal["result", "done"], object]

_WORKERS = 3
# A job that is no longer wanted gets about as long to finish as a new process would take to start.
_GRACE_SECONDS = 0.4
# How much longer than its limit a job may last, if its own process cannot stop it.
_SPARE_SECONDS = 60
_SECONDS_BETWEEN_CHECKS = 0.02
_HEADER_BYTES = 8


class Stopped(LimitError):
    """The job ran out of time or memory."""


class WorkerPool:
    def __init__(self) -> None:
        # The process that worked last has most of what it needs loaded already.
        self._idle = asyncio.LifoQueue[asyncio.subprocess.Process]()
        self._processes: set[asyncio.subprocess.Process] = set()
        self._tasks: set[asyncio.Future[None]] = set()

    async def start(self) -> None:
        """Returns once the first process is ready."""
        await self._add_process()
        for _ in range(_WORKERS - 1):
            self._keep(asyncio.create_task(self._add_process()))

    async def run(
        self, job: Callable[[], Iterable[_T]], receive: Callable[[_T], object], seconds: float
    ) -> None:
        """Pass each of a job's results to `receive`, and raise any error of the job's.

        `seconds` limits its processor time. Cancelling this call soon ends the job.
        """
        process = await self._idle.get()
        loop = asyncio.get_running_loop()
        work = self._keep(loop.create_task(self._exchange(process, job, receive, seconds)))

        def stop() -> None:
            if not work.done():
                _kill(process)

        overdue = loop.call_later(seconds + _SPARE_SECONDS, stop)
        try:
            await asyncio.shield(work)
        finally:
            overdue.cancel()
            loop.call_later(_GRACE_SECONDS, stop)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        for process in list(self._processes):
            _kill(process)
            await process.communicate()

    def _keep(self, task: asyncio.Task[None]) -> asyncio.Task[None]:
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: task.cancelled() or task.exception())
        return task

    async def _add_process(self) -> None:
        # With -P, no module is imported from the editor's folder, which may be a stranger's.
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-c", f"from {__name__} import work; work()"),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        )
        self._processes.add(process)
        await _read(process)
        self._idle.put_nowait(process)

    async def _exchange(
        self,
        process: asyncio.subprocess.Process,
        job: Callable[[], Iterable[_T]],
        receive: Callable[..., object],
        seconds: float,
    ) -> None:
        assert process.stdin
        process.stdin.write(pickle.dumps((with_current_limits(job), seconds)))
        try:
            while (message := await _read(process))[0] == "result":
                receive(message[1])
        except asyncio.IncompleteReadError:
            await process.communicate()
            self._processes.discard(process)
            self._keep(asyncio.create_task(self._add_process()))
            raise Stopped("the job was stopped") from None
        self._idle.put_nowait(process)
        if isinstance(error := message[1], Exception):
            raise error


def _kill(process: asyncio.subprocess.Process) -> None:
    with suppress(ProcessLookupError):
        process.kill()


async def _read(process: asyncio.subprocess.Process) -> _Message:
    assert process.stdout
    size = int.from_bytes(await process.stdout.readexactly(_HEADER_BYTES))
    message: _Message = pickle.loads(await process.stdout.readexactly(size))
    return message


# In the worker's process


def work() -> None:
    """Run jobs until standard input closes, as it does if the server dies."""
    results = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a library's own output must not pass for a result
    import_module("mdpc.editor.symbols")
    jobs = SimpleQueue[tuple[Callable[[], Iterable[object]], float]]()
    timer = _Timer()

    def listen() -> None:
        try:
            while True:
                jobs.put(pickle.load(sys.stdin.buffer))
        finally:
            os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    _write(results, ("done", None))
    while True:
        job, seconds = jobs.get()
        failure: Exception | None = None
        timer.start(seconds)
        try:
            for result in job():
                _write(results, ("result", result))
        except MdpcError as error:
            failure = MdpcError(*error.diagnostics)
        except Exception:
            failure = RuntimeError(traceback.format_exc())
        timer.stop()
        _write(results, ("done", failure))


def _write(stream: IO[bytes], message: _Message) -> None:
    content = pickle.dumps(message)
    stream.write(len(content).to_bytes(_HEADER_BYTES) + content)
    stream.flush()


class _Timer:
    """Ends the process when a job has used up its processor time.

    Importing libraries and compiling kernels are free. They happen once, but if they counted, they
    would never get to finish.
    """

    def __init__(self) -> None:
        self._left, self._running, self._lock = 0.0, threading.Event(), threading.Lock()
        threading.Thread(target=self._watch, daemon=True).start()

    def start(self, seconds: float) -> None:
        with self._lock:
            self._left, self._since = seconds, process_time()
            self._running.set()

    def stop(self) -> None:
        with self._lock:
            self._running.clear()

    def _watch(self) -> None:
        while self._running.wait():
            sleep(_SECONDS_BETWEEN_CHECKS)
            with self._lock:
                before, self._since = self._since, process_time()
                self._left -= 0 if _is_loading() else self._since - before
                if self._left < 0 and self._running.is_set():
                    os._exit(0)


def _is_loading() -> bool:
    frame = sys._current_frames()[threading.main_thread().ident or 0]
    modules = (str(x.f_globals.get("__name__")) for x, _ in traceback.walk_stack(frame))
    return any(name.partition(".")[0] in ("importlib", "numba") for name in modules)
