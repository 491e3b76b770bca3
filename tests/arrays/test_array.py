import array
import asyncio
import copy
import gc
import pickle

import numpy as np
import pytest
from ops import samples
from support import assert_same

import emcompute as emc

RECORD = np.dtype([("tag", "u1"), ("mass", "f4"), ("at", "i2", (3,)), ("more", [("x", "f8")])])
DTYPES = [*samples.DTYPES, RECORD]


def sample(shape, dtype, seed=0):
    values = np.random.default_rng(seed).integers(0, 100, shape)
    return (values % 2 if dtype == np.bool_ else values).astype(dtype)


@pytest.mark.parametrize("dtype", DTYPES, ids=lambda dtype: dtype.name)
def test_every_dtype_at_every_length(device, dtype):
    for shape in [(), (0,), (1,), (3,), (2, 0, 3), (5, 7), (2,) * 8, (300_001,)]:
        values = sample(shape, dtype)
        assert_same(emc.asarray(values, device=device), values)
        assert_same(emc.ones(shape, dtype, device), np.ones(shape, dtype))
        assert_same(emc.empty(shape, dtype, device), np.zeros(shape, dtype))


@pytest.mark.parametrize("dtype", DTYPES, ids=lambda dtype: dtype.name)
@pytest.mark.parametrize(
    "key",
    [np.s_[1], np.s_[1:4], np.s_[:, 3], np.s_[::-2, 1::3], np.s_[..., None, -1], np.s_[2, 3, ...]],
    ids=str,
)
def test_views_read_and_write_only_their_own_elements(device, dtype, key):
    values = sample((5, 7), dtype)
    a = emc.asarray(values, device=device)
    assert_same(a[key], values[key])
    values[key] = sample(values[key].shape, dtype, 1)
    a[key].write(values[key])
    assert_same(a, values)


def test_default_dtypes(vulkan):
    for data, dtype in [
        (1.5, "f4"),
        ([[1, 2]], "i8"),
        ([1, 2.5], "f4"),
        ([], "f4"),
        ([True], "?"),
        (range(3), "i8"),
        (np.float64(1), "f8"),
        ([np.ones(2)], "f8"),
        (np.arange(3, dtype=">i8"), "i8"),
        (array.array("h", [1]), "i2"),
        (bytearray(b"ab"), "u1"),
    ]:
        assert_same(emc.asarray(data, device=vulkan), np.asarray(data).astype(dtype))
    assert_same(emc.full(3, 7, device=vulkan), np.full(3, 7))
    assert_same(emc.full(3, 7, float, vulkan), np.full(3, 7, float))
    assert_same(emc.ones(2, np.dtype(("u4", (4,))), vulkan), np.ones((2, 4), "u4"))
    assert_same(emc.zeros(2, device=vulkan), np.zeros(2, "f4"))
    assert_same(emc.arange(9, 2, -3, device=vulkan), np.int64([9, 6, 3]))
    assert_same(emc.arange(0, 1, 0.1, device=vulkan), np.arange(0, 1, 0.1).astype("f4"))
    assert_same(emc.asarray([2**40], np.int64, vulkan), np.int64([2**40]))


def test_dlpack(vulkan):
    class Tensor:
        __dlpack__ = np.arange(3.0).__dlpack__
        __dlpack_device__ = np.arange(3.0).__dlpack_device__

    assert_same(emc.asarray(Tensor(), device=vulkan), np.arange(3.0))


def test_fields(device):
    values = sample((4,), RECORD)
    a = emc.asarray(values, device=device)
    assert_same(a["at"], values["at"])
    assert_same(a["more"]["x"], values["more"]["x"])
    a["mass"] = values["mass"] = [1.5, 2, 3, 4]
    a["at"][:, 1] = values["at"][:, 1] = -2
    a["at"][:, 2] = a["at"][::-1, 0]
    values["at"][:, 2] = values["at"][::-1, 0]
    assert_same(a, values)


