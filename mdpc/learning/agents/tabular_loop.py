"""The loop that all tabular agents share: choose, step, update."""

from typing import Any, NamedTuple

import numpy as np

from mdpc.learning.agents import update_rules as rules
from mdpc.learning.agents.update_rules import Learner
from mdpc.native.kernels import Array, helper, kernel
from mdpc.simulation.world import (
    Behaviour,
    World,
    advance,
    begin,
    finish,
    follow,
    is_out_of_stock,
    uniform,
)


class Actor(NamedTuple):
    """A choice's cell is `step * stride + cell[choice]`, where the stride is 0 with no horizon.

    A predictor follows its `behaviour`; the others are ε-greedy. With exploring starts, `owners`
    has each choice's state. `seen` is room for one state's values, in two rows.
    """

    rule: int
    predicts: bool
    behaviour: Behaviour
    cell: Array
    stride: int
    owners: Array
    seen: Array


@helper
def _look(world: World, actor: Actor, learner: Learner) -> Any:
    """Copy the current state's values into `seen`, and say how many there are."""
    now = world.cursor[0]
    first = np.int64(world.first_choice[now["state"]])
    count = 1 if actor.predicts else np.int64(world.first_choice[now["state"] + 1]) - first
    for table in range(len(learner.tables)):
        for action in range(count):
            cell = now["step"] * actor.stride + actor.cell[first + action]
            actor.seen[table, action] = learner.tables[table, cell]
    return count


@helper
def _choose(world: World, actor: Actor, learner: Learner) -> Any:
    """ε-greedy for the sum of the tables, with ties broken at random."""
    if actor.predicts:
        return follow(world, actor.behaviour)
    count, seen = _look(world, actor, learner), actor.seen
    first = np.int64(world.first_choice[world.cursor[0]["state"]])
    if uniform(world) < learner.epsilon:
        return first + int(uniform(world) * count)
    best, most, ties = 0, -np.inf, 0
    for action in range(count):
        value = seen[0, action] + seen[len(learner.tables) - 1, action]
        if value > most:
            best, most, ties = action, value, 1
        elif value == most:
            ties += 1
            best = action if uniform(world) * ties < 1 else best
    return first + best


@helper
def _start(world: World, actor: Actor) -> bool:
    can_act, now = begin(world), world.cursor[0]
    if len(actor.owners) == 0:
        return can_act
    choice = int(uniform(world) * len(actor.owners))
    now["state"], now["choice"] = actor.owners[choice], -1 if actor.predicts else choice
    now["step"] = int(uniform(world) * max(world.horizon, 1))
    return True


@helper
def _update(world: World, actor: Actor, learner: Learner, terminated: Any, is_last: Any) -> None:
    now, rule = world.cursor[0], actor.rule
    t, count, next_action = now["length"] - 1, 1, 0
    if terminated:
        actor.seen[0, 0] = actor.seen[1, 0] = 0
    else:
        count = _look(world, actor, learner)
        if not actor.predicts and (rule == rules.SARSA or (rule == rules.MONTE_CARLO and is_last)):
            now["choice"] = _choose(world, actor, learner)
            next_action = now["choice"] - np.int64(world.first_choice[now["state"]])
    next_q = actor.seen[0, :count]
    if rule == rules.MONTE_CARLO:
        rules.monte_carlo(learner, t, terminated, is_last, next_q[next_action])
    elif rule == rules.TD:
        rules.td(learner, t, terminated, next_q[0])
    elif rule == rules.N_STEP_TD:
        rules.n_step_td(learner, t, terminated, is_last, next_q[0])
    elif rule == rules.SARSA:
        rules.sarsa(learner, t, terminated, next_q, next_action)
    elif rule == rules.EXPECTED_SARSA:
        rules.expected_sarsa(learner, t, terminated, next_q, actor.seen[1])
    elif rule == rules.Q_LEARNING:
        rules.q_learning(learner, t, terminated, next_q)
    else:
        rules.double_q(learner, t, terminated, actor.seen[:, :count], int(uniform(world) * 2))


@kernel
def train(world: World, actor: Actor, learner: Learner, steps: int, episodes: int) -> None:
    """Go on until either total is reached, or the world needs restocking."""
    now = world.cursor[0]
    while now["steps"] < steps and now["episodes"] < episodes:
        if now["state"] < 0 and not _start(world, actor):
            # As in an environment, an episode that begins in a terminal state uses up a step.
            now["steps"] += 1
            finish(world)
            continue
        if now["choice"] < 0:
            now["choice"] = _choose(world, actor, learner)
        if is_out_of_stock(world):
            return
        t, step, choice = now["length"], now["step"], now["choice"]
        learner.cells[t] = step * actor.stride + actor.cell[choice]
        learner.rewards[t], terminated, truncated = advance(world)
        if learner.traced[0] < len(learner.trace):
            taken = learner.episode[t]
            taken["episode"], taken["step"], taken["choice"] = now["episodes"], step, choice
            taken["reward"], taken["next_state"] = learner.rewards[t], now["state"]
        _update(world, actor, learner, terminated, terminated or truncated)
        if terminated or truncated:
            finish(world)
