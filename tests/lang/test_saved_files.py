"""A spec as editors save it and documents paste it gives the same model, or names the cause."""

import unicodedata

import pytest

import mdpc
from tests.lang.model_tables import tables_of

CLEAN = """\
# Café
discount 0.9
const SIGN = "é #"
var é in 0..2
action go {
  # the rest of a comment must not swallow the next line
  0.75: é' = min(é + 1, 2), reward len(SIGN) - 1
  0.25: end
}
"""
SAME = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "doubled cr": CLEAN.replace("\n", "\r\r\n"),
    "bom": "\ufeff" + CLEAN,
    "two boms": "\ufeff\ufeff" + CLEAN,
    "no last line end": CLEAN.rstrip(),
    "trailing space": CLEAN.replace("\n", " \t\n"),
    "tabs": CLEAN.replace("  ", "\t"),
    "indented": CLEAN.replace("\n", "\n    "),
    "double spaced": CLEAN.replace("\n", "\n\n"),
    "no-break spaces": CLEAN.replace(" ", "\u00a0"),
    "ideographic spaces": CLEAN.replace("  ", "\u3000"),
    "zero-width spaces": CLEAN.replace(":", ":\u200b"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "soft line breaks of Word": CLEAN.replace("\n", "\v"),
    "line separators": CLEAN.replace("\n", "\u2028"),
    "page break": CLEAN.replace("\naction", "\n\faction"),
}
REFUSED = {
    "curly prime": (CLEAN.replace("'", "’").encode(), "type `'` for `’`"),
    "curly quotes": (CLEAN.replace('"é #"', "“é”").encode(), 'type `"` for `“`'),
    "dash": (CLEAN.replace("-", "–").encode(), "type `-` for `–`"),
    "ellipsis": (CLEAN.replace("..", "…").encode(), r"type `\.\.` for `…`"),
    "fraction": (CLEAN.replace("0.75", "¾").encode(), "type `3/4` for `¾`"),
    "full-width digit": (CLEAN.replace("0.9", "0.９").encode(), "type `9` for `９`"),
    "soft hyphen": (CLEAN.replace("reward", "re\u00adward").encode(), "unseen character U.00AD"),
    "capitalised": (CLEAN.replace("discount", "Discount").encode(), "did you mean `discount`"),
    "code fence": (f"```mdp\n{CLEAN}```\n".encode(), "code block in Markdown"),
    "end-of-file mark": (CLEAN.encode() + b"\x1a", "unseen character U.001A"),
    "windows-1252": (CLEAN.encode("cp1252"), "save it as UTF-8"),
    "utf-16": (CLEAN.encode("utf-16"), "save it as UTF-8"),
    "utf-16 with no bom": ("discount 0.9".encode("utf-16-le"), "save it as UTF-8"),
}


@pytest.mark.parametrize("form", SAME)
def test_the_same_model(form, tmp_path):
    (path := tmp_path / "saved.mdp").write_bytes(SAME[form].encode())
    assert tables_of(mdpc.load(path)) == tables_of(mdpc.parse(CLEAN))


@pytest.mark.parametrize("form", REFUSED)
def test_a_message_that_names_the_cause(form, tmp_path):
    content, cause = REFUSED[form]
    (path := tmp_path / "saved.mdp").write_bytes(content)
    with pytest.raises(mdpc.SpecError, match=cause):
        mdpc.load(path)


def test_a_place_is_the_same_whatever_the_line_ends():
    with pytest.raises(mdpc.SpecError, match="<spec>:8:9: "):
        mdpc.parse("\ufeff" + CLEAN.replace("end", "= 1").replace("\n", "\r\n"))


def test_control_characters_never_reach_the_terminal():
    with pytest.raises(mdpc.SpecError) as refusal:
        mdpc.parse("discount oops # \x1b[2J")
    assert "\x1b" not in str(refusal.value)
