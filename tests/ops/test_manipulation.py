import numpy as np
import pytest
from ops.samples import assert_close, random, scattered

import emcompute as emc


@pytest.fixture(params=[None, 1024])
def limited(backend, request):
    limits = request.param and {"max_storage_buffer_binding_size": request.param}
    return emc.Device(backend=backend, limits=limits)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "f8"])
def test_take_concat_and_pad(limited, sizes, dtype):
    rng = np.random.default_rng(0)
    a = random(rng, (5, 70, 3), np.dtype(dtype))
    x = scattered(rng, a, limited)
    for axis, kind in [(0, "i4"), (1, "i8"), (-1, "u1"), (None, "u8")]:
        length = a.size if axis is None else a.shape[axis]
        indices = rng.integers(-length if kind[0] == "i" else 0, length, (4, 9)).astype(kind)
        assert_close(emc.take(x, indices, axis=axis), np.take(a, indices.astype(int), axis))
        on_device = scattered(rng, indices, limited)
        assert_close(emc.take(x, on_device, axis=axis), np.take(a, indices.astype(int), axis))
        assert_close(emc.concat([x, a, x[::-1]], axis=axis), np.concat([a, a, a[::-1]], axis=axis))
    widths = ((0, 1), (2, 0), (4, 5))
    assert_close(emc.pad(x, widths, constant_values=7), np.pad(a, widths, constant_values=7))
    assert_close(emc.pad(x, 1, "reflect"), np.pad(a, 1, "reflect"))


@pytest.mark.parametrize("mode", ["edge", "reflect", "symmetric", "wrap"])
def test_padding_wider_than_the_array(device, mode):
    a, widths = np.arange(6, dtype=np.int16).reshape(2, 1, 3), ((5, 0), (2, 3), (7, 8))
    assert_close(emc.pad(emc.asarray(a, device=device), widths, mode), np.pad(a, widths, mode))


def test_records_are_taken_joined_and_padded(device):
    a = np.zeros((4, 3), "u1,f4,i2")
    a["f1"] = np.arange(12).reshape(4, 3)
    x = emc.asarray(a, device=device)
    assert_close(emc.take(x, emc.asarray([2, -3], device=device), axis=1), a[:, [2, 0]])
    assert_close(emc.take(x["f1"], [3, 0], axis=0), a["f1"][[3, 0]])
    assert_close(emc.concat([x, x[::-1]], axis=1), np.concat([a, a[::-1]], axis=1))
    assert_close(emc.pad(x, 1, constant_values=a[1, 1])[0], np.full(5, a[1, 1]))


@pytest.mark.parametrize(
    "bounds",
    [
        (5,),
        (-3, 400, 7),
        (90, -90, -11),
        (0.5, 9),
        (-1, 1, 0.1),
        (4.0,),
        (3, 3),
        (2**40, 2**40 + 3),
    ],
    ids=str,
)
@pytest.mark.parametrize("dtype", ["i2", "i8", "f2", "f4", "f8"])
def test_arange_gives_numpys_values(device, bounds, dtype):
    exact = np.arange(*bounds)
    with np.errstate(all="ignore"):
        expected = exact.astype(dtype)
    if np.isinf(expected).any() or (dtype[0] == "i" and (expected != exact).any()):
        with pytest.raises(emc.ArgumentError, match="cannot hold"):
            emc.arange(*bounds, dtype=dtype, device=device)
    else:
        assert_close(emc.arange(*bounds, dtype=dtype, device=device), expected)


def test_concat_promotes_and_takes_empty_parts(vulkan):
    parts = [emc.asarray(np.int8([1]), device=vulkan), np.zeros(0, "i2"), [2.5]]
    assert_close(emc.concat(parts), np.float64([1, 2.5]))
    assert emc.take(parts[0], [], axis=0).shape == (0,)


@pytest.mark.parametrize(
    "wrong", [np.int32(3), np.int32(-4), np.int64(2**32), np.uint32(2**32 - 1)]
)
def test_an_index_out_of_range_is_an_error(device, wrong):
    x, indices = emc.ones((3, 2), device=device), np.array([0, wrong], wrong.dtype)
    with pytest.raises(emc.ArgumentError, match=f"take: index {wrong} is out of range for axis 0"):
        emc.take(x, indices, axis=0)
    rows, out = emc.take(x, emc.asarray(indices, device=device), axis=0), np.full((2, 2), 5, "f4")
    with pytest.raises(
        IndexError, match=f"take: an index on the device .* {wrong} for an axis of 3"
    ):
        rows.numpy(out=out)
    assert (out == 5).all()
    assert_close(x, np.ones((3, 2), "f4"))


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda x: emc.concat([x, x.T]), r"concat: shapes \(2, 3\), \(3, 2\) differ"),
        (lambda x: emc.concat([]), "no arrays"),
        (lambda x: emc.concat([x], axis=2), "concat: axis 2"),
        (lambda x: emc.pad(x, -1), "pad: pad_width -1"),
        (lambda x: emc.pad(x, [(1, 1)] * 3), "does not suit shape"),
        (lambda x: emc.pad(x, 1, "mirror"), "mode is 'mirror'"),
        (lambda x: emc.take(x, x), "take: indices are float32"),
    ],
)
def test_bad_input(vulkan, use, message):
    with pytest.raises(emc.ArgumentError, match=message):
        use(emc.ones((2, 3), device=vulkan))
