"""Specs to train on, how long each takes to learn, and which slips each can show."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import gymnasium
import numpy as np

import mdpc
from tests.conftest import REPOSITORY


class Task(NamedTuple):
    """Training takes `effort / alpha` steps, at one of the learning rates."""

    effort: int
    alphas: tuple[float, ...]
    limits: tuple[int | None, ...]
    hides: str = ""


_ENDLESS = "no-terminal-mask "
_ENDS_SOON = "truncation-as-termination same_step "
_SURE = "max-over-outcomes target-not-detached "
# The first state is worth about as much as any other.
_ALIKE = "reset-observation "
_NO_GAPS = "illegal-action-in-max "

TASKS = {
    "invest": Task(
        300,
        (0.005, 0.01, 0.02, 0.05),
        (None,),
        _ENDS_SOON + _NO_GAPS + "on-policy-values not-markov",
    ),
    "forest": Task(1200, (0.01, 0.02, 0.05), (5, 10), _ENDLESS + _NO_GAPS),
    "recycling_robot": Task(600, (0.005, 0.01, 0.03), (6, 12), _ENDLESS + _NO_GAPS + _ALIKE),
    "gridworld": Task(12000, (0.1, 0.2, 0.3), (8, 20), _ENDLESS + _SURE + _NO_GAPS),
    "frozen_lake": Task(5000, (0.02, 0.04), (100,), "all"),
    "inventory": Task(1500, (0.01, 0.02), (None,), "all"),
    "dice": Task(400, (0.005, 0.01, 0.02), (2, 3), _NO_GAPS + "same_step on-policy-values"),
    "repair": Task(1200, (0.01, 0.02, 0.04), (5, 10), _ENDLESS + _ALIKE + "max-over-outcomes"),
    "ring": Task(3000, (0.1, 0.2, 0.5), (5, 9), _ENDLESS + _SURE + _NO_GAPS),
    "random": Task(1200, (0.01, 0.02, 0.05), (6, 10, 25), _ENDLESS + _NO_GAPS + _ALIKE),
}


@cache
def model_of(name: str, seed: int = 0) -> mdpc.Model:
    if name == "random":
        return _random_model(np.random.default_rng(seed))
    own = Path(__file__).parent / "specs" / f"{name}.mdp"
    path = own if own.exists() else REPOSITORY / "specs" / f"{name}.mdp"
    return mdpc.load(path, discount="0.9" if name == "frozen_lake" else None)


def _random_model(generator: np.random.Generator) -> mdpc.Model:
    states, actions = generator.integers(4, 8), generator.integers(2, 4)
    lines = [f"discount {generator.choice([0.6, 0.75, 0.8, 0.85])}", "start S0"]
    for state in range(states):
        lines.append(f"state S{state} {{")
        for action in range(actions):
            chance, (one, other) = generator.integers(3, 8) / 10, generator.integers(states, size=2)
            one = (state + 1) % states if action == 0 else one
            paid = generator.integers(-2, 6, size=2)
            lines += [f"action a{action} {{", f"{chance}: reward {paid[0]}, goto S{one}"]
            lines += [f"otherwise: reward {paid[1]}, goto S{other}", "}"]
        lines.append("}")
    return mdpc.parse("\n".join(lines))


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
