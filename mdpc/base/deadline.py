"""A limit on processor time, for work whose cost cannot be told in advance."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from time import thread_time

from mdpc.base.diagnostics import LimitError

# Multiplying two terms takes about this long, at best.
_SECONDS_PER_PRODUCT = 1e-8

_end: ContextVar[float | None] = ContextVar("deadline", default=None)


class OutOfTime(LimitError):
    """Caught where the deadline was set, which knows what advice to give."""


@contextmanager
def after(seconds: float) -> Iterator[None]:
    token = _end.set(thread_time() + seconds)
    try:
        yield
    finally:
        _end.reset(token)


def check(products_ahead: int = 0) -> None:
    """Raise `OutOfTime` if the time is up, or will be after so many products of polynomial terms,
    which flint makes in one call that cannot be interrupted."""
    end = _end.get()
    if end is not None and thread_time() + products_ahead * _SECONDS_PER_PRODUCT > end:
        raise OutOfTime("the time is up")
