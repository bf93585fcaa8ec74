import os
import signal
from pathlib import Path
from typing import NamedTuple

import pytest

from mdpc.cli import main

# The tests already run on every core.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")
# A shell starts a background job deaf to Ctrl-C, and its children would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

REPOSITORY = Path(__file__).parent.parent
# The shipped specs whose outcomes are few enough to list one by one.
SMALL_SPECS = [
    path
    for path in sorted(REPOSITORY.glob("specs/*.mdp"))
    if path.stem not in ("car_rental", "regulator", "savings")
]


class Ran(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def command(capsys):
    """Runs `mdpc` with some arguments in this process."""

    def run(*arguments):
        try:
            code = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            code = stop.code
        return Ran(code, *capsys.readouterr())

    return run


@pytest.fixture
def in_repository(monkeypatch):
    monkeypatch.chdir(REPOSITORY)
