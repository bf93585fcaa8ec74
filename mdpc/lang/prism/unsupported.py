"""Names the parts of PRISM's and Storm's property languages that mdpc does not answer."""

from collections.abc import Collection, Sequence

from mdpc.base.diagnostics import Diagnostic, Source, Span, SpecError
from mdpc.lang.parsing import Token

_QUERIES = frozenset(letter + optimum for letter in "PRT" for optimum in ("", "min", "max"))
_PATHS = frozenset("FGUC")
OPERATORS = _QUERIES | _PATHS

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


def refuse_unsupported(
    source: Source, tokens: Sequence[Token], words: Sequence[str], declared: Collection[str]
) -> None:
    """A token that is an operator has that word as its kind."""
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
