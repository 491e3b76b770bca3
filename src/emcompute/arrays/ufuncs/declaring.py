"""Makes a public function, with its docstring, of an element-wise operation."""

from collections.abc import Callable
from typing import Any, Protocol, Unpack

from ...compiler.codegen.operations import Operation
from ...graph.functions import Call
from .. import calls
from ..array import Array, dispatch
from .docstrings import documented
from .methods import methods_of
from .options import UfuncOptions, with_options

#: Each function's call by its name and its count of operands, for callers that dispatch it
#: directly.
CALLS: dict[tuple[str, int], Call] = {}

_DOCSTRING = """{summary}

Args:
    {names}: Arrays, numbers or host data, which broadcast. {dtypes}
    out: An Array to write the result to. It may be an operand.
    options: NumPy's `where`, `dtype`, `casting` and `order`.

Returns:
    A new Array, or `out`. Numbers alone give a NumPy scalar.

Example:
    emc.{name}({arguments})  # {result}
"""


class Unary(Protocol):
    def __call__(
        self, x: Any, /, out: Array | None = None, **options: Unpack[UfuncOptions]
    ) -> Array: ...


class Binary(Protocol):
    outer: Callable[..., Array]
    reduce: Callable[..., Array]
    accumulate: Callable[..., Array]
    #: Only `add`, `multiply`, `maximum` and `minimum` have this.
    at: Callable[[Array, Any, Any], None]

    def __call__(
        self, x1: Any, x2: Any, /, out: Array | None = None, **options: Unpack[UfuncOptions]
    ) -> Array: ...


def _declared(function: Any, operation: Operation, names: str, summary: str, example: str) -> Any:
    dtypes = "Their dtypes are promoted as in NumPy."
    dtypes = "A value that is not zero is true." if operation.is_logical else dtypes
    CALLS[operation.name, names.count("x")] = calls.applying(operation)
    return documented(
        function, operation.name, _DOCSTRING, example, summary=summary, names=names, dtypes=dtypes
    )


def unary(operation: Operation, summary: str, example: str) -> Unary:
    call = calls.applying(operation)

    def function(x: Any, /, out: Array | None = None, **options: Unpack[UfuncOptions]) -> Array:
        if options:
            return with_options(operation, (x,), out, **options)
        return dispatch(call, (x,), out)

    return _declared(function, operation, "x", summary, example)  # type: ignore[no-any-return]


def binary(operation: Operation, summary: str, example: str) -> Binary:
    call = calls.applying(operation)

    def function(
        x1: Any, x2: Any, /, out: Array | None = None, **options: Unpack[UfuncOptions]
    ) -> Array:
        if options:
            return with_options(operation, (x1, x2), out, **options)
        return dispatch(call, (x1, x2), out)

    vars(function).update(methods_of(operation, function))
    return _declared(function, operation, "x1, x2", summary, example)  # type: ignore[no-any-return]
