"""Where both a keyword and a name could stand, the next tokens say which one a word is."""

from mdpc.lang.parsing import Token

OPENERS, CLOSERS = ("(", "[", "{"), (")", "]", "}")
_STEP_ENDS = ("_NL", ",", "}")
_STEPS_WITH_BLOCKS = ("if", "for", "while")
_INFIX = ("if", "in", "not", "and", "or")


def is_keyword(word: str, tokens: list[Token], at: int, text: str) -> bool:
    following = tokens[at + 1]
    match word:
        case "not":
            return True
        case "otherwise":
            return following.kind == ":"
        case "state":  # `terminal state Goal`, against `terminal state in 1..3`
            return following.kind == "NAME" and tokens[at + 2].kind in ("_NL", "{") and (
                text[following.start : following.end] != "in"
            )  # fmt: skip
        case "where":
            return following.kind not in ("=", "_NL", ",", "[")
        case "states":
            return following.kind != ","
        case "reward" | "cost" if following.kind == "~":
            return True
    if following.kind in ("'", "=", "~"):
        return False
    if word in _STEPS_WITH_BLOCKS or following.kind == "NUMBER":
        return True
    if following.kind == "NAME" and text[following.start : following.end] not in _INFIX:
        return True
    return not _starts_branch(tokens, at)


def _starts_branch(tokens: list[Token], at: int) -> bool:
    """Whether a colon comes before the step that begins here would end."""
    depth = 0
    for position in range(at + 1, len(tokens)):
        kind = tokens[position].kind
        if depth == 0 and (kind == ":" or kind in _STEP_ENDS):
            return kind == ":"
        depth += (kind in OPENERS) - (kind in CLOSERS)
    return False
