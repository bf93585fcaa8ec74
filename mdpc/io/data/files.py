"""The data files of one spec. Each is read once, and its content then travels with the model."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress

from mdpc.base.diagnostics import Diagnostic, SpecError, suggest
from mdpc.base.files import read_bytes
from mdpc.lang.mdp.data import Data, DataSource
from mdpc.lang.mdp.types import Type

_OUTSIDE = "a spec may come from a stranger; move the file there, or give it with --set NAME=@FILE"


class DataFiles:
    """The `DataReader` of a spec in `folder`. With no folder, it has only the given `contents`.

    `contents` is keyed by the path as the spec writes it, or by NUL and the path of a setting.
    """

    def __init__(self, folder: str | None, contents: Mapping[str, bytes] | None = None) -> None:
        self.folder = None if folder is None else os.path.realpath(folder)
        self.contents = dict(contents or {})
        self._parsed: dict[object, Data] = {}

    def __reduce__(self) -> tuple[object, ...]:
        return DataFiles, (self.folder, self.contents)

    def columns(self, source: DataSource, titles: Collection[str]) -> Data:
        from mdpc.io.data.tables import read_columns

        return self._read(read_columns, source, frozenset(titles))

    def lookup(self, source: DataSource, keys: Sequence[str], value: str) -> Data:
        from mdpc.io.data.tables import read_lookup

        return self._read(read_lookup, source, (*keys, value))

    def matrix(self, source: DataSource) -> Data:
        from mdpc.io.data.tables import read_matrix

        return self._read(read_matrix, source)

    def setting(self, given: object, wanted: Type, titles: Sequence[str]) -> Data:
        from mdpc.io.data.settings import read_collection, read_file

        if not isinstance(given, str | os.PathLike):
            return read_collection(given, wanted)
        return self._read(
            read_file, self.add_setting(given), wanted, tuple(titles), is_setting=True
        )

    def add_setting(self, given: "str | os.PathLike[str]") -> str:
        """Read the file that a setting names, which may be anywhere. Returns its key."""
        path = given[1:].strip() if isinstance(given, str) else os.fspath(given)
        if (key := f"\0{path}") not in self.contents:
            if self.folder is None:
                raise SpecError(f"cannot read {path}")
            self.contents[key] = read_bytes(os.path.expanduser(path), "TABLE_BYTES")
        return key

    def add_if_present(self, name: str) -> None:
        with suppress(SpecError):
            self._content(name)

    def _read(
        self, read: Callable[..., Data], source: DataSource, *how: object, is_setting: bool = False
    ) -> Data:
        if (key := (read, source, how, is_setting)) not in self._parsed:
            if not isinstance(source, str):
                name, content = "the data", "\n".join(source).encode(errors="replace")
            elif is_setting:
                name, content = source[1:], self.contents[source]
            else:
                name, content = source, self._content(source)
            self._parsed[key] = read(name, content, *how)
        return self._parsed[key]

    def _content(self, name: str) -> bytes:
        if "\0" in name or not name.strip():
            raise SpecError("this is not the name of a file")
        if name not in self.contents:
            self.contents[name] = read_bytes(self._path(name), "TABLE_BYTES")
        return self.contents[name]

    def _path(self, name: str) -> str:
        if self.folder is None:
            hint = "a sweep sends the files in the spec's folder that the spec or a setting names"
            raise SpecError(Diagnostic(f"cannot read {name}", notes=(hint,)))
        path = os.path.realpath(os.path.join(self.folder, name.replace("\\", "/")))
        if os.path.isabs(name) or not path.startswith(os.path.join(self.folder, "")):
            raise SpecError(Diagnostic(f"{name} leads out of the spec's folder", notes=(_OUTSIDE,)))
        if not os.path.isfile(path):
            near: Sequence[str] = ()
            with suppress(OSError):
                near = suggest(os.path.basename(path), os.listdir(os.path.dirname(path)))
            notes = (*near, "a path is relative to the spec")
            raise SpecError(Diagnostic(f"cannot read {name}: there is no such file", notes=notes))
        return path
