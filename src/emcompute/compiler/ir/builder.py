"""Builds one kernel, checking the types of each operation as it is added."""

import contextlib
import math
import numbers
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ...errors import ArgumentError
from . import matrices, signatures
from .module import BUILTINS, Callee, ModuleBuilder
from .nodes import Effect, Line, Op
from .signatures import checked, wgsl_name
from .types import Atomic, SubgroupMatrix, Type, bool_, f32, literal, u32, vec
from .values import Memory, Register, Value, ValueLike


class Builder:
    """A compute kernel with workgroups of `workgroup_size`, a count or up to three.

    Buffers are bound by their names, and the uniforms together as the struct `params`.
    `global_id`, `local_id`, `workgroup_id` and `workgroup_count` are vectors of three u32.
    `subgroup_size`, `subgroup_lane`, `subgroup_id` and `subgroup_count` are u32.
    """

    def __init__(self, workgroup_size: int | Sequence[int] = 64) -> None:
        size = list(workgroup_size) if isinstance(workgroup_size, Sequence) else [workgroup_size]
        if not 1 <= len(size) <= 3 or not all(type(n) is int and n > 0 for n in size):
            raise ArgumentError(f"ir: workgroup_size is {workgroup_size!r}; give 1 to 3 counts")
        self._module = ModuleBuilder(self, size)
        self._routines: dict[str, tuple[object, Callee]] = {}
        inputs = [self._module.local(name, kind) for name, (_, kind) in BUILTINS.items()]
        self.global_id, self.local_id, self.workgroup_id, self.workgroup_count = inputs[:4]
        self.subgroup_size, self.subgroup_lane, self.subgroup_id, self.subgroup_count = inputs[4:]

    # Memory

    def buffer(self, name: str, type: Type | Atomic, writable: bool = False) -> Memory:
        """An array in global memory, as long as its argument. One of atomics is writable."""
        element, is_atomic = self._storable(type), isinstance(type, Atomic)
        access = "read_write" if writable or is_atomic else "read"
        declaration = f"var<storage, {access}> {self._module.reserve_name(name)}: array<{type}>;"
        self._module.buffers.append(declaration)
        return Memory(Value(self, element, Op.NAME, name), None, access != "read", is_atomic)

    def uniform(self, name: str, type: Type) -> Value:
        """A member of the struct `params`, the same for all threads."""
        kind = self._storable(self._module.use_type(type))
        self._module.uniforms[self._module.reserve_name(name)] = kind
        return Value(self, type, Op.NAME, f"params.{name}")

    def shared(self, name: str, type: Type | Atomic, count: int) -> Memory:
        """An array in workgroup memory."""
        element, array = self._module.use_element(type), _array(type, count)
        self._module.declarations.append(
            f"var<workgroup> {self._module.reserve_name(name)}: {array};"
        )
        return Memory(Value(self, element, Op.NAME, name), count, True, isinstance(type, Atomic))

    def register(self, type: Type, value: ValueLike | None = None) -> Register:
        """A variable of each thread, zero by default."""
        zero = Value(self, self._module.use_type_or_matrix(type), Op.NAME, f"{type}()")
        first = zero if value is None else self._typed(value, type, "register")
        return Register(self._declared(first))

    def registers(self, type: Type, count: int) -> Memory:
        """An array of each thread, all zero."""
        zeros = Value(self, self._module.use_type(type), Op.NAME, f"{_array(type, count)}()")
        return Memory(self._declared(zeros), count, True, False)

    # Values

    def const(self, value: float, type: Type) -> Value:
        """A constant, in every component of a vector. A float may be NaN or infinite."""
        scalar = Type(self._module.use_type(type).scalar)
        if scalar.kind == "f" and isinstance(value, numbers.Real) and not abs(value) < math.inf:
            # WGSL has no such literals, and rejects a constant expression that makes one.
            bits = 0x7FC00000 if math.isnan(value) else 0x7F800000 | ((value < 0) << 31)
            result = self.cast(self.bitcast(self.const(bits, u32), f32), scalar)
            return result if type.width == 1 else self.vector(*[result] * type.width)
        text = literal(value, scalar)
        result = Value(self, type, Op.NAME, text if type.width == 1 else f"{type}({text})")
        result._constant = value
        return result

    def vector(self, *components: ValueLike) -> Value:
        """A vector of two to four scalars."""
        values = self._alike("vector", *components)
        kind = vec(values[0].type, len(values))
        return self._builtin(kind, str(kind), *values)

    def cast(self, value: Value, type: Type) -> Value:
        """Convert each component's value."""
        if self._alike("cast", value)[0].type.width != self._module.use_type(type).width:
            raise ArgumentError(f"ir: cannot cast {value.type} to {type}")
        return value if value.type == type else self._builtin(type, str(type), value)

    def bitcast(self, value: Value, type: Type) -> Value:
        """Keep each component's bits."""
        old, new = self._alike("bitcast", value)[0].type, self._module.use_type(type)
        if (old.width, old.bits) != (new.width, new.bits) or "b" in (old.kind, new.kind):
            raise ArgumentError(f"ir: cannot bitcast {old} to {new}")
        return value if old == new else self._builtin(new, f"bitcast<{new}>", value)

    def unary(self, name: str, value: Value) -> Value:
        """The operator "-" or "~", or one of WGSL's functions such as "sqrt"."""
        kind = checked(signatures.UNARY, name, self._alike(name, value)[0].type)
        name = "!" if (name, kind.kind) == ("~", "b") else name
        return self._module.value(kind, Op.CALL if name[0].isalpha() else Op.UNARY, name, value)

    def binary(self, name: str, left: ValueLike, right: ValueLike) -> Value:
        """An operator, "min", "max" or "pow". A shift's count is u32."""
        if name in ("<<", ">>"):
            (a,) = self._alike(name, left)
            b = self._typed(right, Type("u32", a.type.width), "a shift's count")
            if b._constant is not None and b._constant >= a.type.bits:
                raise ArgumentError(f"ir: cannot shift {a.type} by {b._constant}")
        else:
            a, b = self._alike(name, left, right)
        kind = checked(signatures.BINARY, name, a.type)
        if name in ("/", "%") and kind.kind != "f" and b._constant == 0:
            raise ArgumentError("ir: integer division by zero")
        if name == "%" and kind.kind == "i":  # NVIDIA's and OpenGL's drivers take `%` as unsigned.
            b = self.select(b == 0, 1, b) if b._constant is None else b  # WGSL's `a % 0` is 0.
            return a - b * (a / b)
        name = "!=" if (name, kind.kind) == ("^", "b") else name
        if name in signatures.COMPARISONS:
            kind = Type("bool", kind.width)
        elif kind.kind == "b" and kind.width == 1:
            name = {"&": "&&", "|": "||"}[name]
        return self._module.value(kind, Op.CALL if name.isalpha() else Op.BINARY, name, a, b)

    def select(self, condition: Value, if_true: ValueLike, if_false: ValueLike) -> Value:
        """One of two values. Both are computed, whichever is chosen."""
        yes, no = self._alike("select", if_true, if_false)
        if self._alike("select", condition)[0].type not in (bool_, Type("bool", yes.type.width)):
            raise ArgumentError(f"ir: {condition.type} cannot select between {yes.type}")
        return self._builtin(yes.type, "select", no, yes, condition)

    def fma(self, a: ValueLike, b: ValueLike, c: ValueLike) -> Value:
        """`a * b + c`, which the hardware may round only once. It takes subgroup matrices too."""
        if isinstance(a, Value) and isinstance(a.type, SubgroupMatrix):
            return matrices.multiply_add(self._module, a, b, c)
        x, y, z = self._alike("fma", a, b, c)
        return self._builtin(x.type, "fma", x, y, z) if x.type.kind == "f" else x * y + z

    # Between threads

    def atomic(self, name: str, memory: Memory, index: Value | int, value: ValueLike) -> Value:
        """Update an element of an array of atomics, and give what it held before.

        `name` is "add", "sub", "min", "max", "and", "or", "xor" or "exchange".
        """
        checked(signatures.ATOMIC, name, _atomics(memory).type)
        return memory._call_on_element(wgsl_name("atomic", name), index, value)

    def compare_exchange(
        self, memory: Memory, index: Value | int, expected: ValueLike, value: ValueLike
    ) -> tuple[Value, Value]:
        """Store `value` in an atomic integer if that holds `expected`. Returns the old value and
        whether the store happened. It may fail spuriously, so retry it in a loop."""
        if _atomics(memory).type.kind == "f":
            raise ArgumentError(f"ir: compare_exchange does not take {memory.type}")
        both = memory._call_on_element("atomicCompareExchangeWeak", index, expected, value)
        held = self._module.value(both.type, Op.MEMBER, "old_value", both)
        return held, self._module.value(bool_, Op.MEMBER, "exchanged", both)

    def subgroup(self, name: str, value: Value, lane: Value | int | None = None) -> Value:
        """An operation over the active threads of a subgroup: WGSL's name in lower case, such as
        "add", "exclusive_add", "ballot" or "shuffle_xor". The shuffles take a `lane`."""
        kind = checked(signatures.SUBGROUP, name, self._alike(name, value)[0].type)
        if (lane is not None) != (name in signatures.SHUFFLES):
            raise ArgumentError(f"ir: {name} takes {'a' if lane is None else 'no'} lane")
        if kind.kind == "b" and kind.width > 1:
            raise ArgumentError(f"ir: {name} does not take {kind}")
        operands = [value] if lane is None else [value, self._typed(lane, u32, "a lane")]
        result, function = vec(u32, 4) if name == "ballot" else kind, wgsl_name("subgroup", name)
        return self._module.value(result, Op.CALL, function, *operands, effect=Effect.ACTS)

    def load_matrix(
        self,
        type: Type,
        memory: Memory,
        offset: Value | int,
        stride: Value | int,
        column_major: bool = False,
    ) -> Value:
        """A subgroup matrix from a buffer or workgroup memory. All of a subgroup's threads must
        pass the same arguments. `offset` and the row `stride` count elements of the array."""
        at, step = (self._typed(each, u32, "load_matrix") for each in (offset, stride))
        matrices.check_transfer("load_matrix", type, memory)
        text = f"{self._module.use_type_or_matrix(type)}, {matrices.layout_name(column_major)}"
        operands = memory._name, at, step
        return self._module.value(type, Op.LOAD_MATRIX, text, *operands, effect=Effect.READS)

    def store_matrix(
        self,
        matrix: Value,
        memory: Memory,
        offset: Value | int,
        stride: Value | int,
        column_major: bool = False,
    ) -> None:
        """Store a subgroup matrix. The other arguments are those of `load_matrix`."""
        at, step = (self._typed(each, u32, "store_matrix") for each in (offset, stride))
        matrices.check_transfer("store_matrix", getattr(matrix, "type", matrix), memory)
        memory._check_writable()
        layout = matrices.layout_name(column_major)
        self._module.statement(Op.STORE_MATRIX, layout, memory._name, at, matrix, step)

    def barrier(self) -> None:
        """Wait for the workgroup's threads, and see their stores to workgroup memory."""
        self._module.statement(Op.PERFORM, "workgroupBarrier")

    def storage_barrier(self) -> None:
        """Wait for the workgroup's threads, and see their stores to buffers."""
        self._module.statement(Op.PERFORM, "storageBarrier")

    # Control

    @contextlib.contextmanager
    def loop(
        self, start: "Value | int", stop: "Value | int", step: "Value | int" = 1
    ) -> Iterator[Value]:
        """`with k.loop(0, n) as i:` counts up while `i < n`, in u32 unless the bounds are i32."""
        given = [bound for bound in (start, stop, step) if isinstance(bound, Value)]
        kind = given[0].type if given else u32
        bounds = [self._typed(bound, kind, "a loop's bound") for bound in (start, stop, step)]
        if kind.kind not in "iu" or kind.width > 1 or (isinstance(step, int) and step < 1):
            raise ArgumentError("ir: a loop counts up, in integers")
        counter = self._module.fresh_name("i")
        with self._module.nested(Op.FOR, counter, *bounds):
            yield self._module.local(counter, kind)

    @contextlib.contextmanager
    def while_(self, condition: Callable[[], Value] | None = None) -> Iterator[None]:
        """`with k.while_(lambda: n.value > 1):` repeats its body while the condition holds, or
        without one until `break_()`."""
        if condition is not None and not callable(condition):
            raise ArgumentError("ir: while_ works its condition out anew each time; give a lambda")
        with self._module.nested(Op.LOOP, ""):
            if condition is not None:
                with self.when(~self._typed(condition(), bool_, "while_")):
                    self.break_()
            yield

    def break_(self) -> None:
        """Leave the innermost loop."""
        self._jump(Op.BREAK)

    def continue_(self) -> None:
        """Go on to the innermost loop's next iteration."""
        self._jump(Op.CONTINUE)

    def when(self, condition: Value) -> contextlib.AbstractContextManager[None]:
        """`with k.when(i < n):` runs its body only where the condition holds."""
        return self._module.nested(Op.IF, "", self._typed(condition, bool_, "when"))

    def otherwise(self) -> contextlib.AbstractContextManager[None]:
        """The other branch of the `when` just before."""
        last = self._module.blocks[-1].items[-1:]
        if not (last and isinstance(last[0], Line) and last[0].op is Op.IF):
            raise ArgumentError("ir: otherwise() must come straight after a when() block")
        return self._module.nested(Op.ELSE, "")

    def function(self, body: Callable[..., Any]) -> Callable[..., Any]:
        """A decorator: `body` becomes a WGSL function, once for each list of types it is given.

        It takes values, and returns one or nothing. It may use buffers, uniforms and workgroup
        memory; any other value has to be an argument.
        """
        if not callable(body):
            raise ArgumentError(f"ir: function takes a function, not {type(body).__name__}")
        stem = re.sub(r"[^A-Za-z0-9]+", "_", getattr(body, "__name__", "")).strip("_")
        # An entry is None while its body is being built, which is how recursion is detected.
        made: dict[tuple[Type, ...], Callee | None] = {}

        def call(*arguments: Value) -> Any:
            types = tuple([self._alike(stem, argument)[0].type for argument in arguments])
            if types not in made:
                made[types], name = None, self._module.fresh_name(f"_{stem or 'function'}")
                try:
                    made[types] = self._module.define(name, body, list(types))
                finally:
                    if made[types] is None:
                        del made[types]
            if (function := made[types]) is None:
                raise ArgumentError(f"ir: {stem} calls itself, which WGSL does not allow")
            return self._invoke(function, arguments)

        return call

    def wgsl(self) -> str:
        """The kernel's source. Its entry point is `main`."""
        return self._module.wgsl()

    __str__ = wgsl

    # Helpers that the methods above share

    def _call(self, name: str, body: Callable[..., Value], *arguments: Value) -> Value:
        """Call one of the library's routines. Its first call defines a WGSL function `name`."""
        types = [self._alike(name, argument)[0].type for argument in arguments]
        code = getattr(getattr(body, "func", body), "__code__", body)
        if name not in self._routines:
            function = self._module.define(self._module.reserve_name(name), body, types)
            self._routines[name] = code, function
        known, function = self._routines[name]
        if known is not code:
            raise ArgumentError(f"ir: there is another function called {name}")
        if types != function.parameters:
            raise ArgumentError(f"ir: {name} takes {', '.join(map(str, function.parameters))}")
        result = self._invoke(function, arguments)
        assert result is not None
        return result

    def _invoke(self, function: Callee, arguments: Sequence[Value]) -> Value | None:
        name, _, result, effect = function
        if result is not None:
            return self._module.value(result, Op.CALL, name, *arguments, effect=effect)
        self._module.statement(Op.PERFORM, name, *arguments)
        return None

    def _builtin(self, result: Type, name: str, *arguments: Value) -> Value:
        return self._module.value(result, Op.CALL, name, *arguments)

    def _declared(self, first: Value) -> Value:
        name = self._module.fresh_name("r")
        self._module.statement(Op.DECLARE, name, first)
        return self._module.local(name, first.type)

    def _jump(self, op: Op) -> None:
        if not any(block.is_loop for block in self._module.blocks):
            raise ArgumentError(f"ir: {op.name.lower()}_() must be inside a loop")
        self._module.statement(op, "")

    def _storable(self, kind: Type | Atomic) -> Type:
        if (element := self._module.use_element(kind)).kind == "b":
            raise ArgumentError("ir: buffers and uniforms cannot hold bool; use u32")
        return element

    def _typed(self, operand: ValueLike, kind: Type, what: str) -> Value:
        if not isinstance(operand, Value):
            return self.const(operand, kind)
        if operand.type != kind:
            raise ArgumentError(f"ir: {what} takes {kind} but got {operand.type}; use cast")
        return operand

    def _alike(self, what: str, *operands: ValueLike) -> list[Value]:
        """The operands as values of one type, which the first typed operand decides."""
        first = next((operand for operand in operands if isinstance(operand, Value)), None)
        if first is None:
            raise ArgumentError(f"ir: {what} needs a typed value; use const")
        if isinstance(first.type, SubgroupMatrix):
            raise ArgumentError(f"ir: {what} takes no subgroup matrix; store it, or use fma")
        return [self._typed(operand, first.type, what) for operand in operands]


def _array(kind: Type | Atomic, count: int) -> str:
    if type(count) is not int or count < 1:
        raise ArgumentError(f"ir: an array cannot have {count!r} elements")
    return f"array<{kind}, {count}>"


def _atomics(memory: object) -> Memory:
    if not (isinstance(memory, Memory) and memory._is_atomic):
        raise ArgumentError("ir: this takes an array of atomics; declare it with ir.atomic(type)")
    return memory
