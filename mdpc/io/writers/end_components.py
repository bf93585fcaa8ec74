"""At discount 1, formats differ on the value of never ending. This finds whether that matters."""

from typing import NamedTuple

import numpy as np

from mdpc.model.model import Model
from mdpc.solvers.graph.structure import Structure


class EndComponentSummary(NamedTuple):
    """Whether an undiscounted model has end components, or ones of zero reward, and the signs of
    its rewards."""

    exist: bool
    have_zero_reward: bool
    has_gains: bool
    has_losses: bool

    @classmethod
    def of(cls, model: Model) -> "EndComponentSummary":
        objective, structure = model.objective, Structure(model.graph)
        every = np.ones(model.graph.choice_count, bool)
        signs = model.dynamics.reward.signs(every)
        if model.final_reward is not None:
            signs = np.append(signs, model.final_reward.signs(np.ones(model.state_count, bool)))
        may_last = objective.may_diverge
        return cls(
            may_last and bool(structure.trim(every).any()),
            may_last and bool(structure.trim(signs[: len(every)] == 0).any()),
            bool((signs > 0).any()),
            bool((signs < 0).any()),
        )

    @property
    def always_lose(self) -> bool:
        """Whether never ending is worth minus infinity, under PRISM's meaning and under mdpc's."""
        return not (self.has_gains or self.have_zero_reward)

    def need_must_end(self, model: Model) -> bool:
        """Whether values rest on PRISM's rule that never ending is worth infinity."""
        objective = model.objective
        return objective.must_end and self.exist and not (objective.minimize and self.always_lose)
