import numpy as np
import pytest
from nn import reference
from nn.reference import assert_near, normal
from ops.samples import scattered
from support import slow

import emcompute as emc
from emcompute import nn

TOLERANCES = {np.float16: 2e-3, np.float32: 1e-5, np.float64: 1e-12}


def launches(function, *args, **options):
    with emc.profile() as profile:
        emc.eval(function(*args, **options))
    return len(profile.launches)


@pytest.mark.parametrize(
    ("shape", "rank"),
    [((5, 768), 1), ((7,), 1), ((2, 3, 1), 1), ((1100, 3), 1), ((3, 5, 33), 2), ((2, 70_001), 1)],
    ids=str,
)
def test_layer_norm_and_rms_norm(device, shape, rank):
    x, (weight, bias) = 3 * normal(0, *shape) + 1, normal(1, 2, *shape[-rank:])
    for array in (emc.asarray(x, device=device), scattered(np.random.default_rng(0), x, device)):
        expected = reference.standardized(x, rank, 0.01)
        assert_near(nn.layer_norm(array, weight.shape, eps=0.01), expected)
        assert_near(
            nn.layer_norm(array, weight.shape, weight, bias, 0.01), expected * weight + bias
        )
        expected = reference.rms_norm(x, rank, 2.0**-23)
        assert_near(nn.rms_norm(array, weight.shape, weight), expected * weight)


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
@pytest.mark.parametrize("length", [100, 40_000])
def test_norms_keep_the_dtype_of_x_and_sum_halves_in_float32(device, dtype, length):
    x, weight = (300 * normal(0, 2, 2, length)).astype(dtype), normal(1, length)
    weight = weight.astype(np.promote_types(dtype, "f4"))  # Narrower ones would round float64.
    array, check = emc.asarray(x, device=device), (TOLERANCES[dtype], dtype)
    assert_near(nn.layer_norm(array, length, weight), reference.standardized(x, 1) * weight, *check)
    assert_near(nn.rms_norm(array, length, eps=0.5), reference.rms_norm(x, 1, 0.5), *check)
    assert_near(nn.group_norm(array, 1), reference.standardized(x, 2), *check)


@pytest.mark.parametrize(("length", "tolerance"), [(768, 1e-5), (1001, 1e-5), (70_001, 2e-2)])
def test_a_large_mean_does_not_pass_for_spread(device, length, tolerance):
    """A long row's mean is a float32, which is within 0.004 of 100,000."""
    x = normal(0, 4, length) + np.float32(100_000)
    x[1], x[2], x[3, 5] = 12345.678, 1e30, np.inf
    found = nn.layer_norm(emc.asarray(x, device=device), length)
    assert_near(found[:1], reference.standardized(x[:1], 1), tolerance)
    assert_near(found[1:3], np.zeros((2, length)), 1e-6)
    assert np.isnan(found[3].numpy()).all()


@pytest.mark.parametrize(
    ("shape", "groups"),
    [((2, 6, 5, 7), 3), ((3, 8), 2), ((1, 4, 9), 4), ((2, 6, 3, 4, 5), 1), ((2, 4, 99, 101), 2)],
    ids=str,
)
def test_group_norm(device, shape, groups):
    x, (weight, bias) = normal(0, *shape) + 5, normal(1, 2, shape[1])
    expected = reference.standardized(x.reshape(len(x), groups, -1), 1).reshape(shape)
    expected = np.moveaxis(np.moveaxis(expected, 1, -1) * weight + bias, -1, 1)
    for array in (emc.asarray(x, device=device), scattered(np.random.default_rng(0), x, device)):
        assert_near(nn.group_norm(array, groups, weight, bias), expected, 3e-5)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, slow(np.float64)])
@pytest.mark.parametrize("interleaved", [False, True])
def test_rope_is_accurate_at_any_position(device, dtype, interleaved):
    x = normal(0, 2, 3, 4, 10).astype(dtype)
    array = emc.asarray(x, device=device)
    for positions in (
        7,
        np.int32([0, 1, -3, 2_000_003]),
        np.arange(8).reshape(2, 1, 4) * 100_001,
        np.uint8([[0], [200], [3]]),
        np.float32([0.5, -2.25, 131072.125, 1]),
    ):
        expected = reference.rope(x, positions, 500.0, interleaved)
        found = nn.rope(array, positions, 500.0, interleaved)
        assert_near(found, expected, max(TOLERANCES[dtype], 2e-9), dtype)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_embedding(device, dtype):
    weight, tokens = normal(0, 11, 7).astype(dtype), np.array([[10, 0, 3], [3, 3, 1]])
    table = emc.asarray(weight, device=device)
    for given in (tokens, tokens.tolist(), emc.asarray(tokens, np.uint8, device), 4):
        np.testing.assert_array_equal(nn.embedding(given, table), weight[np.asarray(given)])
    on_device = emc.asarray(tokens, device=device)
    np.testing.assert_array_equal(nn.embedding(on_device, weight, 0), weight[tokens])


