"""Solution: the values of a model, and all that follows from them, computed on demand."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from fractions import Fraction
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Literal, NamedTuple, Self, TypeAlias

import numpy as np

from mdpc.base import limits
from mdpc.base.diagnostics import Diagnostic, LimitError, SpecError
from mdpc.base.numbers.numerals import brief, to_float, to_python
from mdpc.base.numbers.parametric import current_value
from mdpc.base.numbers.reals import Infinite
from mdpc.model.dynamics import Policy
from mdpc.model.graph import INDEX, first_marked
from mdpc.model.model import Model
from mdpc.model.numbers import Numbers
from mdpc.native.kernels import Array
from mdpc.render.document import USUAL, Detail, Document, Result
from mdpc.solvers.request import DEFAULT_TOLERANCE, NO_STEPS, Accuracy, Mode, Request, check_step
from mdpc.solvers.tables import ByState, ChoiceValues, StateValues, bounds_at
from mdpc.solvers.vectors import Exact, Vector

if TYPE_CHECKING:
    from mdpc.rules.rules import Rules
    from mdpc.solvers.finite_horizon import BackwardInduction, StepValues
    from mdpc.solvers.occupancy.measure import Occupancy
    from mdpc.solvers.risk.returns import Returns

Action: TypeAlias = str | int
Decision: TypeAlias = Action | dict[Action, Fraction | float] | None


class Bias(NamedTuple):
    """The bias h of each state, and r - g + Ph of each choice."""

    values: Vector
    action_values: Vector


class PolicyTable(ByState[Decision]):
    """One step's actions. It knows its solution, so that the later steps' can be followed too."""

    def __init__(self, solution: "Solution", entry: Callable[[int], Decision]) -> None:
        super().__init__(solution.model, entry)
        self.solution = solution


class Solution(Result):
    """The values and the policy of a model, each computed when it is first asked for.

    `V`, `Q`, `advantage`, `best`, `policy` and `start_value` are keyed as users name states and
    actions, and are costs under `minimize cost`. They and every output format are derived from
    `values`, `action_values`, `start`, `is_best` and `choices`, which go by position and are always
    rewards. A new kind of solution overrides those, and adds its own results in `extra_fields`.

    `evaluated` is the policy whose value this is, or None for the optimum.
    """

    step: int | None = None
    # For one step of a time-expanded model: that of all steps, and whether this has the start.
    whole: "Solution | None" = None
    has_start = True
    # False of a POMDP's solution, which has a start value but no value for each state.
    is_by_state = True
    # The answer to a yes-or-no PRISM property, which is then also the start value.
    verdict: bool | None = None
    # Whether this is the optimum under `entropy`, whose softmax policy is then `evaluated`.
    is_soft_optimum = False
    # Each required measure's shadow price, if this is the optimum under requirements.
    price_vectors: Mapping[str, Vector] = MappingProxyType({})
    known_totals: Mapping[str, Vector] = MappingProxyType({})
    # What was asked of the values, and so is asked of all that is solved for later.
    accuracy = Accuracy(DEFAULT_TOLERANCE, True)
    # Which of "occupancy", "risk" and "rules" its documents show.
    analyses: tuple[str, ...] = ()

    def __init__(
        self,
        model: Model,
        values: Vector,
        policy: Policy | Callable[[], Array] | None,
        notes: Callable[["Solution"], list[str]] | None = None,
    ) -> None:
        self.model, self.values, self._later = model, values, values
        self.evaluated = policy if isinstance(policy, Policy) else None
        self._find_choices = None if isinstance(policy, Policy) else policy
        self._find_notes = notes

    @property
    def mode(self) -> Mode | Literal["symbolic"]:
        return "exact" if isinstance(self.values, Exact) else "numeric"

    @property
    def current(self) -> "Solution":
        """The solution in plain numbers: itself or, if it is symbolic, the one at the parameters'
        current values."""
        return self

    def extra_fields(self, *, summary: bool) -> dict[str, object]:
        """What this kind of solution adds to its JSON. An iterator is written one item a line."""
        return {}

    @cached_property
    def action_values(self) -> Vector:
        discount = current_value(self.model.objective.discount)
        return self._later.backed_up(self.model.dynamics, discount)

    @cached_property
    def start(self) -> Vector:
        """The mean value of the start distribution, as a vector of one entry."""
        if not self.has_start:
            raise SpecError(f"the start has no value at step {self.step}: no episode is there then")
        start, starts = self.model.start, self.model.start.graph.successor
        values = self.values.take(starts)
        floats = values.floats
        extremes = [int(np.argmax(floats)), int(np.argmin(floats))]
        if floats.min() < 0 < floats.max() and all(
            isinstance(values.number(at), Infinite) for at in extremes
        ):
            where = " or in ".join(map(self.model.states.name, starts[extremes].tolist()))
            message = f"the start value is undefined (∞ − ∞): an episode can begin in {where}"
            raise SpecError(Diagnostic(message, notes=tuple(self.notes)))
        among_starts = start.graph._replace(successor=np.arange(len(starts), dtype=INDEX))
        return values.backed_up(start._replace(graph=among_starts), 1)

    @cached_property
    def is_best(self) -> Array:
        """A mask of the choices with the best Q of their state.

        In numeric mode it is a superset: the optimal policy's choices, and all that the bounds
        cannot rule out. So only an unmarked choice, or a state's only marked one, is a proof.
        Under requirements, where Q does not rank the actions, it marks those that the policy takes.
        """
        if self.is_constrained and self.evaluated is not None:
            taken = np.bincount(self.evaluated.choices, minlength=self.model.graph.choice_count)
            return taken > 0
        is_best = self._best_choices()
        if self.mode == "numeric" and self.evaluated is None:
            is_best[self.choices[self.choices >= 0]] = True
        return is_best

    @cached_property
    def choices(self) -> Array:
        """One choice per state, -1 if terminal: optimal, or greedy for an evaluated policy."""
        return (self._find_choices or self._greedy)()

    @cached_property
    def notes(self) -> list[str]:
        """Remarks for the reader, such as the cycle that makes a value infinite."""
        return self._find_notes(self) if self._find_notes else []

    @property
    def relative(self) -> Bias | None:
        """The bias, which only `average reward` has."""
        return None

    def reported(self, rewards: Vector) -> Vector:
        """Rewards in the sign that users see, which is that of costs under `minimize cost`."""
        return -rewards if self.model.objective.minimize else rewards

    @cached_property
    def V(self) -> StateValues:
        return StateValues(self.model, self.reported(self.values))

    @cached_property
    def Q(self) -> ChoiceValues:
        return ChoiceValues(self.model, self.reported(self.action_values))

    @cached_property
    def advantage(self) -> ChoiceValues:
        """Q - V."""
        own = self.values.take(self.model.graph.owners())
        return ChoiceValues(self.model, self.reported(self.action_values.minus(own)))

    @cached_property
    def best(self) -> ByState[frozenset[Action]]:
        return ByState(self.model, self._best_set)

    @cached_property
    def policy(self) -> ByState[Decision]:
        """An action, or a probability per action where an evaluated policy mixes them."""
        return PolicyTable(self, self.policy_at)

    @property
    def start_value(self) -> Fraction | float:
        return self.reported(self.start).item(0) if self.verdict is None else self.verdict

    @property
    def start_bounds(self) -> tuple[Fraction | float, Fraction | float]:
        return bounds_at(self.reported(self.start), 0)

    @cached_property
    def occupancy(self) -> "Occupancy":
        """The expected discounted visits from the start, by `[state]` or `[state, action]`.
        Under `average reward` they are long-run shares."""
        from mdpc.solvers.occupancy.measure import occupancy_of

        return occupancy_of(self.model, *self.policy_to_analyse("occupancy"))

    @property
    def is_constrained(self) -> bool:
        """Whether this is the optimum under requirements, whose policy is `evaluated`."""
        return bool(self.price_vectors)

    @cached_property
    def measure_totals(self) -> dict[str, Vector]:
        """As `measures`, with each total as a vector of one entry."""
        if not (self.model.measures and self.has_start) or self.mode == "symbolic":
            return {}
        from mdpc.solvers.measures import measure_total

        known = self.known_totals
        return {name: known.get(name) or measure_total(self, name) for name in self.model.measures}

    @property
    def measures(self) -> dict[str, Fraction | float]:
        """Each measure's expected total from the start, under `policy`."""
        return {name: total.item(0) for name, total in self.current.measure_totals.items()}

    @property
    def prices(self) -> dict[str, Fraction | float]:
        """For each required measure, the gain in the objective per unit by which it is eased."""
        return {name: price.item(0) for name, price in self.price_vectors.items()}

    @cached_property
    def returns(self) -> "Returns":
        """The law of the policy's return from the start: `variance`, `cdf`, `quantile`, `cvar`."""
        return self.returns_from(None)

    def returns_from(self, position: int | None) -> "Returns":
        from mdpc.solvers.risk.returns import Returns

        model, (policy, request) = self.model, self.policy_to_analyse("risk")
        if self.step == model.horizon and model.last_values is not None:
            # The transitions that pay a time-expanded model's final reward lie before this step.
            objective = model.objective.with_horizon(model.horizon)
            model, policy = model.replace(final_reward=model.last_values, objective=objective), []
        return Returns(model, policy, request, self.values.floats, position)

    @cached_property
    def rules(self) -> "Rules":
        """The optimal policy as a short `policy rules { … }` block, to paste into the spec."""
        from mdpc.rules.rules import find_rules

        return find_rules(self.whole or self)

    def analysed(self, **wanted: bool) -> Self:
        """Set `analyses` to those that are wanted, and raise now if one cannot be had."""
        self.analyses = tuple(name for name, is_wanted in wanted.items() if is_wanted)
        for name in self.analyses:
            getattr(self, "returns" if name == "risk" else name)
        return self

    def policy_to_analyse(self, what: str) -> tuple[Policy | list[Policy], Request]:
        """The policy from this step on, and how to solve for `what` under it."""
        _ = self.whole and self.start
        if self.mode == "symbolic":
            raise SpecError(f"there are no closed forms for the {what}; leave out --symbolic")
        if (self.model.objective.horizon or 0) > limits.STEPWISE_HORIZON:
            message = f"the {what} needs a policy for each step, and the horizon is too long for it"
            raise LimitError(message, limit="STEPWISE_HORIZON")
        if not self.has_start:
            raise SpecError(
                f"no episode is in the start at step {self.step}, so there is no {what}"
            )
        policy = self.as_policy()
        rules = [policy] if isinstance(policy, Policy) else policy[self.step :]
        is_rational = self.model.is_rational and all(x.weights.is_rational for x in rules)
        request = Request(self.mode, self.mode == "numeric", is_rational, self.accuracy)
        return policy if isinstance(policy, Policy) else rules, request

    def best_actions(self, position: int) -> list[Action]:
        choices = self.model.graph.choices(position)
        return [self.model.action(choice) for choice in choices if self.is_best[choice]]

    def policy_at(self, position: int) -> Decision:
        if not self.model.graph.choices(position):
            return None
        if self.evaluated is None:
            return self.model.action(self.choices[position])
        first, choices, weights = self.evaluated
        entries = np.arange(first[position], first[position + 1])
        actions = [self.model.action(choice) for choice in choices[entries]]
        if len(actions) == 1:
            return actions[0]
        is_rounded = self.is_constrained and self.mode == "numeric"
        shares = map(to_float if is_rounded else to_python, weights.exact_at(entries))
        return dict(zip(actions, shares, strict=True))

    def at_step(self, step: int) -> "Solution":
        """The solution after so many decisions of a horizon."""
        if self.model.states.horizon and step != self.step:
            from mdpc.solvers.steps import one_step_of

            return one_step_of(self, step)
        if step and self.whole is None:
            raise SpecError(NO_STEPS)
        return self

    def every_step(self) -> list["Solution"]:
        """One solution per step of a horizon, or just this one."""
        return list(self.each_step())

    def each_step(self) -> Iterator["Solution"]:
        """As `every_step`, but lazily, so that only one step's tables are in memory."""
        yield from map(self.at_step, range(self.model.horizon or 0)) if self.whole else [self]

    def as_policy(self) -> Policy | list[Policy]:
        """The policy that attains the values, or one for each step of a horizon."""
        if self.whole:
            return self.whole.as_policy()
        steps = [x.evaluated or Policy.deterministic(x.choices) for x in self.each_step()]
        return steps[0] if self.step is None else steps

    def _best_set(self, position: int) -> frozenset[Action]:
        return frozenset(self.best_actions(position))

    def __getstate__(self) -> dict[str, object]:
        """Pickle what the solver's closures find, and not the closures with all that they hold."""
        if self._find_choices:
            _ = self.choices
        _ = self.notes, self.relative
        return {name: None if name.startswith("_find_") else x for name, x in vars(self).items()}

    def _best_choices(self) -> Array:
        return self.action_values.best(self.model.graph)

    def _greedy(self) -> Array:
        graph = self.model.graph
        return first_marked(self.action_values.best_lower_bound(graph), graph.first_choice)

    def document(self, detail: Detail = USUAL) -> Document:
        from mdpc.solvers.views.document import SolutionDocument

        return SolutionDocument(self, detail)

    def __repr__(self) -> str:
        states = f"{len(self.V):,} states"
        start = f"start value {brief(self.start_value)}" if self.has_start else f"step {self.step}"
        return f"<Solution: {self.mode}, {states}, {start}>"


