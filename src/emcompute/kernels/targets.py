"""What each driver is known to need of a kernel's text. docs/architecture.md has the reasons."""

import re

from ..compiler.wgsl.rewrites.lowering import DriverTraits
from ..webgpu.adapters import Adapter


def _is_recent_mesa(driver: str) -> bool:
    version = re.search(r"Mesa (\d+)", driver)
    return version is not None and int(version[1]) >= 26


def _portable(is_native: bool) -> DriverTraits:
    """Every correction, but for OpenGL's. A browser has a compiler of its own, and not llvmpipe."""
    for_wgpu = "writes_spirv writes_metal may_cut_loops has_idle_lanes mistakes_loop_exits"
    for_all = "needs_unrolling loses_shared_bools misfolds_lanes misfolds_packing has_fast_math"
    return DriverTraits(**dict.fromkeys(f"{for_all} {for_wgpu * is_native}".split(), True))


def target_of(adapter: Adapter) -> DriverTraits:
    if adapter.exports_to:
        return _portable(adapter.exports_to == "c")
    info = adapter.info
    is_llvmpipe, is_vulkan = "llvmpipe" in info.name, info.backend == "vulkan"
    is_recent_mesa = _is_recent_mesa(info.driver_info)
    is_old_llvmpipe = is_llvmpipe and not is_recent_mesa
    needs_help = not adapter.library.is_standard
    return DriverTraits(
        # wgpu turns robustBufferAccess2 on where it exists, but does not tell where that is.
        guards_buffers=needs_help and is_vulkan and (adapter.is_nvidia or is_llvmpipe),
        writes_glsl=info.backend == "opengl",
        writes_spirv=needs_help and is_vulkan,
        writes_metal=needs_help and info.backend == "metal",
        needs_unrolling=is_vulkan and adapter.is_nvidia,
        may_cut_loops=info.device_type == "software",
        loses_shared_bools=info.backend == "metal" or (is_vulkan and adapter.is_nvidia),
        has_idle_lanes=is_old_llvmpipe,
        misfolds_lanes=is_old_llvmpipe,
        misfolds_packing="Mesa" in info.driver_info and not is_recent_mesa,
        mistakes_loop_exits=is_llvmpipe,
        loses_convergence=adapter.is_nvidia_opengl,
        copies_tables=is_llvmpipe,
        has_fast_math=info.backend in ("metal", "dx12"),
        workgroup_bytes=adapter.limits["max_compute_workgroup_storage_size"],
        binding_bytes=adapter.limits["max_storage_buffer_binding_size"],
    )
