"""What every agent is given, and what it tells."""

from typing import NamedTuple, Protocol

import numpy as np

from mdpc.native.kernels import Array
from mdpc.simulation.rollouts import BehaviourPolicy

# One update. `step` counts within the episode; `rate` is the step size.
UPDATE = np.dtype(
    [(name, np.int64) for name in ("episode", "step", "choice", "next_state")]
    + [(name, float) for name in ("reward", "prediction", "target", "rate")]
)


class TrainingBudget(NamedTuple):
    """Training stops at whichever total comes first."""

    steps: int
    episodes: int


class Hyperparameters(NamedTuple):
    """See `mdpc.learn`. `behaviour` is the policy that a predictor follows, and `unit` the size of
    a large value, by which a network's outputs are multiplied."""

    budget: TrainingBudget
    max_steps: int
    behaviour: BehaviourPolicy
    traced: int = 0
    unit: float = 1.0
    epsilon: float = 0.1
    learning_rate: float = 1.0
    decay: float = 0.0
    initial_value: float = 0.0
    exploring_starts: bool = False
    n: int = 4
    huber_delta: float = 1.0
    lam: float = 0.95
    clip: float | None = None
    observation: str | None = None


class Snapshot(NamedTuple):
    """`earned` sums the returns of all finished episodes.

    The arrays have a row for each step of a horizon, or else one row. `values` and `visits` have a
    column per choice, or per state if the agent learns V. `actor` has each choice's probability.
    """

    steps: int
    episodes: int
    earned: float
    values: Array
    visits: Array
    actor: Array | None = None


class ReferenceAgent(Protocol):
    @property
    def updates(self) -> Array:
        """The first `traced` updates."""

    def train(self, until: TrainingBudget) -> Snapshot: ...
