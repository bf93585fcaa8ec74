"""Splits a properties file into its entries, and parses each on its own."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from mdpc.base.diagnostics import Diagnostic, Source, Span, SpecError, listing, suggest
from mdpc.lang.parsing import Node, Token
from mdpc.lang.prism.parser import parse_tokens, scan

LTL = "nested or combined path operators (LTL)"

_QUERY = re.compile(r"([PRTS]|LRA)(min|max)?")
_COALITION = re.compile(r"<\s*<[\s*]*>\s*>|\[\s*\[[\s*]*\]\s*\]")
_ORDERS = ("<", "<=", ">", ">=")
_REFUSED_WORDS = {
    **dict.fromkeys(["multilex", "lex"], "lexicographic objectives"),
    **dict.fromkeys(["Cdiscount", "Cdisc"], "discounted rewards in a property (use --discount)"),
    **dict.fromkeys(
        [x + y + z for x in "PR" for y in ("min", "max") for z in ("min", "max")],
        "properties of interval models and games",
    ),
    "MP": "mean payoffs (write `R=? [ S ]`)",
    "quantile": "quantiles",
    "HOA": "automata as properties",
}
_DEFINERS = ("const", "formula", "label")
_ENDS_OPERAND = ("NAME", "NUMBER", "STRING", ")", "]")
_BEGINS_OPERAND = ("NAME", "NUMBER", "STRING", "FUNCTION", "!", "(")
_TAKE_BRACKETS = ("filter", "multi", "func")
_DEPTH = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}
_BARE_NAME = re.compile(r'\s*("[^"]*"|[\w.]*(-\w+)*)\s*')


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
    """`asked` is a property's text, or its name or number in the file.

    `chosen` holds that property or else, with `every`, all of the file's.
    """

    def __init__(self, file: Source | None, asked: Source | None, every: bool = False) -> None:
        entries = list(_entries(file)) if file else []
        name = asked.text.strip().strip('"') if asked else ""
        is_name = asked is not None and (
            bool(_BARE_NAME.fullmatch(asked.text)) or any(x.name == name for x in entries)
        )
        inline = list(_entries(asked)) if asked and not is_name else []
        self.definitions: list[Node] = [
            parse_tokens(entry.source, entry.tokens, "entry").children[0]
            for entry in (*entries, *inline)
            if entry.word(0) in _DEFINERS
        ]
        self.named = {f'"{x.name}"': x for x in (*entries, *inline) if x.name is not None}
        self.listed = [entry for entry in inline or entries if entry.word(0) not in _DEFINERS]
        self.chosen: list[Entry] = []
        if is_name:
            self.chosen = [_by_name(name, self.listed, file)]
        elif every and self.listed:
            self.chosen = self.listed
        elif source := asked or file:
            self.chosen = [_only(self.listed, source, is_file=not inline)]

    def label(self, entry: Entry) -> str:
        return entry.name or str(1 + self.listed.index(entry))


def unsupported(what: str, span: Span) -> SpecError:
    note = "mdpc answers PCTL with rewards, long-run averages, A and E, filters and `multi`"
    return SpecError(Diagnostic(f"{what} are not supported", span, (note,)))


def parse_property(entry: Entry, declared: Collection[str]) -> Node:
    node: Node = parse_tokens(entry.source, _classified(entry, declared), "entry").children[0]
    return node


def _classified(entry: Entry, declared: Collection[str]) -> Iterator[Token]:
    """The tokens, with each operator's class as its kind. What mdpc does not answer is refused.

    A model may declare a name such as `T`, which is then an operator only in an operator's place.
    """
    tokens, text, done = entry.tokens, entry.source.text, 0
    # For each open `[`: the query that it belongs to, and its path operator so far.
    queries, paths, query = [""], [""], ""
    for at, token in enumerate(tokens):
        if token.start < done:
            continue
        word, after, kind = entry.word(at), entry.word(at + 1), token.kind
        before = tokens[at - 1].kind if at else ""
        span, is_free = Span(entry.source, token.start, token.end), word not in declared
        is_first = before == "[" and bool(queries[-1])
        is_reward = is_first and queries[-1][0] in "RT"
        if coalition := _COALITION.match(text, token.start):
            done = coalition.end()
            yield Token("<<>>", token.start, done)
            continue
        if is_reward and word in ("C", "I", "S", "LRA"):
            kind = "C"
        elif _QUERY.fullmatch(word) and (_begins_query(entry, at) or (is_free and not queries[-1])):
            kind, query = "P", word
        elif word in ("A", "E") and after == "[":
            kind, query = "A", word
        elif word in ("U", "W", "R") and (is_free or (before in _ENDS_OPERAND and not paths[-1])):
            kind = "U"
        elif word in ("F", "G", "X") and (is_free or (is_first and after not in ("=", "!=", "]"))):
            kind = "F"
        elif word in ("filter", "multi") and is_free:
            kind = word
        elif word in _REFUSED_WORDS and is_free:
            raise unsupported(_REFUSED_WORDS[word], span)
        elif word in ("C", "I") and is_free and is_first:
            kind = "C"
        elif word == after and word in ("<", "["):
            raise unsupported("coalitions of players", span)
        elif kind == "||" and queries[-1]:
            raise unsupported("conditional properties", span)
        elif kind == "/" and after == "{":
            raise unsupported("ratios of rewards", span)
        if kind in ("F", "U", "C"):
            if after in ("^", "{") and not (kind == "C" and entry.word(at + 2)[:1] != '"'):
                raise unsupported("reward bounds", span)
            if paths[-1]:
                raise unsupported(LTL, span)
            paths[-1] = word
        elif kind == "[":
            queries, paths, query = [*queries, query], [*paths, ""], ""
        elif kind == "]" and len(queries) > 1:
            del queries[-1], paths[-1]
        yield token._replace(kind=kind)


def _begins_query(entry: Entry, at: int) -> bool:
    """Whether what follows is `=?`, a reward structure, `min`, `max`, or a threshold and `[`."""
    after = entry.word(at + 1)
    has_structure = (entry.word(at), after) == ("R", "{")
    if has_structure or after in ("min", "max") or (after, entry.word(at + 2)) == ("=", "?"):
        return True
    kinds = [token.kind for token in entry.tokens[at + 1 :]]
    if not kinds or kinds[0] not in _ORDERS or "[" not in kinds:
        return False
    bound = kinds[1 : kinds.index("[")]
    is_one_term = not any(x in _ENDS_OPERAND and y in _BEGINS_OPERAND for x, y in pairwise(bound))
    return is_one_term and not {"]", "?", "&", "|", *_ORDERS} & set(bound)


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
        begins = kind in _BEGINS_OPERAND or bool(_COALITION.match(text, start))
        if kind == "(" and at > first:
            begins = text[tokens[at - 1].start : tokens[at - 1].end] not in _TAKE_BRACKETS
        if kind == ";" or is_named or (is_on_new_line and is_complete and begins):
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
