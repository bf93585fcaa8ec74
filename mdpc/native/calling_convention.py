"""How Python calls a function that numba has compiled, without numba.

That function takes a place for its result, a place for an exception, and then the arguments with
tuples flattened and each array spelt out in seven or more words. Doing so in Python would take
longer than many kernels run, so Python packs one record, with only the `id` of each array, and a
small entry function in LLVM reads the rest from NumPy's own structure.
"""

import ctypes
import re
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

# An argument's type, followed by an array's layout, or by a tuple's field names and signatures.
Signature: TypeAlias = tuple[Any, ...]
Caller: TypeAlias = Callable[[list[object]], object]
# The type of the result as numba names it, or a list of those.
Result: TypeAlias = str | list[str]

_ENTRY = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_char_p)
# What numba's code returns when it has a result, and when it has none.
_SUCCESS = (0, -2)
# `PyArrayObject`, whose layout is NumPy's ABI: the header, data, ndim, shape and strides.
_ARRAY = f"{{[{object.__basicsize__} x i8], ptr, i32, ptr, ptr}}"
_SAME_TO_NUMBA: dict[type, type] = {np.float64: float, np.int64: int}


def flatten(values: tuple[object, ...], flat: list[object]) -> Signature:
    """Append the scalars and array addresses among the values to `flat`; return their signature."""
    signature: list[object] = [tuple, getattr(values, "_fields", ())]
    for value in values:
        kind = type(value)
        if type(value) is np.ndarray:
            flags = value.flags
            flat.append(id(value))
            signature.append(
                (kind, value.ndim, value.dtype, flags.c_contiguous, flags.forc, flags.writeable)
            )
        elif isinstance(value, tuple):
            signature.append(flatten(value, flat))
        else:
            is_pointer = value is None or callable(value)
            flat.append(_address(value) if is_pointer else value)
            signature.append((_SAME_TO_NUMBA.get(kind, kind),))
    return tuple(signature)


def _address(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def entry_text(name: str, target: str, parameters: Sequence[str], signature: Signature) -> str:
    """LLVM for a function `name`, which unpacks a record and calls `target`."""
    lines: list[str] = []
    arguments = ["%result", "%exception"]

    def compute(text: str) -> str:
        lines.append(f"%v{len(lines)} = {text}")
        return f"%v{len(lines) - 1}"

    def load(what: str, holder: str, start: str, *path: int) -> str:
        steps = "".join(f", i32 {step}" for step in path)
        return compute(f"load {what}, ptr {compute(f'getelementptr {holder}, ptr {start}{steps}')}")

    for at, (leaf, *layout) in enumerate(_leaves(signature)):
        if leaf is not np.ndarray:
            arguments.append(load(parameters[len(arguments)], "i64", "%record", at))
            continue
        array, (ndim, dtype, *_) = load("ptr", "i64", "%record", at), layout
        data, *vectors = (load("ptr", _ARRAY, array, 0, field) for field in (1, 3, 4))
        shape, strides = ([load("i64", "i64", x, axis) for axis in range(ndim)] for x in vectors)
        size = "1"
        for length in shape:
            size = compute(f"mul i64 {size}, {length}")
        arguments += "null", "null", size, str(dtype.itemsize), data, *shape, *strides
    typed = ", ".join(map(" ".join, zip(parameters, arguments, strict=True)))
    return "\n".join(
        [
            f'declare i32 @"{target}"({", ".join(parameters)})',
            f'define i32 @"{name}"(ptr %result, ptr %record) {{',
            "%exception = alloca ptr",
            *lines,
            f'%status = call i32 @"{target}"({typed})',
            "ret i32 %status }",
        ]
    )


def caller(name: str, address: int, signature: Signature, result: Result) -> Caller:
    """Calls the entry function at an address with flattened arguments."""
    run = _ENTRY(address)
    pack = struct.Struct("".join(f"{_code(leaf)}0q" for leaf, *_ in _leaves(signature))).pack
    parts = ["int64"] if result == "none" else result if isinstance(result, list) else [result]
    # numba calls a result that is always the same `Literal[int](0)`.
    codes = [np.dtype(re.sub(r"Literal\[(\w+)\].*", r"\1", part)).char for part in parts]
    unpack, room = struct.Struct("".join(codes)).unpack_from, ctypes.c_int64 * len(parts)

    def call(flat: list[object]) -> object:
        if run(found := room(), pack(*flat)) not in _SUCCESS:
            raise RuntimeError(f"the kernel {name} raised an exception")
        values = unpack(found)
        return None if result == "none" else values if isinstance(result, list) else values[0]

    return call


def _leaves(signature: Signature) -> Iterator[Signature]:
    for part in signature[2:]:
        yield from _leaves(part) if part[0] is tuple else [part]


def _code(leaf: type) -> str:
    """The type's format character for `struct`."""
    is_number = issubclass(leaf, int | float | np.generic)
    return np.dtype(leaf).char if is_number else "P"
