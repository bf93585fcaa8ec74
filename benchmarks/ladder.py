"""Every command on a ladder of sizes, to find cliffs: jobs that cost far more than larger ones.

A row is one command on one shape of model. It shows the size that comes off worst, beside what that
is allowed: twice the time of a larger size, plus half a second. Each job is a fork of this process,
so start-up does not hide a cliff. `python -m benchmarks.ladder WORD …` prints every time of the
rows whose names hold all the words.
"""

import os
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator
from importlib import import_module
from itertools import combinations
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

from benchmarks.harness import REPOSITORY, Row
from mdpc.cli import main

# Rungs lie just below the sizes at which mdpc changes its method, as well as far above them.
STATES = (200, 950, 3_000, 10_000, 100_000)
# The top rung is only for commands whose output does not grow with the model.
_TO_THE_TOP = ("solve", "check a bound", "check a tie", "simulate", "convert to .npz", "verify")
_MOST_SECONDS = 20
# Holds, fails, and inconclusive or refused.
_ORDERLY_EXITS = (0, 1, 3)
_LIBRARIES = (
    "llvmlite.binding",
    "matplotlib.figure",
    "scipy.sparse.linalg",
    "scipy.stats",
    "mdpc.api",
)
_MODELS = Path(__file__).with_name("models")


class Shape(NamedTuple):
    """`setting` gives about so many states. `action` is available in the start. The commands that
    are `refused` do not go with the objective."""

    path: Path
    setting: Callable[[int], str]
    action: str
    options: tuple[str, ...] = ()
    refused: tuple[str, ...] = ()


def _side(name: str, dimensions: int) -> Callable[[int], str]:
    return lambda states: f"{name}={int(states ** (1 / dimensions)) - 1}"


_QUEUE = Shape(REPOSITORY / "specs" / "tandem_queue.mdp", _side("SIZE", 2), "serve(slow,slow)")
SHAPES = {
    "queue": _QUEUE,
    "scattered": Shape(
        _MODELS / "scattered.mdp",
        _side("N", 1),
        "jump(0)",
        refused=("explain an algorithm", "learn"),
    ),
    "dice": Shape(_MODELS / "dice.mdp", _side("N", 1), "safe"),
    "warehouse": Shape(_MODELS / "warehouse.mdp", _side("N", 3), "east"),
    "horizon": Shape(_MODELS / "depot.mdp", _side("N", 2), "bring(0)", ("--horizon=40",)),
}
# In these, MODEL is the shape with its settings. A job may read what an earlier one wrote.
COMMANDS = {
    "solve": "solve MODEL --summary",
    "solve in full": "solve MODEL --format=csv",
    "evaluate": "solve MODEL --summary --policy=uniform",
    "occupancy": "solve MODEL --summary --occupancy",
    "check a bound": "check MODEL --claim=abs(V(start)-Q(start,ACTION))>=0",
    "check a tie": "check MODEL --claim=V(start)*V(start)==V(start)^2",
    "simulate": "simulate MODEL --episodes=2",
    "convert to .npz": "convert MODEL -o OUT.npz",
    "solve the .npz": "solve OUT.npz --summary",
    "convert --flat": "convert MODEL --flat -o OUT.mdp",
    "solve the flat spec": "solve OUT.mdp --summary",
    "convert to PRISM": "convert MODEL -o OUT.prism",
    "explain": "explain MODEL",
    "explain an algorithm": "explain MODEL --algorithm=value-iteration --sweeps=20",
    "verify": "verify MODEL --policy=uniform",
    "learn": "learn MODEL --steps=2000 --seeds=1",
    "sweep": "sweep MODEL --over=discount=0.5,0.9,0.99 --jobs=1",
    "show": "show MODEL --kind=report -o OUT.html",
}


def rows() -> Iterator[Row]:
    for name, times, is_orderly in _ladders():
        small, large = _worst_pair(times)
        job, peer = f"{name}, {small:,} states", f"Allowed by {large:,} states"
        yield Row(job, times[small], peer, _allowed(times[large]), is_orderly)


def _worst_pair(times: dict[int, float]) -> tuple[int, int]:
    return max(combinations(times, 2), key=lambda pair: times[pair[0]] / _allowed(times[pair[1]]))


def _allowed(seconds: float) -> float:
    return 2 * seconds + 0.5


def _ladders(*words: str) -> Iterator[tuple[str, dict[int, float], bool]]:
    """Each command on each shape: its times by size, and whether every job ended as it should."""
    for library in _LIBRARIES:
        import_module(library)
    with tempfile.TemporaryDirectory() as folder:
        for kind, shape in SHAPES.items():
            for title, command in COMMANDS.items():
                if title in shape.refused or not all(word in f"{title}: {kind}" for word in words):
                    continue
                sizes = STATES if title in _TO_THE_TOP else STATES[:-1]
                jobs = {n: _arguments(command, shape, n, f"{folder}/{kind}{n}") for n in sizes}
                ran = {states: _run(arguments) for states, arguments in jobs.items()}
                times = {states: seconds for states, (seconds, _) in ran.items()}
                small, large = _worst_pair(times)
                if times[small] > _allowed(times[large]):  # it may have had to compile a kernel
                    times[small] = _run(jobs[small])[0]
                yield f"{title}: {kind}", times, all(x in _ORDERLY_EXITS for _, x in ran.values())


def _arguments(command: str, shape: Shape, states: int, output: str) -> list[str]:
    model = [str(shape.path), f"--set={shape.setting(states)}", *shape.options]
    words = (x.replace("OUT", output).replace("ACTION", shape.action) for x in command.split())
    return [part for word in words for part in (model if word == "MODEL" else [word])]


def _run(arguments: list[str]) -> tuple[float, int]:
    """The seconds and the exit code. Processor time counts if it is less, so that other load on the
    machine makes no cliff."""
    sys.stdout.flush()
    began = perf_counter()
    if not (child := os.fork()):
        for stream in sys.stdout, sys.stderr:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        signal.setitimer(signal.ITIMER_PROF, _MOST_SECONDS)
        code = 2
        try:
            code = main(arguments)
        finally:
            os._exit(code)
    _, status, usage = os.wait4(child, 0)
    seconds = min(perf_counter() - began, usage.ru_utime + usage.ru_stime)
    return seconds, os.waitstatus_to_exitcode(status)


if __name__ == "__main__":
    print(f"{'states':36}", *(f"{states:7,}" for states in STATES))
    for name, times, is_orderly in _ladders(*sys.argv[1:]):
        small, large = _worst_pair(times)
        is_cliff = times[small] > _allowed(times[large])
        remarks = ["cliff"] * is_cliff + ["failed"] * (not is_orderly)
        print(
            f"{name:36}", *(f"{seconds:7.2f}" for seconds in times.values()), *remarks, flush=True
        )
