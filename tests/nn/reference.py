"""The layers in float64 NumPy, written from their definitions with plain loops."""

import itertools
import math

import numpy as np

ACTIVATIONS = {
    "relu": lambda x: np.maximum(x, 0),
    "leaky_relu": lambda x, negative_slope=0.01: np.where(x > 0, x, negative_slope * x),
    "sigmoid": lambda x: (1 + np.tanh(x / 2)) / 2,
    "silu": lambda x: x * (1 + np.tanh(x / 2)) / 2,
    "tanh": np.tanh,
    "gelu": lambda x, approximate="none": (
        x
        / 2
        * (
            1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))
            if approximate == "tanh"
            else np.vectorize(math.erfc)(-x / math.sqrt(2))
        )
    ),
}
EPILOGUES = {**ACTIVATIONS, "gelu_tanh": lambda x: ACTIVATIONS["gelu"](x, "tanh")}
relu = ACTIVATIONS["relu"]


def normal(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def assert_near(array, expected, tolerance=1e-5, dtype=np.float32):
    assert (array.shape, array.dtype) == (expected.shape, dtype)
    np.testing.assert_allclose(array.numpy(), expected, tolerance, tolerance)


def standardized(x, rank, eps=1e-5):
    x, axes = x.astype(np.float64), tuple(range(-rank, 0))
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + eps)


def rms_norm(x, rank, eps):
    x = x.astype(np.float64)
    return x / np.sqrt((x * x).mean(tuple(range(-rank, 0)), keepdims=True) + eps)


def rope(x, positions, base, interleaved):
    result, half = x.astype(np.float64), x.shape[-1] // 2
    for i in range(half):
        a, b = (2 * i, 2 * i + 1) if interleaved else (i, half + i)
        turn = np.exp(1j * np.asarray(positions, np.float64) / base ** (i / half))
        turned = (result[..., a] + 1j * result[..., b]) * turn
        result[..., a], result[..., b] = turned.real, turned.imag
    return result


def attention(
    query, key, value, mask=None, is_causal=False, scale=None, enable_gqa=False, key_length=None
):
    if enable_gqa:
        key, value = (x.repeat(query.shape[-3] // x.shape[-3], -3) for x in (key, value))
    scores = query.astype(np.float64) @ np.swapaxes(key, -1, -2)
    scores *= scale or max(query.shape[-1], 1) ** -0.5
    if mask is not None:
        scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + mask
    if is_causal:
        scores = np.where(np.tri(*scores.shape[-2:], dtype=bool), scores, -np.inf)
    if key_length is not None:
        lengths = np.reshape(key_length, (-1, *[1] * (scores.ndim - 1)))
        scores = np.where(np.arange(key.shape[-2]) < lengths, scores, -np.inf)
    weights = np.exp(scores - scores.max(-1, keepdims=True, initial=-1e300))
    return weights / np.maximum(weights.sum(-1, keepdims=True), 1e-300) @ value


def log_softmax(x, axis):
    shifted = x.astype(np.float64) - x.max(axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def conv2d(x, weight, bias=None, stride=1, padding=0, dilation=1, groups=1):
    (sy, sx), (py, px), (dy, dx) = (np.broadcast_to(v, 2) for v in (stride, padding, dilation))
    x = np.pad(x.astype(np.float64), [(0, 0), (0, 0), (py, py), (px, px)])
    outputs, inputs, height, width = weight.shape
    rows, columns = x.shape[2] - dy * (height - 1), x.shape[3] - dx * (width - 1)
    parts = []
    for g, filters in enumerate(np.split(weight, groups)):
        total = 0
        for i, j in itertools.product(range(height), range(width)):
            taps = x[
                :,
                g * inputs : (g + 1) * inputs,
                i * dy : i * dy + rows : sy,
                j * dx : j * dx + columns : sx,
            ]
            total = total + np.einsum("nchw,oc->nohw", taps, filters[:, :, i, j], optimize=True)
        parts.append(total)
    return np.concatenate(parts, 1) + (0 if bias is None else bias.reshape(outputs, 1, 1))


def conv_transpose2d(x, weight, bias, stride, padding, output_padding, groups, dilation):
    sizes = np.multiply(np.subtract(x.shape[2:], 1), stride) + output_padding + 1
    sizes += np.multiply(np.subtract(weight.shape[2:], 1), dilation)
    total = np.zeros((len(x), groups, weight.shape[1], *sizes))
    x, weight = np.stack(np.split(np.float64(x), groups, 1)), np.stack(np.split(weight, groups))
    for tap in np.ndindex(weight.shape[3:]):
        steps = zip(tap, dilation, stride, x.shape[3:], strict=True)
        places = [slice(k * d, k * d + (n - 1) * s + 1, s) for k, d, s, n in steps]
        total[..., *places] += np.einsum("gnchw,gco->ngohw", x, weight[..., *tap])
    total = total[..., *[slice(p, n - p) for p, n in zip(padding, sizes, strict=True)]]
    total = total.reshape(len(total), -1, *total.shape[3:])
    return total if bias is None else total + bias[:, None, None]


def adaptive_avg_pool2d(x, sizes):
    for axis, size in zip((-2, -1), sizes, strict=True):
        ends = np.arange(size + 1) * x.shape[axis] / size
        spans = [range(math.floor(a), math.ceil(b)) for a, b in itertools.pairwise(ends)]
        x = np.stack([np.float64(x).take(span, axis).mean(axis) for span in spans], axis)
    return x


def windows(length, size, stride, padding, dilation=1, ceil_mode=False):
    """For each window along an axis, its positions, those in the padding included."""
    span, start = dilation * (size - 1) + 1, -padding
    while start + span <= length + padding or (
        ceil_mode and start < length and start - stride + span < length + padding
    ):
        yield [p for p in range(start, start + span, dilation) if p < length + padding]
        start += stride


def pool(x, combine, *options):
    """`combine(values, count with padding)` for each square window."""
    rows, columns = (list(windows(length, *options)) for length in x.shape[2:])
    result = np.zeros((*x.shape[:2], len(rows), len(columns)))
    for (i, ys), (j, xs) in itertools.product(enumerate(rows), enumerate(columns)):
        inside = [
            [p for p in ps if 0 <= p < n] for ps, n in zip((ys, xs), x.shape[2:], strict=True)
        ]
        values = x[:, :, inside[0]][:, :, :, inside[1]].reshape(*x.shape[:2], -1)
        result[:, :, i, j] = combine(values.astype(np.float64), len(ys) * len(xs))
    return result


def max_pool2d(x, *options):
    return pool(x, lambda values, _: values.max(-1, initial=-np.inf), *options)


def batch_norm(x, mean, variance, weight, bias):
    per_channel = (np.moveaxis(x, 1, -1) - mean) / np.sqrt(variance + 1e-5) * weight + bias
    return np.moveaxis(per_channel, -1, 1)


def gradient(function, values):
    """The gradient of a scalar function, by central differences."""
    result, values = np.zeros(values.shape), values.astype(np.float64)
    for index in np.ndindex(values.shape):
        step = np.zeros(values.shape)
        step[index] = 1e-6
        result[index] = (function(values + step) - function(values - step)) / 2e-6
    return result
