"""A file of the points solved so far, one JSON line each, from which a sweep resumes."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BufferedRandom

from mdpc.base.diagnostics import SpecError
from mdpc.base.files import PathLike, append_whole
from mdpc.sweeps.points import Solved

_HEADING = b'{"mdpc": "sweep journal"}\n'


class Journal:
    """Each line names its job, so results for another spec or other options are never used."""

    def __init__(self, file: BufferedRandom, job: str) -> None:
        self._file, self._job = file, job
        self._known: dict[str, Solved] = {}
        line = b"\n"
        for line in file:
            # A line that was cut short is solved again.
            with suppress(ValueError, TypeError, KeyError):
                entry = json.loads(line)
                if entry["job"] == job:
                    self._known[_key(entry["point"])] = Solved.from_lists(entry["result"])
        if not line.endswith(b"\n"):
            append_whole(file.raw, b"\n")

    def find(self, point: dict[str, str]) -> Solved | None:
        return self._known.get(_key(point))

    def add(self, point: dict[str, str], result: Solved) -> None:
        entry = {"job": self._job, "point": point, "result": result}
        append_whole(self._file.raw, json.dumps(entry).encode() + b"\n")


@contextmanager
def open_journal(path: PathLike | None, job: str) -> Iterator[Journal | None]:
    if path is None:
        yield None
        return
    try:
        file = open(path, "a+b")  # noqa: SIM115
    except OSError as error:
        raise SpecError(f"cannot write {os.fspath(path)}: {error.strerror or error}") from None
    with file:
        file.seek(0)
        heading = file.readline(2 * len(_HEADING))
        if not heading:
            append_whole(file.raw, _HEADING)
        elif heading.strip() != _HEADING.strip():
            raise SpecError(f"{os.fspath(path)} exists, and is not the journal of a sweep")
        yield Journal(file, job)


def _key(point: dict[str, str]) -> str:
    return json.dumps(point, sort_keys=True)
