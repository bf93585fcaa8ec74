"""A Sweep as a tidy table: for people, as JSON and as CSV."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from flint import fmpq

from mdpc.base.diagnostics import listing
from mdpc.base.numbers.numerals import json_float, show
from mdpc.render.columns import align, shortened
from mdpc.render.encoding import cell, dumps
from mdpc.solvers.vectors import Bounds
from mdpc.solvers.views.numbers import for_people
from mdpc.sweeps.axes import Setting
from mdpc.sweeps.points import Failed, Solved, Value
from mdpc.sweeps.sweep import Point, Sweep

_OF_START = ("mode", "state_count", *(f"start_{part}" for part in Value._fields), "best", "error")
_OF_STATES = ("mode", "state", "action", *Value._fields, "v", "best", "error")
_MOST_FAILURES, _MOST_BEST = 5, 4


def heading(names: Sequence[str], has_states: bool) -> list[str]:
    own = _OF_STATES if has_states else _OF_START
    return [*(f"set_{name}" if name in own else name for name in names), *own]


def rows(point: Point, has_states: bool) -> Iterator[list[Any]]:
    """One row, or one for each action of each state that was asked for."""
    at, result = [datum(setting) for setting in point.at.values()], point.result
    if isinstance(result, Failed):
        blanks = [None] * (len(_OF_STATES if has_states else _OF_START) - 1)
        yield [*at, *blanks, _first_line(result)]
    elif not has_states:
        best = None if result.best is None else " ".join(map(str, result.best))
        yield [*at, result.mode, result.state_count, *result.start, best, None]
    else:
        for state, v, actions, q in result.states:
            for action, value in q:
                yield [*at, result.mode, state, action, *value, v.value, action in actions, None]
            if not q:
                yield [*at, result.mode, state, *[None] * 5, v.value, None, None]


def datum(setting: Setting) -> Any:
    if not setting.is_number:
        return setting.value if isinstance(setting.value, bool) else setting.text
    if setting.value.denominator == 1:
        return int(setting.value)
    return float(setting.value) if abs(setting.value) < 1e308 else setting.text


def _first_line(failed: Failed) -> str:
    return failed.error.partition("\n")[0].partition("error: ")[2]


def csv_line(row: Sequence[Any]) -> str:
    def text(item: Any) -> str:
        if isinstance(item, str) and item.removeprefix("-").replace("/", "", 1).isdigit():
            return item
        if item is None or isinstance(item, bool) or item == "-inf":
            return "" if item is None else str(item).lower()
        return cell(item)

    return ",".join(map(text, row)) + "\n"


def as_csv(sweep: Sweep) -> Iterator[str]:
    yield csv_line(heading(sweep.names, sweep.has_states))
    for point in sweep:
        yield "".join(map(csv_line, rows(point, sweep.has_states)))


def as_json(sweep: Sweep) -> Iterator[str]:
    yield f'{{"over": {dumps(sweep.names)}, "failed": {len(sweep.failures)},\n "points": [\n  '
    for number, point in enumerate(sweep):
        yield ",\n  " * bool(number) + dumps(_point_data(point, sweep.has_states))
    yield "]}\n"


def _point_data(point: Point, has_states: bool) -> dict[str, Any]:
    data: dict[str, Any] = {"settings": {name: datum(x) for name, x in point.at.items()}}
    result = point.result
    if isinstance(result, Failed):
        return data | {"error": result.error}
    data |= {
        "mode": result.mode,
        "objective": result.objective,
        "state_count": result.state_count,
        "start_value": _number(result.start),
    }
    if result.best is not None:
        data["best"] = result.best
    if has_states:
        data["states"] = [
            {"state": state, "v": _number(v), "best": best, "q": {a: _number(x) for a, x in q}}
            for state, v, best, q in result.states
        ]
    return data


def _number(value: Value) -> dict[str, Any]:
    return {
        part: json_float(x) if isinstance(x, float) else x
        for part, x in value._asdict().items()
        if x is not None
    }


def for_reading(sweep: Sweep, digits: int) -> list[list[str]]:
    """A heading and rows, with only the columns that say something."""
    solved = [point.solved for point in sweep if point.error is None]
    kind = solved[0].noun if solved else "value"
    has_sizes = len({result.state_count for result in solved}) > 1
    has_best = any(result.best for result in solved)
    own = ["states"] * has_sizes + [f"start {kind}"] + ["best"] * has_best
    table = [[*sweep.names, *(["state", "V", "action", "Q", ""] if sweep.has_states else own)]]
    for point in sweep:
        at, result = [shortened(setting.text) for setting in point.at.values()], point.result
        if isinstance(result, Failed):
            table.append([*at, "failed"])
        elif sweep.has_states:
            table += _state_rows(at, result, digits)
        else:
            size, best = f"{result.state_count:,}", listing(result.best or (), _MOST_BEST)
            table.append([*at, *[size] * has_sizes, _shown(result.start, digits), best])
    return table


def _state_rows(at: list[str], result: Solved, digits: int) -> Iterator[list[str]]:
    for state, v, best, q in result.states:
        head = [*at, str(state), _shown(v, digits)]
        at = [""] * len(at)
        if not q:
            yield [*head, "(terminal)"]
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


def as_text(sweep: Sweep, digits: int) -> str:
    return "\n".join(align(for_reading(sweep, digits))) + "\n"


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