def test_rearranging(device):
    values = sample((2, 3, 4), "i2")
    a = emc.asarray(values, device=device)
    assert_same(a.T, values.T)
    assert_same(a.mT, values.mT)
    assert_same(emc.permute_dims(a, (1, -1, 0)), values.transpose(1, 2, 0))
    assert_same(
        emc.broadcast_to(a[:, :1], (5, 2, 6, 4)), np.broadcast_to(values[:, :1], (5, 2, 6, 4))
    )
    assert_same(a.T.reshape(-1, 8), values.T.reshape(-1, 8))
    assert_same(a[:, 1:].view(np.int64), values[:, 1:].view(np.int64))
    assert_same(a.view(np.uint8)[..., 1:5].view(np.int32), values.view("u1")[..., 1:5].view("i4"))
    emc.reshape(a[..., ::2], (6, 1, 2))[5] = -1  # A view, as in NumPy.
    assert a[1, 2].numpy().tolist() == [-1, values[1, 2, 1], -1, values[1, 2, 3]]
    assert (a[1].strides, a[1].offset, a.ndim, a.size, a.nbytes) == ((8, 2), 24, 3, 24, 48)
    assert [row.shape for row in a] == [(3, 4)] * 2


def test_copies_larger_than_a_binding(backend):
    device = emc.Device(backend=backend, limits={"max_storage_buffer_binding_size": 4096})
    values = sample((90, 131), "i2")
    a = emc.asarray(values, device=device)
    assert_same(a.T, values.T)
    a[::-1, 1:] = a[:, :-1]
    values[::-1, 1:] = values[:, :-1]
    a[3::2] = values[3::2] = 7
    assert_same(a, values)


def test_a_large_download_from_an_odd_offset(device):
    values = sample(70_000_001, "u1")
    assert_same(emc.asarray(values, device=device)[3:], values[3:])


def test_out_item_and_numpys_protocol(vulkan):
    a = emc.asarray([[1, 2], [3, 4]], device=vulkan)
    out = np.zeros((2, 4), np.int64)
    assert a.numpy(out=out[:, ::2]).base is out
    assert out.tolist() == [[1, 0, 2, 0], [3, 0, 4, 0]]
    assert np.asarray(a, np.float64).tolist() == [[1, 2], [3, 4]]
    assert (a[1, 0].item(), int(a[0, 1]), float(a[1:, 1:]), bool(a[0, 0])) == (3, 2, 4.0, True)


@pytest.mark.parametrize("count", [0, 5, 1_000_000, 2_500_001, 22_000_000])
def test_an_asynchronous_read_takes_its_place_when_called(device, count):
    a = emc.full(count, 1, device=device)
    first = a.numpy_async()
    a[...] = 2
    second = a[::-1].numpy_async()
    a[...] = 3

    async def both():
        return await asyncio.gather(second, first)

    assert [values.sum() for values in asyncio.run(both())] == [2 * count, count]


def test_a_result_outlives_its_array_and_device(backend):
    with emc.Device(backend=backend) as device:
        a = emc.arange(1000, device=device)
        values = a.numpy()
    for use in (a.numpy, a.copy, lambda: a.write(values), lambda: a.__setitem__(0, 1)):
        with pytest.raises(emc.DeviceLostError):
            use()
    assert "device closed" in repr(a)
    a = device = None
    gc.collect()
    assert values.tolist() == list(range(1000))


def test_moving_between_devices(vulkan):
    other = emc.Device(backend="opengl")
    a = emc.arange(5, device=vulkan)
    assert emc.asarray(a) is emc.asarray(a, device=vulkan) is a
    b = emc.asarray(a[::-1], device=other)
    assert b.device is other
    assert_same(b, np.int64([4, 3, 2, 1, 0]))
    with pytest.raises(emc.ArgumentError, match="different Devices"):
        a[...] = b


def test_pickles_and_copies(vulkan):
    values = sample((3, 2), RECORD)
    a = emc.asarray(values, device=vulkan)
    loaded, copied = pickle.loads(pickle.dumps(a.T)), copy.deepcopy(a)
    a["tag"] = 0
    assert_same(loaded, values.T)
    assert_same(copied, values)
    assert (loaded.device, copied.device) == (emc.default_device(), vulkan)


