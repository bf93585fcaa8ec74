"""Kernels as object files on disk, so that only a kernel's first run ever imports numba.

Loading numba and its own cache takes longer than exploring a million states. Here numba compiles a
kernel to LLVM, and later runs only link the object code.
"""

import json
import re
import sys
from collections.abc import Callable, Iterator
from functools import cache
from importlib.util import source_hash
from threading import Lock
from types import CodeType, FunctionType, ModuleType
from typing import Any

import llvmlite
import llvmlite.binding as llvm
import numpy as np

from mdpc.base import cache as disk
from mdpc.native.calling_convention import Kind, caller, entry_text, flatten

_lock = Lock()


class Compiled:
    """A function with one version for each kind of arguments. `dispatcher` makes numba's."""

    def __init__(self, function: Callable[..., Any], dispatcher: Callable[[], Any]) -> None:
        self._function, self._dispatcher = function, dispatcher
        self._versions: dict[object, Callable[[list[Any]], Any]] = {}

    def __call__(self, *arguments: Any) -> Any:
        flat: list[Any] = []
        kind = flatten(arguments, flat)
        if (version := self._versions.get(kind)) is None:
            with _lock:
                version = self._versions.get(kind) or self._version(kind, arguments)
                self._versions[kind] = version
        return version(flat)

    def _version(self, kind: Kind, arguments: tuple[Any, ...]) -> Callable[[list[Any]], Any]:
        key = repr([_setting(), kind, *_ingredients(self._function, set())]).encode()
        name = f"{self._function.__name__}-{source_hash(key).hex()}"
        content = disk.load(name)
        if content is None:
            content, stands_alone = _compile(self._dispatcher(), arguments, name.replace("-", "_"))
            if stands_alone:
                disk.store(name, content)
        return _link(content, kind)


@cache
def _setting() -> bytes:
    """What all object code depends on."""
    parts = sys.version, llvmlite.__version__, _host(), *_ingredients(entry_text, set())
    return source_hash(repr(parts).encode())


def _ingredients(function: Any, seen: set[object]) -> Iterator[object]:
    """A function's code, and the helpers and constants that it uses, from whatever file."""
    seen.add(function)
    codes: list[CodeType] = [function.__code__]
    yield function.__defaults__
    for code in codes:
        codes += [x for x in code.co_consts if isinstance(x, CodeType)]
        yield code.co_code, code.co_names, [x for x in code.co_consts if type(x) is not CodeType]
        values = [function.__globals__.get(name) for name in code.co_names]
        for module in [x for x in values if isinstance(x, ModuleType) and "mdpc" in x.__name__]:
            values += [getattr(module, name, None) for name in code.co_names]
        for value in values:
            if isinstance(value, FunctionType):
                yield from () if value in seen else _ingredients(value, seen)
            elif isinstance(value, np.ndarray):
                yield value.tobytes()
            elif isinstance(value, int | float | str | tuple | np.generic | type):
                yield value, getattr(value, "_fields", None)


def _compile(dispatcher: Any, arguments: tuple[Any, ...], name: str) -> tuple[bytes, bool]:
    """A line that describes the code, then the code; and whether it runs without numba."""
    signature = tuple(map(dispatcher.typeof_pyval, arguments))
    dispatcher.compile(signature)
    version = dispatcher.overloads[signature]
    module = llvm.parse_assembly(dispatcher.inspect_llvm(signature))
    target = version.fndesc.llvm_func_name
    parameters = [str(x.type) for x in module.get_function(target).arguments]
    module.link_in(
        llvm.parse_assembly(entry_text(name, target, parameters, flatten(arguments, [])))
    )
    needs = []
    for symbol in (*module.functions, *module.global_variables):
        if symbol.is_declaration:
            needs.append(symbol.name)
        elif symbol.name != name:
            symbol.linkage = "internal"
    result = version.signature.return_type
    parts = [str(x) for x in result] if hasattr(result, "types") else str(result)
    content = json.dumps([name, parts]).encode() + b"\n" + _machine().emit_object(module)
    return content, not any(re.match("numba|NRT|_?Py|__", need) for need in needs)


def _link(content: bytes, kind: Kind) -> Callable[[list[Any]], Any]:
    heading, _, code = content.partition(b"\n")
    name, result = json.loads(heading)
    engine = _engine()
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return caller(name, engine.get_function_address(name), kind, result)


@cache
def _host() -> tuple[str, str, str]:
    return (
        llvm.get_process_triple(),
        llvm.get_host_cpu_name(),
        llvm.get_host_cpu_features().flatten(),
    )


def _machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    triple, cpu, features = _host()
    return llvm.Target.from_triple(triple).create_target_machine(cpu, features, opt=3, jit=True)


@cache
def _engine() -> Any:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine())
