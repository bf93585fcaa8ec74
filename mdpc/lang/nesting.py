"""Compiling recurses over a spec, so a deep one needs a higher recursion limit than Python's."""

import sys

from mdpc.base import limits

_FITS_BY_DEFAULT = 20
_FRAMES_PER_LEVEL = 24


def make_room(depth: int) -> None:
    """The limit stays raised, since the model evaluates its expressions for as long as it lives."""
    if depth > _FITS_BY_DEFAULT:
        sys.setrecursionlimit(max(sys.getrecursionlimit(), _FRAMES_PER_LEVEL * limits.NESTING))
