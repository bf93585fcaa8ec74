"""Progress reports from long jobs, which go to a listener such as the command's progress bar."""

from collections.abc import Callable
from contextvars import ContextVar
from time import monotonic

from mdpc.base import limits

Listener = Callable[[str, float | None], None]
listener: ContextVar[Listener | None] = ContextVar("progress", default=None)

_SECONDS_BETWEEN_CHECKS = 0.05
_last_check = monotonic()


def report(activity: str, fraction_done: float | None = None) -> None:
    """Pass a report to the listener, if any. Raises `LimitError` if memory has run short."""
    global _last_check
    if (now := monotonic()) > _last_check + _SECONDS_BETWEEN_CHECKS:
        _last_check = now
        limits.check_memory_use()
    if (listen := listener.get()) is not None:
        listen(activity, fraction_done)
