"""Incremental parsing: only the declarations around an edit are parsed again."""

import re
from bisect import bisect_left

from mdpc.base.diagnostics import Source, Span
from mdpc.lang.mdp import syntax
from mdpc.lang.mdp.parser import parse


class IncrementalParser:
    """Each tree takes over the unchanged nodes of the one before, which is then no longer valid."""

    def __init__(self) -> None:
        self._tree: syntax.SyntaxTree | None = None
        self._nodes: dict[syntax.Declaration, list[syntax.SyntaxNode]] = {}

    def parse(self, source: Source) -> syntax.SyntaxTree:
        """As `parse(source, recover=True)`."""
        old, self._tree = self._tree, None
        self._tree = (old and self._reparse(old, source)) or parse(source, recover=True)
        return self._tree

    def nodes(self) -> list[syntax.SyntaxNode]:
        """All the nodes of the latest tree's declarations."""
        declarations = self._tree.declarations if self._tree else ()
        self._nodes = {x: self._nodes.get(x) or x.walk() for x in declarations}
        return [node for nodes in self._nodes.values() for node in nodes]

    def _reparse(self, old: syntax.SyntaxTree, source: Source) -> syntax.SyntaxTree | None:
        """None if the edit may affect the rest of the spec, as an unclosed brace can."""
        was, text = old.text, source.text
        first, shift = _common_length(was, text), len(text) - len(was)
        last = len(was) - _common_length(was[first:][::-1], text[first:][::-1])
        spoilt = [*old.skipped, *(x.span for x in old.errors if x.span)]
        first, last = (
            min([first, *(x.start for x in spoilt)]),
            max([last, *(x.end for x in spoilt)]),
        )
        # One unchanged declaration on each side is parsed too, to see that it comes out the same.
        before = [x for x in old.declarations if x.span.end < first]
        after = [x for x in old.declarations if x.span.start > last]
        guards = [(x.span.start, x.span.end) for x in before[-1:]]
        guards += [(x.span.start + shift, x.span.end + shift) for x in after[:1]]
        start, end = guards[0][0] if before else 0, guards[-1][1] if after else len(text)
        visible = _blank(text[:start]) + text[start:end] + _blank(text[end:])
        part = parse(source, recover=True, visible=visible)
        found = {(x.span.start, x.span.end) for x in part.declarations}
        runs_on = after and any(x.span and x.span.start >= end for x in part.errors)
        if runs_on or not found.issuperset(guards):
            return None
        for declarations, by in (before[:-1], 0), (after[1:], shift):
            for declaration in declarations:
                for node in self._nodes.get(declaration) or declaration.walk():
                    node.span = Span(source, node.span.start + by, node.span.end + by)
        part.declarations = (*before[:-1], *part.declarations, *after[1:])
        # An error about a character points into the blanked text.
        part.errors = tuple(
            x._replace(span=x.span and x.span._replace(source=source)) for x in part.errors
        )
        part.comments = (
            *(Span(source, x.start, x.end) for x in old.comments if x.start < start),
            *part.comments,
            *(
                Span(source, x.start + shift, x.end + shift)
                for x in old.comments
                if after and x.start + shift >= end
            ),
        )
        return part


def _blank(text: str) -> str:
    return re.sub(".+", lambda line: " " * len(line[0]), text)


def _common_length(first: str, second: str) -> int:
    """That of their longest common prefix."""
    places = range(min(len(first), len(second)))
    return bisect_left(places, True, key=lambda at: first[: at + 1] != second[: at + 1])
