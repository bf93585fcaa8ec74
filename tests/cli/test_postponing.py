"""A module that the command puts off behaves as if it had been imported at once."""

import subprocess
import sys

import pytest

from mdpc.cli.postponing import POSTPONED


def run(code, postponing=True):
    before = "import mdpc.cli.postponing as p; p.postpone_imports()\n" * postponing
    ran = subprocess.run([sys.executable, "-c", before + code], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout


def test_each_has_all_its_names():
    code = f"""
for name in {POSTPONED}:
    exec(f"import {{name}}; from {{name}} import *", found := {{}})
    print(sorted(found), hasattr(found[name], "missing"), found[name].__doc__)
import pickle; print(pickle.loads(pickle.dumps(found := __import__("flint").fmpq(1, 3))) == found)
"""
    assert run(code) == run(code, postponing=False)


@pytest.mark.parametrize(
    ("name", "use", "expected"),
    [
        ("fmpq", "(1, 3) + 1", "4/3"),
        ("fmpz", "(27).root(3)", "3"),
        ("arb", "(2).sqrt()", "[1.41421356237309 +/- 5.15e-15]"),
        ("fmpq_mat", "([[2]]).inv()", "[1/2]"),
        ("fmpz_mpoly_ctx", ".get(('x', 1)).gen(0) ** 2", "x0^2"),
        ("ctx", ".prec", "53"),
    ],
)
def test_a_part_of_flint_works_alone_and_then_with_the_rest(name, use, expected):
    code = f"""
import sys
from flint import {name}
print({name}{use}, "flint.types.nmod_mat" in sys.modules)
import flint
print(flint.nmod(5, 3), flint.{name} is {name})
"""
    assert run(code) == f"{expected} False\n2 True\n"


def test_a_small_spec_loads_little_of_flint():
    code = "import sys, mdpc.cli; mdpc.cli.main(['solve', 'specs/invest.mdp'])\n"
    assert run(code + "print('flint.types.fmpz_poly' in sys.modules)").endswith("False\n")
