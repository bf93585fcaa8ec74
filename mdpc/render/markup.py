"""HTML built so that text cannot become markup: a plain `str` is always escaped."""

from base64 import b64encode
from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files


class Html(str):
    """Text that is markup already."""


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
    end = "" if name in ("img", "input", "meta") else f"</{name}>"
    return Html(f"<{name}{spelt}>{joined(children)}{end}")


def table(heading: Sequence[object], rows: Iterable[Html | Sequence[object]]) -> Html:
    head = tag("thead", tag("tr", *(tag("th", cell) for cell in heading)))
    body = (x if isinstance(x, Html) else tag("tr", *(tag("td", cell) for cell in x)) for x in rows)
    return tag("div", tag("table", head, tag("tbody", *body)), class_="scrolls")


def remark(text: str) -> Html:
    return tag("p", text, class_="remark")


def image(svg: bytes, description: str) -> Html:
    return tag("img", src=f"data:image/svg+xml;base64,{b64encode(svg).decode()}", alt=description)


def asset(name: str) -> Html:
    return Html(files("mdpc.visualization").joinpath(name).read_text(encoding="utf-8"))
