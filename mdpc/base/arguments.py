"""Checks of arguments, and of the optional libraries that they call for."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import TypeVar

from mdpc.base import limits
from mdpc.base.diagnostics import Diagnostic, LimitError, SpecError, listing, suggest

_T = TypeVar("_T")


def one_of(what: str, given: _T, known: Collection[str]) -> _T:
    if not isinstance(given, str) or given not in known:
        message = f"{what} must be one of {listing(known, most=20)}, but is {given!r}"
        raise SpecError(Diagnostic(message, notes=suggest(str(given), known)))
    return given


def whole(what: str, given: object, least: int = 1, most: int | str = 2**62) -> int:
    """`given` as an int in a range. `most` is a number, or the name of a limit."""
    limit, most = (most, int(getattr(limits, most))) if isinstance(most, str) else (None, most)
    if isinstance(given, bool) or not isinstance(given, Integral) or int(given) < least:
        raise SpecError(f"{what} must be a whole number, {least} or more, but is {given!r}")
    if int(given) > most:
        raise LimitError(f"{what} may be at most {most:,}, but is {int(given):,}", limit=limit)
    return int(given)


def between(what: str, given: object, low: float = -math.inf, high: float = math.inf) -> float:
    if not isinstance(given, Real) or not (math.isfinite(given) and low <= float(given) <= high):
        span = f"a number from {low:g} to {high:g}" if math.isfinite(high) else "a finite number"
        raise SpecError(f"{what} must be {span}, but is {given!r}")
    return float(given)


def require(library: str, extra: str, job: str) -> None:
    """Refuse a job whose optional library is missing, and say which extra has it."""
    from importlib.util import find_spec

    if find_spec(library) is None:
        message = f"{job} needs {library}, which comes with the extra mdpc[{extra}]"
        advice = f"run `pip install '.[{extra}]'` in mdpc's folder, or `pip install {library}`"
        raise SpecError(Diagnostic(message, notes=(advice,)))
