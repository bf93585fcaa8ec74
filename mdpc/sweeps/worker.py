"""Solves points of a sweep, wherever it runs, and remembers what the next point can reuse."""

import threading
import warnings
from collections.abc import Sequence
from concurrent.futures import CancelledError
from fractions import Fraction
from functools import cached_property, partial
from time import perf_counter

from mdpc import __version__
from mdpc.base.diagnostics import Fault, LimitError, MdpcError, SpecError, SpecWarning
from mdpc.base.numbers.parametric import Parameter
from mdpc.explore.interpolation import degree_in
from mdpc.io.loading import build, load
from mdpc.lang.mdp.characters import read_source
from mdpc.lang.mdp.parser import parse
from mdpc.lang.mdp.spec import Spec
from mdpc.lang.mdp.syntax import SyntaxTree
from mdpc.lang.nesting import deep_recursion
from mdpc.lang.parsing import building_trees
from mdpc.model.model import Model
from mdpc.solvers.questions import answer
from mdpc.sweeps.axes import Setting
from mdpc.sweeps.job import File, Job, Text, unpacked
from mdpc.sweeps.points import Failed, Solved
from mdpc.sweeps.reuse import Graphs, Guesses, OneGraph

Point = tuple[Setting, ...]
Result = Solved | Failed

_this_thread = threading.local()


def solve_batch(job: Job, points: Sequence[Point]) -> tuple[list[Result], float]:
    """What an executor runs: the results, and the seconds that they took."""
    if job.version != __version__:
        raise SpecError(f"this worker has mdpc {__version__}, but the sweep has {job.version}")
    began, worker = perf_counter(), getattr(_this_thread, "worker", None)
    if worker is None or worker.identity != _identity(job):
        worker = _this_thread.worker = Worker(job)
    return [worker.solve(point) for point in points], perf_counter() - began


def failure(error: BaseException) -> Failed:
    if isinstance(error, MdpcError):
        return Failed(str(error), isinstance(error, LimitError))
    if isinstance(error, Fault):
        return Failed(str(error.diagnostic()), type(error) is not Fault)
    if isinstance(error, CancelledError):
        return Failed("error: the work was cancelled, as it is when a scheduler stops", True)
    if isinstance(error, MemoryError):
        return Failed("error: this point needs more memory than there is", True)
    return Failed(f"error: {type(error).__name__}: {error}".removesuffix(": "), True)


def parsed(spec: Text) -> SyntaxTree:
    with building_trees():
        return parse(read_source(*spec))


def _identity(job: Job) -> object:
    return job.fingerprint(), job.names, job.along, job.anchors, job.reuse


class Worker:
    def __init__(self, job: Job) -> None:
        self._job, self.identity = job, _identity(job)
        self._line: list[str] | None = None
        self._guesses = Guesses()
        self._graphs: Graphs | OneGraph | None = None

    def solve(self, point: Point) -> Result:
        job = self._job
        line = [x.text for nth, x in enumerate(point) if nth != job.along]
        if line != self._line or not job.reuse:
            self._line, self._guesses, self._graphs = line, Guesses(), None
        with unpacked(job.spec, job.properties, job.policy) as paths:
            try:
                return self._solve(point, paths)
            except Exception as error:
                failed = failure(error)
        names = paths | {f"--over {name}:": f"--set {name}:" for name in job.names}
        for users_name, own in names.items():
            failed = failed._replace(error=failed.error.replace(own, users_name))
        return failed

    def _solve(self, point: Point, paths: dict[str, str]) -> Solved:
        job, moving = self._job, point[self._job.along]
        value = moving.value if moving.is_number else None
        model = self._model(point) if isinstance(job.spec, Text) else self._loaded(point, paths)
        policy = None
        if job.policy is not None:
            from mdpc.io.policies import read_policy

            given = paths[job.policy.name] if isinstance(job.policy, File) else job.policy
            policy = read_policy(model, given)
        solution = answer(model, policy, hint=self._guesses.guess(value, model), **job.how)
        if solution.mode == "numeric":
            self._guesses.learn(value, solution)
        return Solved.of(solution, job.states)

    def _loaded(self, point: Point, paths: dict[str, str]) -> Model:
        job = self._job
        values, discount, horizon = job.settings_at(point)
        with warnings.catch_warnings():
            # They are in the model too, and travel with the result.
            warnings.simplefilter("ignore", SpecWarning)
            return load(
                paths[job.spec.name] if isinstance(job.spec, File) else str(job.spec),
                values,
                discount=discount,
                horizon=horizon,
                property=job.property,
                properties=job.properties and paths[job.properties.name],
            )

    @cached_property
    def _tree(self) -> SyntaxTree:
        assert isinstance(self._job.spec, Text)
        return parsed(self._job.spec)

    def _spec(self, point: Point) -> Spec:
        return Spec(self._tree, self._job.settings_at(point))

    def _model(self, point: Point) -> Model:
        """Compiling checks the point's own values, even where nothing is explored."""
        spec, moving = self._spec(point), point[self._job.along]
        if self._graphs is not None and moving.is_number:
            reused = self._graphs.model_at(moving.value, spec.program.objective)
            if reused is not None:
                return reused
        model = build(spec)
        if self._graphs is None and self._job.reuse and moving.is_number:
            degree, explore = self._degree(spec), partial(self._explore, point)
            anchors = () if degree is None else self._job.anchors
            self._graphs = OneGraph(model) if degree == 0 else Graphs(anchors, degree or 1, explore)
        return model

    def _explore(self, point: Point, value: Fraction) -> Model:
        along = self._job.along
        return build(self._spec((*point[:along], Setting.of(value), *point[along + 1 :])))

    def _degree(self, spec: Spec) -> int | None:
        """Of the model's numbers in the name that moves along a line."""
        job, program = self._job, spec.program
        name = job.names[job.along]
        if name in job.objective:
            discount = program.objective.discount
            if name == "horizon" or not isinstance(discount, Parameter):
                return 0
            name = discount.name
        if name not in spec.parameters:
            return None
        with deep_recursion(spec.source.name):
            return degree_in(program, name, job.policy if isinstance(job.policy, str) else None)
