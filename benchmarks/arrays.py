"""From arrays to values, the import included, beside the best of QuantEcon's methods and mdpsolver.

Each peer is asked for the accuracy that mdpc proves, and is stopped once another has beaten it.
mdpsolver's time leaves out turning the arrays into its lists.
"""

import multiprocessing
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import mdpsolver
import numpy as np
from quantecon.markov import DiscreteDP, backward_induction
from scipy.sparse import csr_array

import mdpc
from benchmarks import shapes
from benchmarks.harness import Row, timed
from benchmarks.shapes import Pairs
from mdpc.native.kernels import Array

_JOBS: tuple[tuple[str, Callable[[], Pairs], float], ...] = (
    (
        "random, 100,000 states × 4 actions × 10",
        partial(shapes.random_sparse, 100_000, 4, 10),
        0.95,
    ),
    ("random, 200,000 × 5 × 3", partial(shapes.random_sparse, 200_000, 5, 3), 0.9999),
    ("random, 5,000 × 10 × 20", partial(shapes.random_sparse, 5_000, 10, 20), 0.99),
    ("random, 200,000 × 4 × 1", partial(shapes.random_sparse, 200_000, 4, 1), 0.95),
    ("ring, 100,000 × 4 × 5", partial(shapes.ring, 100_000, 4, 5, 20), 0.9),
    ("slippery grid, 400 × 400", partial(shapes.grid, 400, 0, 0), 0.9),
    ("slippery grid, 400 × 400", partial(shapes.grid, 400, 0, 0), 0.99),
    ("maze, 400 × 400", partial(shapes.grid, 400, 0.25, 0), 0.999),
    ("grid with step costs, 400 × 400", partial(shapes.grid, 400, 0.1, 0.04), 0.999),
    ("tandem queue, 400 × 400", partial(shapes.tandem_queue, 400), 0.95),
    ("tandem queue, 300 × 300", partial(shapes.tandem_queue, 300), 0.999),
    ("inventory, 1,501 × 100 actions", partial(shapes.inventory, 1_500, 100, 30), 0.99),
    ("savings, 2,100 × 300 actions", partial(shapes.savings, 300, 7), 0.96),
    ("chain, 200,000 states", partial(shapes.chain, 200_000), 0.9999),
    ("dense, 1,000 × 10 actions", partial(shapes.dense, 1_000, 10), 0.99),
)
_LONGEST_PEER = 30.0
_HORIZON = 500

Method = Callable[[], Callable[[], Array]]


def rows() -> Iterator[Row]:
    warnings.simplefilter("ignore", mdpc.SpecWarning)
    for tiny in (shapes.chain(5), shapes.dense(5, 2)):  # compiles QuantEcon's loops
        for method in ("mpi", "pi", "vi"):
            _quantecon(tiny, 0.9, 1e-3, method)()
    for name, build, discount in _JOBS:
        pairs = build()
        seconds, values = _ours(pairs, discount=discount)
        allowed = 1e-6 * np.abs(values).max()
        methods: dict[str, Method] = {
            f"QuantEcon {x.upper()}": partial(_quantecon, pairs, discount, allowed, x)
            for x in ("mpi", "pi", "vi")
        }
        methods["mdpsolver"] = partial(_mdpsolver, pairs, discount, allowed)
        yield _row(f"{name}, γ = {discount}", seconds, values, methods)
    pairs = shapes.tandem_queue(200)
    induction = {
        "QuantEcon": lambda: lambda: backward_induction(_problem(pairs, 1), _HORIZON)[0][0]
    }
    with warnings.catch_warnings(action="ignore"):
        job = f"tandem queue, 200 × 200, horizon {_HORIZON}"
        yield _row(job, *_ours(pairs, horizon=_HORIZON), induction)


def _ours(pairs: Pairs, **objective: Any) -> tuple[float, Array]:
    def solve() -> Array:
        places = {"state_indices": pairs.states, "action_indices": pairs.actions}
        return mdpc.solve(mdpc.from_arrays(pairs.P, pairs.R, **places, **objective)).V.to_numpy()

    solve()
    return timed(solve)


def _row(job: str, seconds: float, values: Array, methods: dict[str, Method]) -> Row:
    best, best_seconds, agrees = None, _LONGEST_PEER, True
    for name, method in methods.items():
        if (result := _within(best_seconds, method)) and result[0] < best_seconds:
            best, best_seconds = name, result[0]
            agrees = bool(np.abs(result[1] - values).max() <= 1.5e-6 * np.abs(values).max())
    note = "" if best else "no peer had an answer by then"
    return Row(job, seconds, best or "all", best_seconds, agrees, note)


def _within(seconds: float, method: Method) -> tuple[float, Array] | None:
    """Times a method in another process, so that it can be stopped."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def work() -> None:
        solve = method()
        sender.send("prepared")
        sender.send(timed(solve, repeats=1))
        sender.send(timed(solve, repeats=2, budget=2))

    process = context.Process(target=work)
    process.start()
    receiver.recv()
    result = None
    if receiver.poll(2 * seconds if seconds < 1 else seconds):
        first = receiver.recv()
        result = first if first[0] > 2 else min(first, receiver.recv(), key=lambda x: x[0])
    process.kill()
    process.join()
    return result


def _problem(pairs: Pairs, discount: float) -> Any:
    return DiscreteDP(pairs.R, pairs.P, discount, pairs.states, pairs.actions)


def _quantecon(pairs: Pairs, discount: float, allowed: float, method: str) -> Callable[[], Array]:
    return lambda: _problem(pairs, discount).solve(method, epsilon=allowed, max_iter=10**7).v


def _mdpsolver(pairs: Pairs, discount: float, allowed: float) -> Callable[[], Array]:
    matrix, size = csr_array(pairs.P), pairs.P.shape[1]
    width = len(pairs.R) // size

    def nested(entries: Array) -> list[list[Any]]:
        rows = [row.tolist() for row in np.split(entries, matrix.indptr[1:-1])]
        return [rows[at : at + width] for at in range(0, len(rows), width)]

    lists = {"tranMatProbs": nested(matrix.data), "tranMatColumns": nested(matrix.indices)}
    rewards = pairs.R.reshape(size, width).tolist()

    def solve() -> Array:
        model = mdpsolver.model()
        model.mdp(discount=discount, rewards=rewards, **lists)
        model.solve(tolerance=allowed)
        return np.array(model.getValueVector())

    return solve
