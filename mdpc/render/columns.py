"""Text in aligned columns."""

from collections.abc import Collection, Sequence
from itertools import zip_longest

# Symbols of width 1 that our own tables use, so that they need not load the table of widths.
_NARROW_SYMBOLS = dict.fromkeys(map(ord, "≈←↑→↓■·•…"))


def width(text: str) -> int:
    """In a terminal's cells, of which a Chinese character takes two."""
    if text.translate(_NARROW_SYMBOLS).isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def align(rows: Sequence[Sequence[str]], right: Collection[int] = ()) -> list[str]:
    """One line per row. The columns numbered in `right` are set flush right."""
    columns = []
    for number, cells in enumerate(zip_longest(*rows, fillvalue="")):
        widths = list(map(width, cells))
        widest = max(widths)
        if widest:
            pairs = zip(cells, (" " * (widest - own) for own in widths), strict=True)
            columns.append([gap + cell if number in right else cell + gap for cell, gap in pairs])
    return ["  ".join(cells).rstrip() for cells in zip(*columns, strict=True)]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shortened(name: object, most: int = 48) -> str:
    """On one line of at most so many characters, with its middle left out if need be."""
    text = "".join(c if c.isprintable() else " " for c in str(name))
    return text if len(text) <= most else f"{text[: most - 9]}…{text[-8:]}"
