"""Specs to train on, and a wrapper that counts visits."""

from functools import cache
from pathlib import Path

import gymnasium
import numpy as np

import mdpc
from tests.conftest import REPOSITORY


@cache
def model_of(name: str) -> mdpc.Model:
    own = Path(__file__).parent / "specs" / f"{name}.mdp"
    path = own if own.exists() else REPOSITORY / "specs" / f"{name}.mdp"
    return mdpc.load(path, discount="0.9" if name == "frozen_lake" else None)


class Counting(gymnasium.Wrapper):
    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        self.visits = np.zeros((env.observation_space.n, env.action_space.n))

    def reset(self, **options):
        self._state, info = self.env.reset(**options)
        return self._state, info

    def step(self, action):
        self.visits[self._state, action] += 1
        self._state, *rest = self.env.step(action)
        return self._state, *rest
