"""Gives int64 arguments to a kernel that declares 32-bit integers, as Python's integers and
positions are int64 while WGSL's usual types are i32 and u32."""

from typing import Any

import numpy as np

from ..core.layout import DType
from ..errors import ArgumentError
from ..graph.functions import Function
from ..graph.nodes import Node, cast, where
from ..ops.elementwise import guards
from ..plans.faults import FaultMessage
from ..resident import deferral
from ..resident.view import View


def narrowed(what: str, wide: Any, dtype: DType) -> Any:
    """A copy in the kernel's dtype. A value on the device that does not fit raises at the next
    wait, and the kernel sees 0 in its place."""
    problem = f"is declared with {dtype}, which cannot hold"
    if isinstance(wide, View):
        fault = FaultMessage(what, f"it {problem} one of its int64 values")
        return deferral.run(wide.engine, (_NARROW, fault, dtype), [wide])
    copy = wide.astype(dtype)
    if (wrong := wide[copy != wide]).size:
        raise ArgumentError(f"{what} {problem} the value {wrong[0]}")
    return copy


def widen(wide: View, copy: View) -> None:
    """Copy what a kernel has written to a narrowed copy back to the int64 argument."""
    deferral.run(wide.engine, (_WIDEN,), [copy, wide], out=wide)


def identity(wide: Any) -> object:
    """A key that is equal for arguments with the same elements, so that they share one copy."""
    return wide.identity if isinstance(wide, View) else repr(wide.__array_interface__)


def overlap(a: Any, b: Any) -> bool:
    if isinstance(a, View) or isinstance(b, View):
        return isinstance(a, View) and isinstance(b, View) and a.overlaps(b)
    return bool(np.shares_memory(a, b))


def _widened(copy: Node, old: Node) -> Node:
    """The copy as int64, but the old value wherever that did not fit in the copy."""
    return where(guards.fits(copy.dtype, old), cast(copy, old.dtype), old)


_NARROW, _WIDEN = Function("narrow", guards.narrowed), Function("widen", _widened)
