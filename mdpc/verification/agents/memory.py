"""The verdict on an agent with memory, from playing every history of a few small POMDPs.

A recurrent network learns what it can see before what it must remember, so wrong actions alone
never tell a mistake from too little training. A mistake is named only on evidence that training
would not change: what the memory is a function of, and what one episode passes on to the next.
"""

from collections import deque
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from itertools import islice
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from mdpc.base.diagnostics import SpecError
from mdpc.native.kernels import Array
from mdpc.render.columns import align, counted
from mdpc.simulation.environment import SpecEnv
from mdpc.verification.agents.probes import Probe, ProbeEnv, model_of
from mdpc.verification.agents.trials import Agent, PlainFault, environment_core, train_on
from mdpc.verification.values.symptoms import diverged, undertrained
from mdpc.verification.verdict import Diagnosis, Outcome, Verdict

# All chance is in the start state, and no action changes what is observed. `carry` is judged by
# its training alone, and the others by playing.
MEMORY_PROBES = tuple(Probe(name, ("memory",)) for name in ("recall", "delay", "tally", "carry"))
_RECALL, _DELAY, _TALLY, _CARRY = MEMORY_PROBES
_EPISODES, _LEAK_ENTRIES, _MOST_ENTRIES = 256, 64, 5_000
# In standard deviations. Chance gives this much less than once in a billion times.
_SIGNIFICANT = 7
# A right learner's weights pass a little on from one episode to the next.
_CHANCE = 0.6

_UNUSED = "Pass the memory to the policy, and return the new one. A feed-forward policy has none."
_NOT_RESET = "Start from an empty memory in each episode: {}."
_TOO_OFTEN = "Reset it only when an episode starts, not at each step or between chunks of steps."


class _Forgetting(NamedTuple):
    """A memory that, after step t, depends only on the observations from step `first(t)` on."""

    id: str
    message: str
    first: Callable[[int], int]
    fails: tuple[Probe, ...]


def _reset_every(period: int, *fails: Probe) -> _Forgetting:
    steps = "step" if period == 1 else f"{period} steps"
    message = f"On every probe, the memory starts afresh every {steps}. {_TOO_OFTEN}"
    return _Forgetting("memory-reset-too-often", message, lambda t: t - t % period, fails)


def _window(length: int) -> _Forgetting:
    message = (
        f"On every probe, the memory holds only the last {counted(length, 'observation')}. "
        "The probes need the three before the current one."
    )
    return _Forgetting("memory-too-short", message, lambda t: t + 1 - length, (_DELAY, _TALLY))


_NO_MEMORY = _Forgetting(
    "memory-unused",
    f"On every probe, `act` returns the same memory whatever it has observed. {_UNUSED}",
    lambda t: t + 1,
    (_RECALL, _DELAY, _TALLY),
)
# Each comes before those whose prediction it implies.
_FORGETTINGS = (
    _NO_MEMORY,
    _reset_every(1, _RECALL, _DELAY, _TALLY),
    _window(1),
    _reset_every(2, _DELAY, _TALLY),
    _window(2),
    _reset_every(3, _DELAY, _TALLY),
)


class _Play(NamedTuple):
    """The episodes that one trained agent played, with every history equally often.

    `shown` numbers the observations, and `right` is the probability of that action; both have
    shape (episodes, steps). `memories` has those returned, as `_entries`, in the same layout.
    `regrets` has each history's mean regret at each step, by the names of its observations.
    """

    probe: Probe
    shown: Array
    right: Array
    memories: list[list[tuple[Hashable, ...]]]
    regrets: dict[tuple[str, ...], Array]

    @property
    def regret(self) -> float:
        return float(np.max(list(self.regrets.values())))


class _CarryEnv(ProbeEnv):
    """Unless it is seeded, an episode's hidden side is the cue of the episode before."""

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        if seed is not None or options or self._state < 0:
            return super().reset(seed=seed, options=options)
        hidden = "hidden=left" if "cue=left" in self.state_name else "hidden=right"
        while True:
            result = super().reset()
            if hidden in self.state_name:
                return result


