"""Gymnasium environments for a spec with real variables, single and vectorised."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any, get_args

import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from mdpc.base.arguments import one_of
from mdpc.control.codegen import FAULTS
from mdpc.control.floats import Value, in_floats
from mdpc.control.system import system_of
from mdpc.model.model import Model
from mdpc.native.kernels import Array
from mdpc.simulation.environment import (
    RenderedEnv,
    Unavailable,
    check_measure_names,
    episode_limit,
    render_frame,
    reset_options,
)
from mdpc.simulation.vector_environment import AutoresetEnv


class ContinuousCore:
    """A system under an environment's options. It never changes, so copies share it.

    The action space is a `Box` of the real arguments, a `Discrete` if there are none, or a `Tuple`
    of the two if there is also a choice to make.
    """

    def __init__(
        self, model: Model, observation: str, max_episode_steps: int | None, unavailable: str
    ) -> None:
        self._arguments = model, observation, max_episode_steps, unavailable
        one_of("with real variables, observation", observation, ["vector"])
        self.replaces = one_of("unavailable", unavailable, get_args(Unavailable)) == "first"
        self.system = system = system_of(model)
        self.limit, self.step = episode_limit(max_episode_steps), system.step
        check_measure_names(system.measures)
        low, high = np.array([system.bounds(x) for x in system.features], np.float32).T
        self.observation_space = spaces.Box(low, high)
        self.has_choice = system.has_choice
        parts: list[spaces.Space[Any]] = [spaces.Discrete(len(system.choices))] * self.has_choice
        if system.arguments:
            parts.append(spaces.Box(system.low.astype(np.float32), system.high.astype(np.float32)))
        self.action_space = parts[0] if len(parts) == 1 else spaces.Tuple(parts)
        self.bounds = list(zip(system.low.tolist(), system.high.tolist(), strict=True))
        # Where the reward and the observation begin among a step's outputs.
        self.reward_at = len(system.slots)
        self.observation_at = self.reward_at + 2 + len(system.measures)

    def action_rows(self, actions: Any, states: Array) -> Array:
        """From a batch of the action space."""
        system, copies = self.system, len(states)
        rows = system.action_rows(actions, copies)
        if self.replaces:
            masks = system.masks(states)
            wrong = masks[np.arange(copies), rows[:, 0].astype(int)] == 0
            rows[wrong, 0] = masks[wrong].argmax(axis=1)
        return rows

    def first_state(
        self, options: Mapping[str, object], generator: np.random.Generator
    ) -> list[Value]:
        system = self.system
        given, step = reset_options(options, system.objective.horizon)
        if given is not None:
            return list(in_floats(tuple(system.read_state(given, step))))
        [state] = system.start.each(generator, np.empty((1, 0)))
        return [step, *state[1:]] if step else list(state)

    def __deepcopy__(self, memo: object) -> "ContinuousCore":
        return self

    def __reduce__(self) -> tuple[object, ...]:
        return ContinuousCore, self._arguments


class ContinuousEnv(RenderedEnv):
    """See `mdpc.make_env`."""

    def __init__(self, core: ContinuousCore, render_mode: str | None = None) -> None:
        super().__init__(render_mode)
        self._core, self._state, self._steps, self._is_over = core, list[Value](), 0, True
        self.observation_space = deepcopy(core.observation_space)
        self.action_space = deepcopy(core.action_space)

    @property
    def action_names(self) -> list[str]:
        return [choice.name for choice in self._core.system.choices]

    @property
    def state(self) -> Array:
        """The true state in full precision, whatever the agent observes of it."""
        if not self._state:
            raise ResetNeeded("there is no state yet; call reset() first")
        return np.array(self._state, float)

    @property
    def state_name(self) -> str:
        return self._core.system.state_name(self.state.tolist())

    def action_masks(self) -> Array:
        mask: Array = self._core.system.masks(self.state[None])[0]
        return mask.astype(bool)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self._state = self._core.first_state(options or {}, self.np_random)
        self._steps, self._is_over = 0, False
        [observation] = self._core.system.observe.each(self.np_random, self.state[None])
        if self._renders_each_step:
            self._frames = []
            self._emit_frame()
        return np.array(observation, np.float32), self._info()

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        if self._is_over:
            raise ResetNeeded("no episode is under way; call reset() before step()")
        core, row = self._core, self._action_row(action)
        try:
            found = core.step.run(self._np_random, None, *self._state, *row)
        except FAULTS as fault:
            raise core.step.error(fault, f"in state {self.state_name}") from None
        at = core.reward_at
        self._state, self._is_over = list(found[:at]), bool(found[at + 1])
        self._steps += 1
        if self._renders_each_step:
            self._emit_frame()
        info = self._info()
        if core.system.measures:
            info.update(zip(core.system.measures, map(float, found[at + 2 :]), strict=False))
        observation = np.array(found[core.observation_at :], np.float32)
        return observation, float(found[at]), self._is_over, self._steps >= core.limit, info

    def _action_row(self, action: Any) -> list[Value]:
        """The usual cases avoid NumPy's cost per call."""
        core = self._core
        if not core.has_choice:
            if type(action) is np.ndarray and action.shape == (len(core.bounds),):
                row = [0]
                for x, (low, high) in zip(action.tolist(), core.bounds, strict=True):
                    row.append(low if x < low else high if x > high else x)
                if sum(row) * 0 == 0:  # all are finite
                    return row
        elif not core.bounds and not core.replaces:
            if isinstance(action, str) and action in self.action_names:
                return [self.action_names.index(action)]
            if isinstance(action, int | np.integer) and 0 <= action < len(core.system.choices):
                return [int(action)]
        choice, *reals = core.action_rows(action, self.state[None])[0].tolist()
        return [int(choice), *reals]

    def _info(self) -> dict[str, Any]:
        if not self._core.has_choice:
            return {}
        return {"action_mask": self._core.system.masks(self.state[None])[0]}

    def _text(self) -> str:
        return f"step {self._steps}: {self.state_name}" + "\nthe episode is over" * self._is_over


