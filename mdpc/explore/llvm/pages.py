"""Advice to Linux about the pages of large arrays. It changes only time and memory, so it is not
given on other systems, and may be refused."""

import ctypes
import mmap
import sys
from functools import cache
from typing import Any

from mdpc.native.kernels import Array

_MADV_NOHUGEPAGE, _MADV_POPULATE_WRITE = 15, 23


def keep_small(array: Array) -> None:
    """For an array that is mostly never written. NumPy asks for pages of 2 MB, which one entry
    would make resident."""
    _advise(array, _MADV_NOHUGEPAGE)


def make_resident(*arrays: Array) -> None:
    """Do ahead of time what first writing to them would. Another thread may write meanwhile."""
    for array in arrays:
        _advise(array, _MADV_POPULATE_WRITE)


def _advise(array: Array, advice: int) -> None:
    skipped = -array.ctypes.data % mmap.PAGESIZE
    if sys.platform == "linux" and array.nbytes > skipped:
        _madvise()(array.ctypes.data + skipped, array.nbytes - skipped, advice)


@cache
def _madvise() -> Any:
    signature = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)
    return signature(("madvise", ctypes.CDLL(None)))
