"""Named columns of cells, whose errors say where a cell came from."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import accumulate, chain, count
from typing import Any, NamedTuple, TypeVar

import numpy as np

from mdpc.base.diagnostics import Diagnostic, SpecError
from mdpc.native.kernels import Array

_T = TypeVar("_T")
_LONGEST_QUOTED = 60
_NOT_PART_OF_A_NAME = re.compile(r"[^\w']|_|^\W*'")


class Repeating(list[str]):
    """The cells `texts[codes]`, which are not to be changed. Each text differs from the others."""

    def __init__(self, texts: list[str], codes: Array) -> None:
        super().__init__(np.array(texts, object)[codes].tolist())
        self.texts, self.codes = texts, codes

    @classmethod
    def joined(cls, pieces: Sequence[tuple[list[str], Array]]) -> "Repeating":
        texts, places = _numbered([*chain.from_iterable(texts for texts, _ in pieces)])
        starts = accumulate((len(texts) for texts, _ in pieces), initial=0)
        codes = [places[at:][codes] for at, (_, codes) in zip(starts, pieces, strict=False)]
        return cls(texts, np.concatenate(codes))


def _numbered(cells: Any) -> tuple[list[str], Array]:
    if isinstance(cells, Repeating):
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
        texts, codes = _numbered(self.cells)
        return self._replace(
            cells=texts, where=lambda place: self.where(int(np.argmax(codes == place)))
        ), codes

    def read(self, meaning: Callable[[str], _T | None], problem: str, *notes: str) -> Array:
        """What each cell means, for a column with few different ones. None is an error."""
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
    ) -> None:
        self.source, self.header, self._load = source, list(header), load
        self.names = [plain_name(title) for title in header]

    @classmethod
    def of_columns(cls, source: str, columns: Mapping[Any, Any]) -> "Sheet":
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
        """A row of empty cells matters only where a row's place says what it is about."""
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
