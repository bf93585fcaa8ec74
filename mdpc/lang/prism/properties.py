"""Splits a properties file into its entries, and parses the one that is asked for."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from mdpc.base.diagnostics import Diagnostic, Source, Span, SpecError, listing, suggest
from mdpc.lang.parsing import Node, Token
from mdpc.lang.prism.parser import parse_tokens, scan

_QUERIES = frozenset(letter + optimum for letter in "PRT" for optimum in ("", "min", "max"))
_PATHS = frozenset("FGUC")
_OPERATORS = _QUERIES | _PATHS

_BY_WORD = {
    **dict.fromkeys(["multi", "multilex", "lex"], "multi-objective properties"),
    **dict.fromkeys(["S", "LRA", "Smin", "Smax", "LRAmin", "LRAmax", "MP"], "long-run properties"),
    **dict.fromkeys(["A", "E"], "the path quantifiers `A` and `E`"),
    **dict.fromkeys(["W", "R"], "weak until and release"),
    **dict.fromkeys(["Cdiscount", "Cdisc"], "discounted rewards in a property (use --discount)"),
    "X": "next-step properties",
    "I": "instantaneous rewards",
    "quantile": "quantiles",
    "HOA": "automata as properties",
}
_SUPPORTED = (
    "mdpc answers P over F, G and U, with or without a step bound, and R and T over F and C<=k"
)


def _refuse_unsupported(
    source: Source, tokens: Sequence[Token], words: Sequence[str], declared: Collection[str]
) -> None:
    """Name the part of PRISM's or Storm's property language that mdpc does not answer.

    A token that is an operator has that word as its kind.
    """
    if found := _unsupported([token.kind for token in tokens], [*words, "", ""], declared):
        at, what = found
        span = Span(source, tokens[at].start, tokens[at].end)
        raise SpecError(Diagnostic(f"{what} are not supported", span, (_SUPPORTED,)))


def _unsupported(
    kinds: Sequence[str], words: Sequence[str], declared: Collection[str]
) -> tuple[int, str] | None:
    depth, queries, paths = 0, 0, 0
    for at, (kind, word) in enumerate(zip(kinds, words, strict=False)):
        after = words[at + 1]
        depth += (kind == "[") - (kind == "]")
        queries += kind in _QUERIES
        paths += kind in _PATHS
        is_release = (
            kind == "R" and depth > 0 and kinds[at - 1] in ("NAME", "NUMBER", "STRING", ")")
        )
        if is_release or (kind == "NAME" and word in _BY_WORD and word not in declared):
            return at, _BY_WORD[word]
        if kind in _QUERIES and queries > 1:
            return at, "nested properties" if depth else "combinations of properties"
        if kind in _PATHS and after in ("^", "{"):
            return at, "reward bounds"
        if kind == "||" and depth:
            return at, "conditional properties"
        if kind == "C" and after == "]":
            return at, "total rewards (`C` without a bound)"
        if word == after == "<":
            return at, "coalitions"
        if kind in _PATHS and paths > 1 and "||" not in kinds:
            return at, "nested path operators (LTL)"
    first = next((at for at, kind in enumerate(kinds) if kind in _QUERIES), None)
    if first is None:
        return (0, "properties without P, R or T") if "[" not in kinds else None
    if kinds[0] != "filter" and (first or ("]" in kinds[:-1] and kinds[-1] != "]")):
        return first, "expressions around a property"
    if kinds[0] == "filter" and kinds[first - 1] not in (",", "(", "NAME"):
        return first, "expressions around a property"
    return None


_DEFINERS = ("const", "formula", "label")
_ENDS_OPERAND = ("NAME", "NUMBER", "STRING", ")", "]")
_BEGINS_ENTRY = ("NAME", "NUMBER", "STRING", "FUNCTION", "!")
_DEPTH = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}
_BARE_NAME = re.compile(r'\s*("?)([^"\[\]]*?)\1\s*')


class Entry(NamedTuple):
    """A property, which may have a name, or a definition."""

    source: Source
    name: str | None
    tokens: list[Token]

    @property
    def span(self) -> Span:
        return Span(self.source, self.tokens[0].start, self.tokens[-1].end)

    def word(self, at: int) -> str:
        is_there = 0 <= at < len(self.tokens)
        return self.source.text[self.tokens[at].start : self.tokens[at].end] if is_there else ""


class Properties:
    """`asked` is a property's text, or its name or number in the file."""

    def __init__(self, file: Source | None, asked: Source | None) -> None:
        entries = list(_entries(file)) if file else []
        is_name = asked is not None and _BARE_NAME.fullmatch(asked.text) is not None
        inline = list(_entries(asked)) if asked and not is_name else []
        self.definitions: list[Node] = [
            parse_tokens(entry.source, entry.tokens, "entry").children[0]
            for entry in (*entries, *inline)
            if entry.word(0) in _DEFINERS
        ]
        listed = [entry for entry in inline or entries if entry.word(0) not in _DEFINERS]
        self.chosen: Entry | None = None
        if asked and is_name:
            self.chosen = _by_name(asked.text.strip().strip('"'), listed, file)
        elif source := asked or file:
            self.chosen = _only(listed, source, is_file=not inline)


