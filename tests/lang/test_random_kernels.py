"""Random kernels give what Python gives when it runs the same function, thread by thread."""

import numpy as np
import pytest
from lang.generator import LENGTH, KernelWriter, indexing_kernel
from lang.model import assert_as_in_python, in_python
from support import STRESS, slow

import emcompute as emc


@pytest.mark.parametrize("seed", [*range(6), *map(slow, range(6, 30 * STRESS))])
def test_random_kernels(device, seed, tmp_path, request):
    if seed % 2 and device.info.backend == "vulkan":  # No driver's OpenGL kernels are tuned.
        request.getfixturevalue("tuned")
    (path := tmp_path / "random_kernel.py").write_text(source := KernelWriter(seed).source)
    exec(compile(source, path, "exec"), scope := {})
    rng = np.random.default_rng(seed)
    x, f = rng.integers(-50, 50, LENGTH, np.int32), rng.integers(-40, 40, LENGTH).astype("f4") / 4
    u, out = rng.integers(2**32, size=LENGTH, dtype=np.uint32), np.zeros((LENGTH, 5), np.float32)
    try:
        assert_as_in_python(device, scope["k"], LENGTH, x, u, f, seed % 7 - 3, out)
    except emc.LimitError as error:
        if "65,536 instructions" not in str(error):
            raise
        pytest.skip("the kernel is longer than NVIDIA's OpenGL allows")


@pytest.mark.parametrize("seed", [*range(15), *map(slow, range(15, 60 * STRESS))])
def test_an_index_is_refused_just_where_python_refuses_it(vulkan, seed, tmp_path):
    (path := tmp_path / "indexing.py").write_text(source := indexing_kernel(seed))
    exec(compile(source, path, "exec"), scope := {})
    kernel, rng = emc.kernel(scope["k"]), np.random.default_rng(seed)
    whole = np.arange(1, 30, dtype=np.int32)
    resident, sizes = emc.asarray(whole, device=vulkan), np.array([9, 8, 3, 4])
    for _ in range(40):  # Small steps find the sizes at which an index first leaves its range.
        sizes = np.clip(sizes + rng.integers(-1, 2, 4), (1, 1, -12, 1), 12)
        (a, b, n, threads), expected = sizes.tolist(), np.zeros(12, np.int32)
        kernel.run(
            threads,
            resident[1 : a + 1],
            resident[15 : 15 + b],
            n,
            out := emc.zeros_like(resident[:12]),
        )
        try:
            in_python(scope["k"], threads, whole[1 : a + 1], whole[15 : 15 + b], n, expected)
        except IndexError:
            with pytest.raises(emc.BoundsError):
                out.numpy()
        else:
            assert out.tolist() == expected.tolist()
