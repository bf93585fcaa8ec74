"""Runs a grammar's tables one token at a time, so that a language can ask what may come next."""

import gc
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from mdpc.base.diagnostics import Source, Span
from mdpc.lang.tables import Tables

END = "$END"
UNKNOWN = "UNKNOWN"

# Makes a named tuple in a third of the time that its constructor takes.
_new = tuple.__new__
_MANY_OBJECTS = 500_000


class Token(NamedTuple):
    kind: str
    start: int
    end: int


class Node(NamedTuple):
    """A rule's match, with the children that the grammar gives it, or a token, which has none."""

    kind: str
    children: list[Any]
    span: Span

    @property
    def text(self) -> str:
        return self.span.text

    def walk(self) -> list["Node"]:
        found = [self]
        for node in found:
            found += filter(None, node.children)
        return found


class Lexer:
    """Keywords come out as NAME: only the parser's state can tell what a word is."""

    def __init__(self, tables: Tables) -> None:
        symbols = sorted((s for s in tables.strings if not s.isidentifier()), key=len, reverse=True)
        groups = {**tables.patterns, "SYMBOL": "|".join(map(re.escape, symbols)), UNKNOWN: "."}
        ignored = "|".join(groups.pop(kind) for kind in tables.ignored)
        kinds = "|".join(f"(?P<{kind}>{text})" for kind, text in groups.items())
        self._pattern = re.compile(rf"(?:{ignored})*+(?:{kinds}|\Z)")
        self.keywords = frozenset(tables.strings) - frozenset(symbols)

    def tokens(self, text: str) -> list[Token]:
        return list(self.scan(text))

    def scan(self, text: str) -> Iterator[Token]:
        for match in self._pattern.finditer(text):
            if kind := match.lastgroup:
                start, end = match.span(kind)
                yield _new(Token, (text[start:end] if kind == "SYMBOL" else kind, start, end))


@contextmanager
def building_trees() -> Iterator[None]:
    """Pause the garbage collector, which would walk a large tree again and again as it grows."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            if gc.get_count()[0] > _MANY_OBJECTS and not gc.get_freeze_count():
                # This makes them old at once; growing old would take a walk for each generation.
                gc.freeze()
                gc.unfreeze()
            gc.enable()


class Parser:
    def __init__(self, tables: Tables, start: str, source: Source) -> None:
        self._actions, self._rules, self._source = tables.actions, tables.rules, source
        self._end = tables.ends[start]
        self.states = [tables.starts[start]]
        # Each holds a node, a list of nodes to splice in or a token's kind, and where its text is.
        self._values: list[tuple[Any, int, int]] = []
        self._is_building = True
        self._climbs: dict[tuple[int, int, str], int] = {}

    @property
    def tree(self) -> Node:
        node: Node = self._values[-1][0]
        return node

    def lookaheads(self) -> dict[str, int]:
        """The kinds that can come next, and some that will fail after a reduction."""
        return self._actions[self.states[-1]]

    def accepts(self, kind: str) -> bool:
        states, is_building = self.states[:], self._is_building
        self._is_building = False
        accepted = self.feed(kind, 0, 0)
        self.states, self._is_building = states, is_building
        return accepted

    def resume_from(self, states: list[int]) -> None:
        """Go on after an error, to find more; there will be no tree."""
        self.states, self._is_building = states[:], False

    def feed(self, kind: str, start: int, end: int) -> bool:
        states, actions = self.states, self._actions
        while (action := actions[states[-1]].get(kind)) is not None:
            if action >= 0:
                states.append(action)
                if self._is_building:
                    self._values.append((kind, start, end))
                return True
            symbol, length, name, collapses, places = self._rules[~action]
            if collapses and length == 1:
                key = states[-2], states[-1], kind
                states[-1] = self._climbs.get(key) or self._climb(*key)
                continue
            del states[len(states) - length :]
            states.append(actions[states[-1]][symbol])
            if self._is_building:
                self._reduce(length, name, collapses, places, start)
            if kind == END and states[-1] == self._end:
                return True
        return False

    def _climb(self, below: int, top: int, kind: str) -> int:
        """The state after a run of rules that only hand a node on, one per level of precedence."""
        state = top
        while (action := self._actions[state].get(kind, 0)) < 0:
            symbol, length, _, collapses, _ = self._rules[~action]
            if not (collapses and length == 1):
                break
            state = self._actions[below][symbol]
        self._climbs[below, top, kind] = state
        return state

    def _reduce(
        self, length: int, name: str, collapses: bool, places: list[int | None], here: int
    ) -> None:
        values = self._values
        first = len(values) - length
        start, end = (values[first][1], values[-1][2]) if length else (here, here)
        children: list[Any] = []
        for place in places:
            if place is None:
                children.append(None)
                continue
            child, child_start, child_end = values[first + place]
            if type(child) is str:
                span = _new(Span, (self._source, child_start, child_end))
                children.append(_new(Node, (child, [], span)))
            elif type(child) is not list:
                children.append(child)
            elif children:
                children += child
            else:
                children = child  # reusing a left-recursive list keeps parsing linear
        del values[first:]
        if name[0] == "_":
            values.append((children, start, end))
        elif collapses and len(children) == 1:
            values.append((children[0], start, end))
        else:
            span = _new(Span, (self._source, start, end))
            values.append((_new(Node, (name, children, span)), start, end))
