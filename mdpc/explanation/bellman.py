"""The Bellman equations of a model, as small trees that keep the order a reader expects."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple

from mdpc.base.numbers.derived import Derived
from mdpc.base.numbers.parametric import Parameter, current_value
from mdpc.base.numbers.rational_functions import Formula
from mdpc.explanation.coefficients import coefficient
from mdpc.explanation.tableau import Row, tableau_of
from mdpc.explore.python.emitter import State
from mdpc.model.dynamics import Policy
from mdpc.model.model import Model
from mdpc.solvers.solution import Solution
from mdpc.solvers.solve import solve_model
from mdpc.symbolic.parametric_model import parameters_of, read_names

# A number, or one of the tuples below.
Tree = Any
# Of a horizon: a number, "t" or "t+1".
Step = int | str | None
Of = Literal["V", "Q"]


class Unknown(NamedTuple):
    letter: str
    state: str
    action: str | None = None
    step: Step = None


class Sum(NamedTuple):
    parts: Sequence[Tree]


class Product(NamedTuple):
    parts: Sequence[Tree]


class Extreme(NamedTuple):
    name: Literal["max", "min"]
    parts: Sequence[Tree]
    actions: Sequence[str]


class Equation(NamedTuple):
    """All its sides are equal."""

    sides: Sequence[Tree]


def total(parts: Iterable[Tree]) -> Tree:
    flat = [x for part in parts for x in (part.parts if isinstance(part, Sum) else [part])]
    kept = [part for part in flat if not _is_plainly(part, 0)]
    return Sum(kept) if kept[1:] else kept[0] if kept else 0


def times(*parts: Tree) -> Tree:
    flat = [x for part in parts for x in (part.parts if isinstance(part, Product) else [part])]
    if any(_is_plainly(part, 0) for part in flat):
        return 0
    kept = [part for part in flat if not _is_plainly(part, 1)]
    return Product(kept) if kept[1:] else kept[0] if kept else 1


def _is_plainly(tree: Tree, number: int) -> bool:
    return not isinstance(tree, tuple | Derived) and bool(tree == number)


class Bellman:
    """`policy` is a name, a Policy, one per step, or None for the optimality equations.
    `symbolic` is True for all parameters, False for none, or their names."""

    def __init__(self, model: Model, policy: Any, symbolic: Any) -> None:
        known = list(parameters_of(model))
        self.names = known * symbolic if isinstance(symbolic, bool) else read_names(model, symbolic)
        self.model, self.policy, self.tableau = model, policy, tableau_of(model, self.names)
        self.discount = model.objective.discount
        for name in set(self.names) - set(known):
            self.discount = Parameter(name, current_value(self.discount), Formula.variables(1)[0])
        self.discount = self.number(self.discount)

    def solution(self, step: int) -> Solution:
        """At the parameters' current values."""
        model, policy = self.model, self.policy
        return solve_model(
            model, model.named_policy(policy) if isinstance(policy, str) else policy, step=step
        )

    def number(self, number: Any) -> Tree:
        """A rational, unless it depends on a symbol or is irrational."""
        return coefficient(number, self.names)

    def reward(self, amount: Any) -> Tree:
        return self.number(-amount if self.model.objective.minimize else amount)

    def equations(self, state: State, of: Of, step: Step = None) -> Iterator[Equation]:
        letters = ("g", "h") if self.model.objective.is_per_step else ("V",)
        for letter in letters:
            if of == "Q":
                for row in self.tableau.rows(state):
                    left = self._unknown(letter, state, row.action, step)
                    yield Equation([left, self._backup(letter, state, of, step, row)])
                continue
            right = self._decide(
                letter, state, step, partial(self._backup, letter, state, of, step)
            )
            yield Equation([self._unknown(letter, state, None, step), right])

    def _unknown(self, letter: str, state: State, action: str | None, step: Step) -> Unknown:
        letter = "Q" if action is not None and letter != "h" else letter
        return Unknown(letter, self.tableau.name(state), action, step)

    def _backup(self, letter: str, state: State, of: Of, step: Step, row: Row) -> Tree:
        later = None if step is None else "t+1" if isinstance(step, str) else step + 1
        following = total(
            times(self.number(chance), self._value(letter, target, of, later))
            for target, chance in row.successors.items()
        )
        if letter == "g":
            return following
        gain = times(-1, self._value("g", state, of, None)) if letter == "h" else 0
        return total([self.reward(row.reward), gain, times(self.discount, following)])

    def _value(self, letter: str, state: State, of: Of, step: Step) -> Tree:
        """A state's value, in the unknowns at hand."""
        if of == "V":
            return self._unknown(letter, state, None, step)
        return self._decide(
            letter, state, step, lambda x: self._unknown(letter, state, x.action, step)
        )

    def _decide(self, letter: str, state: State, step: Step, worth: Callable[[Row], Tree]) -> Tree:
        """The best of a state's choices, or their mean under the policy."""
        rows = self.tableau.rows(state)
        if step is not None and step == self.model.objective.horizon:
            return self.reward(self.tableau.final_reward(state))
        if self.policy is not None and rows:
            weights = self.tableau.weights(self.policy_at(step), state)
            taken = (row for row in rows if row.action in weights)
            return total(times(self.number(weights[row.action]), worth(row)) for row in taken)
        if letter == "h":
            rows = [row for row in rows if (state, row.action) not in self.gain_losers]
        if len(rows) < 2:
            return total(map(worth, rows))
        name: Literal["max", "min"] = "min" if self.model.objective.minimize else "max"
        return Extreme(name, list(map(worth, rows)), [row.action for row in rows])

    def policy_at(self, step: Any) -> str | Policy:
        policy: str | Policy = self.policy[step] if isinstance(self.policy, list) else self.policy
        return policy

    @cached_property
    def gain_losers(self) -> set[tuple[State, str]]:
        """The choices that give up some gain, which do not compete for the best bias."""
        model = self.model
        losers = (~solve_model(model).action_values.best(model.graph)).nonzero()[0]
        states = model.states.values(model.graph.owners()[losers])
        return {(x, str(model.action(c))) for x, c in zip(states, losers.tolist(), strict=True)}
