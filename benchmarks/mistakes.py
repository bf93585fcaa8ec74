"""How often planted mistakes are caught and named, and how often right agents pass.

`python -m benchmarks.mistakes` prints the tables and each surprise. `--seed` draws other specs,
seeds, learning rates and time limits.
"""

import argparse
import random
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import mdpc
from benchmarks import mistakes_rules
from mdpc.testing import check_agent
from tests.specimens import agents
from tests.specimens.checking import Run, verdict_of
from tests.specimens.planting import planted
from tests.specimens.training import TASKS, Counting, model_of

_CAUGHT, _NAMED, _FALSE_ALARMS, _PASSED = 0.95, 0.90, 0.01, 0.95
_RIGHT_RUNS, _SPECS_PER_SLIP, _PROBINGS = 200, 4, 2
_PREDICTORS = (agents.td_prediction, agents.monte_carlo)
_RIGHT = (agents.q_learning, agents.q_learning, agents.double_q, agents.sarsa, *_PREDICTORS)
_PROBED = {
    **dict.fromkeys([agents.q_learning, agents.double_q, agents.replay], "q"),
    **dict.fromkeys([agents.same_step, agents.next_step, agents.sarsa], "q"),
    **dict.fromkeys(_PREDICTORS, "v"),
    agents.actor_critic: "actor-critic",
    agents.reinforce: "policy",
}


class Job(NamedTuple):
    """Without a `task`, the agent goes to `check_agent`."""

    slip: str | None
    agent: Callable[..., Any]
    edits: tuple[str, ...]
    task: str | None
    seed: int

    def run(self) -> Run:
        with np.errstate(all="ignore"):
            return (self._probed if self.task is None else self._verified)(random.Random(self.seed))

    def _verified(self, rng: random.Random) -> Run:
        task, model = TASKS[self.task], model_of(self.task, self.seed * (self.task == "random"))
        alpha, limit = rng.choice(task.alphas), rng.choice(task.limits)
        epsilon, steps = rng.choice([0.3, 0.5]), int(task.effort / alpha)
        # Following a random policy makes the targets noisy on any spec.
        alpha = min(alpha / 4, 0.02) if self.agent in _PREDICTORS else alpha
        if self.agent is agents.sarsa and alpha > 0.1:
            alpha, steps = 0.1, int(task.effort / 0.1)
        told = rng.choice(["rate", "rate", "rate", "nothing" if self.slip else "runs"])
        if self.agent is agents.q_learning and not self.slip:
            told = rng.choice([told, "visits", "rate and visits"])
        options = {"learning_rate": alpha} if "rate" in told else {}
        if self.agent in _PREDICTORS:
            options["of"] = "uniform"
        elif self.agent is agents.sarsa and not self.slip:
            options["of"] = f"epsilon-greedy={epsilon}"
        elif self.slip != "on-policy-values":
            epsilon = rng.choice([0.5, 0.8, 1])
        env, train = mdpc.make_env(model, max_episode_steps=limit), planted(self.agent, *self.edits)
        env = Counting(env) if "visits" in told else env
        settings = {
            "steps": steps,
            "alpha": None if told == "visits" else alpha,
            "epsilon": epsilon,
        }
        seeds = range(self.seed, self.seed + (5 if told == "runs" else 1))
        tables = [train(env, model.discount, seed, **settings) for seed in seeds]
        options["visits"] = env.visits if "visits" in told else None
        options["v" if self.agent in _PREDICTORS else "q"] = tables if told == "runs" else tables[0]
        subject = f"{self.agent.__name__} {self.edits} on {self.task}, {settings}, limit {limit}"
        return Run(
            f"{subject}, seed {self.seed}, told {told}", self.slip, mdpc.verify(model, **options)
        )

    def _probed(self, rng: random.Random) -> Run:
        settings, learns = {}, _PROBED[self.agent]
        if learns in ("q", "v"):
            settings = {
                "alpha": rng.choice([0.05, 0.1, 0.2]),
                "epsilon": rng.choice([0.1, 0.2, 0.3]),
            }
        is_meant = self.agent is agents.sarsa and not self.slip
        of = f"epsilon-greedy={settings['epsilon']}" if is_meant else "optimal"
        train = partial(planted(self.agent, *self.edits), **settings)
        verdict = verdict_of(
            check_agent, train, learns, seeds=range(self.seed, self.seed + 3), of=of
        )
        return Run(
            f"{self.agent.__name__} {self.edits}, {settings}, seed {self.seed}", self.slip, verdict
        )


