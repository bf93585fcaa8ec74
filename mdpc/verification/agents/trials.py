"""Trains an agent on one probe, and compares what it has learned with the answer."""

import os
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from mdpc.base.diagnostics import SpecError, SpecWarning
from mdpc.base.files import temporary_folder
from mdpc.io.layouts.arrays import Transposed
from mdpc.io.policies import read_policy
from mdpc.model.dynamics import Policy
from mdpc.model.model import Model
from mdpc.native.kernels import Array
from mdpc.render.columns import align
from mdpc.simulation.environment import EnvCore
from mdpc.simulation.simulator import Simulator
from mdpc.verification.agents.probes import EndlessEpisode, Probe, ProbeEnv, Recorder, model_of
from mdpc.verification.values.acceptance import accept_table
from mdpc.verification.values.answers import Answer, Goal
from mdpc.verification.values.entries import count_wrong, worst_entries
from mdpc.verification.values.mistakes import TRANSPOSE_FIX
from mdpc.verification.values.noise import Scatter, Training
from mdpc.verification.values.policy_verdict import judge_policy
from mdpc.verification.values.symptoms import diverged, divergence
from mdpc.verification.values.tables import OnePerRun, Spare, Submission, read_runs
from mdpc.verification.values.td_errors import Case, Experience, expected_experiences
from mdpc.verification.verdict import Diagnosis, Verdict

Train = Callable[[Any, float, int], object]

# An action that was seldom tried may lag as it would at this learning rate, and still pass.
_SLOWEST_RATE = 0.04
# No agent's values are taken to be more precise than this.
_PRECISION = 0.01
# An action is trusted to have converged if it has this share of the visits of its state's
# favourite, or this many.
_TRUSTED_SHARE, _TRUSTED_VISITS = 1 / 3, 400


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


class Trial(NamedTuple):
    """The result on one probe, before any diagnosis.

    `runs` has a row for each seed: its table, or its probability for each choice. `visits` has
    shape (seeds, choices). A trial `is_doubtful` if it would fail on one of its seeds alone.
    """

    probe: Probe
    verdict: Verdict
    answer: Answer
    case: Case
    runs: Array
    visits: Array
    is_doubtful: bool


class PlainFault(Exception):
    """The agent did something that needs no diagnosis."""

    def __init__(self, summary: str, *diagnoses: Diagnosis) -> None:
        super().__init__(summary)
        self.verdict = Verdict("fail", summary, (), diagnoses)


def run_trial(agent: Agent, probe: Probe) -> Trial:
    model = model_of(probe, agent.learns)
    outputs, records = zip(*(train_on(agent, probe, seed) for seed in agent.seeds), strict=True)
    counts = np.array(records)[:, :, model.graph.owners(), model.action_of_choice]
    actors = critics = outputs
    if agent.learns == "actor-critic":
        if not all(isinstance(output, tuple) and len(output) == 2 for output in outputs):
            raise SpecError("an actor-critic's `train` must return the pair (policy, v)")
        actors, critics = zip(*outputs, strict=True)
    with warnings.catch_warnings():
        # A softmax never sums to exactly 1.
        warnings.simplefilter("ignore", SpecWarning)
        if agent.learns == "q":
            goal = Goal.of(model, agent.of)
        elif agent.learns == "v":
            goal = Goal("any policy", Policy.uniform(model.graph))
        else:
            policies = [_read_actor(model, actor, agent.observation) for actor in actors]
            if probe.judges_policy:
                return _of_policies(agent, probe, policies, counts)
            grid = np.zeros((model.states.index_count, len(model.actions)))
            cells = model.states.indices[model.graph.owners()], model.action_of_choice
            grid[cells] = np.mean([_probabilities(model, policy) for policy in policies], axis=0)
            goal = Goal("its own actor", read_policy(model, grid))
        return _of_values(agent, probe, goal, OnePerRun(critics), counts)


@cache
def untrained_case(probe: Probe, learns: str, of: str) -> Case:
    """The exact table of a probe, as an ε-greedy learner would meet it."""
    model = model_of(probe, learns)
    goal = Goal(policy=Policy.uniform(model.graph))
    goal = goal if learns in ("v", "actor-critic") else Goal.of(model, of)
    case = _exact_case(Answer(goal.solve(model), goal, learns in ("q", "policy")))
    behaviour = case.update.with_policy(None, 0.3).weights(case.update.action_values(case.exact))
    *_, experience = expected_experiences(case.update, behaviour, probe.time_limit or 10)
    return replace(case, experiences=(experience._replace(recent=experience.visits),))


def _exact_case(answer: Answer) -> Case:
    none = np.zeros(0, np.intp)
    table = Submission(answer.exact[None], answer.exact, answer.judged, Spare(none, none, none), 0)
    return Case.of(answer, table, Training())


def environment_core(agent: Agent, probe: Probe) -> EnvCore:
    options = {"unavailable": "first", **agent.env_kwargs, "max_episode_steps": probe.time_limit}
    options.pop("render_mode", None)
    return EnvCore(Simulator.of(model_of(probe, agent.learns)), **options)


