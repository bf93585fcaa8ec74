"""CSV and its relatives: finds the header and the separator, and skips what is not data."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from mdpc.base.diagnostics import Diagnostic, SpecError
from mdpc.io.sheets.sheet import CodedCells, Column, Sheet, is_missing, is_number
from mdpc.native.interning import InternTable, next_word, number_of
from mdpc.native.kernels import Array, helper, kernel
from mdpc.native.threads import run_parallel
from mdpc.render.columns import counted

# How well a row's cells would do as the header; 0 for not at all.
HeaderScore = Callable[[list[str]], int]
RowTest = Callable[[list[str]], bool]

_SEPARATORS = "\t;,| "
_MOST_TITLE_LINES = 50
_ROWS_AT_ONCE = 500
_MOST_SHARED = 100_000
# In characters. A shorter text is read before native code has loaded.
_LEAST_SCANNED, _SCANNED_AT_ONCE = 4_000_000, 16_000_000
# As pandas writes a missing value in a file of one column.
_EMPTY_CELL = re.compile(r'[\r\n]""(?![^\r\n])')
_MAY_BE_A_COMMENT = re.compile(r'[\r\n] *"?#')
_ASSIGNMENT = re.compile(r"\s*(\w+)\s*=")
_LINE_FEED, _RETURN, _SPACE, _QUOTE = b'\n\r "'
_IRREGULAR = -1
# Places in it must fit in 32 bits, and a character takes up to four bytes.
_LONGEST_PART = 2**30


class _Dialect(NamedTuple):
    skipped_lines: int
    separator: str
    header: list[str]
    width: int


def parse_sheet(source: str, text: str, score: HeaderScore) -> Sheet:
    """The header is the first of the best-scoring lines near the top. Where none scores, the
    columns have empty titles, and the data starts at the first line that ends in a number."""
    lines = list(islice(_lines(text), _MOST_TITLE_LINES))
    return _sheet(source, text, lines, _with_header(lines, score) or _without_header(source, lines))


def parse_body(source: str, text: str, is_data: RowTest) -> tuple[list[str], list[Column]]:
    """The columns from the first line that is data on, after the cells of the line above them."""
    lines = list(islice(_lines(text), _MOST_TITLE_LINES))
    form = _without_header(source, lines, is_data)
    above = [x for x in lines[: form.skipped_lines] if x.strip(_SEPARATORS + "\r\n")]
    is_titled = above and not above[-1].startswith("# ")
    titles = _cells(above[-1], form.separator) if is_titled else []
    # A column with a title and no values is still a column.
    titled_width = len(_split(above[-1], form.separator)) if is_titled else 0
    if form.width < titled_width <= len(_cells(lines[form.skipped_lines], form.separator)):
        form = form._replace(width=titled_width)
    if titled_width <= form.width:
        titles = titles[: form.width]
    columns = _sheet(source, text, lines, form).columns(range(form.width))
    return [title.strip() for title in titles], columns


def _sheet(source: str, text: str, lines: list[str], form: _Dialect) -> Sheet:
    titles = [title.strip() for title in form.header] or [""] * form.width

    has_empty_cells = form.width == 1 and bool(_EMPTY_CELL.search(text))

    def load(places: Sequence[int], keeps_empty_rows: bool) -> list[Column]:
        keeps_empty_rows |= has_empty_cells

        def where(row: int) -> str:
            line, _ = next(islice(_rows(source, text, form, keeps_empty_rows), row, None))
            return f"{source}:{line}"

        columns = _scan_natively(text, form, places) or _read(
            source, text, form, places, keeps_empty_rows
        )
        return [
            Column(titles[place], column, where, form.separator == ";")
            for place, column in zip(places, columns, strict=True)
        ]

    is_comment = bool(form.header) and lines[form.skipped_lines - 1].startswith("#")
    return Sheet(source, titles, load, is_comment)


def _scan_natively(text: str, form: _Dialect, places: Sequence[int]) -> Sequence[list[str]] | None:
    if len(text) < _LEAST_SCANNED:
        return None
    start = sum(map(len, islice(_lines(text), form.skipped_lines)))
    if text.find("#", start) >= 0 and _MAY_BE_A_COMMENT.search(text, max(start - 1, 0)):
        return None
    parts = _parts(text, start, _SCANNED_AT_ONCE)
    columns = scan_columns(parts, form.separator, form.width, places)
    may_repeat_header = columns and form.header and form.header[places[0]] in columns[0].texts
    return None if may_repeat_header else columns


def _read(
    source: str, text: str, form: _Dialect, places: Sequence[int], keeps_empty_rows: bool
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


def _with_header(lines: list[str], score: HeaderScore) -> _Dialect | None:
    best, best_score = None, 0
    for number, line in enumerate(lines):
        is_delimited = any(mark in line for mark in "\t;,")
        for separator in _SEPARATORS:
            if separator not in line and (is_delimited or separator != _SEPARATORS[0]):
                continue
            # NumPy writes its header as a comment.
            cells = _split(line.lstrip("# ") if line.startswith("#") else line, separator)
            found = 0 if not cells or (separator == " " and is_delimited) else score(cells)
            if found <= best_score:
                continue
            data_separator: str | None = separator
            below = next((x for x in lines[number + 1 :] if x.strip() and x[0] != "#"), "")
            if line.startswith("#") or (below and not is_delimited):
                data_separator = _data_separator(below, len(cells), separator)
            if data_separator is not None:
                best, best_score = _Dialect(number + 1, data_separator, cells, len(cells)), found
    return best


def _data_separator(row: str, width: int, default: str) -> str | None:
    """The separator of the row below a comment or a line of words, which may use another.

    None if that line is a mere remark: no row follows, or a row of numbers of another width.
    """
    separator, cells = _split_any(row)
    if not cells:
        return None
    may_end_in_blanks = default in ",;" and default in row and len(cells) < width
    if may_end_in_blanks or not all(map(is_number, cells)):
        return default
    return separator if len(cells) == width else None


def _split_any(line: str) -> tuple[str, list[str]]:
    """The first separator that splits the line, and the cells."""
    splits = [(separator, _split(line, separator)) for separator in _SEPARATORS]
    ending = line.rstrip()[-1:]
    return next((x for x in splits if len(x[1]) > 1 or x[0] == ending), splits[0])


def ends_in_a_number(cells: list[str]) -> bool:
    return is_number(cells[-1])


def _without_header(source: str, lines: list[str], is_data: RowTest = ends_in_a_number) -> _Dialect:
    rows = []
    for number, line in enumerate(lines):
        separator, cells = _split_any(line)
        if any(cells) and not line.startswith("#") and line.strip(_SEPARATORS + "\r\n"):
            rows.append((not is_data(cells), number, separator, cells))
    if not rows:
        raise SpecError(f"{source} holds no table")
    if any(not is_text and mark != " " and cells[1:] for is_text, _, mark, cells in rows):
        # Above delimited rows, `Table 1` is a title.
        rows = [row for row in rows if row[2] != " " or is_number(row[3][0])]
    _, start, separator, _ = min(rows)
    return _Dialect(start, separator, [], max(len(x) for _, at, _, x in rows if at >= start))


def _lines(text: str) -> Iterator[str]:
    """Splits at any line end, in parts, since a StringIO takes four bytes for each character."""
    return chain.from_iterable(io.StringIO(part, newline="") for part in _parts(text, 0, 1 << 20))


def _parts(text: str, start: int, size: int) -> Iterator[str]:
    while start < len(text):
        end = text.find("\n", start + size) + 1 or len(text)
        yield text[start:end]
        start = end


def _cells(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []


def _split(line: str, separator: str) -> list[str]:
    cells = _cells(line, separator)
    while cells and not cells[-1].strip():
        cells.pop()
    return _rejoin_states(cells, separator)


def _batches(
    source: str, text: str, form: _Dialect, keeps_empty_rows: bool
) -> Iterator[list[list[str]]]:
    """The rows of `_rows` in batches, with no Python code for each row until one is irregular."""
    plain, done = filter(None, _reader(text, form)), 0
    has_marks = "#" in text
    with suppress(csv.Error):
        while rows := list(islice(plain, _ROWS_AT_ONCE)):
            if (
                set(map(len, rows)) != {form.width}
                or form.header in rows
                or (has_marks and any(map(_is_comment, rows)))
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


def _reader(text: str, form: _Dialect) -> Any:
    lines = islice(_lines(text), form.skipped_lines, None)
    return csv.reader(lines, delimiter=form.separator, skipinitialspace=True)


def _rows(
    source: str, text: str, form: _Dialect, keeps_empty_rows: bool
) -> Iterator[tuple[int, list[str]]]:
    (skipped, _, header, width), reader = form, _reader(text, form)
    try:
        for row in reader:
            if row and _is_comment(row):
                continue
            if len(row) != width:
                if not "".join(row).strip() or (row[0][:1] == "#" and not is_missing(row[0])):
                    continue
                row = _fit_to_width(row, form, f"{source}:{skipped + reader.line_num}")
            # Logs that were appended to each other repeat their header.
            if (any(row) or keeps_empty_rows) and row != header:
                yield skipped + reader.line_num, row
    except csv.Error as error:
        raise SpecError(f"{source}:{skipped + reader.line_num}: {error}") from None


def _is_comment(row: list[str]) -> bool:
    """As `savetxt` writes a footer. A cell such as `#N/A` has no space after its mark."""
    return row[0] == "#" or row[0].startswith("# ")


def _fit_to_width(row: list[str], form: _Dialect, place: str) -> list[str]:
    if len(row) > form.width:
        row = _rejoin_states(row, form.separator)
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


def _rejoin_states(cells: list[str], separator: str) -> list[str]:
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


def scan_columns(
    parts: Iterable[str], separator: str, width: int, places: Sequence[int]
) -> list[CodedCells] | None:
    """Splits a long, regular text in a kernel, and makes a string only for each distinct cell.

    Each part holds whole lines. It reads as the `csv` module does, and returns None at anything
    unusual: a row of another width or with no content, or a quoted cell that holds a quotation mark
    or a line end.
    """
    found = []
    for part in parts:
        if separator == " " or "\0" in part or len(part) >= _LONGEST_PART:
            return None
        text = np.frombuffer(f"{part}\n".encode(), np.uint8)
        # A regular row takes more bytes than it has cells.
        spans = np.empty((len(text) // width + 1, width, 2), np.uint32)
        rows = _find_cells(text, ord(separator), csv.field_size_limit(), spans)
        if rows == _IRREGULAR:
            return None
        found.append(
            run_parallel([partial(_column, text, spans[:rows], at) for at in places], len(text))
        )
    return [CodedCells.joined(pieces) for pieces in zip(*found, strict=True)]


def _column(text: Array, spans: Array, place: int) -> tuple[list[str], Array]:
    register = InternTable.with_room(len(spans), len(spans) + len(text) // 8)
    codes = np.empty(len(spans), np.int64)
    _number_cells(text, spans, place, register, codes)
    lines = register.words[: next_word(register)].astype("<i8").tobytes().replace(b"\0", b"")
    return lines.decode().split("\n")[:-1], codes


@kernel
def _find_cells(text: Array, separator: int, longest: int, spans: Array) -> int:
    """The number of rows. The text ends in a line feed."""
    at, row, width = 0, 0, spans.shape[1]
    while at < len(text):
        if _ends_line(text[at]):
            at += 1
            continue
        content = 0
        for column in range(width):
            while text[at] == _SPACE:
                at += 1
            is_quoted = text[at] == _QUOTE
            start = at + 1 if is_quoted else at
            end = _next(text, start, _QUOTE if is_quoted else separator)
            if end - start > longest or (is_quoted and text[end] != _QUOTE):
                return _IRREGULAR
            at = end + 1 if is_quoted else end
            if not (text[at] == separator if column < width - 1 else _ends_line(text[at])):
                return _IRREGULAR
            spans[row, column, 0], spans[row, column, 1] = start, end
            content += end - start
            at += 1
        if not content:
            return _IRREGULAR
        row += 1
    return row


@helper
def _next(text: Array, at: int, mark: int) -> int:
    while text[at] != mark and not _ends_line(text[at]):
        at += 1
    return at


@helper
def _ends_line(byte: int) -> bool:
    return byte in (_LINE_FEED, _RETURN)


@kernel
def _number_cells(
    text: Array, spans: Array, place: int, register: InternTable, codes: Array
) -> None:
    """Interns each cell of a column, as its bytes and a line feed, packed eight to a word."""
    for row in range(len(spans)):
        end, word, shift = next_word(register), np.int64(0), 0
        for at in range(spans[row, place, 0], spans[row, place, 1]):
            word |= np.int64(text[at]) << shift
            shift += 8
            if shift == 64:
                register.words[end] = word
                end, word, shift = end + 1, np.int64(0), 0
        register.words[end] = word | _LINE_FEED << shift
        codes[row] = number_of(register, end + 1)
