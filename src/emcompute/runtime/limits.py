"""The limits that a user may ask of a device."""

from collections.abc import Mapping
from typing import Any

from ..core.geometry import whole_number
from ..errors import ArgumentError, LimitError
from ..webgpu.adapters import Adapter

#: What every WebGPU device offers, as far as it concerns compute.
WEBGPU_DEFAULTS = {
    "max_texture_dimension_1d": 8192,
    "max_texture_dimension_2d": 8192,
    "max_texture_dimension_3d": 2048,
    "max_texture_array_layers": 256,
    "max_sampled_textures_per_shader_stage": 16,
    "max_samplers_per_shader_stage": 16,
    "max_storage_textures_per_shader_stage": 4,
    "max_bind_groups": 4,
    "max_bindings_per_bind_group": 1000,
    "max_dynamic_uniform_buffers_per_pipeline_layout": 8,
    "max_dynamic_storage_buffers_per_pipeline_layout": 4,
    "max_storage_buffers_per_shader_stage": 8,
    "max_uniform_buffers_per_shader_stage": 12,
    "max_uniform_buffer_binding_size": 64 << 10,
    "max_storage_buffer_binding_size": 128 << 20,
    "min_uniform_buffer_offset_alignment": 256,
    "min_storage_buffer_offset_alignment": 256,
    "max_buffer_size": 256 << 20,
    "max_compute_workgroup_storage_size": 16384,
    "max_compute_invocations_per_workgroup": 256,
    "max_compute_workgroup_size_x": 256,
    "max_compute_workgroup_size_y": 256,
    "max_compute_workgroup_size_z": 64,
    "max_compute_workgroups_per_dimension": 65535,
}


def lowered(adapter: Adapter, wanted: object) -> dict[str, int]:
    """The adapter's limits, made stricter as `wanted` says."""
    limits = dict(adapter.limits)
    if isinstance(wanted, str) and wanted == "webgpu":
        for name, value in WEBGPU_DEFAULTS.items():
            limits[name] = (max if name.startswith("min_") else min)(limits[name], value)
    elif isinstance(wanted, Mapping):
        for name, value in wanted.items():
            limits[name] = _checked(adapter, name, value)
    elif wanted is not None:
        raise ArgumentError(f"limits is {wanted!r}; give a dict of limits, or 'webgpu'")
    return limits


def _checked(adapter: Adapter, name: Any, value: Any) -> int:
    if name not in adapter.limits:
        import difflib

        close = difflib.get_close_matches(str(name).replace("-", "_"), adapter.limits, 1)
        hint = f"did you mean '{close[0]}'?" if close else "`emcompute info` lists them"
        raise ArgumentError(f"there is no limit {name!r}; {hint}")
    number, offered = whole_number(value) or 0, adapter.limits[name]
    if number < 1:
        raise ArgumentError(f"limit {name} is {value!r}; give a positive integer")
    is_alignment = name.startswith("min_")
    if is_alignment and number.bit_count() != 1:
        raise ArgumentError(f"limit {name} is {number}; an alignment is a power of two")
    if number < offered if is_alignment else number > offered:
        raise LimitError(f"{name} is asked to be {number}, but {adapter.info.name} has {offered}")
    return number
