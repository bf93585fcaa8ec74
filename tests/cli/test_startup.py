"""The smallest jobs import little, which keeps them within twice the time of `import numpy`."""

import pstats
import subprocess
import sys

import pytest

# What mdpc itself may import. Measure with `python -m benchmarks startup` before adding one.
LIBRARIES = {
    *("abc", "argparse", "bisect", "collections", "contextlib", "contextvars", "decimal"),
    *("errno", "flint", "fractions", "functools", "gc", "heapq", "importlib", "io", "enum"),
    *("json", "math", "numbers", "numpy", "operator", "os", "re", "signal", "stat", "sys"),
    *("itertools", "time", "types", "typing", "unicodedata", "warnings", "weakref"),
}
PACKAGES = {"api", "base", "cli", "explore", "io", "lang", "model", "native", "render", "solvers"}
MOST_MODULES = 112
PROGRAM = """
import builtins, sys
asked, load = set(), builtins.__import__

def record(name, names=None, *rest, **more):
    if (names or {}).get("__name__", "").startswith("mdpc") and not name.startswith("mdpc"):
        asked.add(name)
    return load(name, names, *rest, **more)

builtins.__import__ = record
from mdpc.cli import main
assert main(sys.argv[1:]) == 0
print(*asked, *(name for name in sys.modules if name.startswith("mdpc")), file=sys.stderr)
"""


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True)


@pytest.mark.parametrize(
    ("line", "more"), [("solve specs/invest.mdp", set()), ("check specs/forest.mdp", {"claims"})]
)
def test_the_smallest_jobs_import_little(line, more, in_repository):
    # The first run may have to fill the cache.
    errors = [python("-c", PROGRAM, *line.split()).stderr for _ in range(2)][-1]
    imported = [name.split(".") for name in errors.split() if not name.startswith("_")]
    own = [parts[1] for parts in imported if parts[0] == "mdpc" and parts[1:]]
    assert {parts[0] for parts in imported} - LIBRARIES == {"mdpc"}
    assert set(own) - PACKAGES == more
    assert len(own) <= MOST_MODULES


def test_a_profiler_sees_the_work(tmp_path, in_repository):
    profile = str(tmp_path / "profile")
    ran = python("-m", "cProfile", "-o", profile, "-m", "mdpc", "solve", "specs/invest.mdp")
    assert ran.stdout.count("start value: 4.5") == 1
    assert any("solvers" in path for path, _, _ in pstats.Stats(profile).stats)


def test_little_is_loaded_before_the_supervisor_forks():
    loaded = python("-c", "import sys, mdpc.cli; print(*sys.modules)").stdout.split()
    assert not {"argparse", "mdpc.base.diagnostics", "numpy"} & set(loaded)
