"""Loops written once: run as plain Python on small inputs, compiled by numba on large ones.

Kernels take positional arguments only, and allocate nothing.
Nothing here uses `fastmath`, which would void the arguments about rounding.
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
# Kernels allocate nothing, so they need no reference counts, which cost more than their arithmetic.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_unregistered_helpers: list[Callable[..., Any]] = []


class Kernel(Generic[_P, _R]):
    _seconds_in_all: ClassVar[float] = 0.0

    def __init__(self, function: Callable[_P, _R]) -> None:
        self.interpreted = function
        self._seconds = 0.0

    def __call__(self, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        if (
            "compiled" in vars(self)
            or self._has_stopped_paying()
            or _largest(args) > _LARGEST_INTERPRETED
        ):
            return self.compiled(*args, **kwargs)
        began = perf_counter()
        with np.errstate(all="ignore"):
            result = self.interpreted(*args, **kwargs)
        spent = perf_counter() - began
        self._seconds += spent
        Kernel._seconds_in_all += spent
        return result

    def _has_stopped_paying(self) -> bool:
        def is_past(in_all: float, own: float) -> bool:
            return Kernel._seconds_in_all > in_all and self._seconds > own

        return is_past(*_WORTH_LINKING) and (
            is_past(*_WORTH_COMPILING) or cache.has_kind(self.interpreted.__name__)
        )

    @cached_property
    def compiled(self) -> Callable[_P, _R]:
        from mdpc.native.object_cache import Compiled

        compiled: Callable[..., _R] = Compiled(self.interpreted, self._dispatcher)
        return compiled

    def _dispatcher(self) -> Any:
        import numba
        from numba.extending import register_jitable

        while _unregistered_helpers:
            register_jitable(forceinline=True, **_OPTIONS)(_unregistered_helpers.pop())
        return numba.njit(self.interpreted, no_cpython_wrapper=True, **_OPTIONS)


def kernel(function: Callable[_P, _R]) -> Kernel[_P, _R]:
    return Kernel(function)


def helper(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Mark a function that kernels call."""
    _unregistered_helpers.append(function)
    return function


def _largest(value: object) -> int:
    if isinstance(value, tuple):
        return max(map(_largest, value), default=0)
    return value.size if isinstance(value, np.ndarray) else 0


_TO_READ, _TO_KEEP_CLOSE, _DATA = 0, 3, 1


class _Prefetch:
    def __call__(self, vector: Array, index: int) -> None:
        """An interpreted loop is never waiting for memory."""

    @cached_property
    def _numba_type_(self) -> Any:
        """numba asks this of an object that it does not know, so only compiling imports numba."""
        import numba
        from numba.core.registry import cpu_target
        from numba.extending import intrinsic

        function = intrinsic(lambda _, vector, index: (numba.void(vector, numba.int64), _emit))
        cpu_target.typing_context.refresh()
        return cpu_target.typing_context.resolve_value_type(function)


def _emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    from llvmlite import ir

    entries = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    pointer = builder.bitcast(builder.gep(entries, [arguments[1]]), ir.IntType(8).as_pointer())
    operands = [pointer, *map(ir.IntType(32), (_TO_READ, _TO_KEEP_CLOSE, _DATA))]
    kind = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
    builder.call(builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind), operands)


prefetch = _Prefetch()


@helper
def next_uniform(seed: Any) -> tuple[Any, Any]:
    """The next uint64 seed, and a float in [0, 1): SplitMix64 (Steele, Lea and Flood, 2014)."""
    seed = seed + np.uint64(0x9E3779B97F4A7C15)
    bits = (seed ^ (seed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return seed, np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53
