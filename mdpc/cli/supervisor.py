"""Runs a command in a child process, so that the parent is always free to handle Ctrl-C.

flint, LLVM and SuperLU can keep Python from its signal handlers for minutes, and a job that the
system kills for its memory can neither say so nor remove its temporary files. The parent does both.
"""

import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from time import sleep

_GRACE_SECONDS = 0.5
_SECONDS_BETWEEN_CHECKS = 0.05
_CLEAR_LINE_AND_SHOW_CURSOR = "\r\x1b[2K\x1b[?25h"


def supervised(job: Callable[[], int]) -> int:
    """The job's exit code, in both processes. On Windows, which cannot fork, and under a profiler
    or debugger, which would watch the wrong process, the job runs in this one."""
    if sys.platform == "win32" or _is_traced():
        return job()
    stops = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]
    stops = [stop for stop in stops if signal.getsignal(stop) != signal.SIG_IGN]
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_BLOCK, stops)
    parent, (reports, reporting), (lifeline, held_end) = os.getpid(), os.pipe(), os.pipe()
    if child := os.fork():
        os.close(reporting)
        return _supervise(child, reports, stops)
    os.close(reports)
    os.close(held_end)
    _report_to(parent, reporting, lifeline)
    _handle(stops, _interrupt_once)
    return job()


def _report_to(parent: int, reporting: int, lifeline: int) -> None:
    from mdpc.base import files
    from mdpc.base.lifeline import end_with_parent

    def report(path: str) -> None:
        with suppress(OSError):
            os.write(reporting, f"{os.fsencode(path).hex()}\n".encode())

    files.watchers.append(report)
    end_with_parent(lifeline, lambda: _watch_memory_while_alive(parent))


def _is_traced() -> bool:
    if sys.version_info >= (3, 12) and any(map(sys.monitoring.get_tool, range(6))):
        return True
    return sys.getprofile() is not None or sys.gettrace() is not None


def _handle(stops: list[signal.Signals], handler: Callable[[int, object], None]) -> None:
    for stop in stops:
        signal.signal(stop, handler)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, stops)


def _supervise(child: int, reports: int, stops: list[signal.Signals]) -> int:
    received: list[int] = []

    def pass_on(stop: int, _: object) -> None:
        if not received:
            received.append(stop)
            os.kill(child, signal.SIGINT)
            signal.setitimer(signal.ITIMER_REAL, _GRACE_SECONDS)

    _handle([signal.SIGALRM], lambda *_: os.kill(child, signal.SIGKILL))
    _handle(stops, pass_on)
    # The child names each temporary path twice: before it is made, and once it is gone.
    leftovers: set[str] = set()
    with open(reports, "rb") as lines:
        for line in lines:
            leftovers ^= {os.fsdecode(bytes.fromhex(line.decode()))}
    for stop in (*stops, signal.SIGALRM):
        signal.signal(stop, signal.SIG_IGN)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if code >= 0 and not (received or leftovers):
        return code
    from mdpc.base import files
    from mdpc.cli.console import INCONCLUSIVE, tell

    for path in leftovers:
        files.remove(path)
    if code < 0 and sys.stderr.isatty():
        tell(_CLEAR_LINE_AND_SHOW_CURSOR, end="")
    if code < 0 and not received and -code != signal.SIGUSR1:
        message = f"error: the system stopped this job ({signal.strsignal(-code)})"
        # flint and LLVM abort when they are refused memory.
        is_memory = -code in (signal.SIGKILL, signal.SIGABRT)
        tell(message + ", most likely for want of memory" * is_memory)
    return 128 + received[0] if received else INCONCLUSIVE if code < 0 else code


def _watch_memory_while_alive(parent: int) -> None:
    from mdpc.base import limits
    from mdpc.base.diagnostics import LimitError
    from mdpc.cli.console import tell

    try:
        while os.getppid() == parent:
            sleep(_SECONDS_BETWEEN_CHECKS)
            with suppress(MemoryError):
                limits.check_memory_use()
    except LimitError as error:
        tell(error)
        # By this signal the parent knows that the reason has been given.
        signal.raise_signal(signal.SIGUSR1)


def _interrupt_once(stop: int, _: object) -> None:
    """A terminal signals both processes, and the second signal must not cut the clean-up short."""
    signal.signal(stop, lambda *_: None)
    raise KeyboardInterrupt
