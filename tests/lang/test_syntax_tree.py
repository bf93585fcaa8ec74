"""The typed tree keeps all that is written, and the checker works on what a syntax error leaves."""

import re
from pathlib import Path
from random import Random

import pytest

from mdpc.base.diagnostics import Source, SpecError
from mdpc.lang.mdp import syntax
from mdpc.lang.mdp.check.checker import SpecChecker
from mdpc.lang.mdp.parser import parse, parse_expression
from mdpc.lang.mdp.settings import Settings

SPECS = sorted((Path(__file__).parents[2] / "specs").glob("*.mdp"))
SHOP = """\
const N = 3  # shelves
enum Sky {sun, rain}
discount 0.9
var x in 0..N
var sky in Sky
def spare(level) = N - level
action order(n in 0..spare(level=x)) when sky == sun {
  let half = n / 2
  sold ~ uniform(0..x)
  x' = x + n - sold
  reward half
}
policy idle { otherwise: order(0) }
expect V(x=0, sky=sun) >= 0 under idle
"""


def tree_of(text):
    return parse(Source("shop.mdp", text), recover=True)


def check(text):
    return SpecChecker(tree_of(text), Settings())


def test_constructs_have_named_fields():
    (action,) = tree_of(SHOP).find(syntax.ActionDecl)
    assert (action.name.text, action.guard.text) == ("order", "sky == sun")
    assert action.parameters[0].domain.high.arguments[0].target.text == "level"
    assign = action.body.lines[2].items[0]
    assert [operator.sign for operator in assign.value.operators] == ["+", "-"]
    assert str(assign.target.span) == "shop.mdp:10:3"


def test_comments_and_brackets_are_kept():
    tree = tree_of('# top\nconst A = [ # inside\n "#1"] # after\n\n  # last')
    assert [x.text for x in tree.comments] == ["# top", "# inside", "# after", "# last"]
    product = parse_expression(Source("", "((a + b)) * t[1, 2] * t[(1, 2)] * t[[1, 2]]"))
    assert [operand.parentheses for operand in product.operands] == [2, 0, 0, 0]
    assert [operand.index.brackets for operand in product.operands[1:]] == ["", "()", "[]"]


@pytest.mark.parametrize("path", SPECS, ids=lambda path: path.stem)
def test_only_keywords_and_punctuation_lie_outside_leaves_and_comments(path):
    text = path.read_text(encoding="utf-8")
    tree, rest = tree_of(text), list(text)
    for node in tree.walk():
        assert all(
            node.span.start <= x.span.start <= x.span.end <= node.span.end for x in node.children()
        )
    leaves = syntax.Identifier, syntax.NameExpr, syntax.NumberLiteral, syntax.StringLiteral
    for _, start, end in (*tree.comments, *(x.span for x in tree.walk() if isinstance(x, leaves))):
        rest[start:end] = " " * (end - start)
    grammar = (path.parents[1] / "grammar" / "mdp.lark").read_text(encoding="utf-8")
    assert set(re.findall(r"\w+|#", "".join(rest))) <= set(re.findall(r'"(\w+)"', grammar))


def test_every_name_leads_to_its_declaration():
    checker = check(SHOP)
    lines = {(use.text, use.span.line): x.span.line for use, x in checker.definitions.items()}
    assert lines == {
        ("N", 4): 1,
        ("Sky", 5): 2,
        ("N", 6): 1,
        ("level", 6): 6,
        ("spare", 7): 6,
        ("level", 7): 6,
        ("x", 7): 4,
        ("sky", 7): 5,
        ("sun", 7): 2,
        ("n", 8): 7,
        ("x", 9): 4,
        ("x", 10): 4,
        ("n", 10): 7,
        ("sold", 10): 9,
        ("half", 11): 8,
        ("order", 13): 7,
        ("x", 14): 4,
        ("sky", 14): 5,
        ("sun", 14): 2,
        ("idle", 14): 13,
    }
    types = {node.text: str(kind) for node, kind in checker.types.items()}
    assert [types[x] for x in ("sold", "half", "sky")] == [
        "an integer",
        "a rational",
        "a value of Sky",
    ]


@pytest.mark.parametrize(
    ("old", "new", "lost"),
    [
        ("const N = 3", "const N = ", "const N"),
        ("discount 0.9", "discount = 0.9", "discount"),
        ("var x in 0..N", "var x in (0..N", "var x"),
        ("let half = n / 2", "let half = n /", "let half"),
        ("x' = x", "x’ = x", "x’ = x"),
        ("reward half\n}", "reward half", "action order"),
        ("def spare(level) =", "def spare(level)", "def spare"),
    ],
)
def test_a_syntax_error_costs_one_line_or_declaration_and_no_false_errors(old, new, lost):
    tree = tree_of(SHOP.replace(old, new) + "observe mistake\n")
    (skipped,) = tree.skipped
    assert skipped.text.startswith(lost)
    assert len(tree.declarations) == 10 - (lost not in ("let half", "x’ = x"))
    checker = SpecChecker(tree, Settings())
    others = [x.message for x in checker.diagnostics if x not in tree.errors]
    assert (bool(tree.errors), others) == (True, ["unknown name `mistake`"])
    with pytest.raises(SpecError):
        checker.result()


def test_names_are_resolved_where_types_are_not_known():
    unused = "def unused(x) = [spare(level=i) for i in 0..x if i < N]"
    checker = check(f"{SHOP}{unused}\nexpect Q(x=1, sky=sun, order(1)) > 0 under idle with N = 4")
    uses = {(use.span.line, use.text, x.span.line) for use, x in checker.definitions.items()}
    in_function = {"spare": 6, "level": 6, "i": 15, "x": 15, "N": 1}
    assert {name: line for at, name, line in uses if at == 15} == in_function
    in_claim = {"x": 4, "sky": 5, "sun": 2, "order": 7, "idle": 13, "N": 1}
    assert {name: line for at, name, line in uses if at == 16} == in_claim


def test_a_spec_can_be_checked_at_every_keystroke():
    for end in range(len(SHOP) + 1):
        tree = tree_of(SHOP[:end])
        assert set(tree.errors) <= set(SpecChecker(tree, Settings()).diagnostics)
        assert bool(tree.errors) == bool(tree.skipped)


def test_damage_leaves_the_declarations_before_it():
    random, whole = Random(0), tree_of(SHOP).declarations
    for _ in range(100):
        at = random.randrange(len(SHOP))
        tree = tree_of(
            SHOP[:at] + random.choice('{}()[]:,"\n@') + SHOP[at + random.randint(0, 3) :]
        )
        SpecChecker(tree, Settings())
        before = [x.text for x in whole if x.span.end < SHOP.rfind("\n", 0, at) + 1]
        assert [x.text for x in tree.declarations[: len(before)]] == before
