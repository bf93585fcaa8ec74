"""A single Gymnasium environment that samples a model.

A step avoids NumPy's cost per call by reading the simulator's arrays through memoryviews.
"""

import os
import textwrap
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from fractions import Fraction
from functools import lru_cache
from importlib.util import find_spec
from itertools import repeat
from operator import index
from typing import Any, Literal, get_args

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.error import ResetNeeded

from mdpc.base.arguments import one_of, require, whole
from mdpc.base.diagnostics import SpecError, listing
from mdpc.io.observations import Form, Observer
from mdpc.model.outcomes import with_noise
from mdpc.native.kernels import Array
from mdpc.simulation.simulator import ActionSets, Categorical, OutcomeTable, Simulator

Unavailable = Literal["raise", "first"]
# The successor, the reward, whether the episode ended, and the row of `Simulator.amounts`.
_Sample = tuple[int, float, Any, int]
_INFO_KEYS = ("action_mask", "final_obs", "final_info", "episode")
_UNIFORMS_AT_ONCE = 64
_PRESAMPLED_CHOICES, _SAMPLES_PER_CHOICE = 5000, 32
_NO_LIMIT = 2**62
_REMEMBERED_MASK_BYTES, _BYTES_PER_ARRAY = 2**22, 200
RENDER_MODES = ["ansi", "human", "rgb_array", "ansi_list", "rgb_array_list"]
_CAN_DRAW = find_spec("PIL") is not None
_FRAME_SIZE, _FRAME_COLUMNS, _FONT_SIZE = (512, 128), 60, 16


class RandomStream:
    """One environment's generator, with buffers, since one draw costs about as much as many.

    `presampled` holds outcomes by choice, for a model whose outcomes are too many to tabulate.
    """

    def __init__(self, generator: np.random.Generator) -> None:
        self.generator = generator
        self.uniforms: list[float] = []
        self.presampled: dict[int, list[_Sample]] = {}


class EnvCore:
    """A simulator under an environment's options, with fast scalar functions to step and observe.

    It never changes, so copies of an environment and vector environments share it.
    """

    def __init__(
        self,
        simulator: Simulator,
        observation: Form = "index",
        max_episode_steps: int | None = None,
        unavailable: Unavailable = "raise",
    ) -> None:
        self._arguments = simulator, observation, max_episode_steps, unavailable
        self.simulator, self.observer = simulator, Observer(simulator, observation)
        self.replaces_unavailable = (
            one_of("unavailable", unavailable, get_args(Unavailable)) == "first"
        )
        self.measures, self.limit = simulator.measures, episode_limit(max_episode_steps)
        check_measure_names(self.measures)
        action_sets = simulator.action_sets
        self.first, self.actions = action_sets.first.data, action_sets.actions.data
        self.choices = action_sets.choices.data
        self.horizon, self._starts = simulator.horizon, simulator.starts.data
        self._numbers = {name: number for number, name in enumerate(simulator.actions)}
        self.observe, self.mask = self.observer.one_at_a_time(), _mask_function(action_sets)
        self.draw, self._sample_start = (
            _outcome_sampler(simulator),
            _categorical_sampler(simulator.start),
        )

    def begin(self, stream: RandomStream) -> int:
        return self._starts[self._sample_start(0, stream)]

    def number_of(self, state: int, name: object) -> int:
        if not (isinstance(name, str) and name in self._numbers):
            raise self.simulator.action_error(state, name)
        return self._numbers[name]

    def find_action(self, state: int, action: int) -> int:
        """The action's place in ActionSets, or -1 in an episode that began in a terminal state."""
        first, end = self.first[state], self.first[state + 1]
        at = bisect_left(self.actions, action, first, end)
        if at < end and self.actions[at] == action:
            return at
        if 0 <= action < self.simulator.action_sets.action_count and (
            first == end or self.replaces_unavailable
        ):
            return first if first < end else -1
        raise self.simulator.action_error(state, action)

    def start(self, options: Mapping[str, object]) -> tuple[object, int]:
        return reset_options(options, self.horizon or self.simulator.states.horizon)

    def describe(self, state: int, step: int, is_over: bool) -> str:
        actions = [] if is_over else self.simulator.available(state)
        ahead = f"actions: {listing(actions)}" if actions else "the episode is over"
        return f"step {step}: {self.simulator.name(state)}\n{ahead}"

    def __deepcopy__(self, memo: object) -> "EnvCore":
        return self

    def __reduce__(self) -> tuple[object, ...]:
        return EnvCore, self._arguments


