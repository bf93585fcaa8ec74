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
from mdpc.io.loading import as_model, load
from mdpc.io.observations import Form
from mdpc.model.model import Model
from mdpc.simulation.environment import EnvCore, SpecEnv, Unavailable
from mdpc.simulation.simulator import Simulator
from mdpc.simulation.vector_environment import SpecVectorEnv

_ID = "Spec-v0"


def make_env(
    model: Model | PathLike,
    *,
    observation: Form = "index",
    max_episode_steps: int | None = None,
    unavailable: Unavailable = "raise",
    render_mode: str | None = None,
) -> SpecEnv:
    """A `gymnasium.Env` that samples a model, or the spec in a file.

    `terminated` comes from a terminal state, an `end` or the horizon; `max_episode_steps` only
    truncates. An action that `info["action_mask"]` rules out raises, unless `unavailable="first"`
    replaces it with the first available one. `reset(options={"state": "A"})` chooses the start.
    """
    model = as_model(model)
    core = EnvCore(Simulator.of(model), observation, max_episode_steps, unavailable)
    env = SpecEnv(core, render_mode)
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
    observation: Form = "index",
    max_episode_steps: int | None = None,
    unavailable: Unavailable = "raise",
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    render_mode: str | None = None,
) -> SpecVectorEnv:
    """A `gymnasium.vector.VectorEnv` of `num_envs` copies of `make_env`'s environment."""
    core = EnvCore(Simulator.of(as_model(model)), observation, max_episode_steps, unavailable)
    return SpecVectorEnv(core, num_envs, autoreset_mode, render_mode)


class _EnvFactory:
    """The entry point for a model in memory. Copies of an EnvSpec share it."""

    metadata = SpecEnv.metadata

    def __init__(self, model: Model) -> None:
        self.model = model

    def __call__(self, **options: Any) -> SpecEnv:
        return make_env(self.model, **options)

    def __deepcopy__(self, memo: object) -> Self:
        return self


class _ModelSpec(EnvSpec):
    """JSON cannot name a model in memory, so it holds the model's `.npz` archive, in base64."""

    def to_json(self) -> str:
        if not isinstance(self.entry_point, _EnvFactory):
            return super().to_json()
        from mdpc.io.saving import save

        with temporary_folder() as folder, catch_warnings(action="ignore", category=SpecWarning):
            save(self.entry_point.model, path := Path(folder, "model.npz"))
            kwargs = self.kwargs | {"archive": b64encode(path.read_bytes()).decode()}
        return replace(self, entry_point="mdpc.envs:registered_env", kwargs=kwargs).to_json()


class _EntryPoint:
    """What `gymnasium.make` calls. It reads the render modes from `metadata`."""

    metadata = SpecEnv.metadata

    def __init__(self, make: Callable[..., SpecEnv | SpecVectorEnv]) -> None:
        self._make = make

    def __call__(
        self,
        path: PathLike | None = None,
        settings: Mapping[str, object] | None = None,
        discount: float | str | None = None,
        horizon: int | None = None,
        archive: str | None = None,
        **options: object,
    ) -> SpecEnv | SpecVectorEnv:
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
