"""Python's operators and the methods, for arrays and for their tracers inside `@fuse`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeAlias

from ..codegen import operations as op
from ..codegen.operations import Operation
from ..memory.layout import DType
from . import calls
from .conversion import storable
from .dispatch import Function

if TYPE_CHECKING:
    from .array import Array

Binary: TypeAlias = Callable[[Any, Any], "Array"]


def _unary(operation: Operation) -> Callable[[Any], "Array"]:
    call = calls.applying(operation)
    return lambda self: self._dispatch(call, (self,))


def _forward(operation: Operation) -> Binary:
    call = calls.applying(operation)
    return lambda self, other: self._dispatch(call, (self, other))


def _forms(operation: Operation) -> tuple[Binary, Binary, Binary]:
    """The plain, the reflected and the in-place method."""
    call = calls.applying(operation)
    return (
        _forward(operation),
        lambda self, other: self._dispatch(call, (other, self)),
        lambda self, other: self._dispatch(call, (self, other), self),
    )


def _equality(operation: Operation) -> Binary:
    call = calls.applying(operation)

    def compare(self: Any, other: Any) -> Any:
        is_foreign = other is None or isinstance(other, str)
        return NotImplemented if is_foreign else self._dispatch(call, (self, other))

    return compare


class ReductionMethod(Protocol):
    def __call__(
        self,
        axis: int | tuple[int, ...] | None = None,
        *,
        keepdims: bool = False,
        dtype: Any = None,
        out: "Array | None" = None,
    ) -> "Array": ...


def _reduction(function: Function) -> ReductionMethod:
    def method(
        self: Any, axis: Any = None, *, keepdims: bool = False, dtype: Any = None, out: Any = None
    ) -> Any:
        return self._dispatch(calls.reducing(function, axis, keepdims, dtype), (self,), out)

    method.__name__, method.__qualname__ = function.name, f"Array.{function.name}"
    method.__doc__ = f"`emcompute.{function.name}` of this array."
    return method  # type: ignore[return-value]


class Operators:
    """A subclass has `dtype`, `copy` and `_dispatch(call, values, out)`."""

    __slots__ = ()

    if TYPE_CHECKING:

        @property
        def dtype(self) -> DType: ...

        def copy(self) -> Self: ...

        def _dispatch(self, call: Any, values: Any, out: Any = None) -> Any: ...

    # NumPy then leaves `ndarray + Array` to us, and does not download for a ufunc unasked.
    __array_ufunc__ = None

    __add__, __radd__, __iadd__ = _forms(op.ADD)
    __sub__, __rsub__, __isub__ = _forms(op.SUBTRACT)
    __mul__, __rmul__, __imul__ = _forms(op.MULTIPLY)
    __truediv__, __rtruediv__, __itruediv__ = _forms(op.DIVIDE)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _forms(op.FLOOR_DIVIDE)
    __mod__, __rmod__, __imod__ = _forms(op.REMAINDER)
    __pow__, __rpow__, __ipow__ = _forms(op.POW)
    __and__, __rand__, __iand__ = _forms(op.AND)
    __or__, __ror__, __ior__ = _forms(op.OR)
    __xor__, __rxor__, __ixor__ = _forms(op.XOR)
    __lshift__, __rlshift__, __ilshift__ = _forms(op.LEFT_SHIFT)
    __rshift__, __rrshift__, __irshift__ = _forms(op.RIGHT_SHIFT)
    __lt__, __le__ = _forward(op.LESS), _forward(op.LESS_EQUAL)
    __gt__, __ge__ = _forward(op.GREATER), _forward(op.GREATER_EQUAL)
    __eq__, __ne__ = _equality(op.EQUAL), _equality(op.NOT_EQUAL)  # type: ignore[assignment]
    __hash__ = None  # type: ignore[assignment]
    __neg__, __abs__, __invert__ = _unary(op.NEGATIVE), _unary(op.ABS), _unary(op.INVERT)

    sum, prod, mean = _reduction(calls.SUM), _reduction(calls.PROD), _reduction(calls.MEAN)
    max, argmax = _reduction(calls.MAX), _reduction(calls.ARGMAX)
    min, argmin = _reduction(calls.MIN), _reduction(calls.ARGMIN)
    any, all = _reduction(calls.ANY), _reduction(calls.ALL)

    def __matmul__(self, other: Any) -> "Array":
        return self._dispatch(calls.MATMUL, (self, other))

    def __rmatmul__(self, other: Any) -> "Array":
        return self._dispatch(calls.MATMUL, (other, self))

    def __imatmul__(self, other: Any) -> "Array":
        return self._dispatch(calls.MATMUL, (self, other), self)

    def __pos__(self) -> Self:
        return self.copy()

    def astype(self, dtype: Any, *, copy: bool = True) -> "Array":
        """`emcompute.astype` of this array."""
        wanted = storable(dtype)
        if wanted == self.dtype and not copy:
            return self  # type: ignore[return-value]
        return self._dispatch((calls.ASTYPE, wanted), (self,))
