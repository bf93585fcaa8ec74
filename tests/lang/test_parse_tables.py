"""The parser's tables are generated from the grammars, and are plain files in the package."""

import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("language", ["mdp", "prism"])
def test_the_tables_are_those_of_the_grammar(language):
    script = runpy.run_path(ROOT / "grammar" / "generate.py")
    stored = script["path_of_tables"](language).read_text(encoding="utf-8")
    is_current = stored == script["generate"](language)
    assert is_current, "run `python grammar/generate.py`"


def test_the_package_needs_no_symlinks():
    assert [path for path in (ROOT / "mdpc").rglob("*") if path.is_symlink()] == []
