import numpy as np
import pytest
from nn import reference
from nn.reference import assert_near, normal
from ops.samples import scattered
from support import ON_DAWN

import emcompute as emc
from emcompute import nn

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in reference.ACTIVATIONS),
        ("gelu", {"approximate": "tanh"}),
        ("leaky_relu", {"negative_slope": 0.3}),
    ],
    ids=str,
)
def test_activations_and_their_gradients(device, name, options):
    x = np.float32([*4 * normal(0, 200), 50, -50, 1e4, -1e4, np.nan])
    grad, on_device, exact = normal(1, len(x)), emc.asarray(x, device=device), x.astype(np.float64)
    function = reference.ACTIVATIONS[name]
    assert_near(getattr(nn, name)(on_device, **options), function(exact, **options), 2e-6)
    slope = (function(exact + 1e-5, **options) - function(exact - 1e-5, **options)) / 2e-5
    assert_near(
        getattr(nn, f"{name}_backward")(grad, on_device, **options)[:-1], (grad * slope)[:-1]
    )


@pytest.mark.parametrize("activation", [None, *reference.EPILOGUES])
def test_dense_and_its_gradients(device, activation):
    values = [normal(0, 2, 3, 5), normal(1, 5, 7), normal(2, 7)]
    grad, function = normal(3, 2, 3, 7), reference.EPILOGUES.get(activation, lambda x: x)
    arrays = [emc.asarray(v, device=device) for v in values]

    def forward(x, weight, bias):
        return function(x.astype(np.float64) @ weight + bias)

    assert_near(nn.dense(*arrays, activation), forward(*values))
    assert_near(nn.dense(arrays[0][0, 0], *arrays[1:], activation), forward(*values)[0, 0])
    for index, found in enumerate(nn.dense_backward(grad, *arrays, activation)):

        def loss(changed, index=index):
            return (forward(*values[:index], changed, *values[index + 1 :]) * grad).sum()

        assert_near(found, reference.gradient(loss, values[index]))


def test_dense_is_one_launch_and_takes_halves_and_operands_over_a_binding(backend):
    outputs = 104 if ON_DAWN else 100  # Tensor cores read rows in place in packs of eight.
    x, weight, bias = normal(0, 70, 48), normal(1, 48, outputs), normal(2, outputs)
    device = emc.Device(backend=backend)
    with emc.profile() as profile:
        halves = [emc.asarray(v, np.float16, device) for v in (x, weight, bias)]
        found = nn.dense(*halves, "relu")
    assert [launch.name for launch in profile.launches] == ["matmul"]
    p, q, r = (half.numpy().astype(np.float64) for half in halves)
    assert_near(found, reference.relu(p @ q + r), 1e-3, np.float16)
    small = emc.Device(backend=backend, limits={"max_storage_buffer_binding_size": 384})
    found = nn.dense(
        emc.asarray(x[:3].repeat(3, 1), device=small), weight.repeat(3, 0), bias, "relu"
    )
    assert_near(found, reference.relu(3 * x[:3].astype(np.float64) @ weight + bias), 3e-5)


@pytest.mark.parametrize("length", [1, 3, 10, 64, 100, 1001, 4096, 16384, 70_001])
def test_softmax_of_any_length(device, length):
    x = 30 * normal(0, 5, length)
    x[1] += 1e4
    x[2, 1:] = x[3, 1::2] = -np.inf
    on_device, expected = emc.asarray(x, device=device), reference.log_softmax(x, -1)
    assert_near(nn.log_softmax(on_device), expected)
    np.testing.assert_allclose(nn.softmax(on_device).numpy(), np.exp(expected), 3e-5, 1e-37)
    x[0, -1], x[1], x[2, 0] = np.nan, -np.inf, np.inf
    assert np.isnan(nn.softmax(emc.asarray(x, device=device)).numpy()).all(1).tolist() == [
        1,
        1,
        1,
        0,
        0,
    ]


