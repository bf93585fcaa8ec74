"""Makes a sheet of a log: a file, a data frame, a mapping of columns, or a sequence of rows."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from mdpc.base.diagnostics import Diagnostic, SpecError
from mdpc.io.sheets.documents import read_document
from mdpc.io.sheets.sheet import Sheet, plain_name, quoted
from mdpc.verification.transitions.logs.titles import EXPECTED, NAMES, score

_POSITIONAL = {
    5: ("state", "action", "reward", "next_state", "done"),
    6: ("state", "action", "reward", "next_state", "terminated", "truncated"),
}


def as_sheet(given: Any) -> Sheet:
    source = "the transitions"
    if isinstance(given, str | os.PathLike):
        source, given = str(given), read_document(given, score)
    elif hasattr(given, "to_csv") and hasattr(given, "columns"):
        given = {title: _of_series(series) for title, series in given.items()}
    if isinstance(given, Sheet):
        return given
    if isinstance(given, np.ndarray) and given.dtype.names:
        given = {name: given[name] for name in given.dtype.names}
    if isinstance(given, Mapping):
        if len(given) == 1 and isinstance(only := next(iter(given.values())), list):
            return _of_rows(source, only)
        return _of_columns(source, given)
    if isinstance(given, Iterable) and getattr(given, "ndim", 1) > 0:
        return _of_rows(source, list(given))
    raise SpecError(Diagnostic(f"{source} must hold rows or named columns", notes=(EXPECTED,)))


def _of_series(series: Any) -> Any:
    values = series.to_numpy()
    return values.tolist() if values.dtype.hasobject else values


def _of_rows(source: str, rows: list[Any]) -> Sheet:
    if not rows:
        raise SpecError(f"there are no rows in {source}")
    if len(rows) == 1 and isinstance(rows[0], list) and rows[0] and isinstance(rows[0][0], Mapping):
        rows = rows[0]
    if isinstance(rows[0], Mapping):
        return Sheet.of_records(source, rows)
    titles = getattr(rows[0], "_fields", None) or _POSITIONAL.get(_length(rows[0]) or 0)
    for number, row in enumerate(rows):
        if titles is None or _length(row) != len(titles):
            problem = f"{source}, row {number + 1}: {quoted(row)} is not a transition"
            raise SpecError(Diagnostic(problem, notes=(EXPECTED,)))
    return Sheet.of_columns(
        source, dict(zip(titles or (), map(list, zip(*rows, strict=True)), strict=True))
    )


def _length(cells: Any) -> int | None:
    is_sized = isinstance(cells, list | tuple) or getattr(cells, "ndim", 0) > 0
    return len(cells) if is_sized else None


def _of_columns(source: str, given: Mapping[Any, Any]) -> Sheet:
    """Columns may have an axis for the environments of a vector, as replay buffers do."""
    columns = {str(title): _cells(cells) for title, cells in given.items()}
    paid: Any = next(
        (x for title, x in columns.items() if plain_name(title) in NAMES["reward"]), []
    )
    if isinstance(paid, np.ndarray) and paid.ndim > 1 and paid.size:
        for title, cells in columns.items():
            if isinstance(cells, np.ndarray) and cells.shape[: paid.ndim] == paid.shape:
                columns[title] = cells.reshape(paid.size, *cells.shape[paid.ndim :])
            elif isinstance(cells, np.ndarray) and cells.shape[: paid.ndim - 1] == paid.shape[:-1]:
                columns[title] = cells.reshape(paid[..., 0].size, *cells.shape[paid.ndim - 1 :])
    sized = {title: cells for title, cells in columns.items() if _length(cells) is not None}
    for title, cells in sized.items():
        if isinstance(cells, np.ndarray) and cells.ndim > 1:
            if cells.size == 0:
                sized[title] = []
            else:
                sized[title] = cells.reshape(-1 if cells[0].size == 1 else (len(cells), -1))
    return Sheet.of_columns(source, sized)


def _cells(cells: Any) -> Any:
    if hasattr(cells, "detach"):
        return cells.detach().cpu().numpy()
    if isinstance(cells, np.ndarray):
        return cells.astype(str) if cells.dtype.kind == "S" else cells
    if isinstance(cells, Mapping):
        # How pandas writes a column in JSON, by the index of each row.
        return list(cells.values())
    return list(cells) if isinstance(cells, Iterable) and not isinstance(cells, str) else cells
