"""The values that a sweep gives to one name: from a list, a range, or the text of either."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Set
from contextlib import suppress
from fractions import Fraction
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from mdpc.base import limits
from mdpc.base.diagnostics import Diagnostic, LimitError, SpecError
from mdpc.base.numbers.numerals import exact_text, from_python, show, to_python

_NUMBER = r"\s*([-+]?(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d{1,3})?|[-+]?\d+/0*[1-9]\d*)\s*"
_RANGE = re.compile(rf"{_NUMBER}\.\.{_NUMBER}(?:([:@]){_NUMBER})?")
_WITH_COLONS = re.compile(rf"{_NUMBER}(?::{_NUMBER})+")
_TOKEN = re.compile(r'"(?:\\.|[^"\\])*"|.', re.DOTALL)
_LONGEST_NUMBER = 1000
_FORMS = (
    "a list is written 0.1,0.5,0.9, and the integers from 2 to 9 are 2..9",
    "0..1:0.1 goes in steps of 0.1, and 0..1@11 takes 11 evenly spaced values",
)


class Setting(NamedTuple):
    """One value of a swept name: a Fraction if it is a plain number, or else what the user gave.

    Equal values have the same `text`.
    """

    text: str
    value: Any

    @classmethod
    def of(cls, given: object) -> "Setting":
        is_numeral = (
            isinstance(given, str) and len(given) < _LONGEST_NUMBER and re.fullmatch(_NUMBER, given)
        )
        if is_numeral or (isinstance(given, Number) and not isinstance(given, bool)):
            with suppress(ValueError):
                number = from_python(given)
                text = exact_text(number) if "≈" in show(number) else show(number)
                return cls(text, to_python(number))
        return cls(given.strip() if isinstance(given, str) else canonical_text(given), given)

    @property
    def is_number(self) -> bool:
        return isinstance(self.value, Fraction)

    @property
    def for_spec(self) -> object:
        return self.text if self.is_number else self.value


def read_axis(name: str, given: object) -> list[Setting]:
    """The values of one name, in the order given, without repeats."""
    if isinstance(given, str):
        given = (value for item in _items(name, given) for value in _expanded(name, item))
    elif not isinstance(given, Iterable):
        raise SpecError(f"the values of `{name}` must be a list, a range or text, not {given!r}")
    settings: dict[str, Setting] = {}
    for count, value in enumerate(given, 1):
        check_count(count)
        setting = Setting.of(value)
        settings.setdefault(setting.text, setting)
    if not settings:
        raise SpecError(f"`{name}` has no values to sweep over")
    return list(settings.values())


def check_count(count: int) -> None:
    if count > limits.SWEEP_POINTS:
        raise LimitError(
            f"a sweep may have at most {limits.SWEEP_POINTS:,} points", limit="SWEEP_POINTS"
        )


def canonical_text(value: object) -> str:
    """Text that is the same for equal settings, and differs for all others."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    elif hasattr(value, "to_csv"):  # pandas prints only the ends of a long table
        value = value.to_csv()
    if isinstance(value, Mapping):
        return (
            "{"
            + ", ".join(f"{canonical_text(k)}: {canonical_text(v)}" for k, v in value.items())
            + "}"
        )
    if isinstance(value, Set):
        return "{" + ", ".join(sorted(map(canonical_text, value))) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(canonical_text, value)) + "]"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str | bool) else str(value)


def _items(name: str, text: str) -> list[str]:
    """Split at the commas that are outside brackets and strings."""
    items: list[list[str]] = [[]]
    depth = 0
    for token in _TOKEN.findall(text):
        depth += (token in "([{") - (token in ")]}")
        if token in ",，" and depth == 0:
            items.append([])
        else:
            items[-1].append(token)
    found = [item for tokens in items if (item := "".join(tokens).strip())]
    if "..." in found or "…" in found:
        raise _refusal(name, text, "cannot guess what the dots stand for")
    return found


def _expanded(name: str, item: str) -> Iterator[str | Fraction]:
    if _WITH_COLONS.fullmatch(item):
        raise _refusal(name, item, "programs disagree on what colons alone mean")
    match = _RANGE.fullmatch(item) if len(item) < _LONGEST_NUMBER else None
    if match is None:
        if ".." in item and not set(item) & set('([{"'):
            raise _refusal(name, item, "this is not a range of numbers")
        yield item
        return
    low, high, spacing = Fraction(match[1]), Fraction(match[2]), Fraction(match[4] or 1)
    if match[3] == "@":
        if spacing.denominator != 1 or spacing < 2:
            raise _refusal(name, item, "the count must be a whole number, at least 2")
        step, count = (high - low) / (spacing - 1), int(spacing)
    else:
        if match[3] is None and (low.denominator, high.denominator) != (1, 1):
            raise _refusal(name, item, "this range needs a step or a count")
        if spacing == 0 or (spacing < 0 and low < high):
            raise _refusal(name, item, "this step never reaches the end")
        step = abs(spacing) if low <= high else -abs(spacing)
        count = (high - low) // step + 1
    check_count(count)
    yield from (low + step * nth for nth in range(count))


def _refusal(name: str, item: str, why: str) -> SpecError:
    return SpecError(Diagnostic(f"{name}={item}: {why}", notes=_FORMS))
