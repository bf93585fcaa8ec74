"""How the numbers arise: one state's Bellman backup, with the values put in."""

from collections.abc import Iterator

import numpy as np

from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.parametric import current_value
from mdpc.explanation.bellman import (
    Equation,
    Extremum,
    Function,
    Product,
    Sum,
    Tree,
    Unknown,
    coefficient,
    entropy_terms,
    soft_extremum,
)
from mdpc.solvers.solution import Solution
from mdpc.solvers.vectors import Exact, Vector

# With more outcomes than this, a line has the mean reward and the likeliest successors.
_MOST_OUTCOMES = 8


def number_at(vector: Vector, at: int) -> Number | float:
    return vector.number(at) if isinstance(vector, Exact) else float(vector.floats[at])


class WorkedSteps:
    """Equations such as `Q(A, invest) = 0 + 0.9·5 = 4.5`, at the parameters' current values and in
    costs under `minimize cost`."""

    def __init__(self, solution: Solution) -> None:
        self._solution, self._model = solution, solution.model
        is_last = solution.step in (None, self._model.objective.horizon)
        self._later = solution if is_last else solution.at_step((solution.step or 0) + 1)

    def equations(self, position: int) -> Iterator[Equation]:
        solution, model = self._solution, self._model
        state, choices = model.states.name(position), model.graph.choices(position)
        q, values = solution.Q.vector, solution.V.vector
        is_average = model.objective.is_per_step
        for choice in choices:
            left = Unknown("Q", state, str(model.action(choice)), solution.step)
            right = self._mean(choice, values) if is_average else self._backup(choice)
            yield _chain(left, right, number_at(q, choice))
        left = Unknown("g" if is_average else "V", state, None, solution.step)
        right = self._decide(position, list(choices), q, pays=not is_average)
        yield _chain(left, right, number_at(values, position))
        if solution.is_soft_optimum and not is_average and len(choices) > 1:
            yield from self._softmax(position)
        if solution.relative is not None and choices:
            bias, bias_q = map(solution.reported, solution.relative)
            keeps_gain = solution.action_values.best(model.graph)
            kept = [choice for choice in choices if keeps_gain[choice]]
            gain = Product([-1, number_at(values, position)])
            for choice in choices:
                right = Sum([self._reward(choice), gain, self._mean(choice, bias)])
                left = Unknown("h", state, str(model.action(choice)))
                yield _chain(left, right, number_at(bias_q, choice))
            right = self._decide(position, kept, bias_q)
            yield _chain(Unknown("h", state), right, number_at(bias, position))

    def _softmax(self, position: int) -> Iterator[Equation]:
        """π(s, a) = exp((Q − V)/α)."""
        solution, model, sign = self._solution, self._model, self._model.objective.sign
        policy, value = solution.policy_at(position), solution.V.vector.item(position)
        chances = policy if isinstance(policy, dict) else {policy: 1}
        for choice in model.graph.choices(position):
            q, action = solution.Q.vector.item(choice), model.action(choice)
            first, second = (q, value)[::sign]
            right = Function("exp", [Sum([first, -second]), model.objective.temperature])
            left = Unknown("π", model.states.name(position), str(action), solution.step)
            yield _chain(left, right, float(chances.get(action, 0)))

    def _signed(self, reward: Number) -> Number:
        return -current_value(reward) if self._model.objective.minimize else current_value(reward)

    def _reward(self, choice: int) -> Number:
        return self._signed(self._model.dynamics.reward.exact_at(np.array([choice]))[0])

    def _discounted(self, value: Tree) -> Tree:
        discount = current_value(self._model.objective.discount)
        return value if discount == 1 else Product([discount, value])

    def _backup(self, choice: int) -> Tree:
        """Σ p·(r + γ·V), outcome by outcome."""
        model, later = self._model, self._later.V.vector
        is_short = len(model.graph.branches(choice)) <= _MOST_OUTCOMES
        if not is_short or len(outcomes := model.law.of(choice)) > _MOST_OUTCOMES:
            return Sum([self._reward(choice), self._discounted(self._mean(choice, later))])
        terms = []
        for chance, successor, reward, ended, _ in outcomes:
            target = self._signed(reward)
            if not ended:
                target = Sum([target, self._discounted(number_at(later, successor))])
            terms.append(target if len(outcomes) == 1 else Product([chance, target]))
        return Sum(terms) if terms[1:] else terms[0]

    def _mean(self, choice: int, values: Vector) -> Tree:
        """Σ p·V over a choice's successors, or over the likeliest if there are many."""
        graph, probability, _ = self._model.dynamics
        branches = np.array(graph.branches(choice))
        rest = len(branches) - _MOST_OUTCOMES
        if rest > 0:
            likeliest = np.argsort(-probability.rounded.values[branches], kind="stable")
            branches = branches[likeliest[: _MOST_OUTCOMES // 2]]
        terms: list[Tree] = []
        for chance, at in zip(
            probability.exact_at(branches), graph.successor[branches], strict=True
        ):
            value = 0 if at == graph.state_count else number_at(values, at)
            terms.append(value if len(branches) == 1 else Product([chance, value]))
        return Sum(terms + ["…"] * (rest > 0)) if terms[1:] else terms[0]

    def _decide(
        self, position: int, choices: list[int], q: Vector, *, pays: bool = True
    ) -> Tree | None:
        """A state's value from its Q: their extremum, or their mean under the policy. None if only
        one action counts. Entropy is added if the step `pays`, as it does not for the gain."""
        solution, model = self._solution, self._model
        temperature, sign = model.objective.temperature if pays else 0, model.objective.sign
        if solution.is_soft_optimum and pays and choices[1:]:
            return soft_extremum((number_at(q, c) for c in choices), temperature, sign)
        if solution.evaluated is not None:
            first, taken, weights = solution.evaluated
            entries = np.arange(first[position], first[position + 1])
            chances = [coefficient(x, []) for x in weights.exact_at(entries)]
            pairs = zip(chances, taken[entries], strict=True)
            terms = [Product([weight, number_at(q, choice)]) for weight, choice in pairs]
            terms += entropy_terms(chances, temperature, sign) if temperature != 0 else []
            return Sum(terms) if terms[1:] else None
        if len(choices) < 2:
            return None
        parts, actions = [number_at(q, c) for c in choices], [str(model.action(c)) for c in choices]
        return Extremum("min" if model.objective.minimize else "max", parts, actions)


def _chain(left: Unknown, steps: Tree | None, result: Tree) -> Equation:
    return Equation([left, steps, result] if isinstance(steps, tuple) else [left, result])
