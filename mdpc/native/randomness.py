"""Random numbers for kernels, which cannot hold a NumPy generator."""

from typing import Any

import numpy as np

from mdpc.native.kernels import helper


@helper
def next_uniform(seed: Any) -> tuple[Any, Any]:
    """The next uint64 seed, and a float in [0, 1): SplitMix64 (Steele, Lea and Flood, 2014)."""
    seed = seed + np.uint64(0x9E3779B97F4A7C15)
    bits = (seed ^ (seed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return seed, np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53
