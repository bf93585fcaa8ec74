"""Rollouts in compiled kernels: the step that tabular agents share, and episodes under a policy.

A kernel can sample only a table of outcomes. Where a model has too many to tabulate, outcomes are
presampled for each choice, and the kernel returns to Python for more when they run out.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mdpc.base import progress
from mdpc.base.arguments import whole
from mdpc.model.dynamics import Policy
from mdpc.model.graph import INDEX, offsets
from mdpc.native.kernels import Array, helper, kernel, next_uniform
from mdpc.simulation.simulator import Categorical, OutcomeTable, Simulator, sample_entry

# The mutable state of a rollout. `choice` is the next one to take, or -1 if it is not yet chosen,
# and `state` is -1 between episodes. `weight` is γ to the power of the step, `gain` the return of
# this episode so far, and `earned` the sum of the returns of those that have finished.
# `outcome` is the last step's row of `Simulator.amounts`.
_WHOLE = "state", "step", "choice", "length", "steps", "episodes", "rows", "outcome"
_CURSOR = np.dtype(
    [("seed", np.uint64)]
    + [(name, np.int64) for name in _WHOLE]
    + [(name, float) for name in ("weight", "gain", "earned")]
)
_PRESAMPLED_OUTCOMES, _FEWEST_SAMPLES, _MOST_SAMPLES = 2**20, 2, 256
_NEGLIGIBLE_WEIGHT, _FEWEST_STEPS, _MOST_STEPS = 1e-6, 100, 10_000
# Batches start small, since a kernel is interpreted until compiling it pays.
_FIRST_BATCH, _LARGEST_BATCH = 1024, 2**18


class Rollout(NamedTuple):
    """A simulator as plain arrays, with the rollout's mutable state in `cursor[0]`.

    `presampled` counts the unused samples that `table` holds for each choice. It is empty if
    `table` is the distribution itself. `horizon` is -1 if there is none.
    """

    first_choice: Array
    table: OutcomeTable
    presampled: Array
    start: Categorical
    starts: Array
    final: Array
    discount: float
    horizon: int
    max_steps: int
    cursor: Array

    @classmethod
    def of(cls, simulator: Simulator, max_steps: int, generator: np.random.Generator) -> "Rollout":
        table, presampled = simulator.law, np.zeros(0, np.int64)
        if not isinstance(table, OutcomeTable):
            presampled = np.zeros(table.choice_count, np.int64)
            each = min(max(_PRESAMPLED_OUTCOMES // len(presampled), _FEWEST_SAMPLES), _MOST_SAMPLES)
            size, rows = (
                each * len(presampled),
                Categorical(offsets(presampled + each), np.empty(0)),
            )
            columns = np.zeros(size, INDEX), np.zeros(size), np.zeros(size, bool)
            table = OutcomeTable(rows, *columns, np.empty((size, 0)))
        cursor = np.zeros(1, _CURSOR)
        cursor["seed"], cursor["state"] = generator.integers(2**64, dtype=np.uint64), -1
        return cls(
            simulator.action_sets.first,
            table,
            presampled,
            simulator.start,
            simulator.starts,
            simulator.final,
            simulator.discount,
            simulator.horizon or -1,
            max_steps,
            cursor,
        )

    def presample(self, simulator: Simulator, generator: np.random.Generator) -> None:
        """Samples more outcomes for the next choice, if it has run out."""
        now, table = self.cursor[0], self.table
        choice = now["choice"]
        if (
            len(self.presampled)
            and now["state"] >= 0
            and choice >= 0
            and self.presampled[choice] == 0
        ):
            first, end = table.categorical.first[choice : choice + 2].tolist()
            drawn = simulator.law.walk(np.full(end - first, choice), generator)
            table.successor[first:end], table.reward[first:end], table.ended[first:end] = drawn
            self.presampled[choice] = end - first


class BehaviourPolicy(NamedTuple):
    """A policy to sample from. A state's distribution at a step is `step * stride + state`."""

    categorical: Categorical
    choices: Array
    stride: int

    @classmethod
    def of(cls, policy: Policy | Sequence[Policy]) -> "BehaviourPolicy":
        steps = [policy] if isinstance(policy, Policy) else policy
        first = offsets(np.concatenate([np.diff(each.first) for each in steps]))
        weights = np.concatenate([each.weights.rounded.values for each in steps])
        choices = np.concatenate([each.choices for each in steps]).astype(INDEX)
        stride = 0 if isinstance(policy, Policy) else len(steps[0].first) - 1
        return cls(Categorical.of(first, weights), choices, stride)


def step_limit(horizon: int | None, discount: float, given: int | None) -> int:
    """The steps after which an episode is truncated.

    By default this is the horizon, or else the t at which γᵗ falls to 1e-6, from 100 to 10,000.
    """
    if given is not None:
        given = whole("max_steps", given, most="EPISODE_STEPS")
        return min(given, horizon or given)
    if horizon is not None or discount == 1:
        return horizon or _MOST_STEPS
    needed = math.log(_NEGLIGIBLE_WEIGHT) / math.log(discount) if discount else 0
    return min(max(math.ceil(needed), _FEWEST_STEPS), _MOST_STEPS)


@helper
def uniform(rollout: Rollout) -> float:
    now = rollout.cursor[0]
    now["seed"], u = next_uniform(now["seed"])
    return u