def judge_memory(agent: Agent, probes: Sequence[Probe]) -> Verdict:
    """It passes if most seeds act well after every history, and no episode informs the next."""
    plays, rows, findings = list[_Play](), list[list[str]](), list[tuple[Probe, str]]()
    regrets, leak = list[float](), None
    for probe in probes:
        try:
            if probe == _CARRY:
                summary, found = _train_on_carry(agent)
                leak, is_off = leak or found, found is not None
            else:
                own = [_play(agent, probe, seed) for seed in agent.seeds]
                median = sorted(own, key=lambda play: play.regret)[len(own) // 2]
                summary, is_off = _summary(median), median.regret > agent.max_regret
                if any(_depends_on_previous(play, play.right) for play in own):
                    summary, is_off = "the actions depend on the episode before", True
                    leak = leak or _leak_in_act("actions depend")
                plays += own
                regrets.append(median.regret)
        except PlainFault as fault:
            summary = f"on the probe `{probe.name}`, {fault.verdict.summary}"
            return Verdict("fail", summary, diagnoses=fault.verdict.diagnoses)
        rows.append([probe.name, "off" if is_off else "pass", summary])
        findings += [(probe, summary)] * is_off
    notes = [f"{counted(len(agent.seeds), 'seed')}, max_regret={agent.max_regret:g}"]
    outcome: Outcome = "pass"
    summary, diagnoses = f"the agent passes {counted(len(probes), 'probe')}", list[Diagnosis]()
    if findings:
        probe, summary = findings[0]
        outcome, summary = "fail", f"on the probe `{probe.name}`, {summary}"
        if not (found := leak or _diagnose(plays, agent.max_regret)):
            outcome, found = "inconclusive", undertrained("A right learner may be this far off.")
            notes.append("if more training does not help, check how training handles the memory")
        diagnoses.append(found)
        notes.append(f"the probe is mdpc/verification/agents/probe_specs/{probe.name}.mdp")
    regret = max(regrets, default=None)
    return Verdict(outcome, summary, (*align(rows),), (*diagnoses,), (*notes,), regret=regret)


def _summary(play: _Play) -> str:
    if play.regret < 0.005:
        return "the agent acts well after every history"
    history, regrets = max(play.regrets.items(), key=lambda pair: pair[1].max())
    seen = ", ".join(history[: regrets.argmax() + 1])
    return f"the agent loses {play.regret:.2g} after seeing {seen}"


def _train_on_carry(agent: Agent) -> tuple[str, Diagnosis | None]:
    """Whether, late in training, the agent guessed each hidden side more often than by chance."""
    model = model_of(_CARRY, agent.learns)
    recent = sum(train_on(agent, _CARRY, seed, _CarryEnv)[1][2] for seed in agent.seeds)
    guesses = np.zeros((2, 2))
    for state, counts in enumerate(np.asarray(recent)):
        if "shown=ask" in (name := model.states.name(state)):
            guesses[int("hidden=right" in name)] += counts
    # Both sides must be known: an agent that always seeds `reset` alike meets only one.
    hits, tries = guesses.diagonal(), guesses.sum(axis=1)
    if not (hits - _CHANCE * tries > _SIGNIFICANT * np.sqrt(tries / 8)).all():
        return "in training, no episode informed the next", None
    summary = (
        f"the agent knew the cue of the episode before {hits.sum() / tries.sum():.0%} of the time"
    )
    fix = _NOT_RESET.format("both when collecting steps and when replaying them for an update")
    sign = "In training, the agent acted on what it saw in the episode before."
    return summary, Diagnosis("memory-not-reset", f"{sign} {fix}")


def _leak_in_act(what: str) -> Diagnosis:
    fix = _NOT_RESET.format(
        "keep all state in the memory that `act` returns, and none in the agent"
    )
    return Diagnosis("memory-not-reset", f"The {what} on the episode before. {fix}")


def _play(agent: Agent, probe: Probe, seed: int) -> _Play:
    """Train, and then play whole episodes in a random order, as `act` would meet them in use."""
    act, _ = train_on(agent, probe, seed)
    if not callable(act):
        raise SpecError("with memory=True, `train` must return `act(observation, memory)`")
    core = environment_core(agent, probe)
    env, starts = SpecEnv(core), [core.simulator.name(x) for x in core.simulator.starts]
    order = np.random.default_rng(seed).permutation(_EPISODES) % len(starts)
    histories = [_history(env, start) for start in starts]
    right, memories = np.zeros((_EPISODES, len(histories[0][0]))), []
    for episode, number in enumerate(order):
        observation, memory, kept = env.reset(options={"state": starts[number]})[0], None, []
        for step in range(right.shape[1]):
            try:
                right[episode, step], memory = _read_step(act(observation, memory), env)
            except Exception as error:
                error.add_note(f"while playing the probe `{probe.name}` with seed {seed}")
                raise
            entries = tuple(islice(_entries(memory), _MOST_ENTRIES))
            kept.append(entries if len(entries) < _MOST_ENTRIES else (object(),))
            observation = env.step(0)[0]
        memories.append(kept)
    regrets = {}
    for number, (names, gains) in enumerate(histories):
        regrets[names] = gains.clip(0) - gains * right[order == number].mean(axis=0)
    shown = np.unique([names for names, _ in histories], return_inverse=True)[1]
    return _Play(probe, shown.reshape(len(starts), -1)[order], right, memories, regrets)


def _history(env: SpecEnv, start: str) -> tuple[tuple[str, ...], Array]:
    """The names of the observations from this start, and what `right` pays more than `left`."""
    names, rewards = list[str](), (list[float](), list[float]())
    for action, paid in enumerate(rewards):
        env.reset(options={"state": start})
        names, terminated = [], False
        while not terminated:
            names.append(dict(x.split("=") for x in env.state_name.split(","))["shown"])
            _, reward, terminated, _, _ = env.step(action)
            paid.append(reward)
    return tuple(names), np.subtract(rewards[1], rewards[0])


def _read_step(output: object, env: SpecEnv) -> tuple[float, object]:
    """The probability of the second action, and the memory."""
    if not (isinstance(output, tuple | list) and len(output) == 2):
        raise SpecError("with memory=True, `act` must return the pair (action, memory)")
    action, memory = output
    match tuple(_entries(action)):
        case (str(name),) if name in env.action_names:
            return env.action_names.index(name), memory
        case (int(number) | float(number),) if number in (0, 1):
            return number, memory
        case (int(left) | float(left), int(right) | float(right)):
            if not np.isfinite(left + right):
                sign = "The actor's output holds NaN or infinity."
                raise PlainFault("the actor has diverged", diverged(sign))
            if min(left, right) >= 0 and abs(left + right - 1) < 0.01:
                return right, memory
    raise SpecError(
        f"`act` must give the action 0 or 1, or their two probabilities, not {action!r}"
    )


def _entries(memory: object) -> Iterator[Hashable]:
    """A flat copy of a memory. What cannot be read is unequal to everything."""
    if hasattr(memory, "reshape"):
        memory = memory.reshape(-1)[:_MOST_ENTRIES].tolist()
    elif is_dataclass(memory):
        memory = [getattr(memory, field.name, None) for field in fields(memory)]
    elif isinstance(memory, Mapping):
        memory = list(memory.items())
    if isinstance(memory, list | tuple | deque):
        for part in memory:
            yield from _entries(part)
    else:
        yield memory if memory is None or isinstance(memory, Real | str | bytes) else object()


def _depends_on_previous(play: _Play, outputs: Array) -> bool:
    """Whether some column, given the episode's own history, correlates with a cue of the last one.

    The order of episodes is random, so the outputs of an agent that samples do not.
    """
    histories = np.unique(play.shown, axis=0, return_inverse=True)[1].ravel()
    residuals = np.zeros(outputs.shape)
    for history in range(histories.max() + 1):
        own = outputs[histories == history]
        signs = np.sign(own - np.median(own, axis=0))
        residuals[histories == history] = signs - signs.mean(axis=0)
    cues = np.sign(play.shown - play.shown.mean(axis=0))
    scores = np.abs(cues[:-1].T @ residuals[1:])
    return bool((scores > _SIGNIFICANT * np.linalg.norm(residuals[1:], axis=0)).any())


def _first_memories(play: _Play) -> Array:
    """The last numbers of each episode's first memory, with shape (episodes, entries)."""
    rows = ([x for x in kept[0] if isinstance(x, int | float)] for kept in play.memories)
    return np.array([([0.0] * _LEAK_ENTRIES + row)[-_LEAK_ENTRIES:] for row in rows], float)


def _diagnose(plays: Sequence[_Play], max_regret: float) -> Diagnosis | None:
    """The mistake whose prediction holds on every probe and seed, if there is one."""
    if any(_depends_on_previous(play, _first_memories(play)) for play in plays):
        return _leak_in_act("memory that `act` returns depends")
    if all(x == (None,) for play in plays for kept in play.memories for x in kept):
        return Diagnosis(_NO_MEMORY.id, f"`act` never returns a memory. {_UNUSED}")
    # A memory that is itself learned may be empty only for lack of training. So the agent must at
    # least have learned to name a cue that is in sight.
    in_sight = [x[0] for play in plays if play.probe == _RECALL for x in play.regrets.values()]
    if {play.probe for play in plays} != {_RECALL, _DELAY, _TALLY} or max(in_sight) > max_regret:
        return None
    for mistake in _FORGETTINGS:
        if all(
            _is_function_of(play, play.memories, mistake.first)
            and (play.probe not in mistake.fails or play.regret > max_regret)
            for play in plays
        ):
            return Diagnosis(mistake.id, mistake.message)
    # Ties and ε-greedy choices repeat a few probabilities. Any others are equal by no accident.
    answers = {round(abs(play.right[0, -1] - 0.5), 9) for play in plays} - {0, 0.5}
    if len(answers) == len(plays) and all(
        _is_function_of(play, play.right.tolist(), lambda t: t) for play in plays
    ):
        sign = "On every probe, the probabilities depend on the current observation alone."
        return Diagnosis(_NO_MEMORY.id, f"{sign} {_UNUSED}")
    return None


def _is_function_of(
    play: _Play, outputs: Sequence[Sequence[object]], first: Callable[[int], int]
) -> bool:
    """Whether the output at each step t is decided by the observations from `first(t)` to t."""
    known = dict[Hashable, object]()
    return all(
        known.setdefault((t, *shown[max(first(t), 0) : t + 1]), output) == output
        for shown, episode in zip(play.shown.tolist(), outputs, strict=True)
        for t, output in enumerate(episode)
    )
