"""Many copies of an environment, stepped together as arrays, with Gymnasium's autoreset modes."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike

from mdpc.base.arguments import one_of, whole
from mdpc.base.diagnostics import SpecError
from mdpc.native.kernels import Array
from mdpc.simulation.environment import EnvCore, render_frame

_RENDER_MODES = ["ansi", "rgb_array"]


class AutoresetEnv(VectorEnv[Any, Any, Any]):
    """The modes, seeds and masks that vector environments have in common."""

    _measures: Sequence[str]

    def __init__(
        self, num_envs: int, autoreset_mode: AutoresetMode | str, render_mode: str | None
    ) -> None:
        self.num_envs = count = whole("num_envs", num_envs, most="EPISODES")
        if not isinstance(autoreset_mode, AutoresetMode):
            modes = [mode.value for mode in AutoresetMode]
            autoreset_mode = AutoresetMode(one_of("autoreset_mode", autoreset_mode, modes))
        self.autoreset_mode = autoreset_mode
        self.metadata = {
            "autoreset_mode": autoreset_mode,
            "render_modes": _RENDER_MODES,
            "render_fps": 4,
        }
        self.render_mode = render_mode and one_of("render_mode", render_mode, _RENDER_MODES)
        self._is_done, self._has_begun = np.zeros(count, bool), False

    def _seed(self, seed: int | list[int] | None) -> None:
        if isinstance(seed, list | tuple | np.ndarray):
            if len(seed) != self.num_envs:
                raise SpecError(f"there are {len(seed)} seeds for {self.num_envs} environments")
            if given := [whole("a seed", x, 0, 2**128) for x in seed if x is not None]:
                self.np_random = np.random.default_rng(given)
        else:
            super().reset(seed=seed)

    def _finished_copies(self) -> Array:
        """Those that the coming step resets."""
        self._check_has_begun()
        waiting = np.flatnonzero(self._is_done)
        if self.autoreset_mode is AutoresetMode.DISABLED and len(waiting):
            raise ResetNeeded(
                f"environment {waiting[0]} has finished and autoreset is disabled; call "
                'reset(options={"reset_mask": terminated | truncated})'
            )
        return waiting

    def _masked_copies(self, mask: ArrayLike | None) -> Array:
        if mask is None:
            return np.arange(self.num_envs)
        mask = np.asarray(mask)
        if mask.shape != (self.num_envs,) or mask.dtype != bool:
            raise SpecError(f"reset_mask must be {self.num_envs} bools, one for each environment")
        if not mask.all():
            self._check_has_begun()
        return np.flatnonzero(mask)

    def _measure_info(self, amounts: Array, is_given: Array) -> dict[str, Array]:
        """As in Gymnasium, `_fuel` marks the copies that have an entry in `fuel`."""
        info: dict[str, Array] = {}
        for name, amount in zip(self._measures, amounts, strict=True):
            info |= {name: amount * is_given, f"_{name}": is_given.copy()}
        return info

    def _check_has_begun(self) -> None:
        if not self._has_begun:
            raise ResetNeeded("there are no states yet; call reset() first")


class SpecVectorEnv(AutoresetEnv):
    """See `mdpc.make_vector_env`. The copies share one random generator."""

    def __init__(
        self,
        core: EnvCore,
        num_envs: int,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
    ) -> None:
        self._core, self._simulator, self._measures = core, core.simulator, core.measures
        super().__init__(num_envs, autoreset_mode, render_mode)
        core.observer.check_batch(count := self.num_envs)
        self.single_observation_space = deepcopy(core.observer.space)
        self.single_action_space = spaces.Discrete(self._simulator.action_sets.action_count)
        self.observation_space = batch_space(self.single_observation_space, count)
        self.action_space = batch_space(self.single_action_space, count)
        self._states, self._steps, self._first_steps = np.zeros((3, count), np.int64)

    @property
    def action_names(self) -> Sequence[str | int]:
        return self._simulator.actions

    @property
    def state_names(self) -> list[str]:
        """The true states, whatever the agent observes of them."""
        self._check_has_begun()
        return self._simulator.names(self._states)

    @property
    def states(self) -> Array:
        """The true states, numbered as in the model's law."""
        return self._states.copy()

    @property
    def steps(self) -> Array:
        return self._steps.copy()

    def action_masks(self) -> Array:
        self._check_has_begun()
        return self._simulator.action_sets.masks(self._states).view(bool)

    def reset(
        self, *, seed: int | list[int] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        options = dict(options or {})
        which = self._masked_copies(options.pop("reset_mask", None))
        key, step = self._core.start(options)
        state = None if key is None else self._simulator.locate(key)
        self._seed(seed)
        self._restart(which, state, step)
        self._has_begun = True
        return self._observations(), self._info()

    def step(self, actions: ArrayLike) -> tuple[Any, Array, Array, Array, dict[str, Any]]:
        simulator, waiting = self._simulator, self._finished_copies()
        # An episode that began in a terminal state ends with its first step, and is paid nothing.
        terminated = simulator.is_terminal[self._states] & ~self._is_done
        acting = np.flatnonzero(~(terminated | self._is_done))
        choices, rewards = self._choices(actions, acting), np.zeros(self.num_envs)
        amounts = np.zeros((len(simulator.measures), self.num_envs))
        if len(acting):
            arrivals = simulator.advance(choices, self._steps[acting], self.np_random)
            self._states[acting], rewards[acting], terminated[acting], outcomes = arrivals
            if simulator.measures:
                amounts[:, acting] = simulator.amounts[outcomes].T
        has_stepped = ~self._is_done
        self._steps += 1
        self._restart(waiting)
        truncated = self._steps - self._first_steps >= self._core.limit
        self._is_done = terminated | truncated
        final: dict[str, Any] = {}
        if self.autoreset_mode is AutoresetMode.SAME_STEP and self._is_done.any():
            final, has_stepped = self._final_info(), ~self._is_done
            final["final_info"] |= self._measure_info(amounts, self._is_done)
            self._restart(np.flatnonzero(self._is_done))
        info = final | self._info() | self._measure_info(amounts, has_stepped)
        return self._observations(), rewards, terminated, truncated, info

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        self._check_has_begun()
        texts = map(self._core.describe, self._states, self._steps, self._is_done)
        return tuple(render_frame(text, self.render_mode) for text in texts)

    def _choices(self, given: ArrayLike, acting: Array) -> Array:
        action_sets, actions = self._simulator.action_sets, np.asarray(given)
        if actions.shape != (self.num_envs,) or actions.dtype.kind not in "iu":
            raise SpecError(
                f"the actions must be {self.num_envs} integers, one for each environment, but "
                f"have the shape {actions.shape} and the type {actions.dtype}"
            )
        states, actions = self._states[acting], actions[acting]
        choices = action_sets.find(states, actions)
        if (wrong := choices < 0).any():
            if self._core.replaces_unavailable:
                choices[wrong] = action_sets.choices[action_sets.first[states[wrong]]]
                wrong = (actions < 0) | (actions >= action_sets.action_count)
            for at in np.flatnonzero(wrong)[:1]:
                where = f" in environment {acting[at]}"
                raise self._simulator.action_error(states[at], int(actions[at]), where)
        return choices

    def _restart(self, which: Array, state: int | None = None, step: int = 0) -> None:
        if len(which):
            begin = self._simulator.begin
            self._states[which] = begin(len(which), self.np_random) if state is None else state
            self._steps[which] = self._first_steps[which] = step
            self._is_done[which] = False

    def _observations(self) -> Any:
        return self._core.observer.many(self._states, self._steps)

    def _info(self) -> dict[str, Any]:
        masks = self._simulator.action_sets.masks(self._states)
        return {"action_mask": masks, "_action_mask": np.ones(self.num_envs, bool)}

    def _final_info(self) -> dict[str, Any]:
        done, final = self._is_done, np.full(self.num_envs, None, object)
        last = map(self._core.observe, self._states[done].tolist(), self._steps[done].tolist())
        final[done] = np.fromiter(last, object)
        masks = self._simulator.action_sets.masks(self._states) * done[:, None]
        return {
            "final_obs": final,
            "_final_obs": done.copy(),
            "final_info": {"action_mask": masks, "_action_mask": done.copy()},
            "_final_info": done.copy(),
        }
