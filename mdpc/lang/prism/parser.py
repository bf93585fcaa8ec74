"""Text to syntax tree."""

import os
from collections.abc import Iterable, Iterator, Set
from functools import cache
from itertools import chain

from mdpc.base.diagnostics import Source, Span, SpecError
from mdpc.lang.parsing import END, Lexer, Node, Parser, Token
from mdpc.lang.tables import Tables, load_tables

# These are never names. Any other keyword is one where a name fits, as `T` or `rate` may be.
RESERVED = frozenset({
    "bool", "const", "double", "endinit", "endmodule", "endrewards", "endsystem", "false",
    "formula", "func", "global", "init", "int", "label", "module", "rewards", "system", "true",
})  # fmt: skip


@cache
def _grammar() -> tuple[Tables, Lexer]:
    path = os.path.join(os.path.dirname(__file__), "prism.lark")
    tables = load_tables(path, ["model", "entry", "lone_value"])
    return tables, Lexer(tables)


def scan(source: Source) -> Iterator[Token]:
    return _grammar()[1].scan(source.text)


def parse(source: Source, start: str = "model") -> Node:
    return parse_tokens(source, scan(source), start)


def parse_tokens(source: Source, tokens: Iterable[Token], start: str) -> Node:
    tables, lexer = _grammar()
    parser, text, keywords = Parser(tables, start, source), source.text, lexer.keywords
    feed, last = parser.feed, 0
    for kind, begin, end in chain(tokens, [(END, -1, -1)]):
        if kind == "NAME":
            word = text[begin:end]
            if word in keywords and _is_keyword(word, parser.lookaheads().keys()):
                kind = word
        elif kind == END:
            begin = end = last
        if not feed(kind, begin, end):
            from mdpc.lang.prism.syntax_hints import syntax_error

            expected = [x for x in parser.lookaheads() if _is_terminal(x) and parser.accepts(x)]
            raise SpecError(syntax_error(kind, Span(source, begin, end), last, expected))
        last = end
    return parser.tree


def _is_keyword(word: str, ahead: Set[str]) -> bool:
    return word in RESERVED or (word in ahead and "NAME" not in ahead)


def _is_terminal(symbol: str) -> bool:
    return not (symbol.startswith("<") and symbol[1:-1].isidentifier())
