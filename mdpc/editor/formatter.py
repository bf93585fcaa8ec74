"""Lays a spec out in one style. Only white space changes.

The author decides where lines break, except around the braces of a block. The rules are about
tokens and brackets, so a new declaration or clause needs no rule of its own.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Literal, NamedTuple, NoReturn

from rich.cells import cell_len

from mdpc.base.diagnostics import MdpcError, SpecError
from mdpc.editor.text import SavedText
from mdpc.editor.tokens import tokens_of
from mdpc.lang.mdp import syntax
from mdpc.lang.mdp.characters import read_source
from mdpc.lang.mdp.check.checker import SpecChecker
from mdpc.lang.mdp.check.scope import AlreadyReported
from mdpc.lang.mdp.parser import parse
from mdpc.lang.mdp.settings import Settings
from mdpc.lang.parsing import Token, building_trees

_INDENT = "  "
_OPENERS, _CLOSERS = ("(", "[", "{", "BLOCK"), (")", "]", "}", "BLOCK_END")
_OPERAND_ENDS = ("NAME", "NUMBER", "STRING", "'", ")", "]", "}")
_NO_SPACE_AFTER = ("(", "[", "{", "..", "^", "FRACTION", "SIGN")
_NO_SPACE_BEFORE = (")", "]", "}", "..", "^", "FRACTION", ",", ":", "'")
# Longer text does not push its neighbours to the right.
_WIDEST_ALIGNED_HEAD, _WIDEST_ALIGNED_CODE = 32, 72


def format_spec(text: str, name: str = "<spec>") -> str:
    """The text in the standard style, with its own line ends and byte-order mark.

    Raises:
        SpecError: If the text has an error. No data file is read, and no state is explored.

    Example:
        >>> print(format_spec("discount .9\\naction go{reward -1,end}"), end="")
        discount .9
        action go { reward -1, end }
    """
    saved = SavedText(name, text)
    with building_trees():
        tree = parse(saved.source)
        checker = SpecChecker(tree, Settings(), _NoData())
        if errors := [x for x in checker.diagnostics if x.severity == "error"]:
            checker.result()  # tells a limit from a mistake
            raise SpecError(*errors)
        lines = _Layout(saved, tokens_of(tree, tree.walk())).lines
        _align_heads(lines)
        mark = "\ufeff" * text.startswith("\ufeff")
        formatted = mark + "".join(line + saved.newline for line in _with_comments(lines))
        if formatted != text and _meaning(tree) != _meaning(_parsed(formatted)):
            raise MdpcError(f"{name} is left as it is, since formatting would change its meaning")
    return formatted


def formatted_unless_wrong(text: str) -> Iterator[str]:
    """A job for the language server, which shows a spec's errors by other means."""
    try:
        yield format_spec(text)
    except SpecError:
        yield text


class _NoData:
    """A `DataReader` with which all that depends on data goes unchecked."""

    def _skip(self, *_: object, **__: object) -> NoReturn:
        raise AlreadyReported

    columns = lookup = matrix = setting = _skip


def _parsed(text: str) -> syntax.SyntaxTree:
    return parse(read_source("", text), recover=True)


def _meaning(tree: syntax.SyntaxTree) -> list[object]:
    """The tree's shape, the text of its leaves, and the comments."""
    leaves = syntax.Identifier, syntax.NameExpr, syntax.NumberLiteral, syntax.StringLiteral
    nodes = [
        (type(node), node.text if isinstance(node, leaves) else len(node.children()))
        for node in tree.walk()
    ]
    return [*nodes, *(comment.text.rstrip() for comment in tree.comments)]


@dataclass
class _Line:
    """Neighbours of one `kind` have their `code` aligned from index `stop` on."""

    level: int
    code: str = ""
    comment: str = ""
    kind: Literal["branch", "action"] | None = None
    stop: int = 0


class _Bracket(NamedTuple):
    """An open bracket. What it holds is indented to one more than `level`."""

    kind: str
    level: int
    line: _Line
    is_call: bool
    is_broken: bool


