"""A model's Bellman equations as expression trees, with terms in the order a reader expects."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from mdpc.base.diagnostics import SpecError
from mdpc.base.numbers.derived import Derived, Number
from mdpc.base.numbers.numerals import to_float
from mdpc.base.numbers.parametric import Parameter, Parametric, current_value
from mdpc.base.numbers.rational_functions import Formula
from mdpc.base.numbers.reals import Real
from mdpc.explanation.transitions import ChoiceRow, transition_table
from mdpc.explore.interpreter import State
from mdpc.model.dynamics import Policy
from mdpc.model.model import Model
from mdpc.pomdp.controller import Controller
from mdpc.solvers.graph.structure import Structure
from mdpc.solvers.solution import Solution
from mdpc.solvers.solve import solve_model
from mdpc.symbolic.parametric_model import (
    PolicyOrName,
    read_names,
)


class SymbolicCoefficient(NamedTuple):
    """A number that depends on symbols: a Formula if it is rational in them, else sympy's."""

    function: "Formula | Expr"


def coefficient(number: Number, names: Sequence[str]) -> Number | SymbolicCoefficient:
    """A number as a function of the parameters `names`; the others take their current values."""
    if isinstance(number, Real) and number.is_unknown:
        return to_float(number)
    if not isinstance(number, Parametric):
        return number
    leaves: list[Number] = []
    number.replay(leaves.append, lambda *_: None)
    parameters = {leaf.name: leaf for leaf in leaves if isinstance(leaf, Parameter)}
    if parameters.keys().isdisjoint(names):
        return current_value(number)
    variables = dict(zip(names, Formula.variables(len(names)), strict=True))
    if (formula := number.formula(variables)) is None:
        return SymbolicCoefficient(number.expression(names))
    formula = formula.simplest() if isinstance(formula, Formula) else formula
    return SymbolicCoefficient(formula) if isinstance(formula, Formula) else formula


if TYPE_CHECKING:
    from sympy import Expr

# A number, or one of the tuples below.
Tree = Any
# A step of a horizon: a number, "t" or "t+1".
Step = int | str | None
Of = Literal["V", "Q"]


class Unknown(NamedTuple):
    """A value such as V(s), Q(s, a), g(s) or h(s), at a step if there is a horizon."""

    letter: str
    state: str
    action: str | None = None
    step: Step = None


class Sum(NamedTuple):
    parts: Sequence[Tree]


class Product(NamedTuple):
    parts: Sequence[Tree]


class Extremum(NamedTuple):
    """A maximum or minimum, with one part for each action."""

    name: Literal["max", "min"]
    parts: Sequence[Tree]
    actions: Sequence[str]


class Function(NamedTuple):
    """exp or log of one part, or of the quotient of two."""

    name: Literal["exp", "log"]
    parts: Sequence[Tree]


class Equation(NamedTuple):
    """A chain of equal expressions, of which the first is an unknown."""

    sides: Sequence[Tree]


def total(parts: Iterable[Tree]) -> Tree:
    flat = [x for part in parts for x in (part.parts if isinstance(part, Sum) else [part])]
    kept = [part for part in flat if not _is_literal(part, 0)]
    return Sum(kept) if kept[1:] else kept[0] if kept else 0


def times(*parts: Tree) -> Tree:
    flat = [x for part in parts for x in (part.parts if isinstance(part, Product) else [part])]
    if any(_is_literal(part, 0) for part in flat):
        return 0
    kept = [part for part in flat if not _is_literal(part, 1)]
    return Product(kept) if kept[1:] else kept[0] if kept else 1


def soft_extremum(parts: Iterable[Tree], temperature: Tree, sign: int) -> Tree:
    """α log Σ exp(x/α), or for the sign of costs −α log Σ exp(−x/α)."""
    terms = [Function("exp", [times(sign, part), temperature]) for part in parts]
    return times(sign, temperature, Function("log", [Sum(terms)]))


def entropy_terms(weights: Sequence[Tree], temperature: Tree, sign: int) -> list[Tree]:
    """The terms of αH = −α Σ π log π, in the sign of rewards or of costs."""
    mixed = weights if len(weights) > 1 else []
    return [times(-sign, temperature, x, Function("log", [x])) for x in mixed]


def _is_literal(tree: Tree, number: int) -> bool:
    return not isinstance(tree, tuple | Derived) and bool(tree == number)


