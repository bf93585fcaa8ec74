"""Blocks as HTML. Users' text cannot become markup, since a plain `str` is always escaped."""

import re
import warnings
from base64 import b64encode
from collections.abc import Callable, Iterable, Sequence
from html import escape
from importlib.resources import files

from mdpc.base.diagnostics import MdpcError, SpecWarning
from mdpc.render.blocks import Block, Figure, Lines, Remark, Section, Table
from mdpc.render.blocks import Html as Html
from mdpc.render.text import rectangular

# A phone has no room for more columns, and a cell for a longer word.
_MOST_COLUMNS, _LONG_WORD = 5, re.compile(r"[^\s,]{13}")


def as_html(sections: Iterable[Section]) -> Html:
    """A fragment that carries its own style, as a notebook needs."""
    parts: list[Html | None] = []
    with warnings.catch_warnings():
        # A picture that is left out says so in its place.
        warnings.simplefilter("ignore", SpecWarning)
        for section in sections:
            parts += [tag("h2", section.title) if section.title else None, html_of(section.blocks)]
    return tag("div", tag("style", asset("style.css")), *parts, class_="mdpc")


def html_of(blocks: Iterable[Block]) -> Html:
    return joined(map(_html, blocks))


def _html(block: Block) -> Html | None:
    match block:
        case Html():
            return block
        case str():
            return tag("p", block)
        case Remark(text):
            return remark(text) if text else None
        case Lines(lines):
            return tag("pre", "\n".join(lines)) if lines else None
        case Table():
            heading, *rows = rectangular(block)
            parts = *map(remark, block.above), table(heading, rows), *map(remark, block.below)
            return joined(parts)
        case Figure(draw, what):
            return attempt(lambda: tag("figure", image(draw().render("svg"), what)), what)
    return tag("pre", "\n".join(block.lines()))


def attempt(make: Callable[[], Html], description: str) -> Html:
    """A part that cannot be made leaves a remark and a warning, and does not lose the page."""
    try:
        return make()
    except MdpcError as error:
        first = error.diagnostics[0]
        message = f"{description} is left out: {first.message}"
        warnings.warn(
            SpecWarning(first._replace(message=message, severity="warning")), stacklevel=2
        )
        return remark("; ".join([message[0].upper() + message[1:], *first.notes[:1]]))


def joined(parts: Iterable[object]) -> Html:
    return Html(
        "".join(x if isinstance(x, Html) else escape(str(x)) for x in parts if x is not None)
    )


def tag(name: str, /, *children: object, **attributes: object) -> Html:
    """`class_` is `class`, and `data_x` is `data-x`. None is left out."""
    spelt = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(str(value))}"'
        for key, value in attributes.items()
        if value is not None
    )
    end = "" if name in ("img", "input", "meta", "wbr") else f"</{name}>"
    return Html(f"<{name}{spelt}>{joined(children)}{end}")


def table(heading: Sequence[object], rows: Iterable[Html | Sequence[object]]) -> Html:
    head = tag("thead", tag("tr", *(tag("th", cell) for cell in heading))) if any(heading) else None
    body = (x if isinstance(x, Html) else tag("tr", *map(cell, x)) for x in rows)
    kind = "wide" if head and len(heading) > _MOST_COLUMNS else None
    return tag("div", tag("table", head, tag("tbody", *body), class_=kind), class_="scrolls")


def cell(content: object, kind: str = "") -> Html:
    """Only a long word may be broken anywhere, so that a number stays in one piece."""
    if isinstance(content, Html):
        return tag("td", content, class_=kind or None)
    kind += " long" * bool(_LONG_WORD.search(str(content)))
    return tag("td", breakable(str(content)), class_=kind.strip() or None)


def breakable(text: str) -> Html:
    """A name such as `x=1,y=2`, which may wrap after a comma."""
    return Html(re.sub(r"(?<=,)(?=\S)(?!\d{3}\b)", tag("wbr"), escape(text)))


def remark(text: str) -> Html:
    return tag("p", text, class_="remark")


def image(svg: bytes, description: str) -> Html:
    return tag("img", src=f"data:image/svg+xml;base64,{b64encode(svg).decode()}", alt=description)


def badge(word: str) -> Html:
    """A verdict, in its colour."""
    kind = "good" if word in ("pass", "holds") else "bad" if word in ("fail", "fails") else "unsure"
    sign = {"good": "✓", "bad": "✗", "unsure": "?"}[kind]
    return tag("span", f"{sign} {word}", class_=f"badge {kind}")


def asset(name: str, package: str = "mdpc.render") -> Html:
    """The text of a style sheet or script that is shipped in the package."""
    return Html(files(package).joinpath(name).read_text(encoding="utf-8"))
