"""JSON and CSV, written piece by piece so that a million rows need little memory."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Literal

dumps = partial(json.dumps, ensure_ascii=False, default=float)
_SPECIAL = frozenset(',"\r\n')
_BETWEEN_ITEMS = ",\n  "


class Raw(str):
    """JSON or CSV that is encoded already, as a whole column at once for speed."""


# A CSV row, or any number of whole lines.
Row = Sequence[object] | Raw
# A member to a line; all but streamed lists on the first line; or every nested value on its own.
JsonLayout = Literal["members", "compact", "indented"]


def as_json(members: Mapping[str, object], layout: JsonLayout = "members") -> Iterator[str]:
    """An object. A member that is an iterator is streamed as a list, with an item to a line.

    Members and streamed items may be `Raw`. The layout "indented" takes only plain data.
    """
    if layout == "indented":
        yield dumps(members, indent=1) + "\n"
        return
    yield "{"
    for number, (key, value) in enumerate(members.items()):
        on_new_line = layout == "members" or isinstance(value, Iterator)
        yield (",\n " if on_new_line else ", ") * bool(number) + f"{dumps(key)}: "
        if isinstance(value, Iterator):
            yield "["
            for nth, item in enumerate(value):
                yield (_BETWEEN_ITEMS if nth else _BETWEEN_ITEMS[1:]) + _encoded(item)
            yield "]"
        else:
            yield _encoded(value)
    yield "}\n"


def _encoded(value: object) -> str:
    return value if isinstance(value, Raw) else dumps(value)


def json_items(texts: Iterable[str]) -> Raw:
    """Several consecutive items of a streamed list, each of which is JSON already."""
    return Raw(_BETWEEN_ITEMS.join(texts))


def csv_row(row: Row) -> str:
    return row if isinstance(row, Raw) else ",".join(map(cell, row)) + "\n"


def csv_lines(columns: Iterable[Sequence[str]]) -> Raw:
    """Rows from columns of equal length, whose cells are CSV already."""
    return Raw("\n".join([*map(",".join, zip(*columns, strict=True)), ""]))


def cell(item: object) -> str:
    """None is empty. Text is quoted as needed, and marked so that no spreadsheet runs it."""
    if type(item) is not str:
        if isinstance(item, Raw):
            return item
        if item is None or isinstance(item, bool):
            return "" if item is None else str(item).lower()
    text = str(item)
    if isinstance(item, str) and text.startswith(("=", "+", "-", "@", "\t", "\r")):
        text = "'" + text
    return text if _SPECIAL.isdisjoint(text) else '"' + text.replace('"', '""') + '"'
