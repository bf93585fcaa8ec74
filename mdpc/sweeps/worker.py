"""Solves the points of a sweep, in this process or in batches on an executor."""

import threading
import warnings
from collections import deque
from collections.abc import Generator, Mapping, Sequence
from concurrent.futures import CancelledError, Executor, Future
from fractions import Fraction
from functools import cached_property, partial
from queue import SimpleQueue
from time import perf_counter
from typing import Any

from mdpc import __version__
from mdpc.base import limits
from mdpc.base.diagnostics import (
    Fault,
    InfeasibleError,
    LimitError,
    MdpcError,
    SpecError,
    SpecWarning,
)
from mdpc.base.numbers.parametric import Parameter
from mdpc.explore.interpolation import degree_in
from mdpc.io.loading import build, load
from mdpc.lang.mdp.spec import Spec
from mdpc.lang.mdp.syntax import SyntaxTree
from mdpc.lang.nesting import deep_recursion
from mdpc.model.model import Model
from mdpc.pctl.compound import CompoundModel
from mdpc.pomdp.policies import as_controller, read_memoryless
from mdpc.solvers.questions import answer
from mdpc.solvers.solution import Solution
from mdpc.sweeps.axes import Setting
from mdpc.sweeps.job import File, Job, Text, parsed, unpacked
from mdpc.sweeps.results import Failed, Solved
from mdpc.sweeps.reuse import FixedModel, ModelInterpolator, ValueExtrapolator

Coordinates = tuple[Setting, ...]
PointResult = Solved | Failed
_Batch = tuple[list[PointResult], float]

# Enough to keep a large cluster busy, unless each carries a large file.
_MOST_IN_FLIGHT, _BYTES_IN_FLIGHT, _FEWEST_IN_FLIGHT = 512, 500_000_000, 8
# Quick points are sent in batches that take about this long.
_BATCH_SECONDS = 0.2

_this_thread = threading.local()


def solve_batch(job: Job, points: Sequence[Coordinates]) -> _Batch:
    """What an executor runs: the results, and the seconds that they took."""
    if job.version != __version__:
        raise SpecError(f"this worker has mdpc {__version__}, but the sweep has {job.version}")
    began, worker = perf_counter(), getattr(_this_thread, "worker", None)
    if worker is None or worker.identity != _identity(job):
        worker = _this_thread.worker = Worker(job)
    return [worker.solve(point) for point in points], perf_counter() - began


def failure(error: BaseException) -> Failed:
    if isinstance(error, MdpcError):
        return Failed(str(error), isinstance(error, LimitError), isinstance(error, InfeasibleError))
    if isinstance(error, Fault):
        return Failed(str(error.diagnostic()), type(error) is not Fault)
    if isinstance(error, CancelledError):
        return Failed("error: the work was cancelled, as it is when a scheduler stops", True)
    if isinstance(error, MemoryError):
        return Failed("error: this point needs more memory than there is", True)
    return Failed(f"error: {type(error).__name__}: {error}".removesuffix(": "), True)


def _by_observation(
    model: Model, policy: object, seconds: float | None, how: Mapping[str, Any]
) -> Solution | None:
    """The optimum of a POMDP, or a controller's value. None if neither is asked for."""
    from mdpc.pomdp.solve import evaluate_controller, solve_pomdp

    if policy is None:
        return solve_pomdp(model, time_limit=seconds, **how) if model.hides_state else None
    controller = as_controller(policy)
    return None if controller is None else evaluate_controller(model, controller, **how)


def _identity(job: Job) -> object:
    return job.fingerprint(), job.names, job.along, job.anchors, job.reuse


