"""Economists' and planners' models against hand-written NumPy, as whole processes.

The aim is twice as fast in geometric mean at 50,000 states, in no more memory, and a third as fast
at 3,750 states.
"""

import json
import sys
from collections.abc import Iterator

from benchmarks.harness import MDPC, Row, run_process

SPECS = {
    "savings": "specs/savings.mdp",
    "growth": "benchmarks/models/growth.mdp",
    "orders": "benchmarks/models/orders.mdp",
}
LARGE = {
    "savings": {"WEALTHS": 500, "INCOMES": 100},
    "growth": {"CAPITALS": 500, "SHOCKS": 100},
    "orders": {"CAPACITY": 999, "MARKETS": 50, "LARGEST": 400, "DEMAND": 60},
}
SMALL = {
    "savings": {"WEALTHS": 150, "INCOMES": 25},
    "growth": {"CAPITALS": 150, "SHOCKS": 25},
    "orders": {"CAPACITY": 149, "MARKETS": 25, "LARGEST": 120, "DEMAND": 30},
}


def compare(jobs: dict[str, dict[str, int]]) -> Iterator[Row]:
    for name, sizes in jobs.items():
        settings = [f"--set={constant}={size}" for constant, size in sizes.items()]
        command = [*MDPC, "solve", SPECS[name], *settings, "--summary", "--format=json"]
        own = run_process(command, repeats=3)
        script = [sys.executable, "benchmarks/planning_numpy.py", name, *map(str, sizes.values())]
        peer = run_process(script, repeats=3)
        found = json.loads(own.output)
        lower, upper = (found["start_value"][end] for end in ("lower", "upper"))
        # The peer has a tolerance of its own, as wide as mdpc's may be.
        agrees = (
            lower - 1e-5 * (1 + abs(lower)) <= float(peer.output) <= upper + 1e-5 * (1 + abs(upper))
        )
        note = f"{own.megabytes:.0f} MB against {peer.megabytes:.0f} MB"
        job = f"{name}, {found['state_count']:,} states"
        yield Row(job, own.seconds, "NumPy", peer.seconds, agrees, note)


def rows() -> Iterator[Row]:
    return compare(LARGE)
