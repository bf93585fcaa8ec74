"""Finds fonts for names in scripts that matplotlib's own font lacks."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from matplotlib import font_manager

from mdpc.base.diagnostics import Diagnostic, SpecWarning

BASE = "DejaVu Sans"
_PREFERRED = ("Noto Sans CJK SC", "PingFang SC", "Microsoft YaHei", "WenQuanYi Micro Hei")


def families_for(text: str) -> list[str]:
    families, missing = [BASE], set(map(ord, text)) - _characters(BASE) - {ord("\n")}
    for family in _candidates() if missing else ():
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


def _candidates() -> Iterator[str]:
    manager = font_manager.fontManager
    # matplotlib's list dates from its first run, and misses any font installed since.
    for path in set(font_manager.findSystemFonts()) - {font.fname for font in manager.ttflist}:
        with suppress(RuntimeError, OSError, NotImplementedError):
            manager.addfont(path)
    names = {x.name for x in manager.ttflist if not x.name.lower().startswith("last")}
    yield from sorted(names, key=lambda x: (x not in _PREFERRED, "Sans" not in x, "Mono" in x, x))


@cache
def _characters(family: str) -> frozenset[int]:
    font = font_manager.get_font(
        font_manager.findfont(font_manager.FontProperties(family=[family]))
    )
    return frozenset(font.get_charmap())
