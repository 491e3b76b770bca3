"""Refuses kernels that a device would reject late, or run wrongly without a word."""

import math
import re
from collections.abc import Mapping

from ..errors import LimitError, UnsupportedError
from ..runtime.engine import Engine
from ..webgpu.context import NativeError
from ..webgpu.pipelines import compile_module
from ..wgsl.interface import Interface, Variable
from ..wgsl.source import Edit, apply_edits
from ..wgsl.types import Matrix, Scalar, Struct, Type, Vector, walk

_SINGLE_PRECISION_ONLY = re.compile(r"a?(sin|cos|tan)h?|atan2|(exp|log)2?|pow|radians|degrees")


def check_limits(interface: Interface, limits: Mapping[str, int]) -> None:
    """Lowered limits are ours to enforce, and llvmpipe enforces not even its own."""
    used = [variable for variable in interface.variables if variable.used]
    uniforms = sum(variable.address_space == "uniform" for variable in used)
    size = interface.workgroup_size
    needs = {
        **{f"max_compute_workgroup_size_{a}": n for a, n in zip("xyz", size, strict=True)},
        "max_compute_invocations_per_workgroup": math.prod(size),
        "max_compute_workgroup_storage_size": interface.shared_bytes,
        "max_bind_groups": max((v.group + 1 for v in used), default=0),
        "max_bindings_per_bind_group": max((v.binding + 1 for v in used), default=0),
        "max_uniform_buffers_per_shader_stage": uniforms,
        "max_storage_buffers_per_shader_stage": len(used) - uniforms,
    }
    for variable in used:
        limit = size_limit(variable)
        needs[limit] = max(needs.get(limit, 0), variable.type.size)
    for limit, need in needs.items():
        if need > limits[limit]:
            raise LimitError(
                f"{interface.source.name}: the kernel needs {limit} to be {need}, "
                f"but the device's is {limits[limit]}"
            )


def size_limit(variable: Variable) -> str:
    """The name of the limit on a variable's size."""
    return f"max_{variable.address_space}_buffer_binding_size"


def check_nested_alignment(interface: Interface) -> None:
    """The compiler forgets a struct's @align where that struct is a member of another."""
    for variable in interface.variables:
        for kind in walk(variable.type) if variable.used else ():
            if not isinstance(kind, Struct):
                continue
            fields = [
                (n, t, align or _plain_alignment(t), size) for n, t, align, size in kind.fields
            ]
            seen = Struct(kind.name, [*fields])
            if seen.members != kind.members or (
                seen.size != kind.size and kind is not variable.type
            ):
                raise UnsupportedError(
                    f"{interface.source.name}: '{variable.name}': the compiler lays {kind} out "
                    "without the @align of a struct inside it; repeat that @align on the member"
                )


def _plain_alignment(kind: Type) -> int:
    return max(inner.align for inner in walk(kind) if isinstance(inner, Scalar | Vector))


def check_opengl_layouts(interface: Interface) -> None:
    """The GLSL back end lays buffers out by OpenGL's rules, which differ from WGSL's twice."""
    for variable in interface.variables:
        for kind in walk(variable.type) if variable.used else ():
            is_narrow = isinstance(kind, Matrix) and kind.element.count == 2
            if is_narrow and variable.address_space == "uniform":
                reason = f"misreads {kind} in a uniform; use vec4 members or a storage buffer"
            elif isinstance(kind, Struct) and _is_spread(kind, outermost=kind is variable.type):
                reason = f"ignores @size and @align in {kind}; use padding members"
            else:
                continue
            raise UnsupportedError(f"{interface.source.name}: '{variable.name}': OpenGL {reason}")


def _is_spread(kind: Struct, outermost: bool) -> bool:
    plain = Struct(kind.name, [(member.name, member.type, None, None) for member in kind.members])
    return plain.members != kind.members or (
        not outermost and (plain.size, plain.align) != (kind.size, kind.align)
    )


def check_double_precision(interface: Interface, engine: Engine) -> None:
    """The compiler accepts `exp` and its kin on f64, which Vulkan does not define: drivers return
    garbage. It alone knows the types, so it is shown a copy in which they must be f32."""
    source = interface.source
    tokens = source.tokens
    if not any(t.text == "f64" or (t.kind == "number" and t.text.endswith("lf")) for t in tokens):
        return
    edits, open_calls = [], []
    for name in interface.usage.used:
        for index in interface.declarations[name].body:
            token, before = tokens[index], tokens[index - 1]
            if token.text == "(":
                is_own = before.text in interface.declarations
                open_calls.append(not is_own and _SINGLE_PRECISION_ONLY.fullmatch(before.text))
                if open_calls[-1]:
                    edits.append(Edit(before.start, before.start, "quantizeToF16("))
            elif token.text == ")" and open_calls.pop():
                edits.append(Edit(token.end, token.end, ")"))
    try:
        if edits:
            compile_module(engine.context, apply_edits(source.text, edits))
    except NativeError as error:
        if re.search(r"(?i)(wrong type|argument).*quantizeToF16", str(error)) and "f64" in str(
            error
        ):
            raise UnsupportedError(
                f"{source.name}: exponentials, logarithms, powers and trigonometry are not "
                "defined for f64; convert to f32 first, or use a series of your own"
            ) from None
