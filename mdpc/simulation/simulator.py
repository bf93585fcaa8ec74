"""A model in floats, ready to be sampled by environments, rollouts and agents."""

from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from mdpc.base import limits
from mdpc.base.diagnostics import SpecError, listing
from mdpc.io.observations import SuccessorSpace
from mdpc.model.graph import INDEX, entries_of_rows, row_of_entries
from mdpc.model.model import Model
from mdpc.model.outcomes import Draws, Law, Outcomes, with_noise
from mdpc.model.time_expansion import StatesAtStep, split_steps
from mdpc.native.kernels import Array, helper, kernel

# A table by state and action may have this many cells, or this many for each choice.
_SMALL_GRID, _CELLS_PER_CHOICE = 1_000_000, 4
_simulators: WeakKeyDictionary[Model, "Simulator"] = WeakKeyDictionary()


class Categorical(NamedTuple):
    """Many categorical distributions in CSR form, sampled by inverting their cumulative sums.

    Distribution `i` has the entries `first[i]:first[i + 1]`, and `cumulative` restarts in each.
    """

    first: Array
    cumulative: Array

    @classmethod
    def of(cls, first: Array, probability: Array) -> "Categorical":
        categorical = cls(first, np.array(probability, float))
        _accumulate(categorical)
        return categorical

    def draw(self, rows: Array, generator: np.random.Generator) -> Array:
        """Samples one entry from each of these distributions, none of which may be empty."""
        entries = rows.astype(np.int64)
        _sample_entries(self, generator.random(len(rows)), entries)
        return entries


@helper
def sample_entry(categorical: Categorical, row: int, u: float) -> np.int64:
    """The entry that a uniform `u` in [0, 1) falls on, by bisection. The last takes any
    rounding."""
    low, high = np.int64(categorical.first[row]), np.int64(categorical.first[row + 1]) - 1
    while low < high:
        middle = (low + high) >> 1
        if categorical.cumulative[middle] <= u:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def _sample_entries(categorical: Categorical, uniforms: Array, rows: Array) -> None:
    for at in range(len(rows)):
        rows[at] = sample_entry(categorical, rows[at], uniforms[at])


@kernel
def _accumulate(categorical: Categorical) -> None:
    first, cumulative = categorical
    for row in range(len(first) - 1):
        for entry in range(first[row] + 1, first[row + 1]):
            cumulative[entry] += cumulative[entry - 1]


class ActionSets:
    """The available actions A(s), for agents that know an action by its number.

    State `s` has `actions[first[s]:first[s + 1]]`, in ascending order, and `choices` holds the
    model's choice for each. A state that only an `end` reaches has none.
    """

    def __init__(self, model: Model) -> None:
        self.action_count = max(len(model.actions), 1)
        self.first = np.pad(model.graph.first_choice, (0, len(model.law.left)), mode="edge")
        keys = self._key(model.graph.owners(), model.action_of_choice)
        self.choices = np.argsort(keys, kind="stable").astype(INDEX)
        self.actions = model.action_of_choice[self.choices].astype(INDEX)

    def masks(self, states: Array) -> Array:
        """[states, actions], with 1 where available. It is int8, as `Space.sample` requires."""
        if self._grid is not None:
            return np.asarray(self._grid.take(states, axis=0) >= 0).view(np.int8)
        first, entries = entries_of_rows(self.first, states)
        limits.check_table(len(states) * self.action_count, "the action masks")
        masks = np.zeros((len(states), self.action_count), np.int8)
        masks[row_of_entries(first), self.actions[entries]] = 1
        return masks

    def find(self, states: Array, actions: Array) -> Array:
        """The choice of each state's action, or -1 if it is not available."""
        wanted = self._key(states, actions)
        if self._grid is not None:
            found = self._grid.take(wanted, mode="clip")
        else:
            at = np.minimum(np.searchsorted(self._keys, wanted), len(self._keys) - 1)
            found = np.where(self._keys[at] == wanted, self.choices[at].astype(np.int64), -1)
        return np.where((actions >= 0) & (actions < self.action_count), found, -1)

    def _key(self, states: Array, actions: Array) -> Array:
        return np.asarray(states.astype(np.int64) * self.action_count + actions.astype(np.int64))

    @cached_property
    def _keys(self) -> Array:
        return self._key(row_of_entries(self.first), self.actions)

    @cached_property
    def _grid(self) -> Array | None:
        """The choice of each [state, action], or None where such a table would be mostly empty."""
        rows = len(self.first) - 1
        if rows * self.action_count > max(_SMALL_GRID, _CELLS_PER_CHOICE * len(self.choices)):
            return None
        grid = np.full((rows, self.action_count), -1, np.int32)
        grid[row_of_entries(self.first), self.actions] = self.choices
        return grid


