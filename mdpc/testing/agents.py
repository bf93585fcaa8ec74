"""Check a whole agent, by training it on probe specs whose answers are known."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import TypeVar

from mdpc.base.arguments import between, one_of, whole
from mdpc.base.diagnostics import SpecError
from mdpc.testing.failures import require_pass
from mdpc.verification.agents.check import judge_agent
from mdpc.verification.agents.continuous_check import judge_continuous_agent
from mdpc.verification.agents.continuous_mistakes import Learner
from mdpc.verification.agents.continuous_probes import CONTINUOUS_PROBES, ContinuousProbe
from mdpc.verification.agents.memory import MEMORY_PROBES, judge_memory
from mdpc.verification.agents.probes import PROBES, Probe
from mdpc.verification.agents.trials import Agent, Train
from mdpc.verification.mistakes import known_mistakes
from mdpc.verification.values.mistakes import TargetChange
from mdpc.verification.verdict import Verdict

__tracebackhide__ = True

_KINDS = ("q", "v", "policy", "actor-critic")
_ENV_OPTIONS = ("observation", "unavailable", "max_episode_steps", "render_mode")
_MOST_SEEDS = 1_000

_AnyProbe = TypeVar("_AnyProbe", Probe, ContinuousProbe)


def check_agent(
    train: Train,
    learns: str = "q",
    *,
    actions: str = "discrete",
    entropy: float = 0.0,
    memory: bool = False,
    seeds: int | Iterable[int] = 3,
    tolerance: float = 0.08,
    max_regret: float = 0.2,
    learning_rate: float = 0.25,
    of: str = "optimal",
    allow: Iterable[str] = (),
    probes: Iterable[str] | None = None,
    env_kwargs: Mapping[str, object] | None = None,
) -> Verdict:
    """Train an agent on a few small probes, and raise `VerdictError` unless it gets them right.

    Args:
        train: `train(env, discount, seed)` returns a table, or a function of one observation.
            `env.clone()` makes another environment, for a vectorised agent.
        learns: What that gives: "q", "v" under any policy, or for "policy" an action or
            probabilities. An "actor-critic" returns `(policy, v)`, and its critic is judged
            against its own actor.
        actions: With "continuous", the actions are a `Box`. An agent that learns "q" then returns
            `(policy, q)`, where `q` takes an observation and an action.
        entropy: The fixed α of a soft agent with continuous actions, such as SAC. Its policy must
            sample, and `tolerance` and `max_regret` are in units of α.
        memory: Use partially observed probes. `train` then returns `act(observation, memory)`,
            which gives `(action, memory)`; the memory is None at the start of an episode.
        seeds: A count or a list. Values are averaged, and most seeds' policies must pass.
        tolerance: The error allowed in a value.
        max_regret: What a policy may lose in its worst state.
        learning_rate: Entries with random targets may also carry the noise of this step size.
        of: "epsilon-greedy=E" for an on-policy learner of Q, such as SARSA.
        allow: The ids of deviations that the agent makes on purpose.
        probes: The names of the probes to run; by default all.
        env_kwargs: Options of `mdpc.make_env`.

    Returns:
        The verdict, if it is a pass.

    Example:
        >>> import numpy as np
        >>> def train(env, discount, seed):
        ...     v, (state, _) = np.zeros(env.observation_space.n), env.reset(seed=seed)
        ...     for _ in range(1000):
        ...         after, reward, terminated, truncated, _ = env.step(0)
        ...         v[state] += 0.1 * (reward + discount * (not terminated) * v[after] - v[state])
        ...         state = env.reset()[0] if terminated or truncated else after
        ...     return v
        >>> check_agent(train, "v").summary
        'the agent passes 3 probes'
    """
    is_continuous = one_of("actions", actions, ("discrete", "continuous")) == "continuous"
    if between("entropy", entropy, 0, 1e6) and not (is_continuous and learns in ("q", "policy")):
        raise SpecError('`entropy` is for actions="continuous", with learns="q" or "policy"')
    if is_continuous and (learns == "v" or of != "optimal" or env_kwargs):
        raise SpecError('learns="v", `of` and `env_kwargs` are for discrete actions')
    if memory and (is_continuous or learns not in ("q", "policy") or of != "optimal" or allow):
        raise SpecError("memory=True takes no `learns`, `of` or `allow`, and only discrete actions")
    known = known_mistakes(Learner) if is_continuous else known_mistakes(TargetChange)
    ids = list(dict.fromkeys(mistake.id for mistake in known))
    allowed = {one_of("an allowed mistake", name, ids) for name in _names(allow)}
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
    if memory:
        return require_pass(judge_memory(agent, _chosen(MEMORY_PROBES, probes)))
    if is_continuous:
        chosen = _chosen(CONTINUOUS_PROBES, probes)
        return require_pass(judge_continuous_agent(agent, chosen, float(entropy), allowed))
    suite = _chosen([probe for probe in PROBES if learns in probe.serves], probes)
    return require_pass(judge_agent(agent, suite, allowed))


def _chosen(suite: Sequence[_AnyProbe], given: Iterable[str] | None) -> Sequence[_AnyProbe]:
    if given is None:
        return suite
    if not (names := {one_of("a probe", name, [x.name for x in suite]) for name in _names(given)}):
        raise SpecError("there are no probes to run")
    return [probe for probe in suite if probe.name in names]


def _names(given: Iterable[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def _seeds(given: int | Iterable[int]) -> list[int]:
    if isinstance(given, Integral) or not isinstance(given, Iterable):
        return list(range(whole("seeds", given, most=_MOST_SEEDS)))
    if not (seeds := [whole("a seed", seed, least=0) for seed in given]):
        raise SpecError("there are no seeds to train with")
    return seeds
