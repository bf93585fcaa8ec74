"""A Pygments lexer for `.mdp` specs, which Pygments finds by its entry point."""

import re
from collections.abc import Iterator

from pygments import token
from pygments.lexer import Lexer

from mdpc.lang.parsing import UNKNOWN, load_grammar

_STYLES = {"NUMBER": token.Number, "STRING": token.String.Double, UNKNOWN: token.Error}
_STYLES |= dict.fromkeys("()[]{},:", token.Punctuation)
# What follows a word that is used as a name, as in `cost' = 1` and `state = 0`.
_AFTER_A_NAME = re.compile(r"'|[ \t]*\+?=(?!=)")
_BETWEEN_TOKENS = re.compile(r"#[^\n]*|[^#]+")

_Piece = tuple[int, token._TokenType, str]


class MdpLexer(Lexer):
    """Runs the compiler's own lexer. It does not parse, so it suits fragments too, and tells a
    keyword from a name by the characters that follow."""

    name = "mdpc spec"
    aliases = ("mdp", "mdpc")
    filenames = ("*.mdp",)
    mimetypes = ("text/x-mdp",)

    def get_tokens_unprocessed(self, text: str) -> Iterator[_Piece]:
        done = 0
        for kind, start, end in load_grammar("mdp")[1].scan(text):
            if kind != "_NL":
                yield from _space_and_comments(text, done, start)
                style = _word_style(text, start, end) if kind == "NAME" else _STYLES.get(kind)
                yield start, style or token.Operator, text[start:end]
                done = end
        yield from _space_and_comments(text, done, len(text))


def _space_and_comments(text: str, start: int, end: int) -> Iterator[_Piece]:
    for match in _BETWEEN_TOKENS.finditer(text, start, end):
        style = token.Comment.Single if match[0][0] == "#" else token.Whitespace
        yield match.start(), style, match[0]


def _word_style(text: str, start: int, end: int) -> token._TokenType:
    # Pygments imports every plugin to look for any lexer, and this would bring in NumPy.
    from mdpc.editor.vocabulary import FUNCTIONS, KEYWORDS, VALUES

    word, is_called = text[start:end], text.startswith("(", end)
    if _AFTER_A_NAME.match(text, end):
        return token.Name
    if is_called and word in FUNCTIONS:
        return token.Name.Builtin
    if word in KEYWORDS:
        return token.Keyword
    if word in VALUES:
        return token.Name.Builtin
    return token.Name.Function if is_called else token.Name
