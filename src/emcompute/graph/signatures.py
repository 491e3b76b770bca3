"""The dtypes in which an element-wise operation takes its operands and gives its result."""

import functools
from typing import Any

import numpy as np

from ..compiler.codegen.operations import WHERE, Operation
from ..core.layout import DType
from ..core.promotion import BOOL, check_numeric, check_real, promote
from ..errors import ArgumentError


def signature(operation: Operation, *kinds: Any) -> tuple[DType, ...]:
    """The dtypes of an operation's operands and result. A kind is a dtype or a number's type."""
    # A dtype compares equal to the Python type that it stands for, so tell them apart.
    return _signature(operation, kinds, tuple(isinstance(kind, type) for kind in kinds))


@functools.cache
def _signature(
    operation: Operation, kinds: tuple[Any, ...], _weak_places: tuple[bool, ...]
) -> tuple[DType, ...]:
    check_numeric(operation.name, *[kind for kind in kinds if isinstance(kind, np.dtype)])
    if operation.is_logical:
        return (BOOL,) * (len(kinds) + 1)
    if operation is WHERE:
        return (BOOL, *[promote(*kinds[1:])] * 3)
    if operation.for_complex is None:
        check_real(operation.name, promote(*kinds))
    try:
        found: tuple[DType, ...] = operation.rule.resolve_dtypes((*kinds, None))
    except TypeError:
        listed = " and ".join(getattr(kind, "__name__", str(kind)) for kind in kinds)
        raise ArgumentError(f"{operation.name} is not defined for {listed}") from None
    return found
