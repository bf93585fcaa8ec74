"""Tabular agents, and the compiled loop that they share: choose an action, step, update."""

from typing import NamedTuple

import numpy as np

from mdpc.io.observations import Observer
from mdpc.learning.agents import update_rules as rules
from mdpc.learning.agents.interface import UPDATE, Hyperparameters, Snapshot, TrainingBudget
from mdpc.learning.agents.update_rules import DOUBLE_Q, TabularLearner
from mdpc.model.graph import row_of_entries
from mdpc.native.kernels import Array, helper, kernel
from mdpc.simulation.rollouts import (
    BehaviourPolicy,
    Rollout,
    advance,
    begin_episode,
    finish_episode,
    needs_presampling,
    sample_action,
    uniform,
)
from mdpc.simulation.simulator import Simulator

# Calls start short, since a kernel is interpreted until compiling it pays, and stay short enough
# for Ctrl-C to take effect.
_FIRST_CALL, _LONGEST_CALL = 256, 2**21


class Actor(NamedTuple):
    """How an agent acts: by `behaviour` if it `predicts`, and otherwise ε-greedily.

    A choice updates the cell `step * stride + cell[choice]`, where the stride is 0 with no horizon.
    `owners` has each choice's state with exploring starts, and is otherwise empty. `q_buffer` is
    scratch space for one state's values, [2, actions].
    """

    rule: int
    predicts: bool
    behaviour: BehaviourPolicy
    cell: Array
    stride: int
    owners: Array
    q_buffer: Array


@helper
def _load_q(rollout: Rollout, actor: Actor, learner: TabularLearner) -> int:
    """Copies the current state's values into `q_buffer`, and returns how many there are."""
    now = rollout.cursor[0]
    first = np.int64(rollout.first_choice[now["state"]])
    count = 1 if actor.predicts else int(np.int64(rollout.first_choice[now["state"] + 1]) - first)
    for table in range(len(learner.tables)):
        for action in range(count):
            cell = now["step"] * actor.stride + actor.cell[first + action]
            actor.q_buffer[table, action] = learner.tables[table, cell]
    return count


@helper
def _choose_action(rollout: Rollout, actor: Actor, learner: TabularLearner) -> np.int64:
    """ε-greedy for the sum of the tables, with ties broken at random."""
    if actor.predicts:
        return sample_action(rollout, actor.behaviour)
    count, q_buffer = _load_q(rollout, actor, learner), actor.q_buffer
    first = np.int64(rollout.first_choice[rollout.cursor[0]["state"]])
    if uniform(rollout) < learner.epsilon:
        return first + int(uniform(rollout) * count)
    best, most, ties = 0, -np.inf, 0
    for action in range(count):
        value = q_buffer[0, action] + q_buffer[len(learner.tables) - 1, action]
        if value > most:
            best, most, ties = action, value, 1
        elif value == most:
            ties += 1
            best = action if uniform(rollout) * ties < 1 else best
    return first + best


@helper
def _start_episode(rollout: Rollout, actor: Actor) -> bool:
    can_act, now = begin_episode(rollout), rollout.cursor[0]
    if len(actor.owners) == 0:
        return can_act
    choice = int(uniform(rollout) * len(actor.owners))
    now["state"], now["choice"] = actor.owners[choice], -1 if actor.predicts else choice
    now["step"] = int(uniform(rollout) * max(rollout.horizon, 1))
    return True


@helper
def _update(
    rollout: Rollout, actor: Actor, learner: TabularLearner, terminated: bool, is_last: bool
) -> None:
    now, rule = rollout.cursor[0], actor.rule
    t, count, next_action = now["length"] - 1, 1, 0
    if terminated:
        actor.q_buffer[0, 0] = actor.q_buffer[1, 0] = 0
    else:
        count = _load_q(rollout, actor, learner)
        if not actor.predicts and (rule == rules.SARSA or (rule == rules.MONTE_CARLO and is_last)):
            now["choice"] = _choose_action(rollout, actor, learner)
            next_action = now["choice"] - np.int64(rollout.first_choice[now["state"]])
    next_q = actor.q_buffer[0, :count]
    if rule == rules.MONTE_CARLO:
        rules.monte_carlo(learner, t, terminated, is_last, next_q[next_action])
    elif rule == rules.TD:
        rules.td(learner, t, terminated, next_q[0])
    elif rule == rules.N_STEP_TD:
        rules.n_step_td(learner, t, terminated, is_last, next_q[0])
    elif rule == rules.SARSA:
        rules.sarsa(learner, t, terminated, next_q, next_action)
    elif rule == rules.EXPECTED_SARSA:
        rules.expected_sarsa(learner, t, terminated, next_q, actor.q_buffer[1])
    elif rule == rules.Q_LEARNING:
        rules.q_learning(learner, t, terminated, next_q)
    else:
        rules.double_q(learner, t, terminated, actor.q_buffer[:, :count], int(uniform(rollout) * 2))


