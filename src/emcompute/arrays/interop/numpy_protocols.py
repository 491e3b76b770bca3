"""What NumPy's own functions do when they are given an Array."""

import functools
import inspect
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ...resident.view import Resident
from . import other_arrays

#: NumPy's own forms of these work on an Array, because they use only its attributes, methods and
#: subscripts.
_KEEP_ARRAYS = np.common_type, np.iscomplexobj, np.isrealobj, np.trim_zeros, np.apply_over_axes
_POSITIONAL = inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD


@functools.lru_cache(maxsize=1024)
def counterpart(module: str, name: str) -> Any:
    """What `emcompute.numpy` has in the place of one of NumPy's names, or None."""
    found: Any = sys.modules["emcompute"]
    path = [*module.split("."), name]
    for part in path:
        found = getattr(found, part, None)
    return found if path[0] == "numpy" else None


def run_ufunc(ufunc: np.ufunc, method: str, inputs: Sequence[Any], options: dict[str, Any]) -> Any:
    """Run our function of the ufunc's name, on the device."""
    outputs = options.get("out", ())
    if other_arrays.are_among((*inputs, *outputs)):
        other_arrays.introduce(*[x for x in inputs if isinstance(x, Resident)])
        return NotImplemented
    name = ufunc.__name__
    function = counterpart("numpy", name)
    function = function if method == "__call__" else getattr(function, method, None)
    if function is None:
        what = name if method == "__call__" else f"{name}.{method}"
        raise TypeError(f"emcompute has no {what}; give NumPy the array's .numpy()")
    if outputs:
        options["out"], *others = outputs
        if others or isinstance(options["out"], np.ndarray):
            raise TypeError(
                f"{name}: the result is on the device; for a NumPy out, use the array's .numpy()"
            )
    # In a comparison, NumPy turns its scalar into an array of no axes. This turns it back.
    return function(
        *[x[()] if type(x) is np.ndarray and not x.shape else x for x in inputs], **options
    )


def run_function(
    array: Any,
    function: Callable[..., Any],
    types: Iterable[type],
    args: Sequence[Any],
    options: Mapping[str, Any],
) -> Any:
    """Run our function of that name if it takes these arguments, or else NumPy's on the host."""
    other_arrays.introduce(array)
    plain = np.ndarray.__array_function__
    if not all(issubclass(t, Resident) or t.__array_function__ is plain for t in types):  # type: ignore[attr-defined]
        return NotImplemented
    # Only the creation functions, which come here through `like=`, have no `_implementation`.
    implementation = getattr(function, "_implementation", None)
    if function in _KEEP_ARRAYS and implementation is not None:
        return implementation(*args, **options)
    if own := counterpart(function.__module__, function.__name__):
        call = _translated(function, own, args, options)
        if call is not None and not _writes_to_host(function, *call):
            return own(*call[0], **call[1], **({} if implementation else {"device": array.device}))
    return (implementation or function)(
        *map(_on_host, args), **{name: _on_host(each) for name, each in options.items()}
    )


_signature = functools.cache(inspect.signature)


def _translated(
    theirs: Callable[..., Any], ours: Any, args: Sequence[Any], options: Mapping[str, Any]
) -> tuple[list[Any], dict[str, Any]] | None:
    """The arguments for our function, or None if it does not take them all. Required arguments go
    by position, because the standard names them differently. The others go by NumPy's names."""
    try:
        given = _signature(theirs).bind(*args, **options).arguments
    except (TypeError, ValueError):  # An older NumPy has no signatures for its functions in C.
        given = {}
    positional, named = ([], {}) if given else (list(args), dict(options))
    for name, value in given.items():
        parameter = _signature(theirs).parameters[name]
        if parameter.kind is parameter.VAR_POSITIONAL:
            positional += value
        elif parameter.kind is parameter.VAR_KEYWORD:
            named |= value
        elif parameter.kind is parameter.POSITIONAL_ONLY or (
            parameter.default is parameter.empty and parameter.kind in _POSITIONAL
        ):
            positional.append(value)
        elif not _is_default(value, parameter.default):
            named[name] = value
    named.pop("subok", None)  # An Array has no subclasses.
    try:
        _signature(ours).bind(*positional, **named)
    except TypeError:
        return None
    return positional, named


def _is_default(value: Any, default: Any) -> bool:
    return value is default or (type(value) is type(default) is str and value == default)


def _writes_to_host(function: Any, positional: list[Any], named: dict[str, Any]) -> bool:
    writes_first = function in (np.copyto, np.put, np.putmask, np.put_along_axis, np.fill_diagonal)
    return isinstance(positional[0] if writes_first else named.get("out"), np.ndarray)


def _on_host(value: Any) -> Any:
    """Replace Arrays with host copies. These are read-only, so a write raises and is not lost."""
    if type(value) in (list, tuple):
        return type(value)(map(_on_host, value))
    if not isinstance(value, Resident):
        return value
    copy = np.asarray(value)
    copy.flags.writeable = False
    return copy
