"""Kernels that were compiled into the package serve an empty cache, and only where they fit."""

import os
import subprocess
import sys

import pytest

PROGRAM = """
import sys
import numpy as np
from mdpc.base import cache
from mdpc.native.kernels import kernel

cache.PRECOMPILED = "precompiled"
STEP = 1

@kernel
def total(numbers):
    result = 0
    for at in range(0, len(numbers), STEP):
        result += numbers[at]
    return result

exec(sys.argv[1])
print(total(np.arange(10_000)), "numba" in sys.modules)
"""
PRECOMPILE = "from mdpc.native import object_cache; object_cache.precompiling = set()"
SUM, SUM_OF_EVEN = "49995000", "24995000"


@pytest.fixture
def run(tmp_path, tmp_path_factory):
    """Returns the result and whether numba was imported. Each run has an empty cache."""

    def run(setup="", **settings):
        settings["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))
        command = [sys.executable, "-c", PROGRAM, setup]
        output = subprocess.check_output(
            command, cwd=tmp_path, env=os.environ | settings, text=True
        )
        return tuple(output.split())

    assert run(PRECOMPILE) == (SUM, "True")
    return run


@pytest.mark.slow
def test_a_first_run_does_not_import_numba(run):
    assert run(NUMBA_NUM_THREADS="1") == (SUM, "False")


@pytest.mark.slow
def test_what_is_outdated_unwanted_or_damaged_is_compiled_again(run, tmp_path):
    assert run("STEP = 2") == (SUM_OF_EVEN, "True")
    assert run(NUMBA_BOUNDSCHECK="1") == (SUM, "True")
    [entry] = tmp_path.glob("precompiled/*")
    entry.write_bytes(entry.read_bytes()[:-1])
    assert run() == (SUM, "True")