class Worker:
    """Solves points one after another, and keeps what the next on the same line can reuse."""

    def __init__(self, job: Job) -> None:
        self._job, self.identity = job, _identity(job)
        self._data = job.spec.data() if isinstance(job.spec, Text) else None
        self._line: list[str] | None = None
        self._warm_starts = ValueExtrapolator()
        self._models: ModelInterpolator | FixedModel | None = None

    def solve(self, point: Coordinates) -> PointResult:
        job = self._job
        line = [x.text for nth, x in enumerate(point) if nth != job.along]
        if line != self._line or not job.reuse:
            self._line, self._warm_starts, self._models = line, ValueExtrapolator(), None
        paths: dict[str, str] = {}
        try:
            with unpacked(job.spec, job.properties, job.policy) as paths:
                is_spec = isinstance(job.spec, Text)
                model = self._model(point) if is_spec else self._loaded(point, paths)
                how = dict(job.solver_options)
                model = model.fully_observed(how.pop("fully_observed", False))
                seconds = how.pop("time_limit", None)
                given = paths[job.policy.name] if isinstance(job.policy, File) else job.policy
                if model.has_observe and (found := _by_observation(model, given, seconds, how)):
                    return Solved.of(
                        found.analysed(**dict.fromkeys(job.analyses, True)), job.states
                    )
                policy = None if given is None else read_memoryless(model, given)
            if isinstance(model, CompoundModel):
                others = {"states": job.states != ()} | dict.fromkeys(job.analyses, True)
                return Solved.of_answer(model.answer(**{**job.solver_options, **others}))
            setting = point[job.along]
            value = setting.value if setting.is_number else None
            hint = self._warm_starts.guess(value, model)
            solution = answer(model, policy, hint=hint, **how)
            if solution.mode == "numeric":
                self._warm_starts.add(value, solution)
            return Solved.of(solution.analysed(**dict.fromkeys(job.analyses, True)), job.states)
        except Exception as error:
            failed = failure(error)
        names = paths | {f"--over {name}:": f"--set {name}:" for name in job.names}
        for users_name, own in names.items():
            failed = failed._replace(error=failed.error.replace(own, users_name))
        return failed

    def _loaded(self, point: Coordinates, paths: dict[str, str]) -> Model:
        job = self._job
        values, discount, horizon, entropy = job.settings_at(point)
        with warnings.catch_warnings():
            # They are in the model too, and travel with the result.
            warnings.simplefilter("ignore", SpecWarning)
            return load(
                paths[job.spec.name] if isinstance(job.spec, File) else str(job.spec),
                values,
                discount=discount,
                horizon=horizon,
                entropy=entropy,
                property=job.property,
                properties=job.properties and paths[job.properties.name],
            )

    @cached_property
    def _tree(self) -> SyntaxTree:
        assert isinstance(self._job.spec, Text)
        return parsed(self._job.spec)

    def _spec(self, point: Coordinates) -> Spec:
        return Spec(self._tree, self._job.settings_at(point), self._data)

    def _model(self, point: Coordinates) -> Model:
        """The spec is compiled even if the model is reused, which checks the point's values."""
        spec, setting = self._spec(point), point[self._job.along]
        if self._models is not None and setting.is_number:
            reused = self._models.model_at(setting.value, spec.program.objective)
            if reused is not None:
                return reused
        model = build(spec)
        model.require_finite("`sweep`")
        # A reused model has no observations.
        is_reusable = self._job.reuse and model.states.horizon is None and not model.has_observe
        if self._models is None and is_reusable and setting.is_number:
            degree, explore = self._degree(spec), partial(self._explore, point)
            anchors = () if degree is None else self._job.anchors
            self._models = (
                FixedModel(model)
                if degree == 0
                else ModelInterpolator(anchors, degree or 1, explore)
            )
        return model

    def _explore(self, point: Coordinates, value: Fraction) -> Model:
        along = self._job.along
        return build(self._spec((*point[:along], Setting.of(value), *point[along + 1 :])))

    def _degree(self, spec: Spec) -> int | None:
        """The degree of the model's numbers in the line's name; None unless polynomial."""
        job, program = self._job, spec.program
        name = job.names[job.along]
        if name in job.objective:
            discount = program.objective.discount
            if name != "discount" or not isinstance(discount, Parameter):
                return 0
            name = discount.name
        if name not in spec.parameters:
            return None
        with deep_recursion(spec.source.name):
            return degree_in(program, name, job.policy if isinstance(job.policy, str) else None)


def solve_all(
    job: Job, points: Mapping[int, Coordinates], executor: Executor | None
) -> Generator[tuple[int, PointResult], None, None]:
    """Each point's number and result, as they arrive. A failed batch is retried point by point."""
    if executor is None:
        worker = Worker(job)
        yield from ((number, worker.solve(point)) for number, point in points.items())
        return
    parts = (*job, *(job.spec.files if isinstance(job.spec, Text) else ()))
    size = sum(len(part.content) for part in parts if isinstance(part, File))
    most = min(_MOST_IN_FLIGHT, max(_BYTES_IN_FLIGHT // (size + 1), _FEWEST_IN_FLIGHT))
    waiting = deque(points)
    in_flight: dict[Future[_Batch], list[int]] = {}
    finished: SimpleQueue[Future[_Batch]] = SimpleQueue()
    solve, batch_size = limits.with_current_limits(solve_batch), 1

    def send(numbers: list[int]) -> None:
        try:
            future = executor.submit(solve, job, [points[number] for number in numbers])
        except Exception as error:
            (future := Future()).set_exception(error)
        in_flight[future] = numbers
        future.add_done_callback(finished.put)

    try:
        while waiting or in_flight:
            while waiting and len(in_flight) < most:
                send([waiting.popleft() for _ in range(min(batch_size, len(waiting)))])
            future = finished.get()
            numbers = in_flight.pop(future)
            try:
                found, seconds = future.result()
            except Exception as error:
                if len(numbers) == 1:
                    yield numbers[0], failure(error)
                else:
                    for number in numbers:
                        send([number])
                continue
            quick = int(_BATCH_SECONDS * len(numbers) / max(seconds, 1e-6))
            batch_size = max(1, min(quick, len(waiting) // 64))
            yield from zip(numbers, found, strict=True)
    finally:
        for future in in_flight:
            future.cancel()
