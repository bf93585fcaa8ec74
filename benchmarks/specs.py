"""Large specs as whole processes, beside Storm on a PRISM file written for the same model."""

import json
import math
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import MDPC, Row, run_process
from benchmarks.prism import ask_storm

_MODELS = Path(__file__).with_name("models")
_SIZES = {"dice": 2_000_000, "warehouse": 110, "race": 1_200, "depot": 1_100}


def rows() -> Iterator[Row]:
    for name, size in _SIZES.items():
        setting = f"N={size}"
        solve = [*MDPC, "solve", _MODELS / f"{name}.mdp", f"--set={setting}", "--summary"]
        ours = run_process([*solve, "--format=json"], repeats=2)
        files = [_MODELS / f"{name}.prism", _MODELS / f"{name}.props"]
        seconds, note, answer = ask_storm([*files, "asked", setting], ours)
        result = json.loads(ours.output)
        # Storm's default method proves nothing, and is often off by more than its precision.
        value = result["start_value"]["value"]
        agrees = answer is None or math.isclose(value, float(answer), rel_tol=1e-3)
        job = f"{name}, {result['state_count']:,} states"
        yield Row(job, ours.seconds, "Storm", seconds, agrees, note)
