"""Score the checks on the held-out code: `python -m benchmarks.held_out`."""

import argparse
import multiprocessing
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import mdpc
import mdpc.testing
from benchmarks.held_out import catalogued, continuous, right, tasks, uncatalogued
from benchmarks.held_out.bugs import revealing_run

NO_BLAME = ("undertrained", "unknown")
GIVEN, BARE, PROBES = "`verify`, training given", "`verify`, table alone", "`check_agent`"
CONTINUOUS = "`check_agent`, continuous"


class Outcome(NamedTuple):
    verdict: str  # pass, fail, inconclusive, or the exception that the check raised
    ids: tuple[str, ...] = ()

    @property
    def names(self):
        return [name for name in self.ids if name not in NO_BLAME]

    @property
    def crashed(self):
        return self.verdict not in ("pass", "fail", "inconclusive")

    def __str__(self):
        return f"{self.verdict} {', '.join(self.ids)}".strip()


@dataclass(frozen=True)
class Run:
    """One verdict. `misses` says, for each rate that it counts towards, whether it is a miss."""

    group: str
    check: str
    subject: str
    outcome: Outcome
    misses: dict[str, bool]


def outcome_of(check):
    try:
        verdict = check()
    except mdpc.testing.VerdictError as error:
        verdict = error.verdict
    except Exception as error:
        return Outcome(" ".join(f"{type(error).__name__}: {error}".split())[:200])
    if verdict is None:
        return Outcome("pass")
    return Outcome(verdict.verdict, tuple(diagnosis.id for diagnosis in verdict.diagnoses))


def by_verify(agent, task, seed, check):
    table, visits = tasks.trained(agent, task, seed)
    options = {agent.learns: table, "of": agent.of}
    if check == GIVEN:
        options |= {"learning_rate": agent.rate, "visits": visits, "max_episode_steps": task.limit}
        options |= {"decay": agent.decay} if agent.decay else {}
    return outcome_of(partial(mdpc.verify, tasks.model_of(task), **options))


def by_check_agent(agent):
    options = {"learns": agent.learns} | ({"of": agent.of} if agent.on_policy else {})
    if agent.is_table and not agent.decay:
        options["learning_rate"] = agent.rate
    return outcome_of(partial(mdpc.testing.check_agent, agent, **options))


def by_continuous_probes(agent):
    options = {"learns": agent.learns, "actions": "continuous", "entropy": agent.alpha}
    return outcome_of(partial(mdpc.testing.check_agent, agent, **options))


def right_run(agent, where, check, outcome, converged):
    misses = {
        "Blamed for a bug (at most 0.5%)": any(name != "unexplored" for name in outcome.names),
        "Called `unexplored`": "unexplored" in outcome.names,
    }
    if check != BARE:
        misses["Failed (at most 0.5%)"] = outcome.verdict == "fail"
        if converged:
            misses["Converged, yet did not pass (at most 5%)"] = outcome.verdict != "pass"
    subject = f"{agent.name} on {where}, {agent.settings}"
    return Run("Right agents", check, subject, outcome, misses)


def bug_run(bug, where, check, outcome):
    caught, true = outcome.verdict == "fail", [bug.is_described_by(n) for n in outcome.names]
    if bug in catalogued.BUGS + continuous.CATALOGUED:
        group = "Catalogued bugs"
        misses = {
            "Not caught (at most 1%)": not caught,
            "Not named first (at most 5% for `check_agent`)": true[:1] != [True],
        }
    else:
        group = "Bugs outside the catalogue"
        misses = {
            "A wrong name first (at most 2%)": true[:1] == [False],
            "A wrong name anywhere": not all(true),
            "Not caught": not caught,
        }
    subject = f"{bug.description}, in {bug.agent.name} on {where} [{' '.join(bug.ids)}]"
    return Run(group, check, subject, outcome, misses)


def right_on_task(agent, task, seed):
    converged = right.converged_on_task(agent, task, seed)
    where = f"{task} (seed {seed})"
    return [
        right_run(agent, where, check, by_verify(agent, task, seed, check), converged)
        for check in (GIVEN, BARE)
    ]


def right_on_probes(agent):
    converged = right.converged_on_probes(agent)
    return [right_run(agent, "the probes", PROBES, by_check_agent(agent), converged)]


