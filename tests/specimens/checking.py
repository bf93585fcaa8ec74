"""Runs the checks of update rules, environments and logs on right code and on planted bugs."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import pytest

import mdpc
from mdpc import testing
from mdpc.verification.verdict import Verdict
from tests.conftest import REPOSITORY
from tests.specimens import environments, loggers, updates
from tests.specimens.planting import planted

_LOGGED_STEPS, _TIME_LIMIT, _PLAYED_STEPS = 4000, 12, 20_000


class Run(NamedTuple):
    """`planted` is the id that should be named first, or None for right code."""

    subject: str
    planted: str | None
    verdict: Verdict

    @property
    def is_as_expected(self) -> bool:
        if self.planted is None:
            return self.verdict.passed
        named = [found.id for found in self.verdict.diagnoses]
        return self.verdict.verdict == "fail" and named[:1] == [self.planted]


def verdict_of(check: Callable[..., Verdict], *arguments: Any, **options: Any) -> Verdict:
    try:
        return check(*arguments, **options)
    except testing.VerdictError as error:
        return error.verdict


def manual_example(page: str, file: str) -> dict[str, Any]:
    """The names that the manual's block `# file: FILE` defines. It needs Stable-Baselines3."""
    pytest.importorskip("stable_baselines3")
    pytest.importorskip("torch").set_num_threads(1)
    text, names = (REPOSITORY / "docs" / page).read_text("utf-8"), {}
    exec(text.split(f"# file: {file}\n")[1].partition("```")[0], names)
    return names


@cache
def shipped(name: str) -> mdpc.Model:
    return mdpc.load(REPOSITORY / "specs" / f"{name}.mdp")


def update_runs(seeds: int = 15) -> Iterator[Run]:
    def judged(function: Any, original: Any, seed: int = 0) -> Verdict:
        check, options = updates.RIGHT[original]
        return verdict_of(getattr(testing, check), function, seed=seed, **options)

    for right in updates.RIGHT:
        yield from (Run(right.__name__, None, judged(right, right, seed)) for seed in range(seeds))
    for slip, right, *edits in updates.SLIPS:
        yield Run(f"{right.__name__} {edits}", slip, judged(planted(right, *edits), right))


def environment_runs(seeds: int = 10) -> Iterator[Run]:
    def judged(kind: Any, original: Any, seed: int = 0) -> Verdict:
        model = shipped(environments.RIGHT[original])
        return verdict_of(testing.check_env, kind(), model, steps=_PLAYED_STEPS, seed=seed)

    for right in environments.RIGHT:
        yield from (Run(right.__name__, None, judged(right, right, seed)) for seed in range(seeds))
    for slip, right, *edits in environments.SLIPS:
        yield Run(f"{right.__name__} {edits}", slip, judged(planted(right, *edits), right))


def logger_runs(seeds: int = 6) -> Iterator[Run]:
    def judged(logger: Any, spec: str, seed: int = 0) -> Verdict:
        make = partial(mdpc.make_env, shipped(spec), max_episode_steps=_TIME_LIMIT)
        log = logger(make, _LOGGED_STEPS, seed)
        return verdict_of(testing.assert_transitions, shipped(spec), log)

    for right in loggers.RIGHT:
        for spec in loggers.SPECS:
            subject = f"{right.__name__} on {spec}"
            yield from (Run(subject, None, judged(right, spec, seed)) for seed in range(seeds))
    for slip, right, edits, specs in loggers.SLIPS:
        for spec in specs:
            subject = f"{right.__name__} {list(edits)} on {spec}"
            yield Run(subject, slip, judged(planted(right, *edits), spec))


KINDS = {"Update rules": update_runs, "Environments": environment_runs, "Logs": logger_runs}
