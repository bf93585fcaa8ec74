"""Normalises source text, and explains characters that only look like those of the language."""

import re
import unicodedata

from mdpc.base.diagnostics import Diagnostic, Source, Span

_LOOKALIKES = {
    **dict.fromkeys("’‘′ʹʼ´", "'"),
    **dict.fromkeys("“”„«»「」", '"'),
    **dict.fromkeys("−–—‐‑", "-"),
    **dict.fromkeys("×⋅∗", "*"),
    "÷": "/",
    "。": ".",
    "、": ",",
    "【": "[",
    "】": "]",
    "…": "..",
    "∼": "~",
    "∈": "in",
    "≤": "<=",
    "≥": ">=",
    "≠": "!=",
    "±": "+-",
    "∞": "inf",
    "½": "1/2",
    "¼": "1/4",
    "¾": "3/4",
    "²": "^2",
    "³": "^3",
}
_CONTROL_ADVICE = {
    "\0": "the file may be UTF-16; save it as UTF-8",
    "\x1b": "remove the terminal's colour codes",
}
_MOST_ADVISED = 8
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff"), " ")
_LINE_END = re.compile("\r\n?|[\v\f\x85\u2028\u2029]")
_OUTSIDE_TEXT = r'#[^\n]*|"(?:[^"\\\n]|\\.)*+"?|([^ -~\s])'
_UNUSUAL = re.compile(r"[^ -~\s]")


def read_source(name: str, text: str) -> Source:
    """The text without a byte-order mark, with Unix line ends, in Unicode normal form C."""
    text = _LINE_END.sub("\n", text.removeprefix("\ufeff"))
    return Source(name, unicodedata.normalize("NFC", text))


def check_characters(source: Source, most_errors: int) -> tuple[str, dict[int, Diagnostic]]:
    """The text to tokenise, of the same length, and an error for each line that needs one, by the
    line's offset."""
    text = source.text.translate(_INVISIBLE)
    errors, start = {}, 0
    for line in text.split("\n") if _UNUSUAL.search(text) else ():
        wrong = [
            match
            for match in re.finditer(_OUTSIDE_TEXT, line)
            if match[1] and not _belongs_in_name(match[1], line[match.start() - 1 : match.start()])
        ]
        if wrong:
            at, characters = start + wrong[0].start(), list(dict.fromkeys(x[1] for x in wrong))
            message = f"{_spell(characters[0])} is not part of the language"
            advice = "; ".join(map(advice_on, characters[:_MOST_ADVISED]))
            errors[start] = Diagnostic(message, Span(source, at, at + 1), (advice,))
        if len(errors) == most_errors:
            break
        start += len(line) + 1
    return text, errors


def _spell(character: str) -> str:
    code = f"U+{ord(character):04X}"
    return f"`{character}` ({code})" if character.isprintable() else f"the unseen character {code}"


def _belongs_in_name(character: str, before: str) -> bool:
    continues = (before.isalpha() or not before.isascii() or before == "_") and not before.isspace()
    continues = continues or (before.isdigit() and not character.isdigit())
    return character not in _LOOKALIKES and (("a" if continues else "") + character).isidentifier()


def advice_on(character: str) -> str:
    plain = _LOOKALIKES.get(character) or unicodedata.normalize("NFKC", character)
    if not character.isprintable():
        return _CONTROL_ADVICE.get(character, f"remove U+{ord(character):04X}")
    return f"type `{plain}` for `{character}`" if plain.isascii() else f"remove `{character}`"
