"""Where LLVM cannot be loaded or cannot run code, Python explores, and says so."""

import subprocess
import sys

import pytest

PROGRAM = """
import mdpc
from mdpc.explore import emitters

emitters._fuel = lambda *_: 0
model = mdpc.load("specs/invest.mdp")
print(mdpc.solve(model).start_value, model.law.walk(np.array([0]), np.random.default_rng()).reward)
"""
BREAKAGES = {
    "missing": "sys.modules['llvmlite'] = None",
    "no jit": "import llvmlite.binding as b; b.check_jit_execution = lambda: open('')",
}


@pytest.mark.parametrize("breakage", BREAKAGES)
def test_exploring_and_sampling_fall_back(breakage, pytestconfig):
    code = f"import sys, numpy as np; {BREAKAGES[breakage]}\n{PROGRAM}"
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, capture_output=True, text=True, cwd=pytestconfig.rootpath)
    assert done.stdout == "9/2 [3.]\n"
    assert done.stderr.count("note: LLVM cannot be used") == 1
