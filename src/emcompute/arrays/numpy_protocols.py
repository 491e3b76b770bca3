"""What NumPy's own functions do when they are given an Array."""

import sys
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from ..resident.view import Resident
from . import dask_chunks

#: These use only an array's attributes, methods and subscripts, and so leave it on its device; or
#: they write to it, which a host copy would hide.
_KEEP_ARRAYS = frozenset(
    """all amax amin any argmax argmin max mean min prod sum flip trim_zeros unstack take_along_axis
    ndim shape size result_type can_cast common_type iscomplexobj isrealobj diag_indices_from
    tril_indices_from triu_indices_from
    copyto fill_diagonal place put put_along_axis putmask""".split()  # noqa: SIM905
)
_WEAK = (int, float, complex)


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
    inputs = [x[()] if type(x) is np.ndarray and not x.shape else x for x in inputs]
    if method == "__call__" and (dtype := options.pop("dtype", None)) is not None:
        inputs = _in_loop(ufunc, inputs, np.dtype(dtype), options.pop("casting", "same_kind"))
    return function(*inputs, **options)


def _in_loop(ufunc: np.ufunc, inputs: Sequence[Any], dtype: Any, casting: Any) -> list[Any]:
    """The inputs as NumPy casts them for a result of some dtype."""
    given = [x if hasattr(x, "dtype") or type(x) in _WEAK else np.asarray(x) for x in inputs]
    kinds = [getattr(x, "dtype", type(x)) for x in given]
    wanted = (None,) * ufunc.nin + (dtype,) * ufunc.nout
    loop = ufunc.resolve_dtypes((*kinds, *[None] * ufunc.nout), signature=wanted, casting=casting)
    return [
        x.astype(own, copy=False) if hasattr(x, "astype") else x
        for x, own in zip(given, loop, strict=False)
    ]


def run_function(
    function: Callable[..., Any], args: Sequence[Any], options: Mapping[str, Any]
) -> Any:
    """Most work on host copies, and give host arrays."""
    if dask_chunks.is_dask(sys._getframe(2)):
        result = dask_chunks.on_device(function, args, options)
        if result is not NotImplemented:
            return result
    implementation = getattr(function, "_implementation", function)
    if function.__name__ in _KEEP_ARRAYS and function.__module__ == "numpy":
        return implementation(*args, **options)
    given = [_on_host(each) for each in args]
    is_in_place = function is np.nan_to_num and not options.get("copy", (*args, True)[1])
    if not (is_in_place or isinstance(options.get("out"), Resident)):
        result = implementation(*given, **{name: _on_host(each) for name, each in options.items()})
        pairs = zip(args[1:], given[1:], strict=True)  # An `out` may be among them.
        if not any(isinstance(own, Resident) and result is copy for own, copy in pairs):
            return result
    raise TypeError(f"numpy.{function.__name__} works on the host, and cannot write to an Array")


def _on_host(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_on_host, value))
    return np.asarray(value) if isinstance(value, Resident) else value
