"""Splits a long and regular CSV text natively, making a string only for each different cell.

It reads as the `csv` module does, and gives up at anything unusual: a row of another width or
with no content, and a quoted cell that holds a quotation mark or a line end.
"""

import csv
from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from mdpc.io.sheets.sheet import Repeating
from mdpc.native.interning import InternTable, next_word, number_of
from mdpc.native.kernels import Array, helper, kernel
from mdpc.native.threads import run_parallel

_LINE_FEED, _RETURN, _SPACE, _QUOTE = b'\n\r "'
_IRREGULAR = -1
# Places in it must fit in 32 bits, and a character takes up to four bytes.
_LONGEST_PART = 2**30


def scan_columns(
    parts: Iterable[str], separator: str, width: int, places: Sequence[int]
) -> list[Repeating] | None:
    """Each part of the text holds whole lines."""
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
    return [Repeating.joined(pieces) for pieces in zip(*found, strict=True)]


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
    """A cell is registered as its bytes and a line feed, eight to a word."""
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
