"""Names and documents the public functions that a factory makes."""

from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])


def documented(function: F, name: str, template: str, example: str = "", **fields: str) -> F:
    """An example is written "arguments -> result", and fills the fields of those two names."""
    if example:
        fields["arguments"], fields["result"] = example.split(" -> ")
    function.__name__ = function.__qualname__ = name
    function.__doc__ = template.format(name=name, **fields)
    return function
