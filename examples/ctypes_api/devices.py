"""Lists the adapters, and runs a kernel on the one whose number is given (0 by default)."""

import sys
from ctypes import c_uint32

from library import CKernel, GPUComputingConfig, GPUCustomSettings, compute, lib

ALL = 0
BACKENDS = {2: "vulkan", 3: "opengl", 4: "metal", 5: "dx12"}
SOURCE = b"""
@group(0) @binding(0) var<storage, read_write> x: u32;
@compute @workgroup_size(1) fn main() { x *= 7u; }
"""

devices = lib.get_computing_gpu_infos(ALL)
for index, info in enumerate(devices.infos[: devices.len]):
    print(f"{index}: {info.name.decode()} ({BACKENDS[info.backend]})")
lib.free_gpu_devices_infos(devices)

choice = int(sys.argv[1]) if len(sys.argv) > 1 else 0
config = GPUComputingConfig(backend=ALL, gpu_index_in_backend_group=choice)
device = lib.create_computing_gpu_resources(config, GPUCustomSettings())
x = c_uint32(6)
compute(CKernel(1, 1, 1, config_index=device), SOURCE, x)
print(f"adapter {choice} says that 6 * 7 = {x.value}")
