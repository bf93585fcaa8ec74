"""One training run, as a job that can be sent to another process."""

import math
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Executor
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mdpc.base import limits, progress
from mdpc.base.arguments import between, one_of, whole
from mdpc.base.diagnostics import Diagnostic, SpecError, listing
from mdpc.base.files import PathLike
from mdpc.base.workers import open_executor
from mdpc.io.loading import as_model
from mdpc.io.observations import Observer
from mdpc.learning.agents.catalogue import AGENTS, Algorithm
from mdpc.learning.agents.interface import Hyperparameters, Snapshot, TrainingBudget
from mdpc.learning.scoring import Checkpoint, Scorer
from mdpc.model.dynamics import Policy
from mdpc.model.model import Model
from mdpc.native.kernels import Array
from mdpc.pomdp.policies import read_memoryless
from mdpc.render.document import USUAL, Detail, Document, Result
from mdpc.simulation.rollouts import BehaviourPolicy, step_limit
from mdpc.simulation.simulate import LARGEST_SEED
from mdpc.simulation.simulator import OutcomeTable, Simulator
from mdpc.solvers.request import check_stepwise
from mdpc.solvers.solution import Solution
from mdpc.solvers.tables import ByState

NO_LIMIT = 2**62
_LONGEST_DEFAULT_ONE_HOT = 2000
_TRACED_EPISODES = 3
_TABULAR_SEEDS, _MOST_SEEDS, _MOST_CHECKPOINTS = 5, 1_000_000, 100_000
# Fewer steps than this, over all seeds, take less time than starting processes does.
_LEAST_PARALLEL_STEPS = 3_000_000
_RETURNS = "start_estimate", "start_exact", "training_return", "greedy_return"


class TrainingJob(NamedTuple):
    """A training run for any seed, which can be pickled and sent to another process."""

    agent: str
    simulator: Simulator
    settings: Hyperparameters
    checkpoints: int

    def run(self, seed: int) -> Iterator[tuple[Snapshot, Array]]:
        """The agent at each checkpoint, with the updates that it has traced so far."""
        agent = AGENTS[self.agent].make(self.simulator, self.settings, seed)
        for nth in range(1, self.checkpoints + 1):
            shares = (
                x if x == NO_LIMIT else x * nth // self.checkpoints for x in self.settings.budget
            )
            yield agent.train(TrainingBudget(*shares)), agent.updates

    def run_all(self, seed: int) -> list[tuple[Snapshot, Array]]:
        return list(self.run(seed))


def agent_options(kind: Algorithm, given: Mapping[str, Any]) -> dict[str, Any]:
    """All of an agent's options, checked. A learning rate given without a decay is constant."""
    given = {name: value for name, value in given.items() if value is not None}
    for name in given.keys() - kind.defaults.keys():
        known = f"its options are {listing(kind.defaults)}"
        raise SpecError(Diagnostic(f"{kind.title} has no option `{name}`", notes=(known,)))
    options = {**kind.defaults, **({"decay": 0.0} if "learning_rate" in given else {}), **given}
    for name, value in given.items():
        if name in ("learning_rate", "decay", "epsilon", "lam", "clip"):
            options[name] = between(name, value, 0, 1)
        elif name in ("initial_value", "huber_delta"):
            options[name] = between(name, value)
        elif name == "n":
            options[name] = whole(name, value, most="EPISODE_STEPS")
        elif name in ("replay", "target_network") and not isinstance(value, bool):
            raise SpecError(f"{name} must be True or False, not {value!r}")
        elif name == "observation":
            one_of(name, value, ["one_hot", "vector"])
        if name in ("learning_rate", "huber_delta", "clip") and not value > 0:
            raise SpecError(f"{name} must be above 0, but is {value}")
    return options


def network_options(
    options: Mapping[str, Any], simulator: Simulator, values: Array, q: Array
) -> dict[str, Any]:
    """The defaults of a deep agent that depend on the model: its output scale, δ and observations.

    Beyond δ the Huber loss estimates something nearer a median than a mean, so δ defaults to more
    than any error that a converged agent makes. `values` and `q` are the exact V and Q.
    """
    unit, rewards = _largest(values), np.zeros(0)
    if isinstance(simulator.law, OutcomeTable):
        rewards = np.abs(simulator.law.reward) + simulator.law.spread.sum(axis=1)
    largest = max(unit, _largest(q), _largest(rewards)) or 1.0
    is_small = Observer(simulator).size <= _LONGEST_DEFAULT_ONE_HOT
    fitted = {"observation": "one_hot" if is_small else "vector", "huber_delta": 4 * largest}
    unset = {name: x for name, x in fitted.items() if name in options and options[name] is None}
    return unset | {"unit": max(unit, largest / 20)}


