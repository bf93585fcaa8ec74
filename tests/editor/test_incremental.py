"""Incremental parsing against parsing anew, on specs under random edits."""

from pathlib import Path
from random import Random

import pytest

from mdpc.base.diagnostics import Source
from mdpc.editor.incremental import IncrementalParser
from mdpc.lang.mdp.parser import parse

SPECS = sorted((Path(__file__).parents[2] / "specs").glob("*.mdp"))
TYPED = ["", *'{}()[]\n#",:x1 ，', "\nelse 1", "\nstate Z {\n", "\nconst K = 1\n", "\n}\n", " if "]


def contents(tree):
    nodes = [(type(node), node.span) for node in tree.walk()]
    return nodes, tree.comments, tree.skipped, tree.errors[:1]


@pytest.mark.parametrize("edits", [8, pytest.param(100, marks=pytest.mark.slow)])
def test_the_tree_is_that_of_a_whole_parse(edits):
    parser, random = IncrementalParser(), Random(0)
    for path in SPECS:
        text = original = path.read_text(encoding="utf-8")
        for _ in range(edits):
            text, at = random.choice([text, original]), random.randrange(len(text) + 1)
            text = text[:at] + random.choice(TYPED) + text[at + random.choice([0, 0, 1, 9]) :]
            source = Source("typing.mdp", text)
            assert contents(parser.parse(source)) == contents(parse(source, recover=True)), text
