"""The examples in docstrings give what they show. They run from the repository's root."""

import doctest
from importlib import import_module
from pathlib import Path

import pytest

import mdpc

ROOT = Path(mdpc.__file__).parent.parent
MODULES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted((ROOT / "mdpc").rglob("*.py"))
    if b">>> " in path.read_bytes()
]


@pytest.mark.parametrize("name", MODULES)
def test_the_examples_of(name, in_repository):
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    result = doctest.testmod(import_module(name), extraglobs={"mdpc": mdpc}, optionflags=flags)
    assert result.attempted and not result.failed
