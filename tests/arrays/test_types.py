"""dtypes are NumPy 2's, except that floats which are given no dtype are float32."""

import copy
import logging
import math
import pickle

import numpy as np
import pytest
from ops.samples import assert_close

import emcompute as emc
import emcompute.numpy as enp
from emcompute.plans.planner import Planner
from emcompute.resident import host

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

TIMES = np.int32([1700000001, 1700000002, 1700000061])


@pytest.mark.parametrize(
    "line",
    [
        "(np.arange(100_000, device=d) ** 2).sum()",
        "np.cumulative_sum(a(numpy.full(3, 2**30, 'i4')))",
        "np.argmax(np.arange(70_001, device=d)) * 100_000",
        "np.argsort(a([3, 1, 2])) << 40",
        "np.nonzero(a([[0, 1], [1, 1]]))[1] << 40",
        "np.searchsorted(a([1, 2, 3]), 3) << 40",
        "a([2**40 + 5]).astype(int)",
        "a(numpy.float64([1e-60])).astype(float)",
        "a([2**63])",
        "a(TIMES) - a(TIMES).mean()",
        "a(TIMES) / 7",
        "a(TIMES) > 1700000001.5",
        "a(TIMES) * [0.1, 0.2, 0.3]",
        "np.gradient(a(TIMES))",
        "np.isclose(a(TIMES), 1700000001, 0, 0.5)",
        "a(numpy.uint8([51])) / 255",
        "a(numpy.ones(1)) * np.sqrt(2)",
        "np.bincount(a([0, 0]), a(numpy.float32([2**24, 1])))",
    ],
)
def test_no_digit_is_lost(device, line):
    def run(library, place):
        scope = {"np": library, "numpy": np, "TIMES": TIMES, "d": place}
        return eval(line, {**scope, "a": lambda data: library.asarray(data, device=place)})

    assert_close(run(emc, device), run(np, "cpu"))


def test_integers_are_worked_as_float64(vulkan):
    assert_close(emc.asarray(TIMES, device=vulkan).std(), TIMES.std(), 1e-14)
    matrix = emc.asarray([[10001, 10000], [10000, 9999]], device=vulkan)
    assert_close(emc.linalg.det(matrix), np.float64(-1), 1e-7)


CALLS = """
x + 1; x * 1.5; x * 1j; x / y; x // y; x ** y; x < y; np.sin(x); np.hypot(x, y); np.where(x > 0, 1, 0.5)
np.where(x > 0, x, y); np.clip(x, y, y); np.round(x); x @ y; np.dot(x, 2); np.outer(x, y); np.kron(x, y)
x.sum(); x.prod(); x.mean(); x.std(); np.nanmean(x); x.cumsum(); np.cumulative_prod(x[0]); x.trace()
x.argmax(); x.argsort(); np.argwhere(x); np.searchsorted(x[0], y[0]); np.count_nonzero(x)
np.median(x); np.quantile(x, 0.5); np.quantile(x, [0.5]); np.nanquantile(x, [0.5]); np.nanmedian(x)
np.average(x, weights=y); np.cov(x); np.corrcoef(x); np.interp(x, y[0], y[1]); np.gradient(x)[0]
np.trapezoid(x); np.trapezoid(x, y); np.diff(x, prepend=1); np.convolve(x[0], y[0]); np.unwrap(x)
np.concatenate([x, y]); np.append(x, 1); np.append(x, [1]); np.r_[x[0], 1]; np.r_[x[0], 0.5]; np.block([x, y])
np.vander(x[0]); np.polyval(x[0], y); np.einsum("ij,jk", x, y); np.intersect1d(x, y); np.linspace(x[0, 0], 2, 3)
np.linalg.det(x); np.linalg.solve(x, y); np.linalg.norm(x); np.linalg.norm(x[0], 3); np.linalg.slogdet(x)[1]
np.fft.fft(x); np.fft.rfft(x); np.fft.irfft(x); np.histogram(x, 2, (0, 1), weights=y)[0]; np.unique(x, True, True)[2]
"""  # noqa: E501


@pytest.mark.parametrize("call", CALLS.replace("; ", "\n").strip().splitlines())
def test_results_have_numpys_dtypes(vulkan, monkeypatch, call):
    """Nothing is launched, since compiling for every pair of dtypes takes long."""
    monkeypatch.setattr(Planner, "launch", lambda *_, **__: None)
    monkeypatch.setattr(host, "read", lambda _, memory: np.frombuffer(memory, "u1").fill(0))
    monkeypatch.setattr(
        "emcompute.runtime.device._default", vulkan
    )  # No other may keep these empty plans.
    differences, values = {}, np.array([[3, 1], [1, 2]])
    for first in ("u1", "i2", "i4", "u4", "i8", "f2", "f4", "f8"):
        for second in (first, "i1", "i4", "f4") if "y" in call else (first,):
            given = {"x": values.astype(first), "y": values.astype(second)}
            if "linalg" in call and first == "f2":  # NumPy refuses it.
                continue
            expected = eval(call, {"np": np, **given}).dtype
            arrays = {name: emc.asarray(each, device=vulkan) for name, each in given.items()}
            if (found := eval(call, {"np": emc, **arrays}).dtype) != expected:
                differences[first, second] = found, expected
    assert not differences


MADE = """
np.zeros(2); np.ones(2); np.empty(0); np.ndarray(0); np.full(2, 0.1); np.eye(2); np.identity(2); np.asarray(0.1)
np.array([[0.1]]); np.asarray([0.1j]); np.arange(0.1, 2); np.linspace(0, 0.1, 3); np.logspace(0, 0.1, 3)
np.zeros_like([0.1]); np.fromfunction(lambda i: i / 3, (2,)); np.mgrid[0:2, 0:0.1:3j]; np.r_[0:0.3:0.1]
np.fft.fftfreq(3); np.sqrt([0.1]); np.concatenate([[0.1], [0.2]]); np.add.reduce([[0.1]]); np.linalg.inv([[0.1]])
"""  # noqa: E501