def reset_options(options: Mapping[str, object], horizon: int | None) -> tuple[object, int]:
    """The state, if any, and the step that the options of `reset` ask for."""
    for name in options:
        one_of("an option of reset", name, ["state"] if horizon is None else ["state", "step"])
    step = whole("the step", options.get("step", 0), least=0)
    if horizon is not None and step >= horizon:
        raise SpecError(f"the steps are 0 to {horizon - 1}, so there is no step {step}")
    return options.get("state"), step


def episode_limit(max_episode_steps: int | None) -> int:
    return _NO_LIMIT if max_episode_steps is None else whole("max_episode_steps", max_episode_steps)


def check_measure_names(names: Sequence[str]) -> None:
    for name in names:
        if name.removeprefix("_") in _INFO_KEYS:
            raise SpecError(f"`{name}` has a meaning of its own in `info`; rename the measure")


def _categorical_sampler(categorical: Categorical) -> Callable[[int, RandomStream], int]:
    first, cumulative = categorical.first.data, categorical.cumulative.data

    def sample_entry(row: int, stream: RandomStream) -> int:
        low, last = first[row], first[row + 1] - 1
        if low == last:
            return low
        if not stream.uniforms:
            stream.uniforms = stream.generator.random(_UNIFORMS_AT_ONCE).tolist()
        return bisect_right(cumulative, stream.uniforms.pop(), low, last)

    return sample_entry


def _outcome_sampler(simulator: Simulator) -> Callable[[int, RandomStream], _Sample]:
    law = simulator.law

    def walk(choice: int, stream: RandomStream) -> _Sample:
        if not (presampled := stream.presampled).get(choice):
            if len(presampled) == _PRESAMPLED_CHOICES:
                presampled.clear()
            drawn = law.walk(np.full(_SAMPLES_PER_CHOICE, choice), stream.generator)
            presampled[choice] = list(zip(*(column.tolist() for column in drawn), repeat(choice)))
        return presampled[choice].pop()

    if not isinstance(law, OutcomeTable):
        return walk
    sample_entry, is_noisy = _categorical_sampler(law.categorical), law.spread.size > 0
    successor, reward, ended = law.successor.data, law.reward.data, law.ended.data

    def look_up(choice: int, stream: RandomStream) -> _Sample:
        at = sample_entry(choice, stream)
        paid: float = reward[at]
        if is_noisy:
            row = slice(at, at + 1)
            paid = with_noise(law.reward[row], law.spread[row], stream.generator).item()
        return successor[at], paid, ended[at], at

    return look_up


