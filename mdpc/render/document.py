"""The document model: a result describes itself once, and every format is rendered from that.

A result is a `Result` whose `document()` returns its own subclass of `Document`. The command line,
notebooks, `to_dataframe` and `mdpc.show` use only these two classes.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from mdpc.base.arguments import require
from mdpc.base.diagnostics import SpecError
from mdpc.render.blocks import Picture, Section
from mdpc.render.text import as_latex, as_markdown, as_text

if TYPE_CHECKING:
    import pandas

    from mdpc.render.encoding import JsonLayout, Row


class Detail(NamedTuple):
    """How much to show: only a `summary`, or `everything` where a long table would be cut short.

    `digits` is the most significant digits of a rounded number for people.
    """

    summary: bool = False
    everything: bool = False
    digits: int = 6


USUAL = Detail()
MOST_NOTEBOOK_ROWS = 24


class Focus(NamedTuple):
    """What to draw: around or through `state`, to `depth` steps, along the variables `axes`.

    `is_source` says that a graph is wanted as DOT text, so that its size matters less.
    """

    state: object = None
    depth: int | None = None
    axes: Sequence[str] = ()
    is_source: bool = False


class Document:
    """A subclass gives `sections`, `data` and `rows`, and whichever other parts it has.

    A part is computed only when a format needs it.
    """

    json_layout: "JsonLayout" = "members"
    # The kinds of picture that `mdpc.show` may ask for.
    kinds: Sequence[str] = ()

    def sections(self) -> Iterable[Section]:
        """For people: text, Markdown, LaTeX and HTML."""
        raise NotImplementedError

    def data(self) -> Mapping[str, object]:
        """The members of a JSON object, of which an iterator is streamed; see `as_json`."""
        raise NotImplementedError

    def rows(self) -> Iterable["Row"]:
        """A tidy table for CSV, with the column names first."""
        raise NotImplementedError

    def columns(self) -> Mapping[str, object]:
        """The columns of a DataFrame: by default those of `rows`, which must then not be `Raw`."""
        return columns_of(*self.rows())

    def html_sections(self) -> Iterable[Section]:
        """What a notebook shows, where that is more than `sections` or shorter."""
        return self.sections()

    def picture(self, kind: str | None, focus: Focus) -> Picture:
        """One of `kinds`, or the most telling one for None."""
        raise SpecError("this result has no picture")

    def notes(self) -> Sequence[str]:
        """Remarks that `sections` and `data` hold, and for which CSV has no place."""
        return ()

    def side_notes(self, form: str) -> Sequence[str]:
        """What must be said beside the output in this format, on standard error."""
        return self.notes() if form == "csv" else ()

    def render(self, form: str) -> Iterator[str]:
        """In pieces, as "text" or "table", "markdown", "latex", "html", "json" or "csv"."""
        if form in ("json", "csv"):
            from mdpc.render.encoding import as_json, csv_row

            if form == "json":
                return as_json(self.data(), self.json_layout)
            return map(csv_row, self.rows())
        whole = {"markdown": self.markdown, "latex": self.latex, "html": self.html}
        return iter([(whole | {"text": self.text, "table": self.text})[form]()])

    def text(self) -> str:
        return as_text(self.sections())

    def markdown(self) -> str:
        return as_markdown(self.sections())

    def latex(self) -> str:
        """A part of a document that loads `amsmath`."""
        return as_latex(self.sections())

    def html(self) -> str:
        from mdpc.render.markup import as_html

        return str(as_html(self.html_sections()))

    def to_dataframe(self) -> "pandas.DataFrame":
        require("pandas", "plot", "a data frame")
        import pandas

        return pandas.DataFrame(self.columns())


class Result:
    """Anything that a command prints, a notebook shows or `mdpc.show` draws."""

    def document(self, detail: Detail = USUAL) -> Document:
        raise NotImplementedError

    def to_dataframe(self) -> "pandas.DataFrame":
        """A tidy pandas table."""
        return self.document().to_dataframe()

    def _repr_html_(self) -> str | None:
        return self.document().html()


def columns_of(names: Sequence[object], *rows: Sequence[object]) -> dict[str, list[object]]:
    return {str(name): [row[at] for row in rows] for at, name in enumerate(names)}


def require_matplotlib() -> None:
    """To be called before a module of plots is imported."""
    require("matplotlib", "plot", "a picture")
