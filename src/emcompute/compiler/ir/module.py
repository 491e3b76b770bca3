"""The kernel that a Builder is making: its declarations, its functions and its open bodies."""

import contextlib
import re
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from ...errors import ArgumentError
from .emitter import emit
from .nodes import Body, Effect, Line, Op
from .types import Atomic, SubgroupMatrix, Type, checked_type, u32, vec
from .values import Value

if TYPE_CHECKING:
    from .builder import Builder

#: The entry point's parameters. A leading underscore keeps the plain name free for the user.
BUILTINS = {
    "global_id": ("global_invocation_id", vec(u32, 3)),
    "local_id": ("local_invocation_id", vec(u32, 3)),
    "workgroup_id": ("workgroup_id", vec(u32, 3)),
    "workgroup_count": ("num_workgroups", vec(u32, 3)),
    "_subgroup_size": ("subgroup_size", u32),
    "_subgroup_lane": ("subgroup_invocation_id", u32),
    "_subgroup_id": ("subgroup_id", u32),
    "_subgroup_count": ("num_subgroups", u32),
}


class Callee(NamedTuple):
    name: str
    parameters: list[Type]
    result: Type | None
    effect: Effect


class ModuleBuilder:
    def __init__(self, builder: "Builder", workgroup_size: list[int]) -> None:
        self._builder = builder
        self._size = workgroup_size
        self.blocks = [Body()]
        self._names = {"main", "params", "Params", *BUILTINS}
        self.uniforms: dict[str, Type] = {}
        self.buffers: list[str] = []
        self.declarations: list[str] = []
        #: Whether the function being defined does anything besides computing its result.
        self._has_side_effects = False
        self._counter = 0
        self._uses_f16 = self._uses_matrices = False

    def reserve_name(self, name: str) -> str:
        is_valid = isinstance(name, str) and re.fullmatch(r"(?![vria]\d+$)[A-Za-z]\w*", name)
        if not is_valid or name in self._names:
            raise ArgumentError(f"ir: the name {name!r} is taken, or is no valid name")
        self._names.add(name)
        return name

    def fresh_name(self, prefix: str) -> str:
        self._counter += 1
        name = f"{prefix}{self._counter}"
        is_type_name = re.fullmatch(r"i(8|16|32|64)", name)
        return self.fresh_name(prefix) if is_type_name else name

    def local(self, name: str, kind: Type) -> Value:
        """A value for a name that is valid only in the innermost open body."""
        return Value(self._builder, kind, Op.NAME, name, block=self.blocks[-1])

    def use_type(self, kind: Type) -> Type:
        """Check a type, and enable the WGSL extension that it needs."""
        self._uses_f16 |= checked_type(kind).scalar == "f16"
        return kind

    def use_type_or_matrix(self, kind: Type) -> Type:
        if not isinstance(kind, SubgroupMatrix):
            return self.use_type(kind)
        self._uses_matrices = True
        self.use_type(Type(kind.parts[1]))
        return kind

    def use_element(self, kind: Type | Atomic) -> Type:
        """The type that loads and stores of an array's elements have."""
        return self.use_type(kind.type if isinstance(kind, Atomic) else kind)

    def value(
        self, kind: Type, op: Op, text: str, *operands: Value, effect: Effect = Effect.NONE
    ) -> Value:
        self._check_scope(operands)
        if op is not Op.LET and operands and all(o._constant is not None for o in operands):
            operands = (self.value(operands[0].type, Op.LET, "", operands[0]), *operands[1:])
        self._has_side_effects |= effect is Effect.ACTS
        value = Value(self._builder, kind, op, text, operands, self.blocks[-1], effect)
        self.blocks[-1].items.append(value)
        return value

    def statement(self, op: Op, text: str, *operands: Value, body: Body | None = None) -> None:
        self._check_scope(operands)
        writes_global = op is Op.STORE and operands[0]._block is None
        self._has_side_effects |= writes_global or op in (
            Op.ATOMIC_STORE,
            Op.STORE_MATRIX,
            Op.PERFORM,
        )
        self.blocks[-1].items.append(Line(op, text, operands, body))

    @contextlib.contextmanager
    def nested(self, op: Op, text: str, *operands: Value) -> Iterator[None]:
        body = Body(is_loop=op in (Op.FOR, Op.FOR_DOWN, Op.LOOP))
        self.statement(op, text, *operands, body=body)
        self.blocks.append(body)
        try:
            yield
        finally:
            self.blocks.pop()

    def _check_scope(self, operands: Sequence[Value]) -> None:
        for operand in operands:
            if operand._builder is not self._builder:
                raise ArgumentError("ir: a value belongs to another Builder")
            if operand._block is not None and operand._block not in self.blocks:
                raise ArgumentError("ir: a value is used outside its block; keep it in a register")

    def define(self, name: str, body: Callable[..., object], types: list[Type]) -> Callee:
        outer = self.blocks, self._has_side_effects
        self.blocks, self._has_side_effects = [block := Body()], False
        try:
            parameters = [self.local(f"a{index}", kind) for index, kind in enumerate(types)]
            result = body(*parameters)
            if isinstance(result, Value):
                self.statement(Op.RETURN, "", result)
            elif result is not None:
                raise ArgumentError(f"ir: {name} returns {result!r}; return a value, or nothing")
            effect = Effect.ACTS if self._has_side_effects else Effect.READS
        finally:
            self.blocks, self._has_side_effects = outer
        kind = None if result is None else result.type
        head = ", ".join(f"{each._text}: {each.type}" for each in parameters)
        arrow = f" -> {kind}" if kind else ""
        self.declarations += ["", f"fn {name}({head}){arrow} {{", *emit(block), "}"]
        return Callee(name, types, kind, effect)

    def wgsl(self) -> str:
        if len(self.blocks) > 1:
            raise ArgumentError("ir: a loop() or when() block is still open")
        lines = ["enable f16;"] if self._uses_f16 else []
        if self._uses_matrices:  # The compiler cannot prove that a value is uniform in a subgroup.
            lines.append("enable chromium_experimental_subgroup_matrix;")
            lines.append("diagnostic(off, chromium.subgroup_matrix_uniformity);")
        bindings = self.buffers
        if self.uniforms:
            members = [f"    {name}: {kind}," for name, kind in self.uniforms.items()]
            lines += ["struct Params {", *members, "}"]
            bindings = ["var<uniform> params: Params;", *bindings]
        lines += [f"@group(0) @binding({index}) {text}" for index, text in enumerate(bindings)]
        body = emit(self.blocks[0])
        text = "\n".join(body)
        lines += [*self.declarations, "", f"@compute @workgroup_size({str(self._size)[1:-1]})"]
        inputs = [
            f"@builtin({builtin}) {name}: {kind}"
            for name, (builtin, kind) in BUILTINS.items()
            if re.search(rf"\b{name}\b", text)
        ]
        return "\n".join([*lines, f"fn main({', '.join(inputs)}) {{", *body, "}", ""])
