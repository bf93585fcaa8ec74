"""Ctrl-C, full disks, closed pipes and two runs at once lose nothing and leave nothing behind."""

import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

import mdpc
from mdpc.base.files import replacing
from tests.processes import (
    INVEST,
    MDPC,
    PATIENCE,
    SPECS,
    on_linux,
    processor_seconds,
    run,
    started,
    wait_until,
)

pytestmark = on_linux

# Half-way through a file, in a step that takes years and never lets Python handle a signal.
DEAF_JOB = """
import sys
from mdpc.cli.supervisor import supervised
from mdpc.base import files
from mdpc.base.files import replacing

def job():
    with replacing(sys.argv[1] + "/out") as file, files.temporary_folder() as folder:
        file.write(b"half")
        print(folder, flush=True)
        sum(range(10**18))

sys.exit(supervised(job))
"""


@pytest.mark.parametrize(
    ("send", "stop"),
    [(os.killpg, signal.SIGINT), (os.kill, signal.SIGINT), (os.kill, signal.SIGTERM)],
)
def test_a_job_that_cannot_hear_is_stopped_and_tidied_after(send, stop, tmp_path):
    (tmp_path / "out").write_text("earlier")
    with started(sys.executable, "-c", DEAF_JOB, tmp_path) as process:
        folder = process.stdout.readline().strip()
        wait_until(lambda: max(processor_seconds(process).values()) > 0.2)
        send(process.pid, stop)
        assert process.communicate(timeout=PATIENCE) == ("", "")
    assert (process.returncode, os.path.exists(folder)) == (128 + stop, False)
    assert {x.name: x.read_text() for x in tmp_path.iterdir()} == {"out": "earlier"}


def test_a_job_that_the_system_kills_is_reported(tmp_path):
    with started(sys.executable, "-c", DEAF_JOB, tmp_path) as process:
        process.stdout.readline()
        (job,) = processor_seconds(process).keys() - {process.pid}
        os.kill(job, signal.SIGKILL)
        assert "for want of memory" in process.communicate(timeout=PATIENCE)[1]
    assert (process.returncode, [*tmp_path.iterdir()]) == (3, [])


def test_no_job_outlives_its_command(tmp_path):
    job = DEAF_JOB.replace("sum(range(10**18))", "while True: pass")
    with started(sys.executable, "-c", job, tmp_path) as process:
        process.stdout.readline()
        process.kill()
        wait_until(lambda: not processor_seconds(process))
    assert [*tmp_path.iterdir()] == []


DEAF_WORKERS = """
from mdpc.base.workers import LocalProcesses
from mdpc.cli.supervisor import supervised

def job():
    with LocalProcesses(2) as pool:
        list(pool.map(sum, [range(10**18)] * 2))
"""


@pytest.mark.parametrize(
    ("call", "busy"), [("supervised(lambda: sum(range(10**18)))", 1), ("supervised(job)", 2)]
)
def test_kill_9_ends_processes_that_never_return_to_python(call, busy):
    with started(sys.executable, "-c", DEAF_WORKERS + call) as process:
        wait_until(lambda: sum(x > 0.5 for x in processor_seconds(process).values()) >= busy)
        process.kill()
        wait_until(lambda: not processor_seconds(process))


TANGLE = """
param p in [0, 1] = 0.123456789
discount 0.999999937
var x in 0..2999
action go { reward x % 7, n ~ uniform(1..9), p: x' = (x * x + 311 * n) % 3000, otherwise: stay }
"""
LONG_JOBS = {
    "exploring": ("discount 1\nvar x in 0..10^12\nstart x = 0\naction a { x' = x + 1 }", "solve"),
    "compiled loops": (TANGLE, "solve --horizon 1000000000 --discount 1"),
    "flint": (TANGLE, "solve --exact"),
    "simulating": (TANGLE, "simulate --policy uniform --episodes 1000000 --output log.csv"),
    "learning": (TANGLE, "learn --agent q-learning --discount 0.9 --steps 100000000000"),
    "workers": (TANGLE, "sweep --over p=0.1234567,0.2345678 --exact --jobs 2"),
}


def interrupted(name, folder):
    """Yields once the signal is sent."""
    text, line = LONG_JOBS[name]
    (folder / "m.mdp").write_text(text)
    with started("env", "-C", folder, *MDPC, *line.split(), "m.mdp") as process:
        wait_until(lambda: max(processor_seconds(process).values()) > 2)
        os.killpg(process.pid, signal.SIGINT)
        yield
        assert process.communicate(timeout=PATIENCE) == ("", "")
        wait_until(lambda: not processor_seconds(process))
    assert (process.returncode, os.listdir(folder)) == (130, ["m.mdp"])


@pytest.mark.slow
@pytest.mark.parametrize("name", LONG_JOBS)
def test_ctrl_c_stops_a_command(name, tmp_path):
    assert len([*interrupted(name, tmp_path)]) == 1


