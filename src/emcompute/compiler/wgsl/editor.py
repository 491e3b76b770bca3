"""Collects edits of a text. Edits may be nested, as the syntax is."""

import bisect
import re
from typing import NamedTuple, Protocol

from .text import Fragment, Text, joined

#: A keyword needs no space before an expression that starts with a symbol, as in `while(`.
_UNSPACED = re.compile(r"\w[-(!~*&.]")


class Span(Protocol):
    @property
    def start(self) -> int: ...
    @property
    def end(self) -> int: ...


class Located(NamedTuple):
    start: int
    end: int


class _Edit(NamedTuple):
    # An edit sorts before those inside it: the longer span first, and then the later edit.
    start: int
    minus_end: int
    minus_number: int
    before: str
    after: str
    keeps_text: bool


class Editor:
    """When two edits have the same span, the later one goes around the earlier one."""

    def __init__(self, source: Text) -> None:
        self._source = source
        self._edits: list[_Edit] = []

    @property
    def edit_count(self) -> int:
        return len(self._edits)

    def wrap(self, span: Span, before: str = "", after: str = "") -> None:
        self._add(span, before, after, keeps_text=True)

    def replace(self, span: Span, text: str) -> None:
        """Replace the text of a span, which also discards the edits inside it."""
        self._add(span, text, "", keeps_text=False)

    def _add(self, span: Span, before: str, after: str, keeps_text: bool) -> None:
        edit = _Edit(span.start, -span.end, -len(self._edits), before, after, keeps_text)
        bisect.insort(self._edits, edit)

    def render(self, span: Span) -> str:
        """A part of the text, with the edits that lie in it."""
        return joined(self.pieces(span))

    def pieces(self, span: Span | None = None) -> list[Fragment]:
        source, edits = self._source, self._edits
        position, stop = (0, len(source.text)) if span is None else (span.start, span.end)
        pieces: list[Fragment] = []
        #: The ends of the edits that are open, and the text that closes each.
        closings = [(stop, "")]

        def add(offset: int, text: str) -> None:
            nonlocal position
            if (
                position < offset
                and text[:1].isalnum()
                and _UNSPACED.match(source.text, offset - 1)
            ):
                text = " " + text
            pieces.extend((source.copy(position, offset), Fragment(text, source, offset)))
            position = offset

        first, last = (bisect.bisect_left(edits, (offset,)) for offset in (position, stop))
        for start, minus_end, _, before, after, keeps_text in edits[first:last]:
            if start < position or -minus_end > stop:
                continue
            while closings[-1][0] <= start:
                add(*closings.pop())
            add(start, before)
            if keeps_text:
                closings.append((-minus_end, after))
            else:
                position = -minus_end
        while closings:
            add(*closings.pop())
        return [piece for piece in pieces if piece.text]
