"""Judges the advantages that a user's rollout code computes, against the steps that it took.

The code plays environments that record every step. Its advantages are matched to those steps, and
each environment's steps are then judged as one batch of `check_gae`.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, chain, pairwise, product
from typing import Any, NamedTuple, Self

import gymnasium
import numpy as np

from mdpc.native.kernels import Array
from mdpc.verification.batches import as_array
from mdpc.verification.updates.check import Trial, UpdateCheck, judge_results
from mdpc.verification.updates.mistakes import standardized
from mdpc.verification.updates.rollouts import Rollout
from mdpc.verification.updates.rules import GAE
from mdpc.verification.verdict import Diagnosis, Verdict

FILLER = "autoreset-filler"

_FEATURES, _ENDING_RATE, _LONGEST_EPISODE = 4, 0.2, 12
_SHORTEST_INFERRED_ROLLOUT = 4
# γ, λ, and the flags (terminated, truncated) of each environment's last step.
_RUNS = (
    (0.9, 0.8, None),
    (0.5, 0.75, (False, False)),
    (0.99, 0.95, (True, False)),
    (0.8, 0.6, (False, True)),
    (0.7, 0.9, (True, True)),
)
_FILLER = Diagnosis(
    FILLER,
    "There are advantages for the reset steps of a next-step vector environment, which are not "
    "transitions. Leave out the step that follows `terminated or truncated`. If your losses "
    "already mask it, return 0 or NaN there.",
)


Critic = Callable[[Any], Any]
Collector = Callable[[Callable[[], gymnasium.Env[Array, np.int64]], Critic, float, float], object]


def critic(observation: Any) -> Any:
    """The value of an observation or a batch of them, as an array or a tensor: its first entry."""
    entries = np.asarray(observation) if isinstance(observation, list | tuple) else observation
    return entries[..., 0] * 1.0


class _Event(NamedTuple):
    """One step of an environment or, with `is_reset`, the reset that follows an episode's end."""

    env: int
    is_reset: bool
    reward: float = 0
    terminated: bool = False
    truncated: bool = False
    value: float = 0
    next_value: float = 0
    after_reset: float | None = None


class _Recorder:
    """The events of all environments of one run, in the order in which they happened.

    `last_flags` gives the flags of a step, by the environment's number and the step's.
    """

    def __init__(self, seed: Sequence[int], last_flags: dict[tuple[int, int], tuple[bool, bool]]):
        self.random, self.last_flags = np.random.default_rng(seed), last_flags
        self.events: list[_Event] = []
        self.envs: list[_RecordingEnv] = []

    def __deepcopy__(self, memo: object) -> Self:
        return self


class _RecordingEnv(gymnasium.Env[Array, np.int64]):
    """Short episodes of random observations and rewards, all exact in float32."""

    def __init__(self, recorder: _Recorder) -> None:
        self.observation_space = gymnasium.spaces.Box(-10, 10, (_FEATURES,), np.float32)
        self.action_space = gymnasium.spaces.Discrete(2)
        self._recorder, self._value, self._has_ended = recorder, 0.0, False
        self.steps = self._episode_steps = self._last_event = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        observation, events = self._observe(), self._recorder.events
        if self._episode_steps:
            # Code with a time limit of its own abandons an episode, which is a truncation.
            last = events[self._last_event]
            truncated = last.truncated or not self._has_ended
            events[self._last_event] = last._replace(truncated=truncated, after_reset=self._value)
            events.append(_Event(self._number(), is_reset=True))
        self._has_ended, self._episode_steps = False, 0
        return observation, {}

    def step(self, action: np.int64) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        if self._has_ended:
            raise gymnasium.error.ResetNeeded("step() was called after the episode had ended")
        recorder, value = self._recorder, self._value
        self.steps, self._episode_steps = self.steps + 1, self._episode_steps + 1
        ends, kind = recorder.random.random(2).tolist()
        is_over = ends < _ENDING_RATE or self._episode_steps >= _LONGEST_EPISODE
        drawn = is_over and kind < 0.55, is_over and kind > 0.45
        terminated, truncated = recorder.last_flags.get((self._number(), self.steps), drawn)
        reward, observation = float(recorder.random.integers(-40, 41)) / 4, self._observe()
        recorder.events.append(
            _Event(self._number(), False, reward, terminated, truncated, value, self._value)
        )
        self._has_ended, self._last_event = terminated or truncated, len(recorder.events) - 1
        return observation, reward, terminated, truncated, {}

    def _observe(self) -> Array:
        observation = self._recorder.random.integers(-640, 641, _FEATURES) / 64
        self._value = float(critic(observation))
        return np.asarray(observation, np.float32)

    def _number(self) -> int:
        """Environments are numbered when first used, so that copies count and spare ones do not."""
        if self not in self._recorder.envs:
            self._recorder.envs.append(self)
        return self._recorder.envs.index(self)


class _Run(NamedTuple):
    """`results` has a row of advantages and perhaps one of targets, both flattened. `sizes` are
    those of the parts in which the advantages came."""

    name: str
    gamma: float
    lam: float
    events: list[_Event]
    results: Array
    sizes: list[int]


class _Alignment(NamedTuple):
    """One way to match a run's flattened results to its events.

    The results may include rows for resets, and go by time or by environment. They are one
    rollout, or one for each returned part, or rollouts of `period` steps in each environment.
    """

    has_resets: bool
    by_env: bool
    in_parts: bool
    period: int = 0

    def events(self, run: _Run) -> list[_Event]:
        events = [event for event in run.events if self.has_resets or not event.is_reset]
        return sorted(events, key=lambda event: event.env) if self.by_env else events

    def streams(self, run: _Run) -> Iterator[tuple[list[_Event], Array]]:
        """Each environment's steps in each rollout, and the results for them."""
        events = self.events(run)
        envs, is_reset = np.array([event[:2] for event in events]).T
        edges = [0, *accumulate(run.sizes)] if self.in_parts else [0, len(events)]
        for (first, end), env in product(pairwise(edges), np.unique(envs)):
            own = first + np.flatnonzero(envs[first:end] == env)
            for start in range(0, len(own), self.period or len(events)):
                rows = own[start : start + (self.period or len(own))]
                rows = rows[is_reset[rows] == 0]
                if len(rows):
                    yield [events[row] for row in rows], run.results[:, rows]


