"""Hands points to an executor, and gives back their results in the order that they arrive."""

from collections import deque
from collections.abc import Generator, Mapping
from concurrent.futures import Executor, Future
from queue import SimpleQueue
from typing import Any

from mdpc.base import limits
from mdpc.sweeps.job import File, Job
from mdpc.sweeps.worker import Point, Result, Worker, failure, solve_batch

# Enough to keep a large cluster busy, unless each carries a large file.
_MOST_IN_FLIGHT, _BYTES_IN_FLIGHT, _FEWEST_IN_FLIGHT = 512, 500_000_000, 8
# Quick points travel together, in batches that take about this long.
_BATCH_SECONDS = 0.2


def results(
    job: Job, points: Mapping[int, Point], executor: Executor | None
) -> Generator[tuple[int, Result], None, None]:
    if executor is None:
        worker = Worker(job)
        yield from ((number, worker.solve(point)) for number, point in points.items())
        return
    size = sum(len(part.content) for part in job if isinstance(part, File))
    most = min(_MOST_IN_FLIGHT, max(_BYTES_IN_FLIGHT // (size + 1), _FEWEST_IN_FLIGHT))
    waiting = deque(points)
    in_flight: dict[Future[Any], list[int]] = {}
    finished: SimpleQueue[Future[Any]] = SimpleQueue()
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
