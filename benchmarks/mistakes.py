"""How often the checks of update rules, environments and logs catch and name a planted slip.

`python -m benchmarks.mistakes` prints the table, and each miss. The rates on trained agents are in
`benchmarks.held_out`.
"""

from collections.abc import Iterator
from typing import NamedTuple

from tests.specimens.checking import KINDS, Run


class Rates(NamedTuple):
    kind: str
    planted: int
    caught: int
    named_first: int
    right: int
    false_alarms: int
    surprises: list[Run]


def rates() -> Iterator[Rates]:
    for kind, runs in KINDS.items():
        every = list(runs())
        wrong = [run for run in every if run.planted]
        right = [run for run in every if not run.planted]
        yield Rates(
            kind,
            len(wrong),
            sum(run.verdict.verdict == "fail" for run in wrong),
            sum(run.is_as_expected for run in wrong),
            len(right),
            sum(not run.is_as_expected for run in right),
            [run for run in every if not run.is_as_expected],
        )


def report() -> Iterator[str]:
    """A Markdown table, and then a line for each run that did not go as expected."""
    yield "| Subject | Planted slips | Caught | Named first | Right runs | False alarms |"
    yield "|---|--:|--:|--:|--:|--:|"
    surprises: list[Run] = []
    for found in rates():
        yield f"| {' | '.join(map(str, found[:-1]))} |"
        surprises += found.surprises
    for run in surprises:
        named = ", ".join(found.id for found in run.verdict.diagnoses) or run.verdict.verdict
        yield f"\n- `{run.subject}`: expected {run.planted or 'a pass'}, got {named}"


if __name__ == "__main__":
    for line in report():
        print(line, flush=True)
