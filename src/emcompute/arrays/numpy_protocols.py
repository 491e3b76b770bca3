"""What NumPy's own functions do when they are given an Array."""

import functools
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from ..resident.view import Resident

#: These use only an array's attributes, methods and subscripts, and so leave it on its device; or
#: they write to it, which a host copy would hide.
_KEEP_ARRAYS = frozenset(
    """all amax amin any argmax argmin max mean min prod sum reshape flip unstack take_along_axis
    ndim shape size result_type can_cast common_type iscomplexobj isrealobj diag_indices_from
    tril_indices_from triu_indices_from
    copyto fill_diagonal place put put_along_axis putmask""".split()  # noqa: SIM905
)


def run_ufunc(
    namespace: ModuleType,
    ufunc: np.ufunc,
    method: str,
    inputs: Sequence[Any],
    options: dict[str, Any],
) -> Any:
    """The function of the same name, on the device."""
    name = ufunc.__name__
    function = getattr(namespace, name, None)
    function = function if method == "__call__" else getattr(function, method, None)
    if function is None:
        what = name if method == "__call__" else f"{name}.{method}"
        raise TypeError(f"emcompute has no {what}; give NumPy the array's .numpy()")
    if "out" in options:
        options["out"], *others = options["out"]
        if others or isinstance(options["out"], np.ndarray):
            raise TypeError(
                f"{name}: the result is on the device; for a NumPy out, use the array's .numpy()"
            )
    # A NumPy scalar's comparisons turn it into an array first.
    return function(
        *[x[()] if type(x) is np.ndarray and not x.shape else x for x in inputs], **options
    )


def run_function(
    function: Callable[..., Any], args: Sequence[Any], options: Mapping[str, Any]
) -> Any:
    """Most work on host copies, and give host arrays."""
    implementation = getattr(function, "_implementation", function)
    if function.__name__ in _KEEP_ARRAYS and function.__module__ == "numpy":
        return implementation(*args, **options)
    copies: list[Any] = []
    first, *rest = [_on_host(copies, each) for each in args] or [None]
    named = {name: _on_host(copies, each) for name, each in options.items()}
    if isinstance(options.get("out"), Resident) or (
        options.get("copy") is False and function is np.nan_to_num
    ):
        raise _cannot_write(function)
    result = implementation(*[first, *rest][: len(args)], **named)
    if (
        result is not first
        and any(result is copy for copy in copies)
        and any(result is each for each in rest)
    ):
        raise _cannot_write(function)
    return result


def _on_host(copies: list[Any], value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(functools.partial(_on_host, copies), value))
    if not isinstance(value, Resident):
        return value
    copies.append(np.asarray(value))
    return copies[-1]


def _cannot_write(function: Callable[..., Any]) -> TypeError:
    return TypeError(f"numpy.{function.__name__} works on the host, and cannot write to an Array")
