"""A picture in the DOT language, which Graphviz lays out."""

import html
import shutil
import subprocess

from mdpc.base import limits
from mdpc.base.diagnostics import Diagnostic, LimitError, SpecError
from mdpc.base.files import PathLike, checked_suffix, replacing

_PNG_OPTIONS = ("-Gdpi=170", "-Gsize=40,40")
_HOW_TO_INSTALL = (
    "install it with `apt install graphviz`, `brew install graphviz` or `winget install graphviz`",
    "a .dot file can be written without it",
)


class Diagram:
    def __init__(self, dot: str) -> None:
        self.dot = dot

    def render(self, kind: str) -> bytes:
        """As "svg", "png" or "pdf"."""
        program = shutil.which("dot")
        if program is None:
            message = "drawing a graph needs Graphviz, and its program `dot` is not on the PATH"
            raise SpecError(Diagnostic(message, notes=_HOW_TO_INSTALL))
        command = [program, f"-T{kind}", *(_PNG_OPTIONS if kind == "png" else ())]
        try:
            done = subprocess.run(
                command, input=self.dot.encode(), capture_output=True, timeout=limits.LAYOUT_SECONDS
            )
        except subprocess.TimeoutExpired:
            message = f"Graphviz needs over {limits.LAYOUT_SECONDS} s for this graph"
            raise LimitError(
                Diagnostic(message, notes=("draw a part, with --state",)), limit="LAYOUT_SECONDS"
            ) from None
        if done.returncode:
            raise LimitError(f"Graphviz failed: {done.stderr.decode(errors='replace').strip()}")
        return done.stdout

    def save(self, path: PathLike) -> None:
        """As a .dot, .svg, .png or .pdf file."""
        kind = checked_suffix(path, (".dot", ".svg", ".png", ".pdf"))[1:]
        content = self.dot.encode() if kind == "dot" else self.render(kind)
        with replacing(path) as file:
            file.write(content)

    def _repr_svg_(self) -> str:
        svg = self.render("svg").decode()
        return svg[svg.index("<svg") :]

    def __repr__(self) -> str:
        return "<Diagram: a state-action graph>"


def escaped(text: str) -> str:
    """For an HTML-like label, where a backslash would otherwise begin a substitution."""
    return html.escape(text).replace("\\", "&#92;&#92;")
