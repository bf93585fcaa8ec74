"""All that a worker needs to solve any point of a sweep. It holds files' contents, not paths."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

from mdpc import __version__
from mdpc.base.files import PathLike, read_bytes, temporary_folder
from mdpc.lang.mdp.settings import Settings
from mdpc.sweeps.axes import Setting, spelt


class File(NamedTuple):
    name: str
    content: bytes

    @classmethod
    def read(cls, path: PathLike) -> "File":
        return cls(str(path), read_bytes(path, "TABLE_BYTES"))

    def __str__(self) -> str:
        return hashlib.sha256(self.content).hexdigest()


class Text(NamedTuple):
    """A spec in mdpc's own language."""

    name: str
    text: str


class Job(NamedTuple):
    """`spec` is a str if it names no file, as `gym:Taxi-v3` does, and so is `policy`.

    `objective` holds the swept names that stand for the discount or the horizon. Points that
    differ only in the name at `along` make a line, and `anchors` are some of its values, in order.
    `states` is None for every state.
    """

    spec: Text | File | str
    settings: Settings
    property: str | int | None
    properties: File | None
    policy: File | str | None
    states: tuple[Any, ...] | None
    how: Mapping[str, Any]
    names: tuple[str, ...]
    objective: tuple[str, ...]
    along: int = 0
    anchors: tuple[Fraction, ...] = ()
    reuse: bool = True
    version: str = __version__

    def fingerprint(self) -> str:
        """Of all that decides a point's result, besides the point."""
        spec = self.spec.text if isinstance(self.spec, Text) else str(self.spec)
        parts = [spec, *self.settings, self.property, str(self.properties), str(self.policy)]
        parts += [self.states, self.how, self.version]
        return hashlib.sha256(spelt(parts).encode(errors="replace")).hexdigest()[:32]

    def settings_at(self, point: tuple[Setting, ...]) -> Settings:
        values = {name: x.for_spec for name, x in zip(self.names, point, strict=True)}
        objective = {name: values.pop(name) for name in self.objective}
        return self.settings._replace(values={**self.settings.values, **values}, **objective)


@contextmanager
def unpacked(*files: Any) -> Iterator[dict[str, str]]:
    """The files among these, on this machine's disk: a path for each original name."""
    wanted = [file for file in files if isinstance(file, File)]
    if not wanted:
        yield {}
        return
    with temporary_folder() as folder:
        paths = {}
        for number, file in enumerate(wanted):
            paths[file.name] = os.path.join(folder, f"{number}-{Path(file.name).name[-50:]}")
            Path(paths[file.name]).write_bytes(file.content)
        yield paths
