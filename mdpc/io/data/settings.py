"""A setting that is a file, or a Python, NumPy or pandas collection, shaped like its default."""

from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from numbers import Integral
from typing import Any

import numpy as np

from mdpc.base.diagnostics import Diagnostic, SpecError
from mdpc.base.files import text_of
from mdpc.base.numbers.numerals import from_python, parse_decimal
from mdpc.io.data import tables
from mdpc.io.data.numbers import FloatRows
from mdpc.io.floats import epsilon_of, simplest_fraction
from mdpc.io.matrices import as_array
from mdpc.io.sheets.delimited import parse_sheet
from mdpc.io.sheets.documents import parse_json
from mdpc.io.sheets.grids import begins_with_an_index, parse_titled
from mdpc.io.sheets.sheet import is_number, plain_name, quoted
from mdpc.lang.mdp.data import Columns, Data
from mdpc.lang.mdp.types import NOTHING, STRING, Type
from mdpc.render.columns import counted

_DEEPEST = 50


def read_file(name: str, content: bytes, wanted: Type, titles: Sequence[str]) -> Data:
    """`titles` are the columns of the default, which are used if the file has them."""
    if name.lower().endswith(".json"):
        return read_collection(parse_json(name, text_of(name, content)), wanted)
    item, sheet = wanted.item or wanted, None
    if name.lower().endswith(".npy"):
        return tables.read_matrix(name, content)
    if titles and not wanted.columns:
        with suppress(SpecError):
            sheet = tables.open_sheet(name, content, titles)
    if sheet and set(map(plain_name, titles)) <= set(sheet.names):
        columns = tables.filled_columns(sheet, [tables.place_of(sheet, x) for x in titles])
        if wanted.kind == "table":
            return tables.lookup_of(columns, item.kind == "table")
        (cells,), notes, text_cells = tables.read_cells(columns)
        return Data(cells, notes, text_cells)
    if wanted.columns or (wanted.key == STRING and item.kind == "list"):
        return tables.read_columns(name, content, titles)
    if wanted.kind == "table":
        return _by_position(name, content, wanted)
    data = tables.read_matrix(name, content, wanted.depth)
    if not wanted.depth and isinstance(data.value, tuple) and len(data.value) == 1:
        return data._replace(value=data.value[0])
    return data


def _by_position(name: str, content: bytes, wanted: Type) -> Data:
    """A table whose values are in the last column, and its keys in the others."""
    text, key, value = tables.sheet_text(name, content), wanted.key or NOTHING, wanted
    while value.kind == "table" and value.item:
        value = value.item
    at, kind = (0, key) if value == STRING else (-1, value)
    notes: tuple[str, ...] = ()
    if kind == STRING:
        sheet = parse_sheet(name, text, lambda cells: len(cells) > 1)
        titles, columns = sheet.header, tables.filled_columns(sheet, range(len(sheet.header)))
        notes = (f"{name} holds only text, so {quoted(','.join(titles))} is taken as its titles",)
    else:
        titles, columns = parse_titled(name, text, lambda cells: _spells(cells[at], kind))
    if len(titles) == len(columns) > 2 and begins_with_an_index(titles):
        titles, columns = titles[1:], columns[1:]
    is_nested = (wanted.item or wanted).kind == "table"
    if len(columns) < 2 or (not is_nested and key.kind != "list" and len(columns) > 2):
        hint = "a table needs a column of keys, and then one of values"
        message = f"{name} has {counted(len(columns), 'column')}, not 2"
        raise SpecError(Diagnostic(message, notes=(hint,)))
    if len(titles) == len(columns):
        columns = [x._replace(name=title) for x, title in zip(columns, titles, strict=True)]
    data = tables.lookup_of(columns, is_nested)
    return data._replace(notes=(*notes, *data.notes))


def _spells(cell: str, kind: Type) -> bool:
    labels = [label.casefold() for label in kind.labels or ()]
    return cell.strip().casefold() in labels or is_number(cell)


def read_collection(given: object, wanted: Type) -> Data:
    reader = _CollectionReader()
    value = reader.read(given, wanted, 0)
    return Data(value, tuple(reader.notes))


