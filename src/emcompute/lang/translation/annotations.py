"""Checks a value against its annotation. One of Python's numbers takes the annotated dtype."""

import typing
from types import UnionType
from typing import Any

import numpy as np

from ...errors import ArgumentError
from ...resident.sampler import Sampler
from ...resident.surface import ResidentTexture
from ...resident.view import Resident
from . import arithmetic, library
from .memory import ArrayPart
from .textures import SamplerName, Texels
from .values import NumberType, Traced, Vec, described, is_number, joined, leaves
from .writer import Writer

_KINDS = {bool: "b", int: "biu", float: "biuf", complex: "biufc"}


def annotated(k: Writer, what: str, value: Any, annotation: Any) -> Any:
    found = _taken(k, value, annotation)
    if found is NotImplemented:
        name = annotation.__name__ if type(annotation) is type else annotation
        actual = f"an array of {value.dtype}" if isinstance(value, ArrayPart) else described(value)
        raise ArgumentError(
            f"{what} is annotated as {name}, but is {actual}; cast it, or mend the annotation"
        )
    return found


def _taken(k: Writer, value: Any, annotation: Any) -> Any:
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    kind = origin or annotation
    if origin in (typing.Union, UnionType):
        options = (_taken(k, value, part) for part in parts)
        return next((each for each in options if each is not NotImplemented), NotImplemented)
    if kind is tuple and parts and isinstance(value, tuple):
        wanted = parts[:1] * len(value) if parts[-1] is ... else parts
        items = [_taken(k, *pair) for pair in zip(value, wanted, strict=False)]
        is_right = len(wanted) == len(value) and not any(each is NotImplemented for each in items)
        return tuple.__new__(type(value), items) if is_right else NotImplemented
    if kind is typing.Any or not isinstance(kind := type(None) if kind is None else kind, type):
        return value  # It says nothing that can be checked.
    if kind in _KINDS:
        if not is_number(value) or (own := k.type_of(value)).dtype.kind not in _KINDS[kind]:
            return NotImplemented
        return library.to_float(k, value) if kind is float and own.is_integer else value
    if issubclass(kind, np.generic):
        return _as_scalar(k, value, kind)
    if (
        issubclass(kind, Resident | np.ndarray)
        or (issubclass(Resident, kind) and kind is not object)
        or kind.__name__ == "ndarray"
    ):
        element = typing.get_args(parts[-1])[:1] if parts else ()
        if not isinstance(value, ArrayPart | Vec | np.ndarray):
            return NotImplemented
        dtype = k.type_of(next(leaves(value))).dtype if isinstance(value, Vec) else value.dtype
        is_wrong = (
            element
            and isinstance(element[0], type)
            and element[0] is not Any
            and not issubclass(dtype.type, element[0])
        )
        return NotImplemented if is_wrong else value
    stand_in = (
        Texels if issubclass(kind, ResidentTexture) else SamplerName if kind is Sampler else kind
    )
    return value if isinstance(value, stand_in) else NotImplemented


def _as_scalar(k: Writer, value: Any, kind: type) -> Any:
    if not is_number(value):
        return NotImplemented
    own = k.type_of(value)
    if not own.is_weak or kind not in np.sctypeDict.values():
        return value if issubclass(own.dtype.type, kind) or own.dtype == kind else NotImplemented
    if joined(own, NumberType.whole(dtype := np.dtype(kind))) is None:
        return NotImplemented
    found = arithmetic.converted(k, value, dtype)
    return found if isinstance(value, Traced) else dtype.type(value)
