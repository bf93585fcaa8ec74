"""When to solve exactly without being asked to."""

import numpy as np
from flint import fmpq

from mdpc.base.numbers.parametric import current_value
from mdpc.model.model import Model

_SMALL_STATES, _SMALL_BRANCHES, _SMALL_BACKUPS, _SMALL_BITS = 1_000, 20_000, 200_000, 5_000
_SAMPLE = 16


def is_small(model: Model) -> bool:
    """Whether exact answers come at once. Their length is about that of one step's probabilities,
    times the number of states or of steps."""
    branches, steps = len(model.graph.successor), model.objective.horizon
    if (
        model.state_count > _SMALL_STATES
        or branches > _SMALL_BRANCHES
        or branches * (steps or 1) > _SMALL_BACKUPS
        or not model.is_rational
    ):
        return False
    sample = model.dynamics.probability.exact_at(np.arange(0, branches, 1 + branches // _SAMPLE))
    bits = max((fmpq(p).q.bit_length() for p in sample), default=1)
    bits += fmpq(current_value(model.objective.discount)).q.bit_length() - 2
    return bool(bits * (steps or model.state_count) <= _SMALL_BITS)
