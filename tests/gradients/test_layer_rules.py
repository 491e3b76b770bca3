"""The gradients of the layers, against differences of the layers in float64."""

import numpy as np
import pytest
from gradients.differences import assert_slopes, inputs, weighted
from ops.samples import narrow_device, noise
from support import slow

import emcompute as emc
import emcompute.numpy as enp
from emcompute import nn

IMAGES, CLASSES = (2, 4, 7, 6), np.array([2, 0, -100, 2])
attention = nn.scaled_dot_product_attention


def normalized(training):
    def layer(x, weight, bias):
        mean, variance = (emc.full(4, each, x.dtype, x.device) for each in (0.3, 2))
        return nn.batch_norm(x, mean, variance, weight, bias, training)

    return layer


def dropped(x):
    return nn.dropout(x, 0.4, generator=emc.random.default_rng(1, device=x.device))


QUICK = {
    "conv2d": (lambda x, w, b: nn.conv2d(x, w, b, 2, 1), IMAGES, (3, 4, 3, 2), (3,)),
    "layer_norm": (lambda x, w, b: nn.layer_norm(x, 6, w, b), IMAGES, (6,), (6,)),
}
OTHERS = {
    "groups": (lambda x, w: nn.conv2d(x, w, None, (1, 3), (2, 0), (2, 1), 2), IMAGES, (6, 2, 2, 2)),
    "depthwise": (lambda x, w: nn.conv2d(x, w, padding="same", groups=4), IMAGES, (4, 1, 2, 3)),
    "one image": (lambda x, w: nn.conv2d(x, w, stride=2), IMAGES[1:], (2, 4, 1, 1)),
    "conv1d": (lambda x, w, b: nn.conv1d(x, w, b, 2, 3, 2), (2, 3, 11), (4, 3, 3), (4,)),
    "transposed": (
        lambda x, w, b: nn.conv_transpose2d(x, w, b, (2, 3), 1, (1, 0), 2, (2, 1)),
        *(IMAGES, (4, 3, 2, 3), (6,)),
    ),
    "conv3d": (lambda x, w: nn.conv3d(x, w, None, (2, 1, 1), 1), (2, 2, 4, 3, 3), (3, 2, 3, 2, 2)),
    "grid_sample": (
        lambda x, grid: (nn.grid_sample(x, grid), nn.grid_sample(x, grid, "bicubic", "border")),
        *((2, 2, 4, 5), (2, 3, 2, 2)),
    ),
    "smooth resizing": (
        lambda x: [nn.interpolate(x, (3, 8), mode="bicubic", antialias=n) for n in (False, True)],
        IMAGES,
    ),
    "max_pool2d": (
        lambda x: (nn.max_pool2d(x, 3, 2, 1), nn.max_pool2d(x, 2, 1, 0, 2), nn.max_pool2d(x, 5, 1)),
        IMAGES,
    ),
    "avg_pool2d": (
        lambda x: (
            nn.avg_pool2d(x, 3, 2, 1, True, False),
            nn.avg_pool2d(x, 5, 1, 2),
            nn.max_pool2d(x, 2, ceil_mode=True),
            *[nn.adaptive_avg_pool2d(x, size) for size in (1, (3, 4))],
        ),
        IMAGES,
    ),
    "interpolate": (
        lambda x: [nn.interpolate(x, (4, 13), mode=mode) for mode in ("nearest", "bilinear")],
        IMAGES,
    ),
    "norms": (
        lambda x, w, b: (nn.group_norm(x, 2, w, b), nn.rms_norm(x[..., :4], 4, w, 1e-5)),
        *(IMAGES, (4,), (4,)),
    ),
    "long norms": (lambda x: nn.layer_norm(x, (90, 100)), (2, 90, 100)),
    "batch_norm": (normalized(True), IMAGES, (4,), (4,)),
    "frozen batch_norm": (normalized(False), IMAGES, (4,), (4,)),
    "softmax": (lambda x: (nn.softmax(x), nn.log_softmax(x, 1)), IMAGES),
    "activations": (
        lambda x: (nn.gelu(x), nn.gelu(x, "tanh"), nn.silu(x), nn.sigmoid(x), nn.tanh(x)),
        (9,),
    ),
    "dense": (
        lambda x, w, b: (nn.dense(x, w, b, "gelu"), nn.linear(x, w.T, b, "relu"), nn.dense(x, w)),
        *((2, 3, 5), (5, 4), (4,)),
    ),
    "embedding": (lambda w: nn.embedding([[1, 3], [1, 0]], w), (4, 3)),
    "rope": (
        lambda x: [nn.rope(x, [0, 5, 2], interleaved=flag) for flag in (False, True)],
        (2, 3, 8),
    ),
    "attention": (attention, (2, 3, 4), (2, 5, 4), (2, 5, 3), (3, 5)),
    "cross_entropy": (
        lambda x, chances: (
            nn.cross_entropy(x, CLASSES),
            nn.cross_entropy(x, CLASSES, [1.0, 2.0, 3.0], reduction="none", label_smoothing=0.2),
            nn.cross_entropy(x, nn.softmax(chances)),
        ),
        *((4, 3), (4, 3)),
    ),
    "other losses": (
        lambda x, y: (nn.mse_loss(x, y), nn.binary_cross_entropy_with_logits(x, y, pos_weight=2.0)),
        *((4, 3), (4, 3)),
    ),
    "dropout": (dropped, (40,)),
}
LAYERS = QUICK | OTHERS


