"""A model as floats to sample from, shared by environments, rollouts and agents."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, SupportsIndex
from weakref import WeakKeyDictionary

import numpy as np

from mdpc.base.diagnostics import SpecError, listing
from mdpc.model.model import Model
from mdpc.model.outcomes import Draws, Feature, Law, with_noise
from mdpc.native.kernels import Array
from mdpc.simulation.categorical import Lottery
from mdpc.simulation.menus import Menus

_simulators: WeakKeyDictionary[Model, "Simulator"] = WeakKeyDictionary()


class Table(NamedTuple):
    """The joint law, listed. The columns are those of `Outcomes`."""

    lottery: Lottery
    successor: Array
    reward: Array
    ended: Array
    spread: Array

    def walk(self, choices: Array, generator: np.random.Generator) -> Draws:
        at = self.lottery.draw(choices, generator)
        reward = with_noise(self.reward[at], self.spread[at], generator)
        return Draws(self.successor[at], reward, self.ended[at])


class Arrivals(NamedTuple):
    successor: Array
    reward: Array
    terminated: Array


class Simulator:
    """States are successors, as in `mdpc.model.outcomes`. It never changes, so copies share it.

    `final` is what each state adds to the reward of the last step before the horizon. It is already
    discounted once, so that the expected return is the value.
    """

    def __init__(self, model: Model) -> None:
        law, start = model.law, model.start
        self.states, self.actions = model.states, model.actions
        self.action_of_choice, self._recipe = model.action_of_choice, model.recipe
        self.discount, self.horizon = model.discount, model.objective.horizon
        self.left, self.menus = law.left, Menus(model)
        self.observed: Sequence[Feature] = law.observed
        self.is_terminal: Array = np.diff(self.menus.first) == 0
        self.starts = start.graph.successor
        self.start = Lottery.of(start.graph.first_branch, start.probability.rounded.values)
        self.law: Law | Table = law
        if (listed := law.table) is not None:
            self.law = Table(Lottery.of(listed.first, listed.probability), *listed[2:])
        self.final = np.zeros(len(self.is_terminal))
        if model.final_reward is not None:
            self.final[: model.state_count] = self.discount * model.final_reward.rounded.values

    @staticmethod
    def of(model: Model) -> "Simulator":
        """The one simulator of a model."""
        if model not in _simulators:
            _simulators[model] = Simulator(model)
        return _simulators[model]

    def begin(self, count: int, generator: np.random.Generator) -> Array:
        return np.asarray(self.starts[self.start.draw(np.zeros(count, np.int64), generator)])

    def advance(
        self, choices: Array, steps: Array | int, generator: np.random.Generator
    ) -> Arrivals:
        """Take each choice, in episodes that have taken `steps` steps before it."""
        successor, reward, ended = self.law.walk(choices, generator)
        terminated = ended | self.is_terminal[successor]
        if self.horizon is not None:
            is_last = steps == self.horizon - 1
            reward = reward + np.where(is_last & ~ended, self.final[successor], 0)
            terminated |= is_last
        return Arrivals(successor, reward, terminated)

    @property
    def words(self) -> Array:
        """Every successor, packed."""
        return np.concatenate([self.states.words, self.left])

    def names(self, successors: Array) -> list[str]:
        layout, is_left = self.states.layout, successors >= len(self.states)
        words = self.states.words.take(successors, axis=0, mode="clip")
        words[is_left] = self.left[successors[is_left] - len(self.states)]
        return [layout.name(values) for values in layout.unpack(words)]

    def name(self, successor: int) -> str:
        return self.names(np.array([successor]))[0]

    def available(self, successor: int) -> list[str | int]:
        numbers = np.flatnonzero(self.menus.masks(np.array([successor])))
        return [self.actions[number] for number in numbers]

    def locate(self, key: object) -> int:
        try:
            return self.states.locate(key)
        except KeyError as error:
            raise SpecError(error.args[0]) from None

    def refusal(self, state: int, action: object, where: str = "") -> SpecError:
        """The error for an action that a state does not offer."""
        count = self.menus.action_count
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

    def __deepcopy__(self, memo: Any) -> "Simulator":
        return self

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        """A law with no table runs compiled code, so another process builds it again."""
        if isinstance(self.law, Table) or self._recipe is None:
            return super().__reduce_ex__(protocol)
        return _rebuilt, (self._recipe,)


def _rebuilt(recipe: Callable[[], Model]) -> Simulator:
    return Simulator(recipe())
