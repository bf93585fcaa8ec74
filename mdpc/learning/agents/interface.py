"""The interface of the reference agents: hyperparameters in, snapshots and traced updates out."""

from typing import NamedTuple, Protocol

import numpy as np

from mdpc.io.observations import Form
from mdpc.native.kernels import Array
from mdpc.simulation.rollouts import BehaviourPolicy

# One update. `step` counts within the episode; `rate` is the step size.
UPDATE = np.dtype(
    [(name, np.int64) for name in ("episode", "step", "choice", "next_state")]
    + [(name, float) for name in ("reward", "prediction", "target", "rate")]
    + [(name, bool) for name in ("terminated", "truncated")]
)


class TrainingBudget(NamedTuple):
    """Training stops at whichever total comes first."""

    steps: int
    episodes: int


class Hyperparameters(NamedTuple):
    """The options of `mdpc.learn`, as an agent receives them.

    `behaviour` is the policy that a prediction agent follows, and `traced` the number of updates to
    keep. A network's outputs are multiplied by `unit`, the size of a large value.
    """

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
    replay: bool = True
    target_network: bool = True
    lam: float = 0.95
    clip: float | None = None
    observation: Form = "one_hot"


class Snapshot(NamedTuple):
    """An agent at a checkpoint. `earned` is the sum of the returns of all finished episodes.

    `values` and `visits` are [steps, choices] for Q, or [steps, states] for V, with one step if
    there is no horizon. `actor` is the probability of each choice, [steps, choices].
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
