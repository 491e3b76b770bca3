"""The containers of arrays that `grad` and its kin take and give."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..arrays import trees
from ..arrays.array import Array
from ..arrays.conversion import is_number
from ..arrays.functions.creation import asarray, zeros
from ..errors import ArgumentError
from ..resident.view import View


def check_callable(name: str, function: Any) -> None:
    if not callable(function):
        raise ArgumentError(f"{name} takes a function, not {type(function).__name__}")


def is_data(x: Any) -> bool:
    return isinstance(x, np.ndarray) or is_number(x)


def check_containers(what: str, tree: Any) -> None:
    """An array in any other place would silently keep or lose its gradient."""
    inner = trees.items(tree)
    if inner is None and not (is_data(tree) or isinstance(tree, Array | str | None)):
        raise ArgumentError(
            f"{what} holds {type(tree).__name__}; keep arrays in tuples, lists, dicts and "
            "dataclasses"
        )
    fields = getattr(tree, "__dataclass_fields__", ())
    for name, value in getattr(tree, "__dict__", {}).items() if fields else ():
        if name not in fields and arrays_in(value):
            raise ArgumentError(
                f"{what} holds arrays in '{name}', which is no field of {type(tree).__name__}; "
                "make it one, or a property"
            )
    for each in inner or ():
        check_containers(what, each)


def arrays_in(tree: Any) -> list[Array]:
    return [leaf for leaf in trees.leaves(tree) if isinstance(leaf, Array)]


#: It stands for an array in a shell, which is a tree that keeps no memory alive.
MISSING = object()


def shell_of(tree: Any) -> Any:
    return trees.mapped(lambda x: MISSING if isinstance(x, Array) else x, tree)


def filled_with(shell: Any, values: Sequence[Any]) -> Any:
    others = iter(values)
    return trees.mapped(lambda x: next(others) if x is MISSING else x, shell)


def with_arrays(tree: Any, arrays: Sequence[Any]) -> Any:
    return filled_with(shell_of(tree), arrays)


def cotangent_like(name: str, given: Any, shape: Any, dtype: Any, device: Any) -> View:
    array = zeros(shape, dtype, device) if given is None else asarray(given, dtype, device)
    if array.shape != shape:
        raise ArgumentError(f"{name}: a cotangent has shape {array.shape}, for an array of {shape}")
    return array._view