class _Layout:
    """Distributes tokens over `lines`."""

    def __init__(self, saved: SavedText, tokens: list[Token]) -> None:
        self._saved, self.lines = saved, list[_Line]()
        self._brackets: list[_Bracket] = []
        # The level that a bracket would have if it opened here.
        self._level = 0
        self._broken = set(_blocks_over_several_lines(saved.source.text, tokens))
        # The kinds of the line's first token, and of the latest token that is not a comment.
        self._first = self._last_code = ""
        previous = Token("", 0, 0)
        for token in tokens:
            if self._starts_line(previous, token):
                self._new_line(previous, token)
            elif token.kind != "COMMENT" and self._has_space(previous.kind, token):
                self.lines[-1].code += " "
            self._write(previous, token)
            previous = token

    def _starts_line(self, previous: Token, token: Token) -> bool:
        if not self.lines:
            return True
        has_break = "\n" in self._saved.source.text[previous.end : token.start]
        if token.kind == "COMMENT":
            return has_break
        if previous.kind == "BLOCK" or token.kind == "BLOCK_END":
            return self._brackets[-1].is_broken
        if token.kind == "else" and previous.kind == "BLOCK_END" and self.lines[-1].code == "}":
            return False
        return has_break

    def _new_line(self, previous: Token, token: Token) -> None:
        gap = self._saved.source.text[previous.end : token.start]
        is_at_edge = previous.kind in _OPENERS or token.kind in (*_CLOSERS, "else")
        if self.lines and gap.count("\n") > 1 and not is_at_edge:
            self.lines.append(_Line(0))
        inner = self._brackets[-1] if self._brackets else None
        self._level = inner.level + (token.kind not in _CLOSERS) if inner else 0
        if token.kind == "else" and (inner is None or inner.kind == "BLOCK"):
            self._level += self._last_code != "BLOCK_END"
        self.lines.append(_Line(self._level))
        self._first = token.kind

    def _has_space(self, before: str, token: Token) -> bool:
        after = token.kind
        if before == ".." and self._saved.source.text[token.start] == ".":
            return True
        if before in _NO_SPACE_AFTER or after in _NO_SPACE_BEFORE:
            return False
        if after in ("(", "[") and before in _OPERAND_ENDS:
            return False
        if "=" in (before, after):
            return not (self._brackets and self._brackets[-1].is_call)
        return (before, after) != ("BLOCK", "BLOCK_END")

    def _write(self, previous: Token, token: Token) -> None:
        line, kind, text = self.lines[-1], token.kind, self._saved.spelling(token.start, token.end)
        if kind == "COMMENT":
            line.comment = text.rstrip()
            return
        inner, is_broken = self._brackets[-1] if self._brackets else None, token in self._broken
        if line.kind is None:
            if kind == ":" and inner and inner.kind == "BLOCK" and inner.line is not line:
                line.kind, line.stop = "branch", len(line.code) + 1
            elif kind == "BLOCK" and self._first == "action" and not is_broken:
                line.kind, line.stop = "action", len(line.code) - 1
        if kind in _OPENERS:
            is_call = kind == "(" and previous.kind == "NAME"
            self._brackets.append(_Bracket(kind, self._level, line, is_call, is_broken))
        elif kind in _CLOSERS:
            self._level = min(self._level, self._brackets.pop().level)
        line.code += text
        self._last_code = kind


def _blocks_over_several_lines(text: str, tokens: list[Token]) -> Iterator[Token]:
    """Their opening braces."""
    opened = []
    for token in tokens:
        if token.kind == "BLOCK":
            opened.append(token)
        elif token.kind == "BLOCK_END":
            brace = opened.pop()
            if text.find("\n", brace.end, token.start) >= 0:
                yield brace


def _runs(lines: list[_Line], key: Callable[[_Line], object]) -> Iterator[list[_Line]]:
    """Neighbouring lines with the same indentation and the same key."""
    return (list(run) for _, run in groupby(lines, lambda line: (line.level, key(line))))


def _align_heads(lines: list[_Line]) -> None:
    for run in _runs(lines, lambda line: line.kind):
        widths = [cell_len(line.code[: line.stop]) for line in run]
        column = max((x for x in widths if x <= _WIDEST_ALIGNED_HEAD), default=0)
        for line, width in zip(run, widths, strict=True):
            line.code = line.code[: line.stop] + " " * (column - width) + line.code[line.stop :]


def _with_comments(lines: list[_Line]) -> Iterator[str]:
    for run in _runs(lines, lambda line: bool(line.code and line.comment)):
        widths = [cell_len(line.code) for line in run]
        column = max((x for x in widths if x <= _WIDEST_ALIGNED_CODE), default=0)
        for line, width in zip(run, widths, strict=True):
            gap = " " * (2 + max(column - width, 0)) if line.code and line.comment else ""
            yield _INDENT * line.level + line.code + gap + line.comment
