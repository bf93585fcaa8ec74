"""A Sweep as a document, and its CSV file while the sweep runs."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import repeat
from typing import IO

import numpy as np
from flint import fmpq

from mdpc.base.diagnostics import listing
from mdpc.base.files import append_whole, replacing
from mdpc.base.numbers.numerals import json_float, show
from mdpc.render.blocks import Figure, Picture, Section, Table
from mdpc.render.columns import shortened
from mdpc.render.document import (
    MOST_NOTEBOOK_ROWS,
    Detail,
    Document,
    Focus,
    columns_of,
    require_matplotlib,
)
from mdpc.render.encoding import Raw, Row, csv_row
from mdpc.solvers.vectors import Bounds
from mdpc.solvers.views.numbers import for_people
from mdpc.sweeps.axes import Setting
from mdpc.sweeps.results import Failed, Solved, StateResult, Value
from mdpc.sweeps.sweep import Point, Sweep

_OF_START = ("mode", "state_count", *(f"start_{part}" for part in Value._fields), "best", "error")
_OF_STATES = ("mode", "state", "action", *Value._fields, "v", "best", "error")
_MOST_FAILURES, _MOST_BEST = 5, 4


class SweepDocument(Document):
    json_layout = "compact"
    kinds = ("curves",)

    def __init__(self, sweep: Sweep, detail: Detail) -> None:
        self._sweep, self._digits = sweep, detail.digits

    def sections(self) -> Iterator[Section]:
        yield Section([Table(_for_reading(self._sweep, self._digits))])

    def html_sections(self) -> Iterator[Section]:
        heading, *rows = _for_reading(self._sweep, self._digits)
        rest = len(rows) - MOST_NOTEBOOK_ROWS
        below = [f"and {rest:,} more rows"] if rest > 0 else []
        table = Table([heading, *rows[:MOST_NOTEBOOK_ROWS]], below=below)
        yield Section([Figure(partial(self.picture, None, Focus()), "the picture"), table])

    def picture(self, kind: str | None, focus: Focus) -> Picture:
        require_matplotlib()
        from mdpc.sweeps.plots import sweep_curves

        return sweep_curves(self._sweep)

    def data(self) -> Mapping[str, object]:
        sweep = self._sweep
        points = (_point_data(point, sweep.has_states) for point in sweep)
        return {"over": sweep.names, "failed": len(sweep.failures), "points": points}

    def rows(self) -> Iterator[Row]:
        sweep, extra = self._sweep, _extra_titles(self._sweep)
        yield [*_heading(sweep.names, sweep.has_states), *extra]
        for point in sweep:
            yield _csv_lines(point, sweep.has_states, extra)

    def columns(self) -> Mapping[str, object]:
        sweep, extra = self._sweep, _extra_titles(self._sweep)
        rows = [row for point in sweep for row in _rows(point, sweep.has_states, extra)]
        return columns_of([*_heading(sweep.names, sweep.has_states), *extra], *rows)


class GrowingTable(ExitStack):
    """The CSV file while a sweep runs: whole rows, in the order that they arrive."""

    def __init__(self, path: str, has_states: bool) -> None:
        super().__init__()
        self._path, self._has_states = path, has_states
        self._file: IO[bytes] | None = None
        self._points: list[Point] = []
        self._extra: list[str] = []

    def add(self, point: Point) -> None:
        """The first point that is solved names the measures, and then the file is begun again."""
        self._points.append(point)
        new, extra = [point], _extra_titles([point])
        if self._file is None or (extra and not self._extra):
            if os.path.exists(self._path) and not os.path.isfile(self._path):
                return
            with replacing(self._path) as file:
                file.write(csv_row([*_heading(list(point.at), self._has_states), *extra]).encode())
            new, self._extra = self._points, extra
            self._file = self.enter_context(open(self._path, "ab", 0))  # noqa: SIM115
        for each in new:
            append_whole(self._file, _csv_lines(each, self._has_states, self._extra).encode())


def _extra_titles(points: Iterable[Point]) -> list[str]:
    solved = next((x.solved for x in points if x.error is None), None)
    return [] if solved is None else [*solved.extra_columns, *_more_cells(solved)[0]]


def _more_cells(result: Solved) -> list[dict[str, object]]:
    """The rules and the occupancy, for each row of a point."""
    rules: dict[str, object] = {"rules": _on_one_line(result.rules[0])} if result.rules else {}
    return [
        rules | {"occupancy": x.occupancy[0].value, "action_occupancy": taken and taken.value}
        if x.occupancy
        else rules
        for x in result.states
        for taken in x.occupancy[1:] or repeat(None, max(len(x.q), 1))
    ] or [rules]


def _on_one_line(block: str) -> str:
    return ", ".join(line.strip() for line in block.splitlines()[1:-1])


def _csv_lines(point: Point, has_states: bool, extra: Sequence[str]) -> Raw:
    def marked(item: object) -> object:
        """An exact negative number is text, but no formula that a spreadsheet could run."""
        if isinstance(item, str) and item.removeprefix("-").replace("/", "", 1).isdigit():
            return Raw(item)
        return Raw("-inf") if item == "-inf" else item

    return Raw("".join(csv_row(list(map(marked, row))) for row in _rows(point, has_states, extra)))


def _heading(names: Sequence[str], has_states: bool) -> list[str]:
    own = _OF_STATES if has_states else _OF_START
    return [*(f"set_{name}" if name in own else name for name in names), *own]


def _rows(point: Point, has_states: bool, extra: Sequence[str]) -> Iterator[list[object]]:
    """`extra` holds the titles of the columns that come last."""
    cells: list[dict[str, object]] = [{}]
    if point.error is None:
        known = {title: x.value for title, x in point.solved.extra_columns.items()}
        cells = [{**known, **more} for more in _more_cells(point.solved)]
    for row, own in zip(_own_rows(point, has_states), cells, strict=False):
        yield row + [own.get(title) for title in extra]


def _own_rows(point: Point, has_states: bool) -> Iterator[list[object]]:
    """One row, or one for each action of each state that was asked for."""
    at, result = [_datum(setting) for setting in point.at.values()], point.result
    if isinstance(result, Failed):
        blanks = [None] * (len(_OF_STATES if has_states else _OF_START) - 1)
        yield [*at, *blanks, _first_line(result)]
    elif not has_states:
        best = None if result.best is None else " ".join(map(str, result.best))
        yield [*at, result.mode, result.state_count, *result.start, best, None]
    else:
        for state, v, actions, q, _ in result.states:
            for action, value in q:
                yield [*at, result.mode, state, action, *value, v.value, action in actions, None]
            if not q:
                yield [*at, result.mode, state, *[None] * 5, v.value, None, None]


def _datum(setting: Setting) -> object:
    if not setting.is_number:
        return setting.value if isinstance(setting.value, bool) else setting.text
    if setting.value.denominator == 1:
        return int(setting.value)
    return float(setting.value) if abs(setting.value) < 1e308 else setting.text


def _first_line(failed: Failed) -> str:
    return failed.error.partition("\n")[0].partition("error: ")[2]


def _point_data(point: Point, has_states: bool) -> dict[str, object]:
    data: dict[str, object] = {"settings": {name: _datum(x) for name, x in point.at.items()}}
    result = point.result
    if isinstance(result, Failed):
        return data | {"error": result.error}
    data |= {
        "mode": result.mode,
        "objective": result.objective,
        "state_count": result.state_count,
        "start_value": _number(result.start),
    }
    for key, values in (("measures", result.measures), ("prices", result.prices)):
        data |= {key: {name: _number(x) for name, x in values.items()}} if values else {}
    if result.returns:
        from mdpc.solvers.risk.views import as_tree

        data["returns"] = as_tree({name: _number(x) for name, x in result.returns.items()})
    if result.rules:
        text, is_optimal, loss = result.rules
        data["rules"] = {"text": text, "optimal": is_optimal, "loss": _number(loss)}
    if result.best is not None:
        data["best"] = result.best
    if has_states:
        data["states"] = list(map(_state_data, result.states))
    return data


def _state_data(result: StateResult) -> dict[str, object]:
    state, v, best, q, visits = result
    data: dict[str, object] = {"state": state, "v": _number(v), "best": best}
    data["q"] = {action: _number(x) for action, x in q}
    if visits:
        taken = {action: _number(x) for (action, _), x in zip(q, visits[1:], strict=True)}
        data |= {"occupancy": _number(visits[0]), "action_occupancy": taken}
    return data


def _number(value: Value) -> dict[str, object]:
    return {
        part: json_float(x) if isinstance(x, float) else x
        for part, x in value._asdict().items()
        if x is not None
    }


def _for_reading(sweep: Sweep, digits: int) -> list[list[str]]:
    """A heading and rows, with only the columns that say something."""
    solved = [point.solved for point in sweep if point.error is None]
    kind = solved[0].noun if solved else "value"
    has_sizes = len({result.state_count for result in solved}) > 1
    has_best = any(result.best for result in solved)
    own = ["states"] * has_sizes + [f"start {kind}", *_extra_titles(sweep)] + ["best"] * has_best
    if sweep.has_states:
        own = ["state", "V", "action", "Q", "", *_extra_titles(sweep)]
    table = [[*sweep.names, *own]]
    for point in sweep:
        at, result = [shortened(setting.text) for setting in point.at.values()], point.result
        if isinstance(result, Failed):
            table.append([*at, "infeasible" if result.is_infeasible else "failed"])
        elif sweep.has_states:
            rows = zip(_state_rows(at, result, digits), _more_cells(result), strict=True)
            table += [row + _extra_texts(result, more, digits) for row, more in rows]
        else:
            size, best = f"{result.state_count:,}", listing(result.best or (), _MOST_BEST)
            values = [
                _shown(result.start, digits),
                *_extra_texts(result, _more_cells(result)[0], digits),
            ]
            table.append([*at, *[size] * has_sizes, *values, best])
    return table


def _extra_texts(result: Solved, more: Mapping[str, object], digits: int) -> list[str]:
    texts = [f"{x:.{digits}g}" if isinstance(x, float) else str(x or "") for x in more.values()]
    return [_shown(x, digits) for x in result.extra_columns.values()] + texts


def _state_rows(at: list[str], result: Solved, digits: int) -> Iterator[list[str]]:
    for state, v, best, q, _ in result.states:
        head = [*at, str(state), _shown(v, digits)]
        at = [""] * len(at)
        if not q:
            yield [*head, "(terminal)", "", ""]
        for action, value in q:
            yield [*head, str(action), _shown(value, digits), "← best" * (action in best)]
            head = [""] * len(head)


def _shown(value: Value, digits: int) -> str:
    if value.exact is not None:
        return value.exact if "inf" in value.exact else show(fmpq(value.exact))
    if value.lower is None:
        return str(value.value).lower()
    parts = (np.array([part]) for part in (value.value, value.lower, value.upper))
    return for_people(Bounds(*parts), digits)[0]


def failures_text(sweep: Sweep) -> str:
    """Each different error once, with the first point that has it."""
    places: dict[str, list[Point]] = {}
    for point in sweep.failures:
        places.setdefault(point.error or "", []).append(point)
    paragraphs = [
        f"{error}\n  at {found[0]}" + f" and {len(found) - 1:,} more" * (len(found) > 1)
        for error, found in list(places.items())[:_MOST_FAILURES]
    ]
    return "\n\n".join([*paragraphs, f"{len(sweep.failures):,} of {len(sweep):,} points failed"])
