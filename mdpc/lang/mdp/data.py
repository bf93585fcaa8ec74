"""What the checker asks of a reader of data, and how data is written back as code.

The readers are in `mdpc.io.data`, a layer above. They give plain values: exact numbers, bools,
strings, tuples for lists and dicts for tables.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from mdpc.base.numbers.numerals import exact_text
from mdpc.lang.mdp.types import STRING, Type

DATA_FUNCTIONS = ("csv", "matrix")
# A file's name, or the lines of a table that is written in the spec itself.
DataSource = str | tuple[str, ...]
_LONGEST_LITERAL = 1000


class Columns(dict[str, tuple[object, ...]]):
    """A table from each column's title to its cells. Its columns may differ in type."""


class Data(NamedTuple):
    """`notes` are for the user. `text_cells` says, for each column that is text although it has
    numbers, which cell makes it so."""

    value: object
    notes: tuple[str, ...] = ()
    text_cells: tuple[str, ...] = ()


class DataReader(Protocol):
    """Each method raises a `SpecError` that names the place in the data."""

    def columns(self, source: DataSource, titles: Collection[str]) -> Data:
        """All the columns. The header is the first line that has any of these `titles`."""

    def lookup(self, source: DataSource, keys: Sequence[str], value: str) -> Data:
        """A table from one or more columns to another."""

    def matrix(self, source: DataSource) -> Data: ...

    def setting(self, given: object, wanted: Type, titles: Sequence[str]) -> Data:
        """A file or a Python collection in the shape of `wanted`. `titles` are the columns from
        which the default is read, if it is."""


def as_code(value: Any, kind: Type) -> str:
    """An expression with this value and type, which reads no file."""
    item = kind.item or kind
    if kind.columns:
        cells = (
            [_as_cell(x, own.item or own) for x in value[title]] for title, own in kind.columns
        )
        titles = [_as_cell(title, STRING) for title in value]
        return _with_lines("csv", [titles, *zip(*cells, strict=True)])
    if isinstance(value, Mapping):
        pairs = (f"{as_code(k, kind.key or kind)}: {as_code(x, item)}" for k, x in value.items())
        return "{" + ", ".join(pairs) + "}"
    if kind.kind != "list":
        return _quoted(value) if kind == STRING else _as_cell(value, kind)
    if item.kind == "list" and item.item and item.item.is_numeric and _is_large_matrix(value):
        return _with_lines("matrix", (map(exact_text, row) for row in value))
    return "[" + ", ".join(as_code(member, item) for member in value) + "]"


def _is_large_matrix(rows: Sequence[Sequence[object]]) -> bool:
    """Lines are read many times faster than a literal. A first row `0,1,…` could be titles."""
    widths = set(map(len, rows))
    is_matrix = len(widths) == 1 and min(len(rows), *widths) > 1 and rows[0][:2] != (0, 1)
    return is_matrix and len(rows) * len(rows[0]) > _LONGEST_LITERAL


def _as_cell(value: object, kind: Type) -> str:
    if kind.is_numeric:
        return exact_text(value)
    if not isinstance(value, str):
        return kind.spell(value)
    return value if value.isidentifier() else '"' + value.replace('"', '""') + '"'


def _with_lines(function: str, rows: Iterable[Iterable[str]]) -> str:
    return f"{function}([\n" + ",\n".join(f"  {_quoted(','.join(row))}" for row in rows) + "\n])"


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
