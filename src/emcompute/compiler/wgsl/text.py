"""Text that is put together from other text, and the way back to what the user wrote."""

import bisect
import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

from ...errors import CompileError

_EXCERPT_WIDTH = 160


class Place(NamedTuple):
    """A position in one of the user's files, counting from 1, and the text of that line."""

    file: str
    line: int
    column: int
    text: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"

    def excerpt(self) -> str:
        """The line, and a caret under the column."""
        column, text = self.column, self.text
        skip = max(0, column - _EXCERPT_WIDTH // 2) if len(text) > _EXCERPT_WIDTH else 0
        text = re.sub("[\0\ud800-\udfff]", "?", text[skip : skip + _EXCERPT_WIDTH])
        caret = re.sub(r"[^\t]", " ", text[: column - 1 - skip]) + "^"
        return f"  {text}\n  {caret}"


class Fragment(NamedTuple):
    """Text that is copied from `origin` at `offset`, or new text that replaces what is there."""

    text: str
    origin: "Text"
    offset: int
    is_copy: bool = False


class Text:
    """A named text that the user wrote, or one that is joined from fragments of other texts."""

    def __init__(self, name: str, content: str | Sequence[Fragment]) -> None:
        self.name = name
        self._pieces = () if isinstance(content, str) else content
        self.text = content if isinstance(content, str) else joined(content)

    def copy(self, start: int, end: int) -> Fragment:
        return Fragment(self.text[start:end], self, start, is_copy=True)

    def locate(self, offset: int) -> Place:
        if self._pieces:
            starts = [0, *itertools.accumulate(len(piece.text) for piece in self._pieces[:-1])]
            index = bisect.bisect_right(starts, offset) - 1
            _, origin, first, is_copy = self._pieces[index]
            return origin.locate(first + offset - starts[index] if is_copy else first)
        start = self.text.rfind("\n", 0, offset) + 1
        line = self.text[start:].partition("\n")[0]
        return Place(self.name, self.text.count("\n", 0, offset) + 1, offset - start + 1, line)

    def where(self, offset: int) -> str:
        """`file:line:column` for an offset."""
        return str(self.locate(offset))

    def error(self, message: str, offset: int) -> CompileError:
        """An error that shows the user's own line."""
        place = self.locate(offset)
        text = f"{place}: {message}\n{place.excerpt()}"
        return CompileError(text, place.line, place.column, place.file)


def joined(pieces: Sequence[Fragment]) -> str:
    return "".join([piece.text for piece in pieces])
