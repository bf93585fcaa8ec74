"""Measures an agent's error against its exact fixed point, and the regret of its greedy policy."""

import math
from collections.abc import Sequence
from functools import cached_property
from hashlib import blake2b
from typing import NamedTuple

import numpy as np
from flint import fmpq

from mdpc.base.diagnostics import SpecError
from mdpc.base.numbers.numerals import EPSILON
from mdpc.learning.agents.catalogue import Algorithm
from mdpc.learning.agents.interface import Snapshot
from mdpc.model.dynamics import Policy
from mdpc.model.graph import first_marked, reduce_rows
from mdpc.model.model import Model
from mdpc.model.numbers import Numbers, Rounded, objects
from mdpc.native.kernels import Array
from mdpc.simulation.simulator import Simulator
from mdpc.solvers.epsilon_greedy import epsilon_greedy_fixed_point
from mdpc.solvers.infinite_horizon import TINY
from mdpc.solvers.solution import Solution
from mdpc.solvers.solve import solve_model
from mdpc.solvers.vectors import Bounds

# An actor's float32 probabilities become fractions of about this denominator.
_ACTOR_RESOLUTION = 2**30


class Checkpoint(NamedTuple):
    """One point of a learning curve. What does not apply, or has no value, is NaN.

    The errors are over the visited entries, whose share of all is `visited`. `weighted_error` is
    the root mean square, weighted by visits. `training_return` is the mean over the episodes that
    have finished since the previous checkpoint.
    """

    steps: float
    episodes: float
    visited: float
    weighted_error: float
    rms_error: float
    max_error: float
    start_estimate: float
    start_exact: float
    training_return: float
    greedy_return: float
    regret: float


def entries_of(answer: Solution, kind: Algorithm) -> Array:
    """The exact Q or V, whichever the algorithm learns: [steps, choices or states]."""
    steps = answer.every_step()
    return np.array([(x.action_values if kind.learns == "q" else x.values).floats for x in steps])


