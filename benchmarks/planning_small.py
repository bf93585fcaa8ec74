"""The models of `planning` at 3,750 states, where starting up is most of the time."""

from collections.abc import Iterator

from benchmarks.harness import Row
from benchmarks.planning import SMALL, compare


def rows() -> Iterator[Row]:
    return compare(SMALL)
