"""A spec's text as its author saved it, and the way back to it from the compiler's offsets."""

import re
from bisect import bisect_right
from collections.abc import Callable
from itertools import accumulate

from mdpc.lang.mdp.characters import read_source


class SavedText:
    """The compiler reads `source`, which has no byte-order mark, has Unix line ends, and is in
    Unicode normal form C. An *offset* counts its characters. Lines and columns count from 0, and
    are those of `text`, whose columns are measured by `units`, such as UTF-16's.
    """

    def __init__(self, name: str, text: str, units: Callable[[str], int] = len) -> None:
        self.text, self.source, self._units = text, read_source(name, text), units
        pieces = re.split(r"(\r\n?|\n)", text)
        self._lines, self.newline = pieces[::2], pieces[1] if pieces[1:] else "\n"
        lengths = (self._length(number, len(line)) + 1 for number, line in enumerate(self._lines))
        self._starts = [0, *accumulate(lengths)][:-1]

    def position(self, offset: int) -> tuple[int, int]:
        """The line and the column of an offset."""
        number, index = self._locate(offset)
        before = self._lines[number][:index]
        return number, index if before.isascii() else self._units(before)

    def offset(self, number: int, column: int) -> int:
        """The offset of a line and a column, or of the nearest place before them."""
        if number >= len(self._lines):
            return len(self.source.text)
        line = self._lines[number]
        index = bisect_right(range(len(line) + 1), column, key=lambda x: self._units(line[:x])) - 1
        return self._starts[number] + self._length(number, index)

    def spelling(self, start: int, end: int) -> str:
        """The text between two offsets of one line, character for character as it was saved."""
        number, first = self._locate(start)
        return self._lines[number][first : self._locate(end)[1]]

    def _locate(self, offset: int) -> tuple[int, int]:
        number = bisect_right(self._starts, offset) - 1
        line, wanted = self._lines[number], offset - self._starts[number]
        if line.isascii():
            return number, wanted
        indices = range(len(line) + 1)
        return number, bisect_right(indices, wanted, key=lambda x: self._length(number, x)) - 1

    def _length(self, number: int, index: int) -> int:
        """How many characters of `source` the beginning of a line becomes."""
        before = self._lines[number][:index]
        if before.isascii():
            return len(before)
        above = "\n" * (number > 0)  # only the first line loses a byte-order mark
        return len(read_source("", above + before).text) - len(above)