class Scorer:
    """Scores snapshots, in rewards and never costs. `policy` is what a prediction agent follows."""

    def __init__(
        self, model: Model, kind: Algorithm, epsilon: float, policy: Policy | Sequence[Policy]
    ) -> None:
        self._start_by_observation = None
        if model.hides_state and kind.goal != "policy":
            from mdpc.pomdp.solve import enclosed, solve_pomdp

            # Regret is counted from the proved lower bound, so it is never overstated.
            lower = enclosed(solve_pomdp(model).start).lower
            self._start_by_observation = Bounds(lower, lower, lower)
        model = model.fully_observed(model.hides_state)
        self._model, self._kind, self._epsilon, self._policy = model, kind, epsilon, policy
        self._owners, self._greedy_values = model.graph.owners(), dict[bytes, tuple[float, float]]()

    @cached_property
    def optimum(self) -> Solution:
        return solve_model(self._model)

    @cached_property
    def answer(self) -> Solution:
        """What the agent should converge to; for an actor-critic, the optimum."""
        if self._kind.goal == "epsilon-greedy":
            return epsilon_greedy_fixed_point(self._model, self._epsilon)
        return (
            solve_model(self._model, self._policy) if self._kind.goal == "policy" else self.optimum
        )

    def score(self, now: Snapshot, before: Snapshot | None) -> Checkpoint:
        answer, exact = self.answer, self._exact
        if now.actor is not None:
            answer = solve_model(
                self._model, self._each_step(map(self._actor_policy, now.actor)), mode="numeric"
            )
            exact = entries_of(answer, self._kind)
        is_visited = now.visits > 0
        errors, visits = np.abs(now.values - exact)[is_visited], now.visits[is_visited]
        sizes = [math.nan] * 3
        if len(errors):
            means = np.average(errors**2, weights=visits), np.mean(errors**2)
            sizes = [*np.sqrt(means).tolist(), float(errors.max())]
        entries = (
            now.visits.size
            if self._kind.learns == "q"
            else len(now.visits) * self._nonterminal_count
        )
        episodes = now.episodes - (before.episodes if before else 0)
        earned = now.earned - (before.earned if before else 0)
        return Checkpoint._make(
            [
                *(now.steps, now.episodes, len(errors) / entries, *sizes),
                self._start_estimate(now.values[0]),
                float(
                    (
                        answer.start
                        if now.actor is not None
                        else self._start_by_observation or answer.start
                    ).floats[0]
                ),
                earned / episodes if episodes else math.nan,
                *self._greedy_value(self.greedy(now)),
            ]
        )

    def greedy(self, now: Snapshot) -> Array | None:
        """The greedy choice, [steps, states]. Ties go to the first action, as with `argmax`."""
        if self._kind.goal == "policy":
            return None
        first, order = self._model.graph.first_choice, self._by_action
        scores = np.nan_to_num(now.values if now.actor is None else now.actor, nan=-np.inf)[
            :, order
        ]
        bests = (row == reduce_rows(np.maximum, row, first, 0)[self._owners] for row in scores)
        return np.append(order, -1)[[first_marked(is_best, first) for is_best in bests]]

    def _greedy_value(self, choices: Array | None) -> tuple[float, float]:
        """The value of a greedy policy, and its regret."""
        if choices is None:
            return math.nan, math.nan
        key = blake2b(choices.tobytes()).digest()
        if key not in self._greedy_values:
            policy, best = self._each_step(map(Policy.deterministic, choices)), self.optimum
            # There are dozens of these, and they are only shown rounded.
            mode = None if len(self._model.graph.successor) <= TINY else "numeric"
            try:
                start = solve_model(self._model, policy, mode=mode).start
            except SpecError:  # it cycles through rewards such as +1, −1, …, which have no total
                return math.nan, math.nan
            own, top = (
                x if isinstance(x, Bounds) else x.enclosed()
                for x in (start, self._start_by_observation or best.start)
            )
            value, could_be_best = float(own.floats[0]), own.upper[0] >= top.lower[0]
            self._greedy_values[key] = value, 0.0 if could_be_best else float(top.floats[0]) - value
        return self._greedy_values[key]

    def _start_estimate(self, values: Array) -> float:
        first, start = self._model.graph.first_choice, self._model.start
        if self._kind.learns == "q":
            share = self._epsilon if self._kind.goal == "epsilon-greedy" else 0
            mean = reduce_rows(np.add, values, first, 0) / np.maximum(np.diff(first), 1)
            values = (1 - share) * reduce_rows(np.maximum, values, first, 0) + share * mean
        return float(values[start.graph.successor] @ start.probability.rounded.values)

    def _actor_policy(self, probability: Array) -> Policy:
        """An actor's probability for each choice as an exact policy, in which none is 0."""
        first = self._model.graph.first_choice
        parts = np.maximum(np.nan_to_num(probability) * _ACTOR_RESOLUTION, 1).astype(np.int64)
        totals = reduce_rows(np.add, parts, first, 1)[self._owners]
        weights = Numbers(
            len(parts),
            lambda at: objects(map(fmpq, parts[at].tolist(), totals[at].tolist())),
            lambda: Rounded(parts / totals, EPSILON),
            is_rational=True,
        )
        return Policy(first, np.arange(len(parts)), weights)

    def _each_step(self, policies: "map[Policy]") -> Policy | list[Policy]:
        return next(policies) if self._model.objective.horizon is None else list(policies)

    @cached_property
    def _exact(self) -> Array:
        return entries_of(self.answer, self._kind)

    @cached_property
    def _nonterminal_count(self) -> int:
        return int(np.count_nonzero(~self._model.graph.is_terminal()))

    @cached_property
    def _by_action(self) -> Array:
        return Simulator.of(self._model).action_sets.choices.astype(np.int64)
