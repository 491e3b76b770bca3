"""What planners know of a device."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from ..compiler.codegen.dialect import Dialect, Matrices
from ..core.geometry import power_of_two_within

#: Beyond this many buffers, their strides would crowd a kernel's uniform.
_MOST_BUFFERS = 32


class Target(NamedTuple):
    device_type: str
    dialect: Dialect
    #: Where bindings start: a multiple of the device's alignment and of a pack's size.
    alignment: int
    #: The most bytes that an operand can span and still fit a binding, wherever it starts.
    reach: int
    largest_buffer: int
    most_buffers: int
    most_threads: int
    shared_bytes: int
    #: Whether a kernel can read one part of a buffer and write another, through two bindings.
    shares_buffers: bool = False
    #: Whether its graph is to be differentiated, and not planned: see `ops.gradients.reverse`.
    is_abstract: bool = False

    @property
    def is_software(self) -> bool:
        return self.device_type == "software"

    def may_refuse(self, span: int) -> bool:
        """Whether an ordinary operation on arrays that span `span` bytes can be over a limit."""
        return span > self.reach // 4 or self.most_buffers < 8 or self.most_threads < 128

    def workgroup_width(self, shared_bytes: int = 0) -> int:
        """The largest power of two up to 256 that is allowed as the size of a workgroup whose
        threads each take `shared_bytes` of workgroup memory."""
        most = min(self.most_threads, 256)
        if shared_bytes:
            most = min(most, self.shared_bytes // shared_bytes or 1)
        return power_of_two_within(most)


def usable_matrices(
    shapes: Sequence[tuple[int, int, int, str, str]], lanes: tuple[int, int]
) -> Matrices | None:
    """The largest of a device's subgroup matrix shapes that divides our tiles."""
    fewest, most = lanes
    sizes = [(m, n, k) for m, n, k, *types in shapes if types == ["f16", "f32"]]
    usable = [(m, n, k) for m, n, k in sizes if {m, n, k} <= {8, 16} and m <= most]
    return Matrices(*max(usable), most, fewest != most) if usable else None


def target_for(
    device_type: str,
    features: Collection[str],
    limits: Mapping[str, int],
    backend: str = "vulkan",
    is_nvidia: bool = False,
    buffer_slots: int = _MOST_BUFFERS + 1,
    matrices: Matrices | None = None,
) -> Target:
    """`buffer_slots` serve the storage buffers and the uniform together."""
    alignment = max(limits["min_storage_buffer_offset_alignment"], 32)
    threads = ("max_compute_invocations_per_workgroup", "max_compute_workgroup_size_x")
    return Target(
        device_type,
        Dialect(
            has_int64="shader-int64" in features,
            has_float64="shader-f64" in features and "shader-int64" in features,
            converts_halves=backend == "vulkan" and is_nvidia,
            has_fast_math=backend in ("metal", "dx12"),
            has_subgroups="subgroups" in features,
            has_float_atomics="shader-float32-atomic" in features,
            matrices=matrices,
            keeps_nan=backend == "vulkan" and is_nvidia,
        ),
        alignment,
        min(limits["max_storage_buffer_binding_size"], 1 << 31) - alignment - 32,
        limits["max_buffer_size"] & -32,
        min(limits["max_storage_buffers_per_shader_stage"], _MOST_BUFFERS, buffer_slots - 1),
        min(limits[limit] for limit in threads),
        limits["max_compute_workgroup_storage_size"],
    )
