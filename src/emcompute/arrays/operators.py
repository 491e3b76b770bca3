"""Python's operators, for arrays and for their stand-ins inside `@fuse`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeAlias

if TYPE_CHECKING:
    from .array import Array

Binary: TypeAlias = Callable[[Any, Any], "Array"]


def _unary(name: str) -> Callable[[Any], "Array"]:
    return lambda self: self._call(name, (self,))


def _forward(name: str) -> Binary:
    return lambda self, other: self._call(name, (self, other))


def _forms(name: str) -> tuple[Binary, Binary, Binary]:
    """The plain, the reflected and the in-place method."""
    return (
        _forward(name),
        lambda self, other: self._call(name, (other, self)),
        lambda self, other: self._call(name, (self, other), self),
    )


def _equality(name: str) -> Binary:
    def compare(self: Any, other: Any) -> Any:
        return (
            NotImplemented
            if other is None or isinstance(other, str)
            else self._call(name, (self, other))
        )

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


def _reduction(name: str) -> ReductionMethod:
    def method(
        self: Any, axis: Any = None, *, keepdims: bool = False, dtype: Any = None, out: Any = None
    ) -> Any:
        from . import reductions

        return getattr(reductions, name)(self, axis, keepdims=keepdims, dtype=dtype, out=out)

    method.__name__, method.__qualname__ = name, f"Array.{name}"
    method.__doc__ = f"`emcompute.{name}` of this array."
    return method  # type: ignore[return-value]


class Operators:
    __slots__ = ()

    #: `call(name, operands, out)` and `matmul`. Their modules import this one, so the package
    #: sets them.
    _call: Callable[..., "Array"]
    _matmul: Callable[..., "Array"]

    # NumPy then leaves `ndarray + Array` to us, and does not download for a ufunc unasked.
    __array_ufunc__ = None

    __add__, __radd__, __iadd__ = _forms("add")
    __sub__, __rsub__, __isub__ = _forms("subtract")
    __mul__, __rmul__, __imul__ = _forms("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _forms("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _forms("floor_divide")
    __mod__, __rmod__, __imod__ = _forms("remainder")
    __pow__, __rpow__, __ipow__ = _forms("pow")
    __and__, __rand__, __iand__ = _forms("bitwise_and")
    __or__, __ror__, __ior__ = _forms("bitwise_or")
    __xor__, __rxor__, __ixor__ = _forms("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _forms("bitwise_left_shift")
    __rshift__, __rrshift__, __irshift__ = _forms("bitwise_right_shift")
    __lt__, __le__ = _forward("less"), _forward("less_equal")
    __gt__, __ge__ = _forward("greater"), _forward("greater_equal")
    __eq__, __ne__ = _equality("equal"), _equality("not_equal")  # type: ignore[assignment]
    __hash__ = None  # type: ignore[assignment]
    __neg__, __abs__, __invert__ = _unary("negative"), _unary("abs"), _unary("bitwise_invert")

    sum, prod, mean, max, min = map(_reduction, ("sum", "prod", "mean", "max", "min"))
    argmax, argmin, any, all = map(_reduction, ("argmax", "argmin", "any", "all"))

    def __matmul__(self, other: Any) -> "Array":
        return self._matmul(self, other)

    def __rmatmul__(self, other: Any) -> "Array":
        return self._matmul(other, self)

    def __imatmul__(self, other: Any) -> "Array":
        return self._matmul(self, other, out=self)

    def __pos__(self) -> Self:
        return self.astype(self.dtype)  # type: ignore[attr-defined, return-value]

    def astype(self, dtype: Any, *, copy: bool = True) -> "Array":
        """`emcompute.astype` of this array."""
        from .elementwise import astype

        return astype(self, dtype, copy=copy)
