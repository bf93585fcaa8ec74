"""Named columns of cells, and the numbers and flags in them as programs and people write those."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate, chain, count
from typing import Any, NamedTuple, TypeVar

import numpy as np
from flint import fmpq

from mdpc.base.diagnostics import Diagnostic, SpecError
from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.numerals import simplify
from mdpc.model.numbers import objects
from mdpc.native.kernels import Array

_T = TypeVar("_T")
_LONGEST_QUOTED = 60
_NOT_PART_OF_A_NAME = re.compile(r"[^\w']|_|^\W*'")
_BLANKS = frozenset(["", "-", "–", "—", "na", "n/a", "#n/a", "<na>", "null", "none"])
_ERROR_OR_GAP = re.compile(r"#[A-Z/0]+[!?]|[?.*-]+")
_FLAGS = {
    **dict.fromkeys(["true", "t", "yes", "y"], True),
    **dict.fromkeys(["false", "f", "no", "n"], False),
}
_WRAPPED = re.compile(r"(?:np\.\w+|tensor|array)\(\[*([^,()\[\]]*)\]*(?:,\w+=.*)?\)|\[([^,]*)\]")
# A raised digit is a power or a footnote, which normalising would join to the number.
_SPELLINGS = str.maketrans(
    {"−": "-", "∞": "inf", "\u200b": None, "\ufeff": None, **dict.fromkeys("⁰¹²³⁴⁵⁶⁷⁸⁹", "^")}
)
_GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}
_PLAIN = re.compile(r"(?=[+-]?\.?\d)([+-]?\d*)(?:\.(\d*))?(?:[eE]([+-]?\d{1,4}))?")
_EITHER_MARK = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_SPACE_WITHIN_DIGITS = re.compile(r"\d\s+(?!\d{3}(?!\d))\d")


class CodedCells(list[str]):
    """A dictionary-encoded column, `texts[codes]`, with distinct texts. It must not be changed."""

    def __init__(self, texts: list[str], codes: Array) -> None:
        super().__init__(np.array(texts, object)[codes].tolist())
        self.texts, self.codes = texts, codes

    @classmethod
    def joined(cls, pieces: Sequence[tuple[list[str], Array]]) -> "CodedCells":
        texts, places = _factorize([*chain.from_iterable(texts for texts, _ in pieces)])
        starts = accumulate((len(texts) for texts, _ in pieces), initial=0)
        codes = [places[at:][codes] for at, (_, codes) in zip(starts, pieces, strict=False)]
        return cls(texts, np.concatenate(codes))


def _factorize(cells: Any) -> tuple[list[str], Array]:
    if isinstance(cells, CodedCells):
        return cells.texts, cells.codes
    texts = cells.tolist() if isinstance(cells, np.ndarray) else cells
    if not set(map(type, texts)) <= {str}:
        texts = ["" if cell is None else str(cell) for cell in texts]
    places = defaultdict[str, int](count().__next__)
    codes = np.fromiter(map(places.__getitem__, texts), np.int64, len(texts))
    return list(places), codes


class Column(NamedTuple):
    """Cells are text, Python values or the rows of an array. `where` names a row: `q.csv:7`."""

    name: str
    cells: Any
    where: Callable[[int], str]
    has_decimal_commas: bool = False

    def error(self, row: int, problem: str, *notes: str) -> SpecError:
        message = f"{self.where(row)}: {quoted(self.cells[row])} {problem}"
        return SpecError(Diagnostic(message, notes=notes))

    def take(self, rows: Array) -> "Column":
        cells = self.cells
        taken = cells[rows] if isinstance(cells, np.ndarray) else [cells[r] for r in rows.tolist()]
        return self._replace(cells=taken, where=lambda row: self.where(int(rows[row])))

    def distinct(self) -> tuple["Column", Array]:
        """Each different cell once, as text, and the place of every row among those."""
        texts, codes = _factorize(self.cells)
        return self._replace(
            cells=texts, where=lambda place: self.where(int(np.argmax(codes == place)))
        ), codes

    def read(self, meaning: Callable[[str], _T | None], problem: str, *notes: str) -> Array:
        """Applies `meaning` once to each distinct cell. A result of None is an error."""
        distinct, codes = self.distinct()
        meanings = [meaning(text) for text in distinct.cells]
        if None in meanings:
            raise distinct.error(meanings.index(None), problem, *notes)
        return np.asarray(np.array(meanings)[codes])


class Sheet:
    """`header` is as written, and empty if there is none. Cells are read when asked for."""

    def __init__(
        self,
        source: str,
        header: Sequence[str],
        load: Callable[[Sequence[int], bool], list[Column]],
        header_is_comment: bool = False,
    ) -> None:
        self.header_is_comment = header_is_comment
        self.source, self.header, self._load = source, list(header), load
        self.names = [plain_name(title) for title in header]

    @classmethod
    def of_columns(cls, source: str, columns: Mapping[Any, object]) -> "Sheet":
        header = [str(title) for title in columns]
        whole = [
            Column(title, cells, lambda row: f"{source}, row {row + 1}")
            for title, cells in zip(header, columns.values(), strict=True)
        ]
        return cls(source, header, lambda places, _: [whole[place] for place in places])

    @classmethod
    def of_records(cls, source: str, records: Sequence[Any]) -> "Sheet":
        """From one mapping a row, as in JSON Lines."""
        for row, record in enumerate(records):
            if not isinstance(record, Mapping):
                raise SpecError(f"{source}, row {row + 1}: {quoted(record)} has no named fields")
        keys = dict.fromkeys(key for record in records for key in record)
        return cls.of_columns(source, {key: [r.get(key) for r in records] for key in keys})

    @classmethod
    def of_frame(cls, source: str, columns: Mapping[Any, Any]) -> "Sheet":
        """From columns that are lists, or mappings from the index of each row."""
        by_row = [x if isinstance(x, Mapping) else dict(enumerate(x)) for x in columns.values()]
        rows = dict.fromkeys(row for cells in by_row for row in cells)
        cells = ([column.get(row) for row in rows] for column in by_row)
        return cls.of_columns(source, dict(zip(columns, cells, strict=True)))

    def columns(self, places: Sequence[int], *, keeps_empty_rows: bool = False) -> list[Column]:
        """Reads these columns. Empty rows are kept where a row's position identifies its state."""
        return self._load(places, keeps_empty_rows)

    def find(self, names: Iterable[str]) -> int | None:
        """The column with the first of these plain names that any has."""
        for name in names:
            if self.names.count(name) > 1:
                title = self.header[self.names.index(name)]
                raise SpecError(f"{self.source} has two columns called {quoted(title)}")
            if name in self.names:
                return self.names.index(name)
        return None


