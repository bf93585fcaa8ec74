"""A pendulum written as a spec against Gymnasium's own, without its wrappers. The aim is 2."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np

import mdpc
from benchmarks.harness import Row, timed

SPEC = Path(__file__).parent / "models" / "pendulum.mdp"
STEPS, COPIES, COMPARED = 20_000, 256, 100


def rewards(env, actions: np.ndarray) -> list[np.ndarray]:
    return [env.step(action)[1] for action in actions]


def agrees() -> bool:
    ours, theirs = mdpc.make_env(SPEC), gymnasium.make("Pendulum-v1").unwrapped
    many = mdpc.make_vector_env(SPEC, COPIES)
    theirs.reset(seed=0)
    for env in ours, many:
        env.reset(options={"state": theirs.state})
    actions = np.random.default_rng(0).uniform(-2, 2, (COMPARED, 1))
    batches = np.array(rewards(many, np.repeat(actions[:, None], COPIES, axis=1)))
    return bool(np.allclose([rewards(ours, actions), *batches.T], rewards(theirs, actions)))


def rows() -> Iterator[Row]:
    def bare() -> gymnasium.Env:
        return gymnasium.make("Pendulum-v1").unwrapped

    jobs = {
        f"{STEPS:,} steps": ((STEPS, 1), mdpc.make_env(SPEC), bare()),
        f"100 steps of {COPIES} copies": (
            (100, COPIES, 1),
            mdpc.make_vector_env(SPEC, COPIES),
            gymnasium.vector.SyncVectorEnv([bare] * COPIES),
        ),
    }
    for job, (shape, *envs) in jobs.items():
        actions = np.random.default_rng(0).uniform(-2, 2, shape).astype(np.float32)
        for env in envs:
            env.reset(seed=0)
        ours, theirs = (timed(partial(rewards, env, actions))[0] for env in envs)
        yield Row(f"Pendulum, {job}", ours, "Gymnasium", theirs, agrees())
