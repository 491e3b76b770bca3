"""Adds two vectors on the GPU."""

from pathlib import Path

import numpy as np

import emcompute as emc

add = emc.Kernel(Path(__file__).with_name("vector_add.wgsl"))
a = np.arange(1000, dtype=np.float32)
b = 2 * a
total = np.zeros_like(a)
add.run(len(a), a=a, b=b, sum=total)
print(f"{np.sum(total == a + b)} of {len(a)} sums are right; the last is {total[-1]:g}")