@pytest.mark.parametrize("name", [*QUICK, *map(slow, OTHERS)])
def test_layers(vulkan, name):
    assert_slopes(vulkan, *LAYERS[name])


def gradient_of(layer):
    return lambda *given: emc.grad(lambda x: weighted(enp, layer(*x)) ** 2)(list(given))


@pytest.mark.slow
@pytest.mark.parametrize("name", LAYERS)
def test_gradients_of_the_gradients_of_layers(vulkan, name):
    assert_slopes(vulkan, gradient_of(LAYERS[name][0]), *LAYERS[name][1:])


def assert_as_in_float64(device, layer, *shapes, dtype="f4", tolerance=2e-4, wide=None):
    arrays = [x.astype(dtype) for x in inputs(*shapes)]
    found = gradient_of(layer)(*[emc.asarray(x, device=device) for x in arrays])
    expected = gradient_of(layer)(*[emc.asarray(x, "f8", wide or device) for x in arrays])
    for ours, theirs in zip(found, map(np.asarray, expected), strict=True):
        assert ours.dtype == dtype
        np.testing.assert_allclose(ours.numpy(), theirs, 0, tolerance * abs(theirs).max())


@pytest.mark.slow
@pytest.mark.parametrize("name", LAYERS)
def test_float32_on_a_device_with_small_bindings(backend, vulkan, name):
    with narrow_device(backend, 1 << 17 if name == "long norms" else 4096) as device:
        assert_as_in_float64(device, *LAYERS[name], wide=vulkan)


MASK = noise((70, 45), "f8") > -0.5
MASK[:, 0], MASK[3] = True, False
HEADS = (2, 4, 70, 24), (2, 4, 45, 24), (2, 4, 45, 10)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "shapes"),
    [
        ({}, HEADS),
        ({"is_causal": True, "scale": 0.3}, HEADS),
        ({"is_causal": True}, [(1, 130, 64)] * 3),
        ({"attn_mask": MASK}, HEADS),
        ({"attn_mask": noise((4, 1, 45), "f4")}, HEADS),
        ({}, (*HEADS, (70, 45))),
        ({"enable_gqa": True}, (HEADS[0], (2, 2, 45, 24), (2, 2, 45, 10))),
        ({"key_length": 33}, HEADS),
        ({}, ((3, 1, 7), (1, 200, 7), (200, 130))),
        ({}, [(2, 9, 300)] * 3),
    ],
)
def test_the_kernels_of_attention(device, vulkan, options, shapes):
    assert_as_in_float64(device, lambda *x: attention(*x, **options), *shapes, wide=vulkan)


