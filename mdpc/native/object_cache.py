"""Kernels as object files on disk, so that only a kernel's first run ever imports numba.

Loading numba and its own cache takes longer than exploring a million states. Here numba compiles a
kernel to LLVM, and later runs only link the object code. That relies on numba's calling
convention, which is private, so `toolchain` comes here only with the releases that it knows.
"""

import json
import re
from collections.abc import Callable
from functools import cache
from typing import Any

import llvmlite.binding as llvm

from mdpc.base import cache as disk
from mdpc.native import toolchain
from mdpc.native.calling_convention import Caller, Signature, caller, entry_text, flatten

# Set by `mdpc.precompile`. Kernels are then compiled into the package, and their names added here.
precompiling: set[str] | None = None


class Compiled:
    """A function with one native version for each signature that it is called with."""

    def __init__(self, function: Callable[..., object]) -> None:
        self._function = function
        self._versions: dict[Signature, Caller | None] = {}

    def __call__(self, *arguments: object) -> Any:
        flat: list[object] = []
        signature = flatten(arguments, flat)
        if (version := self._versions.get(signature)) is None:
            with toolchain.lock:
                if signature not in self._versions:
                    self._versions[signature] = self._load(signature, arguments)
            if (version := self._versions[signature]) is None:
                return toolchain.interpreted(self._function)(*arguments)
        return version(flat)

    def _load(self, signature: Signature, arguments: tuple[object, ...]) -> Caller | None:
        """None if the code is not cached, and numba has stopped working."""
        function, parts = self._function, (signature, toolchain.fingerprint(_compile))
        if portable := toolchain.portable_key(function, *parts):
            content = disk.load_precompiled(portable)
            if precompiling is not None:
                precompiling.add(portable)
                if content is None:
                    host = toolchain.portable_host()
                    content, stands_alone = _compile(function, arguments, portable, host)
                    if stands_alone:
                        disk.store_precompiled(portable, content)
            if content is not None:
                return _link(content, signature)
        name = toolchain.cache_key(function, *parts)
        if (content := disk.load(name)) is None:
            if toolchain.load_numba() is None:
                return None
            content, stands_alone = _compile(function, arguments, name, toolchain.host())
            if stands_alone and toolchain.is_config_in_key():
                disk.store(name, content)
        return _link(content, signature)


def _compile(
    function: Callable[..., object],
    arguments: tuple[object, ...],
    key: str,
    host: tuple[str, str, str],
) -> tuple[bytes, bool]:
    """A line of JSON followed by the object code; and whether that runs without numba loaded."""
    dispatcher, name = toolchain.private_dispatcher(function), key.replace("-", "_")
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
    content = json.dumps([name, parts]).encode() + b"\n" + _machine(*host).emit_object(module)
    return content, not any(re.match("numba|NRT|_?Py|__", need) for need in needs)


def _link(content: bytes, signature: Signature) -> Caller:
    heading, _, code = content.partition(b"\n")
    name, result = json.loads(heading)
    engine = _engine()
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return caller(name, engine.get_function_address(name), signature, result)


def _machine(triple: str, cpu: str, features: str) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(triple).create_target_machine(cpu, features, opt=3, jit=True)


@cache
def _engine() -> Any:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine(*toolchain.host()))