class OutcomeTable(NamedTuple):
    """The joint distribution of next state, reward and ending, with the columns of `Outcomes`."""

    categorical: Categorical
    successor: Array
    reward: Array
    ended: Array
    spread: Array

    def walk(self, choices: Array, generator: np.random.Generator) -> Draws:
        return self.take(self.categorical.draw(choices, generator), generator)

    def take(self, at: Array, generator: np.random.Generator) -> Draws:
        """These outcomes, with their noise drawn."""
        reward = with_noise(self.reward[at], self.spread[at], generator)
        return Draws(self.successor[at], reward, self.ended[at])


class StepResult(NamedTuple):
    """`outcome` is the step's row of `Simulator.amounts`."""

    successor: Array
    reward: Array
    terminated: Array
    outcome: Array


def _with_mean_amounts(model: Model) -> tuple[Outcomes | None, Array]:
    """The table, if any, where each outcome adds its choice's mean amount to every measure."""
    table, means = model.law.table, [x.amount.rounded.values for x in model.measures.values()]
    if not means:
        return table, np.empty((0, 0))
    amounts = np.column_stack(means)
    return table, amounts if table is None else amounts[row_of_entries(table.first)]


class Simulator(SuccessorSpace):
    """Samples a model's transitions. States are numbered as in SuccessorSpace.

    `final[s]` is added to the reward of a step that reaches `s` at the horizon. It is the final
    reward discounted once, so that the expected return is the value. A simulator never changes, so
    copies of an environment share it.

    `amounts` holds what a step adds to each of the `measures`. It has a row for each outcome of a
    table or, if there is no table, for each choice.
    """

    def __init__(self, model: Model) -> None:
        law, start = model.law, model.start
        super().__init__(model)
        self.actions = model.actions
        self.action_of_choice = model.action_of_choice
        self.discount = model.discount
        self.action_sets = ActionSets(model)
        self.is_terminal: Array = np.diff(self.action_sets.first) == 0
        self.starts = start.graph.successor
        self.start = Categorical.of(start.graph.first_branch, start.probability.rounded.values)
        self.law: Law | OutcomeTable = law
        self.measures = list(model.measures)
        listed, self.amounts = law.measured_table() or _with_mean_amounts(model)
        if listed is not None:
            self.law = OutcomeTable(Categorical.of(listed.first, listed.probability), *listed[2:])
        self.final = np.zeros(len(self.is_terminal))
        if model.final_reward is not None:
            self.final[: model.state_count] = self.discount * model.final_reward.rounded.values

    @staticmethod
    def of(model: Model) -> "Simulator":
        """The model's simulator, which is built once."""
        if model not in _simulators:
            _simulators[model] = Simulator(model)
        return _simulators[model]

    def begin(self, count: int, generator: np.random.Generator) -> Array:
        return np.asarray(self.starts[self.start.draw(np.zeros(count, np.int64), generator)])

    def advance(
        self, choices: Array, steps: Array | int, generator: np.random.Generator
    ) -> StepResult:
        """Samples a step for each of `choices`, [B], in episodes that are `steps` steps old."""
        if isinstance(law := self.law, OutcomeTable):
            outcome = law.categorical.draw(choices, generator)
            successor, reward, ended = law.take(outcome, generator)
        else:
            outcome, (successor, reward, ended) = choices, law.walk(choices, generator)
        terminated = ended | self.is_terminal[successor]
        if self.horizon is not None:
            is_last = steps == self.horizon - 1
            reward = reward + np.where(is_last & ~ended, self.final[successor], 0)
            terminated |= is_last
        return StepResult(successor, reward, terminated, outcome)

    def names(self, successors: Array) -> list[str]:
        layout, is_left = self.states.layout, successors >= len(self.states)
        words = self.states.words.take(successors, axis=0, mode="clip")
        words[is_left] = self.left[successors[is_left] - len(self.states)]
        if layout.has_step:
            _, layout, words = split_steps(layout, words)
        return [layout.name(values) for values in layout.unpack(words)]

    def name(self, successor: int) -> str:
        return self.names(np.array([successor]))[0]

    def available(self, successor: int) -> list[str | int]:
        numbers = np.flatnonzero(self.action_sets.masks(np.array([successor])))
        return [self.actions[number] for number in numbers.tolist()]

    def locate(self, key: object, step: int = 0) -> int:
        try:
            return (self._at_step.at(step) if self.states.horizon else self.states).locate(key)
        except KeyError as error:
            raise SpecError(error.args[0]) from None

    @cached_property
    def _at_step(self) -> StatesAtStep:
        return StatesAtStep(self.states, 0)

    def action_error(self, state: int, action: object, where: str = "") -> SpecError:
        """The error for an action that a state does not offer."""
        count = self.action_sets.action_count
        if not isinstance(action, int) or not 0 <= action < count:
            return SpecError(
                f"{action!r} is not an action{where}; they are the integers 0 to {count - 1}: "
                f"{listing(self.actions)}"
            )
        return SpecError(
            f"action {action} ({self.actions[action]}) is not available in state "
            f"{self.name(state)}{where}, whose actions are {listing(self.available(state))}; "
            'choose by info["action_mask"], or make the environment with unavailable="first"'
        )

    def __deepcopy__(self, memo: object) -> "Simulator":
        return self
