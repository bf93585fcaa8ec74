"""The average reward criterion, for multichain models (Puterman, chapters 8 and 9).

The gain g is the long-run reward per step, and the bias h the expected sum of r - g. An episode
that has ended gains 0. Bounds come from `certify.average_reward`, fractions from
`exact.average_reward`.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property

import numpy as np

from mdpc.base.diagnostics import LimitError, OverLimit
from mdpc.model.dynamics import Dynamics, Policy
from mdpc.model.graph import Graph, offsets
from mdpc.model.model import Model
from mdpc.model.numbers import Numbers
from mdpc.native.kernels import Array
from mdpc.solvers.bellman_operator import BellmanOperator
from mdpc.solvers.certify.average_reward import (
    best_gain,
    bound_bias,
    bound_optimal_bias,
    reference_states,
)
from mdpc.solvers.exact.average_reward import bias_optimal_policy
from mdpc.solvers.float_model import FloatModel
from mdpc.solvers.graph.structure import Structure
from mdpc.solvers.guess.guesser import guess_discounted
from mdpc.solvers.infinite_horizon import TINY
from mdpc.solvers.request import Request
from mdpc.solvers.solution import Bias, Solution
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
    def relative(self) -> Bias | None:
        if (bias := self._find_bias()) is None:
            return None
        gain = self.values.take(self.model.graph.owners())
        return Bias(bias, bias.backed_up(self.model.dynamics, 1).minus(gain))

    def _best_choices(self) -> Array:
        graph = self.model.graph
        is_best = self.action_values.best(graph)
        if self.relative is None:
            return is_best
        if self.mode == "exact":
            return _best_among(graph, is_best, self.relative.action_values)
        if np.count_nonzero(is_best) > np.count_nonzero(~graph.is_terminal()):
            return self._pruned_by_bias(is_best, self.relative)
        return is_best

    def _pruned_by_bias(self, tied: Array, own: Bias) -> Array:
        """Of the choices whose gains overlap, those that proved bounds on the bias leave in.

        The least gap in gain outweighs any bias, so the bias counts only in states from which all
        these choices lead to one and the same recurrent class. For the optimum it must be the
        optimal bias: that of a policy whose gain is only nearly the best can be far from it.
        """
        dynamics, graph = self.model.dynamics, self.model.graph
        policy = self.evaluated or Policy.deterministic(self.choices)
        references, structure = reference_states(dynamics.under(policy)), Structure(graph)
        allowed = tied | structure.marking(policy.choices)
        is_comparable = ~structure.choices_of(_reaching_several(structure, allowed, references))
        q: Vector = own.action_values
        if self.evaluated is None:
            part, _ = dynamics.restrict(np.ones(graph.state_count, bool), allowed & is_comparable)
            if (bias := bound_optimal_bias(part, references)) is None:
                return tied
            q = bias.backed_up(dynamics, 1)
        return np.where(is_comparable, _best_among(graph, tied, q), tied)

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

    def _known_relative(self) -> Bias:
        if self.relative is None:
            raise LimitError(_NO_BIAS)
        return self.relative

    def _greedy(self) -> Array:
        return Structure(self.model.graph).first(self.is_best)


def _best_among(graph: Graph, allowed: Array, q: Vector) -> Array:
    """The allowed choices that have, or numerically may have, the largest q of those."""
    kept, best = np.flatnonzero(allowed), allowed.copy()
    best[kept] = q.take(kept).best(
        graph._replace(first_choice=offsets(allowed)[graph.first_choice])
    )
    return best


def _reaching_several(structure: Structure, allowed: Array, targets: Array) -> Array:
    """The states that can reach more than one of the target states, counting the end as another.

    Two targets differ in some bit of their numbers, so two searches for each bit find them all.
    """
    terminal = structure.graph.is_terminal()
    several, numbers = np.zeros_like(terminal), np.zeros(len(terminal), int)
    numbers[targets] = 1 + np.arange(len(targets))
    for bit in range(len(targets).bit_length()):
        ones = (numbers >> bit) & 1 == 1
        zeros = (terminal | (numbers > 0)) & ~ones
        reaches_one = structure.attract(ones, allowed, or_end=False).reached
        several |= reaches_one & structure.attract(zeros, allowed, or_end=True).reached
    return several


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
        exact = bias_optimal_policy(
            BellmanOperator.exact(dynamics, 1), _first_policy(dynamics), request.budget()
        )
    except OverLimit as fault:
        raise request.out_of_reach(f"floats cannot hold enough digits, and {fault}") from None
    taken = policy or (lambda: exact.policy)
    solution = AverageSolution(model, Exact(exact.gain), taken, lambda: Exact(exact.bias))
    if not request.wants_bounds:
        return solution
    values, bias = (request.present(Exact(numbers)) for numbers in exact[:2])
    rounded = AverageSolution(model, values, taken, lambda: bias)
    rounded.is_best = solution.is_best
    return rounded


def _first_policy(dynamics: Dynamics) -> Array:
    """A start for exact policy iteration: one that is good at a discount close to 1."""
    if len(dynamics.graph.successor) > TINY:
        return guess_discounted(FloatModel.of(dynamics, 1), 1e-6, 1e-6).policy
    structure = Structure(dynamics.graph)
    return structure.first(structure.every_choice())
