"""Model: an explored MDP, with what is asked of it."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, SupportsIndex

import numpy as np

from mdpc.base.diagnostics import Diagnostic, SpecError, listing, suggest
from mdpc.base.display import Displayed, Tabular
from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.numerals import to_float
from mdpc.model.dynamics import Dynamics, Policy
from mdpc.model.graph import Graph
from mdpc.model.numbers import Numbers
from mdpc.model.outcomes import Law, ListedLaw
from mdpc.model.question import Question
from mdpc.model.states import StateSpace
from mdpc.native.kernels import Array


class Objective(NamedTuple):
    """Solvers always maximise reward; `minimize` only flips the sign of what is reported.

    With `must_end`, a policy that may go on for ever is reported as worth infinity, whatever it
    collects. Without it, a free loop is worth 0.
    """

    discount: Number
    horizon: int | None = None
    minimize: bool = False
    must_end: bool = False
    average: bool = False

    @property
    def sign(self) -> int:
        """The factor between rewards and what is reported."""
        return -1 if self.minimize else 1

    @property
    def noun(self) -> str:
        return "cost" if self.minimize else "reward"


class Model(Displayed, Tabular):
    """`start` has one state with one choice, whose branches are the start distribution.

    `origin` belongs to whoever built the model, who may use it to build variants. `recipe` builds
    it again, which is how a model that holds compiled code is pickled.
    """

    def __init__(
        self,
        states: StateSpace,
        actions: Sequence[str | int],
        action_of_choice: Array,
        dynamics: Dynamics,
        start: Dynamics,
        objective: Objective,
    ) -> None:
        self.states, self.actions, self.action_of_choice = states, tuple(actions), action_of_choice
        self.dynamics, self.start, self.objective = dynamics, start, objective
        self.final_reward: Numbers | None = None
        self.policies: Mapping[str, Callable[[], Policy]] = {}
        self.warnings: list[Diagnostic] = []
        self.question: Question | None = None
        self.origin: object = None
        self.recipe: Callable[[], Model] | None = None
        # Each action as a value of the origin's language.
        self.action_terms: Sequence[object] = ()

    @property
    def graph(self) -> Graph:
        return self.dynamics.graph

    @property
    def state_count(self) -> int:
        return len(self.states)

    @property
    def discount(self) -> float:
        """For agents. `objective.discount` is exact, and may be a parameter."""
        return to_float(self.objective.discount)

    @cached_property
    def law(self) -> Law:
        """The joint law. Whoever knows more than each choice's mean reward assigns their own."""
        return ListedLaw.from_dynamics(self.states, self.dynamics)

    @property
    def is_rational(self) -> bool:
        return (
            self.dynamics.is_rational
            and self.start.is_rational
            and Numbers.of([self.objective.discount]).is_rational
            and (self.final_reward is None or self.final_reward.is_rational)
        )

    @property
    def is_in_costs(self) -> bool:
        """Whether people call its values costs. A PRISM minimum may well be a probability."""
        return self.objective.minimize and self.question is None

    @property
    def value_noun(self) -> str:
        return ("cost" if self.is_in_costs else "value") + " per step" * self.objective.average

    def action(self, choice: int) -> str | int:
        return self.actions[int(self.action_of_choice[choice])]

    def q_name(self, choice: int) -> str:
        return f"Q({self.states.name(self.graph.owner(choice))}, {self.action(choice)})"

    def available(self, position: int) -> list[str | int]:
        return [self.action(choice) for choice in self.graph.choices(position)]

    def choice(self, position: int, action: object) -> int:
        """The choice of an action, given by name or number, in a state."""
        number = self._action_numbers.get("".join(str(action).split()))
        for choice in self.graph.choices(position):
            if self.action_of_choice[choice] == number:
                return choice
        available = listing(self.available(position)) or "none, since it is terminal"
        state = self.states.name(position)
        raise KeyError(f"state {state} has no action {action}; its actions are {available}")

    def find_choices(self, positions: Array, actions: Array) -> Array:
        """The choice for each pair of state and action number, or -1 if there is none."""
        keys = self.graph.owners().astype(np.int64) * len(self.actions) + self.action_of_choice
        order = np.append(np.argsort(keys, kind="stable"), -1)
        wanted = positions.astype(np.int64) * len(self.actions) + actions
        found = order[np.searchsorted(keys[order[:-1]], wanted)]
        is_known = (actions >= 0) & (actions < len(self.actions))
        return np.where(is_known & (np.append(keys, -1)[found] == wanted), found, -1)

    def named_policy(self, name: str) -> Policy:
        if name == "uniform":
            return Policy.uniform(self.graph)
        if name not in self.policies:
            known = ["uniform", *self.policies]
            notes = (*suggest(name, known), f"the policies are {listing(known)}")
            raise SpecError(Diagnostic(f"there is no policy called `{name}`", notes=notes))
        return self.policies[name]()

    @cached_property
    def _action_numbers(self) -> dict[str, int]:
        by_name = {"".join(str(action).split()): n for n, action in enumerate(self.actions)}
        return {str(number): number for number in range(len(self.actions))} | by_name

    def __copy__(self) -> "Model":
        """A copy is made to be changed, so the recipe does not describe it."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), recipe=None)
        return twin

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return super().__reduce_ex__(protocol) if self.recipe is None else (self.recipe, ())

    def __repr__(self) -> str:
        return (
            f"<Model: {self.state_count:,} states, {self.graph.choice_count:,} choices, "
            f"{len(self.graph.successor):,} branches>"
        )
