"""Lists the adapters, and runs a kernel on the one whose number is given (0 by default)."""

import sys

import numpy as np

import emcompute as emc

SOURCE = """
@group(0) @binding(0) var<storage, read_write> x: u32;
@compute @workgroup_size(1) fn main() { x *= 7u; }
"""

for index, info in enumerate(emc.adapters()):
    print(f"{index}: {info.name} ({info.backend})")

choice = int(sys.argv[1]) if len(sys.argv) > 1 else 0
with emc.Device(choice) as device:
    x = np.array([6], np.uint32)
    emc.Kernel(SOURCE, device=device).run(1, x)
print(f"adapter {choice} says that 6 * 7 = {x[0]}")
