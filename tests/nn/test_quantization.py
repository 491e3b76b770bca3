"""Packed weights, against their format unpacked in NumPy."""

import pickle

import numpy as np
import pytest
from nn.reference import assert_near, normal
from ops.samples import narrow_device, scattered
from support import slow

import emcompute as emc
from emcompute import nn


def levels(weight):
    """Each weight's value, and the step between the levels of its group."""
    codes = weight.codes.numpy()[..., None] >> np.arange(0, 32, weight.bits) & (2**weight.bits - 1)
    ranges = np.float64(weight.ranges.numpy().view(emc.bfloat16))
    scale, offset = (ranges[:, n::2].repeat(weight.group_size, 1) for n in range(2))
    return codes.reshape(weight.shape) * scale + offset, scale


@pytest.mark.parametrize(("bits", "size", "dtype"), [(4, 32, "f4"), slow(8, 96, emc.bfloat16)])
def test_each_weight_is_within_half_a_step(device, bits, size, dtype):
    values = (normal(0, 5, 192) * np.float32([[1], [1e-20], [1e20], [0], [1]])).astype(dtype)
    values[-1] += 3
    weight = nn.quantize(emc.asarray(values, device=device), bits, size)
    (found, step), given = levels(weight), np.float64(values)
    assert (abs(found - given) <= step * 0.5001).all()
    spread = np.ptp(given.reshape(5, -1, size), axis=2).repeat(size, 1)
    assert (step * (2**bits - 1) <= spread * 1.03).all()
    assert (abs(weight.dequantize().numpy() - found) <= spread * 1e-6).all()
    assert weight.nbytes == values.size * bits // 8 + values.size // size * 4


@pytest.mark.parametrize(
    ("rows", "inputs", "outputs", "bits"),
    [
        ((), 576, 21, 4),
        ((37,), 96, 70, 4),
        slow((3, 1), 4160, 9, 8),
        slow((2, 9), 64, 33, 8),
        slow((130,), 1024, 260, 4),
        slow((0,), 32, 2, 4),
    ],
)
def test_linear(device, rows, inputs, outputs, bits):
    weight = nn.quantize(emc.asarray(normal(0, outputs, inputs), device=device), bits)
    x, bias = normal(1, *rows, inputs) / inputs**0.5, normal(2, outputs)
    expected, given = x @ levels(weight)[0].T, scattered(np.random.default_rng(0), x, device)
    assert_near(nn.linear(given, weight), expected)
    assert_near(nn.linear(given, weight, bias, "relu") * 2, np.maximum(expected + bias, 0) * 2)


@pytest.mark.slow
@pytest.mark.parametrize("rows", [1, 50])
def test_weights_larger_than_a_binding(backend, rows):
    with narrow_device(backend) as device:
        weight, x = (
            nn.quantize(emc.asarray(normal(0, 150, 128), device=device)),
            normal(1, rows, 128),
        )
        assert_near(nn.linear(x, weight), x @ levels(weight)[0].T, 5e-5)


@pytest.mark.slow
@pytest.mark.parametrize("rows", [1, 20])
def test_a_product_never_stores_the_weights_unpacked(vulkan, rows):
    codes, ranges = (emc.zeros((1024, n), np.uint32, vulkan) for n in (128, 32))
    weight, x = nn.QuantizedWeight(codes, ranges, 4), emc.ones((rows, 1024), device=vulkan)
    emc.eval(x, codes, ranges)
    with emc.profile() as seen:
        found = (nn.linear(x, weight) * 2 + x).numpy()
    assert (found == 1).all()
    assert vulkan.memory().peak < 1024 * 1024 * np.float16().itemsize
    assert rows > 1 or len(seen.launches) == 1


@pytest.mark.slow
def test_embedding_dtypes_gradients_and_pickles():
    weight, x = nn.quantize(normal(0, 6, 64), 8), emc.asarray(normal(1, 2, 64))
    expected = levels(weight)[0]
    assert_near(
        nn.embedding([[5, 0, 5]], pickle.loads(pickle.dumps(weight))), expected[[[5, 0, 5]]]
    )
    for dtype in (np.float16, emc.bfloat16):
        assert nn.linear(x.astype(dtype), weight).dtype == dtype
    assert_near(emc.grad(lambda x: nn.linear(x, weight).sum())(x), np.ones((2, 6)) @ expected)


def test_mistakes(vulkan):
    values = emc.ones((2, 64), device=vulkan)
    weight = nn.quantize(values)
    for call, message in [
        (lambda: nn.quantize(values, 3), "give 4 or 8"),
        (lambda: nn.quantize(values[0]), "give a matrix of floats"),
        (lambda: nn.quantize(values[:, :40]), "divides 40"),
        (lambda: nn.quantize(values * np.nan), "not all finite"),
        (lambda: nn.linear(values[:, :32], weight), r"\(2, 32\) and weight \(2, 64\)"),
        (lambda: nn.QuantizedWeight(weight.codes, weight.ranges, 8), "of another"),
    ]:
        with pytest.raises(emc.ArgumentError, match=message):
            call()
