"""NPBench's stencils and element-wise programs at the sizes of its paper, beside CuPy and JAX."""

import importlib.util

from . import npbench
from .harness import cupy, on_software

NAMES = """arc_distance compute fdtd_2d hdiff heat_3d jacobi_1d jacobi_2d mandelbrot1 softmax
    vadv""".split()  # noqa: SIM905


def main():
    with_jax = bool(cupy and importlib.util.find_spec("jax"))
    npbench.main(NAMES, "S" if on_software() else "paper", with_jax)
