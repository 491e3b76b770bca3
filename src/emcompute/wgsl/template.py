"""Fills `{{name}}` placeholders."""

import contextlib
import math
import numbers
import re
import sys
from collections.abc import Mapping
from typing import Any

from ..errors import ArgumentError
from .types import SCALARS

PLACEHOLDER = re.compile(r"\{\{[ \t]*([^\W\d]\w*)[ \t]*\}\}")

_TYPE_NAMES = {scalar.numpy: name for name, scalar in SCALARS.items()}


def render(kernel: str, name: str, template: Mapping[str, object]) -> str:
    """The WGSL text that stands in for `{{name}}`."""
    if name not in template:
        raise ArgumentError(
            f"{kernel}: the source has {{{{{name}}}}} but the template does not; "
            f"pass template={{'{name}': ...}} (in C: templates; on the command line: -D {name}=...)"
        )
    text = _text(template[name])
    if text is None:
        raise ArgumentError(
            f"{kernel}: template value '{name}' is {template[name]!r}; give a finite number, "
            f"a tuple of them, WGSL text or one of the dtypes {', '.join(_TYPE_NAMES)}"
        )
    return text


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