def test_repr_shows_what_numpy_would(vulkan):
    for values in (np.int32([[1, 2], [3, 4]]), np.arange(6000, dtype="i4").reshape(2, 30, 100)):
        text = np.array2string(values, separator=", ", prefix="Array(")
        facts = f"shape={values.shape}, dtype=int32, device={vulkan.info.name!r}"
        assert repr(emc.asarray(values, device=vulkan)) == f"Array({text}, {facts})"


@pytest.mark.parametrize(
    ("use", "error", "message"),
    [
        (lambda a: a[2], IndexError, "index 2 is out of range for an axis of 2"),
        (lambda a: a[0, -4], emc.ArgumentError, "index -4 is out of range"),
        (lambda a: a[0, 0, 0], emc.ArgumentError, "too many parts"),
        (lambda a: a[::0], emc.ArgumentError, "no valid slice"),
        (lambda a: a[0.5], emc.ArgumentError, "0.5 is no index"),
        (lambda a: a[[0, 99]], IndexError, "index 99 is out of range"),
        (lambda a: a["x"], emc.ArgumentError, "no field 'x'"),
        (lambda a: a.reshape(4), emc.ArgumentError, r"\(2, 3\) cannot become \(4,\)"),
        (lambda a: a.T.reshape(6, copy=False), emc.ArgumentError, "without a copy"),
        (lambda a: a.reshape((1,) * 8 + (6,)), emc.LimitError, "at most 8"),
        (lambda a: a.view(np.int64), emc.ArgumentError, "no multiple of 8"),
        (lambda a: a.T.view(np.int8), emc.ArgumentError, "no contiguous last axis"),
        (lambda a: emc.permute_dims(a, (0, 0)), emc.ArgumentError, "twice"),
        (lambda a: emc.broadcast_to(a, (4, 3)), emc.ArgumentError, "does not broadcast"),
        (lambda a: emc.broadcast_to(a[0], (2, 3)).write(a.numpy()), emc.ArgumentError, "broadcast"),
        (lambda a: a.write([1, 2, 3]), emc.ArgumentError, r"got shape \(3,\)"),
        (lambda a: a.write(bytes(5)), emc.ArgumentError, "got 5 bytes for an array of 24"),
        (lambda a: a.write(np.ones((2, 3), "i8")), emc.ArgumentError, "int64 values do not fit"),
        (lambda a: a.__setitem__(0, np.nan), emc.ArgumentError, "int32 cannot hold nan"),
        (lambda a: a.__setitem__(0, np.float32([1e10])), emc.ArgumentError, "int32 cannot hold"),
        (lambda a: emc.copyto(a, 1.5), emc.ArgumentError, "float64 values do not fit"),
        (lambda a: a.__setitem__(0, np.int64(2**40)), emc.ArgumentError, "cannot hold"),
        (lambda a: a.__setitem__(0, [1, 2]), emc.ArgumentError, "does not broadcast"),
        (lambda a: a.__setitem__(0, [[[1], [2], [3]]]), emc.ArgumentError, "does not broadcast"),
        (lambda a: a.numpy(out=np.zeros((2, 3))), emc.ArgumentError, "out is float64"),
        (lambda a: a.item(), emc.ArgumentError, "not a single value"),
        (lambda a: emc.asarray([2**70]), emc.ArgumentError, "int64 cannot hold"),
        (lambda a: emc.asarray([2**63 + 1, -1]), emc.ArgumentError, "int64 cannot hold"),
        (lambda a: emc.asarray([1.5], np.int32), emc.ArgumentError, "int32 cannot hold 1.5"),
        (lambda a: emc.full(1, np.inf, int), emc.ArgumentError, "int64 cannot hold inf"),
        (lambda a: emc.asarray([(1.7, 1)], "i4,f4"), emc.ArgumentError, "int32 cannot hold 1.7"),
        (lambda a: emc.asarray([(1, 1e40)], "i4,f4"), emc.ArgumentError, "float32 cannot hold"),
        (lambda a: emc.zeros(3, [("a", "f4", (0,))]), emc.UnsupportedError, "cannot hold"),
        (lambda a: a[np.array(1.5)], emc.ArgumentError, "is no index"),
        (lambda a: emc.asarray(1e39), emc.ArgumentError, "float32 cannot hold"),
        (lambda a: emc.asarray([[1], [2, 3]]), emc.ArgumentError, "cannot make an array"),
        (lambda a: emc.asarray(["a"]), emc.UnsupportedError, "cannot hold <U1"),
        pytest.param(
            lambda a: emc.asarray(np.clongdouble([1j])),
            emc.UnsupportedError,
            "cannot hold c",
            marks=pytest.mark.skipif(
                np.dtype(np.clongdouble).itemsize == 16, reason="a long double is a double here"
            ),
        ),
        (lambda a: emc.zeros(-1), emc.ArgumentError, "negative length"),
        (lambda a: emc.zeros(2.5), emc.ArgumentError, "shape is 2.5"),
        (lambda a: emc.zeros(2**50, device=a.device), emc.LimitError, "max_buffer_size"),
        (lambda a: emc.full(2, 300, np.uint8), emc.ArgumentError, "uint8 cannot hold 300"),
        (lambda a: emc.arange(0, 1, 0), emc.ArgumentError, "arange"),
    ],
)
def test_bad_input_changes_nothing(vulkan, use, error, message):
    values = np.arange(6, dtype=np.int32).reshape(2, 3)
    a = emc.asarray(values, device=vulkan)
    with pytest.raises(error, match=message):
        use(a)
    assert_same(a, values)


