"""An explanation as JSON or CSV."""

from collections.abc import Iterator
from typing import Any

from mdpc.explanation.bellman import Equation
from mdpc.explanation.documents import Document, Matrices
from mdpc.explanation.typesetting import Algebra, Latex, Text
from mdpc.render.encoding import csv_row, dumps


def _equations(document: Document) -> Iterator[tuple[str, Equation]]:
    for section in document.sections:
        for block in section.blocks:
            if isinstance(block, list):
                yield from ((section.key, equation) for equation in block)


def as_json(document: Document) -> str:
    """`left`, `right` and the entries of the matrices are text for `sympy.sympify`."""
    from sympy import srepr

    text, latex, algebra = (kind(document.names) for kind in (Text, Latex, Algebra))
    data: dict[str, Any] = {"symbols": list(document.names), "equations": [], "notes": []}
    for key, equation in _equations(document):
        left, *_, right = equation.sides
        data["equations"].append(
            {
                "section": key,
                "text": text.equation(equation),
                "latex": latex.equation(equation),
                "left": srepr(algebra(left)),
                "right": srepr(algebra(right)),
            }
        )
    for block in (block for section in document.sections for block in section.blocks):
        if isinstance(block, Matrices):
            data["matrix_form"] = {
                "states": block.states,
                "P": [[srepr(algebra(x)) for x in row] for row in block.square],
                **{
                    name: [srepr(algebra(x)) for x in column]
                    for name, column in block.columns.items()
                },
            }
        elif isinstance(block, str):
            data["notes"].append(block)
    return dumps(data, indent=1) + "\n"


def as_csv(document: Document) -> str:
    text = Text(document.names)
    rows = [(key, text(x.sides[0]), text.equation(x)) for key, x in _equations(document)]
    return "".join(map(csv_row, [("section", "unknown", "equation"), *rows]))
