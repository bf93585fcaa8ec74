"""Runs a search in Python while that is quick, and natively after that."""

import math
import sys
from collections.abc import Callable
from typing import Literal, TypeVar

from mdpc.core import cache, limits
from mdpc.explore.faults import NeedsPython
from mdpc.explore.python_emitter import OutOfFuel
from mdpc.explore.python_search import Expander, PythonSearch
from mdpc.explore.search import Code, Search
from mdpc.program.statements import Program

Emitter = Literal["python", "native"]
_T = TypeVar("_T")

# Blocks to run in Python before native code pays: with its kernels still to compile, and cached.
_COLD_FUEL, _WARM_FUEL = 150_000, 15_000
# The same for a model whose variables suggest that it is large.
_FUEL_IF_LARGE, _LARGE = 2_000, 100_000
# A block costs about this many runs to compile.
_FUEL_PER_BLOCK = 40


def with_search(
    program: Program,
    code: Code,
    emitter: Emitter | None,
    with_dormant: bool,
    use: Callable[[Search], _T],
) -> _T:
    if emitter is None:
        fuel = _fuel(program) + _FUEL_PER_BLOCK * (len(code.start) + len(code.step))
        try:
            return use(PythonSearch(Expander(program, code, with_dormant, fuel)))
        except OutOfFuel:
            pass
    if emitter != "python":
        from mdpc.explore.native_search import NativeSearch

        try:
            return use(NativeSearch(program, code, with_dormant))
        except NeedsPython:
            pass
    return use(PythonSearch(Expander(program, code, with_dormant)))


def _fuel(program: Program) -> int:
    if "mdpc.explore.native_search" not in sys.modules and not cache.has_kind("expand"):
        return _COLD_FUEL
    # More states than any model may have say only that few of them are reached.
    declared = math.prod(slot.variable.size for slot in program.layout.slots)
    return _FUEL_IF_LARGE if _LARGE <= declared <= limits.STATES else _WARM_FUEL
