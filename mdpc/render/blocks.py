"""What a document for people is made of. Each format knows these types, and no others."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple, Protocol

from mdpc.base.files import PathLike


class Picture(Protocol):
    """A matplotlib figure, a Graphviz diagram or an HTML report."""

    def render(self, kind: str) -> bytes: ...

    def save(self, path: PathLike) -> None: ...


class Html(str):
    """Text that is HTML already. As a block, it appears only in HTML."""


class Lines(NamedTuple):
    """Lines that are neither wrapped nor joined. An empty block is left out."""

    lines: Sequence[str]


class Remark(NamedTuple):
    """A line of lesser weight, such as a note. An empty one is left out."""

    text: str


class Table(NamedTuple):
    """`rows` begins with `headings` rows of column titles, and a row may stop short.

    The columns numbered in `right` are flush right in text. `above` and `below` are lines that go
    with the table.
    """

    rows: Sequence[Sequence[str]]
    right: Collection[int] = ()
    headings: int = 1
    above: Sequence[str] = ()
    below: Sequence[str] = ()


class Figure(NamedTuple):
    """A picture that is drawn only for HTML. `description` is a noun phrase, as "the graph"."""

    draw: Callable[[], Picture]
    description: str


class Math(ABC):
    """Displayed mathematics, which is typeset only in the notation that is asked for."""

    @abstractmethod
    def lines(self) -> Iterable[str]:
        """As plain text."""

    @abstractmethod
    def formulas(self) -> Iterable[str]:
        """As LaTeX for math mode, one string for each display."""


# A plain string is a paragraph, which is wrapped.
Block = str | Html | Lines | Remark | Table | Figure | Math


class Section(NamedTuple):
    """`title` may be empty. `key` names the section for programs."""

    blocks: Sequence[Block]
    title: str = ""
    key: str = ""
