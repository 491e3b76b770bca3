"""`print` in a kernel. The kernel writes the bits of its numbers, and Python formats them."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...compiler.ir import Value, u32
from ...compiler.ir.nodes import Op
from ...errors import ArgumentError
from .values import NumberType, Traced, Vec, described, leaves, mapped
from .writer import Report, Writer, plain


class Shown(NamedTuple):
    """A value that is printed, with an f-string's conversion and format."""

    value: Any
    convert: Any = None
    form: str = ""


class Message(list[Shown]):
    """An f-string."""

    description = "an f-string, which can only be printed,"


class PrintedLine:
    """It stands in for the `PrintFormat` of the kernel's `printf`."""

    def __init__(self, parts: Sequence[Shown]) -> None:
        self._parts = [each._replace(value=mapped(_type_of, each.value)) for each in parts]
        kinds = [x for part in self._parts for x in leaves(part.value) if isinstance(x, NumberType)]
        self.size = sum(max(kind.dtype.itemsize, 4) for kind in kinds)
        self.line(memoryview(bytes(self.size)))  # This raises for a wrong format.

    def line(self, words: memoryview) -> str:
        offset, texts = 0, []

        def number(kind: Any) -> Any:
            nonlocal offset
            if not isinstance(kind, NumberType):
                return kind
            found = np.frombuffer(words, kind.dtype, 1, offset)[0]
            offset += max(kind.dtype.itemsize, 4)
            if kind.is_weak and kind.dtype.kind in "fc":  # With only the digits that it has.
                return type(found.item())(str(found))
            return found.item() if kind.is_weak else found

        for value, convert, form in self._parts:
            found = mapped(number, value)
            found = np.array(found) if isinstance(found, Vec) else found
            texts.append(format(convert(found) if convert else found, form))
        return "".join(texts)


def _type_of(x: Any) -> Any:
    if hasattr(x, "description"):
        raise ArgumentError(f"{described(x)} cannot be printed; print its elements")
    return x.type if isinstance(x, Traced) else x


def printed(k: Writer, *values: Any, sep: str = " ", end: str = "\n", flush: bool = False) -> None:
    if not isinstance(sep, str) or not isinstance(end, str):
        raise ArgumentError("print: sep and end are constant strings")
    parts: list[Shown] = []
    for position, value in enumerate(values):
        parts += [Shown(sep)] * bool(position)
        parts += value if isinstance(value, Message) else [Shown(value, str)]
    k.reports.append(Report(k.spot, "print", PrintedLine([*parts, Shown(end)])))
    fields = [field for part in parts for x in leaves(part.value) for field in _fields(k, x)]
    text = Value(k, u32, Op.NAME, '"' + "".join([text for text, _ in fields]) + '"')
    with k.acting():
        k.perform("printf", text, *[value for _, value in fields if value is not None])


def _fields(k: Writer, x: Any) -> Iterator[tuple[str, Value | None]]:
    """The same for the WGSL's own `printf`, which serves a program that runs that text."""
    if not isinstance(x, Traced):
        yield plain(str(x)).replace("%", "%%").replace('"', "'"), None
    elif x.type.dtype.itemsize == 4 or (x.type.dtype.kind in "iu" and x.type.dtype.itemsize < 4):
        yield {"i": "%d", "u": "%u", "f": "%g"}[x.type.dtype.kind], x.value
    else:
        yield from (("%x", word) for word in k.codec(x.type.dtype).encode(x.value))
