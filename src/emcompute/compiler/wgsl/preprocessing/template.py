"""Fills `{{name}}` placeholders."""

import contextlib
import math
import numbers
import re
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from ....errors import ArgumentError
from ..editor import Editor, Located
from ..text import Text
from ..tokens import outside_comments, search
from ..types import SCALARS

_PLACEHOLDER = r"\{\{[ \t]*(?P<name>[^\W\d]\w*)[ \t]*\}\}"
_TYPE_NAMES = {scalar.numpy: name for name, scalar in SCALARS.items()}


class Template:
    """The values for the placeholders of a kernel's files."""

    def __init__(self, kernel: str, values: Mapping[str, object]) -> None:
        self._kernel = kernel
        self._values = values
        #: Whether some value has brought in f16, which then has to be enabled.
        self.has_halves = False

    def fill(self, source: Text) -> Text:
        """A placeholder without a value stays, since a conditional may remove its line."""
        editor = Editor(source)
        for match in placeholders(source.text):
            if (name := match["name"]) in self._values:
                text = self.text_of(f"template value '{name}'", self._values[name])
                editor.replace(Located(*match.span()), text)
        return Text(source.name, editor.pieces()) if editor.edit_count else source

    def check_filled(self, source: Text) -> None:
        for match in placeholders(source.text):
            name = match["name"]
            raise ArgumentError(
                f"{source.name}: the source has {{{{{name}}}}} but the template does not; pass "
                f"template={{'{name}': ...}} (in C: templates; on the command line: -D {name}=...)"
            )

    def text_of(self, what: str, value: object) -> str:
        """The WGSL text for a Python value."""
        text = _text(value)
        if text is None:
            raise ArgumentError(
                f"{self._kernel}: {what} is {value!r}; give a finite number, "
                f"a tuple of them, WGSL text or one of the dtypes {', '.join(_TYPE_NAMES)}"
            )
        self.has_halves |= re.search(r"\bf16\b", text) is not None
        return text


def placeholders(text: str) -> Iterator[re.Match[str]]:
    """The placeholders outside comments and strings."""
    if "{{" not in text:
        return
    pattern, position = outside_comments(_PLACEHOLDER), 0
    while match := search(pattern, text, position):
        yield match
        position = match.end()


def _text(value: Any) -> str | None:
    if isinstance(value, str):
        return _TYPE_NAMES.get(value, value)
    if isinstance(value, tuple | list):
        parts = [text for item in value if (text := _text(item)) is not None]
        return ", ".join(parts) if value and len(parts) == len(value) else None
    numpy = sys.modules.get("numpy")  # Whoever has a dtype has imported NumPy.
    if isinstance(value, bool) or (numpy and isinstance(value, numpy.bool_)):
        return "true" if value else "false"
    if isinstance(value, numbers.Real):
        if isinstance(value, numbers.Integral):
            text = str(int(value))
        elif math.isfinite(value):
            text = repr(float(value))
        else:
            return None
        return f"({text})" if text.startswith("-") else text  # `a-{{b}}` must not become `a--1`.
    if isinstance(value, type) and value in (float, int, bool):
        return {float: "f32", int: "i32", bool: "bool"}[value]
    if numpy and isinstance(value, numpy.dtype | type):
        with contextlib.suppress(TypeError):
            return _TYPE_NAMES.get(numpy.dtype(value).name)
    return None