@pytest.mark.parametrize("limit", [None, 1024])
def test_softmax_along_any_axis(backend, limit):
    device = emc.Device(
        backend=backend, limits=limit and {"max_storage_buffer_binding_size": limit}
    )
    x = normal(0, 6, 50, 9)
    for axis in range(3):
        expected = np.exp(reference.log_softmax(x, axis))
        assert_near(nn.softmax(emc.asarray(x, device=device), axis), expected)
        assert_near(nn.softmax(scattered(np.random.default_rng(axis), x, device), axis), expected)
    assert_near(nn.softmax(emc.asarray(x, np.float16, device)), expected, 2e-3, np.float16)
    assert nn.softmax(emc.ones((2, 0), device=device)).shape == (2, 0)


@pytest.mark.parametrize(
    "limits",
    [None, {"max_buffer_size": 1 << 15, "max_storage_buffer_binding_size": 1 << 13}],
    ids=str,
)
def test_conv2d(backend, limits):
    device, rng = emc.Device(backend=backend, limits=limits), np.random.default_rng(0)
    for seed in range(14):
        groups, inputs, outputs, count = (int(n) for n in rng.integers(1, 4, 4))
        size, stride, dilation = (tuple(rng.integers(1, 4, 2).tolist()) for _ in range(3))
        x = normal(seed, count, groups * inputs, *rng.integers(7, 11, 2))
        weight, bias = (
            normal(1, groups * outputs, inputs, *size),
            normal(2, groups * outputs) if seed % 2 else None,
        )
        options = (bias, stride, tuple(rng.integers(0, 3, 2).tolist()), dilation, groups)
        for values in (x, -x):  # The second call repeats the launches of the first.
            found = nn.conv2d(emc.asarray(values, device=device), weight, *options)
            assert_near(found, reference.conv2d(values, weight, *options))


def test_conv2d_with_same_padding_and_without_a_batch(vulkan):
    x, weight = normal(0, 2, 5, 6), normal(1, 3, 2, 2, 3)
    expected = reference.conv2d(np.pad(x[None], [(0, 0), (0, 0), (0, 1), (1, 1)]), weight)[0]
    assert_near(nn.conv2d(emc.asarray(x, device=vulkan), weight, padding="same"), expected)
    assert nn.conv2d(emc.ones((0, 2, 5, 6), device=vulkan), weight).shape == (0, 3, 4, 4)


