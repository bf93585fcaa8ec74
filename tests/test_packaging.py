"""mdpc works once installed outside the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parent.parent
PRISM = "dtmc\nmodule m\n x : [0..2];\n [] x=0 -> 0.25:(x'=1) + 0.75:(x'=2);\nendmodule\n"


def run(*command, cwd):
    ran = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


def wheel_through_sdist(folder):
    run(sys.executable, "-m", "build", "--outdir", folder, REPOSITORY, cwd=folder)
    return next(folder.glob("*.whl"))


def git_url(_):
    return f"git+{REPOSITORY.as_uri()}"


@pytest.mark.slow
@pytest.mark.parametrize("source", [wheel_through_sdist, git_url])
def test_an_installed_copy_solves_both_languages(source, tmp_path):
    run(sys.executable, "-m", "venv", "environment", cwd=tmp_path)
    programs = tmp_path / "environment" / "bin"
    run(programs / "pip", "install", "-q", "--no-compile", source(tmp_path), cwd=tmp_path)
    shutil.copy(REPOSITORY / "specs" / "invest.mdp", tmp_path)
    (tmp_path / "coin.prism").write_text(PRISM)
    assert "start value: 4.5" in run(programs / "mdpc", "solve", "invest.mdp", cwd=tmp_path)
    asked = "solve", "coin.prism", "--property", "P=? [F x=1]", "--summary"
    assert "0.25" in run(programs / "mdpc", *asked, cwd=tmp_path)
    shutil.copy(REPOSITORY / "specs" / "tandem_queue.mdp", tmp_path)
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache"), "PYTHONPATH": ""}
    large = programs / "mdpc", "solve", "tandem_queue.mdp", "--set=SIZE=200", "--summary"
    subprocess.run(large, cwd=tmp_path, env=environment, check=True)
    assert not [*tmp_path.glob("cache/mdpc/*")], "installing left some loop to be compiled"
    drawing = subprocess.run(
        [programs / "mdpc", "show", "invest.mdp", "--symbolic", "gamma", "-o", "q.png"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert drawing.returncode == 2
    assert "mdpc[plot]" in drawing.stderr