class HorizonSolution(Solution):
    """The values at one step. After the last decision there are values but no actions."""

    def __init__(
        self,
        model: Model,
        policy: Policy | Sequence[Policy] | None,
        induction: "BackwardInduction",
        step: int,
        found: "StepValues | None" = None,
    ) -> None:
        check_step(model, step)
        self._given = model, policy, induction
        values, later = found or induction.at(step)
        if step == induction.horizon:
            everywhere, none = np.ones(model.state_count, bool), model.action_of_choice < 0
            dynamics, policy = model.dynamics.restrict(everywhere, none)[0], None
            empty = {x: m._replace(amount=Numbers.of([])) for x, m in model.measures.items()}
            actions = model.action_of_choice[:0]
            model = model.replace(dynamics=dynamics, action_of_choice=actions, measures=empty)
        now = policy if policy is None or isinstance(policy, Policy) else policy[step]
        super().__init__(model, values, now)
        self.step, self._later = step, later
        self.accuracy = Accuracy(*induction.request.accuracy[:2])

    def at_step(self, step: int) -> Solution:
        return self if step == self.step else self._at(step)

    def each_step(self) -> Iterator[Solution]:
        for step, found in enumerate(self._given[2].every_step()):
            yield self._at(step, found)

    def _at(self, step: int, found: "StepValues | None" = None) -> Solution:
        solution = type(self)(*self._given, step, found)
        if self.is_constrained:
            solution.price_vectors = self.price_vectors
        return solution
