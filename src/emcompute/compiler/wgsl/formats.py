"""Checks a printf format against its arguments, and fills it in with what a kernel wrote."""

import re
import struct
from collections.abc import Sequence
from typing import NamedTuple

from .types import ScalarType, ValueType, VectorType

_CONVERSION = re.compile(
    r"%(?P<layout>[-+ #0]*\d{0,3}(?:\.\d{0,3})?)(?:v(?P<count>[234]))?(?:hh?|ll?)?(?P<letter>.?)",
    re.DOTALL,
)
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\", '"': '"', "'": "'"}
_FOR_INTEGERS, _FOR_FLOATS = frozenset("diuxXo"), frozenset("fFeEgG")


class FormatError(Exception):
    """`argument` is the position of the value that does not fit, if a value is at fault."""

    def __init__(self, message: str, argument: int | None = None) -> None:
        super().__init__(message)
        self.argument = argument


class _Field(NamedTuple):
    #: The conversion, in the syntax of Python's % operator.
    conversion: str
    #: The format with which the `struct` module reads the value.
    code: str


class PrintFormat:
    """A format for arguments of the given `types`. `literal` includes its quotes."""

    def __init__(self, literal: str, types: Sequence[ValueType | None]) -> None:
        text = re.sub(r"\\(.)", _unescaped, literal[1:-1])
        self._parts: list[str | _Field] = []
        position = taken = 0
        for match in _CONVERSION.finditer(text):
            self._parts.append(text[position : match.start()])
            position = match.end()
            if match[0] == "%%":
                self._parts.append("%")
                continue
            if match["letter"] not in (_FOR_INTEGERS | _FOR_FLOATS):
                raise FormatError(
                    f"'{match[0]}' is no conversion; use %d, %u, %x, %f, %e, %g or %%"
                )
            if taken < len(types):
                self._parts.append(_field(match, types[taken], taken))
            taken += 1
        if taken != len(types):
            raise FormatError(f"the format takes {taken} values, but got {len(types)}")
        self._parts.append(text[position:] + "\n" * (not text.endswith("\n")))
        self.size = sum(struct.calcsize(p.code) for p in self._parts if isinstance(p, _Field))

    def line(self, words: memoryview) -> str:
        """The text for `size` bytes of values."""
        texts, offset = [], 0
        for part in self._parts:
            if isinstance(part, str):
                texts.append(part)
                continue
            values = struct.unpack_from(part.code, words, offset)
            texts.append(", ".join([part.conversion % value for value in values]))
            offset += struct.calcsize(part.code)
        return "".join(texts)


def _unescaped(match: re.Match[str]) -> str:
    if match[1] not in _ESCAPES:
        raise FormatError(f"'{match[0]}' is no escape; there are \\n, \\t, \\r, \\\\ and \\\"")
    return _ESCAPES[match[1]]


def _field(match: re.Match[str], kind: ValueType | None, position: int) -> _Field:
    scalar, count = (kind.element, kind.count) if isinstance(kind, VectorType) else (kind, 1)
    if not isinstance(scalar, ScalarType):
        raise FormatError(f"only numbers, bools and vectors can be printed, not {kind}", position)
    letter, is_float = match["letter"], scalar.name[0] == "f"
    if is_float != (letter in _FOR_FLOATS) or int(match["count"] or count) != count:
        fitting = "f" if is_float else "d" if scalar.name[0] == "i" else "u"
        raise FormatError(f"'{match[0]}' cannot print {kind}; use %{fitting}", position)
    code = scalar.code.replace("e", "f")
    if not is_float and letter not in "di":
        code = code.upper()
    return _Field(f"%{match['layout']}{letter}", f"<{count}{code}")
