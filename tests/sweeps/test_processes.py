"""Sweeps in real processes and on a real Dask cluster, with some of them killed."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

import mdpc
from mdpc.base.workers import LocalProcesses
from mdpc.cli import main

SPECS = Path(__file__).parents[2] / "specs"
POINTS = 40
SWEEP = ["sweep", "gambler.mdp", "--over", f"p=0.1..0.49@{POINTS}", "--set", "GOAL=160", "--exact"]


@contextmanager
def running(*command, folder):
    """In a session of its own, so that it ends with all that it has started."""
    folder.mkdir(exist_ok=True)
    with (folder / "log").open("ab") as log:
        arguments = [sys.executable, "-m", *map(str, command)]
        process = subprocess.Popen(arguments, cwd=folder, stderr=log, start_new_session=True)
    try:
        yield process
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def wait_for(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def rows_in(table):
    return len(table.read_text().splitlines()) - 1 if table.exists() else 0


@pytest.fixture
def home(tmp_path):
    (folder := tmp_path / "home").mkdir()
    (folder / "gambler.mdp").write_bytes((SPECS / "gambler.mdp").read_bytes())
    return folder


@pytest.fixture(scope="module")
def local_table(tmp_path_factory):
    table = tmp_path_factory.mktemp("local") / "table.csv"
    assert main(["sweep", str(SPECS / SWEEP[1]), *SWEEP[2:], "--jobs", "1", "-o", str(table)]) == 0
    return table.read_text()


def test_a_script_needs_no_main_guard(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "import mdpc\nprint('once')\n"
        f"result = mdpc.sweep({str(SPECS / 'invest.mdp')!r}, {{'gamma': [0, 1]}}, workers=2)\n"
        "print(*(point.start_value for point in result))"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)
    assert (done.stdout, done.stderr) == ("once\n3 5\n", "")


def test_a_process_that_dies_takes_only_its_own_job():
    with LocalProcesses(1) as pool:
        dying, next_job = pool.submit(os._exit, 1), pool.submit(pow, 2, 5)
        assert next_job.result() == 32
        with pytest.raises(mdpc.LimitError, match="died"):
            dying.result()


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_command_leaves_no_worker_and_resumes(home, local_table, stop):
    psutil, table = pytest.importorskip("psutil"), home / "table.csv"
    command = ["mdpc", *SWEEP, "--jobs", 2, "-o", table.name]
    with running(*command, folder=home) as process:
        wait_for(lambda: rows_in(table) >= 3 or process.poll() is not None)
        workers = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(stop)
        process.wait(60)
    assert len(workers) >= 2 and rows_in(table) < POINTS
    assert "Traceback" not in (home / "log").read_text()

    def has_ended(worker):
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_for(lambda: all(map(has_ended, workers)))
    with running(*command, folder=home) as process:
        assert process.wait(180) == 0
    assert table.read_text() == local_table
    assert "points were already in" in (home / "log").read_text()


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_gives_the_local_table(tmp_path, home, local_table):
    distributed, table = pytest.importorskip("distributed"), home / "table.csv"
    on_loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    card = tmp_path / "scheduler.json"
    with ExitStack() as stack:

        def start(name, *command):
            return stack.enter_context(running(*command, folder=tmp_path / name))

        start("scheduler", "dask", "scheduler", *on_loopback, "--port", 0, "--scheduler-file", card)
        wait_for(lambda: card.exists() and card.read_text().rstrip().endswith("}"))
        address = json.loads(card.read_text())["address"]
        worker = ["dask", "worker", address, *on_loopback, "--nthreads", 1, "--no-nanny"]
        doomed, _ = start("first", *worker), start("second", *worker)
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=180)
        sweep = start("home", "mdpc", *SWEEP, "--scheduler", address, "-o", table.name)
        wait_for(lambda: rows_in(table) >= 5 or sweep.poll() is not None)
        doomed.kill()
        assert rows_in(table) < POINTS
        assert sweep.wait(180) == 0, (home / "log").read_text()
        assert table.read_text() == local_table

        model, options = mdpc.load(SPECS / "invest.mdp"), {"steps": 500, "seeds": 3}
        remote = mdpc.learn(model, scheduler=address, **options)
        assert remote.to_dataframe().equals(mdpc.learn(model, **options).to_dataframe())


def test_a_missing_extra_is_named(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "distributed", None)
    arguments = [str(SPECS / "invest.mdp"), "--over", "gamma=0,1", "--scheduler", "unused"]
    assert main(["sweep", *arguments]) == 2
    assert "mdpc[cluster]" in capsys.readouterr().err
