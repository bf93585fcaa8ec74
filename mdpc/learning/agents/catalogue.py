"""The reference agents by name: what each should converge to, and the settings that it takes."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Literal, NamedTuple

from mdpc.base.arguments import require
from mdpc.learning.agents import update_rules as rules
from mdpc.learning.agents.interface import Hyperparameters, ReferenceAgent
from mdpc.learning.agents.tabular import TabularAgent
from mdpc.simulation.simulator import Simulator

Goal = Literal["optimal", "epsilon-greedy", "policy", "actor"]
AgentFactory = Callable[[Simulator, Hyperparameters, int], ReferenceAgent]


class Algorithm(NamedTuple):
    """A reference agent: how to make it, and what it should converge to.

    `goal` is Q*, the Q of the ε-greedy fixed point, the V of a given policy, or the V of its own
    actor. `defaults` holds every option that it takes, and `steps` its default length of training.
    """

    title: str
    goal: Goal
    make: AgentFactory
    defaults: Mapping[str, float | None]
    steps: int = 200_000
    is_deep: bool = False

    @property
    def learns(self) -> Literal["q", "v"]:
        return "v" if self.goal in ("policy", "actor") else "q"


def _tabular(title: str, goal: Goal, rule: int, **own: float) -> Algorithm:
    predicts = goal == "policy"
    defaults = {"learning_rate": 1.0, "decay": 0.65, "initial_value": 0.0}
    defaults |= {"exploring_starts": False} | ({} if predicts else {"epsilon": 0.1})
    return Algorithm(title, goal, partial(TabularAgent, rule, predicts), defaults | own)


def _deep(
    title: str, goal: Goal, make: AgentFactory, steps: int = 200_000, **own: float | None
) -> Algorithm:
    defaults = {"learning_rate": 0.003, "decay": 1.0, "observation": None}
    return Algorithm(title, goal, make, defaults | own, steps, is_deep=True)


def _dqn(simulator: Simulator, settings: Hyperparameters, seed: int) -> ReferenceAgent:
    require("torch", "deep", "a deep agent")
    from mdpc.learning.agents.deep import DQN

    return DQN(simulator, settings, seed)


def _actor_critic(simulator: Simulator, settings: Hyperparameters, seed: int) -> ReferenceAgent:
    require("torch", "deep", "a deep agent")
    from mdpc.learning.agents.deep import ActorCritic

    return ActorCritic(simulator, settings, seed)


AGENTS = {
    "mc-prediction": _tabular("Monte Carlo prediction", "policy", rules.MONTE_CARLO, decay=1.0),
    "td": _tabular("TD(0)", "policy", rules.TD),
    "n-step-td": _tabular("n-step TD", "policy", rules.N_STEP_TD, n=4),
    "mc-control": _tabular("Monte Carlo control", "epsilon-greedy", rules.MONTE_CARLO, decay=0.8),
    "sarsa": _tabular("SARSA", "epsilon-greedy", rules.SARSA),
    "expected-sarsa": _tabular("Expected SARSA", "epsilon-greedy", rules.EXPECTED_SARSA),
    "q-learning": _tabular("Q-learning", "optimal", rules.Q_LEARNING),
    "double-q": _tabular("Double Q-learning", "optimal", rules.DOUBLE_Q),
    "dqn": _deep(
        "DQN",
        "optimal",
        _dqn,
        50_000,
        epsilon=0.1,
        huber_delta=None,
        replay=True,
        target_network=True,
    ),
    "actor-critic": _deep("Actor-critic", "actor", _actor_critic, lam=0.95, clip=None),
    "ppo": _deep("PPO", "actor", _actor_critic, lam=0.95, clip=0.2),
}
