"""Python's operators and the methods, for arrays and for their tracers inside `@fuse`."""

import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeAlias

from ..codegen import operations as op
from ..codegen.operations import Operation
from ..errors import ArgumentError
from ..memory.layout import DType
from . import calls
from .conversion import storable
from .dispatch import Function
from .numpy_protocols import run_ufunc

if TYPE_CHECKING:
    from .array import Array

#: The versions of the array API standard that programs may ask for.
API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")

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


def _method(name: str) -> Callable[..., Any]:
    def method(self: Any, /, *args: Any, **options: Any) -> Any:
        return getattr(self.__array_namespace__(), name)(self, *args, **options)

    method.__name__, method.__qualname__ = name, f"Array.{name}"
    method.__doc__ = f"`emcompute.{name}` of this array."
    return method


def _part(name: str) -> property:
    def assign(self: Any, value: Any) -> None:
        if name == "imag" and self.dtype.kind != "c":
            raise ArgumentError(f"imag: an array of {self.dtype} has no imaginary part to set")
        getattr(self, name)[...] = value

    return property(_method(name), assign)


class Operators:
    """A subclass has an array's attributes, subscripts and `_dispatch(call, values, out)`."""

    __slots__ = ()

    if TYPE_CHECKING:

        @property
        def dtype(self) -> DType: ...

        def copy(self) -> Self: ...

        def _dispatch(self, call: Any, values: Any, out: Any = None) -> Any: ...

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        """The module with the array API standard's functions."""
        if api_version is not None and api_version not in API_VERSIONS:
            raise ArgumentError(
                f"api_version is {api_version!r}; use one of {', '.join(API_VERSIONS)}"
            )
        return sys.modules["emcompute"]

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return run_ufunc(self.__array_namespace__(), ufunc, method, inputs, options)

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

    std, var, cumsum, cumprod = map(_method, ("std", "var", "cumsum", "cumprod"))
    argsort, argpartition, searchsorted = map(_method, ("argsort", "argpartition", "searchsorted"))
    take, repeat, nonzero = map(_method, ("take", "repeat", "nonzero"))
    clip, round, conj, conjugate = map(_method, ("clip", "round", "conj", "conjugate"))
    dot, trace, diagonal = map(_method, ("dot", "trace", "diagonal"))
    ravel, squeeze, swapaxes = map(_method, ("ravel", "squeeze", "swapaxes"))
    real, imag = _part("real"), _part("imag")

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    def __len__(self: Any) -> int:
        if not self.shape:
            raise TypeError("an array of no dimensions has no length")
        return self.shape[0]

    def __iter__(self: Any) -> Iterator["Array"]:
        return (self[index] for index in range(len(self)))

    @property
    def T(self: Any) -> "Array":
        """A view with the axes reversed."""
        return self._permuted(tuple(range(self.ndim - 1, -1, -1)))

    @property
    def mT(self: Any) -> "Array":
        """A view with the last two axes swapped."""
        if self.ndim < 2:
            raise ArgumentError(f"mT: shape {self.shape} has fewer than two axes")
        return self._permuted((*range(self.ndim - 2), -1, -2))

    def transpose(self, *axes: Any) -> "Array":
        """`emcompute.transpose` of this array. The axes may be given one by one."""
        order = axes[0] if len(axes) == 1 else axes or None
        return self.__array_namespace__().transpose(self, order)

    def flatten(self) -> "Array":
        """A copy of the elements in C order, as a vector."""
        return self.copy().ravel()

    def __divmod__(self, other: Any) -> Any:
        return self.__array_namespace__().divmod(self, other)

    def __rdivmod__(self, other: Any) -> Any:
        return self.__array_namespace__().divmod(other, self)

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
