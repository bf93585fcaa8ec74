"""A table-driven LALR(1) parser and its lexer, shared by the languages.

grammar/generate.py makes the tables. The parser takes one token at a time, so that a language can
ask which tokens may come next, to resolve contextual keywords and to explain errors.
"""

import gc
import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, Generic, NamedTuple, TypeVar

from mdpc.base.diagnostics import Source, Span

_Node = TypeVar("_Node")
END = "$END"
UNKNOWN = "UNKNOWN"

# Makes a named tuple in a third of the time that its constructor takes.
_new = tuple.__new__
_MANY_OBJECTS = 500_000


class Token(NamedTuple):
    kind: str
    start: int
    end: int


class Tables(NamedTuple):
    """A terminal that is a fixed string is known by that string, and any other by its name.

    `actions[state][symbol]` is a state to shift to, or `~rule` to reduce by. A rule is its symbol,
    its length, its node's kind, whether a lone child replaces it, and its children: each a place
    among the rule's symbols, or None for an optional part that is absent.
    """

    patterns: dict[str, str]
    strings: list[str]
    ignored: list[str]
    actions: list[dict[str, int]]
    rules: list[tuple[str, int, str, bool, list[int | None]]]
    starts: dict[str, int]
    ends: dict[str, int]


class Node(NamedTuple):
    """An untyped tree: a rule's match with its children in the grammar's order, or a token."""

    kind: str
    children: list[Any]
    span: Span

    @property
    def text(self) -> str:
        return self.span.text


class Lexer:
    """Keywords come out as NAME: only the parser's state can tell what a word is."""

    def __init__(self, tables: Tables) -> None:
        symbols = sorted((s for s in tables.strings if not s.isidentifier()), key=len, reverse=True)
        groups = {**tables.patterns, "SYMBOL": "|".join(map(re.escape, symbols)), UNKNOWN: "."}
        ignored = "|".join(groups.pop(kind) for kind in tables.ignored)
        kinds = "|".join(f"(?P<{kind}>{text})" for kind, text in groups.items())
        self._pattern = re.compile(rf"(?:{ignored})*+(?:{kinds}|\Z)")
        self.keywords = frozenset(tables.strings) - frozenset(symbols)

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
                # Moves them to the oldest generation without a collection of each younger one.
                gc.freeze()
                gc.unfreeze()
            gc.enable()


@cache
def load_grammar(language: str) -> tuple[Tables, Lexer]:
    with open(os.path.join(os.path.dirname(__file__), language, "parse_tables.json"), "rb") as file:
        tables = Tables(**json.load(file))
    return tables, Lexer(tables)


class Parser(Generic[_Node]):
    """`build` makes a node from the kind, children and span of a rule's match or of a token."""

    def __init__(
        self,
        tables: Tables,
        start: str,
        source: Source,
        build: Callable[[tuple[str, list[Any], Span]], _Node],
    ) -> None:
        self._actions, self._rules, self._source = tables.actions, tables.rules, source
        self._build = build
        self._end = tables.ends[start]
        self.states = [tables.starts[start]]
        # Each holds a node, a list of nodes to splice in or a token's kind, and where its text is.
        self._values: list[tuple[Any, int, int]] = []
        self._is_building = True
        self._shortcuts: dict[tuple[int, int, str], int] = {}

    @property
    def tree(self) -> _Node:
        node: _Node = self._values[-1][0]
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

    def expected(self) -> list[str]:
        """The terminals that can come next."""
        terminals = [x for x in self.lookaheads() if not (x[0] == "<" and x[1:-1].isidentifier())]
        return list(filter(self.accepts, terminals))

    def resume_from(self, states: list[int]) -> None:
        """Go on from an earlier stack after an error, to find more errors but build no tree."""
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
                states[-1] = self._shortcuts.get(key) or self._skip_unit_rules(*key)
                continue
            del states[len(states) - length :]
            states.append(actions[states[-1]][symbol])
            if self._is_building:
                self._reduce(length, name, collapses, places, start)
            if kind == END and states[-1] == self._end:
                return True
        return False

    def _skip_unit_rules(self, below: int, top: int, kind: str) -> int:
        """The state after a run of unit reductions, of which each precedence level has one."""
        state = top
        while (action := self._actions[state].get(kind, 0)) < 0:
            symbol, length, _, collapses, _ = self._rules[~action]
            if not (collapses and length == 1):
                break
            state = self._actions[below][symbol]
        self._shortcuts[below, top, kind] = state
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
                children.append(self._build((child, [], span)))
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
            values.append((self._build((name, children, span)), start, end))
