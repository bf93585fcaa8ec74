"""Room on the stack for work that recurses over a deeply nested spec."""

import sys
from _thread import allocate_lock
from collections.abc import Iterator
from contextlib import contextmanager

from mdpc.base import limits
from mdpc.base.diagnostics import LimitError

_FRAMES_PER_LEVEL = 24


class _RecursionLimit:
    """All threads share Python's limit, so the last one to leave restores it."""

    def __init__(self) -> None:
        self._lock, self._users = allocate_lock(), 0
        self._original = self._raised = 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users or sys.getrecursionlimit() != self._raised:
                self._original = self._raised = sys.getrecursionlimit()
            self._raised = max(self._raised, 1000 + _FRAMES_PER_LEVEL * limits.NESTING)
            sys.setrecursionlimit(self._raised)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            # A limit that someone else has set in the meantime stays.
            if not self._users and sys.getrecursionlimit() == self._raised:
                sys.setrecursionlimit(self._original)


_RAISED_LIMIT = _RecursionLimit()


@contextmanager
def deep_recursion(name: str = "") -> Iterator[None]:
    """Raise the recursion limit for one block or, as a decorator, for one call.

    Work that overflows even so is refused with a `LimitError`, which gives the `name` of the file.
    """
    try:
        with _RAISED_LIMIT:
            yield
    except RecursionError:
        place = name and f"{name}: "
        raise LimitError(f"{place}an expression or a block is nested too deeply") from None
