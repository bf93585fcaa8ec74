"""Ends a child process when its parent dies, even by `kill -9`, which the parent cannot pass on."""

import os
import signal
import sys
from _thread import start_new_thread
from collections.abc import Callable

from mdpc.base import files


def end_with_parent(lifeline: int, wait_for_parent: Callable[[], object]) -> None:
    """Call in the child. `lifeline` is the reading end of a pipe that only the parent holds open.

    A thread waits for the parent's end, removes the temporary files and kills this process. But no
    thread runs during a long call into flint or LLVM, so while there are no such files, Linux is
    asked to do the killing as soon as the pipe closes.
    """
    paths: set[str] = set()

    def track(path: str) -> None:
        paths.symmetric_difference_update([path])
        _kill_on_close(lifeline, not paths)

    def watch() -> None:
        wait_for_parent()
        for path in list(paths):
            files.remove(path)
        os.kill(os.getpid(), signal.SIGTERM if sys.platform == "win32" else signal.SIGKILL)

    files.watchers.append(track)
    _kill_on_close(lifeline, True)
    start_new_thread(watch, ())


def _kill_on_close(pipe: int, is_armed: bool) -> None:
    if sys.platform == "linux":
        import fcntl

        fcntl.fcntl(pipe, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(pipe, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(pipe, fcntl.F_SETFL, os.O_ASYNC if is_armed else 0)
