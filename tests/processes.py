"""Runs mdpc as a process of its own, as a shell would."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

SPECS = Path(__file__).parents[1] / "specs"
INVEST = SPECS / "invest.mdp"
MDPC = [sys.executable, "-m", "mdpc"]
# Far longer than anything here takes, and far shorter than a job that fails to stop.
PATIENCE = 120

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's devices and limits")


def run(*arguments, shell="exec {}", **environment):
    """`shell` is a command line with a place for mdpc's, for redirections and `ulimit`."""
    # Under a limit on file sizes, Python would leave truncated bytecode for every later run.
    environment["PYTHONDONTWRITEBYTECODE"] = 1
    return subprocess.run(
        ["bash", "-c", shell.format('"$@"'), "bash", *MDPC, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=5 * PATIENCE,
        env=os.environ | {name: str(value) for name, value in environment.items()},
    )


@contextmanager
def started(*command):
    """In a session of its own, which is how its descendants are found."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(
        list(map(str, command)),
        text=True,
        start_new_session=True,
        **pipes,
    ) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def processor_seconds(process):
    """Of each living process in its session."""
    found = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            fields = path.read_text().rpartition(")")[2].split()
            if int(fields[3]) == process.pid and fields[0] != "Z":
                found[int(path.parent.name)] = int(fields[11]) / os.sysconf("SC_CLK_TCK")
    return found


def wait_until(condition):
    end = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.05)
