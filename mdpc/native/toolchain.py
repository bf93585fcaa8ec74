"""How a kernel runs with the numba and LLVM that are installed.

- With a numba in `KNOWN_NUMBA`, through the object cache, which uses numba's private parts.
- With any other, through `numba.njit` and numba's own cache. This starts more slowly.
- If either library cannot be used, or numba's JIT is disabled, it is interpreted, with a note.
"""

import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from importlib.util import find_spec, source_hash
from threading import RLock
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeVar

import numpy as np

from mdpc.base import cache as disk
from mdpc.base.diagnostics import Diagnostic, SpecWarning
from mdpc.native.kernels import prefetch, unregistered_helpers

_R = TypeVar("_R")

# Add a release once tests/native passes with it.
KNOWN_NUMBA = ("0.62", "0.63", "0.64", "0.65", "0.66", "0.67", "0.68")
_PUBLIC_OPTIONS = (("error_model", "numpy"),)
# Kernels allocate nothing, so they need no reference counts, which cost more than their arithmetic.
_PRIVATE_OPTIONS = (*_PUBLIC_OPTIONS, ("_nrt", False), ("no_cfunc_wrapper", True))
_CONFIG_FILE = ".numba_config.yaml"
# The attributes of `numba.config` that change the code it makes, with their defaults.
_DEFAULT_CONFIG = {
    "OPT": 3,
    "BOUNDSCHECK": None,
    "LOOP_VECTORIZE": 1,
    "SLP_VECTORIZE": 0,
    "CPU_NAME": None,
    "CPU_FEATURES": None,
    "DEBUGINFO_DEFAULT": 0,
    "JIT_COVERAGE": 0,
}

# What the level x86-64-v3 adds, as Intel's processors have since 2013 and AMD's since 2015.
_X86_64_V3 = {"+avx", "+avx2", "+bmi", "+bmi2", "+f16c", "+fma", "+lzcnt", "+movbe", "+xsave"}

lock = RLock()


def fastest_form(function: Callable[..., _R]) -> Callable[..., _R]:
    with lock:
        version = numba_version()
        if version is None:
            return interpreted(function)
        if not _is_known(version):
            return _through_public_api(function)
    from mdpc.native.object_cache import Compiled

    return Compiled(function)


def interpreted(function: Callable[..., _R]) -> Callable[..., _R]:
    """Like native code, it is silent about overflow and division by zero."""
    return np.errstate(all="ignore")(function)


@cache
def numba_version() -> str | None:
    """None if native code cannot run. The answer is kept on disk, to spare importing numba."""
    try:
        import llvmlite.binding as llvm

        llvm.check_jit_execution()
        entry = f"numba-{source_hash(_environment()).hex()}"
    except Exception as error:  # A broken installation can raise anything.
        _note(f"LLVM cannot be used ({error})")
        return None
    if (stored := disk.load(entry)) is not None:
        return stored.decode()
    if os.path.isdir(disk.PRECOMPILED) and _has_default_config() and "numba" not in sys.modules:
        # numba may never be needed, so the name of its installation has to do.
        for name in _numba_installation():
            if name.endswith(".dist-info") and _is_known(version := name.removeprefix("numba-")):
                return version.removesuffix(".dist-info")
    if (numba := load_numba()) is None:
        return None
    disk.store(entry, numba.__version__.encode())
    return str(numba.__version__)


@cache
def load_numba() -> ModuleType | None:
    try:
        import numba
    except Exception as error:
        _note(f"numba cannot be used ({error})")
        return None
    if numba.config.DISABLE_JIT:
        _note("NUMBA_DISABLE_JIT is set")
        return None
    return sys.modules["numba"]


def _note(reason: str) -> None:
    message = f"{reason}, so everything runs in Python, which is far slower on large models"
    warnings.warn(SpecWarning(Diagnostic(message, severity="note")), stacklevel=2)


def _is_known(version: str) -> bool:
    return ".".join(version.split(".")[:2]) in KNOWN_NUMBA


def private_dispatcher(function: Callable[..., object]) -> Any:
    """numba's compiler for a function that only the object cache will call."""
    import numba

    _register_helpers(dict(_PRIVATE_OPTIONS), has_intrinsics=True)
    return numba.njit(function, no_cpython_wrapper=True, **dict(_PRIVATE_OPTIONS))


def _through_public_api(function: Callable[..., _R]) -> Callable[..., _R]:
    if (numba := load_numba()) is None:
        return interpreted(function)
    _register_helpers(dict(_PUBLIC_OPTIONS), has_intrinsics=False)
    # numba's cache overlooks its own settings and helpers in other files, but goes by this name.
    named = FunctionType(function.__code__, function.__globals__, None, None, function.__closure__)
    named.__qualname__ = cache_key(function).replace("-", "_")
    njit: Callable[..., Callable[..., _R]] = partial(
        numba.njit, named, nogil=True, **dict(_PUBLIC_OPTIONS)
    )
    try:
        return njit(cache=is_config_in_key())
    except RuntimeError:  # It has no folder to write to.
        return njit()


def _register_helpers(options: dict[str, object], has_intrinsics: bool) -> None:
    from numba.extending import register_jitable

    _register_prefetch(has_intrinsics)
    while unregistered_helpers:
        register_jitable(forceinline=True, **options)(unregistered_helpers.pop())


