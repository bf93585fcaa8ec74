"""Verdicts on a table of a million entries, against reading the file and solving the model.

That much is the least that any verdict must do, so a ratio close to 1 is the aim.
"""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import mdpc
from benchmarks.harness import Row, timed
from mdpc.io.agent_tables import read_q

_GRID = """
    const N = 500
    discount 0.99
    var x in 0..N - 1
    var y in 0..N - 1
    enum Direction {west, east, north, south}
    const DX = {west: -1, east: 1, north: 0, south: 0}
    const DY = {west: 0, east: 0, north: -1, south: 1}
    action move(d in Direction) {
      0.8: x' = (x + DX[d]) % N, y' = (y + DY[d]) % N
      0.1: x' = (x + DY[d]) % N, y' = (y + DX[d]) % N
      0.1: stay
      reward (7 * x' * x' + 13 * y' * x' + 3 * y') % 101 / 100
    }
"""
_PEER = "read the file, solve"


def rows() -> Iterator[Row]:
    model = mdpc.parse(_GRID)
    right = mdpc.solve(model).Q.to_numpy()
    wrong = mdpc.solve(mdpc.parse(_GRID, discount="0.95")).Q.to_numpy()
    with tempfile.TemporaryDirectory() as folder:
        names = {name: Path(folder, name) for name in ("right.npy", "right.csv", "wrong.npy")}
        np.save(names["right.npy"], right)
        np.save(names["wrong.npy"], wrong)
        cells = np.column_stack([*np.indices(right.shape).reshape(2, -1), right.ravel()])
        np.savetxt(
            names["right.csv"], cells, "%d,%d,%.9g", header="state,action,value", comments=""
        )
        for job, name, options, expected in [
            ("1,000,000 right entries, .npy", "right.npy", {}, []),
            ("the same as CSV", "right.csv", {}, []),
            ("with noise bands", "right.npy", {"learning_rate": 0.01}, []),
            ("a wrong discount, diagnosed", "wrong.npy", {}, ["wrong-discount"]),
        ]:
            seconds, verdict = timed(partial(mdpc.verify, model, q=names[name], **options), 2)
            floor, _ = timed(partial(_read_and_solve, model, names[name]), 2)
            found = [each.id for each in verdict.diagnoses[:1]]
            agrees = found == expected and verdict.passed == (not expected)
            yield Row(job, seconds, _PEER, floor, agrees)


def _read_and_solve(model: mdpc.Model, path: Path) -> None:
    read_q(model, path)
    mdpc.solve(model).Q.to_numpy()
