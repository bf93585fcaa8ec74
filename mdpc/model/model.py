"""Model: an explored MDP, with what is asked of it."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Protocol, TypedDict, Unpack

import numpy as np

from mdpc.base.diagnostics import Diagnostic, Source, SpecError, listing, suggest
from mdpc.base.display import Displayed
from mdpc.base.numbers.intervals import Interval
from mdpc.base.numbers.numerals import to_float
from mdpc.base.numbers.parametric import Parameter
from mdpc.model.dynamics import Dynamics, Policy
from mdpc.model.graph import Graph
from mdpc.model.measures import Measure, Requirement
from mdpc.model.numbers import Numbers
from mdpc.model.objectives import Frozen, Objective, Question
from mdpc.model.states import StateSpace
from mdpc.native.kernels import Array


class Origin(Protocol):
    """The compiled text that a model was explored from: a `Spec` or a `PrismSpec`.

    It pickles as its text and settings, and is compiled again, but not explored, when it is loaded.
    """

    @property
    def source(self) -> Source: ...

    @property
    def parameters(self) -> Mapping[str, tuple[Parameter, Interval]]: ...


if TYPE_CHECKING:
    from mdpc.model.outcomes import Law

    class _Optional(TypedDict, total=False):
        final_reward: Numbers | None
        last_values: Numbers | None
        joint_law: Law | Callable[[], Law] | None
        policies: Mapping[str, Callable[[], Policy]]
        warnings: Sequence[Diagnostic]
        question: Question | None
        origin: Origin | None
        action_terms: Sequence[object]
        measures: Mapping[str, Measure]
        requirements: Sequence[Requirement]
        is_fully_observed: bool

    class _Changes(_Optional, total=False):
        states: StateSpace
        action_of_choice: Array
        dynamics: Dynamics
        start: Dynamics
        objective: Objective


class Model(Frozen, Displayed):
    """A finite MDP with its objective. It never changes; `replace` makes variants.

    A *position* is a state's row in the arrays, and a *choice* is a pair of a state and an action.

    Attributes:
        action_of_choice: Each choice's index into `actions`, shape (choices,).
        start: One state with one choice, whose branches are the start distribution.
        final_reward: What each state pays when the horizon is reached.
        last_values: A time-expanded model's final reward, which its last transitions pay already.
        joint_law: The `law`, or what makes it, if more is known than each choice's mean reward.
        policies: The spec's named policies, each built on first use.
        question: What a PRISM property asks about the values.
        action_terms: Each action as a value of the origin's language.
        measures: Further reward streams, by name.
        requirements: The constraints on their totals, which the optimum must meet.
        is_fully_observed: Whether policies may see the state, in spite of any `observe`.
    """

    states: StateSpace
    actions: tuple[str | int, ...]
    action_of_choice: Array
    dynamics: Dynamics
    start: Dynamics
    objective: Objective
    final_reward: Numbers | None = None
    last_values: Numbers | None = None
    joint_law: "Law | Callable[[], Law] | None" = None
    policies: Mapping[str, Callable[[], Policy]] = MappingProxyType({})
    warnings: Sequence[Diagnostic]
    question: Question | None = None
    origin: Origin | None = None
    action_terms: Sequence[object] = ()
    measures: Mapping[str, Measure] = MappingProxyType({})
    requirements: Sequence[Requirement] = ()
    is_fully_observed: bool = False
    # True of a `ContinuousModel`, which has none of the arrays.
    is_continuous = False

    def __init__(
        self,
        states: StateSpace,
        actions: Sequence[str | int],
        action_of_choice: Array,
        dynamics: Dynamics,
        start: Dynamics,
        objective: Objective,
        **optional: "Unpack[_Optional]",
    ) -> None:
        fields = vars(self)
        fields.update(states=states, actions=tuple(actions), action_of_choice=action_of_choice)
        fields.update(dynamics=dynamics, start=start, objective=objective, warnings=[])
        fields.update(optional)

    def replace(self, **changes: "Unpack[_Changes]") -> "Model":
        """A variant that shares all else. New dynamics discard the old joint law and measures."""
        if "dynamics" in changes:
            changes.setdefault("joint_law", None)
            changes.setdefault("measures", {})
        fields = {name: x for name, x in vars(self).items() if name in Model.__annotations__}
        return Model(**{**fields, **changes})

    def require_finite(self, what: str) -> None:
        """Raise if the model has real variables, for a job that must list its states."""

    def refuse_requirements(self, what: str) -> None:
        """Raise if the model has requirements, for a job that would ignore them."""
        for first in self.requirements[:1]:
            why = "the best policy under a requirement may be random, and is not greedy in its Q"
            advice = "`solve`, `check`, `simulate`, `sweep`, `show` and `convert` take requirements"
            message = f"{what} does not go with `require`"
            raise SpecError(Diagnostic(message, first.span, (why, advice)))

    def fully_observed(self, is_wanted: bool = True) -> "Model":
        """The same model for policies that see the state. Environments still show `observe`."""
        return self.replace(is_fully_observed=True) if is_wanted else self

    @property
    def has_observe(self) -> bool:
        if self.is_continuous or self.joint_law is None:
            return False
        program = getattr(self.origin, "program", None)
        return bool(program.observation if program else self.law.observed)

    @cached_property
    def hides_state(self) -> bool:
        """Whether this is a POMDP: policies see only an observation, which is not Markov for the
        reward or for a required measure."""
        return self._hides([each.measure for each in self.requirements])

    def _hides(self, measures: Sequence[str]) -> bool:
        if self.is_fully_observed or not self.has_observe:
            return False
        from mdpc.model.aliasing import hides_amounts, hides_state

        return hides_state(self) or any(hides_amounts(self, name) for name in measures)

    def refuse_hidden_state(self, what: str, measures: Sequence[str] = ()) -> None:
        """Raise if this is a POMDP, for a job that would answer as if the state were seen.
        `measures` are those that the job optimises beside the reward."""
        if self.hides_state or (measures and self._hides(measures)):
            notes = (
                "states that look alike differ here, and a policy acts on what it has observed",
                "--fully-observed, or fully_observed=True, lets a policy see the state",
            )
            message = f"{what} does not go with a state that `observe` hides"
            raise SpecError(Diagnostic(message, notes=notes))

    def with_warnings(self, *warnings: Diagnostic) -> "Model":
        return self.replace(warnings=[*self.warnings, *warnings])

    @property
    def source(self) -> Source | None:
        """The text that the model was compiled from, if any."""
        return None if self.origin is None else self.origin.source

    @property
    def parameters(self) -> Mapping[str, tuple[Parameter, Interval]]:
        """Each `param` of the spec with its allowed interval, in the order of declaration."""
        return {} if self.origin is None else self.origin.parameters

    @property
    def graph(self) -> Graph:
        return self.dynamics.graph

    @property
    def state_count(self) -> int:
        return len(self.states)

    @property
    def horizon(self) -> int | None:
        """As users know it. That of a time-expanded model is in its states, not its objective."""
        return self.states.horizon or self.objective.horizon

    @property
    def discount(self) -> float:
        """For agents. `objective.discount` is exact, and may be a parameter."""
        return to_float(self.objective.discount)

    @cached_property
    def law(self) -> "Law":
        """The joint distribution of next state, reward and termination, for each choice."""
        from mdpc.model.outcomes import ListedLaw

        given = self.joint_law() if callable(self.joint_law) else self.joint_law
        return given or ListedLaw.from_dynamics(self.states, self.dynamics)

    @property
    def is_rational(self) -> bool:
        return (
            self.dynamics.is_rational
            and self.start.is_rational
            and Numbers.of([self.objective.discount]).is_rational
            and (self.final_reward is None or self.final_reward.is_rational)
            and all(measure.is_rational for measure in self.measures.values())
            and Numbers.of(each.bound for each in self.requirements).is_rational
        )

    @property
    def is_in_costs(self) -> bool:
        """Whether people call its values costs. A PRISM minimum may well be a probability."""
        return self.objective.minimize and self.question is None

    @property
    def value_noun(self) -> str:
        return ("cost" if self.is_in_costs else "value") + self.objective.unit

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

    def __repr__(self) -> str:
        sizes = f"{self.state_count:,} states, {self.graph.choice_count:,} choices"
        if self.dynamics.shared and self.dynamics.shared.is_vast:
            return f"<Model: {sizes}>"
        return f"<Model: {sizes}, {len(self.graph.successor):,} branches>"