def _rollout(run: _Run, steps: Sequence[_Event]) -> Rollout:
    columns = np.array([step[2:7] for step in steps], float).T
    rewards, terminated, truncated, values, next_values = columns
    settings = f"{run.name}, environment {steps[0].env}", run.gamma, run.lam, 1, 1
    rollout = Rollout(*settings, rewards, terminated > 0, truncated > 0, values, next_values)
    return rollout._replace(value_after_reset=steps[-1].after_reset)


def judge_collector(
    function: Collector, check: UpdateCheck, gamma: float | None, lam: float | None, seed: int
) -> Verdict:
    """Runs the collector a few times, with each kind of last step, and judges its advantages."""
    runs: list[_Run] = []
    steps: list[int] = []
    for number, (own_gamma, own_lam, flags) in enumerate(_RUNS):
        recorder = _Recorder([seed, number], {at: flags for at in enumerate(steps) if flags})
        rates = own_gamma if gamma is None else gamma, own_lam if lam is None else lam
        runs.append(_run(function, recorder, f"run {number + 1}", *rates))
        steps = [env.steps for env in recorder.envs]
    alignments = [
        alignment
        for alignment in (_Alignment(*choices) for choices in product((False, True), repeat=3))
        if all(0 < len(alignment.events(run)) == run.results.shape[1] for run in runs)
    ]
    if not alignments:
        return _unmatched(runs)
    alignments = [x for x in alignments if not x.in_parts or _are_rollouts(runs[0], len(steps))]
    best = min(alignments, key=lambda alignment: _misses(alignment, runs, check))
    if _misses(best, runs, check):
        rows = runs[0].results.shape[1] // len(steps)
        periods = [n for n in range(_SHORTEST_INFERRED_ROLLOUT, rows) if rows % n == 0]
        joined = (x._replace(period=n) for x in alignments if not x.in_parts for n in periods)
        best = next((x for x in joined if not _misses(x, runs, check)), best)
    return _verdict(best, runs, check)


def _run(function: Collector, recorder: _Recorder, name: str, gamma: float, lam: float) -> _Run:
    result = function(lambda: _RecordingEnv(recorder), critic, gamma, lam)
    outputs = result if isinstance(result, tuple) and len(result) == 2 else (result,)
    parts = [
        [as_array(part).ravel() for part in (x if isinstance(x, list) and x else [x])]
        for x in outputs
    ]
    flat = [np.concatenate(output) for output in parts]
    if len(flat[0]) != len(flat[-1]):
        raise TypeError("the advantages and the critic's targets must have the same size")
    return _Run(name, gamma, lam, recorder.events, np.array(flat), [len(x) for x in parts[0]])


def _are_rollouts(run: _Run, env_count: int) -> bool:
    """A list with an item for each time step is one rollout, and not many of one step."""
    return max(run.sizes) > env_count


def _misses(alignment: _Alignment, runs: Sequence[_Run], check: UpdateCheck) -> int:
    batches = (batch for run in runs for batch in _batches(alignment, run))
    trials = (Trial(GAE.read(rollout), x[0], check.tolerance) for rollout, x in batches)
    return sum(int(trial.misses(GAE.answer(trial.inputs)).sum()) for trial in trials)


def _unmatched(runs: Sequence[_Run]) -> Verdict:
    counts = [(run.results.shape[1], sum(not x.is_reset for x in run.events)) for run in runs]
    returned, taken = next((pair for pair in counts if pair[0] != pair[1]), counts[0])
    hint = "return an advantage for every step, as one array or as a list with one for each rollout"
    if not taken:
        hint = "environments in other processes are not recorded; use a synchronous vector of them"
    summary = f"the collector returned {returned:,} advantages, but took {taken:,} steps"
    return Verdict("inconclusive", summary, notes=(hint,))


def _verdict(alignment: _Alignment, runs: Sequence[_Run], check: UpdateCheck) -> Verdict:
    batches = [batch for run in runs for batch in _batches(alignment, run)]
    rollouts, results = zip(*batches, strict=True)
    verdict = judge_results([list(x) for x in results], [GAE], check._replace(rollouts=rollouts))
    resets = [run.results[0, [x.is_reset for x in alignment.events(run)]] for run in runs]
    count = np.count_nonzero(np.nan_to_num(np.concatenate(resets)))
    if not count or FILLER in check.allowed:
        return verdict
    summary = f"{count:,} advantages belong to resets; {verdict.summary}"
    return replace(
        verdict, verdict="fail", summary=summary, diagnoses=(_FILLER, *verdict.diagnoses)
    )


def _batches(alignment: _Alignment, run: _Run) -> list[tuple[Rollout, Array]]:
    """The batches of a run. Normalized advantages make one, since only their union shows that."""
    streams = list(alignment.streams(run))
    results = np.hstack([x for _, x in streams])
    if any(np.allclose(standardized(results[0], n), results[0], atol=1e-4) for n in (0, 1)):
        cut = ([*steps[:-1], steps[-1]._replace(truncated=True)] for steps, _ in streams)
        streams = [(list(chain.from_iterable(cut)), results)]
    return [(_rollout(run, steps), x) for steps, x in streams]
