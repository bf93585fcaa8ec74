"""Trains an agent on one probe, and judges what it has learned."""

import re
import warnings
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec

from mdpc.base.diagnostics import SpecError, SpecWarning, listing
from mdpc.io.layouts.arrays import Transposed
from mdpc.io.policies import read_policy
from mdpc.model.dynamics import Policy
from mdpc.model.model import Model
from mdpc.native.kernels import Array
from mdpc.simulation.environment import EnvCore
from mdpc.simulation.simulator import Simulator
from mdpc.verification.agents.probes import EndlessEpisode, Probe, ProbeEnv
from mdpc.verification.values.goals import Goal
from mdpc.verification.values.judging_tables import advice, judge_table
from mdpc.verification.values.mistakes import DIVERGED, UNEXPLORED
from mdpc.verification.values.tables import Several
from mdpc.verification.values.training import Training
from mdpc.verification.verdict import Diagnosis, Outcome, Verdict
from mdpc.verification.verify import goal_of, graded, verify

Train = Callable[[Any, float, int], Any]

# An action that was seldom tried may lag as it would at this learning rate.
_SLOWEST_RATE, _NEGLIGIBLE_LAG = 0.04, 0.02


@dataclass(frozen=True)
class Agent:
    """The arguments of `check_agent`."""

    train: Train
    learns: str
    seeds: list[int]
    tolerance: float
    max_regret: float
    learning_rate: float
    of: str
    env_kwargs: dict[str, Any]

    @property
    def observation(self) -> str:
        return str(self.env_kwargs.get("observation", "index"))