class ContinuousVectorEnv(AutoresetEnv):
    """See `mdpc.make_vector_env`. The copies share one random generator."""

    def __init__(
        self,
        core: ContinuousCore,
        num_envs: int,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
    ) -> None:
        super().__init__(num_envs, autoreset_mode, render_mode)
        self._core, self._system, self._measures = core, core.system, core.system.measures
        self.single_observation_space = deepcopy(core.observation_space)
        self.single_action_space = deepcopy(core.action_space)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._states = np.zeros((self.num_envs, len(core.system.slots)))
        self._seen = np.zeros((self.num_envs, len(core.system.features)), np.float32)
        self._steps = np.zeros(self.num_envs, np.int64)

    @property
    def states(self) -> Array:
        """The true states in full precision, (copies, slots)."""
        return self._states.copy()

    def action_masks(self) -> Array:
        self._check_has_begun()
        return self._system.masks(self._states).astype(bool)

    def reset(
        self, *, seed: int | list[int] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        options = dict(options or {})
        which = self._masked_copies(options.pop("reset_mask", None))
        self._seed(seed)
        self._restart(which, options)
        self._has_begun = True
        return self._seen.copy(), self._info(np.ones(self.num_envs, bool))

    def step(self, actions: Any) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        core, waiting, has_stepped = self._core, self._finished_copies(), ~self._is_done
        acting = has_stepped if len(waiting) else slice(None)
        rows = np.hstack([self._states, core.action_rows(actions, self._states)])
        found = np.zeros((self.num_envs, core.observation_at + self._seen.shape[1]))
        found[acting] = core.step.on_rows(self.np_random, rows[acting])
        at = core.reward_at
        self._states, self._seen[:] = found[:, :at], found[:, core.observation_at :]
        rewards, terminated = found[:, at].copy(), found[:, at + 1] != 0
        amounts = found[:, at + 2 : core.observation_at].T
        self._steps += 1
        self._restart(waiting, {})
        truncated = self._steps >= core.limit
        self._is_done = done = terminated | truncated
        info: dict[str, Any] = {}
        if self.autoreset_mode is AutoresetMode.SAME_STEP and done.any():
            last = np.full(self.num_envs, None, object)
            last[done] = np.fromiter(self._seen[done], object)
            final = self._info(done.copy()) | self._measure_info(amounts, done)
            info = {"final_obs": last, "_final_obs": done.copy()}
            info |= {"final_info": final, "_final_info": done.copy()}
            has_stepped = ~done
            self._restart(np.flatnonzero(done), {})
        info |= self._info(np.ones(self.num_envs, bool)) | self._measure_info(amounts, has_stepped)
        return self._seen.copy(), rewards, terminated, truncated, info

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        self._check_has_begun()
        names = map(self._system.state_name, self._states.tolist())
        return tuple(render_frame(name, self.render_mode) for name in names)

    def _restart(self, which: Array, options: Mapping[str, object]) -> None:
        if len(which):
            system, generator = self._system, self.np_random
            self._states[which] = (
                [self._core.first_state(options, generator) for _ in which]
                if options
                else system.begin(len(which), generator)
            )
            self._seen[which] = system.observe.on_rows(generator, self._states[which])
            self._steps[which], self._is_done[which] = 0, False

    def _info(self, is_given: Array) -> dict[str, Array]:
        if not self._core.has_choice:
            return {}
        masks = self._system.masks(self._states) * is_given[:, None]
        return {"action_mask": masks, "_action_mask": is_given}
