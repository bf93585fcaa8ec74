"""Runs a command in a child process, so that something is always free to hear Ctrl-C.

flint, LLVM and SuperLU can keep Python from its signal handlers for minutes, and a job that the
system kills for its memory can neither say so nor tidy up. The parent does both for it.
"""

import os
import signal
import sys
from _thread import start_new_thread
from collections.abc import Callable
from contextlib import suppress
from time import sleep
from typing import NoReturn

from mdpc.base import files, limits
from mdpc.base.diagnostics import LimitError
from mdpc.cli.console import INCONCLUSIVE, tell

_SECONDS_TO_LEAVE = 0.5
_SECONDS_BETWEEN_CHECKS = 0.05
_CLEAR_LINE_AND_SHOW_CURSOR = "\r\x1b[2K\x1b[?25h"


def supervised(job: Callable[[], int]) -> int:
    """Only the child returns. Windows cannot fork, so there the job runs as it is."""
    if sys.platform == "win32":
        return job()
    stops = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]
    stops = [stop for stop in stops if signal.getsignal(stop) != signal.SIG_IGN]
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_BLOCK, stops)
    parent, (hearing, telling) = os.getpid(), os.pipe()
    if child := os.fork():
        os.close(telling)
        _supervise(child, hearing, stops)
    os.close(hearing)
    _report_to(parent, telling)
    _handle(stops, _interrupt_once)
    return job()


def _handle(stops: list[signal.Signals], handler: Callable[[int, object], None]) -> None:
    for stop in stops:
        signal.signal(stop, handler)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, stops)


def _supervise(child: int, hearing: int, stops: list[signal.Signals]) -> NoReturn:
    heard: list[int] = []

    def pass_on(stop: int, _: object) -> None:
        if not heard:
            heard.append(stop)
            os.kill(child, signal.SIGINT)
            signal.setitimer(signal.ITIMER_REAL, _SECONDS_TO_LEAVE)

    _handle([signal.SIGALRM], lambda *_: os.kill(child, signal.SIGKILL))
    _handle(stops, pass_on)
    leftovers = _paths_left_by(hearing)
    _handle([*stops, signal.SIGALRM], lambda *_: None)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    for path in leftovers:
        files.remove(path)
    if code < 0 and sys.stderr.isatty():
        tell(_CLEAR_LINE_AND_SHOW_CURSOR, end="")
    if code < 0 and not heard:
        tell(_why_killed(-code))
    os._exit(128 + heard[0] if heard else INCONCLUSIVE if code < 0 else code)


def _paths_left_by(hearing: int) -> set[str]:
    """Returns when the child has ended. It names a path when it makes it, and when it is gone."""
    paths: set[str] = set()
    with open(hearing, "rb") as lines:
        for line in lines:
            paths ^= {os.fsdecode(bytes.fromhex(line.decode()))}
    return paths


def _why_killed(stop: int) -> str:
    # flint and LLVM abort when they are refused memory.
    is_memory = stop in (signal.SIGKILL, signal.SIGABRT)
    message = f"error: the system stopped this job ({signal.strsignal(stop)})"
    return message + ", most likely for want of memory" * is_memory


def _report_to(parent: int, telling: int) -> None:
    paths: set[str] = set()

    def name(path: str) -> None:
        paths.symmetric_difference_update([path])
        with suppress(OSError):
            os.write(telling, f"{os.fsencode(path).hex()}\n".encode())

    def watch() -> None:
        try:
            while os.getppid() == parent:
                sleep(_SECONDS_BETWEEN_CHECKS)
                with suppress(MemoryError):
                    limits.check_memory_use()
        except LimitError as error:
            tell(error)
        for path in list(paths):
            files.remove(path)
        os._exit(INCONCLUSIVE)

    files.watchers.append(name)
    start_new_thread(watch, ())


def _interrupt_once(stop: int, _: object) -> None:
    """A terminal signals both processes, and the second signal must not cut the tidying short."""
    signal.signal(stop, lambda *_: None)
    raise KeyboardInterrupt
