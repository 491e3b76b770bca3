"""Adds two vectors on the GPU, through the C interface."""

from ctypes import c_float
from pathlib import Path

from library import CKernel, compute, lib

N = 1000
a = (c_float * N)(*range(N))
b = (c_float * N)(*range(0, 2 * N, 2))
total = (c_float * N)()

kernel = CKernel(x=-(-N // 256), y=1, z=1)
lib.set_kernel_default_config(kernel)
compute(kernel, (Path(__file__).parent.parent / "vector_add.wgsl").read_bytes(), a, b, total)
lib.free_compute_cache()

right = sum(s == x + y for s, x, y in zip(total, a, b, strict=True))
print(f"{right} of {N} sums are right; the last is {total[-1]:g}")
