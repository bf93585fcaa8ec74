"""A document of paragraphs, equations, tables and matrices, set as text, Markdown or LaTeX."""

import re
from collections.abc import Iterable, Iterator, Sequence
from textwrap import fill
from typing import NamedTuple

from mdpc.explanation.bellman import Equation, Tree
from mdpc.explanation.typesetting import Latex, Text, latex_prose
from mdpc.render.columns import align

_WIDTH = 100
_MARKDOWN_SPECIAL = re.compile(r"([\\`*_\[\]<>|$&#~])")


class Rule(NamedTuple):
    """A general formula, written both ways."""

    text: str
    latex: str


class Table(NamedTuple):
    """The first row is the heading."""

    rows: Sequence[Sequence[str]]


class Matrices(NamedTuple):
    """A square matrix and some column vectors, whose rows belong to the states."""

    states: Sequence[str]
    square: Sequence[Sequence[Tree]]
    columns: dict[str, Sequence[Tree]]


Block = str | Rule | Table | Matrices | list[Equation]


class Section(NamedTuple):
    key: str
    title: str
    blocks: Sequence[Block]


class Document:
    """Prints as text, and shows as Markdown in a notebook. `names` are the symbols' names."""

    def __init__(self, sections: Sequence[Section], names: Sequence[str] = ()) -> None:
        self.sections, self.names = sections, names
        self._text, self._latex = Text(names), Latex(names)

    def text(self) -> str:
        parts = []
        for section in self.sections:
            parts += [section.title] * bool(section.title)
            indent = "  " * bool(section.title)
            for block in section.blocks:
                parts.append("\n".join(indent + line for line in self._plain(block)))
        return "\n\n".join(parts) + "\n"

    def _plain(self, block: Block) -> Iterable[str]:
        match block:
            case str():
                return fill(
                    block, _WIDTH - 2, break_long_words=False, break_on_hyphens=False
                ).split("\n")
            case Rule():
                return block.text.split("\n")
            case Table(rows):
                return align(rows)
            case Matrices(states, square, columns):
                rows = [["P", *states, "", *columns]]
                for state, row, *rest in zip(states, square, *columns.values(), strict=True):
                    rows.append([state, *map(self._text, row), "│", *map(self._text, rest)])
                return align(rows)
        return [line for equation in block for line in self._text.lines(equation)]

    def markdown(self) -> str:
        parts = []
        for section in self.sections:
            parts += [f"## {_escaped(section.title)}"] * bool(section.title)
            for block in section.blocks:
                if isinstance(block, Table):
                    heading, *rows = (f"| {' | '.join(map(_escaped, x))} |" for x in block.rows)
                    parts.append("\n".join([heading, "|---" * len(block.rows[0]) + "|", *rows]))
                elif isinstance(block, str):
                    parts.append(_escaped(block))
                else:
                    parts += (f"$$\n{formula}\n$$" for formula in self._formulas(block))
        return "\n\n".join(parts) + "\n"

    def latex(self) -> str:
        """A part of a document that loads `amsmath`."""
        parts = []
        for section in self.sections:
            parts += [rf"\subsection*{{{latex_prose(section.title)}}}"] * bool(section.title)
            for block in section.blocks:
                if isinstance(block, Table):
                    rows = (" & ".join(map(latex_prose, row)) + r" \\" for row in block.rows)
                    begin = rf"\begin{{tabular}}{{{'l' * len(block.rows[0])}}}"
                    parts.append(
                        "\n".join([begin, next(rows) + r" \hline", *rows, r"\end{tabular}"])
                    )
                elif isinstance(block, str):
                    parts.append(latex_prose(block))
                else:
                    parts += (f"\\[\n{formula}\n\\]" for formula in self._formulas(block))
        return "\n\n".join(parts) + "\n"

    def _formulas(self, block: Rule | Matrices | list[Equation]) -> Iterator[str]:
        if isinstance(block, Rule):
            yield block.latex
        elif isinstance(block, Matrices):
            columns = {name: [[x] for x in column] for name, column in block.columns.items()}
            named = {"s": [[state] for state in block.states], "P": block.square, **columns}
            yield ", \\quad\n".join(f"{name} = {self._matrix(x)}" for name, x in named.items())
        else:
            yield self._latex.aligned(block)

    def _matrix(self, rows: Sequence[Sequence[Tree]]) -> str:
        # An array, since `pmatrix` takes at most ten columns.
        body = " \\\\ ".join(" & ".join(map(self._latex, row)) for row in rows)
        return rf"\left(\begin{{array}}{{{'c' * len(rows[0])}}} {body} \end{{array}}\right)"

    def __str__(self) -> str:
        return self.text().rstrip("\n")

    __repr__ = __str__
    _repr_markdown_ = markdown


def _escaped(text: str) -> str:
    return _MARKDOWN_SPECIAL.sub(r"\\\1", text)
