"""Plants a slip in a function or class by editing its source."""

import inspect
import sys
import textwrap
from typing import Any


def planted(original: Any, *edits: str) -> Any:
    """`edits` are pairs of old and new text. Each old text must occur."""
    source = textwrap.dedent(inspect.getsource(original))
    for old, new in zip(edits[::2], edits[1::2], strict=True):
        if old not in source:
            raise ValueError(f"{original.__name__} has no `{old}`")
        source = source.replace(old, new)
    namespace = dict(vars(sys.modules[original.__module__]))
    exec(source, namespace)
    return namespace[original.__name__]
