"""Kernels give the same results, and keep their cache sound, whatever numba and LLVM are like."""

import os
import subprocess
import sys

import numpy as np
import pytest

from mdpc.native import toolchain
from mdpc.native.kernels import helper, kernel

PROGRAM = """
import sys
import numpy as np
from mdpc.native import toolchain
from mdpc.native.kernels import helper, kernel, native_available, prefetch

@helper
def square(x):
    return x * x

@kernel
def total(numbers):
    result = 0
    for at in range(len(numbers)):
        prefetch(numbers, at + 8)
        result += square(numbers[at])
    return result

exec(sys.argv[1])
print(total(np.arange(10_000)), native_available(), sys.modules.get("numba") is not None)
"""
SUM_OF_SQUARES = str(9_999 * 10_000 * 19_999 // 6)


@pytest.fixture
def run(tmp_path):
    """Returns whether native code ran, whether numba was imported, and the standard error."""
    (tmp_path / "program.py").write_text(PROGRAM)

    def run(setup="", **settings):
        ran = subprocess.run(
            [sys.executable, "program.py", setup],
            cwd=tmp_path,
            env=os.environ | {"XDG_CACHE_HOME": str(tmp_path)} | settings,
            capture_output=True,
            text=True,
        )
        assert ran.returncode == 0, ran.stderr
        result, is_native, has_numba = ran.stdout.split()
        assert result == SUM_OF_SQUARES
        return is_native == "True", has_numba == "True", ran.stderr

    return run


@pytest.mark.parametrize(
    ("setup", "settings", "reason"),
    [
        ("", {"NUMBA_DISABLE_JIT": "1"}, "NUMBA_DISABLE_JIT is set"),
        ("sys.modules['numba'] = None", {}, "numba cannot be used"),
        ("sys.modules['llvmlite.binding'] = None", {}, "LLVM cannot be used"),
    ],
)
def test_without_a_compiler_kernels_are_interpreted_with_one_note(run, setup, settings, reason):
    is_native, _, errors = run(setup, **settings)
    assert not is_native and errors.count(f"note: {reason}") == 1


def test_the_key_holds_every_setting_of_numba(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    keys = [toolchain.cache_key(add_step)]
    for name, value in ("NUMBA_OPT", "0"), ("NUMBA_OPT", "1"), ("NUMBA_NOT_YET_INVENTED", "1"):
        monkeypatch.setenv(name, value)
        keys.append(toolchain.cache_key(add_step))
    for text in "opt: 0", "opt: 1":
        (tmp_path / ".numba_config.yaml").write_text(text)
        keys.append(toolchain.cache_key(add_step))
    assert len(set(keys)) == len(keys)


def add_step(numbers):
    numbers[0] += 1


def test_kernels_that_differ_only_in_what_they_close_over_are_kept_apart():
    def adding(amount):
        @helper
        def step():
            return amount

        def add(numbers):
            numbers[0] += step()

        return kernel(add).compiled

    numbers = np.zeros(1)
    adding(1)(numbers)
    adding(10)(numbers)
    assert numbers[0] == 11


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setup", "settings"),
    [
        ("", {"NUMBA_OPT": "0"}),
        ("", {"NUMBA_BOUNDSCHECK": "1"}),
        ("", {"NUMBA_DEBUGINFO": "1"}),
        ("", {"NUMBA_CPU_NAME": "generic"}),
        ("import numba; numba.config.LOOP_VECTORIZE = 0", {}),
    ],
)
def test_code_made_under_other_settings_is_not_used_later(run, setup, settings):
    assert run(setup, **settings)[:2] == (True, True)
    assert run() == (True, True, "")
    assert run() == (True, False, "")


@pytest.mark.slow
def test_an_unknown_numba_is_used_through_its_public_interface(run, tmp_path):
    unknown = "import numba; numba.__version__ = '0.99.0'"
    for _ in range(2):
        assert run(unknown, NUMBA_CACHE_DIR=str(tmp_path / "numba")) == (True, True, "")
    assert len([*tmp_path.rglob("*.nbc")]) == 1 and not [*tmp_path.glob("mdpc/total-*")]
