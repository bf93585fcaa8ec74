"""CSV and its relatives: finds the header and the separator, and passes over what is not data."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from operator import itemgetter
from typing import Any, NamedTuple

from mdpc.base.diagnostics import Diagnostic, SpecError
from mdpc.io.sheets.cells import is_number
from mdpc.io.sheets.scanning import scan_columns
from mdpc.io.sheets.sheet import Column, Sheet
from mdpc.render.columns import counted

# How well a row's cells would do as the header; 0 for not at all.
HeaderScore = Callable[[list[str]], int]

_SEPARATORS = "\t;,| "
_MOST_TITLE_LINES = 50
_ROWS_AT_ONCE = 500
_MOST_SHARED = 100_000
# In characters. A shorter text is read before native code has loaded.
_LEAST_SCANNED, _SCANNED_AT_ONCE = 4_000_000, 16_000_000
_ASSIGNMENT = re.compile(r"\s*(\w+)\s*=")


class _Form(NamedTuple):
    skipped_lines: int
    separator: str
    header: list[str]
    width: int


def parse_sheet(source: str, text: str, score: HeaderScore) -> Sheet:
    """The header is the first of the best-scoring lines near the top. Where none scores, the
    columns have empty titles, and the data starts at the first line that ends in a number."""
    lines = list(islice(_lines(text), _MOST_TITLE_LINES))
    form = _with_header(lines, score) or _without_header(source, lines)
    titles = [title.strip() for title in form.header] or [""] * form.width

    def load(places: Sequence[int], keeps_empty_rows: bool) -> list[Column]:
        def where(row: int) -> str:
            line, _ = next(islice(_rows(source, text, form, keeps_empty_rows), row, None))
            return f"{source}:{line}"

        columns = _scanned(text, form, places) or _read(
            source, text, form, places, keeps_empty_rows
        )
        return [
            Column(titles[place], column, where, form.separator == ";")
            for place, column in zip(places, columns, strict=True)
        ]

    return Sheet(source, titles, load)


def _scanned(text: str, form: _Form, places: Sequence[int]) -> Sequence[list[str]] | None:
    if len(text) < _LEAST_SCANNED:
        return None
    start = sum(map(len, islice(_lines(text), form.skipped_lines)))
    parts = _parts(text, start, _SCANNED_AT_ONCE)
    columns = scan_columns(parts, form.separator, form.width, places)
    may_repeat_header = columns and form.header and form.header[places[0]] in columns[0].texts
    return None if may_repeat_header else columns


def _read(
    source: str, text: str, form: _Form, places: Sequence[int], keeps_empty_rows: bool
) -> Sequence[list[str]]:
    columns: list[list[str]] = [[] for _ in places]
    # Equal cells share one string, which saves memory and later hashing.
    texts: list[dict[str, str]] = [{} for _ in places]
    for rows in _batches(source, text, form, keeps_empty_rows):
        cells = list(chain.from_iterable(rows))
        for column, place, seen in zip(columns, places, texts, strict=True):
            own = cells[place :: form.width]
            column += map(seen.setdefault, own, own) if len(seen) < _MOST_SHARED else own
    return columns


def _with_header(lines: list[str], score: HeaderScore) -> _Form | None:
    best, best_score = None, 0
    for number, line in enumerate(lines):
        is_delimited = any(mark in line for mark in "\t;,")
        for separator in _SEPARATORS:
            if separator not in line and (is_delimited or separator != _SEPARATORS[0]):
                continue
            # NumPy writes its header as a comment.
            cells = _split(line.lstrip("# ") if line.startswith("#") else line, separator)
            found = 0 if not cells or (separator == " " and is_delimited) else score(cells)
            if found > best_score:
                best, best_score = _Form(number + 1, separator, cells, len(cells)), found
    return best


def _without_header(source: str, lines: list[str]) -> _Form:
    rows = []
    for number, line in enumerate(lines):
        splits = [(separator, _split(line, separator)) for separator in _SEPARATORS]
        separator, cells = next((split for split in splits if len(split[1]) > 1), splits[0])
        if any(cells) and not line.startswith("#") and line.strip(_SEPARATORS + "\r\n"):
            rows.append((not is_number(cells[-1]), number, separator, len(cells)))
    if not rows:
        raise SpecError(f"{source} holds no table")
    _, start, separator, _ = min(rows)
    return _Form(start, separator, [], max(width for _, at, _, width in rows if at >= start))


def _lines(text: str) -> Iterator[str]:
    """A StringIO splits at any line end, but takes four bytes a character."""
    return chain.from_iterable(io.StringIO(part, newline="") for part in _parts(text, 0, 1 << 20))


def _parts(text: str, start: int, size: int) -> Iterator[str]:
    while start < len(text):
        end = text.find("\n", start + size) + 1 or len(text)
        yield text[start:end]
        start = end


def _split(line: str, separator: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []
    while cells and not cells[-1].strip():
        cells.pop()
    return _rejoined(cells, separator)


def _batches(
    source: str, text: str, form: _Form, keeps_empty_rows: bool
) -> Iterator[list[list[str]]]:
    """What `_rows` gives, but with no Python code run for a row until one is irregular."""
    plain, done = filter(None, _reader(text, form)), 0
    with suppress(csv.Error):
        while rows := list(islice(plain, _ROWS_AT_ONCE)):
            if (
                set(map(len, rows)) != {form.width}
                or form.header in rows
                or not all(map(any, rows))
            ):
                break
            done += len(rows)
            yield rows
        else:
            return
    rest = map(itemgetter(1), islice(_rows(source, text, form, keeps_empty_rows), done, None))
    while rows := list(islice(rest, _ROWS_AT_ONCE)):
        yield rows


def _reader(text: str, form: _Form) -> Any:
    lines = islice(_lines(text), form.skipped_lines, None)
    return csv.reader(lines, delimiter=form.separator, skipinitialspace=True)


def _rows(
    source: str, text: str, form: _Form, keeps_empty_rows: bool
) -> Iterator[tuple[int, list[str]]]:
    (skipped, _, header, width), reader = form, _reader(text, form)
    try:
        for row in reader:
            if len(row) != width:
                if not "".join(row).strip() or row[0].startswith("#"):
                    continue
                row = _fitted(row, form, f"{source}:{skipped + reader.line_num}")
            # Logs that were appended to each other repeat their header.
            if (any(row) or keeps_empty_rows) and row != header:
                yield skipped + reader.line_num, row
    except csv.Error as error:
        raise SpecError(f"{source}:{skipped + reader.line_num}: {error}") from None


def _fitted(row: list[str], form: _Form, place: str) -> list[str]:
    if len(row) > form.width:
        row = _rejoined(row, form.separator)
    if len(row) >= form.width and not "".join(row[form.width :]).strip():
        return row[: form.width]
    notes = []
    if any("\n" in cell for cell in row):
        notes.append("a quotation mark at or above this line may not be closed")
    elif len(row) > form.width:
        notes.append(f"put quotation marks around a cell that holds `{form.separator}`")
    reference = "the header" if form.header else "another row"
    count = counted(len(row), "cell")
    message = f"{place}: this row has {count}, but {reference} has {form.width}"
    raise SpecError(Diagnostic(message, notes=tuple(notes)))


def _rejoined(cells: list[str], separator: str) -> list[str]:
    """Undo the splitting of `(0, 1)` and `row=0,col=1` where they were printed with no quotes."""
    groups: list[list[str]] = []
    depth, assigned = 0, set[str]()
    for cell in cells:
        name = match[1] if (match := _ASSIGNMENT.match(cell)) else None
        if depth > 0 or (name and assigned and name not in assigned):
            groups[-1].append(cell)
        else:
            groups.append([cell])
            assigned = set()
        if name:
            assigned.add(name)
        depth = max(0, depth + sum(map(cell.count, "([")) - sum(map(cell.count, ")]")))
    return cells if depth else [separator.join(group) for group in groups]
