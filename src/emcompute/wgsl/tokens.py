"""Splits WGSL into tokens."""

import re
from typing import NamedTuple


class Token(NamedTuple):
    #: "name", "number", "symbol" or "end".
    kind: str
    text: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)


_BLANK = r"\s\u200e\u200f"
_TOKEN = re.compile(
    rf"""
    (?P<skip>[{_BLANK}]+ | //[^\n\v\f\r\x85\u2028\u2029]*)
    | (?P<comment>/\*)
    | (?P<number>
        0[xX][0-9a-fA-F]*\.?[0-9a-fA-F]*(?:[pP][+-]?[0-9]+)?[a-z]*
        | (?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?[a-z]*)
    | (?P<name>(?:[A-Za-z0-9_]|[^\x00-\x7f{_BLANK}])+)
    | (?P<symbol><<=|>>=|->|&&|\|\||\+\+|--|<<|>>|[-+*/%&|^<>=!]=|.)
    """,
    re.VERBOSE | re.DOTALL,
)
_COMMENT_MARK = re.compile(r"/\*|\*/")


def tokenize(text: str) -> list[Token]:
    """The tokens of any text, without comments, and then an "end" token."""
    tokens = []
    position = 0
    while match := _TOKEN.match(text, position):
        kind = match.lastgroup or "symbol"
        position = match.end()
        if kind == "comment":
            position = _comment_end(text, position)
        elif kind != "skip":
            tokens.append(Token(kind, match.group(), match.start()))
    tokens.append(Token("end", "", len(text)))
    return tokens


def _comment_end(text: str, position: int) -> int:
    depth = 1
    for mark in _COMMENT_MARK.finditer(text, position):
        depth += 1 if mark.group() == "/*" else -1
        if depth == 0:
            return mark.end()
    return len(text)