def _mask_function(action_sets: ActionSets) -> Callable[[int], Array]:
    first, count = action_sets.first.data, action_sets.action_count
    everything = np.ones(count, np.int8)

    @lru_cache(_REMEMBERED_MASK_BYTES // (count + _BYTES_PER_ARRAY))
    def partial_mask(low: int, end: int) -> Array:
        mask = np.zeros(count, np.int8)
        mask[action_sets.actions[low:end]] = 1
        return mask

    def fresh_mask(state: int) -> Array:
        low, end = first[state], first[state + 1]
        return (everything if end - low == count else partial_mask(low, end)).copy()

    return fresh_mask


def render_frame(text: str, mode: str) -> str | Array:
    """The text itself or, in an `rgb_array` mode, a picture of it: (128, 512, 3) bytes."""
    if not mode.startswith("rgb_array"):
        return text
    if not _CAN_DRAW:
        require("matplotlib", "plot", "drawing an environment")  # which brings Pillow
    from PIL import Image, ImageDraw

    image = Image.new("RGB", _FRAME_SIZE, "white")
    wrapped = "\n".join(textwrap.fill(line, _FRAME_COLUMNS) for line in text.splitlines())
    ImageDraw.Draw(image).multiline_text((8, 8), wrapped, fill="black", font_size=_FONT_SIZE)
    return np.array(image)


class RenderedEnv(gymnasium.Env[Any, Any]):
    """An environment that renders its `_text` in every mode, and whose `spec` fits in JSON."""

    # Gymnasium's checker renders in each mode that is listed.
    metadata = {  # noqa: RUF012
        "render_modes": [mode for mode in RENDER_MODES if _CAN_DRAW or "rgb" not in mode],
        "render_fps": 4,
    }
    _spec: EnvSpec | None = None

    def __init__(self, render_mode: str | None) -> None:
        if render_mode is not None:
            one_of("render_mode", render_mode, RENDER_MODES)
        self.render_mode = render_mode
        self._renders_each_step = render_mode in ("human", "ansi_list", "rgb_array_list")
        self._frames: list[str | Array] = []

    @property
    def spec(self) -> EnvSpec | None:
        return self._spec

    @spec.setter
    def spec(self, spec: EnvSpec | None) -> None:
        if spec is not None:
            spec.kwargs = {name: _for_json(value) for name, value in spec.kwargs.items()}
        self._spec = spec

    def render(self) -> Any:
        if self.render_mode is None:
            gymnasium.logger.warn('to render, make the environment with render_mode="ansi"')
            return None
        if self.render_mode.endswith("_list"):
            frames, self._frames = self._frames, []
            return frames
        return print(self._text()) if self.render_mode == "human" else self._frame()

    def _emit_frame(self) -> None:
        if self.render_mode == "human":
            self.render()
        else:
            self._frames.append(self._frame())

    def _frame(self) -> str | Array:
        return render_frame(self._text(), str(self.render_mode))

    def _text(self) -> str:
        raise NotImplementedError


class SpecEnv(RenderedEnv):
    """See `mdpc.make_env`."""

    def __init__(self, core: EnvCore, render_mode: str | None = None) -> None:
        super().__init__(render_mode)
        self._core = core
        self.observation_space = deepcopy(core.observer.space)
        self.action_space = gymnasium.spaces.Discrete(core.simulator.action_sets.action_count)
        self._state, self._step, self._limit, self._is_over = -1, 0, core.limit, True
        self._last: tuple[int, float] | None = None
        self._stream = RandomStream(self.np_random)

    @property
    def action_names(self) -> Sequence[str | int]:
        return self._core.simulator.actions

    @property
    def state_name(self) -> str:
        """The true state, whatever the agent observes of it."""
        return self._core.simulator.name(self._current())

    def action_masks(self) -> Array:
        return self._core.mask(self._current()).astype(bool)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            super().reset(seed=seed)
        if self._stream.generator is not self._np_random:
            self._stream = RandomStream(self.np_random)
        core = self._core
        key, step = core.start(options) if options else (None, 0)
        if key is None and step and core.simulator.states.horizon:
            key = core.simulator.name(core.begin(self._stream))
        state = core.begin(self._stream) if key is None else core.simulator.locate(key, step)
        self._state, self._step, self._limit = state, step, step + core.limit
        self._is_over, self._last = False, None
        if self._renders_each_step:
            self._frames = []
            self._emit_frame()
        return core.observe(state, step), {"action_mask": core.mask(state)}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._is_over:
            raise ResetNeeded("no episode is under way; call reset() before step()")
        core, state, step = self._core, self._state, self._step + 1
        try:
            number = index(action)
        except TypeError:
            number = core.number_of(state, action)
        first = core.first
        at = first[state] + number
        if not (number >= 0 and at < first[state + 1] and core.actions[at] == number):
            at = core.find_action(state, number)
        if at < 0:
            reward, terminated, outcome = 0.0, True, -1
        else:
            if self._stream.generator is not self._np_random:
                self._stream = RandomStream(self.np_random)
            state, reward, terminated, outcome = core.draw(core.choices[at], self._stream)
            if step == core.horizon and not terminated:
                reward, terminated = reward + core.simulator.final.item(state), True
            terminated = terminated or first[state] == first[state + 1]
            self._last = at, reward
        self._state, self._step, self._is_over = state, step, terminated
        if self._renders_each_step:
            self._emit_frame()
        info: dict[str, Any] = {"action_mask": core.mask(state)}
        if core.measures:
            amounts = repeat(0.0) if at < 0 else core.simulator.amounts[outcome].tolist()
            info.update(zip(core.measures, amounts, strict=False))
        return core.observe(state, step), reward, terminated, step >= self._limit, info

    def _text(self) -> str:
        core = self._core
        text = core.describe(self._current(), self._step, self._is_over)
        if self._last is not None:
            at, reward = self._last
            text = f"took {self.action_names[core.actions[at]]}, reward {reward:g}\n{text}"
        return text

    def _current(self) -> int:
        if self._state < 0:
            raise ResetNeeded("there is no state yet; call reset() first")
        return self._state


def _for_json(argument: object) -> object:
    """An argument of `gymnasium.make` in a form that means the same and that `to_json` takes."""
    if isinstance(argument, Mapping):
        return {name: _for_json(value) for name, value in argument.items()}
    if isinstance(argument, np.generic):
        return argument.item()
    return str(argument) if isinstance(argument, os.PathLike | Fraction) else argument