@cache
def _register_prefetch(has_intrinsics: bool) -> None:
    from numba import int64, void
    from numba.extending import intrinsic, overload, register_jitable

    if not has_intrinsics:
        register_jitable(prefetch)
        return
    hint = intrinsic(lambda _, vector, index: (void(vector, int64), _emit_prefetch))
    options = {"forceinline": True, **dict(_PRIVATE_OPTIONS)}
    implement = overload(prefetch, jit_options=options, strict=False)
    implement(lambda vector, index: lambda vector, index: hint(vector, index))


def _emit_prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    from llvmlite import ir

    entries = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    pointer = builder.bitcast(builder.gep(entries, [arguments[1]]), ir.IntType(8).as_pointer())
    # For reading, into the nearest cache, as data.
    operands = [pointer, *map(ir.IntType(32), (0, 3, 1))]
    kind = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
    builder.call(builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind), operands)


def cache_key(function: Callable[..., object], *more: object) -> str:
    """A name that changes with everything that the function's native code depends on."""
    parts = _environment(), fingerprint(private_dispatcher), fingerprint(function), more
    return f"{function.__name__}-{source_hash(repr(parts).encode()).hex()}"


def portable_key(function: Callable[..., object], *more: object) -> str | None:
    """As `cache_key`, for code that has to run with other releases of the libraries, and on any
    `portable_host`. None if numba's settings ask for other code."""
    parts = portable_host(), fingerprint(private_dispatcher), fingerprint(function), more
    name = f"{function.__name__}-{source_hash(repr(parts).encode()).hex()}"
    return name if _has_default_config() else None


def _has_default_config() -> bool:
    """Apart from the processor, which `portable_host` settles."""
    names = _DEFAULT_CONFIG.keys() - {"CPU_NAME", "CPU_FEATURES"} | {"DISABLE_JIT", "DEBUGINFO"}
    return not (os.path.exists(_CONFIG_FILE) or any(f"NUMBA_{x}" in os.environ for x in names))


def is_config_in_key() -> bool:
    """False if the program has assigned to `numba.config`, which `cache_key` cannot see."""
    from numba import config

    return os.path.exists(_CONFIG_FILE) or all(
        getattr(config, name, default) == default or f"NUMBA_{name}" in os.environ
        for name, default in _DEFAULT_CONFIG.items()
    )


def _environment() -> bytes:
    """The libraries, the processor, and all numba's settings."""
    settings = sorted(item for item in os.environ.items() if item[0].startswith("NUMBA_"))
    with suppress(OSError), open(_CONFIG_FILE, errors="replace") as file:
        settings.append((_CONFIG_FILE, file.read()))
    return repr([_versions(), host(), settings]).encode()


@cache
def _versions() -> list[object]:
    import llvmlite

    return [sys.version, np.__version__, llvmlite.__version__, _numba_installation()]


@cache
def _numba_installation() -> list[str]:
    """The names of numba's metadata folders or, if it has none, the time when it was changed."""
    # `importlib.metadata` takes longer to import than most kernels run, and so does numba.
    spec = find_spec("numba")
    origin = spec.origin if spec and spec.origin else ""
    with suppress(OSError):
        beside = os.listdir(os.path.dirname(os.path.dirname(origin)))
        return sorted(x for x in beside if x.startswith("numba-")) or [
            str(os.stat(origin).st_mtime)
        ]
    return []


@cache
def host() -> tuple[str, str, str]:
    """LLVM's target triple, and the processor's name and features."""
    import llvmlite.binding as llvm

    features = llvm.get_host_cpu_features().flatten()
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), features


@cache
def portable_host() -> tuple[str, str, str]:
    """As `host`, for the common class of processors that this one belongs to."""
    triple, _, features = host()
    is_recent = triple.startswith("x86_64") and set(features.split(",")) >= _X86_64_V3
    return triple, "x86-64-v3" if is_recent else "generic", ""


@cache
def fingerprint(function: Callable[..., object]) -> bytes:
    """A hash of a function's bytecode, and of the functions and constants that it uses."""
    return source_hash(repr([*_dependencies(function, set())]).encode())


def _dependencies(value: object, seen: set[object]) -> Iterator[object]:
    value = getattr(value, "__wrapped__", value)
    if isinstance(value, np.ndarray):
        yield value.dtype, value.shape, value.tobytes()
    elif isinstance(value, int | float | str | tuple | np.generic | np.dtype | type):
        yield value, getattr(value, "_fields", None)
    elif isinstance(value, FunctionType) and value not in seen:
        seen.add(value)
        used = [value.__defaults__, *(cell.cell_contents for cell in value.__closure__ or ())]
        codes = [value.__code__]
        for code in codes:
            codes += [x for x in code.co_consts if isinstance(x, CodeType)]
            constants = [None if x is value.__doc__ else x for x in code.co_consts]
            yield code.co_code, code.co_names, [x for x in constants if type(x) is not CodeType]
            named = [value.__globals__.get(name) for name in code.co_names]
            for module in [x for x in named if isinstance(x, ModuleType) and "mdpc" in x.__name__]:
                named += [vars(module).get(name) for name in code.co_names]
            used += named
        for each in used:
            yield from _dependencies(each, seen)