def _largest(values: Array) -> float:
    return float(np.abs(values[np.isfinite(values)]).max(initial=0))


class Run(NamedTuple):
    """One seed. `values`, `visits` and `greedy` are the final ones, laid out as in `Snapshot`."""

    seed: int
    curve: list[Checkpoint]
    values: Array
    visits: Array
    greedy: Array | None
    updates: Array


class Learning(Result):
    """`curve` and `final` are means over the seeds, whose own are in `runs`. Returns in them are
    costs under `minimize cost`. `answer` is the exact solution that the agent aims for."""

    def __init__(self, model: Model, job: TrainingJob, answer: Solution, runs: list[Run]) -> None:
        self.model, self.answer, self.runs = model, answer, runs
        self.agent, self.kind, self.settings = job.agent, AGENTS[job.agent], job.settings

    @cached_property
    def curve(self) -> list[Checkpoint]:
        with np.errstate(invalid="ignore"):
            means = np.mean([run.curve for run in self.runs], axis=0)
        return [Checkpoint(*row) for row in means.tolist()]

    @property
    def final(self) -> Checkpoint:
        return self.curve[-1]

    def table(self, run: int = 0) -> Array:
        """A run's Q or V in rewards, by index as `verify` reads it, and NaN where there is none."""
        return self.by_index(self.runs[run].values)

    def visits(self, run: int = 0) -> Array:
        return np.nan_to_num(self.by_index(self.runs[run].visits)).astype(np.int64)

    def policy(self, run: int = 0, step: int = 0) -> ByState[str | int | None]:
        """A run's greedy action in each state."""
        if (greedy := self.runs[run].greedy) is None:
            raise SpecError(f"{self.kind.title} only predicts, so it has no policy of its own")
        choices, model = greedy[step], self.model
        return ByState(model, lambda at: None if choices[at] < 0 else model.action(choices[at]))

    def by_index(self, entries: Array) -> Array:
        """[steps, choices or states] as [steps, indices, actions], without the axes that do not
        apply."""
        model, indices = self.model, self.model.states.indices
        places, shape = [indices], [model.states.index_count]
        if self.kind.learns == "q":
            places = [indices[model.graph.owners()], model.action_of_choice]
            shape.append(len(model.actions))
        limits.check_table(8 * len(entries) * math.prod(shape), "the learned table")
        table = np.full((len(entries), *shape), np.nan)
        table.reshape(len(entries), -1)[:, np.ravel_multi_index(places, shape)] = entries
        return table if model.objective.horizon is not None else np.asarray(table[0])

    def document(self, detail: Detail = USUAL) -> Document:
        from mdpc.learning.views import LearningDocument

        return LearningDocument(self)

    def __repr__(self) -> str:
        final = self.final
        return (
            f"<Learning: {self.agent}, {final.steps:,.0f} steps, max error {final.max_error:.3g}>"
        )


