"""The terminal: results on standard output; errors, warnings and progress on standard error."""

import os
import sys
import warnings
from collections.abc import Callable, Iterable
from time import monotonic
from typing import TYPE_CHECKING, TextIO

from mdpc.base import progress
from mdpc.base.diagnostics import (
    Fault,
    InfeasibleError,
    LimitError,
    MdpcError,
    OverLimit,
    SpecWarning,
    Undecided,
)

if TYPE_CHECKING:
    from rich.progress import Progress

DONE, FAILED, BAD_INPUT, INCONCLUSIVE = 0, 1, 2, 3
EXIT_CODE_OF_VERDICT = {"pass": DONE, "fail": FAILED, "inconclusive": INCONCLUSIVE}
_CLOSED_PIPE = 141
_QUIET_SECONDS = 1.0


class _ProgressBar:
    """Appears once work has gone on for a while, and leaves no trace."""

    def __init__(self) -> None:
        self._shown: Progress | None = None
        self._activity: str | None = None
        self._since = monotonic()

    def update(self, activity: str, fraction_done: float | None) -> None:
        if self._shown is None:
            if monotonic() - self._since < _QUIET_SECONDS:
                return
            from rich.console import Console
            from rich.progress import Progress

            console = Console(stderr=True)
            self._shown = Progress(console=console, transient=True, redirect_stdout=False)
            self._shown.start()
        if activity != self._activity:
            for task in self._shown.task_ids:
                self._shown.remove_task(task)
            self._activity = activity
            self._task = self._shown.add_task(activity.replace("[", "\\["), total=None)
        if fraction_done is not None:
            self._shown.update(self._task, total=1, completed=fraction_done)

    def clear(self) -> None:
        if self._shown is not None:
            self._shown.stop()
        self._shown, self._activity, self._since = None, None, monotonic()


_bar = _ProgressBar()


def write(result: str | Iterable[str]) -> None:
    for text in [result] if isinstance(result, str) else result:
        if sys.stdout.isatty():
            _bar.clear()
        sys.stdout.write(text)
    sys.stdout.flush()


def tell(message: object, end: str = "\n") -> None:
    """Print to standard error. If that fails, the result and the exit code are still given."""
    try:
        _bar.clear()
        print(message, end=end, file=sys.stderr, flush=True)
    except OSError:
        _discard(sys.stderr)


def _discard(stream: TextIO) -> None:
    """Send a broken stream to the null device, or flushing it at exit would fail noisily."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def exit_code_of(error: MdpcError) -> int:
    if isinstance(error, InfeasibleError):
        return FAILED
    return INCONCLUSIVE if isinstance(error, LimitError) else BAD_INPUT


def gravest(codes: Iterable[int]) -> int:
    """The exit code of a command that has several outcomes."""
    return min(codes, key=(BAD_INPUT, FAILED, INCONCLUSIVE, DONE).index)


def guarded(work: Callable[[], int]) -> int:
    """Run a command, and turn whatever stops it into a message and an exit code."""
    listening = progress.listener.set(_bar.update if sys.stderr.isatty() else None)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", SpecWarning)
            warnings.showwarning = _show_warning
            try:
                return work()
            finally:
                sys.stdout.flush()
    except MdpcError as error:
        tell(error)
        return exit_code_of(error)
    except Fault as fault:
        tell(fault.diagnostic())
        return INCONCLUSIVE if isinstance(fault, OverLimit | Undecided) else BAD_INPUT
    except MemoryError:
        tell("error: this job needs more memory than there is")
        return INCONCLUSIVE
    except RecursionError:
        tell("error: the input is nested too deeply")
        return INCONCLUSIVE
    except OSError as error:
        _discard(sys.stdout)
        if isinstance(error, BrokenPipeError):
            return _CLOSED_PIPE
        tell(f"error: {error.filename or 'the output'}: {error.strerror or error}")
        return BAD_INPUT
    finally:
        _bar.clear()
        progress.listener.reset(listening)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    text = str(message)
    tell(text if "warning: " in text or "note: " in text else f"warning: {text}")
