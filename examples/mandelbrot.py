"""Draws the Mandelbrot set: python mandelbrot.py [picture.ppm]"""

import sys
from pathlib import Path

import numpy as np

import emcompute as emc

WIDTH, HEIGHT = 960, 720

draw = emc.Kernel(Path(__file__).with_name("mandelbrot.wgsl"))
pixels = np.zeros((HEIGHT, WIDTH, 4), np.uint8)
view = {"size": (WIDTH, HEIGHT), "centre": (-0.65, 0), "width": 3.2, "steps": 200}
draw.run((WIDTH, HEIGHT), view=view, pixels=pixels)

path = Path(sys.argv[1] if len(sys.argv) > 1 else "mandelbrot.ppm")
path.write_bytes(f"P6 {WIDTH} {HEIGHT} 255\n".encode() + pixels[..., :3].tobytes())
print(f"wrote {path}")
