"""A simulator as kernels see it, for loops that take one step after another.

A law with no table cannot be sampled inside a kernel. Each choice then has a stock of outcomes
drawn beforehand, and the kernel returns for more when one runs out.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from mdpc.base import progress
from mdpc.base.arguments import whole
from mdpc.model.dynamics import Policy
from mdpc.model.graph import INDEX, offsets
from mdpc.native.kernels import Array, helper, kernel, next_uniform
from mdpc.simulation.simulator import Categorical, OutcomeTable, Simulator, pick

# Where a run stands. `choice` is the next one to take, or -1 if that is still to be decided;
# `state` is -1 between episodes. `gain` is this episode's return, and `earned` sums the others.
_WHOLE = "state", "step", "choice", "length", "steps", "episodes", "rows"
_CURSOR = np.dtype(
    [("seed", np.uint64)]
    + [(name, np.int64) for name in _WHOLE]
    + [(name, float) for name in ("weight", "gain", "earned")]
)
_STOCKED_OUTCOMES, _LEAST_STOCK, _MOST_STOCK = 2**20, 2, 256
_NEGLIGIBLE_WEIGHT, _FEWEST_STEPS, _MOST_STEPS = 1e-6, 100, 10_000
# Pieces start small, since the kernel is interpreted until that stops paying.
_FIRST_PIECE, _LARGEST_PIECE = 1024, 2**18


class Rollout(NamedTuple):
    """`stock` says how many outcomes each choice has left, and is empty if `table` is the law."""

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
            each = min(max(_STOCKED_OUTCOMES // len(presampled), _LEAST_STOCK), _MOST_STOCK)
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
        """Draw more outcomes for the next choice, if it needs them."""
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
    """A policy to sample. The row for a state at a step is `step * stride + state`."""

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


def step_limit(simulator: Simulator, given: int | None) -> int:
    """By default the horizon, or else until the discount leaves a millionth, within reason."""
    horizon, discount = simulator.horizon, simulator.discount
    if given is not None:
        given = whole("max_steps", given, most="EPISODE_STEPS")
        return min(given, horizon or given)
    if horizon is not None or discount == 1:
        return horizon or _MOST_STEPS
    needed = math.log(_NEGLIGIBLE_WEIGHT) / math.log(discount) if discount else 0
    return min(max(math.ceil(needed), _FEWEST_STEPS), _MOST_STEPS)


@helper
def uniform(rollout: Rollout) -> Any:
    now = rollout.cursor[0]
    now["seed"], level = next_uniform(now["seed"])
    return level


@helper
def sample_action(rollout: Rollout, behaviour: BehaviourPolicy) -> Any:
    """The policy's choice in the current state."""
    now = rollout.cursor[0]
    row = now["step"] * behaviour.stride + now["state"]
    return np.int64(behaviour.choices[pick(behaviour.categorical, row, uniform(rollout))])


@helper
def begin_episode(rollout: Rollout) -> bool:
    """Start an episode, and say whether there is anything to do in it."""
    now = rollout.cursor[0]
    state = np.int64(rollout.starts[pick(rollout.start, 0, uniform(rollout))])
    now["state"], now["step"], now["choice"], now["length"] = state, 0, -1, 0
    now["weight"], now["gain"] = 1.0, 0.0
    return bool(rollout.first_choice[state] < rollout.first_choice[state + 1])


@helper
def needs_presampling(rollout: Rollout) -> bool:
    return len(rollout.presampled) > 0 and rollout.presampled[rollout.cursor[0]["choice"]] == 0


@helper
def advance(rollout: Rollout) -> tuple[Any, Any, Any]:
    """Take the cursor's choice. Gives the reward, and whether it terminated and truncated."""
    now, table = rollout.cursor[0], rollout.table
    if len(rollout.presampled):
        rollout.presampled[now["choice"]] -= 1
        at = table.categorical.first[now["choice"]] + rollout.presampled[now["choice"]]
    else:
        at = pick(table.categorical, now["choice"], uniform(rollout))
    state, reward, terminated = np.int64(table.successor[at]), table.reward[at], table.ended[at]
    if table.spread.shape[1]:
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
    """Transitions in the order that they happened. States are successors, as in the law."""

    episode: Array
    step: Array
    state: Array
    choice: Array
    reward: Array
    next_state: Array
    terminated: Array
    truncated: Array

    @classmethod
    def blank(cls, size: int) -> "Steps":
        kinds = np.int64, np.int64, np.int64, np.int64, float, np.int64, bool, bool
        return cls._make(np.zeros(size, kind) for kind in kinds)


class EpisodeRunner:
    """Iterating runs them in pieces, and fills in `returns`, `lengths` and `terminated`."""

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
        rollout, size, count = self._rollout, _FIRST_PIECE, len(self.returns)
        now, totals = rollout.cursor[0], (self.returns, self.lengths, self.terminated)
        while now["episodes"] < count:
            piece, now["rows"] = Steps.blank(size), 0
            while now["rows"] < size and now["episodes"] < count:
                rollout.presample(self._simulator, self._generator)
                _play(rollout, self._behaviour, piece, *totals)
            yield Steps._make(column[: now["rows"]] for column in piece)
            progress.report("simulating", now["episodes"] / count)
            size = min(2 * size, _LARGEST_PIECE)


@kernel
def _play(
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
        log.next_state[row] = now["state"]
        now["rows"] += 1
        if terminated or truncated:
            returns[episode], lengths[episode] = now["gain"], now["length"]
            ends[episode] = terminated
            finish_episode(rollout)