@pytest.mark.parametrize("token", [-1, 11])
def test_a_token_out_of_range(device, token):
    table = emc.ones((11, 4), device=device)
    with pytest.raises(emc.BoundsError, match=rf"embedding: token {token} .* shape \(11, 4\)"):
        nn.embedding([0, token], table)
    with pytest.raises(emc.BoundsError, match=f"embedding: .* index {token} for an axis of 11"):
        nn.embedding(emc.asarray([0, token], device=device), table).numpy()


@pytest.mark.parametrize("rows", [(), (1, 1), (2, 35)], ids=str)
@pytest.mark.parametrize("activation", [None, "gelu_tanh", "silu"])
def test_linear(device, rows, activation):
    x, weight, bias = normal(0, *rows, 96), normal(1, 200, 96), normal(2, 200)
    arrays = [emc.asarray(each, device=device) for each in (x, weight, bias)]
    function = reference.EPILOGUES.get(activation, lambda x: x)
    assert_near(nn.linear(*arrays, activation), function(x @ np.float64(weight.T) + bias), 3e-5)
    assert launches(nn.linear, *arrays, activation) == 1


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("tokens", [1, 16])
def test_each_layer_is_one_launch(vulkan, dtype, tokens):
    x, row, table = (emc.ones(s, dtype, vulkan) for s in [(1, tokens, 768), 768, (3072, 768)])
    positions, images = (
        emc.arange(tokens, device=vulkan),
        emc.ones((tokens, 8, 6, 6), dtype, vulkan),
    )
    assert launches(nn.layer_norm, x, 768, row, row) == 1
    assert launches(emc.fuse(lambda a, b, w: nn.layer_norm(a + b, 768, w, w)), x, x, row) == 1
    assert launches(nn.rms_norm, x, 768, row) == 1
    assert launches(nn.group_norm, images, 4, row[:8], row[8:16]) == 1
    assert launches(nn.batch_norm, images, *[row[:8]] * 4) == 1
    assert launches(nn.silu, x) == 1
    assert launches(nn.embedding, positions, table) == 1
    assert launches(nn.rope, x.reshape(tokens, 12, 64).transpose(1, 0, 2), positions) == 1
    assert launches(nn.linear, x[0, :1], table, table[:, 0], "gelu_tanh") == 1


@pytest.mark.parametrize("wrap", [lambda f: f, emc.fuse], ids=["plain", "fused"])
def test_a_recorded_step_follows_its_token_and_position(device, wrap):
    def step(token, position, table):
        x = nn.rope(nn.rms_norm(nn.embedding(token, table), 8, eps=1e-6), position)
        return nn.linear(nn.layer_norm(x, 8), table, None, "silu")

    weight, step = normal(0, 5, 8), wrap(step)
    token, position = emc.zeros(1, np.int32, device), emc.zeros(1, np.int32, device)
    table = emc.asarray(weight, device=device)
    with emc.record() as recording:
        result = step(token, position, table)
    for at in (3, 4):
        token[...], position[...] = at, 10 * at
        recording.replay()
        x = reference.rope(reference.rms_norm(weight[[at]], 1, 1e-6), 10 * at, 10000.0, False)
        assert_near(result, reference.EPILOGUES["silu"](reference.standardized(x, 1) @ weight.T))


def test_empty_arrays(vulkan):
    for shape in [(0, 4), (2, 0)]:
        x = emc.ones(shape, device=vulkan)
        results = nn.layer_norm(x, shape[1]), nn.rms_norm(x, shape[1]), nn.group_norm(x, 2)
        assert [each.shape for each in (*results, nn.rope(x, 1))] == [shape] * 4
    assert nn.embedding([], emc.ones((3, 4), device=vulkan)).shape == (0, 4)


