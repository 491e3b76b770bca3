"""PyTorch's names for arguments that have another one here."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from ..errors import ArgumentError

F = TypeVar("F", bound=Callable[..., Any])


def takes_input(function: F) -> F:
    """Lets `input=` stand for `x=`."""

    @functools.wraps(function)
    def renaming(*args: Any, **named: Any) -> Any:
        if "input" in named:
            if args or "x" in named:
                raise ArgumentError(f"{function.__name__}: give x or input, not both")
            named["x"] = named.pop("input")
        return function(*args, **named)

    return renaming  # type: ignore[return-value]
