"""Values and memory, with the Python operators that build on them."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeAlias, Union

from ...errors import ArgumentError
from .nodes import Body, Effect, Op
from .types import Type, u32

if TYPE_CHECKING:
    from .builder import Builder

#: A Python number takes the type of the value beside it.
ValueLike: TypeAlias = Union["Value", float]


def _operator(symbol: str, reflected: bool = False) -> Callable[["Value", ValueLike], "Value"]:
    if reflected:
        return lambda self, other: self._builder.binary(symbol, other, self)
    return lambda self, other: self._builder.binary(symbol, self, other)


class Value:
    """A typed result that never changes. `/` on integers truncates, as in WGSL."""

    def __init__(
        self,
        builder: "Builder",
        kind: Type,
        op: Op,
        text: str,
        operands: tuple["Value", ...] = (),
        block: Body | None = None,
        effect: Effect = Effect.NONE,
    ) -> None:
        self.type = kind
        self._builder = builder
        self._op = op
        self._text = text
        self._operands = operands
        #: The body in which it is valid, or None for a constant or a module-scope name.
        self._block = block
        self._effect = effect
        self._constant: Any = None
        #: The name to give it in the text, if it has one of its own.
        self._label = ""

    __add__, __radd__ = _operator("+"), _operator("+", True)
    __sub__, __rsub__ = _operator("-"), _operator("-", True)
    __mul__, __rmul__ = _operator("*"), _operator("*", True)
    __truediv__, __rtruediv__ = _operator("/"), _operator("/", True)
    __mod__, __rmod__ = _operator("%"), _operator("%", True)
    __and__, __rand__ = _operator("&"), _operator("&", True)
    __or__, __ror__ = _operator("|"), _operator("|", True)
    __xor__, __rxor__ = _operator("^"), _operator("^", True)
    __lshift__, __rshift__ = _operator("<<"), _operator(">>")
    __lt__, __le__ = _operator("<"), _operator("<=")
    __gt__, __ge__ = _operator(">"), _operator(">=")
    __eq__, __ne__ = _operator("=="), _operator("!=")  # type: ignore[assignment]
    __hash__ = object.__hash__

    def __neg__(self) -> "Value":
        return self._builder.unary("-", self)

    def __invert__(self) -> "Value":
        return self._builder.unary("~", self)

    def __getitem__(self, index: int) -> "Value":
        """A component of a vector."""
        if self.type.width == 1 or type(index) is not int or not 0 <= index < self.type.width:
            raise ArgumentError(f"ir: {self.type} has no component {index!r}")
        return self._builder._module.value(Type(self.type.scalar), Op.MEMBER, "xyzw"[index], self)

    def __iter__(self) -> Iterator["Value"]:
        return iter([self[index] for index in range(max(self.type.width, 2))])

    def __bool__(self) -> bool:
        raise ArgumentError("ir: a value is known only on the GPU; use when(), select(), & and |")

    def __repr__(self) -> str:
        return f"<ir.Value {self.type}>"


class Memory:
    """An array in a buffer, workgroup memory or registers: `m[i]` loads, `m[i] = v` stores."""

    def __init__(self, name: Value, count: int | None, writable: bool, is_atomic: bool) -> None:
        self.type = name.type
        self._name = name
        self._builder = name._builder
        self._count = count
        self._writable = writable
        self._is_atomic = is_atomic

    @property
    def length(self) -> Value:
        if self._count is not None:
            return self._builder.const(self._count, u32)
        return self._builder._module.value(u32, Op.LENGTH, "", self._name)

    def _index(self, index: "Value | int") -> Value:
        value = index if isinstance(index, Value) else self._builder.const(index, u32)
        if value.type.scalar not in ("u32", "i32") or value.type.width != 1:
            raise ArgumentError(f"ir: an index is u32 or i32, not {value.type}")
        if value._constant is not None and not 0 <= value._constant < (self._count or 1 << 32):
            raise ArgumentError(f"ir: index {value._constant} is out of range")
        return value

    def __getitem__(self, index: "Value | int") -> Value:
        if self._is_atomic:
            return self._call_on_element("atomicLoad", index)
        operands = self._name, self._index(index)
        effect = Effect.READS if self._writable else Effect.NONE
        return self._builder._module.value(self.type, Op.INDEX, "", *operands, effect=effect)

    def _call_on_element(self, function: str, index: "Value | int", *values: ValueLike) -> Value:
        typed = [self._builder._typed(value, self.type, function) for value in values]
        operands, module = (self._name, self._index(index), *typed), self._builder._module
        return module.value(self.type, Op.ELEMENT_CALL, function, *operands, effect=Effect.ACTS)

    def _check_writable(self) -> None:
        if not self._writable:
            raise ArgumentError(f"ir: {self._name._text} is read-only; pass writable=True")

    def __setitem__(self, index: "Value | int", value: ValueLike) -> None:
        self._check_writable()
        stored = self._builder._typed(value, self.type, "a store")
        op = Op.ATOMIC_STORE if self._is_atomic else Op.STORE
        self._builder._module.statement(op, "", self._name, self._index(index), stored)

    def __iter__(self) -> Any:
        raise ArgumentError("ir: memory cannot be iterated over in Python; use loop()")


class Register:
    """A variable of one thread: read and assign `.value`."""

    def __init__(self, name: Value) -> None:
        self.type = name.type
        self._name = name

    @property
    def value(self) -> Value:
        module = self._name._builder._module
        return module.value(self.type, Op.LOAD, "", self._name, effect=Effect.READS)

    @value.setter
    def value(self, value: ValueLike) -> None:
        builder = self._name._builder
        stored = builder._typed(value, self.type, "a store")
        builder._module.statement(Op.ASSIGN, "", self._name, stored)
