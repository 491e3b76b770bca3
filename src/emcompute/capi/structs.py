"""The enums and structs of the EMCompute 6 interface, for Python."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any


class GPUComputingBackend(IntEnum):
    all = 0
    default_backend = 1
    vulkan = 2
    opengl = 3
    metal = 4
    direct_x12 = 5
    webgpu = 6
    highest_support = 7
    lowest_support = 8


class GPUPowerSettings(IntEnum):
    none = 0
    LowPower = 1
    HighPerformance = 2


class GPUSpeedSettings(IntEnum):
    lowest_speed = 0
    low_speed = 1
    default_speed = 2
    custom_speed = 3


class GPUMemorySettings(IntEnum):
    prefer_performance = 0
    prefer_memory = 1
    custom_memory = 3


class GPUDeviceType(IntEnum):
    Other = 0
    IntegratedGpu = 1
    DiscreteGpu = 2
    VirtualGpu = 3
    Cpu = 4


@dataclass
class GPUComputingConfig:
    backend: int = GPUComputingBackend.all
    power: int = GPUPowerSettings.none
    speed: int = GPUSpeedSettings.default_speed
    memory: int = GPUMemorySettings.prefer_performance
    gpu_index_in_backend_group: int = -1


@dataclass
class GPUSpeedCustom:
    """Limits to lower. A zero field is left alone."""

    max_texture_dimension_1d: int = 0
    max_texture_dimension_2d: int = 0
    max_texture_dimension_3d: int = 0
    max_texture_array_layers: int = 0
    max_bind_groups: int = 0
    max_bindings_per_bind_group: int = 0
    max_dynamic_uniform_buffers_per_pipeline_layout: int = 0
    max_dynamic_storage_buffers_per_pipeline_layout: int = 0
    max_sampled_textures_per_shader_stage: int = 0
    max_samplers_per_shader_stage: int = 0
    max_storage_buffers_per_shader_stage: int = 0
    max_storage_textures_per_shader_stage: int = 0
    max_uniform_buffers_per_shader_stage: int = 0
    max_uniform_buffer_binding_size: int = 0
    max_storage_buffer_binding_size: int = 0
    max_vertex_buffers: int = 0
    max_buffer_size: int = 0
    max_vertex_attributes: int = 0
    max_vertex_buffer_array_stride: int = 0
    min_uniform_buffer_offset_alignment: int = 0
    min_storage_buffer_offset_alignment: int = 0
    max_inter_stage_shader_components: int = 0
    max_color_attachments: int = 0
    max_color_attachment_bytes_per_sample: int = 0
    max_compute_workgroup_storage_size: int = 0
    max_compute_invocations_per_workgroup: int = 0
    max_compute_workgroup_size_x: int = 0
    max_compute_workgroup_size_y: int = 0
    max_compute_workgroup_size_z: int = 0
    max_compute_workgroups_per_dimension: int = 0
    min_subgroup_size: int = 0
    max_subgroup_size: int = 0
    max_push_constant_size: int = 0
    max_non_sampler_bindings: int = 0


@dataclass
class GPUMemoryCustom:
    min: int = 0
    max: int = 0


@dataclass
class GPUCustomSettings:
    gpu_speed_custom: GPUSpeedCustom = field(default_factory=GPUSpeedCustom)
    gpu_memory_custom: GPUMemoryCustom = field(default_factory=GPUMemoryCustom)


@dataclass
class CKernel:
    """A launch: counts of workgroups, and the indices of the kernel and its device."""

    x: int = 1
    y: int = 1
    z: int = 1
    kernel_code_index: int = 0
    config_index: int = 0


@dataclass
class DataBinder:
    """A contiguous buffer, as raw memory. `data_len` is how many of its bytes to use."""

    bind: int
    data: Any
    data_len: int | None = None


@dataclass
class GroupOfBinders:
    group: int
    datas: Sequence[DataBinder]


@dataclass
class GPUDeviceInfo:
    name: str
    vendor: int
    device: int
    device_type: GPUDeviceType
    driver: str
    driver_info: str
    backend: GPUComputingBackend


@dataclass
class GPUDevices:
    infos: list[GPUDeviceInfo]

    @property
    def len(self) -> int:
        return len(self.infos)
