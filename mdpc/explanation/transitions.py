"""A model's rewards and transitions state by state, as functions of its parameters."""

from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
from flint import fmpq

from mdpc.base.diagnostics import Fault
from mdpc.base.numbers.derived import Number
from mdpc.explore.blocks import basic_blocks
from mdpc.explore.interpreter import Expander, PythonMachine, State
from mdpc.explore.search import Code
from mdpc.lang.ir.closures import closure
from mdpc.lang.ir.distributions import Distribution
from mdpc.lang.mdp.spec import Spec
from mdpc.model.dynamics import Policy
from mdpc.model.model import Model


class ChoiceRow(NamedTuple):
    """One choice, with its mean reward. The probability that the episode ends is left out."""

    action: str
    reward: Number
    successors: dict[State, Number]


class TransitionTable:
    """Reads the model's own arrays, which hold the parameters' current values."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.rows = cache(self._rows)

    def name(self, state: State) -> str:
        return self.model.states.layout.name(state)

    def states(self) -> Iterator[State]:
        """In the order of their indices."""
        states = self.model.states
        return (states.values([position])[0] for position in states.order)

    def position(self, state: State) -> int:
        position = self.model.states.position_of(state)
        assert position is not None
        return position

    def _rows(self, state: State) -> list[ChoiceRow]:
        model, (graph, probability, reward), rows = self.model, self.model.dynamics, []
        for choice in graph.choices(self.position(state)):
            branches = np.array(graph.branches(choice))
            branches = branches[graph.successor[branches] < graph.state_count]
            successors: dict[State, Number] = {}
            targets = model.states.values(graph.successor[branches])
            for target, chance in zip(targets, probability.exact_at(branches), strict=True):
                successors[target] = successors[target] + chance if target in successors else chance
            amount = reward.exact_at(np.array([choice]))[0]
            rows.append(ChoiceRow(str(model.action(choice)), amount, successors))
        return rows

    def final_reward(self, state: State) -> Number:
        final = self.model.final_reward
        return 0 if final is None else final.exact_at(np.array([self.position(state)]))[0]

    def weights(self, policy: str | Policy, state: State) -> dict[str, Number]:
        """The chance of each action that the policy takes."""
        model, position = self.model, self.position(state)
        first, choices, weights = model.named_policy(policy) if isinstance(policy, str) else policy
        entries = np.arange(first[position], first[position + 1])
        actions = (str(model.action(choice)) for choice in choices[entries])
        return dict(zip(actions, weights.exact_at(entries), strict=True))


class _SpecTransitionTable(TransitionTable):
    """Runs the spec, and so includes outcomes and states that only other values make possible."""

    def __init__(self, model: Model, spec: Spec) -> None:
        super().__init__(model)
        self._program = program = spec.program
        code = Code.of(program)
        self._expander = Expander(program, code, with_dormant=True)

    def states(self) -> Iterator[State]:
        beyond: list[State] = []
        seen: set[State] = set()
        for source in (super().states(), beyond):
            for state in source:
                yield state
                for target in (x for row in self.rows(state) for x in row.successors):
                    if target not in seen and self.model.states.position_of(target) is None:
                        beyond.append(target)
                    seen.add(target)

    def _rows(self, state: State) -> list[ChoiceRow]:
        rows = []
        for action, successors, reward in self._expander.choices(state):
            going_on = {target: x for target, x in successors.items() if target is not None}
            rows.append(ChoiceRow(self._program.action_name(action), reward, going_on))
        return rows

    def final_reward(self, state: State) -> Number:
        final = self._program.final_reward
        return closure(final)(dict(enumerate(state))) if final and self.rows(state) else 0

    @cached_property
    def _policies(self) -> dict[str, PythonMachine]:
        policies, terminal = self._program.policies, self._program.terminal
        return {name: PythonMachine(basic_blocks(x.menu, terminal)) for name, x in policies.items()}

    def weights(self, policy: str | Policy, state: State) -> dict[str, Number]:
        if not isinstance(policy, str) and self.model.states.position_of(state) is not None:
            return super().weights(policy, state)
        rows, pairs = self.rows(state), self._picked(policy, state)
        if pairs is None and len(rows) > 1:
            raise Fault(f"the policy has no action for {self.name(state)}")
        weights: dict[str, Number] = {}
        for term, weight in pairs or ():
            action = self._program.action_name(term)
            weights[action] = weights[action] + weight if action in weights else weight
        return weights or {row.action: fmpq(1, len(rows)) for row in rows}

    def _picked(self, policy: str | Policy, state: State) -> Sequence[tuple[Any, Number]] | None:
        """Actions and weights: empty where the policy is uniform, None where it says nothing."""
        if not isinstance(policy, str):
            return None
        if policy == "uniform":
            return []
        offers = self._policies[policy].menu(state)
        if not offers or offers[0].action is None:
            return None
        pick = offers[0].action[0]
        if isinstance(pick, Distribution):
            return pick.outcomes + pick.dormant
        return [] if pick is None else [(pick, 1)]


def transition_table(model: Model, symbols: Sequence[str]) -> TransitionTable:
    if isinstance(model.origin, Spec) and model.parameters.keys() & set(symbols):
        return _SpecTransitionTable(model, model.origin)
    return TransitionTable(model)
