"""The disk cache of machine code and parser tables. A missing or damaged entry is made again.

Entries hold machine code, so none is used that another user could have written. Those that
`mdpc.precompile` made at installation lie inside the package, and are trusted as its code is.
"""

import os
import stat
import sys
from contextlib import suppress
from functools import cache

from mdpc.base import files

MOST_BYTES = 50_000_000
PRECOMPILED = os.path.join(
    os.path.dirname(os.path.dirname(__file__)),
    "precompiled",
    f"{sys.implementation.cache_tag}-{sys.platform}",
)
_SUFFIX = ".cached"
_BLOCK = 4096


def load(name: str) -> bytes | None:
    with suppress(OSError):
        path = os.path.join(_folder(), name + _SUFFIX)
        found = os.lstat(path)
        if stat.S_ISREG(found.st_mode) and _is_private(found) and found.st_size <= MOST_BYTES:
            with open(path, "rb") as file:
                is_same = os.path.samestat(found, os.fstat(file.fileno()))
                checksum, content = file.read(4), file.read(found.st_size)
            if is_same and checksum == _checksum(name, content):
                return content
    return None


def store(name: str, content: bytes) -> None:
    with suppress(OSError):
        folder = _folder()
        with files.atomic_write(os.path.join(folder, name + _SUFFIX), 0o600) as file:
            file.write(_checksum(name, content) + content)
        _drop_oldest(folder)


def load_precompiled(name: str) -> bytes | None:
    with suppress(OSError), open(os.path.join(PRECOMPILED, name), "rb") as file:
        checksum, content = file.read(4), file.read()
        if checksum == _checksum(name, content):
            return content
    return None


def store_precompiled(name: str, content: bytes) -> None:
    os.makedirs(PRECOMPILED, exist_ok=True)
    with files.atomic_write(os.path.join(PRECOMPILED, name), 0o644) as file:
        file.write(_checksum(name, content) + content)


def has_kind(kind: str) -> bool:
    """Whether some entry was called `{kind}-…` when this process first asked."""
    return kind in _kinds()


@cache
def _kinds() -> set[str]:
    names = []
    with suppress(OSError):
        names += os.listdir(PRECOMPILED)
    with suppress(OSError):
        names += os.listdir(_folder())
    return {name.partition("-")[0] for name in names}


def _folder() -> str:
    home = os.environ.get("XDG_CACHE_HOME", "")
    if not os.path.isabs(home):
        home = os.path.expanduser("~/.cache")
    # A relative path would trust whatever came with the working folder.
    if not os.path.isabs(folder := os.path.join(home, "mdpc")):
        raise FileNotFoundError(folder)
    os.makedirs(folder, 0o700, exist_ok=True)
    if not _is_private(os.stat(folder)):
        raise PermissionError(folder)
    return folder


def _is_private(found: os.stat_result) -> bool:
    """Windows has no such modes, and keeps each user's home to that user."""
    if sys.platform == "win32":
        return True
    return found.st_uid in (0, os.geteuid()) and not found.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _checksum(name: str, content: bytes) -> bytes:
    from zlib import crc32

    return crc32(content, crc32(name.encode())).to_bytes(4)


def _drop_oldest(folder: str) -> None:
    with os.scandir(folder) as entries:
        own = [(x.stat(), x.path) for x in entries if x.name.endswith((_SUFFIX, ".part"))]
    size = 0
    for found, path in sorted(own, key=lambda entry: -entry[0].st_mtime_ns):
        size += max(found.st_size, _BLOCK)
        if size > MOST_BYTES:
            os.unlink(path)
