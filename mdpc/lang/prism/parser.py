"""Parses PRISM text to an untyped tree, and explains syntax errors."""

import re
from collections.abc import Collection, Iterable, Iterator, Set
from functools import partial
from itertools import chain

from mdpc.base.diagnostics import Diagnostic, Source, Span, SpecError, listing, suggest
from mdpc.lang.mdp.characters import advice_on
from mdpc.lang.parsing import END, Node, Parser, Token, load_grammar

# These are never names. Any other keyword is one where a name fits, as `T` or `rate` may be.
RESERVED = frozenset({
    "bool", "const", "double", "endinit", "endmodule", "endrewards", "endsystem", "false",
    "formula", "func", "global", "init", "int", "label", "module", "rewards", "system", "true",
})  # fmt: skip


_NODE = partial(tuple.__new__, Node)  # three times as fast as the constructor


def scan(source: Source) -> Iterator[Token]:
    return load_grammar("prism")[1].scan(source.text)


def parse(source: Source, start: str = "model") -> Node:
    return parse_tokens(source, scan(source), start)


def parse_tokens(source: Source, tokens: Iterable[Token], start: str) -> Node:
    tables, lexer = load_grammar("prism")
    parser: Parser[Node] = Parser(tables, start, source, _NODE)
    text, keywords = source.text, lexer.keywords
    feed, last = parser.feed, 0
    for kind, begin, end in chain(tokens, [(END, -1, -1)]):
        if kind == "NAME":
            word = text[begin:end]
            if word in keywords and _is_keyword(word, parser.lookaheads().keys()):
                kind = word
        elif kind == END:
            begin = end = last
        if not feed(kind, begin, end):
            raise SpecError(_syntax_error(kind, Span(source, begin, end), last, parser.expected()))
        last = end
    return parser.tree


def _is_keyword(word: str, ahead: Set[str]) -> bool:
    return word in RESERVED or (word in ahead and "NAME" not in ahead)


_MODEL_TYPES = {
    **dict.fromkeys(["ctmc", "stochastic"], "continuous-time Markov chains"),
    **dict.fromkeys(["pta", "popta", "clock", "invariant"], "probabilistic timed automata"),
    **dict.fromkeys(["smg", "csg", "tsg", "stpg", "tptg", "player"], "games"),
    **dict.fromkeys(["idtmc", "imdp", "ipomdp"], "interval models"),
    "ctmdp": "continuous-time MDPs",
    "ma": "Markov automata",
    "lts": "labelled transition systems",
}
# Each pattern is tried on the line, and counts if it touches the offending token.
_COMMON_MISTAKES = (
    (r"==", "equality is written `=`"),
    (r"&&", "type `&`"),
    (r"\|\|", "type `|`"),
    (r"<>", "type `!=`"),
    (r"=<", "type `<=`"),
    (r"\*\*", "a power is written `pow(x, y)`"),
    (r"%", "a remainder is written `mod(i, n)`"),
    (r"#.*", "a comment starts with `//`"),
    (r"\b(and|or)\b", "type `&` for and, and `|` for or"),
    (r"(?<![\w.])(\d+),(\d+)", r"a decimal is written with a point: type `\1.\2`"),
    (r"(?<![\w.])(\d+)\.(?![\d.])", r"a decimal point needs a digit after it: type `\1.0`"),
    (r"(?<!\()\b(\w+)'\s*=", r"each update goes in its own brackets: `(\1' = …)`"),
    (r"\w+'(?!\s*=)", "a next value can only be set, and not read"),
    (r"->\s*\((\w+)\s*=[^:']*;", r"an update needs a prime: type `(\1' = …)`"),
    (r"\blabel\s+(\w+)", r'the name of a label goes in quotes: `"\1"`'),
    (r"\b([A-Za-z_]\w*)\(", r"the functions are min, max, floor, ceil, round, pow, mod and log"),
)
_INTERVAL = re.compile(r"\[[^][,]*,[^][]*\]")
_NAMES = {"NAME": "a name", "STRING": "a name in quotes", "$END": "nothing more"}
_OPERATORS = frozenset([*"+-*/^<>=&|?", "<=", ">=", "!=", "<=>", "=>", "U"])


def _syntax_error(kind: str, span: Span, last: int, expected: Collection[str]) -> Diagnostic:
    """`last` is where the token before this one ended."""
    if kind == "NAME" and span.text in _MODEL_TYPES and "*" not in expected:
        message = f"{_MODEL_TYPES[span.text]} (`{span.text}`) are not supported"
        return Diagnostic(
            message, span, ("mdpc reads PRISM models of type `mdp`, `dtmc` and `pomdp`",)
        )
    if "NUMBER" in expected and (interval := _INTERVAL.match(span.source.text, span.start)):
        message = "interval probabilities and rewards are not supported"
        return Diagnostic(message, span._replace(end=interval.end()))
    if kind == "FIXED_CHANGES":
        span = span._replace(end=span.start + span.text.index(")") + 1)
    found = "end of text" if kind == "$END" else f"`{span.text}`"
    if kind == "UNKNOWN" and not (span.text.isascii() and span.text.isprintable()):
        message = f"the character U+{ord(span.text):04X} is not part of the PRISM language"
        return Diagnostic(message, span, (advice_on(span.text),))
    if ";" in expected and "\n" in span.source.text[last : span.start]:
        place = Span(span.source, last, last)
        return Diagnostic("a `;` is missing", place, (f"the next line goes on with {found}",))
    return Diagnostic(f"unexpected {found}", span, _common_mistake(span) or _advice(span, expected))


def _common_mistake(span: Span) -> tuple[str, ...]:
    column = min(span.column - 1, 200)
    line = span.source.text[span.start - column : span.start + 200].partition("\n")[0]
    for pattern, advice in _COMMON_MISTAKES:
        for match in re.finditer(pattern, line):
            if match.start() <= column < match.end():
                return (match.expand(advice),)
    return ()


def _advice(span: Span, expected: Collection[str]) -> tuple[str, ...]:
    if "mdp" in expected:
        wanted = "expected a declaration, such as `const`, `formula`, `module` or `rewards`"
        return (*suggest(span.text, [x for x in expected if x.islower()]), wanted)
    if "NUMBER" in expected:
        return ("expected an expression",)
    if list(expected) == ["NAME"] and span.text in RESERVED:
        return (f"`{span.text}` is a keyword, so it cannot be a name",)
    shown = [k for k in expected if k not in _OPERATORS] if "*" in expected else expected
    options = sorted({_NAMES.get(k, f"`{k}`") for k in shown if k != "FIXED_CHANGES"})
    return (f"expected {' or '.join(options) if len(options) < 3 else listing(options)}",)
