"""Builds one kernel, checking each step's types as it is taken."""

import contextlib
import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ..errors import ArgumentError
from .emitter import emit
from .nodes import Block, Statement
from .types import Type, bool_, checked_type, f32, literal, u32, vec
from .values import Memory, Operand, Register, Value

#: Vulkan defines these only up to f32.
_SINGLE_ONLY = ("exp", "exp2", "log", "log2", "sin", "cos", "tan", "tanh")
#: Each operation, and the kinds of scalar that it takes.
_UNARY = {
    "-": "if",
    "~": "biu",
    "abs": "if",
    "countLeadingZeros": "iu",
    **dict.fromkeys(("floor", "ceil", "round", "trunc", "sqrt", "inverseSqrt"), "f"),
    **dict.fromkeys(_SINGLE_ONLY, "f"),
}
_BINARY = {
    **dict.fromkeys(("+", "-", "*", "/", "%", "<", "<=", ">", ">=", "min", "max"), "iuf"),
    **dict.fromkeys(("&", "|", "^"), "biu"),
    **dict.fromkeys(("<<", ">>"), "iu"),
    **dict.fromkeys(("==", "!="), "biuf"),
    "pow": "f",
}
_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_BUILTINS = {
    "global_id": "global_invocation_id",
    "local_id": "local_invocation_id",
    "workgroup_id": "workgroup_id",
    "workgroup_count": "num_workgroups",
}