@kernel
def run_training(
    rollout: Rollout, actor: Actor, learner: TabularLearner, steps: int, episodes: int
) -> None:
    """Trains until either total is reached, or more outcomes must be presampled."""
    now = rollout.cursor[0]
    while now["steps"] < steps and now["episodes"] < episodes:
        if now["state"] < 0 and not _start_episode(rollout, actor):
            # As in an environment, an episode that begins in a terminal state uses up a step.
            now["steps"] += 1
            finish_episode(rollout)
            continue
        if now["choice"] < 0:
            now["choice"] = _choose_action(rollout, actor, learner)
        if needs_presampling(rollout):
            return
        t, step, choice = now["length"], now["step"], now["choice"]
        learner.cells[t] = step * actor.stride + actor.cell[choice]
        learner.rewards[t], terminated, truncated = advance(rollout)
        if learner.traced[0] < len(learner.trace):
            taken = learner.episode[t]
            taken["episode"], taken["step"], taken["choice"] = now["episodes"], step, choice
            taken["reward"], taken["next_state"] = learner.rewards[t], now["state"]
            taken["terminated"], taken["truncated"] = terminated, truncated
        _update(rollout, actor, learner, terminated, terminated or truncated)
        if terminated or truncated:
            finish_episode(rollout)


class TabularAgent:
    """Learns a Q table over observations and actions or, if it `predicts`, a V table."""

    def __init__(
        self, rule: int, predicts: bool, simulator: Simulator, settings: Hyperparameters, seed: int
    ) -> None:
        self._simulator, self._generator = simulator, np.random.default_rng(seed)
        self._rollout = Rollout.of(simulator, settings.max_steps, self._generator)
        owners, rows = row_of_entries(simulator.action_sets.first), simulator.horizon or 1
        keys = np.unique(Observer(simulator).indices, return_inverse=True)[1]
        if predicts:
            self._columns, cell = keys[: len(simulator.states)], keys[owners]
        else:
            pairs = keys[owners] * simulator.action_sets.action_count + simulator.action_of_choice
            self._columns = cell = np.unique(pairs, return_inverse=True)[1]
        self._width = width = int(self._columns.max()) + 1
        self._actor = Actor(
            rule,
            predicts,
            settings.behaviour,
            cell,
            stride=0 if simulator.horizon is None else width,
            owners=owners if settings.exploring_starts else owners[:0],
            q_buffer=np.zeros((2, simulator.action_sets.action_count)),
        )
        shape = 2 if rule == DOUBLE_Q else 1, rows * width
        self._learner = TabularLearner(
            np.full(shape, settings.initial_value),
            np.zeros(shape, np.int64),
            simulator.discount,
            settings.epsilon,
            settings.learning_rate,
            settings.decay,
            settings.n,
            episode=np.zeros(settings.max_steps if settings.traced else 0, UPDATE),
            rewards=np.zeros(settings.max_steps),
            cells=np.zeros(settings.max_steps, np.int64),
            first_visit=np.zeros(shape[1], np.int64),
            trace=np.zeros(settings.traced, UPDATE),
            traced=np.zeros(1, np.int64),
        )

    @property
    def updates(self) -> Array:
        return self._learner.trace[: self._learner.traced[0]].copy()

    def train(self, until: TrainingBudget) -> Snapshot:
        rollout, learner, now = self._rollout, self._learner, self._rollout.cursor[0]
        while (done := int(now["steps"])) < until.steps and now["episodes"] < until.episodes:
            rollout.presample(self._simulator, self._generator)
            steps = min(until.steps, done + min(done + _FIRST_CALL, _LONGEST_CALL))
            run_training(rollout, self._actor, learner, steps, until.episodes)
        values, visits = (
            table.reshape(-1, self._width)[:, self._columns]
            for table in (learner.tables.mean(axis=0), learner.visits.sum(axis=0))
        )
        if self._actor.predicts:
            # A terminal state is worth 0, even where it looks like one that is not.
            is_terminal = self._simulator.is_terminal[: len(self._columns)]
            values[:, is_terminal] = visits[:, is_terminal] = 0
        return Snapshot(done, int(now["episodes"]), float(now["earned"]), values, visits)