def parse_property(entry: Entry, declared: Collection[str]) -> Node:
    """A model may declare a name such as `T`, which is then an operator only in its place."""
    words = [entry.word(at) for at in range(len(entry.tokens))]
    tokens, depth = [], 0
    for at, (word, token) in enumerate(zip(words, entry.tokens, strict=True)):
        depth += (word == "[") - (word == "]")
        before = entry.tokens[at - 1].kind if at else ""
        if word in _OPERATORS and word in declared:
            is_in_place = {
                "U": before in _ENDS_OPERAND,
                "F": before == "[" and depth == 1 and entry.word(at + 1) not in ("=", "!="),
            }.get("F" if word in ("G", "C") else word, depth == 0 and before in ("", ","))
        else:
            is_in_place = word in _OPERATORS or (word == "filter" and at == 0)
        tokens.append(token._replace(kind=word) if is_in_place else token)
    _refuse_unsupported(entry.source, tokens, words, declared)
    node: Node = parse_tokens(entry.source, tokens, "entry").children[0]
    return node


def _entries(source: Source) -> Iterator[Entry]:
    """An entry ends at a `;`, before a name, or with its line if it is complete there."""
    tokens, text = list(scan(source)), source.text
    name, first, depth = None, 0, 0
    for at, (kind, start, end) in enumerate([*tokens, Token(";", 0, 0)]):
        if at < first:
            continue
        is_on_new_line = at > first and "\n" in text[tokens[at - 1].end : start]
        is_named = kind == "STRING" and [x.kind for x in tokens[at + 1 : at + 2]] == [":"]
        is_named = is_named and (at == first or is_on_new_line)
        is_complete = depth <= 0 and at > first and tokens[at - 1].kind in _ENDS_OPERAND
        if kind == ";" or is_named or (is_on_new_line and is_complete and kind in _BEGINS_ENTRY):
            if at > first:
                entry = Entry(source, name, tokens[first:at])
                if entry.word(0) in _DEFINERS:
                    entry.tokens.append(Token(";", tokens[at - 1].end, tokens[at - 1].end))
                yield entry
            name = text[start + 1 : end - 1] if is_named else None
            first, depth = at + (2 if is_named else kind == ";"), 0
        depth += _DEPTH.get(kind, 0)


def _by_name(name: str, listed: Sequence[Entry], file: Source | None) -> Entry:
    if file is None:
        notes = (
            'a property reads like `Pmax=? [ F "goal" ]`',
            "to pick one by name, also give the file that holds it with --properties",
        )
        raise SpecError(Diagnostic(f"`{name}` is not a property", notes=notes))
    if not listed:
        raise SpecError(f"{file.name} holds no property")
    matches = [entry for entry in listed if entry.name == name]
    if len(matches) > 1:
        raise SpecError(Diagnostic(f'two properties are called "{name}"', matches[1].span))
    matches = matches or [x for number, x in enumerate(listed, 1) if str(number) == name]
    if not matches:
        hints = (*suggest(name, [x.name for x in listed if x.name]), _choices(listed))
        raise SpecError(Diagnostic(f"{file.name} has no property called `{name}`", notes=hints))
    return matches[0]


def _only(listed: Sequence[Entry], source: Source, is_file: bool) -> Entry:
    if not listed:
        raise SpecError(f"{source.name} holds no property")
    if len(listed) > 1:
        note = f"pick one with --property; {_choices(listed)}" if is_file else "give one at a time"
        raise SpecError(Diagnostic(f"{source.name} holds {len(listed)} properties", notes=(note,)))
    return listed[0]


def _choices(listed: Sequence[Entry]) -> str:
    names = [entry.name or str(number) for number, entry in enumerate(listed, 1)]
    return f"it has {listing(names)}"
