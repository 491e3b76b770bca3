"""Python's operators and the methods of an array."""

import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeAlias

from ..compiler.codegen import operations as op
from ..compiler.codegen.operations import Operation
from ..core.geometry import Shape, integers
from ..core.layout import DType
from ..core.promotion import check_cast
from ..errors import ArgumentError
from ..graph.functions import Call, Function
from . import calls, partial_reductions
from .calls import applying
from .conversion import storable
from .dispatch import operator_for
from .flat import Flat
from .interop.numpy_protocols import run_ufunc

if TYPE_CHECKING:
    from .array import Array

#: The versions of the array API standard that programs may ask for.
API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")

BinaryMethod: TypeAlias = Callable[[Any, Any], "Array"]


def _unary(operation: Operation) -> Callable[[Any], "Array"]:
    call = applying(operation)
    return lambda self: self._dispatch(call, (self,))


def _forms(call: Call) -> tuple[BinaryMethod, BinaryMethod, BinaryMethod]:
    """The plain, the reflected and the in-place method."""
    return (
        operator_for(call),
        operator_for(call, is_reflected=True),
        lambda self, other: self._update(call, other),
    )


def _equality(call: Call, beside_others: bool) -> BinaryMethod:
    """`beside_others` is each element's answer for what is no number, such as None."""
    compare = operator_for(call)

    def method(self: Any, other: Any) -> Any:
        if other is None or isinstance(other, str | bytes):
            return self.__array_namespace__().full_like(self, beside_others, dtype=bool)
        return compare(self, other)

    return method


class ReductionMethod(Protocol):
    def __call__(
        self,
        axis: int | tuple[int, ...] | None = None,
        *,
        keepdims: bool = False,
        dtype: Any = None,
        out: "Array | None" = None,
        initial: Any = None,
        where: Any = True,
    ) -> "Array": ...


def _reduction(function: Function) -> ReductionMethod:
    def method(
        self: Any,
        axis: Any = None,
        *,
        keepdims: bool = False,
        dtype: Any = None,
        out: Any = None,
        initial: Any = None,
        where: Any = True,
    ) -> Any:
        call = calls.reducing(function, axis, keepdims, dtype, self, out)
        if initial is None and where is True:
            return self._dispatch(call, (self,), out)
        return self._dispatch(*partial_reductions.restricted(call, self, initial, where), out)

    method.__name__, method.__qualname__ = function.name, f"Array.{function.name}"
    method.__doc__ = f"`emcompute.{function.name}` of this array."
    return method  # type: ignore[return-value]


def _method(name: str) -> Callable[..., Any]:
    def method(self: Any, /, *args: Any, **options: Any) -> Any:
        return getattr(self.__array_namespace__(), name)(self, *args, **options)

    method.__name__, method.__qualname__ = name, f"Array.{name}"
    method.__doc__ = f"`emcompute.{name}` of this array."
    return method


def _complex_part(name: str) -> property:
    def assign(self: Any, value: Any) -> None:
        if name == "imag" and self.dtype.kind != "c":
            raise ArgumentError(f"imag: an array of {self.dtype} has no imaginary part to set")
        getattr(self, name)[...] = value

    return property(_method(name), assign)


