"""A package's public names, each imported on first use."""

import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module


def lazy_names(package: str) -> tuple[Callable[[str], object], Callable[[], list[str]]]:
    """The package's `__getattr__` and `__dir__`, which also give it an `__all__`.

    The names are those that it exports to type checkers, by `from MODULE import NAME as NAME` under
    `if TYPE_CHECKING:`. Reading them from there keeps one list, as a stub does in SPEC 1.
    """

    def resolve(name: str) -> object:
        if name == "__all__":
            return sorted(_homes(package))
        if name.startswith("_") or name not in _homes(package):
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        found = getattr(import_module(_homes(package)[name]), name)
        setattr(sys.modules[package], name, found)
        return found

    return resolve, lambda: list(_homes(package))


@cache
def _homes(package: str) -> dict[str, str]:
    """The module of each public name."""
    import ast
    import inspect

    blocks = ast.parse(inspect.getsource(sys.modules[package])).body
    return {
        alias.name: node.module
        for block in blocks
        if isinstance(block, ast.If)
        for node in block.body
        if isinstance(node, ast.ImportFrom) and node.module
        for alias in node.names
        if alias.asname == alias.name
    }
