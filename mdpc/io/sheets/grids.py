"""Tells titles, labels and totals from data, in a file whose titles are not known beforehand.

What is left out here would shift every index, so a row or a column that could be data is refused.
"""

import re
from collections.abc import Sequence

import numpy as np

from mdpc.base.diagnostics import Diagnostic, SpecError
from mdpc.io.sheets.delimited import RowTest, ends_in_a_number, parse_body
from mdpc.io.sheets.sheet import Column, is_missing, is_number, plain_name, quoted, read_numbers

_LIKE_A_NUMBER = re.compile(r"\W*\d")
_TOTALS = ("total", "totals", "grandtotal", "sum", "all")
_CURRENCIES = "$€£¥"
_AS_A_TITLE = "if that line is a title, begin it with `# `"


def parse_titled(
    source: str, text: str, is_data: RowTest = ends_in_a_number
) -> tuple[list[str], list[Column]]:
    """The titles, if there is a line of them, and the columns below."""
    titles, columns = parse_body(source, text, is_data)
    if titles and titles[0][:1] == "#" != titles[0] and not is_missing(titles[0]):
        titles = []
    top, below = _top(columns), [label.strip() for label in columns[0].cells[1:]]
    has_header = len(titles) == len(top) and all(titles)
    if top[1:] and below and not has_header and not (top[0] and _may_be_a_value(top[0])):
        # A header may end in a number if it counts the columns or repeats the rows' labels.
        are_words = all(below) and not any(map(is_number, below))
        is_counted = _numbers_the_columns(top[1:]) and all(map(is_number, below))
        if is_counted or top[1:] == below or (are_words and not top[0]):
            return top, [column.take(np.arange(1, len(below) + 1)) for column in columns]
    if titles[1:] != [top[0], *below] or (titles[0] and is_missing(titles[0])):
        _refuse_damaged_row(source, titles, top)
    return titles, columns


def parse_grid(source: str, text: str) -> list[Column]:
    """The columns of a grid of numbers, without any titles above it or labels at its left."""
    titles, columns = parse_titled(source, text)
    labels, width = [label.strip() for label in columns[0].cells], len(columns)
    if len(titles) == width - 1 > 1 and all(titles) and _counts(labels, 1) and labels[1:]:
        titles = ["", *titles]  # as R's `write.table` leaves out the corner
    if len(titles) != width or not any(titles[width > 1 :]):
        titles = []
        _refuse_numbered_row(columns)
    refuse_totals(columns)
    if width == 1:
        return columns
    if titles[1:] != labels and sorted(titles[1:]) == sorted(labels):
        hint = "a matrix is read by position, so put its rows in the order of its columns"
        message = f"{source}: the rows and the columns have the same names in different orders"
        raise SpecError(Diagnostic(message, notes=(hint,)))
    has_index = begins_with_an_index(titles) or titles[1:] == labels or _counts(titles[1:])
    are_values = any(map(is_number, labels)) or all(
        is_missing(label) or is_number(label.strip(_CURRENCIES)) for label in labels
    )
    are_values |= len(labels) == 1 and _may_be_a_value(labels[0])
    columns = columns[1:] if has_index or not are_values or not any(labels + titles) else columns
    is_total = bool(titles) and plain_name(titles[-1]) in _TOTALS
    if is_total and _ends_in_a_sum(
        columns[0]._replace(cells=_top(columns), where=lambda _: source)
    ):
        hint = "remove it, or give it another title if it is data"
        message = f"{source}: the column {quoted(titles[-1])} is the sum of the others"
        raise SpecError(Diagnostic(message, notes=(hint,)))
    return columns


def begins_with_an_index(titles: list[str]) -> bool:
    """Whether only the corner has no title, as pandas and R write it."""
    is_whole = len(titles) > 1 and all(titles[1:])
    return is_whole and not plain_name(titles[0]) and not set(titles[0]) & {"%", *_CURRENCIES}


def refuse_totals(columns: Sequence[Column]) -> None:
    """A spreadsheet's last row may add up the others."""
    label = next((column for column in columns if plain_name(column.cells[-1]) in _TOTALS), None)
    if label and any(map(_ends_in_a_sum, columns)):
        hint = "remove it, or give it another name if it is data"
        raise label.error(len(label.cells) - 1, "is the sum of the rows above it", hint)


def _ends_in_a_sum(column: Column) -> bool:
    """Whether the last cell is the sum of the others, up to their rounding."""
    if len(column.cells) < 3 or not all(map(is_number, column.cells)):
        return False
    *parts, total = read_numbers(column)[0].tolist()
    return bool(abs(sum(parts) - total) < abs(total) / 100)


def _refuse_damaged_row(source: str, titles: list[str], top: list[str]) -> None:
    """The line above the data is the first row of it, if only its gaps or slips set it apart."""
    values = titles[1:] if top[1:] and not is_number(top[0]) else titles
    is_damaged = len(titles) == len(top) and (
        any(map(is_number, titles))
        or all(map(is_missing, values))
        or (len(values) == 1 and _may_be_a_value(values[0]))
    )
    if is_damaged or any(map(is_number, titles[:1])):
        wrong = next((x for x in reversed(values) if not is_number(x)), titles[0])
        message = f"{source}: {quoted(wrong)} in the first row is not a number"
        raise SpecError(Diagnostic(message, notes=(_AS_A_TITLE,)))


def _refuse_numbered_row(columns: list[Column]) -> None:
    """pandas numbers the columns of a frame that has no titles."""
    top, height = _top(columns), len(columns[0].cells) - 1
    if is_number(top[0]):
        are_floats = all("." in cell for column in columns for cell in column.cells[1:])
        is_square = height == len(top) > 1
        is_doubtful = _counts(top, 0) and (are_floats or is_square or len(top) > 2)
        is_doubtful |= _counts(top, 1) and are_floats and is_square
    else:
        is_doubtful = bool(top[0]) and _numbers_the_columns(top[1:])
    if is_doubtful and height:
        hint = (
            "remove it if it is titles (header=False in pandas), "
            f"or else write its {top[-1]} as {top[-1]}.0"
        )
        message = f"{columns[0].where(0)}: this row could be data, or the titles of the columns"
        raise SpecError(Diagnostic(message, notes=(hint,)))


def _top(columns: list[Column]) -> list[str]:
    return [column.cells[0].strip() for column in columns]


def _may_be_a_value(cell: str) -> bool:
    return is_missing(cell) or is_number(cell) or bool(_LIKE_A_NUMBER.match(cell))


def _numbers_the_columns(titles: list[str]) -> bool:
    return _counts(titles) and titles != ["1"]


def _counts(cells: list[str], *starts: int) -> bool:
    counts = ([str(n + start) for n in range(len(cells))] for start in starts or (0, 1))
    return bool(cells) and cells in counts