def test_pooling(device):
    rng = np.random.default_rng(0)
    for seed in range(20):
        x = normal(seed, 2, 3, *rng.integers(7, 12, 2)) - 2
        size, stride, dilation = (int(n) for n in rng.integers(1, 4, 3))
        padding, ceil, padded = int(rng.integers(size // 2 + 1)), bool(seed % 2), bool(seed % 3)
        on_device, options = emc.asarray(x, device=device), (size, stride, padding)
        assert_near(
            nn.max_pool2d(on_device, *options, dilation, ceil),
            reference.max_pool2d(x, *options, dilation, ceil),
        )

        def mean(values, count, padded=padded):
            return values.sum(-1) / count if padded else values.mean(-1)

        assert_near(
            nn.avg_pool2d(on_device, *options, ceil, padded),
            reference.pool(x, mean, *options, 1, ceil),
        )


def test_batch_norm(device):
    x, weight, bias = 100 + normal(0, 4, 3, 5, 6), normal(1, 3), normal(2, 3)
    on_device, exact = emc.asarray(x, device=device), x.astype(np.float64)
    mean, variance = emc.zeros(3, device=device), emc.ones(3, device=device)
    found = nn.batch_norm(on_device, mean, variance, weight, bias, training=True)
    axes = (0, 2, 3)
    assert_near(
        found, reference.batch_norm(exact, exact.mean(axes), exact.var(axes), weight, bias), 1e-4
    )
    assert_near(mean, 0.1 * exact.mean(axes))
    assert_near(variance, 0.9 + 0.1 * exact.var(axes, ddof=1))
    assert_near(
        nn.batch_norm(on_device, mean, variance),
        reference.batch_norm(exact, mean.numpy(), variance.numpy(), 1, 0),
    )


@pytest.mark.parametrize("fault", ["dtype", "broadcast", "shape", "memory"])
def test_a_refused_batch_norm_changes_nothing(fault):
    device = emc.Device(memory_limit="6MiB")
    x = emc.ones((1 << 18 if fault == "memory" else 2, 4), device=device)
    mean, variance = emc.zeros(4, device=device), emc.ones(4, device=device)
    given = {
        "dtype": variance.astype(np.int32),
        "broadcast": emc.broadcast_to(variance[:1], (4,)),
        "shape": variance[:3],
        "memory": variance,
    }
    with pytest.raises(emc.OutOfMemoryError if fault == "memory" else emc.ArgumentError):
        nn.batch_norm(x, mean, given[fault], training=True)
    assert (mean.numpy().tolist(), variance.numpy().tolist()) == ([0] * 4, [1] * 4)


def test_narrow_dtypes_do_not_overflow_on_the_way(vulkan):
    x = emc.asarray(np.float16([[-200], [40_000]]), device=vulkan)
    assert nn.gelu_backward(1.0, x, "tanh").numpy().tolist() == [[0], [1]]
    assert nn.batch_norm(x, np.float16([-40_000]), np.float16([10_000]))[1].item() == 800
    image = emc.full((1, 1, 2, 2), 100, np.int8, vulkan)
    assert nn.conv2d(image, np.ones((1, 1, 2, 2), np.int8), [1.0]).item() == 401


def test_a_model_streams_through_map_batches(vulkan):
    x, weight = normal(0, 5000, 20), normal(1, 20, 6)
    kept = emc.asarray(weight, device=vulkan)
    found = emc.map_batches(
        lambda rows: nn.log_softmax(nn.dense(rows, kept)), x, memory="128KiB", device=vulkan
    )
    np.testing.assert_allclose(
        found, reference.log_softmax(x.astype(np.float64) @ weight, -1), atol=2e-5
    )


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (
            lambda x: nn.dense(x, normal(0, 5, 2)),
            r"dense: x has shape \(1, 2, 4, 4\) and weight \(5, 2\)",
        ),
        (
            lambda x: nn.dense(x, normal(0, 4, 2), [1.0]),
            r"dense: bias has shape \(1,\), but weight",
        ),
        (lambda x: nn.dense(x, normal(0, 4, 2), None, "swish"), "activation is 'swish'"),
        (lambda x: nn.dense_backward(x, x, normal(0, 4, 2)), "dense_backward: grad has shape"),
        (lambda x: nn.softmax(x, 4), "softmax: axis 4 is out of range"),
        (lambda x: nn.gelu(x, "fast"), "approximate is 'fast'"),
        (
            lambda x: nn.conv2d(x, normal(0, 1, 3, 1, 1)),
            r"\(1, 3, 1, 1\) does not suit the channels",
        ),
        (lambda x: nn.conv2d(x, normal(0, 3, 1, 1, 1), groups=2), "in 2 group"),
        (
            lambda x: nn.conv2d(x, normal(0, 1, 2, 5, 1)),
            r"spans \(5, 1\) is larger than .*\(1, 2, 4, 4\)",
        ),
        (lambda x: nn.conv2d(x, normal(0, 1, 2, 1, 1), [1.0, 2.0]), "conv2d: bias has shape"),
        (lambda x: nn.conv2d(x, normal(0, 1, 2, 1, 1), stride=0), "stride is 0"),
        (lambda x: nn.max_pool2d(x, 5), "max_pool2d: a window that spans"),
        (lambda x: nn.avg_pool2d(x, 2, padding=2), "over half of kernel_size"),
        (lambda x: nn.avg_pool2d(x[0, 0], 2), r"avg_pool2d: x has shape \(4, 4\)"),
        (lambda x: nn.batch_norm(x, [0.0], [1.0]), r"running_mean has shape \(1,\), but x has"),
        (lambda x: nn.batch_norm(x, None, None), "give running_mean and running_var"),
    ],
)
def test_bad_input(vulkan, use, message):
    with pytest.raises(emc.ArgumentError, match=message):
        use(emc.ones((1, 2, 4, 4), device=vulkan))