# A limit on the size of files fails a write just as a full disk does.
FULL_DISK = "ulimit -f 1; exec {}"
WRITERS = {
    "m.npz": "convert",
    "m.mdp": "convert --flat",
    **{f"m.{suffix}": "convert" for suffix in ("prism", "graphml")},
    **{f"m.{suffix}": "show" for suffix in ("html", "png", "dot")},
    "log.csv": "simulate",
    "q.csv": "learn --agent q-learning --episodes 5",
}


@pytest.mark.parametrize(
    "name", ["m.npz", *(pytest.param(x, marks=pytest.mark.slow) for x in [*WRITERS][1:])]
)
def test_a_full_disk_leaves_the_earlier_file(name, tmp_path):
    (path := tmp_path / name).write_text("earlier")
    line = WRITERS[name].split()
    ran = run(*line, SPECS / "gridworld.mdp", "--output", path, shell=FULL_DISK)
    assert (ran.returncode, f"cannot write {path}" in ran.stderr) == (2, True)
    assert {x.name: x.read_text() for x in tmp_path.iterdir()} == {name: "earlier"}


@pytest.mark.slow
def test_a_sweep_resumes_after_a_full_disk(tmp_path):
    path = tmp_path / "out.csv"
    sweep = "sweep", INVEST, "--over", "gamma=0..1@60", "--jobs", 1, "-o", path
    for elsewhere in ("--journal", os.devnull), ():
        ran = run(*sweep, *elsewhere, shell=FULL_DISK)
        assert (ran.returncode, "Traceback" in ran.stderr) == (2, False)
        assert str(path) in ran.stderr
        assert path.read_text().endswith("\n")
    assert "were already in" in run(*sweep).stderr
    assert len(path.read_text().splitlines()) == 61


@pytest.mark.parametrize(
    ("arguments", "shell", "code", "message"),
    [
        (["solve", INVEST], "{} >/dev/full", 2, "error: the output: No space left on device\n"),
        (["--help"], "{} >/dev/full", 2, "error: the output: No space left on device\n"),
        (["solve", INVEST], "exec > >(:); wait $!; {}", 141, ""),
        (
            ["sweep", INVEST, "--over", "gamma=0,1", "--jobs", 1],
            "exec > >(:); wait $!; {}",
            141,
            "",
        ),
        (["check", INVEST, "--claim", "V(A) == 0"], "{} >&- 2>&- <&-", 1, ""),
        (["solve", "absent.mdp"], "{} 2>/dev/full", 2, ""),
    ],
    ids=["full", "help", "pipe", "pipe of a sweep", "closed", "full errors"],
)
def test_a_broken_stream_gives_its_exit_code(arguments, shell, code, message):
    ran = run(*arguments, shell=shell, PYTHONUNBUFFERED="")
    assert (ran.returncode, ran.stderr) == (code, message)


def test_two_writers_at_once_leave_one_whole_file(tmp_path):
    both = Barrier(2, timeout=PATIENCE)

    def write(letter):
        with replacing(tmp_path / "out") as file:
            for _ in range(2):
                file.write(letter * 100_000)
                both.wait()

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(write, [b"a", b"b"]))
    assert [x.read_bytes() for x in tmp_path.iterdir()] in ([b"a" * 200_000], [b"b" * 200_000])


@pytest.mark.slow
def test_two_sweeps_at_once_with_an_empty_cache(tmp_path):
    sweep = "sweep", INVEST, "--over", "gamma=0..1@40", "--jobs", 1, "-o"
    twice = "{0} & {0} && wait $!"
    ran = run(*sweep, tmp_path / "a.csv", shell=twice, XDG_CACHE_HOME=tmp_path / "cache")
    assert ran.returncode == 0
    assert "40 of 40 points were already" in run(*sweep, tmp_path / "a.csv").stderr
    assert len((tmp_path / "a.csv").read_text().splitlines()) == 41


def test_a_replaced_file_keeps_its_link_and_stays_private(tmp_path):
    (path := tmp_path / f"{'long' * 60}.npz").touch(0o600)
    (link := tmp_path / "link.npz").symlink_to(path)
    mdpc.save(mdpc.parse("discount 1\naction go { reward 7, end }"), link)
    assert (link.is_symlink(), path.stat().st_mode & 0o777) == (True, 0o600)
    assert mdpc.solve(mdpc.load(path)).start_value == 7


@pytest.mark.parametrize(
    ("library", "extra", "line"),
    [
        ("matplotlib", "plot", "show -o m.png"),
        ("matplotlib", "plot", "sweep --over gamma=0,1 -o m.svg"),
        ("matplotlib", "plot", "learn --agent q-learning --report m.png"),
        ("torch", "deep", "learn --agent dqn"),
        ("distributed", "cluster", "sweep --over gamma=0,1 --scheduler unused"),
    ],
)
def test_a_missing_extra_is_named(command, monkeypatch, tmp_path, library, extra, line):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, library, None)
    ran = command(*line.split(), SPECS / "gridworld.mdp" if "show" in line else INVEST)
    assert (ran.code, f"mdpc[{extra}]" in ran.err, os.listdir()) == (2, True, [])
