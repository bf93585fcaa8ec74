"""A soft solve against the plain solve of the same million states. The aim is 1/3 or more."""

import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.special import logsumexp

import mdpc
from benchmarks import shapes
from benchmarks.harness import Row, timed

JOBS = {
    "random": (partial(shapes.random_sparse, 1_000_000, 4, 5), 0.99, 0.1),
    "grid": (partial(shapes.grid, 1000, 0.1, 0.01), 0.99, 0.01),
    "tandem queue": (partial(shapes.tandem_queue, 1000), 0.99, 0.1),
    "ring": (partial(shapes.ring, 1_000_000, 3, 4, 10), 0.95, 0.1),
}


def model_of(pairs: shapes.Pairs, discount: float) -> mdpc.Model:
    warnings.simplefilter("ignore", mdpc.SpecWarning)
    return mdpc.from_arrays(
        pairs.P, pairs.R, discount, state_indices=pairs.states, action_indices=pairs.actions
    )


def rows() -> Iterator[Row]:
    for name, (make, discount, entropy) in JOBS.items():
        model = model_of(pairs := make(), discount)
        plain, _ = timed(partial(mdpc.solve, model))
        seconds, solution = timed(partial(mdpc.solve, model, entropy=entropy))
        values = solution.V.to_numpy()
        q = (pairs.R + discount * (pairs.P @ values)).reshape(len(values), -1)
        residual = np.abs(entropy * logsumexp(q / entropy, axis=1) - values).max()
        agrees = residual / (1 - discount) <= 1e-6 * np.abs(values).max()
        job = f"{name}, discount {discount}, entropy {entropy}"
        yield Row(job, seconds, "no entropy", plain, agrees)
