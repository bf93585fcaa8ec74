"""Verifying a million transitions, against only reading the file and solving the model."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas

import mdpc
from benchmarks.harness import REPOSITORY, Row, timed
from mdpc.simulation.simulate import simulate
from mdpc.simulation.simulator import Simulator
from mdpc.simulation.transition_files import write_transitions
from mdpc.verification.transitions.log_reader import read_log

_READERS: dict[str, tuple[str, Any]] = {
    "csv": ("pandas.read_csv", pandas.read_csv),
    "jsonl": ("pandas.read_json", partial(pandas.read_json, lines=True)),
    "npz": ("numpy.load", lambda path: dict(np.load(path))),
}
_CASES = (
    ("gridworld", {}, ("csv", "jsonl", "npz")),
    ("tandem_queue", {"SIZE": 299}, ("csv", "npz")),
)


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        for name, settings, suffixes in _CASES:
            load = partial(mdpc.load, REPOSITORY / "specs" / f"{name}.mdp", settings)
            model = load()
            solving, _ = timed(lambda load=load: mdpc.solve(load()), repeats=2)
            for suffix in suffixes:
                path = Path(folder) / f"{name}.{suffix}"
                record = partial(write_transitions, path, Simulator.of(model))
                simulate(model, "uniform", episodes=10_000, seed=0, max_steps=100, record=record)
                reader, read = _READERS[suffix]
                peer = f"{reader} and solve", timed(partial(read, path))[0] + solving
                job = f"10⁶ transitions of {name} ({model.state_count:,} states), .{suffix}"
                seconds, verdict = timed(partial(_verify, load, path))
                reading, _ = timed(partial(read_log, model, path), repeats=1)
                yield Row(job, seconds, *peer, verdict.passed, f"mdpc reads it in {reading:.2g} s")
            log = dict(np.load(path))
            np.savez(path, **log | {"reward": -log["reward"]})
            seconds, verdict = timed(partial(_verify, load, path))
            is_named = [found.id for found in verdict.diagnoses] == ["sign"]
            yield Row(f"{job}, with a mistake to diagnose", seconds, *peer, is_named)


def _verify(load: Any, path: Path) -> Any:
    return mdpc.verify(load(), transitions=path)
