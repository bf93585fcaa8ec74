"""numba 0.68 can read a variable from a branch that was not taken, and gives no sign of it.

It happens where `x += …` in the branch that leaves a `while True` changes a name set at the top of
the loop. So in numba's form of each kernel, every use of a name must come after its definition.
"""

import importlib
import pkgutil
from types import FunctionType

import pytest

import mdpc
from mdpc.native.kernels import Kernel


def compiled_functions():
    names = [module.name for module in pkgutil.walk_packages(mdpc.__path__, "mdpc.")]
    modules = [importlib.import_module(name) for name in names if not name.endswith("__main__")]
    found = [x.interpreted for m in modules for x in vars(m).values() if isinstance(x, Kernel)]
    for function in found:
        called = map(function.__globals__.get, function.__code__.co_names)
        found += [x for x in called if isinstance(x, FunctionType) and x not in found]
    return set(found)


def stray_reads(function):
    from numba.core import analysis, compiler, ir, ssa

    blocks = ssa.reconstruct_ssa(compiler.run_frontend(function)).blocks
    defined = {at: {x.target.name for x in blocks[at].find_insts(ir.Assign)} for at in blocks}
    for label, above in analysis.compute_cfg_from_blocks(blocks).dominators().items():
        known = set().union(*map(defined.get, above))
        for statement in blocks[label].body:
            if getattr(getattr(statement, "value", None), "op", None) != "phi":
                yield from (x.name for x in statement.list_vars() if x.name not in known)


@pytest.mark.slow
def test_no_kernel_reads_from_a_branch_not_taken():
    strays = {function.__name__: set(stray_reads(function)) for function in compiled_functions()}
    assert "_simplest_between" in strays
    assert {name: reads for name, reads in strays.items() if reads} == {}
