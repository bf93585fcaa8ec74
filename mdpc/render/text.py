"""Sections as plain text, Markdown and LaTeX."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby

from mdpc.render.blocks import Block, Figure, Html, Lines, Math, Remark, Section, Table
from mdpc.render.columns import align

GREEK_NAMES = {
    letter: unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    for letter in "αβγδεζηθικλμνξπρστυφχψω"
}
# How math mode spells the characters that are special to TeX.
TEX_ESCAPES = {
    **{c: "\\" + c for c in "#$%&_{}"},
    "\\": r"\backslash ",
    "^": r"\wedge ",
    "~": r"\sim ",
}
_IN_MATH_MODE = {
    **TEX_ESCAPES,
    **{c: c for c in "<>|["},
    **{c: "\\" + name for c, name in GREEK_NAMES.items()},
    "−": "-",
    "≈": r"\approx",
    "∞": r"\infty",
    "…": r"\dots",
    "→": r"\to",
    "←": r"\leftarrow",
    "·": r"\cdot",
}
_PARAGRAPH_WIDTH = 98


def as_text(sections: Iterable[Section]) -> str:
    """A blank line parts the blocks, and those under a title are indented."""
    parts = []
    for section in sections:
        indent = "  " if section.title else ""
        parts.append(section.title)
        parts += ("\n".join(indent + line for line in _lines(x)) for x in section.blocks)
    return _paragraphs(parts)


def _lines(block: Block) -> Iterable[str]:
    match block:
        case Html() | Figure():
            return ()
        case str():
            from textwrap import wrap

            return wrap(block, _PARAGRAPH_WIDTH, break_long_words=False, break_on_hyphens=False)
        case Remark(text):
            return [text] if text else []
        case Lines(lines):
            return lines
        case Table():
            return [*block.above, *align(block.rows, block.right), *block.below]
    return block.lines()


def as_markdown(sections: Iterable[Section]) -> str:
    return _typeset(sections, _markdown_prose, "## %s", "$$\n%s\n$$", _markdown_table)


def as_latex(sections: Iterable[Section]) -> str:
    """A part of a document that loads `amsmath`."""
    return _typeset(sections, latex_prose, r"\subsection*{%s}", "\\[\n%s\n\\]", _latex_table)


def _typeset(
    sections: Iterable[Section],
    prose: Callable[[str], str],
    title: str,
    display: str,
    table: Callable[[list[list[str]]], str],
) -> str:
    """In the markup language that escapes text by `prose`, has these templates for a title and a
    displayed formula, and sets a table of escaped cells by `table`."""
    parts: list[str] = []
    for section in sections:
        parts.append(section.title and title % prose(section.title))
        for block in section.blocks:
            if isinstance(block, Math):
                parts += (display % formula for formula in block.formulas())
            elif isinstance(block, Table):
                cells = [list(map(prose, row)) for row in rectangular(block)]
                parts += [*map(prose, block.above), table(cells), *map(prose, block.below)]
            elif isinstance(block, str) and not isinstance(block, Html):
                parts.append(prose(block))
            else:
                parts += (prose(line.strip()) for line in _lines(block))
    return _paragraphs(parts)


def _markdown_table(rows: list[list[str]]) -> str:
    first, *rest = (f"| {' | '.join(row)} |" for row in rows)
    return "\n".join([first, "|---" * len(rows[0]) + "|", *rest])


def _latex_table(rows: list[list[str]]) -> str:
    first, *rest = (" & ".join(row) + r" \\" for row in rows)
    begin = rf"\begin{{tabular}}{{{'l' * len(rows[0])}}}"
    return "\n".join([begin, first + r" \hline", *rest, r"\end{tabular}"])


def _markdown_prose(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|$&#~])", r"\\\1", text)


def latex_prose(text: str) -> str:
    """Text for use outside a formula, with special characters and symbols set in math mode."""
    runs = ((is_math, "".join(run)) for is_math, run in groupby(text, _IN_MATH_MODE.__contains__))
    parts = (
        f"${' '.join(map(_IN_MATH_MODE.__getitem__, run))}$" if is_math else run
        for is_math, run in runs
    )
    return "".join(parts).replace("--", "-{}-")


def rectangular(table: Table) -> list[Sequence[str]]:
    """A table's rows at full length, with its headings merged into exactly one row."""
    count = max(map(len, table.rows))
    rows = [[*row, *[""] * (count - len(row))] for row in table.rows]
    heading = [" ".join(row[at] for row in rows[: table.headings]).strip() for at in range(count)]
    return [heading, *rows[table.headings :]]


def _paragraphs(parts: Iterable[str]) -> str:
    return "\n\n".join(filter(None, parts)) + "\n"
