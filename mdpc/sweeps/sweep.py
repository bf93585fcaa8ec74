"""`mdpc.sweep`, and its result."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import closing
from fractions import Fraction
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from mdpc.base import progress
from mdpc.base.diagnostics import LimitError, SpecError, SpecWarning
from mdpc.base.files import PathLike
from mdpc.base.workers import open_executor
from mdpc.lang.mdp.settings import Settings
from mdpc.model.model import Model
from mdpc.render.document import USUAL, Detail, Document, Result
from mdpc.solvers.request import DEFAULT_TOLERANCE, check_tolerance
from mdpc.sweeps.axes import Setting, check_count, read_axis
from mdpc.sweeps.job import plan
from mdpc.sweeps.results import Failed, Solved, open_journal
from mdpc.sweeps.worker import solve_all

_MOST_WARNINGS = 10


class Point(NamedTuple):
    """One solve of a sweep. `was_journalled` says that an earlier run solved it."""

    at: Mapping[str, Setting]
    result: Solved | Failed
    was_journalled: bool = False

    @property
    def settings(self) -> dict[str, Any]:
        """The value of each swept name. Numbers are Fractions."""
        return {name: setting.value for name, setting in self.at.items()}

    @property
    def error(self) -> str | None:
        return self.result.error if isinstance(self.result, Failed) else None

    @property
    def solved(self) -> Solved:
        """The result, or the point's error raised again."""
        if isinstance(self.result, Failed):
            kind = LimitError if self.result.is_over_limit else SpecError
            raise kind(f"at {self}: {self.result.error.removeprefix('error: ')}")
        return self.result

    @property
    def start_value(self) -> Fraction | float:
        return self.solved.start.item

    @property
    def measures(self) -> dict[str, Fraction | float]:
        return {name: total.item for name, total in self.solved.measures.items()}

    @property
    def prices(self) -> dict[str, Fraction | float]:
        return {name: price.item for name, price in self.solved.prices.items()}

    def __str__(self) -> str:
        return ", ".join(f"{name}={setting.text}" for name, setting in self.at.items())


class Sweep(Result):
    """The points in order, with the last name changing fastest."""

    def __init__(self, names: Sequence[str], points: list[Point], has_states: bool) -> None:
        self.names, self.points, self.has_states = tuple(names), points, has_states

    @property
    def failures(self) -> list[Point]:
        return [point for point in self.points if point.error is not None]

    def __iter__(self) -> Iterator[Point]:
        return iter(self.points)

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, number: int) -> Point:
        return self.points[number]

    def document(self, detail: Detail = USUAL) -> Document:
        from mdpc.sweeps.views import SweepDocument

        return SweepDocument(self, detail)

    def __repr__(self) -> str:
        failed = f", {len(self.failures):,} failed" if self.failures else ""
        return f"<Sweep over {', '.join(self.names)}: {len(self):,} points{failed}>"