def test_pytorchs_name_for_the_first_argument(vulkan):
    values = normal(0, 1, 2, 4, 4)
    x, ones = emc.asarray(values, device=vulkan), np.ones(2, np.float32)
    assert_near(nn.layer_norm(input=x, normalized_shape=[4]), reference.standardized(values, 1))
    assert_near(nn.max_pool2d(input=x, kernel_size=2), reference.max_pool2d(values, 2, 2, 0))
    assert_near(nn.conv2d(input=x, weight=x), reference.conv2d(values, values))
    assert_near(nn.avg_pool2d(input=x, kernel_size=4), values.mean((2, 3), keepdims=True))
    assert_near(nn.batch_norm(input=x, running_mean=ones, running_var=ones, eps=0), values - 1)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda x: nn.layer_norm(x, 2), r"layer_norm: x has shape \(2, 6, 4\), .* \(2,\)"),
        (lambda x: nn.layer_norm(x, ()), "does not end in normalized_shape"),
        (lambda x: nn.layer_norm(x, 4.0), "normalized_shape is 4.0"),
        (lambda x: nn.layer_norm(x, 4, [1.0]), r"weight has shape \(1,\); .* needs \(4,\)"),
        (lambda x: nn.layer_norm(x, 4, x[0, 0] * 1j), "layer_norm is not defined for complex"),
        (lambda x: nn.layer_norm(x, 4, eps=None), "layer_norm: eps is None"),
        (lambda x: nn.layer_norm(x, 4, input=x), "give x or input, not both"),
        (lambda x: nn.rms_norm(x, 4, eps=-1), "rms_norm: eps is -1.0"),
        (lambda x: nn.rms_norm(x > 0, 4), "rms_norm: x is bool"),
        (lambda x: nn.group_norm(x, 4), r"group_norm: x has shape \(2, 6, 4\).* 4 groups"),
        (lambda x: nn.group_norm(x, 0), "0 groups"),
        (lambda x: nn.group_norm(x, 2, None, [1.0, 1.0]), r"bias has shape \(2,\)"),
        (lambda x: nn.linear(x, x[0].T), r"linear: .* \(4, 6\); .* \(outputs, inputs\)"),
        (lambda x: nn.linear(x, x[0], x[0, 0]), r"linear: bias has shape \(4,\)"),
        (lambda x: nn.embedding(x, x[0]), "embedding: x is float32"),
        (lambda x: nn.embedding([0], x), r"weight has shape \(2, 6, 4\)"),
        (lambda x: nn.rope(x[..., :3], 0), r"rope: x is float32 of shape \(2, 6, 3\)"),
        (lambda x: nn.rope(x, [0, 1]), r"rope: positions .* \(2,\); .* broadcast to \(2, 6\)"),
        (lambda x: nn.rope(x, x), "rope: positions"),
        (lambda x: nn.rope(x, 0, 0), "rope: base is 0.0"),
    ],
)
def test_bad_input(vulkan, use, message):
    with pytest.raises(emc.ArgumentError, match=message):
        use(emc.ones((2, 6, 4), device=vulkan))


@pytest.mark.parametrize("norm", [nn.layer_norm, nn.rms_norm])
@pytest.mark.parametrize("batch", [(), (1, 1)])
def test_a_norm_of_one_row_joins_the_linear_layer_after_it(device, norm, batch):
    x, scale, weight, bias = normal(0, *batch, 90), normal(1, 90), normal(2, 37, 90), normal(3, 37)
    x += 100 * (norm is nn.layer_norm)
    fused = emc.fuse(lambda x, s, w, b: nn.linear(norm(x * 2, 90, s, eps=1e-5), w, b, "relu"))
    arrays = [emc.asarray(each, device=device) for each in (x, scale, weight, bias)]
    exact = reference.standardized if norm is nn.layer_norm else reference.rms_norm
    expected = np.maximum((exact(x * 2, 1, 1e-5) * scale) @ weight.T + bias, 0)
    with emc.profile() as profile:
        assert_near(fused(*arrays), expected, 1e-4)
    assert len(profile.launches) == 1


@pytest.mark.parametrize(("inputs", "outputs"), [(768, 3072), (3072, 768), (4096, 50), (999, 333)])
def test_dense_of_one_row_is_one_launch(vulkan, inputs, outputs):
    x, weight, bias = normal(0, 1, inputs), normal(1, inputs, outputs) / 30, normal(2, outputs)
    arrays = [emc.asarray(each, device=vulkan) for each in (x, weight, bias)]
    sums = np.float64(x) @ weight + bias
    with emc.profile() as profile:
        assert_near(nn.dense(*arrays, "silu"), sums / (1 + np.exp(-sums)))
    assert len(profile.launches) == 1


def test_a_residual_sum_is_the_epilogue_of_its_product(vulkan):
    x, weight = (emc.asarray(normal(n, 16, 16), device=vulkan) for n in range(2))
    with emc.profile() as seen:
        total = x + nn.linear(x, weight)
        emc.eval(total, normed := nn.rms_norm(total, 16))
    assert len(seen.launches) == 2
    expected = np.float64(x.numpy()) @ weight.numpy().T + x.numpy()
    assert_near(normed, reference.rms_norm(expected, 1, 2.0**-23))
