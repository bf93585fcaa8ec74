"""Files and folders that must not outlast the job, even one that is killed."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO

# Each is told of a path twice: before it is made, and once it is gone.
watchers: list[Callable[[str], None]] = []
_LONGEST_STEM = 40


@contextmanager
def draft_of(target: str, mode: int = 0o666) -> Iterator[IO[bytes]]:
    """A new file that becomes `target`, in one step, if the block finishes."""
    parent, name = os.path.split(target)
    with _passing(parent, f".{name[:_LONGEST_STEM]}", ".part") as path:
        with open(path, "xb", opener=lambda path, flags: os.open(path, flags, mode)) as file:
            yield file
        os.replace(path, target)


@contextmanager
def folder() -> Iterator[str]:
    from tempfile import gettempdir

    with _passing(gettempdir(), "mdpc") as path:
        os.mkdir(path, 0o700)
        yield path


def remove(path: str) -> None:
    """A file, or a folder of files."""
    with suppress(OSError):
        if os.path.isdir(path):
            for name in os.listdir(path):
                os.unlink(os.path.join(path, name))
            os.rmdir(path)
        else:
            os.unlink(path)


@contextmanager
def _passing(parent: str, stem: str, suffix: str = "") -> Iterator[str]:
    path = os.path.join(parent, f"{stem}-{os.urandom(8).hex()}{suffix}")
    for tell in watchers:
        tell(path)
    try:
        yield path
    finally:
        remove(path)
        for tell in watchers:
            tell(path)