class _CollectionReader:
    def __init__(self) -> None:
        self.notes: dict[str, None] = {}
        self._float_count = 0

    def read(self, given: Any, wanted: Type, depth: int) -> object:
        if depth > _DEEPEST:
            raise SpecError("this data is nested too deeply")
        if hasattr(given, "to_numpy") and hasattr(given, "index"):
            given = _from_pandas(given, wanted)
        if isinstance(given, Mapping):
            return self._table(given, wanted, depth + 1)
        if getattr(given, "ndim", None):
            given = as_array(given.toarray() if hasattr(given, "toarray") else given)
            if given.dtype != object:
                return self._noted(tables.read_array(given, "the array"))
        if isinstance(given, list | tuple | range | Set | np.ndarray):
            return self._list(list(given), wanted.item or NOTHING, depth + 1)
        return _scalar(given, wanted)

    def _table(self, given: Mapping[Any, Any], wanted: Type, depth: int) -> object:
        if wanted.columns:
            cells = (list(x.values()) if isinstance(x, Mapping) else x for x in given.values())
            columns = [self.read(x, Type("list", NOTHING), depth) for x in cells]
            listed = [x for x in columns if isinstance(x, tuple)]
            if len(listed) < len(columns) or len(set(map(len, listed))) != 1:
                raise SpecError("a table of columns needs lists of one length")
            return Columns(zip(map(str, given), listed, strict=True))
        keys = [self.read(key, wanted.key or NOTHING, depth) for key in given]
        if len(set(keys)) < len(keys):
            raise SpecError("this table has one key twice")
        items = self._list(list(given.values()), wanted.item or NOTHING, depth)
        return dict(zip(keys, items, strict=True))

    def _list(self, items: list[Any], item: Type, depth: int) -> tuple[object, ...]:
        kinds = set(map(type, items))
        floats = [np.dtype(kind) for kind in kinds if issubclass(kind, float | np.floating)]
        whole = (x for x in items if not isinstance(x, float | np.floating))
        if not floats or not all(isinstance(x, Integral) and abs(int(x)) < 2**53 for x in whole):
            return tuple([self.read(x, item, depth) for x in items])
        self._float_count += len(items)
        rows = FloatRows(self._float_count)
        row = rows.exact(np.array(items, float), max(map(epsilon_of, floats)))
        self._noted(Data(row, rows.notes))
        return row

    def _noted(self, data: Data) -> object:
        self.notes |= dict.fromkeys(data.notes)
        return data.value


def _from_pandas(given: Any, wanted: Type) -> object:
    """The index gives a table its keys, and a list ignores it."""
    item = wanted.item or NOTHING
    if given.ndim == 2 and given.shape[1] == 1 and not item.depth:
        given = given.iloc[:, 0]
    if wanted.kind != "table":
        return given.to_numpy()
    if given.ndim == 2 and (wanted.columns or (wanted.key == STRING and item.kind == "list")):
        return {title: column.to_numpy() for title, column in given.items()}
    if given.ndim == 2 and not item.depth:
        given = given.set_index(list(given.columns[:-1])).iloc[:, 0]
    if given.index.has_duplicates:
        raise SpecError("this table has one key twice")
    rows = given.to_numpy() if given.ndim == 1 else (row for _, row in given.iterrows())
    return dict(zip(given.index, rows, strict=True))


def _scalar(given: Any, wanted: Type) -> object:
    """JSON has only text for keys, so text that spells a number is one where one is wanted."""
    if isinstance(given, bool | np.bool_):
        return bool(given)
    if isinstance(given, str) and not (wanted.is_numeric and len(given) < 100 and is_number(given)):
        return str(given)
    with suppress(ValueError, TypeError, ArithmeticError):
        if isinstance(given, float | np.floating):
            return simplest_fraction(float(given), epsilon_of(np.dtype(type(given))))
        is_decimal = isinstance(given, str) and "/" not in given
        return parse_decimal(given) if is_decimal else from_python(given)
    raise SpecError(f"{quoted(repr(given))} is not a value that a spec can hold")
