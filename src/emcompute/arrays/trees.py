"""Nested tuples, lists, dicts and dataclasses."""

import copy
import dataclasses
import operator
from collections.abc import Callable
from typing import Any

from ..errors import ArgumentError

_SEQUENCES = tuple, list


def items(tree: Any) -> list[Any] | None:
    """What a container holds, or None for anything else."""
    if isinstance(tree, _SEQUENCES):
        return list(tree)
    if isinstance(tree, dict):
        return list(tree.values())
    if hasattr(type(tree), "__dataclass_fields__"):
        return [getattr(tree, field.name) for field in dataclasses.fields(tree)]
    return None


def leaves(tree: Any) -> list[Any]:
    inner = items(tree)
    return [tree] if inner is None else [leaf for item in inner for leaf in leaves(item)]


def paired(pattern: Any, tree: Any, what: str) -> list[tuple[Any, Any]]:
    """Each leaf of `pattern`, with what another tree has in its place. Dicts are matched by their
    keys, and a None stands for all that it replaces."""
    if (own := items(pattern)) is None:
        return [(pattern, tree)]
    others = [None] * len(own) if tree is None else items(tree)
    if isinstance(pattern, dict) and tree is not None:
        is_alike = isinstance(tree, dict) and tree.keys() == pattern.keys()
        others = [tree[key] for key in pattern] if is_alike else None
    if others is None or len(others) != len(own):
        wanted = f"the keys {[*pattern]}" if isinstance(pattern, dict) else f"{len(own)} items"
        keys = f" with the keys {[*tree]}" if isinstance(tree, dict) else ""
        raise ArgumentError(
            f"{what} has a {type(tree).__name__}{keys} where a container of {wanted} belongs"
        )
    return [pair for both in zip(own, others, strict=True) for pair in paired(*both, what)]


def mapped(change: Callable[[Any], Any], tree: Any) -> Any:
    """A tree with its leaves changed. A container in which none changes is not copied."""
    old = items(tree)
    if old is None:
        return change(tree)
    new = [mapped(change, item) for item in old]
    if all(map(operator.is_, old, new)):
        return tree
    made: Any
    if isinstance(tree, tuple | list):
        made = type(tree)(*new) if hasattr(tree, "_fields") else type(tree)(new)
    elif isinstance(tree, dict):
        made = copy.copy(tree)
        for key, item in zip(tree, new, strict=True):
            made[key] = item
    else:
        made = copy.copy(tree)
        for field, item in zip(dataclasses.fields(tree), new, strict=True):
            object.__setattr__(made, field.name, item)
    return made
