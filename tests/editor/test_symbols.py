"""Renaming and completion on the example specs."""

from pathlib import Path

import pytest

import mdpc
from mdpc.editor.completion import complete
from mdpc.editor.symbols import analyse, rename
from mdpc.lang.mdp.characters import read_source

SPECS = sorted((Path(__file__).parents[2] / "specs").glob("*.mdp"))


@pytest.mark.parametrize("path", SPECS, ids=lambda path: path.name)
def test_every_name_is_known_is_offered_and_can_be_renamed(path):
    source = read_source(str(path), path.read_text(encoding="utf-8"))
    _, words = analyse(source)
    assert [source.text[x.start : x.end] for x in words if x.role == "unknown"] == []
    last_uses = {x.definition: x for x in words if x.definition is not None}
    for definition, word in last_uses.items():
        [uses] = rename(source, definition, "fresh")
        assert word in uses
        if word.start != definition:
            assert source.text[word.start : word.end] in complete(source, word.start)


def test_renaming_reaches_the_clauses_of_a_term():
    text = (
        "const K = 1\nhorizon 1\naction a { reward K }\npolicy p { otherwise: a }\n"
        "expect (V(start) under p with K = K + 1) == 2"
    )
    for name, count in ("p", 2), ("K", 4):
        [uses] = rename(read_source("", text), text.index(f" {name} ") + 1, "fresh")
        assert len(uses) == count


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("f", "abs", "means something else"),
        ("K", "pi", "means something else"),
        ("K", "n", "do not shadow"),
        ("A", "start", "means something else"),
    ],
)
def test_a_renaming_may_not_capture_a_name(old, new, reason):
    text = (
        "const K = 1\ndef f(y) = 2 * y\n"
        "state A { action go(n in 0..1) { reward f(K) + abs(pi) } }\n"
        "state B { action go(n in 0..1) { goto A } }\ndiscount 0.5\nexpect V(start) > 0"
    )
    definition = text.index(f" {old}") + 1
    with pytest.raises(mdpc.SpecError, match=reason):
        list(rename(read_source("", text), definition, new))


@pytest.mark.parametrize(
    ("text", "offered", "withheld"),
    [
        ("dis|", "discount", "reward"),
        ("# dis|", None, "discount"),
        ('const A = "dis|', None, "true"),
        ("const B = 1\nconst |", None, "B"),
        ("policy p { otherwise: a }\nexpect V(start) > 0 under |", "p", "V"),
        ("action a { let u = 1 }\naction b { let w = 2, reward | }", "w", "u"),
        ("action a {\n if true { let u = 1 }\n w ~ [1]\n reward |\n let z = 1 }", "w", "u z"),
        ("const S = sum(| for i in 0..3)", "i", "state"),
        ("action a(n in 0..3) {\n reward |", "n", "const"),
    ],
)
def test_completion(text, offered, withheld):
    found = complete(read_source("", text.replace("|", "")), text.index("|"))
    assert offered in found if offered else not found
    assert found.keys().isdisjoint(withheld.split())
