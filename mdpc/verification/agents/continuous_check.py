"""The verdict on an agent with continuous actions.

Each `Learner`, right or mistaken, predicts the actor and the critic in every state of every probe.
Its errors are measured in units of what is allowed. A mistake is named if all its errors are
allowed, also on its follow-up probe, and every rival is `_LEAD` times as far off. Otherwise nothing
rules out too little training, since a network on its way may hold any values. An agent does not
pass while a mistake fits it that much better than a right learner does.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mdpc.base.diagnostics import SpecError
from mdpc.base.files import temporary_folder
from mdpc.native.kernels import Array
from mdpc.render.columns import align, counted
from mdpc.verification.agents.continuous_mistakes import OTHER_WEIGHTS, Learner
from mdpc.verification.agents.continuous_probes import (
    CURVATURE,
    DEVIATION,
    FOLLOW_UPS,
    ContinuousProbe,
    ContinuousProbeEnv,
    numbers,
)
from mdpc.verification.agents.trials import Agent, PlainFault
from mdpc.verification.mistakes import Mistake, known_mistakes
from mdpc.verification.values.symptoms import undertrained
from mdpc.verification.verdict import Verdict

_SAMPLES, _REPLAYED, _FEWEST_VISITS = 600, 150, 100
_LEAD = 2.0
# Two errors differ if they are this share of what is allowed apart.
_DISTINCT = 0.3
# A network's error at one action may be this many times the error allowed in its mean.
_ROUGHNESS = 3.0
# A share of a mistake's effect on a value that may still be on its way.
_UNSETTLED = 0.2
# The deviation of TD3's target noise, in normalised actions, which lowers a right critic's values.
_SMOOTHING = 0.2
# A policy with a smaller deviation than this has collapsed. A tuned α leaves about twice as much.
_COLLAPSED = DEVIATION / 10
# Before the squashing: a deviation that has run away, and the largest action that float32 resolves.
_RUNAWAY, _SATURATED = 2.5, 6.0
_RETURNS = {
    "policy": "a function from an observation to an action",
    "q": "the pair of functions (policy, q), where q takes an observation and an action",
    "actor-critic": "the pair of functions (policy, v)",
}


@dataclass
class _Run:
    """One seed on one probe. Lists are by state, actions are normalised, and values are in units
    of α if there is one."""

    agent: Agent
    probe: ContinuousProbe
    entropy: float
    recorded: list[Array]
    actions: list[Array]
    """Samples of the final policy."""
    critic: Callable[..., object] | None

    def value(self, state: int, *action: Array) -> float:
        assert self.critic is not None
        given = self.critic(self.probe.observation(state), *(x.astype(np.float32) for x in action))
        return float(numbers(given, 1, "a value")[0]) / (self.entropy or 1)

    def reward(self, state: int, actions: Array) -> float:
        return float(self.probe.rewards(state, actions, self.entropy > 0).sum(axis=-1).mean())

    @cached_property
    def values(self) -> list[float]:
        """The critic's V, or the mean of its Q over the policy's actions."""
        if self.agent.learns != "q":
            return [self.value(state) for state in range(len(self.actions))]
        means = []
        for state, actions in enumerate(self.actions):
            distinct, counts = np.unique(self.probe.scaled(actions), axis=0, return_counts=True)
            means.append(float(counts @ [self.value(state, x) for x in distinct] / len(actions)))
        return means

    def regret(self, learner: Learner, state: int, actions: Array) -> float:
        centre = self.probe.states[state].centre
        if not self.entropy:
            return float(CURVATURE * np.square(np.median(actions, axis=0) - centre).sum())
        mean, deviation = _gaussian(actions)
        regret, has_critic = learner.regret(centre, mean, deviation), self.critic is not None
        if not learner.actor_entropy:
            # A collapsed policy stops exploring, so it ends only near the best action.
            return 0.0 if has_critic and not learner.target_entropy else regret / _ROUGHNESS
        # Without the right correction, a policy that saturates is paid for spreading further.
        has_run_away = learner.correction != "once" and deviation.max() > _RUNAWAY
        return 0.0 if has_critic and has_run_away else regret

    def td_error(self, learner: Learner, state: int) -> float:
        """How far the critic is above the range of this learner's mean target."""
        probe, after = self.probe, self.probe.states[state].successor
        targets = [self.reward(state, self.actions[state])]
        if self.agent.learns != "q" and len(self.recorded[state]):
            # V is that of the policy that explored, which need not be the one returned.
            targets.append(self.reward(state, _quarter(self.recorded[state], 3)))
        discount = probe.discount
        weight = learner.target_entropy * (discount if learner.discounts_entropy else 1)
        if after is None:
            successors = probe.starts if learner.sees_reset else (state,)
            discount, weight = (
                discount * (not learner.masks_value),
                weight * (not learner.masks_entropy),
            )
        else:
            successors = (after,)
        later = discount * np.mean([self.values[x] for x in successors])
        if self.entropy:
            policies = (_gaussian(self.actions[x]) for x in successors)
            later += weight * np.mean([learner.entropy(probe, *policy) for policy in policies])
        elif self.agent.learns == "q":
            targets.append(targets[0] - discount * CURVATURE * len(probe.low) * _SMOOTHING**2)
        own = self.values[state] - later
        return float(own - np.clip(own, min(targets), max(targets)))

    def shape_error(self, learner: Learner, state: int) -> float:
        """The mean distance of Q from the reward, up to a constant, on the recorded actions."""
        taken = self.recorded[state]
        if not len(taken):
            return 0.0
        rewards = self.probe.rewards(state, taken, self.entropy > 0)
        stored = self.probe.scaled(taken)
        if learner.stored is not None:
            stored = learner.stored(self.probe, stored)
            # Actions that are stored as one share their mean reward.
            for column, shares in zip(stored.T, rewards.T, strict=True):
                _, group, counts = np.unique(column, return_inverse=True, return_counts=True)
                shares[:] = (np.bincount(group, shares) / counts)[group]
        rows = np.unique(np.linspace(len(taken) // 2, len(taken) - 1, _REPLAYED).astype(int))
        errors = [self.value(state, x) for x in stored[rows]] - rewards[rows].sum(axis=1)
        return float(np.abs(errors - np.median(errors)).mean())


def _gaussian(actions: Array) -> tuple[Array, Array]:
    """The mean and deviation before the squashing, in each dimension."""
    mean, deviation = np.transpose([_fit_gaussian(column) for column in actions.T])
    return mean, deviation.clip(1e-9)


def _fit_gaussian(actions: Array) -> tuple[float, float]:
    """Saturated actions tell only their rank, so the rest are regressed on normal scores."""
    from scipy.special import ndtri

    u = np.arctanh(np.sort(actions).clip(-1 + 1e-7, 1 - 1e-7))
    is_known = np.abs(u) < _SATURATED
    if is_known.all() or is_known.mean() < 0.1:
        return float(u.mean()), float(u.std())
    scores = ndtri((np.arange(len(u)) + 0.5) / len(u))
    deviation, mean = np.polyfit(scores[is_known], u[is_known], 1)
    return float(mean), float(deviation)


def _quarter(actions: Array, number: int) -> Array:
    return np.array_split(actions[::-1], 4)[3 - number][::-1]


def _spread(actions: Array) -> float:
    """A deviation from successive actions, so that a drifting mean adds little to it."""
    return float(np.median(np.abs(np.diff(actions, axis=0))))


def _train(agent: Agent, probe: ContinuousProbe, entropy: float, seed: int) -> _Run:
    with temporary_folder() as folder:
        env = ContinuousProbeEnv(probe, entropy, Path(folder, "steps"))
        env.reset(seed=seed)
        env.action_space.seed(seed)
        try:
            output = agent.train(env, probe.discount, seed)
        except Exception as error:
            error.add_note(f"while training on the probe `{probe.name}` with seed {seed}")
            raise
        recorded = env.recorded()
    parts = output if isinstance(output, tuple | list) else (output,)
    if len(parts) != 1 + (agent.learns != "policy") or not all(map(callable, parts)):
        raise SpecError(
            f'with continuous actions and learns="{agent.learns}", `train` must return '
            f"{_RETURNS[agent.learns]}"
        )
    actions = []
    for state, taken in enumerate(recorded):
        drawn = [probe.read_action(parts[0](probe.observation(state))) for _ in range(_SAMPLES)]
        actions.append(probe.normalised(np.array(drawn)))
        is_fixed = not np.ptp(drawn, axis=0).any()
        if entropy and is_fixed and len(taken) > 8 and _spread(_quarter(taken, 3)) > _COLLAPSED:
            raise SpecError("with `entropy`, the policy must sample its action, as in training")
    return _Run(agent, probe, entropy, recorded, actions, parts[1] if parts[1:] else None)


class _Fit(NamedTuple):
    """A learner's errors, by state of every probe. `excess` has them all, in units of what is
    allowed."""

    regrets: Array
    td_errors: Array
    shape_errors: Array
    excess: Array

    @property
    def distance(self) -> float:
        """Of the actor and the mean values, which are what learners differ in."""
        return float(np.linalg.norm(self.excess[:2]))

    @property
    def holds(self) -> bool:
        return bool(self.excess[:2].max() <= 1 and self.excess[2].max() <= _LEAD)

    def rules_out(self, rival: "_Fit") -> bool:
        """Whether the rival is refuted somewhere, or is much further off where the two differ."""
        own, other = self.excess[:2], rival.excess[:2]
        differ = np.abs(own - other) > _DISTINCT
        leads = np.linalg.norm(other[differ]) > _LEAD * np.linalg.norm(own[differ])
        return bool(other.max() > _LEAD or leads)


class _Suspect(NamedTuple):
    mistake: Mistake[Learner]
    is_proved: bool
    """Whether it has no rival, be that another mistake, another α or an actor on its way."""


class _Evidence:
    """The runs of every probe. Each figure is the median over the seeds."""

    def __init__(self, agent: Agent, runs: Sequence[Sequence[_Run]]) -> None:
        self.agent, self.entropy = agent, runs[0][0].entropy
        self.states = [(own, state) for own in runs for state in range(len(own[0].actions))]
        self._shape_errors: dict[object, Array] = {}
        self.right = self.fit(Learner())

    def each(self, measure: Callable[[_Run, int], float]) -> Array:
        return np.array([np.median([measure(run, x) for run in runs]) for runs, x in self.states])

    def fit(self, learner: Learner) -> _Fit:
        agent = self.agent
        regrets = td_errors = shape_errors = np.zeros(len(self.states))
        allowed = np.full(len(self.states), agent.tolerance + 1e-9)
        unsettled = 0.0
        # An actor that follows a critic of the wrong actions may end up anywhere.
        if learner.stored is None:
            regrets = self.each(lambda run, x: run.regret(learner, x, run.actions[x]))
        if learner.stored is None and agent.learns != "policy":
            td_errors = self.each(lambda run, x: run.td_error(learner, x))
            right = self.each(lambda run, x: run.td_error(Learner(), x))
            unsettled = _UNSETTLED * float(np.abs(td_errors - right).max())
            allowed += min(unsettled, _UNSETTLED)
        if agent.learns == "q":
            if learner.stored not in self._shape_errors:
                errors = self.each(lambda run, x: run.shape_error(learner, x))
                self._shape_errors[learner.stored] = errors
            shape_errors = self._shape_errors[learner.stored]
            # A critic's mean is no more precise than its fit to the rewards.
            allowed += shape_errors.clip(0, 2 * agent.tolerance)
        excess = [
            np.sqrt(regrets / (agent.max_regret + 1e-9)),
            np.abs(td_errors) / allowed,
            shape_errors / (_ROUGHNESS * agent.tolerance + unsettled + 1e-9),
        ]
        return _Fit(regrets, td_errors, shape_errors, np.array(excess))

    def suspect(self) -> _Suspect | None:
        """The mistake that fits best, if its prediction holds in every state and rules out a right
        learner that has finished."""
        # On the bandit alone, many bugs look alike.
        if len(self.states) == 1 or self.right.excess.max() <= 2 * _DISTINCT:
            return None
        if self.each(lambda run, x: len(run.recorded[x])).min() < _FEWEST_VISITS:
            return None
        known = [x for x in known_mistakes(Learner) if self._can_show(x.effect)]
        fits = [(x, self.fit(x.effect)) for x in known if x.effect.stored is None]
        holding = [(x, fit) for x, fit in fits if fit.holds]
        if not holding:
            found = self._storage_mistake([x for x in known if x.effect.stored is not None])
            return None if found is None else _Suspect(found, is_proved=True)
        best, fit = min(holding, key=lambda pair: pair[1].distance)
        if not fit.rules_out(self.right):
            return None
        rivals = [self.fit(x) for x in OTHER_WEIGHTS if self.entropy]
        rivals += [other for x, other in holding if x.id != best.id]
        return _Suspect(best, all(map(fit.rules_out, rivals)) and self._has_settled(best.effect))

    def _can_show(self, learner: Learner) -> bool:
        if learner.stored is not None:
            return self.agent.learns == "q"
        has_right_target = learner.target_entropy == 1 and learner.discounts_entropy
        if self.agent.learns == "policy" and not has_right_target:
            return False
        if not learner.actor_entropy and self.entropy:
            return bool(self.each(lambda run, x: _spread(run.actions[x])).max() < _COLLAPSED)
        return bool(self.entropy or not learner.masks_value)

    def _storage_mistake(self, known: Sequence[Mistake[Learner]]) -> Mistake[Learner] | None:
        """A critic that is far from the reward, but has learned it under other actions."""
        if self.right.excess[2].max() <= 1:
            return None
        errors = [self.fit(x.effect).excess[2] for x in known]
        holding = [
            mistake
            for mistake, own in zip(known, errors, strict=True)
            if own.max() <= 1 and _LEAD**2 * own.sum() < self.right.excess[2].sum()
        ]
        return holding[0] if len({x.id for x in holding}) == 1 else None

    def _has_settled(self, learner: Learner) -> bool:
        """Whether the record rules out a right actor that is only passing through this policy."""
        if self.right.excess[1].max() > _LEAD:
            return True
        if not learner.actor_entropy:
            # A right policy that is too narrow grows wider.
            before = self.each(lambda run, x: _spread(_quarter(run.recorded[x], 2)))
            return bool(self.each(lambda run, x: _spread(run.actions[x])).sum() <= before.sum())
        regrets = self.each(lambda run, x: run.regret(learner, x, _quarter(run.recorded[x], 2)))
        return bool(regrets.max() <= self.agent.max_regret)

    def rows(self) -> tuple[str, ...]:
        shown = {"policy": 1, "actor-critic": 2, "q": 3}[self.agent.learns]
        titles = ["regret", "mean TD error", "error of Q's shape"][:shown]
        rows = [["probe", "state", "", *titles]]
        for number, ((run, *_), state) in enumerate(self.states):
            outcome = "pass" if self.right.excess[:, number].max() <= 1 else "off"
            figures = [f"{errors[number]:.3f}" for errors in self.right[:shown]]
            rows.append([run.probe.name, run.probe.states[state].name, outcome, *figures])
        return tuple(align(rows))


def judge_continuous_agent(
    agent: Agent, probes: Sequence[ContinuousProbe], entropy: float, allowed: Collection[str]
) -> Verdict:
    def trained(probe: ContinuousProbe) -> list[_Run]:
        return [_train(agent, probe, entropy, seed) for seed in agent.seeds]

    try:
        evidence = _Evidence(agent, runs := [trained(probe) for probe in probes])
        suspect = evidence.suspect()
        if suspect is not None and (name := suspect.mistake.id) in FOLLOW_UPS:
            wider = _Evidence(agent, [*runs, trained(FOLLOW_UPS[name])])
            if (again := wider.suspect()) is not None and again.mistake.id == name:
                evidence, suspect = wider, again
            else:
                suspect = suspect._replace(is_proved=False)
    except PlainFault as fault:
        return fault.verdict
    mistake = suspect.mistake if suspect is not None and suspect.is_proved else None
    right = evidence.right
    settings = f"tolerance={agent.tolerance:g}, max_regret={agent.max_regret:g}"
    units = f", in units of entropy={entropy:g}" * (entropy > 0)
    verdict = Verdict(
        "pass",
        f"the agent passes {counted(len(probes), 'probe')}",
        evidence.rows(),
        notes=(f"{counted(len(agent.seeds), 'seed')}, {settings}{units}",),
        max_error=None if agent.learns == "policy" else float(np.abs(right.td_errors).max()),
        regret=float(right.regrets.max()),
    )
    if mistake is not None and mistake.id in allowed:
        return replace(verdict, notes=(*verdict.notes, f"{mistake.id} is allowed"))
    if mistake is not None:
        summary = "on every probe, the agent has learned what a known mistake predicts"
        return replace(verdict, verdict="fail", summary=summary, diagnoses=(mistake.diagnosis(),))
    if right.excess.max() <= 1 and (suspect is None or suspect.mistake.id in allowed):
        return verdict
    part, number = np.unravel_index(right.excess.argmax(), right.excess.shape)
    run = evidence.states[number][0][0]
    steps = sum(map(len, run.recorded))
    hint = "if more training leaves these figures as they are, it is a bug with no name here"
    summary = f"on the probe `{run.probe.name}`, the {'critic' if part else 'actor'} is off"
    if right.excess.max() <= 1:
        summary = "no figure is far off, but a mistaken learner fits them better than a right one"
    return replace(
        verdict,
        verdict="inconclusive",
        summary=summary,
        diagnoses=(undertrained(f"A right learner may be this far off after {steps:,} steps."),),
        notes=(hint, *verdict.notes),
    )
