"""From a PRISM file to its answer, as whole processes, beside Storm with its default settings.

The cases are those of the Quantitative Verification Benchmark Set in `../shared/qvbs`, and each
answer is held to the published one. This suite has the models of a million states and more;
`prism_small` has the rest, and `prism_exact` those with a published fraction.
"""

import json
import math
import sys
from collections.abc import Iterator
from pathlib import Path
from subprocess import CalledProcessError
from time import perf_counter
from typing import Any

from benchmarks.harness import MDPC, REPOSITORY, Finished, Row, run_process

QVBS = REPOSITORY.parent / "shared" / "qvbs"
LARGE = 1_000_000
STORM = (sys.executable, Path(__file__).with_name("storm.py"))


def rows() -> Iterator[Row]:
    return rows_between(LARGE, math.inf)


def cases_between(least: float, most: float) -> list[dict[str, Any]]:
    cases = map(json.loads, (QVBS / "results.jsonl").read_text().splitlines())
    return [case for case in cases if least <= case["states"] < most]


def rows_between(least: float, most: float, exact: bool = False) -> Iterator[Row]:
    chosen = [case for case in cases_between(least, most) if "exact" in case or not exact]
    row(chosen[0], exact)  # compiles the kernels that installing did not
    return (row(case, exact) for case in chosen)


def row(case: dict[str, Any], exact: bool = False) -> Row:
    model, properties, name = QVBS / case["model"], QVBS / case["properties"], case["property"]
    settings = [f"{key}={json.dumps(value)}" for key, value in case["constants"].items()]
    options = ["--properties", properties, "--property", name, *(f"--set={x}" for x in settings)]
    ours = run_process(
        [*MDPC, "solve", model, *options, "--summary", "--format=json", *["--exact"] * exact]
    )
    seconds, note, _ = ask_storm(
        [model, properties, name, ",".join(settings), *["exact"] * exact], ours
    )
    found, published = json.loads(ours.output)["start_value"], case["value"]
    if exact:
        agrees = found["exact"] == case["exact"]
    else:
        agrees = math.isclose(found["value"], published, rel_tol=1e-6)
    job = ", ".join([model.stem, *settings, name, f"{case['states']:,} states"])
    return Row(job, ours.seconds, "Storm, exact" if exact else "Storm", seconds, agrees, note)


def ask_storm(arguments: list[str | Path], ours: Finished) -> tuple[float, str, str | None]:
    """Its time, a note on memory, and its answer if it has one."""
    began = perf_counter()
    try:
        peer = run_process([*STORM, *arguments])
    except CalledProcessError:
        return perf_counter() - began, "Storm had no answer by then", None
    return peer.seconds, f"{ours.megabytes:,.0f} MB against {peer.megabytes:,.0f} MB", peer.output
