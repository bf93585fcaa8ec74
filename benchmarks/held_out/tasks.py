"""The tasks that agents are trained on, and how far an agent ends from their answers."""

import warnings
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import gymnasium
import numpy as np

import mdpc

HERE = Path(__file__).parent


@dataclass(frozen=True)
class Task:
    """A spec, or the table of a Gymnasium environment, and the time limit in training."""

    name: str
    limit: int
    gym_discount: float | None = None
    gym_options: tuple[tuple[str, object], ...] = ()

    def __str__(self):
        return " ".join([self.name, *(f"{key}={value}" for key, value in self.gym_options)])


SALVAGE, BOILER, AUCTION = Task("salvage", 7), Task("boiler", 5), Task("auction", 4)
OWN = (SALVAGE, BOILER, AUCTION)
TASKS = (
    *OWN,
    Task("invest", 10),
    Task("recycling_robot", 25),
    Task("forest", 20),
    Task("gridworld", 30),
    Task("maximization_bias", 10),
    Task("FrozenLake-v1", 100, 0.95),
    Task("FrozenLake-v1", 100, 0.9, (("is_slippery", False),)),
    Task("CliffWalking-v1", 200, 0.9),
    Task("CliffWalking-v1", 200, 0.9, (("is_slippery", True),)),
)


@cache
def model_of(task):
    if task.gym_discount is None:
        folder = HERE if task in OWN else HERE.parents[1]
        return mdpc.load(folder / "specs" / f"{task.name}.mdp")
    with warnings.catch_warnings(action="ignore"):  # that the time limit is left out
        env = gymnasium.make(task.name, **dict(task.gym_options))
        return mdpc.from_gymnasium(env, task.gym_discount)


@cache
def trained(agent, task, seed):
    model = model_of(task)
    env = mdpc.make_env(model, max_episode_steps=task.limit, unavailable="first")
    return agent.train(env, model.discount, seed)


@cache
def arrays_of(task):
    return mdpc.to_arrays(model_of(task), sparse=False)


def value_iteration(task, value_of):
    """Q and V where V = value_of(Q). Entries that no agent updates are NaN."""
    arrays = arrays_of(task)
    rewards = np.where(np.isfinite(arrays.R), arrays.R, np.nan)
    v = np.zeros(len(rewards))
    for _ in range(300):
        q = rewards + float(model_of(task).discount) * (arrays.P @ v).T
        v = value_of(q)
    q[arrays.absorbing] = v[arrays.absorbing] = np.nan
    return q, v


@cache
def answer(task, epsilon):
    """Q and V of the best ε-greedy policy."""
    return value_iteration(
        task, lambda q: (1 - epsilon) * np.nanmax(q, axis=1) + epsilon * np.nanmean(q, axis=1)
    )


def exact_values(agent, task):
    if agent.learns == "v":
        return answer(task, 1)[1]
    return answer(task, agent.epsilon if agent.on_policy else 0)[0]


def judged(table, exact):
    """The entries of `table` at which `exact` has a value."""
    where = ~np.isnan(exact[: len(table)])
    return table[: len(exact)][where]


def errors(agent, task, result):
    """The size of each value's error. A policy's regret in a state counts at half its size."""
    if agent.learns in ("q", "v"):
        exact = exact_values(agent, task)
        return np.nan_to_num(abs(judged(result, exact) - judged(exact, exact)), nan=np.inf)
    policy, critic = (result, None) if agent.learns == "policy" else result
    best = answer(task, 0)[1]
    policy = np.resize(policy, arrays_of(task).R.shape)  # a row for the absorbing state
    _, v = value_iteration(task, lambda q: np.nansum(policy * q, axis=1))
    regret = judged(best - v, best) / 2
    return regret if critic is None else np.maximum(regret, abs(judged(critic, v) - judged(v, v)))


def largest_value(agent, task):
    return np.nanmax(abs(exact_values(agent, task)))