@pytest.mark.parametrize("call", MADE.replace("; ", "\n").strip().splitlines())
def test_only_the_default_float_differs_between_the_namespaces(call):
    expected = eval(call)
    assert_close(eval(call, {"np": enp}), expected, 1e-15)
    narrow = expected.astype("c8" if expected.dtype.kind == "c" else "f4")
    assert_close(eval(call, {"np": emc}), narrow, 1e-6)


def test_the_numpy_namespace_has_the_same_arrays():
    x = enp.zeros(2)
    assert type(x) is emc.Array is enp.Array
    assert isinstance(x, enp.ndarray) and not isinstance(np.zeros(2), enp.ndarray)  # noqa: PT018
    assert enp.__array_namespace_info__().default_dtypes()["real floating"] == np.float64
    assert pickle.loads(pickle.dumps(enp.linalg.solve)) is enp.linalg.solve
    with pytest.raises(emc.ArgumentError):
        enp.zeros(-1)
    assert emc.zeros(1).dtype == np.float32
    with pytest.raises(AttributeError, match="'emcompute.numpy' has no attribute 'char'"):
        _ = enp.char


def test_its_generators_draw_float64():
    rng = enp.random.default_rng(5)
    twins = pickle.loads(pickle.dumps(rng)), copy.deepcopy(rng)
    expected = emc.random.default_rng(5).normal(size=3, dtype=float).numpy()
    for each in (rng, *twins):
        assert_close(each.normal(size=3), expected)
    assert (enp.random.rand(1).dtype, rng.random(1, np.float32).dtype) == (np.float64, np.float32)
    assert emc.random.rand(1).dtype == np.float32


def test_a_list_of_floats_follows_the_float_arrays_beside_it():
    x = emc.ones(1)
    assert (x * [0.1]).dtype == emc.where([True], x, [0.1]).dtype == np.float32
    assert emc.add([1], [0.1]).tolist() == [1.1]


@pytest.mark.parametrize(
    "call",
    [
        *("np.sqrt(2)", "np.round(123456789.0)", "np.ceil(0.07 / 0.01)", "np.add(2**40, 1)"),
        *("np.sqrt(np.sqrt(2))", "np.sin(np.float32(1))", "np.clip(5, 0, 3.5)", "np.abs(3 + 4j)"),
        *("np.divmod(7, 2)[0]", "np.isclose(1, 1.0)", "np.dot(0.1, 3)", "np.angle(1j)"),
        *("np.sum(0.1)", "np.max(3)", "np.nan_to_num(np.inf)", "np.polyval([0.1, 2], 3)"),
    ],
)
def test_numbers_alone_give_numpys_scalar(call):
    found, expected = eval(call, {"np": emc}), eval(call)
    assert (type(found), found) == (type(expected), expected)


def test_numbers_alone_in_functions_that_numpy_lacks_and_in_recordings():
    assert emc.erf(0.1) == np.float64(math.erf(0.1))
    assert emc.nn.relu(0.1) == np.float64(0.1)
    with emc.record():
        assert emc.log(0) == -math.inf
    with pytest.raises(emc.ArgumentError, match="negative integer powers"):
        emc.pow(2, -1)


@pytest.mark.parametrize(
    "call",
    ["np.arange(1.7e9, 1.7e9 + 60, 10)", "np.linspace(1.7e9, 1.7e9 + 60, 7)", "np.r_[1e9:1e9 + 2]"],
)
def test_even_steps_that_float32_would_merge_are_refused(call):
    with pytest.raises(emc.ArgumentError, match="pass dtype=float64"):
        eval(call, {"np": emc})
    assert_close(eval(call, {"np": enp}), eval(call))


def test_narrow_weights_keep_a_network_in_float32(vulkan):
    image = emc.asarray(np.arange(32, dtype="u1").reshape(2, 1, 4, 4), device=vulkan) / 255
    row, matrix, filters = (emc.ones(s, device=vulkan) for s in (4, (4, 4), (1, 1, 2, 2)))
    for layer in [
        lambda x: emc.nn.dense(x, matrix, row),
        lambda x: emc.nn.linear(x, matrix),
        lambda x: emc.nn.dense_backward(x, x, matrix)[1],
        lambda x: emc.nn.conv2d(x, filters),
        lambda x: emc.nn.conv1d(x[:, :, 0], filters[:, :, 0]),
        lambda x: emc.nn.conv_transpose2d(x, filters),
        lambda x: emc.nn.layer_norm(x, 4, row),
        lambda x: emc.nn.batch_norm(x, row[:1], row[:1]),
    ]:
        assert_close(layer(image), layer(image.astype("f4")).numpy(), 1e-6)
    assert emc.nn.dense(image.astype("i4"), matrix).dtype == np.float32
    assert emc.nn.dense(image, matrix.astype("f8")).dtype == image.dtype == np.float64


def test_indexing_with_int64_logs_nothing(device, caplog, monkeypatch):
    monkeypatch.delenv("EMCOMPUTE_LOG")
    x = emc.asarray([5.0, 2.0, 3.0], device=device)
    with caplog.at_level(logging.WARNING, "emcompute"):
        x[x.argsort()[:1] + 1] = x[emc.arange(3, device=device) // 2][-1]
        assert x.tolist() == [5, 2, 2]
    assert not caplog.records