def learn(
    model: Model | PathLike,
    agent: str = "q-learning",
    *,
    steps: int | None = None,
    episodes: int | None = None,
    max_steps: int | None = None,
    policy: object = None,
    seed: int = 0,
    seeds: int | None = None,
    checkpoints: int = 10,
    trace: bool = False,
    fully_observed: bool = False,
    executor: Executor | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    **options: Any,
) -> Learning:
    """Trains a reference agent, and measures it against the exact answer at each checkpoint.

    Args:
        model: A model, or the path of one.
        agent: Its name, such as "q-learning", "sarsa", "td" or "dqn"; see docs/agents.md.
        steps: Training stops after `steps` or `episodes`, whichever comes first.
        max_steps: Where to truncate an episode, as in `simulate`.
        policy: The policy that a prediction agent evaluates. By default the uniform one.
        seed: The first of `seeds` consecutive seeds, with one run for each.
        checkpoints: The number of points on the learning curve.
        trace: Whether to keep the first updates.
        fully_observed: Count regret against a policy that sees the state, despite `observe`.
        executor: Where the runs happen, as do `workers` and `scheduler`. By default, long runs
            use local processes. The results are the same either way.
        options: The agent's hyperparameters, such as `epsilon`, `learning_rate` and `decay`.

    Returns:
        The learning curve, each run's table, and the exact answer.

    Example:
        >>> result = mdpc.learn("specs/invest.mdp", "q-learning", steps=2000, seeds=1)
        >>> result.policy()["A"]
        'invest'
    """
    model = as_model(model).fully_observed(fully_observed)
    model.require_finite("`learn`")
    kind = AGENTS[one_of("the agent", agent, AGENTS)]
    options = agent_options(kind, options)
    if policy is not None and kind.goal != "policy":
        raise SpecError(f"{kind.title} finds its own policy, so it takes none to follow")
    if steps is None and episodes is None:
        episodes = _TRACED_EPISODES if trace else None
        steps = kind.steps
    budget = TrainingBudget(
        NO_LIMIT if steps is None else whole("steps", steps),
        NO_LIMIT if episodes is None else whole("episodes", episodes),
    )
    if seeds is None:
        seeds = 1 if kind.is_deep or trace else _TABULAR_SEEDS
    seed = whole("the seed", seed, 0, LARGEST_SEED)
    all_seeds = range(seed, seed + whole("seeds", seeds, most=_MOST_SEEDS))
    checkpoints = min(whole("checkpoints", checkpoints, most=_MOST_CHECKPOINTS), *budget)
    _check_learnable(model)
    simulator = Simulator.of(model)
    followed = Policy.uniform(model.graph) if policy is None else read_memoryless(model, policy)
    settings = Hyperparameters(
        budget,
        step_limit(simulator.horizon or simulator.states.horizon, simulator.discount, max_steps),
        BehaviourPolicy.of(followed),
        **options,
    )
    scorer = Scorer(model, kind, settings.epsilon, followed)
    answer = scorer.answer
    if kind.is_deep:
        exact = answer.values.floats, answer.action_values.floats
        settings = settings._replace(**network_options(options, simulator, *exact))
    if trace:
        most = min(limits.TRACED_UPDATES, budget.steps, budget.episodes * settings.max_steps)
        settings = settings._replace(traced=most)
    job = TrainingJob(agent, simulator, settings, checkpoints)
    is_brief = (
        not kind.is_deep
        and min(budget.steps, 100 * budget.episodes) * seeds < _LEAST_PARALLEL_STEPS
    )
    if is_brief and executor is None and scheduler is None and workers is None:
        workers = 1
    runs: list[Run] = []
    with open_executor(seeds, executor, workers, scheduler) as pool:
        trained: Iterator[Iterable[tuple[Snapshot, Array]]] = map(job.run, all_seeds)
        if pool is not None:
            trained = pool.map(limits.with_current_limits(job.run_all), all_seeds)
        for own, snapshots in zip(all_seeds, trained, strict=True):
            curve, before = [], None
            for now, updates in snapshots:  # noqa: B007
                curve.append(_as_reported(model, scorer.score(now, before)))
                before = now
                progress.report("learning", (len(runs) + len(curve) / checkpoints) / seeds)
            runs.append(Run(own, curve, now.values, now.visits, scorer.greedy(now), updates))
    return Learning(model, job, answer, runs)


def _check_learnable(model: Model) -> None:
    model.objective.refuse_entropy("learning with the built-in agents")
    model.refuse_requirements("learning with the built-in agents")
    if model.objective.is_per_step:
        advice = "give it a discount, such as --discount 0.99"
        message = "the reference agents do not learn an average reward"
        raise SpecError(Diagnostic(message, notes=(advice,)))
    if model.graph.is_terminal()[model.start.graph.successor].all():
        raise SpecError("every episode begins in a terminal state, so there is nothing to learn")
    check_stepwise(model)


def _as_reported(model: Model, rewards: Checkpoint) -> Checkpoint:
    if not model.objective.minimize:
        return rewards
    return rewards._replace(**{name: 0 - getattr(rewards, name) for name in _RETURNS})