def plain_name(title: str) -> str:
    """`Next State`, `next_state` and `nextState` are all `nextstate`."""
    name = _NOT_PART_OF_A_NAME.sub("", title).casefold()
    return "" if name == "unnamed0" else name


def quoted(cell: object) -> str:
    text = str(cell).strip()
    if cell is None or not text:
        return "an empty cell"
    shown = text[:_LONGEST_QUOTED] + "…" * (len(text) > _LONGEST_QUOTED)
    return f"`{shown if shown.isprintable() else repr(shown)[1:-1]}`"


def read_numbers(*columns: Column) -> list[Array]:
    """Floats, with NaN for a blank cell. The columns share one decimal mark."""
    numbers = [_plain_numbers(column) for column in columns]
    if all(found is not None for found in numbers):
        return [found for found in numbers if found is not None]
    parts = [column.distinct() for column in columns]
    texts = [[_normalized(text) for text in distinct.cells] for distinct, _ in parts]
    mark = _decimal_mark([distinct for distinct, _ in parts], texts)
    results = []
    for (distinct, codes), own in zip(parts, texts, strict=True):
        values = [_number(text, mark) for text in own]
        if None in values:
            raise distinct.error(values.index(None), f"is not a number{_in(distinct)}")
        results.append(np.array(values, float)[codes])
    return results


def read_exact_numbers(*columns: Column) -> list[tuple[Array, Array]]:
    """For each column, its distinct numbers as ints and fractions, and each row's place among
    those. Every cell must hold a finite number. The columns share one decimal mark."""
    parts = [column.distinct() for column in columns]
    texts, mark = [distinct.cells for distinct, _ in parts], "."
    if not all(all(map(_PLAIN.fullmatch, own)) for own in texts):
        texts = [list(map(_normalized, own)) for own in texts]
        mark = _decimal_mark([distinct for distinct, _ in parts], texts)
    if mark == "." and any(column.has_decimal_commas for column in columns):
        _refuse_doubtful_points([distinct for distinct, _ in parts], texts)
    results = []
    for (distinct, codes), own in zip(parts, texts, strict=True):
        values = [_exact_number(text, mark) for text in own]
        for row in (row for row, value in enumerate(values) if value is None):
            raise distinct.error(row, f"is not a finite number{_in(distinct)}")
        results.append((objects(values), codes))
    return results


