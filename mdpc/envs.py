"""Gymnasium environments for any model. Importing this registers the id `Spec-v0`."""

from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, Self
from warnings import catch_warnings

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode

from mdpc.base.diagnostics import SpecError, SpecWarning
from mdpc.base.files import PathLike, temporary_folder
from mdpc.io.loading import as_model, load, parse
from mdpc.io.observations import Form
from mdpc.lang.mdp.spec import Spec
from mdpc.model.model import Model
from mdpc.simulation.continuous_environments import (
    ContinuousCore,
    ContinuousEnv,
    ContinuousVectorEnv,
)
from mdpc.simulation.environment import EnvCore, RenderedEnv, SpecEnv, Unavailable
from mdpc.simulation.simulator import Simulator
from mdpc.simulation.vector_environment import AutoresetEnv, SpecVectorEnv

_ID = "Spec-v0"


def make_env(
    model: Model | PathLike,
    *,
    observation: Form | None = None,
    max_episode_steps: int | None = None,
    unavailable: Unavailable = "raise",
    render_mode: str | None = None,
) -> SpecEnv | ContinuousEnv:
    """Makes a `gymnasium.Env` that samples a model.

    `terminated` comes from a terminal state, an `end` or the horizon. `info["action_mask"]` marks
    the available actions, and `reset(options={"state": "A"})` chooses the start.

    Args:
        model: A model, or the path of one.
        observation: "index" (the default), "one_hot", "vector" or "tuple". With real variables
            it is always a vector.
        max_episode_steps: Truncates episodes after so many steps.
        unavailable: Whether an unavailable action raises, or is replaced by the "first" available.
        render_mode: "ansi", "human", "rgb_array", "ansi_list" or "rgb_array_list".

    Example:
        >>> env = mdpc.make_env("specs/invest.mdp")
        >>> observation, info = env.reset(seed=0)
        >>> _, reward, terminated, truncated, info = env.step("cash_out")
        >>> reward, terminated
        (3.0, True)
    """
    model = as_model(model)
    observation = observation or ("vector" if model.is_continuous else "index")
    options = observation, max_episode_steps, unavailable
    env = (
        ContinuousEnv(ContinuousCore(model, *options), render_mode)
        if model.is_continuous
        else SpecEnv(EnvCore(Simulator.of(model), *options), render_mode)
    )
    env.spec = _ModelSpec(
        _ID,
        _EnvFactory(model),
        max_episode_steps=max_episode_steps,
        kwargs={"observation": observation, "unavailable": unavailable, "render_mode": render_mode},
    )
    return env


def make_vector_env(
    model: Model | PathLike,
    num_envs: int = 1,
    *,
    observation: Form | None = None,
    max_episode_steps: int | None = None,
    unavailable: Unavailable = "raise",
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    render_mode: str | None = None,
) -> SpecVectorEnv | ContinuousVectorEnv:
    """Makes a `gymnasium.vector.VectorEnv`, whose copies are stepped together as arrays.

    Args:
        model: A model, or the path of one.
        num_envs: The number of copies.
        observation: As in `make_env`, and so are `max_episode_steps` and `unavailable`.
        autoreset_mode: When a finished copy is reset: "NextStep", "SameStep" or "Disabled".
        render_mode: "ansi" or "rgb_array".

    Example:
        >>> envs = mdpc.make_vector_env("specs/invest.mdp", 3)
        >>> observations, info = envs.reset(seed=0)
        >>> envs.step([0, 0, 0])[1].tolist()
        [3.0, 3.0, 3.0]
    """
    if (model := as_model(model)).is_continuous:
        real = ContinuousCore(model, observation or "vector", max_episode_steps, unavailable)
        return ContinuousVectorEnv(real, num_envs, autoreset_mode, render_mode)
    core = EnvCore(Simulator.of(model), observation or "index", max_episode_steps, unavailable)
    return SpecVectorEnv(core, num_envs, autoreset_mode, render_mode)


class _EnvFactory:
    """The entry point for a model in memory. Copies of an EnvSpec share it."""

    metadata = SpecEnv.metadata

    def __init__(self, model: Model) -> None:
        self.model = model

    def __call__(self, **options: Any) -> RenderedEnv:
        return make_env(self.model, **options)

    def __deepcopy__(self, memo: object) -> Self:
        return self


class _ModelSpec(EnvSpec):
    """JSON cannot name a model in memory, so it holds the model's `.npz` archive, in base64, or
    the text of a spec with real variables."""

    def to_json(self) -> str:
        if not isinstance(self.entry_point, _EnvFactory):
            return super().to_json()
        if isinstance(spec := self.entry_point.model.origin, Spec) and spec.checked.real_span:
            kwargs = self.kwargs | {"text": spec.text_with_settings()}
            return replace(self, entry_point="mdpc.envs:registered_env", kwargs=kwargs).to_json()
        from mdpc.io.saving import save

        with temporary_folder() as folder, catch_warnings(action="ignore", category=SpecWarning):
            save(self.entry_point.model, path := Path(folder, "model.npz"))
            kwargs = self.kwargs | {"archive": b64encode(path.read_bytes()).decode()}
        return replace(self, entry_point="mdpc.envs:registered_env", kwargs=kwargs).to_json()


class _EntryPoint:
    """What `gymnasium.make` calls. It reads the render modes from `metadata`."""

    metadata = SpecEnv.metadata

    def __init__(self, make: Callable[..., RenderedEnv | AutoresetEnv]) -> None:
        self._make = make

    def __call__(
        self,
        path: PathLike | None = None,
        settings: Mapping[str, object] | None = None,
        discount: float | str | None = None,
        horizon: int | None = None,
        archive: str | None = None,
        text: str | None = None,
        **options: object,
    ) -> RenderedEnv | AutoresetEnv:
        if text is not None:
            return self._make(parse(text, settings, discount=discount, horizon=horizon), **options)
        with ExitStack() as stack:
            if archive is not None:
                path = Path(stack.enter_context(temporary_folder()), "model.npz")
                path.write_bytes(b64decode(archive))
            if path is None:
                example = f'gymnasium.make("mdpc.envs:{_ID}", path="a.mdp")'
                raise SpecError(f"{_ID} needs a spec: {example}")
            model = load(path, settings, discount=discount, horizon=horizon)
        return self._make(model, **options)


registered_env, registered_vector_env = _EntryPoint(make_env), _EntryPoint(make_vector_env)
gymnasium.register(
    _ID, "mdpc.envs:registered_env", vector_entry_point="mdpc.envs:registered_vector_env"
)
