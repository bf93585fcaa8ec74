"""One requirement on queues of 100,000 states. The aims are 10 against HiGHS and 2 against Storm.

HiGHS gets the linear program over occupancies, built outside its time, and mdpc the explored model.
Against Storm, whole processes are timed. A peer that is stopped counts with the time that it had.
"""

import json
import signal
import subprocess
import sys
from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.optimize import linprog
from scipy.sparse import csr_array

import mdpc
from benchmarks.harness import MDPC, REPOSITORY, Row, run_process, timed
from mdpc.base.numbers.numerals import to_float

_MODELS = REPOSITORY / "benchmarks" / "models"
_JOBS = {"budget": "tandem queue, 316 × 316", "budget_line": "single queue, 100,000 states"}
# HiGHS is stopped at this multiple of mdpc's time. storm.py stops itself after so many seconds.
_PATIENCE, _STORM_SECONDS = 15, 60


def rows() -> Iterator[Row]:
    for name, job in _JOBS.items():
        model = mdpc.load(_MODELS / f"{name}.mdp")
        seconds, solution = timed(partial(mdpc.solve, model), repeats=2)
        peer_seconds, cost = _highs(model, _PATIENCE * seconds)
        note = "HiGHS was stopped" if cost is None else ""
        agrees = cost is None or bool(np.isclose(cost, float(solution.start_value), rtol=1e-5))
        yield Row(job, seconds, "HiGHS", peer_seconds, agrees, note)
    yield _against_storm()


def _highs(model: mdpc.Model, limit: float) -> tuple[float, float | None]:
    graph, size = model.graph, model.state_count
    shape, chances = (graph.choice_count, size), model.dynamics.probability.rounded.values
    leaving = csr_array((np.ones(shape[0]), graph.owners(), np.arange(shape[0] + 1)), shape)
    arriving = csr_array((chances, graph.successor, graph.first_branch), shape)
    start = np.bincount(model.start.graph.successor, model.start.probability.rounded.values, size)
    (requirement,) = model.requirements
    program = partial(
        linprog,
        -model.dynamics.reward.rounded.values,
        csr_array(model.measures[requirement.measure].amount.rounded.values[None]),
        [to_float(requirement.bound)],
        (leaving - model.discount * arriving).T,
        start,
        options={"time_limit": limit},
    )
    seconds, result = timed(program, repeats=1)
    return seconds, result.fun if result.success else None


def _against_storm() -> Row:
    ours = run_process([*MDPC, "solve", _MODELS / "budget.mdp", "--summary", "--format", "json"])
    cost, job = json.loads(ours.output)["start_value"]["value"], _JOBS["budget"]
    files = _MODELS / "budget.prism", _MODELS / "budget.props"
    try:
        storm = run_process([sys.executable, _MODELS.parent / "storm.py", *files, "budget", ""])
    except subprocess.CalledProcessError as error:
        if error.returncode != -signal.SIGALRM:
            raise
        return Row(job, ours.seconds, "Storm", _STORM_SECONDS, True, "Storm was stopped")
    agrees = bool(np.isclose(float(storm.output.split()[-1]), cost, rtol=1e-5))
    return Row(job, ours.seconds, "Storm", storm.seconds, agrees)