def train_on(
    agent: Agent, probe: Probe, seed: int, kind: type[ProbeEnv] = ProbeEnv
) -> tuple[object, Array]:
    """What `train` returns, and what the environment recorded."""
    model = model_of(probe, agent.learns)
    with temporary_folder() as folder:
        recorder = Recorder(os.path.join(folder, "steps"), (model.state_count, len(model.actions)))
        env = kind(environment_core(agent, probe), recorder, agent.env_kwargs.get("render_mode"))
        env.reset(seed=seed)
        env.action_space.seed(seed)
        try:
            output = agent.train(env, env.discount, seed)
        except EndlessEpisode:
            raise PlainFault("the agent never resets after `truncated`") from None
        except Exception as error:
            error.add_note(f"while training on the probe `{probe.name}` with seed {seed}")
            raise
        if output is None:
            raise SpecError("`train` returned None; return what the agent has learned")
        return output, recorder.read()


def _read_actor(model: Model, actor: object, observation: str) -> Policy:
    try:
        policy = read_policy(model, actor, observation)
    except SpecError as error:
        if not re.search(r"\b(nan|inf)\b", str(error), re.IGNORECASE):
            raise
        sign = "The actor's output holds NaN or infinity."
        raise PlainFault("the actor has diverged", diverged(sign)) from None
    assert isinstance(policy, Policy)
    return policy


def _probabilities(model: Model, policy: Policy) -> Array:
    return np.bincount(policy.choices, policy.weights.rounded.values, model.graph.choice_count)


def _experience(counts: Array) -> Experience:
    """From counts with shape (seeds, 3, choices), as the recorder gives them."""
    visits, truncated, recent = counts.mean(axis=0)
    return Experience(visits, truncated / np.maximum(visits, 1e-9), recent)


def _of_policies(agent: Agent, probe: Probe, policies: list[Policy], counts: Array) -> Trial:
    """It passes if most seeds do."""
    model = model_of(probe, agent.learns)
    verdicts = [judge_policy(model, x, Goal(), agent.max_regret, everywhere=True) for x in policies]
    verdicts.sort(key=lambda verdict: np.inf if verdict.regret is None else verdict.regret)
    verdict = replace(verdicts[len(verdicts) // 2], notes=(), max_error=None)
    answer = Answer(Goal().solve(model), Goal(), per_action=True)
    case = replace(_exact_case(answer), experiences=(_experience(counts),))
    runs = np.array([_probabilities(model, policy) for policy in policies])
    return Trial(probe, verdict, answer, case, runs, counts[:, 0], False)


def _of_values(agent: Agent, probe: Probe, goal: Goal, outputs: OnePerRun, counts: Array) -> Trial:
    """The seeds' tables are averaged, each entry by how often it was visited."""
    model, per_action = model_of(probe, agent.learns), agent.learns == "q"
    try:
        tables, _ = read_runs(model, outputs, per_action, agent.observation)
    except Transposed as error:
        found = Diagnosis("transposed", f"The actions are on the first axis. {TRANSPOSE_FIX}")
        raise PlainFault(error.diagnostics[0].message, found) from None
    answer = Answer(goal.solve(model), goal, per_action)
    update, submission = answer.update, Submission.of(answer, tables)
    runs = np.where(submission.given, submission.runs, np.nan_to_num(submission.runs))
    if runaway := divergence(answer, np.abs(runs).max(axis=0), np.inf):
        raise PlainFault("the values have diverged", runaway)
    visits = counts[:, 0] if per_action else np.array([update.per_state(x) for x in counts[:, 0]])
    # Entries that share a parameter share their visits, and so stay equal in the average.
    shared = (
        np.array([(run[:, None] == run) @ x for run, x in zip(runs, visits, strict=True)]) + 1e-9
    )
    weights = shared / shared.sum(axis=0)
    table, tries = (weights * runs).sum(axis=0), (weights * visits).sum(axis=0)
    submission = submission._replace(runs=runs, mean=table)
    most = update.best(tries)[update.owner] if per_action else tries
    trusted = (tries >= _TRUSTED_SHARE * most) | (tries >= _TRUSTED_VISITS)
    scatter = Scatter.of(update, answer.exact, agent.learning_rate)
    band = scatter.band(1 / (weights**2).sum(axis=0)).widened(agent.tolerance)
    lag = np.where((tries > 0) & ~trusted, (1 - _SLOWEST_RATE) ** tries, 0) * answer.exact
    band = band._replace(below=band.below + lag.clip(0), above=band.above - lag.clip(None, 0))
    wrong = accept_table(answer, table, band, None, is_last=True).wrong
    errors = np.abs(table - answer.exact)
    verdict = Verdict(
        "pass", f"the largest error is {errors.max():.2g}", max_error=float(errors.max())
    )
    if wrong.any():
        evidence = worst_entries(answer, submission, band, wrong)
        residuals = np.abs(update.step(table) - table)
        facts = [
            [title, f"{sizes.max():.3g} at {answer.name(int(sizes.argmax()))}"]
            for title, sizes in [("largest error", errors), ("Bellman residual", residuals)]
        ]
        summary = count_wrong(answer, wrong, "off")
        verdict = replace(
            verdict, verdict="fail", summary=summary, evidence=(*evidence, "", *align(facts))
        )
    case = replace(
        Case.of(answer, submission, Training(agent.learning_rate)),
        trusted=trusted & (tries > 0),
        untouched=tries == 0,
        experiences=(_experience(counts),),
        typical=1.0,
        slack=_PRECISION
        + np.abs(answer.exact - table).max().clip(1) * np.exp(-_SLOWEST_RATE * tries),
    )
    is_off = (np.abs(runs - answer.exact) > agent.tolerance) & (visits >= _TRUSTED_SHARE * most)
    is_sure = update.with_policy(None).target_variance(answer.exact) < 1e-12
    return Trial(probe, verdict, answer, case, runs, counts[:, 0], bool((is_off & is_sure).any()))
