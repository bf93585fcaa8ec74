"""The pytest plugin: each `expect` of a collected `.mdp` file is one test.

pytest loads this in every project that has mdpc installed, so it imports nothing of mdpc's until
it meets a spec.
"""

from __future__ import annotations

import re
from fnmatch import fnmatch
from pathlib import Path

import pytest

# GROMACS, pomdp-solve and others use the suffix too, but their lines read `key = …` or `key: …`.
_DECLARATION = (
    rb"(?m)(^|\r|\xef\xbb\xbf|\xff\xfe|\xfe\xff)[ \t]*"
    rb"(action|const|discount|expect|horizon|param|state|var)[ \t]+[^\s=:]"
)
_BYTES_EXAMINED = 1 << 20


def pytest_addoption(parser: pytest.Parser) -> None:
    meaning = "patterns for the .mdp specs to collect, besides test_*.mdp"
    parser.addini("mdp_files", meaning, type="args", default=[])


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "mdp: a claim of an .mdp spec")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.suffix.lower() != ".mdp":
        return None
    is_listed = any(_matches(file_path, x) for x in parent.config.getini("mdp_files"))
    is_candidate = parent.session.isinitpath(file_path) or _matches(file_path, "test_*.mdp")
    if not (is_listed or (is_candidate and _looks_like_a_spec(file_path))):
        return None
    from mdpc.testing.collection import SpecFile

    return SpecFile.from_parent(parent, path=file_path)


# Before version 7, pytest would refuse this hook's arguments, and abort the run.
if not hasattr(pytest, "version_tuple"):
    del pytest_collect_file


def _looks_like_a_spec(path: Path) -> bool:
    """True also of a spec with mistakes, or saved as UTF-16, so that these are reported."""
    try:
        with path.open("rb") as file:
            return bool(re.search(_DECLARATION, file.read(_BYTES_EXAMINED).replace(b"\0", b"")))
    except OSError:
        return False


def _matches(path: Path, pattern: str) -> bool:
    """As for `python_files`: a pattern with a slash matches the end of the path."""
    if "/" in pattern:
        return fnmatch(path.as_posix(), pattern) or fnmatch(
            path.as_posix(), f"*/{pattern.removeprefix('./')}"
        )
    return fnmatch(path.name, pattern)
