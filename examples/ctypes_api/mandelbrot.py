"""Draws the Mandelbrot set through the C interface: python mandelbrot.py [picture.ppm]"""

import sys
from ctypes import c_float, c_uint8, c_uint32
from pathlib import Path

from library import CKernel, compute, lib, struct

WIDTH, HEIGHT = 960, 720
View = struct("View", size=c_uint32 * 2, centre=c_float * 2, width=c_float, steps=c_uint32)

view = View((WIDTH, HEIGHT), (-0.65, 0), 3.2, 200)
pixels = (c_uint8 * (4 * WIDTH * HEIGHT))()
kernel = CKernel(x=-(-WIDTH // 16), y=-(-HEIGHT // 16), z=1)
lib.set_kernel_default_config(kernel)
compute(kernel, (Path(__file__).parent.parent / "mandelbrot.wgsl").read_bytes(), view, pixels)

colours = bytearray(pixels)
del colours[3::4]
path = Path(sys.argv[1] if len(sys.argv) > 1 else "mandelbrot.ppm")
path.write_bytes(f"P6 {WIDTH} {HEIGHT} 255\n".encode() + colours)
print(f"wrote {path}")