def test_a_single_value_formats_rounds_and_indexes_as_a_number(vulkan):
    a = emc.asarray([0.5, 2.257, 1.0], device=vulkan)
    assert (f"{a.max():.2f}", round(a.max(), 1), round(a.max())) == ("2.26", 2.3, 2)
    assert (a[a.argmax()].item(), "abc"[a.argmin()]) == (np.float32(2.257), "a")
    assert f"{a}" == str(a)
    with pytest.raises(emc.ArgumentError, match="not a single value"):
        f"{a:.2f}"
    with pytest.raises(IndexError, match="no index"):
        a[a.max()]
    assert a[a.any()].tolist() == [a.tolist()]
    with pytest.raises(emc.ArgumentError, match="adapter is"):
        emc.Device(a.max())
    image = a.reshape(1, 1, 1, 3)
    assert emc.nn.conv2d(image, image, groups=a.argmax()).shape == (1, 1, 1, 1)


def test_numpys_habits_are_pointed_the_way():
    for name, hint in [("relu", "emcompute.nn.relu"), ("info", "numpy.info"), ("x", "'x'$")]:
        with pytest.raises(AttributeError, match=hint):
            getattr(emc, name)
    with pytest.raises(emc.ArgumentError, match=r"one tuple: \(3, 4\)"):
        emc.zeros(3, 4)
    with pytest.raises(emc.ArgumentError, match="an array is no dtype"):
        emc.zeros(3, emc.ones(4))


@pytest.mark.parametrize("dtype", ["u1", "f2", "i4", "f8", "f4,u4,f8", "f4,f4,f4"])
@pytest.mark.parametrize("size", [48, 1 << 20, (8 << 20) + 48])
def test_a_fill_sets_its_elements_and_no_others(device, dtype, size):
    dtype = np.dtype(dtype)
    count = size // dtype.itemsize
    expected = np.ones(count + 8, dtype)
    array = emc.asarray(expected, device=device)
    for value in (np.zeros((), dtype), np.arange(1, 17, dtype="u1")[: dtype.itemsize].view(dtype)):
        array[4 : 4 + count] = expected[4 : 4 + count] = value
        assert array.numpy().tobytes() == expected.tobytes()
