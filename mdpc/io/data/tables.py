"""What `csv(…)` and `matrix(…)` make of a file's content. Decimals are exact."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import chain
from typing import Any

import numpy as np

from mdpc.base import limits
from mdpc.base.diagnostics import Diagnostic, LimitError, SpecError, listing, suggest
from mdpc.base.files import text_of
from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.numerals import to_float
from mdpc.io.data.numbers import FloatRows
from mdpc.io.floats import epsilon_of
from mdpc.io.sheets.delimited import parse_sheet
from mdpc.io.sheets.documents import check_suffix, parse_array
from mdpc.io.sheets.grids import parse_grid, refuse_totals
from mdpc.io.sheets.sheet import (
    Column,
    Sheet,
    is_blank,
    is_number,
    plain_name,
    quoted,
    read_exact_numbers,
)
from mdpc.lang.mdp.data import Columns, Data
from mdpc.native.kernels import Array

# A decimal this long was printed from a float, so it is rounded as floats are.
_OF_A_FLOAT = re.compile(r"[1-9][.,]?\d{14}")
_NOT_FINITE = re.compile("nan|inf|∞", re.IGNORECASE)
_BOOLS = {"true": True, "false": False}
_HAS_A_TITLE = 10**6


def read_columns(name: str, content: bytes, titles: Collection[str]) -> Data:
    """A title that differs from one of `titles` only in case or spacing is spelt like that."""
    sheet = open_sheet(name, content, titles)
    places = [at for at, title in enumerate(sheet.header) if title]
    found = [plain_text(sheet.header[at]) for at in places]
    missing = {plain_name(title): title for title in sorted(set(titles) - set(found))}
    titles = [x if x in titles else missing.get(plain_name(x), x) for x in found]
    for title in [title for title, count in Counter(titles).items() if count > 1]:
        raise SpecError(f"{sheet.source} has two columns called {quoted(title)}")
    cells, notes, text_cells = read_cells(filled_columns(sheet, places))
    return Data(Columns(zip(titles, cells, strict=True)), notes, text_cells)


def read_lookup(name: str, content: bytes, titles: Sequence[str]) -> Data:
    sheet = open_sheet(name, content, titles)
    return lookup_of(filled_columns(sheet, [place_of(sheet, title) for title in titles]))


def lookup_of(columns: Sequence[Column], is_nested: bool | None = None) -> Data:
    """From all but the last column to the last. The items of a list have one type, so by default
    keys that hold any text make a table of tables."""
    (*keys, values), notes, text_cells = read_cells(columns)
    table: dict[Any, Any] = {}
    rows = keys[0] if len(keys) == 1 else zip(*keys, strict=True)
    for row, (key, value) in enumerate(zip(rows, values, strict=True)):
        if key in table:
            shown = ", ".join(quoted(column.cells[row]) for column in columns[:-1])
            raise SpecError(f"{columns[0].where(row)}: the key {shown} is on an earlier line too")
        table[key] = value
    if is_nested is None:
        is_nested = any(isinstance(column[0], str | bool) for column in keys)
    return Data(_nested(table) if is_nested and len(keys) > 1 else table, notes, text_cells)


def _nested(table: dict[tuple[object, ...], object]) -> dict[object, Any]:
    outer: dict[object, Any] = {}
    for (*path, last), value in table.items():
        inner = outer
        for key in path:
            inner = inner.setdefault(key, {})
        inner[last] = value
    return outer


def read_matrix(name: str, content: bytes, depth: int | None = None) -> Data:
    """One row or one column of text is a list, unless a `depth` of 2 is asked for."""
    if name.lower().endswith(".npy"):
        if (array := parse_array(name, content)).ndim == 0:
            raise SpecError(f"{name} holds one number, and no list")
        return read_array(array, name)
    columns = parse_grid(name, sheet_text(name, content))
    check_size(len(columns) * len(columns[0].cells), name)
    height, width = len(columns[0].cells), len(columns)
    by_row = list(chain.from_iterable(zip(*(column.cells for column in columns), strict=True)))
    flat = columns[0]._replace(
        name="", cells=by_row, where=lambda at: columns[0].where(at // width)
    )
    ((distinct, codes),) = read_exact_numbers(flat)
    if min(height, width) == 1 and depth != 2:
        height, width = 1, len(by_row)
    rows, floats = FloatRows(len(by_row)), _floats(distinct, by_row)
    numbers = tuple(
        tuple(distinct[row]) if floats is None else rows.rescaled(distinct[row], floats[row])
        for row in codes.reshape(height, width)
    )
    return Data(numbers[0] if height == 1 and depth != 2 else numbers, rows.notes)


def read_array(array: Array, name: str) -> Data:
    if array.dtype.kind not in "biufU":
        raise SpecError(f"{name} must hold real numbers, not {array.dtype.name}")
    check_size(int(np.prod(np.maximum(array.shape, 1))), name)
    rows, epsilon = FloatRows(array.size), epsilon_of(array.dtype)

    def nested(part: Array) -> tuple[object, ...]:
        if part.ndim > 1:
            return tuple(map(nested, part))
        is_float = part.dtype.kind == "f"
        return rows.exact(part.astype(float), epsilon) if is_float else tuple(part.tolist())

    return Data(nested(array), rows.notes)


def open_sheet(name: str, content: bytes, titles: Collection[str]) -> Sheet:
    """The header is the widest line with one of these titles, or else the first that has no
    number."""
    wanted = set(map(plain_name, titles)) - {""}

    def score(cells: list[str]) -> int:
        if any(plain_name(cell) in wanted and not re.search("[;\t]", cell) for cell in cells):
            return len(cells) + _HAS_A_TITLE
        return 0 if any(is_number(cell) or re.search("[;\t]", cell) for cell in cells) else 1

    sheet = parse_sheet(name, sheet_text(name, content), score)
    if not any(sheet.header):
        hint = "give it a line of titles, or read it with `matrix`"
        raise SpecError(Diagnostic(f"{name} has no header", notes=(hint,)))
    return sheet


def place_of(sheet: Sheet, title: str) -> int:
    if sheet.header.count(title) == 1:
        return sheet.header.index(title)
    if (place := sheet.find([plain_name(title)])) is None:
        notes = (*suggest(title, sheet.header), f"its columns are {listing(sheet.header)}")
        raise SpecError(Diagnostic(f"{sheet.source} has no column {quoted(title)}", notes=notes))
    return place


def filled_columns(sheet: Sheet, places: Sequence[int]) -> list[Column]:
    columns = sheet.columns(places)
    if not (columns and len(columns[0].cells)):
        raise SpecError(f"{sheet.source} has a header, but no rows")
    return columns


def read_cells(
    columns: Sequence[Column],
) -> tuple[list[tuple[object, ...]], tuple[str, ...], tuple[str, ...]]:
    """Each column as numbers if all its cells are, or else as bools or text; with the notes and
    the `text_cells` of `Data`."""
    check_size(len(columns) * len(columns[0].cells), "this table")
    refuse_totals(columns)
    cells: dict[int, tuple[object, ...]] = {}
    text_cells, rows = [], FloatRows(0)
    for at, column in enumerate(columns):
        distinct, codes = column.distinct()
        are_numbers = [is_number(x) and not _NOT_FINITE.search(x) for x in distinct.cells]
        if all(are_numbers):
            continue
        words: list[Any] = list(map(plain_text, distinct.cells))
        if {word.lower() for word in words} <= _BOOLS.keys():
            words = [_BOOLS[word.lower()] for word in words]
        cells[at] = tuple([words[code] for code in codes.tolist()])
        if any(are_numbers) or all(map(is_blank, distinct.cells)):
            row = are_numbers.index(False)
            which = f"the column {quoted(column.name)}" if column.name else "a column"
            text_cells.append(
                f"{which} is text, since it has "
                f"{quoted(distinct.cells[row])} at {distinct.where(row)}"
            )
    numeric = [at for at in range(len(columns)) if at not in cells]
    found = read_exact_numbers(*(columns[at] for at in numeric))
    for at, (numbers, codes) in zip(numeric, found, strict=True):
        floats = _floats(numbers, columns[at].cells)
        cells[at] = (
            tuple(numbers[codes])
            if floats is None
            else rows.rescaled(numbers[codes], floats[codes])
        )
    return [cells[at] for at in range(len(columns))], rows.notes, tuple(text_cells)


def plain_text(cell: str) -> str:
    """As a string in a spec would be: on one line, and in normal form C."""
    return " ".join(unicodedata.normalize("NFC", cell).split())


def check_size(count: int, name: str) -> None:
    if count > limits.COLLECTION_SIZE:
        message = f"{name} has {count:,} items; the limit is {limits.COLLECTION_SIZE:,}"
        raise LimitError(message, limit="COLLECTION_SIZE")


def _floats(numbers: Sequence[Number] | Array, cells: Sequence[str]) -> Array | None:
    """The numbers as floats, if that is what the cells were printed from."""
    if not any(map(_OF_A_FLOAT.search, cells)):
        return None
    return np.fromiter(map(to_float, numbers), float, len(numbers))


def sheet_text(name: str, content: bytes) -> str:
    check_suffix(name)
    if name.lower().endswith((".npy", ".npz", ".json")):
        hint = "`matrix` reads .csv and .npy, and --set NAME=@FILE also reads .json"
        raise SpecError(Diagnostic(f"{name} is not a .csv file", notes=(hint,)))
    return text_of(name, content)