def jobs(seed: int, subjects: list[str]) -> Iterator[Job]:
    rng = random.Random(seed)

    def job(slip: str | None, agent: Any, edits: list[str], task: str | None) -> Job:
        return Job(slip, agent, tuple(edits), task, rng.randrange(10**6))

    for slip, agent, *edits in agents.SLIPS:
        hidden = {slip, agent.__name__, "all"}
        tasks = [name for name, task in TASKS.items() if hidden.isdisjoint(task.hides.split())]
        drawn = rng.sample(tasks, len(tasks)) * _SPECS_PER_SLIP
        yield from (
            job(slip, agent, edits, x) for x in drawn[:_SPECS_PER_SLIP] if "tables" in subjects
        )
        yield from (job(slip, agent, edits, None) for _ in range(_PROBINGS) if "agents" in subjects)
    for number in range(_RIGHT_RUNS * ("tables" in subjects)):
        yield job(None, rng.choice(_RIGHT), [], list(TASKS)[number % len(TASKS)])
    for agent in list(_PROBED) * 2 * _PROBINGS * ("agents" in subjects):
        yield job(None, agent, [], None)


def report(done: list[tuple[Job, Run]]) -> Iterator[str]:
    groups: dict[str | None, dict[bool, list[Run]]] = defaultdict(lambda: defaultdict(list))
    for job, run in done:
        for name in (job.slip, "all" if job.slip else "right"):
            groups[name][job.task is None].append(run)
    yield "| Mistake | `verify` runs | caught | named | `check_agent` runs | caught | named |"
    yield "|---|--:|--:|--:|--:|--:|--:|"
    for name in [*dict.fromkeys(slip for slip, *_ in agents.SLIPS), "all"]:
        counts = [n for is_probed in (False, True) for n in _counts(groups[name][is_probed])]
        yield f"| {name if name == 'all' else f'`{name}`'} | {' | '.join(map(str, counts))} |"
    yield "\n| Right agents | runs | pass | inconclusive | fail |\n|---|--:|--:|--:|--:|"
    for is_probed, title in enumerate(["`verify`", "`check_agent`"]):
        outcomes = [run.verdict.verdict for run in groups["right"][bool(is_probed)]]
        counts = [len(outcomes), *map(outcomes.count, ["pass", "inconclusive", "fail"])]
        yield f"| {title} | {' | '.join(map(str, counts))} |"
    yield ""
    for _, run in done:
        if not run.is_as_expected:
            named = ", ".join(found.id for found in run.verdict.diagnoses) or "no diagnosis"
            got = f"{run.verdict.verdict}, {named}"
            yield f"- `{run.subject}`: expected {run.planted or 'a pass'}, got {got}"


def meets_targets(runs: list[Run]) -> bool:
    count, caught, named = _counts([run for run in runs if run.planted])
    right = [run.verdict.verdict for run in runs if not run.planted]
    finds = caught >= _CAUGHT * count and named >= _NAMED * count
    return (
        finds
        and right.count("fail") <= _FALSE_ALARMS * len(right)
        and right.count("pass") >= _PASSED * len(right)
    )


def _counts(runs: list[Run]) -> tuple[int, int, int]:
    caught = sum(run.verdict.verdict == "fail" for run in runs)
    return len(runs), caught, sum(run.is_as_expected for run in runs)


def main() -> int:
    every = ["tables", "agents", "rules"]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.mistakes", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=every, default=every)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    planned = list(jobs(options.seed, options.only))
    with ProcessPoolExecutor() as pool:
        runs = list(pool.map(Job.run, planned))
    if planned:
        print("\n".join(report(list(zip(planned, runs, strict=True)))), end="\n\n", flush=True)
    if "rules" in options.only:
        print("\n".join(mistakes_rules.report()))
    return 0 if meets_targets(runs) else 1


if __name__ == "__main__":
    sys.exit(main())
