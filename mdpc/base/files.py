"""Reading and writing users' files, with errors that name the file and nothing half-written."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import IO, Literal, TypeAlias

from mdpc.base import limits
from mdpc.base.diagnostics import LimitError, SpecError, listing

PathLike: TypeAlias = str | os.PathLike[str]
SizeLimit: TypeAlias = Literal["SPEC_BYTES", "TABLE_BYTES"]

# Each is called twice with every temporary path: before it is made, and once it is gone. That lets
# another process or thread remove it if the job is killed.
watchers: list[Callable[[str], None]] = []
_LONGEST_STEM = 40


def checked_suffix(path: PathLike, known: Iterable[str]) -> str:
    suffix = os.path.splitext(path)[1].lower()
    if suffix not in known:
        raise SpecError(f"cannot tell what to write to {path}; end its name in {listing(known)}")
    return suffix


@contextmanager
def reading(path: PathLike) -> Iterator[IO[bytes]]:
    try:
        with open(path, "rb") as file:
            yield file
    except OSError as error:
        raise SpecError(f"cannot read {path}: {error.strerror or error}") from None


def read_bytes(path: PathLike, limit: SizeLimit) -> bytes:
    most, chunks, size = getattr(limits, limit), [], 0
    with reading(path) as file:
        # A pipe does not say how long it is.
        stated = os.fstat(file.fileno()).st_size
        while max(stated, size) <= most and (chunk := file.read(max(stated, 1 << 20))):
            chunks.append(chunk)
            size += len(chunk)
    if max(stated, size) > most:
        raise LimitError(f"{path} is larger than the limit of {most:,} bytes", limit=limit)
    return b"".join(chunks)


def read_text(path: PathLike, limit: SizeLimit = "SPEC_BYTES") -> str:
    return text_of(path, read_bytes(path, limit))


def text_of(path: PathLike, content: bytes) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise SpecError(f"{path}:{line}: this is not UTF-8 text; save it as UTF-8") from None


@contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` once it is complete."""
    try:
        with (
            open(path, "ab")
            if _is_stream(path)
            else _replacement_for(os.path.realpath(path)) as file
        ):
            yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        raise _cannot_write(path, error) from None


def append_whole(file: IO[bytes], content: bytes) -> None:
    """Add all of it to an unbuffered file that is open for appending, or else none."""
    start = file.seek(0, os.SEEK_END)
    try:
        while content:
            content = content[file.write(content) :]
    except BaseException as error:
        file.truncate(start)
        if isinstance(error, OSError):
            raise _cannot_write(file.name, error) from None
        raise


def _cannot_write(path: PathLike, error: OSError) -> SpecError:
    return SpecError(f"cannot write {path}: {error.strerror or error}")


def _is_stream(path: PathLike) -> bool:
    """A pipe, a device, or an open descriptor such as /dev/stdout, even if that is a file."""
    is_descriptor = os.path.abspath(path).startswith(("/dev/std", "/dev/fd/", "/proc/"))
    return is_descriptor or (os.path.exists(path) and not os.path.isfile(path))


def _replacement_for(target: str) -> AbstractContextManager[IO[bytes]]:
    """A file that is replaced stays as private as it was, and a read-only one is not replaced."""
    if not os.path.exists(target):
        return atomic_write(target)
    if not os.access(target, os.W_OK):
        raise OSError("the file is read-only")
    return atomic_write(target, os.stat(target).st_mode & 0o777)


@contextmanager
def atomic_write(target: str, mode: int = 0o666) -> Iterator[IO[bytes]]:
    """A new file that becomes `target`, in one step, if the block finishes."""
    parent, name = os.path.split(target)
    with _temporary_path(parent, f".{name[:_LONGEST_STEM]}", ".part") as path:
        with open(path, "xb", opener=lambda path, flags: os.open(path, flags, mode)) as file:
            yield file
        os.replace(path, target)


@contextmanager
def temporary_folder() -> Iterator[str]:
    from tempfile import gettempdir

    with _temporary_path(gettempdir(), "mdpc") as path:
        os.mkdir(path, 0o700)
        yield path


def remove(path: str) -> None:
    """Remove a file or a folder of files, if that can be done."""
    with suppress(OSError):
        if os.path.isdir(path):
            for name in os.listdir(path):
                os.unlink(os.path.join(path, name))
            os.rmdir(path)
        else:
            os.unlink(path)


@contextmanager
def _temporary_path(parent: str, stem: str, suffix: str = "") -> Iterator[str]:
    path = os.path.join(parent, f"{stem}-{os.urandom(8).hex()}{suffix}")
    for watcher in watchers:
        watcher(path)
    try:
        yield path
    finally:
        remove(path)
        for watcher in watchers:
            watcher(path)
