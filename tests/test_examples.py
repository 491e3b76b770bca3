import sys

import numpy as np
import pytest
from PIL import Image
from support import ROOT, build, run

import emcompute as emc

CALLERS = ["c", "python", "ctypes"]


def example(caller, name, folder):
    if caller == "c":
        return [build(folder / name, ROOT / f"c_examples/{name}.c")]
    place = "examples" if caller == "python" else "examples/ctypes_api"
    return [sys.executable, ROOT / place / f"{name}.py"]


@pytest.mark.parametrize("caller", CALLERS)
def test_vector_add(caller, backend, tmp_path):
    done = run(example(caller, "vector_add", tmp_path), env={"EMCOMPUTE_BACKEND": backend})
    assert done.stdout == "1000 of 1000 sums are right; the last is 2997\n"


@pytest.mark.parametrize("caller", CALLERS)
def test_devices(caller, tmp_path):
    lines = [f"{i}: {info.name} ({info.backend})" for i, info in enumerate(emc.adapters())]
    done = run([*example(caller, "devices", tmp_path), 1])
    assert done.stdout.splitlines() == [*lines, "adapter 1 says that 6 * 7 = 42"]


@pytest.mark.parametrize("caller", CALLERS)
def test_mandelbrot(caller, tmp_path):
    source = [ROOT / "examples/mandelbrot.wgsl"] if caller == "c" else []
    run([*example(caller, "mandelbrot", tmp_path), *source, tmp_path / "set.ppm"])
    with Image.open(tmp_path / "set.ppm") as picture:
        black = ~np.asarray(picture).any(axis=2)[::4, ::4]
    y, x = (np.mgrid[:720:4, :960:4] + 0.5 - [[[360]], [[480]]]) / 300
    c = x - 0.65 + 1j * y
    z, inside = np.zeros_like(c), np.ones(c.shape, bool)
    for _ in range(200):
        z[inside] = z[inside] ** 2 + c[inside]
        inside &= abs(z) <= 16
    assert (black != inside).mean() < 0.001  # float32 moves a few pixels of the edge.
