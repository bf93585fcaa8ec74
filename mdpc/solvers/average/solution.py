"""Solves for the average reward, and presents the result."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from mdpc.base.diagnostics import LimitError, OverLimit
from mdpc.model.dynamics import Dynamics, Policy
from mdpc.model.graph import offsets
from mdpc.model.model import Model
from mdpc.model.numbers import Numbers
from mdpc.native.kernels import Array
from mdpc.solvers.average.bias import bound_bias
from mdpc.solvers.average.exact import best_long_run
from mdpc.solvers.average.gain import best_gain
from mdpc.solvers.bellman_operator import Terms
from mdpc.solvers.certify.bounds import guess_discounted
from mdpc.solvers.certify.floats import Floats
from mdpc.solvers.graph.structure import Structure
from mdpc.solvers.infinite_horizon import TINY
from mdpc.solvers.request import Request
from mdpc.solvers.solution import Relative, Solution
from mdpc.solvers.tables import ChoiceValues, StateValues
from mdpc.solvers.vectors import Exact, Vector

_NO_BIAS = "the model mixes too slowly for bounds on the bias, so `best` goes by the gain alone"


class AverageSolution(Solution):
    """V is the gain, and Q the gain after an action. Among the actions with the best Q, the bias
    decides which are `best`. The bias is that of `policy`."""

    def __init__(
        self,
        model: Model,
        gain: Vector,
        policy: Policy | Callable[[], Array],
        find_bias: Callable[[], Vector | None],
    ) -> None:
        super().__init__(model, gain, policy, lambda _: [] if self.relative else [_NO_BIAS])
        self._find_bias = find_bias

    @cached_property
    def action_values(self) -> Vector:
        unpaid = Numbers.repeated(0, self.model.graph.choice_count)
        return self.values.backed_up(self.model.dynamics._replace(reward=unpaid), 1)

    @cached_property
    def relative(self) -> Relative | None:
        if (bias := self._find_bias()) is None:
            return None
        gain: Any = self.values.take(self.model.graph.owners())
        return Relative(bias, bias.backed_up(self.model.dynamics, 1).shortfall(gain))

    @cached_property
    def is_best(self) -> Array:
        graph = self.model.graph
        is_best = self.action_values.best(graph)
        if self.relative is not None:
            kept = np.flatnonzero(is_best)
            among = graph._replace(first_choice=offsets(is_best)[graph.first_choice])
            is_undecided = self._may_hide_a_gap(is_best)[graph.owners()[kept]]
            is_best[kept] = is_undecided | self.relative.action_values.take(kept).best(among)
        if self.evaluated is None:
            is_best[self.choices[self.choices >= 0]] = True
        return is_best

    def _may_hide_a_gap(self, tied: Array) -> Array:
        """The states that can reach a tie in gain that is only numeric. The bias must not break
        it, since the least gap in gain would outweigh any bias."""
        structure, gains = Structure(self.model.graph), self.action_values
        nowhere = np.zeros(self.model.state_count, bool)
        if isinstance(gains, Exact) or self.evaluated is not None:
            return nowhere
        every = structure.every_choice()
        components = structure.end_components(every)
        can_end = structure.attract(structure.graph.is_terminal(), every, or_end=True).reached.any()
        if len(structure.classes(components).leaders) + can_end == 1:
            return nowhere
        # The best gain is the same all over an end component.
        unsure = structure.owning(tied & ~components.inside & (gains.lower < gains.upper))
        forks = unsure & (structure.count_per_state(tied) > 1)
        return structure.attract(forks, tied, or_end=False).reached

    @property
    def gain(self) -> StateValues:
        return self.V

    @cached_property
    def bias(self) -> StateValues:
        return StateValues(self.model, self.reported(self._known_relative().values))

    @cached_property
    def bias_Q(self) -> ChoiceValues:
        """r - g + Ph: the bias of taking an action once, and following the policy after it."""
        return ChoiceValues(self.model, self.reported(self._known_relative().action_values))

    def _known_relative(self) -> Relative:
        if self.relative is None:
            raise LimitError(_NO_BIAS)
        return self.relative

    def _greedy(self) -> Array:
        return Structure(self.model.graph).first(self.is_best)


def solve_average(model: Model, policy: Policy | None, request: Request) -> Solution:
    dynamics = model.dynamics.under(policy)
    if request.mode == "numeric":
        with suppress(LimitError):
            if found := best_gain(dynamics, request.accuracy):
                gain, choices = found
                return AverageSolution(
                    model,
                    gain,
                    policy or (lambda: choices),
                    lambda: bound_bias(
                        dynamics.under(Policy.deterministic(choices)), request.accuracy.tolerance
                    ),
                )
        if not request.may_fall_back(len(dynamics.graph.successor)):
            raise request.out_of_reach()
    try:
        exact = best_long_run(Terms.exact(dynamics, 1), _first_policy(dynamics), request.budget())
    except OverLimit as fault:
        raise request.out_of_reach(f"floats cannot hold enough digits, and {fault}") from None
    values, bias = (request.present(Exact(numbers)) for numbers in exact[:2])
    return AverageSolution(model, values, policy or (lambda: exact.policy), lambda: bias)


def _first_policy(dynamics: Dynamics) -> Array:
    if len(dynamics.graph.successor) > TINY:
        return guess_discounted(Floats.of(dynamics, 1), 1e-6, 1e-6).policy
    structure = Structure(dynamics.graph)
    return structure.first(structure.every_choice())
