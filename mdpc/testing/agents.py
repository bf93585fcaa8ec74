"""Check a whole agent, by training it on probe specs whose answers are known."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

from mdpc.base.arguments import between, one_of, whole
from mdpc.base.diagnostics import SpecError
from mdpc.render.columns import align, counted
from mdpc.testing.failures import require_pass
from mdpc.verification.agents.probes import PROBES, Probe
from mdpc.verification.agents.probing import Agent, Train, Trial
from mdpc.verification.values.mistakes import MISTAKES
from mdpc.verification.verdict import Verdict

__tracebackhide__ = True

_KINDS = ("q", "v", "policy", "actor-critic")
_ENV_OPTIONS = ("observation", "unavailable", "max_episode_steps", "render_mode")
_MOST_SEEDS = 1_000


def check_agent(
    train: Train,
    learns: str = "q",
    *,
    seeds: int | Iterable[int] = 3,
    tolerance: float = 0.08,
    max_regret: float = 0.2,
    learning_rate: float = 0.25,
    of: str = "optimal",
    allow: Iterable[str] = (),
    probes: Iterable[str] | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
) -> Verdict:
    """`train(env, discount, seed)` returns a table, or a function of one observation.

    That gives Q ("q"), V under any policy ("v"), or an action or probabilities ("policy"). An
    "actor-critic" returns `(policy, v)`, and its critic is judged against its own actor.

    The mean of the seeds' values must be within `tolerance`, plus the noise of `learning_rate`
    where targets are random. Most seeds' policies must lose at most `max_regret` in every state.
    `of` is "epsilon-greedy=E" for SARSA. `allow` lists deviations that you make on purpose,
    `probes` picks some by name, and `env_kwargs` go to `mdpc.make_env`.
    """
    allowed = {one_of("an allowed mistake", x, [m.id for m in MISTAKES]) for x in _names(allow)}
    for option in env_kwargs or {}:
        one_of("an option in env_kwargs", option, _ENV_OPTIONS)
    if of != "optimal" and learns != "q":
        raise SpecError('`of` is for learns="q"; any policy\'s V passes, and so does a critic')
    agent = Agent(
        train,
        one_of("learns", learns, _KINDS),
        _seeds(seeds),
        between("tolerance", tolerance, 0, 1e6),
        between("max_regret", max_regret, 0, 1e6),
        between("learning_rate", learning_rate, 1e-12, 1),
        of,
        dict(env_kwargs or {}),
    )
    suite = [probe for probe in PROBES if learns in probe.serves]
    if probes is not None:
        names = {one_of("a probe", name, [x.name for x in suite]) for name in _names(probes)}
        if not (suite := [probe for probe in suite if probe.name in names]):
            raise SpecError("there are no probes to run")
    return require_pass(_overall(agent, _results(agent, suite, allowed)))


def _results(agent: Agent, suite: list[Probe], allowed: set[str]) -> dict[str, Verdict]:
    """Stops at the first mistake that it can name, since that would spoil the later probes."""
    results: dict[str, Verdict] = {}
    cleared: set[str] = set()
    for probe in suite:
        verdict = Trial(agent, probe, cleared).verdict()
        if verdict.passed:
            cleared.update(probe.exposes)
        elif verdict.diagnoses and verdict.diagnoses[0].id in allowed:
            verdict = Verdict("pass", f"{verdict.diagnoses[0].id} is allowed")
        results[probe.name] = verdict
        if verdict.diagnoses:
            break
    return results


def _overall(agent: Agent, results: dict[str, Verdict]) -> Verdict:
    rows = align([[name, each.verdict, each.summary] for name, each in results.items()])
    settings = (
        f"{counted(len(agent.seeds), 'seed')}, tolerance={agent.tolerance:g}, "
        f"max_regret={agent.max_regret:g}, learning_rate={agent.learning_rate:g}"
    )
    name, worst = max(
        results.items(), key=lambda x: (bool(x[1].diagnoses), x[1].verdict == "fail", not x[1])
    )
    if not worst.passed:
        return replace(
            worst,
            summary=f"on the probe `{name}`, {worst.summary}",
            evidence=(*worst.evidence, "", *rows),
            notes=(
                *worst.notes,
                settings,
                f"the probe is mdpc/verification/agents/probe_specs/{name}.mdp",
            ),
        )
    error = max((x.max_error for x in results.values() if x.max_error is not None), default=None)
    regret = max((x.regret for x in results.values() if x.regret is not None), default=None)
    summary = f"the agent passes {counted(len(results), 'probe')}"
    return Verdict("pass", summary, tuple(rows), (), (settings,), error, regret)


def _names(given: Iterable[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def _seeds(given: Any) -> list[int]:
    if isinstance(given, Integral) or not isinstance(given, Iterable):
        return list(range(whole("seeds", given, most=_MOST_SEEDS)))
    if not (seeds := [whole("a seed", seed, least=0) for seed in given]):
        raise SpecError("there are no seeds to train with")
    return seeds
