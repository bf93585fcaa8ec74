"""The pieces of JSON and CSV that all reports share."""

import json
from collections.abc import Iterable, Mapping
from functools import partial

dumps = partial(json.dumps, ensure_ascii=False)
_SPECIAL = frozenset(',"\r\n')


def json_members(members: Mapping[str, str]) -> str:
    """What an object's braces hold, one member to a line. The values are JSON already."""
    return ",\n ".join(f'"{key}": {value}' for key, value in members.items())


def csv_row(items: Iterable[object]) -> str:
    """None is an empty cell."""
    return ",".join("" if item is None else cell(item) for item in items) + "\n"


def cell(name: object) -> str:
    """Users' text, which a spreadsheet must not take for a formula."""
    text = str(name)
    if isinstance(name, str) and text.startswith(("=", "+", "-", "@", "\t", "\r")):
        text = "'" + text
    return text if _SPECIAL.isdisjoint(text) else '"' + text.replace('"', '""') + '"'
