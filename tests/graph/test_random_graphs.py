"""Seeded programs of views, steps, reductions and products, eager and fused, against NumPy.

They are in integers that wrap, so every result is exact whatever the order of its sums.
"""

import numpy as np
import pytest
from ops.samples import assert_close, random, scattered
from support import STRESS

import emcompute as emc
from emcompute.plans import elementwise

LENGTHS = [1, 2, 3, 4, 5, 8, 17, 33, 64, 70]
DTYPES = [np.dtype(code) for code in ("u1", "i1", "i2", "i4")]


def draw_step(rng, values):
    """A function of a namespace and the values so far, or None if the draw does not suit them."""
    i, j = (len(values) - 1 - min(int(rng.exponential(2)), len(values) - 1) for _ in "ij")
    a, b = values[i], values[j]
    axis, other = (int(rng.integers(max(a.ndim, 1))) for _ in "ab")
    axis = a.ndim - 1 if rng.random() < 0.5 else axis
    keep, number, dtype = bool(rng.random() < 0.7), int(rng.integers(1, 100)), rng.choice(DTYPES)
    key = (slice(None),) * axis + (
        [slice(1, None), slice(None, -1), slice(None, None, -2), None, 0][rng.integers(5)],
    )
    order, picks = tuple(rng.permutation(a.ndim).tolist()), rng.integers(0, 1 << 30, 5)
    steps = [
        *[lambda xp, v: v[i] + v[j], lambda xp, v: v[i] * v[j], lambda xp, v: v[i] ^ v[j]] * 2,
        lambda xp, v: v[i] * number,
        lambda xp, v: xp.where(v[i] > v[j], v[i], v[j] + number),
        lambda xp, v: v[i].astype(dtype),
        lambda xp, v: v[i][key],
        lambda xp, v: xp.permute_dims(v[i], order),
        lambda xp, v: v[i].reshape(a.shape[other], -1),
        lambda xp, v: v[i].sum(axis, keepdims=keep, dtype=dtype),
        lambda xp, v: v[i] - v[i].max(axis, keepdims=True),
        lambda xp, v: v[i].min(tuple({axis, other}), keepdims=keep),
        lambda xp, v: v[i].argmax(axis, keepdims=keep).astype(np.int32),
        lambda xp, v: (v[i] > number).any(axis).astype(dtype),
        lambda xp, v: v[i] @ v[j].mT,
        lambda xp, v: xp.concat([v[i], v[j]], axis=axis),
        lambda xp, v: xp.stack([v[i] + v[j], v[i] * v[j]], axis=other),
        lambda xp, v: xp.roll(v[i], number, axis) - v[j],
        lambda xp, v: xp.take(v[i], picks % a.shape[axis], axis=axis),
    ]
    step = steps[rng.integers(len(steps))]
    try:
        is_small = a.size * b.size < 1 << 26 or a.shape == b.shape
        result = np.asarray(step(np, values)) if is_small and a.ndim and b.ndim else None
    except (ValueError, IndexError, ZeroDivisionError):
        return None
    if result is None or not 0 < result.size < 30_000 or result.ndim > 5:
        return None
    values.append(result)
    return step


@pytest.mark.parametrize("seed", range(6 * STRESS))
def test_programs(backend, sizes, seed):
    rng = np.random.default_rng([seed, len(backend)])
    limits = [None, "webgpu", {"max_storage_buffer_binding_size": 8192}][seed % 3]
    device = emc.Device(backend=backend, limits=limits)
    shape = tuple(int(n) for n in rng.choice(LENGTHS[2 * (seed % 2) :], rng.integers(2, 4)))
    shapes = [shape[-1:], shape, shape]
    values = [random(rng, each, rng.choice(DTYPES)) for each in shapes]
    arrays = [scattered(rng, each, device) for each in values]
    steps = []
    while len(steps) < 10:
        steps += filter(None, [draw_step(rng, values)])
    wanted = sorted({len(values) - 1, *rng.integers(3, len(values), 3).tolist()})

    def program(*inputs):
        found = list(inputs)
        for step in steps:
            found.append(step(emc, found))
        return [found[index] for index in wanted]

    for run in (emc.fuse(program), program):
        for array, index in zip(run(*arrays), wanted, strict=True):
            assert_close(array, values[index])


@pytest.mark.parametrize("dtype", ["?", "u1", "f2", "f4", "i8"])
@pytest.mark.parametrize("shape", [(131, 77), (64, 128), (3, 1500), (2, 70, 20)], ids=str)
@pytest.mark.parametrize("checked", [False, True])
def test_transposed_operands_go_through_tiles(
    vulkan, monkeypatch, bounds_checks, shape, dtype, checked
):
    monkeypatch.setattr(elementwise, "LEAST_TILED", 0)
    bounds_checks(checked)
    rng = np.random.default_rng(0)
    turned = (*shape[:-2], shape[-1], shape[-2])
    a, b = random(rng, shape, np.dtype(dtype)), random(rng, turned, np.dtype(dtype))
    x, y = emc.asarray(a, device=vulkan), emc.asarray(b, device=vulkan)
    assert_close(emc.maximum(x, y.mT), np.maximum(a, b.mT))
    x[..., 1:] = y.mT[..., :-1]
    a[..., 1:] = b.mT[..., :-1]
    assert_close(x, a)
