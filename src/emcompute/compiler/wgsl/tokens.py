"""Splits WGSL into tokens."""

import re
from collections.abc import Iterator
from typing import NamedTuple


class Token(NamedTuple):
    #: "name", "number", "string", "symbol" or "end". Only printf and #include take strings.
    kind: str
    text: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)


_BLANK = r"\s\u200e\u200f"
LINE_COMMENT = r"//[^\n\v\f\r\x85\u2028\u2029]*"
#: The suffix may also be one of C's, for the conditions of the preprocessor.
NUMBER = (
    r"0[xX][0-9a-fA-F]*\.?[0-9a-fA-F]*(?:[pP][+-]?[0-9]+)?[A-Za-z0-9]*"
    r"|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?[A-Za-z0-9]*"
)
NAME = rf"(?:[A-Za-z0-9_]+|[^\x00-\x7f{_BLANK}])++"
STRING = r'"(?:[^"\\\n]|\\[^\n])*+"'
_TOKEN = re.compile(
    rf"""
    (?:[{_BLANK}]+ | {LINE_COMMENT})*+
    (?: (?P<number>{NUMBER})
      | (?P<name>{NAME})
      | (?P<comment>/\*)
      | (?P<string>{STRING})
      | (?P<symbol><<=|>>=|->|&&|\|\||\+\+|--|<<|>>|[-+*/%&|^<>=!]=|\#\#|.)
      | (?P<end>))
    """,
    re.VERBOSE | re.DOTALL,
)
_COMMENT_MARK = re.compile(r"/\*|\*/")
_new = tuple.__new__  # Token's own constructor would double the time.


def scan(text: str, position: int = 0) -> Iterator[Token]:
    """The tokens of any text, without comments, and then an "end" token."""
    while True:
        for match in _TOKEN.finditer(text, position):
            kind = match.lastgroup or "end"
            if kind == "comment":
                position = comment_end(text, match.end())
                break
            yield _new(Token, (kind, match[kind], match.start(kind)))
            if kind == "end":
                return


def tokenize(text: str) -> list[Token]:
    return list(scan(text))


def comment_end(text: str, position: int) -> int:
    """The end of the block comment that opens just before `position`. Such comments nest."""
    depth = 1
    for mark in _COMMENT_MARK.finditer(text, position):
        depth += 1 if mark.group() == "/*" else -1
        if depth == 0:
            return mark.end()
    return len(text)


def search(pattern: re.Pattern[str], text: str, position: int) -> re.Match[str] | None:
    """The next match outside comments and strings, of a pattern that `outside_comments` made."""
    while (match := pattern.search(text, position)) and match["skip"]:
        position = comment_end(text, match.end()) if match[0] == "/*" else match.end()
    return match


def outside_comments(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?P<skip>/\*|{LINE_COMMENT}|{STRING})|{pattern}", re.MULTILINE)