def sweep(
    spec: PathLike | Model,
    over: Mapping[str, object],
    settings: Mapping[str, object] | None = None,
    *,
    discount: object = None,
    horizon: object = None,
    entropy: object = None,
    property: str | int | None = None,
    properties: PathLike | None = None,
    policy: PathLike | None = None,
    states: str | int | Iterable[object] = (),
    mode: str | None = None,
    tolerance: float = DEFAULT_TOLERANCE,
    relative: bool = True,
    step: int = 0,
    occupancy: bool = False,
    risk: bool = False,
    rules: bool = False,
    fully_observed: bool = False,
    time_limit: float | None = None,
    executor: Executor | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    journal: PathLike | None = None,
    reuse: bool = True,
    on_point: Callable[[Point], None] | None = None,
) -> Sweep:
    """Solve a spec at every combination of some values of its parameters.

    Args:
        spec: A model, or whatever `load` takes.
        over: Maps a parameter, a constant, "discount", "horizon" or "entropy" to a list, a range,
            or text such as "0..1:0.1".
        settings, discount, horizon, entropy, property, properties: As for `load`, at every point.
        policy: The name or file of a policy to evaluate, instead of optimising.
        states: The states whose V, Q and best actions are kept, or "all".
        mode, tolerance, relative, step, fully_observed, time_limit: As for `solve`.
        occupancy, risk, rules: As for `solve`. The occupancy is that of the `states`.
        executor: A `concurrent.futures` executor to run the points.
        workers: Or a number of local processes, by default one per core. 1 means this process.
        scheduler: Or the address of a Dask scheduler.
        journal: A file that results are added to. Those already in it are not solved again.
        reuse: Whether neighbouring points share an explored model and warm starts.
        on_point: Called with each `Point` as it arrives.

    Returns:
        The points, each with its start value. One that has failed holds its error instead.

    Example:
        >>> result = sweep("specs/invest.mdp", {"gamma": "0..1:0.5"}, workers=1)
        >>> [float(point.start_value) for point in result]
        [3.0, 3.0, 5.0]
    """
    if not over:
        raise SpecError("a sweep needs at least one name to go over")
    check_tolerance(tolerance)
    axes = {name: read_axis(name, values) for name, values in over.items()}
    check_count(math.prod(map(len, axes.values())))
    options = {"mode": mode, "tolerance": tolerance, "relative": relative, "step": step}
    if fully_observed or (isinstance(spec, Model) and spec.is_fully_observed):
        options["fully_observed"] = True
    if time_limit is not None:
        options["time_limit"] = time_limit
    fixed = Settings(settings or {}, discount, horizon, entropy)
    # A reused model has only mean rewards, and no spec: too little for risk and for rules.
    reuse = reuse and not (risk or rules)
    job = plan(spec, axes, fixed, property, properties, policy, states, options)._replace(
        reuse=reuse, analyses=("occupancy",) * occupancy + ("risk",) * risk + ("rules",) * rules
    )
    if occupancy and job.states == ():
        raise SpecError("--occupancy gives one number a state, so a sweep needs --state or --all")
    grid = list(product(*axes.values()))
    done: dict[int, Point] = {}

    def texts(number: int) -> dict[str, str]:
        return {name: setting.text for name, setting in zip(axes, grid[number], strict=True)}

    def arrive(number: int, result: Solved | Failed, was_journalled: bool) -> None:
        done[number] = Point(dict(zip(axes, grid[number], strict=True)), result, was_journalled)
        if on_point is not None:
            on_point(done[number])

    with open_journal(journal, job.fingerprint()) as kept:
        for number in range(len(grid)) if kept else ():
            if kept and (known := kept.find(texts(number))) is not None:
                arrive(number, known, True)
        todo = {n: grid[n] for n in _by_line(list(axes.values()), job.along) if n not in done}
        with (
            open_executor(len(todo), executor, workers, scheduler) as pool,
            closing(solve_all(job, todo, pool)) as arriving,
        ):
            for number, result in arriving:
                if kept and isinstance(result, Solved):
                    kept.add(texts(number), result)
                arrive(number, result, False)
                progress.report("sweeping", len(done) / len(grid))
    points = [done[number] for number in range(len(grid))]
    _warn(points)
    return Sweep(list(axes), points, job.states != ())


def _by_line(axes: list[list[Setting]], along: int) -> list[int]:
    """The points' numbers, reordered so that the axis `along` changes fastest."""
    numbers = np.arange(math.prod(map(len, axes))).reshape([len(axis) for axis in axes])
    order: list[int] = np.moveaxis(numbers, along, -1).ravel().tolist()
    return order


def _warn(points: list[Point]) -> None:
    """Each different warning or note once, with where it applies unless that is everywhere."""
    places: dict[str, list[Point]] = {}
    solved = [point for point in points if point.error is None]
    for point in solved:
        for note in point.solved.notes:
            places.setdefault(note, []).append(point)
    for note, found in list(places.items())[:_MOST_WARNINGS]:
        others = f" and {len(found) - 1:,} more" if len(found) > 1 else ""
        where = "" if len(found) == len(points) else f"\n  at {found[0]}{others}"
        warnings.warn(SpecWarning(note + where), stacklevel=3)