class Trial:
    """`cleared` holds the mistakes that earlier probes have ruled out."""

    def __init__(self, agent: Agent, probe: Probe, cleared: Collection[str]) -> None:
        self._agent, self._probe, self._model = agent, probe, probe.model(agent.learns)
        self._envs = [self._environment() for _ in agent.seeds]
        self._training = Training(
            agent.learning_rate,
            tolerance=agent.tolerance,
            time_limit=probe.time_limit,
            cleared=set(cleared) - set(probe.exposes),
        )

    def verdict(self) -> Verdict:
        try:
            outputs = list(map(self._trained, self._envs, self._agent.seeds))
        except EndlessEpisode:
            return Verdict("fail", "the agent never resets after `truncated`")
        with warnings.catch_warnings():
            # A softmax never sums to exactly 1.
            warnings.simplefilter("ignore", SpecWarning)
            return self._judged(outputs)

    def _environment(self) -> ProbeEnv:
        limit = self._probe.time_limit
        options = {"unavailable": "first", **self._agent.env_kwargs, "max_episode_steps": limit}
        render_mode = options.pop("render_mode", None)
        rules = EnvCore(Simulator.of(self._model), **options)
        env = ProbeEnv(rules, render_mode)
        env.spec = EnvSpec("Probe-v0", partial(ProbeEnv, rules), max_episode_steps=limit)
        return env

    def _trained(self, env: ProbeEnv, seed: int) -> Any:
        env.reset(seed=seed)
        env.action_space.seed(seed)
        try:
            output = self._agent.train(env, env.discount, seed)
        except Exception as error:
            error.add_note(f"while training on the probe `{self._probe.name}` with seed {seed}")
            raise
        if output is None:
            raise SpecError("`train` returned None; return what the agent has learned")
        return output

    def _judged(self, outputs: list[Any]) -> Verdict:
        agent, model = self._agent, self._model
        are_pairs = all(isinstance(output, tuple) and len(output) == 2 for output in outputs)
        if agent.learns == "actor-critic" and not are_pairs:
            raise SpecError("an actor-critic's `train` must return the pair (policy, v)")
        actors = [x[0] if are_pairs else x for x in outputs]
        if agent.learns in ("policy", "actor-critic") and any(map(self._has_nan, actors)):
            found = DIVERGED.shown_by("The actor's output holds NaN or infinity.")
            return Verdict("fail", "the actor has diverged", diagnoses=(found,))
        if "policy" in self._probe.serves:
            return _median([self._of_policy(x[0] if are_pairs else x) for x in outputs])
        if agent.learns == "q":
            return self._of_q(outputs)
        if not are_pairs:
            return self._of_values(outputs, Goal("any policy", Policy.uniform(model.graph)))
        goals = [goal_of(model, actor, agent.observation) for actor, _ in outputs]
        return _median(
            [
                self._of_values([critic], goal._replace(name="its own actor"))
                for (_, critic), goal in zip(outputs, goals, strict=True)
            ]
        )

    def _has_nan(self, actor: Any) -> bool:
        try:
            read_policy(self._model, actor, self._agent.observation)
        except SpecError as error:
            return bool(re.search(r"\b(nan|inf)\b", str(error), re.IGNORECASE))
        return False

    def _of_q(self, tables: list[Any]) -> Verdict:
        model, (tries, most) = self._model, _tries(self._model, self._envs)
        lag = np.where((tries > 0) & (tries < most), (1 - _SLOWEST_RATE) ** tries, 0)
        self._training = self._training._replace(shortfall=lag * (lag > _NEGLIGIBLE_LAG))
        try:
            verdict = self._of_values(tables, goal_of(model, self._agent.of))
        except Transposed as error:
            return verify(model, q=error.turned.T, tolerance=self._agent.tolerance)
        untried = np.flatnonzero((tries == 0) & (most > 0))
        if verdict or not len(untried) or DIVERGED.id in [x.id for x in verdict.diagnoses]:
            return verdict
        # A network has no first value to be stuck at, but the environment knows what was tried.
        states = model.states.names(model.graph.owners()[untried])
        pairs = listing(
            f"{model.action(c)} in {s}" for c, s in zip(untried.tolist(), states, strict=True)
        )
        found = Diagnosis(UNEXPLORED.id, f"The agent never tried {pairs}. {UNEXPLORED.fix}")
        return replace(verdict, verdict="fail", diagnoses=(found,), notes=())

    def _of_values(self, tables: list[Any], goal: Goal) -> Verdict:
        agent, runs = self._agent, Several(tables)
        grading = graded(
            self._model, runs, agent.learns == "q", goal, self._training, None, agent.observation
        )
        verdict, findings = judge_table(grading), grading.findings
        if not grading.missed.any() and not findings.diagnoses:
            # The sure entries of a probe tell right from wrong, however noisy the others are.
            summary = f"the largest error is {verdict.max_error:.2g}"
            return Verdict("pass", summary, max_error=verdict.max_error)
        is_early = findings.is_lagging and not findings.diagnoses
        outcome: Outcome = "inconclusive" if is_early else "fail"
        return replace(verdict, verdict=outcome, notes=tuple(advice(grading)))

    def _of_policy(self, policy: Any) -> Verdict:
        verdict = verify(
            self._model,
            policy=policy,
            tolerance=self._agent.max_regret,
            max_episode_steps=self._probe.time_limit,
            observation=self._agent.observation,
            everywhere=True,
        )
        exposed = self._probe.exposes
        found = sorted(
            (x for x in verdict.diagnoses if x.id in exposed), key=lambda x: exposed.index(x.id)
        )
        return replace(verdict, diagnoses=tuple(found), notes=(), max_error=None)


def _tries(model: Model, envs: list[ProbeEnv]) -> tuple[Array, Array]:
    """How often each choice was taken, and its state's favourite action, in the sparest run."""
    counts = np.min([env.taken for env in envs], axis=0)[model.graph.owners()]
    return counts[np.arange(len(counts)), model.action_of_choice], counts.max(axis=1)


def _median(verdicts: list[Verdict]) -> Verdict:
    """It passes if most do."""
    ranked = sorted(
        verdicts, key=lambda x: (not x, bool(x.diagnoses), x.max_error or x.regret or 0)
    )
    middle = ranked[len(ranked) // 2]
    return middle if middle or middle.diagnoses else ranked[-1]
