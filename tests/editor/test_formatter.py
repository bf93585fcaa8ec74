"""The formatter keeps comments and meaning, and has one style."""

import io
import re
import sys
import unicodedata
from pathlib import Path
from random import Random

import pytest

import mdpc
from mdpc.editor.formatter import format_spec
from tests.lang.model_tables import flattened, tables_of
from tests.lang.random_specs import RandomSpec

REPOSITORY = Path(__file__).parents[2]
SPECS = sorted((REPOSITORY / "specs").glob("*.mdp"))
EXAMPLES = [
    text
    for page in sorted((REPOSITORY / "docs").glob("*.md"))
    for text in re.findall(r"(?ms)^```mdp\n(.*?)^```$", page.read_text(encoding="utf-8"))
]
MESSY, TIDY = "discount .9\naction go{reward -1,end}", "discount .9\naction go { reward -1, end }\n"


def respaced(text, random):
    """Other white space within each line."""
    blanks = [" ", "  ", "\t", " \u3000", "\xa0"]

    def change(match):
        if match[0][0] in '"#':
            return match[0]
        return random.choice(["", *blanks]) + match[0] + random.choice(blanks)

    return re.sub(r'"(?:[^"\\\n]|\\.)*"|#.*|[ \n(),:\[\]{}^*]|\.\.', change, text)


def commented(text, random):
    """Comments and line breaks wherever they are allowed, and the comments."""
    comments, depth = [], 0

    def comment():
        comments.append(f"#{len(comments)}" + random.choice([' "', " {", " else", "，好 # x", ""]))
        return comments[-1]

    def change(match):
        nonlocal depth
        depth += (match[0] in "([") - (match[0] in ")]")
        if match[0][0] == '"' or not (depth or match[0] in "\n{") or random.random() < 0.8:
            return match[0]
        breaks = (random.choice([comment, str])() + "\n" for _ in range(random.randint(1, 3)))
        return match[0].strip() + " " + "".join(breaks)

    return re.sub(r'"[^"]*"|[\n ()\[\]{]', change, text), comments


def meaning(text):
    try:
        model = mdpc.parse(text)
        return flattened(tables_of(model)), model.actions
    except mdpc.SpecError as error:
        return [x.message for x in error.diagnostics]


@pytest.mark.filterwarnings("ignore::mdpc.SpecWarning")
@pytest.mark.parametrize(
    "seeds", [range(5), pytest.param(range(5, 100), marks=pytest.mark.slow)], ids=["few", "many"]
)
def test_random_specs_keep_their_comments_and_their_model(seeds):
    for seed in seeds:
        random, plain = Random(seed), RandomSpec(seed, objective="discount 0.9").text
        text, comments = commented(re.sub("#.*", "", plain), random)
        formatted = format_spec(respaced(text, random))
        assert re.findall("#.*", formatted) == comments
        assert meaning(formatted) == meaning(plain)
        assert format_spec(formatted) == formatted == format_spec(text)


@pytest.mark.parametrize("path", SPECS, ids=lambda path: path.name)
def test_the_examples_are_formatted(path):
    text = path.read_text(encoding="utf-8")
    assert format_spec(respaced(text, Random(0))) == text


def test_every_construct_in_the_manual_has_one_style():
    for text in EXAMPLES:
        formatted = format_spec(text)
        assert format_spec(respaced(formatted, Random(1))) == formatted


def test_the_style():
    messy = """

    enum E { a,b }
    param p in(0,1]=1 / 2


    const T={a :[1,- 2],b:[ 3 ,+4 ]} # one
    const LONG=[
    1,   # first
    22,  # second

    ]
    const C = 1 +-2 if true
    else 2 ^ - 1
    horizon 2
    var cost [2] in 0 .. 1
    state A{action x{cost cost [0]}
    action longer{ }
    action z(n in 0..1)when not(n==1){

    if n==0{cost ' [0]=1
    }

    else{ stay }
    p:end
    otherwise:stay
    # last
    }}
    expect(V(start)with p = 1)>=Q(A,cost = [0,0],x)+-1 at step 0
    """
    assert format_spec(messy) == (
        """\
enum E {a, b}
param p in (0, 1] = 1/2

const T = {a: [1, -2], b: [3, +4]}  # one
const LONG = [
  1,   # first
  22,  # second
]
const C = 1 + -2 if true
  else 2^-1
horizon 2
var cost[2] in 0..1
state A {
  action x      { cost cost[0] }
  action longer {}
  action z(n in 0..1) when not (n == 1) {
    if n == 0 {
      cost'[0] = 1
    } else { stay }
    p:         end
    otherwise: stay
    # last
  }
}
expect (V(start) with p = 1) >= Q(A, cost=[0, 0], x) +- 1 at step 0
"""
    )


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_file_keeps_how_it_was_saved(command, tmp_path, mark, newline):
    def saved(text):
        note = unicodedata.normalize("NFD", "# café，（한）\n")
        return (mark + (note + text).replace("\n", newline)).encode()

    path = tmp_path / "a spec.mdp"
    path.write_bytes(saved(MESSY))
    assert command("fmt", "--check", path) == (1, f"{path} is not formatted\n", "")
    assert path.read_bytes() == saved(MESSY)
    assert command("fmt", path) == (0, f"formatted {path}\n", "")
    assert path.read_bytes() == saved(TIDY)
    assert command("fmt", "--check", path) == (0, "", "")
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.mdp", MESSY[:-1].encode(), "a.mdp:2"),
        ("a.mdp", MESSY.replace("-1", "x").encode(), "unknown name `x`"),
        ("a.mdp", MESSY.replace(",", "，").encode(), "type `,` for `，`"),
        ("a.mdp", MESSY.encode("utf-16"), "UTF-8"),
        ("a.mdp", b"", "empty"),
        ("a.prism", b"mdp", "not a .mdp spec"),
    ],
)
def test_a_file_with_an_error_is_left_untouched(command, tmp_path, name, content, message):
    (bad := tmp_path / name).write_bytes(content)
    (good := tmp_path / "b.mdp").write_text(MESSY)
    ran = command("fmt", bad, tmp_path / "missing.mdp", good)
    assert (ran.code, bad.read_bytes(), good.read_text()) == (2, content, TIDY)
    assert message in ran.err
    assert "cannot read" in ran.err


def test_standard_input(command, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(MESSY.encode())))
    assert command("fmt", "-") == (0, TIDY, "")
