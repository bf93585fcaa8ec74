"""Chooses between the interpreter and native code."""

import math
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Literal, TypeVar

from mdpc.base import cache
from mdpc.base.diagnostics import Fault
from mdpc.explore.faults import NeedsPython, NotShared
from mdpc.explore.interpreter import Expander, OutOfFuel, PythonSearch
from mdpc.explore.search import Code, Search
from mdpc.lang.ir.expressions import Const
from mdpc.lang.ir.statements import Act, Body, Choose, Program
from mdpc.lang.nesting import deep_recursion
from mdpc.native.kernels import native_available

Emitter = Literal["python", "native", "shared"]
_T = TypeVar("_T")

# Blocks to interpret before switching to native code, if its kernels are not cached, and if so.
_COLD_FUEL, _WARM_FUEL = 150_000, 15_000
# Compiling a block costs about as much as interpreting it this many times.
_FUEL_PER_BLOCK = 40
# A model whose variables allow so many states is seldom small, so Python gives up this much sooner.
_MANY_STATES, _SOONER = 100_000, 6
# A state that takes so many blocks has many choices or outcomes, which may be worth sharing.
_COSTLY_STATE = 200


@deep_recursion()
def with_search(
    program: Program,
    code: Code,
    emitter: Emitter | None,
    with_dormant: bool,
    use: Callable[[Search], _T],
    may_share: bool = False,
) -> _T:
    """Call `use` on a new search, again with another kind if the first one gives up.

    By default the interpreter runs until compiling would have paid off, and native code then starts
    afresh. The interpreter does everything if LLVM is unavailable or an integer overflows 64 bits.
    `with_dormant` also follows outcomes that have probability 0 at the current parameter values.

    With `may_share`, native code looks for shared rows if the interpreter found the states costly.
    One such state is enough to tell, where the start has many.
    """
    is_costly = emitter == "shared"
    if emitter is None:
        fuel = _fuel(program, code)
        probe = PythonSearch(Expander(program, code, with_dormant, fuel))
        many_starts = may_share and _start_count(program.start) * _COSTLY_STATE > 2 * fuel
        is_costly = many_starts and _is_costly(program, code)
        try:
            if not is_costly:
                return use(probe)
        except OutOfFuel:
            has_judged = many_starts and not probe.expanded
            is_costly = not has_judged and fuel > _COSTLY_STATE * probe.expanded
    if may_share and is_costly and native_available():
        from mdpc.explore.llvm.shared_search import SharedSearch

        with suppress(NotShared):
            return use(SharedSearch(program, code))
    if emitter != "python" and native_available():
        from mdpc.explore.llvm.search import NativeSearch

        try:
            return use(NativeSearch(program, code, with_dormant))
        except NeedsPython:
            pass
    return use(PythonSearch(Expander(program, code, with_dormant)))


def _start_count(start: Body) -> int:
    """The number of start states if they are all that some ranges allow, and otherwise 0."""
    match start:
        case [Choose(_, Const(int(low)), Const(int(high)), body)]:
            return (high - low + 1) * _start_count(body)
    return int(len(start) == 1 and isinstance(start[0], Act))


def _is_costly(program: Program, code: Code) -> bool:
    """Judged by the state in the middle of the variables' ranges."""
    middle = tuple([(x.variable.low + x.variable.high) // 2 for x in program.layout.slots])
    try:
        Expander(program, code, False, _COSTLY_STATE).choices(middle)
    except (OutOfFuel, Fault) as stop:
        return isinstance(stop, OutOfFuel)
    return False


def _fuel(program: Program, code: Code) -> int:
    """How many blocks to interpret before switching to native code."""
    to_compile = _FUEL_PER_BLOCK * (len(code.start) + len(code.step))
    if "mdpc.explore.llvm.search" not in sys.modules and not cache.has_kind("expand"):
        return _COLD_FUEL + to_compile
    # A variable that fills a word has no bounds to speak of.
    declared = math.prod(slot.variable.size for slot in program.layout.slots if slot.mask < 2**62)
    return (_WARM_FUEL + to_compile) // (_SOONER if declared >= _MANY_STATES else 1)
