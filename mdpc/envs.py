"""Gymnasium environments for any model. Importing this registers the id `Spec-v0`."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode

from mdpc.base.diagnostics import SpecError
from mdpc.base.files import PathLike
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
    core = EnvCore(_simulator(model), observation, max_episode_steps, unavailable)
    env = SpecEnv(core, render_mode)
    env.spec = EnvSpec(_ID, partial(SpecEnv, core), max_episode_steps=max_episode_steps)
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
    core = EnvCore(_simulator(model), observation, max_episode_steps, unavailable)
    return SpecVectorEnv(core, num_envs, autoreset_mode, render_mode)


def _simulator(model: Model | PathLike) -> Simulator:
    return Simulator.of(as_model(model))


def _from_path(
    make: Any,
    path: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    discount: Any = None,
    horizon: Any = None,
    **options: Any,
) -> Any:
    if path is None:
        raise SpecError(f'{_ID} needs a spec: gymnasium.make("mdpc.envs:{_ID}", path="a.mdp")')
    return make(load(path, settings, discount=discount, horizon=horizon), **options)


registered_env = partial(_from_path, make_env)
registered_vector_env = partial(_from_path, make_vector_env)
gymnasium.register(
    _ID, "mdpc.envs:registered_env", vector_entry_point="mdpc.envs:registered_vector_env"
)
