"""Numbers and flags as Python, NumPy, spreadsheets and people write them."""

import math
import re
import unicodedata
from contextlib import suppress

import numpy as np

from mdpc.io.sheets.sheet import Column, Repeating, quoted
from mdpc.native.kernels import Array

_BLANKS = frozenset(["", "-", "–", "—", "na", "n/a", "#n/a", "<na>", "null", "none"])
_FLAGS = {
    **dict.fromkeys(["true", "t", "yes", "y"], True),
    **dict.fromkeys(["false", "f", "no", "n"], False),
}
_WRAPPED = re.compile(r"(?:np\.\w+|tensor|array)\(\[*([^,()\[\]]*)\]*(?:,\w+=.*)?\)|\[([^,]*)\]")
_SPELLINGS = str.maketrans({"−": "-", "∞": "inf", "\u200b": None, "\ufeff": None})
_GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}
_EITHER_MARK = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_SPACE_WITHIN_DIGITS = re.compile(r"\d\s+(?!\d{3}(?!\d))\d")


def read_numbers(*columns: Column) -> list[Array]:
    """Floats, with NaN for a blank cell. The columns share one decimal mark."""
    numbers = [_plain_numbers(column) for column in columns]
    if all(found is not None for found in numbers):
        return [found for found in numbers if found is not None]
    parts = [column.distinct() for column in columns]
    texts = [[_bare(text) for text in distinct.cells] for distinct, _ in parts]
    mark = _decimal_mark([distinct for distinct, _ in parts], texts)
    results = []
    for (distinct, codes), own in zip(parts, texts, strict=True):
        values = [_number(text, mark) for text in own]
        if None in values:
            raise distinct.error(values.index(None), f"is not a number{_in(distinct)}")
        results.append(np.array(values, float)[codes])
    return results


def read_whole_numbers(column: Column) -> Array:
    (numbers,) = read_numbers(column)
    for row in np.flatnonzero(~(np.abs(numbers) < 2**53) | (numbers != np.floor(numbers)))[:1]:
        raise column.error(row, f"is not a whole number{_in(column)}")
    return numbers.astype(np.int64)


def read_flags(column: Column) -> Array:
    def flag(text: str) -> bool | None:
        text = _bare(text).removeprefix("np.").removesuffix("_")
        number = _FLAGS.get(text, _number(text.replace(",", "."), "."))
        return bool(number) if number in (0, 1) else None

    if isinstance(column.cells, np.ndarray) and column.cells.dtype == bool:
        return column.cells
    return column.read(flag, f"is neither true nor false{_in(column)}").astype(bool)


def is_blank(cell: object) -> bool:
    return cell is None or (isinstance(cell, str) and _bare(cell) in _BLANKS)


def is_number(text: str) -> bool:
    text = _bare(text)
    return text not in _BLANKS and any(_number(text, mark) is not None for mark in ".,")


def _plain_numbers(column: Column) -> Array | None:
    """The quick way, for cells that Python reads as they are and that can mean nothing else."""
    cells = column.cells
    if isinstance(cells, Repeating):
        numbers = _plain_numbers(column._replace(cells=cells.texts))
        return None if numbers is None else numbers[cells.codes]
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "biuf" and cells.ndim == 1:
        return cells.astype(float)
    with suppress(ValueError, TypeError, OverflowError):
        return np.fromiter(map(float, cells), float, len(cells))
    with suppress(ValueError, TypeError, OverflowError):
        return np.fromiter((math.nan if x == "" else float(x) for x in cells), float, len(cells))
    return None


def _bare(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).translate(_SPELLINGS).strip().lstrip("'").lower()
    if not _SPACE_WITHIN_DIGITS.search(text):
        text = "".join(text.split())
    wrapped = _WRAPPED.fullmatch(text)
    return (wrapped[1] or wrapped[2] or "") if wrapped else text


def _decimal_mark(columns: list[Column], texts: list[list[str]]) -> str:
    """The mark that the cells which leave no doubt agree on."""
    evidence: dict[str, tuple[Column, int]] = {}
    doubtful = None
    for column, own in zip(columns, texts, strict=True):
        for row, text in enumerate(own):
            if _EITHER_MARK.fullmatch(text):
                doubtful = (column, row) if "," in text else doubtful
            elif "," in text or "." in text:
                marks = [mark for mark in ".," if _number(text, mark) is not None]
                if marks:
                    evidence.setdefault(marks[0], (column, row))
    if len(evidence) > 1:
        (column, row), (other, other_row) = evidence[","], evidence["."]
        point = f"{quoted(other.cells[other_row])} at {other.where(other_row)}"
        raise column.error(row, f"has a decimal comma, but {point} has a point", "use one of them")
    if doubtful and not evidence:
        column, row = doubtful
        if column.has_decimal_commas:
            return ","
        hint = "write decimals with a point, and thousands with no separator"
        raise column.error(row, "may have a decimal comma or a thousands separator", hint)
    return next(iter(evidence), ".")


def _number(text: str, mark: str) -> float | None:
    if text in _BLANKS:
        return math.nan
    scale = 100 if text.endswith("%") else 1
    text, grouping = text.removesuffix("%"), "," if mark == "." else "."
    if _GROUPED[mark].fullmatch(text):
        text = text.replace(grouping, "")
    if grouping in text:
        return None
    top, slash, bottom = text.replace(",", ".").partition("/")
    try:
        return int(top) / (int(bottom) * scale) if slash else float(top) / scale
    except (ValueError, ArithmeticError):
        return None


def _in(column: Column) -> str:
    return f", in the column {quoted(column.name)}" if column.name else ""
