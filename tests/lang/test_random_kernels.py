"""Random kernels give what Python gives when it runs the same function, thread by thread."""

import numpy as np
import pytest
from lang.generator import LENGTH, KernelWriter
from lang.model import assert_as_in_python
from support import STRESS, slow


@pytest.mark.parametrize("seed", [*range(6), *map(slow, range(6, 30 * STRESS))])
def test_random_kernels(device, seed, tmp_path, request):
    if seed % 2:
        request.getfixturevalue("tuned")
    (path := tmp_path / "random_kernel.py").write_text(source := KernelWriter(seed).source)
    exec(compile(source, path, "exec"), scope := {})
    rng = np.random.default_rng(seed)
    x, f = rng.integers(-50, 50, LENGTH, np.int32), rng.integers(-40, 40, LENGTH).astype("f4") / 4
    u, out = rng.integers(2**32, size=LENGTH, dtype=np.uint32), np.zeros((LENGTH, 5), np.float32)
    assert_as_in_python(device, scope["k"], LENGTH, x, u, f, seed % 7 - 3, out)
