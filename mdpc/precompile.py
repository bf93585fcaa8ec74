"""`python -m mdpc.precompile` compiles the common kernels into the package, ahead of any use.

Installing runs it, so that even a job with an empty cache does not wait for numba. A kernel is
compiled for the types that it is called with, so this solves a few models of the usual shapes, each
just large enough to take the paths of large ones. A kernel that they miss, or that has changed
since, is compiled on first use.
"""

import os
import sys
import tempfile
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np

import mdpc
from mdpc.base import cache
from mdpc.native import kernels, object_cache, toolchain

_GRID = """
var x in 0..N
var y in 0..N
start x = 0, y = 0
action move(dx in -1..1) {
  reward -1 - x / N
  0.5: x' = max(0, min(x + dx, N))
  0.3: y' = min(y + 1, N)
  0.2: y' = max(y - 1, 0)
}
policy right { otherwise: move(1) }
"""
_SAVINGS = """
discount 0.95
var wealth in 0..199
var income in 0..24
action save(kept in 0..199) when kept <= wealth + income {
  reward sqrt(wealth + income - kept)
  wealth' = kept
  income' ~ binomial(24, (income + 1) / 26)
}
"""
_COINS = """
discount 1
var tosses in 0..150
var heads in 0..150
start tosses = 0, heads = 0
terminal tosses == 150
action toss(stake in 1..2) {
  tosses' = tosses + 1
  0.5: heads' = heads + 1, reward stake
  0.5: stay
}
"""
_ROUNDS = """
mdp
module rounds
  round : [0..60]; x : [0..300];
  [] round < 60 -> 0.5 : (x' = min(x + 1, 300)) + 0.5 : (x' = mod(x, 7)) & (round' = round + 1);
  [] round < 60 & mod(x, 4) > 0 -> 0.9 : (x' = x - 1) + 0.1 : (round' = 60);
  [] round < 60 & x > 200 -> 0.5 : (x' = mod(7 * x, 300)) + 0.5 : (x' = mod(round * x, 300));
endmodule
rewards true : 1; endrewards
"""


def _grid(objective: str) -> "mdpc.Model":
    return mdpc.parse(f"const N = 100\n{objective}\n{_GRID}")


def _solve(model: "mdpc.Model", mode: str | None = None) -> None:
    solution = mdpc.solve(model, mode=mode)
    _ = solution.start_value, solution.is_best


def _solve_spec(objective: str) -> None:
    _solve(model := _grid(objective))
    mdpc.evaluate(model, "right")


def _solve_shared_rows() -> None:
    _solve(mdpc.parse(_SAVINGS))


def _solve_property(question: str) -> None:
    _solve(mdpc.parse(_ROUNDS, property=question))


def _solve_exactly() -> None:
    _solve(mdpc.parse(_COINS), "exact")


def _solve_arrays(discount: float, width: int) -> None:
    """A random model whose steps are at most `width` states long."""
    from scipy.sparse import csr_array

    size, generator = 10_000, np.random.default_rng(0)
    rows = np.arange(size).repeat(4)
    columns = ((rows + generator.integers(-width, width + 1, len(rows))) % size for _ in range(3))
    matrices = [csr_array((np.full(len(rows), 0.25), (rows, x)), (size, size)) for x in columns]
    _solve(mdpc.from_arrays(matrices, generator.random((size, 3)), discount=discount))


def _solve_pomdp() -> None:
    text = f"const N = 3\ndiscount 0.9\nobserve y\n{_GRID}"
    mdpc.solve(mdpc.parse(text), mode="numeric", time_limit=1)


def _simulate_and_save() -> None:
    mdpc.simulate(model := _grid("discount 0.9"), episodes=1000)
    with tempfile.TemporaryDirectory() as folder:
        mdpc.save(model, os.path.join(folder, "model.npz"))


# Each list has a process of its own. They begin with different kernels, and share what is done.
_JOBS: list[list[Callable[[], None]]] = [
    [
        partial(_solve_property, "Pmax=? [F x = 9 & round > 50]"),
        partial(_solve_property, "Pmin=? [F x = 9]"),
        partial(_solve_property, "Rmin=? [F round = 60]"),
        partial(_solve_spec, "discount 1\nterminal x == N"),
        partial(_solve_spec, "horizon 20"),
        _solve_exactly,
        _simulate_and_save,
    ],
    [
        partial(_solve_arrays, 0.9, 5_000),
        partial(_solve_arrays, 0.9999, 50),
        partial(_solve_arrays, 0.9999, 1),
        partial(_solve_spec, "discount 0.999"),
        _solve_shared_rows,
        partial(_solve_spec, "average reward"),
        _solve_pomdp,
    ],
]


def _run(jobs: Sequence[Callable[[], None]]) -> set[str]:
    """The names of the kernels that the jobs use."""
    object_cache.precompiling = used = set[str]()
    kernels.Kernel.is_always_compiled = True
    with warnings.catch_warnings(action="ignore", category=mdpc.SpecWarning):
        for job in jobs:
            job()
    return used


def main() -> int:
    if not kernels.native_available():
        return 1
    _, processor, features = toolchain.portable_host()
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(
            XDG_CACHE_HOME=folder, NUMBA_CPU_NAME=processor, NUMBA_CPU_FEATURES=features
        )
        with ProcessPoolExecutor(len(_JOBS), get_context("spawn")) as pool:
            used = set[str]().union(*pool.map(_run, _JOBS))
    if not used:
        print("nothing is compiled ahead of time with this release or these settings of numba")
        return 1
    for outdated in set(os.listdir(cache.PRECOMPILED)) - used:
        os.unlink(os.path.join(cache.PRECOMPILED, outdated))
    print(f"compiled {len(used)} kernels into {cache.PRECOMPILED}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