class BellmanSystem:
    """Builds a model's equations, state by state.

    `policy` is a name, a Policy, one per step, or None for the optimality equations. `symbolic`
    says which parameters stay symbols: True for all, False for none, or their names.
    """

    def __init__(self, model: Model, policy: PolicyOrName, symbolic: object) -> None:
        if isinstance(policy, Controller):
            raise SpecError("a controller has memory, so it has no Bellman equations on states")
        if policy is None:
            model.refuse_requirements("the Bellman optimality equation")
            model.refuse_hidden_state("the Bellman optimality equation on states")
        known = list(model.parameters)
        self.names = known * symbolic if isinstance(symbolic, bool) else read_names(model, symbolic)
        self.model, self.policy, self.transitions = (
            model,
            policy,
            transition_table(model, self.names),
        )
        self.discount = model.objective.discount
        for name in set(self.names) - set(known):
            self.discount = Parameter(name, current_value(self.discount), Formula.variables(1)[0])
        self.discount = self.number(self.discount)
        self.temperature = self.number(model.objective.entropy)

    def solution(self, step: int) -> Solution:
        """The model's solution at the parameters' current values."""
        model, policy = self.model, self.policy
        step = 0 if model.states.horizon else step  # its states have their steps
        return solve_model(
            model, model.named_policy(policy) if isinstance(policy, str) else policy, step=step
        )

    def number(self, number: Number) -> Tree:
        """A rational, unless it depends on a symbol or is irrational."""
        return coefficient(number, self.names)

    def reward(self, amount: Number) -> Tree:
        return self.number(-amount if self.model.objective.minimize else amount)

    def entropy(self, weights: Iterable[Number]) -> list[Tree]:
        """The terms that a state is paid for drawing its action with these probabilities."""
        chances = list(map(self.number, weights))
        return entropy_terms(chances, self.temperature, self.model.objective.sign)

    def equations(self, state: State, of: Of, step: Step = None) -> Iterator[Equation]:
        letters = ("g", "h") if self.model.objective.is_per_step else ("V",)
        for letter in letters:
            if of == "Q":
                for row in self.transitions.rows(state):
                    left = self._unknown(letter, state, row.action, step)
                    yield Equation([left, self._backup(letter, state, of, step, row)])
                continue
            right = self._decide(
                letter, state, step, partial(self._backup, letter, state, of, step)
            )
            yield Equation([self._unknown(letter, state, None, step), right])

    def _unknown(self, letter: str, state: State, action: str | None, step: Step) -> Unknown:
        letter = "Q" if action is not None and letter != "h" else letter
        return Unknown(letter, self.transitions.name(state), action, step)

    def _backup(self, letter: str, state: State, of: Of, step: Step, row: ChoiceRow) -> Tree:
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
        """A state's value, in terms of V or of Q."""
        if of == "V":
            return self._unknown(letter, state, None, step)
        return self._decide(
            letter, state, step, lambda x: self._unknown(letter, state, x.action, step)
        )

    def _decide(
        self, letter: str, state: State, step: Step, worth: Callable[[ChoiceRow], Tree]
    ) -> Tree:
        """The best of a state's choices, or their mean under the policy."""
        rows = self.transitions.rows(state)
        if step is not None and step == self.model.objective.horizon:
            return self.reward(self.transitions.final_reward(state))
        if self.policy is not None and rows:
            weights = self.transitions.weights(self._policy_at(self.policy, step), state)
            taken = (row for row in rows if row.action in weights)
            mean = [times(self.number(weights[row.action]), worth(row)) for row in taken]
            return total(mean if letter == "g" else [*mean, *self.entropy(weights.values())])
        if letter == "h":
            rows = [row for row in rows if (state, row.action) not in self.gain_suboptimal]
        if len(rows) < 2:
            return total(map(worth, rows))
        if letter != "g" and not _is_literal(self.temperature, 0):
            return soft_extremum(map(worth, rows), self.temperature, self.model.objective.sign)
        name: Literal["max", "min"] = "min" if self.model.objective.minimize else "max"
        return Extremum(name, list(map(worth, rows)), [row.action for row in rows])

    @staticmethod
    def _policy_at(policy: str | Policy | list[Policy], step: Step) -> str | Policy:
        if not isinstance(policy, list):
            return policy
        assert isinstance(step, int)
        return policy[step]

    @cached_property
    def gain_suboptimal(self) -> set[tuple[State, str]]:
        """The choices that do not attain the optimal gain, and so do not compete for the bias."""
        model = self.model
        losers = (~solve_model(model).action_values.best(model.graph)).nonzero()[0]
        states = model.states.values(model.graph.owners()[losers])
        return {(x, str(model.action(c))) for x, c in zip(states, losers.tolist(), strict=True)}


class LinearSystem(NamedTuple):
    """V = r + γPV over the states that are not terminal. A row of P falls short of 1 by the chance
    that the episode ends. `is_invertible` says whether I - γP has an inverse at present."""

    states: list[str]
    P: list[list[Tree]]
    r: list[Tree]
    is_invertible: bool


def linear_system(bellman: BellmanSystem, solution: Solution) -> LinearSystem:
    """For the policy of the equations or, if they have none, the solution's optimal one."""
    transitions, model = bellman.transitions, solution.model
    taken = solution.evaluated or Policy.deterministic(solution.choices)
    policy = bellman.policy if isinstance(bellman.policy, str) else taken
    states: list[State] = [state for state in transitions.states() if transitions.rows(state)]
    matrix, rewards = [], []
    for state in states:
        weights = transitions.weights(policy, state)
        chances: dict[State, Number] = {}
        reward: Number = 0
        for row in (row for row in transitions.rows(state) if row.action in weights):
            reward = reward + weights[row.action] * row.reward
            for target, chance in row.successors.items():
                chances[target] = chances.get(target, 0) + weights[row.action] * chance
        matrix.append([bellman.number(chances.get(target, 0)) for target in states])
        rewards.append(total([bellman.reward(reward), *bellman.entropy(weights.values())]))
    chain = Structure(model.dynamics.under(taken).graph)
    ends = not chain.end_components(chain.every_choice()).inside.any()
    is_invertible = ends or model.objective.discount != 1
    return LinearSystem(list(map(transitions.name, states)), matrix, rewards, is_invertible)