class Operators:
    """The part of `Array` that is written in terms of the rest: its attributes, its subscripts,
    `_dispatch`, `_viewed`, and `_update` for in-place operators."""

    __slots__ = ()

    if TYPE_CHECKING:

        @property
        def dtype(self) -> DType: ...

        def copy(self, order: str = "C") -> Self: ...

        def _dispatch(self, call: Any, values: Any, out: Any = None) -> Any: ...

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        """The module with the array API standard's functions."""
        if api_version is not None and api_version not in API_VERSIONS:
            raise ArgumentError(
                f"api_version is {api_version!r}; use one of {', '.join(API_VERSIONS)}"
            )
        return sys.modules["emcompute"]

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return run_ufunc(ufunc, method, inputs, options)

    __add__, __radd__, __iadd__ = _forms(applying(op.ADD))
    __sub__, __rsub__, __isub__ = _forms(applying(op.SUBTRACT))
    __mul__, __rmul__, __imul__ = _forms(applying(op.MULTIPLY))
    __truediv__, __rtruediv__, __itruediv__ = _forms(applying(op.DIVIDE))
    __floordiv__, __rfloordiv__, __ifloordiv__ = _forms(applying(op.FLOOR_DIVIDE))
    __mod__, __rmod__, __imod__ = _forms(applying(op.REMAINDER))
    __pow__, __rpow__, __ipow__ = _forms(applying(op.POW))
    __and__, __rand__, __iand__ = _forms(applying(op.AND))
    __or__, __ror__, __ior__ = _forms(applying(op.OR))
    __xor__, __rxor__, __ixor__ = _forms(applying(op.XOR))
    __lshift__, __rlshift__, __ilshift__ = _forms(applying(op.LEFT_SHIFT))
    __rshift__, __rrshift__, __irshift__ = _forms(applying(op.RIGHT_SHIFT))
    __matmul__, __rmatmul__, __imatmul__ = _forms(calls.MATMUL)
    __lt__, __le__ = operator_for(applying(op.LESS)), operator_for(applying(op.LESS_EQUAL))
    __gt__, __ge__ = operator_for(applying(op.GREATER)), operator_for(applying(op.GREATER_EQUAL))
    __eq__ = _equality(applying(op.EQUAL), False)  # type: ignore[assignment]
    __ne__ = _equality(applying(op.NOT_EQUAL), True)  # type: ignore[assignment]
    __hash__ = None  # type: ignore[assignment]
    __neg__, __abs__, __invert__ = _unary(op.NEGATIVE), _unary(op.ABS), _unary(op.INVERT)

    sum, prod, mean = _reduction(calls.SUM), _reduction(calls.PROD), _reduction(calls.MEAN)
    max, argmax = _reduction(calls.MAX), _reduction(calls.ARGMAX)
    min, argmin = _reduction(calls.MIN), _reduction(calls.ARGMIN)
    any, all = _reduction(calls.ANY), _reduction(calls.ALL)

    std, var, cumsum, cumprod = map(_method, ("std", "var", "cumsum", "cumprod"))
    argsort, argpartition, searchsorted = map(_method, ("argsort", "argpartition", "searchsorted"))
    take, put, repeat, nonzero = map(_method, ("take", "put", "repeat", "nonzero"))
    clip, round, conj, conjugate = map(_method, ("clip", "round", "conj", "conjugate"))
    dot, trace, diagonal = map(_method, ("dot", "trace", "diagonal"))
    ravel, squeeze, swapaxes = map(_method, ("ravel", "squeeze", "swapaxes"))
    real, imag = _complex_part("real"), _complex_part("imag")

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    def __len__(self: Any) -> int:
        if not self.shape:
            raise TypeError("an array of no dimensions has no length")
        return self.shape[0]

    def __iter__(self: Any) -> Iterator["Array"]:
        return (self[index] for index in range(len(self)))

    def _permuted(self: Any, axes: Any) -> "Array":
        return self._viewed(calls.PERMUTE, integers(axes, "permute_dims: axis"))

    def _unpermuted(self: Any, axes: Shape) -> "Array":
        return self._permuted(sorted(range(len(axes)), key=axes.__getitem__))

    def _broadcast(self: Any, shape: Shape) -> "Array":
        return self._viewed(calls.BROADCAST, shape)

    def _part(self: Any, index: int) -> "Array":
        return self._viewed(calls.PART, index)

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

    def reshape(self: Any, *shape: Any, order: str = "C", copy: bool | None = None) -> "Array":
        """The same elements in another shape: a view if the strides allow, and else a copy."""
        wanted = integers(shape[0] if len(shape) == 1 else shape, "reshape: shape")
        if order != "C" and calls.is_fortran(order, "reshape", False):
            return self.T._reshaped(wanted[::-1], copy).T
        return self._reshaped(wanted, copy)

    def flatten(self: Any, order: str = "C") -> "Array":
        """A copy of the elements as a vector, in C order or with "F" in Fortran's."""
        return (self.T if calls.is_fortran(order, "flatten", False) else self).copy().ravel()

    @property
    def flat(self) -> Flat:
        """The elements in C order, to index, assign to or iterate over as if they were a vector."""
        return Flat(self)

    @flat.setter
    def flat(self, values: Any) -> None:
        Flat(self)[:] = values

    def __divmod__(self, other: Any) -> Any:
        return self.__array_namespace__().divmod(self, other)

    def __rdivmod__(self, other: Any) -> Any:
        return self.__array_namespace__().divmod(other, self)

    def __pos__(self) -> Self:
        return self.copy()

    def astype(
        self: Any, dtype: Any, order: str = "K", casting: Any = "unsafe", *, copy: bool = True
    ) -> "Array":
        """`emcompute.astype` of this array. `casting` is one of NumPy's rules."""
        wanted = storable(dtype)
        if casting != "unsafe":
            check_cast(self.dtype, wanted, "astype", casting)
        if order != "K" and calls.is_fortran(order, "astype"):
            return self.T.astype(wanted, "C", copy=copy).T
        if wanted == self.dtype and not copy and (order not in ("C", "c") or self._is_dense()):
            return self
        result = self._dispatch((calls.ASTYPE, wanted), (self,))._like(self)
        return result if order not in ("C", "c") or result._is_dense() else result.copy()