def read_whole_numbers(column: Column) -> Array:
    (numbers,) = read_numbers(column)
    for row in np.flatnonzero(~(np.abs(numbers) < 2**53) | (numbers != np.floor(numbers)))[:1]:
        raise column.error(row, f"is not a whole number{_in(column)}")
    return numbers.astype(np.int64)


def read_flags(column: Column) -> Array:
    def flag(text: str) -> bool | None:
        text = _normalized(text).removeprefix("np.").removesuffix("_")
        number = _FLAGS.get(text, _number(text.replace(",", "."), "."))
        return bool(number) if number in (0, 1) else None

    if isinstance(column.cells, np.ndarray) and column.cells.dtype == bool:
        return column.cells
    return column.read(flag, f"is neither true nor false{_in(column)}").astype(bool)


def is_blank(cell: object) -> bool:
    return cell is None or (isinstance(cell, str) and _normalized(cell) in _BLANKS)


def is_missing(text: str) -> bool:
    """Blank, a spreadsheet's error such as `#DIV/0!`, or a mark such as `?`."""
    return is_blank(text) or bool(_ERROR_OR_GAP.fullmatch(text))


def is_number(text: str) -> bool:
    if _PLAIN.fullmatch(text):
        return True
    text = _normalized(text)
    return text not in _BLANKS and any(_number(text, mark) is not None for mark in ".,")


def _plain_numbers(column: Column) -> Array | None:
    """The fast path, for cells that `float` reads. None if some cell needs more."""
    cells = column.cells
    if isinstance(cells, CodedCells):
        numbers = _plain_numbers(column._replace(cells=cells.texts))
        return None if numbers is None else numbers[cells.codes]
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "biuf" and cells.ndim == 1:
        return cells.astype(float)
    with suppress(ValueError, TypeError, OverflowError):
        return np.fromiter(map(float, cells), float, len(cells))
    with suppress(ValueError, TypeError, OverflowError):
        return np.fromiter((math.nan if x == "" else float(x) for x in cells), float, len(cells))
    return None


def _normalized(text: str) -> str:
    text = unicodedata.normalize("NFKC", text.translate(_SPELLINGS)).strip().lstrip("'").lower()
    if not _SPACE_WITHIN_DIGITS.search(text):
        text = "".join(text.split())
    wrapped = _WRAPPED.fullmatch(text)
    return (wrapped[1] or wrapped[2] or "") if wrapped else text


def _decimal_mark(columns: list[Column], texts: list[list[str]]) -> str:
    """The decimal mark of the unambiguous cells. Raises if it stays in doubt."""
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


def _refuse_doubtful_points(columns: list[Column], texts: list[list[str]]) -> None:
    """Between semicolons, `1.800` is often 1800. Any other number with a point settles it."""
    if all(_EITHER_MARK.fullmatch(text) for own in texts for text in own if "." in text):
        for column, own in zip(columns, texts, strict=True):
            for row in (row for row, text in enumerate(own) if "." in text):
                hint = "write thousands with no separator, or add a 0 to a decimal"
                raise column.error(row, "may have a decimal point or a thousands separator", hint)


def _number(text: str, mark: str) -> float | None:
    if text in _BLANKS:
        return math.nan
    try:
        numeral, divisor = _as_quotient(text, mark)
        return int(numeral) / divisor if "/" in text else float(numeral) / divisor
    except (ValueError, ArithmeticError):
        return None


def _exact_number(text: str, mark: str) -> Number | None:
    divisor = 1
    try:
        if mark != "." or not (match := _PLAIN.fullmatch(text)):
            text, divisor = _as_quotient(text, mark)
            if not (match := _PLAIN.fullmatch(text)):
                return None
        whole, decimals, exponent = match.groups("")
        top, shift = int(whole + decimals), int(exponent or 0) - len(decimals)
        if shift >= 0 and divisor == 1:
            return top * 10**shift
        return simplify(fmpq(top * 10 ** max(shift, 0), divisor * 10 ** max(-shift, 0)))
    except (ValueError, ArithmeticError):
        return None


def _as_quotient(text: str, mark: str) -> tuple[str, int]:
    """A numeral with a decimal point and no grouping, and what `/` and `%` divide it by."""
    scale = 100 if text.endswith("%") else 1
    text, grouping = text.removesuffix("%"), "," if mark == "." else "."
    if _GROUPED[mark].fullmatch(text):
        text = text.replace(grouping, "")
    if grouping in text:
        raise ValueError
    top, slash, bottom = text.replace(",", ".").partition("/")
    return top, scale * (int(bottom) if slash else 1)


def _in(column: Column) -> str:
    return f", in the column {quoted(column.name)}" if column.name else ""
