"""Values given from outside a spec, by `--set` or from Python, as expressions of the language."""

from collections.abc import Mapping, Set
from typing import NamedTuple

import numpy as np

from mdpc.base.diagnostics import SpecError
from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.numerals import exact_text, from_python
from mdpc.lang.mdp.characters import read_source
from mdpc.lang.mdp.parser import parse_expression
from mdpc.lang.mdp.syntax import Expression
from mdpc.lang.mdp.types import NUMBER, STRING, Type


class Settings(NamedTuple):
    """Each value is a Python value, the text of an expression, or a parsed expression."""

    values: Mapping[str, object] = {}
    discount: object = None
    horizon: object = None
    entropy: object = None


class Given(NamedTuple):
    """A parameter's value as one of mdpc's own numbers, which is known to lie in its interval."""

    number: Number


class Default(NamedTuple):
    """A value for a `double` constant of a PRISM model, to be used only if it has none."""

    number: Number


def parse_setting(label: str, value: object, wanted: Type = NUMBER) -> Expression:
    """`label` names the value in messages. The `wanted` type says if a str is text or code."""
    if isinstance(value, Expression):
        return value
    is_code = isinstance(value, str) and (wanted != STRING or value.startswith('"'))
    try:
        text = str(value) if is_code else _spell(value, wanted)
    except (ValueError, TypeError):
        raise SpecError(f"{label}: {value!r} is not a value that a spec can hold") from None
    return parse_expression(read_source(label, text.strip()))


def _spell(value: object, wanted: Type | None) -> str:
    item, key = (wanted.item, wanted.key) if wanted else (None, None)
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, str):
        quoted = '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'
        return quoted if wanted in (STRING, None) else value
    if isinstance(value, Mapping):
        return (
            "{" + ", ".join(f"{_spell(k, key)}: {_spell(v, item)}" for k, v in value.items()) + "}"
        )
    if isinstance(value, Set):
        return "{" + ", ".join(_spell(member, item) for member in value) + "}"
    if isinstance(value, range) and value.step == 1 and wanted and wanted.kind == "range":
        return f"{value.start}..{value.stop - 1}"
    if isinstance(value, list | tuple | range | np.ndarray):
        return "[" + ", ".join(_spell(member, item) for member in value) + "]"
    return exact_text(from_python(value))
