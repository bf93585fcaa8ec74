"""A simulator under an environment's settings, with quick ways to handle one state at a time.

Those read the simulator's arrays in place, through memoryviews, so memory stays bounded.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, Literal, get_args

import numpy as np

from mdpc.base.arguments import one_of, whole
from mdpc.base.diagnostics import SpecError, listing
from mdpc.model.outcomes import with_noise
from mdpc.native.kernels import Array
from mdpc.simulation.categorical import Lottery
from mdpc.simulation.menus import Menus
from mdpc.simulation.observations import Form, Observer
from mdpc.simulation.simulator import Simulator, Table

Unavailable = Literal["raise", "first"]
_Draw = tuple[int, float, Any]
_LEVELS_AT_ONCE = 64
_STOCKED_CHOICES, _STOCK_PER_CHOICE = 5000, 32
_NO_LIMIT = 2**62
_REMEMBERED_MASK_BYTES, _BYTES_PER_ARRAY = 2**22, 200


class Chance:
    """One environment's generator, and what has been drawn from it ahead of need, since a call
    costs much the same for one draw as for many. `stock` has outcomes, for a law with no table."""

    def __init__(self, generator: np.random.Generator) -> None:
        self.generator = generator
        self.levels: list[float] = []
        self.stock: dict[int, list[_Draw]] = {}


class Rules:
    """It never changes, so copies of an environment share it."""

    def __init__(
        self,
        simulator: Simulator,
        observation: Form = "index",
        max_episode_steps: int | None = None,
        unavailable: Unavailable = "raise",
    ) -> None:
        self._arguments = simulator, observation, max_episode_steps, unavailable
        self.simulator, self.observer = simulator, Observer(simulator, observation)
        self.replaces = one_of("unavailable", unavailable, get_args(Unavailable)) == "first"
        self.limit = _NO_LIMIT
        if max_episode_steps is not None:
            self.limit = whole("max_episode_steps", max_episode_steps)
        menus = simulator.menus
        self.first, self.actions = menus.first.data, menus.actions.data
        self.choices = menus.choices.data
        self.horizon, self._starts = simulator.horizon, simulator.starts.data
        self._numbers = {name: number for number, name in enumerate(simulator.actions)}
        self.observe, self.mask = self.observer.one_at_a_time(), _masker(menus)
        self.draw, self._pick_start = _drawer(simulator), _picker(simulator.start)

    def begin(self, chance: Chance) -> int:
        return self._starts[self._pick_start(0, chance)]

    def number_of(self, state: int, name: object) -> int:
        if not (isinstance(name, str) and name in self._numbers):
            raise self.simulator.refusal(state, name)
        return self._numbers[name]

    def place(self, state: int, action: int) -> int:
        """Where an action is in the menus; -1 in an episode that began in a terminal state."""
        first, end = self.first[state], self.first[state + 1]
        at = bisect_left(self.actions, action, first, end)
        if at < end and self.actions[at] == action:
            return at
        if 0 <= action < self.simulator.menus.action_count and (first == end or self.replaces):
            return first if first < end else -1
        raise self.simulator.refusal(state, action)

    def start(self, options: Mapping[str, Any]) -> tuple[Any, int]:
        """The state that `reset` is asked for, if any, and the step."""
        horizon = self.horizon
        for name in options:
            one_of("an option of reset", name, ["state"] if horizon is None else ["state", "step"])
        step = whole("the step", options.get("step", 0), least=0)
        if horizon is not None and step >= horizon:
            raise SpecError(f"the steps are 0 to {horizon - 1}, so there is no step {step}")
        return options.get("state"), step

    def describe(self, state: int, step: int, is_over: bool) -> str:
        actions = [] if is_over else self.simulator.available(state)
        ahead = f"actions: {listing(actions)}" if actions else "the episode is over"
        return f"step {step}: {self.simulator.name(state)}\n{ahead}"

    def __deepcopy__(self, memo: Any) -> "Rules":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Rules, self._arguments


def _picker(lottery: Lottery) -> Callable[[int, Chance], int]:
    first, cumulative = lottery.first.data, lottery.cumulative.data

    def pick(row: int, chance: Chance) -> int:
        low, last = first[row], first[row + 1] - 1
        if low == last:
            return low
        if not chance.levels:
            chance.levels = chance.generator.random(_LEVELS_AT_ONCE).tolist()
        return bisect_right(cumulative, chance.levels.pop(), low, last)

    return pick


def _drawer(simulator: Simulator) -> Callable[[int, Chance], _Draw]:
    law = simulator.law

    def walk(choice: int, chance: Chance) -> _Draw:
        if not (stock := chance.stock).get(choice):
            if len(stock) == _STOCKED_CHOICES:
                stock.clear()
            drawn = law.walk(np.full(_STOCK_PER_CHOICE, choice), chance.generator)
            stock[choice] = list(zip(*(column.tolist() for column in drawn), strict=True))
        return stock[choice].pop()

    if not isinstance(law, Table):
        return walk
    pick, is_noisy = _picker(law.lottery), law.spread.size > 0
    successor, reward, ended = law.successor.data, law.reward.data, law.ended.data

    def look_up(choice: int, chance: Chance) -> _Draw:
        at = pick(choice, chance)
        paid: float = reward[at]
        if is_noisy:
            row = slice(at, at + 1)
            paid = with_noise(law.reward[row], law.spread[row], chance.generator).item()
        return successor[at], paid, ended[at]

    return look_up


def _masker(menus: Menus) -> Callable[[int], Array]:
    first, count = menus.first.data, menus.action_count
    everything = np.ones(count, np.int8)

    @lru_cache(_REMEMBERED_MASK_BYTES // (count + _BYTES_PER_ARRAY))
    def partial_mask(low: int, end: int) -> Array:
        mask = np.zeros(count, np.int8)
        mask[menus.actions[low:end]] = 1
        return mask

    def fresh_mask(state: int) -> Array:
        low, end = first[state], first[state + 1]
        return (everything if end - low == count else partial_mask(low, end)).copy()

    return fresh_mask