def bug_on_task(bug, seed):
    if not (run := revealing_run(bug, seed)):
        return []  # the host's own noise is too large on every task
    agent, task = run
    checks = (GIVEN,) if bug in catalogued.BUGS else (GIVEN, BARE)
    return [bug_run(bug, task, check, by_verify(agent, task, 0, check)) for check in checks]


def bug_on_probes(bug):
    return [bug_run(bug, "the probes", PROBES, by_check_agent(bug.agent))]


def right_on_continuous_probes(agent):
    outcome = by_continuous_probes(agent)
    return [right_run(agent, "the probes", CONTINUOUS, outcome, agent in continuous.FINISHED)]


def bug_on_continuous_probes(bug):
    return [bug_run(bug, "the probes", CONTINUOUS, by_continuous_probes(bug.agent))]


def jobs_of(only):
    bugs, jobs = catalogued.BUGS + uncatalogued.BUGS, []
    if only in (None, "verify"):
        jobs += [(right_on_task, *run) for run in right.on_tasks()]
        jobs += [(bug_on_task, bug, seed) for seed, bug in enumerate(bugs) if bug.agent.is_table]
    if only in (None, "check_agent"):
        jobs += [(right_on_probes, agent) for agent in right.on_probes()]
        jobs += [(bug_on_probes, bug) for bug in bugs]
    if only in (None, "continuous"):
        agents = continuous.FINISHED + continuous.UNFINISHED
        jobs += [(right_on_continuous_probes, agent) for agent in agents]
        bugs = continuous.CATALOGUED + continuous.UNCATALOGUED
        jobs += [(bug_on_continuous_probes, bug) for bug in bugs]
    return jobs


def perform(job):
    function, *arguments = job
    return function(*arguments)


def print_table(title, header, rows):
    print(f"## {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(str(cell).replace("|", "\\|") for cell in row), "|")
    print()


def share(flags):
    return f"{sum(flags)} of {len(flags)} ({sum(flags) / len(flags):.1%})" if flags else ""


def report_agents(runs):
    """An exception is a miss in every rate."""
    misses = []
    for group in dict.fromkeys(run.group for run in runs):
        members = [run for run in runs if run.group == group]
        rates, rows = list(dict.fromkeys(rate for run in members for rate in run.misses)), []
        for check in dict.fromkeys(run.check for run in members):
            made = [run for run in members if run.check == check]
            flags = [
                [r.misses[x] or r.outcome.crashed for r in made if x in r.misses] for x in rates
            ]
            rows.append([check, *map(share, flags)])
        print_table(group, ["Check", *rates], rows)
        for run in members:
            missed = [rate.split(" (")[0] for rate, miss in run.misses.items() if miss]
            if missed or run.outcome.crashed:
                misses.append([group, run.check, run.subject, run.outcome, "; ".join(missed)])
    print_table("Misses", ["Group", "Check", "Run [true ids]", "Verdict", "Miss"], misses)


def report_losses():
    """Whether a name is right is for the reader to judge, from the description beside it."""
    from benchmarks.held_out.losses import CASES  # needs PyTorch

    def check(case):
        return getattr(mdpc.testing, case.check)(case.function, framework="torch", **case.options)

    for kind, title, column, wanted in (
        ("right", "Right targets and losses", "Passed", "pass"),
        ("choice", "Published objectives other than the return", "Reported", "fail"),
        ("bug", "Planted mistakes", "Caught", "fail"),
    ):
        cases = [case for case in CASES if case.kind == kind]
        outcomes = [outcome_of(partial(check, case)) for case in cases]
        hits = [outcome.verdict == wanted for outcome in outcomes]
        rows = [
            [case.check, case.source.__name__, case.description, "yes" if hit else "NO", outcome]
            for case, hit, outcome in zip(cases, hits, outcomes, strict=True)
        ]
        header = ["Check", "Code", "Description", column, "Verdict"]
        print_table(f"{title}: {share(hits)} {column.lower()}", header, rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("verify", "check_agent", "continuous", "losses"))
    parser.add_argument("--jobs", type=int, default=1, help="the number of processes")
    arguments = parser.parse_args()
    if jobs := jobs_of(arguments.only):
        with multiprocessing.get_context("fork").Pool(arguments.jobs) as pool:
            report_agents([run for runs in pool.imap(perform, jobs) for run in runs])
    if arguments.only in (None, "losses"):
        report_losses()


if __name__ == "__main__":
    main()
