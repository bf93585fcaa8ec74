"""A matplotlib figure in mdpc's style, made without pyplot and so without a display."""

import io
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, wraps
from typing import Any, ParamSpec

from matplotlib import font_manager, rc_context
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.text import Text

from mdpc.base.diagnostics import Diagnostic, SpecWarning
from mdpc.base.files import PathLike, checked_suffix, replacing
from mdpc.render.plots import palette

_P = ParamSpec("_P")
# Keyword arguments for matplotlib, which its stubs type one by one.
Style = dict[str, Any]
_BASE_FONT = "DejaVu Sans"

_STYLE: Any = {
    "font.family": _BASE_FONT,
    "font.size": 13,
    "text.color": palette.INK,
    # A `$` in a name is a dollar sign.
    "text.parse_math": False,
    "text.usetex": False,
    "axes.titlesize": 13,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.axisbelow": True,
    "grid.color": palette.PALE_GREY,
    "legend.frameon": False,
    "legend.fontsize": 12,
    "lines.linewidth": 2.2,
    "svg.hashsalt": "mdpc",
    "pdf.fonttype": 42,
}
_UNDATED = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
_CHINESE_FONTS = ("Noto Sans CJK SC", "PingFang SC", "Microsoft YaHei", "WenQuanYi Micro Hei")


class Plot(Figure):
    def render(self, kind: str, dpi: int = 150) -> bytes:
        """As "svg", "png" or "pdf"."""
        content = io.BytesIO()
        with rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # said once, in `_families_for`
            self.savefig(content, format=kind, dpi=dpi, metadata=_UNDATED.get(kind))
        return content.getvalue()

    def save(self, path: PathLike) -> None:
        """As a .svg, .png or .pdf file."""
        content = self.render(checked_suffix(path, (".svg", ".png", ".pdf"))[1:])
        with replacing(path) as file:
            file.write(content)

    def _repr_png_(self) -> bytes:
        return self.render("png", dpi=80)


def styled(draw: Callable[_P, Plot]) -> Callable[_P, Plot]:
    """Decorates a function that draws, to use mdpc's style without changing the user's own."""

    @wraps(draw)
    def in_style(*args: _P.args, **kwargs: _P.kwargs) -> Plot:
        with rc_context(_STYLE):
            plot = draw(*args, **kwargs)
            texts = plot.findobj(Text)
            families = _families_for("".join(text.get_text() for text in texts))
            for text in texts:
                text.set_fontfamily(families)
        return plot

    return in_style


def new_plot(title: str, subtitle: str, width: float = 10, height: float = 5.6) -> Plot:
    plot = Plot(figsize=(width, height), layout=ConstrainedLayoutEngine(h_pad=0.1, w_pad=0.12))
    # The blank line keeps room for the subtitle.
    size = min(17, 125 * width / (len(title) + wide_characters(title)))
    plot.suptitle(title + "\n" * bool(subtitle), fontsize=size, linespacing=17 / size)
    small = min(12, 120 * width / max(len(subtitle), 1))
    plot.text(
        0.5, 1 - 0.44 / height, subtitle, ha="center", va="top", size=small, color=palette.GREY
    )
    return plot


def wide_characters(text: str) -> int:
    """How many are East Asian, and so twice as wide as others."""
    return sum(ord(c) > 0x2E80 for c in text)


def series_style(number: int) -> Style:
    number %= len(palette.SERIES)
    return {"color": palette.SERIES[number], "linestyle": palette.DASHES[number]}


def legend_beside(axes: Axes, title: str | None = None, handles: Sequence[Artist] = ()) -> None:
    """Outside the axes, where it covers nothing. Every label is shown, even one such as `_x`."""
    lines = handles or [x for x in axes.lines if not str(x.get_label()).startswith("_child")]
    labels = [str(line.get_label()) for line in lines]
    axes.legend(
        lines, labels, title=title, loc="upper left", bbox_to_anchor=(1.01, 1), alignment="left"
    )


def _families_for(text: str) -> list[str]:
    """Fonts that together hold every character of a text, as Chinese names need."""
    families = [_BASE_FONT]
    missing = set(map(ord, text)) - _characters(_BASE_FONT) - {ord("\n")}
    for family in _installed_fonts() if missing else ():
        if found := missing & _characters(family):
            families.append(family)
            missing -= found
        if not missing:
            break
    if missing:
        message = f"no font here has `{''.join(map(chr, sorted(missing)[:8]))}`, so boxes are drawn"
        advice = "install one, for example with `apt install fonts-noto-cjk`"
        warnings.warn(SpecWarning(Diagnostic(message, None, (advice,), "warning")), stacklevel=2)
    return families


def _installed_fonts() -> list[str]:
    manager = font_manager.fontManager
    # matplotlib's list dates from its first run, and misses any font installed since.
    for path in set(font_manager.findSystemFonts()) - {font.fname for font in manager.ttflist}:
        with suppress(RuntimeError, OSError, NotImplementedError):
            manager.addfont(path)
    names = {x.name for x in manager.ttflist if not x.name.lower().startswith("last")}
    return sorted(names, key=lambda x: (x not in _CHINESE_FONTS, "Sans" not in x, "Mono" in x, x))


@cache
def _characters(family: str) -> frozenset[int]:
    font = font_manager.get_font(
        font_manager.findfont(font_manager.FontProperties(family=[family]))
    )
    return frozenset(font.get_charmap())
