"""How much memory this process may use. Past that, the system would kill it with no message."""

import mmap
import os
import sys
from contextlib import suppress
from functools import cache

from mdpc.base import limits
from mdpc.base.diagnostics import Diagnostic, LimitError

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
# The rest is for the system, and for what is taken between two checks.
_SHARE = 0.9


def check_need(size: int, *notes: str) -> None:
    """Refuse a job that needs so many bytes, if that is too many."""
    if size > (most := limits.MEMORY or int(_SHARE * _total())):
        message = f"this job needs more than the {most / 1e9:.3g} GB of memory that it may use"
        raise LimitError(Diagnostic(message, notes=notes), limit="MEMORY")


def check_table(size: int, what: str, *advice: str) -> None:
    """Before making a dense table of so many bytes, most of which may stand for nothing."""
    if size > limits.TABLE_BYTES:
        message = f"{what} would take {size:,} bytes, over the limit of {limits.TABLE_BYTES:,}"
        raise LimitError(Diagnostic(message, notes=advice), limit="TABLE_BYTES")
    check_need(size, *advice)


def check_use() -> None:
    """Only Linux has this file. It alone kills; other systems swap, or refuse an allocation."""
    with suppress(OSError), open("/proc/self/statm", "rb") as file:
        _, resident, shared = map(int, file.read().split()[:3])
        check_need((resident - shared) * mmap.PAGESIZE)


@cache
def _total() -> int:
    if sys.platform == "win32":
        return sys.maxsize
    sizes = [mmap.PAGESIZE * os.sysconf("SC_PHYS_PAGES")]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError), open(path, "rb") as file:
            sizes.append(int(file.read()))
    return min(sizes)
