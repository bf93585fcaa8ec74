"""One Gymnasium environment."""

from copy import deepcopy
from operator import index
from typing import Any

import gymnasium
from gymnasium.error import ResetNeeded

from mdpc.base.arguments import one_of
from mdpc.native.kernels import Array
from mdpc.simulation.rules import Chance, Rules

_RENDER_MODES = ["ansi", "human"]


class SpecEnv(gymnasium.Env[Any, Any]):
    """See `mdpc.make_env`."""

    metadata = {"render_modes": _RENDER_MODES, "render_fps": 4}  # noqa: RUF012

    def __init__(self, rules: Rules, render_mode: str | None = None) -> None:
        if render_mode is not None:
            one_of("render_mode", render_mode, _RENDER_MODES)
        self._rules, self.render_mode = rules, render_mode
        self.observation_space = deepcopy(rules.observer.space)
        self.action_space = gymnasium.spaces.Discrete(rules.simulator.menus.action_count)
        self._state, self._step, self._limit, self._is_over = -1, 0, rules.limit, True
        self._last: tuple[int, float] | None = None
        self._chance = Chance(self.np_random)

    @property
    def action_names(self) -> tuple[str | int, ...]:
        return self._rules.simulator.actions

    @property
    def state_name(self) -> str:
        """The true state, whatever the agent observes of it."""
        return self._rules.simulator.name(self._current())

    def action_masks(self) -> Array:
        return self._rules.mask(self._current()).astype(bool)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            super().reset(seed=seed)
        if self._chance.generator is not self._np_random:
            self._chance = Chance(self.np_random)
        rules = self._rules
        key, step = rules.start(options) if options else (None, 0)
        state = rules.begin(self._chance) if key is None else rules.simulator.locate(key)
        self._state, self._step, self._limit = state, step, step + rules.limit
        self._is_over, self._last = False, None
        if self.render_mode == "human":
            self.render()
        return rules.observe(state, step), {"action_mask": rules.mask(state)}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._is_over:
            raise ResetNeeded("no episode is under way; call reset() before step()")
        rules, state, step = self._rules, self._state, self._step + 1
        try:
            number = index(action)
        except TypeError:
            number = rules.number_of(state, action)
        first = rules.first
        at = first[state] + number
        if not (number >= 0 and at < first[state + 1] and rules.actions[at] == number):
            at = rules.place(state, number)
        if at < 0:
            reward, terminated = 0.0, True
        else:
            if self._chance.generator is not self._np_random:
                self._chance = Chance(self.np_random)
            state, reward, terminated = rules.draw(rules.choices[at], self._chance)
            if step == rules.horizon and not terminated:
                reward, terminated = reward + rules.simulator.final.item(state), True
            terminated = terminated or first[state] == first[state + 1]
            self._last = at, reward
        self._state, self._step, self._is_over = state, step, terminated
        if self.render_mode == "human":
            self.render()
        info = {"action_mask": rules.mask(state)}
        return rules.observe(state, step), reward, terminated, step >= self._limit, info

    def render(self) -> Any:
        if self.render_mode is None:
            gymnasium.logger.warn('to render, make the environment with render_mode="ansi"')
            return None
        rules = self._rules
        text = rules.describe(self._current(), self._step, self._is_over)
        if self._last is not None:
            at, reward = self._last
            text = f"took {self.action_names[rules.actions[at]]}, reward {reward:g}\n{text}"
        return text if self.render_mode == "ansi" else print(text)

    def _current(self) -> int:
        if self._state < 0:
            raise ResetNeeded("there is no state yet; call reset() first")
        return self._state
