"""Each family of the library's own kernels, at sizes that reach each of its variants."""

import functools
from typing import Any

import numpy as np

from ... import nn
from ...arrays.functions import elementwise
from ...arrays.functions.creation import arange, asarray, full
from ...arrays.functions.indexing import take
from ...arrays.functions.manipulation import concat, pad
from ...arrays.fusion import fuse
from ...errors import BoundsError, OutOfMemoryError
from ...runtime.device import Device
from ...runtime.profiling import profile
from ...runtime.recording import record
from .checking import check, expect, refused, require

_EDGES = [0, -0.0, 1, -1, 0.5, 2.5, -7, 1e-4, 80, -80, 1e5, 3e30, np.nan, np.inf, -np.inf]
_UNARY = "sqrt exp log sin cos tanh floor rint sign isnan isinf reciprocal"
_BINARY = "add subtract divide remainder floor_divide pow maximum minimum less equal greater_equal"


def _pair(device: Device, dtype: Any, *shape: int) -> tuple[Any, Any]:
    """Small whole numbers, whose sums are exact, on the host and on the device."""
    values = np.random.default_rng(shape).integers(-4, 5, shape).astype(dtype)
    return values, asarray(values, device=device)


@check("transfers")
def _(device: Device) -> None:
    for count in (1, 3, 4099, 1_000_001, 20_000_003):
        values, array = _pair(device, np.int8, count)
        for _ in range(110 if count == 1 else 1):  # Repeated tiny reads take another path.
            expect(f"{count} bytes", array, values)


@check("mathematical functions")
def _(device: Device) -> None:
    x, y = (axis.astype(np.float32) for axis in np.meshgrid(_EDGES, _EDGES))
    for names, operands in ((_UNARY, [x]), (_BINARY, [x, y])):
        arrays = [asarray(each, device=device) for each in operands]
        for name in names.split():
            found = getattr(elementwise, name)(*arrays)
            expect(name, found, getattr(np, name)(*operands), 2e-5, 1e-37)


def _elementwise(dtype: str, device: Device) -> None:
    for shape in ((5, 3), (1031, 1029)):
        (x, a), (y, b) = _pair(device, dtype, *shape), _pair(device, dtype, *shape[::-1])
        expect(f"a * a + a of {shape}", a * a + a, x * x + x)
        expect(f"a > b.T of {shape}", a > b.T, x > y.T)
        a[1:, ::2], x[1:, ::2] = a[0, ::2], x[0, ::2]
        expect(f"assigning to a slice of {shape}", a, x)
    if dtype != "bool":
        expect("a // 3", a // 3, x // 3)
        expect("a % 3", a % 3, x % 3)


def _reductions(dtype: str, device: Device) -> None:
    for shape in ((7, 5), (3, 100_003), (2051, 517)):
        x, a = _pair(device, dtype, *shape)
        for axis in (None, 0, 1):
            wide = np.float32 if dtype.startswith("float") else np.int32
            expect(f"sum of {shape} along {axis}", a.sum(axis, dtype=wide), x.sum(axis, wide))
            expect(f"max of {shape} along {axis}", a.max(axis), x.max(axis))
            expect(f"argmin of {shape} along {axis}", a.argmin(axis), x.argmin(axis))


def _products(dtype: str, device: Device) -> None:
    for m, k, n in ((1, 300, 257), (33, 65, 17), (512, 128, 1024), (8, 20_000, 12)):
        (x, a), (y, b) = _pair(device, dtype, m, k), _pair(device, dtype, n, k)
        exact = (x.astype(np.float64) @ y.T.astype(np.float64)).astype(dtype)
        expect(f"{m} x {k} x {n}", a @ b.T, exact, 1e-3 if dtype == "float16" else 0)


for _name in ("bool", "uint8", "int16", "float16", "int32", "float32", "int64", "float64"):
    check(f"element-wise operations in {_name}")(functools.partial(_elementwise, _name))
for _name in ("int8", "float16", "float32"):
    check(f"reductions in {_name}")(functools.partial(_reductions, _name))
for _name in ("float16", "float32", "int32"):
    check(f"matmul in {_name}")(functools.partial(_products, _name))


@check("softmax and fused rows")
def _(device: Device) -> None:
    centre = fuse(lambda v: v - v.mean(-1, keepdims=True))
    for shape in ((50, 3), (67, 1000), (2, 40_001)):
        x, a = _pair(device, np.float32, *shape)
        expect(f"centring {shape}", centre(a), x - x.mean(-1, keepdims=True), atol=1e-5)
        a[:, 1] = x[:, 1] = -np.inf
        powers = np.exp(x.astype(np.float64))
        expect(f"softmax of {shape}", nn.softmax(a), powers / powers.sum(-1, keepdims=True), 1e-4)


@check("attention and layer norms")
def _(device: Device) -> None:
    x, a = _pair(device, np.float32, 2, 300, 12)
    standard = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
    normed = nn.layer_norm(a, 12)
    expect("layer_norm", normed, standard, atol=1e-5)
    weights = np.exp(standard @ standard.swapaxes(1, 2) / 12**0.5)
    expected = weights / weights.sum(-1, keepdims=True) @ standard
    for queries in (1, 70):
        found = nn.scaled_dot_product_attention(normed[:, :queries], normed, normed)
        expect(f"attention of {queries} queries", found, expected[:, :queries], atol=1e-4)


@check("convolution and pooling")
def _(device: Device) -> None:
    (x, a), (w, weight) = _pair(device, "f4", 2, 3, 20, 22), _pair(device, "f4", 5, 3, 3, 3)
    windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (2, 3))
    expect("conv2d", nn.conv2d(a, weight), np.einsum("ncyxij,ocij->noyx", windows, w))
    expect("max_pool2d", nn.max_pool2d(a, 3, 1), windows.max((4, 5)))


@check("making and rearranging")
def _(device: Device) -> None:
    x, a = _pair(device, np.int16, 301, 37)
    rows = np.arange(-301, 301, 7)
    expect("take", take(a, asarray(rows, np.int32, device), axis=0), x[rows])
    expect("concat", concat([a, a[:, :2]], axis=1), np.concatenate([x, x[:, :2]], 1))
    expect("pad", pad(a, 2, "reflect"), np.pad(x, 2, "reflect"))
    expect("arange", arange(5, 100_000, 3, device=device), np.arange(5, 100_000, 3))
    expect("full", full(100_001, 7, np.uint8, device), np.full(100_001, 7))
    with refused("take out of range", BoundsError):
        take(a, asarray([301], device=device), axis=0).numpy()


@check("the order of queued work, and replay")
def _(device: Device) -> None:
    x, a = _pair(device, np.int32, 1 << 18)
    with record() as steps:
        before = a[::-1] + 0
        a += before
    steps.replay(20)
    expect("20 replays", a, (x + x[::-1]) << 19)


@check("the memory limit")
def _(device: Device) -> None:
    with Device(device.info, memory_limit="1MiB") as small:
        with refused("2 MiB", OutOfMemoryError):
            full(1 << 19, 1.0, device=small)
        expect("a later array", full(3, 1.0, device=small), np.ones(3))


@check("profiling")
def _(device: Device) -> None:
    require(device, "timestamp-query")
    _, a = _pair(device, np.float32, 1 << 20)
    with profile() as times:
        a += 1
    expect("a time under a second", [0 < each.seconds < 1 for each in times.launches], [True])