@pytest.mark.slow
def test_attention_in_float16_and_twice(vulkan):
    assert_as_in_float64(vulkan, attention, *HEADS, dtype="f2", tolerance=2e-2)
    assert_as_in_float64(vulkan, gradient_of(attention), *[(2, 9, 8)] * 3, tolerance=1e-3)


@pytest.mark.slow
def test_the_backward_pass_of_attention_stores_no_scores(vulkan):
    x = emc.asarray(noise((1500, 8), "f4"), device=vulkan)
    emc.grad(lambda x: attention(x, x, x).sum())(x).numpy()
    assert vulkan.memory().peak < 1500 * 1500


@pytest.mark.slow
def test_convolutions_of_sizes_that_take_the_tiled_kernels(vulkan):
    def layer(x, first, second):
        return nn.conv2d(nn.conv2d(x, first, None, 2, 3), second, padding=1)

    assert_as_in_float64(vulkan, layer, (4, 3, 40, 36), (32, 3, 7, 7), (48, 32, 3, 3))


def test_the_padding_of_an_embedding_gets_no_gradient(vulkan):
    found = emc.grad(lambda w: nn.embedding([0, 1, 1], w, 0).sum())(emc.ones((2, 1), device=vulkan))
    assert found.tolist() == [[0], [2]]


def test_the_cross_entropy_of_no_classes_is_0(vulkan):
    x = emc.zeros((2, 0), device=vulkan)
    assert nn.cross_entropy(x, x, reduction="none").tolist() == [0, 0]


@pytest.mark.slow
def test_the_values_of_the_losses(vulkan):
    x, chances, weight = noise((4, 3, 2), "f8") * 30, noise((4, 3, 2), "f8", 1) % 1, [1.0, 2.0, 4.0]
    classes = np.array([[2, 0], [1, 1], [-100, 2], [0, 0]])
    logs = x - np.logaddexp.reduce(x, 1, keepdims=True)
    factors, counts = np.array(weight)[:, None], classes >= 0
    hot = (classes[:, None] == np.arange(3)[:, None]) * 0.9 + 0.1 / 3
    ours = emc.asarray(x, device=vulkan)
    found = [
        nn.cross_entropy(ours, classes, weight, label_smoothing=0.1),
        nn.cross_entropy(ours, chances, weight, reduction="none"),
        nn.cross_entropy(ours[0, :, 0], 2),
        nn.mse_loss(ours, chances, reduction="sum"),
        nn.binary_cross_entropy_with_logits(ours, chances, [2.0, 3.0], pos_weight=5.0),
    ]
    expected = [
        -(logs * hot * factors).sum(1)[counts].sum() / factors[classes[counts]].sum(),
        -(logs * chances * factors).sum(1),
        -logs[0, 2, 0],
        ((x - chances) ** 2).sum(),
        np.mean((5 * chances * np.logaddexp(0, -x) + (1 - chances) * np.logaddexp(0, x)) * [2, 3]),
    ]
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a.numpy(), b, 1e-9, 1e-12)


@pytest.mark.slow
def test_dropout_keeps_the_mean(vulkan):
    found = dropped(emc.ones(100_000, device=vulkan)).numpy()
    assert set(found) == {0, np.float32(1 / 0.6)}
    assert found.mean() == pytest.approx(1, abs=0.01)


@pytest.mark.slow
def test_bad_arguments_of_the_losses(vulkan):
    x = emc.ones((4, 3), device=vulkan)
    for call, message in [
        (lambda: nn.mse_loss(x[:, :1], x[:, 0]), r"shape \(4, 1\), but target has \(4,\)"),
        (lambda: nn.mse_loss(x, x, reduction="all"), "use mean, sum or none"),
        (lambda: nn.cross_entropy(x, [1, 2]), r"target is int64 of shape \(2,\)"),
        (lambda: nn.cross_entropy(x, CLASSES, [1.0]), "for 3 classes"),
        (lambda: nn.dropout(x, 1.5), "a chance from 0 to 1"),
    ]:
        with pytest.raises(emc.ArgumentError, match=message):
            call()
    for wrong in (3, -1):
        with pytest.raises(emc.BoundsError, match="cross_entropy"):
            nn.cross_entropy(x, [0, 1, wrong, 0]).item()
