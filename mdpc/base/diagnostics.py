"""Diagnostics as data, the errors that carry them, and the one renderer that draws them."""

import re
from bisect import bisect_left
from collections.abc import Iterable
from functools import lru_cache
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from fractions import Fraction

_LONGEST_EXCERPT = 160
_MOST_COMPARED = 1000


class Source(NamedTuple):
    name: str
    text: str


class Span(NamedTuple):
    """The characters `start:end` of a source."""

    source: Source
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    @property
    def line(self) -> int:
        return bisect_left(_line_breaks(self.source.text), self.start) + 1

    @property
    def column(self) -> int:
        return self.start - self.source.text.rfind("\n", 0, self.start)

    def to(self, last: "Span") -> "Span":
        return Span(self.source, self.start, last.end)

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"

    def __repr__(self) -> str:
        return str(self)


class Diagnostic(NamedTuple):
    message: str
    span: Span | None = None
    notes: tuple[str, ...] = ()
    severity: Literal["error", "warning", "note"] = "error"

    def __str__(self) -> str:
        heading = f"{self.severity}: {self.message}"
        lines = [heading] if self.span is None else [f"{self.span}: {heading}", *_quote(self.span)]
        return "\n".join([*lines, *(f"  {note}" for note in self.notes)])


class MdpcError(Exception):
    """An error meant for the user, with all its diagnostics."""

    def __init__(self, *diagnostics: Diagnostic | str) -> None:
        self.diagnostics = [Diagnostic(d) if isinstance(d, str) else d for d in diagnostics]
        super().__init__(*self.diagnostics)

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.diagnostics))


class SpecError(MdpcError, ValueError):
    """The spec, arrays, policy or options are wrong."""


class InfeasibleError(SpecError):
    """No policy meets the requirements. `closest` is as near as the total of `measure` can come to
    its bound, while the requirements declared before that one are met."""

    measure: str
    closest: "Fraction | float"


class LimitError(MdpcError):
    """The job is over a limit, or the accuracy asked for cannot be proved."""

    def __init__(self, *diagnostics: Diagnostic | str, limit: str | None = None) -> None:
        """`limit` is the name in `limits` that would let the job go on."""
        found = MdpcError(*diagnostics).diagnostics
        super().__init__(*(x._replace(notes=(*x.notes, *_how_to_raise(limit))) for x in found))


class SpecWarning(UserWarning):
    """The input is valid, but may not mean what its author thinks."""


class Fault(Exception):
    """An evaluation error, such as a division by 0. Callers add the place and the state."""

    def __init__(self, message: str, *notes: str, span: Span | None = None) -> None:
        super().__init__(message)
        self.notes = notes
        self.span = span

    def diagnostic(self, *context: str) -> Diagnostic:
        return Diagnostic(str(self), self.span, (*context, *self.notes))


class OverLimit(Fault):
    """An operation's value is too large to compute."""

    def __init__(
        self, message: str, *notes: str, span: Span | None = None, limit: str | None = None
    ) -> None:
        super().__init__(message, *notes, *_how_to_raise(limit), span=span)

    def refusal(self, span: Span | None = None) -> LimitError:
        return LimitError(Diagnostic(str(self), self.span or span, self.notes))


class Undecided(Fault):
    """Bounds overlap, so a comparison has no proven answer."""


def in_source_order(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    return sorted(diagnostics, key=lambda d: -1 if d.span is None else d.span.start)


def suggest(name: str, known: Iterable[str]) -> tuple[str, ...]:
    """A note with the known name nearest to a wrong one, if any is near."""
    from difflib import get_close_matches

    by_folded = {candidate.casefold(): candidate for candidate in known}
    folded, candidates = name.casefold()[:_LONGEST_EXCERPT], sorted(by_folded)
    first = max(0, bisect_left(candidates, folded) - _MOST_COMPARED // 2)
    first = min(first, max(0, len(candidates) - _MOST_COMPARED))
    nearest = get_close_matches(folded, candidates[first : first + _MOST_COMPARED], n=1)
    return tuple(f"did you mean `{by_folded[match]}`?" for match in nearest)


def listing(items: Iterable[object], most: int = 12) -> str:
    names = [str(item) for item in items]
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def _how_to_raise(limit: str | None) -> tuple[str, ...]:
    note = f"to raise the limit: --limit {limit}=N, or in Python mdpc.set_limits({limit}=N)"
    return (note,) if limit else ()


@lru_cache(maxsize=4)
def _line_breaks(text: str) -> list[int]:
    return [match.start() for match in re.finditer("\n", text)]


def _printable(text: str) -> str:
    """Replace control characters, which would act on the terminal."""
    return "".join(c if c.isprintable() else " " if c.isspace() else "\ufffd" for c in text)


def _quote(span: Span) -> list[str]:
    from rich.cells import cell_len

    text = span.source.text
    before = text[span.start - span.column + 1 : span.start]
    rest = text[span.start : span.start + _LONGEST_EXCERPT].partition("\n")[0]
    if len(before) > _LONGEST_EXCERPT:
        before = "…" + before[-_LONGEST_EXCERPT // 2 :]
    before, rest = _printable(before.expandtabs(4)), _printable(rest)
    underline = "^" * max(1, cell_len(rest[: span.end - span.start]))
    number = f"{span.line:>4}"
    return [
        f"{number} | {before}{rest}".rstrip(),
        f"{'':{len(number)}} | {'':{cell_len(before)}}{underline}",
    ]
