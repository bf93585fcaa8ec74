"""A whole properties file of a million-state model, beside Storm with its default settings.

Each tool is one process, which explores the model once for all the properties. Every answer is held
to the one that the Quantitative Verification Benchmark Set publishes.
"""

import json
import math
from collections.abc import Iterator
from typing import Any

from benchmarks.harness import MDPC, Row, run_process
from benchmarks.prism import LARGE, QVBS, ask_storm, cases_between


def rows() -> Iterator[Row]:
    by_model: dict[str, list[dict[str, Any]]] = {}
    for case in cases_between(LARGE, 1.5 * LARGE):
        by_model.setdefault(f"{case['model']} {case['constants']}", []).append(case)
    return (row(cases) for cases in by_model.values() if len(cases) > 1)


def row(cases: list[dict[str, Any]]) -> Row:
    first = cases[0]
    model, properties = QVBS / first["model"], QVBS / first["properties"]
    settings = [f"{key}={json.dumps(value)}" for key, value in first["constants"].items()]
    options = ["--properties", properties, "--format=json", *(f"--set={x}" for x in settings)]
    run_process([*MDPC, "check", model, *options])  # compiles the kernels that installing did not
    ours = run_process([*MDPC, "check", model, *options])
    seconds, note, _ = ask_storm([model, properties, "", ",".join(settings)], ours)
    found = {x["name"]: x["start_value"]["value"] for x in json.loads(ours.output)["properties"]}
    agrees = all(math.isclose(found[x["property"]], x["value"], rel_tol=1e-6) for x in cases)
    job = ", ".join(
        [model.stem, *settings, f"{len(found)} properties", f"{first['states']:,} states"]
    )
    return Row(job, ours.seconds, "Storm", seconds, agrees, note)
