"""Kernels: loops that run as plain Python on small inputs, and as native code on large ones.

A kernel is written in numba's subset of Python, takes positional arguments only and allocates
nothing. None uses `fastmath`, which would void the proofs about rounding.
"""

from collections.abc import Callable
from functools import cached_property
from time import perf_counter
from typing import Any, ClassVar, Generic, ParamSpec, TypeAlias, TypeVar

import numpy as np

from mdpc.base import cache

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]

_P = ParamSpec("_P")
_R = TypeVar("_R")

_LARGEST_INTERPRETED = 8_000
# Seconds of interpreting, by all kernels and by this one, after which its native code pays.
_WORTH_COMPILING, _WORTH_LINKING = (0.25, 0.02), (0.04, 0.003)
unregistered_helpers: list[Callable[..., object]] = []


class Kernel(Generic[_P, _R]):
    """A function that is interpreted until an argument is large or it has taken too long."""

    # Set by `mdpc.precompile`, so that what is compiled does not depend on timing.
    is_always_compiled: ClassVar[bool] = False
    _total_seconds: ClassVar[float] = 0.0

    def __init__(self, function: Callable[_P, _R]) -> None:
        self.interpreted = function
        self._seconds = 0.0

    def __call__(self, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        if (
            "compiled" in vars(self)
            or self.is_always_compiled
            or self._is_worth_compiling()
            or _largest_size(args) > _LARGEST_INTERPRETED
        ):
            return self.compiled(*args, **kwargs)
        began = perf_counter()
        with np.errstate(all="ignore"):
            result = self.interpreted(*args, **kwargs)
        spent = perf_counter() - began
        self._seconds += spent
        Kernel._total_seconds += spent
        return result

    def _is_worth_compiling(self) -> bool:
        def is_past(total: float, own: float) -> bool:
            return Kernel._total_seconds > total and self._seconds > own

        return is_past(*_WORTH_LINKING) and (
            is_past(*_WORTH_COMPILING) or cache.has_kind(self.interpreted.__name__)
        )

    @cached_property
    def compiled(self) -> Callable[_P, _R]:
        """The fastest form that this machine can run."""
        from mdpc.native.toolchain import fastest_form

        return fastest_form(self.interpreted)


def kernel(function: Callable[_P, _R]) -> Kernel[_P, _R]:
    return Kernel(function)


def helper(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Mark a function that kernels call. It is inlined into them."""
    unregistered_helpers.append(function)
    return function


def native_available() -> bool:
    """Whether native code can run here. If not, the user is told why, once."""
    from mdpc.native.toolchain import numba_version

    return numba_version() is not None


def _largest_size(value: object) -> int:
    if isinstance(value, tuple):
        return max(map(_largest_size, value), default=0)
    return value.size if isinstance(value, np.ndarray) else 0


def prefetch(vector: Array, index: int) -> None:
    """Ask the processor to start loading an entry, which may lie outside the vector.

    Only native code does so; see `toolchain`.
    """


@helper
def next_uniform(seed: np.uint64) -> tuple[np.uint64, float]:
    """The next seed, and a float in [0, 1), by SplitMix64 (Steele, Lea and Flood, 2014)."""
    seed = seed + np.uint64(0x9E3779B97F4A7C15)
    bits = (seed ^ (seed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return seed, np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53