@helper
def sample_action(rollout: Rollout, behaviour: BehaviourPolicy) -> np.int64:
    """The policy's choice in the current state."""
    now = rollout.cursor[0]
    row = now["step"] * behaviour.stride + now["state"]
    return np.int64(behaviour.choices[sample_entry(behaviour.categorical, row, uniform(rollout))])


@helper
def begin_episode(rollout: Rollout) -> bool:
    """Start an episode, and say whether there is anything to do in it."""
    now = rollout.cursor[0]
    state = np.int64(rollout.starts[sample_entry(rollout.start, 0, uniform(rollout))])
    now["state"], now["step"], now["choice"], now["length"] = state, 0, -1, 0
    now["weight"], now["gain"] = 1.0, 0.0
    return bool(rollout.first_choice[state] < rollout.first_choice[state + 1])


@helper
def needs_presampling(rollout: Rollout) -> bool:
    return len(rollout.presampled) > 0 and rollout.presampled[rollout.cursor[0]["choice"]] == 0


@helper
def advance(rollout: Rollout) -> tuple[float, bool, bool]:
    """Takes the cursor's choice, and returns the reward, `terminated` and `truncated`."""
    now, table = rollout.cursor[0], rollout.table
    if len(rollout.presampled):
        rollout.presampled[now["choice"]] -= 1
        at = table.categorical.first[now["choice"]] + rollout.presampled[now["choice"]]
    else:
        at = sample_entry(table.categorical, now["choice"], uniform(rollout))
    now["outcome"] = now["choice"] if len(rollout.presampled) else at
    state, reward, terminated = np.int64(table.successor[at]), table.reward[at], table.ended[at]
    if table.spread.shape[1]:
        # A normal by the Box-Muller transform, and then the uniform terms.
        radius = math.sqrt(-2 * math.log(1 - uniform(rollout)))
        reward += table.spread[at, 0] * radius * math.cos(math.tau * uniform(rollout))
        for column in range(1, table.spread.shape[1]):
            reward += table.spread[at, column] * (uniform(rollout) - 0.5)
    now["state"], now["choice"] = state, -1
    now["step"] += 1
    now["length"] += 1
    now["steps"] += 1
    if now["step"] == rollout.horizon and not terminated:
        reward, terminated = reward + rollout.final[state], True
    terminated = terminated or rollout.first_choice[state] == rollout.first_choice[state + 1]
    now["gain"] += now["weight"] * reward
    now["weight"] *= rollout.discount
    return reward, terminated, now["length"] == rollout.max_steps and not terminated


@helper
def finish_episode(rollout: Rollout) -> None:
    now = rollout.cursor[0]
    now["earned"] += now["gain"]
    now["episodes"] += 1
    now["state"] = -1


class Steps(NamedTuple):
    """A batch of transitions in the order that they happened. Each column is [T]."""

    episode: Array
    step: Array
    state: Array
    choice: Array
    reward: Array
    next_state: Array
    terminated: Array
    truncated: Array
    outcome: Array

    @classmethod
    def blank(cls, size: int) -> "Steps":
        kinds = np.int64, np.int64, np.int64, np.int64, float, np.int64, bool, bool, np.int64
        return cls._make(np.zeros(size, kind) for kind in kinds)


class EpisodeRunner:
    """Iterating yields batches of transitions, and fills `returns`, `lengths` and `terminated`."""

    def __init__(
        self,
        simulator: Simulator,
        behaviour: BehaviourPolicy,
        count: int,
        max_steps: int,
        seed: int,
    ) -> None:
        self._simulator, self._behaviour = simulator, behaviour
        self._generator = np.random.default_rng(seed)
        self._rollout = Rollout.of(simulator, max_steps, self._generator)
        self.returns, self.lengths = np.zeros(count), np.zeros(count, np.int64)
        self.terminated = np.ones(count, bool)

    def __iter__(self) -> Iterator[Steps]:
        rollout, size, count = self._rollout, _FIRST_BATCH, len(self.returns)
        now, totals = rollout.cursor[0], (self.returns, self.lengths, self.terminated)
        while now["episodes"] < count:
            batch, now["rows"] = Steps.blank(size), 0
            while now["rows"] < size and now["episodes"] < count:
                rollout.presample(self._simulator, self._generator)
                _run_episodes(rollout, self._behaviour, batch, *totals)
            yield Steps._make(column[: now["rows"]] for column in batch)
            progress.report("simulating", now["episodes"] / count)
            size = min(2 * size, _LARGEST_BATCH)


@kernel
def _run_episodes(
    rollout: Rollout,
    behaviour: BehaviourPolicy,
    log: Steps,
    returns: Array,
    lengths: Array,
    ends: Array,
) -> None:
    now = rollout.cursor[0]
    while now["rows"] < len(log.state) and now["episodes"] < len(returns):
        if now["state"] < 0 and not begin_episode(rollout):
            finish_episode(rollout)
            continue
        if now["choice"] < 0:
            now["choice"] = sample_action(rollout, behaviour)
        if needs_presampling(rollout):
            return
        row, episode = now["rows"], now["episodes"]
        log.episode[row], log.step[row] = episode, now["step"]
        log.state[row], log.choice[row] = now["state"], now["choice"]
        log.reward[row], terminated, truncated = advance(rollout)
        log.terminated[row], log.truncated[row] = terminated, truncated
        log.next_state[row], log.outcome[row] = now["state"], now["outcome"]
        now["rows"] += 1
        if terminated or truncated:
            returns[episode], lengths[episode] = now["gain"], now["length"]
            ends[episode] = terminated
            finish_episode(rollout)
