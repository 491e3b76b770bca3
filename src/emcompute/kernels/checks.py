"""Refuses kernels that a device would reject late, or run wrongly without reporting it."""

import math
import os
import re
from collections.abc import Mapping

from ..compiler.wgsl.interface import Interface, Variable
from ..compiler.wgsl.types import SCALARS, TextureType, scalar_of
from ..errors import ArgumentError, LimitError, UnsupportedError

_SINGLE_PRECISION_ONLY = re.compile(r"a?(sin|cos|tan)h?|atan2|(exp|log)2?|pow")


def check_mode(checks: object) -> None:
    if not isinstance(checks, str) or checks not in ("bounds", "debug", "none"):
        raise ArgumentError(f"checks is {checks!r}; use one of bounds, debug, none")


def effective_mode(checks: str) -> str:
    is_debug = os.environ.get("EMCOMPUTE_DEBUG", "").lower() not in ("", "0", "off", "false", "no")
    return "debug" if is_debug else checks


def check_limits(interface: Interface, limits: Mapping[str, int]) -> None:
    """The driver does not know of lowered limits, and llvmpipe does not enforce even its own."""
    used = [variable for variable in interface.variables if variable.used]
    uniforms = sum(variable.buffer_space == "uniform" for variable in used)
    textures = [each.type for each in interface.handles if isinstance(each.type, TextureType)]
    stored = sum(texture.format is not None for texture in textures)
    places = [each for each in interface.bindings if each.used]
    size = interface.workgroup_size
    needs = {
        **{f"max_compute_workgroup_size_{a}": n for a, n in zip("xyz", size, strict=True)},
        "max_compute_invocations_per_workgroup": math.prod(size),
        "max_compute_workgroup_storage_size": interface.shared_bytes,
        "max_bind_groups": max((v.group + 1 for v in places), default=0),
        "max_bindings_per_bind_group": max((v.binding + 1 for v in places), default=0),
        "max_uniform_buffers_per_shader_stage": uniforms,
        "max_storage_buffers_per_shader_stage": len(used) - uniforms,
        "max_sampled_textures_per_shader_stage": len(textures) - stored,
        "max_storage_textures_per_shader_stage": stored,
        "max_samplers_per_shader_stage": len(interface.handles) - len(textures),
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
    return f"max_{variable.buffer_space}_buffer_binding_size"


def check_double_precision(interface: Interface) -> None:
    """The compiler accepts `exp` and similar functions on f64, but Vulkan does not define them,
    and drivers return garbage."""
    source = interface.source
    if not re.search(r"f64|[\d.]lf\b", source.text):
        return
    for call in (node for function in interface.typed_functions for node in function.nodes):
        is_builtin = call.kind == "call" and call.text not in interface.declarations
        is_double = scalar_of(call.type) is SCALARS["f64"]
        if is_builtin and is_double and _SINGLE_PRECISION_ONLY.fullmatch(call.text):
            raise UnsupportedError(
                f"{source.where(call.at)}: exponentials, logarithms, powers and trigonometry are "
                "not defined for f64; convert to f32 first, or use a series of your own"
            )
