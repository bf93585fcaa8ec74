"""The Pygments lexer, the VS Code grammar and the cell magic."""

import json
import re
import sys
import tomllib
from importlib.metadata import EntryPoint
from pathlib import Path

import pytest
from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from pygments.token import Comment, Error, Keyword, Name, Number
from traitlets.config import Config

import mdpc
from grammar.generate import TEXTMATE, textmate_grammar

REPOSITORY = Path(__file__).parents[2]
RULES = re.sub("//.*", "", (REPOSITORY / "grammar" / "mdp.lark").read_text(encoding="utf-8"))
KEYWORDS = sorted(set(re.findall(r'"([a-z]+)"', RULES)))


@pytest.fixture
def lexer():
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    return EntryPoint("mdp", project["entry-points"]["pygments.lexers"]["mdp"], "").load()()


def test_both_grammars_know_every_keyword(lexer):
    assert TEXTMATE.read_text(encoding="utf-8") == textmate_grammar(), "run grammar/generate.py"
    patterns = json.loads(textmate_grammar())["patterns"]
    assert len(KEYWORDS) > 30
    for word in KEYWORDS:
        assert next(lexer.get_tokens(word)) == (Keyword, word)
        assert next(x["name"] for x in patterns if re.match(x["match"], word)).startswith("keyword")


def test_the_lexer_loses_nothing(lexer):
    for path in (REPOSITORY / "specs").glob("*.mdp"):
        kinds, pieces = zip(*lexer.get_tokens(text := path.read_text("utf-8")), strict=True)
        assert "".join(pieces) == text
        assert Error not in kinds


def test_the_lexer_tells_names_from_keywords(lexer):
    found = [
        x for x in lexer.get_tokens("cost' = max(1e3), cost γ # end") if x[1].strip("' =(),\n")
    ]
    assert found == [
        (Name, "cost"),
        (Name.Builtin, "max"),
        (Number, "1e3"),
        (Keyword, "cost"),
        (Name, "γ"),
        (Comment.Single, "# end"),
    ]


@pytest.fixture
def shell(tmp_path):
    config = Config({"HistoryManager": {"enabled": False}})
    with pytest.MonkeyPatch.context() as patch:
        # A shell puts its own module in the place of `__main__`.
        patch.setitem(sys.modules, "__main__", sys.modules["__main__"])
        shell = InteractiveShell.instance(config=config, ipython_dir=str(tmp_path))
        shell.run_line_magic("load_ext", "mdpc")
        yield shell
        InteractiveShell.clear_instance()


def test_the_magic_of_the_manual(shell):
    page = (REPOSITORY / "docs" / "editors.md").read_text(encoding="utf-8")
    cell = re.search(r"```text\n(%%mdp.*?)```", page, re.DOTALL)[1]
    with capture_output() as captured:
        assert shell.run_cell(cell + "expect V(start) == 0").success
    assert mdpc.solve(shell.user_ns["machine"]).start_value * 7 == 25
    solution, claims = (output.data for output in captured.outputs)
    assert "25/7" in solution["text/plain"]
    assert "fails" in claims["text/html"]
    for line, message in (
        ("", "<spec>:3:8"),
        ("1x", "cannot be the name"),
        ("--set a", "NAME=VALUE"),
    ):
        with pytest.raises(UsageError, match=message):
            shell.run_cell_magic("mdp", line, "discount 1\nvar in 0..1")