class Builder:
    """A compute kernel with workgroups of `workgroup_size`, a count or up to three.

    Buffers are bound by their names, and the uniforms together as the struct `params`.
    `global_id`, `local_id`, `workgroup_id` and `workgroup_count` are vectors of three u32.
    """

    def __init__(self, workgroup_size: int | Sequence[int] = 64) -> None:
        size = list(workgroup_size) if isinstance(workgroup_size, Sequence) else [workgroup_size]
        if not 1 <= len(size) <= 3 or not all(type(n) is int and n > 0 for n in size):
            raise ArgumentError(f"ir: workgroup_size is {workgroup_size!r}; give 1 to 3 counts")
        self._size = size
        self._blocks = [Block()]
        self._names = {"main", "params", "Params", *_BUILTINS}
        self._uniforms: dict[str, Type] = {}
        self._buffers: list[str] = []
        self._declarations: list[str] = []
        self._functions: dict[str, tuple[list[Type], Type]] = {}
        self._bodies: dict[str, object] = {}
        self._counter = 0
        self._uses_f16 = False
        self.global_id, self.local_id, self.workgroup_id, self.workgroup_count = (
            Value(self, vec(u32, 3), name, block=self._blocks[0]) for name in _BUILTINS
        )

    # Memory

    def buffer(self, name: str, type: Type, writable: bool = False) -> Memory:
        """An array in global memory, as long as its argument."""
        access = "read_write" if writable else "read"
        element = self._storable(type)
        self._buffers.append(f"var<storage, {access}> {self._claim(name)}: array<{element}>;")
        return Memory(Value(self, type, name), type, None, writable)

    def uniform(self, name: str, type: Type) -> Value:
        """A member of the struct `params`, the same for all threads."""
        self._uniforms[self._claim(name)] = self._storable(type)
        return Value(self, type, f"params.{name}")

    def shared(self, name: str, type: Type, count: int) -> Memory:
        """An array in workgroup memory."""
        array = self._array(type, count)
        self._declarations.append(f"var<workgroup> {self._claim(name)}: {array};")
        return Memory(Value(self, type, name), type, count, True)

    def register(self, type: Type, value: Operand | None = None) -> Register:
        """A variable of each thread, zero by default."""
        name = self._local("r", self._noted(type))
        if value is None:
            self._statement(f"var {name._template} = {type}();")
        else:
            self._statement(f"var {name._template} = {{}};", self._typed(value, type, "register"))
        return Register(name)

    def registers(self, type: Type, count: int) -> Memory:
        """An array of each thread, all zero."""
        name = self._local("r", type)
        self._statement(f"var {name._template} = {self._array(type, count)}();")
        return Memory(name, type, count, True)

    # Values

    def const(self, value: float, type: Type) -> Value:
        """A constant, in every component of a vector. A float may be NaN or infinite."""
        scalar = Type(self._noted(type).scalar)
        if scalar.kind == "f" and isinstance(value, float) and not math.isfinite(value):
            # WGSL has no such literals, and rejects a constant expression that makes one.
            bits = 0x7FC00000 if math.isnan(value) else 0x7F800000 | (value < 0) << 31
            result = self.cast(self.bitcast(self.const(bits, u32), f32), scalar)
            return result if type.width == 1 else self.vector(*[result] * type.width)
        text = literal(value, scalar)
        result = Value(self, type, text if type.width == 1 else f"{type}({text})")
        result._constant = value
        return result

    def vector(self, *components: Operand) -> Value:
        values = self._alike("vector", *components)
        kind = vec(values[0].type, len(values))
        return self._value(kind, f"{kind}({', '.join(['{}'] * len(values))})", *values)

    def cast(self, value: Value, type: Type) -> Value:
        """Convert each component's value."""
        if self._alike("cast", value)[0].type.width != self._noted(type).width:
            raise ArgumentError(f"ir: cannot cast {value.type} to {type}")
        return value if value.type == type else self._value(type, f"{type}({{}})", value)

    def bitcast(self, value: Value, type: Type) -> Value:
        """Keep each component's bits."""
        old, new = self._alike("bitcast", value)[0].type, self._noted(type)
        if (old.width, old.bits) != (new.width, new.bits) or "b" in (old.kind, new.kind):
            raise ArgumentError(f"ir: cannot bitcast {old} to {new}")
        return value if old == new else self._value(new, f"bitcast<{new}>({{}})", value)

    def unary(self, name: str, value: Value) -> Value:
        """The operator "-" or "~", or one of WGSL's functions such as "sqrt"."""
        kind = _checked(_UNARY, name, self._alike(name, value)[0].type)
        name = "!" if (name, kind.kind) == ("~", "b") else name
        return self._value(kind, f"{name}({{}})" if name[0].isalpha() else f"{name}{{}}", value)

    def binary(self, name: str, left: Operand, right: Operand) -> Value:
        """An operator, "min", "max" or "pow". A shift's count is u32."""
        if name in ("<<", ">>"):
            (a,) = self._alike(name, left)
            b = self._typed(right, Type("u32", a.type.width), "a shift's count")
            if b._constant is not None and b._constant >= a.type.bits:
                raise ArgumentError(f"ir: cannot shift {a.type} by {b._constant}")
        else:
            a, b = self._alike(name, left, right)
        kind = _checked(_BINARY, name, a.type)
        if name in ("/", "%") and kind.kind != "f" and b._constant == 0:
            raise ArgumentError("ir: integer division by zero")
        if name == "%" and kind.kind == "i":  # NVIDIA's and OpenGL's drivers treat it as unsigned.
            return a - b * (a / b)
        name = "!=" if (name, kind.kind) == ("^", "b") else name
        if name in _COMPARISONS:
            kind = Type("bool", kind.width)
        elif kind.kind == "b" and kind.width == 1:
            name *= 2
        template = f"{name}({{}}, {{}})" if name.isalpha() else f"{{}} {name} {{}}"
        return self._value(kind, template, a, b)

    def select(self, condition: Value, if_true: Operand, if_false: Operand) -> Value:
        yes, no = self._alike("select", if_true, if_false)
        if self._alike("select", condition)[0].type not in (bool_, Type("bool", yes.type.width)):
            raise ArgumentError(f"ir: {condition.type} cannot select between {yes.type}")
        return self._value(yes.type, "select({}, {}, {})", no, yes, condition)

    def fma(self, a: Operand, b: Operand, c: Operand) -> Value:
        """`a * b + c`, which the hardware may round only once."""
        x, y, z = self._alike("fma", a, b, c)
        return self._value(x.type, "fma({}, {}, {})", x, y, z) if x.type.kind == "f" else x * y + z

    def _call(self, name: str, body: Callable[..., Value], *arguments: Value) -> Value:
        """Call a WGSL function, made from `body` at first use. It must only compute a value,
        which nothing checks, and so this is for the library's own kernels alone."""
        types = [self._alike(name, argument)[0].type for argument in arguments]
        if name not in self._functions:
            self._define(self._claim(name), body, types)
            self._bodies[name] = _code_of(body)
        if self._bodies[name] is not _code_of(body):
            raise ArgumentError(f"ir: there is another function called {name}")
        wanted, result = self._functions[name]
        if types != wanted:
            raise ArgumentError(f"ir: {name} takes {', '.join(map(str, wanted))}")
        template = f"{name}({', '.join(['{}'] * len(types))})"
        return self._value(result, template, *arguments, loads=True)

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
        self._counter += 1
        i = f"i{self._counter}"
        with self._nested(f"for (var {i} = {{}}; {i} < {{}}; {i} += {{}})", *bounds):
            yield Value(self, kind, i, block=self._blocks[-1])

    def when(self, condition: Value) -> contextlib.AbstractContextManager[None]:
        """`with k.when(i < n):` runs its body only where the condition holds."""
        return self._nested("if {}", self._typed(condition, bool_, "when"))

    def otherwise(self) -> contextlib.AbstractContextManager[None]:
        """The other branch of the `when` just before."""
        last = self._blocks[-1].items[-1:]
        if not (last and isinstance(last[0], Statement) and last[0].template == "if {}"):
            raise ArgumentError("ir: otherwise() must come straight after a when() block")
        return self._nested("else")

    def barrier(self) -> None:
        """Wait for the workgroup's threads, and see their stores to workgroup memory."""
        self._statement("workgroupBarrier();")

    def storage_barrier(self) -> None:
        """Wait for the workgroup's threads, and see their stores to buffers."""
        self._statement("storageBarrier();")

    def wgsl(self) -> str:
        """The kernel's source. Its entry point is `main`."""
        if len(self._blocks) > 1:
            raise ArgumentError("ir: a loop() or when() block is still open")
        lines = ["enable f16;"] if self._uses_f16 else []
        bindings = self._buffers
        if self._uniforms:
            lines += [
                "struct Params {",
                *(f"    {n}: {t}," for n, t in self._uniforms.items()),
                "}",
            ]
            bindings = ["var<uniform> params: Params;", *bindings]
        lines += [f"@group(0) @binding({index}) {text}" for index, text in enumerate(bindings)]
        body = emit(self._blocks[0])
        text = "\n".join(body)
        lines += [*self._declarations, "", f"@compute @workgroup_size({str(self._size)[1:-1]})"]
        inputs = [
            f"@builtin({b}) {name}: vec3<u32>" for name, b in _BUILTINS.items() if name in text
        ]
        return "\n".join([*lines, f"fn main({', '.join(inputs)}) {{", *body, "}", ""])

    __str__ = wgsl

    # The parts that the steps above share

    def _claim(self, name: str) -> str:
        is_valid = isinstance(name, str) and re.fullmatch(r"(?![vria]\d+$)[A-Za-z]\w*", name)
        if not is_valid or name in self._names:
            raise ArgumentError(f"ir: the name {name!r} is taken, or is no valid name")
        self._names.add(name)
        return name

    def _local(self, prefix: str, kind: Type) -> Value:
        self._counter += 1
        return Value(self, kind, f"{prefix}{self._counter}", block=self._blocks[-1])

    def _noted(self, kind: Type) -> Type:
        self._uses_f16 |= checked_type(kind).scalar == "f16"
        return kind

    def _storable(self, kind: Type) -> Type:
        if self._noted(kind).kind == "b":
            raise ArgumentError("ir: buffers and uniforms cannot hold bool; use u32")
        return kind

    def _array(self, kind: Type, count: int) -> str:
        if type(count) is not int or count < 1:
            raise ArgumentError(f"ir: an array cannot have {count!r} elements")
        return f"array<{self._noted(kind)}, {count}>"

    def _typed(self, operand: Operand, kind: Type, what: str) -> Value:
        if not isinstance(operand, Value):
            return self.const(operand, kind)
        if operand.type != kind:
            raise ArgumentError(f"ir: {what} takes {kind} but got {operand.type}; use cast")
        return operand

    def _alike(self, what: str, *operands: Operand) -> list[Value]:
        first = next((operand for operand in operands if isinstance(operand, Value)), None)
        if first is None:
            raise ArgumentError(f"ir: {what} needs a typed value; use const")
        return [self._typed(operand, first.type, what) for operand in operands]

    def _check_scope(self, operands: Sequence[Value]) -> None:
        for operand in operands:
            if operand._builder is not self:
                raise ArgumentError("ir: a value belongs to another Builder")
            if operand._block is not None and operand._block not in self._blocks:
                raise ArgumentError("ir: a value is used outside its block; keep it in a register")

    def _value(self, kind: Type, template: str, *operands: Value, loads: bool = False) -> Value:
        self._check_scope(operands)
        block = self._blocks[-1]
        if template != "{}" and operands and all(o._constant is not None for o in operands):
            operands = (self._value(operands[0].type, "{}", operands[0]), *operands[1:])
        value = Value(self, kind, template, operands, block, loads)
        block.items.append(value)
        return value

    def _statement(self, template: str, *operands: Value, body: Block | None = None) -> None:
        self._check_scope(operands)
        self._blocks[-1].items.append(Statement(template, operands, body))

    @contextlib.contextmanager
    def _nested(self, template: str, *operands: Value) -> Iterator[None]:
        self._statement(template, *operands, body=(body := Block()))
        self._blocks.append(body)
        try:
            yield
        finally:
            self._blocks.pop()

    def _define(self, name: str, body: Callable[..., Value], types: list[Type]) -> None:
        outer, self._blocks = self._blocks, [block := Block()]
        try:
            arguments = [Value(self, t, f"a{index}", block=block) for index, t in enumerate(types)]
            (result,) = self._alike(name, body(*arguments))
            self._statement("return {};", result)
        finally:
            self._blocks = outer
        head = ", ".join(f"{argument._template}: {argument.type}" for argument in arguments)
        self._declarations += ["", f"fn {name}({head}) -> {result.type} {{", *emit(block), "}"]
        self._functions[name] = types, result.type


def _code_of(body: Any) -> object:
    body = getattr(body, "func", body)
    return getattr(body, "__code__", body)


def _checked(table: dict[str, str], name: Any, kind: Type) -> Type:
    if name not in table:
        raise ArgumentError(f"ir: there is no operation {name!r}; use one of {' '.join(table)}")
    is_single_only = name in (*_SINGLE_ONLY, "pow")
    if kind.kind not in table[name] or (is_single_only and kind.scalar == "f64"):
        raise ArgumentError(f"ir: {name} does not take {kind}")
    return kind
