"""`prefetch(vector, index)`, for kernels: starts to load an entry, and does not wait for it.

The index may lie outside the vector.
"""

from functools import cached_property
from typing import Any

from mdpc.native.kernels import Array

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
